//! One manifest entry, as a row. Planning uses the columnar form instead.

use crate::datafile::DataFile;

/// What the snapshot that wrote a manifest did with an entry's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The file was added earlier, and is still in the table.
    Existing = 0,
    /// The snapshot added the file.
    Added = 1,
    /// The snapshot removed the file. Scans ignore such entries.
    Deleted = 2,
}

/// The spec's `manifest_entry`: a file, and how it came to be in the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Whether the file was added, kept or removed.
    pub status: Status,
    /// The snapshot that added the file or, if the status is `Deleted`, removed it.
    pub snapshot_id: i64,
    /// The data sequence number, which decides the deletes that apply. It is `None` in a new entry,
    /// which inherits the number of its commit.
    pub sequence_number: Option<i64>,
    /// The sequence number of the commit that added the file. It is `None` if new or unknown.
    pub file_sequence_number: Option<i64>,
    /// The data file or delete file.
    pub file: DataFile,
}
