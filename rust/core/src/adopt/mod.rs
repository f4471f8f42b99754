//! Turns Parquet and ORC files that other programs wrote into data files of a table, without
//! rewriting them.
//!
//! [`Lake::new`] finds the files and their Hive-style folders (`listing`), and reads their footers
//! (`footer`). From those the caller chooses a schema. [`Lake::adopt`] then builds a manifest entry
//! for each file (`describe`): it checks the file against the table (`foreign_file`) and determines
//! its partition (`partition`).
//!
//! The files of a Delta or Hudi table come from its log instead, through [`Lake::of_files`].
//! [`catch_up`] compares such a source with the table that was made from it.

mod catch_up;
mod describe;
mod footer;
mod foreign_file;
mod listing;
mod partition;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::Schema;

pub use self::catch_up::{SourceVector, VectorBlob, catch_up};
use self::describe::Describer;
use self::footer::Footer;
use self::listing::{Folder, ListedFile, Listing};
use crate::datafile::DataFile;
use crate::storage::{Location, Storage};
use crate::table::Table;
use crate::{Result, runtime};

/// The most bytes of footers to keep in memory. Further footers are read again when they are
/// needed.
const KEPT_BYTES: usize = 256 << 20;
const FILES_PER_STEP: usize = 1024;

/// A callback that receives the name of a stage, the number of files done, and the total.
pub type Progress<'a> = &'a (dyn Fn(&str, usize, usize) -> Result<()> + Sync);

/// The columns and folder names that a group of files has in common.
pub struct FileLayout {
    /// The location of the first file with this layout.
    pub first_file: String,
    /// The columns of the files.
    pub schema: Schema,
    /// The names in the files' `name=value` folders, from the outermost to the innermost.
    pub folders: Vec<String>,
}

/// A set of Parquet or ORC files whose footers have been read.
pub struct Lake {
    files: Vec<(ListedFile, Option<Footer>)>,
    /// The distinct layouts of the files.
    pub layouts: Vec<FileLayout>,
    /// The files that were left out because their names suggest another format. Hidden files are
    /// not included.
    pub skipped: Vec<String>,
}

impl Lake {
    /// Finds the data files at `locations`, each of which is a file or a folder, and reads their
    /// footers.
    pub fn new(storage: &Storage, locations: &[String], progress: Progress) -> Result<Self> {
        Self::read(storage, listing::list(storage, locations)?, progress)
    }

    /// Reads the footers of exactly these files. Each has a value, as text, for each of the
    /// partition `columns`. Those take the place of its folders.
    pub fn of_files(
        storage: &Storage,
        columns: &[String],
        files: Vec<(String, Vec<Option<String>>)>,
        progress: Progress,
    ) -> Result<Self> {
        let folder = |(name, value): (&String, _)| Folder {
            name: name.clone(),
            value,
            inside: true,
            is_logged: true,
        };
        let listed = |(location, values)| ListedFile {
            location,
            folders: columns.iter().zip(values).map(folder).collect(),
        };
        let files = files.into_iter().map(listed).collect();
        Self::read(storage, Listing { files, ..Listing::default() }, progress)
    }

    fn read(storage: &Storage, listing: Listing, progress: Progress) -> Result<Self> {
        let remote = listing.files.iter().any(|file| storage.is_remote(&file.location));
        let kept = AtomicUsize::new(0);
        let look = |file: &ListedFile| {
            let footer = Footer::read(storage, &file.location)?;
            let (schema, bytes) = (footer.schema(), footer.metadata.memory_size());
            Ok((schema, (kept.fetch_add(bytes, Relaxed) < KEPT_BYTES).then_some(footer)))
        };
        let (mut footers, mut layouts, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for step in listing.files.chunks(FILES_PER_STEP) {
            progress("Reading footers", footers.len(), listing.files.len())?;
            for (file, (schema, footer)) in step.iter().zip(runtime::map_io(remote, step, look)?) {
                let folders: Vec<String> = file.folders.iter().map(|f| f.name.clone()).collect();
                if seen.insert((schema.fields().clone(), folders.clone())) {
                    layouts.push(FileLayout { first_file: file.location.clone(), schema, folders });
                }
                footers.push(footer);
            }
        }
        let files = listing.files.into_iter().zip(footers).collect();
        Ok(Self { files, layouts, skipped: listing.skipped })
    }

    /// Returns the names of the lake's partition folders, from the outermost to the innermost, each
    /// with its distinct values.
    pub fn folders(&self) -> Vec<(&str, BTreeSet<Option<&str>>)> {
        let mut all: Vec<(&str, BTreeSet<Option<&str>>)> = Vec::new();
        for folder in self.files.iter().flat_map(|(file, _)| &file.folders).filter(|f| f.inside) {
            let value = folder.value.as_deref();
            match all.iter_mut().find(|(name, _)| *name == folder.name) {
                Some((_, values)) => drop(values.insert(value)),
                None => all.push((&folder.name, BTreeSet::from([value]))),
            }
        }
        all
    }

    /// Returns the first file of the lake that is among `files`, however its location is spelled
    /// there.
    pub fn first_in(&self, files: &[DataFile]) -> Option<&str> {
        let present: HashSet<Location> = files.iter().map(|f| Location::parse(&f.path)).collect();
        let mut locations = self.files.iter().map(|(file, _)| file.location.as_str());
        locations.find(|location| present.contains(&Location::parse(location)))
    }

    /// Describes the files as data files in the table's default spec. Files without rows are left
    /// out.
    ///
    /// The table's name mapping must cover their columns. `folder_ids` maps each folder name to the
    /// field id of its column.
    pub fn adopt(
        &self,
        table: &Table,
        folder_ids: &HashMap<String, i32>,
        progress: Progress,
    ) -> Result<Vec<DataFile>> {
        let describer = Describer::new(table, folder_ids)?;
        let describe = |(file, kept): &(ListedFile, Option<Footer>)| match kept {
            Some(footer) => describer.describe(file, footer),
            None => describer.describe(file, &Footer::read(&table.storage, &file.location)?),
        };
        let mut adopted = Vec::with_capacity(self.files.len());
        for (done, step) in self.files.chunks(FILES_PER_STEP).enumerate() {
            progress("Gathering statistics", done * FILES_PER_STEP, self.files.len())?;
            let remote = step.iter().any(|(file, _)| table.storage.is_remote(&file.location));
            adopted.extend(runtime::map_io(remote, step, describe)?.into_iter().flatten());
        }
        Ok(adopted)
    }
}
