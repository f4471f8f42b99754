//! Applies a batch of inserts, updates and deletes by key.
//!
//! The result is that of applying the changes one after another, but only the net effect on each
//! key is written. A key is identified by the index of its first change.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::HashSet;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use arrow_select::take::take;

use super::join::KeyRows;
use super::key_index::KeyIndex;
use super::matches::{FileMatches, Matches};
use super::upsert_rows::{NewValues, UpsertRows};
use crate::deletes::Positions;
use crate::filter::{Filter, Leaf, Test, Tree};
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan};
use crate::types::{Column, Datum, Field, arrow};
use crate::{Error, Result, runtime};

/// A batch of changes. Each puts a row under its key, or deletes the key.
pub struct ChangeRows {
    rows: Arc<UpsertRows>,
    deletes: BooleanArray,
    /// The indices of the changes, from the oldest to the latest.
    sequence: Vec<u32>,
    /// The key of each change.
    keys: Vec<u32>,
    /// The column that orders the changes, and their values in it, if the table stores it too.
    stored_order: Option<(Arc<Column>, ArrayRef)>,
}

/// What a batch of changes does to a snapshot.
pub struct ChangeEffects {
    /// The stored rows that are replaced or deleted.
    pub removed: Matches,
    /// Those of them whose new version takes some values, or its row id, from the stored one.
    /// [`Matches::rows`] reads the new versions.
    pub merged: Matches,
    /// The other new rows. They have only the columns that the changes have.
    pub new_rows: RecordBatch,
    /// The numbers of keys that are updated, inserted and deleted.
    pub counts: [u64; 3],
}

/// The net effect of the changes to one key.
#[derive(Clone, Copy, Default)]
struct Net {
    /// The index of the latest change that applies, if any does.
    last: Option<u32>,
    /// Whether one of the changes is a delete, so that nothing of the stored row is kept.
    is_cleared: bool,
}

impl ChangeRows {
    /// `rows` must allow repeated keys. Changes apply in the order of their values in `order`, and
    /// then of their positions. `order_column` is that column, if the table has it.
    pub fn new(
        rows: Arc<UpsertRows>,
        deletes: BooleanArray,
        order: Option<ArrayRef>,
        order_column: Option<Column>,
    ) -> Result<Self> {
        let mut sequence: Vec<u32> = (0..deletes.len() as u32).collect();
        if let Some(order) = &order {
            let compare = make_comparator(order, order, SortOptions::default())?;
            sequence.sort_by(|a, b| compare(*a as usize, *b as usize));
        }
        let keys = rows.firsts.clone();
        if keys.len() != deletes.len() {
            return Err(Error::internal("the changes and their kinds differ in number"));
        }
        let stored_order = order_column.map(Arc::new).zip(order);
        Ok(Self { rows, deletes, sequence, keys, stored_order })
    }

    /// A filter that passes the stored rows which are newer than the oldest change. While changes
    /// arrive in order, statistics show that there are none.
    pub fn newer_filter(&self) -> Filter {
        let leaf = self.stored_order.as_ref().and_then(|(column, order)| {
            let oldest = arrow::datum(order, *self.sequence.first()? as usize);
            let bound = oldest.filter(|value| !value.is_nan()).map(Datum::to_value)?;
            let test = Test::Below { bound, inclusive: true };
            Some(Leaf { negated: true, ..Leaf::new(column.clone(), test) })
        });
        leaf.map_or(Tree::Const(false), Leaf::into_filter)
    }

    /// Works out what the changes do. `plan` is a plan with the filter of their keys, and `newer`
    /// one of the same snapshot with [`Self::newer_filter`].
    pub fn effects(
        &self,
        plan: &Plan,
        newer: &Plan,
        index: Option<&mut KeyIndex>,
    ) -> Result<ChangeEffects> {
        let stored = self.stored_rows(plan, index)?;
        let applied = self.not_outdated(plan, newer, &stored)?;
        let mut nets = vec![Net::default(); self.keys.len()];
        for change in &applied {
            let net = &mut nets[self.keys[*change as usize] as usize];
            net.last = Some(*change);
            net.is_cleared |= self.deletes.value(*change as usize);
        }
        let values = Arc::new(self.net_values(&applied)?);
        let is_put = |key: u32| {
            nets[key as usize].last.filter(|change| !self.deletes.value(*change as usize))
        };
        let needs_stored = plan.table.format_version >= 3
            || !values.gaps.is_empty()
            || values.columns.len() < plan.schema.fields.len();
        let (mut is_stored, mut is_merged) = (vec![false; nets.len()], vec![false; nets.len()]);
        let (mut removed, mut merged) = (Vec::new(), Vec::new());
        for (task, found) in &stored {
            let (mut gone, mut kept, mut sources) = (Vec::new(), Vec::new(), Vec::new());
            for (position, key) in found.positions.iter().zip(found.rows.iter().copied()) {
                let net = nets[key as usize];
                gone.extend(net.last.map(|_| position));
                // If a key is stored more than once, a single row replaces them all.
                let is_first = !std::mem::replace(&mut is_stored[key as usize], true);
                if let Some(change) = is_put(key).filter(|_| needs_stored && !net.is_cleared)
                    && is_first
                {
                    is_merged[key as usize] = true;
                    kept.push(position);
                    sources.push(change);
                }
            }
            let [gone, kept] = [gone, kept].map(Positions::from_sorted_iter);
            let gone = gone.map_err(Error::library)?;
            let unchanged = &found.positions - &gone;
            removed.push(FileMatches { unchanged, ..FileMatches::at(task, found.stored, gone) });
            merged.push(FileMatches::with_sources(
                task,
                found.stored,
                kept.map_err(Error::library)?,
                sources,
            ));
        }
        let (mut new_rows, mut counts) = (Vec::new(), [0; 3]);
        for key in (0..nets.len()).filter(|key| nets[*key].last.is_some()) {
            let put = is_put(key as u32);
            new_rows.extend(put.filter(|_| !is_merged[key]));
            match (put, is_stored[key]) {
                (Some(_), true) => counts[0] += 1,
                (Some(_), false) => counts[1] += 1,
                (None, true) => counts[2] += 1,
                (None, false) => {}
            }
        }
        Ok(ChangeEffects {
            new_rows: values.take(new_rows)?,
            removed: Matches { plan: plan.clone(), files: removed, joined: None },
            merged: Matches { plan: plan.clone(), files: merged, joined: Some((values, vec![])) },
            counts,
        })
    }

    /// Finds the live rows that have one of the keys, in the files that have any.
    fn stored_rows(
        &self,
        plan: &Plan,
        index: Option<&mut KeyIndex>,
    ) -> Result<Vec<(Task, KeyRows)>> {
        let tasks = self.rows.candidates(plan)?;
        let found = match index {
            Some(index) => index.find(plan, &tasks, &self.rows)?,
            None => {
                let scan = Scan::new(plan, tasks.iter())?;
                let probe = |task: &Task| self.rows.probe(&scan, task, Rows::Candidates);
                runtime::map_io(plan.is_remote(), &tasks, probe)?
            }
        };
        Ok(tasks.into_iter().zip(found).filter(|(_, found)| !found.rows.is_empty()).collect())
    }

    /// The changes in their order, without those that are older than a stored row of their key.
    fn not_outdated(
        &self,
        plan: &Plan,
        newer: &Plan,
        stored: &[(Task, KeyRows)],
    ) -> Result<Vec<u32>> {
        let Some((column, order)) = self.stored_order.as_ref().filter(|_| !newer.is_empty()) else {
            return Ok(self.sequence.clone());
        };
        let newer: Vec<Task> = newer.tasks().collect();
        let newer: HashSet<&str> = newer.iter().map(Task::path).collect();
        let files: Vec<_> = stored.iter().filter(|(task, _)| newer.contains(task.path())).collect();
        let scan = Scan::new(plan, files.iter().map(|(task, _)| task))?;
        let values = runtime::map_io(plan.is_remote(), &files, |(task, found)| {
            let open = scan.open(task, Rows::Exactly(Arc::new(found.positions.clone())))?;
            runtime::map((0..open.groups()).collect(), |group| {
                let mut batches = Vec::new();
                open.read(group, std::slice::from_ref(&column.root), &mut |columns, _| {
                    column.in_root(&columns[0]).map(|values| batches.push(values))
                })?;
                Ok(batches)
            })
        })?;
        let mut newest: Vec<Option<Datum>> = vec![None; self.keys.len()];
        for ((_, found), groups) in files.iter().zip(&values) {
            let batches = groups.iter().flatten();
            let values = batches.flat_map(|a| (0..a.len()).map(|row| arrow::datum(a, row)));
            for (key, value) in found.rows.iter().zip(values) {
                if value > newest[*key as usize] {
                    newest[*key as usize] = value;
                }
            }
        }
        let is_outdated =
            |change: usize| arrow::datum(order, change) < newest[self.keys[change] as usize];
        Ok(self.sequence.iter().copied().filter(|change| !is_outdated(*change as usize)).collect())
    }

    /// The changes' values, in which each gap is filled from the key's earlier changes if it can be.
    fn net_values(&self, applied: &[u32]) -> Result<NewValues> {
        let (given, mut gaps) = (&self.rows.values, HashMap::new());
        let mut fill = |(field, values): &(Field, ArrayRef)| {
            let Some(is_gap) = given.gaps(field) else {
                return Ok((field.clone(), values.clone()));
            };
            let mut latest: Vec<Option<u32>> = vec![None; self.keys.len()];
            let mut sources: Vec<u32> = (0..self.keys.len() as u32).collect();
            for change in applied.iter().map(|change| *change as usize) {
                let latest = &mut latest[self.keys[change] as usize];
                match (self.deletes.value(change), is_gap.value(change)) {
                    (true, _) => *latest = None,
                    (false, true) => sources[change] = latest.unwrap_or(change as u32),
                    (false, false) => *latest = Some(change as u32),
                }
            }
            let left = sources.iter().map(|source| is_gap.value(*source as usize));
            gaps.insert(field.name.clone(), BooleanArray::from(left.collect::<Vec<_>>()));
            Ok((field.clone(), take(values, &UInt32Array::from(sources), None)?))
        };
        let columns = given.columns.iter().map(&mut fill).collect::<Result<_>>()?;
        Ok(NewValues { columns, gaps })
    }
}
