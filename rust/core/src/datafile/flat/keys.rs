//! Strings that stay as they are stored: indices into one dictionary, which all batches share.

use std::mem::take;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::NullBuffer;
use bytes::Bytes;

use super::values::Values;
use crate::{Error, Result};

pub struct Keys {
    strings: Box<dyn Values>,
    dictionary: Option<ArrayRef>,
    keys: Vec<i32>,
}

impl Keys {
    /// `strings` decodes the dictionary. Every page must refer to it.
    pub fn new(strings: Box<dyn Values>) -> Self {
        Self { strings, dictionary: None, keys: Vec::new() }
    }
}

fn no_dictionary() -> Error {
    Error::corrupt("a column's pages do not match its dictionary")
}

impl Values for Keys {
    fn set_dictionary(&mut self, mut data: Bytes, count: usize) -> Result<()> {
        // Each value follows four bytes of length.
        if count > data.len() / 4 {
            return Err(super::cut());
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

    fn finish(&mut self, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let mut keys = take(&mut self.keys);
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
