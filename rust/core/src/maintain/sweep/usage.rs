//! Attributes each file in a table's folders to whatever keeps it there.

use std::sync::Arc;

use ahash::{HashMap, HashSet};
use serde::Serialize;

use super::listing::is_hidden;
use super::locations::{TableFolders, is_metadata, key_of, resolve};
use super::walk::Walk;
use crate::Result;
use crate::manifest::Manifest;
use crate::storage::{Listed, Location};
use crate::table::{Snapshot, Table};
use crate::write::placement::has_context;

/// A number of files, and their total size.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Amount {
    files: u64,
    bytes: u64,
}

impl Amount {
    fn add(&mut self, size: u64) {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(size));
    }
}

/// The files of a table. Each is counted once.
#[derive(Default, Serialize)]
pub struct Usage {
    /// For each tier of snapshots, the data files and delete files that no earlier tier uses.
    data: Vec<Amount>,
    /// The same for manifests, manifest lists and the files that the table's metadata names.
    metadata: Vec<Amount>,
    /// The orphans that orphan removal would delete now.
    old_orphans: Amount,
    /// The orphans that it would delete once they are old enough.
    young_orphans: Amount,
    /// The table metadata files that have dropped out of the log.
    superseded: Amount,
    /// The orphans that it passes over: hidden files, and those in other folders.
    strays: Amount,
    /// The files in use that lie outside the folders. They are in none of the other amounts.
    outside: Amount,
}

/// The files in a table's location, and in its own folders elsewhere.
pub struct Inventory {
    /// The folders that were listed, with their links resolved.
    roots: Vec<Location>,
    /// The files by their normalized locations, each with whether it is hidden.
    files: HashMap<String, Vec<(Listed, bool)>>,
}

impl Inventory {
    /// Lists the folders. A data path that other tables may share is left out.
    pub fn list(table: &Table) -> Result<Self> {
        let root = resolve(&table.location).map(|at| (table.location.clone(), at));
        let mut inventory = Self { roots: Vec::new(), files: HashMap::default() };
        let mut resolver = Resolver::default();
        for (folder, at) in root.into_iter().chain(TableFolders::of(table).folders) {
            if inventory.roots.iter().any(|root| at.below(root).is_some()) {
                continue;
            }
            let start = folder.trim_end_matches('/').len() + 1;
            for file in table.storage.list(&folder, true)? {
                let Some(resolved) = resolver.resolve(&file.location) else { continue };
                // A link to a folder that was listed before shows its files a second time.
                let same = inventory.files.entry(key_of(&resolved)).or_default();
                if same
                    .iter()
                    .all(|(other, _)| resolver.resolve(&other.location) != Some(resolved.clone()))
                {
                    let is_hidden = file.location[start..].split('/').any(is_hidden);
                    same.push((file, is_hidden));
                }
            }
            inventory.roots.push(at);
        }
        Ok(inventory)
    }

    /// Gives each file to the first of the `tiers` of snapshots that uses it. The files in `named`
    /// count as metadata of the first tier. An orphan is old if it is from before `before_ms`.
    pub fn usage(
        &self,
        table: &Arc<Table>,
        tiers: &[Vec<Snapshot>],
        named: &[String],
        before_ms: i64,
    ) -> Result<Usage> {
        let (mut usage, walk) = (Usage::default(), Walk { table, lenient: false });
        let (mut resolver, mut seen, mut outside) =
            (Resolver::default(), HashSet::default(), Amount::default());
        let mut count = |amount: &mut Amount, location: &str, size: u64| {
            let resolved = resolver.resolve(location);
            let key = resolved.as_ref().map_or_else(|| location.into(), key_of);
            let is_inside = |at: &Location| self.roots.iter().any(|root| at.below(root).is_some());
            let listed = self.files.get(&key);
            if seen.insert(key) {
                listed.into_iter().flatten().for_each(|(file, _)| amount.add(file.size));
                if size > 0 && !resolved.as_ref().is_some_and(is_inside) {
                    outside.add(size);
                }
            }
        };
        let mut known = HashSet::default();
        for (tier, snapshots) in tiers.iter().enumerate() {
            let (mut data, mut metadata) = (Amount::default(), Amount::default());
            for location in named.iter().filter(|_| tier == 0) {
                count(&mut metadata, location, 0);
            }
            let snapshots: Vec<_> = snapshots.iter().collect();
            let mut manifests =
                walk.manifests(&snapshots, |at, size| count(&mut metadata, at, size))?;
            manifests.retain(|path, _| known.insert(path.clone()));
            for (listed, _) in manifests.values() {
                count(&mut metadata, &listed.path, listed.length.max(0) as u64);
            }
            let count_live = |manifest: Arc<Manifest>| {
                for entries in manifest.segments.iter().map(|segment| &segment.entries) {
                    for row in entries.live_rows() {
                        count(&mut data, entries.path.value(row), entries.size[row].max(0) as u64);
                    }
                }
            };
            walk.entries(&manifests, |manifest| Ok(manifest.clone()), count_live)?;
            usage.data.push(data);
            usage.metadata.push(metadata);
        }
        let folders = TableFolders::of(table);
        let root = resolve(&table.location);
        let is_swept = |location: &str| {
            let in_root = |at: Location| root.as_ref().is_some_and(|r| at.below(r).is_some());
            folders.owned(location).is_some_and(in_root) && !has_context(location)
        };
        let orphans = self.files.iter().filter(|(key, _)| !seen.contains(*key));
        for (file, is_hidden) in orphans.flat_map(|(_, files)| files) {
            let amount = if *is_hidden || !is_swept(&file.location) {
                &mut usage.strays
            } else if is_metadata(&file.location) {
                &mut usage.superseded
            } else if file.modified_ms < before_ms {
                &mut usage.old_orphans
            } else {
                &mut usage.young_orphans
            };
            amount.add(file.size);
        }
        Ok(Usage { outside, ..usage })
    }
}

/// Resolves the locations of files, with one look-up for each folder.
#[derive(Default)]
struct Resolver(HashMap<String, Option<Location>>);

impl Resolver {
    fn resolve(&mut self, file: &str) -> Option<Location> {
        let (parent, name) = file.rsplit_once('/')?;
        let mut at = self.0.entry(parent.into()).or_insert_with(|| resolve(parent)).clone()?;
        at.path = format!("{}/{name}", at.path.trim_end_matches('/'));
        Some(at)
    }
}
