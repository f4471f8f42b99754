//! Bindings for readers and writers of Arrow batches.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_pyarrow::{IntoPyArrow, PyArrowType};
use arrow_schema::{Schema, SchemaRef};
use floeberg_core::runtime::{Stop, lock};
use floeberg_core::{Error, Result, read, write};
use pyo3::prelude::*;

use crate::call::call;
use crate::files::Files;

#[pyclass(frozen, weakref, module = "floeberg._native")]
pub struct Reader {
    schema: SchemaRef,
    stop: Stop,
    batches: Mutex<read::Reader>,
}

impl From<read::Reader> for Reader {
    fn from(reader: read::Reader) -> Self {
        Self {
            schema: reader.schema.clone(),
            stop: reader.stop.clone(),
            batches: Mutex::new(reader),
        }
    }
}

#[pymethods]
impl Reader {
    #[getter]
    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Arc::unwrap_or_clone(self.schema.clone()))
    }

    /// Exports the batches as one stream, so that the schema is converted only once.
    fn read_all<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let batches: Vec<_> = call(py, || lock(&self.batches).by_ref().collect())?;
        let stream = RecordBatchIterator::new(batches.into_iter().map(Ok), self.schema.clone());
        let stream: Box<dyn RecordBatchReader + Send> = Box::new(stream);
        stream.into_pyarrow(py)?.call_method0("read_all")
    }

    fn stop(&self) {
        self.stop.store(true, Relaxed);
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        Ok(call(py, || lock(&self.batches).next().transpose())?.map(PyArrowType))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Writer {
    schema: SchemaRef,
    /// `None` once it has finished, failed or been aborted.
    writer: Mutex<Option<write::Writer>>,
}

impl From<write::Writer> for Writer {
    fn from(writer: write::Writer) -> Self {
        Self { schema: writer.schema().clone(), writer: Mutex::new(Some(writer)) }
    }
}

impl Writer {
    fn take(slot: &mut Option<write::Writer>) -> Result<write::Writer> {
        slot.take().ok_or_else(|| Error::invalid("the writer is closed"))
    }

    /// Writes batches. A failure may have lost rows, so it drops the writer, which deletes its
    /// files.
    pub fn feed(&self, write: impl FnOnce(&mut write::Writer) -> Result<()>) -> Result<()> {
        let mut slot = lock(&self.writer);
        let mut writer = Self::take(&mut slot)?;
        write(&mut writer)?;
        *slot = Some(writer);
        Ok(())
    }
}

#[pymethods]
impl Writer {
    #[getter]
    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Arc::unwrap_or_clone(self.schema.clone()))
    }

    fn write(&self, py: Python<'_>, batch: PyArrowType<RecordBatch>) -> PyResult<()> {
        call(py, || self.feed(|writer| writer.write(&batch.0)))
    }

    fn write_all(&self, py: Python<'_>, reader: &Reader) -> PyResult<()> {
        call(py, || {
            self.feed(|writer| lock(&reader.batches).try_for_each(|batch| writer.write(&batch?)))
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Files> {
        call(py, || Self::take(&mut lock(&self.writer))?.finish().map(Files))
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || {
            drop(lock(&self.writer).take());
            Ok(())
        })
    }
}
