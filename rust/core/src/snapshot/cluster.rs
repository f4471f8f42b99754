//! Rewrites a snapshot's manifests so that each covers a narrow range of partitions.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::HashSet;
use bytes::Bytes;

use super::pending::{PendingManifest, carried_over, target_size};
use crate::manifest::ManifestFile;
use crate::manifest::write::encode_manifests;
use crate::table::{Snapshot, Table};
use crate::transform::Partition;
use crate::types::Datum;
use crate::{Error, Result, index, runtime};

/// Rewritten manifests that are encoded but not stored yet.
#[derive(Default)]
pub struct ClusteredManifests {
    /// The old manifests.
    pub replaced: Vec<Arc<ManifestFile>>,
    /// The new manifests, which hold the live entries of the old ones: the bytes and the list entry
    /// of each.
    pub manifests: Vec<(Bytes, ManifestFile)>,
}

impl ClusteredManifests {
    /// Sorts a snapshot's entries by partition and encodes them. Manifests that are already
    /// clustered are left alone.
    pub fn new(table: &Table, snapshot: &Snapshot) -> Result<Self> {
        let ((list, _), target) = (index::manifests_of(table, snapshot)?, target_size(table)?);
        let mut kinds: BTreeMap<(bool, i32), Vec<Arc<ManifestFile>>> = BTreeMap::new();
        for listed in list.iter() {
            kinds.entry((listed.holds_deletes, listed.spec_id)).or_default().push(listed.clone());
        }
        let (mut clustered, remote) = (Self::default(), table.storage.is_remote(&table.location));
        for manifests in kinds.into_values() {
            if is_clustered(table, &manifests, target)? {
                continue;
            }
            let progress = runtime::Progress::start("Rewriting manifests", manifests.len());
            let entries =
                runtime::map_io(remote, &manifests, |m| progress.finished(carried_over(table, m)))?;
            let mut entries: Vec<_> = entries.into_iter().flatten().collect();
            entries.sort_by(|a, b| {
                let by_age = a.sequence_number.cmp(&b.sequence_number);
                by_partition(&a.file.partition, &b.file.partition).then(by_age)
            });
            clustered.manifests.extend(encode_manifests(table, &entries, target)?);
            clustered.replaced.extend(manifests);
        }
        Ok(clustered)
    }
}

/// Whether the manifests of one spec need no rewriting: their number and sizes suit the target
/// size, and their ranges of the first partition field do not overlap.
fn is_clustered(table: &Table, manifests: &[Arc<ManifestFile>], target: usize) -> Result<bool> {
    let live: Vec<_> = manifests.iter().filter(|listed| !listed.is_spent()).collect();
    let sizes = || live.iter().map(|listed| listed.length.max(0) as usize);
    let is_splittable = |listed: &&Arc<ManifestFile>| {
        listed.length.max(0) as usize / 2 > target && listed.live_files() > Some(128)
    };
    if live.len() > sizes().fold(0, usize::saturating_add).div_ceil(target).max(1)
        || live.iter().any(is_splittable)
    {
        return Ok(false);
    }
    let Some(listed) = live.first() else { return Ok(true) };
    let Some(first) = table.spec(listed.spec_id)?.fields.first() else { return Ok(true) };
    let mut ranges: Vec<(Datum, Datum)> = (live.iter())
        .filter_map(|listed| {
            let facts = listed.partitions.as_ref()?.first()?.facts(&first.ty);
            facts.lower.zip(facts.upper)
        })
        .collect();
    ranges.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    Ok(ranges.windows(2).all(|pair| pair[0].1 <= pair[1].0))
}

/// Compares partitions field by field, with nulls first.
fn by_partition(a: &Partition, b: &Partition) -> Ordering {
    let mut fields = a.iter().zip(b).map(|pair| match pair {
        (Some(a), Some(b)) => a.datum().total_cmp(&b.datum()),
        (a, b) => a.is_some().cmp(&b.is_some()),
    });
    fields.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Returns the parent's manifests except the replaced ones. Fails if a concurrent commit replaced a
/// manifest that is being rewritten.
pub(super) fn without_replaced(
    replaced: &[Arc<ManifestFile>],
    inherited: &[Arc<ManifestFile>],
) -> Result<Vec<PendingManifest>> {
    let key = |listed: &Arc<ManifestFile>| (listed.path.clone(), listed.first_row_id);
    let present: HashSet<_> = inherited.iter().map(key).collect();
    if let Some(lost) = replaced.iter().find(|m| !m.is_spent() && !present.contains(&key(m))) {
        return Err(
            Error::conflict(format!("another commit replaced {}", lost.path)).with_file(&lost.path)
        );
    }
    let replaced: HashSet<_> = replaced.iter().map(|listed| &listed.path).collect();
    let kept = inherited.iter().filter(|m| !m.is_spent() && !replaced.contains(&m.path));
    Ok(kept.cloned().map(PendingManifest::Inherited).collect())
}
