//! One Parquet or Avro file: read by field id, or written with its statistics.

mod convert;
mod flat;
mod layout;
mod metrics;
mod parquet_batches;
mod parquet_read;
mod parquet_schema;
mod parquet_write;
mod projection;
mod reader;
mod repeats;
mod statistics;

pub use layout::{Layout, NameMapping};
pub use metrics::MetricsPlan;
pub use parquet_read::ParquetFile;
pub use parquet_write::{FileWriter, ParquetFormat};
pub use projection::Projection;
pub use reader::{DataReader, Group, Pruned};
