//! The writer, which routes rows to their partitions and keeps memory within a budget.

use std::sync::{Arc, Weak};
use std::time::Instant;

use ahash::HashMap;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::partition_files::{PartitionFiles, Settings};
use super::pending::{self, Chunk, Pending, Spill};
use super::split::Splitter;
use crate::datafile::DataFile;
use crate::filter::{Filter, matching_batch};
use crate::table::Table;
use crate::transform::Partition;
use crate::types::{arrow, text};
use crate::{Error, Result, runtime};

/// Input is grouped by partition in chunks of at most about this many bytes.
const CHUNK_BYTES: usize = 16 << 20;

/// The bytes of rows that an operation may hold in memory before it spills them to disk.
pub fn buffer_bytes(table: &Table) -> Result<usize> {
    table.size_property("floeberg.write.buffer-bytes", 512 << 20)
}

/// The buffered rows and the files of one partition.
struct Output {
    pending: Pending,
    files: PartitionFiles,
}

/// Turns batches into data files in the table's default partition spec and sort order.
pub struct Writer {
    settings: Settings,
    splitter: Splitter,
    within: Option<Filter>,
    budget: usize,
    rows_seen: usize,
    /// The chunks of input that are not grouped yet.
    incoming: Vec<Vec<RecordBatch>>,
    /// The size of the last of those chunks.
    incoming_bytes: usize,
    outputs: Vec<Output>,
    /// The index of each partition in `outputs`.
    places: HashMap<Partition, usize>,
    chunks: Vec<Weak<Chunk>>,
    spill: Spill,
    started: Instant,
}

impl Writer {
    /// Creates a writer. With `lineage`, batches end with the two row-lineage columns. With
    /// `within`, writing a row that does not pass that filter is an error.
    pub fn new(table: Arc<Table>, lineage: bool, within: Option<Filter>) -> Result<Self> {
        let budget = buffer_bytes(&table)?;
        Ok(Self {
            splitter: Splitter::new(&table)?,
            settings: Settings::new(table, lineage)?,
            within: within.filter(|filter| !filter.is_true()),
            budget,
            rows_seen: 0,
            incoming: vec![Vec::new()],
            incoming_bytes: 0,
            outputs: Vec::new(),
            places: HashMap::default(),
            chunks: Vec::new(),
            spill: Spill::default(),
            started: Instant::now(),
        })
    }

    /// The schema that batches must have.
    pub fn schema(&self) -> &SchemaRef {
        &self.settings.format.schema
    }

    /// Adds a batch. If the table has a sort order, each file is sorted by itself.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let batch =
            arrow::batch(self.schema().clone(), batch.columns().to_vec(), rows).map_err(|why| {
                Error::schema(format!("the rows do not have the table's schema: {why}"))
            })?;
        self.check_within(&batch)?;
        self.rows_seen += rows;
        let chunk_bytes = CHUNK_BYTES.min(self.budget);
        let step = rows.div_ceil(arrow::size_of_batch(&batch).div_ceil(chunk_bytes).max(1)).max(1);
        for start in (0..rows).step_by(step) {
            let piece = batch.slice(start, step.min(rows - start));
            self.incoming_bytes += arrow::size_of_batch(&piece) + pending::overhead(&piece);
            self.incoming.last_mut().into_iter().for_each(|chunk| chunk.push(piece.clone()));
            // A piece of a large batch is more than half a chunk, so it forms a chunk alone and
            // need not be copied.
            if self.incoming_bytes >= chunk_bytes / 2 {
                if self.incoming.len() >= runtime::cores().min(8) {
                    self.group_incoming()?;
                    self.flush_or_spill()?;
                }
                self.incoming.push(Vec::new());
                self.incoming_bytes = 0;
            }
        }
        Ok(())
    }

    /// Writes all of this writer's rows in one call. If the table has a sort order, the rows are
    /// sorted as a whole, so the files of a partition do not overlap in that order.
    pub fn write_sorted(
        &mut self,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        match self.settings.take_sorter() {
            Some(sorter) => sorter.sort(batches, self.budget / 4, &mut |batch| self.write(batch)),
            None => batches.try_for_each(|batch| self.write(&batch?)),
        }
    }

    fn check_within(&self, batch: &RecordBatch) -> Result<()> {
        let Some(filter) = &self.within else { return Ok(()) };
        let schema = &self.settings.table.schema;
        let Some(row) = (!&matching_batch(filter, schema, batch)?).set_indices().next() else {
            return Ok(());
        };
        let mut shown = Vec::new();
        let columns = filter.columns().into_iter().filter_map(|column| schema.column(column.id));
        for column in columns.filter(|column| column.ty.kind().is_some()).take(5) {
            let values = column.in_schema(batch.columns())?;
            let value = arrow::datum(&values, row).map(|value| text::show(value, &column.ty));
            shown.push(format!("{} is {:.80}", column.name(), value.as_deref().unwrap_or("null")));
        }
        let (row, filter, shown) = (self.rows_seen + row, filter.to_string(), shown.join(", "));
        Err(Error::invalid(format!(
            "row {row} ({shown}) does not match the overwrite filter {filter:.200}"
        )))
    }

    fn group_incoming(&mut self) -> Result<()> {
        let mut incoming = std::mem::take(&mut self.incoming);
        incoming.retain(|batches| !batches.is_empty());
        let (splitter, schema) = (&self.splitter, self.schema());
        for (batch, partitions) in
            runtime::map(incoming, |batches| splitter.split(schema, &batches))?
        {
            let chunk = Chunk::new(batch);
            self.chunks.push(Arc::downgrade(&chunk));
            for (partition, rows) in partitions {
                let place = *self.places.entry(partition).or_insert_with_key(|partition| {
                    self.outputs.push(Output {
                        pending: Pending::default(),
                        files: PartitionFiles::new(partition.clone()),
                    });
                    self.outputs.len() - 1
                });
                self.outputs[place].pending.push(&chunk, rows);
            }
        }
        Ok(())
    }

    /// Encodes the partitions that have enough rows, and spills the others if they exceed the
    /// budget.
    fn flush_or_spill(&mut self) -> Result<()> {
        let (settings, spill) = (&self.settings, &self.spill);
        let ready =
            self.outputs.iter_mut().filter(|output| output.pending.bytes >= settings.flush_bytes);
        runtime::map(ready.collect(), |output| {
            output.files.write(settings, output.pending.take(spill)?)
        })?;
        self.chunks.retain(|chunk| chunk.strong_count() > 0);
        if self.chunks.iter().filter_map(Weak::upgrade).map(|chunk| chunk.bytes).sum::<usize>()
            > self.budget
        {
            runtime::map(self.outputs.iter_mut().collect(), |output| output.pending.spill(spill))?;
        }
        Ok(())
    }

    /// Closes and syncs every file, and returns the files. If the writer is dropped before this
    /// succeeds, it deletes them.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.group_incoming()?;
        let (settings, spill) = (&self.settings, &self.spill);
        let outputs: Vec<_> =
            self.outputs.drain(..).map(|output| std::sync::Mutex::new(Some(output))).collect();
        // Uploads wait on many threads at once, but only as many as there are cores may encode.
        let files = runtime::map_io(settings.new_files.is_remote(), &outputs, |output| {
            let Some(Output { mut pending, mut files }) = runtime::lock(output).take() else {
                return Ok(Vec::new());
            };
            runtime::compute(|| files.write(settings, pending.take(spill)?))?;
            files.finish(settings)
        })?;
        settings.new_files.keep()?;
        let files: Vec<DataFile> = files.into_iter().flatten().collect();
        log::debug!(
            "wrote {} rows to {} in {:.1} ms: {} data files ({} bytes) in {} partitions",
            self.rows_seen,
            settings.table.location,
            self.started.elapsed().as_secs_f64() * 1e3,
            files.len(),
            files.iter().map(|file| file.size).sum::<i64>(),
            outputs.len(),
        );
        Ok(files)
    }
}
