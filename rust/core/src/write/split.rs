//! Groups rows by partition.

use std::ops::Range;

use ahash::HashMap;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;

use crate::deletes::KeyEncoder;
use crate::table::Table;
use crate::transform::{Partition, Transform};
use crate::types::{Column, Datum, Field, Kind, Type, arrow};
use crate::{Error, Result, with_datums};

/// A column of the current schema with a transform applied: a partition field or a sort key.
pub struct TransformedColumn {
    column: Column,
    transform: Transform,
    /// The type of the transformed values.
    pub ty: Type,
}

impl TransformedColumn {
    /// `role` names the partition field or the sort order in the error message.
    pub fn new(
        table: &Table,
        source: Option<i32>,
        transform: &Transform,
        role: &str,
    ) -> Result<Self> {
        let column = source.and_then(|id| table.schema.column(id));
        let transformed = column.and_then(|column| {
            Some(Self {
                ty: transform.result_type(&column.ty)?,
                column,
                transform: transform.clone(),
            })
        });
        transformed.ok_or_else(|| {
            Error::unsupported(format!(
                "cannot write {role}: its transform {transform} or its source column is unknown"
            ))
        })
    }

    /// The transformed values, from the columns of the table's schema.
    pub fn values(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        self.transform.apply(&self.column.in_schema(columns)?, &self.column.ty)
    }

    /// The field to read if only this column is needed.
    pub fn root(&self) -> &Field {
        &self.column.root
    }

    /// The transformed values, from those of [`Self::root`].
    pub fn values_in_root(&self, root: &ArrayRef) -> Result<ArrayRef> {
        self.transform.apply(&self.column.in_root(root)?, &self.column.ty)
    }
}

/// Groups rows by the partitions of the table's default spec.
pub struct Splitter {
    width: usize,
    /// The fields of the spec that are not void, each with its index in the spec.
    fields: Vec<(usize, TransformedColumn)>,
    encoder: KeyEncoder,
}

pub type Groups = Vec<(Partition, Range<usize>)>;

impl Splitter {
    pub fn new(table: &Table) -> Result<Self> {
        let (spec, mut fields) = (table.spec(table.default_spec_id)?, Vec::new());
        for (place, field) in
            spec.fields.iter().enumerate().filter(|(_, f)| f.transform != Transform::Void)
        {
            let role = format!("the partition field {:?}", field.name);
            fields.push((
                place,
                TransformedColumn::new(table, field.source_id, &field.transform, &role)?,
            ));
        }
        let encoder = KeyEncoder::new(fields.iter().map(|(_, transformed)| &transformed.ty))?;
        Ok(Self { width: spec.fields.len(), fields, encoder })
    }

    /// Returns the rows as one batch in which each partition's rows are adjacent and keep their
    /// order, together with the range of each partition.
    pub fn split(
        &self,
        schema: &SchemaRef,
        batches: &[RecordBatch],
    ) -> Result<(RecordBatch, Groups)> {
        let batch = concat_batches(schema, batches)?;
        let keys = self
            .fields
            .iter()
            .map(|(_, transformed)| transformed.values(batch.columns()))
            .collect::<Result<Vec<_>>>()?;
        let (groups, firsts) = self.group_numbers(&keys, batch.num_rows())?;
        let mut ends = vec![0; firsts.len()];
        groups.iter().for_each(|group| ends[*group as usize] += 1);
        let mut partitions = Vec::with_capacity(firsts.len());
        let mut start = 0;
        for (first, end) in firsts.into_iter().zip(&mut ends) {
            let mut partition = vec![None; self.width];
            for ((place, _), values) in self.fields.iter().zip(&keys) {
                partition[*place] = arrow::datum(values, first).map(Datum::to_value);
            }
            partitions.push((partition, start..start + *end));
            (*end, start) = (start, start + *end);
        }
        if groups.is_sorted() {
            return Ok((batch, partitions));
        }
        let mut order = vec![0u32; groups.len()];
        for (row, group) in (0..).zip(groups) {
            order[ends[group as usize]] = row;
            ends[group as usize] += 1;
        }
        Ok((take_record_batch(&batch, &UInt32Array::from(order))?, partitions))
    }

    /// Numbers the distinct keys in order of appearance. Returns the number of each row's key, and
    /// the first row of each key.
    fn group_numbers(&self, keys: &[ArrayRef], rows: usize) -> Result<(Vec<u32>, Vec<usize>)> {
        Ok(match (keys, &self.fields[..]) {
            ([], _) => (vec![0; rows], vec![0]),
            ([key], [(_, transformed)])
                if key.null_count() == 0 && transformed.ty.kind() == Some(Kind::Int) =>
            {
                with_datums!(
                    key,
                    get => number((0..rows).map(|row| if let Datum::Int(value) = get(row) { value } else { 0 })),
                    _ => return Err(Error::library("a partition key has no values"))
                )
            }
            _ => number(self.encoder.encode(keys)?.iter().map(|key| key.data())),
        })
    }
}

fn number<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>) -> (Vec<u32>, Vec<usize>) {
    let (mut numbers, mut firsts) = (HashMap::default(), Vec::new());
    let each = keys.enumerate().map(|(row, key)| {
        *numbers.entry(key).or_insert_with(|| {
            firsts.push(row);
            firsts.len() as u32 - 1
        })
    });
    (each.collect(), firsts)
}
