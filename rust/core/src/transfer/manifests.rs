//! Finds the files that a manifest lists, and writes their new locations and sizes into it.

use ahash::HashMap;
use bytes::Bytes;

use super::deletes::{self, Rewritten};
use super::records::{self, FieldKey, Record};
use super::target::Target;
use crate::avro::{Fault, put_bytes, put_long};
use crate::datafile::{Content, DataFile, Details, Format};
use crate::deletes::position::PATH_ID;
use crate::manifest::{ManifestFile, Status};
use crate::{Error, Result};

const STATUS: FieldKey = (0, "status");
const PATH: FieldKey = (100, "file_path");
const FORMAT: FieldKey = (101, "file_format");
const ROWS: FieldKey = (103, "record_count");
const SIZE: FieldKey = (104, "file_size_in_bytes");
const BOUNDS: [FieldKey; 2] = [(125, "lower_bounds"), (128, "upper_bounds")];
const KEY: FieldKey = (131, "key_metadata");
const SPLITS: FieldKey = (132, "split_offsets");
const CONTENT: FieldKey = (134, "content");
const REFERENCED: FieldKey = (143, "referenced_data_file");
const ENTRY: &[FieldKey] =
    &[STATUS, PATH, FORMAT, ROWS, SIZE, BOUNDS[0], BOUNDS[1], KEY, SPLITS, CONTENT, REFERENCED];

const MANIFEST_PATH: FieldKey = (500, "manifest_path");
const MANIFEST_LENGTH: FieldKey = (501, "manifest_length");

/// Where the first row group of a Parquet file starts.
const FIRST_ROW_GROUP: i64 = 4;

/// Returns an entry's status, and as much of its file's description as reading the file needs.
fn describe(entry: &Record) -> Result<(usize, DataFile)> {
    if entry.value(KEY).is_some_and(|key| key.0.len() > 1) {
        return Err(Error::unsupported("encrypted files are not supported"));
    }
    let status = entry.number(STATUS)?.filter(|status| (0..3).contains(status));
    let file = DataFile {
        content: match entry.number(CONTENT)? {
            None | Some(0) => Content::Data,
            Some(1) => Content::PositionDeletes,
            Some(2) => Content::EqualityDeletes,
            Some(_) => return Err(Fault::Value.into()),
        },
        path: entry.text(PATH)?.ok_or(Fault::Value)?.into(),
        format: Format::named(entry.text(FORMAT)?.unwrap_or_default().as_bytes()),
        spec_id: 0,
        partition: Default::default(),
        record_count: entry.number(ROWS)?.unwrap_or(-1),
        size: entry.number(SIZE)?.unwrap_or(0).max(0),
        first_row_id: None,
        details: Details::default(),
        manifest: None,
    };
    Ok((status.ok_or(Fault::Value)? as usize, file))
}

/// Returns the added and existing files of a manifest, and checks that it is not cut off.
pub fn live_files(manifest: &Bytes, listed: &ManifestFile) -> Result<Vec<DataFile>> {
    let (mut files, mut entries) = (Vec::new(), 0);
    records::read(manifest, ENTRY, |entry| {
        let (status, file) = describe(entry)?;
        files.extend((status != Status::Deleted as usize).then_some(file));
        entries += 1;
        Ok(())
    })?;
    let counted = listed.files.iter().flatten().fold(0i64, |sum, n| sum.saturating_add(*n));
    let may_lack_entries = entries < counted || listed.live_files().is_none();
    if may_lack_entries && (manifest.len() as i64) < listed.length {
        return Err(Error::corrupt("it is shorter than the manifest list says"));
    }
    Ok(files)
}

/// Returns the bytes of the position delete files in a manifest, indexed by [`Status`].
pub fn position_delete_bytes(manifest: &Bytes) -> Result<[i64; 3]> {
    let mut bytes = [0i64; 3];
    records::read(manifest, ENTRY, |entry| {
        let (status, file) = describe(entry)?;
        if file.content == Content::PositionDeletes && file.format != Format::Puffin {
            bytes[status] = bytes[status].saturating_add(file.size);
        }
        Ok(())
    })?;
    Ok(bytes)
}

/// Returns the manifest for the new place. `rewritten` has its live delete files by old location.
pub fn rewrite(
    manifest: &Bytes,
    target: &Target,
    rewritten: &HashMap<String, Rewritten>,
) -> Result<Bytes> {
    let paths = target.paths;
    records::edit(manifest, ENTRY, |entry| {
        let (_, file) = describe(entry)?;
        if let Some(referenced) = entry.text(REFERENCED)? {
            entry.set_text(REFERENCED, &paths.of(referenced));
        }
        if file.content != Content::PositionDeletes {
            entry.set_text(PATH, &paths.of(&file.path));
            return Ok(());
        }
        // The file of a deleted entry is not known here if only earlier snapshots have it.
        let (location, known) =
            (deletes::location(paths, &file.path, file.format), rewritten.get(&file.path));
        entry.set_text(PATH, &location);
        if let Some(size) = known.map(|known| known.size).or_else(|| target.size_of(&location)) {
            entry.set_number(SIZE, size as i64);
        }
        if let Some(rows) = known.and_then(|known| known.rows) {
            entry.set_number(ROWS, rows as i64);
        }
        if file.format != Format::Puffin {
            entry.set_text(FORMAT, Format::Parquet.name());
            entry.set(SPLITS, |out| [1, FIRST_ROW_GROUP, 0].iter().for_each(|n| put_long(out, *n)));
        }
        for (end, field) in BOUNDS.into_iter().enumerate() {
            let exact = known.and_then(|known| known.bounds.as_ref()).map(|bounds| &bounds[end]);
            set_path_bound(entry, field, |old| exact.cloned().unwrap_or_else(|| paths.of(old)))?;
        }
        Ok(())
    })
}

/// Replaces the bound of the column `file_path` in a map of bounds, if it has one.
fn set_path_bound(entry: &mut Record, field: FieldKey, new: impl Fn(&str) -> String) -> Result<()> {
    let Some(mut map) = entry.value(field) else { return Ok(()) };
    let (mut pairs, mut count) = (Vec::new(), 0);
    map.items(|pair| {
        let (key, bound) = (pair.long()?, pair.bytes()?);
        put_long(&mut pairs, key);
        match key == i64::from(PATH_ID) {
            true => put_bytes(&mut pairs, new(&String::from_utf8_lossy(bound)).as_bytes()),
            false => put_bytes(&mut pairs, bound),
        }
        count += 1;
        Ok::<_, Fault>(())
    })?;
    if count > 0 {
        entry.set(field, |out| {
            put_long(out, count);
            out.extend(pairs);
            put_long(out, 0);
        });
    }
    Ok(())
}

/// Returns the manifest list for the new place, where all its manifests must be already.
pub fn rewrite_list(list: &Bytes, target: &Target) -> Result<Bytes> {
    records::edit(list, &[MANIFEST_PATH, MANIFEST_LENGTH], |listed| {
        let location = target.paths.of_rewritten(listed.text(MANIFEST_PATH)?.ok_or(Fault::Value)?);
        let size = target.size_of(&location);
        let size = size.ok_or_else(|| Error::corrupt("it changed while it was being copied"))?;
        listed.set_text(MANIFEST_PATH, &location);
        listed.set_number(MANIFEST_LENGTH, size as i64);
        Ok(())
    })
}
