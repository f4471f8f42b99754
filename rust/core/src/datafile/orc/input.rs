//! Decompresses a stream one chunk at a time, so that only its compressed form is held whole.

use std::cell::RefCell;
use std::io::Read;

use bytes::Bytes;
use libdeflater::Decompressor as Inflater;
use zstd::bulk::Decompressor as Unzstd;

use super::proto::PostScript;
use crate::{Error, Result};

const DEFAULT_BLOCK_BYTES: usize = 256 << 10;
const MAX_BLOCK_BYTES: u64 = 64 << 20;
/// The most bytes that one message of metadata may decompress to.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Codec {
    None,
    Zlib,
    Snappy,
    Lzo,
    Lz4,
    Zstd,
    Brotli,
}

/// How all streams and metadata of a file are compressed.
#[derive(Clone, Copy)]
pub struct Compression {
    codec: Codec,
    /// The most bytes that a chunk decompresses to.
    block_bytes: usize,
}

/// What a thread reuses for every chunk.
#[derive(Default)]
struct Scratch {
    block: Vec<u8>,
    zlib: Option<Inflater>,
    zstd: Option<Unzstd<'static>>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl Compression {
    pub fn of(postscript: &PostScript) -> Result<Self> {
        use Codec::*;
        let number = postscript.compression;
        let codecs = [None, Zlib, Snappy, Lzo, Lz4, Zstd, Brotli];
        let codec = *codecs.get(number as usize).ok_or_else(|| {
            Error::unsupported(format!("the ORC compression number {number} is not supported"))
        })?;
        let block_bytes = match postscript.block_size.filter(|_| codec != None) {
            Some(size @ 1..=MAX_BLOCK_BYTES) => size as usize,
            Some(size) => return Err(Error::corrupt(format!("its block size is {size}"))),
            _ => DEFAULT_BLOCK_BYTES,
        };
        Ok(Self { codec, block_bytes })
    }

    /// Decompresses and decodes a message of metadata. `name` is for errors.
    pub fn message<M: prost::Message + Default>(self, stored: Bytes, name: &str) -> Result<M> {
        let mut input = Input::new(self, stored);
        let invalid = || Error::corrupt(format!("its {name} cannot be decoded"));
        let data = input.peek(MAX_MESSAGE_BYTES).map_err(|_| invalid())?;
        M::decode(data).map_err(|_| invalid())
    }

    /// Takes the first chunk off `stored`, and passes its contents to `receive`.
    fn next_chunk(self, stored: &mut Bytes, receive: impl FnOnce(&[u8])) -> Result<()> {
        if self.codec == Codec::None {
            receive(&stored.split_to(self.block_bytes.min(stored.len())));
            return Ok(());
        }
        let [a, b, c] = *stored.first_chunk().ok_or_else(cut_short)?;
        let header = u32::from_le_bytes([a, b, c, 0]) as usize;
        if 3 + header / 2 > stored.len() {
            return Err(cut_short());
        }
        let chunk = &stored.split_to(3 + header / 2)[3..];
        if header & 1 == 1 {
            receive(chunk);
            return Ok(());
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let length = self.decompress(chunk, scratch);
            let length = length.ok_or_else(|| Error::corrupt("a chunk cannot be decompressed"))?;
            receive(&scratch.block[..length]);
            Ok(())
        })
    }

    fn decompress(
        self,
        chunk: &[u8],
        Scratch { block, zlib, zstd }: &mut Scratch,
    ) -> Option<usize> {
        if block.len() < self.block_bytes {
            *block = vec![0; self.block_bytes];
        }
        let out = &mut block[..self.block_bytes];
        match self.codec {
            Codec::None => None,
            Codec::Zlib => zlib.get_or_insert_default().deflate_decompress(chunk, out).ok(),
            Codec::Snappy => snap::raw::Decoder::new().decompress(chunk, out).ok(),
            Codec::Lzo => lzo::decompress_into(chunk, out).ok(),
            Codec::Lz4 => lz4_flex::block::decompress_into(chunk, out).ok(),
            Codec::Zstd => zstd.get_or_insert_default().decompress_to_buffer(chunk, out).ok(),
            Codec::Brotli => {
                let mut source = brotli::Decompressor::new(chunk, 4096);
                let length = std::io::copy(&mut source, &mut &mut *out).ok()?;
                (source.read(&mut [0]).ok()? == 0).then_some(length as usize)
            }
        }
    }
}

pub fn cut_short() -> Error {
    Error::corrupt("a stream ends before its last value")
}

/// The decompressed bytes of one stream.
pub struct Input {
    compression: Compression,
    stored: Bytes,
    window: Vec<u8>,
    /// How much of the window has been consumed.
    at: usize,
}

impl Input {
    pub fn new(compression: Compression, stored: Bytes) -> Self {
        Self { compression, stored, window: Vec::new(), at: 0 }
    }

    /// Returns at least `wanted` of the next bytes, or all that are left, without consuming them.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> Result<&[u8]> {
        if self.window.len() - self.at < wanted && !self.stored.is_empty() {
            self.refill(wanted)?;
        }
        Ok(&self.window[self.at..])
    }

    fn refill(&mut self, wanted: usize) -> Result<()> {
        self.window.drain(..std::mem::take(&mut self.at));
        while self.window.len() < wanted && !self.stored.is_empty() {
            let window = &mut self.window;
            self.compression.next_chunk(&mut self.stored, |chunk| window.extend(chunk))?;
        }
        Ok(())
    }

    /// Consumes bytes that [`Self::peek`] has returned.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.at += count;
    }

    /// Consumes exactly `count` bytes.
    pub fn take(&mut self, count: usize) -> Result<Vec<u8>> {
        // A damaged file may ask for any count, so beyond this the buffer grows as data arrives.
        let mut out = Vec::with_capacity(count.min(64 << 20));
        let ready = count.min(self.window.len() - self.at);
        out.extend(&self.window[self.at..self.at + ready]);
        self.at += ready;
        while out.len() < count {
            if self.stored.is_empty() {
                return Err(cut_short());
            }
            self.window.clear();
            self.at = 0;
            self.compression.next_chunk(&mut self.stored, |chunk| {
                let (wanted, rest) = chunk.split_at(chunk.len().min(count - out.len()));
                out.extend(wanted);
                self.window.extend(rest);
            })?;
        }
        Ok(out)
    }
}
