//! Finding columns by name or id, and narrowing a schema to some of them.

use ahash::{HashMap, HashSet};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;

use super::{Field, Schema, Type};
use crate::error::did_you_mean;
use crate::{Error, Result};

/// Ids from here on belong to the format, not to a table.
pub const RESERVED_IDS: i32 = i32::MAX - 199;
pub const FILE: i32 = 2_147_483_646;
pub const POSITION: i32 = 2_147_483_645;
pub const SPEC_ID: i32 = 2_147_483_643;
pub const ROW_ID: i32 = 2_147_483_540;
pub const LAST_UPDATED: i32 = 2_147_483_539;

const METADATA_COLUMNS: [(i32, &str, Type); 5] = [
    (FILE, "_file", Type::String),
    (POSITION, "_pos", Type::Long),
    (SPEC_ID, "_spec_id", Type::Int),
    (ROW_ID, "_row_id", Type::Long),
    (LAST_UPDATED, "_last_updated_sequence_number", Type::Long),
];

/// The columns that every table has without declaring them, chosen by id and name.
pub fn metadata_column(wanted: impl Fn(i32, &str) -> bool) -> Option<Field> {
    let (id, name, ty) = METADATA_COLUMNS.into_iter().find(|(id, name, _)| wanted(*id, name))?;
    Some(Field::new(id, name, false, ty))
}

/// A field that has one value per row: at the top level, or under structs only.
#[derive(Clone, Debug)]
pub struct Column {
    pub id: i32,
    pub ty: Type,
    pub path: Vec<String>,
    /// The top-level field narrowed to this column, and made optional: what to read for it.
    pub root: Field,
    /// Where each step of the path stands among its siblings.
    places: Vec<usize>,
}

impl Column {
    fn new(chain: &[(usize, &Field)]) -> Option<Self> {
        let ((_, last), parents) = chain.split_last()?;
        let mut root = Field { required: false, ..(*last).clone() };
        for (_, parent) in parents.iter().rev() {
            root = Field { required: false, ..narrowed(parent, vec![root]) };
        }
        let path = chain.iter().map(|(_, field)| field.name.clone()).collect();
        let places = chain.iter().map(|(place, _)| *place).collect();
        Some(Self { id: last.id, ty: last.ty.clone(), path, root, places })
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// Its values, from an array read for `root`. They are null wherever a parent is.
    pub fn in_root(&self, root: &ArrayRef) -> Result<ArrayRef> {
        descend(root, self.places[1..].iter().map(|_| 0))
    }

    /// Its values, from the columns of the whole schema in which it was found.
    pub fn in_schema(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        self.in_top_level(&columns[self.places[0]])
    }

    /// Its values, from the whole of its top-level column.
    pub fn in_top_level(&self, top: &ArrayRef) -> Result<ArrayRef> {
        descend(top, self.places[1..].iter().copied())
    }
}

fn descend(array: &ArrayRef, places: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    let mut array = array.clone();
    for place in places {
        let child = array.as_struct().column(place);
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

type Chain<'a> = Vec<(usize, &'a Field)>;

fn chain_to(fields: &[Field], id: i32) -> Option<Chain<'_>> {
    fields.iter().enumerate().find_map(|(place, field)| {
        let mut chain = match &field.ty {
            _ if field.id == id => Vec::new(),
            Type::Struct(children) => chain_to(children, id)?,
            _ => return None,
        };
        chain.insert(0, (place, field));
        Some(chain)
    })
}

/// The exact match, else the one match in another letter case.
fn named(fields: &[Field], name: &str, exact: bool) -> Result<Option<usize>, String> {
    let place = fields.iter().position(|field| field.name == name);
    if place.is_some() || exact {
        return Ok(place);
    }
    let lowered = name.to_lowercase();
    let mut similar = (0..fields.len()).filter(|i| fields[*i].name.to_lowercase() == lowered);
    match (similar.next(), similar.next()) {
        (Some(a), Some(b)) => {
            Err(format!("{name:?} could mean {:?} or {:?}", fields[a].name, fields[b].name))
        }
        (place, _) => Ok(place),
    }
}

fn chain_of<'a>(top: &'a [Field], path: &[&str], exact: bool) -> Result<Chain<'a>, String> {
    let mut chain = Chain::new();
    for name in path {
        let fields = match chain.last() {
            None => top,
            Some((_, Field { ty: Type::Struct(children), .. })) => children,
            Some((_, Field { name: parent, ty, .. })) => {
                return Err(format!("{parent:?} is a {ty}, not a struct with a field {name:?}"));
            }
        };
        let Some(place) = named(fields, name, exact)? else {
            let hint = did_you_mean(name, fields.iter().map(|field| field.name.as_str()));
            return Err(format!("no column {:?}; {hint}", path.join(".")));
        };
        chain.push((place, &fields[place]));
    }
    Ok(chain)
}

impl Schema {
    pub fn column(&self, id: i32) -> Option<Column> {
        let place = self.place_of(id)?;
        let mut chain = chain_to(&self.fields[place..=place], id)?;
        chain[0].0 = place;
        Column::new(&chain)
    }

    fn place_of(&self, id: i32) -> Option<usize> {
        let index = || {
            let mut unseen: Vec<_> = self.fields.iter().enumerate().collect();
            let mut found = HashMap::default();
            while let Some((place, field)) = unseen.pop() {
                found.insert(field.id, place);
                if let Type::Struct(children) = &field.ty {
                    unseen.extend(children.iter().map(|child| (place, child)));
                }
            }
            found
        };
        self.places.get_or_init(index).get(&id).copied()
    }

    /// The top-level fields, for looking many of them up.
    pub fn by_name(&self) -> HashMap<&str, &Field> {
        self.fields.iter().rev().map(|field| (&*field.name, field)).collect()
    }

    /// Looks a path up. Failing that, the dotted path may be one column's name, or that of a
    /// metadata column. The error is a message.
    pub fn find(&self, path: &[&str], exact: bool) -> Result<Column, String> {
        let joined = path.join(".");
        let reserved = metadata_column(|_, name| name == joined);
        let chain = chain_of(&self.fields, path, exact).or_else(|why| match &reserved {
            Some(field) => Ok(vec![(0, field)]),
            None => chain_of(&self.fields, &[&joined], exact).map_err(|_| why),
        })?;
        Column::new(&chain).ok_or_else(|| "a column name is empty".into())
    }

    /// The named columns, in the order asked for. `a.b` narrows the struct `a`. `*` is always all
    /// the columns, so a column that has that name is asked for as `"*"`, with the quotes.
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
        let field = |root: i32| match self.place_of(root) {
            Some(place) => keep(&self.fields[place], &chosen),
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
