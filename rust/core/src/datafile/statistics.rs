//! Converts Parquet's statistics of column chunks and pages into facts about a table's column.

use parquet::basic::{ColumnOrder, ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::AsBytes;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData as PageIndex;
use parquet::schema::types::ColumnDescriptor;

use crate::filter::Facts;
use crate::types::{Datum, Type};

/// A lower and an upper bound, either of which may be unknown.
pub type Bounds<'a> = (Option<Datum<'a>>, Option<Datum<'a>>);

/// The statistics of one column in one row group.
pub struct Chunk<'a> {
    /// The bounds, as values of the table's type.
    pub bounds: Bounds<'a>,
    /// The number of values, including nulls and NaNs.
    pub values: i64,
    /// The number of nulls, if it is known.
    pub nulls: Option<i64>,
    /// The number of NaNs, if it is known.
    pub nans: Option<i64>,
}

impl<'a> Chunk<'a> {
    /// Reads the statistics of the Parquet column `leaf`, leaving out bounds that cannot be
    /// trusted.
    pub fn new(metadata: &'a ParquetMetaData, group: usize, leaf: usize, ty: &Type) -> Self {
        let chunk = metadata.row_group(group).column(leaf);
        let (column, values) = (chunk.column_descr(), chunk.num_values());
        let Some(stats) = chunk.statistics() else {
            return Self { bounds: (None, None), values, nulls: None, nans: None };
        };
        let (min, max) = (stats.min_bytes_opt(), stats.max_bytes_opt());
        // The deprecated min and max fields were compared as signed, whatever the column's type.
        let misordered = stats.is_min_max_deprecated() && !is_signed(column) && min != max;
        let usable = !misordered && has_known_order(metadata, leaf);
        let read = |bytes: Option<&'a [u8]>| bound(bytes.filter(|_| usable)?, column, ty);
        let nulls = stats.null_count_opt().and_then(|count| count.try_into().ok());
        let nans = stats.nan_count_opt().and_then(|count| count.try_into().ok());
        Self {
            bounds: (read(min), read(max)),
            values,
            nulls,
            nans: nans.or((nulls == Some(values)).then_some(0)),
        }
    }

    /// Returns the statistics in the form that a filter is evaluated on.
    pub fn facts(&self, ty: &Type) -> Facts<'a> {
        Facts::recorded(ty, self.bounds, [Some(self.values), self.nulls, self.nans])
    }
}

/// Whether the order of a column's bounds is known. If not, the format says to ignore them.
pub fn has_known_order(metadata: &ParquetMetaData, leaf: usize) -> bool {
    metadata.file_metadata().column_order(leaf) != ColumnOrder::UNKNOWN
}

/// Returns what a column index says about one page.
pub fn page_facts<'a>(
    index: &'a PageIndex,
    page: usize,
    column: &ColumnDescriptor,
    ty: &Type,
) -> Facts<'a> {
    macro_rules! ends {
        ($index:expr) => {
            [$index.min_value(page), $index.max_value(page)].map(|end| end.map(AsBytes::as_bytes))
        };
    }
    let ends = match index {
        PageIndex::BOOLEAN(index) => ends!(index),
        PageIndex::INT32(index) => ends!(index),
        PageIndex::INT64(index) => ends!(index),
        PageIndex::FLOAT(index) => ends!(index),
        PageIndex::DOUBLE(index) => ends!(index),
        PageIndex::BYTE_ARRAY(index) | PageIndex::FIXED_LEN_BYTE_ARRAY(index) => ends!(index),
        PageIndex::INT96(_) => [None, None],
    };
    let nulls = index.null_count(page);
    if index.is_null_page(page) {
        // A writer that kept no statistics may flag pages as null, with a count of -1.
        return if nulls > Some(0) { Facts::exactly(None) } else { Facts::UNKNOWN };
    }
    let [lower, upper] = ends.map(|end| bound(end?, column, ty));
    Facts::recorded(ty, (lower, upper), [None, nulls, index.nan_count(page)])
}

/// Whether the column's integers have no sign.
pub fn is_unsigned(column: &ColumnDescriptor) -> bool {
    use ConvertedType::*;
    matches!(column.converted_type(), UINT_8 | UINT_16 | UINT_32 | UINT_64)
}

fn is_signed(column: &ColumnDescriptor) -> bool {
    !matches!(column.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
        && !is_unsigned(column)
}

/// How many of a temporal column's units make a day.
pub fn units_per_day(column: &ColumnDescriptor) -> Option<i64> {
    let per_second = match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), _) => match time.unit {
            TimeUnit::MILLIS => 1_000,
            TimeUnit::MICROS => 1_000_000,
            TimeUnit::NANOS => 1_000_000_000,
        },
        (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIME_MILLIS) => 1_000,
        (_, ConvertedType::TIMESTAMP_MICROS | ConvertedType::TIME_MICROS) => 1_000_000,
        (_, ConvertedType::DATE) => return Some(1),
        _ => return None,
    };
    Some(86_400 * per_second)
}

/// Decodes a plain-encoded bound into the value that reading it as `ty` would give.
fn bound<'a>(bytes: &'a [u8], column: &ColumnDescriptor, ty: &Type) -> Option<Datum<'a>> {
    if matches!(ty, Type::Decimal { scale, .. } if column.type_scale() != i32::from(*scale)) {
        return None;
    }
    let integer = match (column.physical_type(), ty) {
        (Physical::INT32, _) if is_unsigned(column) => {
            u32::from_le_bytes(bytes.try_into().ok()?).into()
        }
        (Physical::INT32, _) => i32::from_le_bytes(bytes.try_into().ok()?).into(),
        (Physical::INT64, _) => i64::from_le_bytes(bytes.try_into().ok()?),
        (Physical::BOOLEAN, Type::Boolean)
        | (Physical::FLOAT | Physical::DOUBLE, Type::Float | Type::Double) => {
            return Datum::from_bound(bytes, ty);
        }
        (_, Type::Uuid) if bytes.len() != 16 => return None,
        (
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY,
            Type::Decimal { .. } | Type::String | Type::Binary | Type::Fixed(_) | Type::Uuid,
        ) => return Datum::from_bound(bytes, ty),
        _ => return None,
    };
    match ty {
        _ if integer < 0 && is_unsigned(column) => None,
        Type::Int => i32::try_from(integer).ok().map(|_| Datum::Int(integer)),
        Type::Long => Some(Datum::Int(integer)),
        Type::Decimal { .. } => Some(Datum::Decimal(integer.into())),
        Type::Date | Type::Time | Type::Timestamp { .. } => {
            let (wanted, stored) =
                (ty.units_per_day(), units_per_day(column).unwrap_or(ty.units_per_day()));
            let scaled = (i128::from(integer) * i128::from(wanted)).div_euclid(stored.into());
            scaled.try_into().ok().map(Datum::Int)
        }
        _ => None,
    }
}
