//! Gathers the candidates for deletion, spares those that are reachable, and deletes the rest.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ahash::{HashMap, HashSet};

use super::locations::{self, TableFolders, is_metadata, name_of};
use super::walk::{Manifests, Walk};
use crate::datafile::Content;
use crate::manifest::Manifest;
use crate::table::{Snapshot, Table};
use crate::{Error, Result};

/// What a candidate is, as far as that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A data file.
    Data,
    /// A delete file.
    Deletes,
    /// A manifest.
    Manifest,
    /// A manifest list.
    ManifestList,
    /// A file of table statistics or partition statistics.
    Statistics,
    /// A file of the planning index.
    Index,
    /// An earlier version of the table's metadata.
    Metadata,
    /// A file that was found by listing a folder, or that the caller named.
    Other,
}

/// A file that will be deleted unless it is spared.
pub struct Candidate {
    /// The location as it was recorded or listed.
    pub location: String,
    /// The size in bytes.
    pub size: u64,
    /// What the file is.
    pub kind: Kind,
    key: String,
}

/// One search for unreachable files. All candidates must be gathered before any file is spared.
pub struct Sweep {
    pub(super) table: Arc<Table>,
    pub(super) table_folders: TableFolders,
    /// The candidates by resolved location. All are in the table's own folders, or in a folder that
    /// the caller requested.
    candidates: HashMap<String, Candidate>,
    /// For each normalized file name, whether the candidates with that name are spared.
    names: HashMap<String, AtomicBool>,
    /// For each normalized location, whether the candidates at that location are spared.
    keys: HashMap<String, AtomicBool>,
    /// Whether a manifest could list one of the candidates, so that manifests must be read.
    pub(super) needs_entries: bool,
    spared_snapshots: HashSet<i64>,
    spared_manifests: HashSet<Arc<str>>,
    /// The table metadata files that listing found.
    pub(super) metadata_files: Vec<String>,
}

impl Sweep {
    /// Starts a sweep without candidates.
    pub fn new(table: Arc<Table>) -> Self {
        Self {
            table_folders: TableFolders::of(&table),
            table,
            candidates: HashMap::default(),
            names: HashMap::default(),
            keys: HashMap::default(),
            needs_entries: false,
            spared_snapshots: HashSet::default(),
            spared_manifests: HashSet::default(),
            metadata_files: Vec::new(),
        }
    }

    /// Adds a file as a candidate, unless it is outside the table's folders.
    pub fn consider(&mut self, location: &str, size: u64, kind: Kind) {
        let Some(resolved) = self.table_folders.owned(location) else { return };
        let key = locations::key_of(&resolved);
        self.names.entry(name_of(location)).or_default();
        self.keys.entry(key.clone()).or_default();
        self.needs_entries |= matches!(kind, Kind::Data | Kind::Deletes | Kind::Other);
        let candidate = || Candidate { location: location.into(), size, kind, key };
        self.candidates.entry(resolved.to_string()).or_insert_with(candidate);
    }

    /// Adds the files of the `expired` snapshots as candidates, and spares those of the `retained`
    /// ones. If `lenient` is set, missing or damaged metadata of expired snapshots is skipped,
    /// which leaves their files behind as orphans.
    pub fn expire(
        &mut self,
        expired: &[Snapshot],
        retained: &[Snapshot],
        lenient: bool,
    ) -> Result<()> {
        let table = self.table.clone();
        let (strict, walk) =
            (Walk { table: &table, lenient: false }, Walk { table: &table, lenient });
        let retained_manifests =
            strict.manifests(&retained.iter().collect::<Vec<_>>(), |_, _| {})?;
        let mut expired_manifests =
            walk.manifests(&expired.iter().collect::<Vec<_>>(), |list, size| {
                self.consider(list, size, Kind::ManifestList);
            })?;
        expired_manifests.retain(|path, _| !retained_manifests.contains_key(path));
        for (listed, _) in expired_manifests.values() {
            self.consider(&listed.path, listed.length.max(0) as u64, Kind::Manifest);
        }
        walk.entries(
            &expired_manifests,
            |manifest| Ok(manifest.clone()),
            |manifest: Arc<Manifest>| {
                for entries in manifest.segments.iter().map(|segment| &segment.entries) {
                    for row in entries.live_rows() {
                        let is_data = entries.content[row] == Content::Data;
                        let kind = if is_data { Kind::Data } else { Kind::Deletes };
                        self.consider(
                            entries.path.value(row),
                            entries.size[row].max(0) as u64,
                            kind,
                        );
                    }
                }
            },
        )?;
        self.spare_manifests(retained, retained_manifests)
    }

    /// Spares every file that these snapshots reach. Snapshots that were spared before are not read
    /// again. `table` must be the version that contains the snapshots, so that it has their
    /// partition specs.
    pub fn spare_snapshots(&mut self, table: Arc<Table>, snapshots: &[Snapshot]) -> Result<()> {
        self.table = table;
        let new = snapshots.iter().filter(|s| !self.spared_snapshots.contains(&s.snapshot_id));
        let walk = Walk { table: &self.table, lenient: false };
        let manifests = walk.manifests(&new.collect::<Vec<_>>(), |_, _| {})?;
        self.spare_manifests(snapshots, manifests)
    }

    fn spare_manifests(&mut self, snapshots: &[Snapshot], mut manifests: Manifests) -> Result<()> {
        manifests.retain(|path, _| !self.spared_manifests.contains(path));
        let lists = snapshots.iter().filter_map(|snapshot| snapshot.manifest_list.as_deref());
        lists.chain(manifests.keys().map(AsRef::as_ref)).for_each(|file| self.spare(file));
        if self.needs_entries {
            let spare_live = |manifest: &Arc<Manifest>| {
                for entries in manifest.segments.iter().map(|segment| &segment.entries) {
                    entries.live_rows().for_each(|row| self.spare(entries.path.value(row)));
                }
                Ok(())
            };
            Walk { table: &self.table, lenient: false }.entries(&manifests, spare_live, drop)?;
        }
        self.spared_manifests.extend(manifests.into_keys());
        self.spared_snapshots.extend(snapshots.iter().map(|snapshot| snapshot.snapshot_id));
        Ok(())
    }

    /// Spares every candidate that may be this file. A location that does not resolve into the
    /// table's folders may still be another spelling of a candidate, so then the file name alone
    /// decides.
    pub fn spare(&self, location: &str) {
        for location in locations::with_link_targets(location) {
            if let Some(by_name) = self.names.get(&name_of(&location)) {
                let by_key = |resolved| self.keys.get(&locations::key_of(&resolved));
                let flag = self.table_folders.owned(&location).map_or(Some(by_name), by_key);
                flag.into_iter().for_each(|flag| flag.store(true, Relaxed));
            }
        }
    }

    /// Returns the candidates that were not spared, sorted by location.
    pub fn unreachable(&self) -> Vec<&Candidate> {
        let is_clear = |flag: Option<&AtomicBool>| flag.is_some_and(|flag| !flag.load(Relaxed));
        let mut found: Vec<_> = (self.candidates.values())
            .filter(|file| is_clear(self.keys.get(&file.key)))
            .filter(|file| is_clear(self.names.get(&name_of(&file.location))))
            .collect();
        found.sort_unstable_by_key(|file| &file.location);
        found
    }

    /// Deletes the unreachable files, and returns the failures. Table metadata files are deleted
    /// last, because they show which table the folder belongs to if the deletion is interrupted.
    pub fn delete(&self) -> Result<Vec<(String, Error)>> {
        let locations = self.unreachable().into_iter().map(|file| file.location.clone());
        let (metadata, rest): (Vec<_>, Vec<_>) = locations.partition(|l| is_metadata(l));
        let mut failures = self.table.storage.delete(&rest)?;
        failures.extend(self.table.storage.delete(&metadata)?);
        Ok(failures)
    }
}
