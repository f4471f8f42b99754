//! Finds the rows that a write changes, and removes or replaces them.
//!
//! The rows are found as [`Matches`], which are positions in data files. They are found by a filter
//! (`matches`), by the keys of [`UpsertRows`] (`join`), by partition (`partitions`), or by a query
//! engine (`addresses`). `changes` applies inserts, updates and deletes by key, and a stream of
//! them finds its keys in a [`KeyIndex`].
//!
//! The rows are then removed in one of two ways. Copy-on-write rewrites the affected files with
//! [`Matches::write_survivors`]. Merge-on-read writes delete files (`delete_files`). An update or
//! an upsert also writes new versions of the rows, from [`Matches::rows`].
//!
//! If a compaction has meanwhile moved the rows to other files, `moved` finds them there. It does
//! so by `pairing` equal rows of two `selection`s, as the changelog does.
//!
//! On a cluster, each process does this for some of the files, with the help of `portable`.

mod addresses;
mod changes;
mod delete_files;
mod join;
mod key_index;
mod matches;
mod moved;
mod pairing;
mod partitions;
mod portable;
mod selection;
mod upsert_rows;

pub use addresses::{RowSet, read_at, read_with_addresses};
pub use changes::{ChangeEffects, ChangeRows};
pub use delete_files::write_position_deletes;
pub use key_index::KeyIndex;
pub use matches::Matches;
pub use moved::find_copies;
pub use pairing::cancel_equal_rows;
pub use partitions::partitions_filter;
pub use portable::{PackedMatches, hash_rows};
pub use selection::{Selection, Side};
pub use upsert_rows::UpsertRows;
