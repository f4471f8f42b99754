//! The metadata tables that need only the metadata file: `snapshots`, `history` and `refs`.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow_array::RecordBatch;
use serde::{Deserialize, Deserializer};

use super::columns::Columns;
use crate::Result;
use crate::table::snapshot_id;
use crate::types::{Datum, Type};

/// The part of table metadata that says what was committed when.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct History {
    #[serde(default, deserialize_with = "optional_id")]
    current_snapshot_id: Option<i64>,
    snapshots: Vec<Commit>,
    snapshot_log: Vec<LogEntry>,
    #[serde(deserialize_with = "pairs")]
    refs: Vec<(String, Ref)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Commit {
    #[serde(deserialize_with = "snapshot_id")]
    snapshot_id: i64,
    #[serde(default, deserialize_with = "optional_id")]
    parent_snapshot_id: Option<i64>,
    timestamp_ms: i64,
    manifest_list: Option<String>,
    #[serde(default)]
    summary: Summary,
}

#[derive(Default, Deserialize)]
struct Summary {
    operation: Option<String>,
    #[serde(flatten, deserialize_with = "pairs")]
    rest: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LogEntry {
    #[serde(deserialize_with = "snapshot_id")]
    snapshot_id: i64,
    timestamp_ms: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Ref {
    #[serde(deserialize_with = "snapshot_id")]
    snapshot_id: i64,
    r#type: String,
    max_ref_age_ms: Option<i64>,
    min_snapshots_to_keep: Option<i64>,
    max_snapshot_age_ms: Option<i64>,
}

fn optional_id<'de, D: Deserializer<'de>>(id: D) -> Result<Option<i64>, D::Error> {
    #[derive(Deserialize)]
    struct Id(#[serde(deserialize_with = "snapshot_id")] i64);
    Ok(Option::deserialize(id)?.map(|Id(id)| id))
}

fn pairs<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    object: D,
) -> Result<Vec<(String, V)>, D::Error> {
    Ok(BTreeMap::deserialize(object)?.into_iter().collect())
}

impl History {
    /// Returns a row for each snapshot.
    pub fn snapshots(&self) -> Result<RecordBatch> {
        let mut out = Columns::of(&self.snapshots);
        out.instant("committed_at", |s| s.timestamp_ms)?;
        out.long("snapshot_id", |s| s.snapshot_id)?;
        out.long("parent_id", |s| s.parent_snapshot_id)?;
        out.text("operation", |s| s.summary.operation.as_deref())?;
        out.text("manifest_list", |s| s.manifest_list.as_deref())?;
        out.map(
            "summary",
            [Type::String, Type::String],
            |s| &s.summary.rest,
            |(key, value)| [key, value].map(|text| Datum::Bytes(text.as_bytes())),
        )?;
        out.into_batch()
    }

    /// Returns a row for each time that a snapshot became the current one.
    pub fn log(&self) -> Result<RecordBatch> {
        let parents: HashMap<i64, Option<i64>> =
            self.snapshots.iter().map(|s| (s.snapshot_id, s.parent_snapshot_id)).collect();
        let (mut ancestors, mut next) = (HashSet::new(), self.current_snapshot_id);
        while let Some(id) = next
            && let Some(parent) = parents.get(&id)
            && ancestors.insert(id)
        {
            next = *parent;
        }
        let mut out = Columns::of(&self.snapshot_log);
        out.instant("made_current_at", |entry| entry.timestamp_ms)?;
        out.long("snapshot_id", |entry| entry.snapshot_id)?;
        out.long("parent_id", |entry| parents.get(&entry.snapshot_id).copied().flatten())?;
        out.flag("is_current_ancestor", |entry| ancestors.contains(&entry.snapshot_id))?;
        out.into_batch()
    }

    /// Returns a row for each branch and tag.
    pub fn refs(&self) -> Result<RecordBatch> {
        let kinds: Vec<String> = self.refs.iter().map(|(_, r)| r.r#type.to_uppercase()).collect();
        let rows: Vec<_> =
            self.refs.iter().zip(&kinds).map(|((n, r), kind)| (n, kind, r)).collect();
        let mut out = Columns::of(&rows);
        out.text("name", |(name, ..)| name.as_str())?;
        out.text("type", |(_, kind, _)| kind.as_str())?;
        out.long("snapshot_id", |(.., r)| r.snapshot_id)?;
        out.long("max_reference_age_in_ms", |(.., r)| r.max_ref_age_ms)?;
        out.int("min_snapshots_to_keep", |(.., r)| r.min_snapshots_to_keep)?;
        out.long("max_snapshot_age_in_ms", |(.., r)| r.max_snapshot_age_ms)?;
        out.into_batch()
    }

    /// Maps each snapshot id to the time of its commit.
    pub(super) fn commit_times(&self) -> HashMap<i64, i64> {
        self.snapshots.iter().map(|s| (s.snapshot_id, s.timestamp_ms)).collect()
    }
}
