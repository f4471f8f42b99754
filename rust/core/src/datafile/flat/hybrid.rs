//! Decodes Parquet's RLE/bit-packing hybrid, which holds definition levels and dictionary indices.
//!
//! The data is a sequence of runs, each of which starts with a varint. If that is even, half of it
//! is the number of times that the next value repeats. If it is odd, half of it, rounded down, is
//! the number of groups of eight values that follow, packed from the lowest bit up. For example,
//! with values of 2 bits:
//!
//! ```text
//! 0x0a 0x03         10 is even: 5 times the value 3      3 3 3 3 3
//! 0x03 0xe4 0x1b     3 is odd: 1 group, in 2 bytes       0 1 2 3 3 2 1 0
//! ```

use arrow_buffer::BooleanBufferBuilder;
use arrow_buffer::bit_chunk_iterator::UnalignedBitChunk;
use bytes::Bytes;

use super::error::truncated_page;
use crate::{Error, Result, runtime};

/// A decoder that can stop and resume in the middle of a run.
pub struct Hybrid {
    data: Bytes,
    width: usize,
    /// The offset in `data` of the next run's header.
    next_run: usize,
    /// The number of values left in the current run.
    left: usize,
    run: Run,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// Packed values, the next of which starts at this bit of `data`. All `left` of them are within
    /// the data.
    Packed {
        bit: usize,
    },
}

impl Hybrid {
    /// Prepares to decode values of `width` bits.
    pub fn new(data: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(Error::corrupt("a page's indices are wider than 32 bits"));
        }
        Ok(Self { data, width: width.into(), next_run: 0, left: 0, run: Run::Repeated(0) })
    }

    /// Consumes up to `most` values, all from one run. Returns the run as it was, and their number.
    fn take(&mut self, most: usize) -> Result<(Run, usize)> {
        while self.left == 0 {
            self.start_run()?;
        }
        let (run, count) = (self.run, most.min(self.left));
        self.left -= count;
        if let Run::Packed { bit } = &mut self.run {
            *bit += count * self.width;
        }
        Ok((run, count))
    }

    fn start_run(&mut self) -> Result<()> {
        let rest = self.data.get(self.next_run..).unwrap_or_default();
        let last = rest.iter().take(5).position(|byte| *byte < 0x80).ok_or_else(truncated_page)?;
        let header = rest[..=last].iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        let (count, start, rest) = (header >> 1, self.next_run + last + 1, &rest[last + 1..]);
        let (run, left, bytes) = match (header & 1, self.width) {
            (0, _) => {
                let value = rest.get(..self.width.div_ceil(8)).ok_or_else(truncated_page)?;
                let number = value.iter().rfold(0, |sum, byte| sum << 8 | u32::from(*byte));
                (Run::Repeated(number), count, value.len())
            }
            (_, 0) => (Run::Repeated(0), 8 * count, 0),
            // Some writers do not pad the last run to its stated length.
            (_, width) => {
                let bytes = (count * width).min(rest.len());
                (Run::Packed { bit: 8 * start }, 8 * bytes / width, bytes)
            }
        };
        (self.run, self.left, self.next_run) = (run, left, start + bytes);
        Ok(())
    }

    /// Decodes as many values as `numbers` holds.
    pub fn fill(&mut self, mut numbers: &mut [u32]) -> Result<()> {
        while !numbers.is_empty() {
            let (run, count) = self.take(numbers.len())?;
            let head;
            (head, numbers) = numbers.split_at_mut(count);
            match run {
                Run::Repeated(number) => head.fill(number),
                Run::Packed { bit } => unpack(&self.data, bit, self.width, head),
            }
        }
        Ok(())
    }

    /// Decodes `count` definition levels of one bit into a validity bitmap, and returns how many
    /// are set.
    pub fn bits(&mut self, mut count: usize, bits: &mut BooleanBufferBuilder) -> Result<usize> {
        let mut set = 0;
        while count > 0 {
            let (run, taken) = self.take(count)?;
            match run {
                Run::Repeated(level @ (0 | 1)) => {
                    bits.append_n(taken, level == 1);
                    set += taken * level as usize;
                }
                Run::Repeated(_) => return Err(Error::corrupt("a definition level is too high")),
                Run::Packed { bit } => {
                    bits.append_packed_range(bit..bit + taken, &self.data);
                    set += UnalignedBitChunk::new(&self.data, bit, taken).count_ones();
                }
            }
            count -= taken;
        }
        Ok(set)
    }
}

/// Unpacks values that start at `bit`: in groups of eight where it can, and else one at a time.
fn unpack(data: &[u8], mut bit: usize, width: usize, numbers: &mut [u32]) {
    let mut done = 0;
    while done < numbers.len() {
        if bit.is_multiple_of(8) {
            let (bytes, groups) = (&data[bit / 8..], numbers[done..].as_chunks_mut().0);
            macro_rules! by_width {
                ($($width:literal)*) => {
                    match width {
                        $($width => unpack_groups::<$width>(bytes, groups),)*
                        _ => 0,
                    }
                };
            }
            let count = 8 * by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
            (done, bit) = (done + count, bit + count * width);
        }
        if let Some(number) = numbers.get_mut(done) {
            let word = data[bit / 8..].iter().take(5).rfold(0, |sum, b| sum << 8 | u64::from(*b));
            *number = (word >> (bit % 8) & ((1 << width) - 1)) as u32;
            (done, bit) = (done + 1, bit + width);
        }
    }
}

/// Unpacks groups of eight values while whole words can be loaded, and returns how many.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) -> usize {
    runtime::vectorised(
        #[inline(always)]
        || {
            let windows = bytes.windows(WIDTH + 4).step_by(WIDTH);
            let count = windows.len().min(groups.len());
            for (group, window) in groups.iter_mut().zip(windows) {
                for (index, number) in group.iter_mut().enumerate() {
                    let word = window[index * WIDTH / 8..].first_chunk().copied();
                    let word = u32::from_le_bytes(word.unwrap_or_default());
                    *number = word >> (index * WIDTH % 8) & ((1 << WIDTH) - 1);
                }
            }
            count
        },
    )
}
