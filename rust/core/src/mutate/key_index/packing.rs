//! Turns keys into numbers of 64 or 128 bits.
//!
//! A key that fits is stored whole, so equal numbers mean equal keys. Any other key is hashed, and
//! a row that is found by its hash must be read to confirm it.

use arrow_array::{Array, ArrayRef};

use crate::deletes::KeyEncoder;
use crate::mutate::upsert_rows::normalize_zeros;
use crate::types::{Datum, Type};
use crate::{Result, with_datums};

/// A key as a number.
#[derive(Clone, Copy, Default)]
pub struct Packed {
    pub value: u128,
    /// Whether `value` is a hash of the key.
    pub is_hash: bool,
}

/// Packs keys whose columns have certain types.
pub struct Packing {
    /// The field id and the type of each key column.
    pub columns: Vec<(i32, Type)>,
    /// Whether the numbers take more than 64 bits.
    pub is_wide: bool,
    encoder: KeyEncoder,
    hasher: ahash::RandomState,
    hash_mask: u64,
}

/// The bits of a key so far. `used` exceeds 128 once the key cannot be packed.
#[derive(Clone, Copy, Default)]
struct Bits {
    value: u128,
    used: u32,
}

impl Bits {
    #[inline(always)]
    fn push(&mut self, value: u128, bits: u32) {
        self.value |= value.checked_shl(self.used).unwrap_or(0);
        self.used = self.used.saturating_add(bits);
    }

    /// Appends one value. Its length comes first unless the type fixes it, so no two keys get the
    /// same bits.
    #[inline(always)]
    fn push_value(&mut self, value: Datum, width: Option<u32>) {
        match (value, width) {
            (Datum::Int(value), Some(32)) => self.push((value as u32).into(), 32),
            (Datum::Int(value), _) => self.push((value as u64).into(), 64),
            (Datum::Decimal(value), _) if i64::try_from(value).is_ok() => {
                self.push((value as u64).into(), 64);
            }
            (Datum::Bytes(bytes), _) if bytes.len() <= 16 => {
                if width.is_none() {
                    self.push(bytes.len() as u128, 8);
                }
                let mut padded = [0; 16];
                padded[..bytes.len()].copy_from_slice(bytes);
                self.push(u128::from_le_bytes(padded), 8 * bytes.len() as u32);
            }
            _ => self.used = u32::MAX,
        }
    }
}

/// The bits that each value of a type takes, or `None` if that depends on the value.
fn width_of(ty: &Type) -> Option<u32> {
    match ty {
        Type::Boolean | Type::Int | Type::Date => Some(32),
        Type::Long | Type::Time | Type::Timestamp { .. } | Type::Decimal { .. } => Some(64),
        Type::Uuid => Some(128),
        Type::Fixed(length) => Some(length.unsigned_abs().saturating_mul(8)),
        _ => None,
    }
}

impl Packing {
    /// Hashes keep only the bits of `hash_mask`.
    pub fn new(columns: Vec<(i32, Type)>, hash_mask: u64) -> Result<Self> {
        let mut widths = columns.iter().map(|(_, ty)| width_of(ty));
        let bits = widths.try_fold(0u32, |sum, width| sum.checked_add(width?));
        Ok(Self {
            // Keys that never fit are all hashed, for which 64 bits are enough.
            is_wide: bits.is_none_or(|bits| (65..=128).contains(&bits)),
            encoder: KeyEncoder::new(columns.iter().map(|(_, ty)| ty))?,
            hasher: ahash::RandomState::new(),
            columns,
            hash_mask,
        })
    }

    /// Packs the key of each row. `columns` are the key's columns, in their standard Arrow forms.
    pub fn pack(&self, columns: &[ArrayRef]) -> Result<Vec<Packed>> {
        let mut keys = vec![Bits::default(); columns.first().map_or(0, |column| column.len())];
        for (values, (_, ty)) in columns.iter().zip(&self.columns) {
            let width = width_of(ty);
            with_datums!(
                values,
                get => (0..).zip(&mut keys).for_each(|(row, key)| key.push_value(get(row), width)),
                _ => keys.iter_mut().for_each(|key| key.used = u32::MAX)
            );
            if let Some(nulls) = values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
                (!nulls.inner()).set_indices().for_each(|row| keys[row].used = u32::MAX);
            }
        }
        let room = if self.is_wide { 128 } else { 64 };
        let whole = |key: &Bits| Packed { value: key.value, is_hash: key.used > room };
        let mut packed: Vec<Packed> = keys.iter().map(whole).collect();
        if packed.iter().any(|key| key.is_hash) {
            let encoded =
                self.encoder.encode(&Vec::from_iter(columns.iter().map(normalize_zeros)))?;
            for (key, bytes) in packed.iter_mut().zip(&encoded).filter(|(key, _)| key.is_hash) {
                key.value = (self.hasher.hash_one(bytes.data()) & self.hash_mask).into();
            }
        }
        Ok(packed)
    }
}
