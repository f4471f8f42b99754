//! The pages of one column chunk, each decompressed when its turn comes.

use std::cell::RefCell;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, SerializedPageReader};
use zstd::zstd_safe::{DCtx, ResetDirective, get_frame_content_size};

use super::error::truncated_page;
use super::has_narrow_deltas;
use crate::runtime::guard_decoder;
use crate::{Error, Result};

/// A page's size is a 32-bit number.
const MAX_PAGE: u64 = i32::MAX as u64;
/// The most that is allocated up front for the size that a zstd frame claims.
const TRUSTED_SIZE: u64 = 16 << 20;

thread_local! {
    /// Reused, because making a context takes longer than decompressing a small page.
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// The unread pages of a column chunk, still compressed.
pub struct Pages {
    stored: std::vec::IntoIter<Page>,
    codec: Compression,
    optional: bool,
}

/// A decompressed data page.
pub struct DataPage {
    /// The number of rows, including nulls.
    pub rows: usize,
    /// The encoded definition levels, or `None` if the column is required.
    pub levels: Option<Bytes>,
    /// The encoded values of the rows that are not null.
    pub values: Bytes,
    /// The encoding of `values`.
    pub encoding: Encoding,
}

impl Pages {
    /// Splits a chunk into pages. Returns `None` unless all of them are intact, hold `rows` rows
    /// together, and use a codec and encodings that are supported here.
    pub fn open(
        file: &Arc<impl ChunkReader>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Option<Self> {
        use Compression::{GZIP, SNAPPY, UNCOMPRESSED, ZSTD};
        use Encoding::{DELTA_BINARY_PACKED, PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        let (codec, optional) = (chunk.compression(), chunk.column_descr().max_def_level() > 0);
        if !matches!(codec, UNCOMPRESSED | SNAPPY | GZIP(_) | ZSTD(_)) {
            return None;
        }
        // Tell the crate that the pages are not compressed, so that it returns them as they are
        // stored.
        let raw = chunk.clone().into_builder().set_compression(UNCOMPRESSED).build().ok()?;
        let read = || SerializedPageReader::new(file.clone(), &raw, rows, None)?.collect();
        let stored: Vec<Page> = guard_decoder(read).ok()?;
        let mut found = 0;
        for (index, page) in stored.iter().enumerate() {
            match (page, page.encoding()) {
                (Page::DictionaryPage { .. }, PLAIN | PLAIN_DICTIONARY) if index == 0 => {}
                (Page::DictionaryPage { .. }, _) => return None,
                (Page::DataPage { def_level_encoding: levels, .. }, _)
                    if optional && *levels != RLE =>
                {
                    return None;
                }
                (_, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY) => {
                    found += page.num_values() as usize
                }
                (_, DELTA_BINARY_PACKED) if has_narrow_deltas(chunk) => {
                    found += page.num_values() as usize
                }
                _ => return None,
            }
        }
        (found == rows).then(|| Self { stored: stored.into_iter(), codec, optional })
    }

    /// Takes the dictionary page, if any, and its number of values. Call this before
    /// [`Self::next`].
    pub fn dictionary(&mut self) -> Result<Option<(Bytes, usize)>> {
        if !self.stored.as_slice().first().is_some_and(Page::is_dictionary_page) {
            return Ok(None);
        }
        let page = self.stored.next().ok_or_else(truncated_page)?;
        Ok(Some((self.decompress(page.buffer().clone())?, page.num_values() as usize)))
    }

    /// Whether no remaining page has fallen back from the dictionary to plain values.
    pub fn are_indexed(&self) -> bool {
        self.stored.as_slice().iter().all(|page| page.encoding() != Encoding::PLAIN)
    }

    /// Takes and decompresses the next data page.
    pub fn next(&mut self) -> Result<DataPage> {
        let page = self.stored.next().ok_or_else(truncated_page)?;
        let (rows, encoding) = (page.num_values() as usize, page.encoding());
        let split = |data: &mut Bytes, length: u32| match length as usize <= data.len() {
            true => Ok(data.split_to(length as usize)),
            false => Err(truncated_page()),
        };
        let (levels, values) = match page {
            Page::DataPageV2 {
                mut buf,
                rep_levels_byte_len,
                def_levels_byte_len,
                is_compressed,
                ..
            } => {
                split(&mut buf, rep_levels_byte_len)?;
                let levels = split(&mut buf, def_levels_byte_len)?;
                (levels, if is_compressed { self.decompress(buf)? } else { buf })
            }
            _ => {
                let mut data = self.decompress(page.buffer().clone())?;
                let length = if self.optional { data.try_get_u32_le() } else { Ok(0) };
                (split(&mut data, length.map_err(|_| truncated_page())?)?, data)
            }
        };
        Ok(DataPage { rows, levels: self.optional.then_some(levels), values, encoding })
    }

    fn decompress(&self, stored: Bytes) -> Result<Bytes> {
        let page = match self.codec {
            _ if stored.is_empty() => return Ok(stored),
            Compression::ZSTD(_) => {
                ZSTD.with_borrow_mut(|context| decompress_zstd(context, &stored))
            }
            Compression::SNAPPY => decompress_snappy(&stored),
            Compression::GZIP(_) => {
                decompress_stream(flate2::bufread::MultiGzDecoder::new(&stored[..]))
            }
            _ => return Ok(stored),
        };
        page.map(Bytes::from)
            .map_err(|why| Error::corrupt(format!("a page does not decompress: {why}")))
    }
}

fn decompress_zstd(context: &mut DCtx<'static>, stored: &[u8]) -> io::Result<Vec<u8>> {
    if let Ok(Some(size @ ..=TRUSTED_SIZE)) = get_frame_content_size(stored) {
        let mut page = Vec::with_capacity(size as usize);
        if context.decompress(&mut page, stored).is_ok() {
            return Ok(page);
        }
    }
    context.reset(ResetDirective::SessionOnly).map_err(|_| io::Error::other("zstd is stuck"))?;
    decompress_stream(zstd::Decoder::with_context(stored, context))
}

fn decompress_snappy(stored: &[u8]) -> io::Result<Vec<u8>> {
    // Snappy yields at most 64 bytes for every 3, so a longer claim is damage. Do not allocate it.
    if snap::raw::decompress_len(stored)? / 22 > stored.len() {
        return Err(io::Error::other("it is too short for the length that it states"));
    }
    Ok(snap::raw::Decoder::new().decompress_vec(stored)?)
}

fn decompress_stream(decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut page = Vec::with_capacity(128 << 10);
    decoder.take(MAX_PAGE).read_to_end(&mut page)?;
    Ok(page)
}
