//! The `partitions` metadata table, and a column that holds the partition values of several specs.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};

use super::columns::Columns;
use super::history::History;
use crate::Result;
use crate::datafile::{Content, Format};
use crate::filter::{Filter, Probe, Verdict};
use crate::index::{self, Request};
use crate::manifest::{Entries, ManifestFile, Status};
use crate::table::Table;
use crate::transform::{Partition, PartitionSpec};
use crate::types::{Field, Value};

/// The partition fields of all specs, with the index of each field in each spec.
pub struct UnifiedPartition {
    fields: Vec<Field>,
    slots: HashMap<i32, Vec<Option<usize>>>,
}

impl UnifiedPartition {
    pub fn new(table: &Table) -> Self {
        let fields = table.partition_fields();
        let slots = table.specs.iter().map(|spec| {
            let slot = |field: &Field| spec.fields.iter().position(|f| f.field_id == field.id);
            (spec.id, fields.iter().map(slot).collect())
        });
        Self { slots: slots.collect(), fields }
    }

    /// Builds the `partition` struct column. Returns `None` if the table was never partitioned,
    /// because many tools refuse a struct without fields.
    pub fn column<'a, R>(
        &self,
        rows: &'a [R],
        get: impl Fn(&'a R) -> (i32, &'a Partition),
    ) -> Result<Option<ArrayRef>> {
        let mut out = Columns::of(rows);
        for (place, field) in self.fields.iter().enumerate() {
            out.values(&field.name, &field.ty, |row| {
                let (spec_id, values) = get(row);
                values.get(self.slots.get(&spec_id)?[place]?)?.as_ref().map(Value::datum)
            })?;
        }
        (!self.fields.is_empty()).then(|| out.into_struct()).transpose()
    }
}

/// The totals of the live files in one partition of one spec. The arrays are indexed by `Content`.
#[derive(Default)]
pub struct Totals {
    pub spec_id: i32,
    pub partition: Partition,
    pub files: [i64; 3],
    pub records: [i64; 3],
    /// How many of the position delete files are deletion vectors.
    pub vectors: i64,
    pub data_size: i64,
    /// The time and the id of the latest unexpired snapshot that changed the partition.
    pub updated: Option<(i64, i64)>,
}

impl Totals {
    fn add(&mut self, other: &Self) {
        for content in 0..3 {
            self.files[content] += other.files[content];
            self.records[content] = self.records[content].saturating_add(other.records[content]);
        }
        self.vectors += other.vectors;
        self.data_size = self.data_size.saturating_add(other.data_size);
        self.updated = self.updated.max(other.updated);
    }
}

pub fn describe(
    table: &Table,
    list: &[Arc<ManifestFile>],
    filter: &Filter,
    history: &History,
) -> Result<RecordBatch> {
    let mut rows = totals(table, list, filter, history, false)?;
    rows.sort_by(|a, b| a.spec_id.cmp(&b.spec_id).then_with(|| order(&a.partition, &b.partition)));
    to_batch(table, &rows)
}

/// Sums up each partition that has a live file, in no particular order. Adding a file counts as a
/// change to its partition, and with `removals`, so does removing one.
pub fn totals(
    table: &Table,
    list: &[Arc<ManifestFile>],
    filter: &Filter,
    history: &History,
    removals: bool,
) -> Result<Vec<Totals>> {
    let times = history.commit_times();
    let requests: Vec<_> = list.iter().map(|listed| Request { listed, columns: &[] }).collect();
    let by_manifest = index::visit(table, &requests, |index, manifest| {
        let (mut found, mut key) = (HashMap::<Vec<u8>, Totals>::new(), Vec::new());
        let spec = table.spec(list[index].spec_id)?;
        for part in manifest.tracked(&list[index]) {
            let entries = part.entries();
            let verdicts = judge(filter, spec, entries)?;
            for row in (0..entries.len()).filter(|row| verdicts[*row] != Verdict::Never) {
                let (content, id) = (entries.content[row], part.snapshot_id(row));
                let mut one =
                    Totals { updated: times.get(&id).map(|time| (*time, id)), ..Totals::default() };
                if entries.status[row] != Status::Deleted {
                    one.files[content as usize] = 1;
                    one.records[content as usize] = entries.record_count[row].max(0);
                    one.vectors = (entries.format[row] == Format::Puffin).into();
                    one.data_size = if content == Content::Data { entries.size[row] } else { 0 };
                } else if !removals {
                    continue;
                }
                part.partition_key(row, &mut key);
                if let Some(totals) = found.get_mut(&key) {
                    totals.add(&one);
                } else {
                    let partition = part.file(row).partition;
                    found.insert(key.clone(), Totals { spec_id: spec.id, partition, ..one });
                }
            }
        }
        Ok(found)
    })?;
    let mut merged = HashMap::<Vec<u8>, Totals>::new();
    for (key, totals) in by_manifest.into_iter().flatten() {
        merged.entry(key).and_modify(|known| known.add(&totals)).or_insert(totals);
    }
    Ok(merged.into_values().filter(|totals| totals.files != [0; 3]).collect())
}

/// Evaluates the filter on partition values alone, so that a partition is counted whole or not at
/// all.
fn judge(filter: &Filter, spec: &PartitionSpec, entries: &Entries) -> Result<Vec<Verdict>> {
    filter.judge(entries.len(), &mut |leaf| {
        let mut verdicts = vec![Verdict::Maybe; entries.len()];
        for probe in Probe::all(leaf, spec) {
            let values = &entries.partition[probe.slot].each;
            let judged = values.judge_partitions(leaf, &probe, values.all());
            verdicts.iter_mut().zip(judged).for_each(|(known, new)| *known = new.min(*known));
        }
        Ok(verdicts)
    })
}

/// Compares partition values field by field, with nulls first.
pub fn order(a: &Partition, b: &Partition) -> Ordering {
    let mut orders = a.iter().zip(b).map(|pair| match pair {
        (Some(a), Some(b)) => a.datum().total_cmp(&b.datum()),
        (a, b) => a.is_some().cmp(&b.is_some()),
    });
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn to_batch(table: &Table, rows: &[Totals]) -> Result<RecordBatch> {
    let mut out = Columns::of(rows);
    if let Some(partition) =
        UnifiedPartition::new(table).column(rows, |t| (t.spec_id, &t.partition))?
    {
        out.array("partition", partition);
        out.int("spec_id", |t| i64::from(t.spec_id))?;
    }
    out.long("record_count", |t| t.records[Content::Data as usize])?;
    out.int("file_count", |t| t.files[Content::Data as usize])?;
    out.long("total_data_file_size_in_bytes", |t| t.data_size)?;
    let deletes = [("position", Content::PositionDeletes), ("equality", Content::EqualityDeletes)];
    for (kind, content) in deletes {
        out.long(&format!("{kind}_delete_record_count"), |t| t.records[content as usize])?;
        out.int(&format!("{kind}_delete_file_count"), |t| t.files[content as usize])?;
    }
    out.instant("last_updated_at", |t| t.updated.map(|(time, _)| time))?;
    out.long("last_updated_snapshot_id", |t| t.updated.map(|(_, id)| id))?;
    out.into_batch()
}
