//! Lets a query engine choose the rows to change.
//!
//! The engine is given each row of a plan together with its *address*, and hands back the addresses
//! of the rows that it has chosen. An address is one number: the index of the row's file in the
//! plan, followed by the row's position in that file. So addresses sort in the order of the plan.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, new_null_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::DataType;

use super::matches::{FileMatches, Matches};
use crate::deletes::Positions;
use crate::plan::{Plan, Task};
use crate::read::{Finish, Piece, Reader, Rows, Scan, position_field, positions_in};
use crate::types::{Field, LAST_UPDATED};
use crate::{Error, Result, runtime};

/// This allows 68 billion rows in a file, and 134 million files in a plan.
const POSITION_BITS: u32 = 36;

/// A compressed set of addresses, or of the numbers of rows in a stream.
#[derive(Default)]
pub struct RowSet(Positions);

impl RowSet {
    /// Adds the numbers, and returns the first of them that was already in the set.
    pub fn add(&mut self, numbers: &ArrayRef) -> Option<u64> {
        let mut repeated = None;
        for number in positions_in(numbers) {
            if !self.0.insert(number) {
                repeated.get_or_insert(number);
            }
        }
        repeated
    }

    /// The size of the set.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// Returns a bit for each of `count` numbers from `first` up, which is set if the number is not
    /// in the set.
    pub fn lacks(&self, first: u64, count: usize) -> BooleanBuffer {
        let (mut mask, mut inside) = (BooleanBufferBuilder::new(count), self.0.iter());
        mask.append_n(count, true);
        inside.advance_to(first);
        let offsets = inside.map(|number| (number - first) as usize);
        offsets.take_while(|offset| *offset < count).for_each(|offset| mask.set_bit(offset, false));
        mask.finish()
    }

    /// Divides these addresses by file.
    fn by_file(&self, plan: &Plan) -> Result<Vec<(Task, Positions)>> {
        let (mut files, mut addresses) = (Vec::new(), self.0.iter().peekable());
        while let Some(file) = addresses.peek().map(|address| address >> POSITION_BITS) {
            let task = plan.tasks_in(file as usize..file as usize + 1).next();
            let task = task.ok_or_else(|| Error::internal("an address is not of this plan"))?;
            let own = std::iter::from_fn(|| addresses.next_if(|a| a >> POSITION_BITS == file));
            let positions = own.map(|address| address - (file << POSITION_BITS));
            files.push((task, Positions::from_sorted_iter(positions).map_err(Error::library)?));
        }
        Ok(files)
    }
}

/// Reads `fields` of the live rows that pass the plan's filter, followed by their addresses.
pub fn read_with_addresses(plan: &Plan, mut fields: Vec<Field>) -> Result<Reader> {
    let place = fields.len();
    fields.extend(position_field());
    let piece = |(file, task): (u64, Task)| {
        let finish = move |mut columns: Vec<ArrayRef>, _| {
            let positions = || positions_in(&columns[place]);
            if positions().any(|at| at >> POSITION_BITS > 0) || file >> (63 - POSITION_BITS) > 0 {
                return Err(Error::unsupported("there are too many files, or rows in one file"));
            }
            let addresses = positions().map(|at| (file << POSITION_BITS | at) as i64);
            columns[place] = Arc::new(Int64Array::from_iter_values(addresses));
            Ok(columns)
        };
        Piece { task, rows: Rows::Matching, finish: Some(Arc::new(finish)) }
    };
    let pieces = (0..).zip(plan.tasks()).map(piece).collect();
    Reader::new(plan, pieces, fields.clone(), &fields, None)
}

/// Reads `fields` of the rows at some addresses, in the order of the addresses. The rows are to be
/// written as new versions, so `_last_updated_sequence_number` is null.
pub fn read_at(plan: &Plan, addresses: &RowSet, fields: Vec<Field>) -> Result<Reader> {
    let finish = fields.iter().position(|field| field.id == LAST_UPDATED).map(|place| -> Finish {
        Arc::new(move |mut columns, rows| {
            columns[place] = new_null_array(&DataType::Int64, rows);
            Ok(columns)
        })
    });
    let piece = |(task, positions)| Piece {
        task,
        rows: Rows::Exactly(Arc::new(positions)),
        finish: finish.clone(),
    };
    let pieces = addresses.by_file(plan)?.into_iter().map(piece).collect();
    Reader::new(plan, pieces, fields.clone(), &fields, None)
}

impl Matches {
    /// Takes the rows at the addresses `changed` as the changed rows, and the others at `seen` as
    /// matched but unchanged. The addresses must come from [`read_with_addresses`] on this plan.
    pub fn of_addresses(plan: &Plan, changed: &RowSet, seen: &RowSet) -> Result<Self> {
        let found = RowSet(&changed.0 | &seen.0).by_file(plan)?;
        let mut changed = changed.by_file(plan)?.into_iter().peekable();
        let with_changed = |(task, all): (Task, Positions)| {
            let own = changed.next_if(|(other, _)| other.is_same(&task));
            (task, all, own.map(|(_, positions)| positions).unwrap_or_default())
        };
        let found: Vec<_> = found.into_iter().map(with_changed).collect();
        let scan = Scan::new(plan, found.iter().map(|(task, ..)| task))?;
        let files = runtime::map_io(plan.is_remote(), &found, |(task, all, changed)| {
            let stored = scan.open(task, Rows::Exactly(Arc::default()))?.stored_rows();
            let unchanged = all - changed;
            Ok(FileMatches { unchanged, ..FileMatches::at(task, stored, changed.clone()) })
        })?;
        Ok(Self { plan: plan.clone(), files, joined: None })
    }
}
