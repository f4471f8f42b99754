//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};

use super::failure::settings_error;
use super::grants::Access;
use super::network::{self, PooledConnector};
use super::service::Service;
use super::settings::{Settings, checked_name};
use crate::Result;
use crate::storage::Location;

/// Builds the client for the bucket of `access.location`.
pub fn open(access: &Access) -> Result<Arc<dyn ObjectStore>> {
    let settings = access.settings();
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(checked_name("bucket name", &access.location.authority)?)
        .with_client_options(network::client_options(&settings, Service::Gcs)?)
        .with_retry(network::retries(&settings, Service::Gcs)?)
        .with_http_connector(PooledConnector::default());
    if let Some(host) = settings.get("gcs.service.host") {
        let url = network::endpoint("gcs.service.host", host)?;
        builder = builder.with_base_url(url.as_str().trim_end_matches('/'));
    }
    if let Some(provider) = access.provider(token)? {
        builder = builder.with_credentials(provider);
    } else if settings.flag("gcs.no-auth")? {
        builder = builder.with_skip_signature(true);
    }
    Ok(Arc::new(builder.build().map_err(|error| settings_error(&error, &settings))?))
}

fn token(settings: &Settings, _: &Location) -> Result<Option<GcpCredential>> {
    Ok(settings.token("gcs.oauth2.token")?.map(|token| GcpCredential { bearer: token.into() }))
}
