//! Maps a long column to integers on all cores.

use crate::{Result, runtime};

/// Enough values that handing them to another thread costs little.
const SHARE: usize = 1 << 18;

/// `fill` is given the number of a share's first row, and the share's results to set.
pub fn rows(count: usize, fill: impl Fn(usize, &mut [i32]) + Sync) -> Result<Vec<i32>> {
    let mut results = vec![0; count];
    runtime::map(results.chunks_mut(SHARE).enumerate().collect(), |(share, results)| {
        fill(share * SHARE, results);
        Ok(())
    })?;
    Ok(results)
}

pub fn values<T: Copy + Sync>(
    values: &[T],
    map: impl Fn(T) -> i32 + Copy + Sync,
) -> Result<Vec<i32>> {
    rows(values.len(), |first, results| {
        runtime::vectorised(
            #[inline(always)]
            move || {
                for (result, value) in results.iter_mut().zip(&values[first..]) {
                    *result = map(*value);
                }
            },
        );
    })
}
