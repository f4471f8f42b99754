//! The delete files of one scan, each read at most once and dropped after its last use.

use std::sync::{Arc, Mutex};

use ahash::HashMap;

use super::{DeleteFile, DeletedKeys, Positions, position, vector};
use crate::Result;
use crate::datafile::NameMapping;
use crate::runtime::{guard, lock};
use crate::storage::{Span, Stage};
use crate::table::Table;

/// A value with a known number of users. The first user loads it, and it is released to the last.
struct Shared<T> {
    state: Mutex<(usize, Option<Arc<T>>)>,
}

impl<T> Shared<T> {
    fn new(users: usize) -> Self {
        Self { state: Mutex::new((users, None)) }
    }

    fn get(&self, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let (users, slot) = &mut *lock(&self.state);
        let value = slot.take().map_or_else(|| load().map(Arc::new), Ok)?;
        *users = users.saturating_sub(1);
        *slot = (*users > 0).then(|| value.clone());
        Ok(value)
    }
}

/// Starts to time the loading of delete files, if the scan is being measured.
fn measure<'a>(table: &'a Table, deletes: &[&DeleteFile]) -> Option<Span<'a>> {
    let span = table.storage.span(Stage::DeleteFiles)?;
    for file in deletes.iter().map(|delete| delete.file()) {
        span.add(&file.path, file.record_count.max(0) as u64);
    }
    Some(span)
}

/// The equality deletes of one partition on one set of columns.
struct KeySet {
    ids: Vec<i32>,
    files: Vec<u32>,
    keys: Shared<DeletedKeys>,
}

/// Loads the delete files of one scan on demand, for the threads that read its data files.
pub struct Deletes {
    files: Arc<[DeleteFile]>,
    positions: HashMap<u32, Shared<HashMap<String, Positions>>>,
    key_sets: Vec<KeySet>,
    key_set_of: HashMap<u32, usize>,
}

impl Deletes {
    /// Prepares to load `files`. For each data file that will be read, `uses` gives the indices of
    /// its delete files, so that each can be freed after its last use.
    pub fn new<'a>(
        files: Arc<[DeleteFile]>,
        uses: impl Iterator<Item = &'a [u32]> + Clone,
    ) -> Self {
        let mut users = vec![0; files.len()];
        uses.clone().flatten().for_each(|index| users[*index as usize] += 1);
        let (positions, key_set_of) = Default::default();
        let mut deletes =
            Self { files: files.clone(), positions, key_sets: Vec::new(), key_set_of };
        let mut scopes = HashMap::default();
        for ((index, delete), users) in
            (0..).zip(files.iter()).zip(users).filter(|(_, users)| *users > 0)
        {
            if !delete.is_equality() {
                deletes.positions.insert(index, Shared::new(users));
                continue;
            }
            let file = delete.file();
            let set = *scopes
                .entry((file.partition_key(), file.details.equality_ids.clone()))
                .or_insert_with(|| {
                    deletes.key_sets.push(KeySet {
                        ids: file.details.equality_ids,
                        files: Vec::new(),
                        keys: Shared::new(0),
                    });
                    deletes.key_sets.len() - 1
                });
            deletes.key_sets[set].files.push(index);
            deletes.key_set_of.insert(index, set);
        }
        if !deletes.key_sets.is_empty() {
            uses.flat_map(|indices| deletes.key_sets_of(indices))
                .for_each(|set| lock(&deletes.key_sets[set].keys.state).0 += 1);
        }
        deletes
    }

    fn key_sets_of(&self, indices: &[u32]) -> Vec<usize> {
        let mut sets: Vec<usize> =
            indices.iter().filter_map(|index| self.key_set_of.get(index)).copied().collect();
        sets.sort_unstable();
        sets.dedup();
        sets
    }

    /// Whether any of the delete files with these indices holds equality deletes.
    pub fn any_equality(&self, indices: &[u32]) -> bool {
        indices.iter().any(|index| self.key_set_of.contains_key(index))
    }

    /// Returns the positions that the delete files with these indices remove from a data file. Each
    /// call counts as one use of them.
    pub fn positions(&self, table: &Table, data_path: &str, indices: &[u32]) -> Result<Positions> {
        let mut deleted = Positions::new();
        for (index, shared) in
            indices.iter().filter_map(|index| Some((index, self.positions.get(index)?)))
        {
            let delete = &self.files[*index as usize];
            let by_path = shared.get(|| {
                let (file, _span) = (delete.file(), measure(table, &[delete]));
                let read = || match delete.is_vector() {
                    true => {
                        Ok(HashMap::from_iter([(data_path.into(), vector::read(table, &file)?)]))
                    }
                    false => position::read(table, &file),
                };
                guard(read).map_err(|error| error.in_file(&file.path))
            })?;
            by_path.get(data_path).into_iter().for_each(|positions| deleted |= positions);
        }
        Ok(deleted)
    }

    /// Returns the deleted keys of each set that contains one of these delete files. Each call
    /// counts as one use of those sets.
    pub fn keys(
        &self,
        table: &Table,
        indices: &[u32],
        mapping: Option<&NameMapping>,
    ) -> Result<Vec<Arc<DeletedKeys>>> {
        let load = |set: usize| {
            let KeySet { ids, files, keys } = &self.key_sets[set];
            let files: Vec<&DeleteFile> =
                files.iter().map(|index| &self.files[*index as usize]).collect();
            keys.get(|| {
                let _span = measure(table, &files);
                DeletedKeys::read(table, ids, &files, mapping)
            })
        };
        self.key_sets_of(indices).into_iter().map(load).collect()
    }
}
