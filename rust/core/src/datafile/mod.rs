//! Data files and delete files: their description, and reading and writing one of them.
//!
//! [`DataFile`] is what a manifest records about a file.
//!
//! To read, [`DataReader`] opens a Parquet or Avro file and divides it into [`Group`]s of rows. Its
//! [`Layout`] says which field each stored column holds, and a [`Projection`] turns those columns
//! into the fields that were asked for. For Parquet, `parquet_read` fetches and prunes row groups,
//! using `footer` and `statistics`. Then `parquet_batches` decodes each column, with `flat` or with
//! the `parquet` crate.
//!
//! To write, [`FileWriter`] encodes row groups as a [`ParquetFormat`] says, and [`MetricsPlan`]
//! takes the manifest's statistics from the footer. `checksums`, `encoded_chunk`, `floats`,
//! `page_header` and `thrift` add what the crate cannot write itself.

mod checksums;
mod convert;
mod data_file;
mod encoded_chunk;
mod fetched;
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
pub mod puffin;
mod reader;
mod repeats;
mod statistics;
mod thrift;

pub use data_file::{Content, DataFile, Details, Format, Metrics};
pub use flat::FlatColumn;
pub use layout::{Layout, NameMapping};
pub use metrics::MetricsPlan;
pub use parquet_read::{ParquetFile, Pruned};
pub use parquet_write::{FileWriter, ParquetFormat};
pub use projection::Projection;
pub use reader::{DataReader, Group};
