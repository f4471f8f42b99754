//! Bindings for the statistics files that other engines' optimisers read.

use floeberg_core::Error;
use floeberg_core::inspect::Contents;
use floeberg_core::maintain::statistics;
use floeberg_core::table::{Snapshot, from_json};
use pyo3::prelude::*;

use crate::call::{call, warn};
use crate::plan::Plan;
use crate::table::TableFiles;

#[pyfunction]
pub fn write_sketches(py: Python<'_>, plan: &Plan, request: &[u8]) -> PyResult<Vec<u8>> {
    call(py, || {
        let written = statistics::write(&plan.0, &from_json(request)?)?;
        serde_json::to_vec(&written).map_err(Error::library)
    })
}

#[pyfunction]
pub fn write_partition_statistics(
    py: Python<'_>,
    table: &TableFiles,
    snapshot: &[u8],
    history: &[u8],
    location: &str,
) -> PyResult<Option<i64>> {
    let (size, warning) = call(py, || {
        let snapshot: Snapshot = from_json(snapshot)?;
        let table = table.0.in_schema(snapshot.schema_id)?;
        let contents = Contents::new(&table, &[snapshot])?;
        Ok((contents.write_partition_statistics(&from_json(history)?, location)?, contents.warning))
    })?;
    warning.iter().try_for_each(|warning| warn(py, warning))?;
    Ok(size)
}

#[pyfunction]
pub fn check_statistics(py: Python<'_>, table: &TableFiles, location: &str) -> PyResult<()> {
    call(py, || statistics::check(&table.0, location))
}
