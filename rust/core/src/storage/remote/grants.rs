//! Temporary credentials, which a callback supplies and which are renewed before they expire.
//!
//! A grant is a set of storage properties for the locations under one prefix, such as the
//! credentials that a REST catalog vends for a table.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use async_trait::async_trait;
use object_store::CredentialProvider;

use super::settings::Settings;
use super::signing::Signer;
use crate::runtime::lock;
use crate::storage::Location;
use crate::{Error, ErrorKind, Result};

/// The shortest time between two renewals after a refusal, or after a renewal failed. Without it,
/// each of the waiting threads would call the callback in turn.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// What a [`Credentials`] callback returns: the properties for each location prefix, and the number
/// of seconds after which to ask again, if any.
pub type Granted = (Vec<(String, HashMap<String, String>)>, Option<f64>);

/// A callback that supplies credentials. It is given the URL scheme, and whether the store refused
/// the credentials from the previous call.
pub type Credentials = Arc<dyn Fn(&str, bool) -> Result<Granted> + Send + Sync>;

/// The current grants for one URL scheme.
pub struct Grants {
    scheme: String,
    base: Settings,
    source: Option<Credentials>,
    /// The settings for each prefix, longest first. Requests read them without waiting for a
    /// renewal.
    current: ArcSwap<Vec<(String, Settings)>>,
    times: Mutex<Times>,
}

/// When renewals happened and are due. These use the wall clock, which runs on while a laptop
/// sleeps.
struct Times {
    due: Option<SystemTime>,
    refused: SystemTime,
    failed: Option<(SystemTime, Error)>,
}

impl Grants {
    /// Starts without grants, and with a renewal due. `base` applies wherever no grant does.
    pub fn new(scheme: &str, base: &Settings, source: &Option<Credentials>) -> Arc<Self> {
        let long_ago = SystemTime::UNIX_EPOCH;
        Arc::new(Self {
            scheme: scheme.into(),
            base: base.clone(),
            source: source.clone(),
            current: ArcSwap::default(),
            times: Mutex::new(Times { due: Some(long_ago), refused: long_ago, failed: None }),
        })
    }

    /// Calls the callback if the grants have run out or were never fetched.
    pub fn renew_if_due(&self) -> Result<()> {
        let mut times = lock(&self.times);
        if times.due.is_some_and(|due| due <= SystemTime::now()) {
            self.renew(&mut times, false)?;
        }
        Ok(())
    }

    /// Calls the callback because the store refused a request, unless that was just done.
    pub fn renew_after_refusal(&self) -> Result<()> {
        let mut times = lock(&self.times);
        if times.refused + RENEWAL_INTERVAL <= SystemTime::now() {
            self.renew(&mut times, true)?;
            times.refused = SystemTime::now();
        }
        Ok(())
    }

    fn renew(&self, times: &mut Times, refused: bool) -> Result<()> {
        if let Some((when, error)) = &times.failed
            && when.elapsed().is_ok_and(|since| since < RENEWAL_INTERVAL)
        {
            return Err(error.clone());
        }
        times.due = self.ask(refused).inspect_err(|error| {
            if !error.is(ErrorKind::Interrupted) {
                times.failed = Some((SystemTime::now(), error.clone()));
            }
        })?;
        Ok(())
    }

    /// Calls the callback and stores its grants. Returns when the next renewal is due.
    fn ask(&self, refused: bool) -> Result<Option<SystemTime>> {
        let Some(source) = &self.source else { return Ok(None) };
        let (granted, seconds) = source(&self.scheme, refused)?;
        let prepare = |(prefix, grant): (String, HashMap<String, String>)| {
            (Location::parse(&prefix).to_string(), self.base.overridden_by(&Settings::new(grant)))
        };
        let mut grants: Vec<_> = granted.into_iter().map(prepare).collect();
        grants.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        self.current.store(Arc::new(grants));
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(lifetime.and_then(|lifetime| SystemTime::now().checked_add(lifetime)))
    }

    /// Returns the prefix of the grant that covers a location, or an empty string if none does.
    pub fn prefix_of(&self, location: &Location) -> String {
        self.matching(location, |prefix, _| prefix.to_owned())
    }

    fn matching<T>(&self, location: &Location, take: impl Fn(&str, &Settings) -> T) -> T {
        // The slash lets the grant for `folder/` cover a listing of `folder`.
        let (text, grants) = (format!("{location}/"), self.current.load());
        match grants.iter().find(|(prefix, _)| text.starts_with(prefix)) {
            Some((prefix, settings)) => take(prefix, settings),
            None => take("", &self.base),
        }
    }
}

/// A view of the current settings for one location, and for all others under the same grant.
#[derive(Clone)]
pub struct Access {
    /// The grants for the location's scheme.
    pub grants: Arc<Grants>,
    /// The location that selects the grant.
    pub location: Location,
    /// What signs requests if the settings hold no keys.
    pub signer: Option<Signer>,
}

/// What the library asks for a credential before each request.
pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

impl Access {
    /// Returns the settings as they are now. A renewal may change them.
    pub fn settings(&self) -> Settings {
        self.grants.matching(&self.location, |_, settings| settings.clone())
    }

    /// Returns a provider that calls `read` on the current settings before each request, or `None`
    /// if the settings hold no credential.
    pub fn provider<T: fmt::Debug + Send + Sync + 'static>(
        &self,
        read: fn(&Settings, &Location) -> Result<Option<T>>,
    ) -> Result<Option<Provider<T>>> {
        let present = read(&self.settings(), &self.location)?.is_some();
        Ok(present
            .then(|| Arc::new(CurrentCredential { access: self.clone(), read }) as Provider<T>))
    }
}

/// The provider behind [`Access::provider`].
struct CurrentCredential<T> {
    access: Access,
    read: fn(&Settings, &Location) -> Result<Option<T>>,
}

impl<T> fmt::Debug for CurrentCredential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("credentials")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for CurrentCredential<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let Access { grants, location, .. } = &self.access;
        let gone = || Error::storage("the renewed credentials do not cover it");
        let found = grants.matching(location, |_, settings| (self.read)(settings, location));
        found.and_then(|found| found.ok_or_else(gone)).map(Arc::new).map_err(|error| {
            object_store::Error::Generic { store: "credentials", source: Box::new(error) }
        })
    }
}
