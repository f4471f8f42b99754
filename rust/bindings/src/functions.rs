//! Functions that belong to no table: the manifest cache, schemas, transforms, hashes, and plain
//! Avro and ORC files.

use std::sync::Arc;

use arrow_array::make_array;
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use floeberg_core::avro::Container;
use floeberg_core::avro::arrow::Records;
use floeberg_core::datafile::OrcFile;
use floeberg_core::index::memory;
use floeberg_core::runtime::{self, Job};
use floeberg_core::table::from_json;
use floeberg_core::transform::Transform;
use floeberg_core::types::{Field, Schema, Type, arrow};
use floeberg_core::{Error, mutate, read};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::call;
use crate::storage::Storage;
use crate::streams::Reader;

#[pyfunction]
pub fn clear_cache(py: Python<'_>) -> PyResult<()> {
    call(py, memory::clear)
}

#[pyfunction]
pub fn set_cache_size(py: Python<'_>, budget: usize) -> PyResult<()> {
    call(py, || memory::set_budget(budget))
}

#[pyfunction]
pub fn arrow_schema(
    py: Python<'_>,
    schema: &[u8],
) -> PyResult<PyArrowType<::arrow_schema::Schema>> {
    call(py, || {
        Ok(PyArrowType(Arc::unwrap_or_clone(arrow::schema(&from_json::<Schema>(schema)?.fields))))
    })
}

#[pyfunction]
pub fn default_value<'py>(py: Python<'py>, field: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let batch = call(py, || {
        let field = Field { required: false, ..from_json(field)? };
        let one = arrow::default_array(&field, field.write_default.as_ref(), |f| {
            f.write_default.as_ref()
        })?;
        arrow::batch(arrow::schema(&[field]), vec![one], 1)
    })?;
    // The value crosses in a batch, because an array without its field would lose its extension
    // type.
    PyArrowType(batch).into_pyobject(py)?.call_method1("column", (0,))
}

#[pyfunction]
pub fn transform(
    py: Python<'_>,
    name: String,
    source_type: &str,
    values: PyArrowType<ArrayData>,
) -> PyResult<PyArrowType<ArrayData>> {
    call(py, || {
        let (ty, values): (Type, _) = (source_type.parse()?, make_array(values.0));
        if *values.data_type() != arrow::data_type(&ty) {
            return Err(Error::schema(format!(
                "{} is not the Arrow form of {ty}",
                values.data_type()
            )));
        }
        Ok(PyArrowType(Transform::from(name).apply(&values, &ty)?.to_data()))
    })
}

#[pyfunction]
pub fn hash_rows(
    py: Python<'_>,
    columns: Vec<PyArrowType<ArrayData>>,
) -> PyResult<PyArrowType<ArrayData>> {
    let columns: Vec<_> = columns.into_iter().map(|column| make_array(column.0)).collect();
    call(py, || Ok(PyArrowType(mutate::hash_rows(&columns)?.into())))
}

#[pyfunction]
pub fn avro_extent(data: &[u8]) -> Option<(usize, usize)> {
    Container::extent(data)
}

#[pyfunction]
pub fn read_avro(py: Python<'_>, data: PyBackedBytes) -> PyResult<Reader> {
    call(py, || {
        let records = Arc::new(Records::new(Container::parse(bytes::Bytes::from_owner(data))?)?);
        let runs: Vec<Vec<_>> =
            records.container.runs(1 << 20).into_iter().map(Vec::from).collect();
        let schema = records.schema.clone();
        let jobs = runs.into_iter().map(move |blocks| {
            let records = records.clone();
            let job: Job<_> = Box::new(move |emit| emit(records.decode(&blocks)?));
            Ok(job)
        });
        Ok(read::Reader::from_jobs(schema, jobs, runtime::cores()).into())
    })
}

#[pyfunction]
pub fn read_orc(
    py: Python<'_>,
    storage: &Storage,
    location: String,
    nanos: Vec<usize>,
) -> PyResult<(Reader, u64)> {
    call(py, || {
        let open = || OrcFile::open(storage.0.file(&location)?, 0, None);
        let file = Arc::new(runtime::guard(open).map_err(|error| error.in_file(&location))?);
        let schema = file.schema(&nanos);
        let fields = schema.clone();
        let (stripes, rows) = (file.footer.stripes().count(), file.footer.rows());
        let jobs = (0..stripes).map(move |stripe| {
            let (file, location, fields) = (file.clone(), location.clone(), fields.clone());
            let job: Job<_> = Box::new(move |emit| {
                file.read_whole(stripe, &fields, emit).map_err(|error| error.in_file(&location))
            });
            Ok(job)
        });
        Ok((read::Reader::from_jobs(schema, jobs, runtime::cores()).into(), rows))
    })
}
