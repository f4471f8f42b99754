//! From tasks to Arrow batches.

mod count;
mod scan_log;
mod stream;
mod task;

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;

pub use count::stored_rows;
pub use stream::{Piece, Reader};
pub use task::{OpenTask, Rows};

use crate::Result;
use crate::datafile::NameMapping;
use crate::deletes::Deletes;
use crate::plan::{Plan, Task};
use crate::table::Table;
use crate::types::{Field, LAST_UPDATED, POSITION, RESERVED_IDS, ROW_ID, Type, metadata_column};

/// What the tasks of one pass over a plan share.
pub struct Scan {
    pub table: Arc<Table>,
    pub deletes: Deletes,
    mapping: Option<NameMapping>,
}

impl Scan {
    /// Each of `tasks` may then be opened once.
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

/// The fields, followed by the two row-lineage columns if `lineage`.
pub fn with_lineage(mut fields: Vec<Field>, lineage: bool) -> Vec<Field> {
    let ids = [ROW_ID, LAST_UPDATED].into_iter().filter(|_| lineage);
    fields.extend(ids.filter_map(|wanted| metadata_column(|id, _| id == wanted)));
    fields
}

/// The `_pos` metadata column, as a list of fields to read.
pub fn position_field() -> Vec<Field> {
    metadata_column(|id, _| id == POSITION).into_iter().collect()
}

/// The values of a `_pos` column.
pub fn positions_in(column: &ArrayRef) -> impl Iterator<Item = u64> + '_ {
    column.as_primitive::<Int64Type>().values().iter().map(|position| *position as u64)
}

/// With `compact`, strings come as dictionaries and decimals of 10 to 18 digits in 64 bits.
pub fn with_compact(mut fields: Vec<Field>, compact: bool) -> Vec<Field> {
    for field in &mut fields {
        let has_form = matches!(field.ty, Type::String | Type::Decimal { .. });
        field.compact = compact && has_form && field.id < RESERVED_IDS;
    }
    fields
}

impl Plan {
    pub fn is_remote(&self) -> bool {
        self.tasks_in(0..1).any(|task| self.table.storage.is_remote(task.path()))
    }

    /// The live rows that pass the filter, in the order of the plan.
    pub fn read(&self, fields: Vec<Field>, limit: Option<usize>) -> Result<Reader> {
        let mut assured = 0;
        // Files are held back once the record counts of those before them fill the limit.
        let is_needed = |task: &Task| {
            let needed = limit.is_none_or(|limit| assured < limit as u64);
            if limit.is_some() && task.deletes().is_empty() && task.residual().is_true() {
                assured += task.record_count().unwrap_or(0);
            }
            needed
        };
        let piece = |task| Piece { task, rows: Rows::Matching, finish: None };
        let pieces: Vec<_> = self.tasks().take_while(is_needed).map(piece).collect();
        let taken = pieces.len();
        let reader = Reader::new(self, pieces, fields.clone(), &fields, limit)?;
        if taken == self.len() {
            return Ok(reader);
        }
        // The others are needed only if those counts turn out to be too high.
        let plan = self.clone();
        Ok(reader.followed_by(move || {
            let pieces = plan.tasks().skip(taken).map(piece).collect();
            Reader::new(&plan, pieces, fields.clone(), &fields, None)
        }))
    }
}
