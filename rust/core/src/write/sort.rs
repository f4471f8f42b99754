//! Sorts rows in a table's sort order.
//!
//! Rows that exceed the memory budget are sorted in runs, which are spilled to disk in blocks and
//! then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::interleave::interleave_record_batch;
use arrow_select::take::take_record_batch;

use super::pending::{self, Chunk, Pending, Spill};
use super::split::TransformedColumn;
use crate::table::Table;
use crate::types::arrow;
use crate::{Result, runtime};

/// The size of a block. A merge holds one block of each run in memory.
const BLOCK_BYTES: usize = 256 << 10;
/// A run is sorted as one batch, so it must fit Arrow's 32-bit offsets.
const MAX_RUN_BYTES: usize = 1 << 30;
/// The bytes that sorting needs for each row, in addition to its values and its key.
const ROW_OVERHEAD: usize = 48;
const BLOCKS_PER_OUTPUT: usize = 16;

type Each<'a> = &'a mut dyn FnMut(&RecordBatch) -> Result<()>;

/// Sorts batches of one schema. The sort is stable.
pub struct Sorter {
    schema: SchemaRef,
    keys: Vec<TransformedColumn>,
    converter: RowConverter,
}

/// The position of a merge in one run.
struct Cursor {
    later: std::vec::IntoIter<Pending>,
    block: RecordBatch,
    keys: Rows,
    row: usize,
    /// The index of `block` among the blocks that the next output batch is taken from.
    block_index: usize,
}

impl Sorter {
    /// Returns the sorter for batches in `schema`, or `None` if the table has no sort order.
    pub fn of(table: &Table, schema: &SchemaRef) -> Result<Option<Self>> {
        let Some(order) = &table.sort_order else { return Ok(None) };
        let (mut keys, mut fields) = (Vec::new(), Vec::new());
        let empty = RecordBatch::new_empty(schema.clone());
        for field in &order.fields {
            let key =
                TransformedColumn::new(table, field.source_id, &field.transform, "the sort order")?;
            let data_type = key.values(&empty)?.data_type().clone();
            fields.push(SortField::new_with_options(data_type, field.options()));
            keys.push(key);
        }
        Ok(Some(Self { schema: schema.clone(), keys, converter: RowConverter::new(fields)? }))
    }

    /// Sorts rows that fit in memory. The result is one batch, or none if there are no rows.
    pub fn sort_in_memory(&self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        self.sort_run(batches, usize::MAX)
    }

    /// Sorts any number of rows, holding about `run_bytes` of them in memory at a time, and passes
    /// them to `each` in order.
    pub fn sort(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        run_bytes: usize,
        each: Each,
    ) -> Result<()> {
        let (spill, run_bytes) = (Spill::default(), run_bytes.min(MAX_RUN_BYTES));
        let (mut runs, mut held, mut bytes) = (Vec::new(), Vec::new(), 0);
        for batch in batches {
            let batch = batch?;
            bytes += arrow::size_of_batch(&batch)
                + pending::overhead(&batch)
                + ROW_OVERHEAD * batch.num_rows();
            held.push(batch);
            if bytes >= run_bytes {
                runs.push(spill_run(
                    self.sort_run(std::mem::take(&mut held), BLOCK_BYTES)?,
                    &spill,
                )?);
                bytes = 0;
            }
        }
        let last = self.sort_run(held, BLOCK_BYTES)?;
        if runs.is_empty() {
            return last.into_iter().try_for_each(|block| each(&block));
        }
        runs.push(spill_run(last, &spill)?);
        self.merge(runs, &spill, each)
    }

    fn keys_of(&self, batch: &RecordBatch) -> Result<Rows> {
        let keys = self.keys.iter().map(|key| key.values(batch));
        Ok(self.converter.convert_columns(&keys.collect::<Result<Vec<_>>>()?)?)
    }

    /// Sorts rows in memory, and returns them in non-empty blocks of about `block_bytes`.
    fn sort_run(&self, batches: Vec<RecordBatch>, block_bytes: usize) -> Result<Vec<RecordBatch>> {
        let batch = concat_batches(&self.schema, &batches)?;
        drop(batches);
        let keys = self.keys_of(&batch)?;
        let mut order: Vec<_> = keys.iter().map(|key| key.data()).zip(0u32..).collect();
        order.sort_unstable();
        let blocks = arrow::size_of_batch(&batch).div_ceil(block_bytes).max(1);
        runtime::map(order.chunks(order.len().div_ceil(blocks).max(1)).collect(), |rows| {
            let rows = UInt32Array::from_iter_values(rows.iter().map(|(_, row)| *row));
            Ok(take_record_batch(&batch, &rows)?)
        })
    }

    /// Loads the next block of a run, adds it to `open_blocks`, and returns a cursor at its first
    /// row. Returns `None` at the end of the run.
    fn cursor(
        &self,
        mut later: std::vec::IntoIter<Pending>,
        spill: &Spill,
        open_blocks: &mut Vec<RecordBatch>,
    ) -> Result<Option<Cursor>> {
        let Some(mut next) = later.next() else { return Ok(None) };
        let block = concat_batches(&self.schema, &next.take(spill)?)?;
        open_blocks.push(block.clone());
        Ok(Some(Cursor {
            later,
            keys: self.keys_of(&block)?,
            block,
            row: 0,
            block_index: open_blocks.len() - 1,
        }))
    }

    fn merge(&self, runs: Vec<Vec<Pending>>, spill: &Spill, each: Each) -> Result<()> {
        let (mut open_blocks, mut cursors, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        for run in runs {
            cursors.extend(self.cursor(run.into_iter(), spill, &mut open_blocks)?);
        }
        let shortest = cursors.iter().map(|cursor| cursor.block.num_rows()).min().unwrap_or(1);
        let firsts = cursors.iter().map(|cursor| cursor.keys.row(0).data().to_vec());
        let mut heads: BinaryHeap<_> = firsts.zip(0usize..).map(Reverse).collect();
        loop {
            while picks.len() < shortest * BLOCKS_PER_OUTPUT
                && let Some(mut head) = heads.peek_mut()
            {
                let cursor = &mut cursors[head.0.1];
                picks.push((cursor.block_index, cursor.row));
                cursor.row += 1;
                if cursor.row == cursor.block.num_rows() {
                    let later = std::mem::take(&mut cursor.later);
                    let Some(next) = self.cursor(later, spill, &mut open_blocks)? else {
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
            each(&interleave_record_batch(&open_blocks.iter().collect::<Vec<_>>(), &picks)?)?;
            picks.clear();
            open_blocks.clear();
            for cursor in &mut cursors {
                cursor.block_index = open_blocks.len();
                open_blocks.push(cursor.block.clone());
            }
        }
    }
}

fn spill_run(blocks: Vec<RecordBatch>, spill: &Spill) -> Result<Vec<Pending>> {
    runtime::map(blocks, |block| {
        let (mut pending, rows) = (Pending::default(), 0..block.num_rows());
        pending.push(&Chunk::new(block), rows);
        pending.spill(spill).map(|()| pending)
    })
}
