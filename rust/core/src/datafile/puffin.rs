//! The footer of a Puffin file, which lists the file's blobs. Deletion vectors, sketches and the
//! planning index are stored in such files.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The bytes with which a Puffin file starts and ends, and with which its footer starts.
pub const MAGIC: &[u8] = b"PFA1";
/// The footers that floeberg writes end with these two properties. The second holds the CRC-32 of
/// all the JSON before its value, in hexadecimal. Either name shows that the footer has a checksum,
/// so damage to one of them does not turn checking off.
const CHECKSUM_KIND: &str = r#""floeberg.footer-checksum":"crc32""#;
const CHECKSUM_KEY: &str = r#""floeberg.footer-crc32":""#;
/// What follows a footer's JSON: its length, its flags and the magic number.
const TRAILER: usize = 12;

#[derive(Deserialize)]
struct Footer<B> {
    blobs: Vec<B>,
}

/// The description of one blob. The fields that only writers need are not read.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Blob {
    /// What the blob holds, such as `deletion-vector-v1`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The ids of the columns that it was computed from.
    #[serde(skip_deserializing)]
    pub fields: Vec<i32>,
    /// The snapshot that it was computed from, or -1.
    #[serde(skip_deserializing)]
    pub snapshot_id: i64,
    /// That snapshot's sequence number, or -1.
    #[serde(skip_deserializing)]
    pub sequence_number: i64,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its length in the file.
    pub length: u64,
    /// How it is compressed, if it is.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub compression_codec: Option<String>,
    /// Further facts, which depend on its kind.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
}

impl Blob {
    /// Describes an uncompressed blob that belongs to no snapshot.
    pub fn new(kind: &str, place: Range<u64>, properties: &[(&str, String)]) -> Self {
        Self {
            kind: kind.into(),
            fields: Vec::new(),
            snapshot_id: -1,
            sequence_number: -1,
            offset: place.start,
            length: place.end - place.start,
            compression_codec: None,
            properties: properties.iter().map(|(k, v)| (k.to_string(), v.clone())).collect(),
        }
    }

    /// Returns the blob's bytes from the whole file, or `None` if the file is too short.
    pub fn in_file<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        file.get(self.offset.try_into().ok()?..)?.get(..self.length.try_into().ok()?)
    }
}

/// Given a footer's JSON up to the checksum's value, returns the rest of the file.
fn footer_end(start: &[u8]) -> Vec<u8> {
    let end = format!(r#"{:08x}"}}}}"#, crc32fast::hash(start));
    let length = (start.len() + end.len()) as u32;
    [end.as_bytes(), &length.to_le_bytes(), &[0; 4], MAGIC].concat()
}

/// Encodes all that follows the blobs in a file.
pub fn encode_footer(blobs: &[impl Serialize]) -> Result<Vec<u8>> {
    let blobs = serde_json::to_string(blobs).map_err(Error::library)?;
    let creator = concat!("floeberg ", env!("CARGO_PKG_VERSION"));
    let properties = format!(r#""created-by":"{creator}",{CHECKSUM_KIND},{CHECKSUM_KEY}"#);
    let start = format!(r#"{{"blobs":{blobs},"properties":{{{properties}"#);
    Ok([MAGIC, start.as_bytes(), &footer_end(start.as_bytes())].concat())
}

/// Whether the file ends with one of our footers, damaged or not.
pub fn has_checksum(file: &[u8]) -> bool {
    let end = String::from_utf8_lossy(&file[file.len().saturating_sub(128)..]);
    end.contains(CHECKSUM_KIND) || end.contains(CHECKSUM_KEY)
}

/// Reads the list of blobs. `tail` is the end of a file, and must include its whole footer.
pub fn blobs(tail: &[u8]) -> Result<Vec<Blob>> {
    parse_footer(tail)
}

fn parse_footer<B: DeserializeOwned>(tail: &[u8]) -> Result<Vec<B>> {
    let parts = || {
        let (rest, flags) = tail.strip_suffix(MAGIC)?.split_last_chunk::<4>()?;
        let (rest, length) = rest.split_last_chunk()?;
        let (rest, payload) =
            rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
        rest.ends_with(MAGIC).then_some((payload, flags[0]))
    };
    let is_intact = |payload: &[u8]| {
        let summed = (payload.len() + TRAILER).checked_sub(footer_end(&[]).len());
        summed.is_some_and(|length| tail.ends_with(&footer_end(&payload[..length])))
    };
    match parts().ok_or_else(not_whole)? {
        (payload, _) if has_checksum(tail) && !is_intact(payload) => {
            Err(Error::corrupt("its footer fails its checksum"))
        }
        (_, flags) if flags & 1 != 0 => {
            Err(Error::unsupported("compressed Puffin footers are not supported"))
        }
        (payload, _) => serde_json::from_slice(payload)
            .map(|footer: Footer<B>| footer.blobs)
            .map_err(|why| Error::corrupt(format!("its footer is bad: {why}"))),
    }
}

/// Reads the list of blobs from a whole file, and checks how the file starts.
pub fn blobs_of_file(file: &[u8]) -> Result<Vec<Blob>> {
    blobs_as(file)
}

/// Like [`blobs_of_file`], for a caller that needs more of each description than [`Blob`] has.
pub fn blobs_as<B: DeserializeOwned>(file: &[u8]) -> Result<Vec<B>> {
    parse_footer(file.strip_prefix(MAGIC).ok_or_else(not_whole)?)
}

fn not_whole() -> Error {
    Error::corrupt("it is not a whole Puffin file")
}
