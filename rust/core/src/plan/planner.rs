//! Walks a snapshot's manifests, pruning at each level and attaching delete files.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use super::prune::{Pruner, Selected};
use super::tally::{Report, Tally, Term};
use super::tasks::{Part, Plan};
use crate::datafile::Content;
use crate::deletes::{DeleteFile, DeleteIndex};
use crate::filter::{Filter, Tree};
use crate::index::{self, Extent, Ranges, Request, stored, totals};
use crate::manifest::{Manifest, ManifestFile, Status, Tracked};
use crate::table::{Snapshot, Table};
use crate::types::Schema;
use crate::{Error, Result, runtime};

const SMALL_MANIFEST_FILES: i64 = 100;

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
        let (started, table) = (Instant::now(), table.in_schema(Some(schema.id))?);
        let terms = Term::tree_of(filter);
        let mut tally =
            Tally { terms: terms.leaves().into_iter().cloned().collect(), ..Tally::default() };
        let (mut parts, mut deletes, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(snapshot) = snapshot {
            let (list, warning) = index::manifests_to_plan(&table, snapshot)?;
            warnings.extend(warning);
            warnings.extend(check_uncounted(&table, snapshot, &list)?);
            let planner = Planner::new(&table, &list, &terms)?;
            if scope == Scope::All {
                deletes = planner.deletes()?;
            }
            let added_by = (scope == Scope::AddedData).then_some(snapshot.snapshot_id);
            parts = planner.data(snapshot, added_by, &deletes, &mut tally.counts)?;
            if !parts.is_empty() && totals::rows_disagree(&table, snapshot, &list)? {
                parts.iter_mut().for_each(|part| part.counts_in_doubt = true);
            }
            warnings.extend(stored::take_warning(&table));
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

/// Refers to manifests by their positions in `list`.
struct Planner<'a> {
    table: &'a Table,
    list: &'a [Arc<ManifestFile>],
    pruners: BTreeMap<i32, Arc<Pruner>>,
}

impl<'a> Planner<'a> {
    fn new(
        table: &'a Table,
        list: &'a [Arc<ManifestFile>],
        terms: &Tree<Arc<Term>>,
    ) -> Result<Self> {
        let mut pruners = BTreeMap::new();
        for listed in list {
            if let Entry::Vacant(vacant) = pruners.entry(listed.spec_id) {
                let spec = table.spec(listed.spec_id).map_err(|e| e.in_file(&listed.path))?;
                vacant.insert(Arc::new(Pruner::new(terms, spec)));
            }
        }
        Ok(Self { table, list, pruners })
    }

    /// Returns the data manifests or the delete manifests that may hold live files: first all of
    /// them, then those that their partition summaries do not rule out.
    fn manifests(&self, deletes: bool, added_by: Option<i64>) -> Result<[Vec<usize>; 2]> {
        let wanted = |position: &usize| {
            let listed = &self.list[*position];
            listed.holds_deletes == deletes
                && !listed.is_spent()
                && added_by.is_none_or(|id| listed.added_snapshot_id == id)
        };
        let all: Vec<_> = (0..self.list.len()).filter(wanted).collect();
        let kept = self.keep(&all, |pruner, _, manifests| pruner.by_summaries(manifests))?;
        Ok([all, kept])
    }

    /// Returns the manifests that `judge` keeps. It is called with those of one spec at a time.
    fn keep(
        &self,
        positions: &[usize],
        mut judge: impl FnMut(&Pruner, &[usize], &[&ManifestFile]) -> Result<Vec<bool>>,
    ) -> Result<Vec<usize>> {
        let mut kept = Vec::new();
        for (spec_id, pruner) in &self.pruners {
            let of_spec = positions.iter().filter(|at| self.list[**at].spec_id == *spec_id);
            let of_spec: Vec<usize> = of_spec.copied().collect();
            let manifests: Vec<_> = of_spec.iter().map(|at| &*self.list[*at]).collect();
            let verdicts = judge(pruner, &of_spec, &manifests)?;
            kept.extend(of_spec.into_iter().zip(verdicts).filter_map(|(at, k)| k.then_some(at)));
        }
        kept.sort();
        Ok(kept)
    }

    fn pruner(&self, position: usize) -> &Arc<Pruner> {
        &self.pruners[&self.list[position].spec_id]
    }

    /// Asks for data manifests, with the statistics that the filter needs.
    fn requests(&self, positions: &[usize]) -> Vec<Request<'_>> {
        let request =
            |at: &usize| Request { listed: &self.list[*at], columns: &self.pruner(*at).columns };
        positions.iter().map(request).collect()
    }

    /// Delete files are pruned by partition alone: their statistics do not describe deleted rows.
    fn deletes(&self) -> Result<Vec<DeleteFile>> {
        let [_, manifests] = self.manifests(true, None)?;
        let requests: Vec<_> = manifests
            .iter()
            .map(|at| Request { listed: &self.list[*at], columns: DeleteFile::STATISTICS })
            .collect();
        let found = index::visit(self.table, &requests, |index, manifest| {
            let mut files = Vec::new();
            for segment in manifest.tracked(requests[index].listed).map(Arc::new) {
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

    /// Plans the data files. Each step leaves fewer manifests for the next, which costs more.
    fn data(
        &self,
        snapshot: &Snapshot,
        added_by: Option<i64>,
        deletes: &[DeleteFile],
        counts: &mut Report,
    ) -> Result<Vec<Part>> {
        let [all, kept] = self.manifests(false, added_by)?;
        let listed = |positions: &[usize]| {
            let files = positions.iter().filter_map(|at| self.list[*at].live_files());
            files.fold(0, |sum: usize, n| sum.saturating_add(n as usize))
        };
        (counts.manifests, counts.manifests_skipped) = (all.len(), all.len() - kept.len());
        counts.skipped_by_manifest = listed(&all) - listed(&kept);
        counts.files = counts.skipped_by_manifest;
        if kept.is_empty() {
            return Ok(Vec::new());
        }
        let columns = self.pruners.values().flat_map(|pruner| pruner.columns.iter().cloned());
        let columns = BTreeMap::from_iter(columns).into_iter().collect();
        let ranges = Ranges::new(self.table, snapshot, self.list, columns)?;
        let kept = self.prune_by_ranges(&kept, &ranges, counts)?;
        let kept = self.prune_by_previews(kept, counts)?;

        let index = DeleteIndex::new(self.table, deletes)?;
        let visited = index::visit(self.table, &self.requests(&kept), |place, manifest| {
            let index = (!deletes.is_empty()).then_some(&index);
            let (parts, by_partition) = self.parts(kept[place], manifest, added_by, index)?;
            Ok((parts, by_partition, Extent::of(manifest), ranges.learn(kept[place], manifest)))
        })?;
        let (mut all_parts, mut all_learned) = (Vec::new(), Vec::new());
        for (parts, by_partition, extent, learned) in visited {
            counts.add_manifest(extent, by_partition, parts.iter().map(|p| p.rows.len()).sum());
            all_parts.extend(parts);
            all_learned.extend(learned);
        }
        ranges.remember(&all_learned)?;
        Ok(all_parts)
    }

    /// Returns the manifests that the known ranges of their columns do not rule out.
    fn prune_by_ranges(
        &self,
        positions: &[usize],
        ranges: &Ranges,
        counts: &mut Report,
    ) -> Result<Vec<usize>> {
        if ranges.is_empty() {
            return Ok(positions.to_vec());
        }
        self.keep(positions, |pruner, positions, manifests| {
            let skipped = pruner.skipped_by_ranges(manifests, &ranges.at(positions))?;
            let is_kept = |(position, skipped): (&usize, bool)| {
                let extent = ranges.extent(*position).filter(|_| skipped);
                extent.inspect(|extent| counts.add_manifest(*extent, 0, 0)).is_none()
            };
            Ok(positions.iter().zip(skipped).map(is_kept).collect())
        })
    }

    /// Returns the manifests in which the planning index does not rule out every file.
    fn prune_by_previews(&self, positions: Vec<usize>, counts: &mut Report) -> Result<Vec<usize>> {
        if !stored::exists(self.table) || !self.pruners.values().any(|pruner| pruner.can_prune()) {
            return Ok(positions);
        }
        let partitions = self.pruners.values().any(|pruner| pruner.uses_partitions);
        let (mut kept, mut unknown) = (Vec::new(), Vec::new());
        for (position, request) in positions.iter().zip(self.requests(&positions)) {
            // Judging a small manifest twice costs less than looking for it in the cache.
            let is_large = request.listed.live_files() > Some(SMALL_MANIFEST_FILES);
            match is_large && index::is_cached(self.table, &request)? {
                true => kept.push(*position),
                false => unknown.push(*position),
            }
        }
        let mut is_skipped = vec![false; unknown.len()];
        for (at, preview) in stored::previews(self.table, &self.requests(&unknown), partitions)? {
            runtime::poll()?;
            if let Some(by_partition) = self.pruner(unknown[at]).skipped_by_preview(&preview)? {
                let extent = Extent { files: preview.rows.len(), from_index: true };
                counts.add_manifest(extent, by_partition, 0);
                is_skipped[at] = true;
            }
        }
        kept.extend(unknown.into_iter().zip(is_skipped).filter_map(|(at, s)| (!s).then_some(at)));
        kept.sort();
        Ok(kept)
    }

    /// Selects the files of one data manifest, and attaches their delete files. It also returns how
    /// many files their partition values ruled out.
    fn parts(
        &self,
        position: usize,
        manifest: &Arc<Manifest>,
        added_by: Option<i64>,
        deletes: Option<&DeleteIndex>,
    ) -> Result<(Vec<Part>, usize)> {
        let listed = &self.list[position];
        let (mut parts, mut by_partition, mut key) = (Vec::new(), 0, Vec::new());
        let counts_in_doubt = listed.live_rows().is_some_and(|n| n != manifest.live_records());
        for segment in manifest.tracked(listed) {
            let Selected { rows, skipped_by_partition } = self.select(&segment, added_by)?;
            by_partition += skipped_by_partition;
            let (mut found, mut delete_ends) = (Vec::new(), Vec::new());
            if let Some(index) = deletes {
                for row in &rows {
                    index.find(&segment, *row as usize, &mut key, &mut found);
                    delete_ends.push(found.len());
                }
            }
            if !rows.is_empty() {
                parts.push(Part {
                    segment,
                    pruner: self.pruner(position).clone(),
                    rows,
                    deletes: found,
                    delete_ends,
                    share: None,
                    counts_in_doubt,
                });
            }
        }
        Ok((parts, by_partition))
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
        Ok((manifest.live_files() as i64, manifest.stored_size < uncounted[place].listed.length))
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
