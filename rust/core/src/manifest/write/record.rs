//! Declares an Avro record once for both its schema and its values, so that the two cannot
//! disagree.

use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use crate::Result;

type Getter<'a, T> = Box<dyn Fn(&T) -> Result<Value> + Sync + 'a>;

/// An Avro record, each of whose fields has a function that gets its value from a `T`.
pub struct Record<'a, T> {
    name: &'static str,
    fields: Vec<(String, Json, Getter<'a, T>)>,
}

impl<'a, T> Record<'a, T> {
    /// Starts a record that has this Avro name and no fields.
    pub fn new(name: &'static str) -> Self {
        Self { name, fields: Vec::new() }
    }

    /// Adds a field of any type. A name that Avro does not allow, or that is taken, is changed, and
    /// the original is kept in `iceberg-field-name`.
    pub fn add(
        &mut self,
        id: i32,
        name: &str,
        ty: Json,
        get: impl Fn(&T) -> Result<Value> + Sync + 'a,
    ) {
        let mut stored = crate::avro::valid_name(name);
        while self.fields.iter().any(|(taken, ..)| *taken == stored) {
            stored.push('_');
        }
        let mut schema = json!({"name": stored, "field-id": id, "type": ty});
        if schema["type"].is_array() {
            schema["default"] = Json::Null;
        }
        if stored != name {
            schema["iceberg-field-name"] = name.into();
        }
        self.fields.push((stored, schema, Box::new(get)));
    }

    /// Adds a field that is never null.
    pub fn required<V: Into<Value>>(
        &mut self,
        id: i32,
        name: &str,
        ty: impl Into<Json>,
        get: impl Fn(&T) -> V + Sync + 'a,
    ) {
        self.add(id, name, ty.into(), move |item| Ok(get(item).into()));
    }

    /// Adds a field whose type is a union of null and `ty`.
    pub fn optional<V: Into<Value>>(
        &mut self,
        id: i32,
        name: &str,
        ty: impl Into<Json>,
        get: impl Fn(&T) -> Option<V> + Sync + 'a,
    ) {
        self.add(id, name, json!(["null", ty.into()]), move |item| {
            Ok(nullable(get(item).map(V::into)))
        });
    }

    /// Returns the record's Avro schema.
    pub fn schema(&self) -> Json {
        let fields: Vec<&Json> = self.fields.iter().map(|(_, schema, _)| schema).collect();
        json!({"type": "record", "name": self.name, "fields": fields})
    }

    /// Returns the record's value for one item.
    pub fn value(&self, item: &T) -> Result<Value> {
        let fields = self.fields.iter().map(|(name, _, get)| Ok((name.clone(), get(item)?)));
        fields.collect::<Result<_>>().map(Value::Record)
    }
}

/// Wraps a value for a union whose first branch is null.
pub fn nullable(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

/// Returns the schema of an array whose elements have this field id.
pub fn array_of(element_id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "element-id": element_id, "items": items.into()})
}

/// Collects an array value, or returns `None` if there are no items.
pub fn array(items: impl Iterator<Item = Value>) -> Option<Value> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).map(Value::Array)
}
