//! The debug record of one scan.

use std::sync::Arc;
use std::time::Instant;

use arrow_array::RecordBatch;

use crate::plan::Task;
use crate::table::Table;
use crate::types::arrow;

/// Counts what a scan returns, and logs the totals when it is dropped.
pub struct ScanLog {
    table: Arc<Table>,
    files: usize,
    file_bytes: i64,
    rows: usize,
    arrow_bytes: usize,
    /// When the first batch was asked for. A scan that never started is not logged.
    started: Option<Instant>,
}

impl ScanLog {
    /// Returns `None` if debug records are off.
    pub fn new<'a>(
        table: &Arc<Table>,
        tasks: impl ExactSizeIterator<Item = &'a Task>,
    ) -> Option<Self> {
        log::log_enabled!(log::Level::Debug).then(|| Self {
            table: table.clone(),
            files: tasks.len(),
            file_bytes: tasks.map(Task::size).fold(0, i64::saturating_add),
            rows: 0,
            arrow_bytes: 0,
            started: None,
        })
    }

    /// Starts the clock, unless it is already running.
    pub fn start(&mut self) {
        self.started.get_or_insert_with(Instant::now);
    }

    /// Counts a batch that the scan returned.
    pub fn add_batch(&mut self, batch: &RecordBatch) {
        self.rows += batch.num_rows();
        self.arrow_bytes += arrow::size_of_batch(batch);
    }

    /// Counts the files of another scan that this one continues with.
    pub fn add_files(&mut self, other: &Self) {
        self.files += other.files;
        self.file_bytes = self.file_bytes.saturating_add(other.file_bytes);
    }
}

impl Drop for ScanLog {
    fn drop(&mut self) {
        let Some(started) = self.started else { return };
        log::debug!(
            "scanned {} in {:.1} ms: {} rows ({} bytes in memory) from {} data files ({} bytes)",
            self.table.location,
            started.elapsed().as_secs_f64() * 1e3,
            self.rows,
            self.arrow_bytes,
            self.files,
            self.file_bytes,
        );
    }
}
