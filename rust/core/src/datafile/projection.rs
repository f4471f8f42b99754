//! Reads a table's fields out of a file's columns, by id at every depth.

use std::sync::Arc;

use ahash::HashMap;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, FieldRef, Fields};

use super::Layout;
use super::convert::{convert, is_readable, variant};
use super::layout::Node;
use crate::types::{Field, Type, Value, arrow};
use crate::{Error, Result};

/// The values of a file's identity partition fields, by source id and partition type.
pub type Constants<'a> = &'a [(i32, &'a Type, Option<&'a Value>)];

/// The most that repeating defaults and partition values may add to one batch.
const REPEATED_BYTES: usize = 64 << 20;

pub struct Projection {
    shapes: Vec<Shape>,
    /// The Parquet columns to decode.
    pub(super) leaves: Vec<usize>,
    /// Those of them that are wanted in a compact type, which a decoder may give at once.
    pub(super) compact: Vec<(usize, DataType)>,
    /// The bytes of all constants that have no fixed width.
    constant_bytes: usize,
}

enum Shape {
    /// One element, repeated for every row.
    Constant(ArrayRef),
    Stored(String, Form),
}

enum Form {
    Primitive(Type, DataType),
    Variant,
    Struct(Fields, Vec<Shape>),
    List(FieldRef, Box<Form>),
    Map(Fields, Vec<Form>),
}

struct Planner<'a> {
    constants: Constants<'a>,
    positional: bool,
    leaves: Vec<usize>,
    compact: Vec<(usize, DataType)>,
    constant_bytes: usize,
}

impl Projection {
    pub fn new(layout: &Layout, fields: &[Field], constants: Constants) -> Result<Self> {
        let mut planner = Planner {
            constants,
            positional: layout.positional,
            leaves: Vec::new(),
            compact: Vec::new(),
            constant_bytes: 0,
        };
        let shapes = planner.shapes(&layout.columns, fields)?;
        let Planner { leaves, compact, constant_bytes, .. } = planner;
        Ok(Self { shapes, leaves, compact, constant_bytes })
    }

    /// Hands `each` one array for each field, and the number of rows, from a batch that has at
    /// least the needed columns. The batch is cut up if long constants would swell it too far.
    pub(super) fn apply(
        &self,
        stored: &RecordBatch,
        each: &mut dyn FnMut(Vec<ArrayRef>, usize) -> Result<()>,
    ) -> Result<()> {
        let rows = stored.num_rows();
        if self.constant_bytes > 0 && rows > 1 {
            let repeats = stored.columns().iter().map(most_values).fold(rows, usize::max);
            if repeats.saturating_mul(self.constant_bytes) > REPEATED_BYTES {
                self.apply(&stored.slice(0, rows / 2), each)?;
                return self.apply(&stored.slice(rows / 2, rows - rows / 2), each);
            }
        }
        each(build(&self.shapes, rows, stored.schema_ref().fields(), stored.columns())?, rows)
    }
}

/// The most values that any field inside `array` has. A constant in a list repeats for each one.
fn most_values(array: &ArrayRef) -> usize {
    let inside = match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().map(most_values).max(),
        DataType::List(_) | DataType::Map(..) => Some(most_values(&elements(array).1)),
        _ => None,
    };
    inside.unwrap_or(0).max(array.len())
}

/// The offsets and the elements of a list or a map, without those that a slice of it hides.
fn elements(array: &ArrayRef) -> (OffsetBuffer<i32>, ArrayRef) {
    let (offsets, values): (_, &dyn Array) = match array.as_list_opt::<i32>() {
        Some(list) => (list.offsets(), list.values()),
        None => (array.as_map().offsets(), array.as_map().entries()),
    };
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets = match first {
        0 => offsets.clone(),
        _ => OffsetBuffer::from_lengths(offsets.lengths()),
    };
    (offsets, values.slice(first, last - first))
}

impl Planner<'_> {
    fn shapes(&mut self, nodes: &[Node], fields: &[Field]) -> Result<Vec<Shape>> {
        // Of two columns with one id, a stored id wins over an inferred one, and then the first.
        let ranked = [true, false]
            .into_iter()
            .flat_map(|inferred| nodes.iter().rev().filter(move |node| node.inferred == inferred));
        let by_id: HashMap<i32, &Node> = ranked.filter_map(|node| Some((node.id?, node))).collect();
        let unnumbered = nodes.iter().rev().filter(|node| self.positional && node.id.is_none());
        let by_name: HashMap<&str, &Node> = unnumbered.map(|node| (&*node.name, node)).collect();
        let node = |field: &Field| by_id.get(&field.id).or_else(|| by_name.get(&*field.name));
        fields.iter().map(|field| self.shape(node(field).copied(), field)).collect()
    }

    /// The spec's order: the file's own id, the partition, the name mapping, the default.
    fn shape(&mut self, node: Option<&Node>, field: &Field) -> Result<Shape> {
        let node =
            node.filter(|node| field.ty != Type::Unknown && node.data_type != DataType::Null);
        let constant = self.constants.iter().find(|(source, ..)| *source == field.id);
        let one = match (node, constant) {
            (Some(node), constant) if !node.inferred || constant.is_none() => {
                return Ok(Shape::Stored(node.name.clone(), self.form(node, field)?));
            }
            (_, Some((_, ty, value))) => {
                let one = arrow::array(ty, [value.map(Value::datum)].into_iter())?;
                convert(&one, &field.ty, &arrow::data_type(&field.ty))?
            }
            _ => arrow::default_array(field, field.initial_default.as_ref(), |f| {
                f.initial_default.as_ref()
            })?,
        };
        if field.required && one.null_count() > 0 {
            let name = &field.name;
            return Err(Error::schema(format!(
                "the required column {name:?} is missing and has no default"
            ))
            .with_column(name));
        }
        if one.logical_null_count() == 0 && !one.data_type().is_primitive() {
            self.constant_bytes += arrow::size_of(&one);
        }
        Ok(Shape::Constant(match field.compact {
            true => convert(&one, &field.ty, &arrow::read_as(field))?,
            false => one,
        }))
    }

    fn form(&mut self, node: &Node, field: &Field) -> Result<Form> {
        let mut map = |nodes: &[Node], pair: &[Field; 2]| {
            let forms = nodes.iter().zip(pair).map(|(node, field)| self.form(node, field));
            Ok(Form::Map(arrow::fields(pair), forms.collect::<Result<_>>()?))
        };
        match (&field.ty, &node.data_type, &node.children[..]) {
            (Type::Map(pair), DataType::Map(..), nodes @ [_, _]) => map(nodes, pair),
            // Avro stores a map whose keys are not strings as a list of pairs.
            (Type::Map(pair), DataType::List(_), [entry]) if entry.children.len() == 2 => {
                map(&entry.children, pair)
            }
            (Type::List(element), DataType::List(_), [stored]) => {
                Ok(Form::List(arrow::field(element), Box::new(self.form(stored, element)?)))
            }
            (Type::Struct(fields), DataType::Struct(_), nodes) => {
                let before = self.leaves.len();
                let shapes = self.shapes(nodes, fields)?;
                if self.leaves.len() == before {
                    // Some column must be read to learn where the struct is null.
                    self.leaves.extend(smallest_part(node).leaves.clone());
                }
                Ok(Form::Struct(arrow::fields(fields), shapes))
            }
            (Type::Variant, DataType::Struct(_), _) => {
                self.leaves.extend(node.leaves.clone());
                Ok(Form::Variant)
            }
            (ty, stored, _) if is_readable(stored, ty) => {
                self.leaves.extend(node.leaves.clone());
                let target = arrow::read_as(field);
                if field.compact {
                    self.compact.extend(node.leaves.clone().map(|leaf| (leaf, target.clone())));
                }
                Ok(Form::Primitive(ty.clone(), target))
            }
            (ty, stored, _) => Err(Error::schema(format!(
                "the column {:?} is stored as {stored}, which cannot be read as {ty}",
                field.name
            ))
            .with_column(&field.name)),
        }
    }
}

fn smallest_part(node: &Node) -> &Node {
    let parts = node.children.iter().filter(|_| matches!(node.data_type, DataType::Struct(_)));
    parts.map(smallest_part).min_by_key(|part| part.leaves.len()).unwrap_or(node)
}

fn build(
    shapes: &[Shape],
    rows: usize,
    fields: &Fields,
    columns: &[ArrayRef],
) -> Result<Vec<ArrayRef>> {
    let stored: HashMap<&String, &ArrayRef> =
        fields.iter().map(|field| field.name()).zip(columns).rev().collect();
    let one = |shape: &Shape| match shape {
        Shape::Constant(one) => arrow::repeated(one, rows),
        Shape::Stored(name, form) => form.apply(stored.get(name).ok_or_else(|| {
            Error::corrupt(format!("it lacks the column {name:?}")).with_column(name)
        })?),
    };
    shapes.iter().map(one).collect()
}

impl Form {
    fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match self {
            Self::Primitive(ty, target) => convert(array, ty, target)?,
            Self::Variant => variant(array.as_struct())?,
            Self::Struct(fields, shapes) => {
                let stored = array.as_struct();
                let columns = build(shapes, array.len(), stored.fields(), stored.columns())?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    nulls,
                    array.len(),
                )?)
            }
            Self::List(element, form) => {
                let (offsets, values) = elements(array);
                Arc::new(ListArray::try_new(element.clone(), offsets, form.apply(&values)?, nulls)?)
            }
            Self::Map(pair, forms) => {
                let (offsets, entries) = elements(array);
                let entries = entries.as_struct();
                let columns =
                    forms.iter().zip(entries.columns()).map(|(form, part)| form.apply(part));
                arrow::map_array(pair.clone(), offsets, columns.collect::<Result<_>>()?, nulls)?
            }
        })
    }
}
