//! Finds the delete files that apply to a data file.

use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use ahash::HashMap;

use super::position::PATH_ID;
use crate::datafile::{Content, DataFile, Format};
use crate::manifest::Tracked;
use crate::table::Table;
use crate::types::{Datum, Type};
use crate::{Error, Result};

/// A delete file, as a reference to its entry in a decoded manifest.
///
/// The manifest must have been loaded with the statistics that [`DeleteFile::STATISTICS`] names.
#[derive(Clone, Debug)]
pub struct DeleteFile {
    /// The part of the manifest that holds the entry.
    pub segment: Arc<Tracked>,
    /// The index of the entry in `segment`.
    pub row: usize,
}

impl DeleteFile {
    /// The statistics that [`Self::target`] needs: the bounds of the `file_path` column.
    pub const STATISTICS: &[(i32, Type)] = &[(PATH_ID, Type::String)];

    /// Copies the file's description out of the manifest.
    pub fn file(&self) -> DataFile {
        self.segment.file(self.row)
    }

    /// The data sequence number, which decides the data files that the deletes apply to.
    pub fn sequence_number(&self) -> i64 {
        self.segment.sequence_number(self.row)
    }

    /// Whether it deletes rows by key, and not by position.
    pub fn is_equality(&self) -> bool {
        self.segment.entries().content[self.row] == Content::EqualityDeletes
    }

    /// Whether it is a deletion vector in a Puffin file.
    pub fn is_vector(&self) -> bool {
        self.segment.entries().format[self.row] == Format::Puffin
    }

    /// Returns the same identity as [`DataFile::key`], without copying the entry.
    pub fn key(&self) -> (&str, Option<i64>) {
        let details = self.segment.entries().details(self.row);
        (self.segment.path(self.row), details.and_then(|details| details.content_offset))
    }

    /// Returns the path of the data file whose positions it deletes, if it is known to be just one.
    pub fn target(&self) -> Option<&[u8]> {
        if self.is_equality() {
            return None;
        }
        let details = self.segment.entries().details(self.row);
        if let Some(path) = details.and_then(|details| details.referenced_data_file.as_ref()) {
            return Some(path.as_bytes());
        }
        let paths = self.segment.stats(PATH_ID, &Type::String)?.each.get(self.row);
        // Bounds may be truncated. Equal bounds that lack a file extension may be only a prefix
        // that many paths share.
        let is_whole = |path: &[u8]| {
            [".parquet", ".avro", ".orc"].iter().any(|suffix| path.ends_with(suffix.as_bytes()))
        };
        match paths.lower {
            Some(Datum::Bytes(path)) if paths.lower == paths.upper && is_whole(path) => Some(path),
            _ => None,
        }
    }
}

/// The highest data sequence number that a delete file applies to, and the file's index.
type Candidate = (i64, u32);

/// A snapshot's delete files, grouped by scope: one data file, one partition or the whole table.
#[derive(Default)]
pub struct DeleteIndex<'a> {
    files: &'a [DeleteFile],
    vectors: HashMap<&'a [u8], Candidate>,
    by_path: HashMap<&'a [u8], Vec<Candidate>>,
    by_partition: HashMap<Vec<u8>, Vec<Candidate>>,
    global: Vec<Candidate>,
}

impl<'a> DeleteIndex<'a> {
    /// Indexes the files. It fails if a deletion vector names no data file, or if two name the
    /// same.
    pub fn new(table: &Table, files: &'a [DeleteFile]) -> Result<Self> {
        let (mut index, mut key) = (Self { files, ..Self::default() }, Vec::new());
        for (file_index, file) in (0..).zip(files) {
            // Equality deletes do not apply to rows that were added in the same commit.
            let candidate =
                (file.sequence_number().saturating_sub(file.is_equality().into()), file_index);
            let listed = &file.segment.listed;
            match file.target() {
                Some(path) if file.is_vector() => match index.vectors.entry(path) {
                    Slot::Vacant(slot) => drop(slot.insert(candidate)),
                    Slot::Occupied(_) => {
                        let why =
                            format!("{} has two deletion vectors", String::from_utf8_lossy(path));
                        return Err(Error::corrupt(why).in_file(&listed.path));
                    }
                },
                Some(path) => index.by_path.entry(path).or_default().push(candidate),
                None if file.is_vector() => {
                    return Err(Error::corrupt("a deletion vector names no data file")
                        .in_file(&listed.path));
                }
                None if file.is_equality() && table.spec(listed.spec_id)?.is_unpartitioned() => {
                    index.global.push(candidate);
                }
                None => {
                    file.segment.partition_key(file.row, &mut key);
                    match index.by_partition.get_mut(&key) {
                        Some(candidates) => candidates.push(candidate),
                        None => drop(index.by_partition.insert(key.clone(), vec![candidate])),
                    }
                }
            }
        }
        let lists = index.by_path.values_mut().chain(index.by_partition.values_mut());
        lists.chain([&mut index.global]).for_each(|candidates| candidates.sort_unstable());
        Ok(index)
    }

    /// Appends to `found` the indices of the delete files that apply to the data file at `row` of
    /// `data`. `key` is scratch space, which the caller reuses to avoid allocations.
    pub fn find(&self, data: &Tracked, row: usize, key: &mut Vec<u8>, found: &mut Vec<u32>) {
        let (path, sequence) = (data.path(row).as_bytes(), data.sequence_number(row));
        let vector = self.vectors.get(path).filter(|(highest, _)| *highest >= sequence);
        let in_partition = match self.by_partition.is_empty() {
            true => None,
            false => {
                data.partition_key(row, key);
                self.by_partition.get(key)
            }
        };
        found.extend(vector.map(|(_, file_index)| file_index));
        for candidates in
            [self.by_path.get(path), in_partition, Some(&self.global)].into_iter().flatten()
        {
            let new_enough =
                &candidates[candidates.partition_point(|(highest, _)| *highest < sequence)..];
            // A deletion vector replaces all position delete files for its data file.
            let applies = |file_index: &u32| {
                vector.is_none() || self.files[*file_index as usize].is_equality()
            };
            found.extend(new_enough.iter().map(|(_, file_index)| *file_index).filter(applies));
        }
    }
}
