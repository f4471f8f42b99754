//! Streams the rows of many files in order, with a bounded amount of read-ahead.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;

use super::scan::Scan;
use super::scan_log::ScanLog;
use super::task::{OpenTask, Rows};
use crate::Result;
use crate::datafile::BATCH_BYTES;
use crate::plan::{Plan, Task};
use crate::runtime::{self, Emit, Job, Stop, Stream};
use crate::types::{Field, arrow};

/// The extra threads for a remote store, where most threads are waiting for replies.
const REMOTE_THREADS: usize = 14;
/// Small local files share a job, because waking a thread for each file adds a tenth to the time of
/// reading it.
const FILES_IN_A_JOB: usize = 8;

/// Turns the columns that were read, and their number of rows, into the columns of an output batch.
pub type Finish = Arc<dyn Fn(Vec<ArrayRef>, usize) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// The rows to read from one file.
pub struct Piece {
    /// The file.
    pub task: Task,
    /// Which of its rows to read.
    pub rows: Rows,
    /// The step to apply to each batch, if any.
    pub finish: Option<Finish>,
}

/// An iterator over batches, which worker threads read ahead.
pub struct Reader {
    /// The schema of every batch.
    pub schema: SchemaRef,
    /// Any thread can set this flag to interrupt the reader.
    pub stop: Stop,
    batches: Option<Stream<RecordBatch>>,
    remaining: usize,
    /// Creates the reader to continue with if the batches end before the limit is reached.
    rest: Option<Box<dyn Fn() -> Result<Reader> + Send>>,
    log: Option<ScanLog>,
}

struct Output {
    fields: Vec<Field>,
    schema: SchemaRef,
}

impl Output {
    fn emit(
        &self,
        open: &OpenTask,
        group: usize,
        finish: &Option<Finish>,
        emit: Emit<RecordBatch>,
    ) -> Result<()> {
        open.read(group, &self.fields, &mut |columns, rows| {
            let columns = match finish {
                Some(finish) => finish(columns, rows)?,
                None => columns,
            };
            emit(arrow::batch(self.schema.clone(), columns, rows)?)
        })
    }
}

impl Reader {
    /// Reads `fields` of each piece, up to `limit` rows in all. The batches have the fields
    /// `output`, which must equal `fields` unless each piece has a `finish` step that converts
    /// them.
    pub fn new(
        plan: &Plan,
        pieces: Vec<Piece>,
        fields: Vec<Field>,
        output: &[Field],
        limit: Option<usize>,
    ) -> Result<Self> {
        let scan = Scan::new(plan, pieces.iter().map(|piece| &piece.task))?;
        let log = ScanLog::new(&plan.table, pieces.iter().map(|piece| &piece.task));
        let (schema, remote) = (arrow::schema(output), plan.is_remote());
        let output = Arc::new(Output { fields, schema: schema.clone() });
        // A large file is opened when its turn comes, so that its row groups can be shared out.
        let large = if remote { 16 << 20 } else { 1 << 20 };
        let threads = runtime::cores() + if remote { REMOTE_THREADS } else { 0 };
        let threads =
            threads.min(pieces.iter().map(|piece| 1 + piece.task.size() as usize / large).sum());
        // Each remote file needs a thread of its own to wait on. Local files share a job only if
        // there are enough of them to keep all threads busy.
        let files_per_job = if remote { 1 } else { pieces.len() / (4 * threads.max(1)) };
        let files_per_job = files_per_job.clamp(1, FILES_IN_A_JOB);
        let mut pieces = pieces.into_iter().peekable();
        let runs = std::iter::from_fn(move || {
            let first = pieces.next()?;
            let mut size = first.task.size() as usize;
            let mut fits = |piece: &Piece| {
                size = size.saturating_add(piece.task.size() as usize);
                size < large
            };
            let others = std::iter::from_fn(|| pieces.next_if(&mut fits));
            Some((first, others.take(files_per_job - 1).collect::<Vec<_>>()))
        });
        let jobs = runs.flat_map(move |(first, others)| {
            let (scan, output) = (scan.clone(), output.clone());
            if (first.task.size() as usize) < large {
                return vec![job(move |emit| {
                    for Piece { task, rows, finish } in std::iter::once(first).chain(others) {
                        runtime::poll()?;
                        let open = scan.open(&task, rows)?;
                        (0..open.groups())
                            .try_for_each(|group| output.emit(&open, group, &finish, emit))?;
                    }
                    Ok(())
                })];
            }
            let Piece { task, rows, finish } = first;
            let group_job = |open: &Arc<OpenTask>, group| {
                let (open, output, finish) = (open.clone(), output.clone(), finish.clone());
                job(move |emit| output.emit(&open, group, &finish, emit))
            };
            match scan.open(&task, rows).map(Arc::new) {
                Ok(open) => (0..open.groups()).map(|group| group_job(&open, group)).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        Ok(Self {
            remaining: limit.unwrap_or(usize::MAX),
            log,
            ..Self::from_jobs(schema, jobs, threads)
        })
    }

    /// Returns the batches that `jobs` produce on `threads` threads, in the order of the jobs.
    pub fn from_jobs(
        schema: SchemaRef,
        jobs: impl Iterator<Item = Result<Job<RecordBatch>>> + Send + 'static,
        threads: usize,
    ) -> Self {
        let batches = Stream::new(jobs, threads);
        let (stop, remaining) = (batches.stop(), usize::MAX);
        Self { schema, stop, batches: Some(batches), remaining, rest: None, log: None }
    }

    /// Reads only about this many bytes of rows ahead, which can leave threads idle.
    pub fn with_read_ahead(mut self, bytes: usize) -> Self {
        self.batches.iter_mut().for_each(|batches| batches.limit_waiting(bytes / BATCH_BYTES));
        self
    }

    fn followed_by(self, rest: impl Fn() -> Result<Self> + Send + 'static) -> Self {
        Self { rest: Some(Box::new(rest)), ..self }
    }

    /// Cuts a batch to the rows that the limit still allows, and stops reading at the limit.
    fn within_limit(&mut self, batch: RecordBatch) -> RecordBatch {
        let rows = batch.num_rows().min(self.remaining);
        self.remaining -= rows;
        if self.remaining == 0 {
            self.batches = None;
        }
        if rows < batch.num_rows() { batch.slice(0, rows) } else { batch }
    }

    fn next_batch(&mut self) -> Option<Result<RecordBatch>> {
        let batches = self.batches.as_mut().filter(|_| self.remaining > 0)?;
        if let Some(batch) = batches.next() {
            return Some(batch);
        }
        match self.rest.as_ref()?() {
            Ok(rest) => {
                if let (Some(log), Some(more)) = (&mut self.log, &rest.log) {
                    log.add_files(more);
                }
                batches.continue_with(rest.batches?);
            }
            Err(error) => return Some(Err(error)),
        }
        self.rest = None;
        batches.next()
    }
}

fn job(
    work: impl FnOnce(Emit<RecordBatch>) -> Result<()> + Send + 'static,
) -> Result<Job<RecordBatch>> {
    Ok(Box::new(work))
}

impl Iterator for Reader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        self.log.iter_mut().for_each(ScanLog::start);
        let next = self.next_batch().map(|batch| batch.map(|batch| self.within_limit(batch)));
        match (&mut self.log, &next) {
            (Some(log), Some(Ok(batch))) => log.add_batch(batch),
            (log, _) => *log = None,
        }
        next
    }
}

impl Plan {
    /// Reads `fields` of the live rows that pass the filter, in the order of the plan.
    pub fn read(&self, fields: Vec<Field>, limit: Option<usize>) -> Result<Reader> {
        let mut expected_rows = 0;
        // Only as many files are read at first as the limit needs, going by their record counts.
        let is_needed = |task: &Task| {
            let needed = limit.is_none_or(|limit| expected_rows < limit as u64);
            if limit.is_some() && task.deletes().is_empty() && task.residual().is_true() {
                expected_rows += task.record_count().unwrap_or(0);
            }
            needed
        };
        let piece = |task| Piece { task, rows: Rows::Matching, finish: None };
        let pieces: Vec<_> = self.tasks().take_while(is_needed).map(piece).collect();
        let taken = pieces.len();
        let reader = Reader::new(self, pieces, fields.clone(), &fields, limit)?;
        if taken == self.len() {
            return Ok(reader);
        }
        // The remaining files are needed only if those counts turn out to be too high.
        let plan = self.clone();
        Ok(reader.followed_by(move || {
            let pieces = plan.tasks().skip(taken).map(piece).collect();
            Reader::new(&plan, pieces, fields.clone(), &fields, None)
        }))
    }
}
