//! Produces the manifests and the manifest list of a new snapshot.

mod cluster;
mod draft;
mod removal;
mod summary;

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::HashSet;
use bytes::Bytes;

pub use cluster::ClusteredManifests;
pub use draft::DEFAULT_MANIFEST_TARGET_SIZE;
use draft::{Draft, by_kind, merge};
use removal::Removal;

use crate::datafile::{Content, DataFile};
use crate::manifest::write::{ListHeader, encode_list, encode_manifests, tally};
use crate::manifest::{Entry, ManifestFile, Status};
use crate::table::{Snapshot, Table};
use crate::{Result, index, runtime};

pub struct SnapshotWriter {
    snapshot_id: i64,
    added: Vec<Entry>,
    removed: Vec<DataFile>,
    /// The manifests of the added files, and the format version they are in. Every attempt can
    /// use them, since their entries inherit the sequence number.
    own: Option<(u8, Vec<Arc<ManifestFile>>)>,
    /// If any, `own` holds the entries of these manifests of the parent, and no file changes.
    replaced: Vec<Arc<ManifestFile>>,
    /// The manifests that replace those.
    replacements: Vec<(Bytes, ManifestFile)>,
    id: uuid::Uuid,
    written: Vec<String>,
    unsynced: usize,
    in_use: HashSet<String>,
}

pub struct Produced {
    pub manifest_list: String,
    pub summary: BTreeMap<String, String>,
    /// How many row ids the snapshot takes.
    pub assigned_rows: i64,
}

impl SnapshotWriter {
    /// `data_sequence_number` dates the added data files back, as compaction needs.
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
            own: None,
            replaced: Vec::new(),
            replacements: Vec::new(),
            id: uuid::Uuid::new_v4(),
            written: Vec::new(),
            unsynced: 0,
            in_use: HashSet::default(),
        }
    }

    /// One attempt, on top of `parent`. All that it writes is durable on return.
    pub fn write(
        &mut self,
        table: &Table,
        parent: Option<&Snapshot>,
        sequence_number: i64,
        first_row_id: Option<i64>,
    ) -> Result<(Produced, Option<String>)> {
        let (inherited, warning) = match parent {
            Some(parent) => index::manifests_of(table, parent)?,
            None => Default::default(),
        };
        let removal = Removal::new(table, &inherited, &self.removed)?;
        let (kept, removed) = removal.apply(table, parent, &inherited, self.snapshot_id)?;
        let mut drafts: Vec<Draft> =
            self.own_manifests(table)?.into_iter().map(Draft::Own).collect();
        if self.replaced.is_empty() {
            drafts.extend(kept);
            drafts = merge(table, drafts)?;
        } else {
            drafts.extend(cluster::without(&self.replaced, &inherited)?);
        }
        let mut manifests = Vec::new();
        for draft in drafts {
            match draft {
                Draft::Own(listed) => manifests.push(stamped((*listed).clone(), sequence_number)),
                Draft::Kept(listed) => manifests.push(counted(table, &listed)?),
                Draft::Rewritten(entries) => {
                    let stored = self.store(table, &entries)?;
                    manifests
                        .extend(stored.into_iter().map(|listed| stamped(listed, sequence_number)));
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
        table.storage.sync(&self.written[self.unsynced..])?;
        self.unsynced = self.written.len();
        self.in_use =
            manifests.iter().map(|m| m.path.to_string()).chain([manifest_list.clone()]).collect();
        let summary =
            summary::summarize(parent, self.added.iter().map(|entry| &entry.file), &removed);
        Ok((Produced { manifest_list, summary, assigned_rows }, warning))
    }

    fn own_manifests(&mut self, table: &Table) -> Result<Vec<Arc<ManifestFile>>> {
        if self.own.as_ref().is_none_or(|(version, _)| *version != table.format_version) {
            let replacements = self.store_encoded(table, self.replacements.clone())?;
            let mut manifests: Vec<_> = replacements.into_iter().map(Arc::new).collect();
            for entries in by_kind(self.added.clone()) {
                manifests.extend(self.store(table, &entries)?.into_iter().map(Arc::new));
            }
            self.own = Some((table.format_version, manifests));
        }
        Ok(self.own.iter().flat_map(|(_, manifests)| manifests).cloned().collect())
    }

    /// Writes entries of one spec and kind.
    fn store(&mut self, table: &Table, entries: &[Entry]) -> Result<Vec<ManifestFile>> {
        self.store_encoded(table, encode_manifests(table, entries, draft::target_size(table)?)?)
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

    /// Those of [`Self::written`] that the last successful attempt uses.
    pub fn in_use(&self) -> Vec<String> {
        self.written.iter().filter(|location| self.in_use.contains(*location)).cloned().collect()
    }
}

fn stamped(listed: ManifestFile, sequence_number: i64) -> ManifestFile {
    ManifestFile {
        sequence_number,
        min_sequence_number: listed.min_sequence_number.min(sequence_number),
        ..listed
    }
}

/// The description, with the counts that version 1 could leave out.
fn counted(table: &Table, listed: &Arc<ManifestFile>) -> Result<ManifestFile> {
    let mut complete = (**listed).clone();
    if listed.files.contains(&None) || listed.rows.contains(&None) {
        tally(&mut complete, &draft::entries_of(table, listed)?);
        complete.min_sequence_number = listed.min_sequence_number;
    }
    Ok(complete)
}

/// The files that a snapshot added, with their statistics, and those that it removed.
pub fn changes_of(table: &Table, snapshot: &Snapshot) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
    let (list, _) = index::manifests_of(table, snapshot)?;
    let own: Vec<_> =
        list.iter().filter(|listed| listed.added_snapshot_id == snapshot.snapshot_id).collect();
    let remote = table.storage.is_remote(&table.location);
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for entry in runtime::map_io(remote, &own, |listed| draft::entries_of(table, listed))?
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
