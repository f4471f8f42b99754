//! Cancels the rows that a commit only carried over: each deleted row against an equal new one.
//!
//! A row stands in as 128 bits of SipHash under keys drawn for this call, so no data can be made
//! to collide. Past the memory budget these marks wait in temporary files, dealt out by hash.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, Write};
use std::sync::Mutex;

use super::{Selection, Side};
use crate::deletes::{KeyEncoder, Positions};
use crate::read::{Scan, position_field, positions_in};
use crate::runtime::{self, lock};
use crate::types::Field;
use crate::write::buffer_bytes;
use crate::{Error, Result};

const MAX_BUCKETS: u64 = 256;

/// Both halves of the hash, the number of the row's file, and its position there.
type Mark = [u64; 4];

enum Bucket {
    Memory(Vec<Mark>),
    Disk(File),
}

impl Bucket {
    fn add(&mut self, marks: &[Mark]) -> io::Result<()> {
        match self {
            Self::Memory(held) => held.extend_from_slice(marks),
            Self::Disk(file) => {
                let words: Vec<_> = marks.iter().flatten().map(|word| word.to_le_bytes()).collect();
                file.write_all(words.as_flattened())?;
            }
        }
        Ok(())
    }

    fn take(&mut self) -> io::Result<Vec<Mark>> {
        match self {
            Self::Memory(held) => Ok(std::mem::take(held)),
            Self::Disk(file) => {
                let mut bytes = Vec::new();
                file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
                let (marks, _) = bytes.as_chunks::<8>().0.as_chunks::<4>();
                Ok(marks.iter().map(|words| words.map(u64::from_le_bytes)).collect())
            }
        }
    }
}

fn no_room(why: io::Error) -> Error {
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
    // A bucket is held twice while it is read back.
    let count = rows.saturating_mul(2 * size_of::<Mark>() as u64).div_ceil(budget as u64);
    if count <= 1 {
        return Ok(vec![Mutex::new(Bucket::Memory(Vec::new()))]);
    }
    let on_disk = |_| tempfile::tempfile().map(Bucket::Disk).map(Mutex::new).map_err(no_room);
    (0..count.min(MAX_BUCKETS)).map(on_disk).collect()
}

pub(super) fn cancel(sides: &mut [Side; 2], fields: &[Field]) -> Result<()> {
    let buckets = buckets_for(sides)?;
    mark_rows(sides, fields, &buckets)?;
    let deleted_files = sides[0].files.len();
    let mut left = vec![Positions::new(); deleted_files + sides[1].files.len()];
    for bucket in &buckets {
        runtime::poll()?;
        let mut marks = lock(bucket).take().map_err(no_room)?;
        marks.sort_unstable();
        for equal in marks.chunk_by(|a, b| a[..2] == b[..2]) {
            let deleted = equal.partition_point(|mark| (mark[2] as usize) < deleted_files);
            let pairs = deleted.min(equal.len() - deleted);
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

/// Files are numbered through both sides, the deleted first.
fn mark_rows(sides: &[Side; 2], fields: &[Field], buckets: &[Mutex<Bucket>]) -> Result<()> {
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
        scan.open(&file.task, file.rows())?.read_all(&read, &mut |columns, _| {
            let mut dealt = vec![Vec::new(); buckets.len()];
            let rows = encoder.encode(&columns[1..])?;
            for (row, position) in rows.iter().zip(positions_in(&columns[0])) {
                let [high, low] = hashers.each_ref().map(|hasher| hasher.hash_one(row.data()));
                dealt[(low % buckets.len() as u64) as usize].push([high, low, *number, position]);
            }
            let mut dealt = buckets.iter().zip(dealt);
            dealt.try_for_each(|(bucket, marks)| lock(bucket).add(&marks)).map_err(no_room)
        })
    })?;
    Ok(())
}
