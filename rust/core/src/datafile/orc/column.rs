//! Decodes the streams of a column into Arrow arrays, a batch at a time.
//!
//! ORC stores nothing for a null, nor for any field of a struct that is null. So each decoder reads
//! only the values that are present, and then spreads them over the rows.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
};
use arrow_array::*;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef, Fields, TimeUnit};

use super::input::Input;
use super::proto::{DATA, DICTIONARY, LENGTH, PRESENT, SECONDARY};
use super::runs::{Booleans, ByteRuns, Integers, long_varints};
use super::schema::{Kind, Node};
use super::stripe::Stripe;
use super::time::{Clock, proleptic};
use crate::types::arrow;
use crate::{Error, Result};

/// Which primitive columns to read, and how.
pub struct Wanted {
    /// Their indices, in order.
    pub leaves: Vec<usize>,
    /// Those to read in nanoseconds, and those that may be given as dictionary arrays.
    pub nanos: Vec<usize>,
    pub compact: Vec<usize>,
}

impl Wanted {
    /// The children of a column that must be decoded.
    pub fn children<'a>(&self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        node.children.iter().filter(|child| {
            let next = self.leaves.get(self.leaves.partition_point(|at| *at < child.leaves.start));
            node.kind != Kind::Struct
                || child.leaves.is_empty()
                || next.is_some_and(|at| *at < child.leaves.end)
        })
    }
}

/// The decoder of one column in one stripe.
pub struct Column {
    field: FieldRef,
    /// The field's type, but with the unit in which timestamps are wanted.
    ty: DataType,
    present: Option<Booleans>,
    values: Values,
}

enum Values {
    Booleans(Booleans),
    Bytes(ByteRuns),
    Integers(Integers),
    Dates {
        days: Integers,
        is_hybrid: bool,
    },
    Floats(Input),
    Decimals {
        digits: Input,
        scales: Integers,
        precision: u8,
        scale: i8,
    },
    Timestamps {
        seconds: Integers,
        fractions: Integers,
        clock: Clock,
    },
    Strings {
        bytes: Input,
        lengths: Integers,
        is_padded: bool,
    },
    Dictionary {
        keys: Integers,
        entries: ArrayRef,
        widest: usize,
        is_compact: bool,
    },
    Struct(Vec<Column>),
    /// A list has one child, and a map has two.
    Repeated(Integers, Vec<Column>),
}

impl Column {
    pub fn open(node: &Node, stripe: &Stripe, wanted: &Wanted) -> Result<Self> {
        let (name, mut ty) = (node.field.name(), node.field.data_type().clone());
        let encoding = stripe.encoding(node.column)?;
        let stream = |kind| stripe.stream(node.column, kind);
        let signed = |kind| Integers::new(stream(kind), true, encoding.kind >= 2);
        let unsigned = |kind| Integers::new(stream(kind), false, encoding.kind >= 2);
        let children = || -> Result<Vec<Self>> {
            wanted.children(node).map(|child| Self::open(child, stripe, wanted)).collect()
        };
        let is_padded = node.kind == Kind::Char;
        let values = match (node.kind, &mut ty) {
            (Kind::Boolean, _) => Values::Booleans(Booleans::new(stream(DATA))),
            (Kind::Byte, _) => Values::Bytes(ByteRuns::new(stream(DATA))),
            (Kind::Short | Kind::Int | Kind::Long, _) => Values::Integers(signed(DATA)),
            (Kind::Date, _) => {
                Values::Dates { days: signed(DATA), is_hybrid: stripe.file.is_hybrid }
            }
            (Kind::Float | Kind::Double, _) => Values::Floats(stream(DATA)),
            (_, &mut DataType::Decimal128(precision, scale)) => Values::Decimals {
                digits: stream(DATA),
                scales: signed(SECONDARY),
                precision,
                scale,
            },
            (_, DataType::Timestamp(unit, _)) => {
                let in_nanos = wanted.nanos.contains(&node.leaves.start);
                *unit = if in_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                let clock = stripe.file.clock(node.kind, &stripe.footer.time_zone)?;
                Values::Timestamps { seconds: signed(DATA), fractions: unsigned(SECONDARY), clock }
            }
            (Kind::Struct, _) => Values::Struct(children()?),
            (Kind::List | Kind::Map, _) => Values::Repeated(unsigned(LENGTH), children()?),
            (Kind::Union, _) => {
                let why = format!("the column {name:?} is a union, which Iceberg does not have");
                return Err(Error::unsupported(why).with_column(name));
            }
            _ if encoding.kind & 1 == 0 => {
                Values::Strings { bytes: stream(DATA), lengths: unsigned(LENGTH), is_padded }
            }
            (_, ty) => {
                let lengths = unsigned(LENGTH).read(encoding.dictionary_size as usize)?;
                let widest = lengths.iter().max().map_or(0, |length| *length as usize);
                let entries = strings(&mut stream(DICTIONARY), lengths, None, ty, is_padded)?;
                let is_compact =
                    *ty == DataType::Utf8 && wanted.compact.contains(&node.leaves.start);
                Values::Dictionary { keys: unsigned(DATA), entries, widest, is_compact }
            }
        };
        let present =
            stripe.has_stream(node.column, PRESENT).then(|| Booleans::new(stream(PRESENT)));
        Ok(Self { field: node.field.clone(), ty, present, values })
    }

    /// The most bytes that a dictionary at any depth can add to one value.
    pub fn widest(&self) -> usize {
        match &self.values {
            Values::Dictionary { widest, is_compact: false, .. } => *widest,
            Values::Struct(children) | Values::Repeated(_, children) => {
                children.iter().map(Self::widest).max().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// Decodes the next `rows` rows. `parent` says where the struct around the column is null.
    pub fn read(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
        let nulls = match &mut self.present {
            Some(present) => {
                let own = present.read(rows - parent.map_or(0, NullBuffer::null_count))?;
                Some(NullBuffer::new(spread_bits(own, parent))).filter(|n| n.null_count() > 0)
            }
            None => parent.cloned(),
        };
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let (name, ty) = (self.field.name(), &self.ty);
        Ok(match &mut self.values {
            Values::Booleans(bits) => {
                Arc::new(BooleanArray::new(spread_bits(bits.read(count)?, nulls.as_ref()), nulls))
            }
            Values::Bytes(bytes) => {
                let values = bytes.read(count)?.iter().map(|byte| i32::from(*byte as i8)).collect();
                Arc::new(primitive::<Int32Type>(values, nulls)?)
            }
            Values::Integers(values) if *ty == DataType::Int32 => {
                Arc::new(primitive::<Int32Type>(narrowed(&values.read(count)?)?, nulls)?)
            }
            Values::Integers(values) => longs(values.read(count)?, nulls, ty)?,
            Values::Dates { days, is_hybrid } => {
                let mut days = narrowed(&days.read(count)?)?;
                if *is_hybrid {
                    days.iter_mut().for_each(|day| *day = proleptic((*day).into()) as i32);
                }
                Arc::new(primitive::<Date32Type>(days, nulls)?)
            }
            Values::Floats(input) if *ty == DataType::Float32 => {
                let values = fixed_width(input, count, f32::from_le_bytes)?;
                Arc::new(primitive::<Float32Type>(values, nulls)?)
            }
            Values::Floats(input) => {
                let values = fixed_width(input, count, f64::from_le_bytes)?;
                Arc::new(primitive::<Float64Type>(values, nulls)?)
            }
            Values::Decimals { digits, scales, precision, scale } => {
                let mut values = long_varints(digits, count)?;
                rescale(&mut values, &scales.read(count)?, *precision, *scale)
                    .ok_or_else(|| out_of_range(name, "decimal"))?;
                Arc::new(primitive::<Decimal128Type>(values, nulls)?.with_data_type(ty.clone()))
            }
            Values::Timestamps { seconds, fractions, clock } => {
                let in_nanos = matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _));
                let mut values = seconds.read(count)?;
                for (value, fraction) in values.iter_mut().zip(fractions.read(count)?) {
                    *value = (clock.time(*value, fraction, in_nanos))
                        .ok_or_else(|| out_of_range(name, "timestamp"))?;
                }
                longs(values, nulls, ty)?
            }
            Values::Strings { bytes, lengths, is_padded } => {
                strings(bytes, lengths.read(count)?, nulls, ty, *is_padded)?
            }
            Values::Dictionary { keys, entries, is_compact, .. } => {
                let keys = keys.read(count)?;
                if keys.iter().fold(false, |bad, key| bad | (*key as u64 >= entries.len() as u64)) {
                    return Err(Error::corrupt("a column's values do not match its dictionary"));
                }
                let keys = primitive::<Int32Type>(narrowed(&keys)?, nulls)?;
                match (count, is_compact) {
                    (0, _) => new_null_array(ty, rows),
                    (_, true) => Arc::new(DictionaryArray::try_new(keys, entries.clone())?),
                    _ => arrow_select::take::take(entries, &keys, None).map_err(|_| too_large())?,
                }
            }
            Values::Struct(children) => {
                let (fields, arrays) = read_each(children, rows, nulls.as_ref())?;
                Arc::new(StructArray::try_new_with_length(fields, arrays, nulls, rows)?)
            }
            Values::Repeated(lengths, children) => {
                let offsets = offsets(&spread(lengths.read(count)?, nulls.as_ref()))?;
                let (fields, mut arrays) = read_each(children, offsets[rows] as usize, None)?;
                match &fields[..] {
                    [_, _] if arrays[0].null_count() > 0 => {
                        let why = format!("the map {name:?} has a key that is null");
                        return Err(Error::schema(why).with_column(name));
                    }
                    [key, value] => {
                        let key = Arc::new(key.as_ref().clone().with_nullable(false));
                        arrow::map_array([key, value.clone()].into(), offsets, arrays, nulls)?
                    }
                    _ => {
                        let (element, values) = (fields[0].clone(), arrays.remove(0));
                        Arc::new(ListArray::try_new(element, offsets, values, nulls)?)
                    }
                }
            }
        })
    }
}

/// Decodes the next rows of each column, and returns the arrays with fields that describe them.
pub fn read_each(
    columns: &mut [Column],
    rows: usize,
    parent: Option<&NullBuffer>,
) -> Result<(Fields, Vec<ArrayRef>)> {
    let (mut fields, mut arrays) = (Vec::<FieldRef>::new(), Vec::new());
    for column in columns {
        let array = column.read(rows, parent)?;
        fields.push(match array.data_type() {
            same if same == column.field.data_type() => column.field.clone(),
            other => Arc::new(column.field.as_ref().clone().with_data_type(other.clone())),
        });
        arrays.push(array);
    }
    Ok((fields.into(), arrays))
}

fn out_of_range(name: &str, what: &str) -> Error {
    Error::schema(format!("the column {name:?} stores a {what} outside the range of its type"))
        .with_column(name)
}

fn too_large() -> Error {
    Error::unsupported("a few rows of one column take over 2 GB")
}

/// Puts the values in the rows that are not null, and zeros in the others.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut all = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| all[row] = value);
    all
}

fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(nulls) = nulls else { return bits };
    let mut all = BooleanBufferBuilder::new(nulls.len());
    all.advance(nulls.len());
    nulls.valid_indices().zip(&bits).for_each(|(row, bit)| all.set_bit(row, bit));
    all.finish()
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
) -> Result<PrimitiveArray<T>> {
    Ok(PrimitiveArray::try_new(spread(values, nulls.as_ref()).into(), nulls)?)
}

fn longs(values: Vec<i64>, nulls: Option<NullBuffer>, ty: &DataType) -> Result<ArrayRef> {
    arrow::retyped(&(Arc::new(primitive::<Int64Type>(values, nulls)?) as ArrayRef), ty.clone())
}

fn narrowed(values: &[i64]) -> Result<Vec<i32>> {
    match values.iter().fold(0, |high, value| high | value.wrapping_add(1 << 31) as u64 >> 32) {
        0 => Ok(values.iter().map(|value| *value as i32).collect()),
        _ => Err(Error::corrupt("a 32-bit column holds a larger number")),
    }
}

fn fixed_width<T, const BYTES: usize>(
    input: &mut Input,
    count: usize,
    decode: impl Fn([u8; BYTES]) -> T,
) -> Result<Vec<T>> {
    Ok(input.take(count * BYTES)?.as_chunks().0.iter().map(|bytes| decode(*bytes)).collect())
}

/// Brings decimals to the column's scale, since writers may drop trailing zeros. Returns `None` if
/// one of them does not fit the column's type.
fn rescale(values: &mut [i128], scales: &[i64], precision: u8, scale: i8) -> Option<()> {
    let (limit, scale) = (10u128.pow(precision.into()), i64::from(scale));
    for (value, stored) in values.iter_mut().zip(scales) {
        if *stored != scale && *value != 0 {
            let factor = 10i128.checked_pow(stored.abs_diff(scale).try_into().ok()?)?;
            *value = match *stored < scale {
                true => value.checked_mul(factor)?,
                false => (*value % factor == 0).then(|| *value / factor)?,
            };
        }
        if value.unsigned_abs() >= limit {
            return None;
        }
    }
    Some(())
}

fn offsets(lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
    if lengths.iter().fold(0, |all, length| all | *length as u64) >> 31 > 0 {
        return Err(Error::corrupt("a value has a length that is not possible"));
    }
    let (mut offsets, mut end) = (Vec::with_capacity(lengths.len() + 1), 0);
    offsets.push(0);
    offsets.extend(lengths.iter().map(|length| {
        end += length;
        end as i32
    }));
    i32::try_from(end).map_err(|_| too_large())?;
    Ok(OffsetBuffer::new(offsets.into()))
}

/// Reads strings or binary values of these lengths as an array of the type `ty`.
fn strings(
    input: &mut Input,
    lengths: Vec<i64>,
    nulls: Option<NullBuffer>,
    ty: &DataType,
    is_padded: bool,
) -> Result<ArrayRef> {
    let offsets = offsets(&spread(lengths, nulls.as_ref()))?;
    let bytes = input.take(offsets[offsets.len() - 1] as usize)?.into();
    if *ty != DataType::Utf8 {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        return Ok(cast_with_options(&BinaryArray::try_new(offsets, bytes, nulls)?, ty, &strict)?);
    }
    let texts = StringArray::try_new(offsets, bytes, nulls)
        .map_err(|_| Error::corrupt("a string is not valid UTF-8"))?;
    Ok(Arc::new(match is_padded {
        true => texts.iter().map(|text| text.map(|text| text.trim_end_matches(' '))).collect(),
        false => texts,
    }))
}
