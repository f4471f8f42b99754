//! Puffin files of theta sketches, from which other engines' optimisers take the number of distinct
//! values in a column.
//!
//! A sketch keeps the 4,096 smallest hashes of a column's values, so its size does not depend on the
//! table's. Sketches can be merged only if their writers hash the same bytes. The Puffin spec
//! prescribes the binary form of bounds.

use std::io;

use ahash::HashSet;
use arrow_array::{Array, ArrayRef};
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{CompactThetaSketch, ThetaSketch, ThetaSketchBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value as Json, json};

use crate::datafile::puffin::{self, MAGIC};
use crate::datafile::{Content, DataFile, DataReader, Details, Format};
use crate::plan::Plan;
use crate::runtime::{self, Progress};
use crate::table::Table;
use crate::types::{Column, Field, Schema, Type};
use crate::{Error, Result, with_datums};

const THETA: &str = "apache-datasketches-theta-v1";
/// A batch with fewer values is hashed on one thread, which is faster than sharing it out.
const PARALLEL_VALUES: usize = 16_384;

/// What to sketch, and where to write it.
#[derive(Deserialize)]
pub struct Request {
    location: String,
    snapshot_id: Number,
    sequence_number: i64,
    /// The field ids of the columns.
    columns: Vec<i32>,
    /// The snapshot's earlier file. Its blobs are copied, apart from its sketches of `columns`.
    earlier: Option<String>,
}

/// What the table's metadata must record about a new file.
#[derive(Serialize)]
pub struct Written {
    size: usize,
    footer_size: usize,
    /// The descriptions of the new sketches, in the order of the request's columns.
    sketches: Vec<Map<String, Json>>,
}

/// A blob's entry in the footer. Whatever another writer has put there is kept.
#[derive(Serialize, Deserialize)]
struct Listed {
    offset: usize,
    length: usize,
    #[serde(flatten)]
    facts: Map<String, Json>,
}

impl Listed {
    fn in_file<'a>(&self, file: &'a [u8]) -> Result<&'a [u8]> {
        let blob = file.get(self.offset..).and_then(|rest| rest.get(..self.length));
        blob.ok_or_else(|| Error::corrupt("a blob lies outside the file"))
    }

    fn says(&self, key: &str, value: Json) -> bool {
        self.facts.get(key) == Some(&value)
    }

    fn is_sketch_of(&self, columns: &[i32]) -> bool {
        self.says("type", json!(THETA)) && columns.iter().any(|id| self.says("fields", json!([id])))
    }
}

/// Sketches columns of the plan's live rows, and writes a durable Puffin file.
pub fn write(plan: &Plan, request: &Request) -> Result<Written> {
    let storage = &plan.table.storage;
    let (mut file, mut listed) = (MAGIC.to_vec(), Vec::new());
    let mut add = |blob: &[u8], facts| {
        listed.push(Listed { offset: file.len(), length: blob.len(), facts });
        file.extend_from_slice(blob);
    };
    if let Some(location) = &request.earlier {
        let earlier = storage.file(location)?.read()?;
        let located = |error: Error| error.in_file(location);
        for blob in puffin::blobs_as::<Listed>(&earlier).map_err(located)? {
            if !blob.is_sketch_of(&request.columns) {
                add(blob.in_file(&earlier).map_err(located)?, blob.facts);
            }
        }
    }
    let mut sketches = Vec::new();
    for (id, sketch) in request.columns.iter().zip(sketch(plan, &request.columns)?) {
        let facts = [
            ("type", json!(THETA)),
            ("fields", json!([id])),
            ("snapshot-id", json!(request.snapshot_id)),
            ("sequence-number", json!(request.sequence_number)),
            ("properties", json!({"ndv": (sketch.estimate() as u64).to_string()})),
        ];
        let mut facts = Map::from_iter(facts.map(|(key, value)| (key.into(), value)));
        sketches.push(facts.clone());
        facts.insert("compression-codec".into(), json!("zstd"));
        add(&compress(&sketch.serialize()).map_err(Error::library)?, facts);
    }
    let footer = puffin::encode_footer(&listed)?;
    file.extend_from_slice(&footer);
    let written = Written { size: file.len(), footer_size: footer.len(), sketches };
    storage.write(&request.location, file.into())?;
    storage.sync(&[&request.location])?;
    Ok(written)
}

/// Hashes hardly compress, but the frame gives the blob a checksum.
fn compress(blob: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    compressor.compress(blob)
}

fn sketch(plan: &Plan, ids: &[i32]) -> Result<Vec<CompactThetaSketch>> {
    let read = Schema::new(0, narrow(&plan.schema.fields, &ids.iter().copied().collect()));
    let start = |id: &i32| -> Result<(Column, ThetaSketch)> {
        let column = read.column(*id).filter(|column| column.ty.kind().is_some());
        let column = column.ok_or_else(|| Error::invalid(format!("cannot sketch field {id}")))?;
        Ok((column, ThetaSketchBuilder::default().build().map_err(Error::library)?))
    };
    let mut sketches = ids.iter().map(start).collect::<Result<Vec<_>>>()?;
    let rows = plan.tasks().filter_map(|task| task.record_count()).fold(0, u64::saturating_add);
    let progress = Progress::start("Sketching rows", rows as usize);
    for batch in plan.read(read.fields.clone(), None)? {
        let batch = batch?;
        runtime::poll()?;
        let feed = |(column, sketch): &mut (Column, ThetaSketch)| {
            column.in_schema(batch.columns()).map(|array| update(sketch, &array, &column.ty))
        };
        if batch.num_rows() * sketches.len() < PARALLEL_VALUES {
            sketches.iter_mut().try_for_each(feed)?;
        } else {
            runtime::map(sketches.iter_mut().collect(), feed)?;
        }
        progress.advance(batch.num_rows());
    }
    // Trimming makes a sketch depend only on the set of values, and not on their order.
    let finish = |(_, mut sketch): (Column, ThetaSketch)| {
        sketch.trim();
        sketch.compact(true)
    };
    Ok(sketches.into_iter().map(finish).collect())
}

/// Keeps the fields with these ids, and the structs around them.
fn narrow(fields: &[Field], ids: &HashSet<i32>) -> Vec<Field> {
    let narrowed = |field: &Field| match &field.ty {
        Type::Struct(children) => {
            let kept = narrow(children, ids);
            (!kept.is_empty()).then(|| Field { ty: Type::Struct(kept), ..field.clone() })
        }
        _ => ids.contains(&field.id).then(|| field.clone()),
    };
    fields.iter().filter_map(narrowed).collect()
}

/// Adds an array's values. DataSketches for Java ignores empty input, so empty values are left out.
fn update(sketch: &mut ThetaSketch, array: &ArrayRef, ty: &Type) {
    let mut add = |bytes: &[u8]| {
        if !bytes.is_empty() {
            sketch.update(raw_bytes::from_slice(bytes));
        }
    };
    let nulls = array.nulls();
    with_datums!(
        array,
        get => for row in (0..array.len()).filter(|row| nulls.is_none_or(|n| n.is_valid(*row))) {
            get(row).with_bound(ty, &mut add);
        },
        _ => ()
    )
}

/// Reads a statistics file of either kind, and fails if it is missing or damaged. As in Iceberg
/// Java, the name tells the format. Of an Avro or ORC file, only the existence is checked.
pub fn check(table: &Table, location: &str) -> Result<()> {
    let file = table.storage.file(location)?.read()?;
    let check = || match location.rsplit('.').next() {
        Some("avro" | "orc") => Ok(()),
        Some("parquet") => check_parquet(table, location, file.len()),
        _ => check_puffin(&file),
    };
    runtime::guard(check).map_err(|error| error.in_file(location))
}

fn check_puffin(file: &[u8]) -> Result<()> {
    for listed in puffin::blobs_as::<Listed>(file)? {
        let blob = listed.in_file(file)?;
        if listed.says("compression-codec", json!("zstd")) {
            zstd::stream::copy_decode(blob, io::sink())
                .map_err(|why| Error::corrupt(format!("a blob cannot be decompressed: {why}")))?;
        }
    }
    Ok(())
}

fn check_parquet(table: &Table, location: &str, size: usize) -> Result<()> {
    let file = DataFile {
        content: Content::Data,
        path: location.into(),
        format: Format::Parquet,
        spec_id: table.default_spec_id,
        partition: Vec::new(),
        record_count: -1,
        size: size as i64,
        first_row_id: None,
        details: Details::default(),
        manifest: None,
    };
    let reader = DataReader::open(table, &file, None)?;
    (0..reader.groups()).try_for_each(|group| reader.group(group).check_sums())
}
