//! Finds rows again after a compaction has copied them to other files.
//!
//! Iceberg does not record where a compaction puts each row, so rows are recognized by their
//! values. That works whichever engine compacted the table. Rows with the same values are
//! interchangeable, so it is enough to find as many copies as there were rows.

use std::sync::{Arc, Mutex};

use ahash::{HashMap, HashSet, RandomState};
use arrow_array::ArrayRef;

use super::matches::{FileMatches, Matches};
use super::pairing::cancel_equal_rows;
use super::selection::{Selection, Side};
use crate::deletes::{KeyEncoder, Positions};
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan, position_field, positions_in};
use crate::runtime::{self, lock};
use crate::types::{Field, ROW_ID, metadata_column};
use crate::{Error, Result};

/// The most wanted rows for which the candidates are first narrowed down by a single column. The
/// hashes of that column are held in memory.
const MAX_NARROWING_ROWS: u64 = 4 << 20;
/// The number of wanted rows from which that column is chosen.
const SAMPLE_ROWS: usize = 256;

/// Finds a copy of each wanted row among the candidates, and returns their positions by path.
/// Returns `None` if a row has no copy. All selections must list their positions.
///
/// Rows are compared in the candidates' schema, so that a value in a newer column counts as a
/// difference. Of several equal rows, the one with the same row id is taken.
pub fn find_copies(wanted: Side, candidates: Side) -> Result<Option<HashMap<String, Positions>>> {
    if wanted.files.is_empty() {
        return Ok(Some(HashMap::default()));
    }
    let (fields, version) = (&candidates.plan.schema.fields, candidates.plan.table.format_version);
    let candidates = narrowed(&wanted, candidates.clone())?;
    let mut found = by_path(&candidates.files);
    let mut sides = [wanted, candidates];
    if version >= 3 {
        let row_id = metadata_column(|id, _| id == ROW_ID);
        cancel_equal_rows(&mut sides, &fields.iter().cloned().chain(row_id).collect::<Vec<_>>())?;
    }
    if !sides[0].files.is_empty() {
        cancel_equal_rows(&mut sides, fields)?;
    }
    for (path, unpaired) in by_path(&sides[1].files) {
        found.entry(path).and_modify(|positions| *positions -= unpaired);
    }
    Ok(sides[0].files.is_empty().then_some(found))
}

fn by_path(files: &[Selection]) -> HashMap<String, Positions> {
    let entry = |file: &Selection| (file.task.path().into(), positions_of(file));
    files.iter().map(entry).collect()
}

fn positions_of(file: &Selection) -> Positions {
    file.positions.as_deref().cloned().unwrap_or_default()
}

/// Drops the candidates that differ from all wanted rows in one column, which is much faster than
/// comparing whole rows.
fn narrowed<'a>(wanted: &Side, mut candidates: Side<'a>) -> Result<Side<'a>> {
    let count: u64 = wanted.files.iter().flat_map(|file| &file.positions).map(|at| at.len()).sum();
    if count > MAX_NARROWING_ROWS {
        return Ok(candidates);
    }
    let Some(field) = most_varied(wanted, &candidates.plan.schema.fields)? else {
        return Ok(candidates);
    };
    let (encoder, hasher) = (KeyEncoder::new([&field.ty])?, RandomState::new());
    let fields = [position_field(), vec![field]].concat();
    let hashes = |columns: &[ArrayRef]| -> Result<Vec<u64>> {
        Ok(encoder.encode(&columns[1..])?.iter().map(|row| hasher.hash_one(row.data())).collect())
    };
    let known = Mutex::new(HashSet::default());
    let exactly = |file: &Selection| file.rows();
    visit(wanted, exactly, &fields, &|columns| {
        let hashes = hashes(columns)?;
        lock(&known).extend(hashes);
        Ok(Vec::new())
    })?;
    let known = std::mem::take(&mut *lock(&known));
    let live = |_: &Selection| Rows::LiveExcept(Arc::default());
    let kept = visit(&candidates, live, &fields, &|columns| {
        let rows = positions_in(&columns[0]).zip(hashes(columns)?);
        Ok(rows.filter_map(|(at, hash)| known.contains(&hash).then_some(at)).collect())
    })?;
    let files = candidates.files.iter().zip(kept);
    candidates.files = files
        .filter_map(|(file, kept)| Selection::of(&file.task, kept & positions_of(file)))
        .collect();
    Ok(candidates)
}

/// Reads some rows of each file, and returns for each file the positions that `pick` returned.
fn visit(
    side: &Side,
    rows: impl Fn(&Selection) -> Rows + Sync,
    fields: &[Field],
    pick: &(dyn Fn(&[ArrayRef]) -> Result<Vec<u64>> + Sync),
) -> Result<Vec<Positions>> {
    let scan = Scan::new(side.plan, side.files.iter().map(|file| &file.task))?;
    runtime::map_io(side.plan.is_remote(), &side.files, |file| {
        let open = scan.open(&file.task, rows(file))?;
        let picked = runtime::map((0..open.groups()).collect(), |group| {
            let mut picked = Vec::new();
            open.read(group, fields, &mut |columns, _| pick(&columns).map(|at| picked.extend(at)))?;
            Ok(picked)
        })?;
        Positions::from_sorted_iter(picked.into_iter().flatten()).map_err(Error::library)
    })
}

/// The first of the primitive columns that have the most distinct values in a sample of the rows.
fn most_varied(rows: &Side, fields: &[Field]) -> Result<Option<Field>> {
    let size = |file: &&Selection| file.positions.as_ref().map(|positions| positions.len());
    let Some(file) = rows.files.iter().max_by_key(size) else { return Ok(None) };
    let fields: Vec<_> = fields.iter().filter(|field| field.ty.kind().is_some()).cloned().collect();
    let sample = positions_of(file).iter().take(SAMPLE_ROWS).collect();
    let mut distinct = vec![HashSet::<Vec<u8>>::default(); fields.len()];
    let scan = Scan::new(rows.plan, [&file.task].into_iter())?;
    scan.open(&file.task, Rows::Exactly(Arc::new(sample)))?.read_all(
        &fields,
        &mut |columns, _| {
            for ((seen, field), values) in distinct.iter_mut().zip(&fields).zip(columns) {
                let encoded = KeyEncoder::new([&field.ty])?.encode(&[values])?;
                seen.extend(encoded.iter().map(|row| row.data().to_vec()));
            }
            Ok(())
        },
    )?;
    let counted = fields.into_iter().zip(distinct).rev();
    Ok(counted.max_by_key(|(_, seen)| seen.len()).map(|(field, _)| field))
}

impl Matches {
    /// Finds the same rows in a later snapshot, or returns `None` if one of them is gone. `then`
    /// and `now` are the unfiltered plans of the two snapshots.
    ///
    /// With `whole_files`, all live rows of the changed files count as changed. That is for
    /// copy-on-write, which has copied them to new files.
    pub fn found_again(&self, then: &Plan, now: &Plan, whole_files: bool) -> Result<Option<Self>> {
        let [changed, unchanged] = self.listed(whole_files)?;
        let paths = |files: &[Selection]| -> HashSet<String> {
            files.iter().map(|file| file.task.path().into()).collect()
        };
        let read = &paths(&changed) | &paths(&unchanged);
        let tasks = places_to_look(&read, then, now);
        let scan = Scan::new(now, tasks.iter())?;
        let live = runtime::map_io(now.is_remote(), &tasks, |task| {
            let open = scan.open(task, Rows::LiveExcept(Arc::default()))?;
            Ok((open.positions()?, open.stored_rows()))
        })?;
        let (mut free, stored): (Vec<_>, Vec<_>) = live.into_iter().unzip();
        let places: HashMap<&str, usize> = tasks.iter().map(Task::path).zip(0..).collect();
        if places.len() < tasks.len() {
            return Ok(None); // A path is listed twice, and removing it would remove both entries.
        }
        let mut take = |rows: Vec<Selection>| -> Result<Option<Vec<Positions>>> {
            let (stayed, moved): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|file| places.contains_key(file.task.path()));
            let others = tasks.iter().zip(&free).filter(|(task, _)| !read.contains(task.path()));
            let files = others.filter_map(|(task, at)| Selection::of(task, at.clone())).collect();
            let wanted = Side { plan: &self.plan, files: moved };
            let Some(copies) = find_copies(wanted, Side { plan: now, files })? else {
                return Ok(None);
            };
            let mut taken = vec![Positions::new(); tasks.len()];
            for (path, positions) in by_path(&stayed).into_iter().chain(copies) {
                let place = places[path.as_str()];
                if !positions.is_subset(&free[place]) {
                    return Ok(None);
                }
                free[place] -= &positions;
                taken[place] = positions;
            }
            Ok(Some(taken))
        };
        let Some(changed) = take(changed)? else { return Ok(None) };
        let Some(unchanged) = take(unchanged)? else { return Ok(None) };
        let rows = tasks.iter().zip(stored).zip(changed.into_iter().zip(unchanged));
        let files = rows.map(|((task, stored), (changed, unchanged))| FileMatches {
            unchanged,
            ..FileMatches::at(task, stored, changed)
        });
        let files = files.filter(|file| file.count > 0 || !file.unchanged.is_empty()).collect();
        Ok(Some(Self { plan: now.clone(), files, joined: None }))
    }

    /// The changed rows and the unchanged ones, with all positions listed.
    fn listed(&self, whole_files: bool) -> Result<[Vec<Selection>; 2]> {
        let scan = Scan::new(&self.plan, self.files.iter().map(|file| &file.task))?;
        let both = runtime::map_io(self.plan.is_remote(), &self.files, |file| {
            let changed = match &file.positions {
                _ if file.count == 0 => Positions::new(),
                Some(positions) if !whole_files => (**positions).clone(),
                _ => scan.open(&file.task, Rows::LiveExcept(Arc::default()))?.positions()?,
            };
            let unchanged = &file.unchanged - &changed;
            Ok((Selection::of(&file.task, changed), Selection::of(&file.task, unchanged)))
        })?;
        let (changed, unchanged): (Vec<_>, Vec<_>) = both.into_iter().unzip();
        Ok([changed, unchanged].map(|files| files.into_iter().flatten().collect()))
    }
}

/// The files of `now` that can hold the rows of the files that were `read`: those files themselves,
/// and the new files in the partitions of the ones that are gone.
fn places_to_look(read: &HashSet<String>, then: &Plan, now: &Plan) -> Vec<Task> {
    let (old, new): (Vec<Task>, Vec<Task>) = (then.tasks().collect(), now.tasks().collect());
    let [old_paths, new_paths] =
        [&old, &new].map(|tasks| tasks.iter().map(Task::path).collect::<HashSet<_>>());
    let gone = old.iter().filter(|t| read.contains(t.path()) && !new_paths.contains(t.path()));
    let (specs, partitions): (HashSet<_>, HashSet<_>) =
        gone.map(Task::file).map(|file| (file.spec_id, file.partition_key())).unzip();
    let may_hold = |task: &&Task| match old_paths.contains(task.path()) {
        true => read.contains(task.path()),
        false => {
            let file = task.file();
            partitions.contains(&file.partition_key()) || specs.iter().any(|id| *id != file.spec_id)
        }
    };
    new.iter().filter(may_hold).cloned().collect()
}
