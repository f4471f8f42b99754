//! Passes the core's log records to Python's `logging`, under `floeberg.core.<module>`.
//!
//! The thread that logs never takes the GIL. It could deadlock with a thread that holds the GIL
//! and waits for it, and it could outlive the interpreter. So it only puts the record in a queue.
//! The Python thread that called the core hands the queue to pyo3-log when the call returns, and
//! each time that it checks for Ctrl-C during a long call.
//!
//! Python's levels are read at the start of every call, so a change takes effect at once. While
//! debug records are off, `log::debug!` costs one atomic load.
//!
//! Records of other crates are dropped, because they may quote URLs, headers and credentials.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use floeberg_core::runtime::{PerProcess, lock};
use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3_log::{Caching, Logger};

/// The modules of the core that log at the debug level. Each can be turned on by itself.
const DEBUG_MODULES: [&str; 4] = ["plan", "read", "storage", "write"];
/// The value of `logging.DEBUG`.
const PYTHON_DEBUG: i64 = 10;
/// How long the interpreter waits at exit for a log handler that is running on a daemon thread.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static BRIDGE: OnceLock<Bridge> = OnceLock::new();
/// A forked child gets its own queue, so it neither repeats its parent's records nor waits for a
/// lock that one of its parent's threads held.
static QUEUE: PerProcess<Queue> = PerProcess::new();
/// Whether the queue may hold a record. Most calls need to look at nothing else.
static HAS_RECORDS: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is inside a log handler, which may call the core again.
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// The Python objects that logging needs.
struct Bridge {
    output: Logger,
    /// The function that masks logins and queries in error messages. Records get the same care.
    hide_url_secrets: Py<PyAny>,
    /// The loggers `floeberg.core`, `floeberg` and the root, from which a module inherits its level.
    ancestors: Vec<Py<PyAny>>,
    /// The loggers of [`DEBUG_MODULES`].
    modules: Vec<Py<PyAny>>,
}

#[derive(Default)]
struct Queue {
    records: Mutex<Vec<QueuedRecord>>,
    /// How many threads are running log handlers.
    delivering: AtomicUsize,
    /// The thread that is shutting the interpreter down. No other may run a handler after that.
    exiting: OnceLock<ThreadId>,
}

struct QueuedRecord {
    level: Level,
    target: String,
    message: String,
    file: Option<&'static str>,
    line: Option<u32>,
}

fn queue() -> Option<Arc<Queue>> {
    QUEUE.get(|| Ok(Queue::default())).ok()
}

/// Returns the top-level module of the core that a target is in, or `None` for another crate.
fn core_module(target: &str) -> Option<&str> {
    target.strip_prefix("floeberg_core::")?.split("::").next()
}

/// The logger that the `log` crate calls, on any thread.
struct QueueLogger;

impl Log for QueueLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        core_module(metadata.target()).is_some()
    }

    fn log(&self, record: &Record) {
        let Some(module) = core_module(record.target()) else { return };
        let queued = QueuedRecord {
            level: record.level(),
            target: format!("floeberg::core::{module}"),
            message: record.args().to_string(),
            file: record.file_static(),
            line: record.line(),
        };
        if let Some(queue) = queue() {
            lock(&queue.records).push(queued);
            HAS_RECORDS.store(true, SeqCst);
        }
    }

    fn flush(&self) {}
}

/// Connects the `log` crate to Python. It is called once, at import.
pub fn install(py: Python<'_>) -> PyResult<()> {
    let logging = py.import("logging")?;
    let logger = |name: &str| logging.call_method1("getLogger", (name,)).map(Bound::unbind);
    let modules = DEBUG_MODULES.iter().map(|module| logger(&format!("floeberg.core.{module}")));
    let bridge = Bridge {
        output: Logger::new(py, Caching::Nothing)?,
        hide_url_secrets: py.import("floeberg.errors")?.getattr("hide_url_secrets")?.unbind(),
        ancestors: vec![logger("floeberg.core")?, logger("floeberg")?, logger("")?],
        modules: modules.collect::<PyResult<_>>()?,
    };
    if BRIDGE.set(bridge).is_ok() && log::set_logger(&QueueLogger).is_ok() {
        py.import("atexit")?.call_method1("register", (wrap_pyfunction!(at_exit, py)?,))?;
    }
    Ok(())
}

/// Turns debug records on or off, as Python's loggers are now set. Records of the higher levels are
/// rare, so they are always queued, and Python filters them.
///
/// This reads attributes instead of calling `isEnabledFor`, which is slower and may switch threads.
pub fn refresh_level(py: Python<'_>) -> PyResult<()> {
    let Some(bridge) = BRIDGE.get() else { return Ok(()) };
    let level_of = |logger: &Py<PyAny>| -> PyResult<i64> {
        logger.bind(py).getattr(intern!(py, "level"))?.extract()
    };
    // A logger whose level is 0 inherits one.
    let mut inherited = 0;
    for logger in &bridge.ancestors {
        if inherited == 0 {
            inherited = level_of(logger)?;
        }
    }
    let mut debug = false;
    for logger in &bridge.modules {
        debug |= match level_of(logger)? {
            0 => inherited <= PYTHON_DEBUG,
            own => own <= PYTHON_DEBUG,
        };
    }
    let level = if debug { LevelFilter::Debug } else { LevelFilter::Info };
    // Workers read the level all the time, so its cache line is written only for a change.
    if log::max_level() != level {
        log::set_max_level(level);
    }
    Ok(())
}

/// Hands the queued records to Python's loggers. It returns the first exception that a handler
/// raises, such as `KeyboardInterrupt`.
pub fn deliver(py: Python<'_>) -> PyResult<()> {
    if !HAS_RECORDS.load(SeqCst) || IN_HANDLER.get() {
        return Ok(());
    }
    let (Some(bridge), Some(queue)) = (BRIDGE.get(), queue()) else { return Ok(()) };
    HAS_RECORDS.store(false, SeqCst);
    let records = std::mem::take(&mut *lock(&queue.records));
    // The records of daemon threads are discarded at exit, or else they would pile up.
    if queue.exiting.get().is_some_and(|exiting| *exiting != thread::current().id()) {
        return Ok(());
    }
    queue.delivering.fetch_add(1, SeqCst);
    IN_HANDLER.set(true);
    let outcome = records.iter().try_for_each(|record| bridge.emit(py, record));
    IN_HANDLER.set(false);
    queue.delivering.fetch_sub(1, SeqCst);
    outcome
}

impl Bridge {
    fn emit(&self, py: Python<'_>, record: &QueuedRecord) -> PyResult<()> {
        let message = self.hide_url_secrets.call1(py, (&record.message,))?;
        self.output.log(
            &Record::builder()
                .level(record.level)
                .target(&record.target)
                .file_static(record.file)
                .line(record.line)
                .args(format_args!("{message}"))
                .build(),
        );
        // pyo3-log cannot return an exception, so it leaves it set.
        PyErr::take(py).map_or(Ok(()), Err)
    }
}

/// Delivers the last records, and waits for daemon threads to leave their log handlers.
///
/// Python ends a daemon thread by unwinding its stack when it next takes the GIL. In a handler that
/// was called from Rust, that would abort the process.
#[pyfunction]
fn at_exit(py: Python<'_>) -> PyResult<()> {
    let Some(queue) = queue() else { return Ok(()) };
    queue.exiting.get_or_init(|| thread::current().id());
    let delivered = deliver(py);
    let deadline = Instant::now() + EXIT_TIMEOUT;
    while queue.delivering.load(SeqCst) > 0 && Instant::now() < deadline {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
    delivered
}
