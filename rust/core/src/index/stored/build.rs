//! Writes a new index file from the previous one, and from the manifests which that one lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::HashSet;
use bytes::Bytes;
use serde::Serialize;

use super::file::{IndexFile, LOCATION_PROPERTY};
use super::folder;
use super::layout::{self, Directory, Group, Head, MAX_PAGE, Member, Page, Range};
use crate::avro::Cursor;
use crate::datafile::puffin;
use crate::manifest::packed::{self, Section, Sections};
use crate::manifest::{self, ManifestFile};
use crate::table::{Snapshot, Table};
use crate::{ErrorKind, Result, runtime};

/// Small manifests are grouped until they have this many entries, so that their pages compress.
const GROUP_FILES: usize = 4096;
/// Manifests are decoded in batches of about this many stored bytes, to bound the memory.
const BATCH_BYTES: i64 = 16 << 20;
/// A manifest whose entries pack into more bytes than this is left out.
const MAX_MANIFEST_BYTES: usize = MAX_PAGE / 2;

/// What building an index did.
#[derive(Default, Serialize)]
pub struct Built {
    /// The location of the new file. It is `None` if nothing was written.
    pub written: Option<String>,
    /// The size of the index, new or not.
    pub size: u64,
    /// How many of the snapshots' manifests it holds.
    pub manifests: usize,
    /// The data files and delete files in those manifests.
    pub files: usize,
    /// How many manifests the previous index lacked, and had to be read.
    pub read_manifests: usize,
}

/// One manifest that is not yet in a group.
struct Loose {
    spec_id: i32,
    member: Member,
    sections: Sections,
}

/// A group with its compressed pages.
struct Paged {
    group: Group,
    pages: BTreeMap<Section, (Page, Bytes)>,
}

/// Indexes the manifests of `snapshots`. It writes no file if the table's index is sound and has
/// them all. With `dry_run`, it only counts the manifests that it would read.
///
/// The caller must commit the new location. The whole index is held in memory, compressed.
pub fn build(table: &Table, snapshots: &[Snapshot], dry_run: bool) -> Result<Built> {
    let wanted = manifests_of(table, snapshots)?;
    let previous = match previous_index(table) {
        Err(error) if error.is(ErrorKind::Interrupted) => return Err(error),
        outcome => outcome.ok().flatten(),
    };
    let places = match &previous {
        Some((index, _)) => index.locate(table, wanted.iter().map(|listed| &**listed)),
        None => vec![None; wanted.len()],
    };
    let held: HashSet<_> = places.iter().flatten().map(|p| (p.group, p.member)).collect();
    let missing: Vec<_> = wanted.iter().zip(&places).filter(|(_, p)| p.is_none()).collect();
    let missing: Vec<_> = missing.into_iter().map(|(listed, _)| &**listed).collect();
    let mut built = Built {
        size: previous.as_ref().map_or(0, |(index, _)| index.size()),
        manifests: held.len(),
        files: places.iter().flatten().map(|place| place.rows.len()).sum(),
        read_manifests: missing.len(),
        written: None,
    };
    if dry_run {
        let files = missing.iter().filter_map(|listed| listed.live_files());
        built.files = files.fold(built.files, |sum, n| sum.saturating_add(n as usize));
        return Ok(Built { manifests: wanted.len(), ..built });
    }

    let (had_index, mut groups, mut loose) = (previous.is_some(), Vec::new(), Vec::new());
    let old = previous.map(|(_, groups)| groups).unwrap_or_default();
    let is_mostly_used = 2 * built.files >= old.iter().map(|old| old.group.files()).sum();
    for (number, old) in old.into_iter().enumerate() {
        let is_held = |member: &usize| held.contains(&(number, *member));
        let members: Vec<usize> = (0..old.group.members.len()).filter(is_held).collect();
        let used: usize = members.iter().map(|at| old.group.members[*at].files as usize).sum();
        match 2 * used >= old.group.files().max(GROUP_FILES) {
            true => groups.push(old),
            false => loose.extend(old.take_apart(&members)?),
        }
    }
    let mut rest = &missing[..];
    let progress = runtime::Progress::start("Indexing manifests", missing.len());
    while !rest.is_empty() {
        let mut bytes = 0i64;
        let has_room = |listed: &&&ManifestFile| {
            bytes = bytes.saturating_add(listed.length);
            bytes <= BATCH_BYTES
        };
        let batch;
        (batch, rest) = rest.split_at(rest.iter().take_while(has_room).count().max(1));
        for fresh in read_manifests(table, batch)? {
            built.manifests += 1;
            built.files += fresh.member.files as usize;
            loose.push(fresh);
        }
        groups.extend(form_groups(table, &mut loose, false)?);
        progress.advance(batch.len());
    }
    if had_index && is_mostly_used && built.manifests == held.len() {
        return Ok(built);
    }
    groups.extend(form_groups(table, &mut loose, true)?);
    let location = folder::new_location(table);
    built.size = write(table, &location, &groups).inspect_err(|_| {
        if !table.storage.delete(std::slice::from_ref(&location)).is_ok_and(|left| left.is_empty())
        {
            log::warn!("could not delete an unfinished planning index");
        }
    })?;
    Ok(Built { written: Some(location), ..built })
}

/// Returns the distinct manifests of the snapshots that may hold live files.
fn manifests_of(table: &Table, snapshots: &[Snapshot]) -> Result<Vec<Arc<ManifestFile>>> {
    let remote = table.storage.is_remote(&table.location);
    let lists = runtime::map_io(remote, snapshots, |s| Ok(manifest::read_list(table, s)?.0))?;
    let mut seen = HashSet::default();
    let all = lists.iter().flat_map(|list| list.iter());
    Ok(all.filter(|m| !m.is_spent() && seen.insert(m.path.clone())).cloned().collect())
}

/// Reads the table's index, and checks every page of it.
fn previous_index(table: &Table) -> Result<Option<(IndexFile, Vec<Paged>)>> {
    let Some(location) = table.properties.get(LOCATION_PROPERTY) else { return Ok(None) };
    let index = IndexFile::read_whole(table, location)?;
    let empty = |group: &Group| Paged { group: group.clone(), pages: BTreeMap::new() };
    let mut groups: Vec<Paged> = index.groups().iter().map(empty).collect();
    for (section, page) in &index.contents.directory.heads {
        runtime::poll()?;
        let head = index.parse_head(page, &index.fetch(&[*page])?[0])?;
        for (paged, page) in groups.iter_mut().zip(head.pages) {
            let Some(page) = page else { continue };
            let data = index.fetch(&[page])?.remove(0);
            page.check(&data)?;
            paged.pages.insert(*section, (page, data));
        }
    }
    Ok(Some((index, groups)))
}

/// Reads and packs manifests. One whose length is not as recorded is left out, because it may be
/// cut short now and be restored later.
fn read_manifests(table: &Table, batch: &[&ManifestFile]) -> Result<Vec<Loose>> {
    let remote = table.storage.is_remote(&table.location);
    let read = runtime::map_io(remote, batch, |listed| {
        let manifest = manifest::read_manifest(table, listed, true)?;
        let files = manifest.live_files() as u32;
        let member = Member { path: listed.path.to_string(), length: listed.length, files };
        let loose = Loose { spec_id: listed.spec_id, member, sections: packed::pack(&manifest) };
        let fits = manifest.stored_size == listed.length && loose.bytes() <= MAX_MANIFEST_BYTES;
        Ok(fits.then_some(loose))
    })?;
    Ok(read.into_iter().flatten().collect())
}

/// Forms groups from loose manifests. Those that fill no group stay loose, unless `all` is set.
fn form_groups(table: &Table, loose: &mut Vec<Loose>, all: bool) -> Result<Vec<Paged>> {
    let mut open: BTreeMap<i32, (Vec<Loose>, usize, usize)> = BTreeMap::new();
    let mut full = Vec::new();
    for manifest in loose.drain(..) {
        let (members, files, bytes) = open.entry(manifest.spec_id).or_default();
        *files += manifest.member.files as usize;
        *bytes += manifest.bytes();
        members.push(manifest);
        if *files >= GROUP_FILES || *bytes >= MAX_MANIFEST_BYTES / 2 {
            full.push(std::mem::take(members));
            (*files, *bytes) = (0, 0);
        }
    }
    let unfilled = open.into_values().map(|(members, ..)| members).filter(|m| !m.is_empty());
    match all {
        true => full.extend(unfilled),
        false => loose.extend(unfilled.flatten()),
    }
    runtime::map(full, |members| Paged::of(table, members))
}

impl Loose {
    /// The size of its largest section.
    fn bytes(&self) -> usize {
        self.sections.values().map(Vec::len).max().unwrap_or(0)
    }
}

impl Paged {
    fn of(table: &Table, members: Vec<Loose>) -> Result<Self> {
        let sections: BTreeSet<_> = members.iter().flat_map(|m| m.sections.keys()).collect();
        let most_files = members.iter().map(|m| m.member.files as usize).max();
        let no_statistics = vec![0; most_files.unwrap_or(0)];
        let page = |section: &Section| {
            let parts = members.iter().map(|loose| match loose.sections.get(section) {
                Some(part) => &part[..],
                None => &no_statistics[..loose.member.files as usize],
            });
            Ok((*section, Page::compress(&Group::join(&parts.collect::<Vec<_>>()))?))
        };
        let pages = sections.into_iter().map(page).collect::<Result<_>>()?;
        let spec = table.spec(members[0].spec_id)?;
        let members = members.into_iter().map(|loose| loose.member).collect();
        let partition_types = layout::partition_types(spec);
        Ok(Self { group: Group { spec_id: spec.id, partition_types, members }, pages })
    }

    /// Returns the members at these positions, so that they can join another group.
    fn take_apart(&self, positions: &[usize]) -> Result<Vec<Loose>> {
        let Group { spec_id, members, .. } = &self.group;
        let empty = |at: &usize| Loose {
            spec_id: *spec_id,
            member: members[*at].clone(),
            sections: Sections::new(),
        };
        let mut taken: Vec<Loose> = positions.iter().map(empty).collect();
        for (section, (page, data)) in self.pages.iter().filter(|_| !positions.is_empty()) {
            let content = page.open(data)?;
            let (parts, _) = self.group.split(&content)?;
            for (loose, at) in taken.iter_mut().zip(positions) {
                loose.sections.insert(*section, parts[*at].to_vec());
            }
        }
        Ok(taken)
    }
}

/// Starts the head of a section. For a column of the table, it has the range in each manifest.
fn head_of(table: &Table, groups: &[Paged], section: Section) -> Result<Head> {
    let Section::Statistics(id) = section else { return Ok(Head::default()) };
    let Some(column) = table.column(id) else { return Ok(Head::default()) };
    let (column, mut ranges) = ((id, column.ty), Vec::new());
    for Paged { group, pages } in groups {
        runtime::poll()?;
        let content = pages.get(&section).map(|(page, data)| page.open(data)).transpose()?;
        let parts = content.as_deref().map(|page| group.split(page)).transpose()?;
        let mut cursor = parts.map(|(_, all)| Cursor(all));
        for member in &group.members {
            let stats = packed::unpack_statistics(&mut cursor, member.files as usize, &column)?;
            ranges.push(Range::of(stats.whole.get(0)));
        }
    }
    Ok(Head { pages: Vec::new(), ty: Some(column.1.to_string()), ranges })
}

/// Writes the file, and returns its size.
fn write(table: &Table, location: &str, groups: &[Paged]) -> Result<u64> {
    let sections: BTreeSet<_> = groups.iter().flat_map(|paged| paged.pages.keys()).collect();
    let mut heads = runtime::map(sections.into_iter().copied().collect(), |section| {
        Ok((section, head_of(table, groups, section)?))
    })?;
    let mut sink = table.storage.file(location)?.create()?;
    sink.write(Bytes::from_static(puffin::MAGIC))?;
    let mut offset = puffin::MAGIC.len() as u64;
    let mut put = |(page, data): (Page, Bytes)| -> Result<Page> {
        runtime::poll()?;
        let page = Page { offset, ..page };
        offset = page.range().end;
        sink.write(data).map(|()| page)
    };
    for (section, head) in &mut heads {
        for Paged { pages, .. } in groups {
            head.pages.push(pages.get(section).cloned().map(&mut put).transpose()?);
        }
    }
    let mut directory = Directory {
        table_uuid: table.uuid.clone(),
        groups: groups.iter().map(|paged| paged.group.clone()).collect(),
        heads: Vec::new(),
    };
    // The heads that most plans need go last, where the first read of the file finds them.
    for (section, head) in heads.iter().rev() {
        directory.heads.push((*section, put(Page::compress_json(head)?)?));
    }
    let directory = put(Page::compress_json(&directory)?)?;
    let footer = layout::footer(directory)?;
    let size = directory.range().end + footer.len() as u64;
    sink.write(footer.into())?;
    sink.finish()?;
    table.storage.sync(&[location])?;
    Ok(size)
}
