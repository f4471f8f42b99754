//! Puffin files, as the containers of deletion vectors.

use bytes::Bytes;

use super::{Positions, bitmap};
use crate::datafile::puffin::{self, Blob, MAGIC};
use crate::datafile::{Content, DataFile, Details, Format};
use crate::types::POSITION;
use crate::{Error, Result};

/// The type of a blob that holds a deletion vector.
pub const VECTOR: &str = "deletion-vector-v1";
/// The property of such a blob that names its data file.
pub const TARGET: &str = "referenced-data-file";

/// Checks the footer and each vector of a file that floeberg wrote. Other writers' footers have no
/// checksum, so their files are accepted unchecked.
pub fn check(file: &[u8]) -> Result<()> {
    if !puffin::has_checksum(file) {
        return Ok(());
    }
    for blob in puffin::blobs_of_file(file)? {
        bitmap::decode(blob.in_file(file).unwrap_or_default())?;
    }
    Ok(())
}

/// Finds the deletion vector for the data file `target` through the footer, and returns its bytes.
/// This is for manifest entries that do not record the vector's offset.
pub fn find_vector(file: &Bytes, target: &str) -> Result<Bytes> {
    let is_wanted = |blob: &Blob| {
        blob.kind == VECTOR && blob.properties.get(TARGET).is_some_and(|path| path == target)
    };
    let blob = puffin::blobs_of_file(file)?.into_iter().find(is_wanted);
    blob.and_then(|blob| blob.in_file(file))
        .map(|bytes| file.slice_ref(bytes))
        .ok_or_else(|| Error::corrupt(format!("it has no deletion vector for {target}")))
}

/// Encodes a Puffin file that holds the deletion vector of `target`. Returns its bytes, and its
/// description for a manifest, in which `path` is its location.
pub fn encode(path: &str, target: &DataFile, positions: &Positions) -> Result<(Bytes, DataFile)> {
    let (offset, blob) = (MAGIC.len(), bitmap::encode(positions)?);
    let properties = [(TARGET, target.path.clone()), ("cardinality", positions.len().to_string())];
    let described = Blob::new(VECTOR, offset as u64..(offset + blob.len()) as u64, &properties);
    let footer = puffin::encode_footer(&[Blob { fields: vec![POSITION], ..described }])?;
    let data = [MAGIC, &blob, &footer].concat();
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
