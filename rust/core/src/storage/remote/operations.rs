//! Reads, writes, deletes and lists the files of a bucket, as the [`Store`] trait requires.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::bucket::{Attempt, Bucket};
use super::failure::Failure;
use super::ranges;
use super::service::Service;
use super::upload::Upload;
use crate::storage::{Listed, Location, Sink, Store};
use crate::{ErrorKind, Result};

impl Bucket {
    /// Reads as much of a range as the file has. Also returns the file's size, unless the range
    /// starts past the end.
    async fn get(
        &self,
        store: &dyn ObjectStore,
        key: &Path,
        range: GetRange,
    ) -> Attempt<(Bytes, Option<u64>)> {
        let options = GetOptions { range: Some(range), ..GetOptions::default() };
        let request = async {
            let reply = store.get_opts(key, options).await?;
            let size = reply.meta.size;
            Ok((reply.bytes().await?, Some(size)))
        };
        match self.deadline.bound(request).await.map_err(Failure::new) {
            Err(failure) if failure.is_past_the_end() => Ok((Bytes::new(), None)),
            outcome => outcome.map_err(Failure::into_error),
        }
    }
}

impl Store for Bucket {
    fn scope(&self) -> u64 {
        self.scope
    }

    fn exists(&self, file: &Location) -> Result<bool> {
        match self.size(file) {
            Err(error) if error.is(ErrorKind::NotFound) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    fn read(&self, file: &Location) -> Result<Bytes> {
        self.run("read", file, async |store, key| {
            self.deadline.bound(async { store.get(key).await?.bytes().await }).await
        })
    }

    fn read_tail(&self, file: &Location, length: u64, size_hint: u64) -> Result<(Bytes, u64)> {
        // Azure does not support ranges that count from the end of a file.
        let guess = match self.service {
            Service::Azure => GetRange::Bounded(size_hint.saturating_sub(length)..size_hint.max(1)),
            _ => GetRange::Suffix(length),
        };
        let fetch = |range: GetRange| {
            self.run("read", file, async |store, key| self.get(store, key, range.clone()).await)
        };
        let size = match if length > 0 { fetch(guess)? } else { (Bytes::new(), None) } {
            (tail, Some(size)) if self.service != Service::Azure || size == size_hint => {
                return Ok((tail, size));
            }
            (_, Some(size)) => size,
            (_, None) => self.size(file)?,
        };
        let tail = size.saturating_sub(length)..size;
        Ok((if tail.is_empty() { Bytes::new() } else { fetch(tail.into())?.0 }, size))
    }

    fn read_ranges(&self, file: &Location, wanted: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.run("read", file, async |store, key| {
            let fetch =
                |range: Range<u64>| async { Ok(self.get(store, key, range.into()).await?.0) };
            ranges::read(wanted, fetch).await
        })
    }

    fn create(&self, file: &Location) -> Result<Box<dyn Sink>> {
        self.key(file)?;
        Ok(Box::new(Upload::new(self.clone(), file.clone())))
    }

    fn delete(&self, file: &Location) -> Result<()> {
        match self
            .run("delete", file, async |store, key| self.deadline.bound(store.delete(key)).await)
        {
            Err(error) if error.is(ErrorKind::NotFound) => Ok(()),
            outcome => outcome,
        }
    }

    fn bulk_delete_size(&self) -> usize {
        match self.service {
            Service::S3 => 1000,
            Service::Azure => 256,
            Service::Gcs | Service::Hdfs => 1,
        }
    }

    fn delete_in_bulk(&self, files: &[&Location]) -> Result<Vec<bool>> {
        let bucket = self.for_bulk_deletes()?;
        // A server's XML parser may trim spaces from a key, and so delete a different file.
        let key =
            |file: &&Location| self.key(file).ok().filter(|k| k.as_ref().trim() == k.as_ref());
        let keys: Vec<Option<Path>> = files.iter().map(key).collect();
        let deleted = bucket.run("delete", files[0], async |store, _| {
            let asked: Vec<_> = keys.iter().flatten().cloned().map(Ok).collect();
            let outcomes: Vec<_> = store.delete_stream(stream::iter(asked).boxed()).collect().await;
            // If nothing was deleted, the failure may call for another region or new credentials.
            match outcomes.iter().any(Result::is_ok) {
                true => Ok(outcomes.into_iter().flatten().collect()),
                false => outcomes.into_iter().collect::<Attempt<HashSet<Path>>>(),
            }
        })?;
        Ok(keys.iter().map(|key| key.as_ref().is_some_and(|key| deleted.contains(key))).collect())
    }

    fn list(&self, folder: &Location, recursive: bool) -> Result<Vec<Listed>> {
        let objects = self.run("list", folder, async |store, key| {
            if !recursive {
                return Ok(self
                    .deadline
                    .bound(store.list_with_delimiter(Some(key)))
                    .await?
                    .objects);
            }
            let (mut listing, mut objects) = (store.list(Some(key)), Vec::new());
            while let Some(object) = self.deadline.bound(listing.try_next()).await? {
                objects.push(object);
            }
            Ok(objects)
        })?;
        Ok(files_among(&objects, &self.key(folder)?))
    }
}

/// Converts a listing, leaving out the empty objects that Hadoop and consoles use to mark folders.
fn files_among(objects: &[ObjectMeta], folder: &Path) -> Vec<Listed> {
    let prefix = if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") };
    let keys = objects.iter().map(|object| object.location.as_ref());
    let folders: HashSet<&str> =
        keys.flat_map(|key| key.match_indices('/').map(|(end, _)| &key[..end])).collect();
    let file = |object: &ObjectMeta| {
        let key = object.location.as_ref();
        let location =
            key.strip_prefix(&prefix).filter(|_| object.size > 0 || !folders.contains(key))?;
        let modified_ms = object.last_modified.timestamp_millis();
        Some(Listed { location: location.into(), size: object.size, modified_ms })
    };
    objects.iter().filter_map(file).collect()
}
