//! The part of a table's metadata that is needed to read and write its files.
//!
//! Python owns the metadata, and passes it here as JSON. [`Table`] keeps the schemas, partition
//! specs, sort order and properties. A [`Snapshot`] is passed separately to each operation that
//! needs one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock};

use serde::Deserialize;

use crate::runtime::lock;
use crate::storage::Storage;
use crate::transform::{PartitionSpec, SortOrder};
use crate::types::{Column, Field, Schema, Type};
use crate::{Error, Result};

/// One version of a table's metadata, without its snapshots, and the storage that holds its files.
pub struct Table {
    /// Reads and writes the table's files.
    pub storage: Arc<Storage>,
    /// The table's UUID. It is empty for an early table that has none.
    pub uuid: String,
    /// The Iceberg format version, which decides the layout of new manifests.
    pub format_version: u8,
    /// The table's base folder, without a trailing slash.
    pub location: String,
    /// The table properties, as text. [`Self::property`] parses one.
    pub properties: HashMap<String, String>,
    schemas: Vec<Arc<Schema>>,
    /// The current schema.
    pub schema: Arc<Schema>,
    /// Every partition spec in the metadata, with the types of its fields resolved.
    pub specs: Vec<Arc<PartitionSpec>>,
    /// The id of the spec that new files are partitioned by.
    pub default_spec_id: i32,
    /// The default sort order, or `None` if the table is unsorted.
    pub sort_order: Option<SortOrder>,
    /// Set once the table's planning index has proved unusable. It holds the reason, until that has
    /// been reported.
    pub(crate) index_failure: OnceLock<Mutex<Option<String>>>,
    /// The answers of [`Self::in_schema`] so far. `None` stands for this table itself.
    earlier: Mutex<HashMap<i32, Option<Arc<Table>>>>,
    json: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    table_uuid: Option<String>,
    format_version: u8,
    location: String,
    #[serde(default)]
    properties: HashMap<String, String>,
    schemas: Vec<Schema>,
    current_schema_id: i32,
    partition_specs: Vec<PartitionSpec>,
    default_spec_id: i32,
    #[serde(default)]
    sort_orders: Vec<SortOrder>,
    #[serde(default)]
    default_sort_order_id: i32,
}

/// The fields of a snapshot that lead to its files.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    /// The id, wrapped into the signed range as [`snapshot_id`] describes.
    #[serde(deserialize_with = "snapshot_id")]
    pub snapshot_id: i64,
    /// The location of the manifest list. If it is absent, see `manifests`.
    pub manifest_list: Option<String>,
    /// The locations of the manifests, which early version 1 tables have in place of a list.
    pub manifests: Option<Vec<String>>,
    /// The id of the schema that was current when the snapshot was made.
    pub schema_id: Option<i32>,
    summary: Option<HashMap<String, serde_json::Value>>,
}

/// Deserializes a snapshot id. Some writers use unsigned 64-bit ids, which wrap around to negative
/// numbers here, as they do in manifests.
pub fn snapshot_id<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    i128::deserialize(deserializer).map(|id| id as i64)
}

impl Snapshot {
    /// Returns a number from the summary, such as `total-records`, if it is there and is an
    /// integer.
    pub fn total(&self, key: &str) -> Option<i64> {
        let value = self.summary.as_ref()?.get(key)?;
        value.as_i64().or_else(|| value.as_str()?.parse().ok())
    }
}

/// Reads a schema, snapshot or other piece of table metadata.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|why| match why.to_string() {
        why if why.starts_with("recursion limit") => {
            Error::unsupported("the table's schema nests more than 128 levels of JSON")
        }
        why => Error::unsupported(format!("cannot use the table's metadata: {why}")),
    })
}

impl Table {
    /// Parses table metadata. It reads no file.
    pub fn new(storage: Arc<Storage>, json: &[u8]) -> Result<Self> {
        Self::with_metadata(storage, json, from_json(json)?)
    }

    fn with_metadata(storage: Arc<Storage>, json: &[u8], metadata: Metadata) -> Result<Self> {
        let mut schemas: Vec<_> = metadata.schemas.into_iter().map(Arc::new).collect();
        schemas
            .sort_by_key(|schema| (schema.id != metadata.current_schema_id, -i64::from(schema.id)));
        let mut orders = metadata.sort_orders.into_iter();
        let mut table = Self {
            storage,
            uuid: metadata.table_uuid.unwrap_or_default().to_lowercase(),
            format_version: metadata.format_version,
            location: metadata.location.trim_end_matches('/').into(),
            properties: metadata.properties,
            schema: find_schema(&schemas, metadata.current_schema_id)?,
            schemas,
            specs: Vec::new(),
            default_spec_id: metadata.default_spec_id,
            sort_order: orders
                .find(|o| o.id == metadata.default_sort_order_id && !o.fields.is_empty()),
            index_failure: OnceLock::new(),
            earlier: Mutex::default(),
            json: json.to_vec(),
        };
        for mut spec in metadata.partition_specs {
            for field in &mut spec.fields {
                let source = field.source_id.and_then(|id| table.column(id));
                let result = source.and_then(|source| field.transform.result_type(&source.ty));
                field.ty = result.unwrap_or(Type::Unknown);
            }
            table.specs.push(Arc::new(spec));
        }
        Ok(table)
    }

    /// Returns the table through which to read the files that were written under an earlier schema.
    ///
    /// That is usually this table, whose types can hold all earlier values. But replacing a table
    /// lets a column keep its id and take any type. The result then has the earlier schema as its
    /// current one, so that old partition values and statistics keep their meaning.
    pub fn in_schema(self: &Arc<Self>, id: Option<i32>) -> Result<Arc<Self>> {
        let old = self.schemas[1..].iter().find(|schema| Some(schema.id) == id);
        let Some(old) = old else { return Ok(self.clone()) };
        let mut earlier = lock(&self.earlier);
        if let Entry::Vacant(slot) = earlier.entry(old.id) {
            let mut latest = HashMap::new();
            for field in self.schemas.iter().flat_map(|schema| schema.all_fields()) {
                latest.entry(field.id).or_insert(&field.ty);
            }
            let fits = old.all_fields().all(|field| field.ty.can_be_read_as(latest[&field.id]));
            let rebuild = || {
                let metadata = Metadata { current_schema_id: old.id, ..from_json(&self.json)? };
                Self::with_metadata(self.storage.clone(), &self.json, metadata).map(Arc::new)
            };
            slot.insert((!fits).then(rebuild).transpose()?);
        }
        Ok(earlier[&old.id].as_ref().unwrap_or(self).clone())
    }

    /// Returns the schema with this id, or the current schema for `None`.
    pub fn schema(&self, id: Option<i32>) -> Result<Arc<Schema>> {
        find_schema(&self.schemas, id.unwrap_or(self.schema.id))
    }

    /// The current schema, then the others from the newest back.
    pub fn schemas(&self) -> &[Arc<Schema>] {
        &self.schemas
    }

    /// Returns the partition spec with this id. A missing spec means that the table is damaged.
    pub fn spec(&self, id: i32) -> Result<&Arc<PartitionSpec>> {
        let spec = self.specs.iter().find(|spec| spec.id == id);
        spec.ok_or_else(|| Error::corrupt(format!("the table has no partition spec {id}")))
    }

    /// Finds a column in the current schema or, if it was dropped, in the newest schema that has
    /// it.
    pub fn column(&self, id: i32) -> Option<Column> {
        self.schemas.iter().find_map(|schema| schema.column(id))
    }

    /// Returns the union of the fields of all partition specs, sorted by field id. Each has its
    /// latest name, with the id appended if another field has the same name.
    pub fn partition_fields(&self) -> Vec<Field> {
        let mut fields: Vec<Field> = Vec::new();
        for field in self.specs.iter().rev().flat_map(|spec| &spec.fields) {
            match fields.iter_mut().find(|known| known.id == field.field_id) {
                // A version 1 table turns a dropped field into void, which changes its type.
                Some(known) if field.transform != crate::transform::Transform::Void => {
                    known.ty = field.ty.clone();
                }
                Some(_) => {}
                None => {
                    let taken = fields.iter().any(|known| known.name == field.name);
                    let suffix = if taken { format!("_{}", field.field_id) } else { String::new() };
                    let name = format!("{}{suffix}", field.name);
                    fields.push(Field::new(field.field_id, &name, false, field.ty.clone()));
                }
            }
        }
        fields.sort_by_key(|field| field.id);
        fields
    }

    /// Parses a property, trimmed and in lower case. Returns `default` if it is not set.
    pub fn property<T: FromStr>(&self, key: &str, default: T) -> Result<T> {
        let Some(text) = self.properties.get(key) else { return Ok(default) };
        text.trim().to_lowercase().parse().map_err(|_| bad_property(key, text))
    }

    /// Parses a property that is a size or a count, and refuses zero.
    pub fn size_property(&self, key: &str, default: usize) -> Result<usize> {
        let size: usize = self.property(key, default)?;
        if size == 0 { Err(bad_property(key, "0")) } else { Ok(size) }
    }

    /// Returns the folder for new files, where `kind` is `data` or `metadata`.
    pub fn folder(&self, kind: &str) -> String {
        match self.properties.get(&format!("write.{kind}.path")) {
            Some(path) => path.trim_end_matches('/').into(),
            None => format!("{}/{kind}", self.location),
        }
    }

    /// Returns the metadata as it was given, for parts that must be copied into files verbatim.
    pub fn json(&self) -> Result<serde_json::Value> {
        from_json(&self.json)
    }
}

fn find_schema(schemas: &[Arc<Schema>], id: i32) -> Result<Arc<Schema>> {
    let schema = schemas.iter().find(|schema| schema.id == id).cloned();
    schema.ok_or_else(|| Error::corrupt(format!("the table has no schema {id}")))
}

/// Builds the error for a table property whose value cannot be used.
pub fn bad_property(key: &str, value: &str) -> Error {
    Error::invalid(format!("the table property {key} cannot be {value:?}"))
}
