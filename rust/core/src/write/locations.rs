//! Chooses the locations of new files, and deletes the files if the write is abandoned.

use std::sync::{Arc, Mutex};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Result;
use crate::runtime::{self, lock};
use crate::table::Table;
use crate::transform::Partition;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The most bytes for the name or the value in a partition folder. File systems allow 255 for both
/// together. Cutting them is safe, because no reader relies on folder names.
const MAX_NAME: usize = 100;

/// The files that one write has created. Dropping it deletes them, unless [`Self::keep`] was
/// called.
pub struct NewFiles {
    table: Arc<Table>,
    folder: String,
    id: uuid::Uuid,
    owner: u32,
    created: Mutex<Vec<String>>,
}

impl NewFiles {
    /// Starts an empty set of files in the table's data folder.
    pub fn new(table: Arc<Table>) -> Self {
        let (folder, id) = (table.folder("data"), uuid::Uuid::new_v4());
        Self { table, folder, id, owner: std::process::id(), created: Mutex::default() }
    }

    /// Whether the files go to a remote store.
    pub fn is_remote(&self) -> bool {
        self.table.storage.is_remote(&self.folder)
    }

    /// Returns a new location that ends in `ending`. It is in the folder of `partition`, which is a
    /// spec id with its values, or else directly in the data folder.
    pub fn location(&self, partition: Option<(i32, &Partition)>, ending: &str) -> Result<String> {
        let mut location = self.folder.clone();
        if let Some((spec_id, values)) = partition {
            for (field, value) in self.table.spec(spec_id)?.fields.iter().zip(values) {
                let value = value.as_ref().map_or("null".into(), |value| field.readable(value));
                location += &format!("/{}={}", escaped(&field.name), escaped(&value));
            }
        }
        let mut created = lock(&self.created);
        location += &format!("/{:05}-{}{ending}", created.len(), self.id);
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
                self.folder
            );
        }
    }
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let part = utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED).to_string();
        if escaped.len() + part.len() > MAX_NAME {
            break;
        }
        escaped += &part;
    }
    escaped
}
