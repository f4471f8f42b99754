//! Turns a value of a table's column into the bytes that a Parquet column stores for it.
//!
//! This is the reverse of reading the column. Its type may have been promoted since the file was
//! written, and other writers choose other physical types and units.

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use super::statistics::{is_unsigned, units_per_day};
use crate::types::{Datum, Type};

/// Parquet's plain encoding of one column, without the length that precedes a byte array.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// A little-endian integer of `bytes` bytes, each step of which is `unit` of the table's.
    Integer { bytes: usize, unsigned: bool, unit: i64 },
    /// A big-endian, unscaled decimal of this many bytes.
    Decimal(usize),
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// The value's own bytes.
    Bytes,
}

impl Encoding {
    /// How `column` stores values of `ty`. Returns `None` unless each value has a single form. For
    /// example, a thousand values in nanoseconds are read as the same one in microseconds.
    pub fn of(column: &ColumnDescriptor, ty: &Type) -> Option<Self> {
        use Physical::{BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY as FIXED, FLOAT, INT32, INT64};
        let scale =
            (column.converted_type() == ConvertedType::DECIMAL).then(|| column.type_scale());
        if scale
            != if let Type::Decimal { scale, .. } = ty { Some(i32::from(*scale)) } else { None }
        {
            return None;
        }
        let (physical, length) = (column.physical_type(), column.type_length());
        let bytes = if physical == INT32 { 4 } else { 8 };
        let integer = |unit| Self::Integer { bytes, unsigned: is_unsigned(column), unit };
        Some(match (physical, ty) {
            (INT32 | INT64, Type::Int | Type::Long | Type::Decimal { .. }) => integer(1),
            (INT32 | INT64, Type::Date | Type::Time | Type::Timestamp { .. }) => {
                let wanted = ty.units_per_day();
                let stored = units_per_day(column).unwrap_or(wanted);
                integer((wanted % stored == 0).then_some(wanted / stored)?)
            }
            (FIXED, Type::Decimal { .. }) if (1..=16).contains(&length) => {
                Self::Decimal(length as usize)
            }
            (FLOAT, Type::Float | Type::Double) => Self::Float,
            (DOUBLE, Type::Double) => Self::Double,
            (FIXED, Type::Uuid) if length == 16 => Self::Bytes,
            (BYTE_ARRAY | FIXED, Type::String | Type::Binary | Type::Fixed(_)) => Self::Bytes,
            _ => return None,
        })
    }

    /// Calls `with` on the stored form of a value. Returns `None` if the column cannot hold it.
    pub fn with<T>(self, value: Datum, with: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let fits = |number: i128, bytes: usize| matches!(number >> (8 * bytes - 1), 0 | -1);
        let number = match value {
            Datum::Int(number) => number.into(),
            Datum::Decimal(number) => number,
            Datum::Bytes(bytes) => return Some(with(bytes)),
            Datum::Float(wide) if matches!(self, Self::Float) => {
                let narrow = wide as f32;
                return (f64::from(narrow) == wide).then(|| with(&narrow.to_le_bytes()));
            }
            Datum::Float(wide) => return Some(with(&wide.to_le_bytes())),
        };
        match self {
            Self::Integer { bytes, unsigned, unit } => {
                let unit = i128::from(unit);
                let steps =
                    if unit == 1 { number } else { (number % unit == 0).then(|| number / unit)? };
                let is_stored =
                    if unsigned { steps >> (8 * bytes) == 0 } else { fits(steps, bytes) };
                is_stored.then(|| with(&steps.to_le_bytes()[..bytes]))
            }
            Self::Decimal(bytes) => {
                fits(number, bytes).then(|| with(&number.to_be_bytes()[16 - bytes..]))
            }
            Self::Float | Self::Double | Self::Bytes => None,
        }
    }
}
