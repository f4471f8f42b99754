//! Turns ORC's list of types into a tree of columns, each with its Arrow field.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit, UnionFields, UnionMode};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::proto;
use crate::{Error, Result};

const MAX_DEPTH: usize = 128;

/// ORC's types, in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    String,
    Binary,
    /// A time on the clock, which is stored as an instant in the writer's time zone.
    Timestamp,
    List,
    Map,
    Struct,
    Union,
    Decimal,
    Date,
    Varchar,
    /// A string that is padded with spaces.
    Char,
    Instant,
}

impl Kind {
    fn numbered(number: i32) -> Result<Self> {
        use Kind::*;
        let all = [
            Boolean, Byte, Short, Int, Long, Float, Double, String, Binary, Timestamp, List, Map,
            Struct, Union, Decimal, Date, Varchar, Char, Instant,
        ];
        match number {
            // Geometry and geography are stored as binary is.
            19 | 20 => Ok(Binary),
            _ => all.get(number as usize).copied().ok_or_else(|| {
                Error::unsupported(format!("the ORC type number {number} is not supported"))
            }),
        }
    }
}

/// A column at any depth.
#[derive(Clone)]
pub struct Node {
    /// Its number in the file, by which streams and statistics refer to it.
    pub column: usize,
    pub kind: Kind,
    /// Its Arrow form. An Iceberg field id is in the metadata, under the key that Parquet uses.
    pub field: FieldRef,
    pub children: Vec<Node>,
    /// The indices of the primitive columns in it, as a `Layout` counts them.
    pub leaves: Range<usize>,
    /// Whether it is inside a list or a map.
    pub is_repeated: bool,
}

/// Builds the tree, whose root is the struct of a row. Also returns the primitive columns.
pub fn tree(types: &[proto::Type]) -> Result<(Node, Vec<Node>)> {
    let mut builder = Builder { types, next: 0, leaves: Vec::new() };
    let root = builder.node("", 0, false)?;
    match root.kind {
        Kind::Struct => Ok((root, builder.leaves)),
        _ => Err(Error::unsupported("ORC files whose rows are not structs are not supported")),
    }
}

struct Builder<'a> {
    types: &'a [proto::Type],
    next: usize,
    leaves: Vec<Node>,
}

fn invalid() -> Error {
    Error::corrupt("its schema is not valid")
}

impl Builder<'_> {
    fn node(&mut self, name: &str, depth: usize, is_repeated: bool) -> Result<Node> {
        let (column, first_leaf) = (self.next, self.leaves.len());
        let stored = self.types.get(column).filter(|_| depth < MAX_DEPTH).ok_or_else(invalid)?;
        let kind = Kind::numbered(stored.kind)?;
        let names: Vec<&str> = match kind {
            Kind::Struct => stored.names.iter().map(String::as_str).collect(),
            Kind::List => vec!["element"],
            Kind::Map => vec!["key", "value"],
            Kind::Union => vec![""; stored.children.len()],
            _ => Vec::new(),
        };
        // Arrow cannot pass on a name that has a zero byte.
        if names.len() != stored.children.len() || name.contains('\0') {
            return Err(invalid());
        }
        self.next += 1;
        let mut children = Vec::new();
        for (name, child) in names.into_iter().zip(&stored.children) {
            if *child as usize != self.next {
                return Err(invalid());
            }
            children.push(self.node(name, depth + 1, is_repeated || kind != Kind::Struct)?);
        }
        if kind == Kind::Union {
            // A union is never decoded, so it counts as one primitive column.
            children.clear();
            self.leaves.truncate(first_leaf);
        }
        let field = Arc::new(field(name, kind, stored, &children)?);
        let is_leaf = !matches!(kind, Kind::Struct | Kind::List | Kind::Map);
        let leaves = first_leaf..self.leaves.len() + usize::from(is_leaf);
        let node = Node { column, kind, field, children, leaves, is_repeated };
        self.leaves.extend(is_leaf.then(|| node.clone()));
        Ok(node)
    }
}

fn field(name: &str, kind: Kind, stored: &proto::Type, children: &[Node]) -> Result<Field> {
    let attribute = |key: &str| {
        stored.attributes.iter().find(|pair| pair.key == key).map(|pair| pair.value.as_str())
    };
    let mut metadata = HashMap::<String, String>::new();
    if let Some(id) = attribute("iceberg.id") {
        let id: i32 = id.parse().map_err(|_| invalid())?;
        metadata.insert(PARQUET_FIELD_ID_META_KEY.into(), id.to_string());
    }
    let unit = match attribute("iceberg.timestamp-unit") {
        Some("NANOS") => TimeUnit::Nanosecond,
        _ => TimeUnit::Microsecond,
    };
    let fields: Fields = children.iter().map(|child| child.field.clone()).collect();
    let data_type = match kind {
        Kind::Boolean => DataType::Boolean,
        Kind::Byte | Kind::Short | Kind::Int => DataType::Int32,
        Kind::Long if attribute("iceberg.long-type") == Some("TIME") => DataType::Time64(unit),
        Kind::Long if attribute("spark.sql.catalyst.type") == Some("timestamp_ntz") => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        Kind::Long => DataType::Int64,
        Kind::Float => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::String | Kind::Varchar | Kind::Char => DataType::Utf8,
        Kind::Binary => match attribute("iceberg.binary-type") {
            Some("UUID") => {
                metadata.insert("ARROW:extension:name".into(), "arrow.uuid".into());
                DataType::FixedSizeBinary(16)
            }
            Some("FIXED") => {
                let length = attribute("iceberg.length").and_then(|text| text.parse().ok());
                DataType::FixedSizeBinary(length.filter(|n| *n >= 0).ok_or_else(invalid)?)
            }
            _ => DataType::Binary,
        },
        Kind::Timestamp => DataType::Timestamp(unit, None),
        Kind::Instant => DataType::Timestamp(unit, Some("UTC".into())),
        Kind::Date => DataType::Date32,
        Kind::Decimal => match (stored.precision, stored.scale) {
            // Hive 0.11 declared no precision. This is the type that Java gives such a column.
            (0, _) => DataType::Decimal128(38, 10),
            (precision @ ..=38, scale) if scale <= precision => {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => return Err(invalid()),
        },
        Kind::Struct => DataType::Struct(fields),
        Kind::List => DataType::List(fields[0].clone()),
        Kind::Map => {
            let key = Arc::new(fields[0].as_ref().clone().with_nullable(false));
            let pair = DataType::Struct([key, fields[1].clone()].into());
            DataType::Map(Arc::new(Field::new("entries", pair, false)), false)
        }
        Kind::Union => DataType::Union(UnionFields::empty(), UnionMode::Sparse),
    };
    Ok(Field::new(name, data_type, true).with_metadata(metadata))
}
