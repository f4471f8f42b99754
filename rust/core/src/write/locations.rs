//! Chooses the locations of new files, and deletes the files if the write is abandoned.

use std::sync::{Arc, Mutex};

use super::placement::{Placement, partition_path};
use crate::Result;
use crate::runtime::{self, lock};
use crate::table::Table;
use crate::transform::Partition;

/// The files that one write has created. Dropping it deletes them, unless [`Self::keep`] was
/// called.
pub struct NewFiles {
    table: Arc<Table>,
    placement: Placement,
    id: uuid::Uuid,
    owner: u32,
    created: Mutex<Vec<String>>,
}

impl NewFiles {
    /// Starts an empty set of files in the table's data folder.
    pub fn new(table: Arc<Table>) -> Result<Self> {
        let (placement, id) = (Placement::of(&table)?, uuid::Uuid::new_v4());
        Ok(Self { table, placement, id, owner: std::process::id(), created: Mutex::default() })
    }

    /// Whether the files go to a remote store.
    pub fn is_remote(&self) -> bool {
        self.table.storage.is_remote(&self.placement.folder)
    }

    /// Returns a new location that ends in `ending`. `partition` is a spec id with its values.
    pub fn location(&self, partition: Option<(i32, &Partition)>, ending: &str) -> Result<String> {
        let folders = match partition {
            Some((spec_id, values)) => partition_path(self.table.spec(spec_id)?, values),
            None => String::new(),
        };
        let mut created = lock(&self.created);
        let name = format!("{:05}-{}{ending}", created.len(), self.id);
        let location = self.placement.location(&folders, &name);
        created.push(location.clone());
        Ok(location)
    }

    /// Syncs the files. From then on the caller is responsible for deleting them.
    pub fn keep(&self) -> Result<()> {
        let mut created = lock(&self.created);
        self.table.storage.sync(&created)?;
        created.clear();
        Ok(())
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        // A forked child must not delete what its parent is still writing.
        if self.owner != std::process::id() {
            return;
        }
        let created = lock(&self.created);
        let failures = runtime::uninterrupted(|| self.table.storage.delete(&created));
        let left = failures.map_or(created.len(), |failures| failures.len());
        // The errors are not shown, because the paths in them hold partition values.
        if left > 0 {
            log::warn!(
                "could not delete {left} files of an abandoned write under {}; removing orphan \
                 files will delete them",
                self.placement.folder
            );
        }
    }
}
