//! Walks through the pages of one column chunk, and decodes them into batches.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use super::deltas::Deltas;
use super::hybrid::Hybrid;
use super::keys::Keys;
use super::pages::{DataPage, Pages};
use super::values::{self, Values};
use crate::Result;

/// Dictionary indices are unpacked this many at a time, so that they stay in the fastest cache.
const INDICES: usize = 2048;

/// Decodes one column chunk into Arrow arrays, a batch at a time.
pub struct FlatColumn {
    /// The type of the arrays that it gives.
    pub ty: DataType,
    pages: Pages,
    values: Box<dyn Values>,
    /// The current page: its number of unread rows, their definition levels, and their values.
    left: usize,
    levels: Option<Hybrid>,
    encoded: Encoded,
}

enum Encoded {
    Plain(Bytes),
    Indices(Hybrid),
    Deltas(Deltas),
}

impl FlatColumn {
    /// Opens a chunk of `rows` rows, or returns `None` if the `parquet` crate must read it.
    ///
    /// `ty` is the Arrow form of its Parquet type. `wanted` is a compact type, which is used
    /// instead if the column is stored in that form.
    pub fn open(
        file: &Arc<impl ChunkReader>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        ty: &DataType,
        wanted: Option<&DataType>,
    ) -> Result<Option<Self>> {
        let column = chunk.column_descr();
        let is_flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
        let mut ty = match (ty, wanted) {
            (DataType::Decimal128(digits, scale), Some(wanted))
                if *wanted == DataType::Decimal64(*digits, *scale)
                    && column.physical_type() == Physical::INT64 =>
            {
                wanted
            }
            _ => ty,
        };
        let Some(mut values) = values::of(column, ty).filter(|_| is_flat) else { return Ok(None) };
        let Some(mut pages) = Pages::open(file, chunk, rows) else { return Ok(None) };
        if let Some((data, count)) = pages.dictionary()? {
            if let (DataType::Utf8, Some(wanted @ DataType::Dictionary(..))) = (ty, wanted)
                && count > 0
                && pages.are_indexed()
            {
                values = Box::new(Keys::new(values));
                ty = wanted;
            }
            values.set_dictionary(data, count)?;
        }
        let encoded = Encoded::Plain(Bytes::new());
        Ok(Some(Self { ty: ty.clone(), pages, values, left: 0, levels: None, encoded }))
    }

    /// The size in bytes of a number, or of the longest string in the dictionary. Any number of
    /// rows may repeat that string, so it limits the size of a batch.
    pub fn widest(&self) -> usize {
        self.values.widest()
    }

    /// Decodes the next `rows` rows, and returns those that are set in `kept`, or else all. It is an
    /// error if the chunk has fewer.
    pub fn read(&mut self, rows: usize, kept: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        let (mut valid, mut wanted, mut nulls) = (BooleanBufferBuilder::new(rows), rows, 0);
        self.values.start(rows);
        while wanted > 0 {
            if self.left == 0 {
                self.next_page()?;
            }
            let count = wanted.min(self.left);
            let present = match &mut self.levels {
                Some(levels) => levels.bits(count, &mut valid)?,
                None => count,
            };
            let done = rows - wanted;
            let kept = kept.map(|kept| kept.slice(done, count)).map(|kept| match present < count {
                true => kept
                    .iter()
                    .zip(done..)
                    .filter(|(_, row)| valid.get_bit(*row))
                    .map(|(is_kept, _)| is_kept)
                    .collect(),
                false => kept,
            });
            self.decode(present, kept.as_ref())?;
            (wanted, self.left, nulls) =
                (wanted - count, self.left - count, nulls + count - present);
        }
        let valid = (nulls > 0).then(|| valid.finish()).map(|valid| match kept {
            Some(kept) => kept.set_indices().map(|row| valid.value(row)).collect(),
            None => valid,
        });
        let rows = kept.map_or(rows, BooleanBuffer::count_set_bits);
        self.values.finish(rows, valid.map(NullBuffer::new))
    }

    fn next_page(&mut self) -> Result<()> {
        let DataPage { rows, levels, mut values, encoding } = self.pages.next()?;
        self.left = rows;
        self.levels = levels.map(|levels| Hybrid::new(levels, 1)).transpose()?;
        // A page of nothing but nulls may lack even the header of its encoding.
        self.encoded = match encoding {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = values.try_get_u8().unwrap_or(0);
                Encoded::Indices(Hybrid::new(values, width)?)
            }
            Encoding::DELTA_BINARY_PACKED if !values.is_empty() => {
                Encoded::Deltas(Deltas::new(values)?)
            }
            _ => Encoded::Plain(values),
        };
        Ok(())
    }

    /// Dictionary indices are dropped before their values are looked up, which is most of the work.
    fn decode(&mut self, count: usize, kept: Option<&BooleanBuffer>) -> Result<()> {
        match &mut self.encoded {
            Encoded::Plain(data) => self.values.push_plain(data, count)?,
            Encoded::Deltas(deltas) => self.values.push_plain(&mut deltas.plain(count)?, count)?,
            Encoded::Indices(hybrid) => {
                let mut indices = [0; INDICES];
                return (0..count).step_by(INDICES).try_for_each(|done| {
                    let indices = &mut indices[..INDICES.min(count - done)];
                    hybrid.fill(indices)?;
                    let left = match kept {
                        Some(kept) => values::close_gaps(indices, &kept.slice(done, indices.len())),
                        None => indices.len(),
                    };
                    self.values.push_indexed(&indices[..left])
                });
            }
        }
        kept.into_iter().for_each(|kept| self.values.retain_last(kept));
        Ok(())
    }
}
