//! Bindings for giving a table's files new locations.

use floeberg_core::table::from_json;
use floeberg_core::{Error, transfer};
use pyo3::prelude::*;

use crate::call::call;
use crate::storage::Storage;
use crate::table::TableFiles;

#[pyfunction]
pub fn transfer_files(
    py: Python<'_>,
    table: &TableFiles,
    target: &Storage,
    request: &[u8],
) -> PyResult<Vec<u8>> {
    call(py, || {
        let outcome = transfer::transfer(&table.0, &target.0, &from_json(request)?)?;
        serde_json::to_vec(&outcome).map_err(Error::library)
    })
}
