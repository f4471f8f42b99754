//! Reads deletion vectors, each of which holds the deleted positions of one data file.

use super::bitmap::damaged;
pub use super::bitmap::{decode, encode};
use super::{Positions, puffin};
use crate::datafile::DataFile;
use crate::table::Table;
use crate::{Error, Result};

/// Reads the vector that a manifest entry describes, and checks it against the entry's record
/// count.
pub fn read(table: &Table, file: &DataFile) -> Result<Positions> {
    let (stored, details) = (table.storage.file(&file.path)?, &file.details);
    if details.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
        return Err(Error::unsupported("encrypted files are not supported"));
    }
    let blob = match details.content_offset.zip(details.content_size) {
        Some((offset, size)) if offset < 0 || size < 0 => {
            return Err(damaged("has a negative offset or size"));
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
            Err(damaged(format!("holds {found} positions, but its manifest counts {listed}")))
        }
        _ => Ok(positions),
    }
}
