//! The stores for locations that are not on this machine: S3, GCS, Azure and HDFS.

mod azure;
mod bucket;
mod failure;
mod gcs;
mod grants;
mod hdfs;
mod network;
mod ranges;
mod s3;
mod settings;
mod upload;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use grants::{Credentials, Granted};

use self::bucket::{Bucket, Service};
use self::grants::{Access, Grants};
use self::settings::Settings;
use super::{Location, Store};
use crate::runtime::{PerProcess, lock};
use crate::{ErrorKind, Result};

pub struct Stores {
    settings: Settings,
    credentials: Option<Credentials>,
    opened: PerProcess<Opened>,
}

#[derive(Default)]
struct Opened {
    /// By scheme.
    grants: Mutex<HashMap<String, Arc<Grants>>>,
    /// By scheme, authority and the prefix of the grant.
    buckets: Mutex<HashMap<[String; 3], Arc<Bucket>>>,
}

impl Stores {
    pub fn new(properties: HashMap<String, String>, credentials: Option<Credentials>) -> Self {
        Self { settings: Settings::new(properties), credentials, opened: PerProcess::new() }
    }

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
        let access = Access { grants, location: location.clone() };
        let bucket = Arc::new(Bucket::open(service, access, self.settings.scope(service))?);
        buckets.insert(key, bucket.clone());
        Ok(bucket)
    }
}
