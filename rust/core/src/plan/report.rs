//! What each stage of planning skipped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;

use super::Plan;
use crate::filter::{Leaf, Probe, Test};

/// Terms that a report spells out. A filter may have thousands.
const TERMS_SHOWN: usize = 20;
const TERM_WIDTH: usize = 120;

pub struct Term {
    pub leaf: Arc<Leaf>,
    /// Whether it was false for some manifest or file.
    pub pruned: AtomicBool,
}

/// Counted while planning.
#[derive(Default)]
pub struct Tally {
    pub terms: Vec<Arc<Term>>,
    pub counts: Report,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub manifests: usize,
    pub manifests_skipped: usize,
    /// Live data files in the snapshot, but for those in skipped manifests that have no counts.
    pub files: usize,
    pub skipped_by_manifest: usize,
    pub skipped_by_partition: usize,
    pub skipped_by_statistics: usize,
    pub planned_files: usize,
    pub planned_records: u64,
    pub planned_bytes: i64,
    pub delete_files: usize,
    pub terms: Vec<TermReport>,
    pub terms_not_shown: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct TermReport {
    pub text: String,
    /// The partition fields through which it can prune.
    pub partition_fields: Vec<String>,
    /// Whether statistics could ever rule it out.
    pub prunable: bool,
    pub pruned: bool,
}

impl Plan {
    pub fn report(&self) -> Report {
        let terms = &self.tally.terms;
        let mut report = Report {
            planned_files: self.len(),
            delete_files: self.used_deletes().len(),
            terms: terms.iter().take(TERMS_SHOWN).map(|term| self.describe(term)).collect(),
            terms_not_shown: terms.len().saturating_sub(TERMS_SHOWN),
            ..self.tally.counts.clone()
        };
        for task in self.tasks() {
            report.planned_records =
                report.planned_records.saturating_add(task.record_count().unwrap_or(0));
            report.planned_bytes = report.planned_bytes.saturating_add(task.size());
        }
        report
    }

    fn describe(&self, Term { leaf, pruned }: &Term) -> TermReport {
        let mut partition_fields = Vec::new();
        for spec in &self.table.specs {
            for probe in Probe::all(leaf, spec).iter().filter(|probe| probe.can_prune(leaf)) {
                let name = &spec.fields[probe.slot].name;
                if !partition_fields.contains(name) {
                    partition_fields.push(name.clone());
                }
            }
        }
        let mut text = leaf.to_string();
        if let Some((cut, _)) = text.char_indices().nth(TERM_WIDTH) {
            text.replace_range(cut.., "...");
        }
        let prunable = leaf.column.ty.kind().is_some() && !matches!(leaf.test, Test::Like(_));
        TermReport { text, partition_fields, prunable, pruned: pruned.load(Relaxed) }
    }
}
