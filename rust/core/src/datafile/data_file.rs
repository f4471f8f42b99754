//! The spec's `data_file` struct, which describes one data file or delete file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::transform::Partition;
use crate::types::Datum;

/// What a file holds. The numbers are those that manifests store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// Rows of the table.
    Data = 0,
    /// The positions of deleted rows, as a position delete file or a deletion vector.
    PositionDeletes = 1,
    /// The keys of deleted rows.
    EqualityDeletes = 2,
}

/// The format of a data file or delete file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// The format in which data files and position delete files are written.
    Parquet,
    /// Can be read, but is not written.
    Avro,
    /// Can be read and adopted, but is not written.
    Orc,
    /// The container of deletion vectors.
    Puffin,
    /// A name that is not known here.
    Other,
}

impl Format {
    /// Parses a manifest's `file_format`, in any letter case.
    #[inline]
    pub fn named(name: &[u8]) -> Self {
        let known = [Self::Parquet, Self::Avro, Self::Orc, Self::Puffin];
        let found =
            known.into_iter().find(|format| format.name().as_bytes().eq_ignore_ascii_case(name));
        found.unwrap_or(Self::Other)
    }

    /// Whether it is a format of rows, which a `DataReader` can open.
    pub fn is_readable(self) -> bool {
        matches!(self, Self::Parquet | Self::Avro | Self::Orc)
    }

    /// Returns the name that manifests store, in upper case.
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

/// A file's column statistics, each as pairs of a field id and a value. Any column may be missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// The compressed bytes of each column.
    pub column_sizes: Vec<(i32, i64)>,
    /// The number of values, including nulls and NaNs.
    pub value_counts: Vec<(i32, i64)>,
    /// The number of nulls.
    pub null_counts: Vec<(i32, i64)>,
    /// The number of NaNs, for `float` and `double` columns.
    pub nan_counts: Vec<(i32, i64)>,
    /// Lower bounds of the values other than null and NaN, in the spec's binary form.
    pub lower_bounds: Vec<(i32, Vec<u8>)>,
    /// Upper bounds of the values other than null and NaN, in the spec's binary form.
    pub upper_bounds: Vec<(i32, Vec<u8>)>,
}

/// The fields of a [`DataFile`] that few files have, or that planning does not need.
///
/// `metrics`, `split_offsets` and `sort_order_id` can be relied on only if the manifest was decoded
/// whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// The encryption key's metadata. Encrypted files cannot be read.
    pub key_metadata: Option<Vec<u8>>,
    /// For equality deletes, the field ids of the key columns.
    pub equality_ids: Vec<i32>,
    /// For position deletes that all apply to one data file, that file's location.
    pub referenced_data_file: Option<String>,
    /// For a deletion vector, where its blob starts in the Puffin file.
    pub content_offset: Option<i64>,
    /// For a deletion vector, the length of its blob.
    pub content_size: Option<i64>,
    /// The statistics of the file's columns.
    pub metrics: Metrics,
    /// The offsets at which the file can be split, such as the starts of its row groups.
    pub split_offsets: Vec<i64>,
    /// The id of the sort order that its rows follow.
    pub sort_order_id: Option<i32>,
}

/// A data file or a delete file, as a manifest entry describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Whether it holds rows or deletes.
    pub content: Content,
    /// Its full location, as the metadata records it.
    pub path: String,
    /// How it is encoded.
    pub format: Format,
    /// The id of the partition spec that `partition` follows.
    pub spec_id: i32,
    /// The partition of all its rows.
    pub partition: Partition,
    /// The number of rows, or of deletes. It is negative if unknown.
    pub record_count: i64,
    /// The size of the whole file in bytes.
    pub size: i64,
    /// The row id of its first row, in format version 3. It is `None` until one is assigned.
    pub first_row_id: Option<i64>,
    /// The remaining fields, including the statistics.
    pub details: Details,
    /// The manifest that it was read from, which is the first place to look when removing it.
    #[serde(skip)]
    pub manifest: Option<Arc<str>>,
}

impl DataFile {
    /// Returns what identifies the file: its path and, since deletion vectors can share one, its
    /// offset.
    pub fn key(&self) -> (&str, Option<i64>) {
        (&self.path, self.details.content_offset)
    }

    /// Returns the bytes that count towards a snapshot's size: for a deletion vector, only its
    /// blob.
    pub fn content_size(&self) -> i64 {
        self.details.content_size.filter(|_| self.format == Format::Puffin).unwrap_or(self.size)
    }

    /// Returns bytes that are equal for two files exactly when their spec and partition are.
    pub fn partition_key(&self) -> Vec<u8> {
        let mut key = self.spec_id.to_le_bytes().to_vec();
        for value in &self.partition {
            Datum::write_key(value.as_ref().map(|value| value.datum()), &mut key);
        }
        key
    }
}
