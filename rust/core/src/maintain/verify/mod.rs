//! Checks that the files which snapshots reach exist, are intact, and agree with their metadata.
//!
//! [`verify`] goes from manifest lists to manifests to data and delete files, and collects the
//! problems instead of stopping at the first. A deep check also reads every row (`contents`).

mod contents;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::HashSet;
use serde::Serialize;

use self::contents::Findings;
use super::statistics;
use crate::datafile::{Content, DataFile, DataReader, Format, NameMapping};
use crate::filter::Tree;
use crate::manifest::{Entry, ManifestFile, Status, read_list, read_manifest};
use crate::plan::{Plan, Scope, Task};
use crate::runtime::Progress;
use crate::table::{Snapshot, Table};
use crate::types::Value;
use crate::{Error, ErrorKind, Result, runtime};

/// How many decoded manifests or manifest lists are held in memory at a time.
const BATCH_SIZE: usize = 16;

/// The kind of a [`Problem`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// The file does not exist.
    Missing,
    /// The file is truncated or corrupt.
    Damaged,
    /// The file can be read, but it disagrees with the metadata that refers to it.
    Inconsistent,
    /// The store refused to read the file, or floeberg does not support its format.
    Unreadable,
}

/// One problem with one file.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    location: String,
    kind: Fault,
    detail: String,
}

/// The result of [`verify`]: how much was checked, and the problems that were found.
#[derive(Default, Serialize)]
pub struct Verified {
    files: usize,
    bytes: u64,
    problems: Vec<Problem>,
    /// The data files of branches and tags whose float columns have a sort order that many other
    /// readers refuse.
    outdated: BTreeSet<String>,
}

impl Verified {
    /// Counts a checked file and records its problems. An interruption or a bug is returned
    /// instead.
    fn record(&mut self, location: &str, size: i64, outcome: Result<Findings>) -> Result<()> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size.max(0) as u64);
        let (kind, details) = match outcome {
            Ok(findings) => (Fault::Inconsistent, findings),
            Err(error) => {
                let (fault, detail) = match error.kind() {
                    ErrorKind::Interrupted => return Err(error),
                    ErrorKind::Internal => return Err(error.in_file(location)),
                    ErrorKind::NotFound => (Fault::Missing, "it does not exist".into()),
                    ErrorKind::Corrupt if error.file() == Some(location) => {
                        (Fault::Damaged, error.reason().into())
                    }
                    ErrorKind::Corrupt | ErrorKind::Library => (Fault::Damaged, error.to_string()),
                    ErrorKind::Schema => (Fault::Inconsistent, error.to_string()),
                    _ => (Fault::Unreadable, error.to_string()),
                };
                (fault, vec![detail])
            }
        };
        let problem = |detail| Problem { location: location.into(), kind, detail };
        self.problems.extend(details.into_iter().map(problem));
        Ok(())
    }
}

/// Checks each file of `snapshots` once. With `deep`, it reads their contents too.
///
/// `heads` are the snapshots that are also planned as a whole. `others` are the table's statistics
/// files, with their sizes where those are recorded.
pub fn verify(
    table: &Arc<Table>,
    snapshots: &[Snapshot],
    heads: &[Snapshot],
    others: &[(String, Option<i64>)],
    deep: bool,
) -> Result<Verified> {
    let (mut verified, remote) = (Verified::default(), table.storage.is_remote(&table.location));
    let mut manifests = BTreeMap::new();
    let progress = Progress::start("Checking manifest lists", snapshots.len());
    for batch in snapshots.chunks(BATCH_SIZE) {
        let lists = runtime::map_io(remote, batch, |snapshot| Ok(read_list(table, snapshot)))?;
        progress.advance(batch.len());
        for (snapshot, outcome) in batch.iter().zip(lists) {
            let (list, size) = outcome.clone().unwrap_or_default();
            let then = table.in_schema(snapshot.schema_id)?;
            manifests.extend(list.iter().map(|m| (m.path.clone(), (m.clone(), then.clone()))));
            verified.record(&name_of(snapshot), size as i64, outcome.map(|_| Findings::new()))?;
        }
    }
    let (mapping, mut seen, mut is_plannable) = (NameMapping::of(table)?, HashSet::default(), true);
    is_plannable &= verified.problems.is_empty();
    let (mut outdated, mut puffins) = (HashSet::default(), BTreeSet::new());
    let listed_files = |listed: &ManifestFile| listed.live_files().unwrap_or(0).max(0) as usize;
    let total = manifests.values().map(|(m, _)| listed_files(m)).fold(0, usize::saturating_add);
    let progress = Progress::start("Checking files", total);
    for batch in manifests.values().collect::<Vec<_>>().chunks(BATCH_SIZE) {
        let read = runtime::map_io(remote, batch, |(listed, then)| {
            Ok(check_manifest(then, listed, deep))
        })?;
        let mut files = Vec::new();
        for ((listed, then), outcome) in batch.iter().zip(read) {
            is_plannable &= outcome.is_ok();
            let outcome = outcome.map(|(live, findings)| {
                let is_new = |f: &DataFile| seen.insert((f.path.clone(), f.details.content_offset));
                files.extend(live.into_iter().filter(is_new).map(|file| (file, then)));
                findings
            });
            verified.record(&listed.path, listed.length, outcome)?;
        }
        // A file that an earlier manifest listed too is not checked again.
        let listed = batch.iter().map(|(m, _)| listed_files(m)).fold(0, usize::saturating_add);
        progress.advance(listed.saturating_sub(files.len()));
        let outcomes = runtime::map_io(remote, &files, |(file, then)| {
            Ok(progress.finished(runtime::guard(|| check_file(then, file, mapping.as_ref(), deep))))
        })?;
        for ((file, _), outcome) in files.iter().zip(outcomes) {
            if outcome.is_ok() && deep && file.format == Format::Puffin {
                puffins.insert(file.path.clone());
            }
            if outcome.as_ref().is_ok_and(|(_, is_outdated)| *is_outdated) {
                outdated.insert(file.path.clone());
            }
            verified.record(
                &file.path,
                file.content_size(),
                outcome.map(|(findings, _)| findings),
            )?;
        }
    }
    let puffins = Vec::from_iter(puffins);
    let checked = runtime::map_io(remote, &puffins, |at| Ok(contents::check_puffin(table, at)))?;
    for (location, outcome) in puffins.iter().zip(checked) {
        verified.record(location, 0, outcome)?;
        verified.files -= 1;
    }
    for (location, size) in others {
        let outcome = stored_size(table, location, size.unwrap_or(0));
        let found = *outcome.as_ref().unwrap_or(&0);
        let outcome = outcome.and_then(|found| check_size(found, size.unwrap_or(found)));
        let outcome = match outcome {
            Ok(findings) if deep => statistics::check(table, location).map(|()| findings),
            outcome => outcome,
        };
        verified.record(location, found, outcome)?;
    }
    for head in heads.iter().filter(|_| is_plannable) {
        let outcome = check_head(table, head, |path| verified.outdated.extend(outdated.take(path)));
        verified.record(&name_of(head), 0, outcome)?;
        verified.files -= 1;
    }
    verified.problems.sort_unstable();
    verified.problems.dedup();
    Ok(verified)
}

fn name_of(snapshot: &Snapshot) -> String {
    snapshot.manifest_list.clone().unwrap_or_else(|| format!("snapshot {}", snapshot.snapshot_id))
}

/// Plans a snapshot, which fails if a data file has two deletion vectors, and reports data files
/// that are listed twice, which doubles their rows. `live` is called with the path of each data
/// file.
fn check_head(table: &Arc<Table>, head: &Snapshot, live: impl FnMut(&str)) -> Result<Findings> {
    let (schema, all) = (table.in_schema(head.schema_id)?.schema.clone(), Tree::Const(true));
    let plan = Plan::new(table.clone(), Some(head), schema, &all, Scope::All)?;
    let (tasks, mut seen): (Vec<Task>, _) = (plan.tasks().collect(), HashSet::default());
    tasks.iter().map(Task::path).for_each(live);
    let twice = tasks.iter().map(Task::path).filter(|path| !seen.insert(*path));
    Ok(twice.map(|path| format!("its snapshot lists {path} twice")).chain(plan.warnings).collect())
}

/// Checks a manifest against its entry in the manifest list, and returns its live files with the
/// findings.
fn check_manifest(
    table: &Table,
    listed: &Arc<ManifestFile>,
    whole: bool,
) -> Result<(Vec<DataFile>, Findings)> {
    let manifest = runtime::guard(|| read_manifest(table, listed, whole))?;
    let entries: Vec<Entry> = (manifest.tracked(listed))
        .flat_map(|segment| (0..segment.entries().len()).map(move |row| segment.entry(row)))
        .collect();
    let mut findings = Findings::new();
    if manifest.stored_size != listed.length {
        let (found, said) = (manifest.stored_size, listed.length);
        findings.push(format!("it has {found} bytes, but the manifest list says {said}"));
    }
    for status in [Status::Existing, Status::Added, Status::Deleted] {
        let found = entries.iter().filter(|entry| entry.status == status).count() as i64;
        if let Some(said) = listed.files[status as usize].filter(|said| *said != found) {
            let status = format!("{status:?}").to_lowercase();
            findings.push(format!("it has {found} {status} entries, but the list counts {said}"));
        }
    }
    let live = entries.into_iter().filter(|entry| entry.status != Status::Deleted);
    let live: Vec<DataFile> = live.map(|entry| entry.file).collect();
    if live.iter().any(|file| (file.content != Content::Data) != listed.holds_deletes) {
        findings.push("it does not hold the kind of files that the manifest list says".into());
    }
    let summaries =
        table.spec(listed.spec_id)?.fields.iter().zip(listed.partitions.iter().flatten());
    for (slot, (field, summary)) in
        summaries.enumerate().filter(|(_, (f, _))| f.ty.kind().is_some())
    {
        let facts = summary.facts(&field.ty);
        let is_outside = |file: &&DataFile| match file.partition[slot].as_ref().map(Value::datum) {
            None => !facts.nulls,
            Some(value) if value.is_nan() => !facts.nans,
            Some(value) => {
                !facts.ordinary
                    || facts.lower.is_some_and(|lower| value < lower)
                    || facts.upper.is_some_and(|upper| value > upper)
            }
        };
        findings.extend(live.iter().find(is_outside).map(|file| {
            format!("the manifest list's range of {:?} leaves out {}", field.name, file.path)
        }));
    }
    Ok((live, findings))
}

fn stored_size(table: &Table, location: &str, hint: i64) -> Result<i64> {
    Ok(table.storage.file(location)?.read_tail(1, hint.max(0) as u64)?.1 as i64)
}

fn check_size(found: i64, said: i64) -> Result<Findings> {
    let why = format!("it has {found} bytes, but its metadata says {said}");
    match found.cmp(&said) {
        std::cmp::Ordering::Less => Err(Error::corrupt(why)),
        std::cmp::Ordering::Equal => Ok(Findings::new()),
        std::cmp::Ordering::Greater => Ok(vec![why]),
    }
}

/// Checks a data file or delete file. It also returns whether the file is outdated, as in
/// [`Verified::outdated`].
fn check_file(
    table: &Table,
    file: &DataFile,
    mapping: Option<&NameMapping>,
    deep: bool,
) -> Result<(Findings, bool)> {
    let mut is_outdated = false;
    let size = stored_size(table, &file.path, file.size)?;
    let has_footer = matches!(file.format, Format::Parquet | Format::Orc);
    let mut findings = match check_size(size, file.size) {
        // Only opening the file can tell whether it is truncated or its recorded size is wrong.
        Err(error) if has_footer => vec![error.reason().into()],
        outcome => outcome?,
    };
    if has_footer || (deep && file.format != Format::Puffin) {
        let reader = DataReader::open(table, file, mapping)?;
        is_outdated = reader.is_outdated();
        let rows: usize = (0..reader.groups()).map(|group| reader.group(group).rows()).sum();
        if file.record_count >= 0 && rows as i64 != file.record_count {
            let said = file.record_count;
            findings.push(format!("it holds {rows} rows, but its manifest counts {said}"));
        }
        if deep && file.content != Content::PositionDeletes {
            findings.extend(contents::check_rows(table, file, &reader)?);
        } else if deep {
            (0..reader.groups()).try_for_each(|group| reader.group(group).check_sums())?;
        }
    }
    if deep && file.content == Content::PositionDeletes {
        contents::check_positions(table, file)?;
    }
    Ok((findings, is_outdated))
}

/// Returns the files of a plan that [`verify`] would report as outdated. It reads every Parquet
/// footer.
pub fn outdated_files(plan: &Plan) -> Result<Plan> {
    let tasks: Vec<Task> = plan.tasks().collect();
    let flags = runtime::map_io(plan.is_remote(), &tasks, |task| {
        let file = task.file();
        let open = || Ok(DataReader::open(&plan.table, &file, None)?.is_outdated());
        Ok(file.format == Format::Parquet
            && runtime::guard(open).map_err(|error| error.in_file(&file.path))?)
    })?;
    Ok(plan.subset(tasks.iter().zip(flags).filter(|(_, flag)| *flag).map(|(task, _)| task)))
}
