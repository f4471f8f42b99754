//! Decodes the records of an Avro data file into Arrow columns.
//!
//! Field ids go into the same metadata key that the Parquet reader uses, so the code that projects
//! columns treats both formats alike.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray, NullArray, RecordBatch,
    StringArray, StructArray, make_array,
};
use arrow_buffer::{Buffer, NullBufferBuilder, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::{AvroField, AvroType, Block, Container, Cursor, Fault, Logical};
use crate::types::{Datum, Type, arrow};
use crate::{Error, Result};

/// The largest `fixed` type that becomes a fixed-size Arrow column. A null there takes its full
/// width in memory but almost nothing in the file, so larger types become plain binary.
const MAX_FIXED: usize = 1 << 16;

/// An Avro file of records, ready to be decoded into Arrow batches.
pub struct Records {
    /// The file, whose blocks can be passed to [`Self::decode`].
    pub container: Container,
    fields: Vec<AvroField>,
    /// The Arrow form of the writer's schema, with field ids as metadata.
    pub schema: SchemaRef,
}

impl Records {
    /// Parses the file's schema. It must be a record, and no union may have two non-null types.
    pub fn new(container: Container) -> Result<Self> {
        let AvroType::Record(fields) = AvroType::parse(container.schema_json()?)? else {
            return Err(Error::unsupported("its Avro schema is not a record"));
        };
        let schema = Arc::new(arrow_schema::Schema::new(arrow_fields(&fields)?));
        Ok(Self { container, fields, schema })
    }

    /// Decodes some of the file's blocks into one batch that has every column.
    pub fn decode(&self, blocks: &[Block]) -> Result<RecordBatch> {
        let mut columns = builders(&self.fields, self.schema.fields());
        for block in blocks {
            self.container.each_record(block, |cursor| {
                columns.iter_mut().try_for_each(|column| column.read(cursor))
            })?;
        }
        let columns = columns.into_iter().map(Builder::finish).collect::<Result<_>>()?;
        arrow::batch(self.schema.clone(), columns, blocks.iter().map(|block| block.records).sum())
    }
}

fn arrow_fields(fields: &[AvroField]) -> Result<Fields> {
    fields.iter().map(|field| arrow_field(field, true)).collect()
}

/// Returns the type without its null branch, or `None` for a union of several non-null types.
fn value_type(ty: &AvroType) -> Option<&AvroType> {
    let AvroType::Union(branches) = ty else { return Some(ty) };
    let mut others = branches.iter().filter(|branch| !matches!(branch, AvroType::Null));
    let first = others.next().unwrap_or(&AvroType::Null);
    others.next().is_none().then_some(first)
}

fn arrow_field(field: &AvroField, nullable: bool) -> Result<FieldRef> {
    use AvroType::*;
    let unsupported = |what| {
        Error::unsupported(format!("the Avro field {:?} is {what}", field.name))
            .with_column(&field.name)
    };
    let ty = value_type(&field.ty).ok_or_else(|| unsupported("a union of several types"))?;
    let data_type = match ty {
        Null | Union(_) => DataType::Null,
        Boolean => DataType::Boolean,
        Int(Logical::Date) => DataType::Date32,
        Int(Logical::Time(TimeUnit::Millisecond)) => DataType::Time32(TimeUnit::Millisecond),
        Int(_) => DataType::Int32,
        Long(Logical::Time(TimeUnit::Microsecond)) => DataType::Time64(TimeUnit::Microsecond),
        Long(Logical::Timestamp { unit, zoned }) => {
            DataType::Timestamp(*unit, zoned.then(|| "UTC".into()))
        }
        Long(_) => DataType::Int64,
        Float => DataType::Float32,
        Double => DataType::Float64,
        Bytes(Logical::Decimal { precision, scale })
        | Fixed(_, Logical::Decimal { precision, scale }) => {
            DataType::Decimal128(*precision, *scale as i8)
        }
        Bytes(_) | Fixed(0, _) => DataType::Binary,
        Fixed(size, _) if *size > MAX_FIXED => DataType::Binary,
        Fixed(size, _) => DataType::FixedSizeBinary(*size as i32),
        String(_) | Enum(_) => DataType::Utf8,
        Record(fields) => DataType::Struct(arrow_fields(fields)?),
        Array(element) => DataType::List(arrow_field(element, true)?),
        Map(pair) => {
            let pair =
                Fields::from(vec![arrow_field(&pair[0], false)?, arrow_field(&pair[1], true)?]);
            DataType::Map(Arc::new(Field::new("entries", DataType::Struct(pair), false)), false)
        }
    };
    let id = field.id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_string(), id.to_string()));
    let uuid = matches!(ty, Fixed(16, Logical::Uuid));
    let extension = uuid.then(|| ("ARROW:extension:name".to_string(), "arrow.uuid".to_string()));
    let metadata: HashMap<_, _> = id.into_iter().chain(extension).collect();
    Ok(Arc::new(Field::new(&field.name, data_type, nullable).with_metadata(metadata)))
}

/// Collects the values of one column. Only the buffers that its Arrow layout needs are used.
struct Builder<'a> {
    ty: &'a AvroType,
    data_type: &'a DataType,
    nulls: NullBufferBuilder,
    data: Vec<u8>,
    offsets: Vec<i32>,
    children: Vec<Builder<'a>>,
}

fn builders<'a>(fields: &'a [AvroField], arrow: &'a [FieldRef]) -> Vec<Builder<'a>> {
    let builder = |(field, arrow): (&'a AvroField, &'a FieldRef)| {
        let children = match (value_type(&field.ty), arrow.data_type()) {
            (Some(AvroType::Record(fields)), DataType::Struct(arrow)) => builders(fields, arrow),
            (Some(AvroType::Array(element)), DataType::List(arrow)) => {
                builders(std::slice::from_ref(element), std::slice::from_ref(arrow))
            }
            (Some(AvroType::Map(pair)), DataType::Map(entries, _)) => match entries.data_type() {
                DataType::Struct(arrow) => builders(pair.as_slice(), arrow),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        let (nulls, data_type) = (NullBufferBuilder::new(0), arrow.data_type());
        Builder { ty: &field.ty, data_type, nulls, data: Vec::new(), offsets: vec![0], children }
    };
    fields.iter().zip(arrow).map(builder).collect()
}

impl Builder<'_> {
    fn read(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let ty = self.ty.branch(cursor)?;
        match (ty, self.data_type) {
            (AvroType::Null, _) => return self.push_null(),
            (AvroType::Record(_), _) => {
                self.children.iter_mut().try_for_each(|c| c.read(cursor))?
            }
            (AvroType::Array(_) | AvroType::Map(_), _) => cursor.items(|cursor| {
                let before = cursor.0.len();
                self.children.iter_mut().try_for_each(|child| child.read(cursor))?;
                // Refuse items of zero bytes: with them, a small file could claim any amount of
                // memory.
                if cursor.0.len() < before { Ok(()) } else { Err(Fault::Value) }
            })?,
            (AvroType::Enum(symbols), _) => {
                self.data
                    .extend(symbols.get(cursor.long()? as usize).ok_or(Fault::Branch)?.bytes());
            }
            (AvroType::Int(_), _) => self.data.extend(cursor.int()?.to_ne_bytes()),
            (AvroType::Float, _) => {
                self.data.extend(f32::from_le_bytes(cursor.array()?).to_ne_bytes())
            }
            (_, data_type) => {
                let as_type = match *data_type {
                    DataType::Decimal128(precision, scale) => {
                        Type::Decimal { precision, scale: scale as u8 }
                    }
                    _ => Type::Unknown,
                };
                match ty.datum(cursor, &as_type)?.ok_or(Fault::Value)? {
                    Datum::Int(value) if *data_type == DataType::Boolean => {
                        self.data.push(value as u8)
                    }
                    Datum::Int(value) => self.data.extend(value.to_ne_bytes()),
                    Datum::Float(value) => self.data.extend(value.to_ne_bytes()),
                    Datum::Decimal(value) => self.data.extend(value.to_ne_bytes()),
                    Datum::Bytes(value) => self.data.extend_from_slice(value),
                }
            }
        }
        self.end_row(true)
    }

    fn push_null(&mut self) -> Result<(), Fault> {
        let width = match self.data_type {
            DataType::Struct(_) => {
                self.children.iter_mut().try_for_each(Self::push_null).map(|()| 0)?
            }
            DataType::Boolean => 1,
            DataType::FixedSizeBinary(size) => *size as usize,
            other => other.primitive_width().unwrap_or(0),
        };
        self.data.resize(self.data.len() + width, 0);
        self.end_row(false)
    }

    fn end_row(&mut self, valid: bool) -> Result<(), Fault> {
        self.nulls.append(valid);
        let end = match self.data_type {
            DataType::List(_) | DataType::Map(..) => self.children[0].nulls.len(),
            _ => self.data.len(),
        };
        let end = end.try_into().map_err(|_| Fault::Value)?;
        if matches!(
            self.data_type,
            DataType::Utf8 | DataType::Binary | DataType::List(_) | DataType::Map(..)
        ) {
            self.offsets.push(end);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<ArrayRef> {
        let (rows, nulls) = (self.nulls.len(), self.nulls.finish());
        let (offsets, data) = (OffsetBuffer::new(self.offsets.into()), Buffer::from_vec(self.data));
        let mut children: Vec<_> =
            self.children.into_iter().map(Self::finish).collect::<Result<_>>()?;
        Ok(match self.data_type {
            DataType::Null => Arc::new(NullArray::new(rows)),
            DataType::Boolean => {
                Arc::new(BooleanArray::new(data.iter().map(|b| *b != 0).collect(), nulls))
            }
            DataType::Utf8 => Arc::new(StringArray::try_new(offsets, data, nulls)?),
            DataType::Binary => Arc::new(BinaryArray::try_new(offsets, data, nulls)?),
            DataType::FixedSizeBinary(size) => {
                Arc::new(FixedSizeBinaryArray::try_new(*size, data, nulls)?)
            }
            DataType::Struct(fields) => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?)
            }
            DataType::List(element) => {
                Arc::new(ListArray::try_new(element.clone(), offsets, children.remove(0), nulls)?)
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) => arrow::map_array(pair.clone(), offsets, children, nulls)?,
                _ => return Err(Fault::Value.into()),
            },
            primitive => {
                let builder = ArrayData::builder(primitive.clone()).len(rows).nulls(nulls);
                make_array(builder.add_buffer(data).align_buffers(true).build()?)
            }
        })
    }
}
