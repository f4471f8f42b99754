//! The manifests of a snapshot in the making, and the merging of small ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::datafile::Content;
use crate::manifest::{Entry, ManifestFile, Status, read_manifest};
use crate::table::Table;
use crate::transform::{PartitionField, Transform};
use crate::types::Type;
use crate::{Result, runtime};

/// The default of `commit.manifest.target-size-bytes`.
pub const DEFAULT_MANIFEST_TARGET_SIZE: usize = 8 << 20;
/// What an entry takes in a manifest, for sizing one that is not written yet.
const ENTRY_BYTES: usize = 256;

pub enum Draft {
    /// Written for this snapshot's added files.
    Own(Arc<ManifestFile>),
    /// Carried over from the parent as it is.
    Kept(Arc<ManifestFile>),
    /// Entries of one spec and kind, to be written.
    Rewritten(Vec<Entry>),
}

/// Whether it is about deletes, and the spec. Only manifests alike in both can merge.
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

/// All entries of a manifest, with their statistics and all that they inherit.
pub fn entries_of(table: &Table, listed: &Arc<ManifestFile>) -> Result<Vec<Entry>> {
    let manifest = read_manifest(table, listed, true)?;
    Ok(manifest
        .tracked(listed)
        .flat_map(|s| (0..s.entries().len()).map(move |row| s.entry(row)))
        .collect())
}

/// The live entries of an earlier snapshot's manifest, as a later manifest lists them.
pub fn carried_over(table: &Table, listed: &Arc<ManifestFile>) -> Result<Vec<Entry>> {
    let live =
        entries_of(table, listed)?.into_iter().filter(|entry| entry.status != Status::Deleted);
    Ok(live.map(|entry| Entry { status: Status::Existing, ..entry }).collect())
}

impl Draft {
    fn kind(&self) -> Kind {
        match self {
            Self::Own(listed) | Self::Kept(listed) => (listed.holds_deletes, listed.spec_id),
            Self::Rewritten(entries) => entries.first().map_or((false, 0), kind_of),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Own(listed) | Self::Kept(listed) => listed.length.max(0) as usize,
            Self::Rewritten(entries) => entries.len() * ENTRY_BYTES,
        }
    }

    fn entries(&self, table: &Table) -> Result<Vec<Entry>> {
        match self {
            Self::Kept(listed) => carried_over(table, listed),
            Self::Rewritten(entries) => Ok(entries.clone()),
            Self::Own(listed) => {
                // Read under a number that no commit has, to see which entries will inherit theirs.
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

/// Once a kind has `commit.manifest.min-count-to-merge` small manifests, merges neighbours up to
/// the target size. `drafts` runs from the newest to the oldest, and so does the result.
pub fn merge(table: &Table, drafts: Vec<Draft>) -> Result<Vec<Draft>> {
    if !table.property("commit.manifest-merge.enabled", true)? {
        return Ok(drafts);
    }
    let (target, min_count) =
        (target_size(table)?, table.property("commit.manifest.min-count-to-merge", 100)?);
    let mut kinds: BTreeMap<Kind, Vec<Draft>> = BTreeMap::new();
    drafts.into_iter().for_each(|draft| kinds.entry(draft.kind()).or_default().push(draft));
    let mut merged = Vec::new();
    for ((_, spec_id), drafts) in kinds.into_iter().rev() {
        let is_small = |draft: &Draft| draft.size() < target / 2;
        let is_due = drafts.iter().filter(|draft| is_small(draft)).count() >= min_count;
        // An old spec that cannot be written any more must not stop every commit.
        let is_known = |f: &PartitionField| f.ty != Type::Unknown || f.transform == Transform::Void;
        if !is_due || !table.spec(spec_id)?.fields.iter().all(is_known) {
            merged.extend(drafts);
            continue;
        }
        let (small, large): (Vec<_>, Vec<_>) = drafts.into_iter().partition(is_small);
        let (mut bins, mut size) = (Vec::<Vec<Draft>>::new(), 0);
        for draft in small {
            size += draft.size();
            match bins.last_mut() {
                Some(bin) if size <= target => bin.push(draft),
                _ => {
                    size = draft.size();
                    bins.push(vec![draft]);
                }
            }
        }
        for mut bin in bins {
            if bin.len() > 1 {
                let entries =
                    runtime::map_io(table.storage.is_remote(&table.location), &bin, |draft| {
                        draft.entries(table)
                    })?;
                bin = vec![Draft::Rewritten(entries.into_iter().flatten().collect())];
            }
            merged.extend(bin);
        }
        merged.extend(large);
    }
    Ok(merged)
}
