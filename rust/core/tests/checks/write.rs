//! Sorted writes against the standard library's stable sort, and the Hilbert curve's defining steps.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use floeberg_core::datafile::DataReader;
use floeberg_core::table::Table;
use floeberg_core::write::{Writer, hilbert_positions};
use proptest::prelude::*;
use serde_json::json;

use crate::seeded;

/// Writes rows of a key and a row number, and returns the row numbers as the files store them.
fn stored_order(keys: &[Option<i64>], buffer_bytes: usize, as_a_whole: bool) -> Vec<i64> {
    let folder = tempfile::tempdir().unwrap();
    let field = |id, name| json!({"id": id, "name": name, "type": "long", "required": false});
    let key = json!({"source-id": 1, "transform": "identity", "direction": "desc", "null-order": "nulls-last"});
    let metadata = json!({
        "format-version": 2,
        "location": folder.path(),
        "properties": {"floeberg.write.buffer-bytes": buffer_bytes.to_string()},
        "schemas": [{"schema-id": 0, "type": "struct", "fields": [field(1, "k"), field(2, "n")]}],
        "current-schema-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "default-spec-id": 0,
        "sort-orders": [{"order-id": 1, "fields": [key]}],
        "default-sort-order-id": 1,
    });
    let table = Arc::new(Table::new(Arc::default(), metadata.to_string().as_bytes()).unwrap());
    let mut writer = Writer::new(table.clone(), false, None).unwrap();
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from(keys.to_vec())),
        Arc::new(Int64Array::from_iter_values(0..keys.len() as i64)),
    ];
    let all = RecordBatch::try_new(writer.schema().clone(), columns).unwrap();
    let mut batches = (0..keys.len()).step_by(16).map(|at| all.slice(at, 16.min(keys.len() - at)));
    match as_a_whole {
        true => writer.write_sorted(batches.map(Ok)).unwrap(),
        false => batches.try_for_each(|batch| writer.write(&batch)).unwrap(),
    }
    let mut order = Vec::new();
    for file in writer.finish().unwrap() {
        let reader = DataReader::open(&table, &file, None).unwrap();
        let each = |columns: Vec<ArrayRef>, _| {
            order.extend(columns[1].as_primitive::<Int64Type>().values());
            Ok(())
        };
        reader.read_all(&table.schema.fields, each).unwrap();
    }
    order
}

#[test]
fn the_hilbert_curve_visits_every_cell_once_in_single_steps() {
    for (dimensions, bits) in [(1, 6), (2, 1), (2, 6), (3, 4), (5, 2), (7, 2)] {
        let cells = 1_usize << (dimensions * bits);
        let coordinate = |cell: usize, axis: u32| (cell >> (axis * bits)) % (1 << bits);
        let high_bits =
            |cell, axis| (coordinate(cell, axis) as u16) << (16 - bits) | cell as u16 & 1;
        let axis = |axis| (0..cells).map(|cell| high_bits(cell, axis)).collect();
        let positions = hilbert_positions((0..dimensions).map(axis).collect(), bits);
        let mut path: Vec<_> = positions.into_iter().zip(0..cells).collect();
        path.sort_unstable();
        assert!(path.iter().map(|(position, _)| *position).eq(0..cells as i64));
        for step in path.windows(2) {
            let along = |axis| coordinate(step[0].1, axis).abs_diff(coordinate(step[1].1, axis));
            assert_eq!((0..dimensions).map(along).sum::<usize>(), 1);
        }
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn rows_are_sorted_stably_in_memory_and_in_spilled_runs(
        keys in prop::collection::vec(prop::option::of(0..20i64), 0..300),
    ) {
        let mut expected: Vec<i64> = (0..keys.len() as i64).collect();
        expected.sort_by_key(|row| Reverse(keys[*row as usize]));
        for (buffer_bytes, as_a_whole) in [(1 << 30, false), (1 << 30, true), (16 << 10, true)] {
            prop_assert_eq!(&stored_order(&keys, buffer_bytes, as_a_whole), &expected);
        }
    }
}
