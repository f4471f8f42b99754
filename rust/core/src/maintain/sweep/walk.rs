//! Reads the manifest lists and manifests of many snapshots, each once and past the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::manifest::{Manifest, ManifestFile, read_list, read_manifest};
use crate::table::{Snapshot, Table};
use crate::{Error, ErrorKind, Result, runtime};

/// How many files are held decoded at a time.
const AT_ONCE: usize = 128;

pub type Manifests = BTreeMap<Arc<str>, Arc<ManifestFile>>;

pub struct Walk<'a> {
    pub table: &'a Table,
    /// Whether to pass over files that are missing or damaged.
    pub lenient: bool,
}

impl Walk<'_> {
    /// The distinct manifests. `each_list` is told the location and size of every list.
    pub fn manifests(
        &self,
        snapshots: &[&Snapshot],
        mut each_list: impl FnMut(&str, u64),
    ) -> Result<Manifests> {
        let mut manifests = Manifests::new();
        let read = |snapshot: &&Snapshot| {
            Ok((snapshot.manifest_list.clone(), read_list(self.table, snapshot)?))
        };
        self.in_turns(snapshots, read, |(location, (list, size))| {
            location.iter().for_each(|location| each_list(location, size));
            for listed in list.iter() {
                manifests.entry(listed.path.clone()).or_insert_with(|| listed.clone());
            }
        })?;
        Ok(manifests)
    }

    /// Hands each manifest to `examine`, in parallel, and what that finds to `collect`.
    pub fn entries<R: Send>(
        &self,
        manifests: &Manifests,
        examine: impl Fn(&Arc<Manifest>) -> Result<R> + Sync,
        collect: impl FnMut(R),
    ) -> Result<()> {
        let read = |listed: &&Arc<ManifestFile>| {
            let manifest = read_manifest(self.table, listed, false)?;
            // Without counts, only its length can show that it was cut between two blocks.
            if listed.live_files().is_none() && manifest.stored_size < listed.length {
                let why = "it is shorter than the manifest list says";
                return Err(Error::corrupt(why).in_file(&listed.path));
            }
            examine(&manifest)
        };
        self.in_turns(&manifests.values().collect::<Vec<_>>(), read, collect)
    }

    fn in_turns<T: Sync, R: Send>(
        &self,
        items: &[T],
        read: impl Fn(&T) -> Result<R> + Sync,
        mut collect: impl FnMut(R),
    ) -> Result<()> {
        let remote = self.table.storage.is_remote(&self.table.location);
        for turn in items.chunks(AT_ONCE) {
            let found = runtime::map_io(remote, turn, |item| match read(item) {
                Err(error)
                    if self.lenient
                        && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) =>
                {
                    Ok(None)
                }
                outcome => outcome.map(Some),
            })?;
            found.into_iter().flatten().for_each(&mut collect);
        }
        Ok(())
    }
}
