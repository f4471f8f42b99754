//! Google Cloud Storage, through its XML API.

use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{HeaderValue, ObjectStore, StaticCredentialProvider};

use super::amending::{Amending, Amendments};
use super::failure::settings_error;
use super::grants::Access;
use super::network::{self, PooledConnector};
use super::service::Service;
use super::settings::{Settings, checked_name};
use crate::storage::Location;
use crate::{Error, Result};

/// Builds the client for the bucket of `access.location`.
pub fn open(access: &Access) -> Result<Arc<dyn ObjectStore>> {
    let settings = access.settings();
    let amendments = Amendments { user_project: user_project(&settings)?, ..Amendments::default() };
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(checked_name("bucket name", &access.location.authority)?)
        .with_client_options(network::client_options(&settings, Service::Gcs)?)
        .with_retry(network::retries(&settings, Service::Gcs, false)?)
        .with_http_connector(Amending {
            amendments: Arc::new(amendments),
            pool: PooledConnector::default(),
        });
    if let Some(host) = settings.get("gcs.service.host") {
        let url = network::endpoint("gcs.service.host", host)?;
        builder = builder.with_base_url(url.as_str().trim_end_matches('/'));
    }
    if let Some(provider) = access.provider(token)? {
        builder = builder.with_credentials(provider);
    } else if settings.flag("gcs.no-auth")? {
        // Without any credential, the library would read the default ones and might refuse them.
        let unused = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_skip_signature(true).with_credentials(Arc::new(unused));
    }
    Ok(Arc::new(builder.build().map_err(|error| settings_error(&error, &settings))?))
}

/// The project that pays for requests to a requester-pays bucket.
fn user_project(settings: &Settings) -> Result<Option<HeaderValue>> {
    match settings.header("gcs.user-project")? {
        None if settings.flag("gcs.requester-pays")? => {
            let why = "gcs.requester-pays needs gcs.project-id, which names the project that pays";
            settings.header("gcs.project-id")?.ok_or_else(|| Error::invalid(why)).map(Some)
        }
        named => Ok(named),
    }
}

fn token(settings: &Settings, _: &Location) -> Result<Option<GcpCredential>> {
    Ok(settings.token("gcs.oauth2.token")?.map(|token| GcpCredential { bearer: token.into() }))
}
