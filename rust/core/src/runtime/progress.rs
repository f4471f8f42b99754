//! Lets the thread that waits for long work see how far its workers have come.
//!
//! The work starts a [`Progress`] on the calling thread, and any thread advances it. The interrupt
//! hook, which runs on the calling thread several times a second, reads it with [`progress`].

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

thread_local! {
    static CURRENT: RefCell<Weak<Progress>> = const { RefCell::new(Weak::new()) };
}

/// How much of one stage of some work is done.
pub struct Progress {
    stage: &'static str,
    done: AtomicU64,
    total: u64,
}

impl Progress {
    /// Makes this the calling thread's stage, until the result is dropped or another one starts.
    pub fn start(stage: &'static str, total: usize) -> Arc<Self> {
        let progress = Arc::new(Self { stage, done: AtomicU64::new(0), total: total as u64 });
        CURRENT.set(Arc::downgrade(&progress));
        progress
    }

    /// Counts `amount` more as done.
    pub fn advance(&self, amount: usize) {
        self.done.fetch_add(amount as u64, Relaxed);
    }

    /// Counts one item as done, and passes its result on.
    pub fn finished<T>(&self, result: T) -> T {
        self.advance(1);
        result
    }
}

/// Returns the name of this thread's stage, how much of it is done, and its total.
pub fn progress() -> Option<(&'static str, u64, u64)> {
    let current = CURRENT.with_borrow(Weak::upgrade)?;
    Some((current.stage, current.done.load(Relaxed).min(current.total), current.total))
}
