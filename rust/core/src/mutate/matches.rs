//! The rows that a delete, update or upsert changes, and the two ways to take them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, UInt32Array, new_null_array};
use arrow_schema::DataType;
use arrow_select::take::take;
use arrow_select::zip::zip;

use super::join::UpsertRows;
use crate::datafile::DataFile;
use crate::deletes::{Positions, position, puffin};
use crate::plan::{Plan, Task};
use crate::read::{
    OpenTask, Piece, Reader, Rows, Scan, position_field, positions_in, with_lineage,
};
use crate::types::{Field, LAST_UPDATED};
use crate::write::NewFiles;
use crate::{Error, Result, runtime};

pub struct Matches {
    pub(super) plan: Plan,
    /// The files that hold a matched row. After a join, it may be that none of them changes.
    pub(super) files: Vec<FileMatches>,
    /// After a join: the source, and the numbers of its rows that found no key.
    pub(super) joined: Option<(Arc<UpsertRows>, Vec<u32>)>,
}

pub(super) struct FileMatches {
    pub task: Task,
    /// The changed rows; `None` for all live rows.
    pub positions: Option<Arc<Positions>>,
    /// After a join, the source row for each position, in order.
    pub source_rows: Arc<[u32]>,
    pub count: u64,
    /// How many rows the file stores. This comes from the file, since a manifest that counts too
    /// few must not make part of a file pass for all of it. `None` if the file was not opened.
    pub stored_rows: Option<u64>,
}

impl FileMatches {
    /// All the live rows of a file.
    pub fn whole(scan: &Scan, task: &Task) -> Result<Self> {
        let (task, source_rows) = (task.clone(), Arc::default());
        Ok(Self {
            count: scan.count(&task)?,
            task,
            positions: None,
            source_rows,
            stored_rows: None,
        })
    }

    /// The rows at these positions of an open file.
    pub fn at(task: &Task, open: &OpenTask, positions: Positions) -> Self {
        let (count, stored_rows) = (positions.len(), Some(open.stored_rows()));
        let positions = (stored_rows != Some(count)).then(|| Arc::new(positions));
        Self { task: task.clone(), positions, source_rows: Arc::default(), count, stored_rows }
    }
}

impl Matches {
    /// Finds the live rows that pass the plan's filter.
    pub fn of_filter(plan: &Plan) -> Result<Self> {
        let tasks: Vec<Task> = plan.tasks().collect();
        let (scan, fields) = (Scan::new(plan, tasks.iter())?, position_field());
        let mut files = runtime::map_io(plan.is_remote(), &tasks, |task| {
            if task.residual().is_true() {
                return FileMatches::whole(&scan, task);
            }
            let (open, mut positions) = (scan.open(task, Rows::Matching)?, Positions::new());
            open.read_all(&fields, &mut |columns, _| {
                positions.append(positions_in(&columns[0])).map(drop).map_err(Error::library)
            })?;
            Ok(FileMatches::at(task, &open, positions))
        })?;
        files.retain(|file| file.count > 0);
        Ok(Self { plan: plan.clone(), files, joined: None })
    }

    fn changed(&self) -> impl Iterator<Item = &FileMatches> + Clone {
        self.files.iter().filter(|file| file.count > 0)
    }

    pub fn row_count(&self) -> u64 {
        self.files.iter().map(|file| file.count).sum()
    }

    pub fn changed_files(&self) -> Plan {
        self.plan.subset(self.changed().map(|file| &file.task))
    }

    pub fn matched_files(&self) -> Plan {
        self.plan.subset(self.files.iter().map(|file| &file.task))
    }

    pub fn unmatched(&self) -> &[u32] {
        self.joined.as_ref().map_or(&[], |(_, unmatched)| unmatched)
    }

    /// The changed rows, with the source's values if there is one, as new versions of themselves.
    pub fn rows(&self, lineage: bool) -> Result<Reader> {
        let output = Arc::new(with_lineage(self.plan.schema.fields.clone(), lineage));
        let source = self.joined.as_ref().map(|(source, _)| source.clone());
        let is_stored = |field: &&Field| {
            let replaces =
                |s: &Arc<UpsertRows>| s.column(field.id).is_some() && s.gaps(field).is_none();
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

    /// The other live rows of the changed files.
    pub fn survivors(&self, lineage: bool) -> Result<Reader> {
        let fields = with_lineage(self.plan.schema.fields.clone(), lineage);
        let piece = |file: &FileMatches| {
            let positions =
                file.positions.clone().filter(|_| file.stored_rows != Some(file.count))?;
            Some(Piece { task: file.task.clone(), rows: Rows::LiveExcept(positions), finish: None })
        };
        Reader::new(
            &self.plan,
            self.changed().filter_map(piece).collect(),
            fields.clone(),
            &fields,
            None,
        )
    }

    /// Writes delete files for the changed rows. Returns the files to add, and those to remove.
    pub fn write_deletes(&self) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
        let (plan, table) = (&self.plan, &self.plan.table);
        if table.format_version == 1 {
            return Err(Error::unsupported("merge-on-read needs format version 2 or later"));
        }
        let changed: Vec<&FileMatches> = self.changed().collect();
        let scan = Scan::new(plan, changed.iter().map(|file| &file.task))?;
        // A data file keeps one delete file of its own, which takes over all its earlier positions.
        let merged = runtime::map_io(
            plan.is_remote(),
            &changed,
            |FileMatches { task, positions, stored_rows, .. }| {
                let Some(positions) = positions else { return Ok((task.file(), None)) };
                let all =
                    scan.deletes.positions(table, task.path(), task.deletes())? | &**positions;
                let is_emptied =
                    stored_rows.is_some_and(|rows| rows > 0 && all.rank(rows - 1) == rows);
                Ok((task.file(), (!is_emptied).then_some(all)))
            },
        )?;
        let earlier = changed
            .iter()
            .flat_map(|file| file.task.deletes())
            .map(|place| &plan.deletes[*place as usize]);
        let mut removed: Vec<DataFile> =
            earlier.filter(|delete| delete.target().is_some()).map(|d| d.file()).collect();
        removed
            .extend(merged.iter().filter(|(_, all)| all.is_none()).map(|(file, _)| file.clone()));
        // A table can list one path twice, but two vectors for it would make the table unreadable.
        let mut by_path: BTreeMap<&str, (&DataFile, Positions)> = BTreeMap::new();
        for (file, all) in merged.iter().filter_map(|(file, all)| Some((file, all.as_ref()?))) {
            by_path.entry(&file.path).or_insert_with(|| (file, Positions::new())).1 |= all;
        }
        let targets: Vec<_> = by_path.into_values().collect();
        let new_files = NewFiles::new(table.clone());
        let added = if targets.is_empty() {
            Vec::new()
        } else if table.format_version == 2 {
            let format = position::format(table)?;
            runtime::map_io(new_files.is_remote(), &targets, |(target, positions)| {
                let location = new_files
                    .location(Some((target.spec_id, &target.partition)), "-deletes.parquet")?;
                position::write(table, &format, location, target, positions)
            })?
        } else {
            // DuckDB 1.5 mixes up the vectors of one file if a manifest lists them out of order.
            runtime::map_io(new_files.is_remote(), &targets, |(target, positions)| {
                let location = new_files
                    .location(Some((target.spec_id, &target.partition)), "-deletes.puffin")?;
                let (data, file) = puffin::encode(&location, target, positions)?;
                table.storage.write(&location, data)?;
                Ok(file)
            })?
        };
        new_files.keep()?;
        Ok((added, removed))
    }
}
