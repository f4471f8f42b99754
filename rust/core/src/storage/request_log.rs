//! Logs each call to a store at the debug level, with its size and duration.
//!
//! A record reads `read s3://bucket/.../m0.avro: 4096 bytes in 12.3 ms`. It names no folder, because
//! the folders of data files hold partition values. It gives only the kind of an error, because
//! messages quote whole locations. While debug records are off, not even the clock is read.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use log::{Level, debug, log_enabled};

use super::{Location, Sink};
use crate::{Error, Result};

/// A location as a log record may show it: without folders, login or query.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    location: &'a Location,
    is_file: bool,
}

impl<'a> Name<'a> {
    /// Shows the bucket and the file's own name.
    pub fn file(location: &'a Location) -> Self {
        Self { location, is_file: true }
    }

    /// Shows the bucket alone, for a folder or for many files.
    pub fn store(location: &'a Location) -> Self {
        Self { location, is_file: false }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dots = if self.location.is_local() { "..." } else { "/..." };
        write!(f, "{}", Location { path: dots.into(), ..self.location.clone() })?;
        if self.is_file {
            let name = self.location.path.rsplit(['/', '\\']).next().unwrap_or_default();
            write!(f, "/{}", name.split('?').next().unwrap_or_default().escape_debug())?;
        }
        Ok(())
    }
}

/// How much a successful call transferred, found or deleted.
pub enum Amount {
    Bytes(usize),
    Files(usize),
}

/// Runs `request` and logs it. `amount` measures the result, and is called only for the record.
pub fn logged<T>(
    action: &str,
    name: Name,
    amount: impl FnOnce(&T) -> Amount,
    request: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let start = log_enabled!(Level::Debug).then(Instant::now);
    let outcome = request();
    if let Some(start) = start {
        record(action, name, outcome.as_ref().map(amount), start.elapsed());
    }
    outcome
}

fn record(action: &str, name: Name, outcome: Result<Amount, &Error>, time: Duration) {
    let outcome = match outcome {
        Ok(Amount::Bytes(count)) => format!("{count} bytes"),
        Ok(Amount::Files(count)) => format!("{count} files"),
        Err(error) => format!("failed ({:?})", error.kind()),
    };
    debug!("{action} {name}: {outcome} in {:.1} ms", time.as_secs_f64() * 1e3);
}

/// Logs the writing of a file as one record, when the file is finished or a call fails.
pub struct LoggedSink {
    sink: Box<dyn Sink>,
    location: Location,
    bytes: usize,
    /// The time spent in the store, without the time that the caller took between writes.
    time: Duration,
}

impl LoggedSink {
    /// Returns the sink that `create` makes, wrapped only if debug records are on.
    pub fn around(
        location: &Location,
        create: impl FnOnce() -> Result<Box<dyn Sink>>,
    ) -> Result<Box<dyn Sink>> {
        if !log_enabled!(Level::Debug) {
            return create();
        }
        let start = Instant::now();
        let sink = create().inspect_err(|error| {
            record("write", Name::file(location), Err(error), start.elapsed())
        })?;
        Ok(Box::new(Self { sink, location: location.clone(), bytes: 0, time: start.elapsed() }))
    }
}

impl Sink for LoggedSink {
    fn write(&mut self, data: Bytes) -> Result<()> {
        let start = Instant::now();
        self.bytes += data.len();
        let outcome = self.sink.write(data);
        self.time += start.elapsed();
        outcome
            .inspect_err(|error| record("write", Name::file(&self.location), Err(error), self.time))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let start = Instant::now();
        let outcome = self.sink.finish();
        let amount = outcome.as_ref().map(|()| Amount::Bytes(self.bytes));
        record("write", Name::file(&self.location), amount, self.time + start.elapsed());
        outcome
    }
}
