//! The store for the local file system.
//!
//! It uses blocking calls directly, because a hop to an async runtime would cost more than most of
//! these calls take.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;

use super::{Listed, Location, Sink, Store};
use crate::runtime::{self, PerProcess, lock};
use crate::{Error, Result};

/// The local file system, as a [`Store`].
#[derive(Default)]
pub struct Disk {
    /// Folders in which a subfolder was created since they were last synced.
    unsynced: PerProcess<Mutex<HashSet<PathBuf>>>,
}

fn failed(action: &str, path: impl AsRef<Path>, error: io::Error) -> Error {
    let path = path.as_ref().display();
    match error.kind() {
        ErrorKind::NotFound => Error::not_found("it does not exist").during(action, path),
        _ => Error::storage(error).during(action, path),
    }
}

/// Opens a regular file, and calls `read` with the open file and its size.
fn reading<T>(file: &Location, read: impl FnOnce(&File, u64) -> io::Result<T>) -> Result<T> {
    let outcome = File::open(&file.path).and_then(|opened| match opened.metadata()? {
        metadata if metadata.is_file() => read(&opened, metadata.len()),
        _ => Err(io::Error::other("it is not a file")),
    });
    outcome.map_err(|error| failed("read", &file.path, error))
}

fn read_range(mut file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let length = range.end.saturating_sub(range.start);
    let mut data = Vec::new();
    data.try_reserve_exact(length as usize)?;
    file.seek(SeekFrom::Start(range.start))?;
    file.take(length).read_to_end(&mut data)?;
    Ok(data.into())
}

fn modified(metadata: &fs::Metadata) -> Duration {
    metadata.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default()
}

fn described(location: String, metadata: &fs::Metadata) -> Listed {
    let modified_ms = modified(metadata).as_millis() as i64;
    Listed { location, size: metadata.len(), modified_ms, tag: None }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Store for Disk {
    fn scope(&self) -> u64 {
        0
    }

    fn stamp(&self, file: &Location) -> Result<Option<(u64, u128)>> {
        let metadata =
            fs::metadata(&file.path).map_err(|error| failed("read", &file.path, error))?;
        Ok(Some((metadata.len(), modified(&metadata).as_nanos())))
    }

    fn exists(&self, file: &Location) -> Result<bool> {
        match fs::metadata(&file.path) {
            Ok(metadata) => Ok(metadata.is_file()),
            Err(error) if is_absent(&error) => Ok(false),
            Err(error) => Err(failed("look for", &file.path, error)),
        }
    }

    fn read(&self, file: &Location) -> Result<Bytes> {
        reading(file, |opened, size| read_range(opened, 0..size))
    }

    fn read_tail(&self, file: &Location, length: u64, _size_hint: u64) -> Result<(Bytes, u64)> {
        reading(file, |opened, size| {
            Ok((read_range(opened, size.saturating_sub(length)..size)?, size))
        })
    }

    fn read_ranges(&self, file: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        reading(file, |opened, size| {
            ranges.iter().map(|r| read_range(opened, r.start.min(size)..r.end.min(size))).collect()
        })
    }

    fn read_part(&self, file: &Location, range: Range<u64>) -> Result<(Bytes, Listed)> {
        reading(file, |opened, size| {
            let data = read_range(opened, range.start.min(size)..range.end.min(size))?;
            Ok((data, described(file.to_string(), &opened.metadata()?)))
        })
    }

    fn create(&self, file: &Location) -> Result<Box<dyn Sink>> {
        let path = PathBuf::from(&file.path);
        let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists());
        let changed: Vec<PathBuf> = missing.filter_map(Path::parent).map(Path::to_owned).collect();
        if let Some(folder) = path.parent().filter(|_| !changed.is_empty()) {
            lock(&*self.unsynced.get(|| Ok(Mutex::default()))?).extend(changed);
            fs::create_dir_all(folder).map_err(|error| failed("create", folder, error))?;
        }
        let created = match (File::create(&path), path.parent()) {
            // An erasure removes empty partition folders, and may have just removed this one.
            (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
                let ancestors = folder.ancestors().skip(1).map(Path::to_owned);
                lock(&*self.unsynced.get(|| Ok(Mutex::default()))?).extend(ancestors);
                fs::create_dir_all(folder).and_then(|()| File::create(&path))
            }
            (created, _) => created,
        };
        created.map_err(|error| failed("create", &path, error))?;
        Ok(Box::new(Appender(path)))
    }

    fn sync(&self, files: &[Location]) -> Result<()> {
        let unsynced = self.unsynced.get(|| Ok(Mutex::default()))?;
        let mut paths: HashSet<&Path> = HashSet::new();
        for file in files {
            let mut steps = Path::new(&file.path).ancestors();
            paths.extend(steps.by_ref().take(2));
            paths.extend(steps.filter(|folder| lock(&unsynced).contains(*folder)));
        }
        let paths: Vec<&Path> = paths.into_iter().filter(|p| !p.as_os_str().is_empty()).collect();
        lock(&unsynced).retain(|folder| !paths.contains(&folder.as_path()));
        // Syncs that wait at the same time share one flush of the file system's journal.
        runtime::map_blocking(&paths, |path| sync(path).map_err(|e| failed("sync", path, e)))?;
        Ok(())
    }

    fn delete(&self, file: &Location) -> Result<()> {
        match fs::remove_file(&file.path) {
            Err(error) if !is_absent(&error) => Err(failed("delete", &file.path, error)),
            _ => Ok(()),
        }
    }

    fn list(&self, folder: &Location, recursive: bool) -> Result<Vec<Listed>> {
        let mut found = Vec::new();
        let mut pending = vec![String::new()];
        while let Some(prefix) = pending.pop() {
            runtime::poll()?;
            let path = Path::new(&folder.path).join(&prefix);
            match list_one(&path, &prefix, &mut found) {
                Ok(folders) if recursive => pending.extend(folders),
                Err(error) if !is_absent(&error) => return Err(failed("list", path, error)),
                _ => {}
            }
        }
        Ok(found)
    }

    fn list_level(&self, folder: &Location) -> Result<(Vec<Listed>, Vec<String>)> {
        let mut files = Vec::new();
        match list_one(Path::new(&folder.path), "", &mut files) {
            Ok(folders) => {
                Ok((files, folders.iter().map(|name| name.trim_end_matches('/').into()).collect()))
            }
            Err(error) if is_absent(&error) => Ok(Default::default()),
            Err(error) => Err(failed("list", &folder.path, error)),
        }
    }
}

fn sync(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return OpenOptions::new().append(true).open(path)?.sync_all();
    }
    // Windows and some network file systems cannot sync a folder.
    match File::open(path).and_then(|folder| folder.sync_all()) {
        Err(_) if cfg!(windows) => Ok(()),
        Err(e) if matches!(e.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}

/// Adds a folder's files to `found` and returns its subfolders. Links to folders are not followed.
fn list_one(path: &Path, prefix: &str, found: &mut Vec<Listed>) -> io::Result<Vec<String>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let location = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            folders.push(location + "/");
            continue;
        }
        match fs::metadata(entry.path()) {
            Ok(metadata) if metadata.is_file() => {
                found.push(described(location, &metadata));
            }
            Err(error) if !is_absent(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(folders)
}

/// A local file being written. It reopens the file for each write, so that a write to thousands of
/// partitions does not run out of file descriptors.
struct Appender(PathBuf);

impl Sink for Appender {
    fn write(&mut self, data: Bytes) -> Result<()> {
        let opened = OpenOptions::new().append(true).open(&self.0);
        opened.and_then(|mut file| file.write_all(&data)).map_err(|e| failed("write", &self.0, e))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
