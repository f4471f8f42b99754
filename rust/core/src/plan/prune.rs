//! Applies a filter to the partition values and statistics of manifests and their entries.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::tally::Term;
use crate::Result;
use crate::filter::{Facts, Filter, Probe, Stats, Tree, Verdict};
use crate::manifest::{ManifestFile, Status, Summarized, Tracked};
use crate::transform::PartitionSpec;
use crate::types::{RESERVED_IDS, Type};

/// A term of the filter, with its projections onto the fields of a partition spec.
struct Projected {
    term: Arc<Term>,
    probes: Vec<Probe>,
}

/// A filter that is prepared for the manifests of one partition spec.
pub struct Pruner {
    spec: Arc<PartitionSpec>,
    tree: Tree<Projected>,
    uses_partitions: bool,
    /// The columns whose statistics are needed, because partition values alone do not decide their
    /// terms.
    pub columns: Vec<(i32, Type)>,
}

/// The live entries of a segment that may hold matching rows.
pub struct Selected {
    pub rows: Vec<u32>,
    pub skipped_by_partition: usize,
}

/// Chooses between the statistics of each entry and those of the whole segment.
type Pick = fn(&Summarized) -> &Stats;
const EACH: Pick = |stats| &stats.each;
const WHOLE: Pick = |stats| &stats.whole;

impl Pruner {
    pub fn new(terms: &Tree<Arc<Term>>, spec: &Arc<PartitionSpec>) -> Self {
        let (mut columns, mut uses_partitions) = (Vec::new(), false);
        let tree = terms.replace(&mut |term| {
            let (probes, column) = (Probe::all(&term.leaf, spec), &term.leaf.column);
            let recorded = column.id < RESERVED_IDS && column.ty.kind().is_some();
            if recorded
                && !probes.iter().any(Probe::is_exact)
                && columns.iter().all(|(id, _)| *id != column.id)
            {
                columns.push((column.id, column.ty.clone()));
            }
            uses_partitions |= !probes.is_empty();
            Tree::Leaf(Projected { term: term.clone(), probes })
        });
        Self { spec: spec.clone(), tree, uses_partitions, columns }
    }

    /// Returns the manifests that their partition summaries do not rule out. All must have this
    /// spec.
    pub fn keep_manifests<'a>(
        &self,
        manifests: Vec<&'a Arc<ManifestFile>>,
    ) -> Result<Vec<&'a Arc<ManifestFile>>> {
        if !self.uses_partitions && !self.tree.is_false() {
            return Ok(manifests);
        }
        let fields = &self.spec.fields;
        let column = |slot: usize| {
            let ty = &fields[slot].ty;
            let mut stats = Stats::new(ty.kind(), manifests.len());
            for manifest in &manifests {
                let facts = match &manifest.partitions {
                    Some(summaries) if summaries.len() == fields.len() => summaries[slot].facts(ty),
                    _ => Facts::UNKNOWN,
                };
                // Any upper bound that may be truncated is treated as truncated, however short it
                // is. That costs little, because the entries have the exact values.
                match facts.upper_may_be_cut(ty, 0) {
                    true => stats.push_with_cut_upper(facts, ty),
                    false => stats.push(facts),
                }
            }
            stats
        };
        let summaries: Vec<Stats> = (0..fields.len()).map(column).collect();
        let items = 0..manifests.len();
        let verdicts = self.tree.judge(items.len(), &mut |leaf| {
            Ok(leaf.judge(|slot| &summaries[slot], None, &items))
        })?;
        Ok(manifests
            .into_iter()
            .zip(verdicts)
            .filter(|(_, v)| *v != Verdict::Never)
            .map(|(m, _)| m)
            .collect())
    }

    fn judge(
        &self,
        segment: &Tracked,
        pick: Pick,
        with_statistics: bool,
        items: Range<usize>,
    ) -> Result<Vec<Verdict>> {
        self.tree.judge(items.len(), &mut |leaf| {
            Ok(leaf.judge_entries(segment, pick, with_statistics, &items))
        })
    }

    /// Returns for each entry whether its partition values allow a matching row.
    pub fn by_partition(&self, segment: &Tracked) -> Result<Vec<bool>> {
        let verdicts = self.judge(segment, EACH, false, 0..segment.entries().len())?;
        Ok(verdicts.into_iter().map(|verdict| verdict != Verdict::Never).collect())
    }

    /// Selects the entries of a segment by their partition values, and then by their statistics.
    pub fn select(&self, segment: &Tracked) -> Result<Selected> {
        let entries = segment.entries();
        let (all, mut skipped_by_partition) = (0..entries.len(), 0);
        let judge = |with_statistics| match self.judge(segment, WHOLE, with_statistics, 0..1)?[0] {
            Verdict::Never => Ok(Vec::new()),
            Verdict::Maybe => self.judge(segment, EACH, with_statistics, all.clone()),
            Verdict::Always => Ok(vec![Verdict::Always; all.len()]),
        };
        let kept = |verdicts: Vec<Verdict>| -> Vec<u32> {
            let each = (0..).zip(verdicts.iter().zip(&entries.status));
            each.filter(|(_, (v, status))| **v != Verdict::Never && **status != Status::Deleted)
                .map(|(row, _)| row)
                .collect()
        };
        if self.uses_partitions {
            let rows = kept(judge(false)?);
            skipped_by_partition = entries.live - rows.len();
            if rows.is_empty() || self.columns.is_empty() {
                return Ok(Selected { rows, skipped_by_partition });
            }
        }
        Ok(Selected { rows: kept(judge(true)?), skipped_by_partition })
    }

    /// Returns the filter without the terms that an entry's metadata decides.
    pub fn residual(&self, segment: &Tracked, row: usize) -> Filter {
        self.tree.replace(&mut |leaf| {
            Tree::decided(leaf.judge_entries(segment, EACH, true, &(row..row + 1))[0], || {
                leaf.term.leaf.clone()
            })
        })
    }
}

impl Projected {
    fn judge_entries(
        &self,
        segment: &Tracked,
        pick: Pick,
        with_statistics: bool,
        items: &Range<usize>,
    ) -> Vec<Verdict> {
        let column = &self.term.leaf.column;
        let statistics = with_statistics && !self.probes.iter().any(Probe::is_exact);
        let stats = segment.stats(column.id, &column.ty).filter(|_| statistics).map(pick);
        self.judge(|slot| pick(&segment.entries().partition[slot]), stats, items)
    }

    /// Evaluates the term on each partition field and then on the column's statistics. The first
    /// verdict that is not `Maybe` counts.
    fn judge<'a>(
        &self,
        partition: impl Fn(usize) -> &'a Stats,
        stats: Option<&Stats>,
        items: &Range<usize>,
    ) -> Vec<Verdict> {
        let leaf = &self.term.leaf;
        let by_partition = self
            .probes
            .iter()
            .map(|probe| partition(probe.slot).judge_partitions(leaf, probe, items.clone()));
        let verdicts = by_partition
            .chain(stats.map(|stats| stats.judge(leaf, items.clone())))
            .reduce(|mut known, more| {
                for (verdict, other) in known.iter_mut().zip(more) {
                    *verdict = if *verdict == Verdict::Maybe { other } else { *verdict };
                }
                known
            });
        let verdicts = verdicts.unwrap_or_else(|| vec![Verdict::Maybe; items.len()]);
        if !self.term.pruned.load(Relaxed) && verdicts.contains(&Verdict::Never) {
            self.term.pruned.store(true, Relaxed);
        }
        verdicts
    }
}
