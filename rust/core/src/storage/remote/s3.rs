//! Amazon S3, and the stores that speak its protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::{HeaderValue, ObjectStore};

use super::amending::{Amending, Amendments, Signature};
use super::failure::settings_error;
use super::grants::Access;
use super::network::{self, PooledConnector, RegionHint};
use super::service::Service;
use super::settings::{Settings, checked_name};
use super::signing::Signing;
use crate::runtime::{PerProcess, lock};
use crate::storage::Location;
use crate::{Error, Result};

const REGION: [&str; 3] = ["s3.region", "client.region", "client.assume-role.region"];
const CANNED_ACLS: [&str; 7] = [
    "private",
    "public-read",
    "public-read-write",
    "authenticated-read",
    "aws-exec-read",
    "bucket-owner-read",
    "bucket-owner-full-control",
];

/// Returns the shared record of a bucket's region. It lasts as long as the process, so that only
/// the first request to the bucket can go to a wrong region.
pub fn region_hint(scope: u64, bucket: &str) -> Result<RegionHint> {
    static HINTS: PerProcess<Mutex<HashMap<(u64, String), RegionHint>>> = PerProcess::new();
    let hints = HINTS.get(|| Ok(Mutex::default()))?;
    Ok(lock(&hints).entry((scope, bucket.to_owned())).or_default().clone())
}

/// Builds the client for the bucket of `access.location`. With `bulk`, it deletes through
/// `DeleteObjects`, which not every S3-compatible store has.
pub fn open(access: &Access, hint: &RegionHint, bulk: bool) -> Result<Arc<dyn ObjectStore>> {
    let settings = access.settings();
    let bucket = checked_name("bucket name", &access.location.authority)?;
    let amendments = Arc::new(Amendments { acl: acl(&settings)?, ..Amendments::default() });
    let connector =
        Amending { amendments: amendments.clone(), pool: PooledConnector(hint.clone()) };
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_client_options(network::client_options(&settings, Service::S3)?)
        .with_retry(network::retries(&settings, Service::S3, bulk)?)
        .with_http_connector(connector)
        .with_disable_bulk_delete(!bulk);
    if let Some(region) = lock(hint).as_deref().or(settings.first(&REGION)) {
        builder = builder.with_region(checked_name("region in s3.region", region)?);
    }
    if settings.flag("s3.requester-pays")? {
        builder = builder.with_request_payer(true);
    }
    let builder = with_encryption(with_addressing(builder, &settings, bucket)?, &settings)?;
    let region = region_of(&builder);
    let store = with_signing(builder, access, &settings, hint, &amendments)?.build();
    let store = store.map_err(|error| settings_error(&error, &settings))?;
    amendments
        .signature
        .get_or_init(|| Signature::Aws(Arc::downgrade(store.credentials()), region));
    Ok(Arc::new(store))
}

fn region_of(builder: &AmazonS3Builder) -> String {
    builder.get_config_value(&Key::Region).unwrap_or_else(|| "us-east-1".into())
}

fn acl(settings: &Settings) -> Result<Option<HeaderValue>> {
    if settings.get("s3.acl").is_some_and(|name| !CANNED_ACLS.contains(&name)) {
        return Err(Error::invalid(format!("s3.acl must be one of {}", CANNED_ACLS.join(", "))));
    }
    settings.header("s3.acl")
}

/// Sets the endpoint, and whether the bucket is named in the host or in the path.
fn with_addressing(
    mut builder: AmazonS3Builder,
    settings: &Settings,
    bucket: &str,
) -> Result<AmazonS3Builder> {
    // The library knows only the domain `amazonaws.com`.
    let region = region_of(&builder);
    let china = region.starts_with("cn-").then(|| format!("{region}.amazonaws.com.cn"));
    if let (Some(domain), None) = (&china, builder.get_config_value(&Key::StsEndpoint)) {
        builder = builder.with_config(Key::StsEndpoint, format!("https://sts.{domain}"));
    }
    let from_environment =
        [Key::S3Endpoint, Key::Endpoint].iter().find_map(|k| builder.get_config_value(k));
    let Some(text) = settings.get("s3.endpoint").or(from_environment.as_deref()) else {
        // Amazon's certificate covers one level of host names, in lower case.
        let hosted = !bucket.contains(|c: char| c == '.' || c == '_' || c.is_ascii_uppercase());
        let hosted = hosted && !settings.flag("s3.path-style-access")?;
        let express = bucket.ends_with("--x-s3");
        if let Some(domain) = china {
            if express {
                return Err(Error::unsupported("directory buckets in China are not supported"));
            }
            let start = if hosted { format!("{bucket}.") } else { String::new() };
            builder = builder.with_config(Key::S3Endpoint, format!("https://{start}s3.{domain}"));
        }
        return Ok(builder.with_virtual_hosted_style_request(hosted).with_s3_express(express));
    };
    let mut url = network::endpoint("s3.endpoint", text)?;
    let hosted = settings.flag("s3.force-virtual-addressing")?;
    if hosted {
        let host = url.domain().map(|domain| format!("{bucket}.{domain}"));
        if host.is_none_or(|host| url.set_host(Some(&host)).is_err()) {
            let why = "s3.force-virtual-addressing needs a host name in s3.endpoint";
            return Err(Error::invalid(why));
        }
    }
    let endpoint = url.as_str().trim_end_matches('/');
    Ok(builder.with_config(Key::S3Endpoint, endpoint).with_virtual_hosted_style_request(hosted))
}

fn with_encryption(builder: AmazonS3Builder, settings: &Settings) -> Result<AmazonS3Builder> {
    let key = settings.first(&["s3.sse-kms-key-id", "s3.sse.key"]);
    let kind = match settings.first(&["s3.server-side-encryption", "s3.sse.type"]) {
        None if key.is_some() => "aws:kms",
        None | Some("none") => return Ok(builder),
        Some("AES256" | "s3") => "AES256",
        Some("aws:kms" | "kms") => "aws:kms",
        Some("aws:kms:dsse" | "dsse-kms") => "aws:kms:dsse",
        Some(other) => {
            return Err(Error::unsupported(format!("the encryption {other:?} is not supported")));
        }
    };
    // The library names these two keys only as text.
    let pairs = [("aws_server_side_encryption", Some(kind)), ("aws_sse_kms_key_id", key)];
    pairs.into_iter().try_fold(builder, |builder, (name, value)| match value {
        Some(value) => Ok(builder.with_config(name.parse().map_err(Error::library)?, value)),
        None => Ok(builder),
    })
}

/// Sets where the credentials come from, or fails if there can be none.
fn with_signing(
    builder: AmazonS3Builder,
    access: &Access,
    settings: &Settings,
    hint: &RegionHint,
    amendments: &Arc<Amendments>,
) -> Result<AmazonS3Builder> {
    if settings.flag("s3.anonymous")? {
        return Ok(builder.with_skip_signature(true));
    }
    if let Some(provider) = access.provider(keys)? {
        return Ok(builder.with_credentials(provider));
    }
    if let Some(signer) = access.signer.clone() {
        let signing =
            Signing { signer, region: region_of(&builder), pool: PooledConnector(hint.clone()) };
        // A signer would have to be sent the body of a bulk delete, which names the files.
        let builder = builder.with_skip_signature(true).with_disable_bulk_delete(true);
        return Ok(
            builder.with_http_connector(Amending { amendments: amendments.clone(), pool: signing })
        );
    }
    // The library asks the instance metadata service unless all keys of one of these are set.
    let sources: [&[Key]; 4] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    ];
    let is_set = |key: &Key| builder.get_config_value(key).is_some_and(|text| !text.is_empty());
    if sources.iter().any(|source| source.iter().all(is_set)) {
        return Ok(builder);
    }
    if settings.get("s3.signer").is_some() || settings.flag("s3.remote-signing-enabled")? {
        let why = "remote signing works only in the process that loaded the table from its \
                   catalog: have that vend credentials, or set s3.access-key-id and s3.secret-access-key";
        return Err(Error::unsupported(why));
    }
    // AWS's own clients obey the next two variables, but the library does not read them.
    let variable = |name| std::env::var(name).ok().filter(|text| !text.is_empty());
    if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|text| text.eq_ignore_ascii_case("true")) {
        return Err(Error::storage(
            "no AWS credentials were found: set s3.access-key-id and s3.secret-access-key, or \
             s3.profile-name, or s3.anonymous for a public bucket",
        ));
    }
    Ok(match variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        Some(endpoint) => builder.with_metadata_endpoint(endpoint.trim_end_matches('/')),
        None => builder,
    })
}

fn keys(settings: &Settings, _: &Location) -> Result<Option<AwsCredential>> {
    for scope in ["s3", "client"] {
        let part =
            |name| Ok::<_, Error>(settings.token(&format!("{scope}.{name}"))?.map(String::from));
        match (part("access-key-id")?, part("secret-access-key")?) {
            (Some(key_id), Some(secret_key)) => {
                return Ok(Some(AwsCredential {
                    key_id,
                    secret_key,
                    token: part("session-token")?,
                }));
            }
            (None, None) => {}
            _ => {
                let why =
                    format!("{scope}.access-key-id and {scope}.secret-access-key go together");
                return Err(Error::invalid(why));
            }
        }
    }
    Ok(None)
}
