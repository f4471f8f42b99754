//! A manifest's live entries, packed into sections that can be read one without the others.
//!
//! This is the form in which the planning index stores a manifest. Each [`Section`] is a sequence
//! of one record for each entry, in Avro's encoding of numbers and bytes, so the sections of
//! several manifests can be joined.
//!
//! Statistics are stored as the manifest records them, and are interpreted when they are unpacked.
//! So they stay valid after a column's type is promoted.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::builder::{EntriesBuilder, push_recorded, usable_counts};
use super::columns::ABSENT;
use super::program::{NUMBERS, Number};
use super::{Entries, Manifest, Segment, Status, Summarized};
use crate::Result;
use crate::avro::{Cursor, Fault, put_bytes, put_long};
use crate::datafile::{Details, Format};
use crate::filter::{Facts, Stats};
use crate::transform::PartitionSpec;
use crate::types::{Datum, Type};

/// The entries in each segment of an unpacked manifest.
const SEGMENT_ENTRIES: usize = 4096;

/// One part of what a manifest records about its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    /// Locations, sizes, sequence numbers, and all else that a plan keeps of a file.
    Entries,
    /// The partition values.
    Partitions,
    /// The statistics of the column with this field id. A record that is a zero byte has none.
    Statistics(i32),
}

/// The packed sections of a manifest. There is none for a column without any statistics.
pub type Sections = BTreeMap<Section, Vec<u8>>;

/// Packs the live entries of a manifest that was decoded whole.
pub fn pack(manifest: &Manifest) -> Sections {
    let (mut entries, mut partitions) = (Vec::new(), Vec::new());
    let mut columns: BTreeMap<i32, PackedColumn> = BTreeMap::new();
    let mut count = 0;
    for segment in manifest.segments.iter().map(|segment| &segment.entries) {
        for row in segment.live_rows() {
            pack_entry(segment, row, &mut entries);
            for field in &segment.partition {
                pack_value(field.each.value(row), &mut partitions);
            }
            for (id, recorded) in recorded_by_column(segment, row) {
                columns.entry(id).or_default().push(count, recorded);
            }
            count += 1;
        }
    }
    let statistics = columns.into_iter().map(|(id, mut column)| {
        column.pad_to(count);
        (Section::Statistics(id), column.data)
    });
    statistics.chain([(Section::Entries, entries), (Section::Partitions, partitions)]).collect()
}

/// Unpacks a manifest of `count` entries, with the statistics of `columns`. `section` gives the
/// bytes of a section, or `None` if the manifest lacks it.
pub fn unpack<'a>(
    spec: &PartitionSpec,
    count: usize,
    columns: &[(i32, Type)],
    section: impl Fn(Section) -> Option<&'a [u8]>,
) -> Result<Manifest> {
    let [mut entries, mut partitions] =
        [Section::Entries, Section::Partitions].map(|s| Cursor(section(s).unwrap_or_default()));
    let mut statistics: Vec<_> =
        columns.iter().map(|(id, _)| section(Section::Statistics(*id)).map(Cursor)).collect();
    let mut segments = Vec::new();
    for start in (0..count).step_by(SEGMENT_ENTRIES) {
        let length = SEGMENT_ENTRIES.min(count - start);
        let mut builder = EntriesBuilder::new(length);
        (0..length).try_for_each(|_| unpack_entry(&mut entries, &mut builder))?;
        let entries = builder.finish(unpack_partitions(&mut partitions, length, spec)?)?;
        let stats = (statistics.iter_mut().zip(columns))
            .map(|(cursor, column)| unpack_statistics(cursor, length, column).map(Arc::new));
        segments.push(Segment { entries: Arc::new(entries), stats: stats.collect::<Result<_>>()? });
    }
    Ok(Manifest {
        segments,
        columns: columns.to_vec(),
        partition_types: spec.fields.iter().map(|field| field.ty.clone()).collect(),
        stored_size: 0,
        from_index: true,
    })
}

/// Writes a bit mask of the fields that are present. The caller then writes those fields.
fn put_mask(out: &mut Vec<u8>, present: impl IntoIterator<Item = bool>) {
    put_long(out, (0..).zip(present).map(|(bit, is_set)| i64::from(is_set) << bit).sum());
}

/// Reads the field that has this bit of the mask, if it is present.
#[inline(always)]
fn field<T>(
    mask: i64,
    bit: usize,
    read: impl FnOnce() -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    (mask >> bit & 1 != 0).then(read).transpose()
}

fn pack_entry(entries: &Entries, row: usize, out: &mut Vec<u8>) {
    let none = Details::default();
    let details = entries.details(row).unwrap_or(&none);
    // A plan has the size and sort order of a deletion vector only, as when it reads Avro.
    let of_vector = |number: Option<i64>| details.content_offset.and(number);
    let mut numbers = [None; NUMBERS];
    for (number, value) in [
        (Number::Status, Some(entries.status[row] as i64)),
        (Number::SnapshotId, entries.snapshot_id.get(row)),
        (Number::Sequence, entries.sequence_number.get(row)),
        (Number::FileSequence, entries.file_sequence_number.get(row)),
        (Number::Content, Some(entries.content[row] as i64)),
        (Number::RecordCount, Some(entries.record_count[row])),
        (Number::Size, Some(entries.size[row])),
        (Number::FirstRowId, entries.first_row_id.get(row)),
        (Number::SortOrderId, of_vector(details.sort_order_id.map(i64::from))),
        (Number::ContentOffset, details.content_offset),
        (Number::ContentSize, of_vector(details.content_size)),
    ] {
        numbers[number as usize] = value;
    }
    let referenced = details.referenced_data_file.as_deref().map(str::as_bytes);
    let texts = [details.key_metadata.as_deref(), referenced];
    let present = numbers.iter().map(Option::is_some).chain(texts.iter().map(Option::is_some));
    put_mask(out, present.chain([!details.equality_ids.is_empty()]));
    numbers.into_iter().flatten().for_each(|number| put_long(out, number));
    put_bytes(out, entries.format[row].name().as_bytes());
    put_bytes(out, entries.path.value(row).as_bytes());
    texts.into_iter().flatten().for_each(|text| put_bytes(out, text));
    if !details.equality_ids.is_empty() {
        put_long(out, details.equality_ids.len() as i64);
        details.equality_ids.iter().for_each(|id| put_long(out, (*id).into()));
        put_long(out, 0);
    }
}

#[inline(always)]
fn unpack_entry(cursor: &mut Cursor, builder: &mut EntriesBuilder) -> Result<(), Fault> {
    let (mask, mut numbers) = (cursor.long()?, [ABSENT; NUMBERS]);
    for (bit, number) in numbers.iter_mut().enumerate() {
        *number = field(mask, bit, || cursor.long())?.unwrap_or(ABSENT);
    }
    if numbers[Number::Status as usize] == Status::Deleted as i64 {
        return Err(Fault::Value);
    }
    let format = Format::named(cursor.bytes()?);
    builder.push_path(cursor.bytes()?)?;
    let mut details: Option<Box<Details>> = None;
    if mask >> NUMBERS != 0 {
        let details = details.get_or_insert_default();
        details.key_metadata = field(mask, NUMBERS, || cursor.bytes())?.map(Into::into);
        details.referenced_data_file = field(mask, NUMBERS + 1, || cursor.text())?.map(Into::into);
        let ids = &mut details.equality_ids;
        field(mask, NUMBERS + 2, || cursor.items(|c| c.int().map(|id| ids.push(id))))?;
    }
    builder.push_entry(&numbers, format, details, false)
}

fn pack_value(value: Option<Datum>, out: &mut Vec<u8>) {
    match value {
        None => out.push(0),
        Some(Datum::Int(value)) => {
            out.push(1);
            put_long(out, value);
        }
        Some(Datum::Float(value)) => out.extend([2].into_iter().chain(value.to_le_bytes())),
        Some(Datum::Decimal(value)) => out.extend([3].into_iter().chain(value.to_le_bytes())),
        Some(Datum::Bytes(value)) => {
            out.push(4);
            put_bytes(out, value);
        }
    }
}

/// Unpacks the partition values of the next `count` entries, as one column for each field.
pub fn unpack_partitions(
    cursor: &mut Cursor,
    count: usize,
    spec: &PartitionSpec,
) -> Result<Vec<Summarized>> {
    let mut columns = vec![Vec::new(); spec.fields.len()];
    for _ in 0..count {
        for column in &mut columns {
            column.push(match cursor.array()? {
                [0] => None,
                [1] => Some(Datum::Int(cursor.long()?)),
                [2] => Some(Datum::Float(f64::from_le_bytes(cursor.array()?))),
                [3] => Some(Datum::Decimal(i128::from_le_bytes(cursor.array()?))),
                [4] => Some(Datum::Bytes(cursor.bytes()?)),
                _ => return Err(Fault::Branch.into()),
            });
        }
    }
    let summarized = columns.into_iter().zip(&spec.fields).map(|(values, field)| {
        let kind = field.ty.kind().or_else(|| values.iter().flatten().next().map(|v| v.kind()));
        Summarized::new(Stats::of(kind, values.into_iter().map(Facts::exactly)))
    });
    Ok(summarized.collect())
}

/// What one entry records about one column.
#[derive(Default)]
struct Recorded<'a> {
    /// The counts of values, nulls and NaNs.
    counts: [Option<i64>; 3],
    bounds: [Option<&'a [u8]>; 2],
}

fn recorded_by_column(entries: &Entries, row: usize) -> BTreeMap<i32, Recorded<'_>> {
    let mut columns: BTreeMap<i32, Recorded> = BTreeMap::new();
    let Some(Details { metrics, .. }) = entries.details(row) else { return columns };
    let counts = [&metrics.value_counts, &metrics.null_counts, &metrics.nan_counts];
    for (slot, pairs) in counts.into_iter().enumerate() {
        pairs.iter().for_each(|(id, n)| columns.entry(*id).or_default().counts[slot] = Some(*n));
    }
    for (slot, pairs) in [&metrics.lower_bounds, &metrics.upper_bounds].into_iter().enumerate() {
        pairs.iter().for_each(|(id, b)| columns.entry(*id).or_default().bounds[slot] = Some(b));
    }
    for Recorded { counts, .. } in columns.values_mut() {
        *counts = usable_counts(*counts, entries.record_count[row]);
    }
    columns
}

/// The statistics section of one column, while it is being packed.
#[derive(Default)]
struct PackedColumn {
    data: Vec<u8>,
    count: usize,
}

impl PackedColumn {
    /// Adds records without statistics, until there are `count` records.
    fn pad_to(&mut self, count: usize) {
        self.data.resize(self.data.len() + count - self.count, 0);
        self.count = count;
    }

    fn push(&mut self, position: usize, Recorded { counts, bounds }: Recorded) {
        self.pad_to(position);
        let present = counts.iter().map(Option::is_some).chain(bounds.iter().map(Option::is_some));
        put_mask(&mut self.data, present);
        counts.into_iter().flatten().for_each(|count| put_long(&mut self.data, count));
        bounds.into_iter().flatten().for_each(|bound| put_bytes(&mut self.data, bound));
        self.count += 1;
    }
}

/// Unpacks a column's statistics for the next `count` entries. `cursor` is `None` if the section
/// does not exist.
pub fn unpack_statistics(
    cursor: &mut Option<Cursor>,
    count: usize,
    column: &(i32, Type),
) -> Result<Summarized> {
    let mut stats = Stats::new(column.1.kind(), count);
    for _ in 0..count {
        let mut recorded = Recorded::default();
        if let Some(cursor) = cursor {
            let mask = cursor.long()?;
            for (bit, count) in recorded.counts.iter_mut().enumerate() {
                *count = field(mask, bit, || cursor.long())?;
            }
            for (bit, bound) in (3..).zip(&mut recorded.bounds) {
                *bound = field(mask, bit, || cursor.bytes())?;
            }
        }
        push_recorded(&mut stats, column, recorded.bounds, recorded.counts);
    }
    Ok(Summarized::new(stats))
}
