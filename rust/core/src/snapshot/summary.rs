//! The counts in a snapshot's summary.

use std::collections::BTreeMap;

use ahash::HashSet;

use crate::Result;
use crate::datafile::{Content, DataFile, Format};
use crate::table::{Snapshot, Table};
use crate::write::placement::partition_path;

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

/// The files that a snapshot adds and removes.
#[derive(Default)]
struct Changed<'a> {
    added: Vec<&'a DataFile>,
    removed: Vec<&'a DataFile>,
}

impl Changed<'_> {
    fn amounts(&self, what: &str) -> [i64; 2] {
        [&self.added, &self.removed].map(|files| files.iter().map(|file| amount(file, what)).sum())
    }

    /// The added and removed counts that are not zero.
    fn counts(&self) -> impl Iterator<Item = (String, i64)> {
        let both = |(what, removal, _)| {
            let keys = [format!("added-{what}"), format!("{removal}-{what}")];
            keys.into_iter().zip(self.amounts(what))
        };
        COUNTS.into_iter().flat_map(both).filter(|(_, count)| *count != 0)
    }
}

/// Returns the added, removed and total counts. A total is omitted if the parent has none.
pub fn summarize<'a>(
    table: &Table,
    parent: Option<&Snapshot>,
    added: impl Iterator<Item = &'a DataFile>,
    removed: &'a [DataFile],
) -> Result<BTreeMap<String, String>> {
    let changed = Changed { added: added.collect(), removed: removed.iter().collect() };
    let mut counts: BTreeMap<_, _> = changed.counts().collect();
    for (what, ..) in COUNTS.into_iter().filter(|(.., has_total)| *has_total) {
        let (key, [gained, lost]) = (format!("total-{what}"), changed.amounts(what));
        let before = parent.map_or(Some(0), |parent| parent.total(&key));
        let total =
            before.and_then(|before| before.checked_add(gained - lost)).filter(|total| *total >= 0);
        counts.extend(total.map(|total| (key, total)));
    }
    let files = changed.added.iter().chain(&changed.removed);
    let partitions: HashSet<Vec<u8>> = files.map(|file| file.partition_key()).collect();
    counts.insert("changed-partition-count".into(), partitions.len() as i64);
    let mut summary: BTreeMap<_, _> =
        counts.into_iter().map(|(key, count)| (key, count.to_string())).collect();
    let limit: i64 = table.property("write.summary.partition-limit", 0)?;
    if (1..=limit).contains(&(partitions.len() as i64)) {
        summary.insert("partition-summaries-included".into(), "true".into());
        summary.extend(by_partition(table, &changed)?);
    }
    Ok(summary)
}

/// Returns an entry for each changed partition, with its counts as `name=count,name=count`.
fn by_partition(table: &Table, changed: &Changed) -> Result<Vec<(String, String)>> {
    let path = |file: &DataFile| {
        table.spec(file.spec_id).map(|spec| partition_path(spec, &file.partition))
    };
    let mut partitions: BTreeMap<String, Changed> = BTreeMap::new();
    for file in &changed.added {
        partitions.entry(path(file)?).or_default().added.push(file);
    }
    for file in &changed.removed {
        partitions.entry(path(file)?).or_default().removed.push(file);
    }
    let entry = |(path, changed): (String, Changed)| {
        let counts: Vec<_> = changed.counts().map(|(key, n)| format!("{key}={n}")).collect();
        (format!("partitions.{path}"), counts.join(","))
    };
    Ok(partitions.into_iter().filter(|(path, _)| !path.is_empty()).map(entry).collect())
}
