//! Looks values up in the bloom filters of a Parquet file.
//!
//! A filter is a header followed by blocks of 32 bytes, and a value's hash chooses the one block
//! that decides about it. So a lookup of a few values fetches only their blocks. The crate's
//! `ArrowSbbf` needs the whole filter, and does not know about promoted types.

use std::ops::Range;

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use twox_hash::XxHash64;

use super::checksums::{Checksums, Part};
use super::fetched::Fetched;
use super::plain::Encoding;
use super::thrift::{Cursor, kind};
use crate::filter::{Facts, Leaf};
use crate::storage::File;
use crate::types::Datum;
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 32;
/// The header of the only kind of filter that Parquet defines takes at most this many bytes.
const HEADER_BYTES: u64 = 19;
/// A lookup of more values than this fetches the whole filter.
const FEW_VALUES: usize = 16;
/// Such a lookup tests this many values at a time, and stops at the first that may be present.
const VALUES_AT_ONCE: usize = 256;

/// The bloom filter of one column chunk, which has not been read yet.
pub struct BloomFilter<'a> {
    /// The file that holds it.
    pub file: &'a File,
    /// The size of that file.
    pub file_size: u64,
    /// The column chunk.
    pub chunk: &'a ColumnChunkMetaData,
    /// The file's checksums if it has any, and the number of the chunk among them.
    pub checksums: Option<(&'a Checksums, usize)>,
    /// How the chunk stores the values of the table's column.
    pub encoding: Encoding,
}

impl BloomFilter<'_> {
    /// For each leaf, whether the chunk may hold one of the values that it looks for. `facts` are
    /// the chunk's statistics. The error is of the kind `Corrupt` if the filter is damaged.
    pub fn may_hold(
        &self,
        leaves: &[&Leaf],
        facts: Facts,
        fetched: &mut Fetched,
    ) -> Result<Vec<bool>> {
        let hashes_of = |leaf| self.hashes(leaf, facts);
        let first: Vec<u64> =
            leaves.iter().copied().flat_map(hashes_of).take(FEW_VALUES + 1).collect();
        let (whole, bits) = self.locate(fetched)?;
        let header = whole.start..bits.start;
        let block_of = |hash: u64| {
            let number = ((hash >> 32) * ((bits.end - bits.start) / BLOCK_BYTES)) >> 32;
            bits.start + number * BLOCK_BYTES..bits.start + (number + 1) * BLOCK_BYTES
        };
        let is_few = first.len() <= FEW_VALUES;
        let wanted = match is_few {
            true => first.into_iter().map(block_of).chain([header.clone()]).collect(),
            false => vec![whole.clone()],
        };
        match self.checksums {
            Some((sums, number)) => {
                sums.fetch_filter(self.file, number, self.chunk, wanted, fetched)
            }
            None => fetched.fill(self.file, wanted),
        }?;
        if read_header(&stored(fetched, &header)?)?
            != (header.end - header.start, bits.end - bits.start)
        {
            return Err(malformed());
        }
        if is_few {
            let holds = |hash: u64| {
                let block = fetched.get(&block_of(hash));
                block.is_none_or(|block| Sbbf::new(&block).check_hashes(&[hash]).value(0))
            };
            return Ok(leaves.iter().map(|leaf| hashes_of(leaf).any(holds)).collect());
        }
        let filter = Sbbf::new(&stored(fetched, &bits)?);
        let holds_any = |leaf| {
            let mut hashes = hashes_of(leaf);
            let runs =
                std::iter::repeat_with(|| Vec::from_iter(hashes.by_ref().take(VALUES_AT_ONCE)));
            let mut runs = runs.take_while(|run| !run.is_empty());
            runs.any(|run| filter.check_hashes(&run).count_set_bits() > 0)
        };
        Ok(leaves.iter().copied().map(holds_any).collect())
    }

    /// The hash of every stored form of those of a leaf's values that lie within the bounds.
    fn hashes<'a>(&'a self, leaf: &'a Leaf, facts: Facts<'a>) -> impl Iterator<Item = u64> + 'a {
        // The two zeros of a float are equal, but are stored differently.
        let forms = |value: Datum<'a>| match value {
            Datum::Float(0.0) => [Some(Datum::Float(0.0)), Some(Datum::Float(-0.0))],
            _ => [Some(value), None],
        };
        let values = leaf.test.members_between(facts.lower, facts.upper).flat_map(forms).flatten();
        values.filter_map(|value| self.encoding.with(value, |bytes| XxHash64::oneshot(0, bytes)))
    }

    /// Returns where the whole filter is, and where its blocks are.
    fn locate(&self, fetched: &mut Fetched) -> Result<(Range<u64>, Range<u64>)> {
        let whole = match Part::BloomFilter.range(self.chunk) {
            Some(range) => range,
            // Early writers recorded no length.
            None => {
                let start = self.chunk.bloom_filter_offset().and_then(|at| at.try_into().ok());
                let start: u64 = start.ok_or_else(malformed)?;
                fetched.fill_one(self.file, start..start + HEADER_BYTES)?;
                let (header, bits) =
                    read_header(&stored(fetched, &(start..start + HEADER_BYTES))?)?;
                start..start + header + bits
            }
        };
        // A header is shorter than a block, so the length alone tells where the blocks start.
        let bits = whole.start + (whole.end - whole.start) % BLOCK_BYTES..whole.end;
        if bits.is_empty() || whole.end > self.file_size {
            return Err(malformed());
        }
        Ok((whole, bits))
    }
}

fn malformed() -> Error {
    Error::corrupt("a bloom filter is malformed, or of an unknown kind")
}

fn stored(fetched: &Fetched, range: &Range<u64>) -> Result<Bytes> {
    fetched.get(range).ok_or_else(malformed)
}

/// Returns the length of the header that `bytes` start with, and the length of the blocks.
fn read_header(bytes: &[u8]) -> Result<(u64, u64)> {
    // The algorithm, the hash and the compression are unions. Each must be its first variant, which
    // is an empty struct: split blocks, xxHash, and none.
    const FIRST_VARIANT: &[u8] = &[1 << 4 | kind::STRUCT, 1 << 4 | kind::STRUCT, 0, 0];
    let mut cursor = Cursor(bytes);
    let starts_with_length = cursor.field(0)? == Some((1, kind::I32));
    let length = u32::try_from(cursor.integer()?).map_err(|_| malformed())?;
    let is_known = (0..3).all(|_| cursor.take(4).is_ok_and(|union| union == FIRST_VARIANT));
    match starts_with_length && is_known && cursor.field(4)?.is_none() {
        true => Ok((cursor.since(Cursor(bytes)).len() as u64, length.into())),
        false => Err(malformed()),
    }
}
