//! An index from keys to rows, which spares a stream of changes a scan for each batch.
//!
//! It is a cache of data files, which never change, and of delete files, which never do either. A
//! lookup goes by the files of a plan, and first indexes those that are new. So the index follows
//! any writer's commits, and rollbacks too, without knowing about them. A file that does not fit in
//! the budget is scanned instead.
//!
//! Each indexed file has a range of row numbers. `packing` turns keys into numbers, and `runs` maps
//! those to row numbers. Deleted rows have entries too, until their file leaves the table.

mod packing;
mod runs;

use std::ops::Range;
use std::sync::Arc;

use ahash::{HashMap, HashSet};

use self::packing::Packing;
use self::runs::{Entries, Hit, ROW_LIMIT};
use super::join::KeyRows;
use super::upsert_rows::UpsertRows;
use crate::deletes::Positions;
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan, positions_in};
use crate::{Error, Result, runtime};

/// An estimate of the memory that a file takes, apart from its rows.
const FILE_BYTES: usize = 400;

/// The keys of a table's data files, within a memory budget.
pub struct KeyIndex {
    budget: usize,
    hash_mask: u64,
    /// `None` until the first lookup has shown the key's columns.
    keys: Option<(Packing, Box<dyn Entries>)>,
    files: HashMap<String, IndexedFile>,
    next_row: u32,
    /// The number of rows that were indexed or found no room since the last [`Self::retain`].
    growth: u64,
}

/// The positions that each delete file of a data file removes, by the delete file's key.
type Deleted = HashMap<(String, Option<i64>), Arc<Positions>>;

struct IndexedFile {
    /// The numbers of its rows, or `None` if its manifest has the wrong count and it is scanned.
    rows: Option<Range<u32>>,
    deleted: Deleted,
}

impl KeyIndex {
    /// Makes an empty index. Tests pass a small `hash_mask` to make hashes collide.
    pub fn new(budget: usize, hash_mask: u64) -> Self {
        Self { budget, hash_mask, keys: None, files: HashMap::default(), next_row: 1, growth: 0 }
    }

    /// The memory that the index takes, in bytes.
    pub fn bytes(&self) -> usize {
        let deleted = self.files.values().flat_map(|file| file.deleted.values());
        self.keys.as_ref().map_or(0, |(_, entries)| entries.count() * entries.entry_bytes())
            + self.files.len() * FILE_BYTES
            + deleted.map(|positions| positions.serialized_size()).sum::<usize>()
    }

    /// Whether to call [`Self::retain`] before a lookup in this plan. That takes time for each
    /// entry, so it is due only once the index has grown by a share of its size.
    pub fn is_due_to_shrink(&self, plan: &Plan) -> bool {
        let count = self.keys.as_ref().map_or(0, |(_, entries)| entries.count()) as u64;
        let new = plan.tasks().filter(|task| !self.files.contains_key(task.path()));
        let rows = new.filter_map(|task| task.record_count()).fold(0, u64::saturating_add);
        count > 0 && rows.saturating_add(self.growth) > count / 16
    }

    /// Forgets the files that are not in this plan, which should be unfiltered.
    pub fn retain(&mut self, plan: &Plan) {
        let (tasks, before): (Vec<Task>, _) = (plan.tasks().collect(), self.files.len());
        let live: HashSet<&str> = tasks.iter().map(Task::path).collect();
        self.files.retain(|path, _| live.contains(path.as_str()));
        self.growth = 0;
        if let Some((_, entries)) = self.keys.as_mut().filter(|_| self.files.len() < before) {
            let mut rows: Vec<_> = self.files.values().filter_map(|f| f.rows.clone()).collect();
            rows.sort_unstable_by_key(|range| range.start);
            entries.retain(&rows);
        }
    }

    /// Finds, for each of these tasks of the plan, the live rows that have one of the keys.
    pub(super) fn find(
        &mut self,
        plan: &Plan,
        tasks: &[Task],
        source: &UpsertRows,
    ) -> Result<Vec<KeyRows>> {
        let columns = source.key_columns.iter().map(|(column, _)| (column.id, column.ty.clone()));
        let columns: Vec<_> = columns.collect();
        let is_usable = |(packing, _): &(Packing, _)| packing.columns == columns;
        if !self.keys.as_ref().is_some_and(is_usable) || self.next_row > ROW_LIMIT / 4 * 3 {
            let packing = Packing::new(columns, self.hash_mask)?;
            let entries = runs::entries(packing.is_wide);
            *self =
                Self { keys: Some((packing, entries)), ..Self::new(self.budget, self.hash_mask) };
        }
        self.add(plan, tasks, source)?;
        let hits = self.hits(source)?;
        let scan = Scan::new(plan, tasks.iter())?;
        let found = runtime::map_io(plan.is_remote(), tasks, {
            let files = &self.files;
            |task: &Task| match files.get(task.path()) {
                Some(IndexedFile { rows: Some(rows), deleted }) => {
                    let hits = &hits[hits.partition_point(|hit| hit.row < rows.start)..];
                    let hits = &hits[..hits.partition_point(|hit| hit.row < rows.end)];
                    Lookup { plan, scan: &scan, task, source }.confirm(hits, rows, deleted)
                }
                _ => Ok((source.probe(&scan, task, Rows::Candidates)?, None)),
            }
        })?;
        let keep = |(task, (found, deleted)): (&Task, (KeyRows, Option<Deleted>))| {
            if let Some((file, deleted)) = self.files.get_mut(task.path()).zip(deleted) {
                file.deleted = deleted;
            }
            found
        };
        Ok(tasks.iter().zip(found).map(keep).collect())
    }

    /// The entries with one of the keys, in the order of their rows.
    fn hits(&self, source: &UpsertRows) -> Result<Vec<Hit>> {
        let Some((packing, entries)) = &self.keys else { return Ok(Vec::new()) };
        let values: Vec<_> = source.key_columns.iter().map(|(_, values)| values.clone()).collect();
        let packed = packing.pack(&values)?;
        let mut keys: Vec<_> = source.first_rows().map(|row| (packed[row as usize], row)).collect();
        keys.sort_unstable_by_key(|(key, _)| key.value);
        let mut hits = entries.find(&keys);
        hits.sort_unstable();
        Ok(hits)
    }

    /// Indexes as many of the files as are new and fit in the budget.
    fn add(&mut self, plan: &Plan, tasks: &[Task], source: &UpsertRows) -> Result<()> {
        let mut room = self.budget.saturating_sub(self.bytes()) as u64;
        let Some((packing, entries)) = &mut self.keys else { return Ok(()) };
        let (mut chosen, mut ranges, mut end) = (Vec::new(), HashMap::default(), self.next_row);
        for task in tasks.iter().filter(|task| !self.files.contains_key(task.path())) {
            let rows = task.record_count().unwrap_or(0);
            let bytes = rows.saturating_mul(entries.entry_bytes() as u64);
            let bytes = bytes.saturating_add(FILE_BYTES as u64);
            self.growth = self.growth.saturating_add(rows);
            if bytes <= room && rows < (ROW_LIMIT - end).into() && !ranges.contains_key(task.path())
            {
                ranges.insert(task.path(), end..end + rows as u32);
                (room, end) = (room - bytes, end + rows as u32);
                chosen.push(task);
            }
        }
        let stored = plan.subset(chosen).without_deletes();
        let tasks: Vec<Task> = stored.tasks().collect();
        let (scan, mut indexed) = (Scan::new(&stored, tasks.iter())?, Vec::new());
        entries.add(self.next_row..end, &mut |fill| {
            indexed = runtime::map_io(stored.is_remote(), &tasks, |task| {
                let (open, rows) =
                    (scan.open(task, Rows::LiveExcept(Arc::default()))?, &ranges[task.path()]);
                if open.stored_rows() != rows.len() as u64 {
                    return Ok(None);
                }
                runtime::map((0..open.groups()).collect(), |group| {
                    open.read(group, &source.key_fields(), &mut |columns, _| {
                        let first = positions_in(&columns[0]).next().unwrap_or(0) as u32;
                        fill(rows.start + first, &packing.pack(&source.keys_in(&columns)?)?);
                        Ok(())
                    })
                })?;
                Ok(Some(rows.clone()))
            })?;
            Ok(())
        })?;
        self.next_row = end;
        for (task, rows) in tasks.iter().zip(indexed) {
            self.files
                .insert(task.path().into(), IndexedFile { rows, deleted: Deleted::default() });
        }
        Ok(())
    }
}

/// The part of a lookup that concerns one indexed file.
struct Lookup<'a> {
    plan: &'a Plan,
    scan: &'a Scan,
    task: &'a Task,
    source: &'a UpsertRows,
}

impl Lookup<'_> {
    /// Keeps the hits that are live rows with one of the keys. If it had to look at the file's
    /// deletes, it returns those too.
    fn confirm(
        &self,
        hits: &[Hit],
        rows: &Range<u32>,
        known: &Deleted,
    ) -> Result<(KeyRows, Option<Deleted>)> {
        let Self { scan, task, source, .. } = self;
        if hits.is_empty() {
            return Ok((KeyRows::default(), None));
        }
        if scan.deletes.any_equality(task.deletes()) {
            return Ok((source.probe(scan, task, Rows::Candidates)?, None));
        }
        let deleted = self.deleted(known)?;
        let position = |hit: &Hit| u64::from(hit.row - rows.start);
        let is_live = |hit: &&Hit| !deleted.values().any(|gone| gone.contains(position(hit)));
        let live: Vec<&Hit> = hits.iter().filter(is_live).collect();
        let found = if live.iter().any(|hit| hit.is_hash) {
            let candidates = live.iter().map(|hit| position(hit)).collect();
            source.probe(scan, task, Rows::Exactly(Arc::new(candidates)))?
        } else {
            let positions = Positions::from_sorted_iter(live.iter().map(|hit| position(hit)));
            KeyRows {
                positions: positions.map_err(Error::library)?,
                rows: live.iter().map(|hit| hit.key).collect(),
                stored: rows.len() as u64,
            }
        };
        Ok((found, Some(deleted)))
    }

    /// The file's position deletes. Only those that are not `known` are read.
    fn deleted(&self, known: &Deleted) -> Result<Deleted> {
        let Self { plan, scan, task, .. } = self;
        let load = |place: &u32| {
            let (path, offset) = plan.deletes[*place as usize].key();
            let key = (path.to_string(), offset);
            let positions = match known.get(&key) {
                Some(positions) => positions.clone(),
                None => Arc::new(scan.deletes.positions(&plan.table, task.path(), &[*place])?),
            };
            Ok((key, positions))
        };
        task.deletes().iter().map(load).collect()
    }
}
