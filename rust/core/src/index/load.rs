//! Serves manifests and manifest lists from memory, and reads those that are not there.

use std::sync::Arc;

use super::memory::{self, Item};
use crate::manifest::{self, Manifest, ManifestFile, ManifestList, Segment, decode_list};
use crate::table::{Snapshot, Table};
use crate::types::Type;
use crate::{Error, Result, runtime};

/// Returns the manifests of a snapshot, with a warning if they list fewer files than the snapshot's
/// summary counts.
pub fn manifests_of(table: &Table, snapshot: &Snapshot) -> Result<(ManifestList, Option<String>)> {
    let Some(location) = &snapshot.manifest_list else {
        return Ok((manifest::read_unlisted(table, snapshot)?, None));
    };
    let file = table.storage.file(location)?;
    let key = (file.identity()?, -1);
    let list = match memory::get(&key)? {
        Some(Item::List(list)) => list,
        _ => {
            let list = decode_list(file.read()?).map_err(|error| error.in_file(location))?;
            let summaries = |m: &ManifestFile| m.partitions.as_ref().map_or(0, Vec::len) * 96;
            let bytes =
                list.iter().map(|m| size_of::<ManifestFile>() + m.path.len() + summaries(m)).sum();
            memory::put(key, Item::List(list.clone()), bytes)?;
            list
        }
    };
    let warning = manifest::check_list(&list, snapshot, location)?;
    Ok((list, warning))
}

/// A manifest to load.
pub struct Request<'a> {
    /// The manifest's entry in the manifest list.
    pub listed: &'a Arc<ManifestFile>,
    /// The field ids and types of the columns whose statistics are needed.
    pub columns: &'a [(i32, Type)],
}

/// Calls `visit` with the index of each request and its manifest, and returns the results in order.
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
    for (index, Request { listed, columns }) in requests.iter().enumerate() {
        runtime::poll()?;
        let file = table.storage.file(&listed.path)?;
        let key = (file.identity()?, listed.length);
        let fields = &table.spec(listed.spec_id).map_err(|e| e.in_file(&listed.path))?.fields;
        let cached = match memory::get(&key)? {
            Some(Item::Manifest(m))
                if m.partition_types.iter().eq(fields.iter().map(|f| &f.ty)) =>
            {
                Some(m)
            }
            _ => None,
        };
        results.push(match cached {
            Some(manifest) if columns.iter().all(|column| manifest.columns.contains(column)) => {
                listed.check(&manifest)?;
                Some(visit(index, &manifest)?)
            }
            partial => {
                missing.push((index, file, key, partial));
                None
            }
        });
    }
    let remote = missing.iter().any(|(_, file, ..)| file.is_remote());
    let largest = missing.iter().map(|(index, ..)| requests[*index].listed.length).max();
    let size = largest.unwrap_or(0).unsigned_abs();
    let loaded = runtime::map_files(remote, size, &missing, |(index, file, key, partial)| {
        let Request { listed, columns } = requests[*index];
        let is_loaded = |column| partial.as_ref().is_some_and(|m| m.columns.contains(column));
        let columns: Vec<_> = columns.iter().filter(|column| !is_loaded(column)).cloned().collect();
        let fresh = manifest::read_statistics(table, file, listed, &columns)?;
        let manifest = Arc::new(match partial {
            Some(partial) => extended(partial, fresh, listed)?,
            None => fresh,
        });
        let bytes = manifest.bytes();
        memory::put(key.clone(), Item::Manifest(manifest.clone()), bytes)?;
        visit(*index, &manifest)
    })?;
    for ((index, ..), result) in missing.iter().zip(loaded) {
        results[*index] = Some(result);
    }
    Ok(results.into_iter().flatten().collect())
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
