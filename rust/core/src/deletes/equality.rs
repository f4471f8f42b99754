//! Equality deletes, merged into one hash table for each partition and set of key columns.

use std::sync::Arc;

use ahash::HashMap;
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_buffer::BooleanBuffer;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;

use super::DeleteFile;
use crate::datafile::{DataReader, NameMapping};
use crate::table::Table;
use crate::types::{Column, Field, Type, arrow};
use crate::{Error, Result, runtime};

/// Encodes the key columns of each row as bytes, which are equal exactly when the keys are. Null
/// equals null, and NaN equals NaN.
pub struct KeyEncoder(RowConverter);

impl KeyEncoder {
    /// Prepares for keys whose columns have these types, in this order.
    pub fn new<'a>(types: impl IntoIterator<Item = &'a Type>) -> Result<Self> {
        Self::of_arrow(types.into_iter().map(arrow::data_type))
    }

    /// Like [`Self::new`], for columns of these Arrow types.
    pub fn of_arrow(types: impl Iterator<Item = DataType>) -> Result<Self> {
        Ok(Self(RowConverter::new(types.map(SortField::new).collect())?))
    }

    /// Encodes each row. The columns must have the standard Arrow forms of the key's types.
    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let one_nan = |column: &ArrayRef| -> ArrayRef {
            match column.data_type() {
                DataType::Float32 => {
                    let floats = column.as_primitive::<Float32Type>();
                    Arc::new(
                        floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x }),
                    )
                }
                DataType::Float64 => {
                    let floats = column.as_primitive::<Float64Type>();
                    Arc::new(
                        floats.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x }),
                    )
                }
                _ => column.clone(),
            }
        };
        Ok(self.0.convert_columns(&columns.iter().map(one_nan).collect::<Vec<_>>())?)
    }
}

/// The keys that a set of equality delete files delete.
pub struct DeletedKeys {
    /// The key columns, in the order of the files' equality ids.
    pub columns: Vec<Column>,
    encoder: KeyEncoder,
    /// For each key, the highest sequence number of the files that delete it.
    latest: HashMap<Box<[u8]>, i64>,
}

impl DeletedKeys {
    /// Reads and merges delete files, all of which have `ids` as their equality ids.
    pub fn read(
        table: &Table,
        ids: &[i32],
        files: &[&DeleteFile],
        mapping: Option<&NameMapping>,
    ) -> Result<Self> {
        let columns = ids.iter().map(|id| table.column(*id)).collect::<Option<Vec<_>>>();
        let columns = columns.filter(|columns| !columns.is_empty()).ok_or_else(|| {
            let why = format!("its equality ids {ids:?} are not columns of the table");
            Error::corrupt(why).in_file(files.first().map_or("", |file| file.key().0))
        })?;
        let encoder = KeyEncoder::new(columns.iter().map(|column| &column.ty))?;
        let mut keys = Self { columns, encoder, latest: HashMap::default() };
        let mut latest = HashMap::default();
        let mut add = |delete: &DeleteFile, batches: Vec<Rows>| {
            for key in batches.iter().flat_map(Rows::iter) {
                let sequence = latest.entry(key.data().into()).or_insert(i64::MIN);
                *sequence = delete.sequence_number().max(*sequence);
            }
        };
        // Avoid the compute pool. A pool thread that waited here could take on other work that
        // needs these same keys, and deadlock.
        let loaded = runtime::map_blocking(files, |delete| {
            let file = delete.file();
            runtime::guard(|| keys.read_one(&DataReader::open(table, &file, mapping)?))
                .map_err(|e| e.in_file(&file.path))
        })?;
        files.iter().zip(loaded).for_each(|(delete, batches)| add(delete, batches));
        keys.latest = latest;
        Ok(keys)
    }

    fn read_one(&self, reader: &DataReader) -> Result<Vec<Rows>> {
        let is_absent = |column: &&Column| {
            column.ty.kind().is_some() && reader.layout().leaf(column.id).is_none()
        };
        if let Some(column) = self.columns.iter().find(is_absent) {
            return Err(Error::corrupt(format!("it lacks its key column {:?}", column.name())));
        }
        let (roots, mut batches): (Vec<Field>, _) =
            (self.columns.iter().map(|c| c.root.clone()).collect(), Vec::new());
        reader.read_all(&roots, |roots, _| self.encode(&roots).map(|rows| batches.push(rows)))?;
        Ok(batches)
    }

    fn encode(&self, roots: &[ArrayRef]) -> Result<Rows> {
        let values = self.columns.iter().zip(roots).map(|(column, root)| column.in_root(root));
        self.encoder.encode(&values.collect::<Result<Vec<_>>>()?)
    }

    /// Returns which rows of a data file are not deleted. `roots` has the array of each key
    /// column's [`Column::root`]. Only deletes with a higher sequence number than the file's apply.
    pub fn survivors(&self, roots: &[ArrayRef], sequence_number: i64) -> Result<BooleanBuffer> {
        let keys = self.encode(roots)?;
        let stays = |row| {
            self.latest.get(keys.row(row).data()).is_none_or(|latest| *latest <= sequence_number)
        };
        Ok(BooleanBuffer::collect_bool(keys.num_rows(), stays))
    }
}
