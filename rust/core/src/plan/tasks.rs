//! A plan and its tasks.

use std::ops::Range;
use std::sync::Arc;

use ahash::{HashMap, HashSet};

use super::prune::Pruner;
use super::share::Share;
use super::tally::Tally;
use crate::datafile::DataFile;
use crate::deletes::DeleteFile;
use crate::filter::{Facts, Filter};
use crate::manifest::Tracked;
use crate::table::Table;
use crate::types::{Column, Schema};

/// The data files to read, each with the delete files that apply to it. Cloning it is cheap.
#[derive(Clone)]
pub struct Plan {
    /// The version of the table that was planned.
    pub table: Arc<Table>,
    /// The schema that rows are read in.
    pub schema: Arc<Schema>,
    /// The delete files that the filter did not rule out. Tasks refer to them by index.
    pub deletes: Arc<[DeleteFile]>,
    /// Signs of damage that did not stop planning.
    pub warnings: Vec<String>,
    pub(super) parts: Vec<Arc<Part>>,
    /// The number of tasks before each part, followed by the total.
    pub(super) starts: Vec<usize>,
    pub(super) tally: Arc<Tally>,
}

/// The planned files of one manifest segment.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) segment: Tracked,
    pub(super) pruner: Arc<Pruner>,
    /// The indices of the planned entries in the segment.
    pub(super) rows: Vec<u32>,
    /// Indices into [`Plan::deletes`] for all rows, one row after the other.
    pub(super) deletes: Vec<u32>,
    /// Where each row's indices end in `deletes`. Both may be empty if no delete file applies.
    pub(super) delete_ends: Vec<usize>,
    /// Which row groups of each file to read, or `None` for all of them.
    pub(super) share: Option<Share>,
    /// Whether the manifest list or the snapshot's summary contradicts the files' record counts.
    pub(super) counts_in_doubt: bool,
}

impl Part {
    pub(super) fn deletes_of(&self, index: usize) -> &[u32] {
        let start = index.checked_sub(1).and_then(|before| self.delete_ends.get(before));
        &self.deletes
            [start.copied().unwrap_or(0)..self.delete_ends.get(index).copied().unwrap_or(0)]
    }
}

/// One data file of a plan.
#[derive(Clone)]
pub struct Task {
    pub(super) part: Arc<Part>,
    pub(super) index: usize,
}

impl Task {
    pub(super) fn row(&self) -> usize {
        self.part.rows[self.index] as usize
    }

    /// Whether both are the same task of one plan. Paths cannot tell, as one may be listed twice.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.part, &other.part) && self.index == other.index
    }

    /// The location of the data file.
    pub fn path(&self) -> &str {
        self.part.segment.path(self.row())
    }

    /// Builds the description of the data file from its manifest entry.
    pub fn file(&self) -> DataFile {
        self.part.segment.file(self.row())
    }

    /// The number of rows according to the manifest. It is `None` if the manifest has no count, or
    /// if the task covers only a share of the file.
    pub fn record_count(&self) -> Option<u64> {
        let whole = self.part.segment.entries().record_count[self.row()];
        whole.try_into().ok().filter(|_| self.share().is_none())
    }

    /// The record count, if it can be relied on without opening the file.
    pub fn trusted_record_count(&self) -> Option<u64> {
        // Some writers record zero for a count that they do not know.
        self.record_count().filter(|records| *records > 0 && !self.count_is_in_doubt())
    }

    /// Whether the manifest list or the snapshot's summary contradicts the record counts of a group
    /// of files that includes this one.
    pub fn count_is_in_doubt(&self) -> bool {
        self.part.counts_in_doubt
    }

    /// The part of the file to read, or `None` for all of it.
    pub fn share(&self) -> Option<&Share> {
        self.part.share.as_ref()
    }

    /// The size of the whole file in bytes.
    pub fn size(&self) -> i64 {
        self.part.segment.entries().size[self.row()]
    }

    /// The data sequence number of the file.
    pub fn sequence_number(&self) -> i64 {
        self.part.segment.sequence_number(self.row())
    }

    /// The delete files that apply, as indices into [`Plan::deletes`].
    pub fn deletes(&self) -> &[u32] {
        self.part.deletes_of(self.index)
    }

    /// The part of the filter that the file's partition and statistics do not decide. Rows must
    /// still be tested against it.
    pub fn residual(&self) -> Filter {
        self.part.pruner.residual(&self.part.segment, self.row())
    }

    /// The manifest's statistics for a column. They are loaded only for the columns of the filter.
    pub fn facts(&self, column: &Column) -> Facts<'_> {
        let stats = self.part.segment.stats(column.id, &column.ty);
        stats.map_or(Facts::UNKNOWN, |stats| stats.each.get(self.row()))
    }
}

impl Plan {
    pub(super) fn with_parts(&self, parts: impl IntoIterator<Item = Part>) -> Self {
        let parts: Vec<_> =
            parts.into_iter().filter(|part| !part.rows.is_empty()).map(Arc::new).collect();
        let mut starts = vec![0];
        parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + part.rows.len()));
        Self { parts, starts, ..self.clone() }
    }

    /// The number of tasks.
    pub fn len(&self) -> usize {
        self.starts.last().copied().unwrap_or(0)
    }

    /// Whether there is nothing to read.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the data files are on a remote store, judging by the first one.
    pub fn is_remote(&self) -> bool {
        self.tasks_in(0..1).any(|task| self.table.storage.is_remote(task.path()))
    }

    /// All tasks, in the order of the manifests.
    pub fn tasks(&self) -> impl Iterator<Item = Task> + Send + use<> {
        let of_part = |part: Arc<Part>| {
            (0..part.rows.len()).map(move |index| Task { part: part.clone(), index })
        };
        self.parts.clone().into_iter().flat_map(of_part)
    }

    /// The tasks whose numbers are in a range.
    pub fn tasks_in(&self, range: Range<usize>) -> impl Iterator<Item = Task> {
        (range.start..range.end.min(self.len())).map(|number| {
            let place = self.starts.partition_point(|start| *start <= number) - 1;
            Task { part: self.parts[place].clone(), index: number - self.starts[place] }
        })
    }

    /// Returns a plan with only the given tasks, which must come from this plan.
    pub fn subset<'a>(&self, tasks: impl IntoIterator<Item = &'a Task>) -> Self {
        let tasks: Vec<&Task> = tasks.into_iter().collect();
        self.with_parts(tasks.chunk_by(|a, b| Arc::ptr_eq(&a.part, &b.part)).map(|tasks| {
            let Part { segment, pruner, share, counts_in_doubt, .. } = &*tasks[0].part;
            let (mut deletes, mut delete_ends) = (Vec::new(), Vec::new());
            for task in tasks {
                deletes.extend_from_slice(task.deletes());
                delete_ends.push(deletes.len());
            }
            let rows = tasks.iter().map(|task| task.row() as u32).collect();
            let (segment, pruner, share) = (segment.clone(), pruner.clone(), share.clone());
            let counts_in_doubt = *counts_in_doubt;
            Part { segment, pruner, rows, deletes, delete_ends, share, counts_in_doubt }
        }))
    }

    /// Returns a plan with only the tasks whose data files are not in `other`.
    pub fn without_files_of(&self, other: &Self) -> Self {
        let others: Vec<Task> = other.tasks().collect();
        let known: HashSet<&str> = others.iter().map(Task::path).collect();
        self.subset(&self.tasks().filter(|task| !known.contains(task.path())).collect::<Vec<_>>())
    }

    /// Returns a plan with only the tasks that `other` lacks, or gives other delete files.
    pub fn differing_from(&self, other: &Self) -> Self {
        let others: Vec<Task> = other.tasks().collect();
        let known: HashMap<&str, &Task> = others.iter().map(|task| (task.path(), task)).collect();
        let differs = |task: &Task| {
            known
                .get(task.path())
                .is_none_or(|same| other.delete_keys(same) != self.delete_keys(task))
        };
        self.subset(&self.tasks().filter(differs).collect::<Vec<_>>())
    }

    /// Returns a plan of the same files that ignores their delete files.
    pub fn without_deletes(&self) -> Self {
        let bare = |part: &Arc<Part>| Part {
            deletes: Vec::new(),
            delete_ends: Vec::new(),
            ..Part::clone(part)
        };
        self.with_parts(self.parts.iter().map(bare))
    }

    /// The indices of the delete files that apply to at least one task, in ascending order.
    pub fn used_deletes(&self) -> Vec<u32> {
        let mut used = vec![false; self.deletes.len()];
        self.parts
            .iter()
            .flat_map(|part| &part.deletes)
            .for_each(|place| used[*place as usize] = true);
        (0..).zip(used).filter_map(|(place, used)| used.then_some(place)).collect()
    }

    /// The [`DeleteFile::key`] of each delete file that applies to a task.
    pub fn delete_keys(&self, task: &Task) -> HashSet<(&str, Option<i64>)> {
        task.deletes().iter().map(|place| self.deletes[*place as usize].key()).collect()
    }

    /// Returns the reason why this plan's files can no longer be replaced, if there is one: `later`
    /// lacks one of them, or applies different delete files to it.
    pub fn changed_in(&self, later: &Self) -> Option<String> {
        let tasks: Vec<Task> = self.tasks().collect();
        let mut unseen: HashMap<&str, &Task> =
            tasks.iter().map(|task| (task.path(), task)).collect();
        for now in later.tasks() {
            if let Some(then) = unseen.remove(now.path())
                && self.delete_keys(then) != later.delete_keys(&now)
            {
                return Some(format!(
                    "another commit changed which rows of {} are deleted",
                    now.path()
                ));
            }
        }
        unseen.into_keys().min().map(|path| format!("another commit removed {path}"))
    }
}
