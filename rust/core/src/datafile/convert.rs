//! Converts a stored column to the Arrow form of the table's type, which may have been promoted.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, Int32Array, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use parquet_variant_compute::{VariantArray, unshred_variant};

use crate::types::{Datum, Type, arrow};
use crate::{Error, Result};

/// Whether a column stored as `stored` can hold values of `ty`.
pub fn is_readable(stored: &DataType, ty: &Type) -> bool {
    use DataType::*;
    match (ty, stored) {
        (_, Null) | (Type::Boolean, Boolean) | (Type::Date, Date32 | Int32) => true,
        (Type::Int | Type::Long, _) => stored.is_integer(),
        (Type::Float, Float16 | Float32) | (Type::Double, Float16 | Float32 | Float64) => true,
        (
            Type::Decimal { scale, .. },
            Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s),
        ) => *s <= *scale as i8,
        (Type::Time, Time32(_) | Time64(_) | Int64) => true,
        (Type::Timestamp { .. }, Timestamp(..) | Date32 | Int64) => true,
        (Type::String | Type::Uuid | Type::Fixed(_) | Type::Binary | Type::Spatial { .. }, _) => {
            matches!(stored, Utf8 | Binary | FixedSizeBinary(_))
        }
        _ => false,
    }
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// This is a schema error, not damage: the column's type is too narrow for what the file stores.
fn out_of_range(what: &str, ty: &Type) -> Error {
    Error::schema(format!("it stores a {what} outside the range of its column's type, {ty}"))
}

/// Converts a column whose type [`is_readable`] accepts for `ty`. `target` is the Arrow type to
/// give, which is the standard or the compact form of `ty`.
pub fn convert(array: &ArrayRef, ty: &Type, target: &DataType) -> Result<ArrayRef> {
    match (array.data_type(), target) {
        (stored, _) if stored == target => Ok(array.clone()),
        (_, DataType::Dictionary(_, plain)) => {
            // Give each row its own dictionary entry, since finding repeats costs more than it
            // saves.
            let values = convert(array, ty, plain)?;
            let keys = (0..values.len() as i32).collect();
            let keys = Int32Array::try_new(keys, values.nulls().cloned())?;
            Ok(Arc::new(DictionaryArray::try_new(keys, values)?))
        }
        (DataType::Null, _) => Ok(new_null_array(target, array.len())),
        (
            DataType::Timestamp(TimeUnit::Nanosecond, _),
            DataType::Timestamp(TimeUnit::Microsecond, _),
        ) => {
            let nanos = arrow::retyped(array, DataType::Int64)?;
            let micros =
                nanos.as_primitive::<Int64Type>().unary::<_, Int64Type>(|at| at.div_euclid(1000));
            arrow::retyped(&(Arc::new(micros) as ArrayRef), target.clone())
        }
        // Stored timestamps count from 1970 whatever their zone, so the cast must not shift them.
        (DataType::Timestamp(stored, _), DataType::Timestamp(unit, _)) => {
            let bare = arrow::retyped(array, DataType::Timestamp(*stored, None))?;
            let scaled = cast(&bare, &DataType::Timestamp(*unit, None));
            arrow::retyped(&scaled.map_err(|_| out_of_range("timestamp", ty))?, target.clone())
        }
        (DataType::Date32, DataType::Timestamp(..)) => {
            let scale = |day| {
                let scaled = i64::from(day).checked_mul(ty.units_per_day());
                scaled.ok_or_else(|| out_of_range("date", ty))
            };
            let scaled = array.as_primitive::<Date32Type>().try_unary::<_, Int64Type, _>(scale)?;
            arrow::retyped(&(Arc::new(scaled) as ArrayRef), target.clone())
        }
        (_, DataType::Timestamp(unit, _)) => {
            arrow::retyped(&cast(array, &DataType::Timestamp(*unit, None))?, target.clone())
        }
        (DataType::Utf8, _) if *ty == Type::Uuid => {
            let parsed = array
                .as_string::<i32>()
                .iter()
                .map(|text| text.map(uuid::Uuid::try_parse).transpose());
            let uuids = parsed.collect::<Result<Vec<_>, _>>().map_err(Error::corrupt)?;
            arrow::array(
                ty,
                uuids.iter().map(|id| id.as_ref().map(|id| Datum::Bytes(id.as_bytes()))),
            )
        }
        (DataType::Utf8 | DataType::FixedSizeBinary(_), _) => {
            cast(&cast(array, &DataType::Binary)?, target)
        }
        _ => cast(array, target),
    }
}

/// Returns a variant column as its `metadata` and `value` binaries, reassembled if it was shredded.
pub fn variant(stored: &StructArray) -> Result<ArrayRef> {
    let whole = match stored.column_by_name("typed_value") {
        Some(_) => unshred_variant(&VariantArray::try_new(stored)?)?.inner().clone(),
        None => stored.clone(),
    };
    let parts = arrow::variant_parts();
    let part = |name: &str| match whole.column_by_name(name) {
        Some(part) => cast(part, &DataType::Binary),
        None => Err(Error::corrupt(format!("a variant column has no {name}"))),
    };
    let columns = parts.iter().map(|field| part(&field.name)).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(arrow::fields(&parts), columns, whole.nulls().cloned())?))
}
