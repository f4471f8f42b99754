//! Reads the header before each page of a column chunk, and rewrites it with a CRC.

use super::thrift::{self, Cursor, kind};
use crate::{Error, Result};

// The ids of `PageHeader`'s fields in the Parquet format.
const PAGE_TYPE: i16 = 1;
const COMPRESSED_SIZE: i16 = 3;
const CRC: i16 = 4;
const DICTIONARY_PAGE: i64 = 2;

/// The fields of a page header that checksums need.
pub struct PageHeader<'a> {
    /// The whole encoded header.
    pub bytes: &'a [u8],
    /// Whether the page is the chunk's dictionary.
    pub is_dictionary: bool,
    /// The length of the page's stored data, which follows the header.
    pub data_length: u64,
    /// The CRC-32 of the page's stored data, if the writer recorded one.
    pub crc: Option<u32>,
}

impl<'a> PageHeader<'a> {
    /// Reads a header, and leaves the cursor at the page's data.
    pub fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        let (start, mut previous) = (*cursor, 0);
        let (mut is_dictionary, mut data_length, mut crc) = (false, None, None);
        while let Some((id, kind)) = cursor.field(previous)? {
            match (id, kind) {
                (PAGE_TYPE, kind::I32) => is_dictionary = cursor.integer()? == DICTIONARY_PAGE,
                (COMPRESSED_SIZE, kind::I32) => data_length = cursor.integer()?.try_into().ok(),
                (CRC, kind::I32) => crc = Some(cursor.integer()? as u32),
                _ => cursor.skip(kind)?,
            }
            previous = id;
        }
        let data_length = data_length.ok_or_else(|| Error::corrupt("a page has no length"))?;
        Ok(Self { bytes: cursor.since(start), is_dictionary, data_length, crc })
    }

    /// Encodes this header again, with the length and CRC of `stored`, the page's final data.
    pub fn with_length_and_crc(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let length = i32::try_from(stored.len()).map_err(Error::library)?;
        let (mut cursor, mut out) = (Cursor(self.bytes), Vec::with_capacity(self.bytes.len() + 6));
        let (mut read, mut written) = (0, 0);
        while let Some((id, kind)) = cursor.field(read)? {
            let value = cursor;
            cursor.skip(kind)?;
            read = id;
            if id == COMPRESSED_SIZE {
                for (id, number) in [(id, length), (CRC, crc32fast::hash(stored) as i32)] {
                    thrift::write_field(&mut out, written, id, kind::I32);
                    thrift::write_integer(&mut out, number.into());
                    written = id;
                }
            } else if id != CRC {
                thrift::write_field(&mut out, written, id, kind);
                out.extend_from_slice(cursor.since(value));
                written = id;
            }
        }
        out.push(thrift::STOP);
        Ok(out)
    }
}
