//! Reads the manifest lists and manifests of many snapshots, each once and without the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::manifest::{Manifest, ManifestFile, read_list, read_manifest};
use crate::table::{Snapshot, Table};
use crate::{Error, ErrorKind, Result, runtime};

/// How many decoded files are held in memory at a time.
const BATCH_SIZE: usize = 128;

/// Manifests by location, each with the schema id of a snapshot that lists it.
pub type Manifests = BTreeMap<Arc<str>, (Arc<ManifestFile>, Option<i32>)>;

/// Reads the metadata files of a table's snapshots.
pub struct Walk<'a> {
    pub table: &'a Arc<Table>,
    /// Whether to skip files that are missing or damaged.
    pub lenient: bool,
}

impl Walk<'_> {
    /// Returns the distinct manifests of the snapshots. `each_list` is called with the location and
    /// size of every manifest list.
    pub fn manifests(
        &self,
        snapshots: &[&Snapshot],
        mut each_list: impl FnMut(&str, u64),
    ) -> Result<Manifests> {
        let mut manifests = Manifests::new();
        let read = |snapshot: &&Snapshot| {
            Ok((
                snapshot.manifest_list.clone(),
                snapshot.schema_id,
                read_list(self.table, snapshot)?,
            ))
        };
        self.in_batches(snapshots, read, |(location, schema_id, (list, size))| {
            location.iter().for_each(|location| each_list(location, size));
            for listed in list.iter() {
                manifests.entry(listed.path.clone()).or_insert_with(|| (listed.clone(), schema_id));
            }
        })?;
        Ok(manifests)
    }

    /// Calls `examine` on each manifest in parallel, and passes its results to `collect`.
    pub fn entries<R: Send>(
        &self,
        manifests: &Manifests,
        examine: impl Fn(&Arc<Manifest>) -> Result<R> + Sync,
        collect: impl FnMut(R),
    ) -> Result<()> {
        let read = |(listed, schema_id): &&(Arc<ManifestFile>, Option<i32>)| {
            let manifest = read_manifest(&*self.table.in_schema(*schema_id)?, listed, false)?;
            // If the list has no counts, only the length can show that the manifest was truncated
            // between two blocks.
            if listed.live_files().is_none() && manifest.stored_size < listed.length {
                let why = "it is shorter than the manifest list says";
                return Err(Error::corrupt(why).in_file(&listed.path));
            }
            examine(&manifest)
        };
        self.in_batches(&manifests.values().collect::<Vec<_>>(), read, collect)
    }

    /// Calls `read` on the items in parallel, and passes its results to `collect`.
    pub fn in_batches<T: Sync, R: Send>(
        &self,
        items: &[T],
        read: impl Fn(&T) -> Result<R> + Sync,
        mut collect: impl FnMut(R),
    ) -> Result<()> {
        let remote = self.table.storage.is_remote(&self.table.location);
        let progress = runtime::Progress::start("Finding the files in use", items.len());
        for batch in items.chunks(BATCH_SIZE) {
            let found = runtime::map_io(remote, batch, |item| match read(item) {
                Err(error)
                    if self.lenient
                        && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) =>
                {
                    Ok(None)
                }
                outcome => outcome.map(Some),
            })?;
            found.into_iter().flatten().for_each(&mut collect);
            progress.advance(batch.len());
        }
        Ok(())
    }
}
