//! State that threads share, and that stays usable after a fork or a panic.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapOption;

use crate::Result;

/// A value that is created on first use, and created afresh in a forked child.
pub struct PerProcess<T>(ArcSwapOption<(u32, Arc<T>)>);

impl<T> PerProcess<T> {
    /// Creates an empty cell, which can be a `static`.
    pub const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    /// Returns this process's value, calling `make` if there is none yet. If threads race, each may
    /// call `make`, but only one value is kept.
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

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
