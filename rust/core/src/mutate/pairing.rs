//! Pairs each row of one side with an equal row of the other, to tell which rows were only copied.
//!
//! Rows are compared by 128 bits of SipHash. Its keys are drawn at random for each call, so no data
//! can be crafted to collide. If the fingerprints exceed the memory budget, they are partitioned by
//! hash into temporary files.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, Write};
use std::sync::Mutex;

use super::selection::{Selection, Side};
use crate::deletes::{KeyEncoder, Positions};
use crate::read::{Scan, position_field, positions_in};
use crate::runtime::{self, lock};
use crate::types::Field;
use crate::write::buffer_bytes;
use crate::{Error, Result};

const MAX_BUCKETS: u64 = 256;

/// The two halves of a row's hash, the number of its file, and its position in that file.
type Fingerprint = [u64; 4];

enum Bucket {
    Memory(Vec<Fingerprint>),
    Disk(File),
}

impl Bucket {
    fn add(&mut self, fingerprints: &[Fingerprint]) -> io::Result<()> {
        match self {
            Self::Memory(held) => held.extend_from_slice(fingerprints),
            Self::Disk(file) => {
                let words: Vec<_> =
                    fingerprints.iter().flatten().map(|word| word.to_le_bytes()).collect();
                file.write_all(words.as_flattened())?;
            }
        }
        Ok(())
    }

    fn take(&mut self) -> io::Result<Vec<Fingerprint>> {
        match self {
            Self::Memory(held) => Ok(std::mem::take(held)),
            Self::Disk(file) => {
                let mut bytes = Vec::new();
                file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
                let (fingerprints, _) = bytes.as_chunks::<8>().0.as_chunks::<4>();
                Ok(fingerprints.iter().map(|words| words.map(u64::from_le_bytes)).collect())
            }
        }
    }
}

fn spill_failed(why: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    Error::storage(format!("cannot compare rows in {folder} (set TMPDIR to change it): {why}"))
}

fn buckets_for(sides: &[Side; 2]) -> Result<Vec<Mutex<Bucket>>> {
    let budget = buffer_bytes(&sides[0].plan.table)?;
    let rows = |file: &Selection| match &file.positions {
        Some(positions) => positions.len(),
        None => file.task.record_count().unwrap_or(file.task.size().max(0) as u64),
    };
    let rows = sides.iter().flat_map(|side| &side.files).map(rows).fold(0, u64::saturating_add);
    // A bucket takes twice its size in memory while it is read back.
    let count = rows.saturating_mul(2 * size_of::<Fingerprint>() as u64).div_ceil(budget as u64);
    if count <= 1 {
        return Ok(vec![Mutex::new(Bucket::Memory(Vec::new()))]);
    }
    let on_disk = |_| tempfile::tempfile().map(Bucket::Disk).map(Mutex::new).map_err(spill_failed);
    (0..count.min(MAX_BUCKETS)).map(on_disk).collect()
}

/// Removes from both sides the pairs of rows that are equal in `fields`.
pub fn cancel_equal_rows(sides: &mut [Side; 2], fields: &[Field]) -> Result<()> {
    let buckets = buckets_for(sides)?;
    fingerprint_rows(sides, fields, &buckets)?;
    let first_files = sides[0].files.len();
    let mut left = vec![Positions::new(); first_files + sides[1].files.len()];
    for bucket in &buckets {
        runtime::poll()?;
        let mut fingerprints = lock(bucket).take().map_err(spill_failed)?;
        fingerprints.sort_unstable();
        for equal in fingerprints.chunk_by(|a, b| a[..2] == b[..2]) {
            let first =
                equal.partition_point(|fingerprint| (fingerprint[2] as usize) < first_files);
            let pairs = first.min(equal.len() - first);
            for [.., file, position] in &equal[pairs..equal.len() - pairs] {
                left[*file as usize].insert(*position);
            }
        }
    }
    let mut left = left.into_iter();
    for side in sides {
        let files = side.files.iter().zip(left.by_ref());
        side.files = files.filter_map(|(file, rows)| Selection::of(&file.task, rows)).collect();
    }
    Ok(())
}

/// Adds a fingerprint of each selected row to the buckets. The files of both sides are numbered
/// together, starting with the first side.
fn fingerprint_rows(sides: &[Side; 2], fields: &[Field], buckets: &[Mutex<Bucket>]) -> Result<()> {
    let encoder = KeyEncoder::new(fields.iter().map(|field| &field.ty))?;
    let (read, hashers) =
        ([&position_field(), fields].concat(), [(); 2].map(|()| RandomState::new()));
    let mut files = Vec::new();
    for side in sides {
        let scan = Scan::new(side.plan, side.files.iter().map(|file| &file.task))?;
        for file in &side.files {
            files.push((files.len() as u64, scan.clone(), file));
        }
    }
    let remote = sides.iter().any(|side| side.plan.is_remote());
    runtime::map_io(remote, &files, |(number, scan, file)| {
        let open = scan.open(&file.task, file.rows())?;
        runtime::map((0..open.groups()).collect(), |group| {
            open.read(group, &read, &mut |columns, _| {
                let mut by_bucket = vec![Vec::new(); buckets.len()];
                let rows = encoder.encode(&columns[1..])?;
                for (row, position) in rows.iter().zip(positions_in(&columns[0])) {
                    let [high, low] = hashers.each_ref().map(|hasher| hasher.hash_one(row.data()));
                    by_bucket[(low % buckets.len() as u64) as usize]
                        .push([high, low, *number, position]);
                }
                let mut by_bucket = buckets.iter().zip(by_bucket);
                by_bucket
                    .try_for_each(|(bucket, fingerprints)| lock(bucket).add(&fingerprints))
                    .map_err(spill_failed)
            })
        })
    })?;
    Ok(())
}
