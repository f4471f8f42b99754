//! Finds the rows that a dynamic partition overwrite replaces.
//!
//! Partitions are compared as the spec and the writer compare them. Floats are compared by their
//! bits, so 0.0 and -0.0 are different partitions, and all NaNs are the same one. A filter cannot
//! express that, and it would need a term for each partition. So a filter only narrows the plan,
//! and a hash set of partitions makes the final decision.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::HashSet;
use arrow_array::ArrayRef;

use super::matches::{FileMatches, Matches};
use crate::datafile::{Content, DataFile};
use crate::deletes::Positions;
use crate::filter::{Filter, Leaf, Tree};
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan, position_field, positions_in};
use crate::table::Table;
use crate::transform::{Partition, Transform};
use crate::types::{Column, Datum, Value, arrow};
use crate::{Error, Result, runtime};

/// Returns a filter that passes every row in the partitions of these data files, and possibly
/// others.
pub fn partitions_filter(table: &Table, files: &[DataFile]) -> Result<Filter> {
    Ok(Tree::join(false, by_spec(table, files)?.iter().map(Partitions::filter)))
}

impl Matches {
    /// Finds the live rows in the partitions of these data files. `plan` must have been made with
    /// their [`partitions_filter`].
    pub fn of_partitions(plan: &Plan, files: &[DataFile]) -> Result<Self> {
        match &by_spec(&plan.table, files)?[..] {
            [] => Self::of_filter(plan),
            [partitions] => partitions.matches(plan),
            _ => Err(Error::unsupported("cannot replace partitions of several specs at once")),
        }
    }
}

fn by_spec(table: &Table, files: &[DataFile]) -> Result<Vec<Partitions>> {
    let mut groups: BTreeMap<i32, Vec<&DataFile>> = BTreeMap::new();
    for file in files.iter().filter(|file| file.content == Content::Data) {
        groups.entry(file.spec_id).or_default().push(file);
    }
    groups.iter().map(|(spec_id, files)| Partitions::new(table, *spec_id, files)).collect()
}

/// The partitions of some files that share one spec.
struct Partitions {
    spec_id: i32,
    fields: Vec<KeyField>,
    /// The partitions, each with one value for each of `fields`.
    keys: HashSet<Partition>,
}

/// A field of the spec that is not void.
struct KeyField {
    slot: usize,
    column: Arc<Column>,
    transform: Transform,
}

impl Partitions {
    fn new(table: &Table, spec_id: i32, files: &[&DataFile]) -> Result<Self> {
        let mut fields = Vec::new();
        for (slot, field) in table.spec(spec_id)?.fields.iter().enumerate() {
            let column = field.source_id.and_then(|id| table.column(id));
            if let Some(column) = column.filter(|_| field.transform != Transform::Void) {
                let (column, transform) = (Arc::new(column), field.transform.clone());
                fields.push(KeyField { slot, column, transform });
            }
        }
        let mut partitions = Self { spec_id, fields, keys: HashSet::default() };
        partitions.keys = files.iter().map(|file| partitions.key_of(file)).collect();
        Ok(partitions)
    }

    fn key_of(&self, file: &DataFile) -> Partition {
        let value = |field: &KeyField| {
            let stored = file.partition[field.slot].clone()?;
            match field.transform.wrapped_as_int(&field.column.ty) {
                Some((now, before)) if before == stored => Some(now),
                _ => Some(stored),
            }
        };
        self.fields.iter().map(value).collect()
    }

    /// The distinct values of one field.
    fn values(&self, field: usize) -> HashSet<&Option<Value>> {
        self.keys.iter().map(|key| &key[field]).collect()
    }

    /// Returns a filter that passes every row of the partitions. It tests each field by itself, so
    /// it may pass other rows too.
    fn filter(&self) -> Filter {
        let term = |(number, field): (usize, &KeyField)| {
            let leaf = Leaf::among(field.column.clone(), self.values(number).into_iter().cloned());
            Leaf { transform: field.transform.clone(), ..leaf }.into_filter()
        };
        Tree::join(true, self.fields.iter().enumerate().map(term))
    }

    /// Whether [`Self::filter`] passes only the rows of the partitions.
    fn filter_is_exact(&self) -> bool {
        let counts = (0..self.fields.len()).map(|field| self.values(field).len());
        let is_zero = |value: &Value| value.datum() == Datum::Float(0.0);
        counts.fold(1, usize::saturating_mul) == self.keys.len()
            && !self.keys.iter().flatten().flatten().any(is_zero)
    }

    fn matches(&self, plan: &Plan) -> Result<Matches> {
        if self.filter_is_exact() {
            return Matches::of_filter(plan);
        }
        let is_candidate = |task: &Task| {
            let file = task.file();
            file.spec_id != self.spec_id || self.keys.contains(&self.key_of(&file))
        };
        let tasks: Vec<Task> = plan.tasks().filter(is_candidate).collect();
        let scan = Scan::new(plan, tasks.iter())?;
        let mut files = runtime::map_io(plan.is_remote(), &tasks, |task| {
            match task.file().spec_id == self.spec_id {
                true => FileMatches::whole(&scan, task),
                false => self.search(&scan, task),
            }
        })?;
        files.retain(|file| file.count > 0);
        Ok(Matches { plan: plan.clone(), files, joined: None })
    }

    /// Finds the matching rows in a file of another spec, by computing the partition of each row.
    fn search(&self, scan: &Scan, task: &Task) -> Result<FileMatches> {
        let mut read = position_field();
        read.extend(self.fields.iter().map(|field| field.column.root.clone()));
        let (open, mut positions) = (scan.open(task, Rows::Candidates)?, Positions::new());
        open.read_all(&read, &mut |columns, _| {
            let transformed = |(field, root): (&KeyField, &ArrayRef)| {
                field.transform.apply(&field.column.in_root(root)?, &field.column.ty)
            };
            let values = self.fields.iter().zip(&columns[1..]).map(transformed);
            let (values, mut key) = (values.collect::<Result<Vec<_>>>()?, Partition::new());
            let inside = positions_in(&columns[0]).enumerate().filter_map(|(row, position)| {
                key.clear();
                key.extend(
                    values.iter().map(|array| arrow::datum(array, row).map(Datum::to_value)),
                );
                self.keys.contains(&key).then_some(position)
            });
            positions.append(inside).map(drop).map_err(Error::library)
        })?;
        Ok(FileMatches::at(task, open.stored_rows(), positions))
    }
}
