//! Plans in the REST protocol's JSON, as a catalog sends them to its clients.

use std::io::Write;
use std::sync::Arc;

use ahash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::split::{Assigned, State};
use super::tasks::{Plan, Task};
use crate::datafile::{Content, DataFile, Details, Format, Metrics};
use crate::filter::{Filter, Tree};
use crate::manifest::{ManifestFile, Status, read_manifest};
use crate::table::Table;
use crate::transform::{PartitionField, Transform};
use crate::types::text::{self, Place};
use crate::types::{Datum, Schema, Type, Value};
use crate::{Error, Result, runtime};

const CONTENTS: [(Content, &str); 3] = [
    (Content::Data, "data"),
    (Content::PositionDeletes, "position-deletes"),
    (Content::EqualityDeletes, "equality-deletes"),
];

/// One of the conditions that a client's filter joins with `AND`.
pub struct Conjunct {
    /// The condition as the client sent it.
    pub json: Vec<u8>,
    /// The columns that it tests. It is left out of a task's residual if the plan's own residual has
    /// none of them. `None` keeps it in every residual.
    pub columns: Option<Vec<i32>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ContentFile {
    content: String,
    file_path: String,
    file_format: String,
    spec_id: i32,
    #[serde(default)]
    partition: Vec<Json>,
    file_size_in_bytes: i64,
    record_count: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_metadata: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    equality_ids: Option<Vec<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    referenced_data_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_size_in_bytes: Option<i64>,
}

#[derive(Serialize)]
struct WithStatistics {
    #[serde(flatten)]
    file: ContentFile,
    #[serde(flatten)]
    statistics: serde_json::Map<String, Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct FileScanTask {
    data_file: ContentFile,
    delete_file_references: Option<Vec<usize>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    delete_files: Option<Vec<ContentFile>>,
    file_scan_tasks: Option<Vec<FileScanTask>>,
}

impl Plan {
    /// Encodes the tasks from `start` on, until they fill `page_bytes`. Each has the statistics of
    /// the columns in `statistics`. Returns the array of tasks, the array of the delete files that
    /// they refer to, and the number of the first task that is left.
    pub fn serve(
        &self,
        start: usize,
        page_bytes: usize,
        filter: &[Conjunct],
        statistics: &[i32],
    ) -> Result<(Vec<u8>, Vec<u8>, usize)> {
        let (mut tasks, mut deletes, mut next) = (vec![b'['], vec![b'['], start);
        let (mut places, mut recorded) = (HashMap::default(), Recorded::default());
        for task in self.tasks_in(start..self.len()) {
            if next > start && tasks.len() + deletes.len() >= page_bytes {
                break;
            }
            runtime::poll()?;
            let file = self.content_file(task.file())?;
            append(&mut tasks, br#"{"data-file":"#);
            if statistics.is_empty() {
                write_json(&mut tasks, &file)?;
            } else {
                let statistics = statistics_json(recorded.of(&self.table, &task)?, statistics);
                write_json(&mut tasks, &WithStatistics { file, statistics })?;
            }
            let mut references = Vec::new();
            for place in task.deletes() {
                let unused = places.len();
                references.push(*places.entry(*place).or_insert(unused));
                if places.len() > unused {
                    append(&mut deletes, b"");
                    let delete = self.deletes[*place as usize].file();
                    write_json(&mut deletes, &self.content_file(delete)?)?;
                }
            }
            if !references.is_empty() {
                tasks.extend(br#","delete-file-references":"#);
                write_json(&mut tasks, &references)?;
            }
            tasks.extend(br#","residual-filter":"#);
            write_all_of(&mut tasks, &undecided(filter, &task));
            tasks.push(b'}');
            next += 1;
        }
        tasks.push(b']');
        deletes.push(b']');
        Ok((tasks, deletes, next))
    }

    fn content_file(&self, file: DataFile) -> Result<ContentFile> {
        let values = self.table.spec(file.spec_id)?.fields.iter().zip(&file.partition);
        let Details { key_metadata, equality_ids, referenced_data_file, .. } = file.details;
        Ok(ContentFile {
            content: CONTENTS[file.content as usize].1.into(),
            file_path: file.path,
            file_format: file.format.name().to_ascii_lowercase(),
            spec_id: file.spec_id,
            partition: values.map(|(field, value)| value_json(value, type_of(field))).collect(),
            file_size_in_bytes: file.size,
            record_count: file.record_count,
            key_metadata: key_metadata.map(|key| hex(&key)),
            first_row_id: file.first_row_id,
            equality_ids: (file.content == Content::EqualityDeletes).then_some(equality_ids),
            referenced_data_file,
            content_offset: file.details.content_offset,
            content_size_in_bytes: file.details.content_size,
        })
    }

    /// Builds the plan that a catalog made with `filter`, from a JSON array of its replies. Numbers
    /// with a fraction must be given as strings. The files' sequence numbers stay unknown.
    pub fn from_served(
        table: Arc<Table>,
        schema: Arc<Schema>,
        filter: &Filter,
        pages: &[u8],
    ) -> Result<Self> {
        let table = table.in_schema(Some(schema.id))?;
        let pages: Vec<Page> = serde_json::from_slice(pages).map_err(not_a_plan)?;
        let (mut state, mut known) = (State::default(), HashMap::default());
        for page in pages {
            let mut places = Vec::new();
            for file in page.delete_files.into_iter().flatten() {
                let file = data_file(&table, file, true)?;
                let key = (file.path.clone(), file.details.content_offset);
                places.push(*known.entry(key).or_insert_with(|| {
                    state.deletes.push((file, 0));
                    state.deletes.len() as u32 - 1
                }));
            }
            for task in page.file_scan_tasks.into_iter().flatten() {
                let references = task.delete_file_references.into_iter().flatten();
                let deletes: Option<_> = references.map(|at| places.get(at).copied()).collect();
                state.data.push(Assigned {
                    file: (data_file(&table, task.data_file, false)?, 0),
                    deletes: deletes.ok_or_else(|| not_a_plan("a delete file is missing"))?,
                    share: None,
                    counts_in_doubt: false,
                });
            }
        }
        Self::of_state(table, schema, filter, state)
    }
}

/// The statistics in the manifest that was last asked for. A plan keeps only those that it prunes by.
#[derive(Default)]
struct Recorded {
    manifest: Option<Arc<ManifestFile>>,
    by_path: HashMap<String, Metrics>,
}

impl Recorded {
    fn of(&mut self, table: &Table, task: &Task) -> Result<&Metrics> {
        let listed = &task.part.segment.listed;
        if self.manifest.as_ref().is_none_or(|known| known.path != listed.path) {
            self.by_path.clear();
            for segment in read_manifest(table, listed, true)?.tracked(listed) {
                let live = |row: &usize| segment.entries().status[*row] != Status::Deleted;
                let files =
                    (0..segment.entries().status.len()).filter(live).map(|r| segment.file(r));
                self.by_path.extend(files.map(|file| (file.path, file.details.metrics)));
            }
            self.manifest = Some(listed.clone());
        }
        let changed =
            || Error::corrupt("it has changed since it was planned").in_file(&listed.path);
        self.by_path.get(task.path()).ok_or_else(changed)
    }
}

/// Bounds are written as Iceberg Java writes and reads them: their binary form in hexadecimal.
fn statistics_json(metrics: &Metrics, columns: &[i32]) -> serde_json::Map<String, Json> {
    fn map<T>(pairs: &[(i32, T)], columns: &[i32], json: fn(&T) -> Json) -> Json {
        let wanted = pairs.iter().filter(|(id, _)| columns.contains(id));
        let (keys, values): (Vec<_>, Vec<_>) = wanted.map(|(id, value)| (*id, json(value))).unzip();
        serde_json::json!({ "keys": keys, "values": values })
    }
    let counts = |pairs: &[(i32, i64)]| map(pairs, columns, |count| (*count).into());
    let bounds = |pairs: &[(i32, Vec<u8>)]| map(pairs, columns, |bound| hex(bound).into());
    let maps = [
        ("column-sizes", counts(&metrics.column_sizes)),
        ("value-counts", counts(&metrics.value_counts)),
        ("null-value-counts", counts(&metrics.null_counts)),
        ("nan-value-counts", counts(&metrics.nan_counts)),
        ("lower-bounds", bounds(&metrics.lower_bounds)),
        ("upper-bounds", bounds(&metrics.upper_bounds)),
    ];
    maps.into_iter().map(|(key, map)| (key.to_owned(), map)).collect()
}

fn undecided<'a>(filter: &'a [Conjunct], task: &Task) -> Vec<&'a [u8]> {
    let residual = if filter.is_empty() { Tree::Const(true) } else { task.residual() };
    let open: Vec<i32> = residual.leaves().iter().map(|leaf| leaf.column.id).collect();
    let is_decided = |ids: &Vec<i32>| {
        residual.is_true() || !(open.is_empty() || ids.iter().any(|id| open.contains(id)))
    };
    let left = filter.iter().filter(|part| !part.columns.as_ref().is_some_and(is_decided));
    left.map(|part| &part.json[..]).collect()
}

/// Writes a balanced tree, since parsers limit the depth.
fn write_all_of(out: &mut Vec<u8>, parts: &[&[u8]]) {
    match parts {
        [] => out.extend(b"true"),
        [only] => out.extend(*only),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            out.extend(br#"{"type":"and","left":"#);
            write_all_of(out, left);
            out.extend(br#","right":"#);
            write_all_of(out, right);
            out.push(b'}');
        }
    }
}

/// Starts the next item of an open JSON array.
fn append(array: &mut Vec<u8>, start: &[u8]) {
    if array.len() > 1 {
        array.push(b',');
    }
    array.extend(start);
}

fn write_json(out: impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(out, value).map_err(Error::library)
}

fn hex(bytes: &[u8]) -> String {
    text::show(Datum::Bytes(bytes), &Type::Binary)
}

fn type_of(field: &PartitionField) -> &Type {
    if field.transform == Transform::Day { &Type::Date } else { &field.ty }
}

fn value_json(value: &Option<Value>, ty: &Type) -> Json {
    match (value.as_ref().map(Value::datum), ty) {
        (None, _) | (_, Type::Unknown) => Json::Null,
        (Some(Datum::Int(number)), Type::Int | Type::Long) => number.into(),
        (Some(Datum::Int(flag)), Type::Boolean) => (flag != 0).into(),
        (Some(Datum::Float(number)), _) if number.is_finite() => number.into(),
        (Some(Datum::Float(number)), _) => number.to_string().replace("inf", "Infinity").into(),
        (Some(datum), _) => text::show(datum, ty).into(),
    }
}

fn partition_value(json: Json, ty: &Type) -> Result<Option<Value>> {
    let place = match (json, ty) {
        (Json::Null, _) | (_, Type::Unknown) => return Ok(None),
        (Json::String(text), _) => text::parse(&text, ty),
        (Json::Number(days), Type::Date) => text::parse(&days.to_string(), &Type::Int),
        (other, _) => text::parse(&other.to_string(), ty),
    };
    match place {
        Some(Place::At(value)) => Ok(Some(value)),
        _ => Err(not_a_plan(format!("a partition value is not of type {ty}"))),
    }
}

fn data_file(table: &Table, file: ContentFile, is_delete: bool) -> Result<DataFile> {
    let name = file.content.to_ascii_lowercase().replace('_', "-");
    let fits = |(content, known): &(Content, &str)| {
        *known == name && (*content != Content::Data) == is_delete
    };
    let (content, _) = (CONTENTS.into_iter().find(fits))
        .ok_or_else(|| not_a_plan(format!("a file has the content {name:?}")))?;
    let fields = &table.spec(file.spec_id)?.fields;
    if fields.len() != file.partition.len() {
        return Err(not_a_plan("a file's partition does not fit its spec"));
    }
    let values = file.partition.into_iter().zip(fields);
    Ok(DataFile {
        content,
        path: file.file_path,
        format: Format::named(file.file_format.as_bytes()),
        spec_id: file.spec_id,
        partition: values
            .map(|(v, field)| partition_value(v, type_of(field)))
            .collect::<Result<_>>()?,
        record_count: file.record_count,
        size: file.file_size_in_bytes,
        first_row_id: file.first_row_id,
        details: Details {
            key_metadata: file.key_metadata.map(|key| text::from_hex(&key).unwrap_or_default()),
            equality_ids: file.equality_ids.unwrap_or_default(),
            referenced_data_file: file.referenced_data_file,
            content_offset: file.content_offset,
            content_size: file.content_size_in_bytes,
            ..Details::default()
        },
        manifest: None,
    })
}

fn not_a_plan(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the catalog's plan is not valid: {why}"))
}
