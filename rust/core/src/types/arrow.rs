//! Converts Iceberg types, values and defaults to and from Arrow.
//!
//! Each Iceberg type has one standard Arrow type, which [`data_type`] gives. The functions here
//! that take arrays expect those types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields, SchemaRef, TimeUnit};
use serde_json::{Value as Json, json};

use super::text::{Place, parse};
use super::{Datum, Field, Type, Value};
use crate::{Error, Result};

/// Returns the Arrow schema of a batch that has these columns.
pub fn schema(fields: &[Field]) -> SchemaRef {
    Arc::new(arrow_schema::Schema::new(self::fields(fields)))
}

/// Converts each field as [`field`] does.
pub fn fields(fields: &[Field]) -> Fields {
    fields.iter().map(field).collect()
}

/// Converts a field. UUIDs, variants and spatial types are marked as Arrow extension types.
pub fn field(field: &Field) -> FieldRef {
    let nullable = !field.required || field.ty == Type::Unknown;
    let plain = arrow_schema::Field::new(&field.name, read_as(field), nullable);
    let (name, metadata) = match &field.ty {
        Type::Uuid => ("arrow.uuid", String::new()),
        Type::Variant => ("arrow.parquet.variant", String::new()),
        Type::Spatial { crs, edges: None } => ("geoarrow.wkb", json!({"crs": crs}).to_string()),
        Type::Spatial { crs, edges } => {
            ("geoarrow.wkb", json!({"crs": crs, "edges": edges}).to_string())
        }
        _ => return Arc::new(plain),
    };
    Arc::new(plain.with_metadata(HashMap::from([
        ("ARROW:extension:name".to_string(), name.to_string()),
        ("ARROW:extension:metadata".to_string(), metadata),
    ])))
}

/// Returns the Arrow type in which a field is read: the standard one, unless it is `compact`.
pub fn read_as(field: &Field) -> DataType {
    match data_type(&field.ty) {
        DataType::Decimal128(precision @ 10..=18, scale) if field.compact => {
            DataType::Decimal64(precision, scale)
        }
        DataType::Utf8 if field.compact => {
            DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
        }
        plain => plain,
    }
}

/// Returns the standard Arrow type for an Iceberg type.
pub fn data_type(ty: &Type) -> DataType {
    match ty {
        Type::Boolean => DataType::Boolean,
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp { zoned, nanos } => DataType::Timestamp(
            if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond },
            zoned.then(|| "UTC".into()),
        ),
        Type::String => DataType::Utf8,
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Fixed(size) => DataType::FixedSizeBinary(*size),
        Type::Binary | Type::Spatial { .. } => DataType::Binary,
        Type::Unknown => DataType::Null,
        Type::Variant => DataType::Struct(fields(&variant_parts())),
        Type::Struct(children) => DataType::Struct(fields(children)),
        Type::List(element) => DataType::List(field(element)),
        Type::Map(pair) => DataType::Map(entries_field(fields(pair.as_slice())), false),
    }
}

/// Gives a field new types for its leaves, which `retype` sees in the order of a file's columns.
pub fn with_leaves(field: &FieldRef, retype: &mut impl FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| with_leaves(field, retype)).collect())
        }
        DataType::List(element) => DataType::List(with_leaves(element, retype)),
        DataType::Map(entries, sorted) => DataType::Map(with_leaves(entries, retype), *sorted),
        leaf => retype(leaf),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Returns the two binary fields that store a variant. They have no field ids, so both get -1.
pub fn variant_parts() -> [Field; 2] {
    ["metadata", "value"].map(|name| Field::new(-1, name, true, Type::Binary))
}

fn entries_field(pair: Fields) -> FieldRef {
    Arc::new(arrow_schema::Field::new("entries", DataType::Struct(pair), false))
}

/// Builds a map array. `pair` and `columns` each hold the key and then the value.
pub fn map_array(
    pair: Fields,
    offsets: OffsetBuffer<i32>,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let entries = StructArray::try_new(pair.clone(), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entries_field(pair), offsets, entries, nulls, false)?))
}

/// Builds a batch. The number of rows is explicit, so that there may be no columns.
pub fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// Evaluates `$body` with `$get` bound to a closure from row number to [`Datum`]. The closure
/// ignores nulls. For an array of a type without order, it evaluates `$other` instead.
///
/// The body is compiled once for each Arrow layout, so that loops in it work on plain slices.
#[macro_export]
macro_rules! with_datums {
    ($array:expr, $get:ident => $body:expr, _ => $other:expr) => {{
        use arrow_array::cast::AsArray;
        use arrow_array::types::*;
        use arrow_schema::{DataType as D, TimeUnit as U};
        use $crate::types::Datum;
        let array: &dyn arrow_array::Array = $array;
        macro_rules! over {
            ($values:expr, $variant:ident) => {{
                let values: &[_] = $values;
                let $get = move |row: usize| Datum::$variant(values[row].into());
                $body
            }};
        }
        macro_rules! over_bytes {
            ($values:expr) => {{
                let values = $values;
                let $get = move |row: usize| Datum::Bytes(values.value(row).as_ref());
                $body
            }};
        }
        match array.data_type() {
            D::Int32 | D::Date32 => over!(
                match array.as_primitive_opt::<Int32Type>() {
                    Some(ints) => ints.values(),
                    None => array.as_primitive::<Date32Type>().values(),
                },
                Int
            ),
            D::Int64
            | D::Time64(U::Microsecond)
            | D::Timestamp(U::Microsecond | U::Nanosecond, _) => {
                over!($crate::types::arrow::longs(array), Int)
            }
            D::Float32 => over!(array.as_primitive::<Float32Type>().values(), Float),
            D::Float64 => over!(array.as_primitive::<Float64Type>().values(), Float),
            D::Decimal128(..) => over!(array.as_primitive::<Decimal128Type>().values(), Decimal),
            D::Utf8 => over_bytes!(array.as_string::<i32>()),
            D::Binary => over_bytes!(array.as_binary::<i32>()),
            D::FixedSizeBinary(_) => over_bytes!(array.as_fixed_size_binary()),
            D::Boolean => {
                let values = array.as_boolean();
                let $get = move |row: usize| Datum::Int(values.value(row).into());
                $body
            }
            _ => $other,
        }
    }};
}

/// The values of a long, time or timestamp array; empty for any other.
pub fn longs(array: &dyn Array) -> &[i64] {
    use arrow_array::types::*;
    fn of<T: ArrowPrimitiveType<Native = i64>>(array: &dyn Array) -> Option<&[i64]> {
        array.as_primitive_opt::<T>().map(|array| array.values().as_ref())
    }
    (of::<Int64Type>(array).or_else(|| of::<Time64MicrosecondType>(array)))
        .or_else(|| of::<TimestampMicrosecondType>(array))
        .or_else(|| of::<TimestampNanosecondType>(array))
        .unwrap_or_default()
}

/// One value of an array; `None` if it is null or of a type without order.
pub fn datum(array: &dyn Array, row: usize) -> Option<Datum<'_>> {
    if array.is_null(row) {
        return None;
    }
    with_datums!(array, get => Some(get(row)), _ => None)
}

/// A number whose high bits look random, by which to choose the rows of a repeatable sample.
pub fn scattered(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Builds an array from values. A value of the wrong [`Kind`](super::Kind) becomes null, as does
/// every value of a type without order.
pub fn array<'a>(ty: &Type, values: impl Iterator<Item = Option<Datum<'a>>>) -> Result<ArrayRef> {
    macro_rules! only {
        ($variant:ident, $convert:expr) => {
            values.map(|value| match value {
                Some(Datum::$variant(value)) => Some($convert(value)),
                _ => None,
            })
        };
    }
    use std::convert::identity;
    let plain: ArrayRef = match ty {
        Type::Boolean => Arc::new(only!(Int, |v| v != 0).collect::<BooleanArray>()),
        Type::Int | Type::Date => Arc::new(only!(Int, |v| v as i32).collect::<Int32Array>()),
        Type::Long | Type::Time | Type::Timestamp { .. } => {
            Arc::new(only!(Int, identity).collect::<Int64Array>())
        }
        Type::Float => Arc::new(only!(Float, |v| v as f32).collect::<Float32Array>()),
        Type::Double => Arc::new(only!(Float, identity).collect::<Float64Array>()),
        Type::Decimal { .. } => Arc::new(only!(Decimal, identity).collect::<Decimal128Array>()),
        Type::String | Type::Binary | Type::Spatial { .. } => {
            Arc::new(only!(Bytes, identity).collect::<BinaryArray>())
        }
        Type::Uuid | Type::Fixed(_) => {
            let size = if let Type::Fixed(size) = ty { *size } else { 16 };
            let values = only!(Bytes, identity);
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, size)?)
        }
        _ => return Ok(new_null_array(&data_type(ty), values.count())),
    };
    retyped(&plain, data_type(ty))
}

/// Reinterprets an array as another type that has the same layout, without copying it.
pub fn retyped(array: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    if *array.data_type() == data_type {
        return Ok(array.clone());
    }
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}

/// Repeats the value of a one-element array `rows` times.
pub fn repeated(one: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    if one.logical_null_count() > 0 {
        return Ok(new_null_array(one.data_type(), rows));
    }
    Ok(arrow_select::take::take(one, &UInt32Array::from_value(0, rows), None)?)
}

/// Builds a one-element array from a default value in the spec's JSON form, or a null without one.
///
/// If the default of a struct leaves out a field, `pick` chooses which of that field's own defaults
/// is used: the initial one or the write default.
pub fn default_array(
    field: &Field,
    json: Option<&Json>,
    pick: fn(&Field) -> Option<&Json>,
) -> Result<ArrayRef> {
    let Some(json) = json.filter(|json| !json.is_null()) else {
        return Ok(new_null_array(&data_type(&field.ty), 1));
    };
    let bad = || {
        Error::schema(format!("the default {json} of {:?} is no {}", field.name, field.ty))
            .with_column(&field.name)
    };
    let many = |child: &Field, items: Option<&Json>| -> Result<ArrayRef> {
        let items = items.and_then(Json::as_array).ok_or_else(bad)?;
        let mut arrays = vec![new_empty_array(&data_type(&child.ty))];
        for item in items {
            arrays.push(default_array(child, Some(item), pick)?);
        }
        Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    };
    match &field.ty {
        Type::Struct(children) => {
            let part = |child: &Field| {
                default_array(child, json.get(child.id.to_string()).or(pick(child)), pick)
            };
            let parts = children.iter().map(part).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(fields(children), parts, None, 1)?))
        }
        Type::List(element) => {
            let items = many(element, Some(json))?;
            let offsets = OffsetBuffer::from_lengths([items.len()]);
            Ok(Arc::new(ListArray::try_new(self::field(element), offsets, items, None)?))
        }
        Type::Map(pair) => {
            let parts =
                vec![many(&pair[0], json.get("keys"))?, many(&pair[1], json.get("values"))?];
            let offsets = OffsetBuffer::from_lengths([parts[0].len()]);
            map_array(fields(pair.as_slice()), offsets, parts, None)
        }
        ty => {
            let text = json.as_str().map_or_else(|| json.to_string(), String::from);
            let Some(Place::At(value)) = parse(&text, ty) else { return Err(bad()) };
            array(ty, [Some(Value::datum(&value))].into_iter()).map_err(|_| bad())
        }
    }
}

/// Estimates the bytes that an array's rows take. For a slice, the rest of its buffers do not
/// count.
pub fn size_of(array: &dyn Array) -> usize {
    let nested = |offsets: &[i32], values: &dyn Array| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        4 * offsets.len() + size_of(&values.slice(first, last - first))
    };
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().map(|c| size_of(c)).sum(),
        DataType::List(_) => {
            nested(array.as_list().value_offsets(), array.as_list::<i32>().values())
        }
        DataType::Map(..) => nested(array.as_map().value_offsets(), array.as_map().entries()),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

/// Sums [`size_of`] over the columns of a batch.
pub fn size_of_batch(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| size_of(column)).sum()
}
