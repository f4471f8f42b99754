//! From a snapshot and a filter to the files to read.

mod chain;
mod export;
mod outline;
mod planner;
mod prune;
mod report;
mod split;

use std::ops::Range;
use std::sync::Arc;

use ahash::{HashMap, HashSet};

pub use export::partition_column;
pub use outline::outline;
pub use planner::{Scope, live_deletes};
use prune::Pruner;
pub use report::{Report, TermReport};
pub use split::{Share, Split};

use crate::datafile::DataFile;
use crate::deletes::DeleteFile;
use crate::filter::{Facts, Filter};
use crate::manifest::Tracked;
use crate::table::Table;
use crate::types::{Column, Schema};

#[derive(Clone)]
pub struct Plan {
    pub table: Arc<Table>,
    pub schema: Arc<Schema>,
    pub deletes: Arc<[DeleteFile]>,
    pub warnings: Vec<String>,
    parts: Vec<Arc<Part>>,
    /// How many tasks come before each part, and then how many there are.
    starts: Vec<usize>,
    tally: Arc<report::Tally>,
}

/// The planned files of one manifest segment.
#[derive(Clone)]
struct Part {
    segment: Tracked,
    pruner: Arc<Pruner>,
    rows: Vec<u32>,
    /// Places in [`Plan::deletes`]; each row's end at `delete_ends`. Both are empty if none apply.
    deletes: Vec<u32>,
    delete_ends: Vec<usize>,
    /// The row groups to read of each file; `None` for all.
    share: Option<Share>,
    /// Whether the manifest list or the snapshot's summary contradicts the files' record counts.
    counts_in_doubt: bool,
}

impl Part {
    fn deletes_of(&self, index: usize) -> &[u32] {
        let start = index.checked_sub(1).and_then(|before| self.delete_ends.get(before));
        &self.deletes
            [start.copied().unwrap_or(0)..self.delete_ends.get(index).copied().unwrap_or(0)]
    }
}

/// One data file of a plan.
#[derive(Clone)]
pub struct Task {
    part: Arc<Part>,
    index: usize,
}

impl Task {
    fn row(&self) -> usize {
        self.part.rows[self.index] as usize
    }

    pub fn path(&self) -> &str {
        self.part.segment.path(self.row())
    }

    pub fn file(&self) -> DataFile {
        self.part.segment.file(self.row())
    }

    /// `None` if the manifest does not say, as for a share of a file.
    pub fn record_count(&self) -> Option<u64> {
        let whole = self.part.segment.entries().record_count[self.row()];
        whole.try_into().ok().filter(|_| self.share().is_none())
    }

    /// The record count, if a result may rest on it without the file being opened.
    pub fn trusted_record_count(&self) -> Option<u64> {
        // Some writers record zero for a count that they do not know.
        self.record_count().filter(|records| *records > 0 && !self.count_is_in_doubt())
    }

    /// Whether other metadata contradicts the record counts of which this file's is one.
    pub fn count_is_in_doubt(&self) -> bool {
        self.part.counts_in_doubt
    }

    pub fn share(&self) -> Option<&Share> {
        self.part.share.as_ref()
    }

    pub fn size(&self) -> i64 {
        self.part.segment.entries().size[self.row()]
    }

    pub fn sequence_number(&self) -> i64 {
        self.part.segment.sequence_number(self.row())
    }

    /// Places in [`Plan::deletes`].
    pub fn deletes(&self) -> &[u32] {
        self.part.deletes_of(self.index)
    }

    /// What is left of the filter once the file's partition and statistics have had their say.
    pub fn residual(&self) -> Filter {
        self.part.pruner.residual(&self.part.segment, self.row())
    }

    /// What the manifest says of a column that the filter reads.
    pub fn facts(&self, column: &Column) -> Facts<'_> {
        let stats = self.part.segment.stats(column.id, &column.ty);
        stats.map_or(Facts::UNKNOWN, |stats| stats.each.get(self.row()))
    }
}

impl Plan {
    fn with_parts(&self, parts: impl IntoIterator<Item = Part>) -> Self {
        let parts: Vec<_> =
            parts.into_iter().filter(|part| !part.rows.is_empty()).map(Arc::new).collect();
        let mut starts = vec![0];
        parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + part.rows.len()));
        Self { parts, starts, ..self.clone() }
    }

    pub fn len(&self) -> usize {
        self.starts.last().copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> + Send + use<> {
        let of_part = |part: Arc<Part>| {
            (0..part.rows.len()).map(move |index| Task { part: part.clone(), index })
        };
        self.parts.clone().into_iter().flat_map(of_part)
    }

    pub fn tasks_in(&self, range: Range<usize>) -> impl Iterator<Item = Task> {
        (range.start..range.end.min(self.len())).map(|number| {
            let place = self.starts.partition_point(|start| *start <= number) - 1;
            Task { part: self.parts[place].clone(), index: number - self.starts[place] }
        })
    }

    /// The plan of just these tasks of it.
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

    /// The same files with all the rows that they store, deleted or not.
    pub fn without_deletes(&self) -> Self {
        let bare = |part: &Arc<Part>| Part {
            deletes: Vec::new(),
            delete_ends: Vec::new(),
            ..Part::clone(part)
        };
        self.with_parts(self.parts.iter().map(bare))
    }

    /// The places of the delete files that apply to some task, in order.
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

    /// Why these files cannot be replaced any more, if `later` lacks one or gives it other deletes.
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
