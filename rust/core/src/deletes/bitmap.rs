//! The blob of a deletion vector: a Roaring bitmap, framed by its length, a magic number and a
//! checksum.

use super::Positions;
use crate::{Error, Result};

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// Builds the error for a damaged vector. `why` continues the words "a deletion vector".
pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("a deletion vector {why}"))
}

/// Decodes a deletion vector's blob, after checking its length, magic number and checksum.
pub fn decode(blob: &[u8]) -> Result<Positions> {
    let (length, rest) = blob.split_first_chunk().ok_or_else(|| damaged("is cut short"))?;
    let (body, checksum) = rest.split_last_chunk().ok_or_else(|| damaged("is cut short"))?;
    let mut bitmap = body.strip_prefix(&MAGIC).ok_or_else(|| damaged("lacks its magic number"))?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err(damaged("is not as long as it says"));
    }
    if u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return Err(damaged("has a wrong checksum"));
    }
    Positions::deserialize_from(&mut bitmap)
        .map_err(|why| damaged(format!("is no Roaring bitmap: {why}")))
}

/// Encodes positions as a deletion vector's blob.
pub fn encode(positions: &Positions) -> Result<Vec<u8>> {
    let mut body = MAGIC.to_vec();
    positions.serialize_into(&mut body).map_err(Error::library)?;
    let length = u32::try_from(body.len()).map_err(Error::library)?;
    Ok([&length.to_be_bytes(), &body[..], &crc32fast::hash(&body).to_be_bytes()].concat())
}
