//! Gives a table's files new locations, to copy the table or because its folder was moved.
//!
//! [`transfer`] works from the leaves up: data files and delete files, then manifests, then manifest
//! lists. It changes and deletes nothing of the source. Committing the result is the caller's job.
//!
//! - `paths` decides the new location of each file.
//! - `target` knows which files are there already, and copies or writes the others.
//! - `deletes` and `manifests` rewrite the files that hold locations. `records` edits Avro for them.

mod deletes;
mod manifests;
mod paths;
mod records;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use self::deletes::Rewritten;
use self::paths::Paths;
use self::target::{Target, Written};
use crate::datafile::{Content, DataFile};
use crate::manifest::{ManifestFile, Status, decode_list, read_list};
use crate::storage::Storage;
use crate::table::{Snapshot, Table};
use crate::{Result, runtime};

/// How many manifests or manifest lists are held in memory at a time.
const METADATA_BATCH: usize = 128;
/// About the most memory that copying one file to an object store takes.
const MAX_COPY_BYTES: u64 = 40 << 20;

/// What to transfer, and where to.
#[derive(Deserialize)]
pub struct Request {
    paths: Paths,
    snapshots: Vec<Snapshot>,
    /// The location and the size of each statistics file.
    statistics: Vec<(String, u64)>,
    /// The snapshots that an earlier transfer has committed in the new place.
    committed: Vec<Snapshot>,
    /// The ids of those of them that a branch or tag points to.
    heads: Vec<i128>,
}

/// What the table's metadata must record in the new place.
#[derive(Serialize)]
pub struct Outcome {
    /// For each snapshot of the request, its new files, or `None` if it is committed already.
    snapshots: Vec<Option<Moved>>,
    statistics: Vec<String>,
    written: Written,
}

#[derive(Serialize)]
struct Moved {
    manifest_list: Option<String>,
    manifests: Option<Vec<String>>,
    /// By how much the sizes in the summary change, since delete files have new sizes.
    growth: BTreeMap<&'static str, i64>,
}

struct Transfer<'a> {
    table: &'a Table,
    target: Target<'a>,
    is_remote: bool,
    /// The new locations of the manifests whose files are all known to be in place.
    finished: HashSet<String>,
    /// The old locations of the files that have been dealt with.
    seen: HashSet<String>,
    rewritten: HashMap<String, Rewritten>,
    /// For each manifest of delete files, by how much those of each [`Status`] have grown.
    growth: HashMap<Arc<str>, [i64; 3]>,
}

/// Puts the files of the request's snapshots in their new places in `storage`, and makes them
/// durable. Files that are there already are kept, so a repeat does only what is left.
pub fn transfer(table: &Table, storage: &Storage, request: &Request) -> Result<Outcome> {
    let paths = &request.paths;
    let mut work = Transfer {
        table,
        target: Target::open(storage, paths)?,
        is_remote: storage.is_remote(&paths.table) || table.storage.is_remote(&table.location),
        finished: HashSet::default(),
        seen: HashSet::default(),
        rewritten: HashMap::default(),
        growth: HashMap::default(),
    };
    let committed: HashSet<&String> =
        request.committed.iter().filter_map(|old| old.manifest_list.as_ref()).collect();
    let is_new = |snapshot: &&Snapshot| {
        let list = snapshot.manifest_list.as_ref().map(|list| paths.of_rewritten(list));
        !list.is_some_and(|list| committed.contains(&list) && work.target.size_of(&list).is_some())
    };
    let new: Vec<&Snapshot> = request.snapshots.iter().filter(is_new).collect();
    let mut moved = HashMap::default();
    if !new.is_empty() {
        work.trust_heads(request)?;
    }
    for batch in new.chunks(METADATA_BATCH) {
        moved.extend(batch.iter().map(|one| one.snapshot_id).zip(work.snapshots(batch)?));
    }
    runtime::map_blocking(&request.statistics, |(path, size)| {
        work.target.bring(&table.storage, path, *size)
    })?;
    Ok(Outcome {
        snapshots: request.snapshots.iter().map(|one| moved.remove(&one.snapshot_id)).collect(),
        statistics: request.statistics.iter().map(|(path, _)| paths.of(path)).collect(),
        written: work.target.finish()?,
    })
}

impl Transfer<'_> {
    /// Notes the manifests of the committed heads, which new snapshots mostly share. Any other
    /// manifest that is in place may be left from a failed attempt, and its files may be gone.
    fn trust_heads(&mut self, request: &Request) -> Result<()> {
        let is_head =
            |old: &&Snapshot| request.heads.iter().any(|id| *id as i64 == old.snapshot_id);
        let lists =
            request.committed.iter().filter(is_head).filter_map(|s| s.manifest_list.as_ref());
        let lists: Vec<_> = lists.filter(|list| self.target.size_of(list).is_some()).collect();
        let lists = runtime::map_io(self.is_remote, &lists, |list| {
            decode_list(self.target.storage.file(list)?.read()?).map_err(|e| e.in_file(list))
        })?;
        let manifests = lists.iter().flat_map(|list| list.iter()).map(|m| m.path.to_string());
        self.finished.extend(manifests.filter(|path| self.target.size_of(path).is_some()));
        Ok(())
    }

    fn snapshots(&mut self, snapshots: &[&Snapshot]) -> Result<Vec<Moved>> {
        let (table, paths) = (self.table, self.target.paths);
        let lists = runtime::map_io(self.is_remote, snapshots, |one| Ok(read_list(table, one)?.0))?;
        let mut distinct = HashSet::default();
        let all = lists.iter().flat_map(|list| list.iter()).map(|listed| &**listed);
        let all: Vec<&ManifestFile> = all.filter(|listed| distinct.insert(&listed.path)).collect();
        let mut new = all.clone();
        new.retain(|listed| self.finished.insert(paths.of_rewritten(&listed.path)));
        new.chunks(METADATA_BATCH).try_for_each(|batch| self.manifests(batch))?;
        self.measure_growth(all)?;
        let pairs: Vec<_> = snapshots.iter().zip(&lists).collect();
        runtime::map_blocking(&pairs, |(snapshot, list)| {
            let mut moved =
                Moved { manifest_list: None, manifests: None, growth: self.sum(snapshot, list) };
            let Some(old) = &snapshot.manifest_list else {
                moved.manifests = Some(list.iter().map(|m| paths.of_rewritten(&m.path)).collect());
                return Ok(moved);
            };
            self.target.put(moved.manifest_list.insert(paths.of_rewritten(old)), || {
                let list = table.storage.file(old)?.read()?;
                manifests::rewrite_list(&list, &self.target).map_err(|error| error.in_file(old))
            })?;
            Ok(moved)
        })
    }

    fn manifests(&mut self, batch: &[&ManifestFile]) -> Result<()> {
        let table = self.table;
        let read = runtime::map_io(self.is_remote, batch, |listed| {
            let data = table.storage.file(&listed.path)?.read()?;
            let files =
                manifests::live_files(&data, listed).map_err(|e| e.in_file(&listed.path))?;
            Ok((&listed.path, data, files))
        })?;
        let files = read.iter().flat_map(|(.., files)| files);
        let (deletes, mut others): (Vec<&DataFile>, Vec<&DataFile>) = files
            .filter(|file| self.seen.insert(file.path.clone()))
            .partition(|file| file.content == Content::PositionDeletes);
        // Start with the largest, so that no thread is left to finish one alone.
        others.sort_by_key(|file| std::cmp::Reverse(file.size));
        let target = &self.target;
        let stage = if target.paths.in_place { "Relocating files" } else { "Copying files" };
        let progress = runtime::Progress::start(stage, others.len() + deletes.len());
        // Local copies wait for the disk too, but the fewest threads for waiting are enough.
        let largest = others.first().filter(|_| self.is_remote).map_or(u64::MAX, |f| f.size as u64);
        runtime::map_files(true, largest.min(MAX_COPY_BYTES), &others, |file| {
            progress.finished(target.bring(&table.storage, &file.path, file.size as u64))
        })?;
        let rewritten = runtime::map_blocking(&deletes, |file| {
            progress.finished(deletes::rewrite(table, target, file))
        })?;
        self.rewritten.extend(deletes.iter().map(|file| file.path.clone()).zip(rewritten));
        runtime::map_blocking(&read, |(path, data, _)| {
            target.put(&target.paths.of_rewritten(path), || {
                runtime::compute(|| manifests::rewrite(data, target, &self.rewritten))
                    .map_err(|error| error.in_file(path))
            })
        })?;
        Ok(())
    }

    fn measure_growth(&mut self, mut all: Vec<&ManifestFile>) -> Result<()> {
        all.retain(|listed| listed.holds_deletes && !self.growth.contains_key(&listed.path));
        let bytes = |storage: &Storage, path: &str| {
            manifests::position_delete_bytes(&storage.file(path)?.read()?)
                .map_err(|e| e.in_file(path))
        };
        let growth = runtime::map_io(self.is_remote, &all, |listed| {
            let old = bytes(&self.table.storage, &listed.path)?;
            let new = bytes(self.target.storage, &self.target.paths.of_rewritten(&listed.path))?;
            Ok((listed.path.clone(), std::array::from_fn(|status| new[status] - old[status])))
        })?;
        self.growth.extend(growth);
        Ok(())
    }

    fn sum(&self, snapshot: &Snapshot, list: &[Arc<ManifestFile>]) -> BTreeMap<&'static str, i64> {
        let mut sums = BTreeMap::new();
        let mut add = |key, bytes: i64| {
            let sum: &mut i64 = sums.entry(key).or_default();
            *sum = sum.saturating_add(bytes);
        };
        for listed in list {
            let Some(growth) = self.growth.get(&listed.path) else { continue };
            add("total-files-size", growth[Status::Existing as usize]);
            add("total-files-size", growth[Status::Added as usize]);
            if listed.added_snapshot_id == snapshot.snapshot_id {
                add("added-files-size", growth[Status::Added as usize]);
                add("removed-files-size", growth[Status::Deleted as usize]);
            }
        }
        sums
    }
}
