//! Cuts a plan into parts of about equal work, which other processes read without planning.

use std::ops::Range;
use std::sync::Arc;

use ahash::HashMap;
use serde::{Deserialize, Serialize};

use super::report::Term;
use super::{Part, Plan, Pruner, Task};
use crate::datafile::DataFile;
use crate::deletes::DeleteFile;
use crate::filter::{Filter, Tree};
use crate::manifest::Tracked;
use crate::table::Table;
use crate::types::Schema;
use crate::{Error, Result, runtime};

/// Opening a file costs about as much as reading this many bytes.
const OPEN_COST: u64 = 32 << 10;

/// A stretch of a file, counted in parts of `whole`. Row groups go by where their middles lie, so
/// shares that tile a file take each of its groups once, without anyone reading its footer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    stretch: Range<u64>,
    whole: u64,
}

impl Share {
    pub fn holds(&self, group: usize, groups: usize) -> bool {
        let middle = (2 * group as u128 + 1) * u128::from(self.whole) / (2 * groups as u128);
        self.stretch.contains(&(middle as u64))
    }

    fn of(&self, total: u64) -> u64 {
        let length = u128::from(self.stretch.end - self.stretch.start);
        (u128::from(total) * length / u128::from(self.whole)) as u64
    }
}

/// Some of a plan's work.
pub struct Split {
    /// What [`Plan::restore`] takes.
    pub state: Vec<u8>,
    /// About how many bytes of data files it covers.
    pub size: u64,
    /// How many rows it gives, if metadata proves that.
    pub rows: Option<u64>,
}

/// Files come with their data sequence numbers.
#[derive(Default, Serialize, Deserialize)]
struct State {
    data: Vec<Assigned>,
    deletes: Vec<(DataFile, i64)>,
}

#[derive(Serialize, Deserialize)]
struct Assigned {
    file: (DataFile, i64),
    /// Places in [`State::deletes`].
    deletes: Vec<u32>,
    share: Option<Share>,
    counts_in_doubt: bool,
}

impl Plan {
    /// At most `count` splits, in the order of the plan. A file is cut only if it exceeds a split.
    pub fn split(&self, count: usize) -> Result<Vec<Split>> {
        let weight = |task: &Task| task.size().clamp(0, 1 << 40) as u64 + OPEN_COST;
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
                    let share = Share { stretch: edge(piece)..edge(piece + 1), whole };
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

    /// The plan of one split. `schema` and `filter` are those that it was planned with.
    pub fn restore(
        table: Arc<Table>,
        schema: Arc<Schema>,
        filter: &Filter,
        state: &[u8],
    ) -> Result<Self> {
        let state: State = serde_json::from_slice(state)
            .map_err(|_| Error::invalid("this split was made by another version of floeberg"))?;
        let track = |(file, sequence_number): (DataFile, i64)| {
            Ok::<_, Error>(Tracked::single(table.spec(file.spec_id)?, file, sequence_number))
        };
        let deletes = (state.deletes.into_iter())
            .map(|delete| Ok(DeleteFile { segment: Arc::new(track(delete)?), row: 0 }))
            .collect::<Result<_>>()?;
        let terms = filter.replace(&mut |leaf| {
            Tree::Leaf(Arc::new(Term { leaf: leaf.clone(), pruned: false.into() }))
        });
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
        let empty = Self::new(table, None, schema, filter, super::Scope::All)?;
        Ok(Self { deletes, ..empty }.with_parts(parts))
    }
}
