//! Merge-on-read: marks matched rows as deleted, with position deletes or deletion vectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::matches::{FileMatches, Matches};
use crate::datafile::DataFile;
use crate::deletes::{Positions, position, puffin};
use crate::read::Scan;
use crate::table::Table;
use crate::write::NewFiles;
use crate::{Error, Result, runtime};

/// A position delete file of up to this many rows is always merged into the next one.
const SMALL_DELETE_FILE: u64 = 4096;

impl Matches {
    /// Writes delete files for the changed rows, and returns the files to add and the files to
    /// remove. The latter are superseded delete files, and data files that have no live row left.
    pub fn write_deletes(&self) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
        let (plan, table) = (&self.plan, &self.plan.table);
        let changed: Vec<&FileMatches> = self.changed().collect();
        let scan = Scan::new(plan, changed.iter().map(|file| &file.task))?;
        let merged = runtime::map_io(plan.is_remote(), &changed, |file| {
            let (task, earlier) = (&file.task, self.deletes_to_merge(file));
            let Some(positions) = &file.positions else { return Ok((task.file(), earlier, None)) };
            let all = scan.deletes.positions(table, task.path(), &earlier)? | &**positions;
            let is_emptied =
                file.stored_rows.is_some_and(|rows| rows > 0 && all.rank(rows - 1) == rows);
            Ok((task.file(), earlier, (!is_emptied).then_some(all)))
        })?;
        let mut removed = Vec::new();
        // A table can list one path twice, but two vectors for it would make the table unreadable.
        let mut by_path: BTreeMap<&str, (&DataFile, Positions)> = BTreeMap::new();
        for (file, earlier, all) in &merged {
            let earlier = earlier.iter().map(|place| &plan.deletes[*place as usize]);
            removed.extend(earlier.filter(|delete| delete.target().is_some()).map(|d| d.file()));
            match all {
                Some(all) => {
                    by_path.entry(&file.path).or_insert_with(|| (file, Positions::new())).1 |= all;
                }
                None => removed.push(file.clone()),
            }
        }
        Ok((write_position_deletes(table, &Vec::from_iter(by_path.into_values()))?, removed))
    }

    /// Chooses the earlier delete files whose positions the new one includes.
    ///
    /// A deletion vector must include them all. In format version 2, a much larger file is left as
    /// it is. So a small delete costs little however many rows are deleted already, and the number
    /// of delete files grows only with the logarithm of that.
    fn deletes_to_merge(&self, file: &FileMatches) -> Vec<u32> {
        let rows = |place: &u32| {
            let delete = &self.plan.deletes[*place as usize];
            delete.segment.entries().record_count[delete.row].max(0) as u64
        };
        let mut earlier = file.task.deletes().to_vec();
        let total = earlier.iter().map(rows).fold(file.count, u64::saturating_add);
        let may_empty = file.stored_rows.is_none_or(|stored| total >= stored);
        if self.plan.table.format_version == 2 && !may_empty {
            earlier.sort_by_key(rows);
            let mut merged = file.count;
            earlier.retain(|place| {
                let is_merged = rows(place) <= SMALL_DELETE_FILE.max(2 * merged);
                merged += if is_merged { rows(place) } else { 0 };
                is_merged
            });
        }
        earlier
    }
}

/// Writes and syncs one delete file for each data file, in the form that the format version has.
pub fn write_position_deletes(
    table: &Arc<Table>,
    targets: &[(&DataFile, Positions)],
) -> Result<Vec<DataFile>> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let new_files = NewFiles::new(table.clone())?;
    let location =
        |file: &DataFile, ending| new_files.location(Some((file.spec_id, &file.partition)), ending);
    let added = match table.format_version {
        1 => return Err(Error::unsupported("merge-on-read needs format version 2 or later")),
        2 => {
            let format = position::format(table)?;
            runtime::map_io(new_files.is_remote(), targets, |(target, positions)| {
                let location = location(target, "-deletes.parquet")?;
                position::write(table, &format, location, target, positions)
            })?
        }
        // DuckDB 1.5 mixes up the vectors of one file if a manifest lists them out of order.
        _ => runtime::map_io(new_files.is_remote(), targets, |(target, positions)| {
            let location = location(target, "-deletes.puffin")?;
            let (data, file) = puffin::encode(&location, target, positions)?;
            table.storage.write(&location, data)?;
            Ok(file)
        })?,
    };
    new_files.keep()?;
    Ok(added)
}
