//! The writer, which routes rows to their partitions and keeps memory within a budget.

use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use ahash::HashMap;
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::SchemaRef;

use super::clustering::Clustering;
use super::partition_files::{PartitionFiles, Settings};
use super::pending::{self, Chunk, Pending, Spill};
use super::sort::Sorter;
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
    /// The rows that [`Writer::write_ahead`] found buffered. They are written after all others.
    last: Pending,
    files: PartitionFiles,
}

impl Output {
    /// Encodes all buffered rows, and closes the file.
    fn complete(&mut self, settings: &Settings, spill: &Spill) -> Result<()> {
        runtime::compute(|| {
            let mut rows = self.pending.take(spill)?;
            rows.extend(self.last.take(spill)?);
            self.files.write(settings, rows)
        })?;
        self.files.close(settings)
    }
}

/// Turns batches into data files in the table's default partition spec and sort order.
pub struct Writer {
    settings: Settings,
    splitter: Splitter,
    within: Option<Filter>,
    lineage_limits: Option<[i64; 2]>,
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
    /// While the input comes one partition at a time: the indices of those that have rows in it
    /// and are not complete, in the order of their arrival.
    in_turn: Option<Vec<usize>>,
    spill: Spill,
    started: Instant,
}

impl Writer {
    /// Creates a writer. With `lineage`, batches end with the two row-lineage columns. With
    /// `within`, writing a row that does not pass that filter is an error.
    pub fn new(table: Arc<Table>, lineage: bool, within: Option<Filter>) -> Result<Self> {
        Self::with_settings(Settings::new(table, lineage, None)?, within)
    }

    /// Creates a writer of clustered files, which must get its rows from `write_clustered`.
    pub fn clustered(table: Arc<Table>, lineage: bool, clustering: &Clustering) -> Result<Self> {
        Self::with_settings(Settings::new(table, lineage, Some(clustering))?, None)
    }

    fn with_settings(settings: Settings, within: Option<Filter>) -> Result<Self> {
        let budget = buffer_bytes(&settings.table)?;
        Ok(Self {
            splitter: Splitter::new(&settings.table)?,
            settings,
            within: within.filter(|filter| !filter.is_true()),
            lineage_limits: None,
            budget,
            rows_seen: 0,
            incoming: vec![Vec::new()],
            incoming_bytes: 0,
            outputs: Vec::new(),
            places: HashMap::default(),
            chunks: Vec::new(),
            in_turn: None,
            spill: Spill::default(),
            started: Instant::now(),
        })
    }

    /// Writes null for each row id and each sequence number from its limit up, so that the commit
    /// assigns them anew. The writer must have been created with `lineage`.
    pub fn with_lineage_below(self, limits: Option<[i64; 2]>) -> Self {
        Self { lineage_limits: limits, ..self }
    }

    /// The schema that batches must have.
    pub fn schema(&self) -> &SchemaRef {
        &self.settings.format.schema
    }

    /// Adds a batch. If the table has a sort order, each file is sorted by itself.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, mut columns) = (batch.num_rows(), batch.columns().to_vec());
        for (column, limit) in
            columns.iter_mut().rev().zip(self.lineage_limits.iter().flatten().rev())
        {
            let values = column.as_primitive::<Int64Type>();
            *column = Arc::new(values.unary_opt::<_, Int64Type>(|n| (n < *limit).then_some(n)));
        }
        let batch = arrow::batch(self.schema().clone(), columns, rows).map_err(|why| {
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
            Some(sorter) => self.write_sorted_by(&sorter, batches),
            None => batches.try_for_each(|batch| self.write(&batch?)),
        }
    }

    /// Sorts batches as a whole and writes them, without any columns that follow the writer's own.
    pub(super) fn write_sorted_by(
        &mut self,
        sorter: &Sorter,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let own = Vec::from_iter(0..self.schema().fields().len());
        sorter.sort(batches, self.budget / 4, &mut |batch| self.write(&batch.project(&own)?))
    }

    /// Writes batches ahead of the rows that are still buffered. Nothing may be written afterwards.
    ///
    /// If the batches come one partition at a time, pass `by_partition`. Each partition is then
    /// encoded as soon as the next begins, so that its rows need not be held or spilled.
    pub fn write_ahead(
        &mut self,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
        by_partition: bool,
    ) -> Result<()> {
        self.group_incoming()?;
        (self.incoming, self.incoming_bytes) = (vec![Vec::new()], 0);
        for output in &mut self.outputs {
            output.last = std::mem::take(&mut output.pending);
        }
        self.in_turn = by_partition.then(Vec::new);
        batches.try_for_each(|batch| self.write(&batch?))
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
            "row {row} ({shown}) does not match the overwrite filter {filter:.200}. To put other \
             rows in place of those that match, call delete and then append in one transaction"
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
                        last: Pending::default(),
                        files: PartitionFiles::new(partition.clone()),
                    });
                    self.outputs.len() - 1
                });
                self.outputs[place].pending.push(&chunk, rows);
                self.in_turn.iter_mut().for_each(|places| places.push(place));
            }
        }
        Ok(())
    }

    /// Encodes the partitions that have enough rows, and spills the others if they exceed the
    /// budget.
    fn flush_or_spill(&mut self) -> Result<()> {
        if let Some(places) = &mut self.in_turn {
            places.dedup();
            let ended: Vec<usize> = places.drain(..places.len().saturating_sub(1)).collect();
            self.complete(&ended)?;
        }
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
            runtime::map(self.outputs.iter_mut().collect(), |output| {
                output.pending.spill(spill).and_then(|()| output.last.spill(spill))
            })?;
        }
        Ok(())
    }

    /// Completes the outputs at these indices.
    fn complete(&mut self, places: &[usize]) -> Result<()> {
        let (settings, spill) = (&self.settings, &self.spill);
        let mut all: Vec<_> = self.outputs.iter_mut().map(Some).collect();
        let chosen: Vec<_> =
            places.iter().filter_map(|at| all[*at].take()).map(Mutex::new).collect();
        // Uploads wait on many threads at once, but only as many as there are cores may encode.
        runtime::map_io(settings.new_files.is_remote(), &chosen, |output| {
            runtime::lock(output).complete(settings, spill)
        })?;
        Ok(())
    }

    /// Closes and syncs every file, and returns the files. If the writer is dropped before this
    /// succeeds, it deletes them.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.group_incoming()?;
        let partitions = self.outputs.len();
        self.complete(&Vec::from_iter(0..partitions))?;
        self.settings.new_files.keep()?;
        let files: Vec<DataFile> = self.outputs.drain(..).flat_map(|o| o.files.closed).collect();
        log::debug!(
            "wrote {} rows to {} in {:.1} ms: {} data files ({} bytes) in {} partitions",
            self.rows_seen,
            self.settings.table.location,
            self.started.elapsed().as_secs_f64() * 1e3,
            files.len(),
            files.iter().map(|file| file.size).sum::<i64>(),
            partitions,
        );
        Ok(files)
    }
}
