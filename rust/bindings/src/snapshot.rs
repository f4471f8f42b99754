use std::collections::BTreeMap;
use std::sync::Mutex;

use floeberg_core::runtime::lock;
use floeberg_core::snapshot;
use floeberg_core::table::{Snapshot, from_json};
use pyo3::prelude::*;

use crate::call::{call, warn};
use crate::table::TableFiles;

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
        let (produced, warning) = call(py, || {
            let parent: Option<Snapshot> = parent.map(from_json).transpose()?;
            lock(&self.0).write(&table.0, parent.as_ref(), sequence_number, first_row_id)
        })?;
        warning.iter().try_for_each(|warning| warn(py, warning))?;
        Ok((produced.manifest_list, produced.summary, produced.assigned_rows))
    }

    fn written(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| lock(&self.0).written().to_vec())
    }

    fn in_use(&self, py: Python<'_>) -> Vec<String> {
        py.detach(|| lock(&self.0).in_use())
    }
}
