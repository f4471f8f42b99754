//! Storage properties, under PyIceberg's keys.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::bucket::Service;
use crate::{Error, Result};

/// Keys that say who is asking. They are replaced together, never one by one.
const CREDENTIALS: [&str; 12] = [
    "s3.access-key-id",
    "s3.secret-access-key",
    "s3.session-token",
    "s3.anonymous",
    "client.access-key-id",
    "client.secret-access-key",
    "client.session-token",
    "gcs.oauth2.token",
    "adls.account-key",
    "adls.sas-token",
    "adls.token",
    "adls.anon",
];

/// It has no `Debug`, since it holds secrets.
#[derive(Clone, Default, PartialEq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let trimmed = pairs.into_iter().map(|(key, value)| (key, value.trim().to_owned()));
        Self(trimmed.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn overridden_by(&self, grant: &Self) -> Self {
        let is_credential = |key: &str| CREDENTIALS.iter().any(|start| key.starts_with(start));
        let mut merged = self.0.clone();
        if grant.0.keys().any(|key| is_credential(key)) {
            merged.retain(|key, _| !is_credential(key));
        }
        merged.extend(grant.0.clone());
        Self(merged)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn first(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// A value that goes into a header or a host name, where libraries panic on other text.
    pub fn token(&self, key: &str) -> Result<Option<&str>> {
        match self.get(key) {
            Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error::invalid(format!("{key} holds a space or a character that is not ASCII")))
            }
            value => Ok(value),
        }
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.get(key).map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "on" | "1" | "t" | "y") => Ok(true),
            Some("false" | "no" | "off" | "0" | "f" | "n") | None => Ok(false),
            Some(other) => {
                Err(Error::invalid(format!("{key} must be true or false, not {other:?}")))
            }
        }
    }

    pub fn count(&self, key: &str, default: usize) -> Result<usize> {
        let Some(text) = self.get(key) else { return Ok(default) };
        text.parse().map_err(|_| Error::invalid(format!("{key} must be a count, not {text:?}")))
    }

    pub fn seconds(&self, key: &str, default: u64) -> Result<Duration> {
        let Some(text) = self.get(key) else { return Ok(Duration::from_secs(default)) };
        let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or_else(|| {
            Error::invalid(format!("{key} must be a positive number of seconds, not {text:?}"))
        })
    }

    /// `text` with every secret among the settings blanked.
    pub fn redact(&self, text: &str) -> String {
        let secret =
            |key: &str| ["key", "secret", "token", "connection"].iter().any(|w| key.contains(w));
        let secrets = self.0.iter().filter(|(key, value)| secret(key) && value.len() > 7);
        secrets.fold(text.to_owned(), |text, (_, value)| text.replace(value, "***"))
    }

    /// A hash of all that decides which server is asked, and by whom.
    pub fn scope(&self, service: Service) -> u64 {
        let mut hasher = DefaultHasher::new();
        let relevant = |key: &str| key.starts_with(service.key()) || key.starts_with("client.");
        self.0.iter().filter(|(key, _)| relevant(key)).for_each(|pair| pair.hash(&mut hasher));
        let ambient = |(name, _): &(std::ffi::OsString, _)| {
            name.to_str().is_some_and(|name| name.starts_with(service.environment()))
        };
        std::env::vars_os().filter(ambient).collect::<BTreeMap<_, _>>().hash(&mut hasher);
        hasher.finish()
    }
}

/// The name of a bucket, a container or an account, which may become part of a host name.
pub fn plain_name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte);
    if name.trim_matches('.').is_empty() || !name.bytes().all(legal) {
        return Err(Error::invalid(format!("it has no valid {what}")));
    }
    Ok(name)
}
