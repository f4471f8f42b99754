//! Partition transforms, and the partition specs and sort orders that use them.
//!
//! `function` defines [`Transform`] and applies it, both to Arrow arrays when rows are written and
//! to single values when a filter is projected onto partitions. The two must agree. `bucket` and
//! `each` are its fast loops. `spec` ties transforms to the columns of a table.

mod bucket;
mod each;
mod function;
mod spec;

pub use bucket::hash_bytes as murmur3;
pub use function::{Transform, prefix};
pub use spec::{Partition, PartitionField, PartitionSpec, SortField, SortOrder};
