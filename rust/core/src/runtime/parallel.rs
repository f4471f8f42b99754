//! Fork-join helpers. The calling thread only waits, so that it can notice an interruption.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::worker::{STACK_SIZE, STOP, Stop, as_worker, receive, spawn_error, worker};
use super::{PerProcess, lock};
use crate::{Error, Result};

/// How many threads wait for I/O at once, and so how many requests are in flight.
const IO_THREADS: usize = 64;
/// About how many bytes of downloaded files may be in memory while they wait to be decoded.
const BYTES_IN_FLIGHT: u64 = 256 << 20;

/// The number of compute threads: `FLOEBERG_THREADS`, or else the cores that the process may use.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| {
        let chosen = std::env::var("FLOEBERG_THREADS").ok().and_then(|text| text.parse().ok());
        chosen.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
    })
}

fn pool() -> Result<Arc<ThreadPool>> {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    POOL.get(|| {
        ThreadPoolBuilder::new()
            .num_threads(cores())
            .stack_size(STACK_SIZE)
            .thread_name(|_| "floeberg".into())
            .build()
            .map_err(spawn_error)
    })
}

/// Processes the item with the given index. It is `dyn` so that the code for threads and channels
/// is compiled once, not once for each caller.
type Piece<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

/// Applies `work` to each item and returns the results in order. `run` chooses the threads: it gets
/// the number of items, and a function that processes one by its index.
fn map_with<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
    run: impl FnOnce(usize, Piece) -> Result<()>,
) -> Result<Vec<R>> {
    let slots: Vec<_> = items.map(|item| Mutex::new((Some(item), None))).collect();
    run(slots.len(), &|number| {
        let (item, result) = &mut *lock(&slots[number]);
        *result = item.take().map(&work).transpose()?;
        Ok(())
    })?;
    slots.iter().map(|slot| lock(slot).1.take().ok_or_else(Error::interrupted)).collect()
}

/// Runs `work` on the compute pool, so that many waiting I/O threads do not all compute at once.
pub fn compute<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    fn in_pool(_: usize, piece: Piece) -> Result<()> {
        // Outside a worker, run in place. No other threads compete with this one, and it must stay
        // able to notice an interruption.
        let Some(stop) = STOP.with_borrow(Clone::clone) else { return piece(0) };
        pool()?.install(|| as_worker(&stop, || piece(0)))
    }
    map_with([work].into_iter(), |work| work(), in_pool)?.pop().ok_or_else(Error::interrupted)
}

/// Applies `work` to each item on all cores. Results keep their order; an error stops the rest.
pub fn map<T: Send, R: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    map_with(items.into_iter(), work, on_cores)
}

fn on_cores(count: usize, piece: Piece) -> Result<()> {
    if count <= 1 {
        return (0..count).try_for_each(piece);
    }
    let outer = STOP.with_borrow(Clone::clone);
    let stop = outer.clone().unwrap_or_default();
    let each = |number| as_worker(&stop, || piece(number));
    let all = || (0..count).into_par_iter().with_max_len(1).try_for_each(each);
    let pool = pool()?;
    if outer.is_some() {
        return pool.install(all);
    }
    let (sender, receiver) = channel();
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(all())));
        next(&receiver, &stop)?.unwrap_or_else(|| Err(Error::interrupted()))
    })
}

/// Like [`map`], on many threads, for work that mostly waits.
pub fn map_blocking<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    map_on_threads(IO_THREADS, items, work)
}

/// Like [`map_io`], for work that downloads whole files of about `size` bytes each. The smaller the
/// files are, the more of them are in flight.
pub fn map_files<T: Sync, R: Send>(
    remote: bool,
    size: u64,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if !remote {
        return map(items.iter().collect(), work);
    }
    let threads = (BYTES_IN_FLIGHT / size.max(1)) as usize;
    map_on_threads(threads.clamp(IO_THREADS / 4, IO_THREADS * 2), items, work)
}

fn map_on_threads<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    map_with(items.iter(), work, |count, piece| on_threads(threads, count, piece))
}

fn on_threads(threads: usize, count: usize, piece: Piece) -> Result<()> {
    if count <= 1 {
        return (0..count).try_for_each(piece);
    }
    let (stop, taken) = (Stop::default(), AtomicUsize::new(0));
    let (sender, receiver) = channel();
    std::thread::scope(|scope| {
        for _ in 0..count.min(threads) {
            let (sender, stop, taken) = (sender.clone(), &stop, &taken);
            let started = worker().spawn_scoped(scope, move || {
                let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
                let mut numbers = numbers.take_while(|number| *number < count);
                let _ = sender.send(numbers.try_for_each(|n| as_worker(stop, || piece(n))));
            });
            started.inspect_err(|_| stop.store(true, Relaxed)).map_err(spawn_error)?;
        }
        drop(sender);
        while let Some(outcome) = next(&receiver, &stop)? {
            outcome.inspect_err(|_| stop.store(true, Relaxed))?;
        }
        Ok(())
    })
}

/// For work that reads files: [`map_blocking`] if they are remote, else [`map`].
pub fn map_io<T: Sync, R: Send>(
    remote: bool,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if remote { map_blocking(items, work) } else { map(items.iter().collect(), work) }
}

/// Waits for a worker's message. If the wait is interrupted, it tells the workers to stop.
fn next<T>(receiver: &Receiver<T>, stop: &Stop) -> Result<Option<T>> {
    receive(receiver).inspect_err(|_| stop.store(true, Relaxed))
}
