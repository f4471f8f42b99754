//! The hash join of an upsert: the source is hashed by key, and the table streams past it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_ord::ord::make_comparator;
use arrow_row::Rows as Keys;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::matches::{FileMatches, Matches};
use crate::deletes::{KeyEncoder, Positions};
use crate::filter::{Facts, Filter, Leaf, Tree};
use crate::plan::{Plan, Task};
use crate::read::{Rows, Scan, position_field, positions_in};
use crate::table::Table;
use crate::transform::Transform;
use crate::types::{Column, Datum, Field, Value, arrow, text};
use crate::{Error, Result, runtime};

/// For more files than this, sorting the keys costs less than going through them for each file.
const FEW_FILES: usize = 16;

pub struct UpsertRows {
    /// The source's columns, each with the table's field, sorted by field id.
    columns: Vec<(Field, ArrayRef)>,
    /// By column name, the rows that give no value and so keep the stored one.
    gaps: HashMap<String, BooleanArray>,
    key_columns: Vec<(Arc<Column>, ArrayRef)>,
    encoder: KeyEncoder,
    keys: Keys,
    hasher: ahash::RandomState,
    rows_by_key: HashTable<u32>,
}

impl UpsertRows {
    /// `rows` has some of the table's top-level columns, in their exact Arrow form.
    pub fn new(
        table: &Table,
        rows: &RecordBatch,
        key_ids: &[i32],
        gaps: HashMap<String, BooleanArray>,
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
        let values: Vec<_> = key_columns.iter().map(|(_, values)| one_zero(values)).collect();
        let keys = encoder.encode(&values)?;
        let (hasher, rows_by_key) =
            (ahash::RandomState::new(), HashTable::with_capacity(keys.num_rows()));
        let mut source = Self { columns, gaps, key_columns, encoder, keys, hasher, rows_by_key };
        source.hash_keys()?;
        Ok(source)
    }

    fn hash_keys(&mut self) -> Result<()> {
        let key = |row: &u32| self.keys.row(*row as usize).data();
        let hash = |row: &u32| self.hasher.hash_one(key(row));
        for row in 0..self.keys.num_rows() as u32 {
            match self.rows_by_key.entry(hash(&row), |other| key(other) == key(&row), hash) {
                Entry::Vacant(slot) => drop(slot.insert(row)),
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

    pub(super) fn column(&self, id: i32) -> Option<&ArrayRef> {
        let place = self.columns.binary_search_by_key(&id, |(field, _)| field.id).ok()?;
        Some(&self.columns[place].1)
    }

    pub(super) fn gaps(&self, field: &Field) -> Option<&BooleanArray> {
        self.gaps.get(&field.name)
    }

    fn ordered_keys(&self) -> impl Iterator<Item = &(Arc<Column>, ArrayRef)> {
        self.key_columns.iter().filter(|(column, _)| column.ty.kind().is_some())
    }

    /// Holds for every row that has one of the keys.
    pub fn filter(&self) -> Result<Filter> {
        let terms = runtime::map(self.ordered_keys().collect(), |(column, values)| {
            // One column of several repeats its values, and the filter sorts what it is given.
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

    /// The tasks whose statistics fit one key in all its columns at once. The filter only asks
    /// that of each column alone.
    fn candidates(&self, table: &Table, tasks: Vec<Task>) -> Result<Vec<Task>> {
        let keys: Vec<_> = self.ordered_keys().collect();
        if keys.len() < 2 {
            return Ok(tasks);
        }
        let sorted = match tasks.len() > FEW_FILES {
            true => runtime::map(keys.clone(), |(_, values)| Ok(SortedRows::new(values)))?,
            false => Vec::new(),
        };
        let kept = runtime::map(tasks, |task| {
            let file = task.file();
            let partition = table.spec(file.spec_id)?.fields.iter().zip(&file.partition);
            // Planning loads no statistics for a column that the partition gives.
            let facts_of = |column: &Column| {
                let own = partition.clone().find(|(field, _)| {
                    field.source_id == Some(column.id) && field.transform == Transform::Identity
                });
                match own {
                    Some((_, value)) => Facts::exactly(value.as_ref().map(Value::datum)),
                    None => task.facts(column),
                }
            };
            let facts: Vec<_> = keys.iter().map(|(column, _)| facts_of(column)).collect();
            let fits_all = |row: usize| {
                let mut columns = facts.iter().zip(&keys);
                columns.all(|(facts, (_, values))| fits(facts, arrow::datum(values, row)))
            };
            let ranges = sorted.iter().zip(&facts).map(|(rows, facts)| rows.within(facts));
            let found =
                match ranges.min_by_key(|[special, ordinary]| special.len() + ordinary.len()) {
                    Some(rows) => rows.into_iter().flatten().any(|row| fits_all(*row as usize)),
                    None => (0..self.keys.num_rows()).any(fits_all),
                };
            Ok(found.then(|| task.clone()))
        })?;
        Ok(kept.into_iter().flatten().collect())
    }

    /// The positions of a file's live rows that have a source key, and the source row of each.
    fn probe(&self, scan: &Scan, task: &Task) -> Result<(Positions, Vec<u32>)> {
        let mut fields = position_field();
        fields.extend(self.key_columns.iter().map(|(column, _)| column.root.clone()));
        let (mut positions, mut rows) = (Vec::new(), Vec::new());
        scan.open(task, Rows::Candidates)?.read_all(&fields, &mut |columns, _| {
            let values = self
                .key_columns
                .iter()
                .zip(&columns[1..])
                .map(|((column, _), root)| column.in_root(root).map(|key| one_zero(&key)));
            let keys = self.encoder.encode(&values.collect::<Result<Vec<_>>>()?)?;
            for (key, position) in keys.iter().map(|key| key.data()).zip(positions_in(&columns[0]))
            {
                let same = |row: &u32| self.keys.row(*row as usize).data() == key;
                if let Some(row) = self.rows_by_key.find(self.hasher.hash_one(key), same) {
                    positions.push(position);
                    rows.push(*row);
                }
            }
            Ok(())
        })?;
        Ok((Positions::from_sorted_iter(positions).map_err(Error::library)?, rows))
    }

    /// Of the matched rows, those in which the source has another value.
    fn differing(
        &self,
        scan: &Scan,
        task: &Task,
        positions: Positions,
        rows: &[u32],
    ) -> Result<FileMatches> {
        let is_key =
            |field: &Field| self.key_columns.iter().any(|(column, _)| column.id == field.id);
        let compared: Vec<_> = self.columns.iter().filter(|(field, _)| !is_key(field)).collect();
        let fields: Vec<_> = position_field()
            .into_iter()
            .chain(compared.iter().map(|(field, _)| field.clone()))
            .collect();
        let (mut changed, mut source_rows, mut rows) = (Vec::new(), Vec::new(), rows.iter());
        let open = scan.open(task, Rows::Exactly(Arc::new(positions)))?;
        open.read_all(&fields, &mut |columns, _| {
            let pairs = columns[1..]
                .iter()
                .zip(&compared)
                .filter(|(stored, _)| !stored.data_type().is_null());
            let comparators = pairs.map(|(stored, (field, given))| {
                Ok((make_comparator(stored, given, Default::default())?, self.gaps(field)))
            });
            let comparators = comparators.collect::<Result<Vec<_>>>()?;
            for ((stored, position), row) in positions_in(&columns[0]).enumerate().zip(&mut rows) {
                let given = *row as usize;
                if comparators.iter().any(|(compare, gaps)| {
                    !gaps.is_some_and(|gaps| gaps.value(given)) && compare(stored, given).is_ne()
                }) {
                    changed.push(position);
                    source_rows.push(*row);
                }
            }
            Ok(())
        })?;
        let positions = Positions::from_sorted_iter(changed).map_err(Error::library)?;
        Ok(FileMatches {
            task: task.clone(),
            count: positions.len(),
            positions: Some(Arc::new(positions)),
            source_rows: source_rows.into(),
            stored_rows: Some(open.stored_rows()),
        })
    }
}

/// Keys are equal as in filters, where -0.0 is 0.0.
fn one_zero(values: &ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Arc::new(floats.unary::<_, Float32Type>(|x| x + 0.0));
    }
    match values.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(floats.unary::<_, Float64Type>(|x| x + 0.0)),
        None => values.clone(),
    }
}

fn fits(facts: &Facts, value: Option<Datum>) -> bool {
    match value {
        None => facts.nulls,
        Some(value) if value.is_nan() => facts.nans,
        Some(value) => {
            facts.ordinary
                && facts.lower.is_none_or(|low| low <= value)
                && facts.upper.is_none_or(|high| value <= high)
        }
    }
}

/// The source's rows in the order of one key column.
struct SortedRows<'a> {
    values: &'a ArrayRef,
    /// Those with null or NaN.
    special: Vec<u32>,
    ordinary: Vec<u32>,
}

impl<'a> SortedRows<'a> {
    fn new(values: &'a ArrayRef) -> Self {
        let (mut special, mut ordinary) = (Vec::new(), Vec::new());
        for row in 0..values.len() as u32 {
            match arrow::datum(values, row as usize).filter(|value| !value.is_nan()) {
                Some(value) => ordinary.push((value, row)),
                None => special.push(row),
            }
        }
        ordinary.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
        Self { values, special, ordinary: ordinary.into_iter().map(|(_, row)| row).collect() }
    }

    /// At least the rows whose value fits.
    fn within(&self, facts: &Facts) -> [&[u32]; 2] {
        let value = |row: &u32| arrow::datum(self.values, *row as usize);
        let below = |row: &u32| facts.lower.is_some() && value(row) < facts.lower;
        let above = |row: &u32| facts.upper.is_some() && value(row) > facts.upper;
        let rest = &self.ordinary[self.ordinary.partition_point(below)..];
        let special = if facts.nulls || facts.nans { &self.special[..] } else { &[] };
        [special, &rest[..rest.partition_point(|row| !above(row))]]
    }
}

impl Matches {
    /// Finds the live rows of the plan whose key is in the source.
    pub fn of_keys(plan: &Plan, source: Arc<UpsertRows>) -> Result<Self> {
        let tasks = source.candidates(&plan.table, plan.tasks().collect())?;
        let scan = Scan::new(plan, tasks.iter())?;
        let found = runtime::map_io(plan.is_remote(), &tasks, |task| {
            let (positions, rows) = source.probe(&scan, task)?;
            let matches =
                (!rows.is_empty()).then(|| source.differing(&scan, task, positions, &rows));
            Ok((matches.transpose()?, rows))
        })?;
        let mut matched = vec![false; source.keys.num_rows()];
        found.iter().flat_map(|(_, rows)| rows).for_each(|row| matched[*row as usize] = true);
        let unmatched =
            (0..).zip(matched).filter_map(|(row, matched)| (!matched).then_some(row)).collect();
        let files = found.into_iter().filter_map(|(matches, _)| matches).collect();
        Ok(Self { plan: plan.clone(), files, joined: Some((source, unmatched)) })
    }
}
