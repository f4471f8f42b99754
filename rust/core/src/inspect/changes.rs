//! The changelog: the rows that one commit deleted and inserted.
//!
//! The plans before and after the commit are compared by file and position, which gives a
//! selection of rows on each side. A row that was only copied to another file appears on both
//! sides, and such pairs cancel.

use std::sync::Arc;

use ahash::HashMap;
use arrow_array::{ArrayRef, Int64Array, StringArray};

use crate::mutate::{Selection, Side, cancel_equal_rows};
use crate::plan::{Plan, Task};
use crate::read::{Piece, Reader, Rows, Scan};
use crate::types::{Field, ROW_ID, Type};
use crate::{Error, Result, runtime};

/// Returns readers of the deleted rows and of the inserted rows. Their columns are `fields`, then
/// `_change_type` and `_commit_snapshot_id`. Both plans must have the same filter and schema.
pub fn between(
    before: &Plan,
    after: &Plan,
    fields: &[Field],
    snapshot_id: i64,
) -> Result<[Reader; 2]> {
    let labels = [
        Field::new(-1, "_change_type", true, Type::String),
        Field::new(-2, "_commit_snapshot_id", true, Type::Long),
    ];
    if let Some(field) = fields.iter().find(|f| labels.iter().any(|label| label.name == f.name)) {
        let name = &field.name;
        return Err(Error::schema(format!(
            "a changelog has a column {name:?} of its own; leave the table's out of selected_fields"
        ))
        .with_column(name));
    }
    let mut sides = differences(before, after)?;
    if sides.iter().all(|side| !side.files.is_empty()) {
        // Whole rows are compared, whichever columns were requested.
        let row_id = fields.iter().filter(|field| field.id == ROW_ID);
        let compared: Vec<Field> = after.schema.fields.iter().chain(row_id).cloned().collect();
        cancel_equal_rows(&mut sides, &compared)?;
    }
    let output = [fields, &labels].concat();
    let reader = |side: &Side, kind: &'static str| {
        let finish = move |mut columns: Vec<ArrayRef>, rows: usize| {
            columns.push(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(kind, rows))));
            columns.push(Arc::new(Int64Array::from_value(snapshot_id, rows)));
            Ok(columns)
        };
        let piece = |file: &Selection| Piece {
            task: file.task.clone(),
            rows: file.rows(),
            finish: Some(Arc::new(finish)),
        };
        let pieces = side.files.iter().map(piece).collect();
        Reader::new(side.plan, pieces, fields.to_vec(), &output, None)
    };
    Ok([reader(&sides[0], "delete")?, reader(&sides[1], "insert")?])
}

/// Compares the plans by file and position. Rows that were copied to another file are on both
/// sides.
fn differences<'a>(before: &'a Plan, after: &'a Plan) -> Result<[Side<'a>; 2]> {
    let old: Vec<Task> = before.tasks().collect();
    let mut unpaired: HashMap<&str, usize> = HashMap::default();
    let (mut is_gone, mut inserted, mut pairs) = (vec![true; old.len()], Vec::new(), Vec::new());
    // If a path is listed twice, one entry is paired here, and the rows of the other cancel later.
    unpaired.extend(old.iter().map(Task::path).zip(0..));
    for new in after.tasks() {
        let Some(place) = unpaired.remove(new.path()) else {
            inserted.push(Selection::whole(&new));
            continue;
        };
        is_gone[place] = false;
        if before.delete_keys(&old[place]) != after.delete_keys(&new) {
            pairs.push((&old[place], new));
        }
    }
    let gone = old.iter().zip(is_gone).filter(|(_, is_gone)| *is_gone);
    let mut deleted: Vec<_> = gone.map(|(task, _)| Selection::whole(task)).collect();
    let then = Scan::new(before, pairs.iter().map(|(old, _)| *old))?;
    let now = Scan::new(after, pairs.iter().map(|(_, new)| new))?;
    let changed = runtime::map_io(after.is_remote(), &pairs, |(old, new)| {
        let was = then.open(old, Rows::Matching)?.positions()?;
        let is = now.open(new, Rows::Matching)?.positions()?;
        Ok((Selection::of(old, &was - &is), Selection::of(new, is - was)))
    })?;
    for (lost, regained) in changed {
        deleted.extend(lost);
        inserted.extend(regained);
    }
    Ok([Side { plan: before, files: deleted }, Side { plan: after, files: inserted }])
}
