//! Reads a Parquet file's footer, then whole column chunks of the row groups that are wanted.

use std::ops::Range;
use std::sync::Arc;

use ahash::HashSet;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{FooterTail, ParquetMetaData};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::bloom::BloomFilter;
use super::checksums::{self, Checksums, Part};
use super::fetched::Fetched;
use super::parquet_batches::Batches;
use super::plain::Encoding;
use super::statistics::{Chunk, has_known_order, page_facts};
use super::{Layout, NameMapping, Projection, floats, footer};
use crate::filter::{Facts, Filter, Leaf, Stats, Tree, Verdict};
use crate::runtime::guard_decoder;
use crate::storage::{File, Skipping};
use crate::types::{Column, RESERVED_IDS, arrow};
use crate::{Error, ErrorKind, Result};

/// The result of evaluating a filter on the statistics of one group.
pub struct Pruned {
    /// The part of the filter that the statistics could not decide.
    pub residual: Filter,
    /// The rows that may match, or `None` if any may.
    pub rows: Option<BooleanBuffer>,
}

/// An open Parquet file, whose footer has been read and checked.
pub struct ParquetFile {
    file: File,
    /// The true size in bytes, which may differ from the size that was expected.
    pub size: u64,
    /// The end of the file, which was read with the footer. For a small file, this is all of it.
    pub(super) tail: Fetched,
    metadata: ArrowReaderMetadata,
    checksums: Option<Checksums>,
    /// The field that each of its columns stores.
    pub layout: Layout,
}

impl ParquetFile {
    /// Reads the footer, and the whole file if `size_hint` says that it is small.
    pub fn open(file: File, size_hint: u64, mapping: Option<&NameMapping>) -> Result<Self> {
        // Of a larger file, `guess` bytes are read in the hope that they hold the whole footer.
        let (small, guess) =
            if file.is_remote() { (2 << 20, 64 << 10) } else { (512 << 10, 16 << 10) };
        let length = if size_hint <= small { size_hint.max(guess) } else { guess };
        let (tail, size) = file.read_tail(length, size_hint)?;
        let end = tail.last_chunk().and_then(|end| FooterTail::try_new(end).ok());
        let end = end.ok_or_else(|| Error::corrupt("it does not end as a Parquet file does"))?;
        if end.is_encrypted_footer() {
            return Err(Error::unsupported("encrypted Parquet files are not supported"));
        }
        let start = (size - 8).checked_sub(end.metadata_length() as u64);
        let start = start.ok_or_else(|| Error::corrupt("its footer is longer than the file"))?;
        let (tail, mut ends) = (Fetched::new(size - tail.len() as u64, tail), Fetched::default());
        // The checksums precede the footer and are much shorter, so a margin lets one request get
        // both.
        let margin = checksums::TRAILER + (size - start) / 4;
        let mut read = |range: Range<u64>| {
            if let Some(bytes) = tail.get(&range).or_else(|| ends.get(&range)) {
                return Ok(bytes);
            }
            ends.fill_one(&file, range.start.saturating_sub(margin)..range.end)?;
            ends.get(&range).ok_or_else(|| Error::corrupt("it is shorter than its footer says"))
        };
        let footer = read(start..size - 8)?;
        let checksums = Checksums::open(&footer, start, read)?;
        let footer = guard_decoder(|| footer::decode(&footer))?;
        if checksums.is_none() && checksums::are_announced(&footer) {
            return Err(Error::corrupt("the checksums before its footer are missing"));
        }
        let checksums = checksums.map(|sums| sums.with_slices_of(&footer));
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = guard_decoder(|| ArrowReaderMetadata::try_new(Arc::new(footer), options))?;
        let layout = Layout::new(metadata.schema().fields(), mapping);
        Ok(Self { file, size, tail, metadata, checksums, layout })
    }

    /// Makes INT96 columns read as microseconds, because as nanoseconds they overflow outside the
    /// years 1677 to 2262. `nanos` returns the columns that must stay in nanoseconds.
    pub(super) fn widen_int96(&mut self, nanos: impl FnOnce(&Layout) -> Vec<usize>) -> Result<()> {
        let columns = self.metadata.parquet_schema().columns();
        let mut coarse: Vec<bool> =
            columns.iter().map(|c| c.physical_type() == Physical::INT96).collect();
        if coarse.contains(&true) {
            nanos(&self.layout).into_iter().for_each(|leaf| coarse[leaf] = false);
            let mut coarse = coarse.into_iter();
            let mut in_micros = |stored: &DataType| match coarse.next() {
                Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
                _ => stored.clone(),
            };
            let fields = self.metadata.schema().fields().iter();
            let fields = fields.map(|field| arrow::with_leaves(field, &mut in_micros));
            let options = ArrowReaderOptions::new()
                .with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
            self.metadata =
                ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)?;
        }
        Ok(())
    }

    /// Returns the decoded footer, without its key-value metadata.
    pub fn footer(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// The file's columns in their Arrow form.
    pub fn schema(&self) -> &Arc<Schema> {
        self.metadata.schema()
    }

    /// Whether it declares a column order that many readers refuse. See [`floats`].
    pub fn is_outdated(&self) -> bool {
        floats::has_total_order(self.footer())
    }

    /// Brings these parts of a row group's columns into memory, and checks them against their sums.
    fn fetch(&self, fetched: &mut Fetched, group: usize, parts: &[(usize, Part)]) -> Result<()> {
        let chunks = self.footer().row_group(group).columns();
        let located = parts
            .iter()
            .filter_map(|&(leaf, part)| part.range(&chunks[leaf]).map(|range| (leaf, part, range)));
        let ranges: Vec<_> = located.clone().map(|(.., range)| range).collect();
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::corrupt("its footer points past the end of the file"));
        }
        fetched.fill(&self.file, ranges)?;
        let Some(checksums) = &self.checksums else { return Ok(()) };
        for (leaf, part, range) in located {
            let stored = fetched.get(&range).unwrap_or_default();
            checksums.check(group * chunks.len() + leaf, &chunks[leaf], part, &stored)?;
        }
        Ok(())
    }

    /// Checks every byte of a row group against floeberg's checksums, if the file has them.
    pub(super) fn check_sums(&self, group: usize, fetched: &mut Fetched) -> Result<()> {
        let Some(checksums) = &self.checksums else { return Ok(()) };
        let chunks = self.footer().row_group(group).columns();
        let parts = (0..chunks.len()).flat_map(|leaf| Part::ALL.map(|part| (leaf, part)));
        self.fetch(fetched, group, &parts.collect::<Vec<_>>())?;
        for (leaf, chunk) in chunks.iter().enumerate() {
            checksums.check_slices(&self.file, group * chunks.len() + leaf, chunk, fetched)?;
            let stored = Part::PageHeaders.range(chunk).and_then(|range| fetched.get(&range));
            checksums::check_pages(chunk, &stored.unwrap_or_default())?;
        }
        if group == 0 {
            fetched.fill_one(&self.file, 0..4)?;
            if fetched.get(&(0..4)).is_none_or(|magic| magic != b"PAR1"[..]) {
                return Err(Error::corrupt("it does not start as a Parquet file does"));
            }
        }
        Ok(())
    }

    /// Returns the Parquet column whose statistics describe this column's rows. Row lineage columns
    /// have none, because their stored nulls stand for inherited values.
    fn leaf_of(&self, column: &Column) -> Option<usize> {
        let leaf = self.layout.leaf(column.id).filter(|_| column.id < RESERVED_IDS)?;
        (self.metadata.parquet_schema().column(leaf).max_rep_level() == 0).then_some(leaf)
    }

    /// Evaluates a filter on the statistics of a row group, then on its bloom filters, and then on
    /// the statistics of its pages.
    pub(super) fn prune(
        &self,
        group: usize,
        filter: &Filter,
        fetched: &mut Fetched,
    ) -> Result<Pruned> {
        let mut counts = Skipping { row_groups: 1, ..Skipping::default() };
        let mut residual = self.prune_by_statistics(group, filter);
        if residual.is_false() {
            counts.row_groups_skipped_by_statistics = 1;
        } else {
            for column in residual.columns() {
                residual = self.prune_by_bloom_filter(group, &column, residual, fetched)?;
            }
            counts.row_groups_skipped_by_bloom_filter = residual.is_false().into();
        }
        let rows = self.prune_pages(group, &residual, fetched, &mut counts)?;
        self.file.count_skipping(counts);
        Ok(Pruned { residual, rows })
    }

    /// What the statistics of a row group say about a column.
    fn facts(&self, group: usize, column: &Column) -> Facts<'_> {
        let chunk = |stored| Chunk::new(self.footer(), group, stored, &column.ty);
        self.leaf_of(column).map_or(Facts::UNKNOWN, |stored| chunk(stored).facts(&column.ty))
    }

    /// Returns the part of the filter that the statistics of a row group do not decide.
    fn prune_by_statistics(&self, group: usize, filter: &Filter) -> Filter {
        filter.replace(&mut |leaf| {
            let stats = Stats::of(leaf.column.ty.kind(), [self.facts(group, &leaf.column)]);
            Tree::decided(stats.judge(leaf, 0..1)[0], || leaf.clone())
        })
    }

    /// The bloom filter of a column in a row group, if it has one that can be used.
    fn bloom_filter(&self, group: usize, column: &Column) -> Option<BloomFilter<'_>> {
        let (chunks, stored) = (self.footer().row_group(group).columns(), self.leaf_of(column)?);
        let chunk = Some(&chunks[stored]).filter(|chunk| chunk.bloom_filter_offset().is_some())?;
        Some(BloomFilter {
            file: &self.file,
            file_size: self.size,
            chunk,
            checksums: self.checksums.as_ref().map(|sums| (sums, group * chunks.len() + stored)),
            encoding: Encoding::of(chunk.column_descr(), &column.ty)?,
        })
    }

    /// Takes out of the filter those lookups in a column whose values the row group does not hold.
    /// A damaged bloom filter rules nothing out.
    fn prune_by_bloom_filter(
        &self,
        group: usize,
        column: &Column,
        filter: Filter,
        fetched: &mut Fetched,
    ) -> Result<Filter> {
        let Some(bloom) = self.bloom_filter(group, column) else { return Ok(filter) };
        let mut lookups: Vec<&Leaf> = filter.leaves().into_iter().map(AsRef::as_ref).collect();
        lookups.retain(|leaf| leaf.column.id == column.id && leaf.is_lookup());
        if lookups.is_empty() {
            return Ok(filter);
        }
        let held = match bloom.may_hold(&lookups, self.facts(group, column), fetched) {
            Err(error) if error.is(ErrorKind::Corrupt) => {
                log::warn!("ignored a damaged bloom filter of the column {}", column.name());
                return Ok(filter);
            }
            held => held?,
        };
        let absent = lookups.into_iter().zip(held).filter(|(_, held)| !held);
        let absent: HashSet<_> = absent.map(|(leaf, _)| std::ptr::from_ref(leaf)).collect();
        Ok(filter.replace(&mut |leaf| match absent.contains(&Arc::as_ptr(leaf)) {
            true => self.prune_by_statistics(group, &leaf.without_members()),
            false => Tree::Leaf(leaf.clone()),
        }))
    }

    /// Returns the rows whose pages may match the filter, or `None` if no page is ruled out.
    fn prune_pages(
        &self,
        group: usize,
        filter: &Filter,
        fetched: &mut Fetched,
        counts: &mut Skipping,
    ) -> Result<Option<BooleanBuffer>> {
        let chunks = self.footer().row_group(group);
        let indexed = |column: Arc<Column>| {
            let leaf =
                self.leaf_of(&column).filter(|leaf| has_known_order(self.footer(), *leaf))?;
            let chunk = chunks.column(leaf);
            Some((leaf, column, chunk, [chunk.column_index_range()?, chunk.offset_index_range()?]))
        };
        let columns: Vec<_> = filter.columns().into_iter().filter_map(indexed).collect();
        let indexes = |leaf| [(leaf, Part::ColumnIndex), (leaf, Part::OffsetIndex)];
        let parts: Vec<_> = columns.iter().flat_map(|(leaf, ..)| indexes(*leaf)).collect();
        self.fetch(fetched, group, &parts)?;
        let (rows, mut pages) = (chunks.num_rows(), Vec::new());
        for (_, column, chunk, ranges) in columns {
            let [index, offsets] = ranges.map(|range| fetched.get(&range).unwrap_or_default());
            let index = guard_decoder(|| decode_column_index(&index, chunk.column_type()))?;
            let offsets = guard_decoder(|| decode_offset_index(&offsets))?;
            let starts: Vec<i64> =
                offsets.page_locations().iter().map(|page| page.first_row_index).collect();
            let sound =
                starts.first() == Some(&0) && starts.is_sorted() && starts.last() < Some(&rows);
            counts.pages += starts.len() as u64;
            if sound && starts.len() > 1 && starts.len() as u64 == index.num_pages() {
                let facts = (0..starts.len())
                    .map(|page| page_facts(&index, page, chunk.column_descr(), &column.ty));
                pages.push((column.id, Stats::of(column.ty.kind(), facts), starts));
            }
        }
        // Each column's pages start at different rows, so judge each stretch between any two
        // starts.
        let mut breaks: Vec<i64> = pages.iter().flat_map(|(.., starts)| starts).copied().collect();
        breaks.sort_unstable();
        breaks.dedup();
        let verdicts = filter.judge(breaks.len(), &mut |leaf| {
            let Some((_, stats, starts)) = pages.iter().find(|(id, ..)| *id == leaf.column.id)
            else {
                return Ok(vec![Verdict::Maybe; breaks.len()]);
            };
            let by_page = stats.judge(leaf, stats.all());
            Ok(breaks
                .iter()
                .map(|row| by_page[starts.partition_point(|start| start <= row) - 1])
                .collect())
        })?;
        if !verdicts.contains(&Verdict::Never) {
            return Ok(None);
        }
        for (.., starts) in &pages {
            let place = |row: &i64| breaks.partition_point(|start| start < row);
            let ends = starts[1..].iter().chain([&rows]);
            let stretches = starts.iter().zip(ends).map(|(a, b)| &verdicts[place(a)..place(b)]);
            let skipped = stretches.filter(|page| page.iter().all(|v| *v == Verdict::Never));
            counts.pages_skipped += skipped.count() as u64;
        }
        let mut kept = BooleanBufferBuilder::new(rows as usize);
        for (end, verdict) in breaks[1..].iter().chain([&rows]).zip(verdicts) {
            kept.append_n(*end as usize - kept.len(), verdict != Verdict::Never);
        }
        Ok(Some(kept.finish()))
    }

    /// Fetches the column chunks that a projection needs, and returns their batches.
    pub(super) fn read(
        &self,
        group: usize,
        projection: &Projection,
        rows: Option<&BooleanBuffer>,
        fetched: &mut Fetched,
    ) -> Result<Batches> {
        let mut leaves = projection.leaves.clone();
        leaves.sort_unstable();
        leaves.dedup();
        let parts: Vec<_> = leaves.iter().map(|leaf| (*leaf, Part::PageHeaders)).collect();
        self.fetch(fetched, group, &parts)?;
        Batches::new(&self.metadata, fetched, group, &leaves, &projection.compact, rows)
    }
}
