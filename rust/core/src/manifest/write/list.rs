//! Encodes manifest lists.

use apache_avro::types::Value as Avro;
use bytes::Bytes;
use serde_json::json;

use super::codec::codec;
use super::record::{Record, array_of, nullable};
use crate::Result;
use crate::avro::Encoder;
use crate::manifest::{Entry, FieldSummary, ManifestFile, Status};
use crate::table::Table;

/// The snapshot that a manifest list is for, as recorded in the list's Avro header.
pub struct ListHeader {
    /// The id of the new snapshot.
    pub snapshot_id: i64,
    /// The id of its parent, unless it is the first.
    pub parent_id: Option<i64>,
    /// Its sequence number, which is not written in format version 1.
    pub sequence_number: i64,
    /// The first row id that it assigns, in format version 3.
    pub first_row_id: Option<i64>,
}

/// Sets a manifest's counts and lowest sequence number from its entries. That number is `i64::MAX`
/// if no live entry has one yet, because they will all inherit it.
pub fn tally(listed: &mut ManifestFile, entries: &[Entry]) {
    for status in [Status::Existing, Status::Added, Status::Deleted] {
        let chosen = || entries.iter().filter(|entry| entry.status == status);
        listed.files[status as usize] = Some(chosen().count() as i64);
        listed.rows[status as usize] =
            Some(chosen().map(|entry| entry.file.record_count.max(0)).sum());
    }
    let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
    listed.min_sequence_number =
        live.filter_map(|entry| entry.sequence_number).min().unwrap_or(i64::MAX);
}

/// Encodes a manifest list. Every manifest must have its counts: a missing one is written as 0.
pub fn encode_list(
    table: &Table,
    header: &ListHeader,
    manifests: &[ManifestFile],
) -> Result<Bytes> {
    let version = table.format_version;
    let record = manifest_record(version);
    let encoder = Encoder::new(record.schema(), codec(table)?)?;
    // Write one block, because a list that was cut off between blocks would still be valid Avro.
    let block = encoder.block(manifests.iter().map(|manifest| record.value(manifest)))?;
    let mut metadata = vec![
        ("snapshot-id", header.snapshot_id.to_string()),
        ("parent-snapshot-id", json!(header.parent_id).to_string()),
        ("format-version", version.to_string()),
    ];
    metadata.extend((version > 1).then(|| ("sequence-number", header.sequence_number.to_string())));
    metadata.extend(header.first_row_id.map(|first| ("first-row-id", first.to_string())));
    Ok(encoder.file(&metadata, &[block][..usize::from(!manifests.is_empty())]))
}

fn manifest_record(version: u8) -> Record<'static, ManifestFile> {
    let mut record = Record::<ManifestFile>::new("manifest_file");
    record.required(500, "manifest_path", "string", |m| m.path.to_string());
    record.required(501, "manifest_length", "long", |m| m.length);
    record.required(502, "partition_spec_id", "int", |m| m.spec_id);
    if version > 1 {
        record.required(517, "content", "int", |m| i32::from(m.holds_deletes));
        record.required(515, "sequence_number", "long", |m| m.sequence_number);
        record.required(516, "min_sequence_number", "long", |m| m.min_sequence_number);
    }
    record.required(503, "added_snapshot_id", "long", |m| m.added_snapshot_id);
    for (first_id, unit, ty) in [(504, "files", "int"), (512, "rows", "long")] {
        let statuses = [
            ("added", Status::Added),
            ("existing", Status::Existing),
            ("deleted", Status::Deleted),
        ];
        for (id, (word, status)) in (first_id..).zip(statuses) {
            let count = move |m: &ManifestFile| match unit {
                "files" => Avro::Int(m.files[status as usize].unwrap_or(0) as i32),
                _ => Avro::Long(m.rows[status as usize].unwrap_or(0)),
            };
            let name = format!("{word}_{unit}_count");
            match version {
                1 => record.optional(id, &name, ty, move |m| Some(count(m))),
                _ => record.required(id, &name, ty, count),
            }
        }
    }
    let mut summary = Record::<FieldSummary>::new("r508");
    summary.required(509, "contains_null", "boolean", |s| s.contains_null);
    summary.optional(518, "contains_nan", "boolean", |s| s.contains_nan);
    summary.optional(510, "lower_bound", "bytes", |s| s.lower.clone());
    summary.optional(511, "upper_bound", "bytes", |s| s.upper.clone());
    record.add(507, "partitions", json!(["null", array_of(508, summary.schema())]), move |m| {
        let all = |fields: &Vec<FieldSummary>| {
            fields.iter().map(|s| summary.value(s)).collect::<Result<_>>()
        };
        Ok(nullable(m.partitions.as_ref().map(all).transpose()?.map(Avro::Array)))
    });
    record.optional(519, "key_metadata", "bytes", |m| m.key_metadata.clone());
    if version > 2 {
        record.optional(520, "first_row_id", "long", |m| m.first_row_id);
    }
    record
}
