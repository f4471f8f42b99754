//! Data files and delete files: their description, and reading and writing one of them.
//!
//! [`DataFile`] is what a manifest records about a file.
//!
//! To read, [`DataReader`] opens a Parquet, ORC or Avro file and divides it into [`Group`]s of rows.
//! Its [`Layout`] says which field each stored column holds, and a [`Projection`] turns those columns
//! into the fields that were asked for. For Parquet, `parquet_read` fetches and prunes row groups,
//! using `footer`, `statistics`, and the `bloom` filters, in which it looks up the `plain` form of
//! values. Then `parquet_batches` decodes each column, with `flat` or with the `parquet` crate.
//!
//! To write, [`FileWriter`] encodes row groups as a [`ParquetFormat`] says, which follows the
//! table's [`ParquetSettings`]. [`MetricsPlan`] takes the manifest's statistics from the footer.
//! `checksums`, `encoded_chunk`, `floats`, `page_header` and `thrift` add what the crate cannot
//! write itself.

mod bloom;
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
mod orc;
mod page_header;
mod parquet_batches;
mod parquet_read;
mod parquet_schema;
mod parquet_settings;
mod parquet_write;
mod plain;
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
pub use orc::{FIRST_GREGORIAN_DAY, OrcFile, OrcFooter};
pub(crate) use parquet_batches::{BATCH_BYTES, batch_rows};
pub use parquet_read::{ParquetFile, Pruned};
pub use parquet_settings::ParquetSettings;
pub use parquet_write::{FileWriter, ParquetFormat};
pub use projection::Projection;
pub use reader::{DataReader, Group};
