//! A decoded manifest, stored by column. This is the form that planning reads and the cache holds.

use std::sync::Arc;

use arrow_array::{Array, StringArray};

use super::{Entry, ManifestFile, Status};
use crate::datafile::{Content, DataFile, Details, Format};
use crate::filter::{Facts, Stats};
use crate::transform::PartitionSpec;
use crate::types::{Datum, Type};

/// Stands for null in the columns of snapshot ids, sequence numbers and row ids.
pub(super) const ABSENT: i64 = i64::MIN;

/// The statistics of one column for each entry of a segment, and for the segment as a whole.
#[derive(Debug)]
pub struct Summarized {
    /// One row for each entry.
    pub each: Stats,
    /// A single row that covers all the entries, so that a filter can rule them out at once.
    pub whole: Stats,
}

impl Summarized {
    /// Computes the summary of `each`.
    pub fn new(each: Stats) -> Self {
        Self { whole: each.union(), each }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.each.bytes() + self.whole.bytes()
    }
}

/// A column of numbers that are usually all the same. It allocates only once two of them differ.
#[derive(Debug, Default)]
pub(super) struct Repeated {
    first: i64,
    length: usize,
    all: Vec<i64>,
}

impl Repeated {
    /// Appends a value, or [`ABSENT`] for null.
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
    pub fn get(&self, row: usize) -> Option<i64> {
        Some(self.all.get(row).copied().unwrap_or(self.first)).filter(|value| *value != ABSENT)
    }
}

/// The entries of one segment as columns, before they inherit anything from a manifest list.
#[derive(Debug)]
pub struct Entries {
    /// Whether each entry's file was added, kept or removed.
    pub status: Vec<Status>,
    /// Whether each file holds data or deletes.
    pub content: Vec<Content>,
    /// The format of each file.
    pub format: Vec<Format>,
    /// The location of each file.
    pub path: StringArray,
    /// The rows in each file, or -1 if that is unknown.
    pub record_count: Vec<i64>,
    /// The size of each file in bytes.
    pub size: Vec<i64>,
    /// The partition values, with one column for each field of the spec. They are held as exact
    /// statistics, so that filters are evaluated on them in the same way.
    pub partition: Vec<Summarized>,
    /// The number of live entries, which are those whose status is not `Deleted`.
    pub live: usize,
    /// The sum of the live entries' record counts.
    pub live_records: i64,
    pub(super) snapshot_id: Repeated,
    pub(super) sequence_number: Repeated,
    pub(super) file_sequence_number: Repeated,
    pub(super) first_row_id: Repeated,
    /// For each entry, the number of rows in earlier entries that inherit their row ids. One more
    /// element at the end holds the total.
    pub(super) rows_before: Vec<i64>,
    /// The rarely used fields. The vector ends at the last entry that has any.
    pub(super) details: Vec<Option<Box<Details>>>,
}

impl Entries {
    /// The number of entries, including those with the status `Deleted`.
    pub fn len(&self) -> usize {
        self.status.len()
    }

    /// Whether there are no entries of any status.
    pub fn is_empty(&self) -> bool {
        self.status.is_empty()
    }

    /// Returns the indices of the entries whose status is not `Deleted`.
    pub fn live_rows(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.len()).filter(|row| self.status[*row] != Status::Deleted)
    }

    /// Returns the rarely used fields of an entry, or `None` if none of them was decoded.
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

/// The entries of a run of Avro blocks. Segments are decoded in parallel, and pruned separately.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Everything but the column statistics. It is shared when more statistics are loaded.
    pub entries: Arc<Entries>,
    /// The statistics that are loaded, in the order of [`Manifest::columns`].
    pub stats: Vec<Arc<Summarized>>,
}

/// A decoded manifest, with the statistics of only those columns that were asked for.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The entries, in the order of the file.
    pub segments: Vec<Segment>,
    /// The ids of the columns whose statistics are loaded, and the types they were read as.
    pub columns: Vec<(i32, Type)>,
    /// The types that the partition values were read as.
    pub(crate) partition_types: Vec<Type>,
    /// The size of the Avro file in bytes.
    pub stored_size: i64,
    /// Whether it came from the planning index, which leaves out entries with the status `Deleted`.
    pub from_index: bool,
}

impl Manifest {
    /// The number of entries, including those with the status `Deleted`.
    pub fn entry_count(&self) -> usize {
        self.segments.iter().map(|segment| segment.entries.len()).sum()
    }

    /// The number of live entries.
    pub fn live_files(&self) -> usize {
        self.segments.iter().map(|segment| segment.entries.live).sum()
    }

    /// The sum of the record counts of the live entries.
    pub fn live_records(&self) -> i64 {
        self.segments.iter().map(|s| s.entries.live_records).fold(0, i64::saturating_add)
    }

    /// Estimates the memory that the manifest takes.
    pub(crate) fn bytes(&self) -> usize {
        let of = |s: &Segment| s.entries.bytes() + s.stats.iter().map(|c| c.bytes()).sum::<usize>();
        size_of::<Self>() + self.segments.iter().map(of).sum::<usize>()
    }

    /// Returns each segment together with the values that it inherits from `listed`, the manifest's
    /// entry in a manifest list.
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

/// A segment of a manifest, together with the values that its entries inherit from a manifest list.
///
/// In its methods, `row` is the index of an entry in the segment.
#[derive(Clone, Debug)]
pub struct Tracked {
    manifest: Arc<Manifest>,
    segment: usize,
    /// The manifest's entry in the manifest list.
    pub listed: Arc<ManifestFile>,
    first_row_id: Option<i64>,
}

impl Tracked {
    /// Makes a segment for one live file that comes from no manifest. It has no column statistics.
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
            from_index: false,
        });
        let listed = Arc::new(ManifestFile { spec_id: spec.id, ..ManifestFile::default() });
        Self { manifest, segment: 0, listed, first_row_id: None }
    }

    /// Returns the entries as they are stored, without inherited values.
    #[inline]
    pub fn entries(&self) -> &Entries {
        &self.manifest.segments[self.segment].entries
    }

    /// Returns a column's statistics, if the manifest was loaded with them and with this type.
    pub fn stats(&self, id: i32, ty: &Type) -> Option<&Summarized> {
        let index =
            self.manifest.columns.iter().position(|loaded| loaded.0 == id && loaded.1 == *ty)?;
        Some(&self.manifest.segments[self.segment].stats[index])
    }

    /// Returns the location of an entry's file.
    pub fn path(&self, row: usize) -> &str {
        self.entries().path.value(row)
    }

    /// Returns the id of the snapshot that added the file or, for a `Deleted` entry, removed it.
    pub fn snapshot_id(&self, row: usize) -> i64 {
        self.entries().snapshot_id.get(row).unwrap_or(self.listed.added_snapshot_id)
    }

    /// Returns the data sequence number, which decides the delete files that apply.
    pub fn sequence_number(&self, row: usize) -> i64 {
        self.entries().sequence_number.get(row).unwrap_or(self.listed.sequence_number)
    }

    /// Replaces the contents of `key` with the bytes that [`DataFile::partition_key`] would give.
    pub fn partition_key(&self, row: usize, key: &mut Vec<u8>) {
        key.clear();
        key.extend(self.listed.spec_id.to_le_bytes());
        for column in &self.entries().partition {
            Datum::write_key(column.each.value(row), key);
        }
    }

    /// Copies out the description of an entry's file, with its inherited first row id.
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

    /// Copies out a whole entry, with all inherited values filled in.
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
