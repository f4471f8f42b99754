//! Deletion vectors: a Roaring bitmap, framed by its length, a magic number and a checksum.

use super::{Positions, puffin};
use crate::datafile::DataFile;
use crate::table::Table;
use crate::{Error, Result};

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

fn bad(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("a deletion vector {why}"))
}

pub fn decode(blob: &[u8]) -> Result<Positions> {
    let (length, rest) = blob.split_first_chunk().ok_or_else(|| bad("is cut short"))?;
    let (body, checksum) = rest.split_last_chunk().ok_or_else(|| bad("is cut short"))?;
    let mut bitmap = body.strip_prefix(&MAGIC).ok_or_else(|| bad("lacks its magic number"))?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err(bad("is not as long as it says"));
    }
    if u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return Err(bad("has a wrong checksum"));
    }
    Positions::deserialize_from(&mut bitmap)
        .map_err(|why| bad(format!("is no Roaring bitmap: {why}")))
}

pub fn encode(positions: &Positions) -> Result<Vec<u8>> {
    let mut body = MAGIC.to_vec();
    positions.serialize_into(&mut body).map_err(Error::library)?;
    let length = u32::try_from(body.len()).map_err(Error::library)?;
    Ok([&length.to_be_bytes(), &body[..], &crc32fast::hash(&body).to_be_bytes()].concat())
}

pub fn read(table: &Table, file: &DataFile) -> Result<Positions> {
    let (stored, details) = (table.storage.file(&file.path)?, &file.details);
    if details.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
        return Err(Error::unsupported("encrypted files are not supported"));
    }
    let blob = match details.content_offset.zip(details.content_size) {
        Some((offset, size)) if offset < 0 || size < 0 => {
            return Err(bad("has a negative offset or size"));
        }
        Some((offset, size)) => {
            let range = offset as u64..offset as u64 + size as u64;
            stored.read_ranges(&[range])?.remove(0)
        }
        None => puffin::find_vector(
            &stored.read()?,
            details.referenced_data_file.as_deref().unwrap_or(""),
        )?,
    };
    let positions = decode(&blob)?;
    let (found, listed) = (positions.len(), file.record_count);
    match u64::try_from(listed) {
        Ok(listed) if listed != found => {
            Err(bad(format!("holds {found} positions, but its manifest counts {listed}")))
        }
        _ => Ok(positions),
    }
}
