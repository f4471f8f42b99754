//! Builds the lists of fields to read.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;

use crate::types::{Field, LAST_UPDATED, POSITION, RESERVED_IDS, ROW_ID, Type, metadata_column};

/// Appends the two row-lineage columns to the fields if `lineage` is set.
pub fn with_lineage(mut fields: Vec<Field>, lineage: bool) -> Vec<Field> {
    let ids = [ROW_ID, LAST_UPDATED].into_iter().filter(|_| lineage);
    fields.extend(ids.filter_map(|wanted| metadata_column(|id, _| id == wanted)));
    fields
}

/// The `_pos` metadata column, as a list of fields to read.
pub fn position_field() -> Vec<Field> {
    metadata_column(|id, _| id == POSITION).into_iter().collect()
}

/// The values of a `_pos` column.
pub fn positions_in(column: &ArrayRef) -> impl Iterator<Item = u64> + '_ {
    column.as_primitive::<Int64Type>().values().iter().map(|position| *position as u64)
}

/// If `compact` is set, marks strings to be read as dictionaries, and decimals of 10 to 18 digits
/// to be read as 64-bit values.
pub fn with_compact(mut fields: Vec<Field>, compact: bool) -> Vec<Field> {
    for field in &mut fields {
        let has_form = matches!(field.ty, Type::String | Type::Decimal { .. });
        field.compact = compact && has_form && field.id < RESERVED_IDS;
    }
    fields
}
