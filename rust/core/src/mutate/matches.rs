//! The rows that a change affects, and the readers that copy-on-write needs.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, UInt32Array, new_null_array};
use arrow_schema::DataType;
use arrow_select::take::take;
use arrow_select::zip::zip;

use super::upsert_rows::NewValues;
use crate::deletes::Positions;
use crate::plan::{Plan, Task};
use crate::read::{Piece, Reader, Rows, Scan, position_field, positions_in, with_lineage};
use crate::types::{Field, LAST_UPDATED};
use crate::write::Writer;
use crate::{Error, Result, runtime};

/// The rows that a delete, update or upsert changes, as positions in data files.
pub struct Matches {
    pub(super) plan: Plan,
    /// The files that hold a matched row, whether or not it changes.
    pub(super) files: Vec<FileMatches>,
    /// For an upsert: the incoming rows, and the indices of those whose key is not in the table.
    pub(super) joined: Option<(Arc<NewValues>, Vec<u32>)>,
}

/// The changed rows of one data file.
pub(super) struct FileMatches {
    pub task: Task,
    /// The positions of the changed rows, or `None` if all live rows change.
    pub positions: Option<Arc<Positions>>,
    /// For an upsert: the index of the incoming row for each position, in order.
    pub source_rows: Arc<[u32]>,
    pub count: u64,
    /// The positions of the rows that matched but do not change. The write depends on them too.
    pub unchanged: Positions,
    /// The number of rows in the file, or `None` if it was not opened. This is read from the file
    /// itself, because a manifest with too low a count would make a partial match look complete.
    pub stored_rows: Option<u64>,
}

impl FileMatches {
    /// Matches all live rows of a file.
    pub fn whole(scan: &Scan, task: &Task) -> Result<Self> {
        let (task, source_rows) = (task.clone(), Arc::default());
        Ok(Self {
            count: scan.count(&task)?,
            task,
            positions: None,
            source_rows,
            unchanged: Positions::new(),
            stored_rows: None,
        })
    }

    /// Matches the rows at these positions of a file that has `stored_rows` rows.
    pub fn at(task: &Task, stored_rows: u64, positions: Positions) -> Self {
        let mut file = Self::with_sources(task, stored_rows, positions, Vec::new());
        file.positions.take_if(|_| file.count == stored_rows);
        file
    }

    /// Like [`Self::at`], with the index of the incoming row for each position.
    pub fn with_sources(
        task: &Task,
        stored_rows: u64,
        positions: Positions,
        sources: Vec<u32>,
    ) -> Self {
        Self {
            task: task.clone(),
            count: positions.len(),
            positions: Some(Arc::new(positions)),
            source_rows: sources.into(),
            unchanged: Positions::new(),
            stored_rows: Some(stored_rows),
        }
    }
}

impl Matches {
    /// Finds the live rows that pass the plan's filter.
    pub fn of_filter(plan: &Plan) -> Result<Self> {
        let tasks: Vec<Task> = plan.tasks().collect();
        let scan = Scan::new(plan, tasks.iter())?;
        let mut files = runtime::map_io(plan.is_remote(), &tasks, |task| {
            if task.residual().is_true() {
                return FileMatches::whole(&scan, task);
            }
            let open = scan.open(task, Rows::Matching)?;
            Ok(FileMatches::at(task, open.stored_rows(), open.positions()?))
        })?;
        files.retain(|file| file.count > 0);
        Ok(Self { plan: plan.clone(), files, joined: None })
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = &FileMatches> + Clone {
        self.files.iter().filter(|file| file.count > 0)
    }

    /// The number of changed rows.
    pub fn row_count(&self) -> u64 {
        self.files.iter().map(|file| file.count).sum()
    }

    /// The files that hold a changed row.
    pub fn changed_files(&self) -> Plan {
        self.plan.subset(self.changed().map(|file| &file.task))
    }

    /// The files that hold a matched row, whether or not it changes.
    pub fn matched_files(&self) -> Plan {
        self.plan.subset(self.files.iter().map(|file| &file.task))
    }

    /// For an upsert: the indices of the incoming rows whose key is not in the table.
    pub fn unmatched(&self) -> &[u32] {
        self.joined.as_ref().map_or(&[], |(_, unmatched)| unmatched)
    }

    /// Reads the changed rows, to be written as new versions. For an upsert, the incoming values
    /// replace the stored ones. With `lineage`, `_row_id` is kept and
    /// `_last_updated_sequence_number` is null.
    pub fn rows(&self, lineage: bool) -> Result<Reader> {
        let output = Arc::new(with_lineage(self.plan.schema.fields.clone(), lineage));
        let source = self.joined.as_ref().map(|(source, _)| source.clone());
        let is_stored = |field: &&Field| {
            let replaces =
                |s: &Arc<NewValues>| s.column(field.id).is_some() && s.gaps(field).is_none();
            field.id != LAST_UPDATED && !source.as_ref().is_some_and(replaces)
        };
        let fields =
            position_field().into_iter().chain(output.iter().filter(is_stored).cloned()).collect();
        let piece = |file: &FileMatches| {
            let (output, source, source_rows) =
                (output.clone(), source.clone(), file.source_rows.clone());
            let positions = file.positions.clone();
            let finish = move |columns: Vec<ArrayRef>, rows: usize| {
                let first = positions_in(&columns[0]).next().zip(positions.as_ref());
                let first = first.map_or(0, |(position, all)| all.rank(position) as usize - 1);
                let from_source = UInt32Array::from(
                    source_rows.get(first..first + rows).unwrap_or_default().to_vec(),
                );
                let mut stored = columns.into_iter().skip(1);
                let column = |field: &Field| {
                    let mut stored =
                        || stored.next().ok_or_else(|| Error::internal("a column was not read"));
                    match source.as_ref().and_then(|s| Some((s.column(field.id)?, s.gaps(field)))) {
                        Some((values, None)) => Ok(take(values, &from_source, None)?),
                        Some((values, Some(gaps))) => {
                            let gaps = take(gaps, &from_source, None)?;
                            let given = take(values, &from_source, None)?;
                            Ok(zip(gaps.as_boolean(), &stored()?, &given)?)
                        }
                        None if field.id == LAST_UPDATED => {
                            Ok(new_null_array(&DataType::Int64, rows))
                        }
                        None => stored(),
                    }
                };
                output.iter().map(column).collect()
            };
            let rows =
                file.positions.clone().map_or(Rows::LiveExcept(Arc::default()), Rows::Exactly);
            Piece { task: file.task.clone(), rows, finish: Some(Arc::new(finish)) }
        };
        Reader::new(&self.plan, self.changed().map(piece).collect(), fields, &output, None)
    }

    /// Writes the live rows of the changed files that do not change, ahead of the rows that the
    /// writer already holds.
    pub fn write_survivors(&self, writer: &mut Writer, lineage: bool) -> Result<()> {
        let fields = with_lineage(self.plan.schema.fields.clone(), lineage);
        let piece = |file: &FileMatches| {
            let positions =
                file.positions.clone().filter(|_| file.stored_rows != Some(file.count))?;
            Some(Piece { task: file.task.clone(), rows: Rows::LiveExcept(positions), finish: None })
        };
        let mut pieces: Vec<_> = self.changed().filter_map(piece).collect();
        let mut places = HashMap::new();
        pieces.sort_by_cached_key(|piece| {
            let (file, next) = (piece.task.file(), places.len());
            *places.entry(file.partition).or_insert(next)
        });
        let current = self.plan.table.default_spec_id;
        let is_in_current_spec = pieces.iter().all(|piece| piece.task.file().spec_id == current);
        let rows = Reader::new(&self.plan, pieces, fields.clone(), &fields, None)?;
        writer.write_ahead(rows, is_in_current_spec)
    }
}
