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

/// An entry of a delete manifest that was loaded with the statistics of [`DeleteFile::STATISTICS`].
#[derive(Clone, Debug)]
pub struct DeleteFile {
    pub segment: Arc<Tracked>,
    pub row: usize,
}

impl DeleteFile {
    pub const STATISTICS: &[(i32, Type)] = &[(PATH_ID, Type::String)];

    pub fn file(&self) -> DataFile {
        self.segment.file(self.row)
    }

    pub fn sequence_number(&self) -> i64 {
        self.segment.sequence_number(self.row)
    }

    pub fn is_equality(&self) -> bool {
        self.segment.entries().content[self.row] == Content::EqualityDeletes
    }

    pub fn is_vector(&self) -> bool {
        self.segment.entries().format[self.row] == Format::Puffin
    }

    /// As [`DataFile::key`].
    pub fn key(&self) -> (&str, Option<i64>) {
        let details = self.segment.entries().details(self.row);
        (self.segment.path(self.row), details.and_then(|details| details.content_offset))
    }

    /// The one data file whose positions it deletes, if there is just one.
    pub fn target(&self) -> Option<&[u8]> {
        if self.is_equality() {
            return None;
        }
        let details = self.segment.entries().details(self.row);
        if let Some(path) = details.and_then(|details| details.referenced_data_file.as_ref()) {
            return Some(path.as_bytes());
        }
        let paths = self.segment.stats(PATH_ID, &Type::String)?.each.get(self.row);
        // Equal bounds that end in the middle of a name are a prefix that many paths may share.
        let is_whole = |path: &[u8]| {
            [".parquet", ".avro", ".orc"].iter().any(|suffix| path.ends_with(suffix.as_bytes()))
        };
        match paths.lower {
            Some(Datum::Bytes(path)) if paths.lower == paths.upper && is_whole(path) => Some(path),
            _ => None,
        }
    }
}

/// The highest data sequence number that a delete file reaches, and its place among the files.
type Reach = (i64, u32);

#[derive(Default)]
pub struct DeleteIndex<'a> {
    files: &'a [DeleteFile],
    vectors: HashMap<&'a [u8], Reach>,
    by_path: HashMap<&'a [u8], Vec<Reach>>,
    by_partition: HashMap<Vec<u8>, Vec<Reach>>,
    global: Vec<Reach>,
}

impl<'a> DeleteIndex<'a> {
    pub fn new(table: &Table, files: &'a [DeleteFile]) -> Result<Self> {
        let (mut index, mut key) = (Self { files, ..Self::default() }, Vec::new());
        for (place, file) in (0..).zip(files) {
            // Equality deletes spare the rows that were committed with them.
            let reach = (file.sequence_number().saturating_sub(file.is_equality().into()), place);
            let listed = &file.segment.listed;
            match file.target() {
                Some(path) if file.is_vector() => match index.vectors.entry(path) {
                    Slot::Vacant(slot) => drop(slot.insert(reach)),
                    Slot::Occupied(_) => {
                        let why =
                            format!("{} has two deletion vectors", String::from_utf8_lossy(path));
                        return Err(Error::corrupt(why).in_file(&listed.path));
                    }
                },
                Some(path) => index.by_path.entry(path).or_default().push(reach),
                None if file.is_vector() => {
                    return Err(Error::corrupt("a deletion vector names no data file")
                        .in_file(&listed.path));
                }
                None if file.is_equality() && table.spec(listed.spec_id)?.is_unpartitioned() => {
                    index.global.push(reach);
                }
                None => {
                    file.segment.partition_key(file.row, &mut key);
                    match index.by_partition.get_mut(&key) {
                        Some(reaches) => reaches.push(reach),
                        None => drop(index.by_partition.insert(key.clone(), vec![reach])),
                    }
                }
            }
        }
        let lists = index.by_path.values_mut().chain(index.by_partition.values_mut());
        lists.chain([&mut index.global]).for_each(|reaches| reaches.sort_unstable());
        Ok(index)
    }

    /// Appends the places of the delete files that apply to a data file. `key` is scratch space.
    pub fn find(&self, data: &Tracked, row: usize, key: &mut Vec<u8>, found: &mut Vec<u32>) {
        let (path, sequence) = (data.path(row).as_bytes(), data.sequence_number(row));
        let vector = self.vectors.get(path).filter(|(reach, _)| *reach >= sequence);
        let in_partition = match self.by_partition.is_empty() {
            true => None,
            false => {
                data.partition_key(row, key);
                self.by_partition.get(key)
            }
        };
        found.extend(vector.map(|(_, place)| place));
        for reaches in
            [self.by_path.get(path), in_partition, Some(&self.global)].into_iter().flatten()
        {
            let reaching = &reaches[reaches.partition_point(|(reach, _)| *reach < sequence)..];
            // A deletion vector has absorbed all position deletes of its file.
            let stands =
                |place: &u32| vector.is_none() || self.files[*place as usize].is_equality();
            found.extend(reaching.iter().map(|(_, place)| *place).filter(stands));
        }
    }
}
