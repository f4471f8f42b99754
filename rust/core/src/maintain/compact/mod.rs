//! Compaction: which files to rewrite together, the rewriting, and what of it can be committed.

mod grouping;
mod health;

use ahash::{HashMap, HashSet};

pub use grouping::Policy;
pub use health::Health;

use crate::datafile::{DataFile, Format};
use crate::deletes::DeleteFile;
use crate::plan::{Plan, Task};
use crate::read::{stored_rows, with_lineage};
use crate::write::Writer;
use crate::{Error, Result, runtime};

pub struct Compaction {
    /// All files of the snapshot that is compacted.
    plan: Plan,
    /// That snapshot's sequence number, which the new files get as their data sequence number.
    sequence_number: i64,
    pub groups: Vec<Plan>,
}

/// What a compaction does to the snapshot that it is committed on.
#[derive(Default)]
pub struct Settled {
    /// The numbers of the groups whose new files still hold the right rows.
    pub standing: Vec<usize>,
    /// The files of those groups.
    pub data: Vec<DataFile>,
    /// The delete files that then apply to nothing.
    pub deletes: Vec<DataFile>,
}

impl Compaction {
    /// `plan` is unfiltered. Only files that `selected` has too and `spared` lacks are rewritten.
    pub fn new(
        plan: &Plan,
        sequence_number: i64,
        selected: &Plan,
        spared: &[DataFile],
        policy: &Policy,
    ) -> Result<Self> {
        let selected: Vec<Task> = selected.tasks().collect();
        let mut allowed: HashSet<&str> = selected.iter().map(Task::path).collect();
        for file in spared {
            allowed.remove(file.path.as_str());
        }
        let tasks: Vec<Task> = plan.tasks().collect();
        let once = listed_once(&tasks);
        let eligible = tasks.iter().filter(|task| {
            allowed.contains(task.path()) && matches!(once.get(task.path()), Some(Some(_)))
        });
        let eligible: Vec<&Task> = eligible.collect();
        let miscounted = miscounted(plan, &eligible)?;
        let groups = policy.groups(plan, eligible.into_iter(), &miscounted).into_iter();
        Ok(Self {
            plan: plan.clone(),
            sequence_number,
            groups: groups.map(|tasks| plan.subset(tasks)).collect(),
        })
    }

    /// `now` is an unfiltered plan of the parent to be. Only its state counts, not how it came
    /// about, so this holds across rollbacks and expired history.
    pub fn settle(&self, now: &Plan) -> Result<Settled> {
        let tasks: Vec<Task> = now.tasks().collect();
        let current = listed_once(&tasks);
        // Equality deletes within one partition do not follow rows into another spec.
        let mut may_move = true;
        for delete in now.deletes.iter().filter(|delete| self.reaches_new_files(delete)) {
            may_move &= now.table.spec(delete.segment.listed.spec_id)?.is_unpartitioned();
        }
        let (mut settled, mut gone) = (Settled::default(), HashSet::default());
        for (number, group) in self.groups.iter().enumerate() {
            let unchanged = |then: Task| {
                let task = (*current.get(then.path())?)?;
                let (old, new) = (then.file(), task.file());
                let same = then.sequence_number() == task.sequence_number()
                    && old.first_row_id == new.first_row_id
                    && (may_move || old.spec_id == self.plan.table.default_spec_id)
                    && self.folded(&self.plan, &then) == self.folded(now, task);
                same.then_some((task.path(), new))
            };
            for (path, file) in
                group.tasks().map(unchanged).collect::<Option<Vec<_>>>().into_iter().flatten()
            {
                gone.insert(path);
                settled.data.push(file);
                if settled.standing.last() != Some(&number) {
                    settled.standing.push(number);
                }
            }
        }
        let mut applies = vec![false; now.deletes.len()];
        for task in tasks.iter().filter(|task| !gone.contains(task.path())) {
            task.deletes().iter().for_each(|place| applies[*place as usize] = true);
        }
        // Files are removed by their key, so one that is listed twice stays if either applies.
        let needed = (now.deletes.iter().zip(applies))
            .filter(|(delete, applies)| *applies || self.reaches_new_files(delete));
        let needed: HashSet<_> = needed.map(|(delete, _)| delete.key()).collect();
        let spent = now.deletes.iter().filter(|delete| !needed.contains(&delete.key()));
        settled.deletes = spent.map(DeleteFile::file).collect();
        Ok(settled)
    }

    fn reaches_new_files(&self, delete: &DeleteFile) -> bool {
        delete.is_equality() && delete.sequence_number() > self.sequence_number
    }

    /// The deletes of a file that its rewritten rows must already reflect.
    fn folded<'a>(&self, plan: &'a Plan, task: &Task) -> HashSet<(&'a str, Option<i64>)> {
        let deletes = task.deletes().iter().map(|place| &plan.deletes[*place as usize]);
        deletes.filter(|delete| !self.reaches_new_files(delete)).map(DeleteFile::key).collect()
    }
}

/// The tasks by path. `None` for a path that is listed twice: removing it would take out both.
fn listed_once(tasks: &[Task]) -> HashMap<&str, Option<&Task>> {
    let mut by_path = HashMap::default();
    for task in tasks {
        by_path.entry(task.path()).and_modify(|slot| *slot = None).or_insert(Some(task));
    }
    by_path
}

/// Writes the live rows of an unfiltered plan anew, in the default spec and sort order.
pub fn rewrite(plan: &Plan) -> Result<Vec<DataFile>> {
    let (table, lineage) = (&plan.table, plan.table.format_version >= 3);
    let mut writer = Writer::new(table.clone(), lineage, None)?;
    let rows = plan.read(with_lineage(table.schema.fields.clone(), lineage), None)?;
    let mut read = 0;
    writer.write_sorted(rows.inspect(|batch| {
        read += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
    }))?;
    check_row_count(plan, read)?;
    writer.finish()
}

/// The old files will be deleted one day, so rows that their manifests promise must be there.
///
/// A file may hold fewer rows if it is the count that is wrong: other metadata contradicts the
/// count, or the file still has exactly its recorded size.
fn check_row_count(plan: &Plan, read: u64) -> Result<()> {
    let whole: Vec<Task> = plan.tasks().filter(|task| task.deletes().is_empty()).collect();
    if read >= whole.iter().filter_map(Task::record_count).fold(0, u64::saturating_add) {
        return Ok(());
    }
    let stored = runtime::map_io(plan.is_remote(), &whole, |task| {
        let file = task.file();
        let rows = stored_rows(&plan.table, &file)?;
        let Some(listed) = task.trusted_record_count().filter(|listed| rows < *listed) else {
            return Ok(rows);
        };
        let (_, size) = plan.table.storage.file(&file.path)?.read_tail(1, file.size as u64)?;
        let why = format!("it holds {rows} rows, but its manifest counts {listed}");
        if size == file.size as u64 {
            Ok(rows)
        } else {
            Err(Error::corrupt(why).in_file(&file.path))
        }
    })?;
    match stored.into_iter().sum::<u64>() {
        stored if read < stored => Err(Error::corrupt(format!(
            "only {read} rows were read from files that store {stored}; verify() finds the file"
        ))),
        _ => Ok(()),
    }
}

/// The paths of the files whose record counts are in doubt and prove to be wrong.
fn miscounted<'a>(plan: &Plan, tasks: &[&'a Task]) -> Result<HashSet<&'a str>> {
    let doubted: Vec<_> = tasks.iter().copied().filter(|task| task.count_is_in_doubt()).collect();
    let wrong = runtime::map_io(plan.is_remote(), &doubted, |task| {
        let file = task.file();
        let is_wrong = matches!(file.format, Format::Parquet | Format::Avro)
            && task.record_count() != Some(stored_rows(&plan.table, &file)?);
        Ok(is_wrong.then(|| task.path()))
    })?;
    Ok(wrong.into_iter().flatten().collect())
}
