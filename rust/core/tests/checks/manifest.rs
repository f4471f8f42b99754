//! The manifest decoder against apache-avro's reading of the same bytes.

use std::sync::Arc;

use apache_avro::Reader;
use apache_avro::types::Value as Avro;
use floeberg_core::datafile::{Content, DataFile, Details, Format, Metrics};
use floeberg_core::filter::Facts;
use floeberg_core::manifest::write::{ListHeader, encode_list, encode_manifests};
use floeberg_core::manifest::*;
use floeberg_core::storage::Storage;
use floeberg_core::table::Table;
use floeberg_core::types::{Datum, Type, Value};
use proptest::collection::vec;
use proptest::option::of;
use proptest::prelude::*;
use serde_json::json;

/// Ids of one, two and five bytes.
const IDS: [i32; 6] = [1, 2, 63, 65, 5000, 2_000_000_000];

fn table(version: u8) -> Table {
    let metadata = json!({
        "format-version": version, "location": "/t", "current-schema-id": 0, "default-spec-id": 0,
        "schemas": [{"schema-id": 0, "fields": [{"id": 1, "name": "n", "type": "long"}, {"id": 2, "name": "s", "type": "string"}]}],
        "partition-specs": [{"spec-id": 0, "fields": [
            {"source-id": 1, "field-id": 1000, "name": "n", "transform": "identity"},
            {"source-id": 2, "field-id": 1001, "name": "1 글", "transform": "identity"},
        ]}],
    });
    Table::new(Arc::new(Storage::default()), metadata.to_string().as_bytes()).unwrap()
}

/// Mostly all ids in order, as real entries have them, and sometimes any of them in any order.
fn keyed<V: Strategy>(values: V) -> impl Strategy<Value = Vec<(i32, V::Value)>> {
    let some = prop::sample::subsequence(IDS.to_vec(), 0..=6).prop_shuffle();
    (prop_oneof![3 => Just(IDS.to_vec()), 1 => some], vec(values, 6))
        .prop_map(|(ids, values)| ids.into_iter().zip(values).collect())
}

fn entry() -> impl Strategy<Value = Entry> {
    let count = || prop_oneof![Just(0), Just(900), 0..i64::MAX];
    let bound = || prop_oneof![vec(any::<u8>(), 0..9), vec(any::<u8>(), 60..70)];
    let metrics = (keyed(count()), keyed(count()), keyed(count()), keyed(bound()), keyed(bound()));
    let status = prop::sample::select(vec![Status::Existing, Status::Added, Status::Deleted]);
    (status, 1..3i64, of(0..9i64), of(any::<i64>()), of(vec(any::<char>(), 0..4)), metrics)
        .prop_map(
            |(
                status,
                snapshot_id,
                sequence_number,
                number,
                text,
                (column_sizes, value_counts, null_counts, lower_bounds, upper_bounds),
            )| {
                let text = text.map(String::from_iter);
                let metrics = Metrics {
                    column_sizes,
                    value_counts,
                    null_counts,
                    lower_bounds,
                    upper_bounds,
                    nan_counts: Vec::new(),
                };
                let file = DataFile {
                    content: Content::Data,
                    path: format!("/t/{text:?}/{number:?}"),
                    format: Format::Parquet,
                    spec_id: 0,
                    partition: vec![
                        number.map(Value::Int),
                        text.map(|text| Value::Bytes(text.into())),
                    ],
                    record_count: 900,
                    size: snapshot_id << 40,
                    first_row_id: None,
                    details: Details {
                        metrics,
                        split_offsets: vec![4, 1 << 33],
                        sort_order_id: Some(0),
                        ..Details::default()
                    },
                    manifest: None,
                };
                Entry {
                    status,
                    snapshot_id,
                    sequence_number,
                    file_sequence_number: sequence_number,
                    file,
                }
            },
        )
}

fn get<'a>(record: &'a Avro, name: &str) -> &'a Avro {
    let Avro::Record(fields) = record else { panic!("{record:?} is no record") };
    match fields.iter().find(|(field, _)| field == name).map_or(&Avro::Null, |(_, value)| value) {
        Avro::Union(_, inner) => inner,
        plain => plain,
    }
}

fn datum(value: &Avro) -> Option<Datum<'_>> {
    match value {
        Avro::Int(value) => Some(Datum::Int((*value).into())),
        Avro::Long(value) => Some(Datum::Int(*value)),
        Avro::String(value) => Some(Datum::Bytes(value.as_bytes())),
        Avro::Bytes(value) => Some(Datum::Bytes(value)),
        _ => None,
    }
}

fn lookup<'a>(file: &'a Avro, map: &str, id: i32) -> Option<Datum<'a>> {
    let Avro::Array(pairs) = get(file, map) else { return None };
    datum(get(pairs.iter().find(|pair| *get(pair, "key") == Avro::Int(id))?, "value"))
}

/// A long upper bound may have been cut, so it must cover every value that starts with it.
fn above_longer_values(upper: Datum) -> Option<Vec<u8>> {
    let Datum::Bytes(bytes) = upper else { panic!("{upper:?} is not binary") };
    let mut bytes = bytes.to_vec();
    if bytes.len() >= 16 {
        while bytes.pop_if(|last| *last == u8::MAX).is_some() {}
        *bytes.last_mut()? += 1;
    }
    Some(bytes)
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn manifests_decode_as_apache_avro_reads_them(
        entries in vec(entry(), 1..200),
        ids in prop::sample::subsequence(IDS.to_vec(), 0..4).prop_shuffle(),
        version in 1..=3u8,
    ) {
        let table = table(version);
        let (data, mut listed) = encode_manifests(&table, &entries, usize::MAX).unwrap().remove(0);
        listed.sequence_number = 77;
        let columns: Vec<_> = ids.iter().map(|id| (*id, Type::Binary)).collect();
        let decode = |whole| {
            let manifest = Manifest::decode(data.clone(), Wanted { spec: &table.specs[0], columns: &columns, whole });
            Arc::new(manifest.unwrap()).tracked(&Arc::new(listed.clone())).next().unwrap()
        };
        let (quick, whole) = (decode(false), decode(true));
        let records: Vec<Avro> = Reader::new(&data[..]).unwrap().map(Result::unwrap).collect();
        prop_assert_eq!((quick.entries().len(), records.len()), (entries.len(), entries.len()));
        for (row, record) in records.iter().enumerate() {
            let (found, file) = (quick.entry(row), get(record, "data_file"));
            prop_assert_eq!(datum(get(record, "status")), Some(Datum::Int(found.status as i64)));
            prop_assert_eq!(datum(get(record, "snapshot_id")), Some(Datum::Int(found.snapshot_id)));
            prop_assert_eq!(datum(get(record, "sequence_number")).or(Some(Datum::Int(77))), found.sequence_number.map(Datum::Int));
            prop_assert_eq!(datum(get(file, "file_path")), Some(Datum::Bytes(found.file.path.as_bytes())));
            prop_assert_eq!(datum(get(file, "file_size_in_bytes")), Some(Datum::Int(found.file.size)));
            for (name, value) in ["n", "_1_x20_xAE00"].into_iter().zip(&found.file.partition) {
                prop_assert_eq!(datum(get(get(file, "partition"), name)), value.as_ref().map(Value::datum));
            }
            for id in &ids {
                let count = |map| lookup(file, map, *id).map(|count| if let Datum::Int(count) = count { count } else { -1 });
                let counts = [count("value_counts"), count("null_value_counts"), None];
                let counts = if counts[0].is_some_and(|values| values != 900) { [None; 3] } else { counts };
                let bounds = (lookup(file, "lower_bounds", *id), lookup(file, "upper_bounds", *id));
                let recorded = Facts::recorded(&Type::Binary, bounds, counts);
                let raised = recorded.upper.and_then(above_longer_values);
                let expected = Facts { upper: raised.as_deref().map(Datum::Bytes), ..recorded };
                for segment in [&quick, &whole] {
                    let facts = segment.stats(*id, &Type::Binary).unwrap().each.get(row);
                    prop_assert_eq!(facts, expected);
                }
            }
            prop_assert_eq!(DataFile { manifest: None, ..whole.file(row) }, entries[row].file.clone());
        }
    }

    #[test]
    fn manifest_lists_decode_as_apache_avro_reads_them(groups in vec(vec(entry(), 1..4), 0..5)) {
        let table = table(3);
        let describe = |(n, entries): (i64, &Vec<Entry>)| {
            let (_, listed) = encode_manifests(&table, entries, usize::MAX).unwrap().remove(0);
            ManifestFile { path: format!("m{n}").into(), sequence_number: n, first_row_id: (n > 1).then_some(n << 35), ..listed }
        };
        let manifests: Vec<_> = (0..).zip(&groups).map(describe).collect();
        let header = ListHeader { snapshot_id: 1, parent_id: None, sequence_number: 9, first_row_id: Some(0) };
        let data = encode_list(&table, &header, &manifests).unwrap();
        let found = decode_list(data.clone()).unwrap();
        prop_assert!(found.iter().map(AsRef::as_ref).eq(&manifests));
        for (record, found) in Reader::new(&data[..]).unwrap().map(Result::unwrap).zip(found.iter()) {
            let numbers = [
                ("manifest_length", Some(found.length)),
                ("sequence_number", Some(found.sequence_number)),
                ("added_files_count", found.files[Status::Added as usize]),
                ("existing_rows_count", found.rows[Status::Existing as usize]),
                ("deleted_rows_count", found.rows[Status::Deleted as usize]),
                ("first_row_id", found.first_row_id),
            ];
            for (name, number) in numbers {
                prop_assert_eq!(datum(get(&record, name)), number.map(Datum::Int), "{}", name);
            }
        }
    }
}
