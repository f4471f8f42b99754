//! Writes one Parquet file, a row group at a time, with its columns encoded in parallel.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, TypePtr};

use super::parquet_schema::{descriptor, leaf_ids, stored_fields};
use super::repeats::repeats_often;
use super::{Layout, MetricsPlan};
use crate::manifest::{Content, DataFile, Format};
use crate::storage::{Sink, Storage};
use crate::table::{Table, bad_property};
use crate::transform::Partition;
use crate::types::{Field, arrow};
use crate::{Error, Result, runtime};

const BUFFER_BYTES: usize = 1 << 20;
/// A row group smaller than this is encoded faster than threads can share it out.
const PARALLEL_ROWS: usize = 8192;

/// All that files with the same fields have in common.
pub struct ParquetFormat {
    pub schema: SchemaRef,
    stored: SchemaRef,
    /// For each top-level field, whether each of its leaves is stored.
    kept: Vec<Vec<bool>>,
    root: TypePtr,
    layout: Layout,
    properties: WriterPropertiesPtr,
    metrics: MetricsPlan,
}

impl ParquetFormat {
    pub fn new(table: &Table, fields: &[Field], metrics: MetricsPlan) -> Result<Self> {
        let stored = stored_fields(fields);
        let (descriptor, ids) = (descriptor(&stored)?, leaf_ids(&stored));
        let stored_ids: std::collections::HashSet<i32> = ids.into_iter().collect();
        let kept = |field| {
            leaf_ids(std::slice::from_ref(field)).iter().map(|id| stored_ids.contains(id)).collect()
        };
        let mut properties = WriterProperties::builder()
            .set_created_by(concat!("floeberg version ", env!("CARGO_PKG_VERSION")).into())
            .set_compression(compression(table)?)
            .set_data_page_size_limit(
                table.size_property("write.parquet.page-size-bytes", 1 << 20)?,
            )
            .set_dictionary_page_size_limit(
                table.size_property("write.parquet.dict-size-bytes", 2 << 20)?,
            )
            .set_statistics_truncate_length(Some(4096));
        let page_rows = table.size_property("write.parquet.page-row-limit", 20_000)?;
        properties = properties
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(1024));
        for column in descriptor.columns() {
            let path: &ColumnPath = column.path();
            if table.property(
                &format!("write.parquet.bloom-filter-enabled.column.{}", path.string()),
                false,
            )? {
                properties = properties.set_column_bloom_filter_enabled(path.clone(), true);
            }
        }
        Ok(Self {
            schema: arrow::schema(fields),
            stored: arrow::schema(&stored),
            kept: fields.iter().map(kept).collect(),
            root: descriptor.root_schema_ptr(),
            layout: Layout::new(parquet_to_arrow_schema(&descriptor, None)?.fields(), None),
            properties: Arc::new(properties.build()),
            metrics,
        })
    }

    /// Writers for one row group. A dictionary of values that seldom repeat only costs time and room.
    fn column_writers(
        &self,
        batches: &[RecordBatch],
        group: usize,
    ) -> Result<Vec<ArrowColumnWriter>> {
        let mut properties = WriterProperties::clone(&self.properties).into_builder();
        for (place, field) in self.schema.fields().iter().enumerate() {
            let parts: Vec<_> = batches.iter().map(|batch| batch.column(place)).collect();
            if !field.data_type().is_nested() && !repeats_often(&parts) {
                let path = ColumnPath::new(vec![field.name().clone()]);
                properties = properties.set_column_dictionary_enabled(path, false);
            }
        }
        // The factory takes its properties from a file's writer, so it is given one that leads nowhere.
        let file =
            SerializedFileWriter::new(io::sink(), self.root.clone(), properties.build().into())?;
        Ok(ArrowRowGroupWriterFactory::try_new(&file, self.stored.clone())?
            .create_column_writers(group)?)
    }
}

fn compression(table: &Table) -> Result<Compression> {
    const CODEC: &str = "write.parquet.compression-codec";
    const LEVEL: &str = "write.parquet.compression-level";
    let name: String = table.property(CODEC, "zstd".into())?;
    let bad_level = |_| bad_property(LEVEL, table.properties.get(LEVEL).map_or("", String::as_str));
    Ok(match name.as_str() {
        "zstd" => {
            Compression::ZSTD(ZstdLevel::try_new(table.property(LEVEL, 1)?).map_err(bad_level)?)
        }
        "gzip" => {
            Compression::GZIP(GzipLevel::try_new(table.property(LEVEL, 6)?).map_err(bad_level)?)
        }
        "brotli" => {
            Compression::BROTLI(BrotliLevel::try_new(table.property(LEVEL, 1)?).map_err(bad_level)?)
        }
        "snappy" => Compression::SNAPPY,
        "lz4" | "lz4_raw" => Compression::LZ4_RAW,
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        _ => return Err(bad_property(CODEC, &name)),
    })
}

struct Output {
    sink: Option<Box<dyn Sink>>,
    buffer: Vec<u8>,
}

impl Output {
    fn drain(&mut self) -> Result<()> {
        match &mut self.sink {
            Some(sink) if !self.buffer.is_empty() => {
                sink.write(std::mem::take(&mut self.buffer).into())
            }
            _ => Ok(()),
        }
    }
}

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(data);
        if self.buffer.len() >= BUFFER_BYTES {
            self.drain().map_err(io::Error::other)?;
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct FileWriter {
    format: Arc<ParquetFormat>,
    path: String,
    writer: SerializedFileWriter<Output>,
}

impl FileWriter {
    pub fn create(storage: &Storage, format: &Arc<ParquetFormat>, path: String) -> Result<Self> {
        let output = Output { sink: Some(storage.file(&path)?.create()?), buffer: Vec::new() };
        let writer =
            SerializedFileWriter::new(output, format.root.clone(), format.properties.clone())?;
        Ok(Self { format: format.clone(), path, writer })
    }

    pub fn bytes_written(&self) -> usize {
        self.writer.bytes_written()
    }

    pub fn write_group(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut writers = self
            .format
            .column_writers(batches, self.writer.flushed_row_groups().len())?
            .into_iter();
        let ParquetFormat { schema, kept, .. } = &*self.format;
        let share = |(place, kept): (usize, &Vec<bool>)| {
            (place, writers.by_ref().take(kept.iter().filter(|kept| **kept).count()).collect())
        };
        let shares: Vec<(usize, Vec<ArrowColumnWriter>)> =
            kept.iter().enumerate().map(share).collect();
        let encode = |(place, mut writers): (usize, Vec<ArrowColumnWriter>)| {
            for batch in batches {
                runtime::poll()?;
                let leaves = compute_leaves(schema.field(place), batch.column(place))?;
                let leaves = leaves.iter().zip(&kept[place]).filter(|(_, kept)| **kept);
                leaves.zip(&mut writers).try_for_each(|((leaf, _), writer)| writer.write(leaf))?;
            }
            writers.into_iter().map(|writer| Ok(writer.close()?)).collect::<Result<Vec<_>>>()
        };
        let chunks = match batches.iter().map(RecordBatch::num_rows).sum::<usize>() < PARALLEL_ROWS
        {
            true => shares.into_iter().map(encode).collect(),
            false => runtime::map(shares, encode),
        };
        let mut group = self.writer.next_row_group()?;
        chunks?
            .into_iter()
            .flatten()
            .try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        Ok(())
    }

    /// Closes the file. It is durable after [`Storage::sync`].
    pub fn finish(
        mut self,
        content: Content,
        spec_id: i32,
        partition: Partition,
    ) -> Result<DataFile> {
        let footer = self.writer.finish()?;
        let size = self.writer.bytes_written() as i64;
        let output = self.writer.inner_mut();
        output.drain()?;
        output.sink.take().ok_or_else(|| Error::library("the file is closed"))?.finish()?;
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
}
