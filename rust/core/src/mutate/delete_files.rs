//! Merge-on-read: marks matched rows as deleted, with position deletes or deletion vectors.

use std::collections::BTreeMap;

use super::matches::{FileMatches, Matches};
use crate::datafile::DataFile;
use crate::deletes::{Positions, position, puffin};
use crate::read::Scan;
use crate::write::NewFiles;
use crate::{Error, Result, runtime};

impl Matches {
    /// Writes delete files for the changed rows, and returns the files to add and the files to
    /// remove. The latter are superseded delete files, and data files that have no live row left.
    pub fn write_deletes(&self) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
        let (plan, table) = (&self.plan, &self.plan.table);
        if table.format_version == 1 {
            return Err(Error::unsupported("merge-on-read needs format version 2 or later"));
        }
        let changed: Vec<&FileMatches> = self.changed().collect();
        let scan = Scan::new(plan, changed.iter().map(|file| &file.task))?;
        // Each data file gets a single new delete file, which includes its earlier deleted
        // positions.
        let merged = runtime::map_io(
            plan.is_remote(),
            &changed,
            |FileMatches { task, positions, stored_rows, .. }| {
                let Some(positions) = positions else { return Ok((task.file(), None)) };
                let all =
                    scan.deletes.positions(table, task.path(), task.deletes())? | &**positions;
                let is_emptied =
                    stored_rows.is_some_and(|rows| rows > 0 && all.rank(rows - 1) == rows);
                Ok((task.file(), (!is_emptied).then_some(all)))
            },
        )?;
        let earlier = changed
            .iter()
            .flat_map(|file| file.task.deletes())
            .map(|place| &plan.deletes[*place as usize]);
        let mut removed: Vec<DataFile> =
            earlier.filter(|delete| delete.target().is_some()).map(|d| d.file()).collect();
        removed
            .extend(merged.iter().filter(|(_, all)| all.is_none()).map(|(file, _)| file.clone()));
        // A table can list one path twice, but two vectors for it would make the table unreadable.
        let mut by_path: BTreeMap<&str, (&DataFile, Positions)> = BTreeMap::new();
        for (file, all) in merged.iter().filter_map(|(file, all)| Some((file, all.as_ref()?))) {
            by_path.entry(&file.path).or_insert_with(|| (file, Positions::new())).1 |= all;
        }
        let targets: Vec<_> = by_path.into_values().collect();
        let new_files = NewFiles::new(table.clone());
        let added = if targets.is_empty() {
            Vec::new()
        } else if table.format_version == 2 {
            let format = position::format(table)?;
            runtime::map_io(new_files.is_remote(), &targets, |(target, positions)| {
                let location = new_files
                    .location(Some((target.spec_id, &target.partition)), "-deletes.parquet")?;
                position::write(table, &format, location, target, positions)
            })?
        } else {
            // DuckDB 1.5 mixes up the vectors of one file if a manifest lists them out of order.
            runtime::map_io(new_files.is_remote(), &targets, |(target, positions)| {
                let location = new_files
                    .location(Some((target.spec_id, &target.partition)), "-deletes.puffin")?;
                let (data, file) = puffin::encode(&location, target, positions)?;
                table.storage.write(&location, data)?;
                Ok(file)
            })?
        };
        new_files.keep()?;
        Ok((added, removed))
    }
}
