//! The footer of a file to adopt, and the schema that it implies.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::ColumnDescPtr;

use crate::datafile::ParquetFile;
use crate::storage::Storage;
use crate::{Result, runtime};

/// A Parquet footer, with the file's Arrow fields and its size in bytes.
pub struct Footer {
    pub(super) metadata: ParquetMetaData,
    pub(super) fields: Fields,
    pub(super) size: u64,
}

impl Footer {
    pub fn read(storage: &Storage, location: &str) -> Result<Self> {
        let open = || ParquetFile::open(storage.file(location)?, 0, None);
        let file = runtime::guard(open).map_err(|error| error.in_file(location))?;
        let fields = file.schema().fields().clone();
        Ok(Self { metadata: file.footer().clone(), fields, size: file.size })
    }

    /// Returns the file's columns. INT96, enum and UUID columns get the Arrow types that say what
    /// they mean.
    pub fn schema(&self) -> Schema {
        let mut leaves = self.metadata.file_metadata().schema_descr().columns().iter();
        Schema::new(
            self.fields.iter().map(|f| with_logical_types(f, &mut leaves)).collect::<Fields>(),
        )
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
