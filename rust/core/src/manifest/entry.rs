//! One manifest entry, as a row. Planning uses the columnar form instead.

use crate::datafile::DataFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub status: Status,
    pub snapshot_id: i64,
    /// `None` in a new entry, which inherits them when it is committed.
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
    pub file: DataFile,
}
