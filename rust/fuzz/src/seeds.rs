//! Small valid inputs for the fuzz targets, mostly made by floeberg's own writers.

use std::sync::{Arc, LazyLock};

use floeberg_core::datafile::{Content, DataFile, Details, Format, Metrics};
use floeberg_core::deletes::{Positions, puffin, vector};
use floeberg_core::manifest::write::{ListHeader, encode_list, encode_manifests};
use floeberg_core::manifest::{Entry, Status};
use floeberg_core::storage::Storage;
use floeberg_core::table::Table;
use floeberg_core::types::Value;
use serde_json::json;

/// The data file that the seeds' manifests and deletion vectors refer to.
pub const DATA_PATH: &str = "/t/data/a.parquet";
/// A table with columns of most types, partitioned by several transforms.
pub static TABLE: LazyLock<Table> =
    LazyLock::new(|| table("write.avro.compression-codec", "uncompressed"));

/// Makes that table with one property.
pub fn table(key: &str, value: &str) -> Table {
    let nested = json!({"type": "struct", "fields": [{"id": 99, "name": "x y", "type": "int"}]});
    let types = [
        ("i", json!("int")),
        ("l", json!("long")),
        ("s", json!("string")),
        ("d", json!("decimal(9, 2)")),
        ("ts", json!("timestamptz")),
        ("ns", json!("timestamp_ns")),
        ("f", json!("float")),
        ("u", json!("uuid")),
        ("b", json!("boolean")),
        ("day", json!("date")),
        ("t", json!("time")),
        ("x", json!("binary")),
        ("n", nested),
    ];
    let fields: Vec<_> = (1..)
        .zip(types)
        .map(|(id, (name, ty))| json!({"id": id, "name": name, "type": ty}))
        .collect();
    let transforms = [
        "truncate[10]",
        "truncate[7]",
        "truncate[2]",
        "bucket[4]",
        "month",
        "hour",
        "identity",
        "identity",
    ];
    let field = |(id, transform)| json!({"source-id": id, "field-id": 999 + id, "name": format!("p{id}"), "transform": transform});
    let metadata = json!({
        "format-version": 3, "location": "/t", "current-schema-id": 0, "default-spec-id": 0,
        "properties": {key: value},
        "schemas": [{"schema-id": 0, "fields": fields}],
        "partition-specs": [{"spec-id": 0, "fields": (1..).zip(transforms).map(field).collect::<Vec<_>>()}],
    });
    Table::new(Arc::new(Storage::default()), metadata.to_string().as_bytes())
        .expect("the metadata is valid")
}

fn data_file(number: i64) -> DataFile {
    let counts = |count| (1..4).map(|id| (id, count)).collect();
    let bounds =
        || vec![(1, vec![1, 0, 0, 0]), (2, number.to_le_bytes().into()), (3, b"ab".into())];
    let (value_counts, null_counts) = (counts(5), counts(number));
    let metrics = Metrics {
        value_counts,
        null_counts,
        lower_bounds: bounds(),
        upper_bounds: bounds(),
        ..Metrics::default()
    };
    let (int, text) = (Some(Value::Int(number)), Some(Value::Bytes(b"ab".into())));
    DataFile {
        content: Content::Data,
        path: DATA_PATH.into(),
        format: Format::Parquet,
        spec_id: 0,
        partition: vec![
            int.clone(),
            None,
            text,
            int.clone(),
            int,
            None,
            Some(Value::Float(0.5)),
            Some(Value::Bytes(vec![7; 16])),
        ],
        record_count: 5,
        size: 100,
        first_row_id: None,
        details: Details {
            metrics,
            split_offsets: vec![4],
            equality_ids: vec![1],
            ..Details::default()
        },
        manifest: None,
    }
}

/// A manifest and a manifest list in each codec.
pub fn manifests() -> Vec<Vec<u8>> {
    let entry = |n| Entry {
        status: Status::Added,
        snapshot_id: 1,
        sequence_number: None,
        file_sequence_number: None,
        file: data_file(n),
    };
    let header =
        ListHeader { snapshot_id: 1, parent_id: None, sequence_number: 1, first_row_id: Some(0) };
    let both = |codec| {
        let table = table("write.avro.compression-codec", codec);
        let (manifest, listed) = encode_manifests(&table, &[0, 1, 300].map(entry), 1 << 20)
            .expect("it is valid")
            .remove(0);
        [manifest.into(), encode_list(&table, &header, &[listed]).expect("it is valid").into()]
    };
    ["uncompressed", "gzip", "snappy", "zstd", "bzip2"].into_iter().flat_map(both).collect()
}

/// The manifests, and an Avro file with types that manifests do not use.
pub fn containers() -> Vec<Vec<u8>> {
    let schema = json!({"type": "record", "name": "r", "fields": [
        {"name": "e", "type": {"type": "enum", "name": "e", "symbols": ["a", "b"]}},
        {"name": "again", "type": ["null", "e"]},
        {"name": "m", "type": {"type": "map", "values": {"type": "array", "items": "boolean"}}},
        {"name": "d", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 1}},
    ]})
    .to_string();
    let length = [(schema.len() << 1) as u8 | 0x80, (schema.len() >> 6) as u8];
    let row = b"\x02\x02\x00\x02\x02k\x04\x01\x00\x00\x00\x02\x7f";
    let parts: [&[u8]; 8] = [
        b"Obj\x01\x02\x16avro.schema",
        &length,
        schema.as_bytes(),
        &[0],
        &[9; 16],
        &[2, 2 * row.len() as u8],
        row,
        &[9; 16],
    ];
    manifests().into_iter().chain([parts.concat()]).collect()
}

fn bitmaps() -> [Positions; 3] {
    let mut runs: Positions = (0..70_000).collect();
    runs.optimize();
    [[1, 5, 1 << 40].into_iter().collect(), (0..10_000).step_by(2).collect(), runs]
}

/// Puffin files that hold a sparse, a dense and a run-length bitmap.
pub fn puffins() -> Vec<Vec<u8>> {
    bitmaps()
        .map(|positions| {
            puffin::encode("p", &data_file(0), &positions).expect("it is valid").0.into()
        })
        .into()
}

/// Deletion vectors, each with and without its length and checksum.
pub fn vectors() -> Vec<Vec<u8>> {
    let blobs = bitmaps().map(|positions| vector::encode(&positions).expect("it is valid"));
    blobs.iter().flat_map(|blob| [blob.clone(), blob[4..blob.len() - 4].to_vec()]).collect()
}

/// Filters that use a wide range of operators and literals.
pub fn filters() -> Vec<Vec<u8>> {
    [
        "i >= -2147483648 AND NOT (l < 1.5e3 OR 5 <> l) AND d BETWEEN -0.01 AND 1e40",
        "s LIKE 'a\\_é%b' ESCAPE '\\' OR s NOT IN ('it''s', NULL) OR \"n\".`x y` IS NOT NULL",
        "ts < TIMESTAMP '1969-12-31 23:59:59.999999+09:00' AND ns = DATE '2262-04-11' AND day > '0001-01-01T00:00Z'",
        "f IS NOT NAN AND NOT f > 'inf' AND b AND b IS NOT FALSE AND t <= TIME '10:30' AND x = X'00ff'",
        "u IN (UUID 'f79c3e09-677c-4bbd-a479-3f349cb785e7') OR _row_id = 3 OR TRUE",
    ]
    .map(Vec::from)
    .into()
}
