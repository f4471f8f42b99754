//! Opens a table's index file, finds manifests in it, and fetches its pages.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use ahash::HashMap;
use bytes::Bytes;

use super::layout::{self, Directory, Group, Head, Page};
use crate::index::memory::{self, Key, Part};
use crate::manifest::ManifestFile;
use crate::manifest::packed::Section;
use crate::runtime::{self, lock};
use crate::storage::{File, Identity};
use crate::table::Table;
use crate::{Error, ErrorKind, Result};

/// The table property that holds the location of the index file.
pub const LOCATION_PROPERTY: &str = "floeberg.index.location";
/// The first read takes this much of the file's end, which usually has the directory and the heads.
const TAIL_BYTES: u64 = 256 << 10;

/// An open index file.
pub struct IndexFile {
    file: File,
    pub contents: Arc<Contents>,
}

/// What is kept in memory of an index file. It holds no store, whose credentials could expire.
pub struct Contents {
    identity: Identity,
    tail: Bytes,
    size: u64,
    pub directory: Directory,
    places: HashMap<String, Place>,
}

/// Where a manifest is in an index.
#[derive(Clone, Debug)]
pub struct Place {
    pub group: usize,
    /// The manifest's position in its group.
    pub member: usize,
    /// The manifest's position among those of all groups.
    pub number: usize,
    /// The positions of its entries in its group.
    pub rows: Range<usize>,
}

/// Whether the table names an index.
pub fn exists(table: &Table) -> bool {
    table.properties.contains_key(LOCATION_PROPERTY)
}

/// Runs `work` on the table's index. Returns `None` if the table has none, or if it cannot be used.
///
/// An index is optional, so a failure is not an error. It turns the index off for this version of
/// the table, and leaves a message for [`take_warning`].
pub fn with_index<T>(
    table: &Table,
    work: impl FnOnce(&IndexFile) -> Result<T>,
) -> Result<Option<T>> {
    let location = table.properties.get(LOCATION_PROPERTY);
    let Some(location) = location.filter(|_| table.index_failure.get().is_none()) else {
        return Ok(None);
    };
    match IndexFile::open(table, location).and_then(|index| work(&index)) {
        Ok(outcome) => Ok(Some(outcome)),
        Err(error) if error.is(ErrorKind::Interrupted) => Err(error),
        Err(error) => {
            // A failed request may succeed next time, and says nothing about the file.
            let advice = match error.kind() {
                ErrorKind::Storage => "",
                _ => "; maintenance.build_index() replaces it",
            };
            let message = format!(
                "cannot use the planning index of the table in {}, so the manifests were read \
                 instead{advice}. The cause: {}",
                table.location,
                error.in_file(location)
            );
            table.index_failure.get_or_init(|| Mutex::new(Some(message)));
            Ok(None)
        }
    }
}

/// Returns the reason why the table's index could not be used, the first time that it is asked for.
pub fn take_warning(table: &Table) -> Option<String> {
    lock(table.index_failure.get()?).take()
}

impl IndexFile {
    /// Opens the file at `location`. This takes one request, or none if it was opened before.
    pub fn open(table: &Table, location: &str) -> Result<Self> {
        let file = table.storage.file(location)?;
        let key = (file.identity()?, Part::Directory);
        let contents = match memory::get::<Contents>(&key)? {
            Some(known) if known.directory.table_uuid == table.uuid => known,
            _ => {
                let (tail, size) = file.read_tail(TAIL_BYTES, 0)?;
                let contents = Arc::new(Contents::parse(table, &file, tail, size)?);
                let paths: usize = contents.places.keys().map(|path| 2 * path.len() + 128).sum();
                memory::put(key, contents.clone(), contents.tail.len() + paths)?;
                contents
            }
        };
        Ok(Self { file, contents })
    }

    /// Reads all of the file at `location` into memory, whatever the cache holds.
    pub fn read_whole(table: &Table, location: &str) -> Result<Self> {
        let file = table.storage.file(location)?;
        let data = file.read()?;
        let size = data.len() as u64;
        Ok(Self { contents: Arc::new(Contents::parse(table, &file, data, size)?), file })
    }

    pub fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    pub fn size(&self) -> u64 {
        self.contents.size
    }

    pub fn groups(&self) -> &[Group] {
        &self.contents.directory.groups
    }

    /// Returns the cache key for something that is decoded from this file.
    pub fn key(&self, part: Part) -> Key {
        (self.contents.identity.clone(), part)
    }

    /// Returns the place of each manifest, or `None` for one that the index lacks.
    pub fn locate<'a>(
        &self,
        table: &Table,
        manifests: impl Iterator<Item = &'a ManifestFile>,
    ) -> Vec<Option<&Place>> {
        let types: HashMap<i32, _> =
            table.specs.iter().map(|spec| (spec.id, layout::partition_types(spec))).collect();
        let place = |listed: &ManifestFile| {
            let place = self.contents.places.get(&*listed.path)?;
            let group = &self.groups()[place.group];
            let is_same = group.members[place.member].length == listed.length
                && group.spec_id == listed.spec_id
                && types.get(&group.spec_id) == Some(&group.partition_types);
            is_same.then_some(place)
        };
        manifests.map(place).collect()
    }

    /// Fetches the stored bytes of pages, with requests that all run at the same time.
    pub fn fetch(&self, pages: &[Page]) -> Result<Vec<Bytes>> {
        fetch(&self.file, &self.contents.tail, self.contents.size, pages)
    }

    /// Returns the heads of those of the sections that exist.
    pub fn heads(
        &self,
        sections: impl IntoIterator<Item = Section>,
    ) -> Result<HashMap<Section, Arc<Head>>> {
        let wanted: ahash::HashSet<Section> = sections.into_iter().collect();
        let (mut heads, mut missing, mut pages) = (HashMap::default(), Vec::new(), Vec::new());
        for (section, page) in &self.contents.directory.heads {
            if !wanted.contains(section) {
                continue;
            }
            match memory::get(&self.key(Part::Head(*section)))? {
                Some(head) => drop(heads.insert(*section, head)),
                None => {
                    missing.push(*section);
                    pages.push(*page);
                }
            }
        }
        for ((section, page), data) in missing.into_iter().zip(&pages).zip(self.fetch(&pages)?) {
            runtime::poll()?;
            let head = Arc::new(self.parse_head(page, &data)?);
            memory::put(self.key(Part::Head(section)), head.clone(), 2 * page.size as usize)?;
            heads.insert(section, head);
        }
        Ok(heads)
    }

    /// Decodes a head, and checks that it has a page for each group.
    pub fn parse_head(&self, page: &Page, data: &[u8]) -> Result<Head> {
        let head: Head = page.open_json(data)?;
        match head.pages.len() == self.groups().len() {
            true => Ok(head),
            false => Err(Error::corrupt("a section does not match its directory")),
        }
    }
}

impl Contents {
    fn parse(table: &Table, file: &File, tail: Bytes, size: u64) -> Result<Self> {
        let page = layout::find_directory(&tail)?;
        let directory: Directory = page.open_json(&fetch(file, &tail, size, &[page])?[0])?;
        directory.check(table, size)?;
        let (mut places, mut number) = (HashMap::default(), 0);
        for (group, Group { members, .. }) in directory.groups.iter().enumerate() {
            let mut rows = 0..0;
            for (member, manifest) in members.iter().enumerate() {
                rows = rows.end..rows.end + manifest.files as usize;
                let place = Place { group, member, number, rows: rows.clone() };
                places.insert(manifest.path.clone(), place);
                number += 1;
            }
        }
        Ok(Self { identity: file.identity()?, tail, size, directory, places })
    }
}

/// Takes the pages that lie in `tail`, the end of a file of `size` bytes, and reads the others.
fn fetch(file: &File, tail: &Bytes, size: u64, pages: &[Page]) -> Result<Vec<Bytes>> {
    if pages.iter().any(|page| page.range().end > size) {
        return Err(Error::corrupt("it ends before its last page"));
    }
    let start = size.saturating_sub(tail.len() as u64);
    let ranges: Vec<_> = pages.iter().filter(|p| p.offset < start).map(Page::range).collect();
    let read = if ranges.is_empty() { Vec::new() } else { file.read_ranges(&ranges)? };
    let mut read = read.into_iter();
    let data = pages.iter().map(|page| match page.offset.checked_sub(start) {
        Some(at) => tail.slice(at as usize..at as usize + page.length as usize),
        None => read.next().unwrap_or_default(),
    });
    Ok(data.collect())
}
