//! The bucket transform. Its hash, 32-bit Murmur3, is implemented here so that the compiler can
//! vectorise it for integers.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int32Type};

use super::each;
use crate::types::{Datum, Type, arrow};
use crate::{Result, with_datums};

#[inline(always)]
fn scramble(word: u32) -> u32 {
    word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
}

#[inline(always)]
fn absorb(state: u32, word: u32) -> u32 {
    (state ^ scramble(word)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

#[inline(always)]
fn finish(state: u32, length: usize) -> u32 {
    let state = state ^ length as u32;
    let state = (state ^ (state >> 16)).wrapping_mul(0x85eb_ca6b);
    let state = (state ^ (state >> 13)).wrapping_mul(0xc2b2_ae35);
    state ^ (state >> 16)
}

#[inline(always)]
fn hash_long(value: i64) -> u32 {
    finish(absorb(absorb(0, value as u32), (value >> 32) as u32), 8)
}

/// The 32-bit Murmur3 hash, with seed 0.
#[inline]
pub fn hash_bytes(bytes: &[u8]) -> u32 {
    let (words, tail) = bytes.as_chunks::<4>();
    let state = words.iter().fold(0, |state, word| absorb(state, u32::from_le_bytes(*word)));
    let last = tail.iter().rev().fold(0, |word, byte| (word << 8) | u32::from(*byte));
    finish(state ^ scramble(last), bytes.len())
}

#[inline(always)]
fn hash(value: Datum, ty: &Type) -> u32 {
    match (value, ty) {
        (Datum::Int(at), Type::Timestamp { nanos: true, .. }) => hash_long(at.div_euclid(1000)),
        (Datum::Int(value), _) => hash_long(value),
        (Datum::Bytes(bytes), _) => hash_bytes(bytes),
        _ => hash_bytes(&value.to_bound(ty)),
    }
}

/// Maps a hash to a bucket. It multiplies by a reciprocal, because vector units cannot divide.
#[derive(Clone, Copy)]
struct Buckets {
    count: u32,
    multiplier: u32,
    shift: u32,
}

impl Buckets {
    fn new(count: u32) -> Self {
        // The rounded-up reciprocal errs by under 2^-31 / count, so each quotient is exact.
        let shift = 31 + count.next_power_of_two().ilog2();
        Self { count, multiplier: (1u64 << shift).div_ceil(count.into()) as u32, shift }
    }

    #[inline(always)]
    fn of(self, hash: u32) -> i32 {
        let positive = hash & 0x7fff_ffff;
        let quotient = ((u64::from(positive) * u64::from(self.multiplier)) >> self.shift) as u32;
        positive.wrapping_sub(quotient.wrapping_mul(self.count)) as i32
    }

    fn of_integers<T: Copy + Into<i64> + Sync>(self, values: &[T]) -> Result<Vec<i32>> {
        each::values(
            values,
            #[inline(always)]
            move |value| self.of(hash_long(value.into())),
        )
    }
}

/// Returns which of `count` buckets a value belongs to.
pub fn of_one(value: Datum, ty: &Type, count: u32) -> i32 {
    Buckets::new(count).of(hash(value, ty))
}

/// Returns the bucket of each row. The results for null rows are meaningless.
pub fn of_array(array: &ArrayRef, ty: &Type, count: u32) -> Result<Vec<i32>> {
    let buckets = Buckets::new(count);
    match ty {
        Type::Int => buckets.of_integers(array.as_primitive::<Int32Type>().values()),
        Type::Date => buckets.of_integers(array.as_primitive::<Date32Type>().values()),
        Type::Long | Type::Time | Type::Timestamp { nanos: false, .. } => {
            buckets.of_integers(arrow::longs(array))
        }
        _ => with_datums!(
            array,
            get => each::rows(array.len(), |first, results| {
                for (row, result) in (first..).zip(results) {
                    *result = buckets.of(hash(get(row), ty));
                }
            }),
            _ => Ok(vec![0; array.len()])
        ),
    }
}
