//! Runs work so that it can be interrupted, and so that a panic becomes an error.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// The stack size of worker threads, which recurse through deeply nested filters and schemas.
pub(super) const STACK_SIZE: usize = 8 << 20;
/// How often a waiting thread checks for an interruption.
pub const POLL: Duration = Duration::from_millis(50);

static INTERRUPT_HOOK: OnceLock<fn() -> bool> = OnceLock::new();

/// A flag that tells the workers of a job to stop.
pub type Stop = Arc<AtomicBool>;

thread_local! {
    /// On a worker thread, the stop flag of the job that it is running.
    pub(super) static STOP: RefCell<Option<Stop>> = const { RefCell::new(None) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Sets the function that [`poll`] calls, outside worker threads, to learn whether the user has
/// interrupted. Only the first hook that is set counts.
pub fn on_interrupt(hook: fn() -> bool) {
    let _ = INTERRUPT_HOOK.set(hook);
}

/// Fails if the user has interrupted or, on a worker, if its job was stopped. It is cheap enough to
/// call once per batch or file.
pub fn poll() -> Result<()> {
    if let Some(stopped) = STOP.with_borrow(|stop| stop.as_ref().map(|stop| stop.load(Relaxed))) {
        return if stopped { Err(Error::interrupted()) } else { Ok(()) };
    }
    let now = Instant::now();
    if LAST_POLL.get().is_some_and(|last| now - last < POLL) {
        return Ok(());
    }
    LAST_POLL.set(Some(now));
    match INTERRUPT_HOOK.get() {
        Some(interrupted) if interrupted() => Err(Error::interrupted()),
        _ => Ok(()),
    }
}

/// Waits for a message while checking for interruptions. Returns `None` once all senders are gone.
pub fn receive<T>(receiver: &Receiver<T>) -> Result<Option<T>> {
    loop {
        poll()?;
        match receiver.recv_timeout(POLL) {
            Ok(message) => return Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

/// Calls a library's decoder, which may panic on a damaged file. A panic becomes a library error,
/// so that the file is blamed and not floeberg.
pub fn guard_decoder<T, E: Into<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    guard(|| work().map_err(Into::into))
        .map_err(|error| error.reclassify(ErrorKind::Internal, ErrorKind::Library))
}

/// Runs `work`, and turns a panic into an internal error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Error::internal(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("panic")))
    })
}

/// Runs part of a job, so that [`poll`] sees the job's stop flag and a panic becomes an error.
pub(super) fn as_worker<T>(stop: &Stop, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = STOP.replace(Some(stop.clone()));
    let outcome = poll().and_then(|()| guard(work));
    STOP.set(outer);
    outcome
}

/// Runs a clean-up to its end, even if the work before it was interrupted.
pub fn uninterrupted<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    as_worker(&Stop::default(), work)
}

/// Returns a builder for a worker thread.
pub(super) fn worker() -> std::thread::Builder {
    std::thread::Builder::new().name("floeberg".into()).stack_size(STACK_SIZE)
}

/// Builds the error for a thread that the operating system refused to start.
pub(super) fn spawn_error(why: impl std::fmt::Display) -> Error {
    Error::library(format!("cannot start a thread: {why}"))
}
