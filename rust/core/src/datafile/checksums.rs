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

use std::ops::Range;

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::page_header::PageHeader;
use super::thrift::Cursor;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"FLOECRC1";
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
    pub fn new<'a>(
        headers: impl Iterator<Item = &'a [u8]>,
        bloom_filter: Option<&Sbbf>,
    ) -> Result<Self> {
        let (mut sums, mut hasher) = (Self::default(), crc32fast::Hasher::new());
        headers.for_each(|header| hasher.update(header));
        sums.0[Part::PageHeaders as usize] = hasher.finalize();
        if let Some(filter) = bloom_filter {
            let mut stored = Vec::new();
            filter.write(&mut stored)?;
            sums.set(Part::BloomFilter, &stored);
        }
        Ok(sums)
    }

    /// Sets the sum of a part from its stored bytes.
    pub fn set(&mut self, part: Part, stored: &[u8]) {
        self.0[part as usize] = crc32fast::hash(stored);
    }
}

/// Encodes the block of checksums that goes before `footer`.
pub fn block(chunks: &[ChunkSums], footer: &[u8]) -> Vec<u8> {
    let numbers = chunks.iter().flat_map(|sums| sums.0).chain([chunks.len() as u32]);
    let mut block: Vec<u8> = numbers.flat_map(u32::to_le_bytes).collect();
    block.extend(sum_of([&block, footer]).to_le_bytes());
    block.extend(MAGIC);
    block
}

fn sum_of(parts: [&[u8]; 2]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// The sums of a file's column chunks, once its footer has been checked.
pub struct Checksums(Bytes);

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
        let summed = read(end.checked_sub(length).ok_or_else(wrong)?..end + 4)?;
        match sum_of([&summed, footer]) == u32::from_le_bytes(sum) {
            true => Ok(Some(Self(summed))),
            false => Err(wrong()),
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
        match self.0.get(at..at + 4) == Some(&hasher.finalize().to_le_bytes()) {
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
