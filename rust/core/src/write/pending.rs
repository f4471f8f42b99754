//! Buffers the rows of one partition until they are encoded, in memory or in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_select::concat::concat_batches;

use crate::runtime::lock;
use crate::types::arrow;
use crate::{Error, Result};

/// Slices are joined until they have this many rows, since each batch has a fixed cost.
const JOINED_ROWS: usize = 512;

/// Estimates the memory that a batch takes in addition to its values.
pub fn overhead(batch: &RecordBatch) -> usize {
    512 * batch.num_columns()
}

/// A batch with the rows of many partitions. It is freed when no partition refers to it any more.
pub struct Chunk {
    batch: RecordBatch,
    pub bytes: usize,
}

impl Chunk {
    pub fn new(batch: RecordBatch) -> Arc<Self> {
        Arc::new(Self { bytes: arrow::size_of_batch(&batch), batch })
    }
}

/// A temporary file that has no name, so that nothing is left of it after a crash.
#[derive(Default)]
pub struct Spill(Mutex<Option<File>>);

impl Spill {
    fn with_file<T>(&self, action: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let mut slot = lock(&self.0);
        let outcome = slot
            .take()
            .map_or_else(tempfile::tempfile, Ok)
            .and_then(|file| action(slot.insert(file)));
        outcome.map_err(|why| {
            let folder = std::env::temp_dir();
            Error::storage(format!(
                "cannot keep rows in {} (set TMPDIR to change it): {why}",
                folder.display()
            ))
        })
    }
}

/// The buffered rows of one partition.
#[derive(Default)]
pub struct Pending {
    /// Offsets and lengths in the spill file. These rows came before those in memory.
    spilled: Vec<(u64, usize)>,
    slices: Vec<(Arc<Chunk>, Range<usize>)>,
    pub bytes: usize,
}

impl Pending {
    pub fn push(&mut self, chunk: &Arc<Chunk>, rows: Range<usize>) {
        self.bytes += (chunk.bytes * rows.len()).div_ceil(chunk.batch.num_rows());
        self.slices.push((chunk.clone(), rows));
    }

    fn take_slices(&mut self) -> Result<Vec<RecordBatch>> {
        let (mut joined, mut run, mut rows) = (Vec::new(), Vec::new(), 0);
        let mut slices = std::mem::take(&mut self.slices).into_iter().peekable();
        while let Some((chunk, range)) = slices.next() {
            rows += range.len();
            run.push(chunk.batch.slice(range.start, range.len()));
            // Limiting the number of slices keeps the joined batch within Arrow's 32-bit offsets.
            if rows >= JOINED_ROWS || run.len() >= 64 || slices.peek().is_none() {
                joined.push(concat_batches(chunk.batch.schema_ref(), &std::mem::take(&mut run))?);
                rows = 0;
            }
        }
        Ok(joined)
    }

    /// Moves the rows that are in memory to the spill file.
    pub fn spill(&mut self, spill: &Spill) -> Result<()> {
        let batches = self.take_slices()?;
        let Some(first) = batches.first() else { return Ok(()) };
        let size = batches.iter().map(|batch| arrow::size_of_batch(batch) + overhead(batch)).sum();
        let mut writer = StreamWriter::try_new(Vec::with_capacity(size), first.schema_ref())?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        let data = writer.into_inner()?;
        let offset = spill.with_file(|file| {
            file.seek(SeekFrom::End(0)).and_then(|end| file.write_all(&data).map(|()| end))
        })?;
        self.spilled.push((offset, data.len()));
        Ok(())
    }

    /// Removes all rows, and returns them in the order in which they were added.
    pub fn take(&mut self, spill: &Spill) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for (offset, length) in std::mem::take(&mut self.spilled) {
            let mut data = Vec::with_capacity(length);
            spill.with_file(|file| {
                file.seek(SeekFrom::Start(offset))
                    .and_then(|_| file.take(length as u64).read_to_end(&mut data))
            })?;
            let (mut data, mut decoder) = (Buffer::from_vec(data), StreamDecoder::new());
            while !data.is_empty() {
                batches.extend(decoder.decode(&mut data)?);
            }
            decoder.finish()?;
        }
        batches.extend(self.take_slices()?);
        self.bytes = 0;
        Ok(batches)
    }
}
