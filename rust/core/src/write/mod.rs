//! Writes Arrow batches as partitioned data files, in bounded memory.
//!
//! A [`Writer`] groups its input by partition, one chunk at a time (`split`). It buffers the rows
//! of each partition (`pending`), so that every partition gets full row groups whatever the order
//! of the input. When the buffers exceed their budget, they spill to a temporary file.
//!
//! `partition_files` encodes the rows of one partition, after `sort` has sorted them if the table
//! has a sort order. [`NewFiles`] names the files, and deletes them if the write is abandoned.
//! `placement` decides which folders they go in.
//!
//! To rewrite rows by a [`Clustering`], `curve` turns each row's `ranks` into a position on a
//! `hilbert` curve, and the same sorter orders the rows by it.

mod clustering;
mod curve;
mod hilbert;
mod locations;
mod partition_files;
mod pending;
pub mod placement;
mod ranks;
mod sort;
mod split;
mod writer;

pub use clustering::Clustering;
pub use curve::write_clustered;
pub use hilbert::hilbert_positions;
pub use locations::NewFiles;
pub use partition_files::DEFAULT_TARGET_FILE_SIZE;
pub use writer::{Writer, buffer_bytes};
