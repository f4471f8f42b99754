//! Bindings for file I/O.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_pyarrow::PyArrowType;
use floeberg_core::Error;
use floeberg_core::storage::{self, Credentials, Listed, Relocation, Signer};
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

    fn metered(&self) -> Self {
        Self(Arc::new(self.0.metered()))
    }

    fn take_costs(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        call(py, || serde_json::to_vec(&self.0.take_costs()?).map_err(Error::library))
    }

    fn skipping(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        call(py, || serde_json::to_vec(&self.0.skipping()).map_err(Error::library))
    }

    fn reaches(&self, py: Python<'_>, location: &str) -> bool {
        py.detach(|| self.0.reaches(location))
    }

    fn read<'py>(&self, py: Python<'py>, location: &str) -> PyResult<Bound<'py, PyBytes>> {
        call(py, || self.0.file(location)?.read()).map(|data| PyBytes::new(py, &data))
    }

    fn read_part<'py>(
        &self,
        py: Python<'py>,
        location: &str,
        start: u64,
        end: u64,
    ) -> PyResult<(Bound<'py, PyBytes>, Version)> {
        let (data, file) = call(py, || self.0.file(location)?.read_part(start..end))?;
        Ok((PyBytes::new(py, &data), (file.size, file.modified_ms, file.tag)))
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

    fn undeletable(
        &self,
        py: Python<'_>,
        locations: Vec<String>,
    ) -> PyResult<Vec<(String, String)>> {
        let failures = call(py, || self.0.undeletable(&locations))?;
        Ok(failures.into_iter().map(|(location, why)| (location, why.to_string())).collect())
    }

    #[pyo3(signature = (folder, *, recursive=true))]
    fn list(
        &self,
        py: Python<'_>,
        folder: &str,
        recursive: bool,
    ) -> PyResult<PyArrowType<RecordBatch>> {
        call(py, || listing(&self.0.list(folder, recursive)?))
    }

    fn list_level(
        &self,
        py: Python<'_>,
        folder: &str,
    ) -> PyResult<(PyArrowType<RecordBatch>, Vec<String>)> {
        call(py, || {
            let (files, folders) = self.0.list_level(folder)?;
            Ok((listing(&files)?, folders))
        })
    }
}

/// A file's size, the time of its last change in milliseconds, and its tag.
type Version = (u64, i64, Option<String>);

fn listing(files: &[Listed]) -> floeberg_core::Result<PyArrowType<RecordBatch>> {
    let locations = StringArray::from_iter_values(files.iter().map(|file| &file.location));
    let sizes = Int64Array::from_iter_values(files.iter().map(|file| file.size as i64));
    let times = Int64Array::from_iter_values(files.iter().map(|file| file.modified_ms));
    let tags: StringArray = files.iter().map(|file| file.tag.as_deref()).collect();
    let columns: [(&str, ArrayRef); 4] = [
        ("location", Arc::new(locations)),
        ("size", Arc::new(sizes)),
        ("modified_ms", Arc::new(times)),
        ("tag", Arc::new(tags)),
    ];
    Ok(PyArrowType(RecordBatch::try_from_iter(columns)?))
}
