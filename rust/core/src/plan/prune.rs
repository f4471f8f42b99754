//! Applies a filter to the partition values and statistics of manifests and their entries.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::tally::Term;
use crate::Result;
use crate::filter::{Facts, Filter, Probe, Stats, Tree, Verdict};
use crate::index::stored::Preview;
use crate::manifest::{ManifestFile, Status, Summarized, Tracked};
use crate::transform::PartitionSpec;
use crate::types::{Column, RESERVED_IDS, Type};

/// A term of the filter, with its projections onto the fields of a partition spec.
struct Projected {
    term: Arc<Term>,
    probes: Vec<Probe>,
}

/// A filter that is prepared for the manifests of one partition spec.
pub struct Pruner {
    spec: Arc<PartitionSpec>,
    tree: Tree<Projected>,
    /// Whether any term can be judged on partition values.
    pub uses_partitions: bool,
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

/// The partition values and statistics of some entries.
trait Columns {
    fn partition(&self) -> &[Summarized];
    fn statistics(&self, column: &Column) -> Option<&Summarized>;
}

impl Columns for Tracked {
    fn partition(&self) -> &[Summarized] {
        &self.entries().partition
    }

    fn statistics(&self, column: &Column) -> Option<&Summarized> {
        self.stats(column.id, &column.ty)
    }
}

impl Columns for Preview {
    fn partition(&self) -> &[Summarized] {
        self.partition_values()
    }

    fn statistics(&self, column: &Column) -> Option<&Summarized> {
        self.stats(column.id)
    }
}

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

    /// Whether the filter could rule out any file by its partition values or statistics.
    pub fn can_prune(&self) -> bool {
        self.uses_partitions || !self.columns.is_empty()
    }

    /// Returns the range of each partition field in each of the manifests, if the filter uses any.
    fn summaries(&self, manifests: &[&ManifestFile]) -> Vec<Stats> {
        let fields = &self.spec.fields;
        let column = |slot: usize| {
            let ty = &fields[slot].ty;
            let mut stats = Stats::new(ty.kind(), manifests.len());
            for manifest in manifests {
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
        (0..fields.len()).filter(|_| self.uses_partitions).map(column).collect()
    }

    /// Returns for each manifest whether its partition summaries allow a matching row. All must
    /// have this spec.
    pub fn by_summaries(&self, manifests: &[&ManifestFile]) -> Result<Vec<bool>> {
        let (summaries, items) = (self.summaries(manifests), 0..manifests.len());
        let verdicts = self.tree.judge(items.len(), &mut |leaf| {
            Ok(leaf.judge(|slot| &summaries[slot], None, &items))
        })?;
        Ok(verdicts.into_iter().map(|verdict| verdict != Verdict::Never).collect())
    }

    /// Returns for each manifest whether column statistics, and not partition values, rule out
    /// every one of its files. `ranges` has the range of some columns in each manifest.
    pub fn skipped_by_ranges(
        &self,
        manifests: &[&ManifestFile],
        ranges: &[(i32, Stats)],
    ) -> Result<Vec<bool>> {
        let (summaries, items) = (self.summaries(manifests), 0..manifests.len());
        let verdicts = self.tree.judge(items.len(), &mut |leaf| {
            let id = leaf.term.leaf.column.id;
            let stats = ranges.iter().find(|(known, _)| *known == id).map(|(_, stats)| stats);
            Ok(leaf.judge(|slot| &summaries[slot], stats.filter(|_| !leaf.is_exact()), &items))
        })?;
        let mut skipped: Vec<bool> = verdicts.iter().map(|v| *v == Verdict::Never).collect();
        // If partition values could rule out some of a manifest's files, its entries must be
        // judged one by one, or the plan's report would depend on what is cached.
        for Projected { term, probes } in self.tree.leaves() {
            for probe in probes {
                let summary = &summaries[probe.slot];
                let verdicts = summary.judge_partitions(&term.leaf, probe, items.clone());
                for (item, skipped) in skipped.iter_mut().enumerate().filter(|(_, s)| **s) {
                    let Facts { lower, upper, nulls, nans, .. } = summary.get(item);
                    let is_one_value = lower.is_some() && lower == upper && !nulls && !nans;
                    *skipped = is_one_value || verdicts[item] != Verdict::Maybe;
                }
            }
        }
        Ok(skipped)
    }

    /// If no file of a manifest can hold a matching row, returns how many of them their partition
    /// values rule out.
    pub fn skipped_by_preview(&self, preview: &Preview) -> Result<Option<usize>> {
        let skipped = |with_statistics| -> Result<usize> {
            let verdicts = self.judge(preview, EACH, with_statistics, preview.rows.clone())?;
            Ok(verdicts.into_iter().filter(|verdict| *verdict == Verdict::Never).count())
        };
        let by_partition = if self.uses_partitions { skipped(false)? } else { 0 };
        let files = preview.rows.len();
        let is_skipped =
            by_partition == files || (!self.columns.is_empty() && skipped(true)? == files);
        Ok(is_skipped.then_some(by_partition))
    }

    fn judge(
        &self,
        entries: &impl Columns,
        pick: Pick,
        with_statistics: bool,
        items: Range<usize>,
    ) -> Result<Vec<Verdict>> {
        self.tree.judge(items.len(), &mut |leaf| {
            Ok(leaf.judge_entries(entries, pick, with_statistics, &items))
        })
    }

    /// Returns for each entry whether its partition values allow a matching row.
    pub fn by_partition(&self, segment: &Tracked) -> Result<Vec<bool>> {
        let verdicts = self.judge(segment, EACH, false, 0..segment.entries().len())?;
        Ok(verdicts.into_iter().map(|verdict| verdict != Verdict::Never).collect())
    }

    /// Judges every entry of a segment, live or not, by its partition values and statistics.
    pub fn verdicts(&self, segment: &Tracked) -> Result<Vec<Verdict>> {
        self.judge(segment, EACH, true, 0..segment.entries().len())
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
    /// Whether partition values alone decide the term.
    fn is_exact(&self) -> bool {
        self.probes.iter().any(Probe::is_exact)
    }

    fn judge_entries(
        &self,
        entries: &impl Columns,
        pick: Pick,
        with_statistics: bool,
        items: &Range<usize>,
    ) -> Vec<Verdict> {
        let is_needed = with_statistics && !self.is_exact();
        let stats = entries.statistics(&self.term.leaf.column).filter(|_| is_needed).map(pick);
        self.judge(|slot| pick(&entries.partition()[slot]), stats, items)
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
