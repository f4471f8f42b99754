//! Positions along a Hilbert curve, which visits a grid's cells so that each adjoins the last.
//!
//! The method is Skilling's ("Programming the Hilbert curve", 2004). Each step here is one loop over
//! all points, without branches, so that the compiler vectorises it.

/// Returns the position of each point. `axes` has the points' coordinates in each dimension, of
/// which only the highest `bits` bits count. A position has that many bits for each dimension, and
/// they must fit in 63.
pub fn hilbert_positions(mut axes: Vec<Vec<u16>>, bits: u32) -> Vec<i64> {
    let levels = (u16::BITS - bits..u16::BITS).rev();
    let all_if = |value: u16, level: u32| (value >> level & 1).wrapping_neg();
    let Some((first, others)) = axes.split_first_mut() else { return Vec::new() };
    // The half of the grid in which a point lies decides how the finer levels are mirrored and
    // turned.
    for level in levels.clone() {
        let finer = (1 << level) - 1;
        first.iter_mut().for_each(|x| *x ^= finer & all_if(*x, level));
        for axis in others.iter_mut() {
            for (x, y) in first.iter_mut().zip(axis) {
                let is_upper = all_if(*y, level);
                let exchanged = (*x ^ *y) & finer & !is_upper;
                *x ^= exchanged | finer & is_upper;
                *y ^= exchanged;
            }
        }
    }
    // The bits of all axes, interleaved from the coarsest level on, are now the position's Gray code.
    let mut positions = vec![0i64; first.len()];
    for level in levels {
        for axis in &axes {
            let pairs = positions.iter_mut().zip(axis);
            pairs.for_each(|(position, x)| *position = *position << 1 | i64::from(x >> level & 1));
        }
    }
    for shift in [1, 2, 4, 8, 16, 32] {
        positions.iter_mut().for_each(|position| *position ^= *position >> shift);
    }
    positions
}
