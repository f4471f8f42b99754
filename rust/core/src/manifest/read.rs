//! Reads manifests and manifest lists from storage, and checks them against what refers to them.

use std::sync::Arc;

use super::{Manifest, ManifestFile, ManifestList, Wanted, decode_list};
use crate::avro::Container;
use crate::storage::File;
use crate::table::{Snapshot, Table};
use crate::types::Type;
use crate::{Error, Result, runtime};

/// Reads a snapshot's manifest list, and returns it with its size in bytes.
///
/// A list with fewer files than the snapshot's summary counts is an error here, because it may
/// have lost live files. A scan only warns of that; see [`check_list`].
pub fn read_list(table: &Table, snapshot: &Snapshot) -> Result<(ManifestList, u64)> {
    let Some(location) = &snapshot.manifest_list else {
        return Ok((read_unlisted(table, snapshot)?, 0));
    };
    let data = table.storage.file(location)?.read()?;
    let size = data.len() as u64;
    let list = runtime::guard(|| decode_list(data)).map_err(|error| error.in_file(location))?;
    match shortfall(&list, snapshot) {
        Some(why) => Err(Error::corrupt(why).in_file(location)),
        None => Ok((list, size)),
    }
}

/// Returns a warning if the list at `location` has fewer files than its snapshot's summary counts.
/// If such a list is empty, it is certainly damaged, and the result is an error.
pub fn check_list(
    list: &ManifestList,
    snapshot: &Snapshot,
    location: &str,
) -> Result<Option<String>> {
    let warning = shortfall(list, snapshot).map(|why| match list.is_empty() {
        true => Err(Error::corrupt(why).in_file(location)),
        false => Ok(format!("{location} may be damaged: {why}")),
    });
    warning.transpose()
}

/// Describes how a manifest list has fewer files than its snapshot's summary counts, if it does.
fn shortfall(list: &ManifestList, snapshot: &Snapshot) -> Option<String> {
    [("data", false), ("delete", true)].into_iter().find_map(|(kind, deletes)| {
        let total = snapshot.total(&format!("total-{kind}-files"))?;
        let mut counts = list.iter().filter(|m| m.holds_deletes == deletes).map(|m| m.live_files());
        let listed = counts.try_fold(0i64, |sum, count| Some(sum.saturating_add(count?)))?;
        (listed < total)
            .then(|| format!("it lists {listed} {kind} files, but its snapshot counts {total}"))
    })
}

/// Describes the manifests of an early snapshot, which names them itself and has no manifest list.
pub fn read_unlisted(table: &Table, snapshot: &Snapshot) -> Result<ManifestList> {
    let id = snapshot.snapshot_id;
    let paths = snapshot.manifests.as_deref();
    let paths =
        paths.ok_or_else(|| Error::corrupt(format!("snapshot {id} has no manifest list")))?;
    let remote = table.storage.is_remote(&table.location);
    Ok(runtime::map_io(remote, paths, |path| unlisted(table, path, id))?.into())
}

/// Describes a manifest that a snapshot names directly, from its own header.
pub fn unlisted(table: &Table, path: &str, snapshot_id: i64) -> Result<Arc<ManifestFile>> {
    let data = table.storage.file(path)?.read()?;
    let length = data.len() as i64;
    let container = Container::parse(data).map_err(|error| error.in_file(path))?;
    if container.blocks.is_empty() {
        return Err(Error::corrupt("it holds no entries").in_file(path));
    }
    let spec_id =
        container.header("partition-spec-id").and_then(|id| str::from_utf8(id).ok()?.parse().ok());
    let (path, spec_id) = (path.into(), spec_id.unwrap_or(0));
    Ok(Arc::new(ManifestFile {
        path,
        length,
        spec_id,
        added_snapshot_id: snapshot_id,
        ..Default::default()
    }))
}

/// Reads a manifest. With `whole` it keeps all statistics, which rewriting the manifest needs.
pub fn read_manifest(table: &Table, listed: &ManifestFile, whole: bool) -> Result<Arc<Manifest>> {
    read(table, &table.storage.file(&listed.path)?, listed, &[], whole).map(Arc::new)
}

/// Reads a manifest from `file`, with the statistics of `columns` only.
pub fn read_statistics(
    table: &Table,
    file: &File,
    listed: &ManifestFile,
    columns: &[(i32, Type)],
) -> Result<Manifest> {
    read(table, file, listed, columns, false)
}

fn read(
    table: &Table,
    file: &File,
    listed: &ManifestFile,
    columns: &[(i32, Type)],
    whole: bool,
) -> Result<Manifest> {
    let decode = || {
        if listed.key_metadata.is_some() {
            return Err(Error::unsupported("encrypted manifests are not supported"));
        }
        let (wanted, data) =
            (Wanted { spec: table.spec(listed.spec_id)?, columns, whole }, file.read()?);
        match file.is_remote() {
            true => runtime::compute(|| Manifest::decode(data, wanted)),
            false => Manifest::decode(data, wanted),
        }
    };
    let manifest = decode().map_err(|error| error.in_file(&listed.path))?;
    listed.check(&manifest)?;
    Ok(manifest)
}

impl ManifestFile {
    /// Checks that a decoded manifest has as many entries as the manifest list counts.
    ///
    /// A manifest that is cut off between two blocks is still valid Avro, so only the counts reveal
    /// the loss. But if it has its recorded length, it is complete, and the counts are wrong.
    pub(crate) fn check(&self, manifest: &Manifest) -> Result<()> {
        let found = manifest.entry_count() as i64;
        let expected =
            self.files.iter().flatten().fold(0i64, |sum, count| sum.saturating_add(*count));
        let why = if found < expected && manifest.stored_size != self.length {
            format!("it holds {found} entries, but the manifest list counts {expected}")
        } else if found == 0 && self.live_files().is_none() && manifest.stored_size < self.length {
            "it holds no entries, and is shorter than the manifest list says".into()
        } else {
            return Ok(());
        };
        Err(Error::corrupt(why).in_file(&self.path))
    }
}
