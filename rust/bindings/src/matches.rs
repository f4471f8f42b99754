use std::sync::Arc;

use arrow_array::{Array, UInt32Array};
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use floeberg_core::mutate::{join, matches};
use pyo3::prelude::*;

use crate::call::call;
use crate::files::Files;
use crate::filter::Filter;
use crate::plan::Plan;
use crate::streams::Reader;

#[pyclass(frozen, module = "floeberg._native")]
pub struct UpsertRows(pub Arc<join::UpsertRows>);

#[pymethods]
impl UpsertRows {
    #[getter]
    fn filter(&self, py: Python<'_>) -> PyResult<Filter> {
        call(py, || self.0.filter().map(Filter))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Matches(pub matches::Matches);

#[pymethods]
impl Matches {
    #[getter]
    fn row_count(&self) -> u64 {
        self.0.row_count()
    }

    #[getter]
    fn files(&self) -> Plan {
        Plan(self.0.changed_files())
    }

    #[getter]
    fn key_files(&self) -> Plan {
        Plan(self.0.matched_files())
    }

    fn unmatched(&self) -> PyArrowType<ArrayData> {
        PyArrowType(UInt32Array::from(self.0.unmatched().to_vec()).to_data())
    }

    #[pyo3(signature = (*, lineage=false))]
    fn rows(&self, py: Python<'_>, lineage: bool) -> PyResult<Reader> {
        call(py, || self.0.rows(lineage).map(Reader::from))
    }

    #[pyo3(signature = (*, lineage=false))]
    fn survivors(&self, py: Python<'_>, lineage: bool) -> PyResult<Reader> {
        call(py, || self.0.survivors(lineage).map(Reader::from))
    }

    fn write_deletes(&self, py: Python<'_>) -> PyResult<(Files, Files)> {
        call(py, || self.0.write_deletes().map(|(added, removed)| (Files(added), Files(removed))))
    }
}
