//! Builds Arrow columns from a slice of rows, one closure for each column.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{FieldRef, Fields, Schema};

use crate::Result;
use crate::types::{Datum, Field, Type, arrow};

/// A builder for a batch or a struct array. Every column is nullable, so that the schema never
/// depends on the rows.
pub struct Columns<'a, R> {
    rows: &'a [R],
    fields: Vec<FieldRef>,
    arrays: Vec<ArrayRef>,
}

impl<'a, R> Columns<'a, R> {
    pub fn of(rows: &'a [R]) -> Self {
        Self { rows, fields: Vec::new(), arrays: Vec::new() }
    }

    pub fn array(&mut self, name: &str, array: ArrayRef) {
        self.fields.push(nullable(name, &array));
        self.arrays.push(array);
    }

    pub fn values(
        &mut self,
        name: &str,
        ty: &Type,
        get: impl Fn(&'a R) -> Option<Datum<'a>>,
    ) -> Result<()> {
        self.fields.push(arrow::field(&Field::new(0, name, false, ty.clone())));
        self.arrays.push(arrow::array(ty, self.rows.iter().map(get))?);
        Ok(())
    }

    pub fn long<V: Into<Option<i64>>>(&mut self, name: &str, get: impl Fn(&R) -> V) -> Result<()> {
        self.values(name, &Type::Long, |row| get(row).into().map(Datum::Int))
    }

    pub fn int<V: Into<Option<i64>>>(&mut self, name: &str, get: impl Fn(&R) -> V) -> Result<()> {
        self.values(name, &Type::Int, |row| get(row).into().map(Datum::Int))
    }

    pub fn flag<V: Into<Option<bool>>>(&mut self, name: &str, get: impl Fn(&R) -> V) -> Result<()> {
        self.values(name, &Type::Boolean, |row| get(row).into().map(|on| Datum::Int(on.into())))
    }

    pub fn text<V: Into<Option<&'a str>>>(
        &mut self,
        name: &str,
        get: impl Fn(&'a R) -> V,
    ) -> Result<()> {
        self.values(name, &Type::String, |row| get(row).into().map(|s| Datum::Bytes(s.as_bytes())))
    }

    /// Adds a timestamp column from milliseconds since the epoch.
    pub fn instant<V: Into<Option<i64>>>(
        &mut self,
        name: &str,
        get: impl Fn(&R) -> V,
    ) -> Result<()> {
        let ty = Type::Timestamp { zoned: true, nanos: false };
        self.values(name, &ty, |row| get(row).into()?.checked_mul(1000).map(Datum::Int))
    }

    /// Adds a list column. `elements` builds one array from the items of all rows. An empty list
    /// becomes null.
    pub fn list<T: 'a>(
        &mut self,
        name: &str,
        get: impl Fn(&'a R) -> &'a [T],
        elements: impl FnOnce(&[&'a T]) -> Result<ArrayRef>,
    ) -> Result<()> {
        let (items, offsets, nulls) = self.flatten(get);
        let values = elements(&items)?;
        let list = ListArray::try_new(nullable("element", &values), offsets, values, Some(nulls))?;
        self.array(name, Arc::new(list));
        Ok(())
    }

    /// Adds a map column. `pair` gives the key and the value of an item. An empty map becomes null.
    pub fn map<T: 'a>(
        &mut self,
        name: &str,
        [key, value]: [Type; 2],
        get: impl Fn(&'a R) -> &'a [T],
        pair: impl Fn(&'a T) -> [Datum<'a>; 2],
    ) -> Result<()> {
        let (items, offsets, nulls) = self.flatten(get);
        let side = |ty, side: usize| arrow::array(ty, items.iter().map(|i| Some(pair(i)[side])));
        let sides = vec![side(&key, 0)?, side(&value, 1)?];
        let fields = [Field::new(0, "key", true, key), Field::new(0, "value", false, value)];
        self.array(name, arrow::map_array(arrow::fields(&fields), offsets, sides, Some(nulls))?);
        Ok(())
    }

    fn flatten<T>(
        &self,
        get: impl Fn(&'a R) -> &'a [T],
    ) -> (Vec<&'a T>, OffsetBuffer<i32>, NullBuffer) {
        let slices = || self.rows.iter().map(&get);
        let offsets = OffsetBuffer::from_lengths(slices().map(<[T]>::len));
        (slices().flatten().collect(), offsets, slices().map(|s| !s.is_empty()).collect())
    }

    pub fn into_struct(self) -> Result<ArrayRef> {
        let fields = Fields::from(self.fields);
        Ok(Arc::new(StructArray::try_new_with_length(fields, self.arrays, None, self.rows.len())?))
    }

    pub fn into_batch(self) -> Result<RecordBatch> {
        arrow::batch(Arc::new(Schema::new(self.fields)), self.arrays, self.rows.len())
    }
}

fn nullable(name: &str, array: &ArrayRef) -> FieldRef {
    Arc::new(arrow_schema::Field::new(name, array.data_type().clone(), true))
}
