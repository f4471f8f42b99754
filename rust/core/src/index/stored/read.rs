//! Decodes what a plan needs from an index: first the filter's columns, and then whole manifests.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ahash::HashMap;

use super::file::{IndexFile, Place, with_index};
use super::layout::{Group, Head, Page};
use crate::avro::Cursor;
use crate::index::memory::{self, Part};
use crate::index::request::Request;
use crate::manifest::packed::{self, Section};
use crate::manifest::{Manifest, Summarized};
use crate::table::Table;
use crate::types::Type;
use crate::{Result, runtime};

/// On an object store, fetching this many bytes takes about as long as one more request.
const BYTES_PER_REQUEST: u64 = 1 << 20;

/// The partition values and statistics of one manifest's live entries, without the rest.
pub struct Preview {
    columns: Arc<GroupColumns>,
    /// Where the manifest's entries are in the columns, which it shares with other manifests.
    pub rows: Range<usize>,
}

/// The decoded sections of one group.
type GroupColumns = BTreeMap<Section, Arc<Decoded>>;

/// One column for each partition field, or the one column of a section of statistics.
struct Decoded {
    types: Vec<Type>,
    columns: Vec<Summarized>,
}

impl Preview {
    /// Returns one column for each partition field, or none if they were not asked for.
    pub fn partition_values(&self) -> &[Summarized] {
        self.columns.get(&Section::Partitions).map_or(&[], |decoded| &decoded.columns)
    }

    /// Returns the statistics of a column that was asked for.
    pub fn stats(&self, id: i32) -> Option<&Summarized> {
        self.columns.get(&Section::Statistics(id))?.columns.first()
    }
}

/// The requests that an index can serve, by group: the position of each, and its manifest's place.
type ByGroup<'a> = BTreeMap<usize, Vec<(usize, &'a Place)>>;

fn by_group<'a>(index: &'a IndexFile, table: &Table, requests: &[Request]) -> ByGroup<'a> {
    let places = index.locate(table, requests.iter().map(|request| &**request.listed));
    let mut groups = ByGroup::new();
    for (position, place) in places.into_iter().enumerate() {
        place.inspect(|place| groups.entry(place.group).or_default().push((position, place)));
    }
    groups
}

/// Returns the distinct sections that requests need, apart from their entries.
fn sections<'a>(requests: impl Iterator<Item = &'a Request<'a>>) -> BTreeMap<Section, &'a Type> {
    let columns = requests.flat_map(|request| request.columns);
    columns.map(|(id, ty)| (Section::Statistics(*id), ty)).collect()
}

/// Returns the heads that the requests need, now or once their entries are loaded.
fn heads(index: &IndexFile, requests: &[Request]) -> Result<HashMap<Section, Arc<Head>>> {
    let statistics = sections(requests.iter()).into_keys();
    index.heads(statistics.chain([Section::Entries, Section::Partitions]))
}

/// Returns a preview of each manifest that the table's index has, with the requested statistics
/// and, if `partitions` is set, the partition values. The result is empty if there is no index, or
/// if loading the manifests at once would be quicker.
pub fn previews(
    table: &Table,
    requests: &[Request],
    partitions: bool,
) -> Result<Vec<(usize, Preview)>> {
    if requests.is_empty() {
        return Ok(Vec::new());
    }
    let found = with_index(table, |index| {
        let groups = by_group(index, table, requests);
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let heads = heads(index, requests)?;
        let page_of = |section, group: usize| heads.get(&section)?.pages[group];
        let entries = groups.keys().filter_map(|group| page_of(Section::Entries, *group));
        if index.is_remote()
            && entries.map(|p| u64::from(p.length)).sum::<u64>() < BYTES_PER_REQUEST
        {
            return Ok(Vec::new());
        }
        let (mut decoded, mut missing) = (BTreeMap::<usize, GroupColumns>::new(), Vec::new());
        for (group, members) in &groups {
            let statistics = sections(members.iter().map(|(position, _)| &requests[*position]));
            let mut wanted: Vec<_> =
                statistics.into_iter().map(|(section, ty)| (section, vec![ty.clone()])).collect();
            if partitions {
                let fields = &table.spec(index.groups()[*group].spec_id)?.fields;
                wanted.push((Section::Partitions, fields.iter().map(|f| f.ty.clone()).collect()));
            }
            for (section, types) in wanted {
                match memory::get::<Decoded>(&index.key(Part::Page(section, *group)))? {
                    Some(known) if known.types == types => {
                        decoded.entry(*group).or_default().insert(section, known);
                    }
                    _ => missing.push((*group, section, types, page_of(section, *group))),
                }
            }
        }
        let pages: Vec<Page> = missing.iter().filter_map(|(.., page)| *page).collect();
        let mut fetched = index.fetch(&pages)?.into_iter();
        let jobs = missing.into_iter().map(|job| (job.3.and_then(|_| fetched.next()), job));
        let fresh = runtime::map(jobs.collect(), |(data, (group, section, types, page))| {
            let content = page.zip(data).map(|(page, data)| page.open(&data)).transpose()?;
            let page = Arc::new(decode(table, &index.groups()[group], section, types, content)?);
            let bytes = page.columns.iter().map(Summarized::bytes).sum();
            memory::put(index.key(Part::Page(section, group)), page.clone(), bytes)?;
            Ok((group, section, page))
        })?;
        for (group, section, page) in fresh {
            decoded.entry(group).or_default().insert(section, page);
        }
        let mut previews = Vec::new();
        for (group, members) in groups {
            let columns = Arc::new(decoded.remove(&group).unwrap_or_default());
            previews.extend(members.into_iter().map(|(position, place)| {
                (position, Preview { columns: columns.clone(), rows: place.rows.clone() })
            }));
        }
        Ok(previews)
    })?;
    Ok(found.unwrap_or_default())
}

/// Decodes a group's partition values, or its statistics for one column.
fn decode(
    table: &Table,
    group: &Group,
    section: Section,
    types: Vec<Type>,
    content: Option<Vec<u8>>,
) -> Result<Decoded> {
    let parts = content.as_deref().map(|page| group.split(page)).transpose()?;
    let mut cursor = parts.map(|(_, all)| Cursor(all));
    let columns = match section {
        Section::Statistics(id) => {
            vec![packed::unpack_statistics(&mut cursor, group.files(), &(id, types[0].clone()))?]
        }
        _ => {
            let (cursor, spec) = (&mut cursor.unwrap_or(Cursor(&[])), table.spec(group.spec_id)?);
            packed::unpack_partitions(cursor, group.files(), spec)?
        }
    };
    Ok(Decoded { types, columns })
}

/// Loads those of the requested manifests that the table's index has, in parallel. Returns the
/// position of each, with what `consume` made of it.
pub fn load<R: Send>(
    table: &Table,
    requests: &[Request],
    consume: impl Fn(usize, Manifest) -> R + Sync,
) -> Result<Vec<(usize, R)>> {
    let loaded = with_index(table, |index| {
        let groups = by_group(index, table, requests);
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let heads = heads(index, requests)?;
        let pages_of = |(group, members): (&usize, &Vec<(usize, &Place)>)| -> Vec<_> {
            let statistics = sections(members.iter().map(|(position, _)| &requests[*position]));
            let wanted = statistics.into_keys().chain([Section::Entries, Section::Partitions]);
            wanted.filter_map(|s| Some((s, heads.get(&s)?.pages[*group]?))).collect()
        };
        let pages: Vec<Vec<(Section, Page)>> = groups.iter().map(pages_of).collect();
        let all: Vec<Page> = pages.iter().flatten().map(|(_, page)| *page).collect();
        let mut fetched = index.fetch(&all)?.into_iter();
        let with_data = |pages: Vec<_>| pages.into_iter().zip(&mut fetched).collect::<Vec<_>>();
        let jobs = groups.into_iter().zip(pages.into_iter().map(with_data)).collect();
        runtime::map(jobs, |((group, members), pages)| {
            let group = &index.groups()[group];
            let contents = pages.iter().map(|((s, page), data)| Ok((*s, page.open(data)?)));
            let contents = contents.collect::<Result<Vec<_>>>()?;
            let parts = contents.iter().map(|(section, page)| Ok((*section, group.split(page)?.0)));
            let parts = parts.collect::<Result<BTreeMap<_, _>>>()?;
            let unpack = |(position, place): (usize, &Place)| {
                let Request { listed, columns } = requests[position];
                let part = |section| Some(parts.get(&section)?[place.member]);
                let spec = table.spec(group.spec_id)?;
                let manifest = packed::unpack(spec, place.rows.len(), columns, part)?;
                Ok((
                    position,
                    consume(position, Manifest { stored_size: listed.length, ..manifest }),
                ))
            };
            members.into_iter().map(unpack).collect::<Result<Vec<_>>>()
        })
    })?;
    Ok(loaded.into_iter().flatten().flatten().collect())
}
