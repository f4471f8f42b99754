//! Sorts any number of rows in bounded memory: in runs that wait on disk, and are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{SchemaRef, SortOptions};
use arrow_select::concat::concat_batches;
use arrow_select::interleave::interleave_record_batch;
use arrow_select::take::take_record_batch;

use super::Writer;
use super::pending::{self, Chunk, Pending, Spill};
use super::split::Derived;
use crate::types::arrow;
use crate::{Result, runtime};

/// A merge holds one block of each run.
const BLOCK_BYTES: usize = 256 << 10;
/// A run is one batch, whose offsets have 32 bits.
const MAX_RUN_BYTES: usize = 1 << 30;
/// What sorting takes for each row, besides its values and its key.
const ROW_OVERHEAD: usize = 48;
const BLOCKS_PER_OUTPUT: usize = 16;

type Each<'a> = &'a mut dyn FnMut(&RecordBatch) -> Result<()>;

impl Writer {
    /// Writes all of a writer's rows. If the table has a sort order, each partition's files then
    /// follow one another in it, where [`Self::write`] sorts each file by itself.
    pub fn write_sorted(
        &mut self,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let keys = self.settings.take_sort_keys();
        if keys.is_empty() {
            return batches.try_for_each(|batch| self.write(&batch?));
        }
        let fields = keys.iter().map(|(key, options)| {
            let values = key.values(&RecordBatch::new_empty(self.schema().clone()))?;
            Ok(SortField::new_with_options(values.data_type().clone(), *options))
        });
        let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
        let sorter =
            Sorter { schema: self.schema().clone(), keys, converter, spill: Spill::default() };
        let run_bytes = (self.budget / 4).min(MAX_RUN_BYTES);
        sorter.sort(batches, run_bytes, &mut |batch| self.write(batch))
    }
}

struct Sorter {
    schema: SchemaRef,
    keys: Vec<(Derived, SortOptions)>,
    converter: RowConverter,
    spill: Spill,
}

/// Where a merge stands in one run.
struct Cursor {
    later: std::vec::IntoIter<Pending>,
    block: RecordBatch,
    keys: Rows,
    row: usize,
    /// The place of `block` among the blocks that the next output is taken from.
    source: usize,
}

impl Sorter {
    fn sort(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        run_bytes: usize,
        each: Each,
    ) -> Result<()> {
        let (mut runs, mut held, mut bytes) = (Vec::new(), Vec::new(), 0);
        for batch in batches {
            let batch = batch?;
            bytes += arrow::size_of_batch(&batch)
                + pending::overhead(&batch)
                + ROW_OVERHEAD * batch.num_rows();
            held.push(batch);
            if bytes >= run_bytes {
                runs.push(self.spilled(self.sorted(std::mem::take(&mut held))?)?);
                bytes = 0;
            }
        }
        let last = self.sorted(held)?;
        if runs.is_empty() {
            return last.into_iter().try_for_each(|block| each(&block));
        }
        runs.push(self.spilled(last)?);
        self.merge(runs, each)
    }

    fn keys_of(&self, batch: &RecordBatch) -> Result<Rows> {
        let keys = self.keys.iter().map(|(key, _)| key.values(batch));
        Ok(self.converter.convert_columns(&keys.collect::<Result<Vec<_>>>()?)?)
    }

    /// The rows in order, as blocks that are not empty.
    fn sorted(&self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let batch = concat_batches(&self.schema, &batches)?;
        drop(batches);
        let keys = self.keys_of(&batch)?;
        let mut order: Vec<_> = keys.iter().map(|key| key.data()).zip(0u32..).collect();
        order.sort_unstable();
        let blocks = arrow::size_of_batch(&batch).div_ceil(BLOCK_BYTES).max(1);
        runtime::map(order.chunks(order.len().div_ceil(blocks).max(1)).collect(), |rows| {
            let rows = UInt32Array::from_iter_values(rows.iter().map(|(_, row)| *row));
            Ok(take_record_batch(&batch, &rows)?)
        })
    }

    fn spilled(&self, blocks: Vec<RecordBatch>) -> Result<Vec<Pending>> {
        runtime::map(blocks, |block| {
            let (mut pending, rows) = (Pending::default(), 0..block.num_rows());
            pending.push(&Chunk::new(block), rows);
            pending.spill(&self.spill).map(|()| pending)
        })
    }

    /// At the first row of the next of these blocks, which joins `sources`.
    fn cursor(
        &self,
        mut later: std::vec::IntoIter<Pending>,
        sources: &mut Vec<RecordBatch>,
    ) -> Result<Option<Cursor>> {
        let Some(mut next) = later.next() else { return Ok(None) };
        let block = concat_batches(&self.schema, &next.take(&self.spill)?)?;
        sources.push(block.clone());
        Ok(Some(Cursor {
            later,
            keys: self.keys_of(&block)?,
            block,
            row: 0,
            source: sources.len() - 1,
        }))
    }

    fn merge(&self, runs: Vec<Vec<Pending>>, each: Each) -> Result<()> {
        let (mut sources, mut cursors, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        for run in runs {
            cursors.extend(self.cursor(run.into_iter(), &mut sources)?);
        }
        let shortest = cursors.iter().map(|cursor| cursor.block.num_rows()).min().unwrap_or(1);
        let firsts = cursors.iter().map(|cursor| cursor.keys.row(0).data().to_vec());
        let mut heads: BinaryHeap<_> = firsts.zip(0usize..).map(Reverse).collect();
        loop {
            while picks.len() < shortest * BLOCKS_PER_OUTPUT
                && let Some(mut head) = heads.peek_mut()
            {
                let cursor = &mut cursors[head.0.1];
                picks.push((cursor.source, cursor.row));
                cursor.row += 1;
                if cursor.row == cursor.block.num_rows() {
                    let later = std::mem::take(&mut cursor.later);
                    let Some(next) = self.cursor(later, &mut sources)? else {
                        PeekMut::pop(head);
                        continue;
                    };
                    *cursor = next;
                }
                head.0.0.clear();
                head.0.0.extend_from_slice(cursor.keys.row(cursor.row).data());
            }
            if picks.is_empty() {
                return Ok(());
            }
            runtime::poll()?;
            each(&interleave_record_batch(&sources.iter().collect::<Vec<_>>(), &picks)?)?;
            picks.clear();
            sources.clear();
            for cursor in &mut cursors {
                cursor.source = sources.len();
                sources.push(cursor.block.clone());
            }
        }
    }
}
