//! Bindings for changes by key, and for the index that a stream finds their rows with.

use std::sync::Mutex;

use arrow_array::{RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use floeberg_core::mutate;
use floeberg_core::runtime::lock;
use pyo3::prelude::*;

use crate::call::call;
use crate::filter::Filter;
use crate::plan::{Matches, Plan, UpsertRows};
use crate::table::TableFiles;

/// The numbers of keys that are updated, inserted and deleted.
type Counts = (u64, u64, u64);

#[pyclass(frozen, module = "floeberg._native")]
pub struct ChangeRows(mutate::ChangeRows);

#[pymethods]
impl ChangeRows {
    #[new]
    fn new(
        py: Python<'_>,
        table: &TableFiles,
        rows: &UpsertRows,
        deletes: PyArrowType<ArrayData>,
        order: Option<PyArrowType<ArrayData>>,
        order_id: Option<i32>,
    ) -> PyResult<Self> {
        call(py, || {
            let order = order.map(|order| make_array(order.0));
            let column = order_id.and_then(|id| table.0.schema.column(id));
            mutate::ChangeRows::new(rows.0.clone(), deletes.0.into(), order, column).map(Self)
        })
    }

    #[getter]
    fn newer_filter(&self) -> Filter {
        Filter(self.0.newer_filter())
    }

    fn effects(
        &self,
        py: Python<'_>,
        plan: &Plan,
        newer: &Plan,
        index: Option<&KeyIndex>,
    ) -> PyResult<(Matches, Matches, PyArrowType<RecordBatch>, Counts)> {
        let mutate::ChangeEffects { removed, merged, new_rows, counts } = call(py, || {
            self.0.effects(&plan.0, &newer.0, index.map(|index| lock(&index.0)).as_deref_mut())
        })?;
        Ok((Matches(removed), Matches(merged), PyArrowType(new_rows), counts.into()))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct KeyIndex(Mutex<mutate::KeyIndex>);

#[pymethods]
impl KeyIndex {
    #[new]
    #[pyo3(signature = (budget, hash_mask=None))]
    fn new(budget: usize, hash_mask: Option<u64>) -> Self {
        Self(Mutex::new(mutate::KeyIndex::new(budget, hash_mask.unwrap_or(u64::MAX))))
    }

    fn bytes(&self, py: Python<'_>) -> usize {
        py.detach(|| lock(&self.0).bytes())
    }

    fn is_due_to_shrink(&self, py: Python<'_>, plan: &Plan) -> bool {
        py.detach(|| lock(&self.0).is_due_to_shrink(&plan.0))
    }

    fn retain(&self, py: Python<'_>, plan: &Plan) {
        py.detach(|| lock(&self.0).retain(&plan.0));
    }
}
