//! The table's new place: which files it has, and adding those that it lacks.

use std::sync::Mutex;

use ahash::HashMap;
use bytes::Bytes;
use serde::Serialize;

use super::paths::Paths;
use crate::runtime::lock;
use crate::storage::Storage;
use crate::{Error, Result};

/// How much of the end of a file, with its footer, must match for it to count as copied.
const COMPARED_BYTES: u64 = 64 << 10;

/// What a transfer has written.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Written {
    /// The number of files that were copied as they are.
    pub copied_files: u64,
    /// The number of files that were written with new locations in them.
    pub rewritten_files: u64,
    /// The size of both kinds together.
    pub bytes: u64,
}

/// Files only ever appear here whole, so one that an earlier attempt left need not be written again.
pub struct Target<'a> {
    pub storage: &'a Storage,
    pub paths: &'a Paths,
    sizes: Mutex<HashMap<String, u64>>,
    /// The files that the transfer relies on. An earlier attempt may have left them unsynced.
    unsynced: Mutex<Vec<String>>,
    written: Mutex<Written>,
}

impl<'a> Target<'a> {
    /// Lists the table's new folder.
    pub fn open(storage: &'a Storage, paths: &'a Paths) -> Result<Self> {
        let listed = storage.list(&paths.table, true)?.into_iter();
        let sizes = Mutex::new(listed.map(|file| (file.location, file.size)).collect());
        Ok(Self { storage, paths, sizes, unsynced: Mutex::default(), written: Mutex::default() })
    }

    /// Returns the size of the file at a new location, if there is one.
    pub fn size_of(&self, location: &str) -> Option<u64> {
        lock(&self.sizes).get(location).copied()
    }

    fn note(&self, location: &str, size: u64) {
        lock(&self.sizes).insert(location.into(), size);
        lock(&self.unsynced).push(location.into());
    }

    /// Makes sure that a file whose bytes stay the same is in its new place.
    pub fn bring(&self, source: &Storage, path: &str, recorded_size: u64) -> Result<()> {
        let location = self.paths.of(path);
        let found = self.size_of(&location);
        if self.paths.in_place {
            return self.check_arrived(path, &location, found, recorded_size);
        }
        let file = source.file(path)?;
        // A name can be used again for other rows, so the files' ends and true sizes are compared.
        if let Some(size) = found
            && file.read_tail(COMPARED_BYTES, recorded_size)?
                == self.storage.file(&location)?.read_tail(COMPARED_BYTES, size)?
        {
            self.note(&location, size);
            return Ok(());
        }
        let size = self.storage.copy(&file, recorded_size, &location)?;
        self.note(&location, size);
        let mut written = lock(&self.written);
        written.copied_files += 1;
        written.bytes += size;
        Ok(())
    }

    fn check_arrived(&self, path: &str, new: &str, found: Option<u64>, size: u64) -> Result<()> {
        if new == path || found.is_some() {
            return Ok(());
        }
        let incomplete = |error: Error| match error.is(crate::ErrorKind::NotFound) {
            true => {
                Error::not_found("it was not moved or copied with the rest").during("relocate", new)
            }
            false => error,
        };
        self.storage.file(new)?.size(size).map(drop).map_err(incomplete)
    }

    /// Writes a rewritten file unless it is there, and returns its size. `write` gets the location
    /// to write at, and returns the size.
    pub fn create(&self, location: &str, write: impl FnOnce(&str) -> Result<u64>) -> Result<u64> {
        let size = match self.size_of(location) {
            Some(size) => size,
            None => {
                let size = self.storage.write_whole(location, write)?;
                let mut written = lock(&self.written);
                written.rewritten_files += 1;
                written.bytes += size;
                size
            }
        };
        self.note(location, size);
        Ok(size)
    }

    /// Like [`Self::create`], for a file that is made in memory.
    pub fn put(&self, location: &str, make: impl FnOnce() -> Result<Bytes>) -> Result<u64> {
        self.create(location, |at| {
            let data = make()?;
            self.storage.write(at, data.clone()).map(|()| data.len() as u64)
        })
    }

    /// Makes the files durable, and returns what was written.
    pub fn finish(self) -> Result<Written> {
        self.storage.sync_many(&lock(&self.unsynced))?;
        Ok(*lock(&self.written))
    }
}
