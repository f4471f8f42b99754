//! Bindings for finding the traces of rows, and for measuring a table's folders.

use std::sync::Mutex;

use floeberg_core::maintain::{erase, sweep};
use floeberg_core::runtime::lock;
use floeberg_core::table::{Snapshot, from_json};
use floeberg_core::{Error, snapshot};
use pyo3::prelude::*;

use crate::call::call;
use crate::files::Files;
use crate::filter::Filter;
use crate::plan::Plan;
use crate::table::{SnapshotWriter, TableFiles};

#[pyclass(frozen, module = "floeberg._native")]
pub struct Traces(Mutex<erase::Traces>);

#[pymethods]
impl Traces {
    #[new]
    fn new(
        table: &TableFiles,
        row_filter: &Filter,
        earlier: Vec<(i32, Bound<'_, Filter>)>,
    ) -> Self {
        let earlier = earlier.iter().map(|(id, filter)| (*id, filter.get().0.clone())).collect();
        Self(Mutex::new(erase::Traces::new(&table.0, &row_filter.0, earlier)))
    }

    fn filter_in(&self, schema_id: i32) -> Option<Filter> {
        lock(&self.0).filter_in(schema_id).cloned().map(Filter)
    }

    fn search(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        snapshots: &[u8],
    ) -> PyResult<Vec<Vec<String>>> {
        call(py, || lock(&self.0).search(&table.0, &from_json::<Vec<Snapshot>>(snapshots)?))
    }

    fn files(&self) -> Vec<(String, u64)> {
        lock(&self.0).files()
    }

    fn replaced_in(&self, py: Python<'_>, plan: &Plan) -> (Plan, Files) {
        let (data, deletes) = py.detach(|| lock(&self.0).replaced_in(&plan.0));
        (Plan(data), Files(deletes))
    }

    fn among_orphans(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        orphans: Vec<(String, u64)>,
    ) -> PyResult<Vec<(String, bool)>> {
        call(py, || lock(&self.0).among_orphans(&table.0, &orphans))
    }

    #[staticmethod]
    fn snapshot_writer(
        snapshot_id: i64,
        added: &Files,
        removed: &Files,
        manifests: Vec<String>,
    ) -> SnapshotWriter {
        let writer =
            snapshot::SnapshotWriter::new(snapshot_id, added.0.clone(), removed.0.clone(), None);
        SnapshotWriter(Mutex::new(writer.forgetting(manifests)))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Inventory(sweep::Inventory);

#[pymethods]
impl Inventory {
    #[new]
    fn new(py: Python<'_>, table: &TableFiles) -> PyResult<Self> {
        call(py, || sweep::Inventory::list(&table.0).map(Self))
    }

    fn usage(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        tiers: &[u8],
        named: Vec<String>,
        before_ms: i64,
    ) -> PyResult<Vec<u8>> {
        call(py, || {
            let tiers: Vec<Vec<Snapshot>> = from_json(tiers)?;
            let usage = self.0.usage(&table.0, &tiers, &named, before_ms)?;
            serde_json::to_vec(&usage).map_err(Error::library)
        })
    }
}
