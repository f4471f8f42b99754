//! Determines the partition of a foreign file. All of its rows must be in the same one.

use std::collections::HashMap;

use arrow_array::Array;

use super::foreign_file::ForeignFile;
use super::listing::Folder;
use crate::datafile::MetricsPlan;
use crate::table::Table;
use crate::transform::{Partition, PartitionField, Transform};
use crate::types::text::{Place, parse, show};
use crate::types::{Column, Datum, Field, Type, Value, arrow};
use crate::{Error, Result};

/// Determines partitions in the table's default spec.
pub struct Partitioner<'a> {
    /// One for each field of the spec, or `None` for a void field.
    fields: Vec<Option<FieldDeriver<'a>>>,
    folder_ids: &'a HashMap<String, i32>,
}

/// Derives the value of one partition field from a file's statistics, rows or folders.
struct FieldDeriver<'a> {
    field: &'a PartitionField,
    column: Column,
    required: bool,
    /// Collects untruncated bounds, whatever the table's metrics settings are.
    metrics: MetricsPlan,
}

impl<'a> Partitioner<'a> {
    pub fn new(table: &'a Table, folder_ids: &'a HashMap<String, i32>) -> Result<Self> {
        let deriver = |field: &'a PartitionField| {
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
            Ok(Some(FieldDeriver { field, column, required, metrics }))
        };
        let fields = table.spec(table.default_spec_id)?.fields.iter().map(deriver);
        Ok(Self { fields: fields.collect::<Result<_>>()?, folder_ids })
    }

    /// Drops the statistics of the stored columns whose values no reader will see.
    pub fn forget_overruled(&self, file: &mut ForeignFile) {
        for Column { id, ty, .. } in self.fields.iter().flatten().map(|deriver| &deriver.column) {
            let is_its = |folder: &&Folder| self.folder_ids.get(&folder.name) == Some(id);
            if file.found.folders.iter().filter(is_its).any(|folder| folder.overrules(ty)) {
                let metrics = &mut file.entry.details.metrics;
                metrics.null_counts.retain(|(field, _)| field != id);
                metrics.lower_bounds.retain(|(field, _)| field != id);
                metrics.upper_bounds.retain(|(field, _)| field != id);
            }
        }
    }

    pub fn partition_of(&self, file: &ForeignFile) -> Result<Partition> {
        let value = |deriver: &FieldDeriver| {
            let id = deriver.column.id;
            let mut folders = file.found.folders.iter();
            let folder = folders.rfind(|f| self.folder_ids.get(&f.name) == Some(&id));
            let is_overruled = folder.is_some_and(|f| f.overrules(&deriver.column.ty));
            if file.layout.leaf(id).is_some() && !is_overruled {
                let own = deriver.by_statistics(file).map_or_else(|| deriver.by_rows(file), Ok)?;
                folder.map_or(Ok(()), |folder| deriver.check_agrees(file, folder, &own))?;
                return Ok(own);
            }
            let constant = match folder {
                Some(folder) => deriver.by_folder(folder)?,
                None => initial_default(&deriver.column)?,
            };
            Ok(constant.and_then(|value| deriver.transformed(value.datum())))
        };
        self.fields.iter().map(|deriver| deriver.as_ref().map_or(Ok(None), value)).collect()
    }
}

impl Folder {
    /// Whether a column of this type is null whatever the file stores. Delta's log turns an empty
    /// string into null, though the file keeps it.
    pub(super) fn overrules(&self, ty: &Type) -> bool {
        self.is_logged && self.value.is_none() && matches!(ty, Type::String | Type::Binary)
    }
}

impl FieldDeriver<'_> {
    fn transformed(&self, value: Datum) -> Option<Value> {
        self.field.transform.apply_one(value, &self.column.ty)
    }

    /// Returns the value if the statistics prove that all rows share it. The inner `None` is null.
    fn by_statistics(&self, file: &ForeignFile) -> Option<Option<Value>> {
        let (metrics, ty) =
            (file.footer.details(&self.metrics, &file.layout).metrics, &self.column.ty);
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

    /// Reads the column, and fails unless all rows share one value.
    fn by_rows(&self, file: &ForeignFile) -> Result<Option<Value>> {
        let mut shared: Option<Option<Value>> = None;
        file.read(&self.column, |values| {
            let values = self.field.transform.apply(&values, &self.column.ty)?;
            for row in 0..values.len() {
                let value = arrow::datum(&values, row).map(Datum::to_value);
                let first = shared.get_or_insert_with(|| value.clone());
                if *first != value {
                    return Err(self.spans_partitions(&file.entry.path, [first, &value]));
                }
            }
            Ok(())
        })?;
        Ok(shared.flatten())
    }

    /// Fails if the stored column and the folder name give different values. Hive and Spark would
    /// read the folder's value, and Iceberg readers might read either.
    fn check_agrees(&self, file: &ForeignFile, folder: &Folder, own: &Option<Value>) -> Result<()> {
        // Folder names are not exact for times and floats, nor in folders that Iceberg wrote.
        let is_exact = matches!(self.column.ty, Type::Int | Type::Long | Type::Date | Type::String)
            && self.field.transform == Transform::Identity
            && (folder.is_logged || !file.footer.has_ids());
        match self.by_folder(folder) {
            Ok(logged) if is_exact && folder.is_logged && logged != *own => {
                Err(Error::corrupt(format!(
                    "its partition column {:?} holds {}, but its table's log says {}",
                    self.column.name(),
                    self.shown(own),
                    self.shown(&logged)
                )))
            }
            Ok(named @ Some(_)) if is_exact && folder.inside && named != *own => {
                Err(Error::schema(format!(
                    "its column {:?} holds {}, but its folder says {}; load the files instead, \
                     which keeps the value in the file",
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
        if text.is_empty() { "empty".into() } else { text.chars().take(60).collect() }
    }

    fn spans_partitions(&self, path: &str, values: [&Option<Value>; 2]) -> Error {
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

/// Returns the value that a column has in a file that does not store it.
fn initial_default(column: &Column) -> Result<Option<Value>> {
    fn pick(field: &Field) -> Option<&serde_json::Value> {
        field.initial_default.as_ref()
    }
    let one = column.in_root(&arrow::default_array(&column.root, pick(&column.root), pick)?)?;
    Ok(arrow::datum(&one, 0).map(Datum::to_value))
}
