//! Joins the plans of several snapshots' new files into one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::tally::Tally;
use super::tasks::{Part, Plan};
use crate::{Error, Result};

impl Plan {
    /// Returns a plan of this plan's files followed by those of `later`. All plans must have the
    /// same filter and no delete files.
    pub fn followed_by(&self, later: &[&Self]) -> Result<Self> {
        let plans = || std::iter::once(self).chain(later.iter().copied());
        if plans().any(|plan| !plan.deletes.is_empty()) {
            return Err(Error::invalid("plans with delete files cannot be joined"));
        }
        let mut tally = Tally { terms: self.tally.terms.clone(), ..Tally::default() };
        for plan in plans() {
            let (sum, counts) = (&mut tally.counts, &plan.tally.counts);
            sum.manifests += counts.manifests;
            sum.manifests_skipped += counts.manifests_skipped;
            sum.files = sum.files.saturating_add(counts.files);
            sum.skipped_by_manifest =
                sum.skipped_by_manifest.saturating_add(counts.skipped_by_manifest);
            sum.skipped_by_partition += counts.skipped_by_partition;
            sum.skipped_by_statistics += counts.skipped_by_statistics;
            for (joined, term) in tally.terms.iter().zip(&plan.tally.terms) {
                joined.pruned.fetch_or(term.pruned.load(Relaxed), Relaxed);
            }
        }
        let parts = plans().flat_map(|plan| &plan.parts).map(|part| Part::clone(part));
        Ok(Self { tally: Arc::new(tally), ..self.with_parts(parts) })
    }
}
