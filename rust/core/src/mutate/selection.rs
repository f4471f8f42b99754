//! Some rows of some files, as one side of a comparison.

use std::sync::Arc;

use crate::deletes::Positions;
use crate::plan::{Plan, Task};
use crate::read::Rows;

/// Some rows of one data file.
#[derive(Clone)]
pub struct Selection {
    /// The file.
    pub task: Task,
    /// The positions of the rows, or `None` for all live rows that pass the plan's filter.
    pub positions: Option<Arc<Positions>>,
}

impl Selection {
    /// Selects all live rows that pass the plan's filter.
    pub fn whole(task: &Task) -> Self {
        Self { task: task.clone(), positions: None }
    }

    /// Selects the rows at these positions. Returns `None` if there are none.
    pub fn of(task: &Task, positions: Positions) -> Option<Self> {
        let task = task.clone();
        (!positions.is_empty()).then(|| Self { task, positions: Some(Arc::new(positions)) })
    }

    /// What to read from the file.
    pub fn rows(&self) -> Rows {
        self.positions.clone().map_or(Rows::Matching, Rows::Exactly)
    }
}

/// Some rows of a plan.
#[derive(Clone)]
pub struct Side<'a> {
    /// The plan that the files belong to.
    pub plan: &'a Plan,
    /// The rows, by file.
    pub files: Vec<Selection>,
}
