//! One Parquet or Avro file: read by field id, or written with its statistics.

mod checksums;
mod convert;
mod data_file;
mod encoded_chunk;
mod flat;
mod floats;
mod footer;
mod layout;
mod metrics;
mod page_header;
mod parquet_batches;
mod parquet_read;
mod parquet_schema;
mod parquet_write;
mod projection;
mod reader;
mod repeats;
mod statistics;
mod thrift;

pub use data_file::{Content, DataFile, Details, Format, Metrics};
pub use flat::FlatColumn;
pub use layout::{Layout, NameMapping};
pub use metrics::MetricsPlan;
pub use parquet_read::ParquetFile;
pub use parquet_write::{FileWriter, ParquetFormat};
pub use projection::Projection;
pub use reader::{DataReader, Group, Pruned};
