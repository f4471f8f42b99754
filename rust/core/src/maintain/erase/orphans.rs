//! Judges the files that no snapshot lists, of which only the location is known.

use std::sync::Arc;

use ahash::HashSet;

use super::Traces;
use super::contents::{self, unless_missing};
use crate::datafile::{Content, DataFile, Details, Format};
use crate::manifest::{decode_list, unlisted};
use crate::table::Table;
use crate::{ErrorKind, Result, runtime};

impl Traces {
    /// Returns those of the orphans that have a trace of the rows, each with whether that is
    /// certain. It is not for a file that cannot be decoded, such as one that was never finished.
    /// Table metadata files and Puffin files are not opened.
    pub fn among_orphans(
        &self,
        table: &Arc<Table>,
        orphans: &[(String, u64)],
    ) -> Result<Vec<(String, bool)>> {
        let traced = self.files.iter().filter(|(_, size)| size.is_some());
        let partitions: HashSet<&str> =
            traced.map(|(path, _)| folder_of(path)).filter(|at| is_partition(at)).collect();
        let progress = runtime::Progress::start("Searching orphans", orphans.len());
        let remote = table.storage.is_remote(&table.location);
        let found = runtime::map_io(remote, orphans, |(path, size)| {
            let found = runtime::guard(|| self.is_traced_orphan(table, path, *size));
            match progress.finished(found) {
                Ok(found) => {
                    let is_traced = found.unwrap_or_else(|| partitions.contains(folder_of(path)));
                    Ok(is_traced.then(|| (path.clone(), true)))
                }
                Err(error) => match error.kind() {
                    ErrorKind::NotFound => Ok(None),
                    ErrorKind::Interrupted | ErrorKind::Storage => Err(error),
                    _ => Ok(Some((path.clone(), false))),
                },
            }
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Returns `None` for a file that stores none of the filter's columns.
    fn is_traced_orphan(&self, table: &Arc<Table>, path: &str, size: u64) -> Result<Option<bool>> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_avro = name.ends_with(".avro");
        // A statistics file that was replaced has hashes of the values, or partition values.
        let is_statistics = name.ends_with(".stats") || name.starts_with("partition-stats-");
        if is_statistics || self.is_traced(path) || self.lists_traces(path) {
            return Ok(Some(true));
        } else if size == 0 || name.ends_with(".puffin") || name.contains(".metadata.json") {
            return Ok(None);
        } else if is_avro && name.starts_with("snap-") {
            return self.is_traced_list(table, path).map(Some);
        } else if is_avro && let Ok(is_traced) = self.is_traced_manifest(table, path) {
            return Ok(Some(is_traced));
        }
        let file = DataFile {
            content: Content::Data,
            path: path.into(),
            format: match name.rsplit_once('.') {
                Some((_, "avro")) => Format::Avro,
                Some((_, "orc")) => Format::Orc,
                _ => Format::Parquet,
            },
            spec_id: table.default_spec_id,
            partition: Vec::new(),
            record_count: -1,
            size: size as i64,
            first_row_id: None,
            details: Details::default(),
            manifest: None,
        };
        match contents::holds_values(table, &file, &self.filter)? {
            // It may be a manifest that is damaged, or whose partition spec the table has lost.
            None if is_avro && !folder_of(path).contains("/data") => {
                self.is_traced_manifest(table, path).map(Some)
            }
            found => Ok(found),
        }
    }

    /// A manifest list holds no values other than the ranges of its manifests' partitions.
    fn is_traced_list(&self, table: &Arc<Table>, path: &str) -> Result<bool> {
        for listed in decode_list(table.storage.file(path)?.read()?)?.iter() {
            if listed.partitions.as_ref().is_some_and(|ranges| !ranges.is_empty()) {
                let is_traced = match self.manifests.contains_key(&listed.path) {
                    true => Some(self.lists_traces(&listed.path)),
                    false => unless_missing(self.is_traced_manifest(table, &listed.path))?,
                };
                if is_traced.unwrap_or(true) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_traced_manifest(&self, table: &Arc<Table>, path: &str) -> Result<bool> {
        for suspect in self.suspects_in(table, &unlisted(table, path, 0)?)? {
            let file = &suspect.file;
            let is_traced = match (self.files.get(&file.path), &suspect.delete) {
                (Some(size), _) => size.is_some(),
                (None, Some(delete)) => suspect.is_certain || delete.is_equality(),
                (None, None) => {
                    unless_missing(contents::holds_rows(&suspect, &self.filter))?.unwrap_or(true)
                }
            };
            if is_traced {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn is_partition(folder: &str) -> bool {
    folder.rsplit('/').next().is_some_and(|name| name.contains('='))
}
