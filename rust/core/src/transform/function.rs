//! The transforms themselves, over Arrow arrays and over single values.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int32Array, new_null_array};

use super::{bucket, each};
use crate::types::{Datum, Kind, Type, Value, arrow};
use crate::{Error, Result};

/// A function from a column's value to a partition value or sort key. Null always maps to null.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(from = "String")]
pub enum Transform {
    /// The value itself.
    Identity,
    /// The value's hash, modulo this number of buckets.
    Bucket(u32),
    /// A number rounded down to a multiple of this width, or a string or binary cut to this length.
    Truncate(u32),
    /// Years since 1970.
    Year,
    /// Months since January 1970.
    Month,
    /// Days since 1970-01-01, as a date.
    Day,
    /// Hours since 1970-01-01 00:00.
    Hour,
    /// Always null. In format version 1, it takes the place of a dropped partition field.
    Void,
    /// A transform that is not known here. A table that has one can be read, but it cannot be
    /// applied.
    Unknown(String),
}

impl From<String> for Transform {
    fn from(text: String) -> Self {
        let lowered = text.to_ascii_lowercase();
        let size = |name: &str| {
            let digits = lowered.strip_prefix(name)?.strip_prefix('[')?.strip_suffix(']')?;
            digits.trim().parse::<i32>().ok().filter(|size| *size > 0).map(i32::unsigned_abs)
        };
        match lowered.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => (size("bucket").map(Self::Bucket))
                .or(size("truncate").map(Self::Truncate))
                .unwrap_or(Self::Unknown(text)),
        }
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            Self::Unknown(text) => f.write_str(text),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl Transform {
    /// Returns the type of the results, or `None` if the transform cannot be applied to `source`.
    pub fn result_type(&self, source: &Type) -> Option<Type> {
        use Type::{Binary, Boolean, Date, Decimal, Int, Long, String, Timestamp};
        match (self, source) {
            (Self::Void, _) | (Self::Identity, Type::Unknown) => Some(source.clone()),
            (Self::Identity, _) => source.kind().map(|_| source.clone()),
            (Self::Bucket(_), Boolean) => None,
            (Self::Bucket(_), _) => source.kind().filter(|kind| *kind != Kind::Float).map(|_| Int),
            (Self::Truncate(_), Int | Long | Decimal { .. } | String | Binary) => {
                Some(source.clone())
            }
            (Self::Year | Self::Month, Date | Timestamp { .. }) => Some(Int),
            (Self::Day, Date | Timestamp { .. }) => Some(Date),
            (Self::Hour, Timestamp { .. }) => Some(Int),
            _ => None,
        }
    }

    /// Whether this is `year`, `month`, `day` or `hour`.
    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }

    /// Transforms one value, whose type must be one that [`Self::result_type`] accepts. Returns
    /// `None` for `void` and for unknown transforms.
    ///
    /// Truncating the lowest integers wraps around, as it does in Iceberg Java.
    pub fn apply_one(&self, value: Datum, source: &Type) -> Option<Value> {
        let per_day = source.units_per_day();
        Some(match (self, value) {
            (Self::Identity, _) => value.to_value(),
            (Self::Bucket(count), _) => Value::Int(bucket::of_one(value, source, *count).into()),
            (Self::Truncate(width), Datum::Int(value)) => {
                let floored = value.wrapping_sub(value.rem_euclid((*width).into()));
                Value::Int(if *source == Type::Int { (floored as i32).into() } else { floored })
            }
            (Self::Truncate(width), Datum::Decimal(value)) => {
                Value::Decimal(value - value.rem_euclid((*width).into()))
            }
            (Self::Truncate(width), Datum::Bytes(bytes)) => {
                Value::Bytes(prefix(bytes, *width as usize, source).to_vec())
            }
            (Self::Year, Datum::Int(at)) => {
                Value::Int(months(at.div_euclid(per_day)).div_euclid(12))
            }
            (Self::Month, Datum::Int(at)) => Value::Int(months(at.div_euclid(per_day))),
            (Self::Day, Datum::Int(at)) => Value::Int(at.div_euclid(per_day)),
            (Self::Hour, Datum::Int(at)) => Value::Int(at.checked_div_euclid(per_day / 24)?),
            _ => return None,
        })
    }

    /// For `truncate` on a `long` column that may have been promoted from `int`, returns two
    /// partitions of the lowest `int` values: the one that they have now, and the one that they
    /// wrapped around to before. Returns `None` if the two are the same.
    ///
    /// The second is not a multiple of the width, so it is the partition of no other value.
    pub fn wrapped_as_int(&self, source: &Type) -> Option<(Value, Value)> {
        if !matches!((self, source), (Self::Truncate(_), Type::Long)) {
            return None;
        }
        let lowest = Datum::Int(i32::MIN.into());
        let (now, before) = (self.apply_one(lowest, source)?, self.apply_one(lowest, &Type::Int)?);
        (now != before).then_some((now, before))
    }

    /// Transforms an array that has the Arrow form of `source`.
    pub fn apply(&self, array: &ArrayRef, source: &Type) -> Result<ArrayRef> {
        let refused =
            || Error::unsupported(format!("cannot apply the transform {self} to {source}"));
        let result = self.result_type(source).ok_or_else(refused)?;
        let values = match self {
            Self::Identity => return Ok(array.clone()),
            Self::Void => return Ok(new_null_array(array.data_type(), array.len())),
            Self::Truncate(width) => return truncate(array, *width, source),
            Self::Bucket(count) => bucket::of_array(array, source, *count)?,
            Self::Hour => hours(array, source)?,
            Self::Day => of_days(array, source, |day| day)?,
            Self::Month => of_days(array, source, months)?,
            Self::Year => of_days(array, source, |day| months(day).div_euclid(12))?,
            Self::Unknown(_) => return Err(refused()),
        };
        let ints: ArrayRef = Arc::new(Int32Array::new(values.into(), array.nulls().cloned()));
        arrow::retyped(&ints, arrow::data_type(&result))
    }
}

/// Returns the first `width` code points of a string, or the first `width` bytes of any other type.
pub fn prefix<'a>(bytes: &'a [u8], width: usize, ty: &Type) -> &'a [u8] {
    if bytes.len() <= width || *ty != Type::String {
        return &bytes[..bytes.len().min(width)];
    }
    let mut starts = (0..bytes.len()).filter(|at| bytes[*at] & 0xc0 != 0x80);
    &bytes[..starts.nth(width).unwrap_or(bytes.len())]
}

fn truncate(array: &ArrayRef, width: u32, source: &Type) -> Result<ArrayRef> {
    let floored: ArrayRef = match source {
        Type::Int => Arc::new(
            (array.as_primitive::<Int32Type>())
                .unary::<_, Int32Type>(|v| v.wrapping_sub(v.rem_euclid(width as i32))),
        ),
        Type::Long => Arc::new(
            (array.as_primitive::<Int64Type>())
                .unary::<_, Int64Type>(|v| v.wrapping_sub(v.rem_euclid(width.into()))),
        ),
        Type::Decimal { .. } => Arc::new(
            (array.as_primitive::<Decimal128Type>())
                .unary::<_, Decimal128Type>(|v| v.wrapping_sub(v.rem_euclid(width.into()))),
        ),
        _ => {
            let cut = |row| match arrow::datum(array, row)? {
                Datum::Bytes(bytes) => Some(Datum::Bytes(prefix(bytes, width as usize, source))),
                _ => None,
            };
            return arrow::array(source, (0..array.len()).map(cut));
        }
    };
    arrow::retyped(&floored, array.data_type().clone())
}

/// Divides each value by `UNIT`, rounding down, and applies `then`. `UNIT` is a constant so that
/// the division compiles to a multiplication.
fn floor_all<const UNIT: i64>(values: &[i64], then: impl Unit) -> Result<Vec<i32>> {
    each::values(values, move |value| then(value.div_euclid(UNIT)) as i32)
}

/// Converts a number of days or hours to the partition value.
trait Unit: Fn(i64) -> i64 + Copy + Sync {}
impl<F: Fn(i64) -> i64 + Copy + Sync> Unit for F {}

/// Applies `unit` to each value's number of days from 1970.
fn of_days(array: &ArrayRef, source: &Type, unit: impl Unit) -> Result<Vec<i32>> {
    let longs = arrow::longs(array);
    match source {
        Type::Date => each::values(array.as_primitive::<Date32Type>().values(), move |day| {
            unit(day.into()) as i32
        }),
        Type::Timestamp { nanos: true, .. } => floor_all::<86_400_000_000_000>(longs, unit),
        _ => floor_all::<86_400_000_000>(longs, unit),
    }
}

fn hours(array: &ArrayRef, source: &Type) -> Result<Vec<i32>> {
    const MICROS: i64 = 3_600_000_000;
    let values = arrow::longs(array);
    if matches!(source, Type::Timestamp { nanos: true, .. }) {
        return floor_all::<{ MICROS * 1000 }>(values, |hour| hour);
    }
    let fits = i64::from(i32::MIN) * MICROS..(i64::from(i32::MAX) + 1) * MICROS;
    match (0..values.len()).find(|row| !fits.contains(&values[*row]) && array.is_valid(*row)) {
        Some(row) => Err(Error::invalid(format!(
            "the timestamp {} microseconds from 1970 is too far off to partition by hour",
            values[row]
        ))),
        None => floor_all::<MICROS>(values, |hour| hour),
    }
}

/// Months from January 1970 to the month of a day, in the proleptic Gregorian calendar.
#[inline]
fn months(day: i64) -> i64 {
    // Years are counted from March, which puts the leap day last, in cycles of 400 years.
    const DAYS_PER_CYCLE: i64 = 146_097;
    let since_march_of_year_0 = day + 719_468;
    let cycle = since_march_of_year_0.div_euclid(DAYS_PER_CYCLE);
    let quarter_days = 4 * since_march_of_year_0.rem_euclid(DAYS_PER_CYCLE) as u32 + 3;
    let (century, in_century) = (quarter_days / 146_097, (quarter_days % 146_097) | 3);
    let (year, day_of_year) = (100 * century + in_century / 1461, in_century % 1461 / 4);
    let month = (5 * day_of_year + 2) / 153 + 2;
    (cycle * 400 - 1970) * 12 + i64::from(year * 12 + month)
}
