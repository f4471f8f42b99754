//! The values of a bound `IN`.

use std::sync::OnceLock;

use ahash::RandomState;
use hashbrown::HashTable;

use super::values::Values;
use crate::types::Datum;

/// Up to this many values, a binary search is as fast as hashing.
const FEW: usize = 8;

/// A set of values of one kind, without NaN. The two zeros of a float count as one value.
///
/// The values are sorted, so that pruning can ask whether any of them lies in a range. Testing rows
/// uses a hash table instead, which is built on first use: a plan alone never pays for it.
#[derive(Debug)]
pub struct ValueSet {
    sorted: Values,
    hashed: OnceLock<Hashed>,
}

#[derive(Debug)]
struct Hashed {
    state: RandomState,
    /// Indexes into the sorted values.
    indexes: HashTable<usize>,
}

impl ValueSet {
    pub(super) fn new(values: Values) -> Self {
        Self { sorted: values.sorted_distinct(), hashed: OnceLock::new() }
    }

    pub(super) fn values(&self) -> &Values {
        &self.sorted
    }

    /// The values, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Datum<'_>> {
        self.sorted.iter()
    }

    /// The values that are at or above `lower`, in ascending order.
    pub(super) fn iter_from(
        &self,
        lower: Option<Datum>,
    ) -> impl Iterator<Item = Datum<'_>> + use<'_> {
        let first = lower.map_or(0, |lower| self.sorted.count_below(lower));
        (first..self.sorted.len()).map(|index| self.sorted.get(index))
    }

    /// The least value that is at or above `lower`. Without a bound, the least of all.
    #[inline(always)]
    pub(super) fn first_from(&self, lower: Option<Datum>) -> Option<Datum<'_>> {
        let index = lower.map_or(0, |lower| self.sorted.count_below(lower));
        (index < self.sorted.len()).then(|| self.sorted.get(index))
    }

    /// Returns a test of membership, to be called for many rows.
    #[inline(always)]
    pub(super) fn membership(&self) -> impl Fn(Datum) -> bool {
        let hashed = (self.sorted.len() > FEW).then(|| self.hashed.get_or_init(|| self.hash_all()));
        #[inline(always)]
        move |value| match hashed {
            Some(Hashed { state, indexes }) => {
                indexes.find(hash(state, value), |at| self.sorted.get(*at) == value).is_some()
            }
            None => self.first_from(Some(value)) == Some(value),
        }
    }

    fn hash_all(&self) -> Hashed {
        let (state, count) = (RandomState::new(), self.sorted.len());
        let hash_at = |at: &usize| hash(&state, self.sorted.get(*at));
        let mut indexes = HashTable::with_capacity(count);
        for at in 0..count {
            indexes.insert_unique(hash_at(&at), at, hash_at);
        }
        Hashed { state, indexes }
    }
}

#[inline(always)]
fn hash(state: &RandomState, value: Datum) -> u64 {
    match value {
        Datum::Int(value) => state.hash_one(value),
        // Adding zero turns -0.0 into 0.0, which it equals.
        Datum::Float(value) => state.hash_one((value + 0.0).to_bits()),
        Datum::Decimal(value) => state.hash_one(value),
        Datum::Bytes(value) => state.hash_one(value),
    }
}
