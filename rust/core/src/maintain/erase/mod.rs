//! Finds the files that have a trace of the rows that pass a filter, so that they can be erased.
//!
//! These files are *traced*:
//!
//! - A data file that stores such a row, even one that is marked as deleted.
//! - An equality delete file that holds the key of such a row, or values that pass the filter.
//! - A position delete file that names the rows' partition, or stores their columns.
//! - A manifest with an entry for a traced file, even an entry whose status is `Deleted`.
//!
//! A file that no longer exists cannot be read, so it is traced if its entry's partition values and
//! bounds allow such a row.
//!
//! [`Traces`] searches a table's snapshots. `contents` looks into one file, and `orphans` judges
//! the files that no snapshot lists.

mod contents;
mod orphans;

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{HashMap, HashSet};

use self::contents::{Suspect, unless_missing};
use super::sweep::{Manifests, Walk};
use crate::datafile::{Content, DataFile};
use crate::deletes::DeleteFile;
use crate::filter::{Filter, Tree, Verdict};
use crate::manifest::{ManifestFile, read_list, read_statistics};
use crate::plan::{Plan, Pruner, Task, Term};
use crate::table::{Snapshot, Table};
use crate::{Error, Result, runtime};

/// The traces of some rows. It remembers what it has read, so a second search reads only new files.
pub struct Traces {
    /// It passes the rows under every schema.
    filter: Filter,
    /// The filter's other meanings, in the schemas where it names a column that is now dropped.
    earlier: BTreeMap<i32, Filter>,
    /// The manifests of each snapshot that was searched.
    snapshots: HashMap<i64, Vec<Arc<str>>>,
    /// The suspect files of each manifest that was searched.
    manifests: HashMap<Arc<str>, Vec<String>>,
    /// The size of each file that was examined, if it is traced.
    files: HashMap<String, Option<u64>>,
    /// The data files in which rows were found.
    holders: Vec<Suspect>,
}

impl Traces {
    /// Prepares a search. `filter` is bound to the current schema, and `earlier` has the same
    /// filter bound to other schemas, by their ids.
    ///
    /// An earlier binding counts only if a column was dropped and its name was used again. If the
    /// name belonged to a column that was merely renamed, it now means other values.
    pub fn new(table: &Table, filter: &Filter, earlier: Vec<(i32, Filter)>) -> Self {
        let ids: Vec<i32> = filter.columns().iter().map(|column| column.id).collect();
        let names_dropped_columns = |(_, other): &(i32, Filter)| {
            let mut others = other.columns();
            others.retain(|column| !ids.contains(&column.id));
            !others.is_empty() && others.iter().all(|c| table.schema.column(c.id).is_none())
        };
        let earlier: BTreeMap<_, _> = earlier.into_iter().filter(names_dropped_columns).collect();
        Self {
            filter: Tree::join(false, earlier.values().chain([filter]).cloned()),
            earlier,
            snapshots: HashMap::default(),
            manifests: HashMap::default(),
            files: HashMap::default(),
            holders: Vec::new(),
        }
    }

    /// Returns the filter's meaning in a schema, if that differs from its current meaning.
    pub fn filter_in(&self, schema_id: i32) -> Option<&Filter> {
        self.earlier.get(&schema_id)
    }

    /// Searches the snapshots, and returns for each its traced manifests.
    pub fn search(
        &mut self,
        table: &Arc<Table>,
        snapshots: &[Snapshot],
    ) -> Result<Vec<Vec<String>>> {
        let remote = table.storage.is_remote(&table.location);
        let new: Vec<_> =
            snapshots.iter().filter(|s| !self.snapshots.contains_key(&s.snapshot_id)).collect();
        new.iter().try_for_each(|snapshot| self.check_types(table, snapshot))?;
        let (mut manifests, mut lists) = (Manifests::new(), Vec::new());
        let read = |snapshot: &&Snapshot| {
            Ok((snapshot.snapshot_id, snapshot.schema_id, read_list(table, snapshot)?.0))
        };
        Walk { table, lenient: false }.in_batches(&new, read, |(id, schema_id, list)| {
            let shared = |listed: &Arc<ManifestFile>| {
                let entry = manifests.entry(listed.path.clone());
                entry.or_insert_with(|| (listed.clone(), schema_id)).0.path.clone()
            };
            lists.push((id, list.iter().map(shared).collect::<Vec<_>>()));
        })?;
        manifests.retain(|path, _| !self.manifests.contains_key(path));
        let unread: Vec<_> = manifests.values().collect();
        let suspects = runtime::map_io(remote, &unread, |(listed, schema_id)| {
            self.suspects_in(&table.in_schema(*schema_id)?, listed)
        })?;
        let paths = |suspects: &Vec<Suspect>| {
            suspects.iter().map(|suspect| suspect.file.path.clone()).collect::<Vec<_>>()
        };
        let listed: Vec<_> = manifests.into_keys().zip(suspects.iter().map(paths)).collect();
        self.examine(remote, suspects.into_iter().flatten().collect())?;
        // These are recorded last, so that a search which fails can be repeated.
        self.manifests.extend(listed);
        self.snapshots.extend(lists);
        let traced: HashSet<_> = self.manifests.keys().filter(|m| self.lists_traces(m)).collect();
        let traced_in = |snapshot: &Snapshot| {
            let manifests = self.snapshots[&snapshot.snapshot_id].iter();
            manifests.filter(|path| traced.contains(path)).map(ToString::to_string).collect()
        };
        Ok(snapshots.iter().map(traced_in).collect())
    }

    /// Returns the location and size of each traced data file and delete file.
    pub fn files(&self) -> Vec<(String, u64)> {
        self.files.iter().filter_map(|(path, size)| Some((path.clone(), (*size)?))).collect()
    }

    /// Given a snapshot's unfiltered plan, returns the data files to rewrite and the delete files
    /// to drop. A data file is rewritten if it is traced, or if a traced delete file applies to it.
    pub fn replaced_in(&self, plan: &Plan) -> (Plan, Vec<DataFile>) {
        let traced: Vec<bool> = plan.deletes.iter().map(|d| self.is_traced(d.key().0)).collect();
        let (replaced, kept): (Vec<Task>, Vec<Task>) = plan.tasks().partition(|task| {
            self.is_traced(task.path()) || task.deletes().iter().any(|at| traced[*at as usize])
        });
        let (replaced, needed) = (plan.subset(&replaced), plan.subset(&kept).used_deletes());
        let mut dropped = traced;
        for at in replaced.used_deletes() {
            dropped[at as usize] |= needed.binary_search(&at).is_err();
        }
        let deletes = plan.deletes.iter().zip(dropped).filter(|(_, is_dropped)| *is_dropped);
        (replaced, deletes.map(|(delete, _)| delete.file()).collect())
    }

    fn is_traced(&self, path: &str) -> bool {
        self.files.get(path).is_some_and(Option::is_some)
    }

    fn lists_traces(&self, manifest: &str) -> bool {
        self.manifests.get(manifest).is_some_and(|files| files.iter().any(|f| self.is_traced(f)))
    }

    /// Fails if the table was replaced since a snapshot, and a filter column took another type.
    fn check_types(&self, table: &Table, snapshot: &Snapshot) -> Result<()> {
        let Ok(schema) = table.schema(snapshot.schema_id) else { return Ok(()) };
        for column in self.filter.columns() {
            if schema.column(column.id).is_some_and(|old| !old.ty.can_be_read_as(&column.ty)) {
                return Err(Error::unsupported(format!(
                    "the column {:?} has another type in snapshot {}, so the filter cannot be \
                     tested there; expire that snapshot first",
                    column.name(),
                    snapshot.snapshot_id
                )));
            }
        }
        Ok(())
    }

    /// Reads a manifest, and returns its suspect entries, whether they are live or not.
    fn suspects_in(&self, table: &Arc<Table>, listed: &Arc<ManifestFile>) -> Result<Vec<Suspect>> {
        let pruner = Pruner::new(&Term::tree_of(&self.filter), table.spec(listed.spec_id)?);
        // A delete file's statistics do not describe the rows that it deletes.
        let columns = if listed.holds_deletes { DeleteFile::STATISTICS } else { &pruner.columns };
        let stored = table.storage.file(&listed.path)?;
        let manifest = Arc::new(read_statistics(table, &stored, listed, columns)?);
        let mut suspects = Vec::new();
        for segment in manifest.tracked(listed).map(Arc::new) {
            for (row, verdict) in pruner.verdicts(&segment)?.into_iter().enumerate() {
                if verdict != Verdict::Never {
                    let file = segment.file(row);
                    let delete = (file.content != Content::Data)
                        .then(|| DeleteFile { segment: segment.clone(), row });
                    let is_certain = verdict == Verdict::Always;
                    suspects.push(Suspect { table: table.clone(), file, delete, is_certain });
                }
            }
        }
        Ok(suspects)
    }

    /// Decides which of the suspects are traced. Delete files come second, as they depend on which
    /// data files are.
    fn examine(&mut self, remote: bool, mut suspects: Vec<Suspect>) -> Result<()> {
        let mut seen = HashSet::default();
        suspects.retain(|Suspect { file, .. }| {
            !self.files.contains_key(&file.path)
                && seen.insert((file.path.clone(), file.details.content_offset))
        });
        let (deletes, data): (Vec<_>, Vec<_>) =
            suspects.into_iter().partition(|suspect| suspect.delete.is_some());
        let progress = runtime::Progress::start("Searching files", data.len() + deletes.len());
        let found = runtime::map_io(remote, &data, |suspect| {
            progress.finished(unless_missing(contents::holds_rows(suspect, &self.filter)))
        })?;
        for (suspect, holds_rows) in data.into_iter().zip(found) {
            self.record(&suspect.file, holds_rows.unwrap_or(true));
            self.holders.extend((holds_rows == Some(true)).then_some(suspect));
        }
        let keys = contents::Keys::of(&self.holders, &self.filter, &deletes, remote)?;
        let found = runtime::map_blocking(&deletes, |suspect| {
            progress.finished(self.is_traced_delete(suspect, &keys))
        })?;
        deletes.iter().zip(found).for_each(|(suspect, found)| self.record(&suspect.file, found));
        Ok(())
    }

    fn record(&mut self, file: &DataFile, is_traced: bool) {
        let size = self.files.entry(file.path.clone()).or_default();
        *size = size.or(is_traced.then_some(file.size.max(0) as u64));
    }

    fn is_traced_delete(&self, suspect: &Suspect, keys: &contents::Keys) -> Result<bool> {
        let Suspect { table, file, delete: Some(delete), is_certain } = suspect else {
            return Ok(false);
        };
        let is_partitioned = file.partition.iter().any(Option::is_some);
        if *is_certain && is_partitioned {
            return Ok(true);
        }
        if let Some(target) = delete.target() {
            // Such a file leaves the table with its data file, but its entry names the partition.
            return Ok(is_partitioned && self.is_traced(&String::from_utf8_lossy(target)));
        }
        let holds_values = || {
            Ok(contents::holds_values(table, file, &self.filter)? == Some(true)
                || (delete.is_equality() && keys.are_in(table, delete)?))
        };
        Ok(unless_missing(holds_values())?.unwrap_or(delete.is_equality() || is_partitioned))
    }
}
