//! Storage properties, under PyIceberg's keys.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use http::HeaderValue;

use super::service::Service;
use crate::{Error, Result};

/// The properties that identify the caller. A grant that sets any of them replaces them all.
const CREDENTIALS: [&str; 13] = [
    "s3.access-key-id",
    "s3.secret-access-key",
    "s3.session-token",
    "s3.anonymous",
    "client.access-key-id",
    "client.secret-access-key",
    "client.session-token",
    "gcs.oauth2.token",
    "adls.account-key",
    "adls.auth.shared-key.account.key",
    "adls.sas-token",
    "adls.token",
    "adls.anon",
];

/// A set of storage properties. It does not implement `Debug`, because it holds secrets.
#[derive(Clone, Default, PartialEq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Trims the values, and drops the empty ones.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let trimmed = pairs.into_iter().map(|(key, value)| (key, value.trim().to_owned()));
        Self(trimmed.filter(|(_, value)| !value.is_empty()).collect())
    }

    /// Returns these settings with a grant's on top. Credentials from the two are never mixed.
    pub fn overridden_by(&self, grant: &Self) -> Self {
        let is_credential = |key: &str| CREDENTIALS.iter().any(|start| key.starts_with(start));
        let mut merged = self.0.clone();
        if grant.0.keys().any(|key| is_credential(key)) {
            merged.retain(|key, _| !is_credential(key));
        }
        merged.extend(grant.0.clone());
        Self(merged)
    }

    /// Returns the value of a property, which is never empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Returns the value of the first of these properties that is set.
    pub fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// Returns a value that will go into a header or a host name. It must be printable ASCII
    /// without spaces, because libraries panic on other text there.
    pub fn token(&self, key: &str) -> Result<Option<&str>> {
        match self.get(key) {
            Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error::invalid(format!("{key} holds a space or a character that is not ASCII")))
            }
            value => Ok(value),
        }
    }

    /// Returns a value that will be a whole header.
    pub fn header(&self, key: &str) -> Result<Option<HeaderValue>> {
        self.token(key)?.map(|value| value.parse().map_err(Error::library)).transpose()
    }

    /// Parses a boolean property, which is false if it is not set.
    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.get(key).map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "on" | "1" | "t" | "y") => Ok(true),
            Some("false" | "no" | "off" | "0" | "f" | "n") | None => Ok(false),
            Some(other) => {
                Err(Error::invalid(format!("{key} must be true or false, not {other:?}")))
            }
        }
    }

    /// Parses a property that is a whole number, zero or more.
    pub fn count(&self, key: &str, default: usize) -> Result<usize> {
        let Some(text) = self.get(key) else { return Ok(default) };
        text.parse().map_err(|_| Error::invalid(format!("{key} must be a count, not {text:?}")))
    }

    /// Parses a property that is a positive number of seconds, with an optional fraction.
    pub fn seconds(&self, key: &str, default: u64) -> Result<Duration> {
        let Some(text) = self.get(key) else { return Ok(Duration::from_secs(default)) };
        let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or_else(|| {
            Error::invalid(format!("{key} must be a positive number of seconds, not {text:?}"))
        })
    }

    /// Replaces each secret from the settings that occurs in `text` with `***`.
    pub fn redact(&self, text: &str) -> String {
        let secret =
            |key: &str| ["key", "secret", "token", "connection"].iter().any(|w| key.contains(w));
        let secrets = self.0.iter().filter(|(key, value)| secret(key) && value.len() > 7);
        secrets.fold(text.to_owned(), |text, (_, value)| text.replace(value, "***"))
    }

    /// Hashes the properties and environment variables that decide the server and the credentials.
    pub fn scope(&self, service: Service) -> u64 {
        let mut hasher = DefaultHasher::new();
        let relevant =
            |key: &str| key.starts_with(service.property_prefix()) || key.starts_with("client.");
        self.0.iter().filter(|(key, _)| relevant(key)).for_each(|pair| pair.hash(&mut hasher));
        let from_environment = |(name, _): &(std::ffi::OsString, _)| {
            name.to_str().is_some_and(|name| name.starts_with(service.environment_prefix()))
        };
        std::env::vars_os().filter(from_environment).collect::<BTreeMap<_, _>>().hash(&mut hasher);
        hasher.finish()
    }
}

/// Checks the name of a bucket, container, account or region, which may become part of a host name.
pub fn checked_name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte);
    if name.trim_matches('.').is_empty() || !name.bytes().all(legal) {
        return Err(Error::invalid(format!("it has no valid {what}")));
    }
    Ok(name)
}
