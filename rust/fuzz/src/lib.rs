//! Fuzz targets for the code that reads untrusted input.
//!
//! Each target feeds arbitrary bytes to a reader, which may refuse them but must not panic, hang or
//! use memory out of proportion. `seeds` makes valid inputs to start from. `bin/fuzz.rs` runs one
//! target under libFuzzer, and `tests/targets.rs` runs them all on damaged copies of their seeds.

mod flat;
mod index;
mod orc;
mod seeds;

use std::sync::Arc;

use bytes::Bytes;
use floeberg_core::avro::Container;
use floeberg_core::avro::arrow::Records;
use floeberg_core::deletes::{puffin, vector};
use floeberg_core::filter::{Facts, Filter, Probe, Stats};
use floeberg_core::manifest::{Manifest, ManifestFile, Wanted, decode_list};
use floeberg_core::types::Type;
use floeberg_core::{ErrorKind, Result};

use seeds::TABLE;

/// One reader to fuzz.
pub struct Target {
    /// The value of `FUZZ_TARGET` that selects it.
    pub name: &'static str,
    /// Feeds an input to the reader, and returns whether it was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Makes valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every fuzz target.
pub const TARGETS: [Target; 8] = [
    Target { name: "container", run: container, seeds: seeds::containers },
    Target { name: "manifest", run: manifest, seeds: seeds::manifests },
    Target { name: "puffin", run: puffin, seeds: seeds::puffins },
    Target { name: "vector", run: deletion_vector, seeds: seeds::vectors },
    Target { name: "filter", run: filter, seeds: seeds::filters },
    Target { name: "flat", run: flat::run, seeds: flat::seeds },
    Target { name: "index", run: index::run, seeds: index::seeds },
    Target { name: "orc", run: orc::run, seeds: orc::seeds },
];

fn container(data: &[u8]) -> bool {
    let records = Container::parse(Bytes::copy_from_slice(data)).and_then(Records::new);
    records.and_then(|records| records.decode(&records.container.blocks)).is_ok()
}

fn manifest(data: &[u8]) -> bool {
    let data = Bytes::copy_from_slice(data);
    let columns: Vec<(i32, Type)> =
        TABLE.schema.fields.iter().map(|f| (f.id, f.ty.clone())).collect();
    let decode = |columns, whole| -> Result<usize> {
        let wanted = Wanted { spec: &TABLE.specs[0], columns, whole };
        let manifest = Arc::new(Manifest::decode(data.clone(), wanted)?);
        let listed = Arc::new(ManifestFile { first_row_id: Some(7), ..ManifestFile::default() });
        let entries = manifest
            .tracked(&listed)
            .flat_map(|s| (0..s.entries().len()).map(move |row| s.entry(row)));
        Ok(entries.collect::<Vec<_>>().len())
    };
    // A full decode checks more than a partial one. If it succeeds, they must find as many entries.
    let (quick, one, whole) =
        (decode(&[], false), decode(&columns[1..2], false), decode(&columns, true));
    if let Ok(entries) = whole {
        assert_eq!((quick.ok(), one.ok()), (Some(entries), Some(entries)));
    }
    whole.is_ok() || decode_list(data.clone()).is_ok()
}

fn puffin(data: &[u8]) -> bool {
    let _ = puffin::check(data);
    let blob = puffin::find_vector(&Bytes::copy_from_slice(data), seeds::DATA_PATH);
    blob.and_then(|blob| vector::decode(&blob)).is_ok()
}

fn deletion_vector(data: &[u8]) -> bool {
    // A fuzzer cannot guess a checksum, so also try the bytes inside a valid frame.
    let framed =
        [&(data.len() as u32).to_be_bytes(), data, &crc32fast::hash(data).to_be_bytes()].concat();
    let Ok(positions) = vector::decode(data).or_else(|_| vector::decode(&framed)) else {
        return false;
    };
    let again = vector::encode(&positions)
        .and_then(|blob| vector::decode(&blob))
        .expect("it was just encoded");
    assert_eq!(
        (again.len(), again.max(), again.rank(1 << 33)),
        (positions.len(), positions.max(), positions.rank(1 << 33))
    );
    let mut rest = positions.iter();
    rest.advance_to(1000);
    assert!(rest.take(1000).is_sorted());
    true
}

fn filter(data: &[u8]) -> bool {
    let parse = |text: &str| Filter::parse(text, &TABLE.schema, false);
    let filter = match parse(&String::from_utf8_lossy(data)) {
        Ok(filter) => filter,
        Err(error) if error.is(ErrorKind::Filter) => return false,
        Err(other) => panic!("not a filter error: {other:?}"),
    };
    for leaf in filter.leaves() {
        for probe in Probe::all(leaf, &TABLE.specs[0]) {
            Stats::of(None, [Facts::UNKNOWN]).judge_partitions(leaf, &probe, 0..1);
        }
    }
    // `explain` shows a bound filter as text, which must itself be a valid filter.
    let text = filter.to_string();
    if let Err(why) = parse(&text) {
        assert!(why.to_string().contains("nest too deep"), "{text}: {why}");
    }
    true
}
