//! Looks into one data file or delete file for the rows that are being erased.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::datafile::{DataFile, DataReader, NameMapping};
use crate::deletes::{DeleteFile, DeletedKeys};
use crate::filter::{Filter, Tree, matching_rows};
use crate::plan::Plan;
use crate::read::{OpenTask, Rows, Scan};
use crate::table::Table;
use crate::types::Field;
use crate::{Error, ErrorKind, Result, runtime};

/// A manifest entry whose partition values and bounds do not rule out the rows.
pub struct Suspect {
    /// The version of the table that gives the entry its meaning.
    pub table: Arc<Table>,
    /// The entry's file.
    pub file: DataFile,
    /// The entry, if it is for a delete file.
    pub delete: Option<DeleteFile>,
    /// Whether the entry alone shows values that pass the filter.
    pub is_certain: bool,
}

/// Turns the error for a missing file into `None`.
pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is(ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

/// Opens a data file to read the rows that pass the filter, deleted or not.
fn open(suspect: &Suspect, filter: &Filter) -> Result<OpenTask> {
    let plan = Plan::of_files_where(suspect.table.clone(), slice::from_ref(&suspect.file), filter)?;
    let task = plan.tasks().next().ok_or_else(|| Error::internal("a file was not planned"))?;
    Scan::new(&plan, [&task].into_iter())?.open(&task, Rows::Matching)
}

/// Whether a data file stores a row that passes the filter.
pub fn holds_rows(suspect: &Suspect, filter: &Filter) -> Result<bool> {
    Ok(!open(suspect, filter)?.positions()?.is_empty())
}

/// Whether a file that may lack some of the filter's columns stores values that pass the terms on
/// the others. Returns `None` if it has none of the filter's columns.
pub fn holds_values(table: &Table, file: &DataFile, filter: &Filter) -> Result<Option<bool>> {
    let read = || {
        let reader = DataReader::open(table, file, NameMapping::of(table)?.as_ref())?;
        let is_stored = |id| reader.layout().leaf(id).is_some();
        let mut columns = filter.columns();
        columns.retain(|column| is_stored(column.id));
        if columns.is_empty() {
            return Ok(filter.is_true().then_some(true));
        }
        let filter = filter.replace(&mut |leaf| match is_stored(leaf.column.id) {
            true => Tree::Leaf(leaf.clone()),
            false => Tree::Const(true),
        });
        let roots: Vec<Field> = columns.iter().map(|column| column.root.clone()).collect();
        let mut is_found = false;
        reader.read_all(&roots, |roots, rows| {
            let passed = matching_rows(&filter, rows, &|wanted| {
                let place = columns.iter().position(|column| column.id == wanted.id);
                let place = place.ok_or_else(|| Error::internal("a column was not read"))?;
                columns[place].in_root(&roots[place])
            })?;
            is_found |= passed.count_set_bits() > 0;
            Ok(())
        })?;
        Ok(Some(is_found))
    };
    runtime::guard(read).map_err(|error| error.in_file(&file.path))
}

/// The keys of the rows that are being erased: for each set of equality ids, batches of columns.
pub struct Keys(BTreeMap<Vec<i32>, Vec<Vec<ArrayRef>>>);

impl Keys {
    /// Reads from `holders` the key columns that any of the `deletes` uses.
    pub fn of(
        holders: &[Suspect],
        filter: &Filter,
        deletes: &[Suspect],
        remote: bool,
    ) -> Result<Self> {
        let mut keys = BTreeMap::new();
        for Suspect { table, file, .. } in deletes {
            let ids = &file.details.equality_ids;
            if ids.is_empty() || keys.contains_key(ids) {
                continue;
            }
            let roots: Vec<Field> =
                ids.iter().filter_map(|id| table.column(*id)).map(|column| column.root).collect();
            let batches = runtime::map_io(remote, holders, |holder| {
                let mut batches = Vec::new();
                if let Some(open) = unless_missing(open(holder, filter))? {
                    open.read_all(&roots, &mut |columns, _| {
                        batches.push(columns);
                        Ok(())
                    })?;
                }
                Ok(batches)
            })?;
            keys.insert(ids.clone(), batches.into_iter().flatten().collect());
        }
        Ok(Self(keys))
    }

    /// Whether an equality delete file holds one of the keys.
    pub fn are_in(&self, table: &Table, delete: &DeleteFile) -> Result<bool> {
        let ids = delete.file().details.equality_ids;
        let Some(batches) = self.0.get(&ids).filter(|batches| !batches.is_empty()) else {
            return Ok(false);
        };
        let deleted = DeletedKeys::read(table, &ids, &[delete], NameMapping::of(table)?.as_ref())?;
        for roots in batches {
            let absent = deleted.survivors(roots, i64::MIN)?;
            if absent.count_set_bits() < absent.len() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
