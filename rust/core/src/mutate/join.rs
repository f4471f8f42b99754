//! The hash join of an upsert: the table's rows are streamed and looked up among the incoming rows.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_ord::ord::make_comparator;

use super::matches::{FileMatches, Matches};
use super::upsert_rows::UpsertRows;
use crate::deletes::Positions;
use crate::filter::Facts;
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan, position_field, positions_in};
use crate::transform::Transform;
use crate::types::{Column, Datum, Field, Value, arrow};
use crate::{Error, Result, runtime};

/// With more files than this, sorting the keys once is faster than scanning them for each file.
const FEW_FILES: usize = 16;

/// The rows of one data file whose key is among the incoming rows.
#[derive(Default)]
pub(super) struct KeyRows {
    pub positions: Positions,
    /// For each position, the index of the first incoming row with its key.
    pub rows: Vec<u32>,
    /// The number of rows in the file.
    pub stored: u64,
}

impl UpsertRows {
    /// Keeps the tasks whose statistics allow some key in all of its columns at once. The plan's
    /// filter tests each key column only by itself.
    pub fn candidates(&self, plan: &Plan) -> Result<Vec<Task>> {
        let (table, tasks): (_, Vec<_>) = (&plan.table, plan.tasks().collect());
        let keys: Vec<_> = self.ordered_keys().collect();
        if keys.len() < 2 {
            return Ok(tasks);
        }
        let sorted = match tasks.len() > FEW_FILES {
            true => runtime::map(keys.clone(), |(_, values)| Ok(SortedRows::new(values)))?,
            false => Vec::new(),
        };
        let kept = runtime::map(tasks, |task| {
            let file = task.file();
            let partition = table.spec(file.spec_id)?.fields.iter().zip(&file.partition);
            // Planning loads no statistics for a column whose value the partition gives.
            let facts_of = |column: &Column| {
                let own = partition.clone().find(|(field, _)| {
                    field.source_id == Some(column.id) && field.transform == Transform::Identity
                });
                match own {
                    Some((_, value)) => Facts::exactly(value.as_ref().map(Value::datum)),
                    None => task.facts(column),
                }
            };
            let facts: Vec<_> = keys.iter().map(|(column, _)| facts_of(column)).collect();
            let fits_all = |row: usize| {
                let mut columns = facts.iter().zip(&keys);
                columns.all(|(facts, (_, values))| fits(facts, arrow::datum(values, row)))
            };
            let ranges = sorted.iter().zip(&facts).map(|(rows, facts)| rows.within(facts));
            let found =
                match ranges.min_by_key(|[special, ordinary]| special.len() + ordinary.len()) {
                    Some(rows) => rows.into_iter().flatten().any(|row| fits_all(*row as usize)),
                    None => (0..self.keys.num_rows()).any(fits_all),
                };
            Ok(found.then(|| task.clone()))
        })?;
        Ok(kept.into_iter().flatten().collect())
    }

    /// Reads some rows of a file, and returns those whose key is among the incoming rows.
    pub(super) fn probe(&self, scan: &Scan, task: &Task, rows: Rows) -> Result<KeyRows> {
        let (open, fields) = (scan.open(task, rows)?, self.key_fields());
        let groups = runtime::map((0..open.groups()).collect(), |group| {
            let mut found = Vec::new();
            open.read(group, &fields, &mut |columns, _| {
                let keys = self.encoder.encode(&self.keys_in(&columns)?)?;
                let rows = positions_in(&columns[0]).zip(&keys);
                found.extend(rows.filter_map(|(at, key)| Some((at, self.find(key.data())?))));
                Ok(())
            })?;
            Ok(found)
        })?;
        let (positions, rows): (Vec<u64>, _) = groups.into_iter().flatten().unzip();
        let positions = Positions::from_sorted_iter(positions).map_err(Error::library)?;
        Ok(KeyRows { positions, rows, stored: open.stored_rows() })
    }

    /// Tells which matched rows change. In an upsert, those are the rows in which an incoming value
    /// differs from the stored one.
    fn changing(&self, scan: &Scan, task: &Task, found: &KeyRows) -> Result<FileMatches> {
        let KeyRows { positions, rows, stored } = found;
        if self.keys_only {
            return Ok(FileMatches::at(task, *stored, positions.clone()));
        }
        let is_key =
            |field: &Field| self.key_columns.iter().any(|(column, _)| column.id == field.id);
        let compared: Vec<_> =
            self.values.columns.iter().filter(|(field, _)| !is_key(field)).collect();
        let fields: Vec<_> = position_field()
            .into_iter()
            .chain(compared.iter().map(|(field, _)| field.clone()))
            .collect();
        let (mut changed, mut source_rows, mut rows) = (Vec::new(), Vec::new(), rows.iter());
        let open = scan.open(task, Rows::Exactly(Arc::new(positions.clone())))?;
        open.read_all(&fields, &mut |columns, _| {
            let pairs = columns[1..]
                .iter()
                .zip(&compared)
                .filter(|(stored, _)| !stored.data_type().is_null());
            let comparators = pairs.map(|(stored, (field, given))| {
                Ok((make_comparator(stored, given, Default::default())?, self.values.gaps(field)))
            });
            let comparators = comparators.collect::<Result<Vec<_>>>()?;
            for ((stored, position), row) in positions_in(&columns[0]).enumerate().zip(&mut rows) {
                let given = *row as usize;
                if comparators.iter().any(|(compare, gaps)| {
                    !gaps.is_some_and(|gaps| gaps.value(given)) && compare(stored, given).is_ne()
                }) {
                    changed.push(position);
                    source_rows.push(*row);
                }
            }
            Ok(())
        })?;
        let changed = Positions::from_sorted_iter(changed).map_err(Error::library)?;
        let unchanged = positions - &changed;
        Ok(FileMatches {
            unchanged,
            ..FileMatches::with_sources(task, *stored, changed, source_rows)
        })
    }
}

/// Whether a column with these statistics may contain the value.
fn fits(facts: &Facts, value: Option<Datum>) -> bool {
    match value {
        None => facts.nulls,
        Some(value) if value.is_nan() => facts.nans,
        Some(value) => {
            facts.ordinary
                && facts.lower.is_none_or(|low| low <= value)
                && facts.upper.is_none_or(|high| value <= high)
        }
    }
}

/// The indices of the incoming rows, sorted by one key column.
struct SortedRows<'a> {
    values: &'a ArrayRef,
    /// The rows whose value is null or NaN.
    special: Vec<u32>,
    ordinary: Vec<u32>,
}

impl<'a> SortedRows<'a> {
    fn new(values: &'a ArrayRef) -> Self {
        let (mut special, mut ordinary) = (Vec::new(), Vec::new());
        for row in 0..values.len() as u32 {
            match arrow::datum(values, row as usize).filter(|value| !value.is_nan()) {
                Some(value) => ordinary.push((value, row)),
                None => special.push(row),
            }
        }
        ordinary.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
        Self { values, special, ordinary: ordinary.into_iter().map(|(_, row)| row).collect() }
    }

    /// Returns the rows whose value the statistics allow, and possibly others.
    fn within(&self, facts: &Facts) -> [&[u32]; 2] {
        let value = |row: &u32| arrow::datum(self.values, *row as usize);
        let below = |row: &u32| facts.lower.is_some() && value(row) < facts.lower;
        let above = |row: &u32| facts.upper.is_some() && value(row) > facts.upper;
        let rest = &self.ordinary[self.ordinary.partition_point(below)..];
        let special = if facts.nulls || facts.nans { &self.special[..] } else { &[] };
        [special, &rest[..rest.partition_point(|row| !above(row))]]
    }
}

impl Matches {
    /// Finds the live rows of the plan whose key is among the incoming rows.
    pub fn of_keys(plan: &Plan, source: Arc<UpsertRows>) -> Result<Self> {
        let tasks = source.candidates(plan)?;
        let scan = Scan::new(plan, tasks.iter())?;
        let found = runtime::map_io(plan.is_remote(), &tasks, |task| {
            let found = source.probe(&scan, task, Rows::Candidates)?;
            let matches = (!found.rows.is_empty()).then(|| source.changing(&scan, task, &found));
            Ok((matches.transpose()?, found.rows))
        })?;
        let mut matched = vec![false; source.keys.num_rows()];
        found.iter().flat_map(|(_, rows)| rows).for_each(|row| matched[*row as usize] = true);
        let unmatched =
            (0..).zip(matched).filter_map(|(row, matched)| (!matched).then_some(row)).collect();
        let files = found.into_iter().filter_map(|(matches, _)| matches).collect();
        Ok(Self {
            plan: plan.clone(),
            files,
            joined: (!source.keys_only).then(|| (source.values.clone(), unmatched)),
        })
    }
}
