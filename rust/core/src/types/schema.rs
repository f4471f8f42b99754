//! Types, fields and schemas, read from the table spec's JSON.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use ahash::HashMap;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Error, Result};

/// A data type of the Iceberg spec.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// True or false.
    Boolean,
    /// A signed 32-bit integer.
    Int,
    /// A signed 64-bit integer.
    Long,
    /// A 32-bit IEEE 754 number.
    Float,
    /// A 64-bit IEEE 754 number.
    Double,
    /// A fixed-point number, held as its unscaled integer.
    Decimal {
        /// The total number of digits, from 1 to 38.
        precision: u8,
        /// The number of digits after the point.
        scale: u8,
    },
    /// Days since 1970-01-01.
    Date,
    /// Microseconds since midnight.
    Time,
    /// Microseconds or nanoseconds since 1970-01-01 00:00.
    Timestamp {
        /// Whether it is an instant in UTC (`timestamptz`), not a local date and time.
        zoned: bool,
        /// Whether the unit is nanoseconds.
        nanos: bool,
    },
    /// UTF-8 text.
    String,
    /// A UUID, held as 16 bytes.
    Uuid,
    /// Exactly this many bytes.
    Fixed(i32),
    /// Any number of bytes.
    Binary,
    /// The type of a column that is always null, and is not stored in data files.
    Unknown,
    /// Semi-structured data in Parquet's variant encoding.
    Variant,
    /// A geometry, or a geography if it has an edge algorithm.
    Spatial {
        /// The coordinate reference system, such as `OGC:CRS84`.
        crs: String,
        /// A geography's algorithm for interpolating edges, such as `spherical`.
        edges: Option<String>,
    },
    /// A record of named fields.
    Struct(Vec<Field>),
    /// A list, with the field that describes its elements.
    List(Box<Field>),
    /// A map, with the fields that describe its keys and its values, in that order.
    Map(Box<[Field; 2]>),
}

/// How the values of a type are held and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Booleans, integers, dates, times and timestamps, as an `i64`.
    Int,
    /// Floats and doubles, as an `f64`.
    Float,
    /// Decimals, as an unscaled `i128`.
    Decimal,
    /// Strings, UUIDs and binary values, compared byte by byte.
    Bytes,
}

/// A column, a field of a struct, or the element, key or value of a list or map.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Field {
    /// The field id, which stays the same when the field is renamed or moved.
    pub id: i32,
    /// The name within its parent, without any dotted prefix.
    pub name: String,
    /// Whether null is forbidden.
    #[serde(default)]
    pub required: bool,
    /// The type of its values.
    #[serde(rename = "type")]
    pub ty: Type,
    /// The value in rows that were written before the field was added, in the spec's JSON form.
    pub initial_default: Option<Json>,
    /// The value that is written when new data lacks the field, in the spec's JSON form.
    pub write_default: Option<Json>,
    /// Whether to read it in the Arrow type nearest to how it is stored: a dictionary for strings,
    /// and 64 bits for decimals of 10 to 18 digits. This applies only to top-level columns.
    #[serde(skip)]
    pub compact: bool,
}

/// One version of a table's columns.
#[derive(Clone, Debug, Deserialize)]
pub struct Schema {
    /// The id by which the table's metadata and snapshots refer to the schema.
    #[serde(rename = "schema-id", default)]
    pub id: i32,
    /// The top-level columns, in order.
    pub fields: Vec<Field>,
    /// Maps the id of each column, at any depth of structs, to the index of its top-level field.
    #[serde(skip)]
    pub(super) top_level: OnceLock<HashMap<i32, usize>>,
}

impl Schema {
    /// Creates a schema. It does not check that ids or names are unique.
    pub fn new(id: i32, fields: Vec<Field>) -> Self {
        Self { id, fields, top_level: OnceLock::new() }
    }

    /// The fields at every depth, in no particular order.
    pub fn all_fields(&self) -> impl Iterator<Item = &Field> {
        let mut unseen = Vec::from_iter(&self.fields);
        std::iter::from_fn(move || unseen.pop().inspect(|field| unseen.extend(field.ty.children())))
    }
}

impl Field {
    /// Creates a field without default values.
    pub fn new(id: i32, name: &str, required: bool, ty: Type) -> Self {
        let (initial_default, write_default) = (None, None);
        Self { id, name: name.into(), required, ty, initial_default, write_default, compact: false }
    }
}

impl Type {
    /// Returns how values of this type are held, or `None` if they have no order.
    pub fn kind(&self) -> Option<Kind> {
        use Type::*;
        match self {
            Boolean | Int | Long | Date | Time | Timestamp { .. } => Some(Kind::Int),
            Float | Double => Some(Kind::Float),
            Decimal { .. } => Some(Kind::Decimal),
            String | Uuid | Fixed(_) | Binary => Some(Kind::Bytes),
            Unknown | Variant | Spatial { .. } | Struct(_) | List(_) | Map(_) => None,
        }
    }

    /// Whether this is `float` or `double`, the types that have NaN.
    pub fn is_float(&self) -> bool {
        self.kind() == Some(Kind::Float)
    }

    /// Whether this type equals `new` or can be promoted to it, leaving aside any nested fields.
    pub fn can_be_read_as(&self, new: &Self) -> bool {
        use Type::*;
        match (self, new) {
            (Unknown, _) | (Int, Long) | (Float, Double) => true,
            (Date, Timestamp { zoned, .. }) => !zoned,
            (Decimal { precision, scale }, Decimal { precision: more, scale: same }) => {
                precision <= more && scale == same
            }
            (Struct(_), Struct(_)) | (List(_), List(_)) | (Map(_), Map(_)) => true,
            _ => self == new,
        }
    }

    /// Returns the fields of a struct, the element of a list, or the key and value of a map.
    pub fn children(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(pair) => pair.as_slice(),
            _ => &[],
        }
    }

    /// How many units of a time or timestamp make a day. It is 1 for dates and all other types.
    pub fn units_per_day(&self) -> i64 {
        match self {
            Self::Timestamp { nanos: true, .. } => 86_400_000_000_000,
            Self::Timestamp { nanos: false, .. } | Self::Time => 86_400_000_000,
            _ => 1,
        }
    }

    /// Parses a type that has parameters, such as `decimal(9, 2)` or `fixed[16]`.
    fn with_arguments(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once(['(', '['])?;
        let inner = rest.strip_suffix([')', ']'])?.trim();
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "fixed" => Self::Fixed(inner.parse().ok().filter(|size| *size > 0)?),
            "decimal" => {
                let (precision, scale) = inner.split_once(',')?;
                let precision = precision.trim().parse().ok().filter(|p| (1..=38).contains(p))?;
                Self::Decimal { precision, scale: scale.trim().parse().ok().filter(|s| *s <= 38)? }
            }
            "geometry" => Self::spatial(inner, None),
            "geography" => {
                let (crs, edges) = inner.rsplit_once(',').unwrap_or((inner, "spherical"));
                Self::spatial(crs, Some(edges))
            }
            _ => return None,
        })
    }

    fn spatial(crs: &str, edges: Option<&str>) -> Self {
        let bare = |text: &str| text.trim().trim_matches(['\'', '"']).to_string();
        Self::Spatial { crs: bare(crs), edges: edges.map(|edges| bare(edges).to_lowercase()) }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" => Self::Timestamp { zoned: false, nanos: false },
            "timestamptz" => Self::Timestamp { zoned: true, nanos: false },
            "timestamp_ns" => Self::Timestamp { zoned: false, nanos: true },
            "timestamptz_ns" => Self::Timestamp { zoned: true, nanos: true },
            "string" => Self::String,
            "uuid" => Self::Uuid,
            "binary" => Self::Binary,
            "unknown" => Self::Unknown,
            "variant" => Self::Variant,
            "geometry" => Self::spatial("OGC:CRS84", None),
            "geography" => Self::spatial("OGC:CRS84", Some("spherical")),
            _ => Self::with_arguments(text)
                .ok_or_else(|| Error::unsupported(format!("unknown type {text:?}")))?,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Timestamp { zoned, nanos } => {
                let (zone, unit) =
                    (if *zoned { "tz" } else { "" }, if *nanos { "_ns" } else { "" });
                write!(f, "timestamp{zone}{unit}")
            }
            Self::Fixed(size) => write!(f, "fixed[{size}]"),
            Self::Spatial { edges: None, .. } => f.write_str("geometry"),
            Self::Spatial { .. } => f.write_str("geography"),
            Self::Struct(_) => f.write_str("struct"),
            Self::List(_) => f.write_str("list"),
            Self::Map(_) => f.write_str("map"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "kebab-case")]
enum Nested {
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Type,
        #[serde(default)]
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Type,
        value_id: i32,
        value: Type,
        #[serde(default)]
        value_required: bool,
    },
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error as _;
        let nested = match Json::deserialize(deserializer)? {
            Json::String(text) => return text.parse().map_err(D::Error::custom),
            other => Nested::deserialize(other).map_err(D::Error::custom)?,
        };
        Ok(match nested {
            Nested::Struct { fields } => Self::Struct(fields),
            Nested::List { element_id, element, element_required } => {
                Self::List(Box::new(Field::new(element_id, "element", element_required, element)))
            }
            Nested::Map { key_id, key, value_id, value, value_required } => Self::Map(Box::new([
                Field::new(key_id, "key", true, key),
                Field::new(value_id, "value", value_required, value),
            ])),
        })
    }
}
