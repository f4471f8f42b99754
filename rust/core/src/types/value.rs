//! Single values, and the spec's binary form for lower and upper bounds.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::{Kind, Type};

/// A borrowed value of any ordered type, held as its [`Kind`]. Floats compare as in IEEE 754.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    /// A boolean (0 or 1), an integer, or a date, time or timestamp in its type's unit.
    Int(i64),
    /// A double, or a float widened to one.
    Float(f64),
    /// The unscaled value of a decimal.
    Decimal(i128),
    /// A string in UTF-8, a UUID or a binary value.
    Bytes(&'a [u8]),
}

/// An owned [`Datum`]. Equality is that of partition values: floats are compared by their bits,
/// except that all NaNs are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    /// The owned form of [`Datum::Int`].
    Int(i64),
    /// The owned form of [`Datum::Float`].
    Float(#[serde(with = "float_bits")] f64),
    /// The owned form of [`Datum::Decimal`].
    Decimal(i128),
    /// The owned form of [`Datum::Bytes`].
    Bytes(Vec<u8>),
}

impl PartialOrd for Datum<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.partial_cmp(b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Decimal(a), Self::Decimal(b)) => a.partial_cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.partial_cmp(b),
            _ => None,
        }
    }
}

impl<'a> Datum<'a> {
    /// Whether this is a float that is NaN. It is false for every other kind.
    #[inline(always)]
    pub fn is_nan(self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// Returns the kind that corresponds to this variant.
    pub fn kind(self) -> Kind {
        match self {
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Decimal(_) => Kind::Decimal,
            Self::Bytes(_) => Kind::Bytes,
        }
    }

    /// Orders values of one kind, with -0.0 below +0.0 as bounds require.
    pub fn total_cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            _ => self.partial_cmp(other).unwrap_or(Ordering::Equal),
        }
    }

    /// Makes an owned value, copying any bytes.
    pub fn to_value(self) -> Value {
        match self {
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Bytes(value) => Value::Bytes(value.to_vec()),
        }
    }

    /// Decodes a lower or upper bound, which may have been written before the column was promoted
    /// to `ty`. Returns `None` if the bytes cannot be a value of that type.
    #[inline]
    pub fn from_bound(bytes: &'a [u8], ty: &Type) -> Option<Self> {
        let four = || bytes.try_into().ok();
        let eight = || bytes.try_into().ok();
        Some(match ty {
            Type::Boolean => Self::Int(i64::from(*bytes.first()? != 0)),
            Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. } => {
                Self::Int(match eight() {
                    Some(long) => i64::from_le_bytes(long),
                    None if *ty == Type::Time => return None,
                    None => {
                        i64::from(i32::from_le_bytes(four()?)).checked_mul(ty.units_per_day())?
                    }
                })
            }
            Type::Float | Type::Double => Self::Float(match eight() {
                Some(double) => f64::from_le_bytes(double),
                None => f32::from_le_bytes(four()?).into(),
            }),
            Type::Decimal { .. } => Self::Decimal(unscaled(bytes)?),
            Type::String | Type::Uuid | Type::Fixed(_) | Type::Binary => Self::Bytes(bytes),
            _ => return None,
        })
    }

    /// Encodes the value in the spec's binary form for bounds.
    pub fn to_bound(self, ty: &Type) -> Vec<u8> {
        self.with_bound(ty, <[u8]>::to_vec)
    }

    /// Passes the bytes of [`Self::to_bound`] to `take`, without allocating.
    #[inline(always)]
    pub fn with_bound<R>(self, ty: &Type, take: impl FnOnce(&[u8]) -> R) -> R {
        match (self, ty) {
            (Self::Int(value), Type::Boolean) => take(&[u8::from(value != 0)]),
            (Self::Int(value), Type::Int | Type::Date) => take(&(value as i32).to_le_bytes()),
            (Self::Int(value), _) => take(&value.to_le_bytes()),
            (Self::Float(value), Type::Float) => take(&(value as f32).to_le_bytes()),
            (Self::Float(value), _) => take(&value.to_le_bytes()),
            (Self::Decimal(value), _) => {
                let sign_bits =
                    if value < 0 { value.leading_ones() } else { value.leading_zeros() };
                take(&value.to_be_bytes()[(sign_bits as usize - 1) / 8..])
            }
            (Self::Bytes(value), _) => take(value),
        }
    }

    /// Appends a value, or null, to a hash key. Two values of one kind append the same bytes
    /// exactly when they are equal as partition values.
    pub fn write_key(this: Option<Self>, key: &mut Vec<u8>) {
        key.push(this.is_some().into());
        match this {
            None => {}
            Some(Self::Int(value)) => key.extend(value.to_le_bytes()),
            Some(Self::Float(value)) => key.extend(canonical_bits(value).to_le_bytes()),
            Some(Self::Decimal(value)) => key.extend(value.to_le_bytes()),
            Some(Self::Bytes(value)) => {
                key.extend(value.len().to_le_bytes());
                key.extend_from_slice(value);
            }
        }
    }
}

impl Value {
    /// Borrows the value, without copying it.
    #[inline(always)]
    pub fn datum(&self) -> Datum<'_> {
        match self {
            Self::Int(value) => Datum::Int(*value),
            Self::Float(value) => Datum::Float(*value),
            Self::Decimal(value) => Datum::Decimal(*value),
            Self::Bytes(value) => Datum::Bytes(value),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => canonical_bits(*a) == canonical_bits(*b),
            _ => self.datum() == other.datum(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Int(value) => value.hash(state),
            Self::Float(value) => canonical_bits(*value).hash(state),
            Self::Decimal(value) => value.hash(state),
            Self::Bytes(value) => value.hash(state),
        }
    }
}

fn canonical_bits(value: f64) -> u64 {
    if value.is_nan() { f64::NAN } else { value }.to_bits()
}

/// Decodes a decimal's big-endian two's complement. Returns `None` if it is empty or too long.
fn unscaled(bytes: &[u8]) -> Option<i128> {
    let fill = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
    let (padding, digits) = bytes.split_at(bytes.len().saturating_sub(16));
    let mut wide = [fill; 16];
    wide[16 - digits.len()..].copy_from_slice(digits);
    padding.iter().all(|byte| *byte == fill).then(|| i128::from_be_bytes(wide))
}

/// The fewest bytes that hold every decimal of this precision.
pub fn decimal_size(precision: u8) -> usize {
    let largest = 10u128.pow(precision.into()) - 1;
    (129 - largest.leading_zeros() as usize).div_ceil(8)
}

/// Serializes a float as its bits, because JSON has no NaN.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}
