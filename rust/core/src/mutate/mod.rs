//! Finds the rows that a write changes, and removes or replaces them.
//!
//! The rows are found as [`Matches`], which are positions in data files. There are four ways to
//! find them: by a filter (`matches`), by the keys of [`UpsertRows`] (`join`), by partition
//! (`partitions`), and by a query engine (`addresses`).
//!
//! They are then removed in one of two ways. Copy-on-write rewrites the affected files with
//! [`Matches::write_survivors`]. Merge-on-read writes delete files (`delete_files`). An update or
//! an upsert also writes new versions of the rows, from [`Matches::rows`].

mod addresses;
mod delete_files;
mod join;
mod matches;
mod partitions;
mod upsert_rows;

pub use addresses::{RowSet, files_at, read_at, read_with_addresses};
pub use matches::Matches;
pub use partitions::partitions_filter;
pub use upsert_rows::UpsertRows;
