//! Finds the files that nothing reaches any more, and deletes them.
//!
//! A sweep starts from candidates: the files of expiring snapshots, or a listing. Whatever is to
//! stay is then walked, and spares the candidates that it names. So memory goes by the candidates,
//! not by the table, and each manifest is read once. Nothing here uses the manifest cache.

mod folders;
mod home;
mod owner;
mod walk;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ahash::{HashMap, HashSet};

use home::{Home, name_of};
pub use owner::Lineage;
use walk::{Manifests, Walk};

use crate::datafile::Content;
use crate::manifest::Manifest;
use crate::table::{Snapshot, Table};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data,
    Deletes,
    Manifest,
    ManifestList,
    Statistics,
    /// Found by listing a folder, or named by the caller.
    Other,
}

pub struct Candidate {
    pub location: String,
    pub size: u64,
    pub kind: Kind,
    key: String,
}

pub struct Sweep {
    table: Arc<Table>,
    home: Home,
    /// By resolved location. All lie in the table's own folders, or in one that was asked for.
    candidates: HashMap<String, Candidate>,
    /// Whether the candidates with a name, or with a key, are spared.
    names: HashMap<String, AtomicBool>,
    keys: HashMap<String, AtomicBool>,
    /// Whether a candidate may be a file that manifests list.
    any_listable: bool,
    spared_snapshots: HashSet<i64>,
    spared_manifests: HashSet<Arc<str>>,
    /// The table metadata files that listing came across.
    metadata_files: Vec<String>,
}

impl Sweep {
    pub fn new(table: Arc<Table>) -> Self {
        Self {
            home: Home::of(&table),
            table,
            candidates: HashMap::default(),
            names: HashMap::default(),
            keys: HashMap::default(),
            any_listable: false,
            spared_snapshots: HashSet::default(),
            spared_manifests: HashSet::default(),
            metadata_files: Vec::new(),
        }
    }

    /// Makes a file a candidate, if it is the table's to delete. All must come before any sparing.
    pub fn consider(&mut self, location: &str, size: u64, kind: Kind) {
        let Some(resolved) = self.home.owned(location) else { return };
        let key = home::key_of(&resolved);
        self.names.entry(name_of(location)).or_default();
        self.keys.entry(key.clone()).or_default();
        self.any_listable |= matches!(kind, Kind::Data | Kind::Deletes | Kind::Other);
        let candidate = || Candidate { location: location.into(), size, kind, key };
        self.candidates.entry(resolved.to_string()).or_insert_with(candidate);
    }

    /// Considers what only `going` reaches, and spares `staying`. If `lenient`, damaged metadata
    /// of `going` is passed over, which leaves its files behind as orphans.
    pub fn expire(
        &mut self,
        going: &[Snapshot],
        staying: &[Snapshot],
        lenient: bool,
    ) -> Result<()> {
        let table = self.table.clone();
        let (strict, walk) =
            (Walk { table: &table, lenient: false }, Walk { table: &table, lenient });
        let kept = strict.manifests(&staying.iter().collect::<Vec<_>>(), |_, _| {})?;
        let mut lost = walk.manifests(&going.iter().collect::<Vec<_>>(), |list, size| {
            self.consider(list, size, Kind::ManifestList);
        })?;
        lost.retain(|path, _| !kept.contains_key(path));
        for listed in lost.values() {
            self.consider(&listed.path, listed.length.max(0) as u64, Kind::Manifest);
        }
        walk.entries(
            &lost,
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
        self.spare_manifests(staying, kept)
    }

    /// Spares all that these snapshots reach. Those that were spared before are not read again.
    /// `table` is the version that has them, and so their partition specs.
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
        if self.any_listable {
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

    /// Spares every candidate that may be this file. Where its location does not lead into the
    /// table's folders it may still be another way to spell one, so then its name alone decides.
    pub fn spare(&self, location: &str) {
        for location in home::with_link_targets(location) {
            if let Some(by_name) = self.names.get(&name_of(&location)) {
                let by_key = |resolved| self.keys.get(&home::key_of(&resolved));
                let flag = self.home.owned(&location).map_or(Some(by_name), by_key);
                flag.into_iter().for_each(|flag| flag.store(true, Relaxed));
            }
        }
    }

    /// The candidates that nothing has spared, by location.
    pub fn unreachable(&self) -> Vec<&Candidate> {
        let is_clear = |flag: Option<&AtomicBool>| flag.is_some_and(|flag| !flag.load(Relaxed));
        let mut found: Vec<_> = (self.candidates.values())
            .filter(|file| is_clear(self.keys.get(&file.key)))
            .filter(|file| is_clear(self.names.get(&name_of(&file.location))))
            .collect();
        found.sort_unstable_by_key(|file| &file.location);
        found
    }

    /// Deletes them, and returns the failures. Data goes first: until the metadata follows, it
    /// still shows whose folder this is.
    pub fn delete(&self) -> Result<Vec<(String, Error)>> {
        let locations = self.unreachable().into_iter().map(|file| file.location.clone());
        let (metadata, rest): (Vec<_>, Vec<_>) = locations.partition(|l| owner::is_metadata(l));
        let mut failures = self.table.storage.delete(&rest)?;
        failures.extend(self.table.storage.delete(&metadata)?);
        Ok(failures)
    }
}
