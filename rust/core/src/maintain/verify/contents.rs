//! Reads a whole file, and compares its rows with its statistics and its partition.

use std::collections::BTreeSet;

use arrow_array::{Array, ArrayRef};

use crate::datafile::{Content, DataFile, DataReader, Format, Metrics, Projection};
use crate::deletes::{position, puffin, vector};
use crate::table::Table;
use crate::transform::{PartitionField, Transform};
use crate::types::{Column, Datum, Field, Type, Value, arrow, text};
use crate::{Result, with_datums};

/// Descriptions of how a readable file disagrees with its metadata.
pub type Findings = Vec<String>;

/// Checks that a position delete file or a deletion vector can be decoded.
pub fn check_positions(table: &Table, file: &DataFile) -> Result<()> {
    match file.format {
        Format::Puffin => vector::read(table, file).map(drop),
        _ => position::read(table, file).map(drop),
    }
}

/// Checks the parts of a Puffin file that are not read when one of its vectors is read.
pub fn check_puffin(table: &Table, path: &str) -> Result<Findings> {
    puffin::check(&table.storage.file(path)?.read()?).map(|()| Findings::new())
}

/// The statistics of one column, computed from its stored values.
struct Observed {
    column: Column,
    values: i64,
    nulls: i64,
    nans: i64,
    lower: Option<Value>,
    upper: Option<Value>,
}

impl Observed {
    fn add(&mut self, array: &ArrayRef) {
        self.values += array.len() as i64;
        self.nulls += array.logical_null_count() as i64;
        let (mut lower, mut upper) = (None, None);
        with_datums!(
            array,
            get => for value in (0..array.len()).filter(|row| array.is_valid(*row)).map(get) {
                if value.is_nan() {
                    self.nans += 1;
                    continue;
                }
                lower = lower.filter(|lower| *lower <= value).or(Some(value));
                upper = upper.filter(|upper| *upper >= value).or(Some(value));
            },
            _ => {}
        );
        if lower.is_some_and(|new| self.lower.as_ref().is_none_or(|old| new < old.datum())) {
            self.lower = lower.map(Datum::to_value);
        }
        if upper.is_some_and(|new| self.upper.as_ref().is_none_or(|old| new > old.datum())) {
            self.upper = upper.map(Datum::to_value);
        }
    }

    fn compare(&self, metrics: &Metrics, findings: &mut Findings) {
        let (Column { id, ty, .. }, name) = (&self.column, self.column.name());
        let counts = [
            ("values", &metrics.value_counts, self.values),
            ("nulls", &metrics.null_counts, self.nulls),
            ("NaNs", &metrics.nan_counts, self.nans),
        ];
        // Writers disagree on how the fields of a null struct count.
        for (what, counts, found) in counts.into_iter().filter(|_| self.column.path.len() == 1) {
            if let Some((_, said)) = counts.iter().find(|(at, said)| at == id && *said != found) {
                findings
                    .push(format!("{name:?} has {found} {what}, but its manifest counts {said}"));
            }
        }
        let ends = [
            ("lower", &metrics.lower_bounds, &self.lower, std::cmp::Ordering::Less),
            ("upper", &metrics.upper_bounds, &self.upper, std::cmp::Ordering::Greater),
        ];
        // Writers also disagree on the order of UUIDs.
        for (end, bounds, found, beyond) in ends.into_iter().filter(|_| *ty != Type::Uuid) {
            let bound = bounds.iter().find(|(at, _)| at == id);
            if let Some(bound) = bound.and_then(|(_, bytes)| Datum::from_bound(bytes, ty))
                && let Some(found) = found.as_ref().map(Value::datum)
                && found.partial_cmp(&bound) == Some(beyond)
            {
                let [found, bound] = [found, bound].map(|value| shown(Some(value), ty));
                findings.push(format!("{name:?} holds {found}, beyond its {end} bound {bound}"));
            }
        }
    }
}

fn shown(value: Option<Datum>, ty: &Type) -> String {
    value.map_or("null".into(), |value| text::show(value, ty).chars().take(60).collect())
}

/// Decodes every row of a data file or an equality delete file, and compares them with the file's
/// manifest entry.
pub fn check_rows(table: &Table, file: &DataFile, reader: &DataReader) -> Result<Findings> {
    let (metrics, spec) = (&file.details.metrics, table.spec(file.spec_id)?);
    let mut partition: Vec<(&PartitionField, &Option<Value>)> =
        spec.fields.iter().zip(&file.partition).collect();
    partition.retain(|(field, _)| field.transform != Transform::Void && field.ty != Type::Unknown);
    let counted = [&metrics.value_counts, &metrics.null_counts, &metrics.nan_counts];
    let bounded = [&metrics.lower_bounds, &metrics.upper_bounds];
    let ids: BTreeSet<i32> = (counted.into_iter().flatten().map(|(id, _)| *id))
        .chain(bounded.into_iter().flatten().map(|(id, _)| *id))
        .chain(partition.iter().filter_map(|(field, _)| field.source_id))
        .collect();
    let stored = ids.into_iter().filter(|id| reader.layout().leaf(*id).is_some());
    let mut observed: Vec<Observed> = (stored.filter_map(|id| table.column(id)))
        .filter(|column| column.ty.kind().is_some())
        .map(|column| Observed { column, values: 0, nulls: 0, nans: 0, lower: None, upper: None })
        .collect();
    // The other columns are decoded too. They are read as optional, because the file may be older
    // than a column that is now required.
    let all = table.schema.fields.iter().filter(|_| file.content == Content::Data);
    let all = all.map(|field| Field { required: false, ..field.clone() });
    let fields: Vec<Field> = observed.iter().map(|o| o.column.root.clone()).chain(all).collect();
    let (projection, mut findings) = (Projection::new(reader.layout(), &fields, &[])?, Vec::new());
    for group in 0..reader.groups() {
        let mut group = reader.group(group);
        group.check_sums()?;
        group.read(&projection, None, &mut |roots, _| {
            for (observed, root) in observed.iter_mut().zip(&roots) {
                let values = observed.column.in_root(root)?;
                observed.add(&values);
                let mut place = 0;
                while let Some((field, said)) = partition.get(place) {
                    match misplaced_value(field, said, &observed.column, &values)? {
                        // One misplaced row is enough, so this field is not checked again.
                        Some(finding) => {
                            findings.push(finding);
                            partition.remove(place);
                        }
                        None => place += 1,
                    }
                }
            }
            Ok(())
        })?;
    }
    observed.iter().for_each(|observed| observed.compare(metrics, &mut findings));
    Ok(findings)
}

/// Describes the first value of `column` that belongs in another partition, if there is one.
fn misplaced_value(
    field: &PartitionField,
    said: &Option<Value>,
    column: &Column,
    values: &ArrayRef,
) -> Result<Option<String>> {
    if field.source_id != Some(column.id) {
        return Ok(None);
    }
    let (values, said) =
        (field.transform.apply(values, &column.ty)?, said.as_ref().map(Value::datum));
    let is_nan = |value: Option<Datum>| value.is_some_and(Datum::is_nan);
    let mut all = (0..values.len()).map(|row| arrow::datum(&values, row));
    Ok(all.find(|found| *found != said && !(is_nan(*found) && is_nan(said))).map(|found| {
        let [found, said] = [found, said].map(|value| shown(value, &field.ty));
        format!("a row has {} = {found}, but the file is in the partition {said}", field.name)
    }))
}
