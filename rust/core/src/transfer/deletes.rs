//! Rewrites position delete files and deletion vectors, which name the data files that they apply to.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::paths::Paths;
use super::target::Target;
use crate::datafile::{DataFile, Format, puffin};
use crate::deletes::{self, Positions, position};
use crate::table::Table;
use crate::types::POSITION;
use crate::{Error, Result};

/// What a manifest must record about a rewritten delete file.
pub struct Rewritten {
    pub size: u64,
    /// The number of deletes. It is `None` for deletion vectors, whose blobs stay as they are.
    pub rows: Option<u64>,
    /// The lowest and the highest location in a position delete file.
    pub bounds: Option<[String; 2]>,
}

/// Returns a delete file's new location. A position delete file always becomes Parquet.
pub fn location(paths: &Paths, path: &str, format: Format) -> String {
    let suffix = if matches!(format, Format::Parquet | Format::Puffin) { "" } else { ".parquet" };
    paths.of_rewritten(path) + suffix
}

/// Writes a delete file in its new place, unless it is there.
pub fn rewrite(table: &Table, target: &Target, file: &DataFile) -> Result<Rewritten> {
    let location = location(target.paths, &file.path, file.format);
    if file.format == Format::Puffin {
        let size = target.put(&location, || {
            let data = table.storage.file(&file.path)?.read()?;
            with_new_footer(&data, target.paths).map_err(|error| error.in_file(&file.path))
        })?;
        return Ok(Rewritten { size, rows: None, bounds: None });
    }
    // The rows must be sorted by location, and the new locations may have another order.
    let mut deleted = BTreeMap::<String, Positions>::new();
    for (path, positions) in position::read(table, file).map_err(|e| e.in_file(&file.path))? {
        *deleted.entry(target.paths.of(&path)).or_default() |= positions;
    }
    let size = target.create(&location, |at| {
        let deleted = deleted.iter().map(|(path, positions)| (path.as_str(), positions));
        let format = position::format(table)?;
        let written = position::write_all(table, target.storage, &format, at.into(), file, deleted);
        Ok(written?.size as u64)
    })?;
    let ends = deleted.keys().next().zip(deleted.keys().next_back());
    Ok(Rewritten {
        size,
        rows: Some(deleted.values().map(Positions::len).sum()),
        bounds: ends.map(|(lowest, highest)| [lowest.clone(), highest.clone()]),
    })
}

/// Only the footer of a Puffin file names data files, so the vectors keep their offsets.
fn with_new_footer(file: &Bytes, paths: &Paths) -> Result<Bytes> {
    deletes::puffin::check(file)?;
    // Some writers store a vector without a Puffin file around it, and so without any location.
    if !file.starts_with(puffin::MAGIC) && deletes::vector::decode(file).is_ok() {
        return Ok(file.clone());
    }
    let mut blobs = puffin::blobs_of_file(file)?;
    let mut end = puffin::MAGIC.len();
    for blob in &mut blobs {
        let bytes = blob.in_file(file).ok_or_else(|| Error::corrupt("a blob passes its end"))?;
        end = end.max(blob.offset as usize + bytes.len());
        if let Some(path) = blob.properties.get_mut(deletes::puffin::TARGET) {
            *path = paths.of(path);
        }
        (blob.fields, blob.snapshot_id, blob.sequence_number) = (vec![POSITION], -1, -1);
    }
    blobs.retain(|blob| blob.kind == deletes::puffin::VECTOR);
    Ok([&file[..end], &puffin::encode_footer(&blobs)?].concat().into())
}
