//! Bindings for one version of a table, from which plans, writers and new snapshots are made.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_pyarrow::PyArrowType;
use floeberg_core::filter::{self, Tree};
use floeberg_core::index::totals;
use floeberg_core::plan::{self, Scope};
use floeberg_core::runtime::lock;
use floeberg_core::table::{Snapshot, Table, from_json};
use floeberg_core::{Error, mutate, snapshot, write};
use pyo3::prelude::*;

use crate::call::{call, warn};
use crate::files::Files;
use crate::filter::{Filter, Step, expression};
use crate::plan::{Plan, UpsertRows};
use crate::storage::Storage;
use crate::streams::Writer;

#[pyclass(frozen, module = "floeberg._native")]
pub struct TableFiles(pub Arc<Table>);

#[pymethods]
impl TableFiles {
    #[new]
    fn new(py: Python<'_>, storage: &Storage, metadata: &[u8]) -> PyResult<Self> {
        call(py, || Ok(Self(Arc::new(Table::new(storage.0.clone(), metadata)?))))
    }

    #[pyo3(signature = (steps, schema_id=None, *, case_sensitive=false))]
    fn filter<'py>(
        &self,
        py: Python<'py>,
        steps: Vec<Step<'py>>,
        schema_id: Option<i32>,
        case_sensitive: bool,
    ) -> PyResult<Filter> {
        let expr = expression(py, &steps)?;
        call(py, move || {
            filter::Filter::bind(&expr, &*self.0.schema(schema_id)?, case_sensitive).map(Filter)
        })
    }

    fn partitions_filter(&self, py: Python<'_>, files: &Files) -> PyResult<Filter> {
        call(py, || mutate::partitions_filter(&self.0, &files.0).map(Filter))
    }

    fn counters(&self, py: Python<'_>, snapshot: &[u8]) -> PyResult<(i64, i64)> {
        call(py, || totals::counters(&self.0, &from_json(snapshot)?))
    }

    #[pyo3(signature = (rows, keys, gaps=Vec::new(), *, keys_only=false))]
    fn upsert_rows(
        &self,
        py: Python<'_>,
        rows: PyArrowType<arrow_pyarrow::Table>,
        keys: Vec<i32>,
        gaps: Vec<(String, PyArrowType<arrow_data::ArrayData>)>,
        keys_only: bool,
    ) -> PyResult<UpsertRows> {
        let (batches, schema) = rows.0.into_inner();
        call(py, || {
            let rows = arrow_select::concat::concat_batches(&schema, &batches)?;
            let gaps = gaps.into_iter().map(|(name, mask)| (name, mask.0.into())).collect();
            let rows = mutate::UpsertRows::new(&self.0, &rows, &keys, gaps, keys_only)?;
            Ok(UpsertRows(Arc::new(rows)))
        })
    }

    fn buffer_bytes(&self, py: Python<'_>) -> PyResult<usize> {
        call(py, || write::buffer_bytes(&self.0))
    }

    fn test_rows(
        &self,
        py: Python<'_>,
        row_filter: &Filter,
        rows: PyArrowType<RecordBatch>,
    ) -> PyResult<PyArrowType<arrow_data::ArrayData>> {
        let mask = call(py, || filter::matching_batch(&row_filter.0, &self.0.schema, &rows.0))?;
        Ok(PyArrowType(BooleanArray::new(mask, None).into()))
    }

    #[pyo3(signature = (snapshot, row_filter=None, schema_id=None, *, added_only=false))]
    fn plan(
        &self,
        py: Python<'_>,
        snapshot: Option<&[u8]>,
        row_filter: Option<&Filter>,
        schema_id: Option<i32>,
        added_only: bool,
    ) -> PyResult<Plan> {
        call(py, || {
            let scope = if added_only { Scope::AddedData } else { Scope::All };
            let snapshot: Option<Snapshot> = snapshot.map(from_json).transpose()?;
            let (all, schema) = (Tree::Const(true), self.0.schema(schema_id)?);
            plan::Plan::new(
                self.0.clone(),
                snapshot.as_ref(),
                schema,
                row_filter.map_or(&all, |f| &f.0),
                scope,
            )
            .map(Plan)
        })
    }

    fn outline(
        &self,
        py: Python<'_>,
        snapshot: &[u8],
        row_filter: &Filter,
        most_files: usize,
    ) -> PyResult<Vec<u8>> {
        call(py, || {
            let outline = plan::outline(&self.0, &from_json(snapshot)?, &row_filter.0, most_files)?;
            serde_json::to_vec(&outline).map_err(Error::library)
        })
    }

    #[pyo3(signature = (state, row_filter=None, schema_id=None))]
    fn restore(
        &self,
        py: Python<'_>,
        state: &[u8],
        row_filter: Option<&Filter>,
        schema_id: Option<i32>,
    ) -> PyResult<Plan> {
        call(py, || {
            let (all, schema) = (Tree::Const(true), self.0.schema(schema_id)?);
            let filter = row_filter.map_or(&all, |f| &f.0);
            plan::Plan::restore(self.0.clone(), schema, filter, state).map(Plan)
        })
    }

    fn served_plan(
        &self,
        py: Python<'_>,
        pages: &[u8],
        row_filter: &Filter,
        schema_id: Option<i32>,
    ) -> PyResult<Plan> {
        call(py, || {
            let schema = self.0.schema(schema_id)?;
            plan::Plan::from_served(self.0.clone(), schema, &row_filter.0, pages).map(Plan)
        })
    }

    fn plan_files(&self, py: Python<'_>, files: &Files) -> PyResult<Plan> {
        call(py, || plan::Plan::of_files(self.0.clone(), &files.0).map(Plan))
    }

    #[pyo3(signature = (*, lineage=false, within=None, lineage_below=None))]
    fn writer(
        &self,
        py: Python<'_>,
        lineage: bool,
        within: Option<&Filter>,
        lineage_below: Option<[i64; 2]>,
    ) -> PyResult<Writer> {
        call(py, || {
            let writer = write::Writer::new(self.0.clone(), lineage, within.map(|f| f.0.clone()))?;
            Ok(Writer::from(writer.with_lineage_below(lineage_below.filter(|_| lineage))))
        })
    }

    fn changes_of(&self, py: Python<'_>, snapshot: &[u8]) -> PyResult<(Files, Files)> {
        let (added, removed) = call(py, || snapshot::changes_of(&self.0, &from_json(snapshot)?))?;
        Ok((Files(added), Files(removed)))
    }

    #[pyo3(signature = (snapshot_id, added, removed, *, data_sequence_number=None))]
    fn snapshot_writer(
        &self,
        snapshot_id: i64,
        added: &Files,
        removed: &Files,
        data_sequence_number: Option<i64>,
    ) -> SnapshotWriter {
        let (added, removed) = (added.0.clone(), removed.0.clone());
        let writer =
            snapshot::SnapshotWriter::new(snapshot_id, added, removed, data_sequence_number);
        SnapshotWriter(Mutex::new(writer))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct SnapshotWriter(pub Mutex<snapshot::SnapshotWriter>);

#[pymethods]
impl SnapshotWriter {
    fn write(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        parent: Option<&[u8]>,
        sequence_number: i64,
        first_row_id: Option<i64>,
    ) -> PyResult<(String, BTreeMap<String, String>, i64)> {
        let (written, warning) = call(py, || {
            let parent: Option<Snapshot> = parent.map(from_json).transpose()?;
            lock(&self.0).write(&table.0, parent.as_ref(), sequence_number, first_row_id)
        })?;
        warning.iter().try_for_each(|warning| warn(py, warning))?;
        Ok((written.manifest_list, written.summary, written.assigned_rows))
    }

    fn written(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| lock(&self.0).written().to_vec())
    }

    fn in_use(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| lock(&self.0).in_use())
    }
}
