//! Chooses the files that are worth rewriting, and packs them into groups.

use std::collections::BTreeMap;

use ahash::HashSet;
use serde::Deserialize;

use super::health::{DeletedRows, is_small};
use super::layers::{self, LayerFile};
use crate::Result;
use crate::plan::{Plan, Task};
use crate::write::Clustering;

/// A file is split once it is this many times the target size.
const OVERSIZE: u64 = 3;
/// Small partitions share a group up to this size, so that they are rewritten in parallel.
const SHARED_GROUP_BYTES: u64 = 32 << 20;

/// In a tiered compaction, a file up to this size is merged with others however small they are.
const TINY_FILE_BYTES: u64 = 64 << 10;

/// The thresholds that decide which files are rewritten.
#[derive(Deserialize)]
pub struct Policy {
    /// The size that new files should have.
    pub target_bytes: u64,
    /// The most bytes of input in one group, unless a single file is larger.
    pub max_group_bytes: u64,
    /// How many small files make a partition worth rewriting.
    pub min_input_files: usize,
    /// The share of a file's rows that must be deleted to make it worth rewriting.
    pub min_delete_ratio: f64,
    /// Whether to rewrite every file, whatever its size.
    pub rewrite_all: bool,
    /// Whether to merge a file only with files that together are at least its size. A row is then
    /// rewritten only a few times, however often the table is compacted.
    pub tiered: bool,
    /// The table's clustering. The files that have it are not rewritten for their size.
    pub clustering: Option<Clustering>,
    /// Whether to rewrite the files that lack that clustering, and to give it to the new ones.
    pub clusters: bool,
}

struct Candidate<'a> {
    task: &'a Task,
    bytes: u64,
    /// Whether the file is worth rewriting even by itself.
    is_due: bool,
}

impl Policy {
    /// Returns the groups to rewrite. The files whose paths are in `faulty` are rewritten whatever
    /// their size.
    pub(super) fn groups<'a>(
        &self,
        plan: &Plan,
        tasks: impl Iterator<Item = &'a Task>,
        faulty: &HashSet<&str>,
    ) -> Result<Vec<Vec<&'a Task>>> {
        let mut groups: Vec<(Vec<&Task>, u64)> = Vec::new();
        let shared = SHARED_GROUP_BYTES.min(self.max_group_bytes);
        let mut pools = self.pools(plan, tasks, faulty);
        if let Some(clustering) = self.clustering.as_ref().filter(|_| self.clusters) {
            self.choose_layers(plan, clustering, &mut pools)?;
        }
        for pool in pools {
            for (bin, bytes) in self.bins(if self.tiered { lowest_tiers(pool) } else { pool }) {
                let is_worth = bin.iter().any(|candidate| candidate.is_due)
                    || bin.len() >= self.min_input_files.max(2)
                    || (bin.len() > 1 && bytes >= self.target_bytes);
                let tasks = bin.into_iter().map(|candidate| candidate.task);
                match groups.last_mut() {
                    _ if !is_worth => {}
                    Some((group, size)) if size.saturating_add(bytes) <= shared => {
                        group.extend(tasks);
                        *size += bytes;
                    }
                    _ => groups.push((tasks.collect(), bytes)),
                }
            }
        }
        Ok(groups.into_iter().map(|(tasks, _)| tasks).collect())
    }

    /// Keeps the files that are due, and the clustered ones that are worth merging with them.
    fn choose_layers(
        &self,
        plan: &Plan,
        clustering: &Clustering,
        pools: &mut Vec<Vec<Candidate>>,
    ) -> Result<()> {
        pools.retain(|pool| pool.iter().any(|file| file.is_due));
        let mut mixed: Vec<_> = pools.iter_mut().collect();
        mixed.retain(|pool| pool.iter().any(|file| !file.is_due));
        let columns = clustering.source_ids().into_iter().filter_map(|id| plan.table.column(id));
        let columns: BTreeMap<_, _> = columns.map(|column| (column.id, column.ty)).collect();
        let files = plan.subset(mixed.iter().flat_map(|pool| pool.iter().map(|file| file.task)));
        let (statistics, mut items) = (files.statistics(&Vec::from_iter(columns))?, 0..);
        for pool in mixed {
            let files = pool.iter().zip(&mut items).map(|(file, item)| LayerFile {
                layer: clustering.layer_of(file.task.path()).filter(|_| !file.is_due),
                bytes: file.bytes,
                is_small: is_small(file.task, self.target_bytes),
                item,
            });
            let (files, least) = (files.collect::<Vec<_>>(), self.min_input_files.max(2));
            let mut chosen =
                layers::choose(&files, &statistics, least, self.max_group_bytes).into_iter();
            pool.retain(|_| chosen.next() == Some(true));
        }
        Ok(())
    }

    /// Returns the candidates of each partition, oldest first. The candidates of all earlier specs
    /// form one pool, because their rows may end up in the same new partition.
    fn pools<'a>(
        &self,
        plan: &Plan,
        tasks: impl Iterator<Item = &'a Task>,
        faulty: &HashSet<&str>,
    ) -> Vec<Vec<Candidate<'a>>> {
        let deleted = DeletedRows::of(plan);
        let mut partitions: BTreeMap<(bool, Vec<u8>), Vec<Candidate>> = BTreeMap::new();
        for task in tasks {
            let (file, bytes) = (task.file(), task.size().max(0) as u64);
            let moves = file.spec_id != plan.table.default_spec_id;
            let is_clustered = self.clustering.iter().any(|c| c.layer_of(task.path()).is_some());
            let is_oversize = bytes / OVERSIZE > self.target_bytes && file.record_count > 1;
            let is_candidate =
                self.clusters || (!is_clustered && is_small(task, self.target_bytes));
            let is_due = self.rewrite_all
                || moves
                || faulty.contains(task.path())
                || (!is_clustered && (self.clusters || is_oversize))
                || deleted.ratio(task).is_some_and(|ratio| ratio >= self.min_delete_ratio);
            if file.format.is_readable() && (is_due || is_candidate) {
                let candidates = partitions.entry((moves, file.partition_key())).or_default();
                candidates.push(Candidate { task, bytes, is_due });
            }
        }
        let (mut pools, mut moving) = (Vec::new(), Vec::new());
        for ((moves, _), mut candidates) in partitions {
            candidates.sort_by_key(|candidate| candidate.task.sequence_number());
            if moves { moving.extend(candidates) } else { pools.push(candidates) }
        }
        pools.push(moving);
        pools
    }

    /// Packs consecutive candidates into bins of at most `max_group_bytes`, each with its size.
    fn bins<'a>(&self, pool: Vec<Candidate<'a>>) -> Vec<(Vec<Candidate<'a>>, u64)> {
        let mut bins: Vec<(Vec<Candidate>, u64)> = Vec::new();
        for candidate in pool {
            let bytes = candidate.bytes;
            match bins.last_mut() {
                Some((bin, size)) if size.saturating_add(bytes) <= self.max_group_bytes => {
                    bin.push(candidate);
                    *size += bytes;
                }
                _ => bins.push((vec![candidate], bytes)),
            }
        }
        bins
    }
}

/// Keeps the files up to the largest one that is due, tiny, or no larger than all smaller ones.
fn lowest_tiers(mut pool: Vec<Candidate>) -> Vec<Candidate> {
    let mut sizes: Vec<_> = pool.iter().map(|file| (file.bytes, file.is_due)).collect();
    sizes.sort_unstable();
    let (mut smaller, mut largest) = (0u64, 0);
    for (bytes, is_due) in sizes {
        if is_due || bytes <= smaller.max(TINY_FILE_BYTES) {
            largest = bytes;
        }
        smaller = smaller.saturating_add(bytes);
    }
    pool.retain(|file| file.bytes <= largest);
    pool
}
