//! Threads, interruption and process-wide state that survives a fork.

mod parallel;
mod stream;
mod vector;

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

pub use parallel::{compute, cores, map, map_blocking, map_files, map_io};
pub use stream::{Emit, Job, Stream};
pub use vector::vectorised;

use crate::{Error, ErrorKind, Result};

/// Deep filters and schemas recurse on worker threads too.
const STACK_SIZE: usize = 8 << 20;
/// How long a waiting caller goes without looking for an interruption.
pub const POLL: Duration = Duration::from_millis(50);

/// A lazily made value of which each process has its own.
pub struct PerProcess<T>(ArcSwapOption<(u32, Arc<T>)>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let pid = std::process::id();
        let seen = self.0.load_full();
        if let Some((owner, value)) = seen.as_deref()
            && *owner == pid
        {
            return Ok(value.clone());
        }
        let made = Arc::new(make()?);
        let replaced = self.0.compare_and_swap(&seen, Some(Arc::new((pid, made.clone()))));
        // The parent's value may hold locks and threads that do not exist here: never drop it.
        std::mem::forget(seen);
        Ok(match replaced.as_deref() {
            Some((owner, winner)) if *owner == pid => winner.clone(),
            _ => made,
        })
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

static INTERRUPT_HOOK: OnceLock<fn() -> bool> = OnceLock::new();

/// Set to make the workers of a job give up.
pub type Stop = Arc<AtomicBool>;

thread_local! {
    /// On a worker, the flag by which the caller of its job gives up.
    static STOP: RefCell<Option<Stop>> = const { RefCell::new(None) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Sets the function that callers' threads ask, now and then, whether to give up.
pub fn on_interrupt(hook: fn() -> bool) {
    let _ = INTERRUPT_HOOK.set(hook);
}

/// Fails if the user has asked to stop. Cheap enough to call once per batch or file.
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

/// Waits for a message, or for `None` once all senders are gone, noticing interruptions.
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

/// Calls a library's decoder, for which a panic is one way to refuse a damaged file.
pub fn guard_decoder<T, E: Into<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    guard(|| work().map_err(Into::into))
        .map_err(|error| error.reclassify(ErrorKind::Internal, ErrorKind::Library))
}

/// Turns a panic into an internal error.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Error::internal(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("panic")))
    })
}

/// Runs a piece of a job on a worker, so that [`poll`] there sees the job's flag.
fn as_worker<T>(stop: &Stop, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = STOP.replace(Some(stop.clone()));
    let outcome = poll().and_then(|()| guard(work));
    STOP.set(outer);
    outcome
}

/// Runs a clean-up to its end, even if the work before it was interrupted.
pub fn uninterrupted<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    as_worker(&Stop::default(), work)
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn worker() -> std::thread::Builder {
    std::thread::Builder::new().name("floeberg".into()).stack_size(STACK_SIZE)
}

fn no_thread(why: impl std::fmt::Display) -> Error {
    Error::library(format!("cannot start a thread: {why}"))
}
