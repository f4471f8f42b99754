//! A writer's schema, with the field ids that Iceberg adds to it.

use std::collections::HashMap;

use arrow_schema::TimeUnit;
use serde_json::Value as Json;

use super::{Cursor, Fault};
use crate::types::{Datum, Type};
use crate::{Error, Result};

const MAX_DEPTH: usize = 100;
/// Named types can be used again and again, so a short schema can describe a huge one.
const MAX_TYPES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub enum AvroType {
    Null,
    Boolean,
    Int(Logical),
    Long(Logical),
    Float,
    Double,
    Bytes(Logical),
    String(Logical),
    Fixed(usize, Logical),
    Enum(Vec<String>),
    Record(Vec<AvroField>),
    Array(Box<AvroField>),
    /// The key, always a string, then the value.
    Map(Box<[AvroField; 2]>),
    Union(Vec<AvroType>),
}

#[derive(Clone, Debug)]
pub struct AvroField {
    pub name: String,
    pub id: Option<i32>,
    pub ty: AvroType,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    None,
    Date,
    Uuid,
    Decimal { precision: u8, scale: u8 },
    Time(TimeUnit),
    Timestamp { unit: TimeUnit, zoned: bool },
}

impl AvroType {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let json = serde_json::from_slice(json).map_err(|why| match why.to_string() {
            why if why.starts_with("recursion limit") => too_deep(),
            why => Error::corrupt(format!("its Avro schema is not JSON: {why}")),
        })?;
        Parser { named: HashMap::new(), budget: MAX_TYPES }.parse(&json, "", 0)
    }

    /// For a union of null and one other type, that type and the index of null.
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

    pub fn without_null(&self) -> &Self {
        self.optional().map_or(self, |(inner, _)| inner)
    }

    /// Follows a union to the branch that the next value has.
    #[inline(always)]
    pub fn branch(&self, cursor: &mut Cursor) -> Result<&Self, Fault> {
        match self {
            Self::Union(branches) => branches.get(cursor.long()? as usize).ok_or(Fault::Branch),
            plain => Ok(plain),
        }
    }

    /// Reads a primitive as a value of the Iceberg type `ty`, which may be `Unknown`. The Avro
    /// logical type gives the stored unit or scale, which need not be that of `ty`.
    #[inline(always)]
    pub fn datum<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        ty: &Type,
    ) -> Result<Option<Datum<'a>>, Fault> {
        let (bytes, logical) = match self.branch(cursor)? {
            Self::Null => return Ok(None),
            Self::Boolean => return Ok(Some(Datum::Int((cursor.array::<1>()? != [0]).into()))),
            // An int under a timestamp is a date from before the column's promotion.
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

fn bad(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("its Avro schema {why}"))
}

fn id(json: &Json, key: &str) -> Option<i32> {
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
    let small = |key| id(json, key).and_then(|n| u8::try_from(n).ok()).filter(|n| *n <= 38);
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

struct Parser {
    named: HashMap<String, AvroType>,
    budget: usize,
}

impl Parser {
    fn spend(&mut self, cost: usize, depth: usize) -> Result<()> {
        let over = || Error::unsupported("its Avro schema is past the limit of a million types");
        self.budget = self.budget.checked_sub(cost).ok_or_else(over)?;
        if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    /// Charges for a named type as if it were written out again.
    fn spend_on(&mut self, ty: &AvroType, depth: usize) -> Result<()> {
        let text: usize = match ty {
            AvroType::Enum(symbols) => symbols.iter().map(|symbol| 32 + symbol.len()).sum(),
            AvroType::Record(fields) => fields.iter().map(|field| field.name.len()).sum(),
            _ => 0,
        };
        self.spend(1 + text / 32, depth)?;
        ty.children().into_iter().try_for_each(|child| self.spend_on(child, depth + 1))
    }

    fn parse(&mut self, json: &Json, namespace: &str, depth: usize) -> Result<AvroType> {
        self.spend(1, depth)?;
        let name = match (json, &json["type"]) {
            (Json::Array(branches), _) => {
                let parsed = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
                let branches = parsed.collect::<Result<Vec<_>>>()?;
                return match branches.iter().any(|branch| matches!(branch, AvroType::Union(_))) {
                    true => Err(bad("has a union directly inside a union")),
                    false => Ok(AvroType::Union(branches)),
                };
            }
            (Json::String(name), _) | (_, Json::String(name)) => name.as_str(),
            (_, Json::Null) => return Err(bad("has a part with no type")),
            (_, inner) => return self.parse(inner, namespace, depth + 1),
        };
        let mut child = |name: &str, key: &str| -> Result<AvroField> {
            let ty = self.parse(&json[key], namespace, depth + 1)?;
            Ok(AvroField { name: name.into(), id: id(json, &format!("{name}-id")), ty })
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
                let key = AvroField { name: "key".into(), id: id(json, "key-id"), ty };
                AvroType::Map(Box::new([key, child("value", "values")?]))
            }
            "record" | "error" | "enum" | "fixed" => self.define(json, name, namespace, depth)?,
            _ => {
                let found = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name));
                let ty = found.cloned().ok_or_else(|| {
                    Error::unsupported(format!("its Avro type {name:?} is undefined or recursive"))
                })?;
                self.spend_on(&ty, depth)?;
                ty
            }
        })
    }

    fn define(&mut self, json: &Json, kind: &str, outer: &str, depth: usize) -> Result<AvroType> {
        let name = json["name"].as_str().unwrap_or("");
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(outer), name));
        let list = |key: &str| {
            json[key].as_array().ok_or_else(|| bad(format!("lacks the {key} of {name:?}")))
        };
        let ty = match kind {
            "fixed" => {
                let size = id(json, "size").and_then(|size| size.try_into().ok());
                AvroType::Fixed(
                    size.ok_or_else(|| bad("has a fixed type without a size"))?,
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
                    Ok(AvroField { name: name.unwrap_or("").into(), id: id(field, "field-id"), ty })
                };
                AvroType::Record(list("fields")?.iter().map(field).collect::<Result<_>>()?)
            }
        };
        self.spend_on(&ty, depth)?;
        self.named.insert(format!("{namespace}.{name}"), ty.clone());
        self.named.entry(name.into()).or_insert_with(|| ty.clone());
        Ok(ty)
    }
}
