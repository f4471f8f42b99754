//! Credentials that come from the caller, and are asked for again before they expire.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use async_trait::async_trait;
use object_store::CredentialProvider;

use super::settings::Settings;
use crate::runtime::lock;
use crate::storage::Location;
use crate::{Error, ErrorKind, Result};

/// Refusals that come closer together than this share one renewal, and requests one failure to
/// renew: else each of the threads that were waiting would try again in its turn.
const PAUSE: Duration = Duration::from_secs(1);

/// Settings for the locations under each prefix, and for how many seconds they hold.
pub type Granted = (Vec<(String, HashMap<String, String>)>, Option<f64>);

/// Called with a scheme, and with whether the store refused what the last call granted.
pub type Credentials = Arc<dyn Fn(&str, bool) -> Result<Granted> + Send + Sync>;

pub struct Grants {
    scheme: String,
    base: Settings,
    source: Option<Credentials>,
    /// The longest prefix first. Requests read it without waiting for a renewal.
    current: ArcSwap<Vec<(String, Settings)>>,
    times: Mutex<Times>,
}

/// By the wall clock, which runs on while a laptop sleeps.
struct Times {
    due: Option<SystemTime>,
    refused: SystemTime,
    failed: Option<(SystemTime, Error)>,
}

impl Grants {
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

    pub fn renew_if_due(&self) -> Result<()> {
        let mut times = lock(&self.times);
        if times.due.is_some_and(|due| due <= SystemTime::now()) {
            self.renew(&mut times, false)?;
        }
        Ok(())
    }

    pub fn renew_after_refusal(&self) -> Result<()> {
        let mut times = lock(&self.times);
        if times.refused + PAUSE <= SystemTime::now() {
            self.renew(&mut times, true)?;
            times.refused = SystemTime::now();
        }
        Ok(())
    }

    fn renew(&self, times: &mut Times, refused: bool) -> Result<()> {
        if let Some((when, error)) = &times.failed
            && when.elapsed().is_ok_and(|since| since < PAUSE)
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

    /// Returns when to ask again.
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

/// The settings, as they change, for one location and those that share its grant.
#[derive(Clone)]
pub struct Access {
    pub grants: Arc<Grants>,
    pub location: Location,
}

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

impl Access {
    pub fn settings(&self) -> Settings {
        self.grants.matching(&self.location, |_, settings| settings.clone())
    }

    /// A provider that reads each request's credential from the settings, if they hold one now.
    pub fn provider<T: fmt::Debug + Send + Sync + 'static>(
        &self,
        read: fn(&Settings, &Location) -> Result<Option<T>>,
    ) -> Result<Option<Provider<T>>> {
        let present = read(&self.settings(), &self.location)?.is_some();
        Ok(present.then(|| Arc::new(Current { access: self.clone(), read }) as Provider<T>))
    }
}

struct Current<T> {
    access: Access,
    read: fn(&Settings, &Location) -> Result<Option<T>>,
}

impl<T> fmt::Debug for Current<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("credentials")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Current<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let Access { grants, location } = &self.access;
        let gone = || Error::storage("the renewed credentials do not cover it");
        let found = grants.matching(location, |_, settings| (self.read)(settings, location));
        found.and_then(|found| found.ok_or_else(gone)).map(Arc::new).map_err(|error| {
            object_store::Error::Generic { store: "credentials", source: Box::new(error) }
        })
    }
}
