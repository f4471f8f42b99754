//! Parses a writer's Avro schema, with the field ids that Iceberg adds to it.

use std::collections::HashMap;

use arrow_schema::TimeUnit;
use serde_json::Value as Json;

use super::{Cursor, Fault};
use crate::types::{Datum, Type};
use crate::{Error, Result};

const MAX_DEPTH: usize = 100;
/// A named type can be used many times, so a short schema can expand to a huge one. This limits it.
const MAX_TYPES: usize = 1_000_000;

/// An Avro type, in which references to named types are replaced by their definitions.
#[derive(Clone, Debug)]
pub enum AvroType {
    /// No value. It takes no bytes.
    Null,
    /// One byte, 0 or 1.
    Boolean,
    /// A 32-bit integer, as a zigzag varint.
    Int(Logical),
    /// A 64-bit integer, as a zigzag varint.
    Long(Logical),
    /// Four bytes, little-endian.
    Float,
    /// Eight bytes, little-endian.
    Double,
    /// A length, followed by that many bytes.
    Bytes(Logical),
    /// A length, followed by that many bytes of UTF-8.
    String(Logical),
    /// Exactly this many bytes.
    Fixed(usize, Logical),
    /// The index of one of these symbols.
    Enum(Vec<String>),
    /// The values of these fields, one after the other.
    Record(Vec<AvroField>),
    /// Blocks of items, which this field describes.
    Array(Box<AvroField>),
    /// Blocks of pairs. The fields describe the key, which is always a string, and the value.
    Map(Box<[AvroField; 2]>),
    /// The index of one of these branches, followed by a value of that type.
    Union(Vec<AvroType>),
}

/// A field of a record, or the element, key or value of an array or map.
#[derive(Clone, Debug)]
pub struct AvroField {
    /// The original name, if the writer had to escape it for Avro and recorded it, else the Avro
    /// name.
    pub name: String,
    /// The Iceberg field id, if the writer recorded one.
    pub id: Option<i32>,
    /// The type, including any union with null.
    pub ty: AvroType,
}

/// An Avro logical type, which says what a stored number or byte string means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    /// No logical type, or one that is unknown or invalid.
    None,
    /// Days since 1970-01-01.
    Date,
    /// A UUID, as 16 bytes or as text.
    Uuid,
    /// An unscaled integer in big-endian two's complement.
    Decimal {
        /// The total number of digits.
        precision: u8,
        /// The number of digits after the point.
        scale: u8,
    },
    /// The time since midnight, in this unit.
    Time(TimeUnit),
    /// The time since 1970-01-01 00:00.
    Timestamp {
        /// The unit of the stored number.
        unit: TimeUnit,
        /// Whether it is an instant in UTC, not a local date and time.
        zoned: bool,
    },
}

impl AvroType {
    /// Parses a schema's JSON. It refuses recursive types, and schemas that are too deep or large.
    pub fn parse(json: &[u8]) -> Result<Self> {
        let json = serde_json::from_slice(json).map_err(|why| match why.to_string() {
            why if why.starts_with("recursion limit") => too_deep(),
            why => Error::corrupt(format!("its Avro schema is not JSON: {why}")),
        })?;
        Parser { named: HashMap::new(), budget: MAX_TYPES }.parse(&json, "", 0)
    }

    /// For a union of null and one other type, returns that type and the index of the null branch.
    pub fn optional(&self) -> Option<(&Self, i64)> {
        match self {
            Self::Union(branches) => match &branches[..] {
                [Self::Null, other] => Some((other, 0)),
                [other, Self::Null] => Some((other, 1)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Returns the non-null type of an optional type, and any other type unchanged.
    pub fn without_null(&self) -> &Self {
        self.optional().map_or(self, |(inner, _)| inner)
    }

    /// For a union, reads the branch index and returns that branch. Any other type is returned as
    /// is.
    #[inline(always)]
    pub fn branch(&self, cursor: &mut Cursor) -> Result<&Self, Fault> {
        match self {
            Self::Union(branches) => branches.get(cursor.long()? as usize).ok_or(Fault::Branch),
            plain => Ok(plain),
        }
    }

    /// Reads a primitive as a value of the Iceberg type `ty`, which may be `Unknown`. Null is
    /// `None`.
    ///
    /// If the Avro logical type has another unit or scale than `ty`, the value is converted.
    #[inline(always)]
    pub fn datum<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        ty: &Type,
    ) -> Result<Option<Datum<'a>>, Fault> {
        let (bytes, logical) = match self.branch(cursor)? {
            Self::Null => return Ok(None),
            Self::Boolean => return Ok(Some(Datum::Int((cursor.array::<1>()? != [0]).into()))),
            // If `ty` is a timestamp, this is a date from before the column was promoted.
            Self::Int(Logical::None | Logical::Date) | Self::Long(Logical::Date) => {
                return Ok(Some(Datum::Int(cursor.long()?.saturating_mul(ty.units_per_day()))));
            }
            Self::Int(Logical::Time(unit) | Logical::Timestamp { unit, .. })
            | Self::Long(Logical::Time(unit) | Logical::Timestamp { unit, .. }) => {
                return Ok(Some(Datum::Int(in_unit_of(ty, cursor.long()?, *unit)?)));
            }
            Self::Int(_) | Self::Long(_) | Self::Enum(_) => {
                return Ok(Some(Datum::Int(cursor.long()?)));
            }
            Self::Float => {
                return Ok(Some(Datum::Float(f32::from_le_bytes(cursor.array()?).into())));
            }
            Self::Double => return Ok(Some(Datum::Float(f64::from_le_bytes(cursor.array()?)))),
            Self::Bytes(logical) | Self::String(logical) => (cursor.bytes()?, logical),
            Self::Fixed(size, logical) => (cursor.take(*size)?, logical),
            _ => return Err(Fault::Value),
        };
        match ty {
            Type::Decimal { scale, .. } => match (Datum::from_bound(bytes, ty), logical) {
                (Some(Datum::Decimal(value)), Logical::Decimal { scale: stored, .. }) => {
                    Ok(Some(Datum::Decimal(rescaled(value, *stored, *scale)?)))
                }
                (value, _) => value.map(Some).ok_or(Fault::Value),
            },
            _ => Ok(Some(Datum::Bytes(bytes))),
        }
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Record(fields) => fields.iter().map(|field| &field.ty).collect(),
            Self::Array(element) => vec![&element.ty],
            Self::Map(pair) => vec![&pair[1].ty],
            Self::Union(branches) => branches.iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// Converts a time or timestamp to the unit of `ty`, rounding down as reading a data file does.
#[inline(never)]
fn in_unit_of(ty: &Type, value: i64, unit: TimeUnit) -> Result<i64, Fault> {
    let stored_per_day: i64 = match unit {
        TimeUnit::Second => 86_400,
        TimeUnit::Millisecond => 86_400_000,
        TimeUnit::Microsecond => 86_400_000_000,
        TimeUnit::Nanosecond => 86_400_000_000_000,
    };
    let wanted_per_day = ty.units_per_day();
    if wanted_per_day == stored_per_day
        || !matches!(ty, Type::Date | Type::Time | Type::Timestamp { .. })
    {
        Ok(value)
    } else if wanted_per_day > stored_per_day {
        value.checked_mul(wanted_per_day / stored_per_day).ok_or(Fault::Value)
    } else {
        Ok(value.div_euclid(stored_per_day / wanted_per_day))
    }
}

/// Converts a decimal's unscaled value to another scale. It fails rather than lose a digit.
fn rescaled(value: i128, from: u8, to: u8) -> Result<i128, Fault> {
    let factor = 10i128.checked_pow(from.abs_diff(to).into()).ok_or(Fault::Value)?;
    match to >= from {
        true => value.checked_mul(factor),
        false => (value % factor == 0).then(|| value / factor),
    }
    .ok_or(Fault::Value)
}

fn too_deep() -> Error {
    Error::unsupported("its Avro schema nests too deep: the limit is 100 types, or 128 JSON levels")
}

fn bad_schema(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("its Avro schema {why}"))
}

fn integer(json: &Json, key: &str) -> Option<i32> {
    let value = json.get(key)?;
    value.as_i64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok()
}

fn logical(json: &Json) -> Logical {
    use TimeUnit::*;
    let name = json["logicalType"].as_str().unwrap_or("");
    let unit = match name.rsplit('-').next() {
        Some("millis") => Millisecond,
        Some("nanos") => Nanosecond,
        _ => Microsecond,
    };
    let small = |key| integer(json, key).and_then(|n| u8::try_from(n).ok()).filter(|n| *n <= 38);
    match name.rsplit_once('-').map_or(name, |(family, _)| family) {
        "date" => Logical::Date,
        "uuid" => Logical::Uuid,
        "decimal" => small("precision").filter(|p| *p > 0).map_or(Logical::None, |precision| {
            Logical::Decimal { precision, scale: small("scale").unwrap_or(0) }
        }),
        "time" => Logical::Time(unit),
        "timestamp" => Logical::Timestamp { unit, zoned: json["adjust-to-utc"] != false },
        "local-timestamp" => Logical::Timestamp { unit, zoned: false },
        _ => Logical::None,
    }
}

/// The state of parsing one schema.
struct Parser {
    named: HashMap<String, AvroType>,
    /// How many more types the schema may expand to.
    budget: usize,
}

impl Parser {
    fn charge(&mut self, cost: usize, depth: usize) -> Result<()> {
        let over = || Error::unsupported("its Avro schema is past the limit of a million types");
        self.budget = self.budget.checked_sub(cost).ok_or_else(over)?;
        if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    /// Charges the budget for a use of a named type, as if it were written out again.
    fn charge_for(&mut self, ty: &AvroType, depth: usize) -> Result<()> {
        let text: usize = match ty {
            AvroType::Enum(symbols) => symbols.iter().map(|symbol| 32 + symbol.len()).sum(),
            AvroType::Record(fields) => fields.iter().map(|field| field.name.len()).sum(),
            _ => 0,
        };
        self.charge(1 + text / 32, depth)?;
        ty.children().into_iter().try_for_each(|child| self.charge_for(child, depth + 1))
    }

    fn parse(&mut self, json: &Json, namespace: &str, depth: usize) -> Result<AvroType> {
        self.charge(1, depth)?;
        let name = match (json, &json["type"]) {
            (Json::Array(branches), _) => {
                let parsed = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
                let branches = parsed.collect::<Result<Vec<_>>>()?;
                return match branches.iter().any(|branch| matches!(branch, AvroType::Union(_))) {
                    true => Err(bad_schema("has a union directly inside a union")),
                    false => Ok(AvroType::Union(branches)),
                };
            }
            (Json::String(name), _) | (_, Json::String(name)) => name.as_str(),
            (_, Json::Null) => return Err(bad_schema("has a part with no type")),
            (_, inner) => return self.parse(inner, namespace, depth + 1),
        };
        let mut child = |name: &str, key: &str| -> Result<AvroField> {
            let ty = self.parse(&json[key], namespace, depth + 1)?;
            Ok(AvroField { name: name.into(), id: integer(json, &format!("{name}-id")), ty })
        };
        Ok(match name {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" => AvroType::Int(logical(json)),
            "long" => AvroType::Long(logical(json)),
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "bytes" => AvroType::Bytes(logical(json)),
            "string" => AvroType::String(logical(json)),
            "array" => AvroType::Array(Box::new(child("element", "items")?)),
            "map" => {
                let ty = AvroType::String(Logical::None);
                let key = AvroField { name: "key".into(), id: integer(json, "key-id"), ty };
                AvroType::Map(Box::new([key, child("value", "values")?]))
            }
            "record" | "error" | "enum" | "fixed" => self.define(json, name, namespace, depth)?,
            _ => {
                let found = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name));
                let ty = found.cloned().ok_or_else(|| {
                    Error::unsupported(format!("its Avro type {name:?} is undefined or recursive"))
                })?;
                self.charge_for(&ty, depth)?;
                ty
            }
        })
    }

    fn define(&mut self, json: &Json, kind: &str, outer: &str, depth: usize) -> Result<AvroType> {
        let name = json["name"].as_str().unwrap_or("");
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(outer), name));
        let list = |key: &str| {
            json[key].as_array().ok_or_else(|| bad_schema(format!("lacks the {key} of {name:?}")))
        };
        let ty = match kind {
            "fixed" => {
                let size = integer(json, "size").and_then(|size| size.try_into().ok());
                AvroType::Fixed(
                    size.ok_or_else(|| bad_schema("has a fixed type without a size"))?,
                    logical(json),
                )
            }
            "enum" => {
                let symbols =
                    list("symbols")?.iter().map(|symbol| symbol.as_str().unwrap_or("").into());
                AvroType::Enum(symbols.collect())
            }
            _ => {
                let field = |field: &Json| {
                    let name = field["iceberg-field-name"].as_str().or(field["name"].as_str());
                    let ty = self.parse(&field["type"], namespace, depth + 1)?;
                    Ok(AvroField {
                        name: name.unwrap_or("").into(),
                        id: integer(field, "field-id"),
                        ty,
                    })
                };
                AvroType::Record(list("fields")?.iter().map(field).collect::<Result<_>>()?)
            }
        };
        self.charge_for(&ty, depth)?;
        self.named.insert(format!("{namespace}.{name}"), ty.clone());
        self.named.entry(name.into()).or_insert_with(|| ty.clone());
        Ok(ty)
    }
}
