//! Reads Avro's primitives from a slice. Every length is checked against what is left.

use crate::Error;

/// Why decoding stopped. It is one byte, so that results in the hot loop stay in registers. It
/// converts to an [`Error`] that reports a damaged file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The data ends in the middle of a value.
    Truncated,
    /// A varint is too long, or out of range for its type.
    Number,
    /// The index of a union's branch or an enum's symbol is out of range.
    Branch,
    /// A string is not UTF-8.
    Text,
    /// A value is well formed, but not allowed in its field.
    Value,
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self::corrupt(match fault {
            Fault::Truncated => "its Avro data ends in the middle of a value",
            Fault::Number => "an Avro number is malformed",
            Fault::Branch => "an Avro union or enum index is out of range",
            Fault::Text => "an Avro string is not UTF-8",
            Fault::Value => "an Avro value does not fit its field",
        })
    }
}

/// The bytes that are still to be decoded. Each method consumes what it reads.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

#[inline(always)]
fn unzigzag(raw: u64) -> i64 {
    (raw >> 1) as i64 ^ -((raw & 1) as i64)
}

impl<'a> Cursor<'a> {
    /// Reads a `long`, which is a zigzag varint.
    #[inline(always)]
    pub fn long(&mut self) -> Result<i64, Fault> {
        let (raw, rest) = match self.0 {
            [a @ 0..0x80, rest @ ..] => (u64::from(*a), rest),
            [a, b @ 0..0x80, rest @ ..] => (u64::from(a & 0x7f) | u64::from(*b) << 7, rest),
            longer => long_varint(longer)?,
        };
        self.0 = rest;
        Ok(unzigzag(raw))
    }

    /// Reads an `int`. It is encoded as a `long` is, but must fit in 32 bits.
    #[inline(always)]
    pub fn int(&mut self) -> Result<i32, Fault> {
        self.long()?.try_into().map_err(|_| Fault::Number)
    }

    /// Reads the next `length` bytes, without copying them.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(length).ok_or(Fault::Truncated)?;
        Ok(taken)
    }

    /// Reads the next `N` bytes as an array.
    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take(N)?.try_into().map_err(|_| Fault::Truncated)
    }

    /// Reads a `bytes` value: a length, and then that many bytes.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Fault> {
        // A negative length wraps to a huge one, which `take` refuses.
        let length = self.long()? as usize;
        self.take(length)
    }

    /// Reads a `string`, and checks that it is UTF-8.
    pub fn text(&mut self) -> Result<&'a str, Fault> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Fault::Text)
    }

    /// Reads the header of the next block of an array or map, and returns its number of items. Zero
    /// marks the end.
    ///
    /// Each item is assumed to take at least one byte, so the input's length bounds every loop.
    #[inline(always)]
    pub fn block(&mut self) -> Result<usize, Fault> {
        let count = self.long()?;
        if count < 0 {
            self.long()?;
        }
        let count = count.unsigned_abs() as usize;
        if count <= self.0.len() { Ok(count) } else { Err(Fault::Truncated) }
    }

    /// Calls `item` for each item of an array or map.
    #[inline(always)]
    pub fn items<E: From<Fault>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            match self.block()? {
                0 => return Ok(()),
                count => (0..count).try_for_each(|_| item(self))?,
            }
        }
    }

    /// Skips `count` varints, eight bytes at a time. A varint ends at a byte whose top bit is
    /// clear.
    #[inline(always)]
    pub fn skip_varints(&mut self, mut count: usize) -> Result<(), Fault> {
        while count > 0 {
            let Some((word, rest)) = self.0.split_first_chunk() else {
                return (0..count).try_for_each(|_| self.long().map(drop));
            };
            // Byte i of `totals` counts the varints that end in bytes 0 to i.
            const ONES: u64 = 0x0101_0101_0101_0101;
            let totals = ((!u64::from_le_bytes(*word) >> 7) & ONES).wrapping_mul(ONES);
            let in_word = (totals >> 56) as usize;
            if in_word >= count {
                let reached = (totals + (0x80 - count as u64) * ONES) & (ONES << 7);
                return self.take(reached.trailing_zeros() as usize / 8 + 1).map(drop);
            }
            (count, self.0) = (count - in_word, rest);
        }
        Ok(())
    }
}

#[inline]
fn long_varint(bytes: &[u8]) -> Result<(u64, &[u8]), Fault> {
    let mut raw = 0;
    for (index, byte) in bytes.iter().enumerate().take(10) {
        raw |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Ok((raw, &bytes[index + 1..]));
        }
    }
    Err(if bytes.len() < 10 { Fault::Truncated } else { Fault::Number })
}
