//! Decides which clustered files to cluster again, together with a partition's new files.
//!
//! Each clustering of new files adds a *layer*, which usually spans the same values as the earlier
//! ones, so a filter opens files in every layer. The files of an earlier layer that overlap the new
//! ones are therefore merged with them, once the new files and the smaller layers add up to their
//! size. Sizes then double from layer to layer, which keeps the layers and the rewrites of a row few.
//!
//! Without a file that is due, nothing is chosen. So clustering twice does nothing the second time.

use std::collections::BTreeMap;

use super::overlap::Overlap;
use crate::filter::Stats;

/// A file of one partition.
pub struct LayerFile<'a> {
    /// Its layer, or `None` if it will be rewritten anyway.
    pub layer: Option<&'a str>,
    pub bytes: u64,
    pub is_small: bool,
    /// Its index in the statistics.
    pub item: usize,
}

/// Returns whether to rewrite each file. `statistics` has those of each clustering column. Layers
/// that are a single small file are merged once there are `min_small_files` small files to merge.
/// Nothing is added that would take the total over `max_bytes`.
pub fn choose(
    files: &[LayerFile],
    statistics: &[Stats],
    min_small_files: usize,
    max_bytes: u64,
) -> Vec<bool> {
    let mut layers: BTreeMap<Option<&str>, Vec<usize>> = BTreeMap::new();
    (0..files.len()).for_each(|at| layers.entry(files[at].layer).or_default().push(at));
    let mut is_chosen = vec![false; files.len()];
    let Some(mut chosen) = layers.remove(&None) else { return is_chosen };
    let size = |some: &[usize]| some.iter().map(|at| files[*at].bytes).fold(0, u64::saturating_add);
    let mut bytes = size(&chosen);

    let is_leftover = |layer: &[usize]| matches!(layer, [only] if files[*only].is_small);
    let small = chosen.iter().filter(|at| files[**at].is_small).count()
        + layers.values().filter(|layer| is_leftover(layer)).count();
    let facts = |column: usize, at: usize| statistics[column].get(files[at].item);
    let new: Vec<_> = (0..statistics.len())
        .map(|column| Overlap::of(chosen.iter().map(|at| facts(column, *at))))
        .collect();
    let overlaps = |at: &usize| {
        new.iter().enumerate().all(|(column, new)| new.files_meeting(facts(column, *at)) > 0)
    };
    let mut parts = Vec::new();
    for mut layer in layers.into_values() {
        let is_due = small >= min_small_files && is_leftover(&layer);
        layer.retain(|at| is_due || overlaps(at));
        parts.push((!is_due, size(&layer), layer));
    }
    parts.sort();
    // Take the parts up to the last one that is due, or is no larger than all before it.
    let mut taken = 0;
    for (number, (may_stay, more, _)) in parts.iter().enumerate() {
        let is_worth = !may_stay || *more <= bytes;
        bytes = bytes.saturating_add(*more);
        if is_worth && bytes <= max_bytes {
            taken = number + 1;
        }
    }
    chosen.extend(parts.drain(..taken).flat_map(|(.., part)| part));
    chosen.into_iter().for_each(|at| is_chosen[at] = true);
    is_chosen
}
