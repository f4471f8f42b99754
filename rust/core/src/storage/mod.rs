//! All file I/O: locations are relocated, then handed to the store for their scheme.

mod local;
mod location;
mod remote;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub use location::{Location, Relocation};
pub use remote::{Credentials, Granted};

use crate::{Error, ErrorKind, Result, runtime};

/// Fewer files than this are deleted as quickly by requests that are sent side by side.
const FEWEST_IN_BULK: usize = 10;

/// A file system or a bucket. Calls block; paths are literal, and errors name the location.
pub trait Store: Send + Sync {
    /// Tells apart endpoints and credentials that may see different files under one name.
    fn scope(&self) -> u64;
    /// What changes when a file is replaced, if that can be learnt without a request.
    fn stamp(&self, _file: &Location) -> Result<Option<(u64, u128)>> {
        Ok(None)
    }
    fn exists(&self, file: &Location) -> Result<bool>;
    fn read(&self, file: &Location) -> Result<Bytes>;
    /// Up to `length` bytes from the end of a file, and its whole size, which `size_hint` guesses.
    fn read_tail(&self, file: &Location, length: u64, size_hint: u64) -> Result<(Bytes, u64)>;
    /// A range past the end of the file comes back short, or is an error.
    fn read_ranges(&self, file: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;
    fn create(&self, file: &Location) -> Result<Box<dyn Sink>>;
    /// Makes finished files survive a power cut.
    fn sync(&self, _files: &[Location]) -> Result<()> {
        Ok(())
    }
    /// A missing file is no failure.
    fn delete(&self, file: &Location) -> Result<()>;
    /// How many files one request can delete.
    fn bulk_delete_size(&self) -> usize {
        1
    }
    /// Deletes files with one request, and tells for each whether that is known to have worked.
    fn delete_in_bulk(&self, files: &[&Location]) -> Result<Vec<bool>> {
        Ok(vec![false; files.len()])
    }
    /// Each location is given relative to the folder. A missing folder is empty.
    fn list(&self, folder: &Location, recursive: bool) -> Result<Vec<Listed>>;
}

/// A file being written. If it is dropped unfinished, the caller deletes its location.
pub trait Sink: Send {
    fn write(&mut self, data: Bytes) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub location: String,
    pub size: u64,
    pub modified_ms: i64,
}

/// Identifies the contents of a file that is never changed in place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    scope: u64,
    location: Location,
    stamp: Option<(u64, u128)>,
}

pub struct Storage {
    local: Arc<dyn Store>,
    remote: remote::Stores,
    relocation: Option<Relocation>,
}

/// A location, resolved to its store.
#[derive(Clone)]
pub struct File {
    store: Arc<dyn Store>,
    location: Location,
}

impl Storage {
    pub fn new(
        properties: HashMap<String, String>,
        relocation: Option<Relocation>,
        credentials: Option<Credentials>,
    ) -> Self {
        let (local, remote) =
            (Arc::new(local::Disk::default()), remote::Stores::new(properties, credentials));
        Self { local, remote, relocation }
    }

    fn locate(&self, location: &str) -> Result<Location> {
        match &self.relocation {
            Some(relocation) => relocation.apply(location),
            None => Ok(Location::parse(location)),
        }
    }

    pub fn file(&self, location: &str) -> Result<File> {
        let location = self.locate(location)?;
        let store =
            if location.is_local() { self.local.clone() } else { self.remote.get(&location)? };
        Ok(File { store, location })
    }

    pub fn is_remote(&self, location: &str) -> bool {
        self.locate(location).is_ok_and(|location| !location.is_local())
    }

    /// Writes a whole file. It is durable after [`Self::sync`].
    pub fn write(&self, location: &str, data: Bytes) -> Result<()> {
        let mut sink = self.file(location)?.create()?;
        sink.write(data)?;
        sink.finish()
    }

    pub fn sync(&self, locations: &[impl AsRef<str>]) -> Result<()> {
        let located = locations.iter().map(|location| self.locate(location.as_ref()));
        let mut files = located.collect::<Result<Vec<_>>>()?;
        files.retain(Location::is_local);
        self.local.sync(&files)
    }

    /// Deletes all that it can, and returns the failures.
    pub fn delete(&self, locations: &[String]) -> Result<Vec<(String, Error)>> {
        let files: Vec<_> = locations.iter().map(|location| self.file(location)).collect();
        let deleted = deleted_in_bulk(&files)?;
        // A request of its own gives the reason why a file stays, and works on any store.
        let left = locations.iter().zip(&files).zip(deleted).filter(|(_, deleted)| !deleted);
        let left: Vec<_> = left.map(|(file, _)| file).collect();
        let outcomes = runtime::map_blocking(&left, |(location, file)| {
            let deleted = (*file).clone().and_then(|file| file.store.delete(&file.location));
            Ok(deleted.err().map(|error| ((*location).clone(), error)))
        })?;
        Ok(outcomes.into_iter().flatten().collect())
    }

    /// The files under a folder, in order, with locations spelled as the folder is.
    pub fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Listed>> {
        let File { store, location } = self.file(folder)?;
        let mut files = store.list(&location, recursive)?;
        for file in &mut files {
            file.location = format!("{}/{}", folder.trim_end_matches('/'), file.location);
        }
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }
}

/// Deletes what it can in bulk, and tells for each file whether it is gone.
fn deleted_in_bulk(files: &[Result<File>]) -> Result<Vec<bool>> {
    let mut by_store: HashMap<*const (), Vec<(usize, &File)>> = HashMap::new();
    for (place, file) in files.iter().enumerate() {
        if let Ok(file) = file {
            by_store.entry(Arc::as_ptr(&file.store).cast()).or_default().push((place, file));
        }
    }
    let batches: Vec<_> = (by_store.values())
        .flat_map(|files| files.chunks(files[0].1.store.bulk_delete_size()))
        .filter(|batch| batch.len() >= FEWEST_IN_BULK)
        .collect();
    let outcomes = runtime::map_blocking(&batches, |batch| {
        let locations: Vec<_> = batch.iter().map(|(_, file)| &file.location).collect();
        match runtime::guard(|| batch[0].1.store.delete_in_bulk(&locations)) {
            Err(error) if error.is(ErrorKind::Interrupted) => Err(error),
            outcome => Ok(outcome.unwrap_or_default()),
        }
    })?;
    let mut deleted = vec![false; files.len()];
    for (batch, outcome) in batches.iter().zip(outcomes) {
        batch.iter().zip(outcome).for_each(|((place, _), is_gone)| deleted[*place] = is_gone);
    }
    Ok(deleted)
}

impl File {
    pub fn is_remote(&self) -> bool {
        !self.location.is_local()
    }

    pub fn identity(&self) -> Result<Identity> {
        let stamp = self.store.stamp(&self.location)?;
        Ok(Identity { scope: self.store.scope(), location: self.location.clone(), stamp })
    }

    pub fn exists(&self) -> Result<bool> {
        self.store.exists(&self.location)
    }

    pub fn read(&self) -> Result<Bytes> {
        self.store.read(&self.location)
    }

    pub fn read_tail(&self, length: u64, size_hint: u64) -> Result<(Bytes, u64)> {
        self.store.read_tail(&self.location, length, size_hint)
    }

    /// Exactly these ranges, or an error.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = self.store.read_ranges(&self.location, ranges)?;
        match ranges.iter().zip(&parts).find(|(r, part)| r.start + part.len() as u64 != r.end) {
            Some((range, _)) => Err(Error::corrupt(format!("it ends before byte {}", range.end))),
            None => Ok(parts),
        }
    }

    pub fn create(&self) -> Result<Box<dyn Sink>> {
        self.store.create(&self.location)
    }
}

/// With no properties: enough for the local disk.
impl Default for Storage {
    fn default() -> Self {
        Self::new(HashMap::new(), None, None)
    }
}
