//! The one partition that a foreign file belongs to.

use std::collections::HashMap;

use arrow_array::Array;

use super::describe::Candidate;
use super::listing::Folder;
use crate::datafile::MetricsPlan;
use crate::table::Table;
use crate::transform::{Partition, PartitionField, Transform};
use crate::types::text::{Place, parse, show};
use crate::types::{Column, Datum, Field, Type, Value, arrow};
use crate::{Error, Result};

pub struct Partitioner<'a> {
    /// `None` for a field that is always null.
    fields: Vec<Option<Source<'a>>>,
    folder_ids: &'a HashMap<String, i32>,
}

struct Source<'a> {
    field: &'a PartitionField,
    column: Column,
    required: bool,
    /// Whatever the table's settings, whole bounds.
    metrics: MetricsPlan,
}

impl<'a> Partitioner<'a> {
    pub fn new(table: &'a Table, folder_ids: &'a HashMap<String, i32>) -> Result<Self> {
        let source = |field: &'a PartitionField| {
            if field.transform == Transform::Void {
                return Ok(None);
            }
            let column = field.source_id.and_then(|id| table.schema.column(id));
            let Some(column) = column.filter(|_| field.ty != Type::Unknown) else {
                let name = &field.name;
                return Err(Error::unsupported(format!("cannot work out the partition {name:?}")));
            };
            let required = table.schema.fields.iter().any(|f| f.id == column.id && f.required);
            let metrics = MetricsPlan::full(std::slice::from_ref(&column.root));
            Ok(Some(Source { field, column, required, metrics }))
        };
        let fields = table.spec(table.default_spec_id)?.fields.iter().map(source);
        Ok(Self { fields: fields.collect::<Result<_>>()?, folder_ids })
    }

    pub fn partition_of(&self, file: &Candidate) -> Result<Partition> {
        let value = |source: &Source| {
            let id = source.column.id;
            let mut folders = file.found.folders.iter();
            let folder = folders.rfind(|f| self.folder_ids.get(&f.name) == Some(&id));
            if file.layout.leaf(id).is_some() {
                let own = source.by_statistics(file).map_or_else(|| source.by_rows(file), Ok)?;
                folder.map_or(Ok(()), |folder| source.check_agrees(file, folder, &own))?;
                return Ok(own);
            }
            let constant = match folder {
                Some(folder) => source.by_folder(folder)?,
                None => initial_default(&source.column)?,
            };
            Ok(constant.and_then(|value| source.transformed(value.datum())))
        };
        self.fields.iter().map(|source| source.as_ref().map_or(Ok(None), value)).collect()
    }
}

impl Source<'_> {
    fn transformed(&self, value: Datum) -> Option<Value> {
        self.field.transform.apply_one(value, &self.column.ty)
    }

    /// The outer `None` if statistics do not prove that all rows share a value.
    fn by_statistics(&self, file: &Candidate) -> Option<Option<Value>> {
        let (metrics, ty) =
            (self.metrics.details(file.footer, &file.layout).metrics, &self.column.ty);
        let nulls = metrics.null_counts.first()?.1;
        if nulls == file.entry.record_count {
            return Some(None);
        }
        if nulls > 0 || (ty.is_float() && metrics.nan_counts.first()?.1 > 0) {
            return None;
        }
        let (lower, upper) = (&metrics.lower_bounds.first()?.1, &metrics.upper_bounds.first()?.1);
        let keeps_order = !matches!(self.field.transform, Transform::Bucket(_));
        let [first, last] = [lower, upper].map(|end| self.transformed(Datum::from_bound(end, ty)?));
        (first.is_some() && first == last && (keeps_order || lower == upper)).then_some(first)
    }

    fn by_rows(&self, file: &Candidate) -> Result<Option<Value>> {
        let mut shared: Option<Option<Value>> = None;
        file.read(&self.column, |values| {
            let values = self.field.transform.apply(&values, &self.column.ty)?;
            for row in 0..values.len() {
                let value = arrow::datum(&values, row).map(Datum::to_value);
                let first = shared.get_or_insert_with(|| value.clone());
                if *first != value {
                    return Err(self.spanning(&file.entry.path, [first, &value]));
                }
            }
            Ok(())
        })?;
        Ok(shared.flatten())
    }

    /// Hive and Spark would read the folder's value, and Iceberg readers either of the two.
    fn check_agrees(&self, file: &Candidate, folder: &Folder, own: &Option<Value>) -> Result<()> {
        // Iceberg's own folder names, and those of times and floats, are not exact.
        let columns = file.footer.file_metadata().schema().get_fields();
        let is_exact = matches!(self.column.ty, Type::Int | Type::Long | Type::Date | Type::String)
            && self.field.transform == Transform::Identity
            && !columns.iter().any(|column| column.get_basic_info().has_id());
        match self.by_folder(folder) {
            Ok(named @ Some(_)) if is_exact && folder.inside && named != *own => {
                Err(Error::schema(format!(
                    "its column {:?} holds {}, but its folder says {}; load the files instead, \
                     which keeps the former",
                    folder.name,
                    self.shown(own),
                    self.shown(&named)
                ))
                .with_column(&folder.name))
            }
            _ => Ok(()),
        }
    }

    fn shown(&self, value: &Option<Value>) -> String {
        let text = value.as_ref().map_or("null".into(), |v| show(v.datum(), &self.field.ty));
        text.chars().take(60).collect()
    }

    fn spanning(&self, path: &str, values: [&Option<Value>; 2]) -> Error {
        let [one, other] = values.map(|value| self.shown(value));
        Error::invalid(format!(
            "{path} spans several partitions: {} is both {one} and {other} in it; partition \
             the table otherwise, or load the files instead, which rewrites them",
            self.field.name
        ))
        .with_file(path)
        .with_column(self.column.name())
    }

    fn by_folder(&self, Folder { name, value, .. }: &Folder) -> Result<Option<Value>> {
        let ty = &self.column.ty;
        let Some(text) = value.as_ref().filter(|text| !text.is_empty() || *ty == Type::String)
        else {
            let why = format!("the column {name:?} is required, but its folder stands for null");
            return if self.required {
                Err(Error::schema(why).with_column(name))
            } else {
                Ok(None)
            };
        };
        let place = match ty {
            Type::Binary => Some(Place::At(Value::Bytes(text.clone().into()))),
            Type::Date if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                parse(&format!("{}-{}-{}", &text[..4], &text[4..6], &text[6..]), ty)
            }
            _ => parse(text, ty),
        };
        match place {
            Some(Place::At(value)) if fits(&value, ty) => Ok(Some(value)),
            _ => {
                Err(Error::schema(format!("the folder {name}={text:?} is no {ty}"))
                    .with_column(name))
            }
        }
    }
}

fn fits(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::Decimal(unscaled), Type::Decimal { precision, .. }) => {
            unscaled.unsigned_abs() < 10u128.pow((*precision).into())
        }
        (Value::Bytes(bytes), Type::Fixed(size)) => bytes.len() == *size as usize,
        _ => true,
    }
}

/// What a column reads as in a file that lacks it.
fn initial_default(column: &Column) -> Result<Option<Value>> {
    fn pick(field: &Field) -> Option<&serde_json::Value> {
        field.initial_default.as_ref()
    }
    let one = column.in_root(&arrow::default_array(&column.root, pick(&column.root), pick)?)?;
    Ok(arrow::datum(&one, 0).map(Datum::to_value))
}
