//! Changes single fields in the records of a manifest or a manifest list.
//!
//! Every other byte of a record is kept, and so is the file's header. So a manifest keeps its format
//! version, the values that its entries inherit, and any fields that are not known here.

use std::ops::Range;

use bytes::Bytes;

use crate::avro::{AvroType, Codec, Container, Cursor, Fault, Skip, put_bytes, put_long};
use crate::{Error, Result};

/// A field's id, and the name by which it is found in the rare file that has no ids.
pub type FieldKey = (i32, &'static str);

/// The struct in a manifest entry whose fields are looked at too.
const DATA_FILE: FieldKey = (2, "data_file");

enum Step<'a> {
    Pass(Skip),
    Note(i32, &'a AvroType, Skip),
    Enter(&'a AvroType, Vec<Step<'a>>),
}

fn steps<'a>(record: &'a AvroType, wanted: &[FieldKey]) -> Result<Vec<Step<'a>>> {
    let AvroType::Record(fields) = record.without_null() else {
        return Err(Error::corrupt("it does not hold records"));
    };
    let mut found = Vec::new();
    for field in fields.iter() {
        let is = |key: &FieldKey| field.id.map_or(field.name == key.1, |id| id == key.0);
        found.push(match wanted.iter().find(|key| is(key)) {
            Some(key) => Step::Note(key.0, &field.ty, Skip::of(field.ty.without_null())),
            None if is(&DATA_FILE) => Step::Enter(&field.ty, steps(&field.ty, wanted)?),
            None => Step::Pass(Skip::of(&field.ty)),
        });
    }
    Ok(found)
}

/// One record, with the places of those of the wanted fields that are not null.
pub struct Record<'a> {
    bytes: &'a [u8],
    places: Vec<(i32, Range<usize>)>,
    edits: Vec<(Range<usize>, Vec<u8>)>,
}

impl<'a> Record<'a> {
    fn locate(&mut self, steps: &[Step], cursor: &mut Cursor) -> Result<(), Fault> {
        for step in steps {
            match step {
                Step::Pass(skip) => skip.run(cursor)?,
                Step::Note(id, ty, skip) => {
                    if !matches!(ty.branch(cursor)?, AvroType::Null) {
                        let start = self.bytes.len() - cursor.0.len();
                        skip.run(cursor)?;
                        self.places.push((*id, start..self.bytes.len() - cursor.0.len()));
                    }
                }
                Step::Enter(ty, inner) => match ty.branch(cursor)? {
                    AvroType::Record(_) => self.locate(inner, cursor)?,
                    _ => return Err(Fault::Value),
                },
            }
        }
        Ok(())
    }

    fn place(&self, field: FieldKey) -> Option<Range<usize>> {
        self.places.iter().find(|(id, _)| *id == field.0).map(|(_, place)| place.clone())
    }

    /// Returns a cursor over a field's value, unless it is null or missing.
    pub fn value(&self, field: FieldKey) -> Option<Cursor<'a>> {
        self.place(field).map(|place| Cursor(&self.bytes[place]))
    }

    /// Reads an `int` or a `long`.
    pub fn number(&self, field: FieldKey) -> Result<Option<i64>> {
        Ok(self.value(field).map(|mut value| value.long()).transpose()?)
    }

    /// Reads a `string`.
    pub fn text(&self, field: FieldKey) -> Result<Option<&'a str>> {
        let Some(mut value) = self.value(field) else { return Ok(None) };
        Ok(Some(value.text()?))
    }

    /// Replaces a field's value with what `encode` appends. A null or missing field stays so.
    pub fn set(&mut self, field: FieldKey, encode: impl FnOnce(&mut Vec<u8>)) {
        if let Some(place) = self.place(field) {
            let mut encoded = Vec::new();
            encode(&mut encoded);
            self.edits.push((place, encoded));
        }
    }

    /// Like [`Self::set`], for an `int` or a `long`.
    pub fn set_number(&mut self, field: FieldKey, value: i64) {
        self.set(field, |out| put_long(out, value));
    }

    /// Like [`Self::set`], for a `string`.
    pub fn set_text(&mut self, field: FieldKey, value: &str) {
        self.set(field, |out| put_bytes(out, value.as_bytes()));
    }

    fn append_to(mut self, out: &mut Vec<u8>) {
        self.edits.sort_by_key(|(place, _)| place.start);
        let mut kept_from = 0;
        for (place, encoded) in &self.edits {
            out.extend_from_slice(&self.bytes[kept_from..place.start]);
            out.extend_from_slice(encoded);
            kept_from = place.end;
        }
        out.extend_from_slice(&self.bytes[kept_from..]);
    }
}

/// Calls `visit` with each record of a file, and `end_block` with each block's edited records.
fn walk(
    container: &Container,
    wanted: &[FieldKey],
    visit: &mut dyn FnMut(&mut Record) -> Result<()>,
    end_block: &mut dyn FnMut(usize, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let schema = AvroType::parse(container.schema_json()?)?;
    let steps = steps(&schema, wanted)?;
    for block in &container.blocks {
        let (mut edited, mut outcome) = (Vec::new(), Ok(()));
        container.each_record(block, |cursor| {
            let mut record = Record { bytes: cursor.0, places: Vec::new(), edits: Vec::new() };
            record.locate(&steps, cursor)?;
            record.bytes = &record.bytes[..record.bytes.len() - cursor.0.len()];
            if outcome.is_ok() {
                outcome = visit(&mut record);
            }
            record.append_to(&mut edited);
            Ok(())
        })?;
        outcome?;
        end_block(block.records, edited)?;
    }
    Ok(())
}

/// Calls `visit` with each record of an Avro file.
pub fn read(
    file: &Bytes,
    wanted: &[FieldKey],
    mut visit: impl FnMut(&Record) -> Result<()>,
) -> Result<()> {
    walk(&Container::parse(file.clone())?, wanted, &mut |record| visit(record), &mut |_, _| Ok(()))
}

/// Returns an Avro file with the changes that `change` makes to each record.
pub fn edit(
    file: &Bytes,
    wanted: &[FieldKey],
    mut change: impl FnMut(&mut Record) -> Result<()>,
) -> Result<Bytes> {
    let container = Container::parse(file.clone())?;
    let codec = container.header("avro.codec").unwrap_or(b"null");
    let codec = Codec::named(&String::from_utf8_lossy(codec))?;
    let (header, _) = Container::extent(file).ok_or(Fault::Truncated)?;
    let (mut out, marker) = (file[..header].to_vec(), &file[header - 16..header]);
    walk(&container, wanted, &mut change, &mut |count, records| {
        put_long(&mut out, count as i64);
        put_bytes(&mut out, &codec.compress(records)?);
        out.extend_from_slice(marker);
        Ok(())
    })?;
    Ok(out.into())
}
