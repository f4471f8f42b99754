//! The in-memory cache of all that planning decodes, limited by a budget of bytes.

use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::Result;
use crate::manifest::packed::Section;
use crate::runtime::{PerProcess, lock};
use crate::storage::Identity;

static BUDGET: AtomicUsize = AtomicUsize::new(512 << 20);
static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

/// A file, and what was made from it.
pub(super) type Key = (Identity, Part);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    /// The entries of a manifest list.
    List,
    /// One column's range in each manifest of a manifest list.
    Ranges(i32),
    /// A manifest, by the length that its list records.
    Manifest(i64),
    /// The directory of an index file.
    Directory,
    /// The head of a section of an index file.
    Head(Section),
    /// One group's page in a section of an index file.
    Page(Section, usize),
}

type Item = Arc<dyn Any + Send + Sync>;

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
pub(super) fn get<T: Any + Send + Sync>(key: &Key) -> Result<Option<Arc<T>>> {
    Ok(with_cache(|cache| cache.get(key))?.and_then(|item| item.downcast().ok()))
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
