//! The state that the tasks of one scan share.

use std::sync::Arc;

use crate::Result;
use crate::datafile::NameMapping;
use crate::deletes::Deletes;
use crate::plan::{Plan, Task};
use crate::table::Table;

/// One pass over some tasks of a plan.
pub struct Scan {
    /// The version of the table that is read.
    pub table: Arc<Table>,
    /// The delete files. Each is loaded when it is first needed and freed after its last use.
    pub deletes: Deletes,
    pub(super) mapping: Option<NameMapping>,
}

impl Scan {
    /// Prepares to read `tasks`. Each of them may then be opened once.
    pub fn new<'a>(
        plan: &Plan,
        tasks: impl Iterator<Item = &'a Task> + Clone,
    ) -> Result<Arc<Self>> {
        let deletes = Deletes::new(plan.deletes.clone(), tasks.map(Task::deletes));
        Ok(Arc::new(Self {
            table: plan.table.clone(),
            deletes,
            mapping: NameMapping::of(&plan.table)?,
        }))
    }
}
