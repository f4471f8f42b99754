//! Decodes a Parquet footer, and repairs the oddities that other readers tolerate.

use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::thrift::{self, Cursor, kind};
use crate::{Error, Result};

/// No page starts within the magic number that opens a file.
const FIRST_PAGE: i64 = 4;

/// Decodes and checks a footer's Thrift bytes. The key-value metadata is dropped.
pub fn decode(bytes: &[u8]) -> Result<ParquetMetaData> {
    // Some vendors' extensions use field ids that the format has since assigned. Thrift readers
    // skip a field of an unexpected type, but the crate goes by the id alone and fails. So after a
    // failure, try again without such fields.
    let footer = ParquetMetaDataReader::decode_metadata(bytes).or_else(|error| {
        let mut repaired = Vec::with_capacity(bytes.len());
        let copied = copy_struct(&mut Cursor(bytes), FILE, &mut repaired).ok();
        copied.and_then(|()| ParquetMetaDataReader::decode_metadata(&repaired).ok()).ok_or(error)
    })?;
    let file = footer.file_metadata().clone();
    let mut groups = footer.into_builder().take_row_groups();
    if groups.iter().any(|group| u32::try_from(group.num_rows()).is_err()) {
        return Err(Error::corrupt("a row group claims an impossible number of rows"));
    }
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        // Some writers record the offset 0 for a dictionary that is absent.
        if chunk.dictionary_page_offset().is_some_and(|offset| offset < FIRST_PAGE) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
        if chunk.data_page_offset() < 0 || chunk.compressed_size() < 0 {
            return Err(Error::corrupt("a column chunk has a negative offset or size"));
        }
    }
    // Only the row groups are read, so the sum of their counts replaces the file's own count.
    let file = FileMetaData::new(
        file.version(),
        groups.iter().map(|group| group.num_rows()).sum(),
        file.created_by().map(String::from),
        None,
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, groups))
}

/// The type that the Parquet format gives a field.
enum Expected {
    /// A value of this Thrift type, whose contents are not checked.
    Value(u8),
    Boolean,
    Struct(Fields),
    List(&'static Expected),
}

/// The fields of a struct, whose ids count from 1.
type Fields = &'static [Expected];

use Expected::{Boolean, List, Struct, Value};
const I32: Expected = Value(kind::I32);
const I64: Expected = Value(kind::I64);
const BINARY: Expected = Value(kind::BINARY);
const ANY_STRUCT: Expected = Value(kind::STRUCT);
const KEY_VALUES: Expected = List(&Struct(&[BINARY, BINARY]));

#[rustfmt::skip]
const FILE: Fields = &[
    I32, List(&Struct(SCHEMA_ELEMENT)), I64, List(&Struct(ROW_GROUP)), KEY_VALUES, BINARY,
    List(&ANY_STRUCT), ANY_STRUCT, BINARY,
];
const SCHEMA_ELEMENT: Fields = &[I32, I32, I32, BINARY, I32, I32, I32, I32, I32, ANY_STRUCT];
const ROW_GROUP: Fields =
    &[List(&Struct(COLUMN_CHUNK)), I64, I64, List(&ANY_STRUCT), I64, I64, Value(kind::I16)];
const COLUMN_CHUNK: Fields =
    &[BINARY, I64, Struct(COLUMN_METADATA), I64, I32, I64, I32, ANY_STRUCT, BINARY];
#[rustfmt::skip]
const COLUMN_METADATA: Fields = &[
    I32, List(&I32), List(&BINARY), I32, I64, I64, I64, KEY_VALUES, I64, I64, I64,
    Struct(STATISTICS), List(&Struct(&[I32, I32, I32])), I64, I32,
    Struct(&[I64, List(&I64), List(&I64)]), Struct(&[ANY_STRUCT, List(&I32)]),
];
const STATISTICS: Fields = &[BINARY, BINARY, I64, I64, BINARY, BINARY, Boolean, Boolean, I64];

impl Expected {
    /// Whether the value at `cursor`, of the type `found`, is of this type.
    fn admits(&self, found: u8, mut cursor: Cursor) -> Result<bool> {
        Ok(match self {
            Value(expected) => found == *expected,
            Boolean => matches!(found, kind::TRUE | kind::FALSE),
            Struct(_) => found == kind::STRUCT,
            List(_) if found != kind::LIST => false,
            List(element) => match cursor.list()? {
                (0, _) => true,
                (_, found) => element.admits(found, cursor)?,
            },
        })
    }
}

/// Copies a struct without the fields that are unknown or of an unexpected type.
fn copy_struct(cursor: &mut Cursor, fields: Fields, out: &mut Vec<u8>) -> Result<()> {
    let (mut read, mut written) = (0, 0);
    while let Some((id, found)) = cursor.field(read)? {
        read = id;
        let index = usize::try_from(id).ok().and_then(|id| id.checked_sub(1));
        match index.and_then(|index| fields.get(index)) {
            Some(expected) if expected.admits(found, *cursor)? => {
                thrift::write_field(out, written, id, found);
                copy_value(cursor, expected, found, out)?;
                written = id;
            }
            _ => cursor.skip(found)?,
        }
    }
    out.push(thrift::STOP);
    Ok(())
}

fn copy_value(
    cursor: &mut Cursor,
    expected: &Expected,
    found: u8,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = *cursor;
    match expected {
        Struct(fields) => copy_struct(cursor, fields, out),
        List(Struct(fields)) => {
            let (length, _) = cursor.list()?;
            out.extend_from_slice(cursor.since(start));
            (0..length).try_for_each(|_| copy_struct(cursor, fields, out))
        }
        _ => cursor.skip(found).map(|()| out.extend_from_slice(cursor.since(start))),
    }
}
