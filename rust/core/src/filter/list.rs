//! The values of an `IN` as an Arrow array: reading literals from one, and packing them into one.

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, TimeUnit};

use super::literal::{Form, Literal};
use super::values::Values;
use crate::types::text::Place;
use crate::types::{Kind, Type, arrow};
use crate::{Error, Result};

/// Calls `visit` with each value of the array that is not null.
///
/// The array has one of the types that `floeberg.filters.arrays` converts all others to. Fixed-size
/// binary stands for uuids.
#[inline(always)]
pub fn for_each_literal(
    array: &dyn Array,
    mut visit: impl FnMut(Literal) -> Result<()>,
) -> Result<()> {
    macro_rules! each {
        ($values:expr, $literal:expr) => {
            $values.iter().flatten().map($literal).try_for_each(&mut visit)
        };
    }
    let nanos = |ticks: i64, unit: &TimeUnit| {
        i128::from(ticks)
            * match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1000,
                TimeUnit::Nanosecond => 1,
            }
    };
    let ticks = || arrow_cast::cast(array, &DataType::Int64);
    match array.data_type() {
        DataType::Null => Ok(()),
        DataType::Boolean => each!(array.as_boolean(), Literal::Boolean),
        DataType::Int64 => each!(array.as_primitive::<Int64Type>(), Literal::Integer),
        DataType::Float64 => each!(array.as_primitive::<Float64Type>(), Literal::Float),
        &DataType::Decimal128(_, scale) => {
            let decimals = array.as_primitive::<Decimal128Type>();
            each!(decimals, |unscaled| Literal::Decimal { unscaled, scale })
        }
        DataType::Utf8 => each!(array.as_string::<i32>(), |text| Literal::String(text.into())),
        DataType::Binary => each!(array.as_binary::<i32>(), |bytes| Literal::Binary(bytes.into())),
        DataType::FixedSizeBinary(16) => each!(array.as_fixed_size_binary(), |bytes: &[u8]| {
            Literal::Uuid(bytes.try_into().unwrap_or_default())
        }),
        DataType::Date32 => {
            each!(array.as_primitive::<Date32Type>(), |days| Literal::Date(days.into()))
        }
        DataType::Time64(unit) => {
            each!(ticks()?.as_primitive::<Int64Type>(), |ticks| Literal::Time(nanos(ticks, unit)))
        }
        DataType::Timestamp(unit, zone) => each!(ticks()?.as_primitive::<Int64Type>(), |ticks| {
            Literal::Timestamp { nanos: nanos(ticks, unit), zoned: zone.is_some() }
        }),
        other => Err(Error::filter(format!("IN cannot take an array of type {other}"))),
    }
}

/// Packs literals into Arrow arrays, without changing any value.
///
/// Returns one array for each type among the literals, and at least one; the first holds the nulls.
/// Also returns the indexes of the literals that no array can hold, such as a number of 50 digits.
pub fn pack(literals: &[Literal]) -> Result<(Vec<ArrayRef>, Vec<usize>)> {
    let mut types: Vec<Type> = Vec::new();
    for ty in literals.iter().filter_map(own_type) {
        match types.iter_mut().find(|known| same_family(known, &ty)) {
            Some(known) => widen(known, ty),
            None => types.push(ty),
        }
    }
    if types.is_empty() {
        types.push(Type::Unknown);
    }
    let (mut arrays, mut left_out) = (Vec::new(), Vec::new());
    for ty in &types {
        let mut values = Values::new(ty.kind().unwrap_or(Kind::Int), literals.len());
        let mut valid = Vec::with_capacity(literals.len());
        for (index, literal) in literals.iter().enumerate() {
            match own_type(literal) {
                None if arrays.is_empty() => valid.push(values.push(None)),
                Some(own) if same_family(&own, ty) => match literal.as_datum(ty) {
                    Some(value) => valid.push(values.push(Some(value))),
                    None => match literal.place(ty) {
                        Some(Place::At(value)) => valid.push(values.push(Some(value.datum()))),
                        _ => left_out.push(index),
                    },
                },
                _ => {}
            }
        }
        let slots = valid.iter().enumerate().map(|(at, valid)| valid.then(|| values.get(at)));
        arrays.push(arrow::array(ty, slots)?);
    }
    Ok((arrays, left_out))
}

/// The narrowest type that holds the literal, or `None` for null.
#[inline(always)]
fn own_type(literal: &Literal) -> Option<Type> {
    let decimal = |scale: i64| Type::Decimal { precision: 38, scale: scale.clamp(0, 38) as u8 };
    Some(match literal {
        Literal::Null => return None,
        Literal::Boolean(_) => Type::Boolean,
        Literal::Integer(_) => Type::Long,
        Literal::Float(_) => Type::Double,
        Literal::Decimal { scale, .. } => decimal((*scale).into()),
        Literal::Written(Form::Number, digits) => decimal(written_scale(digits)),
        Literal::String(_) => Type::String,
        Literal::Binary(_) | Literal::Written(Form::Hex, _) => Type::Binary,
        Literal::Uuid(_) | Literal::Written(Form::Uuid, _) => Type::Uuid,
        Literal::Date(_) => Type::Date,
        Literal::Time(_) | Literal::Written(Form::Time, _) => Type::Time,
        Literal::Timestamp { nanos, zoned } => {
            Type::Timestamp { zoned: *zoned, nanos: nanos % 1000 != 0 }
        }
        Literal::Written(Form::Instant, _) => Type::Timestamp { zoned: false, nanos: false },
    })
}

/// How many digits a written number has after the point, once its exponent is applied.
fn written_scale(number: &str) -> i64 {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let fraction = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    (fraction as i64).saturating_sub(exponent.parse().unwrap_or(0))
}

/// Whether values of the two types can share an array.
#[inline(always)]
fn same_family(one: &Type, other: &Type) -> bool {
    match (one, other) {
        (Type::Timestamp { zoned: one, .. }, Type::Timestamp { zoned: other, .. }) => one == other,
        _ => std::mem::discriminant(one) == std::mem::discriminant(other),
    }
}

/// Makes `known` precise enough for the values of `other`, which is of the same family.
#[inline(always)]
fn widen(known: &mut Type, other: Type) {
    match (known, other) {
        (Type::Decimal { scale, .. }, Type::Decimal { scale: other, .. }) => {
            *scale = other.max(*scale);
        }
        (Type::Timestamp { nanos, .. }, Type::Timestamp { nanos: other, .. }) => *nanos |= other,
        _ => {}
    }
}
