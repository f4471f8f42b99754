//! The one way into the core: without the GIL, with Ctrl-C noticed and errors translated.

use std::cell::RefCell;

use floeberg_core::{Error, runtime};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt};
use pyo3::prelude::*;

thread_local! {
    /// What a signal handler raised while this thread was in the core.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn install_hooks() {
    runtime::on_interrupt(|| {
        let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
        raised.map(|error| RAISED.set(Some(error))).is_some()
    });
    // A panic is caught and raised as an error, so it need not be printed too.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

pub fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> floeberg_core::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(|| runtime::guard(work));
    match RAISED.take() {
        Some(raised) => Err(raised),
        None => outcome.map_err(|error| translate(py, error)),
    }
}

/// The way back out: runs Python code for the core's storage layer, on any thread.
pub fn call_back<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> floeberg_core::Result<T> {
    let attached = Python::try_attach(|py| {
        work(py).map_err(|raised| {
            if !raised.is_instance_of::<PyException>(py) {
                RAISED.set(Some(raised));
                return Error::Interrupted;
            }
            let (class, why) = (raised.get_type(py).name(), raised.value(py).to_string());
            match class.map(|name| name.to_string()).as_deref() {
                Ok("InvalidArgumentError") => Error::Invalid(why),
                Ok("UnsupportedError") => Error::Unsupported(why),
                _ => Error::Storage(why),
            }
        })
    });
    attached.unwrap_or(Err(Error::Interrupted))
}

pub fn translate(py: Python<'_>, error: Error) -> PyErr {
    let class = match error {
        Error::Filter(_) => "FilterError",
        Error::Schema(_) => "SchemaError",
        Error::Invalid(_) => "InvalidArgumentError",
        Error::Corrupt(_) => "CorruptFileError",
        Error::Storage(_) => "StorageError",
        Error::NotFound(_) => "NoSuchFileError",
        Error::Unsupported(_) => "UnsupportedError",
        Error::Conflict(_) => "CommitConflictError",
        Error::Library(_) => "FloebergError",
        Error::Internal(_) => "InternalError",
        Error::Interrupted => return PyKeyboardInterrupt::new_err(()),
    };
    let raised = py
        .import("floeberg.errors")
        .and_then(|errors| errors.call_method1(class, (error.to_string(),)));
    raised.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    let category = py.import("floeberg.errors")?.getattr("FloebergWarning")?;
    py.import("warnings")?.call_method1("warn", (message, category)).map(drop)
}
