//! Adds up a snapshot's manifests, to check the counts and counters in the table's metadata.

use std::sync::Arc;

use super::{Request, load};
use crate::Result;
use crate::manifest::ManifestFile;
use crate::table::{Snapshot, Table};

/// Whether the number of rows in the manifest list differs from the total in the snapshot's
/// summary. Either could be wrong, so the record counts of the snapshot's data files cannot be
/// trusted then.
pub fn rows_disagree(
    table: &Table,
    snapshot: &Snapshot,
    list: &[Arc<ManifestFile>],
) -> Result<bool> {
    let Some(total) = snapshot.total("total-records") else { return Ok(false) };
    let data = || list.iter().filter(|listed| !listed.holds_deletes);
    let uncounted = data().filter(|listed| listed.live_rows().is_none());
    let requests: Vec<_> = uncounted.map(|listed| Request { listed, columns: &[] }).collect();
    let loaded = load::visit(table, &requests, |_, manifest| Ok(manifest.live_records()))?;
    let counts = data().filter_map(|listed| listed.live_rows()).chain(loaded);
    Ok(counts.fold(0, i64::saturating_add) != total)
}

/// Returns the highest sequence number in a snapshot's manifest list, and the lowest row id that is
/// above all row ids which the list assigns.
pub fn counters(table: &Table, snapshot: &Snapshot) -> Result<(i64, i64)> {
    let (list, _) = load::manifests_of(table, snapshot)?;
    let sequence_number = list.iter().map(|listed| listed.sequence_number).max();
    let row_id_ends = (list.iter().filter(|listed| !listed.holds_deletes))
        .filter_map(|listed| listed.first_row_id?.checked_add(listed.live_rows()?));
    Ok((sequence_number.unwrap_or(0), row_id_ends.max().unwrap_or(0)))
}
