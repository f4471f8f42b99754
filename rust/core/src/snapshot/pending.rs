//! The manifests of a snapshot that is being written, and the merging of small ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::HashSet;

use crate::datafile::Content;
use crate::manifest::{Entry, ManifestFile, Status, read_manifest};
use crate::table::Table;
use crate::transform::{PartitionField, Transform};
use crate::types::Type;
use crate::{Result, runtime};

/// The default of `commit.manifest.target-size-bytes`.
pub const DEFAULT_MANIFEST_TARGET_SIZE: usize = 8 << 20;
/// The estimated size of an entry, for a manifest that is not written yet.
const ENTRY_BYTES: usize = 256;

/// A manifest that the new snapshot will list, unless it is merged with others first.
pub enum PendingManifest {
    /// A manifest that was written for this snapshot.
    New(Arc<ManifestFile>),
    /// A manifest of the parent that stays unchanged.
    Inherited(Arc<ManifestFile>),
    /// Entries of one [`Kind`] that still have to be written.
    Rewritten(Vec<Entry>),
}

/// Whether a manifest holds delete files, and its spec id. Only manifests of the same kind can
/// merge.
type Kind = (bool, i32);

fn kind_of(entry: &Entry) -> Kind {
    (entry.file.content != Content::Data, entry.file.spec_id)
}

pub fn by_kind(entries: Vec<Entry>) -> impl Iterator<Item = Vec<Entry>> {
    let mut groups: BTreeMap<Kind, Vec<Entry>> = BTreeMap::new();
    entries.into_iter().for_each(|entry| groups.entry(kind_of(&entry)).or_default().push(entry));
    groups.into_values()
}

pub fn target_size(table: &Table) -> Result<usize> {
    table.size_property("commit.manifest.target-size-bytes", DEFAULT_MANIFEST_TARGET_SIZE)
}

/// Reads all entries of a manifest, with their statistics and their inherited values.
pub fn entries_of(table: &Table, listed: &Arc<ManifestFile>) -> Result<Vec<Entry>> {
    let manifest = read_manifest(table, listed, true)?;
    Ok(manifest
        .tracked(listed)
        .flat_map(|s| (0..s.entries().len()).map(move |row| s.entry(row)))
        .collect())
}

/// Reads the live entries of an earlier snapshot's manifest, marked as existing for a new manifest.
pub fn carried_over(table: &Table, listed: &Arc<ManifestFile>) -> Result<Vec<Entry>> {
    let live =
        entries_of(table, listed)?.into_iter().filter(|entry| entry.status != Status::Deleted);
    Ok(live.map(|entry| Entry { status: Status::Existing, ..entry }).collect())
}

/// Drops the `Deleted` entries of the rewritten manifests, and of the inherited ones in `paths`.
pub fn without_deleted(
    table: &Table,
    manifests: Vec<PendingManifest>,
    paths: &HashSet<String>,
) -> Result<Vec<PendingManifest>> {
    let mut kept = Vec::new();
    for manifest in manifests {
        let mut entries = match manifest {
            PendingManifest::Rewritten(entries) => entries,
            PendingManifest::Inherited(listed) if paths.contains(&*listed.path) => {
                carried_over(table, &listed)?
            }
            other => {
                kept.push(other);
                continue;
            }
        };
        entries.retain(|entry| entry.status != Status::Deleted);
        kept.extend((!entries.is_empty()).then_some(PendingManifest::Rewritten(entries)));
    }
    Ok(kept)
}

impl PendingManifest {
    fn kind(&self) -> Kind {
        match self {
            Self::New(listed) | Self::Inherited(listed) => (listed.holds_deletes, listed.spec_id),
            Self::Rewritten(entries) => entries.first().map_or((false, 0), kind_of),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::New(listed) | Self::Inherited(listed) => listed.length.max(0) as usize,
            Self::Rewritten(entries) => entries.len() * ENTRY_BYTES,
        }
    }

    fn entries(&self, table: &Table) -> Result<Vec<Entry>> {
        match self {
            Self::Inherited(listed) => carried_over(table, listed),
            Self::Rewritten(entries) => Ok(entries.clone()),
            Self::New(listed) => {
                // Reading with the impossible sequence number -1 shows which entries inherit
                // theirs.
                let unnumbered =
                    Arc::new(ManifestFile { sequence_number: -1, ..(**listed).clone() });
                let reset = |entry: Entry| {
                    let sequence_number = entry.sequence_number.filter(|number| *number >= 0);
                    Entry { sequence_number, file_sequence_number: None, ..entry }
                };
                Ok(entries_of(table, &unnumbered)?.into_iter().map(reset).collect())
            }
        }
    }
}

/// Merges small manifests up to the target size, once there are
/// `commit.manifest.min-count-to-merge` of one kind. The manifests are ordered from newest to
/// oldest, and so is each kind in the result.
pub fn merge(
    table: &Table,
    pending_manifests: Vec<PendingManifest>,
) -> Result<Vec<PendingManifest>> {
    if !table.property("commit.manifest-merge.enabled", true)? {
        return Ok(pending_manifests);
    }
    let (target, min_count) =
        (target_size(table)?, table.property("commit.manifest.min-count-to-merge", 100)?);
    let mut kinds: BTreeMap<Kind, Vec<PendingManifest>> = BTreeMap::new();
    pending_manifests
        .into_iter()
        .for_each(|manifest| kinds.entry(manifest.kind()).or_default().push(manifest));
    let mut merged = Vec::new();
    for ((_, spec_id), pending_manifests) in kinds.into_iter().rev() {
        let is_small = |manifest: &PendingManifest| manifest.size() < target / 2;
        let is_due =
            pending_manifests.iter().filter(|manifest| is_small(manifest)).count() >= min_count;
        // Manifests of an old spec that can no longer be written are left alone, so that they do
        // not make every commit fail.
        let is_known = |f: &PartitionField| f.ty != Type::Unknown || f.transform == Transform::Void;
        if !is_due || !table.spec(spec_id)?.fields.iter().all(is_known) {
            merged.extend(pending_manifests);
            continue;
        }
        let (small, large): (Vec<_>, Vec<_>) = pending_manifests.into_iter().partition(is_small);
        let (mut bins, mut size) = (Vec::<Vec<PendingManifest>>::new(), 0);
        for manifest in small {
            size += manifest.size();
            match bins.last_mut() {
                Some(bin) if size <= target => bin.push(manifest),
                _ => {
                    size = manifest.size();
                    bins.push(vec![manifest]);
                }
            }
        }
        for mut bin in bins {
            if bin.len() > 1 {
                let entries =
                    runtime::map_io(table.storage.is_remote(&table.location), &bin, |manifest| {
                        manifest.entries(table)
                    })?;
                bin = vec![PendingManifest::Rewritten(entries.into_iter().flatten().collect())];
            }
            merged.extend(bin);
        }
        merged.extend(large);
    }
    Ok(merged)
}
