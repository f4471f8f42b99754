//! 32-bit integers stored as bit-packed differences.
//!
//! DuckDB takes the differences in 64 bits, so they can be 33 bits wide. The `parquet` crate
//! refuses those; sums that wrap around read both kinds.

use bytes::{Buf, Bytes};

use super::cut;
use crate::{Error, Result};

pub struct Deltas {
    /// From the end of the current miniblock on.
    data: Bytes,
    miniblocks: usize,
    miniblock_values: usize,
    /// The values left in the page.
    left: usize,
    last: u32,
    /// Whether `last` is the page's first value, and yet to be given.
    is_first: bool,
    /// Of the current block: its least difference, and the widths of its unread miniblocks.
    least: u32,
    widths: Bytes,
    /// Of the current miniblock: its bits, their width, and how many values have been read.
    packed: Bytes,
    width: usize,
    taken: usize,
}

fn varint(data: &mut Bytes) -> Result<u64> {
    let last = data.iter().take(10).position(|byte| *byte < 0x80).ok_or_else(cut)?;
    Ok(data.split_to(last + 1).iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}

/// The low 32 bits of a zigzag number.
fn signed(data: &mut Bytes) -> Result<u32> {
    varint(data).map(|number| ((number >> 1) ^ (number & 1).wrapping_neg()) as u32)
}

fn malformed() -> Error {
    Error::corrupt("a page's delta encoding is malformed")
}

impl Deltas {
    pub fn new(mut data: Bytes) -> Result<Self> {
        let mut size = || u32::try_from(varint(&mut data)?).map_err(|_| malformed());
        let (block, miniblocks, left) = (size()? as usize, size()? as usize, size()? as usize);
        if block == 0 || !block.is_multiple_of(8 * miniblocks) {
            return Err(malformed());
        }
        let (miniblock_values, last) = (block / miniblocks, signed(&mut data)?);
        let (widths, packed) = Default::default();
        Ok(Self {
            data,
            miniblocks,
            miniblock_values,
            left,
            last,
            is_first: true,
            least: 0,
            widths,
            packed,
            width: 0,
            taken: miniblock_values,
        })
    }

    fn start_miniblock(&mut self) -> Result<()> {
        if self.widths.is_empty() {
            self.least = signed(&mut self.data)?;
            if self.data.len() < self.miniblocks {
                return Err(cut());
            }
            self.widths = self.data.split_to(self.miniblocks);
        }
        (self.width, self.taken) = (self.widths.get_u8().into(), 0);
        if self.width > 64 {
            return Err(malformed());
        }
        // The last miniblock need not be padded.
        if self.data.len() < (self.left.min(self.miniblock_values) * self.width).div_ceil(8) {
            return Err(cut());
        }
        let bytes = self.miniblock_values * self.width / 8;
        self.packed = self.data.split_to(bytes.min(self.data.len()));
        Ok(())
    }

    /// The next `count` values, plainly encoded.
    pub fn plain(&mut self, count: usize) -> Result<Bytes> {
        if count > self.left {
            return Err(cut());
        }
        let mut plain = Vec::with_capacity(4 * count);
        for _ in 0..count {
            if !std::mem::take(&mut self.is_first) {
                if self.taken == self.miniblock_values {
                    self.start_miniblock()?;
                }
                let bit = self.taken * self.width;
                let rest = &self.packed[bit / 8..];
                let word = match rest.first_chunk() {
                    Some(word) => u64::from_le_bytes(*word),
                    None => rest.iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte)),
                };
                let excess = word >> (bit % 8) & ((1 << self.width.min(32)) - 1);
                self.last = self.last.wrapping_add(self.least).wrapping_add(excess as u32);
                self.taken += 1;
            }
            self.left -= 1;
            plain.extend_from_slice(&self.last.to_le_bytes());
        }
        Ok(plain.into())
    }
}
