//! Bindings for the metadata tables.

use arrow_array::RecordBatch;
use arrow_pyarrow::{PyArrowType, Table};
use floeberg_core::filter::Tree;
use floeberg_core::inspect::{Contents, History};
use floeberg_core::table::{Snapshot, from_json};
use floeberg_core::{Error, Result};
use pyo3::prelude::*;

use crate::call::call;
use crate::filter::Filter;
use crate::table::TableFiles;

#[pyfunction]
pub fn inspect_history(py: Python<'_>, name: &str, history: &[u8]) -> PyResult<PyArrowType<Table>> {
    call(py, || {
        let history: History = from_json(history)?;
        joined(vec![match name {
            "snapshots" => history.snapshots()?,
            "history" => history.log()?,
            "refs" => history.refs()?,
            _ => return Err(unknown(name)),
        }])
    })
}

#[pyfunction]
pub fn inspect_snapshots(
    py: Python<'_>,
    name: &str,
    table: &TableFiles,
    snapshots: &[u8],
    schema_id: Option<i32>,
    row_filter: Option<&Filter>,
    history: Option<&[u8]>,
) -> PyResult<(PyArrowType<Table>, Option<String>)> {
    call(py, || {
        let snapshots: Vec<Snapshot> = from_json(snapshots)?;
        let history: History = history.map(from_json).transpose()?.unwrap_or_default();
        let table = table.0.in_schema(schema_id)?;
        let (contents, all) = (Contents::new(&table, &snapshots)?, Tree::Const(true));
        let batches = match name {
            "manifests" => vec![contents.manifests()?],
            "entries" => contents.entries()?,
            "files" => contents.files(true, true)?,
            "data_files" => contents.files(true, false)?,
            "delete_files" => contents.files(false, true)?,
            "partitions" => vec![contents.partitions(row_filter.map_or(&all, |f| &f.0), &history)?],
            _ => return Err(unknown(name)),
        };
        Ok((joined(batches)?, contents.warning))
    })
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!("there is no metadata table {name:?}"))
}

fn joined(batches: Vec<RecordBatch>) -> Result<PyArrowType<Table>> {
    let schema = batches.first().ok_or_else(|| Error::library("no batch"))?.schema();
    Ok(PyArrowType(Table::try_new(batches, schema)?))
}
