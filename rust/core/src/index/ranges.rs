//! The range of a column in each manifest of a snapshot, so that a plan can rule out thousands of
//! manifests without touching them.
//!
//! A manifest list records such ranges only for partition fields. For other columns they come from
//! the planning index, or are remembered from an earlier plan that loaded the manifests.

use std::sync::Arc;

use super::memory::{self, Part};
use super::stored::with_index;
use crate::Result;
use crate::filter::{Facts, Stats};
use crate::manifest::packed::Section;
use crate::manifest::{Manifest, ManifestFile};
use crate::storage::Identity;
use crate::table::{Snapshot, Table};
use crate::types::Type;

/// What a plan's report needs to know of a manifest, even of one that is not loaded.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The number of its live files.
    pub files: usize,
    /// Whether this came from the planning index.
    pub from_index: bool,
}

impl Extent {
    /// Describes a loaded manifest.
    pub fn of(manifest: &Manifest) -> Self {
        Self { files: manifest.live_files(), from_index: manifest.from_index }
    }
}

/// One column's range in each manifest, by the manifest's position in its list.
struct Column {
    ty: Type,
    stats: Stats,
    known: Vec<Option<Extent>>,
}

/// A column's field id, and the type that its statistics are read as.
type Wanted = (i32, Type);

/// The known ranges of some columns in the manifests of one manifest list.
pub struct Ranges {
    /// `None` for an early snapshot without a manifest list, for which nothing is remembered.
    list: Option<Identity>,
    length: usize,
    columns: Vec<(Wanted, Option<Arc<Column>>)>,
}

/// The ranges that one loaded manifest adds to [`Ranges`].
pub struct Learned {
    position: usize,
    extent: Extent,
    stats: Vec<Option<Stats>>,
}

impl Ranges {
    /// Gathers what is known of `columns` in `list`, the manifests of `snapshot`.
    pub fn new(
        table: &Table,
        snapshot: &Snapshot,
        list: &[Arc<ManifestFile>],
        columns: Vec<(i32, Type)>,
    ) -> Result<Self> {
        let location = snapshot.manifest_list.as_ref().filter(|_| !columns.is_empty());
        let identity = location.map(|at| table.storage.file(at)?.identity()).transpose()?;
        let mut ranges = Self { list: identity, length: list.len(), columns: Vec::new() };
        for (id, ty) in columns {
            let key = ranges.list.clone().map(|list| (list, Part::Ranges(id)));
            let cached = key.map(|key| memory::get::<Column>(&key)).transpose()?.flatten();
            let cached = cached.filter(|known| known.ty == ty && known.known.len() == list.len());
            ranges.columns.push(((id, ty), cached));
        }
        if ranges.columns.iter().any(|(_, known)| known.is_none()) {
            ranges.add_from_index(table, list)?;
        }
        Ok(ranges)
    }

    fn add_from_index(&mut self, table: &Table, list: &[Arc<ManifestFile>]) -> Result<()> {
        let found = with_index(table, |index| {
            let missing = || self.columns.iter().enumerate().filter(|(_, (_, c))| c.is_none());
            // The heads that the next steps need are fetched in the same round of requests.
            let sections = missing().map(|(_, ((id, _), _))| Section::Statistics(*id));
            let heads = index.heads(sections.chain([Section::Entries, Section::Partitions]))?;
            let places = index.locate(table, list.iter().map(|listed| &**listed));
            let column = |(slot, ((id, ty), _)): (usize, &(Wanted, _))| {
                let head = heads.get(&Section::Statistics(*id))?;
                head.ty.as_ref().filter(|stored| **stored == ty.to_string())?;
                let each = places.iter().map(|place| {
                    let extent = Extent { files: (*place)?.rows.len(), from_index: true };
                    Some((head.ranges.get((*place)?.number)?.facts(), extent))
                });
                Some((slot, Column::of(ty, each)))
            };
            Ok(missing().filter_map(column).collect::<Vec<_>>())
        })?;
        found.into_iter().flatten().try_for_each(|(slot, column)| self.keep(slot, column))
    }

    fn keep(&mut self, slot: usize, column: Column) -> Result<()> {
        let bytes = column.stats.bytes() + size_of_val(&column.known[..]);
        let ((id, _), kept) = &mut self.columns[slot];
        let column = kept.insert(Arc::new(column)).clone();
        let key = self.list.clone().map(|list| (list, Part::Ranges(*id)));
        key.map_or(Ok(()), |key| memory::put(key, column, bytes))
    }

    /// Whether no range is known.
    pub fn is_empty(&self) -> bool {
        self.columns.iter().all(|(_, column)| column.is_none())
    }

    /// Returns what is known of the manifest at a position, if the range of any column is.
    pub fn extent(&self, position: usize) -> Option<Extent> {
        self.columns.iter().find_map(|(_, column)| column.as_ref()?.known[position])
    }

    /// Returns the id of each column that has known ranges, with its range in these manifests.
    pub fn at(&self, positions: &[usize]) -> Vec<(i32, Stats)> {
        let gathered = self.columns.iter().filter_map(|((id, ty), column)| {
            let stats = &column.as_ref()?.stats;
            Some((*id, Stats::of(ty.kind(), positions.iter().map(|at| stats.get(*at)))))
        });
        gathered.collect()
    }

    /// Returns the ranges that a loaded manifest has and that are not known yet, if there are any.
    pub fn learn(&self, position: usize, manifest: &Manifest) -> Option<Learned> {
        let new = self.columns.iter().map(|(column, known)| {
            let is_known = known.as_ref().is_some_and(|known| known.known[position].is_some());
            let slot = manifest.columns.iter().position(|c| c == column).filter(|_| !is_known)?;
            let segments = manifest.segments.iter().map(|s| s.stats[slot].whole.get(0));
            Some(Stats::of(column.1.kind(), segments).union())
        });
        let stats: Vec<_> = new.collect();
        let extent = Extent::of(manifest);
        stats.iter().any(Option::is_some).then_some(Learned { position, extent, stats })
    }

    /// Keeps ranges for later plans of the same snapshot.
    pub fn remember(mut self, learned: &[Learned]) -> Result<()> {
        for slot in (0..self.columns.len()).filter(|_| !learned.is_empty()) {
            let ((_, ty), old) = &self.columns[slot];
            let old = |at: usize| old.as_ref().and_then(|c| Some((c.stats.get(at), c.known[at]?)));
            let mut each: Vec<_> = (0..self.length).map(old).collect();
            for Learned { position, extent, stats } in learned {
                each[*position] =
                    stats[slot].as_ref().map(|s| (s.get(0), *extent)).or(each[*position]);
            }
            let column = Column::of(ty, each.into_iter());
            self.keep(slot, column)?;
        }
        Ok(())
    }
}

impl Column {
    fn of<'a>(ty: &Type, each: impl Iterator<Item = Option<(Facts<'a>, Extent)>>) -> Self {
        let (mut stats, mut known) = (Stats::new(ty.kind(), each.size_hint().0), Vec::new());
        for item in each {
            stats.push(item.map_or(Facts::UNKNOWN, |(facts, _)| facts));
            known.push(item.map(|(_, extent)| extent));
        }
        Self { ty: ty.clone(), stats, known }
    }
}
