//! What planning counts as it goes, and the report that is made from it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use crate::filter::{Filter, Leaf, Tree};
use crate::index::Extent;

/// One comparison of the filter, with a record of whether it helped to prune.
pub struct Term {
    pub leaf: Arc<Leaf>,
    /// Whether it was false for some manifest or file.
    pub pruned: AtomicBool,
}

impl Term {
    /// Wraps each leaf of a filter in a term that has not pruned yet.
    pub fn tree_of(filter: &Filter) -> Tree<Arc<Self>> {
        filter.replace(&mut |leaf| {
            Tree::Leaf(Arc::new(Self { leaf: leaf.clone(), pruned: false.into() }))
        })
    }
}

/// The terms of a filter and the counts that were gathered while planning with it.
#[derive(Default)]
pub struct Tally {
    pub terms: Vec<Arc<Term>>,
    pub counts: Report,
}

/// How many manifests and files each stage of planning skipped.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The data manifests that may hold live files.
    pub manifests: usize,
    /// The data manifests that their partition summaries ruled out.
    pub manifests_skipped: usize,
    /// The other data manifests whose entries came from the planning index, now or earlier.
    pub manifests_from_index: usize,
    /// The live files in the manifests that came from the planning index.
    pub files_from_index: usize,
    /// The live data files of the snapshot, except those in skipped manifests that have no counts.
    pub files: usize,
    /// The files in skipped manifests.
    pub skipped_by_manifest: usize,
    /// The files that their partition values ruled out.
    pub skipped_by_partition: usize,
    /// The files that their column statistics ruled out.
    pub skipped_by_statistics: usize,
    /// The files that are left to read.
    pub planned_files: usize,
    /// The rows in those files, before deletes and filtering.
    pub planned_records: u64,
    /// The size of those files.
    pub planned_bytes: i64,
    /// The delete files that apply to them.
    pub delete_files: usize,
    /// The first terms of the filter.
    pub terms: Vec<TermReport>,
    /// How many more terms the filter has.
    pub terms_not_shown: usize,
}

impl Report {
    /// Counts a manifest that its partition summaries did not rule out. Of its files, `planned` are
    /// left, and partition values ruled out `by_partition`.
    pub(super) fn add_manifest(&mut self, extent: Extent, by_partition: usize, planned: usize) {
        self.files = self.files.saturating_add(extent.files);
        self.skipped_by_partition += by_partition;
        self.skipped_by_statistics += extent.files - by_partition - planned;
        if extent.from_index {
            self.manifests_from_index += 1;
            self.files_from_index += extent.files;
        }
    }
}

/// What one term of the filter did for planning.
#[derive(Clone, Debug, Serialize)]
pub struct TermReport {
    /// The term as text, shortened if it is long.
    pub text: String,
    /// The partition fields through which it can prune.
    pub partition_fields: Vec<String>,
    /// Whether statistics could ever rule it out.
    pub prunable: bool,
    /// Whether it ruled out a manifest or a file.
    pub pruned: bool,
}
