//! A list of values of one kind, held in flat arrays. Statistics and `IN` sets are made of these.

use crate::types::{Datum, Kind};

/// A list of values of one [`Kind`].
#[derive(Clone, Debug)]
pub enum Values {
    /// Booleans, integers, dates, times and timestamps.
    Int(Vec<i64>),
    /// Floats and doubles.
    Float(Vec<f64>),
    /// Unscaled decimals.
    Decimal(Vec<i128>),
    /// Strings, uuids and binary values, back to back in `data`. Each ends at its offset in `ends`.
    Bytes { ends: Vec<usize>, data: Vec<u8> },
}

impl Values {
    /// An empty list with room for `capacity` values.
    pub fn new(kind: Kind, capacity: usize) -> Self {
        match kind {
            Kind::Int => Self::Int(Vec::with_capacity(capacity)),
            Kind::Float => Self::Float(Vec::with_capacity(capacity)),
            Kind::Decimal => Self::Decimal(Vec::with_capacity(capacity)),
            Kind::Bytes => Self::Bytes { ends: Vec::with_capacity(capacity), data: Vec::new() },
        }
    }

    /// Appends a value and returns true. For `None` or a value of another kind, it appends a
    /// placeholder and returns false.
    #[inline(always)]
    pub fn push(&mut self, value: Option<Datum>) -> bool {
        let mut held = true;
        let mut placeholder = || held = false;
        match (self, value) {
            (Self::Int(values), Some(Datum::Int(value))) => values.push(value),
            (Self::Float(values), Some(Datum::Float(value))) => values.push(value),
            (Self::Decimal(values), Some(Datum::Decimal(value))) => values.push(value),
            (Self::Bytes { ends, data }, value) => {
                match value {
                    Some(Datum::Bytes(bytes)) => data.extend_from_slice(bytes),
                    _ => placeholder(),
                }
                ends.push(data.len());
            }
            (values, _) => {
                placeholder();
                match values {
                    Self::Int(values) => values.push(0),
                    Self::Float(values) => values.push(0.0),
                    Self::Decimal(values) => values.push(0),
                    Self::Bytes { .. } => {}
                }
            }
        }
        held
    }

    /// The value at an index.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Datum<'_> {
        match self {
            Self::Int(values) => Datum::Int(values[index]),
            Self::Float(values) => Datum::Float(values[index]),
            Self::Decimal(values) => Datum::Decimal(values[index]),
            Self::Bytes { ends, data } => Datum::Bytes(slice(ends, data, index)),
        }
    }

    /// The number of values.
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Int(values) => values.len(),
            Self::Float(values) => values.len(),
            Self::Decimal(values) => values.len(),
            Self::Bytes { ends, .. } => ends.len(),
        }
    }

    /// The values, in order.
    pub fn iter(&self) -> impl Iterator<Item = Datum<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The heap memory that the list takes, in bytes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Int(values) => 8 * values.capacity(),
            Self::Float(values) => 8 * values.capacity(),
            Self::Decimal(values) => 16 * values.capacity(),
            Self::Bytes { ends, data } => 8 * ends.capacity() + data.capacity(),
        }
    }

    /// The values in ascending order, without duplicates.
    pub fn sorted_distinct(self) -> Self {
        fn distinct<T: Ord>(mut values: Vec<T>) -> Vec<T> {
            values.sort_unstable();
            values.dedup();
            values
        }
        match self {
            Self::Int(values) => Self::Int(distinct(values)),
            Self::Decimal(values) => Self::Decimal(distinct(values)),
            Self::Float(mut values) => {
                values.sort_unstable_by(f64::total_cmp);
                values.dedup();
                Self::Float(values)
            }
            Self::Bytes { ends, data } => {
                let slices = distinct((0..ends.len()).map(|at| slice(&ends, &data, at)).collect());
                let mut sorted = Self::new(Kind::Bytes, slices.len());
                for bytes in slices {
                    sorted.push(Some(Datum::Bytes(bytes)));
                }
                sorted
            }
        }
    }

    /// How many values are less than `bound`. The list must be sorted.
    #[inline(always)]
    pub fn count_below(&self, bound: Datum) -> usize {
        match (self, bound) {
            (Self::Int(values), Datum::Int(bound)) => values.partition_point(|v| *v < bound),
            (Self::Float(values), Datum::Float(bound)) => values.partition_point(|v| *v < bound),
            (Self::Decimal(values), Datum::Decimal(bound)) => {
                values.partition_point(|v| *v < bound)
            }
            (Self::Bytes { ends, data }, Datum::Bytes(bound)) => {
                let (mut low, mut high) = (0, ends.len());
                while low < high {
                    let middle = low.midpoint(high);
                    if slice(ends, data, middle) < bound { low = middle + 1 } else { high = middle }
                }
                low
            }
            _ => 0,
        }
    }
}

#[inline(always)]
fn slice<'a>(ends: &[usize], data: &'a [u8], index: usize) -> &'a [u8] {
    &data[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]]
}
