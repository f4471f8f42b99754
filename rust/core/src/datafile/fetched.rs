//! Holds the byte ranges of a file that have been read, and serves them to the `parquet` crate.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::Result;
use crate::storage::File;

/// The parts of a file that are in memory, sorted by offset. None lies inside another.
#[derive(Clone, Default)]
pub struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    /// Starts with one part, which was read at `offset`.
    pub fn new(offset: u64, part: Bytes) -> Self {
        Self(vec![(offset, part)])
    }

    /// Returns the bytes from `start` to the end of its part, if there are at least `length` of
    /// them.
    fn starting_at(&self, start: u64, length: u64) -> Option<Bytes> {
        let (offset, part) = self.0[..self.0.partition_point(|(at, _)| *at <= start)].last()?;
        let skip = start - offset;
        (skip.checked_add(length)? <= part.len() as u64).then(|| part.slice(skip as usize..))
    }

    /// Returns a range of the file, if one part holds all of it.
    pub fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let length = range.end.checked_sub(range.start)?;
        Some(self.starting_at(range.start, length)?.slice(..length as usize))
    }

    /// Reads those of `ranges` that are not in memory yet.
    pub fn fill(&mut self, file: &File, mut ranges: Vec<Range<u64>>) -> Result<()> {
        ranges.retain(|range| self.get(range).is_none());
        if !ranges.is_empty() {
            self.0.extend(ranges.iter().map(|range| range.start).zip(file.read_ranges(&ranges)?));
            self.0.sort_by_key(|(offset, part)| (*offset, Reverse(part.len())));
            let end = |(offset, part): &(u64, Bytes)| offset + part.len() as u64;
            self.0.dedup_by(|later, earlier| end(later) <= end(earlier));
        }
        Ok(())
    }

    /// Returns one range, which is read unless it is in memory already.
    pub fn read(&mut self, file: &File, range: Range<u64>) -> Result<Bytes> {
        if !range.is_empty() {
            self.fill_one(file, range.clone())?;
        }
        Ok(self.get(&range).unwrap_or_default())
    }

    /// Reads one range, unless it is in memory already.
    pub fn fill_one(&mut self, file: &File, range: Range<u64>) -> Result<()> {
        self.fill(file, vec![range])
    }
}

fn outside() -> ParquetError {
    ParquetError::EOF("a page lies outside its column chunk".into())
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, part)| offset + part.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.starting_at(start, 1).map(Buf::reader).ok_or_else(outside)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.get(&(start..start.saturating_add(length as u64))).ok_or_else(outside)
    }
}
