//! One foreign file's manifest entry. Its rows are read only where its footer cannot tell.

use std::collections::HashMap;

use arrow_array::{Array, ArrayRef};
use parquet::basic::{LogicalType, TimeUnit, Type as Physical};
use parquet::file::metadata::ParquetMetaData;

use super::Footer;
use super::listing::Found;
use super::partition::Partitioner;
use crate::datafile::{Content, DataFile, DataReader, Format, Layout, MetricsPlan, NameMapping};
use crate::table::Table;
use crate::types::{Column, Field, Type, arrow};
use crate::{Error, ErrorKind, Result};

pub struct Describer<'a> {
    table: &'a Table,
    mapping: Option<NameMapping>,
    metrics: MetricsPlan,
    partitioner: Partitioner<'a>,
}

/// A file while it is being described.
pub struct Candidate<'a> {
    table: &'a Table,
    mapping: Option<&'a NameMapping>,
    pub found: &'a Found,
    pub footer: &'a ParquetMetaData,
    pub layout: Layout,
    pub entry: DataFile,
}

impl<'a> Describer<'a> {
    pub fn new(table: &'a Table, folder_ids: &'a HashMap<String, i32>) -> Result<Self> {
        let (mapping, metrics) = (NameMapping::of(table)?, MetricsPlan::of(table)?);
        Ok(Self { table, mapping, metrics, partitioner: Partitioner::new(table, folder_ids)? })
    }

    /// `None` if the file has no rows.
    pub fn describe(&self, found: &Found, footer: &Footer) -> Result<Option<DataFile>> {
        let rows = footer.metadata.row_groups().iter().map(|group| group.num_rows()).sum();
        if rows == 0 {
            return Ok(None);
        }
        let layout = Layout::new(&footer.fields, self.mapping.as_ref());
        let entry = DataFile {
            content: Content::Data,
            path: found.location.clone(),
            format: Format::Parquet,
            spec_id: self.table.default_spec_id,
            partition: Vec::new(),
            record_count: rows,
            size: footer.size as i64,
            first_row_id: None,
            details: self.metrics.details(&footer.metadata, &layout),
            manifest: None,
        };
        let (table, mapping) = (self.table, self.mapping.as_ref());
        let mut file = Candidate { table, mapping, found, footer: &footer.metadata, layout, entry };
        let mut complete = || {
            table.schema.fields.iter().try_for_each(|field| file.check_required(field))?;
            table.schema.fields.iter().try_for_each(|field| file.check_range(field))?;
            file.bound_int96()?;
            file.entry.partition = self.partitioner.partition_of(&file)?;
            Ok(())
        };
        complete().map_err(|error: Error| error.in_file(&found.location))?;
        Ok(Some(file.entry))
    }
}

impl Candidate<'_> {
    /// Hands `each` the values of a column, batch by batch.
    pub fn read(
        &self,
        column: &Column,
        mut each: impl FnMut(ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let reader = DataReader::open(self.table, &self.entry, self.mapping)?;
        let root = std::slice::from_ref(&column.root);
        reader.read_all(root, |arrays, _| each(column.in_root(&arrays[0])?))
    }

    /// Refuses a null anywhere in a top-level field that the table does not allow.
    fn check_required(&self, field: &Field) -> Result<()> {
        let doubted = self.may_lack(field, false).then(|| self.table.schema.column(field.id));
        let Some(column) = doubted.flatten() else { return Ok(()) };
        let refusal = |what| {
            Error::schema(format!("the column {:?} {what} required, but holds a null", field.name))
                .with_column(&field.name)
        };
        let checked = self.read(&column, |values| match values.logical_null_count() {
            1.. if field.required => Err(refusal("is")),
            _ => Ok(()),
        });
        // Arrow itself refuses to put a null into a required part of a nested value.
        checked.map_err(|error| match error.kind() {
            ErrorKind::Library if error.reason().contains("null") => refusal("has a part that is"),
            _ => error,
        })
    }

    /// Refuses a date or timestamp, anywhere in a top-level field, that overflows the table's type.
    fn check_range(&self, field: &Field) -> Result<()> {
        let doubted = self.may_overflow(field).then(|| self.table.schema.column(field.id));
        doubted.flatten().map_or(Ok(()), |column| self.read(&column, |_| Ok(())))
    }

    /// Whether a value may not fit in nanoseconds. The entry lacks any bound that does not fit.
    fn may_overflow(&self, field: &Field) -> bool {
        let Type::Timestamp { nanos: true, .. } = field.ty else {
            return field.ty.children().iter().any(|child| self.may_overflow(child));
        };
        let is_coarser = |leaf| {
            let column = self.footer.file_metadata().schema_descr().column(leaf);
            let stored = column.logical_type_ref();
            !matches!(stored, Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
        };
        let metrics = &self.entry.details.metrics;
        let is_bounded = [&metrics.lower_bounds, &metrics.upper_bounds]
            .iter()
            .all(|bounds| bounds.iter().any(|(id, _)| *id == field.id));
        !is_bounded && self.layout.leaf(field.id).is_some_and(is_coarser)
    }

    /// Whether statistics leave room for a null in a required field, here or below.
    fn may_lack(&self, field: &Field, under_required: bool) -> bool {
        let required = under_required || field.required;
        match &field.ty {
            Type::Map(pair) => self.may_lack(&pair[1], required),
            Type::Struct(_) | Type::List(_) => {
                field.ty.children().iter().any(|child| self.may_lack(child, required))
            }
            _ => required && self.layout.leaf(field.id).is_some_and(|leaf| self.may_be_null(leaf)),
        }
    }

    fn may_be_null(&self, leaf: usize) -> bool {
        self.footer.row_groups().iter().map(|group| group.column(leaf)).any(|chunk| {
            let nulls = chunk.statistics().and_then(|stats| stats.null_count_opt());
            chunk.column_descr().max_def_level() > 0 && nulls != Some(0)
        })
    }

    /// Hive and Spark store timestamps as INT96, which has no usable statistics. A lake of theirs
    /// could not be pruned by time unless these columns are read once.
    fn bound_int96(&mut self) -> Result<()> {
        let stored = self.footer.file_metadata().schema_descr();
        let is_int96 = |leaf| stored.column(leaf).physical_type() == Physical::INT96;
        if !(0..stored.num_columns()).any(is_int96) {
            return Ok(());
        }
        let counted = self.entry.details.metrics.value_counts.iter().map(|(id, _)| *id);
        let columns: Vec<Column> = counted
            .filter(|id| self.layout.leaf(*id).is_some_and(is_int96))
            .filter_map(|id| self.table.schema.column(id))
            .collect();
        for column in columns {
            let (mut range, mut nulls) = (None::<(i64, i64)>, 0);
            self.read(&column, |values| {
                nulls += values.null_count() as i64;
                let times = arrow::longs(&values).iter().enumerate();
                for (_, at) in times.filter(|(row, _)| values.is_valid(*row)) {
                    range =
                        Some(range.map_or((*at, *at), |(low, high)| (low.min(*at), high.max(*at))));
                }
                Ok(())
            })?;
            let metrics = &mut self.entry.details.metrics;
            metrics.null_counts.retain(|(id, _)| *id != column.id);
            metrics.null_counts.push((column.id, nulls));
            if let Some((low, high)) = range {
                metrics.lower_bounds.push((column.id, low.to_le_bytes().into()));
                metrics.upper_bounds.push((column.id, high.to_le_bytes().into()));
            }
        }
        Ok(())
    }
}
