//! Manifest lists.

use std::sync::Arc;

use bytes::Bytes;

use super::{Manifest, Status};
use crate::avro::{AvroField, AvroType, Container, Cursor, Fault, Skip};
use crate::filter::Facts;
use crate::types::{Datum, Type};
use crate::{Error, Result};

pub type ManifestList = Arc<[Arc<ManifestFile>]>;

/// Indexed by [`Status`]. Version 1 lists may lack them.
pub type Counts = [Option<i64>; 3];

/// One manifest, as a manifest list describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestFile {
    pub path: Arc<str>,
    pub length: i64,
    pub spec_id: i32,
    pub holds_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub files: Counts,
    pub rows: Counts,
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Vec<u8>>,
    pub first_row_id: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

fn live(counts: &Counts) -> Option<i64> {
    Some(counts[Status::Added as usize]?.saturating_add(counts[Status::Existing as usize]?))
}

impl ManifestFile {
    pub fn live_files(&self) -> Option<i64> {
        live(&self.files)
    }

    pub fn live_rows(&self) -> Option<i64> {
        live(&self.rows)
    }

    /// Whether it only records removals. Counts that are all zero prove nothing.
    pub fn is_spent(&self) -> bool {
        self.live_files() == Some(0) && self.files[Status::Deleted as usize] > Some(0)
    }

    /// A manifest that is cut between two blocks is still valid Avro, so only the counts show the
    /// loss. If it has its recorded length then it is whole, and it is the counts that are wrong.
    pub(crate) fn check(&self, manifest: &Manifest) -> Result<()> {
        let found = manifest.entry_count() as i64;
        let listed =
            self.files.iter().flatten().fold(0i64, |sum, count| sum.saturating_add(*count));
        let why = if found < listed && manifest.stored_size != self.length {
            format!("it holds {found} entries, but the manifest list counts {listed}")
        } else if found == 0 && self.live_files().is_none() && manifest.stored_size < self.length {
            "it holds no entries, and is shorter than the manifest list says".into()
        } else {
            return Ok(());
        };
        Err(Error::corrupt(why).in_file(&self.path))
    }
}

impl FieldSummary {
    pub fn facts(&self, ty: &Type) -> Facts<'_> {
        let [lower, upper] =
            [&self.lower, &self.upper].map(|b| Datum::from_bound(b.as_deref()?, ty));
        let counts = [None, Some(self.contains_null.into()), self.contains_nan.map(i64::from)];
        let facts = Facts::recorded(ty, (lower, upper), counts);
        let only_special = self.contains_null || self.contains_nan == Some(true);
        Facts { ordinary: self.lower.is_some() || self.upper.is_some() || !only_special, ..facts }
    }
}

/// The names to go by in the rare file that has no field ids.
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

type Steps<'a> = Vec<(Option<i32>, &'a AvroType, Skip)>;

fn steps(record: &AvroType) -> Steps<'_> {
    let fields =
        if let AvroType::Record(fields) = record.without_null() { &fields[..] } else { &[] };
    fields.iter().map(|field| (id_of(field), &field.ty, Skip::of(&field.ty))).collect()
}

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
