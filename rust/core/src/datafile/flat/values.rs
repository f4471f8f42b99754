//! Builds Arrow arrays from a column's values.
//!
//! Parquet does not store nulls among the values. So a batch's values are first collected without
//! gaps, and then spread out to their rows.

use std::mem::{replace, take};
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, StringArray, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use super::error::truncated_page;
use crate::{Error, Result, runtime};

/// Builds the arrays of one column. Each batch is a `start`, any number of pushes, and a `finish`.
pub trait Values: Send {
    /// Loads the chunk's dictionary, which has `count` plain values.
    fn set_dictionary(&mut self, data: Bytes, count: usize) -> Result<()>;
    /// The size in bytes of the largest value that one dictionary index can stand for.
    fn widest(&self) -> usize;
    /// Begins a batch of `rows` rows.
    fn start(&mut self, rows: usize);
    /// Appends `count` plain values, and removes them from the front of `data`.
    fn push_plain(&mut self, data: &mut Bytes, count: usize) -> Result<()>;
    /// Appends the dictionary's values at these indices.
    fn push_indexed(&mut self, indices: &[u32]) -> Result<()>;
    /// Of the values that were pushed last, one for each bit, keeps those whose bit is set.
    fn retain_last(&mut self, kept: &BooleanBuffer);
    /// Returns the batch, with the pushed values in the rows that are not null.
    fn finish(&mut self, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

/// Returns the builder that reads a Parquet column as `ty`, or `None` if there is none.
pub fn of(column: &ColumnDescriptor, ty: &DataType) -> Option<Box<dyn Values>> {
    use DataType::*;
    use Physical::*;
    fn numbers<T: ArrowNativeType>(ty: &DataType, width: usize, read: Read<T>) -> Box<dyn Values> {
        Box::new(Numbers { ty: ty.clone(), width, read, dictionary: vec![], values: vec![] })
    }
    Some(match (column.physical_type(), ty) {
        (INT32, Int32 | Date32) | (FLOAT, Float32) => {
            numbers(ty, 4, |data, _, out| read_little_endian(data, out, i32::from_le_bytes))
        }
        (INT64, Int64 | Time64(_) | Timestamp(..) | Decimal64(..)) | (DOUBLE, Float64) => {
            numbers(ty, 8, |data, _, out| read_little_endian(data, out, i64::from_le_bytes))
        }
        (INT32, Decimal128(..)) => numbers(ty, 4, |data, _, out| {
            read_little_endian(data, out, |b| i128::from(i32::from_le_bytes(b)))
        }),
        (INT64, Decimal128(..)) => numbers(ty, 8, |data, _, out| {
            read_little_endian(data, out, |b| i128::from(i64::from_le_bytes(b)))
        }),
        (FIXED_LEN_BYTE_ARRAY, Decimal128(..)) if (1..=16).contains(&column.type_length()) => {
            numbers(ty, column.type_length() as usize, read_big_endian)
        }
        (BYTE_ARRAY, Utf8 | Binary) => {
            Box::new(Strings { utf8: *ty == Utf8, ..Strings::default() })
        }
        _ => return None,
    })
}

/// Decodes all the values in some bytes, given the width of one, and appends them.
type Read<T> = fn(&[u8], usize, &mut Vec<T>);

fn read_little_endian<T, const WIDTH: usize>(
    data: &[u8],
    out: &mut Vec<T>,
    read: impl Fn([u8; WIDTH]) -> T,
) {
    out.extend(data.as_chunks().0.iter().map(|bytes| read(*bytes)));
}

fn read_big_endian(data: &[u8], width: usize, out: &mut Vec<i128>) {
    out.extend((0..data.len() / width).map(|index| {
        let rest = &data[index * width..];
        let word = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0)));
        i128::from_be_bytes(word) >> (128 - 8 * width)
    }));
}

/// Moves the values whose bit is set to the front, and returns their number.
pub fn close_gaps<T: Copy>(values: &mut [T], kept: &BooleanBuffer) -> usize {
    kept.set_indices().fold(0, |count, index| {
        values[count] = values[index];
        count + 1
    })
}

/// Does [`Values::retain_last`] on values of a fixed size.
pub fn retain_last<T: Copy>(values: &mut Vec<T>, kept: &BooleanBuffer) {
    let first = values.len() - kept.len();
    let left = close_gaps(&mut values[first..], kept);
    values.truncate(first + left);
}

/// Takes a batch's buffer. One that is mostly unused is copied, so that its memory is freed.
pub fn take_fitted<T: Copy>(buffer: &mut Vec<T>) -> Vec<T> {
    let values = take(buffer);
    if values.capacity() > values.len() + values.len() / 4 { values.to_vec() } else { values }
}

fn check_indices(indices: &[u32], dictionary: usize) -> Result<()> {
    let highest = runtime::vectorised(
        #[inline(always)]
        || indices.iter().fold(0, |highest, index| highest.max(*index)),
    );
    match (highest as usize) < dictionary {
        true => Ok(()),
        false => Err(Error::corrupt("a page refers to a value that its dictionary lacks")),
    }
}

struct Numbers<T> {
    ty: DataType,
    width: usize,
    read: Read<T>,
    dictionary: Vec<T>,
    values: Vec<T>,
}

impl<T: ArrowNativeType> Values for Numbers<T> {
    fn set_dictionary(&mut self, mut data: Bytes, count: usize) -> Result<()> {
        self.push_plain(&mut data, count)?;
        self.dictionary = take(&mut self.values);
        Ok(())
    }

    fn widest(&self) -> usize {
        size_of::<T>()
    }

    fn start(&mut self, rows: usize) {
        self.values = Vec::with_capacity(rows);
    }

    fn push_plain(&mut self, data: &mut Bytes, count: usize) -> Result<()> {
        (self.read)(
            data.get(..count * self.width).ok_or_else(truncated_page)?,
            self.width,
            &mut self.values,
        );
        data.advance(count * self.width);
        Ok(())
    }

    fn push_indexed(&mut self, indices: &[u32]) -> Result<()> {
        let dictionary = &self.dictionary[..];
        check_indices(indices, dictionary.len())?;
        self.values.extend(indices.iter().map(|index| dictionary[*index as usize]));
        Ok(())
    }

    fn retain_last(&mut self, kept: &BooleanBuffer) {
        retain_last(&mut self.values, kept);
    }

    fn finish(&mut self, rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        if let Some(nulls) = &nulls {
            let values = replace(&mut self.values, vec![T::default(); rows]);
            nulls.valid_indices().zip(values).for_each(|(row, value)| self.values[row] = value);
        }
        let values = take_fitted(&mut self.values);
        let data = ArrayData::builder(self.ty.clone()).len(rows).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
    }
}

/// The spare bytes at the end of string buffers. A short value is copied together with the bytes
/// after it, which the next value then overwrites. Such a copy of fixed size needs no function
/// call.
const SLACK: usize = 64;

#[derive(Default)]
struct Strings {
    utf8: bool,
    /// Where each value starts in `dictionary`, and its length.
    entries: Vec<(u32, u32)>,
    dictionary: Vec<u8>,
    widest: usize,
    rows: usize,
    ends: Vec<i32>,
    data: Vec<u8>,
}

/// Calls `each` with the start and length of `count` plain values, each of which follows its
/// length. Returns the number of bytes that they take in all.
fn locate(data: &[u8], count: usize, mut each: impl FnMut(usize, usize)) -> Result<usize> {
    let mut at = 0;
    for _ in 0..count {
        let length = data.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(truncated_page)?;
        let length = u32::from_le_bytes(*length) as usize;
        each(at + 4, length);
        at += 4 + length;
    }
    if at <= data.len() { Ok(at) } else { Err(truncated_page()) }
}

#[inline(always)]
fn copy<const BYTES: usize>(from: &[u8], to: &mut [u8], length: usize) {
    match (from.first_chunk::<BYTES>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if length <= BYTES => *to = *from,
        _ => to[..length].copy_from_slice(&from[..length]),
    }
}

impl Strings {
    fn end(&self) -> usize {
        self.ends.last().map_or(0, |end| *end as usize)
    }

    /// Extends the data to `end` bytes, which hold `values` values. It also reserves room for the
    /// rest of the batch, at the average length so far.
    fn grow(&mut self, end: usize, values: usize) -> Result<()> {
        if i32::try_from(end).is_err() {
            return Err(Error::unsupported("a batch of strings is longer than 2 GiB"));
        }
        if self.data.capacity() < end + SLACK {
            let rest = end * (self.rows - values) / values.max(1);
            let room = end + SLACK + (rest + rest / 16).min(end.max(16 << 20));
            self.data.reserve_exact(room - self.data.len());
        }
        self.data.resize(end + SLACK, 0);
        Ok(())
    }

    fn gather<const BYTES: usize>(&mut self, indices: &[u32]) {
        let (mut end, entries, from) = (self.end(), &self.entries[..], &self.dictionary[..]);
        let data = &mut self.data[..];
        self.ends.extend(indices.iter().map(move |index| {
            let (start, length) = entries[*index as usize];
            copy::<BYTES>(&from[start as usize..], &mut data[end..], length as usize);
            end += length as usize;
            end as i32
        }));
    }
}

impl Values for Strings {
    fn set_dictionary(&mut self, data: Bytes, count: usize) -> Result<()> {
        locate(&data, count, |start, length| {
            self.entries.push((start as u32, length as u32));
            self.widest = self.widest.max(length);
        })?;
        self.dictionary = [&data[..], &[0; SLACK]].concat();
        Ok(())
    }

    fn widest(&self) -> usize {
        self.widest
    }

    fn start(&mut self, rows: usize) {
        (self.rows, self.ends) = (rows, Vec::with_capacity(rows + 1));
        self.ends.push(0);
    }

    fn push_plain(&mut self, data: &mut Bytes, count: usize) -> Result<()> {
        let (first, mut end) = (self.ends.len() - 1, self.end());
        let used = locate(data, count, |_, length| {
            end += length;
            self.ends.push(end as i32);
        })?;
        self.grow(end, first + count)?;
        let (mut from, to) = (&data[..], &mut self.data[..]);
        for pair in self.ends[first..].windows(2) {
            let length = (pair[1] - pair[0]) as usize;
            copy::<SLACK>(&from[4..], &mut to[pair[0] as usize..], length);
            from = &from[4 + length..];
        }
        data.advance(used);
        Ok(())
    }

    fn push_indexed(&mut self, indices: &[u32]) -> Result<()> {
        let entries = &self.entries[..];
        check_indices(indices, entries.len())?;
        let bytes: usize = indices.iter().map(|index| entries[*index as usize].1 as usize).sum();
        self.grow(self.end() + bytes, self.ends.len() - 1 + indices.len())?;
        match self.widest {
            0..=16 => self.gather::<16>(indices),
            17..=32 => self.gather::<32>(indices),
            _ => self.gather::<SLACK>(indices),
        }
        Ok(())
    }

    fn retain_last(&mut self, kept: &BooleanBuffer) {
        let first = self.ends.len() - 1 - kept.len();
        let old_ends = self.ends[first..].to_vec();
        self.ends.truncate(first + 1);
        for (from, to) in kept.set_slices() {
            let (start, end) = (old_ends[from], self.end());
            self.data.copy_within(start as usize..old_ends[to] as usize, end);
            self.ends.extend(old_ends[from + 1..=to].iter().map(|old| old - start + end as i32));
        }
    }

    fn finish(&mut self, _rows: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        self.data.truncate(self.end());
        let (mut ends, mut data) = (take_fitted(&mut self.ends), take(&mut self.data));
        if data.capacity() > data.len() + data.len() / 4 + SLACK {
            data.shrink_to_fit();
        }
        if let Some(nulls) = &nulls {
            let mut seen = 0;
            let spread = nulls.iter().map(|valid| {
                seen += usize::from(valid);
                ends[seen]
            });
            ends = std::iter::once(0).chain(spread).collect();
        }
        let (ends, data) = (OffsetBuffer::new(ends.into()), Buffer::from_vec(data));
        Ok(match self.utf8 {
            true => Arc::new(StringArray::try_new(ends, data, nulls)?),
            false => Arc::new(BinaryArray::try_new(ends, data, nulls)?),
        })
    }
}
