//! Measures from metadata alone how much a snapshot needs compaction.

use serde::Serialize;

use crate::plan::{Plan, Task};
use crate::table::Snapshot;
use crate::{Result, index};

/// The numbers and sizes of a snapshot's files and manifests.
#[derive(Default, Serialize)]
pub struct Health {
    data_files: usize,
    data_bytes: u64,
    small_files: usize,
    delete_files: usize,
    /// The estimated fraction of rows that are deleted. See [`DeletedRows`].
    delete_ratio: f64,
    manifests: usize,
    manifest_bytes: u64,
}

impl Health {
    /// Measures `snapshot`, whose unfiltered plan is `plan`. Files are small if they are under
    /// three quarters of `target_bytes`.
    pub fn of(plan: &Plan, snapshot: Option<&Snapshot>, target_bytes: u64) -> Result<Self> {
        let Some(snapshot) = snapshot else { return Ok(Self::default()) };
        let (list, _) = index::manifests_of(&plan.table, snapshot)?;
        let deleted = DeletedRows::of(plan);
        let rows = |task: &Task| task.record_count().unwrap_or(0) as f64;
        let all: f64 = plan.tasks().map(|task| rows(&task)).sum();
        let lost = plan.tasks().map(|task| deleted.ratio(&task).unwrap_or(0.0) * rows(&task));
        Ok(Self {
            data_files: plan.len(),
            data_bytes: total(plan.tasks().map(|task| task.size())),
            small_files: plan.tasks().filter(|task| is_small(task, target_bytes)).count(),
            delete_files: plan.deletes.len(),
            delete_ratio: if all > 0.0 { lost.sum::<f64>() / all } else { 0.0 },
            manifests: list.len(),
            manifest_bytes: total(list.iter().map(|listed| listed.length)),
        })
    }
}

fn total(sizes: impl Iterator<Item = i64>) -> u64 {
    sizes.map(|size| size.max(0) as u64).fold(0, u64::saturating_add)
}

pub(super) fn is_small(task: &Task, target_bytes: u64) -> bool {
    (task.size().max(0) as u64) < target_bytes - target_bytes / 4
}

/// For each delete file, the fraction of rows that it removes from the data files it applies to.
///
/// This is exact for position deletes in a single data file. Other delete files are assumed to
/// spread evenly over their data files, and each equality delete is assumed to remove one row.
pub(super) struct DeletedRows(Vec<f64>);

impl DeletedRows {
    pub fn of(plan: &Plan) -> Self {
        let mut reached = vec![0.0; plan.deletes.len()];
        for task in plan.tasks() {
            let rows = task.record_count().unwrap_or(0) as f64;
            task.deletes().iter().for_each(|place| reached[*place as usize] += rows);
        }
        let shares = plan.deletes.iter().zip(reached).map(|(delete, rows): (_, f64)| {
            delete.segment.entries().record_count[delete.row].max(0) as f64 / rows.max(1.0)
        });
        Self(shares.collect())
    }

    /// The fraction of a file's rows that are deleted, or `None` if no delete file applies to it.
    pub fn ratio(&self, task: &Task) -> Option<f64> {
        let shares = task.deletes().iter().map(|place| self.0[*place as usize]);
        shares.reduce(|a, b| a + b).map(|ratio| ratio.min(1.0))
    }
}
