//! Carries over the deletes that other writers commit while a group is being rewritten.

use std::sync::Arc;

use crate::datafile::DataFile;
use crate::deletes::Positions;
use crate::mutate::{Selection, Side, find_copies};
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan};
use crate::{Result, runtime};

/// The rows of one group that have been deleted since it was planned. Each attempt to commit
/// continues from the last, so it needs time only for the latest deletes.
pub struct Carried {
    inputs: Plan,
    outputs: Plan,
    is_clustered: bool,
    /// For each old file, the rows that were copied to the new files.
    copied: Vec<Positions>,
    /// For each old file, those of the copied rows that are still live.
    live: Vec<Positions>,
    /// For each new file, the copies of the other rows.
    pub deleted: Vec<Positions>,
}

impl Carried {
    /// Returns `None` if the manifests' counts do not add up to the rows in the new files.
    pub fn new(inputs: &Plan, outputs: &[DataFile], is_clustered: bool) -> Result<Option<Self>> {
        let tasks: Vec<Task> = inputs.tasks().collect();
        let scan = Scan::new(inputs, tasks.iter())?;
        let copied = runtime::map_io(inputs.is_remote(), &tasks, |task| live_rows(&scan, task))?;
        let written: i64 = outputs.iter().map(|file| file.record_count).sum();
        if copied.iter().map(Positions::len).sum::<u64>() != written as u64 {
            return Ok(None);
        }
        Ok(Some(Self {
            inputs: inputs.clone(),
            outputs: Plan::of_files(inputs.table.clone(), outputs)?,
            is_clustered,
            live: copied.clone(),
            copied,
            deleted: vec![Positions::new(); outputs.len()],
        }))
    }

    /// Catches up with a later snapshot. `tasks` has each old file's task in `now`, or `None` if
    /// the file is gone. Returns false if the group must be rewritten instead: because deleted rows
    /// have come back, or because most of its rows are gone.
    pub fn catch_up(&mut self, now: &Plan, tasks: &[Option<&Task>]) -> Result<bool> {
        let scan = Scan::new(now, tasks.iter().flatten().copied())?;
        let live = runtime::map_io(now.is_remote(), tasks, |task| {
            task.map_or(Ok(Positions::new()), |task| live_rows(&scan, task))
        })?;
        let count = |files: &[Positions]| files.iter().map(Positions::len).sum::<u64>();
        if live.iter().zip(&self.live).any(|(now, before)| !now.is_subset(before))
            || 2 * count(&live) < count(&self.copied)
        {
            return Ok(false);
        }
        let lost: Vec<_> = self.live.iter().zip(&live).map(|(before, now)| before - now).collect();
        if self.keeps_order() {
            self.delete_by_order(&lost);
        } else if !self.delete_by_value(lost)? {
            return Ok(false);
        }
        self.live = live;
        Ok(true)
    }

    /// Whether the new files hold the rows in the order in which the old ones did.
    fn keeps_order(&self) -> bool {
        let partitions: Vec<_> = self.outputs.tasks().map(|task| task.file().partition).collect();
        let is_sorted = self.is_clustered || self.inputs.table.sort_order.is_some();
        !is_sorted && partitions.windows(2).all(|two| two[0] == two[1])
    }

    /// The n-th row that was copied is the n-th row of the new files, so no file need be read.
    fn delete_by_order(&mut self, lost: &[Positions]) {
        let (mut starts, mut end) = (Vec::new(), 0);
        for task in self.outputs.tasks() {
            starts.push(end);
            end += task.record_count().unwrap_or(0);
        }
        let mut earlier_rows = 0;
        for (copied, lost) in self.copied.iter().zip(lost) {
            for row in lost.iter().map(|position| earlier_rows + copied.rank(position) - 1) {
                let file = starts.partition_point(|start| *start <= row) - 1;
                self.deleted[file].insert(row - starts[file]);
            }
            earlier_rows += copied.len();
        }
    }

    fn delete_by_value(&mut self, lost: Vec<Positions>) -> Result<bool> {
        let wanted =
            self.inputs.tasks().zip(lost).filter_map(|(task, at)| Selection::of(&task, at));
        let candidates = self.outputs.tasks().zip(&self.deleted).filter_map(|(task, deleted)| {
            Selection::of(&task, first_rows(task.record_count().unwrap_or(0)) - deleted)
        });
        let Some(mut copies) = find_copies(
            Side { plan: &self.inputs, files: wanted.collect() },
            Side { plan: &self.outputs, files: candidates.collect() },
        )?
        else {
            return Ok(false);
        };
        for (task, deleted) in self.outputs.tasks().zip(&mut self.deleted) {
            *deleted |= copies.remove(task.path()).unwrap_or_default();
        }
        Ok(true)
    }
}

fn first_rows(count: u64) -> Positions {
    let mut rows = Positions::new();
    rows.insert_range(0..count);
    rows
}

/// The positions of a file's live rows. The file is opened only if metadata cannot tell them.
fn live_rows(scan: &Scan, task: &Task) -> Result<Positions> {
    match task.trusted_record_count().filter(|count| *count < 1 << 32) {
        Some(count) if !scan.deletes.any_equality(task.deletes()) => {
            Ok(first_rows(count)
                - scan.deletes.positions(&scan.table, task.path(), task.deletes())?)
        }
        _ => scan.open(task, Rows::LiveExcept(Arc::default()))?.positions(),
    }
}
