//! The one way to call the core: it releases the GIL, notices Ctrl-C, delivers log records, and
//! translates errors into Python exceptions.

use std::cell::RefCell;

use floeberg_core::{Error, ErrorKind, runtime};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::logging;

thread_local! {
    /// The exception that a signal handler or a log handler raised while this thread was in the core.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Installs the core's interrupt hook and the panic hook. It is called once, at import.
pub fn install_hooks() {
    runtime::on_interrupt(|| {
        let check = |py: Python<'_>| {
            let delivered = py.check_signals().and_then(|()| logging::deliver(py));
            delivered.and_then(|()| report_progress(py)).err()
        };
        Python::try_attach(check).flatten().map(|error| RAISED.set(Some(error))).is_some()
    });
    // A panic is caught and raised as an error, so it need not be printed too.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

/// Tells Python how far the work that this thread waits for has come, if that work counts.
fn report_progress(py: Python<'_>) -> PyResult<()> {
    let Some(progress) = runtime::progress() else { return Ok(()) };
    py.import("floeberg.progress")?.call_method1("report", progress).map(drop)
}

/// Runs `work` without the GIL, and turns its error or panic into a Python exception.
pub fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> floeberg_core::Result<T> + Send,
) -> PyResult<T> {
    logging::refresh_level(py)?;
    let outcome = py.detach(|| runtime::guard(work));
    let raised = RAISED.take();
    let delivered = logging::deliver(py);
    match raised {
        Some(raised) => Err(raised),
        None => delivered.and(outcome.map_err(|error| translate(py, &error))),
    }
}

/// Runs Python code on behalf of the core's storage layer, on any thread, and turns its exception
/// into an error of the core.
pub fn call_back<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> floeberg_core::Result<T> {
    let attached = Python::try_attach(|py| {
        work(py).map_err(|raised| {
            if !raised.is_instance_of::<PyException>(py) {
                RAISED.set(Some(raised));
                return Error::interrupted();
            }
            let (class, why) = (raised.get_type(py).name(), raised.value(py).to_string());
            match class.map(|name| name.to_string()).as_deref() {
                Ok("InvalidArgumentError") => Error::invalid(why),
                Ok("UnsupportedError") => Error::unsupported(why),
                _ => Error::storage(why),
            }
        })
    });
    attached.unwrap_or_else(|| Err(Error::interrupted()))
}

/// Returns the exception of `floeberg.errors` for an error, with the error's fields as attributes.
pub fn translate(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Filter => "FilterError",
        ErrorKind::Schema => "SchemaError",
        ErrorKind::Invalid => "InvalidArgumentError",
        ErrorKind::Corrupt => "CorruptFileError",
        ErrorKind::Storage => "StorageError",
        ErrorKind::NotFound => "NoSuchFileError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Conflict => "CommitConflictError",
        ErrorKind::Library => "FloebergError",
        ErrorKind::Internal => "InternalError",
        ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(()),
    };
    let create = || {
        let fields = PyDict::new(py);
        fields.set_item("file", error.file())?;
        fields.set_item("column", error.column())?;
        fields.set_item("position", error.position())?;
        py.import("floeberg.errors")?.call_method(class, (error.to_string(),), Some(&fields))
    };
    create().map_or_else(|failure| failure, PyErr::from_value)
}

/// Issues a `FloebergWarning`.
pub fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    let category = py.import("floeberg.errors")?.getattr("FloebergWarning")?;
    py.import("warnings")?.call_method1("warn", (message, category)).map(drop)
}
