//! Bindings for scan plans, and for the rows that a plan matches.

use std::sync::{Arc, Mutex};

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow_data::ArrayData;
use arrow_pyarrow::{PyArrowType, Table};
use floeberg_core::mutate::PackedMatches;
use floeberg_core::read::{with_compact, with_lineage};
use floeberg_core::runtime::lock;
use floeberg_core::types::Field;
use floeberg_core::{Error, Result, mutate, plan};
use pyo3::prelude::*;

use crate::call::call;
use crate::files::Files;
use crate::filter::{Filter, Step, residuals};
use crate::streams::{Reader, Writer};

/// The state of a split, its size, and its rows if they are known.
type Split = (Vec<u8>, u64, Option<u64>);

#[pyclass(frozen, module = "floeberg._native")]
pub struct Plan(pub plan::Plan);

#[pymethods]
impl Plan {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }

    fn report(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        call(py, || serde_json::to_vec(&self.0.report()).map_err(Error::library))
    }

    fn to_arrow(&self, py: Python<'_>) -> PyResult<PyArrowType<Table>> {
        call(py, || {
            self.0
                .to_arrow()
                .and_then(|(schema, batches)| Ok(PyArrowType(Table::try_new(batches, schema)?)))
        })
    }

    fn tasks(
        &self,
        py: Python<'_>,
        start: usize,
        stop: usize,
    ) -> PyResult<PyArrowType<arrow_array::RecordBatch>> {
        call(py, || self.0.describe_tasks(start..stop).map(PyArrowType))
    }

    fn residuals<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        stop: usize,
    ) -> PyResult<(Vec<Vec<Step<'py>>>, Vec<usize>)> {
        residuals(py, &self.0, start..stop)
    }

    #[pyo3(signature = (columns=None, *, limit=None, lineage=false, case_sensitive=false, compact=false))]
    fn read(
        &self,
        py: Python<'_>,
        columns: Option<Vec<String>>,
        limit: Option<usize>,
        lineage: bool,
        case_sensitive: bool,
        compact: bool,
    ) -> PyResult<Reader> {
        call(py, || {
            let fields = self
                .0
                .schema
                .select(&columns.unwrap_or_else(|| vec!["*".into()]), case_sensitive)?;
            self.0
                .read(with_lineage(with_compact(fields, compact), lineage), limit)
                .map(Reader::from)
        })
    }

    fn serve(
        &self,
        py: Python<'_>,
        start: usize,
        page_bytes: usize,
        conjuncts: Vec<(Vec<u8>, Option<Vec<i32>>)>,
        statistics: Vec<i32>,
    ) -> PyResult<(Vec<u8>, Vec<u8>, usize)> {
        let filter: Vec<_> =
            conjuncts.into_iter().map(|(json, columns)| plan::Conjunct { json, columns }).collect();
        call(py, || self.0.serve(start, page_bytes, &filter, &statistics))
    }

    fn split(&self, py: Python<'_>, count: usize) -> PyResult<Vec<Split>> {
        let splits = call(py, || self.0.split(count))?;
        Ok(splits.into_iter().map(|split| (split.state, split.size, split.rows)).collect())
    }

    fn groups(&self, py: Python<'_>, count: usize) -> PyResult<Vec<Vec<u8>>> {
        call(py, || self.0.groups(count))
    }

    #[getter]
    fn size(&self, py: Python<'_>) -> u64 {
        py.detach(|| {
            self.0.tasks().map(|task| task.size().max(0) as u64).fold(0, u64::saturating_add)
        })
    }

    #[pyo3(signature = (limit=None))]
    fn count(&self, py: Python<'_>, limit: Option<u64>) -> PyResult<u64> {
        call(py, || self.0.count_up_to(limit.unwrap_or(u64::MAX)))
    }

    fn without_deletes(&self, py: Python<'_>) -> Self {
        py.detach(|| Self(self.0.without_deletes()))
    }

    fn without_files_of(&self, py: Python<'_>, other: &Self) -> Self {
        py.detach(|| Self(self.0.without_files_of(&other.0)))
    }

    fn differing_from(&self, py: Python<'_>, other: &Self) -> Self {
        py.detach(|| Self(self.0.differing_from(&other.0)))
    }

    fn data_files(&self, py: Python<'_>) -> Files {
        py.detach(|| Files(self.0.tasks().map(|task| task.file()).collect()))
    }

    fn delete_files(&self, py: Python<'_>) -> Files {
        py.detach(|| {
            Files(
                self.0
                    .used_deletes()
                    .iter()
                    .map(|place| self.0.deletes[*place as usize].file())
                    .collect(),
            )
        })
    }

    fn changed_in(&self, py: Python<'_>, later: &Self) -> Option<String> {
        py.detach(|| self.0.changed_in(&later.0))
    }

    fn match_rows(&self, py: Python<'_>) -> PyResult<Matches> {
        call(py, || mutate::Matches::of_filter(&self.0).map(Matches))
    }

    fn match_partitions(&self, py: Python<'_>, files: &Files) -> PyResult<Matches> {
        call(py, || mutate::Matches::of_partitions(&self.0, &files.0).map(Matches))
    }

    fn match_keys(&self, py: Python<'_>, rows: &UpsertRows) -> PyResult<Matches> {
        call(py, || mutate::Matches::of_keys(&self.0, rows.0.clone()).map(Matches))
    }

    fn files_allowing(&self, py: Python<'_>, rows: &UpsertRows) -> PyResult<Self> {
        call(py, || Ok(Self(self.0.subset(&rows.0.candidates(&self.0)?))))
    }

    fn read_with_addresses(&self, py: Python<'_>, columns: Vec<usize>) -> PyResult<Reader> {
        call(py, || mutate::read_with_addresses(&self.0, self.fields(&columns)?).map(Reader::from))
    }

    #[pyo3(signature = (addresses, columns, *, lineage=false))]
    fn read_at(
        &self,
        py: Python<'_>,
        addresses: &RowSet,
        columns: Vec<usize>,
        lineage: bool,
    ) -> PyResult<Reader> {
        call(py, || {
            let fields = with_lineage(self.fields(&columns)?, lineage);
            mutate::read_at(&self.0, &lock(&addresses.0), fields).map(Reader::from)
        })
    }

    fn unpack_matches(&self, py: Python<'_>, files: Vec<PackedMatches>) -> PyResult<Matches> {
        call(py, || mutate::Matches::unpack(&self.0, files).map(Matches))
    }

    fn match_addresses(
        &self,
        py: Python<'_>,
        changed: &RowSet,
        seen: &RowSet,
    ) -> PyResult<Matches> {
        call(py, || {
            mutate::Matches::of_addresses(&self.0, &lock(&changed.0), &lock(&seen.0)).map(Matches)
        })
    }
}

impl Plan {
    fn fields(&self, columns: &[usize]) -> Result<Vec<Field>> {
        let fields = columns.iter().map(|place| self.0.schema.fields.get(*place).cloned());
        fields.collect::<Option<_>>().ok_or_else(|| Error::internal("the table has fewer columns"))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct RowSet(Mutex<mutate::RowSet>);

#[pymethods]
impl RowSet {
    #[new]
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn __len__(&self, py: Python<'_>) -> usize {
        py.detach(|| lock(&self.0).count() as usize)
    }

    fn add(&self, py: Python<'_>, numbers: PyArrowType<ArrayData>) -> PyResult<Option<u64>> {
        call(py, || {
            let numbers: ArrayRef = Arc::new(Int64Array::from(numbers.0));
            Ok(lock(&self.0).add(&numbers))
        })
    }

    fn lacks(&self, py: Python<'_>, first: u64, count: usize) -> PyArrowType<ArrayData> {
        PyArrowType(py.detach(|| BooleanArray::new(lock(&self.0).lacks(first, count), None).into()))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct UpsertRows(pub Arc<mutate::UpsertRows>);

#[pymethods]
impl UpsertRows {
    #[getter]
    fn filter(&self, py: Python<'_>) -> PyResult<Filter> {
        call(py, || self.0.filter().map(Filter))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Matches(pub mutate::Matches);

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

    #[pyo3(signature = (writer, *, lineage=false))]
    fn write_survivors(&self, py: Python<'_>, writer: &Writer, lineage: bool) -> PyResult<()> {
        call(py, || writer.feed(|writer| self.0.write_survivors(writer, lineage)))
    }

    fn found_again(
        &self,
        py: Python<'_>,
        then: &Plan,
        now: &Plan,
        whole_files: bool,
    ) -> PyResult<Option<Self>> {
        call(py, || Ok(self.0.found_again(&then.0, &now.0, whole_files)?.map(Self)))
    }

    fn pack(&self, py: Python<'_>) -> PyResult<Vec<PackedMatches>> {
        call(py, || self.0.pack())
    }

    fn write_deletes(&self, py: Python<'_>) -> PyResult<(Files, Files)> {
        call(py, || self.0.write_deletes().map(|(added, removed)| (Files(added), Files(removed))))
    }
}
