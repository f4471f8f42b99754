//! Decodes manifest lists, which describe the manifests of a snapshot.

use std::sync::Arc;

use bytes::Bytes;

use super::Status;
use crate::avro::{AvroField, AvroType, Container, Cursor, Fault, Skip};
use crate::filter::Facts;
use crate::types::{Datum, Type};
use crate::{Error, Result};

/// The manifests of one snapshot, in the order of its manifest list.
pub type ManifestList = Arc<[Arc<ManifestFile>]>;

/// One count for each [`Status`], indexed by it. Version 1 lists may lack counts.
pub type Counts = [Option<i64>; 3];

/// One manifest, as a manifest list describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestFile {
    /// The location of the manifest.
    pub path: Arc<str>,
    /// The size of the manifest in bytes.
    pub length: i64,
    /// The partition spec of all its files.
    pub spec_id: i32,
    /// Whether it lists delete files, and not data files.
    pub holds_deletes: bool,
    /// The sequence number of the commit that added the manifest. It is 0 in version 1.
    pub sequence_number: i64,
    /// The lowest data sequence number of its live files.
    pub min_sequence_number: i64,
    /// The snapshot that added the manifest.
    pub added_snapshot_id: i64,
    /// The number of entries of each status.
    pub files: Counts,
    /// The number of rows in the files of each status.
    pub rows: Counts,
    /// The range of its partition values, with one summary for each field of the spec.
    pub partitions: Option<Vec<FieldSummary>>,
    /// The encryption key's metadata. A manifest that has any cannot be read.
    pub key_metadata: Option<Vec<u8>>,
    /// The first row id that its data files inherit, in format version 3.
    pub first_row_id: Option<i64>,
}

/// The values that one partition field has in a manifest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSummary {
    /// Whether any file has null in this field.
    pub contains_null: bool,
    /// Whether any file has NaN in this field, if the writer recorded that.
    pub contains_nan: Option<bool>,
    /// A lower bound of the values other than null and NaN, in the spec's binary form.
    pub lower: Option<Vec<u8>>,
    /// An upper bound of the values other than null and NaN, in the spec's binary form.
    pub upper: Option<Vec<u8>>,
}

fn live(counts: &Counts) -> Option<i64> {
    Some(counts[Status::Added as usize]?.saturating_add(counts[Status::Existing as usize]?))
}

impl ManifestFile {
    /// The number of added and existing files, if the list records both.
    pub fn live_files(&self) -> Option<i64> {
        live(&self.files)
    }

    /// The number of rows in the added and existing files, if the list records both.
    pub fn live_rows(&self) -> Option<i64> {
        live(&self.rows)
    }

    /// Whether the manifest records only removed files. Counts that are all zero do not prove that.
    pub fn is_spent(&self) -> bool {
        self.live_files() == Some(0) && self.files[Status::Deleted as usize] > Some(0)
    }
}

impl FieldSummary {
    /// Returns the summary as statistics that a filter can be evaluated on. `ty` is the field's
    /// type.
    pub fn facts(&self, ty: &Type) -> Facts<'_> {
        let [lower, upper] =
            [&self.lower, &self.upper].map(|b| Datum::from_bound(b.as_deref()?, ty));
        let counts = [None, Some(self.contains_null.into()), self.contains_nan.map(i64::from)];
        let facts = Facts::recorded(ty, (lower, upper), counts);
        let only_special = self.contains_null || self.contains_nan == Some(true);
        Facts { ordinary: self.lower.is_some() || self.upper.is_some() || !only_special, ..facts }
    }
}

/// Returns a field's id. The rare file without ids is read by the spec's names, whose ids are
/// consecutive from 500.
fn id_of(field: &AvroField) -> Option<i32> {
    const NAMES: &str = "manifest_path manifest_length partition_spec_id added_snapshot_id \
        added_files_count existing_files_count deleted_files_count partitions element \
        contains_null lower_bound upper_bound added_rows_count existing_rows_count \
        deleted_rows_count sequence_number min_sequence_number content contains_nan key_metadata \
        first_row_id";
    let name = field.name.replace("_data_files", "_files");
    field.id.or_else(|| {
        (500..).zip(NAMES.split(' ')).find(|(_, known)| *known == name).map(|(id, _)| id)
    })
}

/// For each field of a record: its id, its type, and how to skip it.
type Steps<'a> = Vec<(Option<i32>, &'a AvroType, Skip)>;

fn steps(record: &AvroType) -> Steps<'_> {
    let fields =
        if let AvroType::Record(fields) = record.without_null() { &fields[..] } else { &[] };
    fields.iter().map(|field| (id_of(field), &field.ty, Skip::of(&field.ty))).collect()
}

/// Decodes the bytes of a manifest list, of any format version.
pub fn decode_list(data: Bytes) -> Result<ManifestList> {
    let container = Container::parse(data)?;
    let schema = AvroType::parse(container.schema_json()?)?;
    let outer = steps(&schema);
    if [500, 502].iter().any(|id| outer.iter().all(|step| step.0 != Some(*id))) {
        return Err(Error::corrupt("it is not a manifest list"));
    }
    let element = outer.iter().find_map(|(id, ty, _)| match ty.without_null() {
        AvroType::Array(element) if *id == Some(507) => Some(&element.ty),
        _ => None,
    });
    let inner = element.map(|element| (element, steps(element)));
    let mut manifests = Vec::new();
    for block in &container.blocks {
        container.each_record(block, |cursor| {
            manifests.push(Arc::new(manifest_file(cursor, &outer, inner.as_ref())?));
            Ok(())
        })?;
    }
    Ok(manifests.into())
}

fn manifest_file(
    cursor: &mut Cursor,
    steps: &Steps,
    summary: Option<&(&AvroType, Steps)>,
) -> Result<ManifestFile, Fault> {
    let mut file = ManifestFile::default();
    for (id, ty, skip) in steps {
        let id = match (id, summary) {
            (Some(507), Some((element, steps))) => {
                if let AvroType::Array(_) = ty.branch(cursor)? {
                    let summaries = file.partitions.insert(Vec::new());
                    cursor.items(|c| {
                        field_summary(c, element, steps).map(|one| summaries.push(one))
                    })?;
                }
                continue;
            }
            (Some(id @ (500..=506 | 512..=517 | 519 | 520)), _) => *id,
            _ => {
                skip.run(cursor)?;
                continue;
            }
        };
        // Counts are stored as added, existing, deleted.
        let by_status = |first: i32| [1, 0, 2][(id - first) as usize];
        match (id, ty.datum(cursor, &Type::Unknown)?) {
            (500, Some(Datum::Bytes(path))) => {
                file.path = str::from_utf8(path).map_err(|_| Fault::Text)?.into()
            }
            (501, Some(Datum::Int(length))) => file.length = length,
            (502, Some(Datum::Int(spec))) => {
                file.spec_id = spec.try_into().map_err(|_| Fault::Value)?
            }
            (503, Some(Datum::Int(snapshot))) => file.added_snapshot_id = snapshot,
            (504..=506, Some(Datum::Int(count))) => {
                file.files[by_status(504)] = (count >= 0).then_some(count)
            }
            (512..=514, Some(Datum::Int(count))) => {
                file.rows[by_status(512)] = (count >= 0).then_some(count)
            }
            (515, Some(Datum::Int(number))) => file.sequence_number = number,
            (516, Some(Datum::Int(number))) => file.min_sequence_number = number,
            (517, Some(Datum::Int(content @ (0 | 1)))) => file.holds_deletes = content == 1,
            (519, Some(Datum::Bytes(key))) => file.key_metadata = Some(key.to_vec()),
            (520, Some(Datum::Int(first))) => file.first_row_id = Some(first),
            (500 | 502, None) | (_, Some(_)) => return Err(Fault::Value),
            (_, None) => {}
        }
    }
    Ok(file)
}

fn field_summary(
    cursor: &mut Cursor,
    element: &AvroType,
    steps: &Steps,
) -> Result<FieldSummary, Fault> {
    let before = cursor.0.len();
    if !matches!(element.branch(cursor)?, AvroType::Record(_)) {
        return Err(Fault::Value);
    }
    let mut summary = FieldSummary { contains_null: true, ..FieldSummary::default() };
    for (id, ty, skip) in steps {
        let Some(id @ (509..=511 | 518)) = id else {
            skip.run(cursor)?;
            continue;
        };
        match (id, ty.datum(cursor, &Type::Unknown)?) {
            (509, Some(Datum::Int(flag))) => summary.contains_null = flag != 0,
            (518, Some(Datum::Int(flag))) => summary.contains_nan = Some(flag != 0),
            (510, Some(Datum::Bytes(bound))) => summary.lower = Some(bound.to_vec()),
            (511, Some(Datum::Bytes(bound))) => summary.upper = Some(bound.to_vec()),
            (_, Some(_)) => return Err(Fault::Value),
            (_, None) => {}
        }
    }
    if cursor.0.len() < before { Ok(summary) } else { Err(Fault::Value) }
}
