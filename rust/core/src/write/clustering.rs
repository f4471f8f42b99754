//! The columns that a table is clustered by, and the mark in the names of clustered files.
//!
//! Iceberg has no field in which a file could record its clustering. A mark in its name survives
//! expiry, copies of the table, and other engines' rewrites of the manifests.

use serde::Deserialize;

use super::split::TransformedColumn;
use crate::Result;
use crate::table::Table;
use crate::transform::Transform;

/// The length of the id that all files of one write have in their names.
const WRITE_ID_LENGTH: usize = uuid::fmt::Hyphenated::LENGTH;

/// A table's clustering. Python reads it from the table's properties.
#[derive(Deserialize)]
pub struct Clustering {
    fields: Vec<ClusterField>,
    /// Tells the files of this clustering from those of any other.
    mark: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ClusterField {
    source_id: i32,
    transform: Transform,
}

impl Clustering {
    /// The field ids of the columns.
    pub fn source_ids(&self) -> Vec<i32> {
        self.fields.iter().map(|field| field.source_id).collect()
    }

    pub(super) fn keys(&self, table: &Table) -> Result<Vec<TransformedColumn>> {
        let key = |ClusterField { source_id, transform }: &ClusterField| {
            TransformedColumn::new(table, Some(*source_id), transform, "the clustering")
        };
        self.fields.iter().map(key).collect()
    }

    /// How the names of clustered files end.
    pub(super) fn ending(&self) -> String {
        format!("-c{}.parquet", self.mark)
    }

    /// If the file has this clustering, returns the id of the write that made it. The files of one
    /// write and one partition were ordered together, and are called a *layer*.
    pub fn layer_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let stem = path.strip_suffix(&self.ending())?;
        stem.get(stem.len().checked_sub(WRITE_ID_LENGTH)?..)
    }
}
