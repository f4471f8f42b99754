//! Reads, writes, deletes and lists the files of a bucket, as the [`Store`] trait requires.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::bucket::{Attempt, Bucket};
use super::failure::Failure;
use super::service::Service;
use super::upload::Upload;
use super::{azure, keys, ranges};
use crate::storage::meter::count_network;
use crate::storage::{Listed, Location, Sink, Store};
use crate::{ErrorKind, Result};

impl Bucket {
    /// Reads as much of a range as the file has. Also describes the file, unless the range
    /// starts past the end.
    async fn get(
        &self,
        store: &dyn ObjectStore,
        key: &Path,
        range: GetRange,
    ) -> Attempt<(Bytes, Option<ObjectMeta>)> {
        let options = GetOptions { range: Some(range), ..GetOptions::default() };
        let request = async {
            let reply = store.get_opts(key, options).await?;
            let object = reply.meta.clone();
            let data = reply.bytes().await?;
            count_network(0, data.len());
            Ok((data, Some(object)))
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
                .map(|(data, object)| (data, object.map(|object| object.size)))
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

    fn read_part(&self, file: &Location, range: Range<u64>) -> Result<(Bytes, Listed)> {
        let (data, object) = self.run("read", file, async |store, key| {
            if !range.is_empty()
                && let (data, Some(object)) = self.get(store, key, range.clone().into()).await?
            {
                return Ok((data, object));
            }
            Ok((Bytes::new(), self.deadline.bound(store.head(key)).await?))
        })?;
        Ok((data, described(file.to_string(), &object)))
    }

    fn create(&self, file: &Location) -> Result<Box<dyn Sink>> {
        self.key(file)?;
        Ok(Box::new(Upload::new(self.clone(), file.clone())))
    }

    fn check_deletes(&self) -> Result<()> {
        self.check_delete_setting()
    }

    fn delete(&self, file: &Location) -> Result<()> {
        let request = async |store: &dyn ObjectStore, key: &Path| match self.service {
            Service::Azure => azure::delete(store, key).await,
            _ => self.deadline.bound(store.delete(key)).await,
        };
        match self.run("delete", file, request) {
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
        // A server's XML parser may trim spaces from a key, and so delete a different file. And
        // the filler of an empty segment is taken out only of URLs.
        let is_plain = |key: &str| key.trim() == key && keys::emptied(key).is_none();
        let key = |file: &&Location| self.key(file).ok().filter(|key| is_plain(key.as_ref()));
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
        if !recursive {
            return Ok(self.list_level(folder)?.0);
        }
        let objects = self.run("list", folder, async |store, key| {
            let (mut listing, mut objects) = (store.list(Some(key)), Vec::new());
            while let Some(object) = self.deadline.bound(listing.try_next()).await? {
                objects.push(object);
            }
            Ok(objects)
        })?;
        Ok(files_among(&objects, &self.key(folder)?))
    }

    fn list_level(&self, folder: &Location) -> Result<(Vec<Listed>, Vec<String>)> {
        let found = self.run("list", folder, async |store, key| {
            self.deadline.bound(store.list_with_delimiter(Some(key))).await
        })?;
        let names = found.common_prefixes.iter().filter_map(Path::filename);
        let names = names.map(|name| keys::emptied(name).unwrap_or_else(|| name.into()));
        Ok((files_among(&found.objects, &self.key(folder)?), names.collect()))
    }
}

/// Azure quotes an ETag in a header, but not in a listing. A proxy may mark it as weak.
fn described(location: String, object: &ObjectMeta) -> Listed {
    let tag = object.e_tag.as_deref().map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
    let modified_ms = object.last_modified.timestamp_millis();
    Listed { location, size: object.size, modified_ms, tag: tag.map(Into::into) }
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
        let location = keys::emptied(location).unwrap_or_else(|| location.into());
        let is_file = !location.is_empty() && !location.ends_with('/');
        is_file.then(|| described(location, object))
    };
    objects.iter().filter_map(file).collect()
}
