//! Guesses from a sample whether a dictionary would make a column smaller.

use arrow_array::{Array, ArrayRef};

use crate::types::{Datum, arrow};

/// Whether each value seems to occur three times or more, on average.
///
/// In a sample of `k` from `n` values that each occur three times, about `k * k / n` repeat an
/// earlier one.
pub fn repeats_often(parts: &[&ArrayRef]) -> bool {
    let rows: usize = parts.iter().map(|part| part.len()).sum();
    let drawn = (4 * rows.isqrt()).min(rows);
    // Sample at scattered rows. Evenly spaced ones could follow a cycle in the data, or never land
    // twice in one run of equal values.
    let pick = |draw| (arrow::scattered(draw) >> 24) as usize % rows;
    let mut picks: Vec<usize> = (1..=drawn as u64).map(pick).collect();
    picks.sort_unstable();
    picks.dedup();
    let hasher = ahash::RandomState::with_seeds(1, 2, 3, 4);
    let (mut hashes, mut key, mut part, mut start) = (Vec::new(), Vec::new(), 0, 0);
    for row in picks.iter().copied() {
        while row >= start + parts[part].len() {
            (start, part) = (start + parts[part].len(), part + 1);
        }
        if let Some(value) = arrow::datum(parts[part], row - start) {
            key.clear();
            Datum::write_key(Some(value), &mut key);
            hashes.push(hasher.hash_one(&key));
        }
    }
    let values = hashes.len();
    hashes.sort_unstable();
    hashes.dedup();
    (values - hashes.len()) * rows >= values * picks.len()
}
