//! The values in an unbound filter, and where each falls among the values of a column's type.

use std::borrow::Cow;
use std::fmt;

use crate::types::text::{self, NANOS_PER_DAY, Place};
use crate::types::{Datum, Type};

/// A value whose type need not be that of the column it is compared with.
///
/// A typed literal always selects the same rows as its spelling in filter text.
#[derive(Clone, Debug)]
pub enum Literal<'a> {
    /// `NULL`.
    Null,
    /// `TRUE` or `FALSE`.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A double. It stands for the shortest decimal that identifies it, so `0.1` is one tenth.
    Float(f64),
    /// The number `unscaled` divided by ten to the power of `scale`.
    Decimal {
        /// The digits.
        unscaled: i128,
        /// How many of the digits come after the point.
        scale: i8,
    },
    /// Text. A column of another type reads it as a value of that type.
    String(Cow<'a, str>),
    /// Bytes.
    Binary(Cow<'a, [u8]>),
    /// The bytes of a uuid.
    Uuid([u8; 16]),
    /// Days since 1970-01-01.
    Date(i64),
    /// Nanoseconds since midnight.
    Time(i128),
    /// An instant.
    Timestamp {
        /// Nanoseconds since 1970-01-01 00:00 UTC.
        nanos: i128,
        /// Whether it was given with a time zone. A time without one is compared as UTC.
        zoned: bool,
    },
    /// A value that is still in its written form, because the column's type decides how it is read.
    /// This is also how a number of any size or precision is held.
    Written(Form, Cow<'a, str>),
}

/// The syntax of a [`Literal::Written`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `-1.5e3`
    Number,
    /// `X'00ff'`
    Hex,
    /// `DATE '...'`, `TIMESTAMP '...'` or `TIMESTAMPTZ '...'`
    Instant,
    /// `TIME '...'`
    Time,
    /// `UUID '...'`
    Uuid,
}

impl Form {
    fn suits(self, ty: &Type) -> bool {
        use Type::*;
        match self {
            Self::Number => matches!(ty, Int | Long | Float | Double | Decimal { .. }),
            Self::Hex => matches!(ty, Binary | Fixed(_) | Uuid),
            Self::Instant => matches!(ty, Date | Timestamp { .. }),
            Self::Time => *ty == Time,
            Self::Uuid => *ty == Uuid,
        }
    }
}

impl<'a> Literal<'a> {
    /// The literal for a value of a column of type `ty`.
    pub fn of(value: Datum<'a>, ty: &Type) -> Self {
        let nanos = |units| i128::from(units) * (NANOS_PER_DAY / i128::from(ty.units_per_day()));
        match (value, ty) {
            (Datum::Int(value), Type::Boolean) => Self::Boolean(value != 0),
            (Datum::Int(days), Type::Date) => Self::Date(days),
            (Datum::Int(units), Type::Time) => Self::Time(nanos(units)),
            (Datum::Int(units), &Type::Timestamp { zoned, .. }) => {
                Self::Timestamp { nanos: nanos(units), zoned }
            }
            (Datum::Int(value), _) => Self::Integer(value),
            // The float 0.1 becomes the double 0.1, and not 0.10000000149011612.
            (Datum::Float(wide), Type::Float) => {
                Self::Float(text::show(value, ty).parse().unwrap_or(wide))
            }
            (Datum::Float(value), _) => Self::Float(value),
            (Datum::Decimal(unscaled), &Type::Decimal { scale, .. }) => {
                Self::Decimal { unscaled, scale: scale as i8 }
            }
            (Datum::Decimal(unscaled), _) => Self::Decimal { unscaled, scale: 0 },
            (Datum::Bytes(bytes), Type::String) => Self::String(String::from_utf8_lossy(bytes)),
            (Datum::Bytes(bytes), _) => match bytes.try_into() {
                Ok(uuid) if *ty == Type::Uuid => Self::Uuid(uuid),
                _ => Self::Binary(bytes.into()),
            },
        }
    }

    /// The value of type `ty` that equals this literal, in the common cases that need no
    /// allocation. `None` proves nothing: [`Self::place`] handles every case.
    #[inline(always)]
    pub(super) fn as_datum(&self, ty: &Type) -> Option<Datum<'_>> {
        Some(match (self, ty) {
            (Self::Boolean(value), Type::Boolean) => Datum::Int((*value).into()),
            (Self::Integer(value), Type::Long) => Datum::Int(*value),
            (Self::Integer(value), Type::Int) | (Self::Date(value), Type::Date) => {
                Datum::Int(i32::try_from(*value).ok()?.into())
            }
            (Self::Integer(value), Type::Double) => Datum::Float(*value as f64),
            (Self::Float(value), Type::Double) => Datum::Float(*value),
            (Self::Float(value), Type::Float) if f64::from(*value as f32) == *value => {
                Datum::Float(*value)
            }
            (Self::Decimal { unscaled, scale }, Type::Decimal { scale: wanted, .. })
                if *scale == *wanted as i8 && unscaled.unsigned_abs() < 10u128.pow(38) =>
            {
                Datum::Decimal(*unscaled)
            }
            (Self::String(text), Type::String | Type::Binary | Type::Fixed(_)) => {
                Datum::Bytes(text.as_bytes())
            }
            (Self::Binary(bytes), Type::Binary | Type::Fixed(_)) => Datum::Bytes(bytes),
            (Self::Binary(bytes), Type::Uuid) if bytes.len() == 16 => Datum::Bytes(bytes),
            (Self::Uuid(bytes), Type::Uuid) => Datum::Bytes(bytes),
            _ => return None,
        })
    }

    /// Where the literal falls among the values of type `ty`. `None` if it is null, or cannot be
    /// compared with that type.
    pub(super) fn place(&self, ty: &Type) -> Option<Place> {
        if let Some(value) = self.as_datum(ty) {
            return Some(Place::At(value.to_value()));
        }
        match self {
            Self::String(text) => text::parse(text, ty),
            Self::Written(form, text) if form.suits(ty) => text::parse(text, ty),
            // A number of another type is converted through its decimal digits, which is exact.
            Self::Integer(_) | Self::Float(_) | Self::Decimal { .. } if Form::Number.suits(ty) => {
                text::parse(&self.to_string(), ty)
            }
            Self::Date(days) if Form::Instant.suits(ty) => {
                Some(Place::of_nanos(i128::from(*days) * NANOS_PER_DAY, ty))
            }
            Self::Timestamp { nanos, .. } if Form::Instant.suits(ty) => {
                Some(Place::of_nanos(*nanos, ty))
            }
            Self::Time(nanos) if Form::Time.suits(ty) => Some(Place::of_nanos(*nanos, ty)),
            _ => None,
        }
    }
}

/// The value alone, without quotes or the name of its type. Numbers are exact; times are cut to
/// microseconds, since they are shown only in error messages.
impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = |nanos: &i128| Datum::Int(nanos.div_euclid(1000) as i64);
        let (value, ty) = match self {
            Self::Null => return f.write_str("NULL"),
            Self::Boolean(value) => return value.fmt(f),
            Self::Integer(value) => return value.fmt(f),
            // Where two decimals are equally short and equally near, JSON's formatter takes the
            // even one, as Python's `repr` does. Rust's own formatter does not.
            Self::Float(value) => match serde_json::Number::from_f64(*value) {
                Some(number) => return number.fmt(f),
                None if value.is_nan() => return f.write_str("NaN"),
                None => return f.write_str(if *value < 0.0 { "-1e999" } else { "1e999" }),
            },
            Self::Decimal { unscaled, scale: scale @ 0..=38 } => {
                (Datum::Decimal(*unscaled), Type::Decimal { precision: 38, scale: *scale as u8 })
            }
            Self::Decimal { unscaled, scale } => {
                return write!(f, "{unscaled}e{}", -i32::from(*scale));
            }
            Self::String(text) | Self::Written(_, text) => return f.write_str(text),
            Self::Binary(bytes) => (Datum::Bytes(bytes), Type::Binary),
            Self::Uuid(bytes) => (Datum::Bytes(bytes), Type::Uuid),
            Self::Date(days) => (Datum::Int(*days), Type::Date),
            Self::Time(nanos) => (micros(nanos), Type::Time),
            Self::Timestamp { nanos, zoned } => {
                (micros(nanos), Type::Timestamp { zoned: *zoned, nanos: false })
            }
        };
        f.write_str(&text::show(value, &ty))
    }
}
