//! Azure Blob Storage and Data Lake Storage, both through the blob API.

use std::sync::Arc;

use object_store::azure::{
    AzureAccessKey, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder, split_sas,
};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};

use super::amending::{Amending, Amendments, AsDelete, Signature};
use super::failure::settings_error;
use super::grants::Access;
use super::network::{self, PooledConnector};
use super::service::Service;
use super::settings::{Settings, checked_name};
use crate::storage::Location;
use crate::{Error, Result};

/// The domains of Azure's clouds. Credentials are sent to the host in a location only if it is in
/// one of them.
const CLOUDS: [&str; 4] =
    ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"];

/// PyIceberg's and Iceberg Java's names for the same settings.
const ACCOUNT_NAME: [&str; 2] = ["adls.account-name", "adls.auth.shared-key.account.name"];
const ACCOUNT_KEY: [&str; 2] = ["adls.account-key", "adls.auth.shared-key.account.key"];

/// The parts of `container@account.dfs.core.windows.net`, or of a bare `container`.
struct Address<'a> {
    container: &'a str,
    host: &'a str,
    account: String,
    /// Whether the account's key, signature and endpoint in the settings are for this account.
    is_configured: bool,
}

impl<'a> Address<'a> {
    fn new(settings: &Settings, location: &'a Location) -> Result<Self> {
        let (container, host) =
            location.authority.split_once('@').unwrap_or((&location.authority, ""));
        let configured = settings.first(&ACCOUNT_NAME).or(connection(settings, "AccountName"));
        let from_environment = std::env::var("AZURE_STORAGE_ACCOUNT_NAME").ok();
        let named = host.split('.').next().filter(|name| !name.is_empty());
        let account = named.or(configured).or(from_environment.as_deref()).unwrap_or_default();
        Ok(Self {
            container: checked_name("container name", container)?,
            host,
            account: checked_name("account name, and adls.account-name is not set", account)?
                .into(),
            is_configured: configured.is_none_or(|name| name.eq_ignore_ascii_case(account)),
        })
    }

    fn endpoint(&self, settings: &Settings) -> Result<String> {
        let account = &self.account;
        let scheme = settings.get("adls.blob-storage-scheme").unwrap_or("https");
        let stated = connection(settings, "BlobEndpoint").or(settings.get("adls.account-host"));
        let text = match (stated, settings.get("adls.blob-storage-authority")) {
            (Some(stated), _) if self.is_configured => stated.to_owned(),
            (_, Some(domain)) if domain.starts_with('.') => format!("{scheme}://{account}{domain}"),
            (_, Some(authority)) => format!("{scheme}://{authority}/{account}"),
            _ => format!("https://{account}.blob.{}", self.cloud(settings)?),
        };
        Ok(network::endpoint("the Azure endpoint", &text)?.as_str().trim_end_matches('/').into())
    }

    fn cloud<'s>(&'s self, settings: &'s Settings) -> Result<&'s str> {
        match self.host.splitn(3, '.').nth(2) {
            None => Ok(connection(settings, "EndpointSuffix").unwrap_or(CLOUDS[0])),
            Some(cloud) if CLOUDS.contains(&cloud) => Ok(cloud),
            Some(_) => Err(Error::invalid(
                "its host is not Azure's: if you trust it, name it in adls.account-host",
            )),
        }
    }
}

/// Builds the client for the container of `access.location`. With `bulk`, it is for Blob Batch.
pub fn open(access: &Access, bulk: bool) -> Result<Arc<dyn ObjectStore>> {
    let settings = access.settings();
    let address = Address::new(&settings, &access.location)?;
    let amendments = Arc::new(Amendments::default());
    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_account(&address.account)
        .with_container_name(address.container)
        .with_endpoint(address.endpoint(&settings)?)
        .with_client_options(network::client_options(&settings, Service::Azure)?)
        .with_retry(network::retries(&settings, Service::Azure, bulk)?)
        .with_http_connector(Amending {
            amendments: amendments.clone(),
            pool: PooledConnector::default(),
        });
    let principal = [
        ("adls.tenant-id", Key::AuthorityId),
        ("adls.client-id", Key::ClientId),
        ("adls.client-secret", Key::ClientSecret),
    ];
    for (name, key) in principal {
        if let Some(value) = settings.get(name) {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(provider) = access.provider(credential)? {
        builder = builder.with_credentials(provider);
    } else if settings.flag("adls.anon")? {
        builder = builder.with_skip_signature(true);
    }
    let store = builder.build().map_err(|error| settings_error(&error, &settings))?;
    let credentials = Arc::downgrade(store.credentials());
    amendments.signature.get_or_init(|| Signature::Azure(credentials, address.account));
    Ok(Arc::new(store))
}

/// Deletes one blob without Blob Batch. Success is reported as "not found": see [`AsDelete`].
pub async fn delete(store: &dyn ObjectStore, key: &Path) -> object_store::Result<()> {
    let mut options = GetOptions { head: true, ..GetOptions::default() };
    options.extensions.insert(AsDelete);
    store.get_opts(key, options).await?;
    let source = Box::new(Error::internal("the request to delete was not sent"));
    Err(object_store::Error::Generic { store: "Azure", source })
}

/// Picks the credential from the settings: a SAS token, else a bearer token, else an account key.
fn credential(settings: &Settings, location: &Location) -> Result<Option<AzureCredential>> {
    let address = Address::new(settings, location)?;
    let own = |keys: &[&str], part| {
        settings.first(keys).or(connection(settings, part)).filter(|_| address.is_configured)
    };
    let account = &address.account;
    let names = [address.host.into(), format!("{account}.dfs.{}", CLOUDS[0]), account.clone()];
    let vended = names.iter().find_map(|name| settings.get(&format!("adls.sas-token.{name}")));
    let malformed = |what| Error::invalid(format!("the Azure {what} is malformed"));
    if let Some(signature) = vended.or(own(&["adls.sas-token"], "SharedAccessSignature")) {
        let pairs = split_sas(signature).map_err(|_| malformed("SAS token"))?;
        return Ok(Some(AzureCredential::SASToken(pairs)));
    }
    if let Some(token) = settings.token("adls.token")? {
        return Ok(Some(AzureCredential::BearerToken(token.into())));
    }
    let key = own(&ACCOUNT_KEY, "AccountKey").map(AzureAccessKey::try_new).transpose();
    Ok(key.map_err(|_| malformed("account key"))?.map(AzureCredential::AccessKey))
}

/// Returns the value of one `name=value` part of `adls.connection-string`.
fn connection<'a>(settings: &'a Settings, name: &str) -> Option<&'a str> {
    let mut parts =
        settings.get("adls.connection-string")?.split(';').filter_map(|p| p.split_once('='));
    parts.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}
