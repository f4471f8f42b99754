//! Takes a sweep's candidates from a listing of the table's folders.

use std::collections::BTreeSet;
use std::path::Path;

use super::home::resolve;
use super::owner::is_metadata;
use super::{Kind, Sweep};
use crate::storage::Location;
use crate::{Error, ErrorKind, Result};

/// Where Delta and Hudi keep their commits.
const FOREIGN_LOGS: [&str; 2] = ["_delta_log", ".hoodie"];

impl Sweep {
    /// Considers the files that were last changed before a time, but for hidden ones; or, without
    /// a time, all. It searches `asked`, or else the own folders that lie inside the table's
    /// location: one outside it may be shared with tables that left no sign there.
    pub fn list(&mut self, asked: Option<&str>, before_ms: Option<i64>) -> Result<()> {
        let root = resolve(&self.table.location);
        let below_root =
            |at: &Location| root.as_ref().and_then(|root| at.below(root).map(str::len));
        let inside = self.home.folders.iter().filter(|(_, at)| below_root(at) > Some(0));
        let mut folders: Vec<_> = inside.cloned().collect();
        if let Some(asked) = asked {
            let is_own = |at: &Location| below_root(at).is_some() || self.home.holds(at);
            let Some(at) = resolve(asked).filter(is_own) else {
                return Err(Error::invalid(format!(
                    "{} is no folder in the table's location or in its write.data.path or \
                     write.metadata.path",
                    Location::parse(asked)
                )));
            };
            folders = vec![(asked.into(), at)];
            self.home.folders.extend(folders.clone());
        }
        let mut metadata_files = BTreeSet::new();
        for (folder, _) in &folders {
            let start = folder.trim_end_matches('/').len() + 1;
            for file in self.table.storage.list(folder, true)? {
                let mut steps = file.location[start..].split('/');
                if steps.clone().any(|step| FOREIGN_LOGS.contains(&step)) {
                    return Err(of_another_format(&file.location));
                }
                if before_ms.is_none_or(|at| file.modified_ms < at && !steps.any(is_hidden)) {
                    self.consider(&file.location, file.size, Kind::Other);
                }
                metadata_files.extend(is_metadata(&file.location).then_some(file.location));
            }
        }
        // A folder can also be part of a table whose metadata lies beside it, or further up.
        let own_metadata = format!("{}/metadata", self.table.location);
        if !folders.iter().any(|(folder, _)| *folder == own_metadata) {
            metadata_files.extend(self.metadata_in(&own_metadata)?);
        }
        for at in folders.iter().flat_map(|(_, at)| enclosing(at, root.as_ref())) {
            let is_root = below_root(&at) == Some(0);
            // Credentials often end at a table's own folders.
            let may_be_denied = below_root(&at).is_none() && !self.home.holds(&at);
            let tolerant = |found: Result<Vec<String>>| match found {
                Err(error) if error.is(ErrorKind::Storage) && may_be_denied => Ok(Vec::new()),
                found => found,
            };
            if !is_root {
                metadata_files.extend(tolerant(self.metadata_in(&format!("{at}/metadata")))?);
            }
            // A table that was converted in place keeps its old log beside the two folders.
            for log in FOREIGN_LOGS.iter().filter(|_| !is_root || asked.is_some()) {
                if let Some(file) = tolerant(self.files_in(&format!("{at}/{log}")))?.first() {
                    return Err(of_another_format(file));
                }
            }
        }
        self.metadata_files = metadata_files.into_iter().collect();
        // Manifests are read even if nothing is due, so that damage is reported either way.
        self.any_listable = true;
        Ok(())
    }

    fn files_in(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.table.storage.list(folder, false)?.into_iter().map(|file| file.location).collect())
    }

    fn metadata_in(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.files_in(folder)?.into_iter().filter(|file| is_metadata(file)).collect())
    }

    /// After a purge on local disk, removes the table's folders as far as they are empty.
    pub fn remove_empty_folders(&self) {
        let Some(root) = resolve(&self.table.location).filter(Location::is_local) else { return };
        let inside = self.home.folders.iter().filter(|(_, at)| at.below(&root).is_some());
        inside.for_each(|(_, at)| remove_if_empty(Path::new(&at.path)));
        let _ = std::fs::remove_dir(&root.path);
    }
}

fn of_another_format(file: &str) -> Error {
    let file = Location::parse(file);
    Error::invalid(format!("{file} belongs to a table of another format, so no file was deleted"))
        .with_file(file)
}

/// The folders above `folder`, up to the first that is `root` or holds it.
fn enclosing(folder: &Location, root: Option<&Location>) -> impl Iterator<Item = Location> {
    let parent = move |at: &Location| {
        let (path, _) = at.path.trim_end_matches('/').rsplit_once('/')?;
        let holds_root = root.is_some_and(|root| root.below(at).is_some());
        (!holds_root).then(|| Location { path: path.into(), ..at.clone() })
    };
    std::iter::successors(parent(folder), parent)
}

/// As Hadoop has it. A partition's folder is never hidden.
fn is_hidden(step: &str) -> bool {
    step.starts_with(['.', '_']) && !step.contains('=')
}

fn remove_if_empty(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_if_empty(&entry.path());
        }
    }
    let _ = std::fs::remove_dir(folder);
}
