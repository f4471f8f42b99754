//! Encodes manifests.

use apache_avro::types::Value as Avro;
use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::codec::codec;
use super::record::{Record, array, array_of, nullable};
use super::tally;
use crate::avro::Encoder;
use crate::datafile::{Content, DataFile, Metrics};
use crate::manifest::{Entry, FieldSummary, ManifestFile};
use crate::table::Table;
use crate::transform::{Partition, PartitionField, PartitionSpec, Transform};
use crate::types::{Datum, Type, Value, decimal_size};
use crate::{Error, Result, runtime};

const ENTRIES_PER_BLOCK: usize = 128;

/// Encodes entries as manifests of about `target_size` bytes. The entries must have the same spec,
/// and be all data files or all delete files.
///
/// Returns each manifest's bytes and its entry for the manifest list. The caller fills in that
/// entry's path, snapshot id and sequence number.
pub fn encode_manifests(
    table: &Table,
    entries: &[Entry],
    target_size: usize,
) -> Result<Vec<(Bytes, ManifestFile)>> {
    let Some(first) = entries.first() else { return Ok(Vec::new()) };
    let (spec, holds_deletes) =
        (table.spec(first.file.spec_id)?, first.file.content != Content::Data);
    if holds_deletes && table.format_version == 1 {
        return Err(Error::unsupported("a format version 1 table cannot hold delete files"));
    }
    let record = entry_record(table.format_version, spec)?;
    let encoder = Encoder::new(record.schema(), codec(table)?)?;
    let blocks = runtime::map(entries.chunks(ENTRIES_PER_BLOCK).collect(), |chunk| {
        encoder.block(chunk.iter().map(|entry| record.value(entry)))
    })?;
    let header = header(table, spec, holds_deletes)?;
    let (mut manifests, mut start, mut size) = (Vec::new(), 0, 0);
    for end in 1..=blocks.len() {
        size += blocks[end - 1].len();
        if size >= target_size || end == blocks.len() {
            let entries =
                &entries[start * ENTRIES_PER_BLOCK..entries.len().min(end * ENTRIES_PER_BLOCK)];
            let data = encoder.file(&header, &blocks[start..end]);
            let summary =
                |(slot, field): (usize, &PartitionField)| summarize(entries, slot, &field.ty);
            let summaries: Vec<_> = spec.fields.iter().enumerate().map(summary).collect();
            // Readers disagree on the order of UUIDs, so a range of them would mislead some.
            let is_uuid_range =
                |(f, s): (&PartitionField, &FieldSummary)| f.ty == Type::Uuid && s.lower != s.upper;
            let mut listed = ManifestFile {
                length: data.len() as i64,
                spec_id: spec.id,
                holds_deletes,
                partitions: (!spec.fields.iter().zip(&summaries).any(is_uuid_range))
                    .then_some(summaries),
                ..ManifestFile::default()
            };
            tally(&mut listed, entries);
            manifests.push((data, listed));
            (start, size) = (end, 0);
        }
    }
    Ok(manifests)
}

fn header(
    table: &Table,
    spec: &PartitionSpec,
    deletes: bool,
) -> Result<Vec<(&'static str, String)>> {
    let json = table.json()?;
    let find = |list: &str, key: &str, id: i32| {
        json[list].as_array().and_then(|items| items.iter().find(|item| item[key] == id))
    };
    // Readers bind the spec to this schema, so it must still have the spec's source columns.
    let sources = || spec.fields.iter().filter_map(|field| field.source_id);
    let schema =
        table.schemas().iter().find(|schema| sources().all(|id| schema.column(id).is_some()));
    let schema_id = schema.unwrap_or(&table.schema).id;
    let mut header = vec![
        ("schema", find("schemas", "schema-id", schema_id).unwrap_or(&Json::Null).to_string()),
        ("schema-id", schema_id.to_string()),
        (
            "partition-spec",
            find("partition-specs", "spec-id", spec.id).unwrap_or(&Json::Null)["fields"]
                .to_string(),
        ),
        ("partition-spec-id", spec.id.to_string()),
        ("format-version", table.format_version.to_string()),
    ];
    if table.format_version > 1 {
        header.push(("content", if deletes { "deletes" } else { "data" }.into()));
    }
    Ok(header)
}

fn summarize(entries: &[Entry], slot: usize, ty: &Type) -> FieldSummary {
    let values =
        || entries.iter().map(|entry| entry.file.partition[slot].as_ref().map(Value::datum));
    let ordinary = || values().flatten().filter(|value| !value.is_nan());
    FieldSummary {
        contains_null: values().any(|value| value.is_none()),
        contains_nan: Some(values().flatten().any(Datum::is_nan)),
        lower: ordinary().min_by(Datum::total_cmp).map(|value| value.to_bound(ty)),
        upper: ordinary().max_by(Datum::total_cmp).map(|value| value.to_bound(ty)),
    }
}

fn entry_record(version: u8, spec: &PartitionSpec) -> Result<Record<'_, Entry>> {
    let file = file_record(version, spec)?;
    let mut record = Record::<Entry>::new("manifest_entry");
    record.required(0, "status", "int", |entry| entry.status as i32);
    if version == 1 {
        record.required(1, "snapshot_id", "long", |entry| entry.snapshot_id);
    } else {
        record.optional(1, "snapshot_id", "long", |entry| Some(entry.snapshot_id));
        record.optional(3, "sequence_number", "long", |entry| entry.sequence_number);
        record.optional(4, "file_sequence_number", "long", |entry| entry.file_sequence_number);
    }
    record.add(2, "data_file", file.schema(), move |entry| file.value(&entry.file));
    Ok(record)
}

fn file_record(version: u8, spec: &PartitionSpec) -> Result<Record<'_, DataFile>> {
    let partition = partition_record(spec)?;
    let mut record = Record::<DataFile>::new("r2");
    if version > 1 {
        record.required(134, "content", "int", |file| file.content as i32);
    }
    record.required(100, "file_path", "string", |file| file.path.clone());
    record.required(101, "file_format", "string", |file| file.format.name());
    record.add(102, "partition", partition.schema(), move |file| partition.value(&file.partition));
    record.required(103, "record_count", "long", |file| file.record_count);
    record.required(104, "file_size_in_bytes", "long", |file| file.size);
    if version == 1 {
        record.required(105, "block_size_in_bytes", "long", |_| 64i64 << 20);
    }
    id_map(&mut record, (108, 117), "column_sizes", "long", |m| &m.column_sizes);
    id_map(&mut record, (109, 119), "value_counts", "long", |m| &m.value_counts);
    id_map(&mut record, (110, 121), "null_value_counts", "long", |m| &m.null_counts);
    id_map(&mut record, (137, 138), "nan_value_counts", "long", |m| &m.nan_counts);
    id_map(&mut record, (125, 126), "lower_bounds", "bytes", |m| &m.lower_bounds);
    id_map(&mut record, (128, 129), "upper_bounds", "bytes", |m| &m.upper_bounds);
    record.optional(131, "key_metadata", "bytes", |file| file.details.key_metadata.clone());
    record.optional(132, "split_offsets", array_of(133, "long"), |file| {
        array(file.details.split_offsets.iter().map(|offset| Avro::Long(*offset)))
    });
    if version > 1 {
        record.optional(135, "equality_ids", array_of(136, "int"), |file| {
            array(file.details.equality_ids.iter().map(|id| Avro::Int(*id)))
        });
    }
    record.optional(140, "sort_order_id", "int", |file| file.details.sort_order_id);
    if version > 2 {
        record.optional(142, "first_row_id", "long", |file| file.first_row_id);
    }
    if version > 1 {
        record.optional(143, "referenced_data_file", "string", |f| {
            f.details.referenced_data_file.clone()
        });
    }
    if version > 2 {
        record.optional(144, "content_offset", "long", |file| file.details.content_offset);
        record.optional(145, "content_size_in_bytes", "long", |file| file.details.content_size);
    }
    Ok(record)
}

/// A map keyed by field id, which Avro stores as an array of pairs.
fn id_map<V: Clone + Into<Avro> + 'static>(
    record: &mut Record<DataFile>,
    (id, key_id): (i32, i32),
    name: &str,
    value_type: &str,
    pairs: fn(&Metrics) -> &Vec<(i32, V)>,
) {
    let pair = json!({"type": "record", "name": format!("k{key_id}_v{}", key_id + 1), "fields": [
        {"name": "key", "type": "int", "field-id": key_id},
        {"name": "value", "type": value_type, "field-id": key_id + 1},
    ]});
    let ty = json!({"type": "array", "logicalType": "map", "items": pair});
    record.optional(id, name, ty, move |file| {
        array(pairs(&file.details.metrics).iter().map(|(key, value)| {
            Avro::Record(vec![
                ("key".into(), Avro::Int(*key)),
                ("value".into(), value.clone().into()),
            ])
        }))
    });
}

fn partition_record(spec: &PartitionSpec) -> Result<Record<'_, Partition>> {
    let mut record = Record::<Partition>::new("r102");
    for (slot, field) in spec.fields.iter().enumerate() {
        let ty = json!(["null", partition_type(field)?]);
        record.add(field.field_id, &field.name, ty, move |partition| {
            partition[slot]
                .as_ref()
                .map(|value| partition_value(value, field))
                .transpose()
                .map(nullable)
        });
    }
    Ok(record)
}

fn partition_type(field: &PartitionField) -> Result<Json> {
    let fixed = |size: usize| json!({"type": "fixed", "name": format!("fixed_{}", field.field_id), "size": size});
    let with = |mut ty: Json, attributes: Json| {
        for (key, value) in attributes.as_object().into_iter().flatten() {
            ty[key] = value.clone();
        }
        ty
    };
    Ok(match &field.ty {
        Type::Boolean | Type::Int | Type::Long | Type::Float | Type::Double | Type::String => {
            field.ty.to_string().into()
        }
        Type::Binary => "bytes".into(),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp { zoned, nanos } => {
            let logical = if *nanos { "timestamp-nanos" } else { "timestamp-micros" };
            json!({"type": "long", "logicalType": logical, "adjust-to-utc": zoned})
        }
        Type::Uuid => with(fixed(16), json!({"logicalType": "uuid"})),
        Type::Fixed(size) => fixed(*size as usize),
        Type::Decimal { precision, scale } => with(
            fixed(decimal_size(*precision)),
            json!({"logicalType": "decimal", "precision": precision, "scale": scale}),
        ),
        _ if field.transform == Transform::Void => "int".into(),
        _ => {
            let (name, transform) = (&field.name, &field.transform);
            let why = format!(
                "cannot write the partition field {name:?}: its transform {transform} or its source column is unknown"
            );
            return Err(Error::unsupported(why));
        }
    })
}

fn partition_value(value: &Value, field: &PartitionField) -> Result<Avro> {
    let unfit = || {
        Error::invalid(format!(
            "a value of the partition field {:?} does not fit {}",
            field.name, field.ty
        ))
    };
    Ok(match (value, &field.ty) {
        (Value::Int(value), Type::Boolean) => Avro::Boolean(*value != 0),
        (Value::Int(value), Type::Int | Type::Date) => {
            Avro::Int((*value).try_into().map_err(|_| unfit())?)
        }
        (Value::Int(value), _) => Avro::Long(*value),
        (Value::Float(value), Type::Float) => Avro::Float(*value as f32),
        (Value::Float(value), _) => Avro::Double(*value),
        (Value::Decimal(unscaled), Type::Decimal { precision, .. }) => {
            let size = decimal_size(*precision);
            if value.datum().to_bound(&field.ty).len() > size {
                return Err(unfit());
            }
            Avro::Fixed(size, unscaled.to_be_bytes()[16 - size..].to_vec())
        }
        (Value::Bytes(text), Type::String) => {
            Avro::String(String::from_utf8(text.clone()).map_err(|_| unfit())?)
        }
        (Value::Bytes(bytes), Type::Binary) => Avro::Bytes(bytes.clone()),
        (Value::Bytes(bytes), Type::Uuid) if bytes.len() == 16 => Avro::Fixed(16, bytes.clone()),
        (Value::Bytes(bytes), Type::Fixed(size)) if bytes.len() == *size as usize => {
            Avro::Fixed(bytes.len(), bytes.clone())
        }
        _ => return Err(unfit()),
    })
}
