//! Writes the files of one partition. It sorts the rows, divides them into row groups, and starts a
//! new file at the target size.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::clustering::Clustering;
use super::locations::NewFiles;
use super::sort::Sorter;
use crate::Result;
use crate::datafile::{Content, DataFile, FileWriter, MetricsPlan, ParquetFormat, ParquetSettings};
use crate::read::with_lineage;
use crate::table::Table;
use crate::transform::Partition;
use crate::types::arrow;

/// The default of `write.target-file-size-bytes`.
pub const DEFAULT_TARGET_FILE_SIZE: usize = 512 << 20;
const GROUP_ROWS: usize = 1 << 20;
/// A lookup decodes the key column of one whole row group. And a filter of the default greatest size
/// could not hold [`GROUP_ROWS`] distinct values at the default rate of false positives.
const GROUP_ROWS_WITH_BLOOM_FILTERS: usize = 1 << 18;
const UNSORTED_FLUSH_BYTES: usize = 128 << 20;
const SORTED_FLUSH_BYTES: usize = 384 << 20;

/// The settings that all partitions of one write share.
pub struct Settings {
    pub table: Arc<Table>,
    pub format: Arc<ParquetFormat>,
    pub new_files: NewFiles,
    /// A partition is encoded once it has this many bytes of Arrow data.
    pub flush_bytes: usize,
    sorter: Option<Sorter>,
    /// The id of the sort order that the files record, and how their names end.
    sort_order_id: i32,
    ending: String,
    file_bytes: usize,
    group_bytes: usize,
    group_rows: usize,
}

impl Settings {
    /// With a `clustering`, the files get its mark, and do not have the table's sort order.
    pub fn new(table: Arc<Table>, lineage: bool, clustering: Option<&Clustering>) -> Result<Self> {
        let fields = with_lineage(table.schema.fields.clone(), lineage);
        let parquet = ParquetSettings { table: &table, content: Content::Data };
        let clustered = clustering.map(Clustering::source_ids).unwrap_or_default();
        let metrics = MetricsPlan::clustered_by(&table, &clustered)?;
        let format = Arc::new(ParquetFormat::new(&parquet, &fields, metrics)?);
        let sorter = if clustering.is_none() { Sorter::of(&table, &format.schema)? } else { None };
        let order = table.sort_order.as_ref().filter(|_| sorter.is_some());
        let group_rows =
            if format.has_bloom_filters() { GROUP_ROWS_WITH_BLOOM_FILTERS } else { GROUP_ROWS };
        Ok(Self {
            format,
            new_files: NewFiles::new(table.clone())?,
            flush_bytes: if sorter.is_some() { SORTED_FLUSH_BYTES } else { UNSORTED_FLUSH_BYTES },
            sorter,
            sort_order_id: order.map_or(0, |order| order.id),
            ending: clustering.map_or(".parquet".into(), Clustering::ending),
            file_bytes: table
                .size_property("write.target-file-size-bytes", DEFAULT_TARGET_FILE_SIZE)?,
            group_bytes: parquet.group_bytes()?,
            group_rows: table.size_property("write.parquet.row-group-limit", group_rows)?,
            table,
        })
    }

    /// Hands sorting over to the caller. Rows are then written in the order they arrive, and the
    /// files still record the table's sort order.
    pub fn take_sorter(&mut self) -> Option<Sorter> {
        self.flush_bytes = UNSORTED_FLUSH_BYTES;
        self.sorter.take()
    }
}

/// The open file and the finished files of one partition.
pub struct PartitionFiles {
    partition: Partition,
    open: Option<FileWriter>,
    pub closed: Vec<DataFile>,
    /// Stored bytes per row in the last row group.
    row_bytes: Option<f64>,
}

impl PartitionFiles {
    pub fn new(partition: Partition) -> Self {
        Self { partition, open: None, closed: Vec::new(), row_bytes: None }
    }

    pub fn write(&mut self, settings: &Settings, mut batches: Vec<RecordBatch>) -> Result<()> {
        let mut rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        if rows > 0
            && let Some(sorter) = &settings.sorter
        {
            // A file that records a sort order must be sorted from start to end.
            self.close(settings)?;
            batches = sorter.sort_in_memory(batches)?;
        }
        // Until one row group has been measured, assume that encoding halves the size of the rows.
        let guess =
            batches.iter().map(arrow::size_of_batch).sum::<usize>() as f64 / 2.0 / rows as f64;
        let mut batches = VecDeque::from(batches);
        while rows > 0 {
            let writer = match &mut self.open {
                Some(writer) => writer,
                slot => {
                    let partition = Some((settings.table.default_spec_id, &self.partition));
                    let location = settings.new_files.location(partition, &settings.ending)?;
                    slot.insert(FileWriter::create(
                        &settings.table.storage,
                        &settings.format,
                        location,
                    )?)
                }
            };
            let before = writer.bytes_written();
            let room = settings.file_bytes.saturating_sub(before).min(settings.group_bytes);
            let fitting = (room as f64 / self.row_bytes.unwrap_or(guess)) as usize;
            let taken = fitting.clamp(1, settings.group_rows).min(rows);
            writer.write_group(&take_rows(&mut batches, taken))?;
            rows -= taken;
            self.row_bytes = Some((writer.bytes_written() - before) as f64 / taken as f64);
            if writer.bytes_written() >= settings.file_bytes / 10 * 9 {
                self.close(settings)?;
            }
        }
        Ok(())
    }

    /// Finishes the open file, if there is one.
    pub fn close(&mut self, settings: &Settings) -> Result<()> {
        if let Some(writer) = self.open.take() {
            let mut file = writer.finish(
                Content::Data,
                settings.table.default_spec_id,
                self.partition.clone(),
            )?;
            file.details.sort_order_id = Some(settings.sort_order_id);
            self.closed.push(file);
        }
        Ok(())
    }
}

fn take_rows(batches: &mut VecDeque<RecordBatch>, mut rows: usize) -> Vec<RecordBatch> {
    let mut taken = Vec::new();
    while rows > 0
        && let Some(mut batch) = batches.pop_front()
    {
        if batch.num_rows() > rows {
            batches.push_front(batch.slice(rows, batch.num_rows() - rows));
            batch = batch.slice(0, rows);
        }
        rows -= batch.num_rows();
        taken.push(batch);
    }
    taken
}
