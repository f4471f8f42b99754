//! The footer of a Parquet or ORC file to adopt, and what it says of the file's columns.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::basic::{self, ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::listing::is_named_orc;
use crate::datafile::{Details, Format, Layout, MetricsPlan, OrcFooter, ParquetFile};
use crate::storage::Storage;
use crate::{Error, ErrorKind, Result, runtime};

/// A footer, with the file's Arrow fields and its size in bytes.
pub struct Footer {
    pub(super) metadata: Metadata,
    pub(super) fields: Fields,
    pub(super) size: u64,
}

pub enum Metadata {
    Parquet(ParquetMetaData),
    Orc(Box<OrcFooter>),
}

impl Footer {
    /// Reads the footer. Hive's files have no extension, so the contents decide the format.
    pub fn read(storage: &Storage, location: &str) -> Result<Self> {
        let parquet = || {
            let file = ParquetFile::open(storage.file(location)?, 0, None)?;
            let fields = file.schema().fields().clone();
            Ok(Self { metadata: Metadata::Parquet(file.footer().clone()), fields, size: file.size })
        };
        let orc = |otherwise: Error| {
            let footer = OrcFooter::read(&storage.file(location)?)?.ok_or(otherwise)?;
            let (fields, size) = (footer.fields(), footer.size);
            Ok(Self { metadata: Metadata::Orc(footer.into()), fields, size })
        };
        let read = || match is_named_orc(location) {
            true => orc(Error::corrupt("it is not an ORC file")),
            false => parquet().or_else(|error: Error| match error.kind() {
                ErrorKind::Corrupt => orc(error),
                _ => Err(error),
            }),
        };
        runtime::guard(read).map_err(|error| error.in_file(location))
    }

    /// Returns the file's columns. INT96, enum and UUID columns get the Arrow types that say what
    /// they mean.
    pub fn schema(&self) -> Schema {
        let Metadata::Parquet(footer) = &self.metadata else {
            return Schema::new(self.fields.clone());
        };
        let mut leaves = footer.file_metadata().schema_descr().columns().iter();
        Schema::new(
            self.fields.iter().map(|f| with_logical_types(f, &mut leaves)).collect::<Fields>(),
        )
    }
}

impl Metadata {
    pub fn format(&self) -> Format {
        match self {
            Self::Parquet(_) => Format::Parquet,
            Self::Orc(_) => Format::Orc,
        }
    }

    pub fn rows(&self) -> i64 {
        match self {
            Self::Parquet(footer) => footer.row_groups().iter().map(|group| group.num_rows()).sum(),
            Self::Orc(footer) => footer.rows() as i64,
        }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Parquet(footer) => footer.memory_size(),
            Self::Orc(footer) => footer.memory_size(),
        }
    }

    /// Collects the statistics and split offsets for the file's manifest entry.
    pub fn details(&self, plan: &MetricsPlan, layout: &Layout) -> Details {
        match self {
            Self::Parquet(footer) => plan.details(footer, layout),
            Self::Orc(footer) => plan.orc_details(footer, layout),
        }
    }

    /// Whether the file stores field ids.
    pub fn has_ids(&self) -> bool {
        match self {
            Self::Parquet(footer) => {
                let columns = footer.file_metadata().schema().get_fields();
                columns.iter().any(|column| column.get_basic_info().has_id())
            }
            Self::Orc(footer) => footer.has_ids(),
        }
    }

    /// Whether the statistics allow a null in a primitive column.
    pub fn may_be_null(&self, leaf: usize) -> bool {
        match self {
            Self::Parquet(footer) => footer.row_groups().iter().any(|group| {
                let chunk = group.column(leaf);
                let nulls = chunk.statistics().and_then(|stats| stats.null_count_opt());
                chunk.column_descr().max_def_level() > 0 && nulls != Some(0)
            }),
            Self::Orc(footer) => footer.may_be_null(leaf),
        }
    }

    /// Whether a primitive column is stored as a 64-bit number of nanoseconds.
    pub fn is_in_nanos(&self, leaf: usize) -> bool {
        let Self::Parquet(footer) = self else { return false };
        let column = footer.file_metadata().schema_descr().column(leaf);
        let stored = column.logical_type_ref();
        matches!(stored, Some(LogicalType::Timestamp(time)) if time.unit == basic::TimeUnit::NANOS)
    }

    /// Whether a primitive column holds timestamps for which the footer has no exact bounds.
    pub fn is_unbounded_time(&self, leaf: usize) -> bool {
        match self {
            Self::Parquet(footer) => {
                let columns = footer.file_metadata().schema_descr().columns();
                columns[leaf].physical_type() == Physical::INT96
            }
            Self::Orc(footer) => footer.is_instant(leaf).is_some(),
        }
    }
}

fn with_logical_types<'a>(
    field: &FieldRef,
    leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>,
) -> FieldRef {
    let mut field = field.as_ref().clone();
    let data_type = match field.data_type().clone() {
        DataType::Struct(inner) => {
            DataType::Struct(inner.iter().map(|f| with_logical_types(f, leaves)).collect())
        }
        DataType::List(element) => DataType::List(with_logical_types(&element, leaves)),
        DataType::Map(entries, sorted) => {
            DataType::Map(with_logical_types(&entries, leaves), sorted)
        }
        stored => match leaves.next() {
            Some(leaf) if leaf.physical_type() == Physical::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Some(leaf) if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8,
            Some(leaf) if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => {
                field
                    .metadata_mut()
                    .insert("ARROW:extension:name".to_string(), "arrow.uuid".to_string());
                stored
            }
            _ => stored,
        },
    };
    Arc::new(field.with_data_type(data_type))
}
