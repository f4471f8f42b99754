//! Estimates from a sample where each value stands among all the values of a column.
//!
//! Ranks are spread evenly however skewed the values are, and whatever prefix they share.

use arrow_array::{Array, ArrayRef};

use crate::filter::Values;
use crate::types::{Datum, Kind, Value, arrow};
use crate::with_datums;

/// A sample keeps between this many rows and twice as many, if there are enough.
const SAMPLE_ROWS: usize = 1 << 14;
/// It keeps only this much of a long value, which bounds its memory.
const VALUE_BYTES: usize = 1024;

/// An even sample of one column, which is the same for the same rows.
#[derive(Default)]
pub struct Sample {
    /// Each value, with the lot that its row drew.
    kept: Vec<(u64, Option<Value>)>,
    rows_seen: u64,
    /// A row is kept if its lot starts with this many zero bits.
    halvings: u32,
}

impl Sample {
    /// Offers the next rows of the column.
    pub fn add(&mut self, values: &ArrayRef) {
        for row in 0..values.len() {
            self.rows_seen += 1;
            let lot = arrow::scattered(self.rows_seen);
            if lot.leading_zeros() < self.halvings {
                continue;
            }
            let value = arrow::datum(values, row).map(|value| shortened(value).to_value());
            self.kept.push((lot, value));
            if self.kept.len() > 2 * SAMPLE_ROWS {
                self.halvings += 1;
                self.kept.retain(|(lot, _)| lot.leading_zeros() >= self.halvings);
            }
        }
    }
}

#[inline(always)]
fn shortened(value: Datum) -> Datum {
    match value {
        Datum::Bytes(bytes) => Datum::Bytes(&bytes[..bytes.len().min(VALUE_BYTES)]),
        other => other,
    }
}

/// Gives each value a rank from 0 to `u16::MAX`, in the order null, ordinary values, NaN.
pub struct Ranks {
    /// The distinct ordinary values of the sample, in ascending order.
    sampled: Values,
    /// The rank of each *slot*. The slots are for null, for the values below the first sampled one,
    /// for that one, for those between it and the second, and so on. The last is for NaN.
    of_slot: Vec<u16>,
}

impl Ranks {
    /// Equal values get the middle of the ranks that they take up together.
    pub fn new(sample: &Sample, kind: Kind) -> Self {
        let values = || sample.kept.iter().map(|(_, value)| value.as_ref().map(Value::datum));
        let mut sampled = Values::new(kind, sample.kept.len());
        for value in values().flatten().filter(|value| !value.is_nan()) {
            sampled.push(Some(value));
        }
        let mut ranks = Self { sampled: sampled.sorted_distinct(), of_slot: Vec::new() };
        let mut counts = vec![0; 2 * ranks.sampled.len() + 3];
        values().for_each(|value| counts[value.map_or(0, |value| ranks.slot(value))] += 1);
        let (mut below, total) = (0, sample.kept.len().max(1));
        for count in counts {
            ranks.of_slot.push(((2 * below + count) * usize::from(u16::MAX) / (2 * total)) as u16);
            below += count;
        }
        ranks
    }

    #[inline(always)]
    fn slot(&self, value: Datum) -> usize {
        if value.is_nan() {
            return 2 * self.sampled.len() + 2;
        }
        let below = self.sampled.count_below(value);
        1 + 2 * below + usize::from(below < self.sampled.len() && self.sampled.get(below) == value)
    }

    /// The rank of each value.
    pub fn of(&self, values: &ArrayRef) -> Vec<u16> {
        let rows = 0..values.len();
        let mut ranks: Vec<u16> = with_datums!(
            values,
            get => rows.map(|row| self.of_slot[self.slot(shortened(get(row)))]).collect(),
            _ => vec![0; values.len()]
        );
        if let Some(nulls) = values.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| ranks[row] = self.of_slot[0]);
        }
        ranks
    }
}
