//! Measures from metadata alone how the ranges of a column overlap between files.

use crate::filter::Facts;
use crate::types::Datum;

/// The ranges of one column in some files.
#[derive(Default)]
pub struct Overlap<'a> {
    /// The known bounds of the files with ordinary values, each list in ascending order.
    lowers: Vec<Datum<'a>>,
    uppers: Vec<Datum<'a>>,
    with_values: usize,
    /// The number of files that may hold a null or a NaN.
    with_others: usize,
}

impl<'a> Overlap<'a> {
    /// Takes the statistics of each file, such as those of `Plan::statistics`.
    pub fn of(files: impl IntoIterator<Item = Facts<'a>>) -> Self {
        let mut overlap = Self::default();
        for facts in files {
            overlap.with_others += usize::from(facts.nulls || facts.nans);
            if facts.ordinary {
                overlap.with_values += 1;
                overlap.lowers.extend(facts.lower);
                overlap.uppers.extend(facts.upper);
            }
        }
        overlap.lowers.sort_unstable_by(Datum::total_cmp);
        overlap.uppers.sort_unstable_by(Datum::total_cmp);
        overlap
    }

    /// How many of the files a filter for this range would open. For a point filter, pass
    /// [`Facts::exactly`].
    pub fn files_meeting(&self, range: Facts) -> usize {
        if !range.ordinary {
            return self.with_others;
        }
        let below = range.lower.map_or(0, |low| self.uppers.partition_point(|upper| *upper < low));
        let not_above = |high| self.lowers.partition_point(|lower| *lower <= high);
        let above = range.upper.map_or(0, |high| self.lowers.len() - not_above(high));
        self.with_values.saturating_sub(below + above)
    }
}
