//! Compiles a manifest's Avro schema into the flat list of steps that decodes one entry.
//!
//! Writers differ in which fields they store, and in their order. Resolving that once per schema
//! leaves the decoder a plain loop over steps. The nested `data_file` record is flattened, because
//! Avro stores a record as just its fields. For example:
//!
//! ```text
//! field (id)                  Avro type              union    action
//! status (0)                  int                    -        Number(Status)
//! snapshot_id (1)             [null, long]           [0, 2]   Number(SnapshotId)
//! data_file (2)               record                          the steps of its fields:
//!   file_path (100)           string                 -        Path
//!   block_size_in_bytes (105) long                   -        Skip(Varints(1))
//!   lower_bounds (125)        [null, array of pairs] [0, 2]   Bounds { upper: false }
//! ```
//!
//! `[0, 2]` says that the byte 0 means null, and the byte 2, a zigzag 1, means that a value
//! follows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::avro::{AvroField, AvroType, Skip};
use crate::runtime::{PerProcess, lock};
use crate::{Error, Result};

/// The integer fields of an entry. Each is an index into the array that they are decoded into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Status,
    SnapshotId,
    Sequence,
    FileSequence,
    Content,
    RecordCount,
    Size,
    FirstRowId,
    SortOrderId,
    ContentOffset,
    ContentSize,
}

/// How many kinds of [`Number`] there are.
pub const NUMBERS: usize = Number::ContentSize as usize + 1;

/// The maps from field id to a count: of values, of nulls, of NaNs, and of stored bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    Values,
    Nulls,
    Nans,
    Sizes,
}

/// What to do with the value of one field.
#[derive(Debug)]
pub enum Action {
    /// Skip a field that is unknown or not needed.
    Skip(Skip),
    /// Read an integer.
    Number(Number),
    /// Read `file_path`.
    Path,
    /// Read `file_format`.
    Format,
    /// Read the partition tuple, which has these fields.
    Partition(Vec<AvroField>),
    /// Read one of the count maps.
    Counts(Count),
    /// Read `lower_bounds` or `upper_bounds`.
    Bounds { upper: bool },
    /// Read `key_metadata`.
    KeyMetadata,
    /// Read `split_offsets`.
    SplitOffsets,
    /// Read `equality_ids`.
    EqualityIds,
    /// Read `referenced_data_file`.
    ReferencedFile,
}

/// How to decode one field of an entry.
#[derive(Debug)]
pub struct Step {
    /// For an optional field, the two branch bytes that mean null and present, in that order.
    pub union: Option<[u8; 2]>,
    /// What to do with the value, unless it is null.
    pub action: Action,
}

/// The ids of the fields that are decoded. The names identify them in the rare file without ids.
const FIELDS: [(i32, &str); 25] = [
    (0, "status"),
    (1, "snapshot_id"),
    (2, "data_file"),
    (3, "sequence_number"),
    (4, "file_sequence_number"),
    (100, "file_path"),
    (101, "file_format"),
    (102, "partition"),
    (103, "record_count"),
    (104, "file_size_in_bytes"),
    (108, "column_sizes"),
    (109, "value_counts"),
    (110, "null_value_counts"),
    (125, "lower_bounds"),
    (128, "upper_bounds"),
    (131, "key_metadata"),
    (132, "split_offsets"),
    (134, "content"),
    (135, "equality_ids"),
    (137, "nan_value_counts"),
    (140, "sort_order_id"),
    (142, "first_row_id"),
    (143, "referenced_data_file"),
    (144, "content_offset"),
    (145, "content_size_in_bytes"),
];

/// Compiles a schema's JSON. Results are cached, because a table's manifests share a few schemas.
pub fn compile(schema: &[u8]) -> Result<Arc<[Step]>> {
    type Programs = HashMap<Vec<u8>, Arc<[Step]>, ahash::RandomState>;
    static COMPILED: PerProcess<Mutex<Programs>> = PerProcess::new();
    let compiled = COMPILED.get(|| Ok(Mutex::default()))?;
    if let Some(steps) = lock(&compiled).get(schema) {
        return Ok(steps.clone());
    }
    let (mut steps, mut seen) = (Vec::new(), Vec::new());
    flatten(&AvroType::parse(schema)?, &mut steps, &mut seen)?;
    if let Some(missing) = [0, 100, 101, 103].into_iter().find(|id| !seen.contains(id)) {
        return Err(Error::corrupt(format!("it is not a manifest: it has no field {missing}")));
    }
    let steps: Arc<[Step]> = steps.into();
    if schema.len() < 64 << 10 {
        let mut compiled = lock(&compiled);
        if compiled.len() >= 64 {
            compiled.clear();
        }
        compiled.insert(schema.to_vec(), steps.clone());
    }
    Ok(steps)
}

fn flatten(record: &AvroType, steps: &mut Vec<Step>, seen: &mut Vec<i32>) -> Result<()> {
    let AvroType::Record(fields) = record else {
        return Err(Error::corrupt("it is not a manifest: its entries are not records"));
    };
    for field in fields {
        let by_name = || FIELDS.iter().find(|(_, name)| *name == field.name).map(|(id, _)| *id);
        let id = field.id.or_else(by_name).filter(|id| FIELDS.iter().any(|known| known.0 == *id));
        if id.is_some_and(|id| seen.contains(&id)) {
            return Err(Error::corrupt(format!("its schema has the field {:?} twice", field.name)));
        }
        seen.extend(id);
        let union = field.ty.optional().map(|(_, null)| if null == 0 { [0, 2] } else { [2, 0] });
        let ty = field.ty.without_null();
        if id == Some(2) {
            // Skip the branch byte. A null data file then fails as a missing path or bad number.
            steps.extend(
                union.map(|_| Step { union: None, action: Action::Skip(Skip::Varints(1)) }),
            );
            flatten(ty, steps, seen)?;
            continue;
        }
        let action = action(id, ty).ok_or_else(|| {
            Error::corrupt(format!(
                "its field {:?} has a type that manifests do not use",
                field.name
            ))
        })?;
        steps.push(Step { union, action });
    }
    Ok(())
}

/// Whether an array's records start with the key, which has the lower id of the two.
fn has_key_first(ty: &AvroType) -> bool {
    let AvroType::Array(element) = ty else { return false };
    matches!(&element.ty, AvroType::Record(pair) if pair.is_sorted_by_key(|field| field.id))
}

/// Chooses the action for a field. Returns `None` if a field that scans need has the wrong type.
fn action(id: Option<i32>, ty: &AvroType) -> Option<Action> {
    let shape = Skip::of(ty);
    let number = |number| matches!(shape, Skip::Varints(1)).then_some(Action::Number(number));
    let bytes = |action| matches!(shape, Skip::Bytes).then_some(action);
    let counted = matches!(shape, Skip::VarintItems(2)) && has_key_first(ty);
    let counts = |count| counted.then_some(Action::Counts(count));
    let bounds = |upper| matches!(shape, Skip::KeyedItems).then_some(Action::Bounds { upper });
    let list = |action| matches!(shape, Skip::VarintItems(1)).then_some(action);
    match (id, ty) {
        (None, _) | (_, AvroType::Null) => Some(Action::Skip(shape)),
        (Some(0), _) => number(Number::Status),
        (Some(1), _) => number(Number::SnapshotId),
        (Some(3), _) => number(Number::Sequence),
        (Some(4), _) => number(Number::FileSequence),
        (Some(100), _) => bytes(Action::Path),
        (Some(101), _) => bytes(Action::Format),
        (Some(102), AvroType::Record(fields)) => Some(Action::Partition(fields.clone())),
        (Some(103), _) => number(Number::RecordCount),
        (Some(104), _) => number(Number::Size),
        (Some(134), _) => number(Number::Content),
        (Some(142), _) => number(Number::FirstRowId),
        (Some(144), _) => number(Number::ContentOffset),
        (Some(145), _) => number(Number::ContentSize),
        (Some(131), _) => bytes(Action::KeyMetadata),
        (Some(135), _) => list(Action::EqualityIds),
        (Some(143), _) => bytes(Action::ReferencedFile),
        (Some(102), _) => None,
        // A scan does not depend on the remaining fields, so skip one whose type is unexpected.
        (Some(id), _) => match id {
            108 => counts(Count::Sizes),
            109 => counts(Count::Values),
            110 => counts(Count::Nulls),
            137 => counts(Count::Nans),
            125 => bounds(false),
            128 => bounds(true),
            132 => list(Action::SplitOffsets),
            _ => number(Number::SortOrderId),
        }
        .or(Some(Action::Skip(shape))),
    }
}
