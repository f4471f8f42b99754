//! The incoming rows of an upsert, in a hash table by key.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_row::Rows as Keys;
use arrow_select::take::take;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::deletes::KeyEncoder;
use crate::filter::{Filter, Leaf, Tree};
use crate::read::position_field;
use crate::table::Table;
use crate::types::{Column, Datum, Field, arrow, text};
use crate::{Error, Result, runtime};

/// The rows to upsert, or just keys to look for. Null equals null.
pub struct UpsertRows {
    /// Whether these are just keys. They may then repeat, and every row that matches one changes.
    pub(super) keys_only: bool,
    pub(super) values: Arc<NewValues>,
    pub(super) key_columns: Vec<(Arc<Column>, ArrayRef)>,
    pub(super) encoder: KeyEncoder,
    pub(super) keys: Keys,
    /// For each row, the index of the first row with its key.
    pub(super) firsts: Vec<u32>,
    hasher: ahash::RandomState,
    rows_by_key: HashTable<u32>,
}

/// The values of the incoming rows.
pub(super) struct NewValues {
    /// The columns, each with its field of the table, sorted by field id.
    pub columns: Vec<(Field, ArrayRef)>,
    /// For some columns, by name: a mask of the rows that give no value and so keep the stored one.
    pub gaps: HashMap<String, BooleanArray>,
}

impl NewValues {
    pub fn column(&self, id: i32) -> Option<&ArrayRef> {
        let place = self.columns.binary_search_by_key(&id, |(field, _)| field.id).ok()?;
        Some(&self.columns[place].1)
    }

    pub fn gaps(&self, field: &Field) -> Option<&BooleanArray> {
        self.gaps.get(&field.name)
    }

    /// The rows at these indices. Every column allows nulls, since a gap holds one.
    pub fn take(&self, rows: Vec<u32>) -> Result<RecordBatch> {
        let (count, rows) = (rows.len(), UInt32Array::from(rows));
        let optional = |(field, _): &(Field, _)| Field { required: false, ..field.clone() };
        let fields: Vec<_> = self.columns.iter().map(optional).collect();
        let columns = self.columns.iter().map(|(_, values)| Ok(take(values, &rows, None)?));
        arrow::batch(arrow::schema(&fields), columns.collect::<Result<_>>()?, count)
    }
}

impl UpsertRows {
    /// Hashes `rows` by the columns `key_ids`. Unless they are `keys_only`, it fails if two rows
    /// have the same key. `rows` must hold top-level columns of the table, with exactly their Arrow
    /// types.
    pub fn new(
        table: &Table,
        rows: &RecordBatch,
        key_ids: &[i32],
        gaps: HashMap<String, BooleanArray>,
        keys_only: bool,
    ) -> Result<Self> {
        let (mut columns, by_name) = (Vec::new(), table.schema.by_name());
        for (given, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let fits = |field: &&Field| arrow::data_type(&field.ty) == *given.data_type();
            let field = by_name.get(given.name().as_str()).copied().filter(fits);
            let field = field.ok_or_else(|| {
                Error::schema(format!("the table has no column {given}")).with_column(given.name())
            })?;
            columns.push((field.clone(), values.clone()));
        }
        columns.sort_by_key(|(field, _)| field.id);
        let mut key_columns = Vec::new();
        for id in key_ids {
            let column = table.schema.column(*id);
            let column = column.ok_or_else(|| Error::schema(format!("no key has the id {id}")))?;
            let name = column.name();
            let root = columns.iter().find(|(field, _)| field.id == column.root.id);
            let (_, root) = root.ok_or_else(|| {
                Error::schema(format!("the rows lack the key column {name:?}")).with_column(&name)
            })?;
            key_columns.push((Arc::new(column.clone()), column.in_top_level(root)?));
        }
        if key_columns.is_empty() || u32::try_from(rows.num_rows()).is_err() {
            return Err(Error::invalid(
                "an upsert needs a key column, and takes under 4 billion rows",
            ));
        }
        let encoder = KeyEncoder::new(key_columns.iter().map(|(column, _)| &column.ty))?;
        let values: Vec<_> =
            key_columns.iter().map(|(_, values)| normalize_zeros(values)).collect();
        let keys = encoder.encode(&values)?;
        let (hasher, rows_by_key) =
            (ahash::RandomState::new(), HashTable::with_capacity(keys.num_rows()));
        let values = Arc::new(NewValues { columns, gaps });
        let mut source = Self {
            keys_only,
            values,
            key_columns,
            encoder,
            keys,
            firsts: Vec::new(),
            hasher,
            rows_by_key,
        };
        source.hash_keys()?;
        Ok(source)
    }

    fn hash_keys(&mut self) -> Result<()> {
        let key = |row: &u32| self.keys.row(*row as usize).data();
        let hash = |row: &u32| self.hasher.hash_one(key(row));
        for row in 0..self.keys.num_rows() as u32 {
            match self.rows_by_key.entry(hash(&row), |other| key(other) == key(&row), hash) {
                Entry::Vacant(slot) => self.firsts.push(*slot.insert(row).get()),
                Entry::Occupied(first) if self.keys_only => self.firsts.push(*first.get()),
                Entry::Occupied(first) => {
                    let part = |(column, values): &(Arc<Column>, ArrayRef)| {
                        let value = arrow::datum(values, row as usize)
                            .map(|value| text::show(value, &column.ty));
                        format!("{} = {:.80}", column.name(), value.as_deref().unwrap_or("null"))
                    };
                    let (first, key) = (
                        first.get(),
                        self.key_columns.iter().map(part).collect::<Vec<_>>().join(", "),
                    );
                    return Err(Error::invalid(format!(
                        "duplicate key in the rows to upsert: rows {first} and {row} both have {key}"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The index of the first incoming row with this encoded key.
    pub(super) fn find(&self, key: &[u8]) -> Option<u32> {
        let same = |row: &u32| self.keys.row(*row as usize).data() == key;
        self.rows_by_key.find(self.hasher.hash_one(key), same).copied()
    }

    /// The index of the first incoming row of each key.
    pub(super) fn first_rows(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.firsts).filter_map(|(row, first)| (row == *first).then_some(row))
    }

    /// The fields to read from a file for its keys: the position, and the root of each key column.
    pub(super) fn key_fields(&self) -> Vec<Field> {
        let roots = self.key_columns.iter().map(|(column, _)| column.root.clone());
        position_field().into_iter().chain(roots).collect()
    }

    /// The key columns in a batch of [`Self::key_fields`].
    pub(super) fn keys_in(&self, batch: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let roots = self.key_columns.iter().zip(&batch[1..]);
        roots.map(|((column, _), root)| Ok(normalize_zeros(&column.in_root(root)?))).collect()
    }

    pub(super) fn ordered_keys(&self) -> impl Iterator<Item = &(Arc<Column>, ArrayRef)> {
        self.key_columns.iter().filter(|(column, _)| column.ty.kind().is_some())
    }

    /// Returns a filter that passes every row which has one of the keys, and possibly others.
    pub fn filter(&self) -> Result<Filter> {
        let terms = runtime::map(self.ordered_keys().collect(), |(column, values)| {
            // One column of a composite key has repeated values. They are removed first, because
            // the filter sorts all values that it is given.
            let values: Vec<_> = match self.key_columns.len() {
                1 => (0..values.len()).map(|row| arrow::datum(values, row)).collect(),
                _ => self.distinct(values),
            };
            let values = values.into_iter().map(|value| value.map(Datum::to_value));
            Ok(Leaf::among(column.clone(), values).into_filter())
        })?;
        Ok(Tree::join(true, terms))
    }

    fn distinct<'a>(&self, values: &'a ArrayRef) -> Vec<Option<Datum<'a>>> {
        let (mut seen, mut bytes) = (HashTable::<(u64, Option<Datum<'a>>)>::new(), Vec::new());
        for value in (0..values.len()).map(|row| arrow::datum(values, row)) {
            bytes.clear();
            Datum::write_key(value, &mut bytes);
            let hash = self.hasher.hash_one(&bytes);
            let same = |(_, other): &(u64, Option<Datum<'a>>)| {
                *other == value || [*other, value].iter().all(|v| v.is_some_and(Datum::is_nan))
            };
            seen.entry(hash, same, |(hash, _)| *hash).or_insert((hash, value));
        }
        seen.into_iter().map(|(_, value)| value).collect()
    }
}

/// Replaces -0.0 with 0.0, so that keys compare as they do in filters.
pub(super) fn normalize_zeros(values: &ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Arc::new(floats.unary::<_, Float32Type>(|x| x + 0.0));
    }
    match values.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(floats.unary::<_, Float64Type>(|x| x + 0.0)),
        None => values.clone(),
    }
}
