//! Computes an `i32` for each row of a long column, on all cores.

use crate::{Result, runtime};

/// The rows in one chunk: enough that handing the chunk to another thread costs little.
const CHUNK_ROWS: usize = 1 << 18;

/// Computes `count` results in chunks. `fill` gets a chunk's first row number and its results to
/// set.
pub fn rows(count: usize, fill: impl Fn(usize, &mut [i32]) + Sync) -> Result<Vec<i32>> {
    let mut results = vec![0; count];
    runtime::map(results.chunks_mut(CHUNK_ROWS).enumerate().collect(), |(chunk, results)| {
        fill(chunk * CHUNK_ROWS, results);
        Ok(())
    })?;
    Ok(results)
}

/// Applies `map` to each value, with vector instructions where the CPU has them.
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
