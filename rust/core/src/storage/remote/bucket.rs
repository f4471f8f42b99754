//! One bucket, container or HDFS cluster, behind the blocking [`Store`] trait.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::failure::Failure;
use super::grants::Access;
use super::network::{self, RegionHint};
use super::upload::Upload;
use super::{azure, gcs, hdfs, ranges, s3};
use crate::runtime::lock;
use crate::storage::{Listed, Location, Sink, Store};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    S3,
    Gcs,
    Azure,
    Hdfs,
}

impl Service {
    pub fn of(scheme: &str) -> Result<Self> {
        match scheme {
            "s3" => Ok(Self::S3),
            "gs" => Ok(Self::Gcs),
            "abfs" | "abfss" | "wasb" | "wasbs" => Ok(Self::Azure),
            "hdfs" | "viewfs" => Ok(Self::Hdfs),
            _ => Err(Error::unsupported(format!(
                "{scheme}:// is not supported, only file, s3, gs, abfs, wasb and hdfs"
            ))),
        }
    }

    /// What its properties start with.
    pub fn key(self) -> &'static str {
        match self {
            Self::S3 => "s3.",
            Self::Gcs => "gcs.",
            Self::Azure => "adls.",
            Self::Hdfs => "hdfs.",
        }
    }

    /// What its environment variables start with.
    pub fn environment(self) -> &'static str {
        match self {
            Self::S3 => "AWS_",
            Self::Gcs => "GOOGLE_",
            Self::Azure => "AZURE_",
            Self::Hdfs => "HADOOP_",
        }
    }
}

pub type Client = Arc<dyn ObjectStore>;
pub type Attempt<T> = object_store::Result<T>;

#[derive(Clone)]
pub struct Bucket {
    service: Service,
    access: Access,
    scope: u64,
    hint: RegionHint,
    /// With the hint that it was made for.
    client: Arc<Mutex<(Option<String>, Client)>>,
    /// Whether this is the copy of a bucket whose client deletes in bulk.
    bulk: bool,
    /// That copy, once it has been needed.
    bulk_copy: Arc<OnceLock<Result<Self>>>,
    /// HTTP clients have timeouts of their own; that for HDFS can wait for ever.
    pub deadline: Deadline,
}

#[derive(Clone, Copy)]
pub struct Deadline(Option<Duration>);

impl Deadline {
    pub async fn bound<T>(self, work: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        let Some(limit) = self.0 else { return work.await };
        tokio::time::timeout(limit, work).await.unwrap_or_else(|late| {
            Err(object_store::Error::Generic { store: "HDFS", source: Box::new(late) })
        })
    }
}

fn connect(
    service: Service,
    access: &Access,
    scope: u64,
    hint: &RegionHint,
    bulk: bool,
) -> Result<Client> {
    match service {
        Service::S3 => s3::open(access, hint, bulk),
        Service::Gcs => gcs::open(access),
        Service::Azure => azure::open(access),
        Service::Hdfs => hdfs::open(access, scope),
    }
}

impl Bucket {
    pub fn open(service: Service, access: Access, scope: u64) -> Result<Self> {
        Self::new(service, access, scope, false)
    }

    fn new(service: Service, access: Access, scope: u64, bulk: bool) -> Result<Self> {
        let hint = s3::region_hint(scope, &access.location.authority)?;
        let region = lock(&hint).clone();
        let client = Arc::new(Mutex::new((region, connect(service, &access, scope, &hint, bulk)?)));
        let patience = network::patience(&access.settings(), service)?;
        let deadline = Deadline((service == Service::Hdfs).then_some(patience));
        Ok(Self { service, access, scope, hint, client, bulk, bulk_copy: Arc::default(), deadline })
    }

    /// The client, for the right region and with credentials that have time left.
    pub fn client(&self) -> Result<Client> {
        self.access.grants.renew_if_due()?;
        let (region, mut made) = (lock(&self.hint).clone(), lock(&self.client));
        if made.0 != region {
            *made =
                (region, connect(self.service, &self.access, self.scope, &self.hint, self.bulk)?);
        }
        Ok(made.1.clone())
    }

    /// The key of a location, taken literally.
    pub fn key(&self, location: &Location) -> Result<Path> {
        let parsed = if self.service == Service::Hdfs {
            let steps: Vec<_> = location.path.split('/').filter(|step| !step.is_empty()).collect();
            Path::parse(steps.join("/"))
        } else {
            Path::parse(&location.path)
        };
        parsed.map_err(|_| {
            let fault = "an empty step, a step that is . or .., or a control character";
            Error::unsupported(format!(
                "cannot reach {:?}: its path has {fault}",
                location.to_string()
            ))
        })
    }

    /// Does `work`, and again if its failure brought the right region or other credentials.
    pub fn run<T>(
        &self,
        action: &str,
        location: &Location,
        work: impl AsyncFn(&dyn ObjectStore, &Path) -> Attempt<T>,
    ) -> Result<T> {
        let (key, mut chances) = (self.key(location)?, 2);
        loop {
            let (client, settings) = (self.client()?, self.access.settings());
            let failure = match network::wait(work(&*client, &key))? {
                Ok(done) => return Ok(done),
                Err(error) => Failure::new(error),
            };
            let moved = !Arc::ptr_eq(&client, &self.client()?);
            let renewed = !moved && failure.is_refusal() && {
                let renewal = self.access.grants.renew_after_refusal();
                if renewal.as_ref().is_err_and(|error| error.is(ErrorKind::Interrupted)) {
                    return Err(Error::interrupted());
                }
                self.access.settings() != settings
            };
            if chances == 0 || !(moved || renewed) {
                return Err(self.explain(action, location, &failure));
            }
            chances -= 1;
        }
    }

    pub fn explain(&self, action: &str, location: &Location, failure: &Failure) -> Error {
        failure.explain(action, location, self.service, &self.access.settings())
    }

    pub fn size(&self, file: &Location) -> Result<u64> {
        self.run("read", file, async |store, key| {
            Ok(self.deadline.bound(store.head(key)).await?.size)
        })
    }

    /// What the file has of a range, and the file's size unless the range starts past its end.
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
        // Azure cannot count from the end.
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
        let open = || Self::new(self.service, self.access.clone(), self.scope, true);
        let bucket = self.bulk_copy.get_or_init(open).as_ref().map_err(Clone::clone)?;
        // A server's XML parser may trim a key, and so take it for another.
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

/// Leaves out the empty objects with which Hadoop and consoles mark folders.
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
