//! Types, fields and schemas, read from the table spec's JSON.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use ahash::HashMap;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    Timestamp {
        zoned: bool,
        nanos: bool,
    },
    String,
    Uuid,
    Fixed(i32),
    Binary,
    Unknown,
    Variant,
    /// A geometry, or a geography if it has an edge algorithm.
    Spatial {
        crs: String,
        edges: Option<String>,
    },
    Struct(Vec<Field>),
    List(Box<Field>),
    /// The key, then the value.
    Map(Box<[Field; 2]>),
}

/// How the values of a type are held and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Float,
    Decimal,
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Field {
    pub id: i32,
    pub name: String,
    #[serde(default)]
    pub required: bool,
    #[serde(rename = "type")]
    pub ty: Type,
    pub initial_default: Option<Json>,
    pub write_default: Option<Json>,
    /// Read it in the Arrow form that is nearest to how it is stored. Top-level columns only.
    #[serde(skip)]
    pub compact: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Schema {
    #[serde(rename = "schema-id", default)]
    pub id: i32,
    pub fields: Vec<Field>,
    /// For each id at any depth, the place of its top-level field.
    #[serde(skip)]
    pub(super) places: OnceLock<HashMap<i32, usize>>,
}

impl Schema {
    pub fn new(id: i32, fields: Vec<Field>) -> Self {
        Self { id, fields, places: OnceLock::new() }
    }
}

impl Field {
    pub fn new(id: i32, name: &str, required: bool, ty: Type) -> Self {
        let (initial_default, write_default) = (None, None);
        Self { id, name: name.into(), required, ty, initial_default, write_default, compact: false }
    }
}

impl Type {
    /// `None` for types whose values have no order.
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

    pub fn is_float(&self) -> bool {
        self.kind() == Some(Kind::Float)
    }

    pub fn children(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(pair) => pair.as_slice(),
            _ => &[],
        }
    }

    /// How many of a timestamp's units make a day.
    pub fn units_per_day(&self) -> i64 {
        match self {
            Self::Timestamp { nanos: true, .. } => 86_400_000_000_000,
            Self::Timestamp { nanos: false, .. } | Self::Time => 86_400_000_000,
            _ => 1,
        }
    }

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
