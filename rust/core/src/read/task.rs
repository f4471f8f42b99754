//! Reads one data file. It first finds the rows that are live and pass the filter, and then reads
//! the requested columns of those rows. A column that both steps need is decoded once (`tested`).

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int32Array, Int64Array, StringArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::fields::{position_field, positions_in};
use super::scan::Scan;
use super::tested::Tested;
use crate::datafile::{DataFile, DataReader, Group, Projection, Pruned};
use crate::deletes::{DeletedKeys, Positions};
use crate::filter::{Filter, Tree, matching_rows};
use crate::plan::{Share, Task};
use crate::transform::{PartitionSpec, Transform};
use crate::types::{FILE, Field, LAST_UPDATED, POSITION, RESERVED_IDS, ROW_ID, SPEC_ID, Type};
use crate::{Error, Result, runtime};

/// Which rows of a file to read.
#[derive(Clone)]
pub enum Rows {
    /// The live rows that pass the plan's filter.
    Matching,
    /// The live rows that statistics cannot rule out.
    Candidates,
    /// All live rows except those at these positions. The filter is ignored.
    LiveExcept(Arc<Positions>),
    /// The rows at these positions, which the caller knows to be live.
    Exactly(Arc<Positions>),
}

/// A data file that is open for reading, with its deletes loaded.
pub struct OpenTask {
    file: DataFile,
    spec: Arc<PartitionSpec>,
    sequence_number: i64,
    reader: DataReader,
    rows: Rows,
    share: Option<Share>,
    residual: Filter,
    deleted: Positions,
    deleted_keys: Vec<Arc<DeletedKeys>>,
}

type Each<'a> = &'a mut dyn FnMut(Vec<ArrayRef>, usize) -> Result<()>;

impl Scan {
    /// Opens the file of a task to read the chosen rows.
    pub fn open(&self, task: &Task, rows: Rows) -> Result<OpenTask> {
        let (table, mapping, file) = (&self.table, self.mapping.as_ref(), task.file());
        let places = if let Rows::Exactly(_) = rows { &[] } else { task.deletes() };
        let mut deleted = self.deletes.positions(table, &file.path, places)?;
        if let Rows::LiveExcept(positions) = &rows {
            deleted |= &**positions;
        }
        let filtered = matches!(rows, Rows::Matching | Rows::Candidates);
        Ok(OpenTask {
            spec: table.spec(file.spec_id)?.clone(),
            sequence_number: task.sequence_number(),
            reader: runtime::guard(|| DataReader::open(table, &file, mapping))
                .map_err(|e| e.in_file(&file.path))?,
            residual: if filtered { task.residual() } else { Tree::Const(true) },
            deleted_keys: self.deletes.keys(table, places, mapping)?,
            share: task.share().cloned(),
            deleted,
            rows,
            file,
        })
    }
}

impl OpenTask {
    /// The number of row groups in the file.
    pub fn groups(&self) -> usize {
        self.reader.groups()
    }

    /// The number of rows according to the file itself.
    pub fn stored_rows(&self) -> u64 {
        rows_of(&self.reader)
    }

    /// Reads `fields` of the chosen rows in one row group. `each` is called with the columns and
    /// the number of rows of each batch.
    pub fn read(&self, group: usize, fields: &[Field], each: Each) -> Result<()> {
        if self.share.as_ref().is_some_and(|share| !share.holds(group, self.groups())) {
            return Ok(());
        }
        let read = || {
            let mut group = self.reader.group(group);
            let (rows, mut tested) = self.select(&mut group, fields)?;
            let Some(others) = tested.others(fields) else {
                return self.read_rows(&mut group, fields, rows.as_ref(), each);
            };
            self.read_rows(&mut group, &others, rows.as_ref(), &mut |columns, count| {
                each(tested.complete(columns, count)?, count)
            })
        };
        runtime::guard(read).map_err(|error| error.in_file(&self.file.path))
    }

    /// Calls [`Self::read`] for every row group.
    pub fn read_all(&self, fields: &[Field], each: Each) -> Result<()> {
        (0..self.groups()).try_for_each(|group| self.read(group, fields, each))
    }

    /// The positions of the chosen rows.
    pub fn positions(&self) -> Result<Positions> {
        let mut positions = Positions::new();
        let is_whole = !matches!(self.rows, Rows::Exactly(_)) && self.share.is_none();
        // A damaged footer may claim more rows than a set of positions could hold in memory.
        let is_plausible = self.stored_rows() < 1 << 32;
        if is_whole && is_plausible && self.residual.is_true() && self.deleted_keys.is_empty() {
            positions.insert_range(0..self.stored_rows());
            return Ok(positions - &self.deleted);
        }
        self.read_all(&position_field(), &mut |columns, _| {
            positions.append(positions_in(&columns[0])).map(drop).map_err(Error::library)
        })?;
        Ok(positions)
    }

    /// Returns a mask of the chosen rows in a row group, or `None` if all rows are chosen. The mask
    /// of a skipped group is empty. It also returns those of `fields` that it had to decode.
    fn select(
        &self,
        group: &mut Group,
        fields: &[Field],
    ) -> Result<(Option<BooleanBuffer>, Tested)> {
        if let Rows::Exactly(positions) = &self.rows {
            let rows =
                mask_of(positions, group).unwrap_or_else(|| BooleanBuffer::new_unset(group.rows()));
            return Ok((Some(rows), Tested::default()));
        }
        let Pruned { mut residual, rows } = group.prune(&self.residual)?;
        if residual.is_false() {
            return Ok((Some(BooleanBuffer::new_unset(0)), Tested::default()));
        }
        if let Rows::Candidates = self.rows {
            residual = Tree::Const(true);
        }
        let rows = match (rows, mask_of(&self.deleted, group)) {
            (Some(rows), Some(deleted)) => Some(&rows & &!&deleted),
            (rows, deleted) => rows.or(deleted.map(|deleted| !&deleted)),
        };
        if residual.is_true() && self.deleted_keys.is_empty() {
            return Ok((rows, Tested::default()));
        }
        let (rows, tested) = self.test_rows(group, &residual, rows.as_ref(), fields)?;
        Ok((Some(rows), tested))
    }

    /// Returns a mask of the candidate rows that pass the filter and match no equality delete.
    fn test_rows(
        &self,
        group: &mut Group,
        filter: &Filter,
        candidates: Option<&BooleanBuffer>,
        fields: &[Field],
    ) -> Result<(BooleanBuffer, Tested)> {
        let columns = filter.columns();
        let keys = self.deleted_keys.iter().flat_map(|keys| &keys.columns);
        let roots: Vec<Field> =
            columns.iter().map(AsRef::as_ref).chain(keys).map(|c| c.root.clone()).collect();
        let (mut passed, mut reused) = (BooleanBufferBuilder::new(0), Tested::new(fields, &roots));
        self.read_rows(group, &roots, candidates, &mut |roots, rows| {
            let (tested, mut keys) = roots.split_at(columns.len());
            let values = columns.iter().zip(tested).map(|(column, root)| column.in_root(root));
            let values = values.collect::<Result<Vec<_>>>()?;
            let mut kept = matching_rows(filter, rows, &|wanted| {
                let place = columns.binary_search_by_key(&wanted.id, |column| column.id);
                place
                    .map(|place| values[place].clone())
                    .map_err(|_| Error::library("a column was not read"))
            })?;
            for deleted in &self.deleted_keys {
                let own;
                (own, keys) = keys.split_at(deleted.columns.len());
                kept = &kept & &deleted.survivors(own, self.sequence_number)?;
            }
            passed.append_buffer(&kept);
            reused.push(&roots, &kept)
        })?;
        let passed = passed.finish();
        let Some(candidates) = candidates else { return Ok((passed, reused)) };
        let (mut spread, mut taken) = (BooleanBufferBuilder::new(candidates.len()), 0);
        for (start, end) in candidates.set_slices() {
            spread.advance(start - spread.len());
            spread.append_buffer(&passed.slice(taken, end - start));
            taken += end - start;
        }
        spread.advance(candidates.len() - spread.len());
        Ok((spread.finish(), reused))
    }

    fn read_rows(
        &self,
        group: &mut Group,
        fields: &[Field],
        rows: Option<&BooleanBuffer>,
        each: Each,
    ) -> Result<()> {
        if rows.is_some_and(|rows| rows.count_set_bits() == 0) {
            return Ok(());
        }
        let identities = self.spec.fields.iter().zip(&self.file.partition);
        let constants: Vec<_> = identities
            .filter(|(field, _)| {
                field.transform == Transform::Identity && field.ty != Type::Unknown
            })
            .filter_map(|(field, value)| Some((field.source_id?, &field.ty, value.as_ref())))
            .collect();
        let projection = Projection::new(self.reader.layout(), fields, &constants)?;
        if fields.iter().all(|field| field.id < RESERVED_IDS) {
            return group.read(&projection, rows, each);
        }
        let first = group.positions.start as i64;
        let mut offsets: Box<dyn Iterator<Item = usize>> = match rows {
            Some(rows) => Box::new(rows.set_indices()),
            None => Box::new(0..),
        };
        group.read(&projection, rows, &mut |mut columns, count| {
            let positions: Vec<i64> =
                offsets.by_ref().take(count).map(|offset| first + offset as i64).collect();
            for (column, field) in columns.iter_mut().zip(fields) {
                *column = self.metadata_column(field.id, column, &positions);
            }
            each(columns, count)
        })
    }

    /// Computes a metadata column from what the file stores for it. Any other column is returned
    /// unchanged.
    fn metadata_column(&self, id: i32, stored: &ArrayRef, positions: &[i64]) -> ArrayRef {
        let inherit = |value: &dyn Fn(i64) -> i64| -> ArrayRef {
            let pairs = stored.as_primitive::<Int64Type>().iter().zip(positions);
            Arc::new(
                pairs
                    .map(|(stored, at)| stored.unwrap_or_else(|| value(*at)))
                    .collect::<Int64Array>(),
            )
        };
        match (id, self.file.first_row_id) {
            (FILE, _) => {
                Arc::new(StringArray::from(vec![self.file.path.as_str(); positions.len()]))
            }
            (POSITION, _) => Arc::new(Int64Array::from(positions.to_vec())),
            (SPEC_ID, _) => Arc::new(Int32Array::from_value(self.file.spec_id, positions.len())),
            (ROW_ID, Some(first)) => inherit(&|position| first.wrapping_add(position)),
            (LAST_UPDATED, Some(_)) => inherit(&|_| self.sequence_number),
            _ => stored.clone(),
        }
    }
}

/// Returns a mask of the rows in a row group that are among `positions`, or `None` if there is no
/// such row.
fn mask_of(positions: &Positions, group: &Group) -> Option<BooleanBuffer> {
    let mut inside = positions.iter();
    inside.advance_to(group.positions.start);
    let mut inside = inside.take_while(|at| *at < group.positions.end).peekable();
    inside.peek()?;
    let mut mask = BooleanBufferBuilder::new(group.rows());
    mask.advance(group.rows());
    inside.for_each(|at| mask.set_bit((at - group.positions.start) as usize, true));
    Some(mask.finish())
}

pub(super) fn rows_of(reader: &DataReader) -> u64 {
    reader.groups().checked_sub(1).map_or(0, |last| reader.group(last).positions.end)
}
