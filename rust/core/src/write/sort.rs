//! Sorts rows in a table's sort order, or by their positions on a clustering's curve.
//!
//! Rows that exceed the memory budget are sorted in runs, which are spilled to disk in blocks and
//! then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{SchemaRef, SortOptions};
use arrow_select::concat::{concat, concat_batches};
use arrow_select::interleave::interleave;
use arrow_select::take::take;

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
/// A merge passes on this many blocks' worth at once, which the writer need not join to others.
const BLOCKS_PER_OUTPUT: usize = 40;
/// This many bytes of a key are sorted as one number, together with the row's index.
const PREFIX_BYTES: usize = 12;
/// Fewer rows are copied on one thread, which is faster than sharing out their columns.
const PARALLEL_ROWS: usize = 8192;

type Each<'a> = &'a mut dyn FnMut(&RecordBatch) -> Result<()>;

/// Sorts batches of one schema. The sort is stable.
pub struct Sorter {
    schema: SchemaRef,
    keys: Vec<Key>,
    converter: RowConverter,
}

enum Key {
    Column(Box<TransformedColumn>),
    /// The last column of the batches, which is there only to be sorted by.
    Extra,
}

impl Key {
    fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Column(column) => column.values(batch.columns()),
            Self::Extra => Ok(batch.column(batch.num_columns() - 1).clone()),
        }
    }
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
        let mut keys = Vec::new();
        for field in &order.fields {
            let key =
                TransformedColumn::new(table, field.source_id, &field.transform, "the sort order")?;
            keys.push((Key::Column(key.into()), field.options()));
        }
        Self::new(schema, keys).map(Some)
    }

    /// Returns a sorter by one column, in ascending order.
    pub fn by_column(schema: &SchemaRef, column: TransformedColumn) -> Result<Self> {
        Self::new(schema, vec![(Key::Column(column.into()), SortOptions::default())])
    }

    /// Returns a sorter by the last column of `schema`, in ascending order.
    pub fn by_extra_column(schema: &SchemaRef) -> Result<Self> {
        Self::new(schema, vec![(Key::Extra, SortOptions::default())])
    }

    fn new(schema: &SchemaRef, keys: Vec<(Key, SortOptions)>) -> Result<Self> {
        let empty = RecordBatch::new_empty(schema.clone());
        let field = |(key, options): &(Key, SortOptions)| {
            Ok(SortField::new_with_options(key.values(&empty)?.data_type().clone(), *options))
        };
        let converter = RowConverter::new(keys.iter().map(field).collect::<Result<_>>()?)?;
        Ok(Self {
            schema: schema.clone(),
            keys: keys.into_iter().map(|(key, _)| key).collect(),
            converter,
        })
    }

    /// Makes a batch of `rows` rows. `copy` makes each column from its parts in `batches`, which it
    /// can free as it goes.
    fn combine(
        &self,
        batches: Vec<RecordBatch>,
        rows: usize,
        copy: impl Fn(Vec<ArrayRef>) -> Result<ArrayRef> + Sync,
    ) -> Result<RecordBatch> {
        let parts = |index| batches.iter().map(|batch| batch.column(index).clone()).collect();
        let parts: Vec<Vec<ArrayRef>> = (0..self.schema.fields().len()).map(parts).collect();
        drop(batches);
        let columns = match rows >= PARALLEL_ROWS {
            true => runtime::map(parts, copy)?,
            false => parts.into_iter().map(copy).collect::<Result<_>>()?,
        };
        arrow::batch(self.schema.clone(), columns, rows)
    }

    /// Sorts rows that fit in memory. The result is one batch, or none if there are no rows.
    pub fn sort_in_memory(&self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        if rows == 0 {
            return Ok(Vec::new());
        }
        let order = UInt32Array::from(sorted_rows(&self.keys_of(&batches)?));
        // One column at a time, so that the rows are not held twice and stay in the CPU's cache.
        let sorted = self.combine(batches, rows, |parts| {
            let whole = concat(&borrowed(&parts))?;
            drop(parts);
            Ok(take(&whole, &order, None)?)
        })?;
        Ok(vec![sorted])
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
                runs.push(spill_run(self.sort_in_memory(std::mem::take(&mut held))?, &spill)?);
                bytes = 0;
            }
        }
        let last = self.sort_in_memory(held)?;
        if runs.is_empty() {
            return last.into_iter().try_for_each(|batch| each(&batch));
        }
        runs.push(spill_run(last, &spill)?);
        self.merge(runs, &spill, each)
    }

    fn keys_of(&self, batches: &[RecordBatch]) -> Result<Rows> {
        let mut rows =
            self.converter.empty_rows(batches.iter().map(RecordBatch::num_rows).sum(), 0);
        for batch in batches {
            let keys = self.keys.iter().map(|key| key.values(batch));
            self.converter.append(&mut rows, &keys.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(rows)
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
            keys: self.keys_of(std::slice::from_ref(&block))?,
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
        let firsts = cursors.iter().map(|cursor| Head::default().set_to(cursor.keys.row(0).data()));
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
                head.0.0 = std::mem::take(&mut head.0.0).set_to(cursor.keys.row(cursor.row).data());
            }
            if picks.is_empty() {
                return Ok(());
            }
            runtime::poll()?;
            let picked = |parts: Vec<_>| Ok(interleave(&borrowed(&parts), &picks)?);
            each(&self.combine(std::mem::take(&mut open_blocks), picks.len(), picked)?)?;
            picks.clear();
            for cursor in &mut cursors {
                cursor.block_index = open_blocks.len();
                open_blocks.push(cursor.block.clone());
            }
        }
    }
}

fn borrowed(parts: &[ArrayRef]) -> Vec<&dyn Array> {
    parts.iter().map(AsRef::as_ref).collect()
}

/// The start of a key, in the highest bytes of a number. No key is a prefix of another, so padding a
/// short one with zeros keeps the order.
fn prefix_of(key: &[u8]) -> u128 {
    let (mut bytes, length) = ([0; 16], key.len().min(PREFIX_BYTES));
    bytes[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(bytes)
}

/// The next key of a run, as its prefix and the rest. Most comparisons need only the prefix.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head(u128, Vec<u8>);

impl Head {
    fn set_to(mut self, key: &[u8]) -> Self {
        self.1.clear();
        self.1.extend_from_slice(key.get(PREFIX_BYTES..).unwrap_or_default());
        Self(prefix_of(key), self.1)
    }
}

/// The indices of the keys in ascending order, with equal keys in their own order.
fn sorted_rows(keys: &Rows) -> Vec<u32> {
    let packed = |(key, row): (&[u8], u32)| prefix_of(key) | u128::from(row);
    let mut order: Vec<u128> = keys.iter().map(|key| key.data()).zip(0..).map(packed).collect();
    order.sort_unstable();
    let (key, mut rows) =
        (|row: u32| keys.row(row as usize).data(), Vec::with_capacity(order.len()));
    for tied in order.chunk_by(|a, b| a >> u32::BITS == b >> u32::BITS) {
        let tied = tied.iter().map(|packed| *packed as u32);
        if tied.len() > 1 && tied.clone().any(|row| key(row).len() > PREFIX_BYTES) {
            let mut whole: Vec<_> = tied.map(|row| (key(row), row)).collect();
            whole.sort_unstable();
            rows.extend(whole.into_iter().map(|(_, row)| row));
        } else {
            rows.extend(tied);
        }
    }
    rows
}

/// Spills sorted rows in non-empty blocks.
fn spill_run(sorted: Vec<RecordBatch>, spill: &Spill) -> Result<Vec<Pending>> {
    let mut blocks = Vec::new();
    for batch in sorted {
        let (rows, chunk) = (batch.num_rows(), Chunk::new(batch));
        let step = rows.div_ceil(chunk.bytes.div_ceil(BLOCK_BYTES).max(1));
        blocks.extend((0..rows).step_by(step).map(|at| (chunk.clone(), at..rows.min(at + step))));
    }
    runtime::map(blocks, |(chunk, rows)| {
        let mut pending = Pending::default();
        pending.push(&chunk, rows);
        pending.spill(spill).map(|()| pending)
    })
}
