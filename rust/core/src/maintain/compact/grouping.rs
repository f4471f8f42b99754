//! Chooses the files that are worth rewriting, and packs them into groups.

use std::collections::BTreeMap;

use ahash::HashSet;
use serde::Deserialize;

use super::health::{DeletedRows, is_small};
use crate::datafile::Format;
use crate::plan::{Plan, Task};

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
    ) -> Vec<Vec<&'a Task>> {
        let mut groups: Vec<(Vec<&Task>, u64)> = Vec::new();
        let shared = SHARED_GROUP_BYTES.min(self.max_group_bytes);
        for pool in self.pools(plan, tasks, faulty) {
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
        groups.into_iter().map(|(tasks, _)| tasks).collect()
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
            let is_due = self.rewrite_all
                || moves
                || faulty.contains(task.path())
                || (bytes / OVERSIZE > self.target_bytes && file.record_count > 1)
                || deleted.ratio(task).is_some_and(|ratio| ratio >= self.min_delete_ratio);
            let is_readable = matches!(file.format, Format::Parquet | Format::Avro);
            if is_readable && (is_due || is_small(task, self.target_bytes)) {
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
