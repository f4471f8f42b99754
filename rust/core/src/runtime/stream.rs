//! Jobs run ahead on worker threads; their output arrives in order, through bounded queues.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use super::lock;
use super::worker::{Stop, as_worker, receive, spawn_error, worker};
use crate::{Error, Result};

/// Items that one job may have waiting for the consumer, unless [`Stream::limit_waiting`] says less.
const ITEMS_AHEAD: usize = 16;
/// Jobs that may wait for the consumer, beyond one for each thread.
const JOBS_AHEAD: usize = 2;

/// Hands one item to the consumer. Fails once the consumer has gone.
pub type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;
/// A unit of work that runs on one thread, and emits any number of items.
pub type Job<T> = Box<dyn FnOnce(Emit<T>) -> Result<()> + Send>;
type Jobs<T> = Box<dyn Iterator<Item = Result<Job<T>>> + Send>;
type Output<T> = Receiver<Result<T>>;

/// An iterator over the items of a sequence of jobs. Its threads start at the first `next`, and
/// stop when it is dropped.
pub struct Stream<T> {
    state: State<T>,
    stop: Stop,
}

impl<T> Drop for Stream<T> {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        // After a fork, the queues may be locked by threads that do not exist here.
        if matches!(self.state, State::Running { pid, .. } if pid != std::process::id()) {
            std::mem::forget(std::mem::replace(&mut self.state, State::Failed(fork_error())));
        }
    }
}

enum State<T> {
    Idle { jobs: Jobs<T>, threads: usize, ahead: usize },
    Running { pid: u32, outputs: Receiver<Output<T>>, current: Option<Output<T>> },
    Failed(Error),
}

impl<T: Send + 'static> Stream<T> {
    /// Prepares to run up to `threads` jobs at once. The workers advance `jobs` as they need more.
    pub fn new(
        jobs: impl Iterator<Item = Result<Job<T>>> + Send + 'static,
        threads: usize,
    ) -> Self {
        Self {
            state: State::Idle { jobs: Box::new(jobs.fuse()), threads, ahead: ITEMS_AHEAD },
            stop: Stop::default(),
        }
    }

    /// Returns a flag that any thread can set to stop the stream. Unless it was already read to the
    /// end, the stream then fails with [`Error::interrupted`].
    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// Replaces this stream's jobs with those of `next`, and keeps the stop flag. Call it only when
    /// this stream is exhausted and `next` has not started.
    pub fn continue_with(&mut self, mut next: Self) {
        std::mem::swap(&mut self.state, &mut next.state);
    }

    /// Keeps the items that wait for the consumer to about this many, but at least one for each job.
    /// It has no effect once the stream has started.
    pub fn limit_waiting(&mut self, items: usize) {
        if let State::Idle { threads, ahead, .. } = &mut self.state {
            *ahead = (items / (*threads + JOBS_AHEAD + 1)).clamp(1, ITEMS_AHEAD);
        }
    }

    fn advance(&mut self) -> Result<Option<T>> {
        if let State::Idle { jobs, threads, ahead } = &mut self.state {
            let outputs = start(
                std::mem::replace(jobs, Box::new(std::iter::empty())),
                *threads,
                *ahead,
                &self.stop,
            )?;
            self.state = State::Running { pid: std::process::id(), outputs, current: None };
        }
        match &mut self.state {
            State::Running { pid, .. } if *pid != std::process::id() => {
                std::mem::forget(std::mem::replace(&mut self.state, State::Failed(fork_error())));
                Err(fork_error())
            }
            State::Running { outputs, current, .. } => loop {
                if let Some(output) = current
                    && let Some(item) = receive(output)?
                {
                    return item.map(Some);
                }
                *current = receive(outputs)?;
                if current.is_none() {
                    return Ok(None);
                }
            },
            State::Failed(error) => Err(error.clone()),
            State::Idle { .. } => Ok(None),
        }
    }
}

impl<T: Send + 'static> Iterator for Stream<T> {
    type Item = Result<T>;

    /// After an error, every call returns that error, so a failed stream never looks complete.
    fn next(&mut self) -> Option<Result<T>> {
        self.advance().inspect_err(|error| self.state = State::Failed(error.clone())).transpose()
    }
}

fn fork_error() -> Error {
    Error::invalid("this reader was started before the process forked: scan again")
}

fn start<T: Send + 'static>(
    jobs: Jobs<T>,
    threads: usize,
    ahead: usize,
    stop: &Stop,
) -> Result<Receiver<Output<T>>> {
    let (sender, outputs) = sync_channel(threads + JOBS_AHEAD);
    let shared = Arc::new(Mutex::new((jobs, sender)));
    for _ in 0..threads {
        let (shared, stop) = (shared.clone(), stop.clone());
        worker().spawn(move || work(&shared, ahead, &stop)).map_err(spawn_error)?;
    }
    Ok(outputs)
}

fn work<T>(shared: &Mutex<(Jobs<T>, SyncSender<Output<T>>)>, ahead: usize, stop: &Stop) {
    loop {
        let (sender, output) = sync_channel(ahead);
        // Taking a job and queueing its output under one lock is what keeps the order.
        let job = {
            let (jobs, outputs) = &mut *lock(shared);
            let Some(job) = as_worker(stop, || jobs.next().transpose()).transpose() else { return };
            if outputs.send(output).is_err() {
                return;
            }
            job
        };
        let emit = &mut |item| sender.send(Ok(item)).map_err(|_| Error::interrupted());
        if let Err(error) = job.and_then(|job| as_worker(stop, || job(emit))) {
            let _ = sender.send(Err(error));
            return;
        }
    }
}
