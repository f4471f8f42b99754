//! What the processes of a cluster need in order to share a change: hashes on which they agree, and
//! matches in a form that can be sent.

use std::sync::Arc;

use ahash::HashMap;
use arrow_array::{ArrayRef, UInt64Array};
use twox_hash::XxHash64;

use super::matches::{FileMatches, Matches};
use super::upsert_rows::normalize_zeros;
use crate::deletes::{KeyEncoder, Positions};
use crate::plan::{Plan, Task};
use crate::{Error, Result};

/// Hashes each row of some columns. Equal keys of the same types get the same hash in any process.
pub fn hash_rows(columns: &[ArrayRef]) -> Result<UInt64Array> {
    let columns: Vec<_> = columns.iter().map(normalize_zeros).collect();
    let encoder = KeyEncoder::of_arrow(columns.iter().map(|column| column.data_type().clone()))?;
    let keys = encoder.encode(&columns)?;
    Ok(UInt64Array::from_iter_values(keys.iter().map(|key| XxHash64::oneshot(0, key.data()))))
}

/// The matches in one file: its location, the number of changed rows, and the number of rows in it.
/// Then come the positions of the changed rows, unless all change, and those of the unchanged ones.
pub type PackedMatches = (String, u64, Option<u64>, Option<Vec<u8>>, Option<Vec<u8>>);

impl Matches {
    /// Packs the matches of each file. An upsert's incoming rows are left out.
    pub fn pack(&self) -> Result<Vec<PackedMatches>> {
        let bytes = |positions: &Positions| {
            let mut bytes = Vec::new();
            positions.serialize_into(&mut bytes).map(|()| bytes).map_err(Error::library)
        };
        let pack = |file: &FileMatches| {
            let changed = file.positions.as_deref().map(bytes).transpose()?;
            let unchanged = Some(bytes(&file.unchanged)?);
            Ok((file.task.path().into(), file.count, file.stored_rows, changed, unchanged))
        };
        self.files.iter().map(pack).collect()
    }

    /// Joins the matches that other processes found in parts of a plan.
    pub fn unpack(plan: &Plan, files: Vec<PackedMatches>) -> Result<Self> {
        let tasks: Vec<Task> = plan.tasks().collect();
        let by_path: HashMap<&str, &Task> = tasks.iter().map(|task| (task.path(), task)).collect();
        let positions = |bytes: Option<Vec<u8>>| {
            let read = bytes.map(|bytes| Positions::deserialize_from(&bytes[..]));
            read.transpose().map_err(Error::library)
        };
        let unpack = |(path, count, stored_rows, changed, unchanged): PackedMatches| {
            let task = by_path.get(path.as_str());
            let task = task.ok_or_else(|| Error::internal("a match is not of this plan"))?;
            Ok(FileMatches {
                task: Task::clone(task),
                positions: positions(changed)?.map(Arc::new),
                source_rows: Arc::default(),
                count,
                unchanged: positions(unchanged)?.unwrap_or_default(),
                stored_rows,
            })
        };
        let files = files.into_iter().map(unpack).collect::<Result<_>>()?;
        Ok(Self { plan: plan.clone(), files, joined: None })
    }
}
