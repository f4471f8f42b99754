//! Decodes some columns of a row group into batches, each column by the decoder that suits it.

use std::sync::Arc;

use ahash::HashMap;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use arrow_select::filter::FilterBuilder;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};

use super::fetched::Fetched;
use super::flat::{FlatColumn, has_narrow_deltas};
use crate::runtime::guard_decoder;
use crate::types::arrow;
use crate::{Error, Result};

const BATCH_ROWS: usize = 65_536;
/// About the most bytes in a batch that is read.
pub const BATCH_BYTES: usize = 8 << 20;
/// The most that one column of a batch may take if every row has its dictionary's largest value.
const MAX_COLUMN_BYTES: usize = 256 << 20;
/// The usual number of rows in a page, roughly.
const TYPICAL_PAGE_ROWS: usize = 16_384;

/// How many rows of this size a batch should have, if no value is longer than `widest`.
pub fn batch_rows(row_bytes: usize, widest: usize) -> usize {
    (BATCH_BYTES / row_bytes).min(MAX_COLUMN_BYTES / widest).clamp(1, BATCH_ROWS)
}

/// An iterator over the batches of one row group. Its columns are not in the file's order.
pub struct Batches {
    /// The columns that [`FlatColumn`] decodes.
    flat: Vec<FlatColumn>,
    /// The crate's reader for all other columns.
    others: Option<ParquetRecordBatchReader>,
    schema: SchemaRef,
    /// The rows to keep, if the crate's reader does not skip the others by page.
    kept: Option<BooleanBuffer>,
    batch_rows: usize,
    unread: std::ops::Range<usize>,
}

impl Batches {
    /// Prepares to read the Parquet columns `leaves`, which are sorted, distinct and in `fetched`.
    /// `compact` gives the type that some of them are wanted in, and `chosen` the rows to read.
    pub fn new(
        metadata: &ArrowReaderMetadata,
        fetched: &Fetched,
        group: usize,
        leaves: &[usize],
        compact: &[(usize, DataType)],
        chosen: Option<&BooleanBuffer>,
    ) -> Result<Self> {
        let (chunks, parquet) = (metadata.metadata().row_group(group), metadata.parquet_schema());
        let (rows, file) = (chunks.num_rows() as usize, Arc::new(fetched.clone()));
        // The crate's decoder can skip whole pages, while `FlatColumn` decodes them all.
        let can_skip = || !leaves.iter().any(|leaf| has_narrow_deltas(chunks.column(*leaf)));
        let (skipping, kept) = match chosen {
            Some(chosen) if is_worth_skipping(chosen) && can_skip() => (Some(chosen), None),
            chosen => (None, chosen.cloned()),
        };
        let (mut flat, mut fields, mut rest) = (Vec::new(), Vec::<FieldRef>::new(), Vec::new());
        let one_for_each =
            metadata.schema().fields().len() == parquet.root_schema().get_fields().len();
        let compact: HashMap<usize, &DataType> = compact.iter().map(|(at, ty)| (*at, ty)).collect();
        for leaf in leaves.iter().copied() {
            if skipping.is_none() && one_for_each {
                let field = &metadata.schema().fields()[parquet.get_column_root_idx(leaf)];
                let wanted = compact.get(&leaf).copied();
                if let Some(column) =
                    FlatColumn::open(&file, chunks.column(leaf), rows, field.data_type(), wanted)?
                {
                    fields.push(Arc::new(field.as_ref().clone().with_data_type(column.ty.clone())));
                    flat.push(column);
                    continue;
                }
            }
            rest.push(leaf);
        }
        let size = |leaf: &usize| chunks.column(*leaf).uncompressed_size().max(0) as usize;
        let row_bytes =
            leaves.iter().map(size).fold(1, usize::saturating_add).div_ceil(rows.max(1));
        // The crate does not expose its dictionaries, so use the mean value size from the footer.
        let mean = |leaf: &usize| {
            let bytes = chunks.column(*leaf).unencoded_byte_array_data_bytes()?;
            Some(usize::try_from(bytes).ok()? / rows.max(1))
        };
        let widths = flat.iter().map(FlatColumn::widest).chain(rest.iter().filter_map(mean));
        let widest = widths.fold(1, usize::max);
        let batch_rows = batch_rows(row_bytes, widest);
        let mut others = None;
        if !rest.is_empty() {
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                fetched.clone(),
                metadata.clone(),
            )
            .with_row_groups(vec![group])
            .with_batch_size(batch_rows)
            .with_projection(ProjectionMask::leaves(parquet, rest));
            if let Some(chosen) = skipping {
                builder =
                    builder.with_row_selection(RowSelection::from_boolean_buffer(chosen.clone()));
            }
            let reader = others.insert(guard_decoder(|| builder.build())?);
            fields.extend(arrow_array::RecordBatchReader::schema(reader).fields().iter().cloned());
        }
        let unread = 0..skipping.map_or(rows, BooleanBuffer::count_set_bits);
        Ok(Self { flat, others, schema: Arc::new(Schema::new(fields)), kept, batch_rows, unread })
    }

    fn read(&mut self) -> Result<RecordBatch> {
        let mut rows = self.batch_rows.min(self.unread.len());
        let mut others = Vec::new();
        if let Some(reader) = &mut self.others {
            let batch = guard_decoder(|| reader.next().transpose())?;
            let batch = batch.filter(|batch| (1..=self.unread.len()).contains(&batch.num_rows()));
            (_, others, rows) = batch.ok_or_else(miscounted)?.into_parts();
        }
        let kept = self.kept.as_ref().map(|kept| kept.slice(self.unread.start, rows));
        let left = kept.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        let kept = kept.filter(|_| left < rows);
        if let Some(kept) = kept.as_ref().filter(|_| !others.is_empty()) {
            let filter =
                FilterBuilder::new(&BooleanArray::new(kept.clone(), None)).optimize().build();
            others =
                others.iter().map(|column| Ok(filter.filter(column)?)).collect::<Result<_>>()?;
        }
        let flat = self.flat.iter_mut().map(|column| column.read(rows, kept.as_ref()));
        let columns = flat.chain(others.into_iter().map(Ok)).collect::<Result<_>>()?;
        self.unread.start += rows;
        if let Some(reader) = self.others.as_mut().filter(|_| self.unread.is_empty())
            && guard_decoder(|| reader.next().transpose())?.is_some()
        {
            return Err(miscounted());
        }
        arrow::batch(self.schema.clone(), columns, left)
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

fn miscounted() -> Error {
    Error::corrupt("a row group's pages do not hold the rows that its footer counts")
}

/// Whether a third or more of the pages are likely to hold no chosen row, so that skipping pays.
fn is_worth_skipping(chosen: &BooleanBuffer) -> bool {
    let starts = (0..chosen.len()).step_by(TYPICAL_PAGE_ROWS);
    let is_empty = |start: &usize| {
        chosen.slice(*start, TYPICAL_PAGE_ROWS.min(chosen.len() - start)).count_set_bits() == 0
    };
    3 * starts.clone().filter(is_empty).count() >= starts.len()
}
