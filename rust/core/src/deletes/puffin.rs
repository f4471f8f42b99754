//! Puffin files, as the containers of deletion vectors.

use std::collections::HashMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use super::{Positions, bitmap};
use crate::datafile::{Content, DataFile, Details, Format};
use crate::types::POSITION;
use crate::{Error, Result};

const MAGIC: &[u8] = b"PFA1";
const VECTOR: &str = "deletion-vector-v1";
const TARGET: &str = "referenced-data-file";
/// The footers that floeberg writes end with these two properties. The second holds the CRC-32 of
/// all the JSON before its value, in hexadecimal. Either name shows that the footer has a checksum,
/// so damage to one of them does not turn checking off.
const CHECKSUM_KIND: &str = r#""floeberg.footer-checksum":"crc32""#;
const CHECKSUM_KEY: &str = r#""floeberg.footer-crc32":""#;
/// What follows a footer's JSON: its length, its flags and the magic number.
const TRAILER: usize = 12;

#[derive(Deserialize)]
struct Footer {
    blobs: Vec<Blob>,
}

#[derive(Deserialize)]
struct Blob {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    #[serde(default)]
    properties: HashMap<String, String>,
}

/// Given a footer's JSON up to the checksum's value, returns the rest of the file.
fn footer_end(start: &[u8]) -> Vec<u8> {
    let end = format!(r#"{:08x}"}}}}"#, crc32fast::hash(start));
    let length = (start.len() + end.len()) as u32;
    [end.as_bytes(), &length.to_le_bytes(), &[0; 4], MAGIC].concat()
}

/// Whether the file ends with one of our footers, damaged or not.
fn has_checksum(file: &[u8]) -> bool {
    let end = String::from_utf8_lossy(&file[file.len().saturating_sub(128)..]);
    end.contains(CHECKSUM_KIND) || end.contains(CHECKSUM_KEY)
}

/// Checks the footer and each vector of a file that floeberg wrote. Other writers' footers have no
/// checksum, so their files are accepted unchecked.
pub fn check(file: &[u8]) -> Result<()> {
    if !has_checksum(file) {
        return Ok(());
    }
    for blob in footer(file)?.blobs {
        let bytes = file.get(blob.offset..).and_then(|rest| rest.get(..blob.length));
        bitmap::decode(bytes.unwrap_or_default())?;
    }
    Ok(())
}

fn footer(file: &[u8]) -> Result<Footer> {
    let parts = || {
        let (rest, flags) =
            file.strip_prefix(MAGIC)?.strip_suffix(MAGIC)?.split_last_chunk::<4>()?;
        let (rest, length) = rest.split_last_chunk()?;
        let (rest, payload) =
            rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
        rest.ends_with(MAGIC).then_some((payload, flags[0]))
    };
    let is_intact = |payload: &[u8]| {
        let summed = (payload.len() + TRAILER).checked_sub(footer_end(&[]).len());
        summed.is_some_and(|length| file.ends_with(&footer_end(&payload[..length])))
    };
    match parts().ok_or_else(|| Error::corrupt("it is not a whole Puffin file"))? {
        (payload, _) if has_checksum(file) && !is_intact(payload) => {
            Err(Error::corrupt("its footer fails its checksum"))
        }
        (_, flags) if flags & 1 != 0 => {
            Err(Error::unsupported("compressed Puffin footers are not supported"))
        }
        (payload, _) => serde_json::from_slice(payload)
            .map_err(|why| Error::corrupt(format!("its footer is bad: {why}"))),
    }
}

/// Finds the deletion vector for the data file `target` through the footer, and returns its bytes.
/// This is for manifest entries that do not record the vector's offset.
pub fn find_vector(file: &Bytes, target: &str) -> Result<Bytes> {
    let is_wanted = |blob: &Blob| {
        blob.kind == VECTOR && blob.properties.get(TARGET).is_some_and(|path| path == target)
    };
    let blob = footer(file)?.blobs.into_iter().find(is_wanted);
    let bytes = blob.and_then(|blob| file.get(blob.offset..)?.get(..blob.length));
    bytes
        .map(|bytes| file.slice_ref(bytes))
        .ok_or_else(|| Error::corrupt(format!("it has no deletion vector for {target}")))
}

/// Encodes a Puffin file that holds the deletion vector of `target`. Returns its bytes, and its
/// description for a manifest, in which `path` is its location.
pub fn encode(path: &str, target: &DataFile, positions: &Positions) -> Result<(Bytes, DataFile)> {
    let (offset, blob) = (MAGIC.len(), bitmap::encode(positions)?);
    let blobs = json!([{
        "type": VECTOR, "fields": [POSITION], "snapshot-id": -1, "sequence-number": -1,
        "offset": offset, "length": blob.len(),
        "properties": {TARGET: target.path, "cardinality": positions.len().to_string()},
    }]);
    let creator = concat!("floeberg ", env!("CARGO_PKG_VERSION"));
    let properties = format!(r#""created-by":"{creator}",{CHECKSUM_KIND},{CHECKSUM_KEY}"#);
    let footer = format!(r#"{{"blobs":{blobs},"properties":{{{properties}"#);
    let data = [MAGIC, &blob, MAGIC, footer.as_bytes(), &footer_end(footer.as_bytes())].concat();
    let file = DataFile {
        content: Content::PositionDeletes,
        path: path.into(),
        format: Format::Puffin,
        spec_id: target.spec_id,
        partition: target.partition.clone(),
        record_count: positions.len() as i64,
        size: data.len() as i64,
        first_row_id: None,
        details: Details {
            referenced_data_file: Some(target.path.clone()),
            content_offset: Some(offset as i64),
            content_size: Some(blob.len() as i64),
            ..Details::default()
        },
        manifest: None,
    };
    Ok((data.into(), file))
}
