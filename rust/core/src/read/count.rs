//! Counts rows, using metadata alone wherever it gives the exact number.

use std::sync::Mutex;
use std::time::Instant;

use super::scan::Scan;
use super::task::{Rows, rows_of};
use crate::datafile::{DataFile, DataReader};
use crate::plan::{Plan, Task};
use crate::runtime::lock;
use crate::table::Table;
use crate::{Result, runtime};

/// Returns the number of rows according to a data file itself, which may differ from the count in
/// its manifest.
pub fn stored_rows(table: &Table, file: &DataFile) -> Result<u64> {
    let reader = runtime::guard(|| DataReader::open(table, file, None));
    Ok(rows_of(&reader.map_err(|error| error.in_file(&file.path))?))
}

impl Scan {
    /// Counts the live rows of one file that pass the filter.
    pub fn count(&self, task: &Task) -> Result<u64> {
        if let Some(records) = task.trusted_record_count()
            && !self.deletes.any_equality(task.deletes())
            && task.residual().is_true()
        {
            let deleted = self.deletes.positions(&self.table, task.path(), task.deletes())?;
            return Ok(records - deleted.rank(records - 1));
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
    /// Counts the live rows that pass the filter, up to `limit`. No more files are opened once that
    /// many rows are found.
    pub fn count_up_to(&self, limit: u64) -> Result<u64> {
        let started = Instant::now();
        let (mut known, mut unknown) = (0u64, Vec::new());
        for task in self.tasks() {
            runtime::poll()?;
            match task.trusted_record_count() {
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
        let rows = limit.min(*lock(&total));
        log::debug!(
            "counted {rows} rows of {} in {:.1} ms: {} of {} data files by their manifests alone",
            self.table.location,
            started.elapsed().as_secs_f64() * 1e3,
            self.len() - unknown.len(),
            self.len(),
        );
        Ok(rows)
    }
}
