//! The framing of an Avro object container file.

use std::ops::Range;

use bytes::Bytes;

use super::{Codec, Cursor, Fault};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"Obj\x01";

pub struct Container {
    data: Bytes,
    metadata: Vec<(Bytes, Bytes)>,
    codec: Codec,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Block {
    /// As the file claims: allocate by [`Container::likely_records`] instead.
    pub records: usize,
    range: Range<usize>,
}

impl Container {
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

    /// In the start of a file: where the header ends, and where the last whole block does. The
    /// header followed by any run of blocks is a file too, so one can be read piece by piece.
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

    pub fn header(&self, key: &str) -> Option<&[u8]> {
        self.metadata.iter().find(|(name, _)| name == key).map(|(_, value)| &value[..])
    }

    pub fn schema_json(&self) -> Result<&[u8]> {
        self.header("avro.schema").ok_or_else(|| Error::corrupt("its Avro header has no schema"))
    }

    /// The blocks, in runs of about `bytes` stored bytes.
    pub fn runs(&self, bytes: usize) -> Vec<&[Block]> {
        let total: usize = self.blocks.iter().map(|block| block.range.len()).sum();
        let runs = total.div_ceil(bytes).max(1);
        self.blocks.chunks(self.blocks.len().div_ceil(runs).max(1)).collect()
    }

    /// A capacity for the records of these blocks that their stored size justifies.
    pub fn likely_records(blocks: &[Block]) -> usize {
        blocks.iter().map(|block| block.records.min(block.range.len() / 4)).sum()
    }

    /// Calls `record` once for each record of a block, and checks that they fill it.
    #[inline]
    pub fn each_record(
        &self,
        block: &Block,
        mut record: impl FnMut(&mut Cursor) -> Result<(), Fault>,
    ) -> Result<()> {
        self.codec.inflate(&self.data[block.range.clone()], |inflated| {
            let mut cursor = Cursor(inflated);
            if block.records > inflated.len() {
                return Err(Fault::Cut.into());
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
