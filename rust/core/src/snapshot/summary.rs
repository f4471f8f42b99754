//! The counts in a snapshot's summary.

use std::collections::BTreeMap;

use ahash::HashSet;

use crate::datafile::{Content, DataFile, Format};
use crate::table::Snapshot;

/// For each count: its name, the prefix of its key for removals, and whether it has a total.
const COUNTS: [(&str, &str, bool); 9] = [
    ("data-files", "deleted", true),
    ("records", "deleted", true),
    ("files-size", "removed", true),
    ("delete-files", "removed", true),
    ("position-deletes", "removed", true),
    ("equality-deletes", "removed", true),
    ("position-delete-files", "removed", false),
    ("equality-delete-files", "removed", false),
    ("dvs", "removed", false),
];

fn amount(file: &DataFile, what: &str) -> i64 {
    let is_vector = file.format == Format::Puffin;
    match (what, file.content) {
        ("files-size", _) => file.content_size(),
        ("records", Content::Data)
        | ("position-deletes", Content::PositionDeletes)
        | ("equality-deletes", Content::EqualityDeletes) => file.record_count.max(0),
        ("data-files", Content::Data)
        | ("delete-files", Content::PositionDeletes | Content::EqualityDeletes)
        | ("equality-delete-files", Content::EqualityDeletes) => 1,
        ("position-delete-files", Content::PositionDeletes) => (!is_vector).into(),
        ("dvs", Content::PositionDeletes) => is_vector.into(),
        _ => 0,
    }
}

/// Returns the added, removed and total counts. A total is omitted if the parent has none.
pub fn summarize<'a>(
    parent: Option<&Snapshot>,
    added: impl Iterator<Item = &'a DataFile> + Clone,
    removed: &'a [DataFile],
) -> BTreeMap<String, String> {
    let mut summary = BTreeMap::new();
    for (what, removal, has_total) in COUNTS {
        let gained: i64 = added.clone().map(|file| amount(file, what)).sum();
        let lost: i64 = removed.iter().map(|file| amount(file, what)).sum();
        let changes =
            [("added", gained), (removal, lost)].into_iter().filter(|(_, count)| *count != 0);
        summary.extend(changes.map(|(word, count)| (format!("{word}-{what}"), count)));
        let key = format!("total-{what}");
        let before = parent.map_or(Some(0), |parent| parent.total(&key)).filter(|_| has_total);
        let total =
            before.and_then(|before| before.checked_add(gained - lost)).filter(|total| *total >= 0);
        summary.extend(total.map(|total| (key, total)));
    }
    let partitions: HashSet<Vec<u8>> = added.chain(removed).map(DataFile::partition_key).collect();
    summary.insert("changed-partition-count".into(), partitions.len() as i64);
    summary.into_iter().map(|(key, count)| (key, count.to_string())).collect()
}
