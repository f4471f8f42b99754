//! Builds a table's fields from a file's columns, matching them by field id at every depth.
//!
//! Names and positions may have changed since the file was written, but ids never do. A
//! [`Projection`] decides once per file where each field comes from. For example:
//!
//! ```text
//! the file stores     the table now has              the field is
//! 1: id int           1: id long                     column "id", widened to long
//! 2: name string      2: title string                column "name", under its new name
//! 3: note string      (dropped)                      not read
//!                     4: note string                 null: the stored "note" is another field
//!                     5: qty int, initial default 1  1 in every row
//!                     6: region string               the file's identity partition value
//! ```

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

/// A file's identity partition values, each with the id of its source column and its type.
pub type Constants<'a> = &'a [(i32, &'a Type, Option<&'a Value>)];

/// The most bytes that repeating defaults and partition values may add to one batch.
const REPEATED_BYTES: usize = 64 << 20;

/// The plan for turning one file's columns into a list of fields.
pub struct Projection {
    sources: Vec<Source>,
    /// The primitive columns to decode.
    pub(super) leaves: Vec<usize>,
    /// Those of the columns that are wanted in a compact type, which a decoder may produce
    /// directly.
    pub(super) compact: Vec<(usize, DataType)>,
    /// Those of the columns that are wanted as timestamps in nanoseconds.
    pub(super) nanos: Vec<usize>,
    /// The total size of the constants that have no fixed width.
    constant_bytes: usize,
}

/// Where the values of a field come from.
enum Source {
    /// A one-element array, which is repeated for every row.
    Constant(ArrayRef),
    /// The stored column of this name, converted.
    Stored(String, Conversion),
}

/// How a stored column becomes a field's Arrow array.
enum Conversion {
    Primitive(Type, DataType),
    Variant,
    Struct(Fields, Vec<Source>),
    List(FieldRef, Box<Conversion>),
    Map(Fields, Vec<Conversion>),
}

/// Builds a [`Projection`], and notes the Parquet columns that it needs along the way.
struct Planner<'a> {
    constants: Constants<'a>,
    positional: bool,
    leaves: Vec<usize>,
    compact: Vec<(usize, DataType)>,
    nanos: Vec<usize>,
    constant_bytes: usize,
}

impl Projection {
    /// Plans how to read `fields` from a file. It fails if a stored type cannot be read as the
    /// field's type, or if a required field is missing and has no default.
    pub fn new(layout: &Layout, fields: &[Field], constants: Constants) -> Result<Self> {
        let mut planner = Planner {
            constants,
            positional: layout.positional,
            leaves: Vec::new(),
            compact: Vec::new(),
            nanos: Vec::new(),
            constant_bytes: 0,
        };
        let sources = planner.sources(&layout.columns, fields)?;
        let Planner { leaves, compact, nanos, constant_bytes, .. } = planner;
        Ok(Self { sources, leaves, compact, nanos, constant_bytes })
    }

    /// Converts a batch that has at least the needed columns. `each` gets one array for each field,
    /// and the number of rows. It is called several times if long constants would make one batch
    /// too large.
    pub(super) fn apply(
        &self,
        stored: &RecordBatch,
        each: &mut dyn FnMut(Vec<ArrayRef>, usize) -> Result<()>,
    ) -> Result<()> {
        let rows = stored.num_rows();
        if self.constant_bytes > 0 && rows > 1 {
            let repeats = stored.columns().iter().map(max_values).fold(rows, usize::max);
            if repeats.saturating_mul(self.constant_bytes) > REPEATED_BYTES {
                self.apply(&stored.slice(0, rows / 2), each)?;
                return self.apply(&stored.slice(rows / 2, rows - rows / 2), each);
            }
        }
        each(build(&self.sources, rows, stored.schema_ref().fields(), stored.columns())?, rows)
    }
}

/// The most values that any field inside `array` has. A constant in a list repeats for each one.
fn max_values(array: &ArrayRef) -> usize {
    let inside = match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().map(max_values).max(),
        DataType::List(_) | DataType::Map(..) => Some(max_values(&elements(array).1)),
        _ => None,
    };
    inside.unwrap_or(0).max(array.len())
}

/// Returns the offsets and elements of a list or map array, without elements outside its slice.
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
    fn sources(&mut self, nodes: &[Node], fields: &[Field]) -> Result<Vec<Source>> {
        // Of two columns with one id, a stored id wins over an inferred one, and then the first.
        let ranked = [true, false]
            .into_iter()
            .flat_map(|inferred| nodes.iter().rev().filter(move |node| node.inferred == inferred));
        let by_id: HashMap<i32, &Node> = ranked.filter_map(|node| Some((node.id?, node))).collect();
        let unnumbered = nodes.iter().rev().filter(|node| self.positional && node.id.is_none());
        let by_name: HashMap<&str, &Node> = unnumbered.map(|node| (&*node.name, node)).collect();
        let node = |field: &Field| by_id.get(&field.id).or_else(|| by_name.get(&*field.name));
        fields.iter().map(|field| self.source(node(field).copied(), field)).collect()
    }

    /// Follows the spec's order: a column with the field's id, the partition value, a column that
    /// the name mapping gives, and last the initial default.
    ///
    /// Text in a null partition is null, as in Iceberg Java, because a file of Delta Lake may store
    /// an empty string there.
    fn source(&mut self, node: Option<&Node>, field: &Field) -> Result<Source> {
        let node =
            node.filter(|node| field.ty != Type::Unknown && node.data_type != DataType::Null);
        let constant = self.constants.iter().find(|(id, ..)| *id == field.id);
        let is_text = matches!(field.ty, Type::String | Type::Binary);
        let node = node.filter(|_| !(is_text && matches!(constant, Some((_, _, None)))));
        let one = match (node, constant) {
            (Some(node), constant) if !node.inferred || constant.is_none() => {
                return Ok(Source::Stored(node.name.clone(), self.conversion(node, field)?));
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
        Ok(Source::Constant(match field.compact {
            true => convert(&one, &field.ty, &arrow::read_as(field))?,
            false => one,
        }))
    }

    fn conversion(&mut self, node: &Node, field: &Field) -> Result<Conversion> {
        let mut map = |nodes: &[Node], pair: &[Field; 2]| {
            let conversions =
                nodes.iter().zip(pair).map(|(node, field)| self.conversion(node, field));
            Ok(Conversion::Map(arrow::fields(pair), conversions.collect::<Result<_>>()?))
        };
        match (&field.ty, &node.data_type, &node.children[..]) {
            (Type::Map(pair), DataType::Map(..), nodes @ [_, _]) => map(nodes, pair),
            // Avro stores a map whose keys are not strings as a list of pairs.
            (Type::Map(pair), DataType::List(_), [entry]) if entry.children.len() == 2 => {
                map(&entry.children, pair)
            }
            (Type::List(element), DataType::List(_), [stored]) => Ok(Conversion::List(
                arrow::field(element),
                Box::new(self.conversion(stored, element)?),
            )),
            (Type::Struct(fields), DataType::Struct(_), nodes) => {
                let before = self.leaves.len();
                let sources = self.sources(nodes, fields)?;
                if self.leaves.len() == before {
                    // Some column must be read to learn where the struct is null.
                    self.leaves.extend(smallest_part(node).leaves.clone());
                }
                Ok(Conversion::Struct(arrow::fields(fields), sources))
            }
            (Type::Variant, DataType::Struct(_), _) => {
                self.leaves.extend(node.leaves.clone());
                Ok(Conversion::Variant)
            }
            (ty, stored, _) if is_readable(stored, ty) => {
                self.leaves.extend(node.leaves.clone());
                let target = arrow::read_as(field);
                if field.compact {
                    self.compact.extend(node.leaves.clone().map(|leaf| (leaf, target.clone())));
                }
                if let Type::Timestamp { nanos: true, .. } = ty {
                    self.nanos.extend(node.leaves.clone());
                }
                Ok(Conversion::Primitive(ty.clone(), target))
            }
            (ty, stored, _) => Err(Error::schema(format!(
                "the column {:?} is stored as {stored}, which cannot be read as {ty}",
                field.name
            ))
            .with_column(&field.name)),
        }
    }
}

/// Finds the part of a struct that takes the fewest Parquet columns to read.
fn smallest_part(node: &Node) -> &Node {
    let parts = node.children.iter().filter(|_| matches!(node.data_type, DataType::Struct(_)));
    parts.map(smallest_part).min_by_key(|part| part.leaves.len()).unwrap_or(node)
}

fn build(
    sources: &[Source],
    rows: usize,
    fields: &Fields,
    columns: &[ArrayRef],
) -> Result<Vec<ArrayRef>> {
    let stored: HashMap<&String, &ArrayRef> =
        fields.iter().map(|field| field.name()).zip(columns).rev().collect();
    let one = |source: &Source| match source {
        Source::Constant(one) => arrow::repeated(one, rows),
        Source::Stored(name, conversion) => {
            conversion.apply(stored.get(name).ok_or_else(|| {
                Error::corrupt(format!("it lacks the column {name:?}")).with_column(name)
            })?)
        }
    };
    sources.iter().map(one).collect()
}

impl Conversion {
    fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match self {
            Self::Primitive(ty, target) => convert(array, ty, target)?,
            Self::Variant => variant(array.as_struct())?,
            Self::Struct(fields, sources) => {
                let stored = array.as_struct();
                let columns = build(sources, array.len(), stored.fields(), stored.columns())?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    nulls,
                    array.len(),
                )?)
            }
            Self::List(element, conversion) => {
                let (offsets, values) = elements(array);
                Arc::new(ListArray::try_new(
                    element.clone(),
                    offsets,
                    conversion.apply(&values)?,
                    nulls,
                )?)
            }
            Self::Map(pair, conversions) => {
                let (offsets, entries) = elements(array);
                let entries = entries.as_struct();
                let columns = conversions
                    .iter()
                    .zip(entries.columns())
                    .map(|(conversion, part)| conversion.apply(part));
                arrow::map_array(pair.clone(), offsets, columns.collect::<Result<_>>()?, nulls)?
            }
        })
    }
}
