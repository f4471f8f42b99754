//! The spec's `data_file` struct, which describes one data file or delete file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::transform::Partition;
use crate::types::Datum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Parquet,
    Avro,
    Orc,
    Puffin,
    Other,
}

impl Format {
    #[inline]
    pub fn named(name: &[u8]) -> Self {
        let known = [Self::Parquet, Self::Avro, Self::Orc, Self::Puffin];
        let found =
            known.into_iter().find(|format| format.name().as_bytes().eq_ignore_ascii_case(name));
        found.unwrap_or(Self::Other)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "PARQUET",
            Self::Avro => "AVRO",
            Self::Orc => "ORC",
            Self::Puffin => "PUFFIN",
            Self::Other => "UNKNOWN",
        }
    }
}

/// Statistics by field id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub column_sizes: Vec<(i32, i64)>,
    pub value_counts: Vec<(i32, i64)>,
    pub null_counts: Vec<(i32, i64)>,
    pub nan_counts: Vec<(i32, i64)>,
    pub lower_bounds: Vec<(i32, Vec<u8>)>,
    pub upper_bounds: Vec<(i32, Vec<u8>)>,
}

/// What few files have, or planning does not need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub key_metadata: Option<Vec<u8>>,
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    pub content_offset: Option<i64>,
    pub content_size: Option<i64>,
    /// These three are read only from a manifest that is decoded whole.
    pub metrics: Metrics,
    pub split_offsets: Vec<i64>,
    pub sort_order_id: Option<i32>,
}

/// A data file or a delete file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub content: Content,
    pub path: String,
    pub format: Format,
    pub spec_id: i32,
    pub partition: Partition,
    /// Negative if unknown.
    pub record_count: i64,
    pub size: i64,
    pub first_row_id: Option<i64>,
    pub details: Details,
    /// The manifest that it was found in: where to look first when removing it.
    #[serde(skip)]
    pub manifest: Option<Arc<str>>,
}

impl DataFile {
    /// Tells files apart. Deletion vectors share a path.
    pub fn key(&self) -> (&str, Option<i64>) {
        (&self.path, self.details.content_offset)
    }

    /// The bytes that count towards a snapshot's size.
    pub fn content_size(&self) -> i64 {
        self.details.content_size.filter(|_| self.format == Format::Puffin).unwrap_or(self.size)
    }

    /// Equal just for files of one partition of one spec.
    pub fn partition_key(&self) -> Vec<u8> {
        let mut key = self.spec_id.to_le_bytes().to_vec();
        for value in &self.partition {
            Datum::write_key(value.as_ref().map(|value| value.datum()), &mut key);
        }
        key
    }
}
