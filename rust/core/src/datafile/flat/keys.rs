//! Reads a dictionary-encoded string column as an Arrow dictionary array, without copying strings.
//!
//! All batches of the column chunk share one dictionary.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;

use super::error::truncated_page;
use super::values::{Values, retain_last, take_fitted};
use crate::{Error, Result};

/// Collects the dictionary indices of a batch.
pub struct Keys {
    strings: Box<dyn Values>,
    dictionary: Option<ArrayRef>,
    keys: Vec<i32>,
}

impl Keys {
    /// `strings` is used to decode the dictionary. Every data page must be dictionary-encoded.
    pub fn new(strings: Box<dyn Values>) -> Self {
        Self { strings, dictionary: None, keys: Vec::new() }
    }
}

fn no_dictionary() -> Error {
    Error::corrupt("a column's pages do not match its dictionary")
}

impl Values for Keys {
    fn set_dictionary(&mut self, mut data: Bytes, count: usize) -> Result<()> {
        // Each value takes at least the four bytes of its length, which limits the allocation.
        if count > data.len() / 4 {
            return Err(truncated_page());
        }
        self.strings.start(count);
        self.strings.push_plain(&mut data, count)?;
        self.dictionary = Some(self.strings.finish(count, None)?);
        Ok(())
    }

    fn widest(&self) -> usize {
        size_of::<i32>()
    }

    fn start(&mut self, rows: usize) {
        self.keys = Vec::with_capacity(rows);
    }

    fn push_plain(&mut self, _: &mut Bytes, _: usize) -> Result<()> {
        Err(no_dictionary())
    }

    fn push_indexed(&mut self, indices: &[u32]) -> Result<()> {
        self.keys.extend(indices.iter().map(|index| *index as i32));
        Ok(())
    }

    fn retain_last(&mut self, kept: &BooleanBuffer) {
        retain_last(&mut self.keys, kept);
    }

    fn finish(&mut self, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let mut keys = take_fitted(&mut self.keys);
        if let Some(nulls) = &nulls {
            let mut spread = vec![0; rows];
            nulls.valid_indices().zip(keys).for_each(|(row, key)| spread[row] = key);
            keys = spread;
        }
        let dictionary = self.dictionary.clone().ok_or_else(no_dictionary)?;
        let array = DictionaryArray::try_new(Int32Array::try_new(keys.into(), nulls)?, dictionary);
        Ok(Arc::new(array.map_err(|_| no_dictionary())?))
    }
}
