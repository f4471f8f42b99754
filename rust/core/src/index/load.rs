//! Serves manifests and manifest lists from memory, and loads those that are not there.

use std::sync::Arc;

use super::memory::{self, Key, Part};
use super::{Request, stored};
use crate::manifest::{self, Manifest, ManifestFile, ManifestList, Segment, decode_list};
use crate::storage::{File, Stage};
use crate::table::{Snapshot, Table};
use crate::types::Type;
use crate::{Error, Result, runtime};

/// Returns the manifests of a snapshot, with a warning if they list fewer files than the snapshot's
/// summary counts.
pub fn manifests_of(table: &Table, snapshot: &Snapshot) -> Result<(ManifestList, Option<String>)> {
    let span = table.storage.span(Stage::ManifestList);
    let Some(location) = &snapshot.manifest_list else {
        return Ok((manifest::read_unlisted(table, snapshot)?, None));
    };
    let file = table.storage.file(location)?;
    let key = (file.identity()?, Part::List);
    let list = match memory::get::<ManifestList>(&key)? {
        Some(list) => ManifestList::clone(&list),
        None => {
            let list = decode_list(file.read()?).map_err(|error| error.in_file(location))?;
            let summaries = |m: &ManifestFile| m.partitions.as_ref().map_or(0, Vec::len) * 96;
            let bytes =
                list.iter().map(|m| size_of::<ManifestFile>() + m.path.len() + summaries(m)).sum();
            memory::put(key, Arc::new(list.clone()), bytes)?;
            list
        }
    };
    span.iter().for_each(|span| span.add(location, list.len() as u64));
    let warning = manifest::check_list(&list, snapshot, location)?;
    Ok((list, warning))
}

/// Does as [`manifests_of`]. On an object store, it opens the table's planning index meanwhile.
pub fn manifests_to_plan(
    table: &Table,
    snapshot: &Snapshot,
) -> Result<(ManifestList, Option<String>)> {
    let index = table.properties.get(stored::LOCATION_PROPERTY);
    if index.is_some_and(|location| table.storage.is_remote(location))
        && let Some(list) = &snapshot.manifest_list
        && memory::get::<ManifestList>(&(table.storage.file(list)?.identity()?, Part::List))?
            .is_none()
    {
        let found = runtime::map_blocking(&[true, false], |is_list| match is_list {
            true => manifests_of(table, snapshot).map(Some),
            false => stored::with_index(table, |_| Ok(())).map(|_| None),
        })?;
        return found.into_iter().flatten().next().ok_or_else(Error::interrupted);
    }
    manifests_of(table, snapshot)
}

/// Whether [`visit`] would find all that a request needs in memory.
pub fn is_cached(table: &Table, Request { listed, columns }: &Request) -> Result<bool> {
    let key = (table.storage.file(&listed.path)?.identity()?, Part::Manifest(listed.length));
    let cached = memory::get::<Manifest>(&key)?;
    Ok(cached.is_some_and(|manifest| columns.iter().all(|c| manifest.columns.contains(c))))
}

/// A requested manifest that the cache lacks, or has without some of the columns.
struct Missing {
    position: usize,
    file: File,
    key: Key,
    partial: Option<Arc<Manifest>>,
}

/// Calls `visit` with the index of each request and its manifest, and returns the results in order.
/// A manifest may come without its entries that have the status `Deleted`.
///
/// Manifests that are not cached are fetched and decoded in parallel. Apart from the cache, nothing
/// keeps a manifest in memory after `visit` returns.
pub fn visit<R: Send>(
    table: &Table,
    requests: &[Request],
    visit: impl Fn(usize, &Arc<Manifest>) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<R>> = Vec::with_capacity(requests.len());
    let mut missing = Vec::new();
    for (position, Request { listed, columns }) in requests.iter().enumerate() {
        runtime::poll()?;
        let file = table.storage.file(&listed.path)?;
        let key = (file.identity()?, Part::Manifest(listed.length));
        let fields = &table.spec(listed.spec_id).map_err(|e| e.in_file(&listed.path))?.fields;
        let cached = memory::get::<Manifest>(&key)?
            .filter(|m| m.partition_types.iter().eq(fields.iter().map(|f| &f.ty)));
        results.push(match cached {
            Some(manifest) if columns.iter().all(|column| manifest.columns.contains(column)) => {
                listed.check(&manifest)?;
                Some(visit(position, &manifest)?)
            }
            partial => {
                missing.push(Missing { position, file, key, partial });
                None
            }
        });
    }
    let keep_and_visit = |Missing { position, key, .. }: &Missing, manifest: Manifest| {
        let manifest = Arc::new(manifest);
        memory::put(key.clone(), manifest.clone(), manifest.bytes())?;
        visit(*position, &manifest)
    };

    if !missing.is_empty() && stored::exists(table) {
        // The columns that are cached already are loaded again, so that the cache keeps them.
        let columns: Vec<_> =
            missing.iter().map(|m| m.all_columns(&requests[m.position])).collect();
        let again = missing.iter().zip(&columns);
        let again: Vec<_> =
            again.map(|(m, columns)| Request { columns, ..requests[m.position] }).collect();
        for (at, result) in stored::load(table, &again, |at, m| keep_and_visit(&missing[at], m))? {
            results[missing[at].position] = Some(result?);
        }
        missing.retain(|m| results[m.position].is_none());
    }

    let remote = missing.iter().any(|m| m.file.is_remote());
    let largest = missing.iter().map(|m| requests[m.position].listed.length).max();
    let size = largest.unwrap_or(0).unsigned_abs();
    let loaded = runtime::map_files(remote, size, &missing, |m| {
        keep_and_visit(m, m.read(table, &requests[m.position])?)
    })?;
    for (m, result) in missing.iter().zip(loaded) {
        results[m.position] = Some(result);
    }
    Ok(results.into_iter().flatten().collect())
}

impl Missing {
    fn all_columns(&self, request: &Request) -> Vec<(i32, Type)> {
        let cached = self.partial.iter().flat_map(|manifest| &manifest.columns);
        let others = cached.filter(|column| !request.columns.contains(column));
        request.columns.iter().chain(others).cloned().collect()
    }

    /// Decodes the Avro file, for only those columns that an earlier decoding did not keep.
    fn read(&self, table: &Table, Request { listed, columns }: &Request) -> Result<Manifest> {
        let partial = self.partial.as_ref().filter(|manifest| !manifest.from_index);
        let is_loaded = |column| partial.is_some_and(|m| m.columns.contains(column));
        let columns: Vec<_> = columns.iter().filter(|column| !is_loaded(column)).cloned().collect();
        let fresh = manifest::read_statistics(table, &self.file, listed, &columns)?;
        match partial {
            Some(partial) => extended(partial, fresh, listed),
            None => Ok(fresh),
        }
    }
}

/// Returns the cached manifest with the statistics of further columns added from `fresh`.
fn extended(cached: &Manifest, fresh: Manifest, listed: &ManifestFile) -> Result<Manifest> {
    let length = |segment: &Segment| segment.entries.len();
    if !cached.segments.iter().map(length).eq(fresh.segments.iter().map(length)) {
        return Err(Error::corrupt("it changed after it was first read").in_file(&listed.path));
    }
    let mut manifest = cached.clone();
    manifest.columns.extend(fresh.columns);
    for (segment, more) in manifest.segments.iter_mut().zip(fresh.segments) {
        segment.stats.extend(more.stats);
    }
    Ok(manifest)
}
