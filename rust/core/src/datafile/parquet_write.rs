//! Writes one Parquet file, a row group at a time, with its columns encoded in parallel.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData};
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, TypePtr};

use super::checksums::{self, ChunkSums, Part};
use super::encoded_chunk::{EncodedChunk, EncodedPages, GroupPages};
use super::parquet_schema::{descriptor, leaf_ids, stored_fields};
use super::repeats::repeats_often;
use super::{Content, DataFile, Format, Layout, MetricsPlan, ParquetSettings, floats};
use crate::storage::{Sink, Storage};
use crate::transform::Partition;
use crate::types::{Field, arrow};
use crate::{Error, Result, runtime};

const BUFFER_BYTES: usize = 1 << 20;
/// A row group with fewer rows is encoded on one thread, which is faster than sharing it out.
const PARALLEL_ROWS: usize = 8192;

/// The encoder of one column chunk, and the pages that it has finished.
type Encoder = (ArrowColumnWriter, EncodedPages);

/// The schema and settings for writing Parquet files, prepared once for many files.
pub struct ParquetFormat {
    /// The schema that the batches to be written must have.
    pub schema: SchemaRef,
    stored: SchemaRef,
    /// For each top-level field, whether each of its leaves is stored.
    kept: Vec<Vec<bool>>,
    root: TypePtr,
    layout: Layout,
    properties: WriterPropertiesPtr,
    /// With zstd, the encoders write uncompressed pages, and [`EncodedPages`] compresses them.
    zstd: Option<ZstdLevel>,
    metrics: MetricsPlan,
    has_bloom_filters: bool,
}

impl ParquetFormat {
    /// Prepares to write `fields`.
    pub fn new(settings: &ParquetSettings, fields: &[Field], metrics: MetricsPlan) -> Result<Self> {
        let stored = stored_fields(fields);
        let (descriptor, ids) = (descriptor(&stored)?, leaf_ids(&stored));
        let stored_ids: std::collections::HashSet<i32> = ids.into_iter().collect();
        let kept = |field| {
            leaf_ids(std::slice::from_ref(field)).iter().map(|id| stored_ids.contains(id)).collect()
        };
        let (codec, zstd) = match settings.compression()? {
            Compression::ZSTD(level) => (Compression::UNCOMPRESSED, Some(level)),
            other => (other, None),
        };
        let properties = settings
            .builder(descriptor.columns().iter().map(|column| column.path()))?
            .set_created_by(checksums::CREATED_BY.into())
            .set_compression(codec)
            .build();
        let mut paths = descriptor.columns().iter().map(|column| column.path());
        Ok(Self {
            schema: arrow::schema(fields),
            stored: arrow::schema(&stored),
            kept: fields.iter().map(kept).collect(),
            root: descriptor.root_schema_ptr(),
            layout: Layout::new(parquet_to_arrow_schema(&descriptor, None)?.fields(), None),
            has_bloom_filters: paths.any(|path| properties.bloom_filter_properties(path).is_some()),
            properties: Arc::new(properties),
            zstd,
            metrics,
        })
    }

    /// Whether any column gets a bloom filter.
    pub fn has_bloom_filters(&self) -> bool {
        self.has_bloom_filters
    }

    /// Creates the encoders for one row group. Columns whose values seldom repeat get no
    /// dictionary, since it would only cost time and space.
    ///
    /// A bloom filter starts with room for a distinct value in each row. The encoder then halves it
    /// for as long as the values that it really got allow.
    fn column_writers(&self, batches: &[RecordBatch], group: usize) -> Result<Vec<Encoder>> {
        let mut properties = WriterProperties::clone(&self.properties).into_builder();
        for (index, field) in self.schema.fields().iter().enumerate() {
            let parts: Vec<_> = batches.iter().map(|batch| batch.column(index)).collect();
            let path = ColumnPath::new(vec![field.name().clone()]);
            if let Some(filter) = self.properties.bloom_filter_properties(&path) {
                let rows = parts.iter().map(|part| part.len() as u64).sum();
                let values = filter.ndv().min(rows).max(1);
                properties = properties.set_column_bloom_filter_max_ndv(path.clone(), values);
            }
            if !field.data_type().is_nested() && !repeats_often(&parts) {
                properties = properties.set_column_dictionary_enabled(path, false);
            }
        }
        // The factory takes its properties from a file writer, so give it one that discards its
        // output.
        let file =
            SerializedFileWriter::new(io::sink(), self.root.clone(), properties.build().into())?;
        let pages: Vec<_> =
            file.schema_descr().columns().iter().map(|_| EncodedPages::new(self.zstd)).collect();
        let writers = ArrowRowGroupWriterFactory::try_new(&file, self.stored.clone())?
            .with_page_store_factory(Arc::new(GroupPages(pages.clone())))
            .create_column_writers(group)?;
        Ok(writers.into_iter().zip(pages).collect())
    }
}

/// Buffers the crate's small writes into larger ones for the [`Sink`].
struct Output {
    /// It is removed before the footer is written, so that the footer stays in the buffer to be
    /// edited.
    sink: Option<Box<dyn Sink>>,
    buffer: Vec<u8>,
}

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if let Some(sink) = &mut self.sink
            && self.buffer.len() + data.len() > BUFFER_BYTES
        {
            let full = std::mem::replace(&mut self.buffer, Vec::with_capacity(BUFFER_BYTES));
            sink.write(full.into()).map_err(io::Error::other)?;
        }
        self.buffer.extend_from_slice(data);
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes one Parquet file. If it is dropped unfinished, the caller must delete the file.
pub struct FileWriter {
    format: Arc<ParquetFormat>,
    path: String,
    writer: SerializedFileWriter<Output>,
    /// For each column chunk so far: its checksums, and any statistics that [`floats`] replaced.
    sums: Vec<ChunkSums>,
    measured: Vec<Option<Statistics>>,
    slice_sums: Vec<u8>,
}

impl FileWriter {
    /// Starts a file at `path`, replacing any that is there.
    pub fn create(storage: &Storage, format: &Arc<ParquetFormat>, path: String) -> Result<Self> {
        let output = Output { sink: Some(storage.file(&path)?.create()?), buffer: Vec::new() };
        let writer =
            SerializedFileWriter::new(output, format.root.clone(), format.properties.clone())?;
        let (sums, measured, slice_sums) = Default::default();
        Ok(Self { format: format.clone(), path, writer, sums, measured, slice_sums })
    }

    /// The size of the file so far, including bytes that are still buffered.
    pub fn bytes_written(&self) -> usize {
        self.writer.bytes_written()
    }

    /// Writes the batches as one row group.
    pub fn write_group(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut writers = self
            .format
            .column_writers(batches, self.writer.flushed_row_groups().len())?
            .into_iter();
        let ParquetFormat { schema, kept, .. } = &*self.format;
        let share = |(index, kept): (usize, &Vec<bool>)| {
            (index, writers.by_ref().take(kept.iter().filter(|kept| **kept).count()).collect())
        };
        let mut shares: Vec<(usize, Vec<Encoder>)> = kept.iter().enumerate().map(share).collect();
        let is_parallel = batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= PARALLEL_ROWS;
        if let Some(first) = batches.first().filter(|_| is_parallel) {
            // Start with the largest column, so that no core is left to finish it alone.
            shares.sort_by_cached_key(|(index, _)| Reverse(arrow::size_of(first.column(*index))));
        }
        let encode = |(index, mut writers): (usize, Vec<Encoder>)| {
            for batch in batches {
                runtime::poll()?;
                let leaves = compute_leaves(schema.field(index), batch.column(index))?;
                let leaves = leaves.iter().zip(&kept[index]).filter(|(_, kept)| **kept);
                leaves
                    .zip(&mut writers)
                    .try_for_each(|((leaf, _), (writer, _))| writer.write(leaf))?;
            }
            let close = |(writer, pages): Encoder| EncodedChunk::close(writer, &pages);
            Ok((index, writers.into_iter().map(close).collect::<Result<Vec<_>>>()?))
        };
        let mut chunks = match is_parallel {
            true => runtime::map(shares, encode)?,
            false => shares.into_iter().map(encode).collect::<Result<_>>()?,
        };
        chunks.sort_by_key(|(index, _)| *index);
        let mut group = self.writer.next_row_group()?;
        for mut chunk in chunks.into_iter().flat_map(|(_, chunks)| chunks) {
            self.sums.push(chunk.sums);
            self.slice_sums.append(&mut chunk.slice_sums);
            self.measured.push(chunk.measured.take());
            chunk.append_to(&mut group)?;
        }
        group.close()?;
        Ok(())
    }

    /// Closes the file and returns its description. A local file is durable after
    /// [`Storage::sync`].
    pub fn finish(
        mut self,
        content: Content,
        spec_id: i32,
        partition: Partition,
    ) -> Result<DataFile> {
        let (footer, size) = self.write_tail()?;
        // A manifest can have both bounds and a NaN count, so it gets the original statistics.
        let mut footer = footer.into_builder();
        let mut groups = footer.take_row_groups();
        let chunks = groups.iter_mut().flat_map(|group| group.columns_mut());
        for (chunk, measured) in chunks.zip(self.measured) {
            if let Some(measured) = measured {
                *chunk = chunk.clone().into_builder().set_statistics(measured).build()?;
            }
        }
        let footer = footer.set_row_groups(groups).build();
        Ok(DataFile {
            content,
            path: self.path,
            format: Format::Parquet,
            spec_id,
            partition,
            record_count: footer.file_metadata().num_rows(),
            size,
            first_row_id: None,
            details: self.format.metrics.details(&footer, &self.format.layout),
            manifest: None,
        })
    }

    /// Writes the page indexes, the checksums and the footer. Returns the footer and the file's
    /// size.
    fn write_tail(&mut self) -> Result<(ParquetMetaData, i64)> {
        let sink = self.writer.inner_mut().sink.take();
        let mut sink = sink.ok_or_else(|| Error::internal("a file was closed twice"))?;
        let metadata = self.writer.finish()?;
        let mut tail = std::mem::take(&mut self.writer.inner_mut().buffer);
        let start = self.writer.bytes_written() - tail.len();
        let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        for (chunk, sums) in chunks.zip(&mut self.sums) {
            for part in [Part::ColumnIndex, Part::OffsetIndex] {
                if let Some(range) = part.range(chunk) {
                    sums.set(part, &tail[range.start as usize - start..range.end as usize - start]);
                }
            }
        }
        let end = tail.len() - FOOTER_SIZE;
        let footer = end - FooterTail::try_from(&tail[end..])?.metadata_length()..end;
        let columns = self.writer.schema_descr().num_columns();
        floats::declare_type_defined_order(&mut tail[footer.clone()], columns)?;
        let block = checksums::block(&self.slice_sums, &self.sums, &tail[footer.clone()]);
        tail.splice(footer.start..footer.start, block);
        let size = start + tail.len();
        sink.write(tail.into())?;
        sink.finish()?;
        Ok((metadata, size as i64))
    }
}
