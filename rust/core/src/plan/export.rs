//! Converts a plan to Arrow batches.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
    UInt32Array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::SchemaRef;
use arrow_select::concat::concat;
use arrow_select::take::take;

use super::tasks::{Part, Plan};
use crate::datafile::DataFile;
use crate::manifest::{Entries, Tracked};
use crate::table::Table;
use crate::types::{Field, Type, arrow};
use crate::{Result, runtime};

/// Small parts are combined until a batch has this many rows. A larger part gets a batch of its
/// own, which can share the array of paths with the cached manifest.
const BATCH_ROWS: usize = 1024;

/// Returns the partition values of manifest entries, as a struct of [`Table::partition_fields`].
pub fn partition_column(
    table: &Table,
    fields: &[Field],
    entries: &[(&Tracked, &[u32])],
) -> Result<ArrayRef> {
    let column = |field: &Field| {
        let mut values = Vec::new();
        for (segment, rows) in entries {
            let slot = table
                .spec(segment.listed.spec_id)?
                .fields
                .iter()
                .position(|f| f.field_id == field.id);
            let stored = slot.map(|slot| &segment.entries().partition[slot].each);
            values.extend(rows.iter().map(|row| stored?.value(*row as usize)));
        }
        arrow::array(&field.ty, values.into_iter())
    };
    let (columns, rows) = (
        fields.iter().map(column).collect::<Result<_>>()?,
        entries.iter().map(|e| e.1.len()).sum(),
    );
    Ok(Arc::new(StructArray::try_new_with_length(arrow::fields(fields), columns, None, rows)?))
}

impl Plan {
    /// Returns a row for each data file, with the paths of its delete files.
    pub fn to_arrow(&self) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let partition = self.table.partition_fields();
        let path = Field::new(0, "element", true, Type::String);
        let columns = [
            ("file_path", Type::String),
            ("file_format", Type::String),
            ("spec_id", Type::Int),
            ("partition", Type::Struct(partition.clone())),
            ("record_count", Type::Long),
            ("file_size_in_bytes", Type::Long),
            ("delete_files", Type::List(Box::new(path.clone()))),
        ];
        let schema = arrow::schema(&columns.map(|(name, ty)| Field::new(0, name, true, ty)));
        let (mut groups, mut first) = (Vec::new(), 0);
        for end in 1..=self.parts.len() {
            if self.starts[end] - self.starts[first] >= BATCH_ROWS || end == self.parts.len() {
                groups.push(&self.parts[first..end]);
                first = end;
            }
        }
        let batches = runtime::map(groups, |parts| {
            let entries: Vec<_> =
                parts.iter().map(|part| (&part.segment, &part.rows[..])).collect();
            let rows = || {
                entries.iter().flat_map(|(segment, rows)| {
                    rows.iter().map(move |row| (*segment, *row as usize))
                })
            };
            let longs = |pick: fn(&Entries) -> &Vec<i64>| -> ArrayRef {
                Arc::new(
                    rows()
                        .map(|(segment, row)| pick(segment.entries())[row])
                        .collect::<Int64Array>(),
                )
            };
            let formats: Vec<&str> =
                rows().map(|(segment, row)| segment.entries().format[row].name()).collect();
            let counts = parts
                .iter()
                .flat_map(|part| (0..part.rows.len()).map(|index| part.deletes_of(index).len()));
            let deletes = parts
                .iter()
                .flat_map(|part| &part.deletes)
                .map(|place| self.deletes[*place as usize].key().0);
            let deletes = Arc::new(StringArray::from(deletes.collect::<Vec<_>>()));
            let columns: Vec<ArrayRef> = vec![
                paths(parts)?,
                Arc::new(StringArray::from(formats)),
                Arc::new(rows().map(|(segment, _)| segment.listed.spec_id).collect::<Int32Array>()),
                partition_column(&self.table, &partition, &entries)?,
                longs(|entries| &entries.record_count),
                longs(|entries| &entries.size),
                Arc::new(ListArray::try_new(
                    arrow::field(&path),
                    OffsetBuffer::from_lengths(counts),
                    deletes,
                    None,
                )?),
            ];
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        })?;
        Ok((schema, batches))
    }
}

fn paths(parts: &[Arc<Part>]) -> Result<ArrayRef> {
    let of_part = |part: &Arc<Part>| -> Result<ArrayRef> {
        let all = &part.segment.entries().path;
        match part.rows.len() == all.len() {
            true => Ok(Arc::new(all.clone())),
            false => Ok(take(all, &UInt32Array::from(part.rows.clone()), None)?),
        }
    };
    let arrays = parts.iter().map(of_part).collect::<Result<Vec<_>>>()?;
    Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

impl Plan {
    /// Returns a row for the data file of each task in a range, each followed by a row for each of
    /// its delete files.
    pub fn describe_tasks(&self, range: std::ops::Range<usize>) -> Result<RecordBatch> {
        let mut rows: Vec<(&Tracked, u32)> = Vec::new();
        let tasks: Vec<_> = self.tasks_in(range).collect();
        for task in &tasks {
            rows.push((&task.part.segment, task.row() as u32));
            for delete in task.deletes().iter().map(|place| &self.deletes[*place as usize]) {
                rows.push((&delete.segment, delete.row as u32));
            }
        }
        let entries: Vec<_> =
            rows.iter().map(|(segment, row)| (*segment, std::slice::from_ref(row))).collect();
        let files: Vec<_> = rows.iter().map(|(segment, row)| segment.file(*row as usize)).collect();
        let longs = |pick: fn(&DataFile) -> Option<i64>| -> ArrayRef {
            Arc::new(files.iter().map(pick).collect::<Int64Array>())
        };
        let texts = |pick: fn(&DataFile) -> Option<&str>| -> ArrayRef {
            Arc::new(files.iter().map(pick).collect::<StringArray>())
        };
        let ids =
            files.iter().map(|file| Some(file.details.equality_ids.iter().copied().map(Some)));
        Ok(RecordBatch::try_from_iter([
            ("content", longs(|file| Some(file.content as i64))),
            ("file_path", texts(|file| Some(&file.path))),
            ("file_format", texts(|file| Some(file.format.name()))),
            ("spec_id", longs(|file| Some(file.spec_id.into()))),
            ("partition", partition_column(&self.table, &self.table.partition_fields(), &entries)?),
            ("record_count", longs(|file| Some(file.record_count))),
            ("file_size_in_bytes", longs(|file| Some(file.size))),
            ("equality_ids", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(ids))),
            ("referenced_data_file", texts(|file| file.details.referenced_data_file.as_deref())),
            ("content_offset", longs(|file| file.details.content_offset)),
            ("content_size_in_bytes", longs(|file| file.details.content_size)),
        ])?)
    }
}
