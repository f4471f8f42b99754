//! Works out which Iceberg field each column of a file stores.

use std::ops::Range;
use std::sync::OnceLock;

use ahash::HashMap;
use arrow_schema::{DataType, Field, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::Deserialize;

use crate::Result;
use crate::table::{Table, bad_property};

/// A table's name mapping, which gives field ids to the columns of files that have none.
#[derive(Clone, Debug, Deserialize)]
pub struct NameMapping(Vec<MappedField>);

#[derive(Clone, Debug, Deserialize)]
struct MappedField {
    #[serde(rename = "field-id")]
    id: Option<i32>,
    #[serde(default)]
    names: Vec<String>,
    fields: Option<NameMapping>,
}

impl NameMapping {
    /// Parses the table's `schema.name-mapping.default` property, if it is set.
    pub fn of(table: &Table) -> Result<Option<Self>> {
        const KEY: &str = "schema.name-mapping.default";
        let parse = |json: &String| serde_json::from_str(json).map_err(|_| bad_property(KEY, json));
        table.properties.get(KEY).map(parse).transpose()
    }

    /// Maps the name of each of these fields to its id, at every depth.
    pub fn by_names(fields: &[crate::types::Field]) -> Self {
        let mapped = |f: &crate::types::Field| MappedField {
            id: Some(f.id),
            names: vec![f.name.clone()],
            fields: Some(Self::by_names(f.ty.children())),
        };
        Self(fields.iter().map(mapped).collect())
    }

    fn find(&self, id: Option<i32>, name: &str) -> Option<&MappedField> {
        match id {
            Some(_) => self.0.iter().find(|field| field.id == id),
            None => self.0.iter().find(|field| field.names.iter().any(|known| known == name)),
        }
    }
}

/// A column of a file, or a field nested in one.
#[derive(Debug)]
pub struct Node {
    /// The field id, if the file, the name mapping or the column's position gives one.
    pub id: Option<i32>,
    /// Whether the file itself stores no id for it.
    pub inferred: bool,
    /// The name in the file, which may differ from the name in the table.
    pub name: String,
    /// The Arrow form of the stored type.
    pub data_type: DataType,
    /// A struct's fields, a list's element, or a map's key and value.
    pub children: Vec<Node>,
    /// The indices of the primitive Parquet columns that store it.
    pub leaves: Range<usize>,
}

/// The tree of a file's columns, with their field ids.
#[derive(Debug)]
pub struct Layout {
    /// The top-level columns.
    pub(super) columns: Vec<Node>,
    /// Whether the file has no ids and the table no name mapping. Top-level columns are then
    /// numbered by position, from 1, and nested fields are matched by name.
    pub(super) positional: bool,
    leaves_by_id: OnceLock<HashMap<i32, usize>>,
}

impl Layout {
    /// Builds the layout from a file's Arrow fields, whose metadata holds any stored ids.
    pub fn new(fields: &Fields, mapping: Option<&NameMapping>) -> Self {
        let mut leaves = 0;
        let mut columns: Vec<Node> =
            fields.iter().map(|f| node(f, f.name(), mapping, &mut leaves)).collect();
        let positional = mapping.is_none() && columns.iter().all(|column| column.id.is_none());
        if positional {
            columns.iter_mut().zip(1..).for_each(|(column, id)| column.id = Some(id));
        }
        Self { columns, positional, leaves_by_id: OnceLock::new() }
    }

    /// Returns the index of the Parquet column that stores the primitive field with this id.
    pub fn leaf(&self, id: i32) -> Option<usize> {
        let index = || {
            let (mut found, mut pending) = (HashMap::default(), Vec::from_iter(&self.columns));
            // Visit the columns from last to first, so that the first of two with the same id wins.
            while let Some(node) = pending.pop() {
                pending.extend(&node.children);
                let is_primitive = node.children.is_empty() && node.leaves.len() == 1;
                found.extend(node.id.filter(|_| is_primitive).map(|id| (id, node.leaves.start)));
            }
            found
        };
        self.leaves_by_id.get_or_init(index).get(&id).copied()
    }
}

fn node(field: &Field, name: &str, mapping: Option<&NameMapping>, leaves: &mut usize) -> Node {
    let stored = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
    let stored = stored.filter(|id| *id >= 0);
    let mapped = mapping.and_then(|mapping| mapping.find(stored, name));
    let (inner, first) = (mapped.and_then(|mapped| mapped.fields.as_ref()), *leaves);
    let children = match field.data_type() {
        DataType::Struct(fields) => {
            fields.iter().map(|f| node(f, f.name(), inner, leaves)).collect()
        }
        DataType::List(element) => vec![node(element, "element", inner, leaves)],
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) => pair
                .iter()
                .zip(["key", "value"])
                .map(|(f, name)| node(f, name, inner, leaves))
                .collect(),
            _ => Vec::new(),
        },
        _ => {
            *leaves += 1;
            Vec::new()
        }
    };
    Node {
        id: stored.or(mapped.and_then(|mapped| mapped.id)),
        inferred: stored.is_none(),
        name: field.name().clone(),
        data_type: field.data_type().clone(),
        children,
        leaves: first..*leaves,
    }
}
