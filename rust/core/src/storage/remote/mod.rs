//! The remote stores: S3, GCS, Azure and HDFS, all through the `object_store` library.
//!
//! [`Stores`] opens one `Bucket` for each bucket and set of credentials. The other files are:
//!
//! - `settings` and `grants`: the storage properties, and temporary credentials that override them.
//! - `s3`, `gcs`, `azure` and `hdfs`: build each `service`'s client from the settings.
//! - `signing`: has a catalog sign the requests to S3.
//! - `amending` and `keys`: make the requests that the library cannot, such as for a key with `//`.
//! - `network`: the async runtime and the connection pools.
//! - `operations`: the [`Store`] methods of a bucket, which use `ranges` and `upload`.
//! - `failure`: rewords the library's errors.

mod amending;
mod azure;
mod bucket;
mod failure;
mod gcs;
mod grants;
mod hdfs;
mod keys;
mod network;
mod operations;
mod ranges;
mod s3;
mod service;
mod settings;
mod signing;
mod upload;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use grants::{Credentials, Granted};
pub use signing::Signer;

use self::bucket::Bucket;
use self::grants::{Access, Grants};
use self::service::Service;
use self::settings::Settings;
use super::{Location, Store};
use crate::runtime::{PerProcess, lock};
use crate::{ErrorKind, Result};

/// The buckets that one [`Storage`](super::Storage) has opened. A forked child opens its own.
pub struct Stores {
    settings: Settings,
    credentials: Option<Credentials>,
    signer: Option<Signer>,
    opened: PerProcess<Opened>,
}

#[derive(Default)]
struct Opened {
    /// The grants for each scheme.
    grants: Mutex<HashMap<String, Arc<Grants>>>,
    /// The buckets, by scheme, authority and the prefix of their grant.
    buckets: Mutex<HashMap<[String; 3], Arc<Bucket>>>,
}

impl Stores {
    /// Keeps the settings. Nothing is opened until it is needed.
    pub fn new(
        properties: HashMap<String, String>,
        credentials: Option<Credentials>,
        signer: Option<Signer>,
    ) -> Self {
        Self { settings: Settings::new(properties), credentials, signer, opened: PerProcess::new() }
    }

    /// Returns the store for a location, opening it on first use.
    pub fn get(&self, location: &Location) -> Result<Arc<dyn Store>> {
        self.bucket(location).map_err(|error| match error.kind() {
            ErrorKind::Storage | ErrorKind::Invalid | ErrorKind::Unsupported => {
                error.during("reach", location)
            }
            _ => error,
        })
    }

    fn bucket(&self, location: &Location) -> Result<Arc<dyn Store>> {
        let service = Service::of(&location.scheme)?;
        let opened = self.opened.get(|| Ok(Opened::default()))?;
        let grants = lock(&opened.grants)
            .entry(location.scheme.clone())
            .or_insert_with(|| Grants::new(&location.scheme, &self.settings, &self.credentials))
            .clone();
        grants.renew_if_due()?;
        let key = [location.scheme.clone(), location.authority.clone(), grants.prefix_of(location)];
        let mut buckets = lock(&opened.buckets);
        if let Some(bucket) = buckets.get(&key) {
            return Ok(bucket.clone());
        }
        let access = Access { grants, location: location.clone(), signer: self.signer.clone() };
        let bucket = Arc::new(Bucket::open(service, access, self.settings.scope(service))?);
        buckets.insert(key, bucket.clone());
        Ok(bucket)
    }
}
