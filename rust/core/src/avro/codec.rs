//! Compresses and decompresses the blocks of an Avro file.

use std::cell::RefCell;
use std::io::Read;

use libdeflater::{CompressionLvl, Compressor, DecompressionError, Decompressor};

use crate::{Error, Result};

/// The most bytes that one block may decompress to.
const MAX_BLOCK: usize = 256 << 20;
/// A thread keeps its buffer for the next block, unless the buffer has grown larger than this.
const MAX_KEPT_BUFFER: usize = 4 << 20;

/// How the blocks of an Avro file are compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    /// No compression.
    Null,
    /// Raw deflate, which Iceberg's table properties call `gzip`.
    Deflate,
    /// Snappy, followed by a CRC-32 of the uncompressed data.
    Snappy,
    /// Zstandard, which Iceberg's table properties call `zstd`.
    Zstandard,
    /// A bzip2 stream.
    Bzip2,
}

const NAMES: [(&str, Codec); 8] = [
    ("null", Codec::Null),
    ("deflate", Codec::Deflate),
    ("snappy", Codec::Snappy),
    ("zstandard", Codec::Zstandard),
    ("bzip2", Codec::Bzip2),
    ("uncompressed", Codec::Null),
    ("gzip", Codec::Deflate),
    ("zstd", Codec::Zstandard),
];

thread_local! {
    static SCRATCH: RefCell<(Decompressor, Vec<u8>)> = RefCell::default();
}

fn too_large() -> Error {
    Error::unsupported("an Avro block inflates past the limit of 256 MiB")
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("an Avro block does not decompress: {why}"))
}

impl Codec {
    /// Finds a codec by its name in Avro or in Iceberg's table properties, in any letter case.
    pub fn named(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found
            .map(|(_, codec)| *codec)
            .ok_or_else(|| Error::unsupported(format!("the Avro codec {name:?} is not supported")))
    }

    /// Returns the name to store in a file's `avro.codec` header.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, codec)| *codec == self).map_or("null", |(name, _)| name)
    }

    /// Decompresses a block into this thread's buffer, and passes the result to `consume`.
    pub fn inflate<T>(self, block: &[u8], consume: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        if self == Self::Null {
            return consume(block);
        }
        SCRATCH.with_borrow_mut(|(decompressor, buffer)| {
            let length = match self {
                Self::Snappy => decompress_snappy(block, buffer),
                Self::Bzip2 => decompress_stream(bzip2::bufread::BzDecoder::new(block), buffer),
                Self::Zstandard => {
                    decompress_stream(zstd::Decoder::with_buffer(block).map_err(damaged)?, buffer)
                }
                _ => decompress_deflate(decompressor, block, buffer),
            };
            let outcome = length.and_then(|length| consume(&buffer[..length]));
            if buffer.capacity() > MAX_KEPT_BUFFER {
                *buffer = Vec::new();
            }
            outcome
        })
    }

    /// Compresses the data of one block, at the codec's default level or, for Zstandard, level 1.
    pub fn compress(self, data: Vec<u8>) -> Result<Vec<u8>> {
        let mut packed = Vec::new();
        match self {
            Self::Null => return Ok(data),
            Self::Deflate => {
                let mut compressor = Compressor::new(CompressionLvl::default());
                packed.resize(compressor.deflate_compress_bound(data.len()), 0);
                let length =
                    compressor.deflate_compress(&data, &mut packed).map_err(Error::library)?;
                packed.truncate(length);
            }
            Self::Snappy => {
                packed = snap::raw::Encoder::new().compress_vec(&data).map_err(Error::library)?;
                packed.extend(crc32fast::hash(&data).to_be_bytes());
            }
            Self::Zstandard => packed = zstd::bulk::compress(&data, 1).map_err(Error::library)?,
            Self::Bzip2 => {
                let mut encoder = bzip2::bufread::BzEncoder::new(&data[..], Default::default());
                encoder.read_to_end(&mut packed).map_err(Error::library)?;
            }
        }
        Ok(packed)
    }
}

/// Deflate does not record the inflated size, so the buffer grows until the block fits.
fn decompress_deflate(
    decompressor: &mut Decompressor,
    block: &[u8],
    buffer: &mut Vec<u8>,
) -> Result<usize> {
    let mut size = block.len().saturating_mul(4).clamp(128 << 10, MAX_BLOCK);
    loop {
        if buffer.len() < size {
            *buffer = vec![0; size];
        }
        match decompressor.deflate_decompress(block, buffer) {
            Ok(length) => return Ok(length),
            Err(DecompressionError::InsufficientSpace) if buffer.len() < MAX_BLOCK => {
                size = (buffer.len() * 4).min(MAX_BLOCK);
            }
            Err(DecompressionError::InsufficientSpace) => return Err(too_large()),
            Err(why) => return Err(damaged(why)),
        }
    }
}

fn decompress_snappy(block: &[u8], buffer: &mut Vec<u8>) -> Result<usize> {
    let (packed, checksum) = block.split_last_chunk().ok_or_else(|| damaged("it is too short"))?;
    let length = snap::raw::decompress_len(packed).map_err(damaged)?;
    if length > MAX_BLOCK {
        return Err(too_large());
    }
    // Snappy yields at most 64 bytes for every 3, so a longer claim is damage. Do not allocate it.
    if length / 22 > packed.len() {
        return Err(damaged("it is too short for the length that it states"));
    }
    buffer.resize(length.max(buffer.len()), 0);
    snap::raw::Decoder::new().decompress(packed, buffer).map_err(damaged)?;
    match crc32fast::hash(&buffer[..length]).to_be_bytes() == *checksum {
        true => Ok(length),
        false => Err(damaged("its checksum is wrong")),
    }
}

fn decompress_stream(decoder: impl Read, buffer: &mut Vec<u8>) -> Result<usize> {
    buffer.clear();
    let length = decoder.take(MAX_BLOCK as u64 + 1).read_to_end(buffer).map_err(damaged)?;
    if length > MAX_BLOCK { Err(too_large()) } else { Ok(length) }
}
