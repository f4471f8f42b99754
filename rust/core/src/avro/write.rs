//! Writes container files. apache-avro encodes the records; the header is written here, because
//! that library drops the attributes that Iceberg puts in schemas.

use apache_avro::Schema;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use bytes::Bytes;
use serde_json::Value as Json;

use super::Codec;
use super::container::MAGIC;
use crate::{Error, Result};

/// Writes Avro files that have one schema and codec. Blocks can be encoded in parallel, and then
/// joined into files.
pub struct Encoder {
    json: String,
    /// The schema without logical types, so that values are given as they are stored.
    physical: Schema,
    codec: Codec,
    marker: [u8; 16],
}

impl Encoder {
    /// Prepares to write records of `schema`, with a new random sync marker.
    pub fn new(mut schema: Json, codec: Codec) -> Result<Self> {
        let json = schema.to_string();
        strip_logical_types(&mut schema);
        let physical = Schema::parse_str(&schema.to_string()).map_err(Error::library)?;
        Ok(Self { json, physical, codec, marker: uuid::Uuid::new_v4().into_bytes() })
    }

    /// Encodes and compresses records as one block, including its count, length and sync marker.
    pub fn block(&self, records: impl Iterator<Item = Result<Value>>) -> Result<Vec<u8>> {
        let writer = GenericDatumWriter::builder(&self.physical).validate(false).build();
        let writer = writer.map_err(Error::library)?;
        let (mut data, mut count) = (Vec::new(), 0);
        for record in records {
            writer.write_value_ref(&mut data, &record?).map_err(Error::library)?;
            count += 1;
        }
        let mut block = Vec::new();
        put_long(&mut block, count);
        put_bytes(&mut block, &self.codec.compress(data)?);
        block.extend(self.marker);
        Ok(block)
    }

    /// Builds a file from blocks that this encoder made. `metadata` is added to the header.
    pub fn file(&self, metadata: &[(&str, String)], blocks: &[Vec<u8>]) -> Bytes {
        let mut file = MAGIC.to_vec();
        put_long(&mut file, metadata.len() as i64 + 2);
        let own = [("avro.schema", self.json.as_str()), ("avro.codec", self.codec.name())];
        for (key, value) in own.into_iter().chain(metadata.iter().map(|(k, v)| (*k, v.as_str()))) {
            put_bytes(&mut file, key.as_bytes());
            put_bytes(&mut file, value.as_bytes());
        }
        put_long(&mut file, 0);
        file.extend(self.marker);
        blocks.iter().for_each(|block| file.extend_from_slice(block));
        file.into()
    }
}

/// Appends a `long`, which is a zigzag varint.
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

/// Appends a `bytes` value: its length, and then the bytes.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

fn strip_logical_types(schema: &mut Json) {
    match schema {
        Json::Object(attributes) => {
            attributes.remove("logicalType");
            attributes.values_mut().for_each(strip_logical_types);
        }
        Json::Array(parts) => parts.iter_mut().for_each(strip_logical_types),
        _ => {}
    }
}

/// Turns a name into a valid Avro name, escaping other characters as Iceberg Java does.
pub fn valid_name(name: &str) -> String {
    let mut valid =
        String::from(if name.starts_with(|c: char| !c.is_ascii_digit()) { "" } else { "_" });
    for c in name.chars() {
        match c.is_ascii_alphanumeric() || c == '_' {
            true => valid.push(c),
            false => valid.push_str(&format!("_x{:X}", u32::from(c))),
        }
    }
    valid
}
