//! Turns a table's `write.parquet.*` properties into the settings of the Parquet writer.

use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::Content;
use crate::Result;
use crate::table::{Table, bad_property};

/// The sizes in bytes between which Parquet keeps a bloom filter.
const BLOOM_FILTER_BYTES: (usize, usize) = (32, 128 << 20);
/// Below this rate of false positives, even one value would not fit in the smallest filter.
const LOWEST_FPP: f64 = 1e-12;

/// The properties for one kind of file.
pub struct ParquetSettings<'a> {
    /// The table that has the properties.
    pub table: &'a Table,
    /// What the files hold.
    pub content: Content,
}

impl ParquetSettings<'_> {
    /// The property that decides a setting. Delete files follow data files unless they have their own.
    fn key(&self, name: &str) -> String {
        let own = format!("write.delete.parquet.{name}");
        let has_own = self.content != Content::Data && self.table.properties.contains_key(&own);
        if has_own { own } else { format!("write.parquet.{name}") }
    }

    fn size(&self, name: &str, default: usize) -> Result<usize> {
        self.table.size_property(&self.key(name), default)
    }

    /// The size in bytes that a row group should have.
    pub fn group_bytes(&self) -> Result<usize> {
        self.size("row-group-size-bytes", 128 << 20)
    }

    /// The codec and its level.
    pub fn compression(&self) -> Result<Compression> {
        let (table, codec_key) = (self.table, self.key("compression-codec"));
        let codec = |key| table.property(key, String::from("zstd"));
        let name = codec(&codec_key)?;
        // The level of the data files' codec means nothing to another codec.
        let level_key = match name == codec("write.parquet.compression-codec")? {
            true => self.key("compression-level"),
            false => "write.delete.parquet.compression-level".into(),
        };
        let level = |default: u32| table.property(&level_key, default);
        let bad_level = |_| {
            bad_property(&level_key, table.properties.get(&level_key).map_or("", String::as_str))
        };
        Ok(match name.as_str() {
            "zstd" => Compression::ZSTD(
                ZstdLevel::try_new(table.property(&level_key, 1)?).map_err(bad_level)?,
            ),
            "gzip" => Compression::GZIP(GzipLevel::try_new(level(6)?).map_err(bad_level)?),
            "brotli" => Compression::BROTLI(BrotliLevel::try_new(level(1)?).map_err(bad_level)?),
            "snappy" => Compression::SNAPPY,
            "lz4" | "lz4_raw" => Compression::LZ4_RAW,
            "uncompressed" | "none" => Compression::UNCOMPRESSED,
            _ => return Err(bad_property(&codec_key, &name)),
        })
    }

    /// The sizes of pages, and the settings of each of these columns.
    pub fn builder<'p>(
        &self,
        columns: impl Iterator<Item = &'p ColumnPath>,
    ) -> Result<WriterPropertiesBuilder> {
        let page_rows = self.size("page-row-limit", 20_000)?;
        let builder = WriterProperties::builder()
            .set_data_page_size_limit(self.size("page-size-bytes", 1 << 20)?)
            .set_dictionary_page_size_limit(self.size("dict-size-bytes", 2 << 20)?)
            .set_statistics_truncate_length(Some(4096))
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(1024));
        // The columns of a position delete file are not the table's, even if their names are.
        let mut columns = columns.filter(|_| self.content == Content::Data);
        columns.try_fold(builder, |builder, path| self.with_column(builder, path))
    }

    fn with_column(
        &self,
        mut builder: WriterPropertiesBuilder,
        path: &ColumnPath,
    ) -> Result<WriterPropertiesBuilder> {
        let (table, names) = (self.table, [iceberg_name(path), path.string()]);
        let key = |setting: &str| {
            let [own, stored] =
                names.each_ref().map(|name| format!("write.parquet.{setting}.column.{name}"));
            if table.properties.contains_key(&own) { own } else { stored }
        };
        if !table.property(&key("stats-enabled"), true)? {
            builder = builder.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
        }
        if !table.property(&key("dict-encoding-enabled"), true)? {
            builder = builder.set_column_dictionary_enabled(path.clone(), false);
        }
        if !table.property(&key("bloom-filter-enabled"), false)? {
            return Ok(builder);
        }
        let fpp: f64 = table.property(&key("bloom-filter-fpp"), 0.01)?;
        if !(fpp > 0.0 && fpp < 1.0) {
            return Err(bad_property(&key("bloom-filter-fpp"), &fpp.to_string()));
        }
        let fpp = fpp.max(LOWEST_FPP);
        let room = values_that_fit(self.size("bloom-filter-max-bytes", 1 << 20)?, fpp);
        let ndv = table.size_property(&key("bloom-filter-ndv"), room)?.min(room);
        Ok(builder
            .set_column_bloom_filter_fpp(path.clone(), fpp)
            .set_column_bloom_filter_max_ndv(path.clone(), ndv as u64))
    }
}

/// A column's name in the table, which lacks the groups that Parquet adds in lists and maps.
fn iceberg_name(path: &ColumnPath) -> String {
    let name = path.string().replace(".list.element", ".element");
    name.replace(".key_value.key", ".key").replace(".key_value.value", ".value")
}

/// How many distinct values a bloom filter of at most `bytes` can hold at a rate of false positives.
/// The library takes no size, but derives a power of two from these two numbers.
fn values_that_fit(bytes: usize, fpp: f64) -> usize {
    let bytes = 1_usize << bytes.clamp(BLOOM_FILTER_BYTES.0, BLOOM_FILTER_BYTES.1).ilog2();
    (bytes as f64 * -(1.0 - fpp.powf(0.125)).ln()).max(1.0) as usize
}
