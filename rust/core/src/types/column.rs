//! Finding columns by name or id, and narrowing a schema to some of them.

use ahash::{HashMap, HashSet};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;

use super::{Field, Schema, Type};
use crate::error::did_you_mean;
use crate::{Error, Result};

/// The lowest of the field ids that the spec reserves for metadata columns.
pub const RESERVED_IDS: i32 = i32::MAX - 199;
/// The field id of `_file`, the location of the row's data file.
pub const FILE: i32 = 2_147_483_646;
/// The field id of `_pos`, the row's position in its data file, counted from 0.
pub const POSITION: i32 = 2_147_483_645;
/// The field id of `_spec_id`, the partition spec of the row's data file.
pub const SPEC_ID: i32 = 2_147_483_643;
/// The field id of `_row_id`, which identifies a row across updates in format version 3.
pub const ROW_ID: i32 = 2_147_483_540;
/// The field id of `_last_updated_sequence_number`, which tells the commit that last changed the
/// row.
pub const LAST_UPDATED: i32 = 2_147_483_539;

const METADATA_COLUMNS: [(i32, &str, Type); 5] = [
    (FILE, "_file", Type::String),
    (POSITION, "_pos", Type::Long),
    (SPEC_ID, "_spec_id", Type::Int),
    (ROW_ID, "_row_id", Type::Long),
    (LAST_UPDATED, "_last_updated_sequence_number", Type::Long),
];

/// Returns the first metadata column whose id and name satisfy `wanted`. Every table has these
/// columns without declaring them.
pub fn metadata_column(wanted: impl Fn(i32, &str) -> bool) -> Option<Field> {
    let (id, name, ty) = METADATA_COLUMNS.into_iter().find(|(id, name, _)| wanted(*id, name))?;
    Some(Field::new(id, name, false, ty))
}

/// A field that has one value per row: at the top level, or under structs only.
#[derive(Clone, Debug)]
pub struct Column {
    /// The field id of the column itself, not of a struct around it.
    pub id: i32,
    /// The type of the column itself.
    pub ty: Type,
    /// The names from the top-level field down to the column.
    pub path: Vec<String>,
    /// The field to read to get this column: its top-level field, narrowed to it and made optional.
    pub root: Field,
    /// For each step of the path, the index of that field among its siblings.
    indices: Vec<usize>,
}

impl Column {
    fn new(chain: &[(usize, &Field)]) -> Option<Self> {
        let ((_, last), parents) = chain.split_last()?;
        let mut root = Field { required: false, ..(*last).clone() };
        for (_, parent) in parents.iter().rev() {
            root = Field { required: false, ..narrowed(parent, vec![root]) };
        }
        let path = chain.iter().map(|(_, field)| field.name.clone()).collect();
        let indices = chain.iter().map(|(index, _)| *index).collect();
        Some(Self { id: last.id, ty: last.ty.clone(), path, root, indices })
    }

    /// Returns the path joined with dots, such as `address.city`.
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// Extracts the column from an array that was read as `root`. It is null wherever a parent is.
    pub fn in_root(&self, root: &ArrayRef) -> Result<ArrayRef> {
        descend(root, self.indices[1..].iter().map(|_| 0))
    }

    /// Extracts the column from the arrays of the whole schema in which it was found.
    pub fn in_schema(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        self.in_top_level(&columns[self.indices[0]])
    }

    /// Extracts the column from the array of its top-level field, which must not be narrowed.
    pub fn in_top_level(&self, top: &ArrayRef) -> Result<ArrayRef> {
        descend(top, self.indices[1..].iter().copied())
    }
}

fn descend(array: &ArrayRef, indices: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    let mut array = array.clone();
    for index in indices {
        let child = array.as_struct().column(index);
        array = if array.null_count() == 0 || child.data_type().is_null() {
            child.clone()
        } else {
            let nulls = NullBuffer::union(array.nulls(), child.nulls());
            make_array(child.to_data().into_builder().nulls(nulls).build()?)
        };
    }
    Ok(array)
}

fn narrowed(parent: &Field, children: Vec<Field>) -> Field {
    Field {
        initial_default: parent.initial_default.clone(),
        ..Field::new(parent.id, &parent.name, parent.required, Type::Struct(children))
    }
}

/// The fields from the top level down to a column, each with its index among its siblings.
type Chain<'a> = Vec<(usize, &'a Field)>;

fn chain_by_id(fields: &[Field], id: i32) -> Option<Chain<'_>> {
    fields.iter().enumerate().find_map(|(index, field)| {
        let mut chain = match &field.ty {
            _ if field.id == id => Vec::new(),
            Type::Struct(children) => chain_by_id(children, id)?,
            _ => return None,
        };
        chain.insert(0, (index, field));
        Some(chain)
    })
}

/// Finds a field by name. Unless `exact`, a single match in another letter case also counts.
fn position_by_name(fields: &[Field], name: &str, exact: bool) -> Result<Option<usize>, String> {
    let index = fields.iter().position(|field| field.name == name);
    if index.is_some() || exact {
        return Ok(index);
    }
    let lowered = name.to_lowercase();
    let mut similar = (0..fields.len()).filter(|i| fields[*i].name.to_lowercase() == lowered);
    match (similar.next(), similar.next()) {
        (Some(a), Some(b)) => {
            Err(format!("{name:?} could mean {:?} or {:?}", fields[a].name, fields[b].name))
        }
        (index, _) => Ok(index),
    }
}

fn chain_by_name<'a>(top: &'a [Field], path: &[&str], exact: bool) -> Result<Chain<'a>, String> {
    let mut chain = Chain::new();
    for name in path {
        let fields = match chain.last() {
            None => top,
            Some((_, Field { ty: Type::Struct(children), .. })) => children,
            Some((_, Field { name: parent, ty, .. })) => {
                return Err(format!("{parent:?} is a {ty}, not a struct with a field {name:?}"));
            }
        };
        let Some(index) = position_by_name(fields, name, exact)? else {
            let hint = did_you_mean(name, fields.iter().map(|field| field.name.as_str()));
            return Err(format!("no column {:?}; {hint}", path.join(".")));
        };
        chain.push((index, &fields[index]));
    }
    Ok(chain)
}

impl Schema {
    /// Finds a column by field id. Fields inside lists and maps are not found.
    pub fn column(&self, id: i32) -> Option<Column> {
        let index = self.top_level_index(id)?;
        let mut chain = chain_by_id(&self.fields[index..=index], id)?;
        chain[0].0 = index;
        Column::new(&chain)
    }

    fn top_level_index(&self, id: i32) -> Option<usize> {
        let build = || {
            let mut pending: Vec<_> = self.fields.iter().enumerate().collect();
            let mut found = HashMap::default();
            while let Some((index, field)) = pending.pop() {
                found.insert(field.id, index);
                if let Type::Struct(children) = &field.ty {
                    pending.extend(children.iter().map(|child| (index, child)));
                }
            }
            found
        };
        self.top_level.get_or_init(build).get(&id).copied()
    }

    /// Indexes the top-level fields by name, for callers that look up many.
    pub fn by_name(&self) -> HashMap<&str, &Field> {
        self.fields.iter().rev().map(|field| (&*field.name, field)).collect()
    }

    /// Finds a column by its path of names, ignoring letter case unless `exact`.
    ///
    /// If that fails, the path joined with dots is tried as the name of a metadata column, and then
    /// of a top-level column. The error is a message for the user.
    pub fn find(&self, path: &[&str], exact: bool) -> Result<Column, String> {
        let joined = path.join(".");
        let reserved = metadata_column(|_, name| name == joined);
        let chain = chain_by_name(&self.fields, path, exact).or_else(|why| match &reserved {
            Some(field) => Ok(vec![(0, field)]),
            None => chain_by_name(&self.fields, &[&joined], exact).map_err(|_| why),
        })?;
        Column::new(&chain).ok_or_else(|| "a column name is empty".into())
    }

    /// Returns the named columns, in the order given. `a.b` selects the struct `a` with only its
    /// field `b`. `*` always means all columns, so a column of that name is written `"*"`, with the
    /// quotes.
    pub fn select(&self, names: &[String], exact: bool) -> Result<Vec<Field>> {
        let (mut roots, mut seen, mut chosen) =
            (Vec::new(), HashSet::default(), HashSet::default());
        let by_name = self.by_name();
        for name in names {
            let picks = match by_name.get(name.as_str()) {
                _ if name == "*" => self.fields.iter().map(|f| (f.id, f.id)).collect(),
                Some(field) => vec![(field.id, field.id)],
                None => {
                    let name = if name == "\"*\"" { "*" } else { name };
                    let path: Vec<&str> = name.split('.').collect();
                    let column = self
                        .find(&path, exact)
                        .map_err(|why| Error::schema(why).with_column(name))?;
                    vec![(column.root.id, column.id)]
                }
            };
            for (root, id) in picks {
                chosen.insert(id);
                if seen.insert(root) {
                    roots.push(root);
                }
            }
        }
        let field = |root: i32| match self.top_level_index(root) {
            Some(index) => keep(&self.fields[index], &chosen),
            None => metadata_column(|id, _| id == root),
        };
        Ok(roots.into_iter().filter_map(field).collect())
    }
}

fn keep(field: &Field, ids: &HashSet<i32>) -> Option<Field> {
    match &field.ty {
        _ if ids.contains(&field.id) => Some(field.clone()),
        Type::Struct(children) => {
            let kept: Vec<Field> = children.iter().filter_map(|child| keep(child, ids)).collect();
            (!kept.is_empty()).then(|| narrowed(field, kept))
        }
        _ => None,
    }
}
