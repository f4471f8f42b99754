//! Evaluates filters on rows.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_buffer::BooleanBuffer;

use super::leaf::{Filter, Leaf, Test};
use super::tree::Tree;
use crate::types::{Column, Datum, Schema};
use crate::{Error, Result, with_datums};

/// Returns a bit for each of `rows` rows, which is set if the row matches the filter.
///
/// `values` returns the values of a column. It is not called for a leaf that can no longer change
/// the result.
pub fn matching_rows(
    filter: &Filter,
    rows: usize,
    values: &impl Fn(&Column) -> Result<ArrayRef>,
) -> Result<BooleanBuffer> {
    let (parts, and) = match filter {
        Tree::Const(value) => return Ok(constant(*value, rows)),
        Tree::Leaf(leaf) => return matching(leaf, &values(&leaf.column)?),
        Tree::And(parts) => (parts, true),
        Tree::Or(parts) => (parts, false),
    };
    let mut matches = constant(and, rows);
    for part in parts {
        let part = matching_rows(part, rows, values)?;
        matches = if and { &matches & &part } else { &matches | &part };
        if matches.count_set_bits() == if and { 0 } else { rows } {
            break;
        }
    }
    Ok(matches)
}

/// Like [`matching_rows`], for a batch that starts with all the columns of `schema`.
pub fn matching_batch(
    filter: &Filter,
    schema: &Schema,
    batch: &RecordBatch,
) -> Result<BooleanBuffer> {
    matching_rows(filter, batch.num_rows(), &|column| match schema.column(column.id) {
        Some(current) => current.in_schema(batch.columns()),
        None => {
            let name = column.name();
            Err(Error::filter(format!("the filter's column {name:?} cannot be written"))
                .with_column(name))
        }
    })
}

fn constant(value: bool, rows: usize) -> BooleanBuffer {
    if value { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

#[inline(never)]
fn matching(leaf: &Leaf, source: &ArrayRef) -> Result<BooleanBuffer> {
    let array = match leaf.transform {
        crate::transform::Transform::Identity => source.clone(),
        _ => leaf.transform.apply(source, &leaf.column.ty)?,
    };
    let passing = passing(&leaf.test, &array)?;
    let mut matches = if leaf.negated { !&passing } else { passing };
    let mut set_where = |ordinary: &BooleanBuffer, others: bool| {
        matches = if others { &matches | &!ordinary } else { &matches & ordinary };
    };
    // NaN passes `Any` and fails every other test. The NaN rows need a separate pass only if that
    // outcome differs from `matches_nan`.
    if leaf.column.ty.is_float()
        && (matches!(leaf.test, Test::Any) != leaf.negated) != leaf.matches_nan
    {
        set_where(&each(&array, |value| !value.is_nan())?, leaf.matches_nan);
    }
    if let Some(nulls) = array.logical_nulls() {
        set_where(nulls.inner(), leaf.matches_null);
    }
    Ok(matches)
}

fn passing(test: &Test, array: &ArrayRef) -> Result<BooleanBuffer> {
    match test {
        Test::Any => Ok(constant(true, array.len())),
        Test::Below { bound, inclusive } => match (bound.datum(), inclusive) {
            (bound, true) => each(array, move |value| value <= bound),
            (bound, false) => each(array, move |value| value < bound),
        },
        Test::Equal(only) => {
            let only = only.datum();
            each(array, move |value| value == only)
        }
        Test::In(set) => each(array, set.membership()),
        Test::StartsWith(prefix) => {
            each(array, |value| matches!(value, Datum::Bytes(text) if text.starts_with(prefix)))
        }
        Test::Like(pattern) => {
            let pattern = StringArray::new_scalar(pattern);
            let matches = arrow_string::like::like(array.as_string::<i32>(), &pattern)
                .map_err(|_| Error::filter("the LIKE pattern is too long"))?;
            Ok(matches.values().clone())
        }
    }
}

#[inline(always)]
fn each(array: &ArrayRef, test: impl Fn(Datum) -> bool) -> Result<BooleanBuffer> {
    with_datums!(
        array,
        get => Ok(BooleanBuffer::collect_bool(array.len(), |row| test(get(row)))),
        _ => Err(Error::library(format!("cannot compare values of {}", array.data_type())))
    )
}
