//! Bindings for compaction, manifest rewriting, indexing, sweeps, verification and the changelog.

use std::sync::Mutex;

use floeberg_core::index::stored;
use floeberg_core::inspect::changes;
use floeberg_core::maintain::sweep::{self, Kind};
use floeberg_core::maintain::{compact, layout, verify};
use floeberg_core::runtime::lock;
use floeberg_core::table::{Snapshot, from_json};
use floeberg_core::{Error, Result, snapshot};
use pyo3::prelude::*;

use crate::call::call;
use crate::files::Files;
use crate::plan::Plan;
use crate::streams::Reader;
use crate::table::{SnapshotWriter, TableFiles};

fn snapshots(json: &[u8]) -> Result<Vec<Snapshot>> {
    from_json(json)
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Compaction(Mutex<compact::Compaction>);

#[pymethods]
impl Compaction {
    #[new]
    fn new(
        py: Python<'_>,
        plan: &Plan,
        sequence_number: i64,
        selected: &Plan,
        spared: &Files,
        policy: &[u8],
    ) -> PyResult<Self> {
        call(py, || {
            let (plan, selected, policy) = (&plan.0, &selected.0, from_json(policy)?);
            compact::Compaction::new(plan, sequence_number, selected, &spared.0, &policy)
                .map(|compaction| Self(Mutex::new(compaction)))
        })
    }

    fn groups(&self, py: Python<'_>) -> Vec<Plan> {
        py.detach(|| lock(&self.0).groups.iter().cloned().map(Plan).collect())
    }

    fn committable_on(
        &self,
        py: Python<'_>,
        now: &Plan,
        rewritten: Vec<(usize, Bound<'_, Files>)>,
        may_add_deletes: bool,
    ) -> PyResult<(Vec<usize>, Files, Files, Files, Files)> {
        let rewritten: Vec<_> =
            rewritten.iter().map(|(at, files)| (*at, &files.get().0[..])).collect();
        let compact::Committable { valid_groups, added, carried, data, deletes } =
            call(py, || lock(&self.0).committable_on(&now.0, &rewritten, may_add_deletes))?;
        Ok((valid_groups, Files(added), Files(carried), Files(data), Files(deletes)))
    }
}

#[pyfunction]
#[pyo3(signature = (plan, clustering=None))]
pub fn rewrite_files(py: Python<'_>, plan: &Plan, clustering: Option<&[u8]>) -> PyResult<Files> {
    call(py, || match clustering {
        Some(json) => compact::rewrite_clustered(&plan.0, &from_json(json)?).map(Files),
        None => compact::rewrite(&plan.0).map(Files),
    })
}

#[pyfunction]
pub fn table_health(
    py: Python<'_>,
    plan: &Plan,
    snapshot: Option<&[u8]>,
    target_bytes: u64,
) -> PyResult<Vec<u8>> {
    call(py, || {
        let snapshot: Option<Snapshot> = snapshot.map(from_json).transpose()?;
        let health = compact::Health::of(&plan.0, snapshot.as_ref(), target_bytes)?;
        serde_json::to_vec(&health).map_err(Error::library)
    })
}

#[pyfunction]
pub fn table_layout(py: Python<'_>, plan: &Plan, field_ids: Vec<i32>) -> PyResult<Vec<u8>> {
    call(py, || {
        serde_json::to_vec(&layout::Layout::of(&plan.0, &field_ids)?).map_err(Error::library)
    })
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct ClusteredManifests(snapshot::ClusteredManifests);

#[pymethods]
impl ClusteredManifests {
    #[new]
    fn new(py: Python<'_>, table: &TableFiles, snapshot: &[u8]) -> PyResult<Self> {
        call(py, || snapshot::ClusteredManifests::new(&table.0, &from_json(snapshot)?).map(Self))
    }

    fn old_sizes(&self) -> Vec<i64> {
        self.0.replaced.iter().map(|listed| listed.length).collect()
    }

    fn new_sizes(&self) -> Vec<i64> {
        self.0.manifests.iter().map(|(_, listed)| listed.length).collect()
    }

    fn snapshot_writer(&self, snapshot_id: i64) -> SnapshotWriter {
        SnapshotWriter(Mutex::new(snapshot::SnapshotWriter::of_clustered(snapshot_id, &self.0)))
    }
}

#[pyclass(frozen, module = "floeberg._native")]
pub struct Sweep(Mutex<sweep::Sweep>);

#[pymethods]
impl Sweep {
    #[new]
    fn new(py: Python<'_>, table: &TableFiles) -> Self {
        py.detach(|| Self(Mutex::new(sweep::Sweep::new(table.0.clone()))))
    }

    fn consider(&self, py: Python<'_>, files: Vec<(String, u64)>, statistics: bool) {
        let kind = if statistics { Kind::Statistics } else { Kind::Other };
        py.detach(|| files.iter().for_each(|(at, size)| lock(&self.0).consider(at, *size, kind)));
    }

    fn list(&self, py: Python<'_>, folder: Option<&str>, before_ms: Option<i64>) -> PyResult<()> {
        call(py, || lock(&self.0).list(folder, before_ms))
    }

    fn list_indexes(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        before_ms: Option<i64>,
    ) -> PyResult<()> {
        call(py, || lock(&self.0).list_indexes(&table.0, before_ms))
    }

    fn list_metadata(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || lock(&self.0).list_metadata())
    }

    fn consider_superseded_metadata(&self, py: Python<'_>, history: &[u8]) -> PyResult<()> {
        call(py, || lock(&self.0).consider_superseded_metadata(&from_json(history)?))
    }

    fn check_sole_owner(&self, py: Python<'_>, history: &[u8]) -> PyResult<()> {
        call(py, || lock(&self.0).check_sole_owner(&from_json(history)?))
    }

    fn expire(
        &self,
        py: Python<'_>,
        expired: &[u8],
        retained: &[u8],
        lenient: bool,
    ) -> PyResult<()> {
        call(py, || lock(&self.0).expire(&snapshots(expired)?, &snapshots(retained)?, lenient))
    }

    fn spare(
        &self,
        py: Python<'_>,
        table: &TableFiles,
        retained: &[u8],
        files: Vec<String>,
    ) -> PyResult<()> {
        call(py, || {
            let mut sweep = lock(&self.0);
            files.iter().for_each(|file| sweep.spare(file));
            sweep.spare_snapshots(table.0.clone(), &snapshots(retained)?)
        })
    }

    fn unreachable(&self, py: Python<'_>) -> Vec<(String, u64, String)> {
        py.detach(|| {
            let describe = |file: &sweep::Candidate| {
                (file.location.clone(), file.size, format!("{:?}", file.kind))
            };
            lock(&self.0).unreachable().into_iter().map(describe).collect()
        })
    }

    fn delete(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        let failures = call(py, || lock(&self.0).delete())?;
        Ok(failures.into_iter().map(|(location, why)| (location, why.to_string())).collect())
    }

    fn remove_empty_partitions(&self, py: Python<'_>) {
        py.detach(|| lock(&self.0).remove_empty_partitions());
    }

    fn remove_empty_folders(&self, py: Python<'_>) {
        py.detach(|| lock(&self.0).remove_empty_folders());
    }
}

#[pyfunction]
pub fn build_index(
    py: Python<'_>,
    table: &TableFiles,
    heads: &[u8],
    dry_run: bool,
) -> PyResult<Vec<u8>> {
    call(py, || {
        let built = stored::build(&table.0, &snapshots(heads)?, dry_run)?;
        serde_json::to_vec(&built).map_err(Error::library)
    })
}

#[pyfunction]
pub fn verify_files(
    py: Python<'_>,
    table: &TableFiles,
    all: &[u8],
    heads: &[u8],
    others: Vec<(String, Option<i64>)>,
    deep: bool,
) -> PyResult<Vec<u8>> {
    call(py, || {
        let found = verify::verify(&table.0, &snapshots(all)?, &snapshots(heads)?, &others, deep)?;
        serde_json::to_vec(&found).map_err(Error::library)
    })
}

#[pyfunction]
pub fn outdated_files(py: Python<'_>, plan: &Plan) -> PyResult<Plan> {
    call(py, || verify::outdated_files(&plan.0).map(Plan))
}

#[pyfunction]
pub fn changed_rows(
    py: Python<'_>,
    before: &Plan,
    after: &Plan,
    snapshot_id: i128,
    columns: Vec<String>,
    case_sensitive: bool,
) -> PyResult<(Reader, Reader)> {
    call(py, || {
        let fields = after.0.schema.select(&columns, case_sensitive)?;
        let readers = changes::between(&before.0, &after.0, &fields, snapshot_id as i64)?;
        Ok(readers.map(Reader::from).into())
    })
}

#[pyfunction]
pub fn chain_plans(py: Python<'_>, first: &Plan, later: Vec<Bound<'_, Plan>>) -> PyResult<Plan> {
    let later: Vec<_> = later.iter().map(|plan| &plan.get().0).collect();
    call(py, || first.0.followed_by(&later).map(Plan))
}
