//! Bindings for file I/O.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_pyarrow::PyArrowType;
use floeberg_core::storage::{self, Credentials, Relocation, Signer};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::{call, call_back};

#[pyclass(frozen, module = "floeberg._native")]
pub struct Storage(pub Arc<storage::Storage>);

#[pymethods]
impl Storage {
    #[new]
    #[pyo3(signature = (properties, relocate=None, credentials=None, signer=None))]
    fn new(
        properties: HashMap<String, String>,
        relocate: Option<HashMap<String, String>>,
        credentials: Option<Py<PyAny>>,
        signer: Option<Py<PyAny>>,
    ) -> Self {
        let credentials = credentials.map(|callback| -> Credentials {
            Arc::new(move |scheme, refused| {
                call_back(|py| callback.call1(py, (scheme, refused))?.extract(py))
            })
        });
        let signer = signer.map(|callback| -> Signer {
            Arc::new(move |region, method, url, headers| {
                call_back(|py| callback.call1(py, (region, method, url, headers))?.extract(py))
            })
        });
        Self(Arc::new(storage::Storage::signed_by(
            signer,
            properties,
            relocate.map(Relocation::new),
            credentials,
        )))
    }

    fn within(&self, py: Python<'_>, folders: Vec<String>) -> Self {
        py.detach(|| Self(Arc::new(self.0.within(&folders))))
    }

    fn reaches(&self, py: Python<'_>, location: &str) -> bool {
        py.detach(|| self.0.reaches(location))
    }

    fn read<'py>(&self, py: Python<'py>, location: &str) -> PyResult<Bound<'py, PyBytes>> {
        call(py, || self.0.file(location)?.read()).map(|data| PyBytes::new(py, &data))
    }

    fn write(&self, py: Python<'_>, location: &str, data: &[u8]) -> PyResult<()> {
        call(py, || {
            self.0.write(location, data.to_vec().into()).and_then(|()| self.0.sync(&[location]))
        })
    }

    fn exists(&self, py: Python<'_>, location: &str) -> PyResult<bool> {
        call(py, || self.0.file(location)?.exists())
    }

    fn delete(&self, py: Python<'_>, locations: Vec<String>) -> PyResult<Vec<(String, String)>> {
        let failures = call(py, || self.0.delete(&locations))?;
        Ok(failures.into_iter().map(|(location, why)| (location, why.to_string())).collect())
    }

    #[pyo3(signature = (folder, *, recursive=true))]
    fn list(
        &self,
        py: Python<'_>,
        folder: &str,
        recursive: bool,
    ) -> PyResult<PyArrowType<RecordBatch>> {
        call(py, || {
            let files = self.0.list(folder, recursive)?;
            let columns: [(&str, ArrayRef); 3] = [
                (
                    "location",
                    Arc::new(StringArray::from_iter_values(
                        files.iter().map(|file| &file.location),
                    )),
                ),
                (
                    "size",
                    Arc::new(Int64Array::from_iter_values(
                        files.iter().map(|file| file.size as i64),
                    )),
                ),
                (
                    "modified_ms",
                    Arc::new(Int64Array::from_iter_values(
                        files.iter().map(|file| file.modified_ms),
                    )),
                ),
            ];
            Ok(PyArrowType(RecordBatch::try_from_iter(columns)?))
        })
    }
}
