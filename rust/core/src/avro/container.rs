//! The framing of an Avro object container file: a header, followed by blocks of records.

use std::ops::Range;

use bytes::Bytes;

use super::{Codec, Cursor, Fault};
use crate::{Error, Result};

/// The first bytes of every Avro container file.
pub(super) const MAGIC: &[u8] = b"Obj\x01";

/// An Avro file in memory, with its header parsed and its blocks located but still compressed.
pub struct Container {
    data: Bytes,
    metadata: Vec<(Bytes, Bytes)>,
    codec: Codec,
    /// The blocks, in the order of the file.
    pub blocks: Vec<Block>,
}

/// One block of a [`Container`], which can be decompressed and decoded independently.
#[derive(Clone, Debug)]
pub struct Block {
    /// The number of records that the file claims. To allocate, use [`Container::likely_records`].
    pub records: usize,
    range: Range<usize>,
}

impl Container {
    /// Parses the header, and checks that each block ends with the file's sync marker.
    pub fn parse(data: Bytes) -> Result<Self> {
        let Some(rest) = data.strip_prefix(MAGIC) else {
            return Err(Error::corrupt("it is not an Avro file"));
        };
        let mut cursor = Cursor(rest);
        let mut metadata = Vec::new();
        cursor.items(|cursor| {
            metadata.push((data.slice_ref(cursor.bytes()?), data.slice_ref(cursor.bytes()?)));
            Ok::<_, Fault>(())
        })?;
        let marker: [u8; 16] = cursor.array()?;
        let mut blocks = Vec::new();
        while !cursor.0.is_empty() {
            let records = cursor.int()?.try_into().map_err(|_| Fault::Number)?;
            let length = cursor.bytes()?.len();
            let end = data.len() - cursor.0.len();
            if cursor.array()? != marker {
                return Err(Error::corrupt("an Avro block does not end in the file's marker"));
            }
            blocks.push(Block { records, range: end - length..end });
        }
        let mut container = Self { data, metadata, codec: Codec::Null, blocks };
        if let Some(name) = container.header("avro.codec") {
            container.codec = Codec::named(&String::from_utf8_lossy(name))?;
        }
        Ok(container)
    }

    /// Given the first bytes of a file, returns where its header ends and where its last complete
    /// block ends. Returns `None` if there is no complete header.
    ///
    /// The header followed by any run of blocks is a valid file, so a large file can be read in
    /// pieces.
    pub fn extent(data: &[u8]) -> Option<(usize, usize)> {
        let mut cursor = Cursor(data.strip_prefix(MAGIC)?);
        cursor.items(|cursor| cursor.bytes().and_then(|_| cursor.bytes()).map(drop)).ok()?;
        cursor.take(16).ok()?;
        let header = data.len() - cursor.0.len();
        let mut end = header;
        while cursor.long().and_then(|_| cursor.bytes()).and_then(|_| cursor.take(16)).is_ok() {
            end = data.len() - cursor.0.len();
        }
        Some((header, end))
    }

    /// Returns the value of a key in the file's metadata.
    pub fn header(&self, key: &str) -> Option<&[u8]> {
        self.metadata.iter().find(|(name, _)| name == key).map(|(_, value)| &value[..])
    }

    /// Returns the writer's schema, as the JSON text that the header holds.
    pub fn schema_json(&self) -> Result<&[u8]> {
        self.header("avro.schema").ok_or_else(|| Error::corrupt("its Avro header has no schema"))
    }

    /// Splits the blocks into runs that hold, on average, up to `bytes` compressed bytes each.
    pub fn runs(&self, bytes: usize) -> Vec<&[Block]> {
        let total: usize = self.blocks.iter().map(|block| block.range.len()).sum();
        let runs = total.div_ceil(bytes).max(1);
        self.blocks.chunks(self.blocks.len().div_ceil(runs).max(1)).collect()
    }

    /// Returns a capacity for the records of these blocks. Their stored size limits it, so that a
    /// damaged count cannot cause a huge allocation.
    pub fn likely_records(blocks: &[Block]) -> usize {
        blocks.iter().map(|block| block.records.min(block.range.len() / 4)).sum()
    }

    /// Decompresses a block and calls `record` once for each record. Each call must consume exactly
    /// one record, and it is an error if bytes are left over.
    #[inline]
    pub fn each_record(
        &self,
        block: &Block,
        mut record: impl FnMut(&mut Cursor) -> Result<(), Fault>,
    ) -> Result<()> {
        self.codec.inflate(&self.data[block.range.clone()], |inflated| {
            let mut cursor = Cursor(inflated);
            if block.records > inflated.len() {
                return Err(Fault::Truncated.into());
            }
            for _ in 0..block.records {
                record(&mut cursor)?;
            }
            match cursor.0.len() {
                0 => Ok(()),
                extra => Err(Error::corrupt(format!("an Avro block has {extra} bytes too many"))),
            }
        })
    }
}
