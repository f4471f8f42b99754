//! The rows on each side of a change.

use std::sync::Arc;

use crate::deletes::Positions;
use crate::plan::{Plan, Task};
use crate::read::Rows;

/// Some rows of a file: those at `positions`, or else all live rows that pass the filter.
pub struct Selection {
    pub task: Task,
    pub positions: Option<Arc<Positions>>,
}

impl Selection {
    pub fn whole(task: &Task) -> Self {
        Self { task: task.clone(), positions: None }
    }

    pub fn of(task: &Task, positions: Positions) -> Option<Self> {
        let task = task.clone();
        (!positions.is_empty()).then(|| Self { task, positions: Some(Arc::new(positions)) })
    }

    pub fn rows(&self) -> Rows {
        self.positions.clone().map_or(Rows::Matching, Rows::Exactly)
    }
}

/// The rows that only one of the two plans has.
pub struct Side<'a> {
    pub plan: &'a Plan,
    pub files: Vec<Selection>,
}
