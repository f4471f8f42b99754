//! The Parquet schema that the spec gives for a table's fields.

use std::sync::Arc;

use parquet::basic::{
    EdgeInterpolationAlgorithm as Edges, LogicalType, Repetition, TimeUnit, Type as Physical,
};
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use crate::types::{Field, Type, arrow, decimal_size};
use crate::{Error, Result};

/// Returns the fields without those of type `unknown`, which are not stored. If all fields of a
/// group are unknown they are kept, because Parquet forbids empty groups.
pub fn stored_fields(fields: &[Field]) -> Vec<Field> {
    let all_unknown = fields.iter().all(|field| field.ty == Type::Unknown);
    fields
        .iter()
        .filter(|field| all_unknown || field.ty != Type::Unknown)
        .map(stored_field)
        .collect()
}

fn stored_field(field: &Field) -> Field {
    let ty = match &field.ty {
        Type::Struct(children) => Type::Struct(stored_fields(children)),
        Type::List(element) => Type::List(Box::new(stored_field(element))),
        Type::Map(pair) => Type::Map(Box::new(pair.each_ref().map(stored_field))),
        other => other.clone(),
    };
    Field::new(field.id, &field.name, field.required, ty)
}

/// Returns the field id of each primitive Parquet column, in order. A variant has two columns.
pub fn leaf_ids(fields: &[Field]) -> Vec<i32> {
    let under = |field: &Field| match &field.ty {
        Type::Variant => vec![field.id; 2],
        Type::Struct(_) | Type::List(_) | Type::Map(_) => leaf_ids(field.ty.children()),
        _ => vec![field.id],
    };
    fields.iter().flat_map(under).collect()
}

/// Builds the Parquet schema, with field ids, for fields from [`stored_fields`].
pub fn descriptor(fields: &[Field]) -> Result<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Arc::new(
        Node::group_type_builder("table").with_fields(nodes(fields)?).build()?,
    )))
}

fn nodes(fields: &[Field]) -> Result<Vec<TypePtr>> {
    fields.iter().map(|field| node(field).map(Arc::new)).collect()
}

fn node(field: &Field) -> Result<Node> {
    let required = field.required && field.ty != Type::Unknown;
    let repetition = if required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let id = (field.id >= 0).then_some(field.id);
    let group = |logical, children| {
        let builder = Node::group_type_builder(&field.name).with_repetition(repetition).with_id(id);
        Ok(builder.with_logical_type(logical).with_fields(children).build()?)
    };
    let repeated = |name| -> Result<Vec<TypePtr>> {
        let builder = Node::group_type_builder(name).with_repetition(Repetition::REPEATED);
        Ok(vec![Arc::new(builder.with_fields(nodes(field.ty.children())?).build()?)])
    };
    let (physical, logical, length) = match &field.ty {
        Type::Struct(children) if children.is_empty() => {
            return Err(Error::schema(format!(
                "the struct {:?} has no fields, so Parquet cannot store it",
                field.name
            ))
            .with_column(&field.name));
        }
        Type::Struct(children) => return group(None, nodes(children)?),
        Type::List(_) => return group(Some(LogicalType::List), repeated("list")?),
        Type::Map(_) => return group(Some(LogicalType::Map), repeated("key_value")?),
        Type::Variant => {
            return group(Some(LogicalType::variant(Some(1))), nodes(&arrow::variant_parts())?);
        }
        primitive => storage_of(primitive)?,
    };
    let mut builder =
        Node::primitive_type_builder(&field.name, physical).with_repetition(repetition).with_id(id);
    if let Type::Decimal { precision, scale } = field.ty {
        builder = builder.with_precision(precision.into()).with_scale(scale.into());
    }
    Ok(builder.with_logical_type(logical).with_length(length).build()?)
}

/// Returns a primitive type's physical type, its logical type, and its fixed length or -1.
fn storage_of(ty: &Type) -> Result<(Physical, Option<LogicalType>, i32)> {
    Ok(match ty {
        Type::Boolean => (Physical::BOOLEAN, None, -1),
        Type::Int => (Physical::INT32, None, -1),
        Type::Long => (Physical::INT64, None, -1),
        Type::Float => (Physical::FLOAT, None, -1),
        Type::Double => (Physical::DOUBLE, None, -1),
        Type::Date => (Physical::INT32, Some(LogicalType::Date), -1),
        Type::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS)), -1),
        Type::Timestamp { zoned, nanos } => {
            let unit = if *nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
            (Physical::INT64, Some(LogicalType::timestamp(*zoned, unit)), -1)
        }
        Type::Decimal { precision, scale } => {
            let logical = Some(LogicalType::decimal((*scale).into(), (*precision).into()));
            match precision {
                ..=9 => (Physical::INT32, logical, -1),
                10..=18 => (Physical::INT64, logical, -1),
                _ => (Physical::FIXED_LEN_BYTE_ARRAY, logical, decimal_size(*precision) as i32),
            }
        }
        Type::String => (Physical::BYTE_ARRAY, Some(LogicalType::String), -1),
        Type::Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid), 16),
        Type::Fixed(size) => (Physical::FIXED_LEN_BYTE_ARRAY, None, *size),
        Type::Unknown => (Physical::INT32, Some(LogicalType::Unknown), -1),
        Type::Spatial { crs, edges } => {
            let crs = (crs != "OGC:CRS84").then(|| crs.clone());
            let logical = match edges {
                None => LogicalType::geometry(crs),
                Some(edges) => {
                    LogicalType::geography(crs, Some(edges.to_uppercase().parse::<Edges>()?))
                }
            };
            (Physical::BYTE_ARRAY, Some(logical), -1)
        }
        _ => (Physical::BYTE_ARRAY, None, -1),
    })
}
