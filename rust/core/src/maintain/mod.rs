//! Table maintenance: compacting data files, deleting unreachable files, and verifying a table.

pub mod compact;
pub mod sweep;
pub mod verify;
