//! All file I/O, on the local disk and in object stores.
//!
//! [`Storage`] is the entry point. It parses a location into a [`Location`], applies the
//! [`Relocation`] of a moved table, and picks the [`Store`] for the scheme: `local` for the disk,
//! or `remote` for S3, GCS, Azure and HDFS. The result is a [`File`], which can be read, or written
//! through a [`Sink`]. Every call blocks, and is logged by `request_log`. `bounds` can confine a
//! storage to some folders, and `meter` can count what one scan reads.

mod bounds;
mod local;
mod location;
mod meter;
mod remote;
mod request_log;
mod store;
mod whole;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub use location::{Location, Relocation};
pub use meter::{Cost, Skipping, Span, Stage};
pub use remote::{Credentials, Granted, Signer};
pub use store::{Listed, Sink, Store};

use self::bounds::Bounds;
use self::meter::Meter;
use self::request_log::{Amount, LoggedSink, Name, logged};
use crate::{Error, ErrorKind, Result, runtime};

/// The smallest batch that is deleted in bulk. For fewer files, parallel requests are as fast.
const MIN_BULK_DELETE: usize = 10;

/// A cache key for the contents of a file that is never changed in place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    scope: u64,
    location: Location,
    stamp: Option<(u64, u128)>,
}

/// Access to files at any supported location, with one set of storage properties.
#[derive(Clone)]
pub struct Storage {
    local: Arc<dyn Store>,
    remote: Arc<remote::Stores>,
    relocation: Option<Arc<Relocation>>,
    bounds: Option<Bounds>,
    meter: Option<Arc<Meter>>,
}

/// A location together with the store that holds it. The file need not exist.
#[derive(Clone)]
pub struct File {
    store: Arc<dyn Store>,
    location: Location,
    meter: Option<Arc<Meter>>,
}

impl Storage {
    /// Creates a storage without connecting to anything. If `credentials` is given, it is called
    /// for settings that override `properties`.
    pub fn new(
        properties: HashMap<String, String>,
        relocation: Option<Relocation>,
        credentials: Option<Credentials>,
    ) -> Self {
        Self::signed_by(None, properties, relocation, credentials)
    }

    /// Like [`Self::new`]. Requests to S3 for which there are no keys are signed by `signer`.
    pub fn signed_by(
        signer: Option<Signer>,
        properties: HashMap<String, String>,
        relocation: Option<Relocation>,
        credentials: Option<Credentials>,
    ) -> Self {
        Self {
            local: Arc::new(local::Disk::default()),
            remote: Arc::new(remote::Stores::new(properties, credentials, signer)),
            relocation: relocation.map(Arc::new),
            bounds: None,
            meter: None,
        }
    }

    /// Returns a storage with the same connections that reaches nothing outside these folders.
    pub fn within(&self, folders: &[String]) -> Self {
        Self {
            local: self.local.clone(),
            remote: self.remote.clone(),
            relocation: self.relocation.clone(),
            bounds: Some(Bounds::new(folders.iter().filter_map(|at| self.locate(at).ok()))),
            meter: self.meter.clone(),
        }
    }

    /// Returns a storage with the same connections and caches that counts what is read through it.
    pub fn metered(&self) -> Self {
        Self { meter: Some(Arc::default()), ..self.clone() }
    }

    /// Starts to time a stage, if this storage has a meter.
    pub fn span(&self, stage: Stage) -> Option<Span<'_>> {
        Some(self.meter.as_deref()?.span(stage, self.relocation.as_deref()))
    }

    /// Returns what manifest lists, delete files and all other files have cost since the last call.
    pub fn take_costs(&self) -> Result<[Cost; 3]> {
        self.meter.as_deref().map_or(Ok(Default::default()), Meter::take)
    }

    /// Returns the row groups and pages that have been skipped, if this storage has a meter.
    pub fn skipping(&self) -> Skipping {
        self.meter.as_deref().map(Meter::skipping).unwrap_or_default()
    }

    /// Whether the storage's bounds, if it has any, include this location.
    pub fn reaches(&self, location: &str) -> bool {
        self.locate(location).is_ok_and(|location| self.is_in_bounds(&location))
    }

    fn is_in_bounds(&self, location: &Location) -> bool {
        self.bounds.as_ref().is_none_or(|bounds| bounds.allow(location))
    }

    fn locate(&self, location: &str) -> Result<Location> {
        match &self.relocation {
            Some(relocation) => relocation.apply(location),
            None => Ok(Location::parse(location)),
        }
    }

    /// Relocates a location and finds its store. The file is not opened.
    pub fn file(&self, location: &str) -> Result<File> {
        let location = self.locate(location)?;
        if !self.is_in_bounds(&location) {
            return Err(Error::invalid(format!("{location} lies outside the table's folders")));
        }
        let store =
            if location.is_local() { self.local.clone() } else { self.remote.get(&location)? };
        Ok(File { store, location, meter: self.meter.clone() })
    }

    /// Whether reading this location, once it is relocated, needs the network.
    pub fn is_remote(&self, location: &str) -> bool {
        self.locate(location).is_ok_and(|location| !location.is_local())
    }

    /// Writes a whole file. A local file is durable only after [`Self::sync`].
    pub fn write(&self, location: &str, data: Bytes) -> Result<()> {
        let mut sink = self.file(location)?.create()?;
        sink.write(data)?;
        sink.finish()
    }

    /// Flushes local files and their folders to the disk. Remote files are durable once written.
    pub fn sync(&self, locations: &[impl AsRef<str>]) -> Result<()> {
        let located = locations.iter().map(|location| self.locate(location.as_ref()));
        let mut files = located.collect::<Result<Vec<_>>>()?;
        files.retain(Location::is_local);
        if files.is_empty() {
            return Ok(());
        }
        logged(
            "sync",
            Name::store(&files[0]),
            |()| Amount::Files(files.len()),
            || self.local.sync(&files),
        )
    }

    /// Returns the file at a location, or fails if the settings forbid deleting it.
    fn deletable(&self, location: &str) -> Result<File> {
        let file = self.file(location)?;
        file.store.check_deletes().map_err(|error| error.during("delete", &file.location))?;
        Ok(file)
    }

    /// Returns the locations that the settings forbid deleting, with the reasons. One that cannot
    /// be reached at all is not among them.
    pub fn undeletable(&self, locations: &[String]) -> Result<Vec<(String, Error)>> {
        let refusal = |location: &String| match self.file(location) {
            Ok(file) => Some(Ok((location.clone(), file.store.check_deletes().err()?))),
            Err(error) => error.is(ErrorKind::Interrupted).then_some(Err(error)),
        };
        locations.iter().filter_map(refusal).collect()
    }

    /// Deletes as many of the files as possible. Returns the locations that failed, with the
    /// errors.
    pub fn delete(&self, locations: &[String]) -> Result<Vec<(String, Error)>> {
        let files: Vec<_> = locations.iter().map(|location| self.deletable(location)).collect();
        let deleted = delete_in_bulk(&files)?;
        // Delete the rest one by one. That works on every store, and tells why a file remains.
        let left = locations.iter().zip(&files).zip(deleted).filter(|(_, deleted)| !deleted);
        let left: Vec<_> = left.map(|(file, _)| file).collect();
        let progress = runtime::Progress::start("Deleting files", left.len());
        let outcomes = runtime::map_blocking(&left, |(location, file)| {
            let deleted = progress.finished((*file).clone().and_then(|file| file.delete()));
            Ok(deleted.err().map(|error| ((*location).clone(), error)))
        })?;
        Ok(outcomes.into_iter().flatten().collect())
    }

    /// Lists the files in a folder, sorted by location. Each location starts with `folder` as it
    /// was given, even if that was relocated.
    pub fn list(&self, folder: &str, recursive: bool) -> Result<Vec<Listed>> {
        let File { store, location, .. } = self.file(folder)?;
        let mut files = logged(
            "list",
            Name::store(&location),
            |files: &Vec<_>| Amount::Files(files.len()),
            || store.list(&location, recursive),
        )?;
        for file in &mut files {
            file.location = format!("{}/{}", folder.trim_end_matches('/'), file.location);
        }
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// Lists the files directly in a folder and its subfolders, in any order and by their names.
    pub fn list_level(&self, folder: &str) -> Result<(Vec<Listed>, Vec<String>)> {
        let File { store, location, .. } = self.file(folder)?;
        let amount = |(files, _): &(Vec<_>, _)| Amount::Files(files.len());
        logged("list", Name::store(&location), amount, || store.list_level(&location))
    }
}

/// Deletes in bulk where the store supports it. Returns, for each file, whether it was deleted.
fn delete_in_bulk(files: &[Result<File>]) -> Result<Vec<bool>> {
    let mut by_store: HashMap<*const (), Vec<(usize, &File)>> = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        if let Ok(file) = file {
            by_store.entry(Arc::as_ptr(&file.store).cast()).or_default().push((index, file));
        }
    }
    let batches: Vec<_> = (by_store.values())
        .flat_map(|files| files.chunks(files[0].1.store.bulk_delete_size()))
        .filter(|batch| batch.len() >= MIN_BULK_DELETE)
        .collect();
    let progress = runtime::Progress::start("Deleting files", batches.len());
    let outcomes = runtime::map_blocking(&batches, |batch| {
        let locations: Vec<_> = batch.iter().map(|(_, file)| &file.location).collect();
        let (store, name) = (&batch[0].1.store, Name::store(locations[0]));
        let count = |deleted: &[bool]| deleted.iter().filter(|is_gone| **is_gone).count();
        let request = || runtime::guard(|| store.delete_in_bulk(&locations));
        let deleted =
            match logged("bulk delete", name, |d: &Vec<_>| Amount::Files(count(d)), request) {
                Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
                outcome => outcome.unwrap_or_default(),
            };
        let (asked, left) = (batch.len(), batch.len() - count(&deleted));
        if left > 0 {
            log::warn!(
                "a bulk delete in {name} left {left} of {asked} files; retrying them one by one"
            );
        }
        Ok(progress.finished(deleted))
    })?;
    let mut deleted = vec![false; files.len()];
    for (batch, outcome) in batches.iter().zip(outcomes) {
        batch.iter().zip(outcome).for_each(|((index, _), is_gone)| deleted[*index] = is_gone);
    }
    Ok(deleted)
}

impl File {
    /// Whether reading the file needs the network.
    pub fn is_remote(&self) -> bool {
        !self.location.is_local()
    }

    /// Counts row groups and pages of the file, if its storage has a meter.
    pub fn count_skipping(&self, counts: Skipping) {
        self.meter.iter().for_each(|meter| meter.add_skipping(counts));
    }

    /// Returns the key under which the file's contents can be cached. It sends no request.
    pub fn identity(&self) -> Result<Identity> {
        let stamp = self.store.stamp(&self.location)?;
        Ok(Identity { scope: self.store.scope(), location: self.location.clone(), stamp })
    }

    /// Whether the file exists. A folder does not count.
    pub fn exists(&self) -> Result<bool> {
        self.logged(
            "look for",
            |found| Amount::Files(usize::from(*found)),
            || self.store.exists(&self.location),
        )
    }

    /// Reads the whole file.
    pub fn read(&self) -> Result<Bytes> {
        self.logged(
            "read",
            |data: &Bytes| Amount::Bytes(data.len()),
            || self.store.read(&self.location),
        )
    }

    /// Returns the last `length` bytes, or all of a shorter file, and the file's true size.
    /// `size_hint` is the size that the caller expects.
    pub fn read_tail(&self, length: u64, size_hint: u64) -> Result<(Bytes, u64)> {
        let amount = |(tail, _): &(Bytes, u64)| Amount::Bytes(tail.len());
        self.logged("read the end of", amount, || {
            self.store.read_tail(&self.location, length, size_hint)
        })
    }

    /// Reads exactly these byte ranges. If one passes the end, the file is reported as damaged.
    pub fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let amount = |parts: &Vec<Bytes>| Amount::Bytes(parts.iter().map(Bytes::len).sum());
        let parts = self
            .logged("read ranges of", amount, || self.store.read_ranges(&self.location, ranges))?;
        match ranges.iter().zip(&parts).find(|(r, part)| r.start + part.len() as u64 != r.end) {
            Some((range, _)) => Err(Error::corrupt(format!("it ends before byte {}", range.end))),
            None => Ok(parts),
        }
    }

    /// Reads as much of a range as the file has, and describes the version of the file that it was
    /// read from. An empty range only describes the file.
    pub fn read_part(&self, range: Range<u64>) -> Result<(Bytes, Listed)> {
        let amount = |(data, _): &(Bytes, Listed)| Amount::Bytes(data.len());
        self.logged("read a part of", amount, || self.store.read_part(&self.location, range))
    }

    /// Starts writing the file, replacing any that is there.
    pub fn create(&self) -> Result<Box<dyn Sink>> {
        LoggedSink::around(&self.location, || self.store.create(&self.location))
    }

    fn delete(&self) -> Result<()> {
        self.logged("delete", |()| Amount::Files(1), || self.store.delete(&self.location))
    }

    fn logged<T>(
        &self,
        action: &str,
        amount: impl Fn(&T) -> Amount,
        request: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        logged(action, Name::file(&self.location), &amount, || match &self.meter {
            Some(meter) => meter.count(&self.location, &amount, request),
            None => request(),
        })
    }
}

/// A storage without properties, which is enough for the local disk.
impl Default for Storage {
    fn default() -> Self {
        Self::new(HashMap::new(), None, None)
    }
}
