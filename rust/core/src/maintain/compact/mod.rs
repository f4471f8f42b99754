//! Compaction: rewrites data files into fewer and larger ones, with their deletes applied.
//!
//! [`Compaction::new`] chooses groups of files by a [`Policy`]. [`rewrite`] rewrites one group,
//! possibly in another process. Before each attempt to commit, [`Compaction::committable_on`] finds
//! the groups that concurrent commits have not invalidated, and `carry` brings those commits'
//! deletes over to the new files. [`Health`] tells whether compacting is worthwhile at all.
//!
//! Clustering is a compaction too. `layers` chooses its files, by their [`Overlap`].

mod carry;
mod grouping;
mod health;
mod layers;
mod overlap;

use std::collections::BTreeMap;

use ahash::{HashMap, HashSet};

pub use grouping::Policy;
pub use health::Health;
pub use overlap::Overlap;

use self::carry::Carried;
use crate::datafile::DataFile;
use crate::deletes::{DeleteFile, Positions};
use crate::mutate::write_position_deletes;
use crate::plan::{Plan, Task};
use crate::read::{stored_rows, with_lineage};
use crate::write::{Clustering, Writer, write_clustered};
use crate::{Error, ErrorKind, Result, runtime};

/// The groups of files that one compaction rewrites.
pub struct Compaction {
    /// All files of the snapshot that is compacted.
    plan: Plan,
    /// That snapshot's sequence number, which the new files get as their data sequence number.
    sequence_number: i64,
    /// The files of each group. Each group is rewritten by itself.
    pub groups: Vec<Plan>,
    /// Whether the groups are rewritten in clustered order.
    clusters: bool,
    /// What earlier attempts to commit have carried over, by group.
    carried: HashMap<usize, Carried>,
}

/// The part of a compaction that can be committed on a given parent.
#[derive(Default)]
pub struct Committable {
    /// The indices of the groups that can be committed.
    pub valid_groups: Vec<usize>,
    /// The new data files of those groups, except any whose rows have all been deleted.
    pub added: Vec<DataFile>,
    /// The delete files that were written for the new data files.
    pub carried: Vec<DataFile>,
    /// The old data files of those groups.
    pub data: Vec<DataFile>,
    /// The delete files that apply to nothing once those data files are removed.
    pub deletes: Vec<DataFile>,
}

impl Compaction {
    /// Chooses the groups. `plan` is the unfiltered plan of the snapshot with this sequence number.
    /// Only files that are in `selected` and not in `spared` are considered.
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
        let groups = policy.groups(plan, eligible.into_iter(), &miscounted)?.into_iter();
        Ok(Self {
            plan: plan.clone(),
            sequence_number,
            groups: groups.map(|tasks| plan.subset(tasks)).collect(),
            clusters: policy.clusters,
            carried: HashMap::default(),
        })
    }

    /// Finds which of the `rewritten` groups, each given by its index and its new files, can be
    /// committed on the snapshot whose unfiltered plan is `now`. Only the files of that snapshot
    /// matter, not its history, so this works after rollbacks and expiry too.
    ///
    /// If rows of a group have been deleted meanwhile, it writes delete files for their copies.
    /// Without `may_add_deletes`, such a group cannot be committed.
    pub fn committable_on(
        &mut self,
        now: &Plan,
        rewritten: &[(usize, &[DataFile])],
        may_add_deletes: bool,
    ) -> Result<Committable> {
        let tasks: Vec<Task> = now.tasks().collect();
        let current = listed_once(&tasks);
        // An equality delete that is limited to one partition would no longer apply to rows that
        // move to another spec.
        let mut may_move = true;
        for delete in now.deletes.iter().filter(|delete| self.reaches_new_files(delete)) {
            may_move &= now.table.spec(delete.segment.listed.spec_id)?.is_unpartitioned();
        }
        let (mut committable, mut replaced) = (Committable::default(), HashSet::default());
        let mut targets = Vec::new();
        for (number, outputs) in rewritten {
            // The inner option is `None` for a file that is gone, the outer if it rules out the group.
            let task_now = |then: Task| {
                let Some(task) = current.get(then.path()) else { return Some(None) };
                let (task, old) = ((*task)?, then.file());
                let same = then.sequence_number() == task.sequence_number()
                    && old.first_row_id == task.file().first_row_id
                    && (may_move || old.spec_id == self.plan.table.default_spec_id);
                same.then_some(Some(task))
            };
            let group = &self.groups[*number];
            let Some(inputs) = group.tasks().map(task_now).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let is_unchanged = group.tasks().zip(&inputs).all(|(then, task)| {
                task.map(|task| self.applied_deletes(now, task))
                    == Some(self.applied_deletes(&self.plan, &then))
            });
            let deleted = match (is_unchanged, may_add_deletes) {
                (true, _) => Some(vec![Positions::new(); outputs.len()]),
                (false, true) => self.deleted_copies(*number, outputs, now, &inputs)?,
                (false, false) => None,
            };
            let Some(deleted) = deleted else { continue };
            for (file, deleted) in outputs.iter().zip(deleted) {
                if deleted.len() < file.record_count as u64 {
                    committable.added.push(file.clone());
                    targets.extend((!deleted.is_empty()).then_some((file, deleted)));
                }
            }
            replaced.extend(inputs.iter().flatten().map(|task| task.path()));
            committable.data.extend(inputs.iter().flatten().map(|task| task.file()));
            committable.valid_groups.push(*number);
        }
        let mut applies = vec![false; now.deletes.len()];
        for task in tasks.iter().filter(|task| !replaced.contains(task.path())) {
            task.deletes().iter().for_each(|place| applies[*place as usize] = true);
        }
        // Files are removed by key, so a file that is listed twice must stay if either entry
        // applies.
        let needed = (now.deletes.iter().zip(applies))
            .filter(|(delete, applies)| *applies || self.reaches_new_files(delete));
        let needed: HashSet<_> = needed.map(|(delete, _)| delete.key()).collect();
        let obsolete = now.deletes.iter().filter(|delete| !needed.contains(&delete.key()));
        committable.deletes = obsolete.map(DeleteFile::file).collect();
        committable.carried = write_position_deletes(&now.table, &targets)?;
        Ok(committable)
    }

    /// For each new file of a group, the rows that have been deleted from its old files. Returns
    /// `None` if the group must be rewritten instead.
    fn deleted_copies(
        &mut self,
        group: usize,
        outputs: &[DataFile],
        now: &Plan,
        inputs: &[Option<&Task>],
    ) -> Result<Option<Vec<Positions>>> {
        let mut catch_up = || -> Result<_> {
            let carried = match self.carried.remove(&group) {
                Some(carried) => Some(carried),
                None => Carried::new(&self.groups[group], outputs, self.clusters)?,
            };
            let Some(mut carried) = carried else { return Ok(None) };
            Ok(carried.catch_up(now, inputs)?.then_some(carried))
        };
        match catch_up() {
            Ok(Some(carried)) => {
                Ok(Some(self.carried.entry(group).or_insert(carried).deleted.clone()))
            }
            // Expiry may have deleted the files that the group was planned with.
            Err(error) if !error.is(ErrorKind::NotFound) => Err(error),
            _ => Ok(None),
        }
    }

    /// Whether a delete file will still apply to the rewritten files.
    fn reaches_new_files(&self, delete: &DeleteFile) -> bool {
        delete.is_equality() && delete.sequence_number() > self.sequence_number
    }

    /// The delete files of a task that rewriting must have applied, because they will not apply to
    /// the new files.
    fn applied_deletes<'a>(&self, plan: &'a Plan, task: &Task) -> HashSet<(&'a str, Option<i64>)> {
        let deletes = task.deletes().iter().map(|place| &plan.deletes[*place as usize]);
        deletes.filter(|delete| !self.reaches_new_files(delete)).map(DeleteFile::key).collect()
    }
}

/// Maps each path to its task, or to `None` if it is listed twice. Removing such a path would
/// remove both entries.
fn listed_once(tasks: &[Task]) -> HashMap<&str, Option<&Task>> {
    let mut by_path = HashMap::default();
    for task in tasks {
        by_path.entry(task.path()).and_modify(|slot| *slot = None).or_insert(Some(task));
    }
    by_path
}

/// Rewrites the live rows of an unfiltered plan, in the table's default spec and sort order.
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

/// Rewrites the live rows of an unfiltered plan, in the table's default spec and clustered order.
pub fn rewrite_clustered(plan: &Plan, clustering: &Clustering) -> Result<Vec<DataFile>> {
    let (table, lineage) = (&plan.table, plan.table.format_version >= 3);
    let mut writer = Writer::clustered(table.clone(), lineage, clustering)?;
    let fields = with_lineage(table.schema.fields.clone(), lineage);
    // Each partition gets a curve of its own. The files of earlier specs share one, because their
    // rows may end up in the same new partition.
    let mut partitions: BTreeMap<_, Vec<Task>> = BTreeMap::new();
    for task in plan.tasks() {
        let file = task.file();
        let key = (file.spec_id == table.default_spec_id).then(|| file.partition_key());
        partitions.entry(key).or_default().push(task);
    }
    for tasks in partitions.values() {
        let files = plan.subset(tasks);
        check_row_count(&files, write_clustered(&mut writer, &files, &fields, clustering)?)?;
    }
    writer.finish()
}

/// Fails if fewer rows were read than the manifests count. The old files will be deleted
/// eventually, so rows that are missed now would be lost.
///
/// A file may hold fewer rows if the count is what is wrong. That is assumed if other metadata
/// contradicts the count, or if the file still has exactly its recorded size.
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

/// Opens the files whose record counts are in doubt, and returns the paths of those whose count is
/// wrong.
fn miscounted<'a>(plan: &Plan, tasks: &[&'a Task]) -> Result<HashSet<&'a str>> {
    let doubted: Vec<_> = tasks.iter().copied().filter(|task| task.count_is_in_doubt()).collect();
    let wrong = runtime::map_io(plan.is_remote(), &doubted, |task| {
        let file = task.file();
        let is_wrong = file.format.is_readable()
            && task.record_count() != Some(stored_rows(&plan.table, &file)?);
        Ok(is_wrong.then(|| task.path()))
    })?;
    Ok(wrong.into_iter().flatten().collect())
}
