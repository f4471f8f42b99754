//! ORC's encodings of numbers: runs of bytes, of booleans and of integers, and long varints.

use arrow_buffer::{BooleanBuffer, Buffer};

use super::input::{Input, cut_short};
use crate::{Error, Result};

/// No run has more values than this, or takes more bytes.
const MAX_RUN_VALUES: usize = 512;
const MAX_RUN_BYTES: usize = 5 << 10;
/// A damaged file may ask for any count, so beyond this a buffer grows as values arrive.
const MAX_RESERVED: usize = 1 << 20;

fn invalid_run() -> Error {
    Error::corrupt("a run of numbers is not valid")
}

/// A stream of run-length encoded bytes.
pub struct ByteRuns {
    input: Input,
    /// What is left of the last run.
    pending: Vec<u8>,
}

impl ByteRuns {
    pub fn new(input: Input) -> Self {
        Self { input, pending: Vec::new() }
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut out = std::mem::take(&mut self.pending);
        while out.len() < count {
            let used = match *self.input.peek(129)? {
                [header @ 0..128, value, ..] => {
                    out.resize(out.len() + usize::from(header) + 3, value);
                    2
                }
                [header @ 128..=255, ref rest @ ..] => {
                    let length = 256 - usize::from(header);
                    out.extend(rest.get(..length).ok_or_else(cut_short)?);
                    1 + length
                }
                _ => return Err(cut_short()),
            };
            self.input.advance(used);
        }
        self.pending = out.split_off(count);
        Ok(out)
    }
}

/// A stream of booleans, eight to a byte from its highest bit down.
pub struct Booleans {
    bytes: ByteRuns,
    /// The last byte that was read, and how many of its bits are unused.
    last: u8,
    unused: usize,
}

impl Booleans {
    pub fn new(input: Input) -> Self {
        Self { bytes: ByteRuns::new(input), last: 0, unused: 0 }
    }

    pub fn read(&mut self, count: usize) -> Result<BooleanBuffer> {
        let fresh = self.bytes.read(count.saturating_sub(self.unused).div_ceil(8))?;
        let bytes: Vec<u8> =
            [self.last].into_iter().chain(fresh.iter().map(|byte| byte.reverse_bits())).collect();
        let start = 8 - self.unused;
        (self.last, self.unused) = (bytes[fresh.len()], self.unused + 8 * fresh.len() - count);
        Ok(BooleanBuffer::new(Buffer::from_vec(bytes).bit_slice(start, count), 0, count))
    }
}

/// A stream of run-length encoded integers. Unsigned ones are returned with the same bits.
pub struct Integers {
    input: Input,
    is_signed: bool,
    is_version_2: bool,
    /// What is left of the last run.
    pending: Vec<i64>,
}

impl Integers {
    pub fn new(input: Input, is_signed: bool, is_version_2: bool) -> Self {
        Self { input, is_signed, is_version_2, pending: Vec::new() }
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut out = Vec::with_capacity(count.min(MAX_RESERVED) + MAX_RUN_VALUES);
        out.append(&mut self.pending);
        while out.len() < count {
            let data = self.input.peek(MAX_RUN_BYTES)?;
            let mut run = Run { data, is_signed: self.is_signed };
            match self.is_version_2 {
                true => run.version_2(&mut out)?,
                false => run.version_1(&mut out)?,
            }
            let used = data.len() - run.data.len();
            self.input.advance(used);
        }
        self.pending.extend(out.drain(count..));
        Ok(out)
    }
}

/// A cursor over the bytes of one run of integers.
struct Run<'a> {
    data: &'a [u8],
    is_signed: bool,
}

#[inline(always)]
fn unzigzag(value: i64) -> i64 {
    (value as u64 >> 1) as i64 ^ -(value & 1)
}

/// The numbers of bits that a five-bit code can stand for.
const WIDTHS: [u8; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

impl Run<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Result<u8> {
        self.data.split_off_first().copied().ok_or_else(cut_short)
    }

    #[inline(always)]
    fn big_endian(&mut self, bytes: u8) -> Result<i64> {
        let bytes = self.data.split_off(..usize::from(bytes)).ok_or_else(cut_short)?;
        Ok(bytes.iter().fold(0, |value, byte| value << 8 | i64::from(*byte)))
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<i64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= i64::from(byte & 127) << shift;
            if byte < 128 {
                return Ok(value);
            }
        }
        Err(invalid_run())
    }

    #[inline(always)]
    fn signed(&self, value: i64) -> i64 {
        if self.is_signed { unzigzag(value) } else { value }
    }

    fn version_1(&mut self, out: &mut Vec<i64>) -> Result<()> {
        let header = self.byte()?;
        if header < 128 {
            let (step, first) = (i64::from(self.byte()? as i8), self.varint()?);
            push_steps(out, self.signed(first), step, usize::from(header) + 3);
            return Ok(());
        }
        for _ in header..=255 {
            let value = self.varint()?;
            out.push(self.signed(value));
        }
        Ok(())
    }

    #[inline(always)]
    fn version_2(&mut self, out: &mut Vec<i64>) -> Result<()> {
        let (header, start) = (self.byte()?, out.len());
        if header >> 6 == 0 {
            let repeated = self.big_endian((header >> 3) + 1)?;
            out.resize(start + usize::from(header & 7) + 3, self.signed(repeated));
            return Ok(());
        }
        let code = usize::from(header >> 1 & 31);
        let count = (usize::from(header & 1) << 8 | usize::from(self.byte()?)) + 1;
        match header >> 6 {
            1 => {
                self.unpack(WIDTHS[code], count, out)?;
                if self.is_signed {
                    out[start..].iter_mut().for_each(|value| *value = unzigzag(*value));
                }
                Ok(())
            }
            2 => self.patched(WIDTHS[code], count, out),
            _ => self.deltas(code, count, out),
        }
    }

    /// Offsets from a base. The few that are too wide get their high bits from a list of patches.
    fn patched(&mut self, width: u8, count: usize, out: &mut Vec<i64>) -> Result<()> {
        let (third, fourth, start) = (self.byte()?, self.byte()?, out.len());
        let (base_bytes, patch_width) = ((third >> 5) + 1, WIDTHS[usize::from(third & 31)]);
        let (base, sign) = (self.big_endian(base_bytes)?, 1 << (8 * base_bytes - 1));
        let base = if base & sign == 0 { base } else { -(base & !sign) };
        let entry_width = WIDTHS.into_iter().find(|bits| *bits > patch_width + (fourth >> 5));
        let entry_width = entry_width.filter(|_| width < 64).ok_or_else(invalid_run)?;
        self.unpack(width, count, out)?;
        self.unpack(entry_width, usize::from(fourth & 31), out)?;
        let (values, patches) = out[start..].split_at_mut(count);
        let mut at = 0usize;
        for entry in patches {
            at = at.saturating_add((*entry as u64 >> patch_width) as usize);
            let patch = *entry & ((1 << patch_width) - 1);
            *values.get_mut(at).ok_or_else(invalid_run)? |= patch << width;
        }
        values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
        out.truncate(start + count);
        Ok(())
    }

    /// A first value and a first step. Further steps have its sign, and equal it if `code` is 0.
    fn deltas(&mut self, code: usize, count: usize, out: &mut Vec<i64>) -> Result<()> {
        let (first, step) = (self.varint()?, unzigzag(self.varint()?));
        if code == 0 {
            push_steps(out, self.signed(first), step, count);
            return Ok(());
        }
        push_steps(out, self.signed(first), step, 2);
        let (start, sign) = (out.len(), if step < 0 { -1 } else { 1 });
        self.unpack(WIDTHS[code], count.checked_sub(2).ok_or_else(invalid_run)?, out)?;
        let mut last = out[start - 1];
        for value in &mut out[start..] {
            last = last.wrapping_add(value.wrapping_mul(sign));
            *value = last;
        }
        Ok(())
    }

    /// Appends `count` numbers of `width` bits each, which are packed from the highest bit down.
    fn unpack(&mut self, width: u8, count: usize, out: &mut Vec<i64>) -> Result<()> {
        let (all, start) = (self.data, out.len());
        let packed = self.data.split_off(..(count * usize::from(width)).div_ceil(8));
        let packed = packed.ok_or_else(cut_short)?;
        // Eight numbers are unpacked at a time, by loads that reach past the end of the run.
        let (reach, padded) = (count.div_ceil(8) * usize::from(width) + 8, &mut Vec::new());
        let source = all.get(..reach).unwrap_or_else(|| {
            padded.extend(packed);
            padded.resize(reach, 0);
            padded
        });
        out.resize(start + count.next_multiple_of(8), 0);
        macro_rules! by_width {
            ($($bits:literal)*) => {
                match width {
                    $($bits => unpack_eights::<$bits>(source, &mut out[start..]),)*
                    _ => return Err(invalid_run()),
                }
            };
        }
        by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 26 28 30 32 40 48 56 64);
        out.truncate(start + count);
        Ok(())
    }
}

#[inline(always)]
fn push_steps(out: &mut Vec<i64>, first: i64, step: i64, count: usize) {
    out.extend((0..count as i64).map(|n| first.wrapping_add(n.wrapping_mul(step))));
}

fn unpack_eights<const BITS: usize>(source: &[u8], out: &mut [i64]) {
    for (group, values) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let bytes = &source[group * BITS..][..BITS + 8];
        for (n, value) in values.iter_mut().enumerate() {
            let word = bytes[n * BITS / 8..].first_chunk().map_or(0, |at| u64::from_be_bytes(*at));
            *value = (word << (n * BITS % 8) >> (64 - BITS)) as i64;
        }
    }
}

/// Reads `count` signed varints of up to 128 bits, which is how decimals are stored.
pub fn long_varints(input: &mut Input, count: usize) -> Result<Vec<i128>> {
    const MAX_BYTES: usize = 19;
    let mut out = Vec::with_capacity(count.min(MAX_RESERVED));
    while out.len() < count {
        let (data, mut at) = (input.peek(MAX_BYTES)?, 0);
        // Most values end within eight bytes, whose groups of seven bits are joined at once.
        while out.len() < count
            && let Some(word) = data[at..].first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
            && let ends @ 1.. = !word & 0x8080_8080_8080_8080
        {
            let word = word & (ends ^ (ends - 1));
            let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
            let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
            let word = word & 0x0fff_ffff | (word & 0x0fff_ffff_0000_0000) >> 4;
            out.push(unzigzag(word as i64).into());
            at += ends.trailing_zeros() as usize / 8 + 1;
        }
        input.advance(at);
        if out.len() < count {
            let data = input.peek(MAX_BYTES)?;
            let last = data.iter().take(MAX_BYTES).position(|byte| *byte < 128);
            let last = last.ok_or_else(cut_short)?;
            let bits =
                data[..=last].iter().rfold(0, |bits, byte| bits << 7 | u128::from(byte & 127));
            out.push((bits >> 1) as i128 ^ -((bits & 1) as i128));
            input.advance(last + 1);
        }
    }
    Ok(out)
}
