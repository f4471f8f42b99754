//! Decodes 32-bit integers in Parquet's `DELTA_BINARY_PACKED` encoding.
//!
//! DuckDB computes the differences in 64 bits, so they can be 33 bits wide. The `parquet` crate
//! refuses those. Adding with wraparound, as is done here, reads both kinds.

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;

use super::error::truncated_page;
use crate::{Error, Result};

/// Whether the chunk holds delta-encoded 32-bit integers, some of which the `parquet` crate can
/// neither read nor skip.
pub fn has_narrow_deltas(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_type() == Physical::INT32
        && chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BINARY_PACKED)
}

/// The decoder of one page.
pub struct Deltas {
    /// The bytes after the current miniblock.
    data: Bytes,
    miniblocks: usize,
    miniblock_values: usize,
    /// The number of values left in the page.
    left: usize,
    last: u32,
    /// Whether `last` is the page's first value, which has not been returned yet.
    is_first: bool,
    /// The current block's minimum difference, and the bit widths of its unread miniblocks.
    min_delta: u32,
    widths: Bytes,
    /// The current miniblock's packed bits, their width, and how many of its values have been read.
    packed: Bytes,
    width: usize,
    taken: usize,
}

fn varint(data: &mut Bytes) -> Result<u64> {
    let last = data.iter().take(10).position(|byte| *byte < 0x80).ok_or_else(truncated_page)?;
    Ok(data.split_to(last + 1).iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}

/// Reads a zigzag varint, and returns its low 32 bits.
fn signed(data: &mut Bytes) -> Result<u32> {
    varint(data).map(|number| ((number >> 1) ^ (number & 1).wrapping_neg()) as u32)
}

fn malformed() -> Error {
    Error::corrupt("a page's delta encoding is malformed")
}

impl Deltas {
    /// Reads the header at the start of a page's values.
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
            min_delta: 0,
            widths,
            packed,
            width: 0,
            taken: miniblock_values,
        })
    }

    fn start_miniblock(&mut self) -> Result<()> {
        if self.widths.is_empty() {
            self.min_delta = signed(&mut self.data)?;
            if self.data.len() < self.miniblocks {
                return Err(truncated_page());
            }
            self.widths = self.data.split_to(self.miniblocks);
        }
        (self.width, self.taken) = (self.widths.get_u8().into(), 0);
        if self.width > 64 {
            return Err(malformed());
        }
        // The last miniblock need not be padded.
        if self.data.len() < (self.left.min(self.miniblock_values) * self.width).div_ceil(8) {
            return Err(truncated_page());
        }
        let bytes = self.miniblock_values * self.width / 8;
        self.packed = self.data.split_to(bytes.min(self.data.len()));
        Ok(())
    }

    /// Decodes the next `count` values, and returns them in the `PLAIN` encoding.
    pub fn plain(&mut self, count: usize) -> Result<Bytes> {
        if count > self.left {
            return Err(truncated_page());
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
                self.last = self.last.wrapping_add(self.min_delta).wrapping_add(excess as u32);
                self.taken += 1;
            }
            self.left -= 1;
            plain.extend_from_slice(&self.last.to_le_bytes());
        }
        Ok(plain.into())
    }
}
