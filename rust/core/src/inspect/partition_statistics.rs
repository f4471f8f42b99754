//! Writes the spec's partition statistics file: the `partitions` table in a form for other engines.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};

use super::partitions::{Totals, order};
use crate::Result;
use crate::datafile::{Content, FileWriter, MetricsPlan, ParquetFormat, ParquetSettings};
use crate::table::Table;
use crate::transform::Partition;
use crate::types::{Datum, Field, Type, Value, arrow};

const GROUP_ROWS: usize = 65_536;
const DATA: usize = Content::Data as usize;
const POSITION: usize = Content::PositionDeletes as usize;
const EQUALITY: usize = Content::EqualityDeletes as usize;

/// A column of the file, and how to get its value.
type Counter = (Field, fn(&Totals) -> Option<i64>);

/// Returns the columns that follow `partition`.
fn counters(format_version: u8) -> Vec<Counter> {
    let int = |id, name, required| Field::new(id, name, required, Type::Int);
    let long = |id, name, required| Field::new(id, name, required, Type::Long);
    let v3 = format_version >= 3;
    let mut all: Vec<Counter> = vec![
        (int(2, "spec_id", true), |t| Some(t.spec_id.into())),
        (long(3, "data_record_count", true), |t| Some(t.records[DATA])),
        (int(4, "data_file_count", true), |t| Some(t.files[DATA])),
        (long(5, "total_data_file_size_in_bytes", true), |t| Some(t.data_size)),
        (long(6, "position_delete_record_count", v3), |t| Some(t.records[POSITION])),
        (int(7, "position_delete_file_count", v3), |t| Some(t.files[POSITION] - t.vectors)),
        (long(8, "equality_delete_record_count", v3), |t| Some(t.records[EQUALITY])),
        (int(9, "equality_delete_file_count", v3), |t| Some(t.files[EQUALITY])),
        // Iceberg Java derives a later snapshot's file from this one, and would copy this count
        // without updating it.
        (long(10, "total_record_count", false), |_| None),
        (long(11, "last_updated_at", false), |t| t.updated.map(|(time, _)| time)),
        (long(12, "last_updated_snapshot_id", false), |t| t.updated.map(|(_, id)| id)),
    ];
    if v3 {
        all.push((int(13, "dv_count", true), |t| Some(t.vectors)));
    }
    all
}

/// Writes a durable Parquet file, and returns its size. If there is no partition to describe, it
/// writes nothing.
pub fn write(table: &Table, mut rows: Vec<Totals>, location: &str) -> Result<Option<i64>> {
    let mut unified = table.partition_fields();
    unified.retain(|field| field.ty != Type::Unknown);
    if unified.is_empty() || rows.is_empty() {
        return Ok(None);
    }
    for row in &mut rows {
        let spec = table.spec(row.spec_id)?;
        let value = |field: &Field| {
            let slot = spec.fields.iter().position(|each| each.field_id == field.id)?;
            row.partition.get(slot)?.clone()
        };
        row.partition = unified.iter().map(value).collect();
    }
    rows.sort_by(|a, b| order(&a.partition, &b.partition).then(a.spec_id.cmp(&b.spec_id)));
    let counters = counters(table.format_version);
    let mut fields = vec![Field::new(1, "partition", true, Type::Struct(unified.clone()))];
    fields.extend(counters.iter().map(|(field, _)| field.clone()));
    let settings = ParquetSettings { table, content: Content::Data };
    let format = Arc::new(ParquetFormat::new(&settings, &fields, MetricsPlan::full(&[]))?);
    let batch = |rows: &[Totals]| -> Result<RecordBatch> {
        let mut columns = vec![partition_column(&unified, rows)?];
        for (field, get) in &counters {
            columns.push(arrow::array(&field.ty, rows.iter().map(|t| get(t).map(Datum::Int)))?);
        }
        arrow::batch(format.schema.clone(), columns, rows.len())
    };
    let mut writer = FileWriter::create(&table.storage, &format, location.into())?;
    for group in rows.chunks(GROUP_ROWS) {
        writer.write_group(&[batch(group)?])?;
    }
    let file = writer.finish(Content::Data, table.default_spec_id, Partition::default())?;
    table.storage.sync(&[location])?;
    Ok(Some(file.size))
}

fn partition_column(fields: &[Field], rows: &[Totals]) -> Result<ArrayRef> {
    let column = |(slot, field): (usize, &Field)| {
        arrow::array(&field.ty, rows.iter().map(|t| t.partition[slot].as_ref().map(Value::datum)))
    };
    let columns = fields.iter().enumerate().map(column).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(arrow::fields(fields), columns, None)?))
}
