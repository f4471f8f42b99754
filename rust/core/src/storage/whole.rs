//! Writes and copies files so that each appears whole or not at all, also on the local disk.

use std::fs::{self, OpenOptions};
use std::io;

use super::{File, Location, Storage};
use crate::{Error, Result, runtime};

/// How much of a file is copied at a time, and so how soon Ctrl-C is noticed.
const PIECE: u64 = 8 << 20;
/// Up to this many files are synced one by one, so as not to wait for other programs' writes.
#[cfg(target_os = "linux")]
const MAX_SINGLE_SYNCS: usize = 64;

impl Storage {
    /// Calls `write` with the location at which to write the file that belongs at `location`.
    ///
    /// On the local disk, that is a temporary name, and the file is synced before it is renamed.
    /// The new name is durable after [`Self::sync_many`].
    pub fn write_whole<T>(
        &self,
        location: &str,
        write: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        self.write_and_rename(location, true, write)
    }

    fn write_and_rename<T>(
        &self,
        location: &str,
        is_synced: bool,
        write: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let target = self.file(location)?;
        if target.is_remote() {
            return write(location);
        }
        let folder = location.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let temporary = format!("{folder}/{}.partial", uuid::Uuid::new_v4());
        let partial = self.file(&temporary)?;
        let publish = || {
            if is_synced {
                OpenOptions::new().append(true).open(&partial.location.path)?.sync_all()?;
            }
            fs::rename(&partial.location.path, &target.location.path)
        };
        let failed = |why| Error::storage(why).during("write", &target.location);
        let outcome = write(&temporary).and_then(|made| publish().map(|()| made).map_err(failed));
        outcome.inspect_err(|_| drop(partial.delete()))
    }

    /// Copies a file of any storage to `location`, and returns its size. `size_hint` is the size
    /// that the caller expects.
    ///
    /// A local copy is durable only after [`Self::sync_many`]. A power cut before that can leave it
    /// short, so its size must be checked before it is reused.
    pub fn copy(&self, source: &File, size_hint: u64, location: &str) -> Result<u64> {
        self.write_and_rename(location, false, |at| {
            let target = self.file(at)?;
            if source.is_remote() || target.is_remote() {
                return copy_through_memory(source, size_hint, &target);
            }
            let size = source.size(size_hint)?;
            target.create()?.finish()?;
            copy_on_disk(&source.location, size, &target.location).map(|()| size)
        })
    }

    /// Like [`Self::sync`]. For many local files on Linux, it flushes each of their file systems
    /// once, which takes a fraction of the time.
    pub fn sync_many(&self, locations: &[String]) -> Result<()> {
        #[cfg(target_os = "linux")]
        if locations.len() > MAX_SINGLE_SYNCS {
            use std::os::unix::fs::MetadataExt;

            let mut devices = std::collections::HashSet::new();
            for location in locations {
                let file = self.locate(location)?;
                let mut flush = || -> io::Result<()> {
                    if file.is_local() && devices.insert(fs::metadata(&file.path)?.dev()) {
                        rustix::fs::syncfs(fs::File::open(&file.path)?)?;
                    }
                    Ok(())
                };
                flush().map_err(|why| Error::storage(why).during("sync", &file))?;
            }
            return Ok(());
        }
        self.sync(locations)
    }
}

impl File {
    /// Returns the file's true size. `size_hint` is the size that the caller expects.
    pub fn size(&self, size_hint: u64) -> Result<u64> {
        self.read_tail(1, size_hint).map(|(_, size)| size)
    }
}

fn copy_through_memory(source: &File, size_hint: u64, target: &File) -> Result<u64> {
    let (tail, size) = source.read_tail(PIECE, size_hint)?;
    let (mut sink, end) = (target.create()?, size - tail.len() as u64);
    for start in (0..end).step_by(PIECE as usize) {
        runtime::poll()?;
        let range = start..end.min(start + PIECE);
        source.read_ranges(&[range])?.into_iter().try_for_each(|piece| sink.write(piece))?;
    }
    sink.write(tail)?;
    sink.finish().map(|()| size)
}

/// Between two files, `io::copy` has the kernel copy the bytes, or share them if it can.
fn copy_on_disk(source: &Location, size: u64, target: &Location) -> Result<()> {
    let failed = |why: io::Error| match why.kind() {
        io::ErrorKind::NotFound => Error::not_found("it does not exist").during("copy", source),
        _ => Error::storage(why).during("copy", source),
    };
    let from = fs::File::open(&source.path).map_err(failed)?;
    let mut to = OpenOptions::new().write(true).open(&target.path).map_err(failed)?;
    let mut left = size;
    while left > 0 {
        runtime::poll()?;
        match io::copy(&mut io::Read::take(&from, left.min(PIECE)), &mut to).map_err(failed)? {
            0 => return Err(failed(io::ErrorKind::UnexpectedEof.into())),
            copied => left -= copied,
        }
        // This advice makes Linux start writing to the disk, so that the final sync has little left.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&to, 0, None, rustix::fs::Advice::DontNeed);
    }
    Ok(())
}
