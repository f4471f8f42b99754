//! The columnar form of a manifest, which is what the cache holds.

use std::sync::Arc;

use arrow_array::{Array, StringArray};

use super::{Entry, ManifestFile, Status};
use crate::datafile::{Content, DataFile, Details, Format};
use crate::filter::{Facts, Stats};
use crate::transform::PartitionSpec;
use crate::types::{Datum, Type};

/// Stands for null in the columns of ids and sequence numbers.
pub(super) const ABSENT: i64 = i64::MIN;

/// Statistics of each entry, and of all of them together.
#[derive(Debug)]
pub struct Summarized {
    pub each: Stats,
    pub whole: Stats,
}

impl Summarized {
    pub fn new(each: Stats) -> Self {
        Self { whole: each.union(), each }
    }

    fn bytes(&self) -> usize {
        self.each.bytes() + self.whole.bytes()
    }
}

/// A column of numbers that are usually all the same, and then take no room.
#[derive(Debug, Default)]
pub(super) struct Repeated {
    first: i64,
    length: usize,
    all: Vec<i64>,
}

impl Repeated {
    #[inline(always)]
    pub fn push(&mut self, value: i64) {
        if self.length == 0 {
            self.first = value;
        } else if value != self.first || !self.all.is_empty() {
            self.all.resize(self.length, self.first);
            self.all.push(value);
        }
        self.length += 1;
    }

    #[inline]
    fn get(&self, row: usize) -> Option<i64> {
        Some(self.all.get(row).copied().unwrap_or(self.first)).filter(|value| *value != ABSENT)
    }
}

/// What the entries say, before anything is inherited from a manifest list.
#[derive(Debug)]
pub struct Entries {
    pub status: Vec<Status>,
    pub content: Vec<Content>,
    pub format: Vec<Format>,
    pub path: StringArray,
    pub record_count: Vec<i64>,
    pub size: Vec<i64>,
    /// One column of exact values for each field of the spec.
    pub partition: Vec<Summarized>,
    /// How many entries are not `Deleted`.
    pub live: usize,
    /// The sum of those entries' record counts.
    pub live_records: i64,
    pub(super) snapshot_id: Repeated,
    pub(super) sequence_number: Repeated,
    pub(super) file_sequence_number: Repeated,
    pub(super) first_row_id: Repeated,
    /// For each entry, and then for the end, the rows of earlier entries that inherit a row id.
    pub(super) rows_before: Vec<i64>,
    /// Stops at the last entry that has any.
    pub(super) details: Vec<Option<Box<Details>>>,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.status.len()
    }

    pub fn is_empty(&self) -> bool {
        self.status.is_empty()
    }

    pub fn live_rows(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.len()).filter(|row| self.status[*row] != Status::Deleted)
    }

    pub fn details(&self, row: usize) -> Option<&Details> {
        self.details.get(row)?.as_deref()
    }

    fn bytes(&self) -> usize {
        let repeated = [
            &self.snapshot_id,
            &self.sequence_number,
            &self.file_sequence_number,
            &self.first_row_id,
        ];
        let longs = [&self.record_count, &self.size, &self.rows_before].into_iter();
        let longs: usize = longs.chain(repeated.map(|column| &column.all)).map(Vec::capacity).sum();
        let details = self.details.iter().flatten().map(|details| {
            size_of::<Details>()
                + details.referenced_data_file.as_ref().map_or(0, String::len)
                + details.key_metadata.as_ref().map_or(0, Vec::len)
                + 4 * details.equality_ids.capacity()
        });
        size_of::<Self>()
            + 8 * (longs + self.details.capacity())
            + 3 * self.status.capacity()
            + self.path.get_buffer_memory_size()
            + self.partition.iter().map(Summarized::bytes).sum::<usize>()
            + details.sum::<usize>()
    }
}

/// The entries of a run of Avro blocks, with the columns' statistics loaded so far.
#[derive(Clone, Debug)]
pub struct Segment {
    pub entries: Arc<Entries>,
    /// In the order of [`Manifest::columns`].
    pub stats: Vec<Arc<Summarized>>,
}

#[derive(Clone, Debug)]
pub struct Manifest {
    pub segments: Vec<Segment>,
    /// The ids of the columns whose statistics are loaded, and the types they were read as.
    pub columns: Vec<(i32, Type)>,
    pub(crate) partition_types: Vec<Type>,
    pub stored_size: i64,
}

impl Manifest {
    pub fn entry_count(&self) -> usize {
        self.segments.iter().map(|segment| segment.entries.len()).sum()
    }

    /// How many rows its live entries claim for their files.
    pub fn live_records(&self) -> i64 {
        self.segments.iter().map(|s| s.entries.live_records).fold(0, i64::saturating_add)
    }

    pub(crate) fn bytes(&self) -> usize {
        let of = |s: &Segment| s.entries.bytes() + s.stats.iter().map(|c| c.bytes()).sum::<usize>();
        size_of::<Self>() + self.segments.iter().map(of).sum::<usize>()
    }

    /// Its segments, as seen through the manifest list that names it.
    pub fn tracked(self: &Arc<Self>, listed: &Arc<ManifestFile>) -> impl Iterator<Item = Tracked> {
        let mut next_row_id = listed.first_row_id;
        self.segments.iter().enumerate().map(move |(segment, Segment { entries, .. })| {
            let first_row_id = next_row_id;
            let rows = entries.rows_before.last().copied().unwrap_or(0);
            next_row_id = next_row_id.map(|id| id.saturating_add(rows));
            Tracked { manifest: self.clone(), segment, listed: listed.clone(), first_row_id }
        })
    }
}

/// A segment together with what its entries inherit.
#[derive(Clone, Debug)]
pub struct Tracked {
    manifest: Arc<Manifest>,
    segment: usize,
    pub listed: Arc<ManifestFile>,
    first_row_id: Option<i64>,
}

impl Tracked {
    /// A segment of one live file that comes from no manifest. It has no statistics.
    pub fn single(spec: &PartitionSpec, file: DataFile, sequence_number: i64) -> Self {
        let one = |value: Option<i64>| Repeated {
            first: value.unwrap_or(ABSENT),
            length: 1,
            all: Vec::new(),
        };
        let partition = spec.fields.iter().zip(&file.partition).map(|(field, value)| {
            let facts = Facts::exactly(value.as_ref().map(|value| value.datum()));
            Summarized::new(Stats::of(field.ty.kind(), [facts]))
        });
        let entries = Arc::new(Entries {
            status: vec![Status::Existing],
            content: vec![file.content],
            format: vec![file.format],
            path: StringArray::from(vec![file.path]),
            record_count: vec![file.record_count],
            size: vec![file.size],
            partition: partition.collect(),
            live: 1,
            live_records: file.record_count.max(0),
            snapshot_id: one(None),
            sequence_number: one(Some(sequence_number)),
            file_sequence_number: one(None),
            first_row_id: one(file.first_row_id),
            rows_before: vec![0, 0],
            details: vec![Some(Box::new(file.details))],
        });
        let manifest = Arc::new(Manifest {
            segments: vec![Segment { entries, stats: Vec::new() }],
            columns: Vec::new(),
            partition_types: Vec::new(),
            stored_size: 0,
        });
        let listed = Arc::new(ManifestFile { spec_id: spec.id, ..ManifestFile::default() });
        Self { manifest, segment: 0, listed, first_row_id: None }
    }

    #[inline]
    pub fn entries(&self) -> &Entries {
        &self.manifest.segments[self.segment].entries
    }

    /// `None` unless they were asked for when the manifest was loaded.
    pub fn stats(&self, id: i32, ty: &Type) -> Option<&Summarized> {
        let place =
            self.manifest.columns.iter().position(|loaded| loaded.0 == id && loaded.1 == *ty)?;
        Some(&self.manifest.segments[self.segment].stats[place])
    }

    pub fn path(&self, row: usize) -> &str {
        self.entries().path.value(row)
    }

    pub fn snapshot_id(&self, row: usize) -> i64 {
        self.entries().snapshot_id.get(row).unwrap_or(self.listed.added_snapshot_id)
    }

    /// The data sequence number, which decides what deletes apply.
    pub fn sequence_number(&self, row: usize) -> i64 {
        self.entries().sequence_number.get(row).unwrap_or(self.listed.sequence_number)
    }

    /// Writes the same bytes as [`DataFile::partition_key`].
    pub fn partition_key(&self, row: usize, key: &mut Vec<u8>) {
        key.clear();
        key.extend(self.listed.spec_id.to_le_bytes());
        for column in &self.entries().partition {
            Datum::write_key(column.each.value(row), key);
        }
    }

    pub fn file(&self, row: usize) -> DataFile {
        let entries = self.entries();
        let inherits =
            entries.status[row] != Status::Deleted && entries.content[row] == Content::Data;
        let inherited = self.first_row_id.filter(|_| inherits);
        let partition =
            entries.partition.iter().map(|column| column.each.value(row).map(Datum::to_value));
        DataFile {
            content: entries.content[row],
            path: self.path(row).into(),
            format: entries.format[row],
            spec_id: self.listed.spec_id,
            partition: partition.collect(),
            record_count: entries.record_count[row],
            size: entries.size[row],
            first_row_id: (entries.first_row_id.get(row))
                .or(inherited.map(|first| first.saturating_add(entries.rows_before[row]))),
            details: entries.details(row).cloned().unwrap_or_default(),
            manifest: Some(self.listed.path.clone()),
        }
    }

    pub fn entry(&self, row: usize) -> Entry {
        let (entries, listed) = (self.entries(), self.listed.sequence_number);
        let status = entries.status[row];
        let inherited = (status == Status::Added || listed == 0).then_some(listed);
        Entry {
            status,
            snapshot_id: self.snapshot_id(row),
            sequence_number: Some(self.sequence_number(row)),
            file_sequence_number: entries.file_sequence_number.get(row).or(inherited),
            file: self.file(row),
        }
    }
}
