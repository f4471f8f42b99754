//! Counts rows, from metadata wherever that is exact.

use std::sync::Mutex;

use super::{Rows, Scan};
use crate::plan::{Plan, Task};
use crate::runtime::lock;
use crate::{Result, runtime};

impl Scan {
    /// How many live rows of a file pass the filter.
    pub fn count(&self, task: &Task) -> Result<u64> {
        if let Some(records) = task.record_count()
            && !self.deletes.any_equality(task.deletes())
            && task.residual().is_true()
        {
            let deleted = self.deletes.positions(&self.table, task.path(), task.deletes())?;
            return Ok(records - records.checked_sub(1).map_or(0, |last| deleted.rank(last)));
        }
        let mut count = 0;
        self.open(task, Rows::Matching)?.read_all(&[], &mut |_, rows| {
            count += rows as u64;
            Ok(())
        })?;
        Ok(count)
    }
}

impl Plan {
    /// How many live rows pass the filter. No more files are opened once `limit` rows are found.
    pub fn count_up_to(&self, limit: u64) -> Result<u64> {
        let (mut known, mut unknown) = (0u64, Vec::new());
        for task in self.tasks() {
            runtime::poll()?;
            match task.record_count() {
                Some(records) if task.deletes().is_empty() && task.residual().is_true() => {
                    known = known.saturating_add(records);
                }
                _ => unknown.push(task),
            }
        }
        let scan = Scan::new(self, unknown.iter())?;
        let total = Mutex::new(known);
        runtime::map_io(self.is_remote(), &unknown, |task| {
            if *lock(&total) < limit {
                let rows = scan.count(task)?;
                let mut total = lock(&total);
                *total = total.saturating_add(rows);
            }
            Ok(())
        })?;
        Ok(limit.min(*lock(&total)))
    }
}
