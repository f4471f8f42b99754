//! Takes a sweep's candidates from a listing of the table's folders.

use std::collections::BTreeSet;
use std::path::Path;

use super::home::resolve;
use super::owner::is_metadata;
use super::{Kind, Sweep};
use crate::storage::Location;
use crate::{Error, Result};

impl Sweep {
    /// Considers the files that were last changed before a time, but for hidden ones; or, without
    /// a time, all. It searches `asked`, or else the own folders that lie inside the table's
    /// location: one outside it may be shared with tables that left no sign there.
    pub fn list(&mut self, asked: Option<&str>, before_ms: Option<i64>) -> Result<()> {
        let root = resolve(&self.table.location);
        let below_root =
            |at: &Location| root.as_ref().and_then(|root| at.below(root).map(str::len));
        let inside = self.home.folders.iter().filter(|(_, at)| below_root(at) > Some(0));
        let mut folders: Vec<_> = inside.map(|(name, _)| (name.clone(), asked.is_none())).collect();
        if let Some(asked) = asked {
            let is_own = |at: &Location| {
                below_root(at).is_some()
                    || self.home.folders.iter().any(|(_, own)| at.below(own).is_some())
            };
            let Some(at) = resolve(asked).filter(is_own) else {
                return Err(Error::Invalid(format!(
                    "{} is no folder in the table's location or in its write.data.path or \
                     write.metadata.path",
                    Location::parse(asked)
                )));
            };
            self.home.folders.push((asked.into(), at));
            folders =
                vec![(format!("{}/metadata", self.table.location), false), (asked.into(), true)];
        }
        let mut metadata_files = BTreeSet::new();
        for (folder, is_swept) in folders {
            let start = folder.trim_end_matches('/').len() + 1;
            for file in self.table.storage.list(&folder, true)? {
                let mut steps = file.location[start..].split('/');
                if steps.clone().any(|step| matches!(step, "_delta_log" | ".hoodie")) {
                    return Err(Error::Invalid(format!(
                        "{} belongs to a table of another format, so no file was deleted",
                        Location::parse(&file.location)
                    )));
                }
                let is_due =
                    before_ms.is_none_or(|at| file.modified_ms < at && !steps.any(is_hidden));
                if is_swept && is_due {
                    self.consider(&file.location, file.size, Kind::Other);
                }
                metadata_files.extend(is_metadata(&file.location).then_some(file.location));
            }
        }
        self.metadata_files = metadata_files.into_iter().collect();
        // Manifests are read even if nothing is due, so that damage is reported either way.
        self.any_listable = true;
        Ok(())
    }

    /// After a purge on local disk, removes the table's folders as far as they are empty.
    pub fn remove_empty_folders(&self) {
        let Some(root) = resolve(&self.table.location).filter(Location::is_local) else { return };
        let inside = self.home.folders.iter().filter(|(_, at)| at.below(&root).is_some());
        inside.for_each(|(_, at)| remove_if_empty(Path::new(&at.path)));
        let _ = std::fs::remove_dir(&root.path);
    }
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
