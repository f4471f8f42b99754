//! Operations that work file by file: finding and deleting rows, and producing snapshots.

pub mod adopt;
pub mod changes;
pub mod compact;
pub mod inspect;
pub mod join;
pub mod matches;
pub mod partitions;
pub mod snapshot;
pub mod sweep;
pub mod verify;
