//! Checks that a foreign file fits the table's schema, and completes its statistics.

use arrow_array::{Array, ArrayRef};

use super::footer::Metadata;
use super::listing::ListedFile;
use crate::datafile::{DataFile, DataReader, Layout, NameMapping};
use crate::table::Table;
use crate::types::{Column, Field, Type, arrow};
use crate::{Error, ErrorKind, Result};

/// A file that is being adopted, with the manifest entry built for it so far.
pub struct ForeignFile<'a> {
    pub table: &'a Table,
    pub mapping: Option<&'a NameMapping>,
    pub found: &'a ListedFile,
    pub footer: &'a Metadata,
    pub layout: Layout,
    pub entry: DataFile,
}

impl ForeignFile<'_> {
    /// Reads a column, and calls `each` with the values of each batch.
    pub fn read(
        &self,
        column: &Column,
        mut each: impl FnMut(ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let reader = DataReader::open(self.table, &self.entry, self.mapping)?;
        let root = std::slice::from_ref(&column.root);
        reader.read_all(root, |arrays, _| each(column.in_root(&arrays[0])?))
    }

    /// Fails if an ORC file stores this field, or a nested one, in a type that Iceberg Java refuses.
    pub fn check_orc_type(&self, field: &Field) -> Result<()> {
        let (Metadata::Orc(footer), Field { name, ty, .. }) = (self.footer, field) else {
            return Ok(());
        };
        if self.layout.leaf(field.id).is_some_and(|leaf| !footer.is_portable(leaf, ty)) {
            return Err(Error::schema(format!(
                "its column {name:?} does not have ORC's type for {ty}, so other engines could not \
                 read it; load the files instead, which rewrites them"
            ))
            .with_column(name));
        }
        ty.children().iter().try_for_each(|child| self.check_orc_type(child))
    }

    /// Fails if a top-level field holds a null, at any depth, where the table requires a value.
    pub fn check_required(&self, field: &Field) -> Result<()> {
        let suspect =
            self.may_violate_required(field, false).then(|| self.table.schema.column(field.id));
        let Some(column) = suspect.flatten() else { return Ok(()) };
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

    /// Fails if a top-level field holds a date or timestamp, at any depth, that overflows the
    /// table's type.
    pub fn check_range(&self, field: &Field) -> Result<()> {
        let suspect = self.may_overflow(field).then(|| self.table.schema.column(field.id));
        suspect.flatten().map_or(Ok(()), |column| self.read(&column, |_| Ok(())))
    }

    /// Whether a value may be out of range for a nanosecond timestamp. A bound that is out of range
    /// is missing from the entry.
    fn may_overflow(&self, field: &Field) -> bool {
        let Type::Timestamp { nanos: true, .. } = field.ty else {
            return field.ty.children().iter().any(|child| self.may_overflow(child));
        };
        let metrics = &self.entry.details.metrics;
        let is_bounded = [&metrics.lower_bounds, &metrics.upper_bounds]
            .iter()
            .all(|bounds| bounds.iter().any(|(id, _)| *id == field.id));
        !is_bounded && self.layout.leaf(field.id).is_some_and(|leaf| !self.footer.is_in_nanos(leaf))
    }

    /// Whether the statistics allow a null in this field or in a nested one that is required.
    fn may_violate_required(&self, field: &Field, under_required: bool) -> bool {
        let required = under_required || field.required;
        match &field.ty {
            Type::Map(pair) => self.may_violate_required(&pair[1], required),
            Type::Struct(_) | Type::List(_) => {
                field.ty.children().iter().any(|child| self.may_violate_required(child, required))
            }
            _ => {
                required
                    && self.layout.leaf(field.id).is_some_and(|leaf| self.footer.may_be_null(leaf))
            }
        }
    }

    /// Reads the timestamp columns whose bounds the footer lacks, so that the file can be pruned by
    /// time. INT96 has no usable statistics, and ORC's are rounded and depend on a time zone.
    pub fn bound_timestamps(&mut self) -> Result<()> {
        let counted = self.entry.details.metrics.value_counts.iter().map(|(id, _)| *id);
        let columns: Vec<Column> = counted
            .filter(|id| self.layout.leaf(*id).is_some_and(|at| self.footer.is_unbounded_time(at)))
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
