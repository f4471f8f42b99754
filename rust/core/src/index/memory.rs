//! The in-memory cache of decoded manifests and manifest lists, limited by a budget of bytes.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::Result;
use crate::manifest::{Manifest, ManifestList};
use crate::runtime::{PerProcess, lock};
use crate::storage::Identity;

static BUDGET: AtomicUsize = AtomicUsize::new(512 << 20);
static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

/// A file and the length that the manifest list records for it. A manifest list has the length -1.
pub(super) type Key = (Identity, i64);

#[derive(Clone)]
pub(super) enum Item {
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

/// Returns a cached item, and marks it as recently used.
pub(super) fn get(key: &Key) -> Result<Option<Item>> {
    with_cache(|cache| cache.get(key))
}

/// Caches an item that takes `bytes` of memory, and evicts the least recently used ones.
pub(super) fn put(key: Key, item: Item, bytes: usize) -> Result<()> {
    with_cache(|cache| cache.put(key, item, bytes))
}

/// Empties the cache.
pub fn clear() -> Result<()> {
    with_cache(|cache| cache.shrink(0))
}

/// Sets the most bytes that the cache may hold, and evicts what no longer fits.
pub fn set_budget(bytes: usize) -> Result<()> {
    BUDGET.store(bytes, Relaxed);
    with_cache(|cache| cache.shrink(bytes))
}

/// Returns the bytes that the cache holds, and its budget.
pub fn usage() -> Result<(usize, usize)> {
    with_cache(|cache| (cache.bytes, BUDGET.load(Relaxed)))
}
