//! Lists what planning decides for each manifest and file, for display.

use serde::Serialize;

use super::prune::Pruner;
use super::tally::Term;
use crate::Result;
use crate::datafile::Content;
use crate::filter::Filter;
use crate::index::{self, Request};
use crate::manifest::{ManifestFile, Tracked};
use crate::table::{Snapshot, Table};
use crate::transform::PartitionSpec;

/// What planning decides for one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Read,
    SkippedByStatistics,
    SkippedByPartition,
}

/// One manifest, and what planning decides for its files.
#[derive(Debug, Default, Serialize)]
pub struct ManifestOutline {
    pub path: String,
    pub holds_deletes: bool,
    /// `None` if the manifest is skipped and its list does not count its files.
    pub live_files: Option<i64>,
    pub skipped: bool,
    pub skipped_by_partition: usize,
    pub skipped_by_statistics: usize,
    /// The first few files. Those that will be read come before those that are skipped.
    pub files: Vec<FileOutline>,
}

/// One data file or delete file of a [`ManifestOutline`].
#[derive(Debug, Serialize)]
pub struct FileOutline {
    pub path: String,
    pub partition: String,
    pub records: i64,
    pub size: i64,
    pub is_equality_delete: bool,
    #[serde(rename = "fate")]
    pub decision: Decision,
}

/// Describes each manifest that holds live files, with at most `most_files` of its files.
pub fn outline(
    table: &Table,
    snapshot: &Snapshot,
    filter: &Filter,
    most_files: usize,
) -> Result<Vec<ManifestOutline>> {
    let terms = Term::tree_of(filter);
    let (list, _) = index::manifests_of(table, snapshot)?;
    let (mut outlines, mut opened) = (Vec::new(), Vec::new());
    for listed in list.iter().filter(|listed| !listed.is_spent()) {
        let spec = table.spec(listed.spec_id)?;
        let mut pruner = Pruner::new(&terms, spec);
        if listed.holds_deletes {
            pruner.columns.clear();
        }
        let skipped = !pruner.by_summaries(&[listed])?[0];
        if !skipped {
            opened.push((outlines.len(), listed, spec, pruner));
        }
        outlines.push(ManifestOutline { skipped, ..unopened(listed) });
    }
    let requests: Vec<_> = opened
        .iter()
        .map(|(_, listed, _, pruner)| Request { listed, columns: &pruner.columns })
        .collect();
    let filled = index::visit(table, &requests, |index, manifest| {
        let (_, listed, spec, pruner) = &opened[index];
        let segments: Vec<Tracked> = manifest.tracked(listed).collect();
        let mut decisions = Vec::new();
        for (place, segment) in segments.iter().enumerate() {
            let (possible, kept) = (pruner.by_partition(segment)?, pruner.select(segment)?.rows);
            decisions.extend(segment.entries().live_rows().map(|row| match possible[row] {
                false => (Decision::SkippedByPartition, place, row),
                true if listed.holds_deletes || kept.binary_search(&(row as u32)).is_ok() => {
                    (Decision::Read, place, row)
                }
                true => (Decision::SkippedByStatistics, place, row),
            }));
        }
        decisions.sort_unstable();
        let count = |wanted| decisions.iter().filter(|(decision, ..)| *decision == wanted).count();
        let shown = decisions.iter().take(most_files);
        Ok(ManifestOutline {
            live_files: Some(decisions.len() as i64),
            skipped_by_partition: count(Decision::SkippedByPartition),
            skipped_by_statistics: count(Decision::SkippedByStatistics),
            files: shown
                .map(|(decision, at, row)| file(&segments[*at], *row, spec, *decision))
                .collect(),
            ..unopened(listed)
        })
    })?;
    for ((place, ..), outline) in opened.iter().zip(filled) {
        outlines[*place] = outline;
    }
    Ok(outlines)
}

fn unopened(listed: &ManifestFile) -> ManifestOutline {
    ManifestOutline {
        path: listed.path.to_string(),
        holds_deletes: listed.holds_deletes,
        live_files: listed.live_files(),
        ..ManifestOutline::default()
    }
}

fn file(segment: &Tracked, row: usize, spec: &PartitionSpec, decision: Decision) -> FileOutline {
    let file = segment.file(row);
    let steps = spec.fields.iter().zip(&file.partition).map(|(field, value)| {
        format!("{}={}", field.name, value.as_ref().map_or("null".into(), |v| field.readable(v)))
    });
    FileOutline {
        partition: steps.collect::<Vec<_>>().join("/"),
        records: file.record_count,
        size: file.content_size(),
        is_equality_delete: file.content == Content::EqualityDeletes,
        path: file.path,
        decision,
    }
}
