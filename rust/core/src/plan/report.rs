//! Builds the report of what each stage of planning skipped.

use std::sync::atomic::Ordering::Relaxed;

use super::tally::{Report, Term, TermReport};
use super::tasks::Plan;
use crate::filter::{Probe, Test};

/// The most terms that a report lists. A filter may have thousands.
const TERMS_SHOWN: usize = 20;
const TERM_WIDTH: usize = 120;

impl Plan {
    /// Reports what planning skipped, and what is left to read.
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
