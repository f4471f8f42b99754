//! Parses values from text without rounding them, and formats them for people and folder names.

use chrono::{DateTime, NaiveDate, NaiveTime};

use super::{Datum, Kind, Type, Value};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The length of a day in nanoseconds.
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// Where a literal falls among the values of a type, which may not be able to hold it exactly.
///
/// For `int`, `2` is `At(2)`, `2.5` is `After(2)` and `1e10` is `AboveAll`.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// Exactly this value.
    At(Value),
    /// Strictly between this value and the next higher one.
    After(Value),
    /// Lower than every value of the type.
    BelowAll,
    /// Higher than every value of the type.
    AboveAll,
}

/// Parses text as a value of `ty`, with binary values in hexadecimal. Returns `None` if the text
/// does not have the form of that type.
pub fn parse(text: &str, ty: &Type) -> Option<Place> {
    let at = |value| Some(Place::At(value));
    let trimmed = text.trim();
    let (floor, exact) = match ty {
        Type::String => return at(Value::Bytes(text.into())),
        Type::Uuid => return at(Value::Bytes(uuid::Uuid::parse_str(trimmed).ok()?.into())),
        Type::Binary | Type::Fixed(_) => return at(Value::Bytes(from_hex(trimmed)?)),
        Type::Float => return at(Value::Float(trimmed.parse::<f32>().ok()?.into())),
        Type::Double => return at(Value::Float(trimmed.parse().ok()?)),
        Type::Boolean => (trimmed.to_ascii_lowercase().parse::<bool>().ok()?.into(), true),
        Type::Int | Type::Long => scaled(trimmed, 0)?,
        Type::Decimal { scale, .. } => scaled(trimmed, *scale)?,
        Type::Date | Type::Timestamp { .. } | Type::Time => {
            let nanos = if *ty == Type::Time { time_of_day(trimmed)? } else { instant(trimmed)? };
            return Some(Place::of_nanos(nanos, ty));
        }
        _ => return None,
    };
    Some(Place::of_floor(floor, exact, ty))
}

impl Place {
    /// The place, in a date, time or timestamp type, of a count of nanoseconds since its zero.
    pub fn of_nanos(nanos: i128, ty: &Type) -> Self {
        let unit = NANOS_PER_DAY / i128::from(ty.units_per_day());
        Self::of_floor(nanos.div_euclid(unit), nanos % unit == 0, ty)
    }

    /// The place of a number that is `floor` in the type's units, or a little more if not `exact`.
    fn of_floor(floor: i128, exact: bool, ty: &Type) -> Self {
        let (lowest, highest) = match ty {
            Type::Int | Type::Date => (i32::MIN.into(), i32::MAX.into()),
            Type::Decimal { .. } => (1 - 10i128.pow(38), 10i128.pow(38) - 1),
            _ => (i64::MIN.into(), i64::MAX.into()),
        };
        let value = match ty.kind() {
            _ if floor < lowest => return Self::BelowAll,
            _ if floor > highest => return Self::AboveAll,
            Some(Kind::Decimal) => Value::Decimal(floor),
            _ => Value::Int(floor as i64),
        };
        if exact { Self::At(value) } else { Self::After(value) }
    }
}

/// Parses a number and multiplies it by ten to the power `scale`. Returns the result, rounded down
/// and saturated, and whether no fraction was lost.
fn scaled(text: &str, scale: u8) -> Option<(i128, bool)> {
    let negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let mut before_point =
        whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale);
    let (mut magnitude, mut exact) = (0i128, true);
    for digit in digits() {
        if before_point > 0 {
            magnitude = magnitude.saturating_mul(10).saturating_add((digit - b'0').into());
            before_point -= 1;
        } else {
            exact &= digit == b'0';
        }
    }
    for _ in 0..before_point.min(40) {
        magnitude = magnitude.saturating_mul(10);
    }
    Some((if negative { -magnitude - i128::from(!exact) } else { magnitude }, exact))
}

fn digits(text: &str, most: usize) -> Option<u32> {
    let plain = text.len() <= most && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| plain)
}

/// Parses a date, with an optional time and UTC offset, into nanoseconds since 1970.
fn instant(text: &str) -> Option<i128> {
    let (date, rest) = text.split_once([' ', 'T', 't']).unwrap_or((text, ""));
    // Require four digits: `24-03-05` would be read as the year 24, which nobody means.
    date.trim_start_matches(['-', '+']).find('-').filter(|year_digits| *year_digits >= 4)?;
    let days = i128::from(NaiveDate::parse_from_str(date, "%Y-%m-%d").ok()?.to_epoch_days());
    let rest = rest.trim();
    let (time, zone) =
        rest.split_at(rest.find(['+', '-', 'Z', 'z', 'U', ' ']).unwrap_or(rest.len()));
    let nanos = if rest.is_empty() { 0 } else { time_of_day(time)? };
    Some(days * NANOS_PER_DAY + nanos - offset(zone.trim())?)
}

fn offset(zone: &str) -> Option<i128> {
    if matches!(zone, "" | "Z" | "z" | "UTC") {
        return Some(0);
    }
    let size = zone.strip_prefix(['+', '-'])?;
    let nanos = match size.split_at_checked(2) {
        _ if size.contains(':') => time_of_day(size)?,
        Some((hours, minutes)) if minutes.len() == 2 => time_of_day(&format!("{hours}:{minutes}"))?,
        _ => time_of_day(&format!("{size}:00"))?,
    };
    Some(if zone.starts_with('-') { -nanos } else { nanos })
}

fn time_of_day(text: &str) -> Option<i128> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, rest) = rest.split_once(':').unwrap_or((rest, "0"));
    let (seconds, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let nanos = digits(fraction, 9)? * 10u32.pow(9 - fraction.len() as u32);
    let (hours, minutes, seconds) = (digits(hours, 2)?, digits(minutes, 2)?, digits(seconds, 2)?);
    let whole = i128::from((hours * 60 + minutes) * 60 + seconds);
    (hours < 24 && minutes < 60 && seconds < 60)
        .then(|| whole * NANOS_PER_SECOND + i128::from(nanos))
}

/// Decodes pairs of hexadecimal digits. Returns `None` for any other text.
pub fn from_hex(text: &str) -> Option<Vec<u8>> {
    let nibble = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((nibble(&pair[0])? * 16 + nibble(pair.get(1)?)?) as u8);
    text.as_bytes().chunks(2).map(byte).collect()
}

/// Formats a value as text that [`parse`] reads back.
pub fn show(value: Datum, ty: &Type) -> String {
    let shown = match (value, ty) {
        (Datum::Int(value), Type::Boolean) => Some((value != 0).to_string()),
        (Datum::Int(days), Type::Date) => {
            i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).map(|day| day.to_string())
        }
        (Datum::Int(micros), Type::Time) => {
            let (seconds, nanos) = (micros / 1_000_000, micros % 1_000_000 * 1000);
            NaiveTime::from_num_seconds_from_midnight_opt(seconds as u32, nanos as u32)
                .map(|time| time.to_string())
        }
        (Datum::Int(units), Type::Timestamp { zoned, nanos }) => {
            let at = match nanos {
                true => Some(DateTime::from_timestamp_nanos(units)),
                false => DateTime::from_timestamp_micros(units),
            };
            at.map(|at| format!("{:?}{}", at.naive_utc(), if *zoned { "+00:00" } else { "" }))
        }
        (Datum::Float(value), Type::Float) => Some(format!("{:?}", value as f32)),
        (Datum::Decimal(value), Type::Decimal { scale: scale @ 1.., .. }) => {
            let (sign, unit) = (if value < 0 { "-" } else { "" }, 10u128.pow((*scale).into()));
            let (size, width) = (value.unsigned_abs(), usize::from(*scale));
            Some(format!("{sign}{}.{:0width$}", size / unit, size % unit))
        }
        (Datum::Bytes(bytes), Type::String) => Some(String::from_utf8_lossy(bytes).into()),
        (Datum::Bytes(bytes), Type::Uuid) => uuid::Uuid::from_slice(bytes).ok().map(String::from),
        _ => None,
    };
    shown.unwrap_or_else(|| match value {
        Datum::Int(value) => value.to_string(),
        Datum::Float(value) => format!("{value:?}"),
        Datum::Decimal(value) => value.to_string(),
        Datum::Bytes(bytes) => bytes.iter().map(|byte| format!("{byte:02X}")).collect(),
    })
}
