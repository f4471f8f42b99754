//! Reads Avro's primitives from a slice. Every length is checked against what is left.

use crate::Error;

/// Why decoding stopped. It is one byte, so that results in the hot loop stay in registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Cut,
    Number,
    Branch,
    Text,
    Value,
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self::corrupt(match fault {
            Fault::Cut => "its Avro data ends in the middle of a value",
            Fault::Number => "an Avro number is malformed",
            Fault::Branch => "an Avro union or enum index is out of range",
            Fault::Text => "an Avro string is not UTF-8",
            Fault::Value => "an Avro value does not fit its field",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

#[inline(always)]
fn unzigzag(raw: u64) -> i64 {
    (raw >> 1) as i64 ^ -((raw & 1) as i64)
}

impl<'a> Cursor<'a> {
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

    #[inline(always)]
    pub fn int(&mut self) -> Result<i32, Fault> {
        self.long()?.try_into().map_err(|_| Fault::Number)
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(length).ok_or(Fault::Cut)?;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take(N)?.try_into().map_err(|_| Fault::Cut)
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Fault> {
        // A negative length becomes one that no slice has.
        let length = self.long()? as usize;
        self.take(length)
    }

    pub fn text(&mut self) -> Result<&'a str, Fault> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Fault::Text)
    }

    /// The number of items in the next block of an array or map; zero ends it.
    ///
    /// Items are taken to fill at least a byte each, which bounds every loop by the input.
    #[inline(always)]
    pub fn block(&mut self) -> Result<usize, Fault> {
        let count = self.long()?;
        if count < 0 {
            self.long()?;
        }
        let count = count.unsigned_abs() as usize;
        if count <= self.0.len() { Ok(count) } else { Err(Fault::Cut) }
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

    /// Steps over varints, eight bytes at a time: each ends at a byte with a clear top bit.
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
    Err(if bytes.len() < 10 { Fault::Cut } else { Fault::Number })
}
