//! The interface that the local disk and each remote store implement.

use std::ops::Range;

use bytes::Bytes;

use super::Location;
use crate::Result;

/// A file system or a bucket. Calls block, paths are taken literally, and errors name the location.
pub trait Store: Send + Sync {
    /// A hash of the endpoint and credentials. Stores with different scopes may see different files
    /// under the same location.
    fn scope(&self) -> u64;
    /// Returns the file's size and modification time in nanoseconds, if they can be read without a
    /// network request. They reveal that a file was replaced.
    fn stamp(&self, _file: &Location) -> Result<Option<(u64, u128)>> {
        Ok(None)
    }
    /// Whether a file is at this location. A folder does not count.
    fn exists(&self, file: &Location) -> Result<bool>;
    /// Reads a whole file.
    fn read(&self, file: &Location) -> Result<Bytes>;
    /// Returns up to `length` bytes from the end of a file, and the file's true size. `size_hint`
    /// is the expected size, which saves a request on stores that cannot count from the end.
    fn read_tail(&self, file: &Location, length: u64, size_hint: u64) -> Result<(Bytes, u64)>;
    /// Reads each of the byte ranges. One that passes the end of the file comes back short, or
    /// fails.
    fn read_ranges(&self, file: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;
    /// Reads as much of a range as the file has, and describes the version of the file that it was
    /// read from. An empty range only describes the file.
    fn read_part(&self, file: &Location, range: Range<u64>) -> Result<(Bytes, Listed)>;
    /// Starts writing a file, replacing any file at that location.
    fn create(&self, file: &Location) -> Result<Box<dyn Sink>>;
    /// Makes finished files survive a power cut.
    fn sync(&self, _files: &[Location]) -> Result<()> {
        Ok(())
    }
    /// Fails if the settings forbid deleting files.
    fn check_deletes(&self) -> Result<()> {
        Ok(())
    }
    /// Deletes a file. It is not an error if the file does not exist.
    fn delete(&self, file: &Location) -> Result<()>;
    /// How many files one request can delete.
    fn bulk_delete_size(&self) -> usize {
        1
    }
    /// Deletes files with one request. Returns, for each file, whether it is known to be deleted.
    fn delete_in_bulk(&self, files: &[&Location]) -> Result<Vec<bool>> {
        Ok(vec![false; files.len()])
    }
    /// Lists the files in a folder, with locations relative to it. A missing folder is empty.
    fn list(&self, folder: &Location, recursive: bool) -> Result<Vec<Listed>>;
    /// Lists the files directly in a folder as [`Self::list`] does, and the names of its subfolders.
    fn list_level(&self, folder: &Location) -> Result<(Vec<Listed>, Vec<String>)>;
}

/// A file being written. If it is dropped before it is finished, the caller must delete the file.
pub trait Sink: Send {
    /// Appends bytes to the file.
    fn write(&mut self, data: Bytes) -> Result<()>;
    /// Completes the file. An object store shows the file only after this call.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// A file that a listing found.
#[derive(Clone, Debug)]
pub struct Listed {
    /// Relative to the folder in [`Store::list`], and complete in [`Storage::list`](super::Storage::list).
    pub location: String,
    /// The size in bytes.
    pub size: u64,
    /// When the file was last modified, in milliseconds since 1970.
    pub modified_ms: i64,
    /// The store's own name for this version of the file, if it has one: the ETag, without quotes.
    pub tag: Option<String>,
}
