//! Walks a snapshot's manifests, pruning at each level and attaching delete files.

use std::sync::Arc;
use std::time::Instant;

use ahash::{HashMap, HashSet};

use super::prune::{Pruner, Selected};
use super::tally::{Tally, Term};
use super::tasks::{Part, Plan};
use crate::datafile::Content;
use crate::deletes::{DeleteFile, DeleteIndex};
use crate::filter::{Filter, Tree};
use crate::index::{self, Request, totals};
use crate::manifest::{ManifestFile, Status, Tracked};
use crate::table::{Snapshot, Table};
use crate::types::Schema;
use crate::{Error, Result};

/// Which of a snapshot's data files to plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// All live data files, with their delete files.
    All,
    /// Only the data files that this snapshot itself added, without delete files.
    AddedData,
}

impl Plan {
    /// Plans a scan of `snapshot` in `schema`. Without a snapshot, the plan is empty.
    pub fn new(
        table: Arc<Table>,
        snapshot: Option<&Snapshot>,
        schema: Arc<Schema>,
        filter: &Filter,
        scope: Scope,
    ) -> Result<Self> {
        let started = Instant::now();
        let terms = Term::tree_of(filter);
        let mut tally =
            Tally { terms: terms.leaves().into_iter().cloned().collect(), ..Tally::default() };
        let (mut parts, mut deletes, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(snapshot) = snapshot {
            let (list, warning) = index::manifests_of(&table, snapshot)?;
            warnings.extend(warning);
            warnings.extend(check_uncounted(&table, snapshot, &list)?);
            let planner = Planner::new(&table, &list, &terms)?;
            if scope == Scope::All {
                deletes = planner.deletes()?;
            }
            let added_by = (scope == Scope::AddedData).then_some(snapshot.snapshot_id);
            parts = planner.data(added_by, &deletes, &mut tally)?;
            if !parts.is_empty() && totals::rows_disagree(&table, snapshot, &list)? {
                parts.iter_mut().for_each(|part| part.counts_in_doubt = true);
            }
        }
        let (deletes, tally) = (deletes.into(), Arc::new(tally));
        let plan =
            Self { table, schema, deletes, warnings, parts: Vec::new(), starts: Vec::new(), tally }
                .with_parts(parts);
        if let Some(snapshot) = snapshot {
            log::debug!(
                "planned snapshot {} of {} in {:.1} ms: {} of {} manifests, {} of {} data files \
                 ({} bytes), {} delete files",
                snapshot.snapshot_id,
                plan.table.location,
                started.elapsed().as_secs_f64() * 1e3,
                plan.tally.counts.manifests - plan.tally.counts.manifests_skipped,
                plan.tally.counts.manifests,
                plan.len(),
                plan.tally.counts.files,
                plan.tasks().map(|task| task.size()).fold(0, i64::saturating_add),
                plan.used_deletes().len(),
            );
        }
        Ok(plan)
    }
}

/// Returns all live delete files in these manifests.
pub fn live_deletes(table: &Table, list: &[Arc<ManifestFile>]) -> Result<Vec<DeleteFile>> {
    Planner::new(table, list, &Tree::Const(true))?.deletes()
}

struct Planner<'a> {
    table: &'a Table,
    list: &'a [Arc<ManifestFile>],
    pruners: HashMap<i32, Arc<Pruner>>,
}

impl<'a> Planner<'a> {
    fn new(
        table: &'a Table,
        list: &'a [Arc<ManifestFile>],
        terms: &Tree<Arc<Term>>,
    ) -> Result<Self> {
        let mut pruners = HashMap::default();
        for listed in list {
            let spec = table.spec(listed.spec_id).map_err(|error| error.in_file(&listed.path))?;
            pruners.entry(spec.id).or_insert_with(|| Arc::new(Pruner::new(terms, spec)));
        }
        Ok(Self { table, list, pruners })
    }

    /// Returns the data manifests or the delete manifests that may hold live files: first all of
    /// them, then those that the filter does not rule out.
    fn manifests(
        &self,
        deletes: bool,
        added_by: Option<i64>,
    ) -> Result<[Vec<&'a Arc<ManifestFile>>; 2]> {
        let wanted = |m: &&Arc<ManifestFile>| {
            m.holds_deletes == deletes
                && !m.is_spent()
                && added_by.is_none_or(|id| m.added_snapshot_id == id)
        };
        let all: Vec<_> = self.list.iter().filter(wanted).collect();
        let mut kept = HashSet::default();
        for (spec_id, pruner) in &self.pruners {
            let of_spec = all.iter().copied().filter(|m| m.spec_id == *spec_id).collect();
            kept.extend(pruner.keep_manifests(of_spec)?.into_iter().map(Arc::as_ptr));
        }
        let kept = all.iter().copied().filter(|m| kept.contains(&Arc::as_ptr(m))).collect();
        Ok([all, kept])
    }

    /// Delete files are pruned by partition alone: their statistics do not describe deleted rows.
    fn deletes(&self) -> Result<Vec<DeleteFile>> {
        let [_, manifests] = self.manifests(true, None)?;
        let requests: Vec<_> = manifests
            .iter()
            .map(|listed| Request { listed, columns: DeleteFile::STATISTICS })
            .collect();
        let found = index::visit(self.table, &requests, |index, manifest| {
            let (listed, mut files) = (manifests[index], Vec::new());
            for segment in manifest.tracked(listed).map(Arc::new) {
                let rows = self.select(&segment, None)?.rows;
                files.extend(
                    rows.into_iter()
                        .map(|row| DeleteFile { segment: segment.clone(), row: row as usize }),
                );
            }
            Ok(files)
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    fn select(&self, segment: &Tracked, added_by: Option<i64>) -> Result<Selected> {
        let (entries, listed) = (segment.entries(), &segment.listed);
        let mut selected = self.pruners[&listed.spec_id].select(segment)?;
        if let Some(id) = added_by {
            let is_new =
                |row: usize| entries.status[row] == Status::Added && segment.snapshot_id(row) == id;
            selected.rows.retain(|row| is_new(*row as usize));
        }
        match selected
            .rows
            .iter()
            .any(|row| (entries.content[*row as usize] != Content::Data) != listed.holds_deletes)
        {
            true => Err(Error::corrupt(
                "it does not hold the kind of files that the manifest list says",
            )
            .in_file(&listed.path)),
            false => Ok(selected),
        }
    }

    fn data(
        &self,
        added_by: Option<i64>,
        deletes: &[DeleteFile],
        tally: &mut Tally,
    ) -> Result<Vec<Part>> {
        let [all, manifests] = self.manifests(false, added_by)?;
        let index = DeleteIndex::new(self.table, deletes)?;
        let request = |listed: &&'a Arc<ManifestFile>| Request {
            listed,
            columns: &self.pruners[&listed.spec_id].columns,
        };
        let requests: Vec<_> = manifests.iter().map(request).collect();
        let visited = index::visit(self.table, &requests, |place, manifest| {
            let (mut parts, mut live, mut by_partition, mut key) = (Vec::new(), 0, 0, Vec::new());
            let counts_in_doubt =
                manifests[place].live_rows().is_some_and(|rows| rows != manifest.live_records());
            for segment in manifest.tracked(manifests[place]) {
                let Selected { rows, skipped_by_partition } = self.select(&segment, added_by)?;
                (live, by_partition) =
                    (live + segment.entries().live, by_partition + skipped_by_partition);
                let (mut found, mut delete_ends) = (Vec::new(), Vec::new());
                for row in rows.iter().take_while(|_| !deletes.is_empty()) {
                    index.find(&segment, *row as usize, &mut key, &mut found);
                    delete_ends.push(found.len());
                }
                if !rows.is_empty() {
                    let pruner = self.pruners[&segment.listed.spec_id].clone();
                    parts.push(Part {
                        segment,
                        pruner,
                        rows,
                        deletes: found,
                        delete_ends,
                        share: None,
                        counts_in_doubt,
                    });
                }
            }
            Ok((parts, live, by_partition))
        })?;
        let listed = |manifests: &[&Arc<ManifestFile>]| {
            manifests
                .iter()
                .filter_map(|m| m.live_files())
                .fold(0, |sum: usize, n| sum.saturating_add(n as usize))
        };
        let counts = &mut tally.counts;
        (counts.manifests, counts.manifests_skipped) = (all.len(), all.len() - manifests.len());
        counts.skipped_by_manifest = listed(&all) - listed(&manifests);
        counts.files = counts.skipped_by_manifest;
        for (parts, live, by_partition) in &visited {
            counts.files = counts.files.saturating_add(*live);
            counts.skipped_by_partition += by_partition;
            counts.skipped_by_statistics +=
                live - by_partition - parts.iter().map(|p| p.rows.len()).sum::<usize>();
        }
        Ok(visited.into_iter().flat_map(|(parts, ..)| parts).collect())
    }
}

/// Checks the manifests for which the manifest list has no counts.
///
/// Only the snapshot's summary can show that such a manifest has lost entries. If files are missing
/// and a manifest is also shorter than its recorded length, it is damaged. Otherwise missing files
/// give only a warning.
fn check_uncounted(
    table: &Table,
    snapshot: &Snapshot,
    list: &[Arc<ManifestFile>],
) -> Result<Option<String>> {
    let data = || list.iter().filter(|listed| !listed.holds_deletes);
    let uncounted: Vec<_> = data()
        .filter(|m| m.live_files().is_none())
        .map(|listed| Request { listed, columns: &[] })
        .collect();
    let Some(total) = snapshot.total("total-data-files").filter(|_| !uncounted.is_empty()) else {
        return Ok(None);
    };
    let loaded = index::visit(table, &uncounted, |place, manifest| {
        let live: usize = manifest.segments.iter().map(|segment| segment.entries.live).sum();
        Ok((live as i64, manifest.stored_size < uncounted[place].listed.length))
    })?;
    let counts = data().filter_map(|m| m.live_files()).chain(loaded.iter().map(|(live, _)| *live));
    let found = counts.fold(0, i64::saturating_add);
    let why = format!(
        "the manifests of snapshot {} hold {found} data files, but it counts {total}",
        snapshot.snapshot_id
    );
    match loaded.iter().position(|(_, short)| *short) {
        _ if found >= total => Ok(None),
        Some(place) => Err(Error::corrupt(why).in_file(&uncounted[place].listed.path)),
        None => Ok(Some(why)),
    }
}
