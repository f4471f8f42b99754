//! Steps through Thrift's compact encoding, in which Parquet stores footers and page headers.
//!
//! The `parquet` crate keeps its own Thrift code private. This is just enough to find where a
//! field starts and ends, so that one can be added to a page header or left out of a footer.

use crate::{Error, Result};

/// The types of values, as the encoding numbers them.
pub mod kind {
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const I16: u8 = 4;
    pub const I32: u8 = 5;
    pub const I64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const SET: u8 = 10;
    pub const MAP: u8 = 11;
    pub const STRUCT: u8 = 12;
    pub const UUID: u8 = 13;
}

/// The byte that ends a struct.
pub const STOP: u8 = 0;
const MAX_DEPTH: usize = 64;

fn malformed() -> Error {
    Error::corrupt("a page header or footer is not valid Thrift")
}

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// The bytes that were read since the cursor was at `earlier`.
    pub fn since(self, earlier: Self) -> &'a [u8] {
        &earlier.0[..earlier.0.len() - self.0.len()]
    }

    /// Reads the next `length` bytes.
    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let length = usize::try_from(length).map_err(|_| malformed())?;
        self.0.split_off(..length).ok_or_else(malformed)
    }

    fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(malformed)
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(malformed())
    }

    /// Reads an integer of any width, which is a zigzag varint.
    pub fn integer(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Reads a field's header, and returns its id and type, or `None` at the end of a struct. Ids
    /// are stored as differences, so it needs the `previous` one.
    pub fn field(&mut self, previous: i16) -> Result<Option<(i16, u8)>> {
        let byte = self.byte()?;
        let id = match byte >> 4 {
            _ if byte == STOP => return Ok(None),
            0 => self.integer()?,
            step => i64::from(previous) + i64::from(step),
        };
        Ok(Some((id.try_into().map_err(|_| malformed())?, byte & 0xf)))
    }

    /// Reads a list's header, and returns its length and the type of its elements.
    pub fn list(&mut self) -> Result<(u64, u8)> {
        let byte = self.byte()?;
        let length = if byte >> 4 == 0xf { self.varint()? } else { u64::from(byte >> 4) };
        Ok((length, byte & 0xf))
    }

    /// Skips the value of a field of this type.
    pub fn skip(&mut self, kind: u8) -> Result<()> {
        self.skip_nested(kind, MAX_DEPTH)
    }

    fn skip_nested(&mut self, kind: u8, depth: usize) -> Result<()> {
        use kind::*;
        let depth = depth.checked_sub(1).ok_or_else(malformed)?;
        // A boolean field has its value in its type, but a boolean element takes a byte.
        let element = |kind| if matches!(kind, TRUE | FALSE) { BYTE } else { kind };
        match kind {
            TRUE | FALSE => Ok(()),
            BYTE => self.take(1).map(drop),
            I16 | I32 | I64 => self.varint().map(drop),
            DOUBLE => self.take(8).map(drop),
            UUID => self.take(16).map(drop),
            BINARY => self.varint().and_then(|length| self.take(length)).map(drop),
            LIST | SET => {
                let (length, kind) = self.list()?;
                (0..length).try_for_each(|_| self.skip_nested(element(kind), depth))
            }
            MAP => {
                let length = self.varint()?;
                let kinds = if length > 0 { self.byte()? } else { 0 };
                (0..length).try_for_each(|_| {
                    self.skip_nested(element(kinds >> 4), depth)?;
                    self.skip_nested(element(kinds & 0xf), depth)
                })
            }
            STRUCT => {
                while let Some((_, kind)) = self.field(0)? {
                    self.skip_nested(kind, depth)?;
                }
                Ok(())
            }
            _ => Err(malformed()),
        }
    }
}

/// Appends an integer as a zigzag varint.
pub fn write_integer(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

/// Starts the field `id`, which follows the field `previous` in its struct.
pub fn write_field(out: &mut Vec<u8>, previous: i16, id: i16, kind: u8) {
    match i32::from(id) - i32::from(previous) {
        step @ 1..=15 => out.push((step as u8) << 4 | kind),
        _ => {
            out.push(kind);
            write_integer(out, id.into());
        }
    }
}
