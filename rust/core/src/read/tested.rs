//! Keeps the values of columns that were decoded to test rows, if the scan also returns them.

use std::collections::VecDeque;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;

use crate::types::{Field, Type, arrow};
use crate::{Error, Result};

/// The most bytes to keep for one row group. Beyond that, the columns are decoded again.
const MAX_BYTES: usize = 128 << 20;

/// Some of a scan's fields, for the rows of one row group that passed their tests.
#[derive(Default)]
pub struct Tested {
    /// For each kept field, its position among the scan's fields and among the tested columns.
    places: Vec<(usize, usize)>,
    schema: Option<SchemaRef>,
    batches: VecDeque<RecordBatch>,
    bytes: usize,
}

impl Tested {
    /// Prepares to keep those of `fields` that are among the `tested` columns.
    pub fn new(fields: &[Field], tested: &[Field]) -> Self {
        let by_id: ahash::HashMap<i32, usize> = tested.iter().map(|f| f.id).zip(0..).collect();
        let place = |(at, field): (usize, &Field)| {
            // Reading a column's dictionary indices is cheaper than hashing its strings again.
            let is_dictionary = field.compact && field.ty == Type::String;
            let place = *by_id.get(&field.id)?;
            (tested[place].ty == field.ty && !is_dictionary).then_some((at, place))
        };
        let places: Vec<_> = fields.iter().enumerate().filter_map(place).collect();
        let kept: Vec<Field> = places.iter().map(|(at, _)| fields[*at].clone()).collect();
        Self { schema: (!kept.is_empty()).then(|| arrow::schema(&kept)), places, ..Self::default() }
    }

    /// Keeps the rows that `passed` of one batch of the tested columns.
    pub fn push(&mut self, tested: &[ArrayRef], passed: &BooleanBuffer) -> Result<()> {
        let Some(schema) = self.schema.as_ref().filter(|_| passed.count_set_bits() > 0) else {
            return Ok(());
        };
        let columns = self.places.iter().zip(schema.fields()).map(|((_, place), field)| {
            match &tested[*place] {
                column if column.data_type() == field.data_type() => Ok(column.clone()),
                column => arrow_cast::cast(column, field.data_type()),
            }
        });
        let batch = arrow::batch(schema.clone(), columns.collect::<Result<_, _>>()?, passed.len())?;
        let batch = filter_record_batch(&batch, &BooleanArray::new(passed.clone(), None))?;
        self.bytes += batch.get_array_memory_size();
        self.batches.push_back(batch);
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        Ok(())
    }

    /// Returns the fields that are not kept, or `None` if none is.
    pub fn others(&self, fields: &[Field]) -> Option<Vec<Field>> {
        self.schema.as_ref()?;
        let is_kept = |at: &usize| self.places.binary_search_by_key(at, |(at, _)| *at).is_ok();
        Some((0..fields.len()).filter(|at| !is_kept(at)).map(|at| fields[at].clone()).collect())
    }

    /// Puts the next `rows` rows of the kept fields in their places among the `others`.
    pub fn complete(&mut self, mut others: Vec<ArrayRef>, rows: usize) -> Result<Vec<ArrayRef>> {
        let (mut parts, mut left) = (Vec::new(), rows);
        while left > 0 || parts.is_empty() {
            let next = self.batches.pop_front().ok_or_else(|| Error::internal("rows were lost"))?;
            let taken = left.min(next.num_rows());
            if taken < next.num_rows() {
                self.batches.push_front(next.slice(taken, next.num_rows() - taken));
            }
            parts.push(next.slice(0, taken));
            left -= taken;
        }
        let kept = match &parts[..] {
            [only] => only.clone(),
            _ => concat_batches(parts[0].schema_ref(), &parts)?,
        };
        for ((at, _), column) in self.places.iter().zip(kept.columns()) {
            others.insert(*at, column.clone());
        }
        Ok(others)
    }
}
