//! Builds the manifest entry of a foreign file. Rows are read only where the footer is not enough.

use std::collections::HashMap;

use super::footer::Footer;
use super::foreign_file::ForeignFile;
use super::listing::ListedFile;
use super::partition::Partitioner;
use crate::datafile::{Content, DataFile, Layout, MetricsPlan, NameMapping};
use crate::table::Table;
use crate::{Error, Result};

/// Builds manifest entries for one table.
pub struct Describer<'a> {
    table: &'a Table,
    mapping: Option<NameMapping>,
    metrics: MetricsPlan,
    partitioner: Partitioner<'a>,
}

impl<'a> Describer<'a> {
    pub fn new(table: &'a Table, folder_ids: &'a HashMap<String, i32>) -> Result<Self> {
        let (mapping, metrics) = (NameMapping::of(table)?, MetricsPlan::of(table)?);
        Ok(Self { table, mapping, metrics, partitioner: Partitioner::new(table, folder_ids)? })
    }

    /// Checks a file against the table and returns its entry, or `None` if the file has no rows.
    pub fn describe(&self, found: &ListedFile, footer: &Footer) -> Result<Option<DataFile>> {
        let rows = footer.metadata.rows();
        if rows == 0 {
            return Ok(None);
        }
        let layout = Layout::new(&footer.fields, self.mapping.as_ref());
        let entry = DataFile {
            content: Content::Data,
            path: found.location.clone(),
            format: footer.metadata.format(),
            spec_id: self.table.default_spec_id,
            partition: Vec::new(),
            record_count: rows,
            size: footer.size as i64,
            first_row_id: None,
            details: footer.metadata.details(&self.metrics, &layout),
            manifest: None,
        };
        let (table, mapping) = (self.table, self.mapping.as_ref());
        let mut file =
            ForeignFile { table, mapping, found, footer: &footer.metadata, layout, entry };
        let mut complete = || {
            table.schema.fields.iter().try_for_each(|field| file.check_orc_type(field))?;
            table.schema.fields.iter().try_for_each(|field| file.check_required(field))?;
            table.schema.fields.iter().try_for_each(|field| file.check_range(field))?;
            file.bound_timestamps()?;
            file.entry.partition = self.partitioner.partition_of(&file)?;
            self.partitioner.forget_overruled(&mut file);
            Ok(())
        };
        complete().map_err(|error: Error| error.in_file(&found.location))?;
        Ok(Some(file.entry))
    }
}
