//! Works out the snapshot that gives a table the files and the deleted rows of its source.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::datafile::DataFile;
use crate::deletes::{Positions, vector};
use crate::mutate::write_position_deletes;
use crate::plan::{Plan, Task};
use crate::read::Scan;
use crate::storage::Storage;
use crate::{Error, Result, runtime};

/// A deletion vector of Delta Lake. Its bytes are the same as those of Iceberg's.
pub struct SourceVector {
    /// Where its bytes are.
    pub blob: VectorBlob,
    /// The number of rows that the source's log says it deletes.
    pub cardinality: u64,
}

/// The bytes of a deletion vector, with their length and checksum.
pub enum VectorBlob {
    /// A location, and a range of the file there.
    Stored(String, Range<u64>),
    /// The bytes themselves.
    Inline(Vec<u8>),
}

impl SourceVector {
    /// Reads the vector, and checks it against the log and against its data file.
    fn read(&self, storage: &Storage, target: &DataFile) -> Result<Positions> {
        let positions = match &self.blob {
            VectorBlob::Inline(blob) => vector::decode(blob),
            VectorBlob::Stored(location, range) => {
                let blobs = storage.file(location)?.read_ranges(std::slice::from_ref(range))?;
                vector::decode(&blobs[0]).map_err(|error| error.in_file(location))
            }
        }?;
        let (found, listed, rows) = (positions.len(), self.cardinality, target.record_count);
        let problem = match positions.max() {
            _ if found != listed => format!("holds {found} positions, but the log counts {listed}"),
            Some(last) if last >= rows as u64 => format!("deletes row {last} of its {rows} rows"),
            _ => return Ok(positions),
        };
        Err(Error::corrupt(format!("its deletion vector {problem}")).in_file(&target.path))
    }
}

/// Returns the data files to add, the delete files that it has written, and the files to remove.
///
/// `plan` is the unfiltered plan of the table. Of its data files, those in `kept` stay. Those of
/// `described` that are not in `kept` are added. `vectors` has the deleted rows of both kinds, by
/// the data file's location.
pub fn catch_up(
    plan: &Plan,
    kept: &HashSet<String>,
    described: &[DataFile],
    vectors: &HashMap<String, SourceVector>,
) -> Result<[Vec<DataFile>; 3]> {
    let table = &plan.table;
    let (staying, gone): (Vec<Task>, Vec<Task>) =
        plan.tasks().partition(|task| kept.contains(task.path()));
    let added = Vec::from_iter(described.iter().filter(|f| !kept.contains(&f.path)).cloned());
    let mut removed = Vec::from_iter(gone.iter().map(Task::file));

    let old = staying.iter().filter(|t| !t.deletes().is_empty() || vectors.contains_key(t.path()));
    let scan = Scan::new(plan, old.clone())?;
    let new = added.iter().filter(|file| vectors.contains_key(&file.path));
    let mut targets = Vec::from_iter(old.map(|task| (task.file(), task.deletes())));
    targets.extend(new.map(|file| (file.clone(), &[][..])));
    let remote = targets.iter().any(|(file, _)| table.storage.is_remote(&file.path));
    let changed = runtime::map_io(remote, &targets, |(file, deletes)| {
        let wanted = vectors.get(&file.path).map(|vector| vector.read(&table.storage, file));
        let wanted = wanted.transpose()?.unwrap_or_default();
        Ok((wanted != scan.deletes.positions(table, &file.path, deletes)?).then_some(wanted))
    })?;

    let mut to_write = Vec::new();
    for ((file, deletes), wanted) in targets.iter().zip(changed) {
        let Some(wanted) = wanted else { continue };
        let earlier = deletes.iter().map(|place| &plan.deletes[*place as usize]);
        for delete in earlier {
            // Compaction by another engine can leave one delete file for several data files.
            if delete.target().is_none() {
                let why = "the table has a delete file that its source did not give it";
                return Err(Error::unsupported(why).in_file(&delete.file().path));
            }
            removed.push(delete.file());
        }
        to_write.extend((!wanted.is_empty()).then_some((file, wanted)));
    }
    let deletes = write_position_deletes(table, &to_write)?;
    Ok([added, deletes, removed])
}
