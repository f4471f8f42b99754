//! Locates the streams of one stripe, and fetches those of the wanted columns.

use std::ops::Range;

use ahash::HashMap;

use super::footer::OrcFooter;
use super::input::Input;
use super::proto::{self, StripeFooter};
use crate::datafile::fetched::Fetched;
use crate::storage::File;
use crate::{Error, Result};

/// A stripe whose own footer has been read.
pub struct Stripe<'a> {
    pub file: &'a OrcFooter,
    pub footer: StripeFooter,
    /// Where each stream of values is, by its column and its kind.
    streams: HashMap<(usize, i32), Range<u64>>,
    fetched: &'a mut Fetched,
}

impl<'a> Stripe<'a> {
    pub fn open(
        source: &File,
        file: &'a OrcFooter,
        index: usize,
        fetched: &'a mut Fetched,
    ) -> Result<Self> {
        let stripe = &file.stored.stripes[index];
        let end = stripe.offset + stripe.index_length + stripe.data_length;
        let stored = fetched.read(source, end..end + stripe.footer_length)?;
        let footer: StripeFooter = file.compression.message(stored, "stripe footer")?;
        let (mut streams, mut at) = (HashMap::default(), stripe.offset);
        for stream in &footer.streams {
            let range = at..at.saturating_add(stream.length);
            at = range.end;
            if stream.kind <= proto::SECONDARY && !range.is_empty() {
                streams.insert((stream.column as usize, stream.kind), range);
            }
        }
        if at > end {
            return Err(Error::corrupt("the streams of a stripe are longer than the stripe"));
        }
        Ok(Self { file, footer, streams, fetched })
    }

    /// Brings the streams of these columns into memory, and returns their size. `columns` is sorted.
    pub fn fetch(&mut self, source: &File, columns: &[usize]) -> Result<usize> {
        let wanted = self.streams.iter().filter(|((at, _), _)| columns.binary_search(at).is_ok());
        let mut ranges: Vec<Range<u64>> = wanted.map(|(_, range)| range.clone()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let bytes = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        self.fetched.fill(source, ranges)?;
        Ok(bytes)
    }

    pub fn has_stream(&self, column: usize, kind: i32) -> bool {
        self.streams.contains_key(&(column, kind))
    }

    /// Returns a stream that has been fetched. Writers may leave out one that would be empty.
    pub fn stream(&self, column: usize, kind: i32) -> Input {
        let stored = self.streams.get(&(column, kind)).and_then(|range| self.fetched.get(range));
        Input::new(self.file.compression, stored.unwrap_or_default())
    }

    pub fn encoding(&self, column: usize) -> Result<&proto::Encoding> {
        let encoding = self.footer.encodings.get(column).filter(|e| (0..4).contains(&e.kind));
        encoding.ok_or_else(|| Error::corrupt("a column has no known encoding"))
    }
}
