//! Reads which files an existing snapshot changed.

use super::pending;
use crate::datafile::DataFile;
use crate::manifest::Status;
use crate::table::{Snapshot, Table};
use crate::{Result, index, runtime};

/// Returns the files that a snapshot added, with their statistics, and the files that it removed.
pub fn changes_of(table: &Table, snapshot: &Snapshot) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
    let (list, _) = index::manifests_of(table, snapshot)?;
    let own: Vec<_> =
        list.iter().filter(|listed| listed.added_snapshot_id == snapshot.snapshot_id).collect();
    let remote = table.storage.is_remote(&table.location);
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for entry in runtime::map_io(remote, &own, |listed| pending::entries_of(table, listed))?
        .into_iter()
        .flatten()
    {
        match entry.status {
            Status::Added if entry.snapshot_id == snapshot.snapshot_id => added.push(entry.file),
            Status::Deleted if entry.snapshot_id == snapshot.snapshot_id => {
                removed.push(entry.file)
            }
            _ => {}
        }
    }
    Ok((added, removed))
}
