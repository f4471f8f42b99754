//! Finds the rows that a delete, update, upsert or overwrite changes, and takes them out.

pub mod join;
pub mod matches;
pub mod partitions;
