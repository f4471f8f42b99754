//! Removes files from the manifests of a parent snapshot.

use std::sync::Arc;

use ahash::HashSet;

use super::pending::{PendingManifest, carried_over};
use crate::datafile::{Content, DataFile};
use crate::index::{self, Request, totals};
use crate::manifest::{ManifestFile, Status, Tracked};
use crate::plan::live_deletes;
use crate::read::stored_rows;
use crate::table::{Snapshot, Table};
use crate::{Error, ErrorKind, Result, runtime};

type Key<'a> = (&'a str, Option<i64>);

/// The files that a snapshot removes, and where the parent lists them.
pub struct Removal {
    /// The requested files, and the delete files that apply to nothing but one of them.
    files: Vec<DataFile>,
    /// The manifests that list them.
    manifests: HashSet<Arc<str>>,
}

fn key_of(segment: &Tracked, row: usize) -> Key<'_> {
    (segment.path(row), segment.entries().details(row).and_then(|details| details.content_offset))
}

/// Returns a data file with the record count that the file itself stores. A missing or unreadable
/// file keeps the count from its manifest, because it must still be possible to remove it.
fn with_stored_count(table: &Table, file: &DataFile) -> Result<DataFile> {
    let record_count = match (file.content == Content::Data).then(|| stored_rows(table, file)) {
        Some(Ok(rows)) => rows as i64,
        None => file.record_count,
        Some(Err(error)) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::Corrupt | ErrorKind::Unsupported => file.record_count,
            _ => return Err(error),
        },
    };
    Ok(DataFile { record_count, ..file.clone() })
}

impl Removal {
    pub fn new(table: &Table, list: &[Arc<ManifestFile>], requested: &[DataFile]) -> Result<Self> {
        let mut removal = Self { files: requested.to_vec(), manifests: HashSet::default() };
        let data = requested.iter().filter(|file| file.content == Content::Data);
        let data: HashSet<&[u8]> = data.map(|file| file.path.as_bytes()).collect();
        if !data.is_empty() {
            let deletes = live_deletes(table, list)?;
            let dangling = deletes
                .iter()
                .filter(|delete| delete.target().is_some_and(|path| data.contains(path)));
            removal.files.extend(dangling.map(|delete| delete.file()));
        }
        let listed: HashSet<&Arc<str>> = list.iter().map(|listed| &listed.path).collect();
        let origins = removal
            .files
            .iter()
            .map(|file| file.manifest.clone().filter(|path| listed.contains(path)));
        removal.manifests = match origins.collect() {
            Some(origins) => origins,
            None => removal.search(table, list)?,
        };
        Ok(removal)
    }

    /// Finds the manifests that list the files by reading all of them.
    fn search(&self, table: &Table, list: &[Arc<ManifestFile>]) -> Result<HashSet<Arc<str>>> {
        let keys: HashSet<Key> = self.files.iter().map(DataFile::key).collect();
        let requests: Vec<_> = list.iter().map(|listed| Request { listed, columns: &[] }).collect();
        let found = index::visit(table, &requests, |place, manifest| {
            let holds = |segment: Tracked| {
                segment.entries().live_rows().any(|row| keys.contains(&key_of(&segment, row)))
            };
            Ok(manifest.tracked(&list[place]).any(holds).then(|| list[place].path.clone()))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Returns the parent's manifests with the files marked as deleted, and the files as those
    /// manifests describe them. Doubtful record counts are corrected, so that the summary's total
    /// stays right.
    pub fn apply(
        &self,
        table: &Table,
        parent: Option<&Snapshot>,
        list: &[Arc<ManifestFile>],
        snapshot_id: i64,
    ) -> Result<(Vec<PendingManifest>, Vec<DataFile>)> {
        let keys: HashSet<Key> = self.files.iter().map(DataFile::key).collect();
        let affected: Vec<_> =
            list.iter().filter(|listed| self.manifests.contains(&listed.path)).collect();
        let remote = table.storage.is_remote(&table.location);
        let mut rewritten =
            runtime::map_io(remote, &affected, |listed| carried_over(table, listed))?;
        let mut counts_in_doubt = affected.iter().zip(&rewritten).any(|(listed, entries)| {
            let counts = entries.iter().map(|entry| entry.file.record_count.max(0));
            listed.live_rows().is_some_and(|rows| rows != counts.fold(0, i64::saturating_add))
        });
        if let Some(parent) = parent.filter(|_| !affected.is_empty()) {
            counts_in_doubt |= totals::rows_disagree(table, parent, list)?;
        }
        let mut removed = Vec::new();
        for entry in rewritten.iter_mut().flatten().filter(|entry| keys.contains(&entry.file.key()))
        {
            (entry.status, entry.snapshot_id) = (Status::Deleted, snapshot_id);
            removed.push(entry.file.clone());
        }
        let found: HashSet<Key> = removed.iter().map(DataFile::key).collect();
        if let Some((path, _)) = keys.difference(&found).min() {
            return Err(Error::conflict(format!("another commit removed {path}")).with_file(path));
        }
        if counts_in_doubt {
            removed = runtime::map_io(remote, &removed, |file| with_stored_count(table, file))?;
        }
        let mut rewritten = rewritten.into_iter();
        let manifest = |listed: &Arc<ManifestFile>| match self.manifests.contains(&listed.path) {
            true => rewritten.next().map(PendingManifest::Rewritten),
            false => (!listed.is_spent()).then(|| PendingManifest::Inherited(listed.clone())),
        };
        Ok((list.iter().filter_map(manifest).collect(), removed))
    }
}
