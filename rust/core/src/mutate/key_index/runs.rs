//! Maps packed keys to row numbers, in a few sorted arrays.
//!
//! Unlike a hash table, sorted arrays have no empty slots, and do not slow down when a key repeats.
//! New entries form a new run, and runs of similar size are merged, so there are few of them.

use std::ops::Range;
use std::sync::Mutex;

use super::packing::Packed;
use crate::Result;
use crate::runtime::{self, lock};

/// Row numbers stay below this, because an entry uses the bit for [`Packed::is_hash`].
pub const ROW_LIMIT: u32 = 1 << 31;
/// The most entries in a run. This limits the extra memory and the time that one merge takes.
const RUN_ENTRIES: usize = 1 << 22;

/// Takes the keys of consecutive rows, with the number of the first. Any thread may call it.
pub type Fill<'a> = &'a (dyn Fn(u32, &[Packed]) + Sync);

/// A row that was found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub row: u32,
    /// The number that the caller gave with the key.
    pub key: u32,
    /// Whether only the hashes are known to be equal.
    pub is_hash: bool,
}

/// The entries of an index, whatever the width of their keys.
pub trait Entries: Send {
    /// The size of one entry in bytes.
    fn entry_bytes(&self) -> usize;

    /// The number of entries.
    fn count(&self) -> usize;

    /// Adds an entry for each of these rows. `read` must pass their keys to its argument. A row
    /// that it leaves out gets the number 0.
    fn add(&mut self, rows: Range<u32>, read: &mut dyn FnMut(Fill) -> Result<()>) -> Result<()>;

    /// Keeps only the rows in these ranges, which must be sorted.
    fn retain(&mut self, rows: &[Range<u32>]);

    /// Finds the rows with these keys, which must be sorted by value.
    fn find(&self, keys: &[(Packed, u32)]) -> Vec<Hit>;
}

/// Makes an empty set of entries, of 12 bytes each or, for wide keys, 20.
pub fn entries(is_wide: bool) -> Box<dyn Entries> {
    if is_wide { Box::new(Runs::<u128>(Vec::new())) } else { Box::new(Runs::<u64>(Vec::new())) }
}

trait Key: Copy + Default + Ord + Send + Sync + TryFrom<u128> {
    fn of(packed: &Packed) -> Self {
        // A packing gives only values that fit the width it asks for.
        packed.value.try_into().unwrap_or_default()
    }
}

impl Key for u64 {}
impl Key for u128 {}

#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
struct Entry<K: Copy> {
    key: K,
    /// The row's number, plus [`ROW_LIMIT`] if the key is a hash.
    row: u32,
}

struct Runs<K: Copy>(Vec<Vec<Entry<K>>>);

impl<K: Key> Runs<K> {
    fn merge_newest(&mut self) {
        while let [.., older, newer] = &mut self.0[..]
            && older.len() <= 2 * newer.len()
            && older.len() + newer.len() <= RUN_ENTRIES
        {
            older.reserve_exact(newer.len());
            older.append(newer);
            // The stable sort finds the two sorted halves, and merges them in one pass.
            older.sort_by_key(|entry| entry.key);
            self.0.pop();
        }
    }
}

impl<K: Key> Entries for Runs<K> {
    fn entry_bytes(&self) -> usize {
        size_of::<Entry<K>>()
    }

    fn count(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    fn add(&mut self, rows: Range<u32>, read: &mut dyn FnMut(Fill) -> Result<()>) -> Result<()> {
        let empty_run = |start| vec![Entry::default(); RUN_ENTRIES.min(rows.len() - start)];
        let runs: Vec<Mutex<Vec<Entry<K>>>> =
            (0..rows.len()).step_by(RUN_ENTRIES).map(empty_run).map(Mutex::new).collect();
        // Entries are placed in the order of their rows, so that rising keys need no sorting.
        read(&|mut row, mut keys| {
            while !keys.is_empty() {
                let place = (row - rows.start) as usize;
                let run = &mut lock(&runs[place / RUN_ENTRIES])[place % RUN_ENTRIES..];
                let count = run.len().min(keys.len());
                for (entry, key) in run.iter_mut().zip(keys) {
                    *entry =
                        Entry { key: K::of(key), row: row + ROW_LIMIT * u32::from(key.is_hash) };
                    row += 1;
                }
                keys = &keys[count..];
            }
        })?;
        let sorted = runtime::map(runs, |run| {
            let mut run = std::mem::take(&mut *lock(&run));
            run.sort_unstable_by_key(|entry| entry.key);
            Ok(run)
        })?;
        self.0.extend(sorted);
        self.merge_newest();
        Ok(())
    }

    fn retain(&mut self, rows: &[Range<u32>]) {
        for run in &mut self.0 {
            run.retain(|entry| {
                let row = entry.row % ROW_LIMIT;
                let place = rows.partition_point(|range| range.end <= row);
                rows.get(place).is_some_and(|range| range.start <= row)
            });
            run.shrink_to_fit();
        }
        self.0.retain(|run| !run.is_empty());
    }

    fn find(&self, keys: &[(Packed, u32)]) -> Vec<Hit> {
        let mut hits = Vec::new();
        for mut rest in self.0.iter().map(Vec::as_slice) {
            for (packed, number) in keys {
                let key = K::of(packed);
                // The keys rise, so each is searched for in doubling steps from the last one.
                let mut reach = 1;
                while rest.get(reach).is_some_and(|entry| { entry.key } < key) {
                    reach *= 2;
                }
                let near = &rest[reach / 2..reach.min(rest.len())];
                rest = &rest[reach / 2 + near.partition_point(|entry| { entry.key } < key)..];
                let equal = rest.iter().take_while(|entry| { entry.key } == key);
                hits.extend(equal.filter(|e| (e.row >= ROW_LIMIT) == packed.is_hash).map(
                    |entry| Hit {
                        row: entry.row % ROW_LIMIT,
                        key: *number,
                        is_hash: packed.is_hash,
                    },
                ));
            }
        }
        hits
    }
}
