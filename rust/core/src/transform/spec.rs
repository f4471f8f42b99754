//! Partition specs and sort orders: transforms tied to columns.

use serde::Deserialize;

use super::Transform;
use crate::types::{Type, Value, text};

/// A partition tuple: one value for each field of a spec, with `None` for null.
pub type Partition = Vec<Option<Value>>;

/// One field of a partition spec: a transform of a source column.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    /// The field id of the source column. It is absent if the transform takes several columns.
    pub source_id: Option<i32>,
    /// The id of the partition field itself, under which manifests store its values.
    pub field_id: i32,
    /// The name in folder names and metadata tables.
    pub name: String,
    /// How the partition value is derived from the source column.
    pub transform: Transform,
    /// The type of the partition values. It is `Unknown` if the transform or its source is not
    /// known.
    #[serde(skip, default = "unknown")]
    pub ty: Type,
}

impl PartitionField {
    /// Formats a partition value as folder names show it, such as `2024-03` for a month.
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

/// How the rows of a table are divided into partitions.
#[derive(Clone, Debug, Deserialize)]
pub struct PartitionSpec {
    /// The id by which manifests refer to the spec.
    #[serde(rename = "spec-id")]
    pub id: i32,
    /// The fields, in the order of the values in a [`Partition`].
    pub fields: Vec<PartitionField>,
}

impl PartitionSpec {
    /// Whether all rows fall into one partition, because the spec has no fields or only `void`
    /// ones.
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }
}

/// One key of a sort order.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    /// The field id of the source column. It is absent if the transform takes several columns.
    pub source_id: Option<i32>,
    /// What is applied to the column before values are compared.
    pub transform: Transform,
    direction: String,
    null_order: String,
}

impl SortField {
    /// Returns the direction and the order of nulls, as Arrow's kernels take them.
    pub fn options(&self) -> arrow_schema::SortOptions {
        arrow_schema::SortOptions {
            descending: self.direction.eq_ignore_ascii_case("desc"),
            nulls_first: self.null_order.eq_ignore_ascii_case("nulls-first"),
        }
    }
}

/// The order of the rows within a data file.
#[derive(Clone, Debug, Deserialize)]
pub struct SortOrder {
    /// The id that a data file records as its `sort_order_id`.
    #[serde(rename = "order-id")]
    pub id: i32,
    /// The keys, most significant first.
    pub fields: Vec<SortField>,
}
