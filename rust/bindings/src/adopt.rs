//! Bindings for adopting Parquet files that other programs wrote.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use arrow_pyarrow::PyArrowType;
use arrow_schema::Schema;
use floeberg_core::Error;
use floeberg_core::adopt::{self, Progress, SourceVector, VectorBlob};
use pyo3::prelude::*;

use crate::call::call;
use crate::files::Files;
use crate::plan::Plan;
use crate::storage::Storage;
use crate::table::TableFiles;

#[pyclass(frozen, module = "floeberg._native")]
pub struct Lake(adopt::Lake);

#[pymethods]
impl Lake {
    #[new]
    fn new(
        py: Python<'_>,
        storage: &Storage,
        locations: Vec<String>,
        progress: Py<PyAny>,
    ) -> PyResult<Self> {
        reporting(py, &progress, |progress| {
            adopt::Lake::new(&storage.0, &locations, progress).map(Self)
        })
    }

    #[staticmethod]
    fn of_files(
        py: Python<'_>,
        storage: &Storage,
        columns: Vec<String>,
        files: Vec<(String, Vec<Option<String>>)>,
        progress: Py<PyAny>,
    ) -> PyResult<Self> {
        reporting(py, &progress, |progress| {
            adopt::Lake::of_files(&storage.0, &columns, files, progress).map(Self)
        })
    }

    fn layouts(&self) -> Vec<(&str, PyArrowType<Schema>, Vec<String>)> {
        let layouts = self.0.layouts.iter();
        layouts
            .map(|s| (s.first_file.as_str(), PyArrowType(s.schema.clone()), s.folders.clone()))
            .collect()
    }

    fn folders(&self) -> Vec<(&str, BTreeSet<Option<&str>>)> {
        self.0.folders()
    }

    fn skipped(&self) -> Vec<String> {
        self.0.skipped.clone()
    }

    fn first_in(&self, py: Python<'_>, files: &Files) -> Option<&str> {
        py.detach(|| self.0.first_in(&files.0))
    }

    fn adopt(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        folder_ids: HashMap<String, i32>,
        progress: Py<PyAny>,
    ) -> PyResult<Files> {
        reporting(py, &progress, |progress| {
            self.0.adopt(&table.0, &folder_ids, progress).map(Files)
        })
    }
}

#[derive(FromPyObject)]
pub enum Blob {
    Stored(String, u64, u64),
    Inline(Vec<u8>),
}

#[pyfunction]
pub fn catch_up(
    py: Python<'_>,
    plan: &Plan,
    kept: HashSet<String>,
    described: &Files,
    vectors: HashMap<String, (Blob, u64)>,
) -> PyResult<(Files, Files, Files)> {
    let converted = |(path, (blob, cardinality))| {
        let blob = match blob {
            Blob::Stored(location, start, end) => VectorBlob::Stored(location, start..end),
            Blob::Inline(bytes) => VectorBlob::Inline(bytes),
        };
        (path, SourceVector { blob, cardinality })
    };
    let vectors = vectors.into_iter().map(converted).collect();
    let [added, deletes, removed] =
        call(py, || adopt::catch_up(&plan.0, &kept, &described.0, &vectors))?;
    Ok((Files(added), Files(deletes), Files(removed)))
}

/// Like [`call`], for work that reports progress to a Python function. If that function raises an
/// exception, the work stops and the exception is passed on.
fn reporting<T: Send>(
    py: Python<'_>,
    listener: &Py<PyAny>,
    work: impl FnOnce(Progress) -> floeberg_core::Result<T> + Send,
) -> PyResult<T> {
    let raised = OnceLock::new();
    let report = |stage: &str, done: usize, total: usize| {
        Python::attach(|py| listener.call1(py, (stage, done, total)).map(drop)).map_err(|error| {
            raised.get_or_init(|| error);
            Error::interrupted()
        })
    };
    let outcome = call(py, || work(&report));
    raised.into_inner().map_or(outcome, Err)
}
