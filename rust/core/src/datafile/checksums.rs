//! Checksums for the parts of a Parquet file that the format itself leaves unprotected.
//!
//! A standard page CRC covers only the page's data. The CRC-32s of all other parts are in a block
//! right before the footer, where other readers never look:
//!
//! ```text
//! for each column chunk, in the footer's order: the sum of each Part     4 x 4 bytes
//! the number of column chunks                                            4 bytes
//! the sum of the block up to here, followed by the footer                4 bytes
//! MAGIC                                                                  8 bytes
//! ```
//!
//! All numbers are little-endian. The block is found by its position, so the footer is checked
//! before it is parsed. It is not key-value metadata, because tools copy that into the files that
//! they rewrite, where the sums would be wrong.
//!
//! A lookup reads only a little of a bloom filter. So each filter that is longer than a *slice*
//! also has a sum for each of its slices. If there are any, they precede the block:
//!
//! ```text
//! for each such filter, in the footer's order: the sum of each slice     4 bytes each
//! SLICES_MAGIC                                                           8 bytes
//! ```

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::fetched::Fetched;
use super::page_header::PageHeader;
use super::thrift::Cursor;
use crate::storage::File;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"FLOECRC1";
const SLICES_MAGIC: &[u8; 8] = b"FLOEBLM1";
const SLICE_BYTES: u64 = 4096;
/// The length of what follows the sums of the column chunks.
pub const TRAILER: u64 = 16;
const CHUNK_BYTES: usize = size_of::<ChunkSums>();

/// The footer's `created_by`. It announces the block, so that damage to the block's magic number
/// does not turn checking off.
pub const CREATED_BY: &str =
    concat!("floeberg version ", env!("CARGO_PKG_VERSION"), " (build with checksums)");

/// Whether the footer says that the file has a block of checksums.
pub fn are_announced(footer: &ParquetMetaData) -> bool {
    let creator = footer.file_metadata().created_by().unwrap_or("");
    creator.starts_with("floeberg ") && creator.ends_with("(build with checksums)")
}

/// The parts of a column chunk that have a sum in the block. An absent part has the sum 0.
#[derive(Clone, Copy)]
pub enum Part {
    /// The headers of all its pages, one after the other.
    PageHeaders,
    /// The statistics of its pages.
    ColumnIndex,
    /// The locations of its pages.
    OffsetIndex,
    /// Its bloom filter, including the filter's header.
    BloomFilter,
}

impl Part {
    /// Every part, in the order of their sums in the block.
    pub const ALL: [Self; 4] =
        [Self::PageHeaders, Self::ColumnIndex, Self::OffsetIndex, Self::BloomFilter];

    /// Where the part is in the file. Page headers are spread over the whole chunk.
    pub fn range(self, chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
        let (start, length) = match self {
            Self::PageHeaders => chunk.byte_range(),
            Self::ColumnIndex => return chunk.column_index_range(),
            Self::OffsetIndex => return chunk.offset_index_range(),
            Self::BloomFilter => (
                chunk.bloom_filter_offset()?.try_into().ok()?,
                chunk.bloom_filter_length()?.try_into().ok()?,
            ),
        };
        Some(start..start.saturating_add(length))
    }

    fn name(self) -> &'static str {
        ["a page header", "the column index", "the offset index", "the bloom filter"][self as usize]
    }
}

fn mismatch(what: &str, chunk: &ColumnChunkMetaData) -> Error {
    Error::corrupt(format!("{what} of the column {} fails its checksum", chunk.column_path()))
        .with_column(chunk.column_path().string())
}

/// The sum of each [`Part`] of one column chunk.
#[derive(Clone, Copy, Default)]
pub struct ChunkSums([u32; 4]);

impl ChunkSums {
    /// Computes the sums that are known once a chunk is encoded. Those of its page indexes are set
    /// later, because the indexes are written with the footer.
    pub fn new<'a>(headers: impl Iterator<Item = &'a [u8]>, bloom_filter: &[u8]) -> Self {
        let (mut sums, mut hasher) = (Self::default(), crc32fast::Hasher::new());
        headers.for_each(|header| hasher.update(header));
        sums.0[Part::PageHeaders as usize] = hasher.finalize();
        sums.set(Part::BloomFilter, bloom_filter);
        sums
    }

    /// Sets the sum of a part from its stored bytes.
    pub fn set(&mut self, part: Part, stored: &[u8]) {
        self.0[part as usize] = crc32fast::hash(stored);
    }
}

/// How many sums of slices a bloom filter of this length has.
fn slice_count(length: u64) -> u64 {
    if length > SLICE_BYTES { length.div_ceil(SLICE_BYTES) } else { 0 }
}

/// Encodes the sums of the slices of a stored bloom filter.
pub fn slice_sums(filter: &[u8]) -> Vec<u8> {
    let slices =
        filter.chunks(SLICE_BYTES as usize).take(slice_count(filter.len() as u64) as usize);
    slices.flat_map(|slice| crc32fast::hash(slice).to_le_bytes()).collect()
}

/// Encodes the checksums that go before `footer`. `slices` has the [`slice_sums`] of all chunks.
pub fn block(slices: &[u8], chunks: &[ChunkSums], footer: &[u8]) -> Vec<u8> {
    let numbers = chunks.iter().flat_map(|sums| sums.0).chain([chunks.len() as u32]);
    let mut block: Vec<u8> = numbers.flat_map(u32::to_le_bytes).collect();
    block.extend(sum_of([&block, footer]).to_le_bytes());
    block.extend(MAGIC);
    if slices.is_empty() { block } else { [slices, SLICES_MAGIC, &block].concat() }
}

fn sum_of(parts: [&[u8]; 2]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// The sums of a file's column chunks, once its footer has been checked.
pub struct Checksums {
    sums: Bytes,
    /// Where the block starts in the file.
    start: u64,
    /// For each bloom filter that is longer than a slice, from the last to the first: the number of
    /// its chunk, and where the sums of its slices are if the file has such sums.
    slices: Vec<(usize, Range<u64>)>,
}

impl Checksums {
    /// Reads the block through `read`, and checks `footer`, which starts at the offset `start`.
    /// Returns `None` if no block precedes the footer.
    pub fn open(
        footer: &[u8],
        start: u64,
        mut read: impl FnMut(Range<u64>) -> Result<Bytes>,
    ) -> Result<Option<Self>> {
        let Some(end) = start.checked_sub(TRAILER) else { return Ok(None) };
        let trailer = read(end..start)?;
        let Some(&[chunks, sum]) = trailer.strip_suffix(MAGIC).map(|rest| rest.as_chunks().0)
        else {
            return Ok(None);
        };
        let wrong = || Error::corrupt("its footer fails its checksum");
        let length = u64::from(u32::from_le_bytes(chunks)) * CHUNK_BYTES as u64;
        let start = end.checked_sub(length).ok_or_else(wrong)?;
        let sums = read(start..end + 4)?;
        match sum_of([&sums, footer]) == u32::from_le_bytes(sum) {
            true => Ok(Some(Self { sums, start, slices: Vec::new() })),
            false => Err(wrong()),
        }
    }

    /// Works out from the decoded footer where the sums of slices are.
    pub fn with_slices_of(mut self, footer: &ParquetMetaData) -> Self {
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        let lengths = chunks.map(|chunk| chunk.bloom_filter_length().unwrap_or(0).max(0) as u64);
        let counts: Vec<_> = lengths.map(slice_count).enumerate().filter(|(_, n)| *n > 0).collect();
        let mut end = self.magic_of_slices().start;
        for (number, count) in counts.into_iter().rev() {
            let start = end.saturating_sub(4 * count);
            self.slices.push((number, start..end));
            end = start;
        }
        self
    }

    fn magic_of_slices(&self) -> Range<u64> {
        self.start.saturating_sub(SLICES_MAGIC.len() as u64)..self.start
    }

    /// Fetches what should be the sums of a filter's slices, and tells whether the magic number says
    /// that they are. Returns `None` for a short filter.
    fn stored_slice_sums(
        &self,
        file: &File,
        number: usize,
        fetched: &mut Fetched,
    ) -> Result<Option<(Bytes, bool)>> {
        let Ok(at) = self.slices.binary_search_by(|(other, _)| number.cmp(other)) else {
            return Ok(None);
        };
        let ranges = [self.slices[at].1.clone(), self.magic_of_slices()];
        fetched.fill(file, ranges.to_vec())?;
        let [sums, magic] = ranges.map(|range| fetched.get(&range).unwrap_or_default());
        Ok(Some((sums, magic == SLICES_MAGIC[..])))
    }

    /// Brings some ranges of a chunk's bloom filter into memory, and checks them. That takes the
    /// slices that they lie in, or the whole filter if its slices have no sums.
    pub fn fetch_filter(
        &self,
        file: &File,
        number: usize,
        chunk: &ColumnChunkMetaData,
        wanted: Vec<Range<u64>>,
        fetched: &mut Fetched,
    ) -> Result<()> {
        let wrong = || mismatch(Part::BloomFilter.name(), chunk);
        let whole = Part::BloomFilter.range(chunk).ok_or_else(wrong)?;
        let sums = match wanted.contains(&whole) {
            true => None,
            false => self.stored_slice_sums(file, number, fetched)?,
        };
        let Some((sums, true)) = sums else {
            fetched.fill_one(file, whole.clone())?;
            let stored = fetched.get(&whole).unwrap_or_default();
            return self.check(number, chunk, Part::BloomFilter, &stored);
        };
        let widened = |range: Range<u64>| {
            let first = (range.start - whole.start) / SLICE_BYTES;
            let end = whole.start + (range.end - whole.start).next_multiple_of(SLICE_BYTES);
            (first as usize, whole.start + first * SLICE_BYTES..end.min(whole.end))
        };
        let wanted: Vec<_> = wanted.into_iter().map(widened).collect();
        fetched.fill(file, wanted.iter().map(|(_, range)| range.clone()).collect())?;
        for (first, range) in wanted {
            let stored = fetched.get(&range).ok_or_else(wrong)?;
            for (slice, at) in stored.chunks(SLICE_BYTES as usize).zip(first..) {
                if sums.get(4 * at..4 * at + 4) != Some(&crc32fast::hash(slice).to_le_bytes()) {
                    return Err(wrong());
                }
            }
        }
        Ok(())
    }

    /// Checks the sums of the slices of a bloom filter, which is in `fetched` and is sound itself.
    pub fn check_slices(
        &self,
        file: &File,
        number: usize,
        chunk: &ColumnChunkMetaData,
        fetched: &mut Fetched,
    ) -> Result<()> {
        let Some((sums, has_magic)) = self.stored_slice_sums(file, number, fetched)? else {
            return Ok(());
        };
        let filter = Part::BloomFilter.range(chunk).and_then(|range| fetched.get(&range));
        // Files of earlier releases have neither these sums nor their magic number.
        match (sums == slice_sums(&filter.unwrap_or_default())) == has_magic {
            true => Ok(()),
            false => Err(mismatch(Part::BloomFilter.name(), chunk)),
        }
    }

    /// Checks `stored`, the bytes at the range of `part`. `number` is the index of the column
    /// chunk, counted through all row groups.
    pub fn check(
        &self,
        number: usize,
        chunk: &ColumnChunkMetaData,
        part: Part,
        stored: &[u8],
    ) -> Result<()> {
        let mut hasher = crc32fast::Hasher::new();
        match part {
            Part::PageHeaders => each_page(stored, |header, _| {
                hasher.update(header.bytes);
                Ok(())
            })
            .map_err(|_| mismatch(part.name(), chunk))?,
            _ => hasher.update(stored),
        }
        let at = number * CHUNK_BYTES + part as usize * 4;
        match self.sums.get(at..at + 4) == Some(&hasher.finalize().to_le_bytes()) {
            true => Ok(()),
            false => Err(mismatch(part.name(), chunk)),
        }
    }
}

/// Checks the standard CRC of each page that has one. Decoding a page does that too.
pub fn check_pages(chunk: &ColumnChunkMetaData, stored: &[u8]) -> Result<()> {
    each_page(stored, |header, data| match header.crc {
        Some(crc) if crc != crc32fast::hash(data) => Err(mismatch("a page", chunk)),
        _ => Ok(()),
    })
}

fn each_page(chunk: &[u8], mut each: impl FnMut(&PageHeader, &[u8]) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor(chunk);
    while !cursor.0.is_empty() {
        let header = PageHeader::read(&mut cursor)?;
        each(&header, cursor.take(header.data_length)?)?;
    }
    Ok(())
}
