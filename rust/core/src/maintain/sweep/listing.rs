//! Gathers a sweep's candidates by listing the table's folders.

use std::collections::BTreeSet;
use std::path::Path;

use super::candidates::{Kind, Sweep};
use super::locations::{is_metadata, resolve};
use crate::index::stored::folder;
use crate::storage::Location;
use crate::table::Table;
use crate::write::placement::has_context;
use crate::{Error, ErrorKind, Result};

/// The folders in which Delta and Hudi keep their commits.
const FOREIGN_LOGS: [&str; 2] = ["_delta_log", ".hoodie"];

impl Sweep {
    /// Adds the files in the table's folders as candidates. With `before_ms`, it adds only files
    /// that were last modified before that time and are not hidden.
    ///
    /// It lists the `requested` folder, or else those of the table's folders that are inside the
    /// table's location. A folder outside it may be shared with other tables that left no trace
    /// there.
    pub fn list(&mut self, requested: Option<&str>, before_ms: Option<i64>) -> Result<()> {
        let root = resolve(&self.table.location);
        let below_root =
            |at: &Location| root.as_ref().and_then(|root| at.below(root).map(str::len));
        let inside = self.table_folders.folders.iter().filter(|(_, at)| below_root(at) > Some(0));
        let mut folders: Vec<_> = inside.cloned().collect();
        if let Some(requested) = requested {
            let is_own = |at: &Location| below_root(at).is_some() || self.table_folders.holds(at);
            let Some(at) = resolve(requested).filter(is_own) else {
                let is_shared = |at: Location| self.table_folders.below_shared(&at).is_some();
                let why = match resolve(requested).is_some_and(is_shared) {
                    true => {
                        "is in a data path that other tables may share, where their files cannot \
                         be told from this table's orphans"
                    }
                    false => {
                        "is no folder in the table's location or in its write.data.path or \
                         write.metadata.path"
                    }
                };
                return Err(Error::invalid(format!("{} {why}", Location::parse(requested))));
            };
            folders = vec![(requested.into(), at)];
            self.table_folders.folders.extend(folders.clone());
        }
        let mut metadata_files = BTreeSet::new();
        for (folder, _) in &folders {
            let start = folder.trim_end_matches('/').len() + 1;
            for file in self.table.storage.list(folder, true)? {
                let mut steps = file.location[start..].split('/');
                if steps.clone().any(|step| FOREIGN_LOGS.contains(&step)) {
                    return Err(of_another_format(&file.location));
                }
                let is_due =
                    before_ms.is_none_or(|at| file.modified_ms < at && !steps.any(is_hidden));
                // Another table may use this folder as its data path, and have no metadata here.
                if is_due && !has_context(&file.location) {
                    self.consider(&file.location, file.size, Kind::Other);
                }
                metadata_files.extend(is_metadata(&file.location).then_some(file.location));
            }
        }
        // A folder can also belong to a table whose metadata is next to it or further up.
        let own_metadata = format!("{}/metadata", self.table.location);
        if !folders.iter().any(|(folder, _)| *folder == own_metadata) {
            metadata_files.extend(self.metadata_in(&own_metadata)?);
        }
        for at in folders.iter().flat_map(|(_, at)| enclosing(at, root.as_ref())) {
            let is_root = below_root(&at) == Some(0);
            // Credentials often give access to the table's own folders only.
            let may_be_denied = below_root(&at).is_none() && !self.table_folders.holds(&at);
            let tolerant = |found: Result<Vec<String>>| match found {
                Err(error) if error.is(ErrorKind::Storage) && may_be_denied => Ok(Vec::new()),
                found => found,
            };
            if !is_root {
                metadata_files.extend(tolerant(self.metadata_in(&format!("{at}/metadata")))?);
            }
            // A table that was converted in place keeps its old log next to `data` and `metadata`.
            for log in FOREIGN_LOGS.iter().filter(|_| !is_root || requested.is_some()) {
                if let Some(file) = tolerant(self.files_in(&format!("{at}/{log}")))?.first() {
                    return Err(of_another_format(file));
                }
            }
        }
        self.metadata_files = metadata_files.into_iter().collect();
        // Manifests are read even if there is no candidate, so that damage is always reported.
        self.needs_entries = true;
        Ok(())
    }

    /// Adds the planning indexes that were superseded before a time as candidates, or for `None`
    /// all of them. `table` should be the latest version.
    pub fn list_indexes(&mut self, table: &Table, before_ms: Option<i64>) -> Result<()> {
        let files = match before_ms {
            Some(before_ms) => folder::superseded(table, before_ms)?,
            None => folder::list(table)?,
        };
        files.iter().for_each(|file| self.consider(&file.location, file.size, Kind::Index));
        Ok(())
    }

    /// Lists the table metadata files, for [`Self::consider_superseded_metadata`].
    pub fn list_metadata(&mut self) -> Result<()> {
        self.metadata_files = self.metadata_in(&self.table.folder("metadata"))?;
        Ok(())
    }

    fn files_in(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.table.storage.list(folder, false)?.into_iter().map(|file| file.location).collect())
    }

    fn metadata_in(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.files_in(folder)?.into_iter().filter(|file| is_metadata(file)).collect())
    }

    /// Removes the empty partition folders from the local disk, since their names hold values.
    pub fn remove_empty_partitions(&self) {
        let local = self.table_folders.folders.iter().filter(|(_, at)| at.is_local());
        local.for_each(|(_, at)| remove_empty_partitions(Path::new(&at.path)));
    }

    /// Removes the table's empty folders from the local disk, after the table was purged.
    pub fn remove_empty_folders(&self) {
        let Some(root) = resolve(&self.table.location).filter(Location::is_local) else { return };
        let inside = self.table_folders.folders.iter().filter(|(_, at)| at.below(&root).is_some());
        inside.for_each(|(_, at)| remove_if_empty(Path::new(&at.path)));
        let _ = std::fs::remove_dir(&root.path);
    }
}

fn of_another_format(file: &str) -> Error {
    let file = Location::parse(file);
    Error::invalid(format!("{file} belongs to a table of another format, so no file was deleted"))
        .with_file(file)
}

/// Returns the ancestors of `folder`, up to the first one that is `root` or contains it.
fn enclosing(folder: &Location, root: Option<&Location>) -> impl Iterator<Item = Location> {
    let parent = move |at: &Location| {
        let (path, _) = at.path.trim_end_matches('/').rsplit_once('/')?;
        let holds_root = root.is_some_and(|root| root.below(at).is_some());
        (!holds_root).then(|| Location { path: path.into(), ..at.clone() })
    };
    std::iter::successors(parent(folder), parent)
}

/// Whether a file or folder name is hidden by Hadoop's convention. A partition folder never is.
pub(super) fn is_hidden(step: &str) -> bool {
    step.starts_with(['.', '_']) && !step.contains('=')
}

fn remove_empty_partitions(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_empty_partitions(&entry.path());
            if entry.file_name().as_encoded_bytes().contains(&b'=') {
                let _ = std::fs::remove_dir(entry.path());
            }
        }
    }
}

fn remove_if_empty(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_if_empty(&entry.path());
        }
    }
    let _ = std::fs::remove_dir(folder);
}
