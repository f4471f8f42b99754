//! Loads manifests and manifest lists, and keeps them decoded within a budget of bytes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::{Manifest, ManifestFile, ManifestList, Segment, Wanted, decode_list};
use crate::avro::Container;
use crate::runtime::{self, PerProcess, lock};
use crate::storage::{File, Identity};
use crate::table::{Snapshot, Table};
use crate::types::Type;
use crate::{Error, Result};

static BUDGET: AtomicUsize = AtomicUsize::new(512 << 20);
static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

/// The file, and the length that the manifest list records for it.
type Key = (Identity, i64);

#[derive(Clone)]
enum Item {
    List(ManifestList),
    Manifest(Arc<Manifest>),
}

struct Cache {
    items: LruCache<Key, (Item, usize)>,
    bytes: usize,
}

fn with_cache<T>(action: impl FnOnce(&mut Cache) -> T) -> Result<T> {
    let cache = CACHE.get(|| Ok(Mutex::new(Cache { items: LruCache::unbounded(), bytes: 0 })))?;
    let outcome = action(&mut lock(&cache));
    Ok(outcome)
}

impl Cache {
    fn get(&mut self, key: &Key) -> Option<Item> {
        self.items.get(key).map(|(item, _)| item.clone())
    }

    fn put(&mut self, key: Key, item: Item, bytes: usize) {
        let (budget, bytes) = (BUDGET.load(Relaxed), bytes + 512);
        if bytes <= budget {
            self.bytes += bytes;
            self.bytes -= self.items.put(key, (item, bytes)).map_or(0, |(_, replaced)| replaced);
            self.shrink(budget);
        }
    }

    fn shrink(&mut self, budget: usize) {
        while self.bytes > budget
            && let Some((_, (_, bytes))) = self.items.pop_lru()
        {
            self.bytes -= bytes;
        }
    }
}

pub fn clear() -> Result<()> {
    with_cache(|cache| cache.shrink(0))
}

pub fn set_budget(bytes: usize) -> Result<()> {
    BUDGET.store(bytes, Relaxed);
    with_cache(|cache| cache.shrink(bytes))
}

/// The bytes held, and the budget.
pub fn usage() -> Result<(usize, usize)> {
    with_cache(|cache| (cache.bytes, BUDGET.load(Relaxed)))
}

/// The manifests of a snapshot, with a warning if they fall short of its summary.
pub fn manifests_of(table: &Table, snapshot: &Snapshot) -> Result<(ManifestList, Option<String>)> {
    let Some(location) = &snapshot.manifest_list else {
        let id = snapshot.snapshot_id;
        let paths = snapshot.manifests.as_deref();
        let paths =
            paths.ok_or_else(|| Error::corrupt(format!("snapshot {id} has no manifest list")))?;
        let remote = table.storage.is_remote(&table.location);
        return Ok((
            runtime::map_io(remote, paths, |path| unlisted(table, path, id))?.into(),
            None,
        ));
    };
    let file = table.storage.file(location)?;
    let key = (file.identity()?, -1);
    let list = match with_cache(|cache| cache.get(&key))? {
        Some(Item::List(list)) => list,
        _ => {
            let list = decode_list(file.read()?).map_err(|error| error.in_file(location))?;
            let summaries = |m: &ManifestFile| m.partitions.as_ref().map_or(0, Vec::len) * 96;
            let bytes =
                list.iter().map(|m| size_of::<ManifestFile>() + m.path.len() + summaries(m)).sum();
            with_cache(|cache| cache.put(key, Item::List(list.clone()), bytes))?;
            list
        }
    };
    let warning = shortfall(&list, snapshot).map(|why| match list.is_empty() {
        true => Err(Error::Corrupt(why).in_file(location)),
        false => Ok(format!("{location} may be damaged: {why}")),
    });
    Ok((list, warning.transpose()?))
}

/// How a manifest list falls short of its snapshot's summary, if it does.
pub fn shortfall(list: &ManifestList, snapshot: &Snapshot) -> Option<String> {
    [("data", false), ("delete", true)].into_iter().find_map(|(kind, deletes)| {
        let total = snapshot.total(&format!("total-{kind}-files"))?;
        let mut counts = list.iter().filter(|m| m.holds_deletes == deletes).map(|m| m.live_files());
        let listed = counts.try_fold(0i64, |sum, count| Some(sum.saturating_add(count?)))?;
        (listed < total)
            .then(|| format!("it lists {listed} {kind} files, but its snapshot counts {total}"))
    })
}

/// Describes a manifest that a snapshot names directly, from its own header.
fn unlisted(table: &Table, path: &str, snapshot_id: i64) -> Result<Arc<ManifestFile>> {
    let data = table.storage.file(path)?.read()?;
    let length = data.len() as i64;
    let container = Container::parse(data).map_err(|error| error.in_file(path))?;
    if container.blocks.is_empty() {
        return Err(Error::corrupt("it holds no entries").in_file(path));
    }
    let spec_id =
        container.header("partition-spec-id").and_then(|id| str::from_utf8(id).ok()?.parse().ok());
    let (path, spec_id) = (path.into(), spec_id.unwrap_or(0));
    Ok(Arc::new(ManifestFile {
        path,
        length,
        spec_id,
        added_snapshot_id: snapshot_id,
        ..Default::default()
    }))
}

/// A manifest to load, with the columns whose statistics it must have.
pub struct Request<'a> {
    pub listed: &'a Arc<ManifestFile>,
    pub columns: &'a [(i32, Type)],
}

/// Hands each manifest to `visit`, with its place among the requests. Those that are not in the
/// cache are fetched and decoded in parallel, and are held no longer than `visit` needs them.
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
        let cached = match with_cache(|cache| cache.get(&key))? {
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
        let fresh = read(table, file, listed, &columns, false)?;
        let manifest = Arc::new(match partial {
            Some(partial) => extended(partial, fresh, listed)?,
            None => fresh,
        });
        let bytes = manifest.bytes();
        with_cache(|cache| cache.put(key.clone(), Item::Manifest(manifest.clone()), bytes))?;
        visit(*index, &manifest)
    })?;
    for ((index, ..), result) in missing.iter().zip(loaded) {
        results[*index] = Some(result);
    }
    Ok(results.into_iter().flatten().collect())
}

/// Reads a manifest past the cache. `whole` keeps all statistics, as rewriting it needs.
pub fn read_fresh(table: &Table, listed: &ManifestFile, whole: bool) -> Result<Arc<Manifest>> {
    read(table, &table.storage.file(&listed.path)?, listed, &[], whole).map(Arc::new)
}

fn read(
    table: &Table,
    file: &File,
    listed: &ManifestFile,
    columns: &[(i32, Type)],
    whole: bool,
) -> Result<Manifest> {
    let decode = || {
        if listed.key_metadata.is_some() {
            return Err(Error::Unsupported("encrypted manifests are not supported".into()));
        }
        let (wanted, data) =
            (Wanted { spec: table.spec(listed.spec_id)?, columns, whole }, file.read()?);
        match file.is_remote() {
            true => runtime::compute(|| Manifest::decode(data, wanted)),
            false => Manifest::decode(data, wanted),
        }
    };
    let manifest = decode().map_err(|error| error.in_file(&listed.path))?;
    listed.check(&manifest)?;
    Ok(manifest)
}

/// The cached manifest, with the statistics of a second reading added.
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
