//! A picklable list of data files and delete files.

use std::collections::HashSet;

use floeberg_core::Error;
use floeberg_core::datafile::DataFile;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::call::call;

#[pyclass(frozen, module = "floeberg._native")]
pub struct Files(pub Vec<DataFile>);

#[pymethods]
impl Files {
    #[new]
    #[pyo3(signature = (state=None))]
    fn new(py: Python<'_>, state: Option<&[u8]>) -> PyResult<Self> {
        call(py, || {
            serde_json::from_slice(state.unwrap_or(b"[]")).map(Self).map_err(Error::library)
        })
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __add__(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0[..]].concat())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Vec<u8>,))> {
        Ok((
            py.get_type::<Self>(),
            (call(py, || serde_json::to_vec(&self.0).map_err(Error::library))?,),
        ))
    }

    fn paths(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        self.0.iter().map(|file| file.path.as_str()).filter(|path| seen.insert(*path)).collect()
    }

    #[getter]
    fn record_count(&self) -> i64 {
        self.0.iter().map(|file| file.record_count.max(0)).sum()
    }

    #[getter]
    fn size(&self) -> i64 {
        self.0.iter().map(DataFile::content_size).sum()
    }
}
