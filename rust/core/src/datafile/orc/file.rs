//! An open ORC file, whose stripes can be pruned and read independently.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use arrow_select::filter::filter_record_batch;

use super::column::{Column, Wanted, read_each};
use super::footer::{OrcFooter, not_orc};
use super::proto::{Metadata, Statistics};
use super::schema::Node;
use super::stripe::Stripe;
use crate::datafile::fetched::Fetched;
use crate::datafile::{Layout, NameMapping, Projection, batch_rows};
use crate::filter::{Facts, Filter, Stats, Tree};
use crate::runtime::{self, Emit};
use crate::storage::{File, Skipping};
use crate::table::Table;
use crate::types::{self, RESERVED_IDS, arrow};
use crate::{Error, Result};

/// An open ORC file, whose footer has been read and checked.
pub struct OrcFile {
    file: File,
    /// The schema, the stripes and the statistics.
    pub footer: OrcFooter,
    /// The end of the file, which was read with the footer. For a small file, this is all of it.
    pub(in crate::datafile) tail: Fetched,
    /// The statistics of the stripes, which are read when a filter first needs them.
    metadata: OnceLock<Result<Metadata>>,
    /// The field that each of its columns stores.
    pub layout: Layout,
}

impl OrcFile {
    /// Reads the footer, and the whole file if `size_hint` says that it is small.
    pub fn open(file: File, size_hint: u64, mapping: Option<&NameMapping>) -> Result<Self> {
        let (footer, tail) = OrcFooter::with_tail(&file, size_hint)?.ok_or_else(not_orc)?;
        let layout = Layout::new(&footer.fields(), mapping);
        Ok(Self { file, footer, tail, metadata: OnceLock::new(), layout })
    }

    /// Matches a file without field ids to a table. Without a name mapping, Iceberg Java matches
    /// ORC columns by their names, and not by position as it does for Parquet.
    pub(in crate::datafile) fn match_names(&mut self, table: &Table) -> Result<()> {
        if self.layout.positional {
            let by_names = || NameMapping::by_names(&table.schema.fields);
            let mapping = NameMapping::of(table)?.unwrap_or_else(by_names);
            self.layout = Layout::new(&self.footer.fields(), Some(&mapping));
        }
        // Every column would be read as null, though the file has its values.
        if self.footer.lacks_names() && self.layout.columns.iter().all(|at| at.id.is_none()) {
            return Err(Error::schema(
                "Hive named its columns _col0, _col1 and so on; add those names to the table \
                 property schema.name-mapping.default",
            ));
        }
        Ok(())
    }

    /// Returns the statistics of each column in a stripe, or nothing if the file has none.
    fn statistics(&self, stripe: usize) -> Result<&[Statistics]> {
        let (stored, range) = (&self.footer.stored, self.footer.metadata.clone());
        if stored.stripes.len() == 1 {
            return Ok(&stored.statistics);
        }
        let read = || {
            let bytes = self.tail.clone().read(&self.file, range)?;
            self.footer.compression.message::<Metadata>(bytes, "list of stripe statistics")
        };
        let all = &self.metadata.get_or_init(read).as_ref().map_err(Error::clone)?.stripes;
        Ok(if all.len() == stored.stripes.len() { &all[stripe].columns } else { &[] })
    }

    /// Evaluates a filter on the statistics of a stripe, and returns the part that they leave open.
    pub(in crate::datafile) fn prune(
        &self,
        stripe: usize,
        filter: &Filter,
        fetched: &mut Fetched,
    ) -> Result<Filter> {
        // Row lineage columns have no statistics: their stored nulls stand for inherited values.
        let leaf_of = |column: &types::Column| {
            self.layout.leaf(column.id).filter(|_| column.id < RESERVED_IDS)
        };
        let is_local = |leaf| self.footer.is_instant(leaf) == Some(false);
        let mut zone = String::new();
        if filter.columns().iter().filter_map(|column| leaf_of(column)).any(is_local) {
            zone = Stripe::open(&self.file, &self.footer, stripe, fetched)?.footer.time_zone;
        }
        let statistics = if filter.is_true() { &[] } else { self.statistics(stripe)? };
        let rows = self.footer.stored.stripes[stripe].rows;
        let residual = filter.replace(&mut |term| {
            let ty = &term.column.ty;
            let facts = leaf_of(&term.column).map_or(Facts::UNKNOWN, |leaf| {
                let node = &self.footer.leaves[leaf];
                let in_utc = self.footer.clock(node.kind, &zone).is_ok_and(|clock| clock.is_utc());
                self.footer.chunk(node, statistics.get(node.column), rows, ty, in_utc).facts(ty)
            });
            Tree::decided(Stats::of(ty.kind(), [facts]).judge(term, 0..1)[0], || term.clone())
        });
        self.file.count_skipping(Skipping {
            row_groups: 1,
            row_groups_skipped_by_statistics: residual.is_false().into(),
            ..Skipping::default()
        });
        Ok(residual)
    }

    /// Fetches the streams that a projection needs, and returns the batches of the chosen `rows`.
    pub(in crate::datafile) fn read(
        &self,
        stripe: usize,
        projection: &Projection,
        rows: Option<&BooleanBuffer>,
        fetched: &mut Fetched,
    ) -> Result<Batches> {
        let mut leaves = projection.leaves.clone();
        leaves.sort_unstable();
        let compact = projection.compact.iter().map(|(leaf, _)| *leaf).collect();
        let wanted = Wanted { leaves, nanos: projection.nanos.clone(), compact };
        self.batches(stripe, &wanted, rows, fetched)
    }

    /// Returns the file's columns. Timestamps in those at the places in `nanos` get nanoseconds.
    pub fn schema(&self, nanos: &[usize]) -> SchemaRef {
        let mut in_nanos = |stored: &DataType| match stored {
            DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
            other => other.clone(),
        };
        let retyped = |(at, field): (usize, &FieldRef)| match nanos.contains(&at) {
            true => arrow::with_leaves(field, &mut in_nanos),
            false => field.clone(),
        };
        Arc::new(Schema::new(Vec::from_iter(self.footer.fields().iter().enumerate().map(retyped))))
    }

    /// Reads all of a stripe, and passes on batches of a schema that [`Self::schema`] gave.
    pub fn read_whole(
        &self,
        stripe: usize,
        schema: &SchemaRef,
        emit: Emit<RecordBatch>,
    ) -> Result<()> {
        let all = &self.footer.leaves;
        let in_nanos = |ty: &DataType| matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _));
        let stored = self.footer.fields();
        let columns = self.layout.columns.iter().zip(schema.fields().iter().zip(&stored));
        let asked = columns.filter(|(_, (asked, stored))| asked != stored);
        let asked = Vec::from_iter(asked.flat_map(|(column, _)| column.leaves.clone()));
        let is_nanos =
            |leaf: &usize| asked.contains(leaf) || in_nanos(all[*leaf].field.data_type());
        let nanos = (0..all.len()).filter(is_nanos).collect();
        let wanted = Wanted { leaves: (0..all.len()).collect(), nanos, compact: Vec::new() };
        self.batches(stripe, &wanted, None, &mut self.tail.clone())?.try_for_each(|batch| {
            let (_, columns, rows) = batch?.into_parts();
            emit(arrow::batch(schema.clone(), columns, rows)?)
        })
    }

    fn batches(
        &self,
        index: usize,
        wanted: &Wanted,
        chosen: Option<&BooleanBuffer>,
        fetched: &mut Fetched,
    ) -> Result<Batches> {
        let (root, rows) = (&self.footer.root, self.footer.stored.stripes[index].rows as usize);
        let mut stripe = Stripe::open(&self.file, &self.footer, index, fetched)?;
        let mut numbers = Vec::new();
        column_numbers(root, wanted, &mut numbers);
        let stored_row_bytes = stripe.fetch(&self.file, &numbers)? / rows.max(1);
        let columns = wanted.children(root).map(|node| Column::open(node, &stripe, wanted));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let widest = columns.iter().map(Column::widest).fold(1, usize::max);
        let row_bytes = self.mean_row_bytes(&numbers).max(stored_row_bytes).max(1);
        let batch_rows = batch_rows(row_bytes, widest);
        // A stream can be decoded only from its start, but need not be decoded to its end.
        let end = chosen.map_or(rows, |rows| rows.set_slices().last().map_or(0, |(_, end)| end));
        Ok(Batches { columns, chosen: chosen.cloned(), batch_rows, unread: 0..end })
    }

    /// Estimates the decoded size of these columns in one row, from the file's statistics. Rows with
    /// nulls do not lower it, since the others may all come together.
    fn mean_row_bytes(&self, columns: &[usize]) -> usize {
        let size = |stats: &Statistics| {
            let text = stats.strings.as_ref().map(|strings| strings.total_length);
            let bytes = text.or(stats.binaries.as_ref().map(|binaries| binaries.total_length));
            let values = stats.values.unwrap_or(0);
            let total = values.saturating_mul(4).saturating_add_signed(bytes.unwrap_or(0));
            total / values.min(self.footer.rows()).max(1)
        };
        let statistics = columns.iter().filter_map(|at| self.footer.stored.statistics.get(*at));
        statistics.map(size).fold(0, u64::saturating_add) as usize
    }
}

/// Lists the wanted columns below a node, in the order of their numbers.
fn column_numbers(node: &Node, wanted: &Wanted, numbers: &mut Vec<usize>) {
    for child in wanted.children(node) {
        numbers.push(child.column);
        column_numbers(child, wanted, numbers);
    }
}

/// An iterator over the batches of one stripe.
pub struct Batches {
    columns: Vec<Column>,
    chosen: Option<BooleanBuffer>,
    batch_rows: usize,
    unread: Range<usize>,
}

impl Batches {
    fn read(&mut self) -> Result<RecordBatch> {
        runtime::poll()?;
        let (start, rows) = (self.unread.start, self.batch_rows.min(self.unread.len()));
        self.unread.start += rows;
        let (fields, arrays) = read_each(&mut self.columns, rows, None)?;
        let batch = arrow::batch(Arc::new(Schema::new(fields)), arrays, rows)?;
        let Some(chosen) = &self.chosen else { return Ok(batch) };
        Ok(filter_record_batch(&batch, &BooleanArray::new(chosen.slice(start, rows), None))?)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        while !self.unread.is_empty() {
            match self.read() {
                Ok(batch) if batch.num_rows() == 0 => {}
                outcome => return Some(outcome),
            }
        }
        None
    }
}
