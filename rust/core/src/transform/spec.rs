//! Partition specs and sort orders: transforms tied to columns.

use serde::Deserialize;

use super::Transform;
use crate::types::{Type, Value, text};

/// One value for each field of a spec.
pub type Partition = Vec<Option<Value>>;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    /// Absent when the transform takes several columns.
    pub source_id: Option<i32>,
    pub field_id: i32,
    pub name: String,
    pub transform: Transform,
    /// The type of its values; `Unknown` if the transform or its source is.
    #[serde(skip, default = "unknown")]
    pub ty: Type,
}

impl PartitionField {
    /// A value as folder names show it: `2024-03` for a month.
    pub fn readable(&self, value: &Value) -> String {
        match (&self.transform, value) {
            (Transform::Year, Value::Int(years)) => format!("{:04}", 1970 + years),
            (Transform::Month, Value::Int(months)) => {
                format!("{:04}-{:02}", 1970 + months.div_euclid(12), 1 + months.rem_euclid(12))
            }
            (Transform::Hour, Value::Int(hours)) => {
                let day = text::show(Value::Int(hours.div_euclid(24)).datum(), &Type::Date);
                format!("{day}-{:02}", hours.rem_euclid(24))
            }
            _ => text::show(value.datum(), &self.ty),
        }
    }
}

fn unknown() -> Type {
    Type::Unknown
}

#[derive(Clone, Debug, Deserialize)]
pub struct PartitionSpec {
    #[serde(rename = "spec-id")]
    pub id: i32,
    pub fields: Vec<PartitionField>,
}

impl PartitionSpec {
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    pub source_id: Option<i32>,
    pub transform: Transform,
    direction: String,
    null_order: String,
}

impl SortField {
    pub fn options(&self) -> arrow_schema::SortOptions {
        arrow_schema::SortOptions {
            descending: self.direction.eq_ignore_ascii_case("desc"),
            nulls_first: self.null_order.eq_ignore_ascii_case("nulls-first"),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct SortOrder {
    #[serde(rename = "order-id")]
    pub id: i32,
    pub fields: Vec<SortField>,
}
