//! The part of a large file that one split reads.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A fraction of a file: `range` out of `0..whole`.
///
/// The row groups are taken to divide `0..whole` evenly, and each belongs to the share that
/// contains its midpoint. So shares that cover a file without overlap read each row group exactly
/// once, and they can be chosen without reading the file's footer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    pub(super) range: Range<u64>,
    pub(super) whole: u64,
}

impl Share {
    /// Whether row group number `group`, of `groups` in the file, belongs to this share.
    pub fn holds(&self, group: usize, groups: usize) -> bool {
        let middle = (2 * group as u128 + 1) * u128::from(self.whole) / (2 * groups as u128);
        self.range.contains(&(middle as u64))
    }

    /// Scales `total` by the size of this share.
    pub(super) fn of(&self, total: u64) -> u64 {
        let length = u128::from(self.range.end - self.range.start);
        (u128::from(total) * length / u128::from(self.whole)) as u64
    }
}
