//! Writes one new snapshot, on top of whichever parent each attempt to commit finds.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::HashSet;
use bytes::Bytes;

use super::cluster::{self, ClusteredManifests};
use super::pending::{self, PendingManifest, by_kind, merge};
use super::removal::Removal;
use super::summary;
use crate::datafile::{Content, DataFile};
use crate::manifest::write::{ListHeader, encode_list, encode_manifests, tally};
use crate::manifest::{Entry, ManifestFile, Status};
use crate::table::{Snapshot, Table};
use crate::{Result, index, runtime};

/// Writes the files of one new snapshot, and remembers them so that the caller can clean up.
pub struct SnapshotWriter {
    snapshot_id: i64,
    added: Vec<Entry>,
    removed: Vec<DataFile>,
    /// The manifests that this snapshot adds, and the format version that they were written in.
    /// Every attempt can reuse them, because their entries inherit the sequence number.
    new_manifests: Option<(u8, Vec<Arc<ManifestFile>>)>,
    /// The parent's manifests that are being rewritten. If there are any, the snapshot adds and
    /// removes no files.
    replaced: Vec<Arc<ManifestFile>>,
    /// The encoded manifests that take the place of `replaced`.
    replacements: Vec<(Bytes, ManifestFile)>,
    /// If set, the snapshot keeps no entry of a removed file, and rewrites these manifests too.
    forgotten: Option<HashSet<String>>,
    id: uuid::Uuid,
    written: Vec<String>,
    /// How many of the files in `written` have been synced.
    synced_count: usize,
    in_use: HashSet<String>,
}

/// The result of one attempt, from which the caller builds the snapshot's metadata.
pub struct WrittenSnapshot {
    /// The location of the manifest list.
    pub manifest_list: String,
    /// The added, removed and total counts for the snapshot's summary.
    pub summary: BTreeMap<String, String>,
    /// How many row ids the snapshot uses up.
    pub assigned_rows: i64,
}

impl SnapshotWriter {
    /// Prepares a snapshot that adds and removes these files. Compaction passes
    /// `data_sequence_number` to give the added data files an earlier sequence number than the
    /// snapshot's.
    pub fn new(
        snapshot_id: i64,
        added: Vec<DataFile>,
        removed: Vec<DataFile>,
        data_sequence_number: Option<i64>,
    ) -> Self {
        let entry = |file: DataFile| Entry {
            status: Status::Added,
            snapshot_id,
            sequence_number: data_sequence_number.filter(|_| file.content == Content::Data),
            file_sequence_number: None,
            file: DataFile { first_row_id: None, ..file },
        };
        Self {
            snapshot_id,
            added: added.into_iter().map(entry).collect(),
            removed,
            new_manifests: None,
            replaced: Vec::new(),
            replacements: Vec::new(),
            forgotten: None,
            id: uuid::Uuid::new_v4(),
            written: Vec::new(),
            synced_count: 0,
            in_use: HashSet::default(),
        }
    }

    /// Prepares a snapshot that has the same files as its parent, in rewritten manifests.
    pub fn of_clustered(snapshot_id: i64, clustered: &ClusteredManifests) -> Self {
        Self {
            replaced: clustered.replaced.clone(),
            replacements: clustered.manifests.clone(),
            ..Self::new(snapshot_id, Vec::new(), Vec::new(), None)
        }
    }

    /// Makes the snapshot leave no `Deleted` entry for the files that it removes, since an entry
    /// holds its file's bounds. The parent's `manifests` lose their `Deleted` entries too.
    pub fn forgetting(self, manifests: Vec<String>) -> Self {
        Self { forgotten: Some(manifests.into_iter().collect()), ..self }
    }

    /// Writes the snapshot on top of `parent`, and syncs its files. Call it once for each attempt
    /// to commit. It also returns a warning if the parent's manifest list may be damaged.
    ///
    /// It fails with a conflict if a concurrent commit removed a file or replaced a manifest that
    /// this snapshot removes or replaces.
    pub fn write(
        &mut self,
        table: &Table,
        parent: Option<&Snapshot>,
        sequence_number: i64,
        first_row_id: Option<i64>,
    ) -> Result<(WrittenSnapshot, Option<String>)> {
        let (inherited, warning) = match parent {
            Some(parent) => index::manifests_of(table, parent)?,
            None => Default::default(),
        };
        let removal = Removal::new(table, &inherited, &self.removed)?;
        let (mut kept, removed) = removal.apply(table, parent, &inherited, self.snapshot_id)?;
        if let Some(manifests) = &self.forgotten {
            kept = pending::without_deleted(table, kept, manifests)?;
        }
        let mut pending_manifests: Vec<PendingManifest> =
            self.new_manifests(table)?.into_iter().map(PendingManifest::New).collect();
        if self.replaced.is_empty() {
            pending_manifests.extend(kept);
            pending_manifests = merge(table, pending_manifests)?;
        } else {
            pending_manifests.extend(cluster::without_replaced(&self.replaced, &inherited)?);
        }
        let mut manifests = Vec::new();
        for manifest in pending_manifests {
            match manifest {
                PendingManifest::New(listed) => {
                    manifests.push(with_sequence_number((*listed).clone(), sequence_number))
                }
                PendingManifest::Inherited(listed) => manifests.push(with_counts(table, &listed)?),
                PendingManifest::Rewritten(entries) => {
                    let stored = self.store(table, &entries)?;
                    manifests.extend(
                        stored
                            .into_iter()
                            .map(|listed| with_sequence_number(listed, sequence_number)),
                    );
                }
            }
        }
        manifests.sort_by_key(|listed| listed.holds_deletes);
        let mut assigned_rows = 0;
        if let Some(first) = first_row_id {
            for listed in
                manifests.iter_mut().filter(|m| !m.holds_deletes && m.first_row_id.is_none())
            {
                listed.first_row_id = Some(first + assigned_rows);
                assigned_rows += listed.live_rows().unwrap_or(0);
            }
        }
        let (snapshot_id, parent_id) = (self.snapshot_id, parent.map(|parent| parent.snapshot_id));
        let list = encode_list(
            table,
            &ListHeader { snapshot_id, parent_id, sequence_number, first_row_id },
            &manifests,
        )?;
        let manifest_list = format!(
            "{}/snap-{snapshot_id}-{}-{}.avro",
            table.folder("metadata"),
            self.written.len(),
            self.id
        );
        self.written.push(manifest_list.clone());
        table.storage.write(&manifest_list, list)?;
        table.storage.sync(&self.written[self.synced_count..])?;
        self.synced_count = self.written.len();
        self.in_use =
            manifests.iter().map(|m| m.path.to_string()).chain([manifest_list.clone()]).collect();
        let summary = summary::summarize(
            table,
            parent,
            self.added.iter().map(|entry| &entry.file),
            &removed,
        )?;
        Ok((WrittenSnapshot { manifest_list, summary, assigned_rows }, warning))
    }

    fn new_manifests(&mut self, table: &Table) -> Result<Vec<Arc<ManifestFile>>> {
        if self.new_manifests.as_ref().is_none_or(|(version, _)| *version != table.format_version) {
            let replacements = self.store_encoded(table, self.replacements.clone())?;
            let mut manifests: Vec<_> = replacements.into_iter().map(Arc::new).collect();
            for entries in by_kind(self.added.clone()) {
                manifests.extend(self.store(table, &entries)?.into_iter().map(Arc::new));
            }
            self.new_manifests = Some((table.format_version, manifests));
        }
        Ok(self.new_manifests.iter().flat_map(|(_, manifests)| manifests).cloned().collect())
    }

    /// Writes manifests for entries that all have the same spec, and are all data or all deletes.
    fn store(&mut self, table: &Table, entries: &[Entry]) -> Result<Vec<ManifestFile>> {
        self.store_encoded(table, encode_manifests(table, entries, pending::target_size(table)?)?)
    }

    fn store_encoded(
        &mut self,
        table: &Table,
        mut manifests: Vec<(Bytes, ManifestFile)>,
    ) -> Result<Vec<ManifestFile>> {
        for (_, listed) in &mut manifests {
            let location =
                format!("{}/{}-m{}.avro", table.folder("metadata"), self.id, self.written.len());
            (listed.path, listed.added_snapshot_id) = (location.as_str().into(), self.snapshot_id);
            self.written.push(location);
        }
        runtime::map_blocking(&manifests, |(data, listed)| {
            table.storage.write(&listed.path, data.clone())
        })?;
        Ok(manifests.into_iter().map(|(_, listed)| listed).collect())
    }

    /// The location of every file that any attempt has written, or has begun to write.
    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The files of [`Self::written`] that the last successful attempt refers to.
    pub fn in_use(&self) -> Vec<String> {
        self.written.iter().filter(|location| self.in_use.contains(*location)).cloned().collect()
    }
}

fn with_sequence_number(listed: ManifestFile, sequence_number: i64) -> ManifestFile {
    ManifestFile {
        sequence_number,
        min_sequence_number: listed.min_sequence_number.min(sequence_number),
        ..listed
    }
}

/// Returns a manifest's list entry, completed with the counts that format version 1 may omit.
fn with_counts(table: &Table, listed: &Arc<ManifestFile>) -> Result<ManifestFile> {
    let mut complete = (**listed).clone();
    if listed.files.contains(&None) || listed.rows.contains(&None) {
        tally(&mut complete, &pending::entries_of(table, listed)?);
        complete.min_sequence_number = listed.min_sequence_number;
    }
    Ok(complete)
}
