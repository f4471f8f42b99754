//! Measures from metadata alone how a snapshot's rows are spread over files and partitions.
//!
//! For each column, it estimates the share of the files that a filter for one value would open. It
//! draws files by their numbers of rows, takes a value from within the range of each, and counts the
//! files whose partition and range allow that value.

use std::collections::hash_map::Entry;

use ahash::{HashMap, HashSet};
use serde::Serialize;

use super::compact::Overlap;
use crate::filter::{Facts, Stats};
use crate::plan::{Plan, Task};
use crate::transform::{Partition, PartitionSpec, Transform};
use crate::types::{Column, Datum, Value};
use crate::write::placement::partition_path;
use crate::{Result, runtime};

/// How many values of each column are tried.
const PROBES: usize = 512;
/// About how many files they are tried on.
const SAMPLED_FILES: f64 = 10_000.0;

/// The sizes of a snapshot's data files and partitions, and the overlap of its columns.
#[derive(Serialize)]
pub struct Layout {
    /// The size of each data file, in ascending order.
    file_bytes: Vec<i64>,
    /// The number of files in each partition and their size, in ascending order of the latter.
    partitions: Vec<(usize, i64)>,
    /// The folder name of the last of those.
    largest_partition: String,
    /// The number of distinct values of each partition field, by its id.
    partition_values: Vec<(i32, usize)>,
    columns: Vec<ColumnOverlap>,
}

#[derive(Serialize)]
struct ColumnOverlap {
    /// The mean share of the files that a point filter opens, if any file has a range.
    opened: Option<f64>,
    /// The share of the sampled files whose lower bound no other has. It is near 1 for a key.
    distinct_bounds: f64,
    /// Whether the sampled files all have one and the same value, or none.
    is_constant: bool,
}

/// The partitions of a plan, and the index of each task's.
struct Partitions<'a> {
    each: Vec<(&'a PartitionSpec, Partition)>,
    of_task: Vec<usize>,
}

impl Layout {
    /// Measures an unfiltered plan, and these primitive columns in it.
    pub fn of(plan: &Plan, field_ids: &[i32]) -> Result<Self> {
        let (columns, partitions) = (overlaps(plan, field_ids)?, Partitions::of(plan)?);
        let mut file_bytes = Vec::from_iter(plan.tasks().map(|task| task.size().max(0)));
        let mut sizes = vec![(0, 0i64); partitions.each.len()];
        for (partition, bytes) in partitions.of_task.iter().zip(&file_bytes) {
            let (files, total) = sizes[*partition];
            sizes[*partition] = (files + 1, total.saturating_add(*bytes));
        }
        let largest = partitions.each.iter().zip(&sizes).max_by_key(|(_, (_, bytes))| bytes);
        let largest_partition = largest.map(|((spec, values), _)| partition_path(spec, values));
        file_bytes.sort_unstable();
        sizes.sort_unstable_by_key(|(_, bytes)| *bytes);
        let largest_partition = largest_partition.unwrap_or_default();
        let partition_values = partitions.distinct_values();
        Ok(Self { file_bytes, partitions: sizes, largest_partition, partition_values, columns })
    }
}

impl<'a> Partitions<'a> {
    fn of(plan: &'a Plan) -> Result<Self> {
        let (mut each, mut of_task) = (Vec::new(), Vec::with_capacity(plan.len()));
        let mut known = HashMap::default();
        for file in plan.tasks().map(|task| task.file()) {
            of_task.push(match known.entry(file.partition_key()) {
                Entry::Occupied(found) => *found.get(),
                Entry::Vacant(new) => {
                    each.push((&**plan.table.spec(file.spec_id)?, file.partition));
                    *new.insert(each.len() - 1)
                }
            });
        }
        Ok(Self { each, of_task })
    }

    fn distinct_values(&self) -> Vec<(i32, usize)> {
        let mut seen: HashMap<i32, HashSet<&Option<Value>>> = HashMap::default();
        for (spec, values) in &self.each {
            for (field, value) in spec.fields.iter().zip(values) {
                seen.entry(field.field_id).or_default().insert(value);
            }
        }
        seen.into_iter().map(|(id, values)| (id, values.len())).collect()
    }
}

/// Measures the columns in a sample of the files, and scales the results to all of them.
fn overlaps(plan: &Plan, field_ids: &[i32]) -> Result<Vec<ColumnOverlap>> {
    let share = SAMPLED_FILES / plan.len() as f64;
    let is_sampled = |(number, _): &(usize, Task)| spread(*number) < share;
    let tasks = Vec::from_iter(plan.tasks().enumerate().filter(is_sampled).map(|(_, task)| task));
    let sampled = plan.subset(&tasks);
    let columns = Vec::from_iter(field_ids.iter().filter_map(|id| plan.schema.column(*id)));
    let typed = Vec::from_iter(columns.iter().map(|column| (column.id, column.ty.clone())));
    let statistics = sampled.statistics(&typed)?;
    let (partitions, probed) = (Partitions::of(&sampled)?, pick_by_rows(&sampled));
    // A value's own file is always in the sample, so only the others stand for more files.
    let (all, others) = (plan.len() as f64, sampled.len().saturating_sub(1).max(1) as f64);
    let scaled = |files: f64| (1.0 + (files - 1.0) * (all - 1.0) / others) / all;
    runtime::map(columns.iter().zip(&statistics).collect(), |(column, stats)| {
        let (files, distinct_bounds) = overlap_of(column, stats, &partitions, &probed);
        let ranges = (0..sampled.len()).map(|task| stats.get(task));
        let mut bounds = ranges.flat_map(|facts| [facts.lower, facts.upper]).flatten();
        let is_constant = bounds.next().is_none_or(|first| bounds.all(|other| other == first));
        Ok(ColumnOverlap { opened: files.map(scaled), distinct_bounds, is_constant })
    })
}

/// The fractions of consecutive numbers are spread evenly between 0 and 1, and never repeat.
fn spread(number: usize) -> f64 {
    ((number + 1) as f64 * std::f64::consts::SQRT_2).fract()
}

/// Picks tasks at even distances in the sequence of all rows.
fn pick_by_rows(plan: &Plan) -> Vec<usize> {
    let mut rows = 0.0;
    let ends = Vec::from_iter(plan.tasks().map(|task| {
        rows += task.record_count().unwrap_or(0).max(1) as f64;
        rows
    }));
    let task_at = |probe| {
        let row = (probe as f64 + 0.5) / PROBES as f64 * rows;
        ends.partition_point(|end| *end < row)
    };
    (0..PROBES).map(task_at).filter(|task| *task < ends.len()).collect()
}

/// Returns the mean number of files that a value opens, and the share of distinct lower bounds.
fn overlap_of(
    column: &Column,
    stats: &Stats,
    partitions: &Partitions,
    sample: &[usize],
) -> (Option<f64>, f64) {
    // The files are grouped by their values for the partition fields that come from this column.
    let fields_in = |spec: &PartitionSpec| {
        let fields = spec.fields.iter().enumerate();
        let own = fields.filter(|(_, field)| field.source_id == Some(column.id));
        Vec::from_iter(own.map(|(at, field)| (at, field.transform.clone())))
    };
    let specs: HashMap<i32, _> =
        partitions.each.iter().map(|(spec, _)| (spec.id, fields_in(spec))).collect();
    let mut groups: HashMap<(i32, Partition), usize> = HashMap::default();
    let mut describe = |(spec, values): &'_ (&PartitionSpec, Partition)| {
        let fields = &specs[&spec.id];
        let key = (spec.id, fields.iter().map(|(at, _)| values[*at].clone()).collect());
        let next = groups.len();
        let identity = fields.iter().find(|(_, transform)| *transform == Transform::Identity);
        (*groups.entry(key).or_insert(next), identity.map(|(at, _)| *at))
    };
    let described = Vec::from_iter(partitions.each.iter().map(&mut describe));
    let facts_of = |task: usize| {
        let partition = partitions.of_task[task];
        let value = |at: usize| partitions.each[partition].1[at].as_ref().map(Value::datum);
        described[partition].1.map_or_else(|| stats.get(task), |at| Facts::exactly(value(at)))
    };
    let mut members = vec![Vec::new(); groups.len()];
    for (task, partition) in partitions.of_task.iter().enumerate() {
        members[described[*partition].0].push(task);
    }
    let overlaps = Vec::from_iter(
        members.into_iter().map(|tasks| Overlap::of(tasks.into_iter().map(facts_of))),
    );

    let opened_by = |value: &Value| -> usize {
        let in_spec = |(id, fields): (&i32, &Vec<(usize, Transform)>)| {
            let values = fields.iter().map(|(_, by)| by.apply_one(value.datum(), &column.ty));
            let group = groups.get(&(*id, values.collect()))?;
            Some(overlaps[*group].files_meeting(Facts::exactly(Some(value.datum()))))
        };
        // The file that the value was drawn from is opened, though a made-up value may hash to
        // another bucket.
        specs.iter().filter_map(in_spec).sum::<usize>().max(1)
    };
    let probes = sample.iter().enumerate().filter_map(|(number, task)| {
        let facts = facts_of(*task);
        Some(between(facts.lower?, facts.upper?, spread(number)))
    });
    let opened = Vec::from_iter(probes.map(|value| opened_by(&value)));
    let mean = opened.iter().sum::<usize>() as f64 / opened.len() as f64;

    let mut lowers: HashMap<Value, usize> = HashMap::default();
    let files = Vec::from_iter(sample.chunk_by(usize::eq).map(|same| same[0]));
    for lower in files.iter().filter_map(|task| facts_of(*task).lower) {
        *lowers.entry(lower.to_value()).or_default() += 1;
    }
    let unique = lowers.values().filter(|count| **count == 1).count();
    ((!opened.is_empty()).then_some(mean), unique as f64 / files.len().max(1) as f64)
}

/// The value at a fraction of the way from `lower` to `upper`.
fn between(lower: Datum, upper: Datum, fraction: f64) -> Value {
    let step = |low: i128, high: i128| {
        let distance = (high as f64 - low as f64 + 1.0) * fraction;
        low.saturating_add(distance as i128).min(high)
    };
    match (lower, upper) {
        (Datum::Int(low), Datum::Int(high)) => Value::Int(step(low.into(), high.into()) as i64),
        (Datum::Decimal(low), Datum::Decimal(high)) => Value::Decimal(step(low, high)),
        (Datum::Float(low), Datum::Float(high)) if (high - low).is_finite() => {
            Value::Float((low + (high - low) * fraction).min(high))
        }
        (Datum::Bytes(low), Datum::Bytes(high)) if low != high => {
            // The eight bytes after the common prefix count as a number.
            let shared = low.iter().zip(high).take_while(|(a, b)| a == b).count();
            let number = |bytes: &[u8]| {
                let padded = bytes[shared..].iter().chain(std::iter::repeat(&0)).take(8);
                padded.fold(0, |number, byte| (number << 8) | i128::from(*byte))
            };
            let rest = (step(number(low), number(high)) as u64).to_be_bytes();
            Value::Bytes([&low[..shared], &rest].concat().clamp(low.to_vec(), high.to_vec()))
        }
        _ => lower.to_value(),
    }
}
