//! The `manifests` metadata table: a manifest list, with its partition ranges as text.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::columns::Columns;
use crate::Result;
use crate::manifest::{FieldSummary, ManifestFile, Status};
use crate::table::Table;
use crate::transform::{PartitionField, Transform};
use crate::types::{Datum, Type, text};

struct Range<'a> {
    summary: &'a FieldSummary,
    lower: Option<String>,
    upper: Option<String>,
}

pub fn describe(table: &Table, list: &[Arc<ManifestFile>]) -> Result<RecordBatch> {
    let rows = list.iter().map(|listed| Ok((listed, ranges(table, listed)?)));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let mut out = Columns::of(&rows);
    out.int("content", |(m, _)| i64::from(m.holds_deletes))?;
    out.text("path", |(m, _)| &*m.path)?;
    out.long("length", |(m, _)| m.length)?;
    out.int("partition_spec_id", |(m, _)| i64::from(m.spec_id))?;
    out.long("added_snapshot_id", |(m, _)| m.added_snapshot_id)?;
    let statuses =
        [("added", Status::Added), ("existing", Status::Existing), ("deleted", Status::Deleted)];
    for (kind, deletes) in [("data", false), ("delete", true)] {
        for (word, status) in statuses {
            out.int(&format!("{word}_{kind}_files_count"), |(m, _)| {
                if m.holds_deletes == deletes { m.files[status as usize] } else { Some(0) }
            })?;
        }
    }
    out.list(
        "partition_summaries",
        |(_, ranges)| ranges,
        |ranges| {
            let mut out = Columns::of(ranges);
            out.flag("contains_null", |range| range.summary.contains_null)?;
            out.flag("contains_nan", |range| range.summary.contains_nan)?;
            out.text("lower_bound", |range| range.lower.as_deref())?;
            out.text("upper_bound", |range| range.upper.as_deref())?;
            out.into_struct()
        },
    )?;
    out.into_batch()
}

fn ranges<'a>(table: &Table, listed: &'a ManifestFile) -> Result<Vec<Range<'a>>> {
    let spec = table.spec(listed.spec_id).map_err(|error| error.in_file(&listed.path))?;
    let range = |(summary, field): (&'a FieldSummary, &PartitionField)| {
        let [lower, upper] = [&summary.lower, &summary.upper]
            .map(|bound| Some(readable(Datum::from_bound(bound.as_deref()?, &field.ty)?, field)));
        Range { summary, lower, upper }
    };
    Ok(listed.partitions.iter().flatten().zip(&spec.fields).map(range).collect())
}

/// Formats a partition value. Years, months and hours are stored as counts since 1970.
fn readable(value: Datum, field: &PartitionField) -> String {
    match (&field.transform, value) {
        (Transform::Year, Datum::Int(years)) => format!("{:04}", years.saturating_add(1970)),
        (Transform::Month, Datum::Int(months)) => {
            format!("{:04}-{:02}", 1970 + months.div_euclid(12), 1 + months.rem_euclid(12))
        }
        (Transform::Hour, Datum::Int(hours)) => {
            let day = text::show(Datum::Int(hours.div_euclid(24)), &Type::Date);
            format!("{day}-{:02}", hours.rem_euclid(24))
        }
        _ => text::show(value, &field.ty),
    }
}
