//! The connection to one bucket, container or HDFS cluster.
//!
//! It keeps the client up to date with the bucket's region and the current credentials, and runs
//! async requests for blocking callers.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::failure::Failure;
use super::grants::Access;
use super::network::{self, RegionHint};
use super::service::Service;
use super::{azure, gcs, hdfs, keys, s3};
use crate::runtime::lock;
use crate::storage::Location;
use crate::storage::request_log::Name;
use crate::{Error, ErrorKind, Result};

/// A client of the `object_store` library.
pub type Client = Arc<dyn ObjectStore>;
/// The outcome of a request, before its error is reworded for the user.
pub type Attempt<T> = object_store::Result<T>;

/// A connection to one bucket. Clones share the client.
#[derive(Clone)]
pub struct Bucket {
    /// The kind of store that the bucket is in.
    pub service: Service,
    access: Access,
    /// The hash of the endpoint and credentials.
    pub scope: u64,
    hint: RegionHint,
    /// The client, and the region hint that it was built for.
    client: Arc<Mutex<(Option<String>, Client)>>,
    /// Whether the client deletes in bulk. That is true only of the `bulk_copy`.
    bulk: bool,
    /// A second connection to the bucket for bulk deletes, opened on first use.
    bulk_copy: Arc<OnceLock<Result<Self>>>,
    /// The time limit for each request.
    pub deadline: Deadline,
}

/// A time limit for HDFS, whose client can wait for ever. HTTP clients have their own timeouts.
#[derive(Clone, Copy)]
pub struct Deadline(Option<Duration>);

impl Deadline {
    /// Runs `work`, and fails if it outlasts the limit.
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
        Service::Azure => azure::open(access, bulk),
        Service::Hdfs => hdfs::open(access, scope),
    }
}

impl Bucket {
    /// Builds a client for the bucket. `scope` is as in [`Store::scope`](crate::storage::Store::scope).
    pub fn open(service: Service, access: Access, scope: u64) -> Result<Self> {
        Self::new(service, access, scope, false)
    }

    fn new(service: Service, access: Access, scope: u64, bulk: bool) -> Result<Self> {
        let hint = s3::region_hint(scope, &access.location.authority)?;
        let region = lock(&hint).clone();
        let client = Arc::new(Mutex::new((region, connect(service, &access, scope, &hint, bulk)?)));
        let request_timeout = network::request_timeout(&access.settings(), service)?;
        let deadline = Deadline((service == Service::Hdfs).then_some(request_timeout));
        Ok(Self { service, access, scope, hint, client, bulk, bulk_copy: Arc::default(), deadline })
    }

    /// Returns the client, after renewing credentials that are due and following a change of
    /// region.
    pub fn client(&self) -> Result<Client> {
        self.access.grants.renew_if_due()?;
        let (region, mut made) = (lock(&self.hint).clone(), lock(&self.client));
        if made.0 != region {
            *made =
                (region, connect(self.service, &self.access, self.scope, &self.hint, self.bulk)?);
        }
        Ok(made.1.clone())
    }

    /// Returns the object key of a location, without percent-decoding it, and with its empty
    /// segments [filled](keys::filled).
    pub fn key(&self, location: &Location) -> Result<Path> {
        let parsed = if self.service == Service::Hdfs {
            let steps: Vec<_> = location.path.split('/').filter(|step| !step.is_empty()).collect();
            Path::parse(steps.join("/"))
        } else {
            let key = location.path.strip_prefix('/').unwrap_or(&location.path);
            Path::parse(keys::filled(key.trim_end_matches('/')))
        };
        parsed.map_err(|_| {
            let fault = "a step that is . or .., or a control character";
            Error::unsupported(format!(
                "cannot reach {:?}: its path has {fault}",
                location.to_string()
            ))
        })
    }

    /// Runs a request, and blocks until it is done. `action` is the verb for error messages.
    ///
    /// A failed request is repeated, at most twice, if the failure revealed the bucket's region or
    /// led to new credentials. The library itself retries transient failures.
    pub fn run<T>(
        &self,
        action: &str,
        location: &Location,
        work: impl AsyncFn(&dyn ObjectStore, &Path) -> Attempt<T>,
    ) -> Result<T> {
        let (key, mut retries_left) = (self.key(location)?, 2);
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
                if let Err(error) = renewal {
                    let (name, kind) = (Name::store(location), error.kind());
                    log::warn!("could not renew the credentials that {name} refused ({kind:?})");
                }
                self.access.settings() != settings
            };
            if retries_left == 0 || !(moved || renewed) {
                return Err(self.explain(action, location, &failure));
            }
            let change = if moved { "in the bucket's own region" } else { "with new credentials" };
            log::warn!("retrying a request to {action} in {} {change}", Name::store(location));
            retries_left -= 1;
        }
    }

    /// Turns a failed request into an error for the user.
    pub fn explain(&self, action: &str, location: &Location, failure: &Failure) -> Error {
        failure.explain(action, location, self.service, &self.access.settings())
    }

    /// Fails if the settings forbid deleting this bucket's objects.
    pub fn check_delete_setting(&self) -> Result<()> {
        const KEY: &str = "s3.delete-enabled";
        let settings = self.access.settings();
        if self.service == Service::S3 && settings.get(KEY).is_some() && !settings.flag(KEY)? {
            return Err(Error::storage(format!("the storage setting {KEY} is false")));
        }
        Ok(())
    }

    /// Asks the store for the size of a file.
    pub fn size(&self, file: &Location) -> Result<u64> {
        self.run("read", file, async |store, key| {
            Ok(self.deadline.bound(store.head(key)).await?.size)
        })
    }

    /// Returns the connection that deletes in bulk, opening it on first use.
    pub fn for_bulk_deletes(&self) -> Result<&Self> {
        let open = || Self::new(self.service, self.access.clone(), self.scope, true);
        self.bulk_copy.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}
