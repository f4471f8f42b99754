//! A table's metadata as Arrow tables, under the column names that PyIceberg and Spark use.
//!
//! [`History`] gives the tables that need only the metadata file. [`Contents`] gives those that
//! describe snapshots (`manifests`, `files`, `partitions`). Both build their columns with
//! `columns`. [`changes`] gives the rows that a commit deleted and inserted.
//! `partition_statistics` writes the totals of `partitions` to a file.

pub mod changes;
mod columns;
mod files;
mod history;
mod manifests;
mod partition_statistics;
mod partitions;

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::RecordBatch;

pub use history::History;

use crate::filter::{Filter, Tree};
use crate::manifest::{Entry, ManifestFile, ManifestList, read_manifest};
use crate::table::{Snapshot, Table};
use crate::{Result, index, runtime};

/// The manifests of some snapshots, and the tables that describe what they hold.
pub struct Contents<'a> {
    table: &'a Table,
    list: ManifestList,
    /// A warning if the manifest list may be damaged.
    pub warning: Option<String>,
}

impl<'a> Contents<'a> {
    /// Loads the snapshots' manifest lists, and leaves out a manifest that an earlier snapshot has.
    pub fn new(table: &'a Table, snapshots: &[Snapshot]) -> Result<Self> {
        let (mut seen, mut all, mut warning) = (HashSet::new(), Vec::new(), None);
        for snapshot in snapshots {
            let (list, doubt) = index::manifests_of(table, snapshot)?;
            let known = all.len();
            all.extend(list.iter().filter(|listed| !seen.contains(&listed.path)).cloned());
            seen.extend(all[known..].iter().map(|listed| listed.path.clone()));
            warning = warning.or(doubt);
        }
        Ok(Self { table, list: all.into(), warning })
    }

    /// Returns a row for each manifest.
    pub fn manifests(&self) -> Result<RecordBatch> {
        manifests::describe(self.table, &self.list)
    }

    /// Returns a row for every manifest entry, including those of removed files. There is at least
    /// one batch.
    pub fn entries(&self) -> Result<Vec<RecordBatch>> {
        let columns = files::FileColumns::new(self.table);
        self.each_manifest(|_| true, |entries| columns.entries(&entries))
    }

    /// Returns a row for each live data file, delete file, or both. There is at least one batch.
    pub fn files(&self, data: bool, deletes: bool) -> Result<Vec<RecordBatch>> {
        let columns = files::FileColumns::new(self.table);
        let wanted = |listed: &ManifestFile| if listed.holds_deletes { deletes } else { data };
        self.each_manifest(wanted, |entries| columns.live_files(&entries))
    }

    /// Returns a row for each partition that may hold a row which passes the filter.
    pub fn partitions(&self, filter: &Filter, history: &History) -> Result<RecordBatch> {
        partitions::describe(self.table, &self.list, filter, history)
    }

    /// Writes a partition statistics file and returns its size, unless there are no partitions.
    pub fn write_partition_statistics(
        &self,
        history: &History,
        location: &str,
    ) -> Result<Option<i64>> {
        let rows = partitions::totals(self.table, &self.list, &Tree::Const(true), history, true)?;
        partition_statistics::write(self.table, rows, location)
    }

    /// Builds a batch for each wanted manifest, so that only a few manifests are held as rows at a
    /// time.
    fn each_manifest(
        &self,
        wanted: impl Fn(&ManifestFile) -> bool,
        describe: impl Fn(Vec<Entry>) -> Result<RecordBatch> + Sync,
    ) -> Result<Vec<RecordBatch>> {
        let chosen: Vec<&Arc<ManifestFile>> = self.list.iter().filter(|m| wanted(m)).collect();
        let Some(first) = chosen.first() else { return Ok(vec![describe(Vec::new())?]) };
        runtime::map_io(self.table.storage.is_remote(&first.path), &chosen, |listed| {
            let mut entries = Vec::new();
            for part in read_manifest(self.table, listed, true)?.tracked(listed) {
                entries.extend((0..part.entries().len()).map(|row| part.entry(row)));
            }
            describe(entries).map_err(|error| error.in_file(&listed.path))
        })
    }
}
