//! Loads the statistics of columns that a plan's filter did not need.

use ahash::{HashMap, HashSet};

use super::tasks::Plan;
use crate::filter::{Facts, Stats};
use crate::index::{self, Request};
use crate::manifest::Tracked;
use crate::types::Type;
use crate::{Result, runtime};

impl Plan {
    /// For each column, given by its field id and type, the statistics of all tasks in their order.
    pub fn statistics(&self, columns: &[(i32, Type)]) -> Result<Vec<Stats>> {
        let mut seen = HashSet::default();
        let manifests = self.parts.iter().map(|part| &part.segment.listed);
        let manifests = manifests.filter(|listed| seen.insert(&listed.path));
        let requests: Vec<_> = manifests.map(|listed| Request { listed, columns }).collect();
        let segments = index::visit(&self.table, &requests, |at, manifest| {
            Ok(Vec::from_iter(manifest.tracked(requests[at].listed)))
        })?;
        let mut entries: HashMap<&str, (&Tracked, usize)> = HashMap::default();
        for segment in segments.iter().flatten() {
            runtime::poll()?;
            let rows = segment.entries().live_rows();
            entries.extend(rows.map(|row| (segment.path(row), (segment, row))));
        }
        let of_column = |(id, ty): &(i32, Type)| {
            let facts = self.tasks().map(|task| {
                let (segment, row) = entries.get(task.path())?;
                Some(segment.stats(*id, ty)?.each.get(*row))
            });
            Stats::of(ty.kind(), facts.map(|facts| facts.unwrap_or(Facts::UNKNOWN)))
        };
        Ok(columns.iter().map(of_column).collect())
    }
}
