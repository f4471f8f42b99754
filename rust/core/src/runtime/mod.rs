//! Threads, interruption, and process-wide state that is safe across a fork.
//!
//! - `parallel` applies a function to many items and waits for the results: [`map`] for
//!   computation, and [`map_blocking`] for I/O.
//! - `stream` runs jobs ahead of a consumer, and yields their output in order.
//! - `worker` lets such work be stopped. The calling thread checks for Ctrl-C in [`poll`] and sets
//!   a [`Stop`] flag, which the workers see in the same function. It also turns panics into errors.
//! - `process` has [`PerProcess`], because Python programs fork and threads do not survive that.
//! - `progress` tells the calling thread how far its workers have come.
//! - `vector` compiles a hot loop a second time, for AVX2.

mod parallel;
mod process;
mod progress;
mod stream;
mod vector;
mod worker;

pub use parallel::{compute, cores, map, map_blocking, map_files, map_io};
pub use process::{PerProcess, lock};
pub use progress::{Progress, progress};
pub use stream::{Emit, Job, Stream};
pub use vector::vectorised;
pub use worker::{POLL, Stop, guard, guard_decoder, on_interrupt, poll, receive, uninterrupted};
