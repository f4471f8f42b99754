//! Divides a plan into splits of about equal work, which other processes read without planning.

use std::sync::Arc;

use ahash::HashMap;
use serde::{Deserialize, Serialize};

use super::planner::Scope;
use super::prune::Pruner;
use super::share::Share;
use super::tally::Term;
use super::tasks::{Part, Plan, Task};
use crate::datafile::{Content, DataFile};
use crate::deletes::DeleteFile;
use crate::filter::{Filter, Tree};
use crate::manifest::Tracked;
use crate::table::Table;
use crate::types::Schema;
use crate::{Error, Result, runtime};

/// Opening a file costs about as much as reading this many bytes.
const OPEN_COST: u64 = 32 << 10;

/// One part of a plan's work.
pub struct Split {
    /// The serialized tasks, for [`Plan::restore`].
    pub state: Vec<u8>,
    /// The approximate number of bytes of data files that the split covers.
    pub size: u64,
    /// The number of rows that the split returns, if metadata alone proves it.
    pub rows: Option<u64>,
}

/// The tasks of a split. Each file is paired with its data sequence number.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) data: Vec<Assigned>,
    pub(super) deletes: Vec<(DataFile, i64)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Assigned {
    pub(super) file: (DataFile, i64),
    /// Indices into [`State::deletes`].
    pub(super) deletes: Vec<u32>,
    pub(super) share: Option<Share>,
    pub(super) counts_in_doubt: bool,
}

/// The work of reading a file, in bytes.
fn weight(task: &Task) -> u64 {
    task.size().clamp(0, 1 << 40) as u64 + OPEN_COST
}

impl Plan {
    /// Divides the plan into at most `count` groups of whole files, for processes that change them.
    /// The files of a partition are adjacent, and entries with the same path share a group.
    pub fn groups(&self, count: usize) -> Result<Vec<Vec<u8>>> {
        let (mut tasks, mut partitions, mut paths) =
            (Vec::from_iter(self.tasks()), HashMap::default(), HashMap::default());
        tasks.sort_by_cached_key(|task| {
            let (file, next) = (task.file(), paths.len());
            let partition = *partitions.entry((file.spec_id, file.partition)).or_insert(next);
            *paths.entry(file.path).or_insert((partition, next))
        });
        let step = tasks.iter().map(weight).sum::<u64>().div_ceil(count.max(1) as u64).max(1);
        let (mut placed, mut start) = (Vec::new(), 0);
        for entries in tasks.chunk_by(|a, b| a.path() == b.path()) {
            let whole: u64 = entries.iter().map(weight).sum();
            placed.extend(entries.iter().map(|task| ((start + whole / 2) / step, task)));
            start += whole;
        }
        runtime::map(placed.chunk_by(|a, b| a.0 == b.0).collect(), |group| {
            Ok(self.pack(group.iter().map(|(_, task)| (*task, &None)))?.state)
        })
    }

    /// Divides the plan into at most `count` splits, in order. A file is divided only if it is
    /// larger than a split.
    pub fn split(&self, count: usize) -> Result<Vec<Split>> {
        let total: u64 = self.tasks().map(|task| weight(&task)).sum();
        let step = total.div_ceil(count.max(1) as u64).max(1);
        let (mut placed, mut start) = (Vec::new(), 0);
        for task in self.tasks() {
            let whole = weight(&task);
            let (first, last) = (start / step, (start + whole - 1) / step);
            let most_groups = task.record_count().unwrap_or(u64::MAX);
            if whole <= step || whole <= 2 * OPEN_COST || most_groups < 2 {
                placed.push(((start + whole / 2) / step, task, None));
            } else {
                let pieces = (last - first + 1).min(whole / OPEN_COST);
                let evenly = pieces <= last - first;
                let edge = |piece: u64| match evenly {
                    true => (u128::from(whole) * u128::from(piece) / u128::from(pieces)) as u64,
                    false => ((first + piece) * step).saturating_sub(start).min(whole),
                };
                for piece in 0..pieces {
                    let share = Share { range: edge(piece)..edge(piece + 1), whole };
                    placed.push((first + piece, task.clone(), Some(share)));
                }
            }
            start += whole;
        }
        let splits = placed.chunk_by(|a, b| a.0 == b.0).collect();
        runtime::map(splits, |tasks| self.pack(tasks.iter().map(|(_, task, share)| (task, share))))
    }

    fn pack<'a>(
        &self,
        tasks: impl Iterator<Item = (&'a Task, &'a Option<Share>)>,
    ) -> Result<Split> {
        let (mut state, mut places) = (State::default(), HashMap::default());
        let (mut size, mut rows) = (0u64, Some(0u64));
        for (task, share) in tasks {
            let renumber = |place: &u32| {
                *places.entry(*place).or_insert_with(|| {
                    let delete = &self.deletes[*place as usize];
                    state.deletes.push((delete.file(), delete.sequence_number()));
                    state.deletes.len() as u32 - 1
                })
            };
            let deletes: Vec<u32> = task.deletes().iter().map(renumber).collect();
            let stored = task.size().max(0) as u64;
            size = size.saturating_add(share.as_ref().map_or(stored, |share| share.of(stored)));
            let is_whole = share.is_none() && deletes.is_empty() && task.residual().is_true();
            let known = task.trusted_record_count().filter(|_| is_whole);
            rows = rows.zip(known).map(|(rows, more)| rows.saturating_add(more));
            let file = (task.file(), task.sequence_number());
            let counts_in_doubt = task.count_is_in_doubt();
            state.data.push(Assigned { file, deletes, share: share.clone(), counts_in_doubt });
        }
        Ok(Split { state: serde_json::to_vec(&state).map_err(Error::library)?, size, rows })
    }

    /// Rebuilds the plan of one split. `schema` and `filter` must be those of the original plan.
    pub fn restore(
        table: Arc<Table>,
        schema: Arc<Schema>,
        filter: &Filter,
        state: &[u8],
    ) -> Result<Self> {
        let state: State = serde_json::from_slice(state)
            .map_err(|_| Error::invalid("this split was made by another version of floeberg"))?;
        Self::of_state(table, schema, filter, state)
    }

    /// An unfiltered plan of data files that no snapshot need list, without any deletes.
    pub fn of_files(table: Arc<Table>, files: &[DataFile]) -> Result<Self> {
        Self::of_files_where(table, files, &Tree::Const(true))
    }

    /// Like [`Self::of_files`], but only the rows that pass a filter are read.
    pub fn of_files_where(table: Arc<Table>, files: &[DataFile], filter: &Filter) -> Result<Self> {
        let whole = |file: &DataFile| Assigned {
            file: (file.clone(), 0),
            deletes: Vec::new(),
            share: None,
            counts_in_doubt: false,
        };
        let data = files.iter().filter(|file| file.content == Content::Data).map(whole).collect();
        let (state, schema) = (State { data, deletes: Vec::new() }, table.schema.clone());
        Self::of_state(table, schema, filter, state)
    }

    pub(super) fn of_state(
        table: Arc<Table>,
        schema: Arc<Schema>,
        filter: &Filter,
        state: State,
    ) -> Result<Self> {
        let table = table.in_schema(Some(schema.id))?;
        let track = |(file, sequence_number): (DataFile, i64)| {
            Ok::<_, Error>(Tracked::single(table.spec(file.spec_id)?, file, sequence_number))
        };
        let deletes = (state.deletes.into_iter())
            .map(|delete| Ok(DeleteFile { segment: Arc::new(track(delete)?), row: 0 }))
            .collect::<Result<_>>()?;
        let terms = Term::tree_of(filter);
        let (mut parts, mut pruners) = (Vec::new(), HashMap::default());
        for Assigned { file, deletes, share, counts_in_doubt } in state.data {
            let spec = table.spec(file.0.spec_id)?;
            let pruner =
                pruners.entry(spec.id).or_insert_with(|| Arc::new(Pruner::new(&terms, spec)));
            let (segment, pruner, delete_ends) =
                (track(file)?, pruner.clone(), vec![deletes.len()]);
            parts.push(Part {
                segment,
                pruner,
                rows: vec![0],
                deletes,
                delete_ends,
                share,
                counts_in_doubt,
            });
        }
        let empty = Self::new(table, None, schema, filter, Scope::All)?;
        Ok(Self { deletes, ..empty }.with_parts(parts))
    }
}
