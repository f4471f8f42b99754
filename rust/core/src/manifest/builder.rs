//! Collects decoded entries into columns, whether they come from Avro or from the planning index.

use arrow_array::StringArray;
use arrow_buffer::OffsetBuffer;

use super::columns::{ABSENT, Repeated};
use super::program::{NUMBERS, Number};
use super::{Entries, Status, Summarized};
use crate::avro::Fault;
use crate::datafile::{Content, Details, FIRST_GREGORIAN_DAY, Format};
use crate::filter::{Facts, Stats};
use crate::types::{Datum, RESERVED_IDS, Type};

/// A bound of this length or more may have been truncated. Writers cut bounds to 16 bytes, or up to
/// three fewer so as not to split a character.
const SHORTEST_TRUNCATED_BOUND: usize = 13;
/// Some writers store this snapshot id in place of null.
const NO_SNAPSHOT: i64 = -1;

/// Returns a column's counts of values, nulls and NaNs in a file of `records` rows, or none if they
/// cannot be relied on: some writers count a nested field only where its parent is not null.
#[inline(always)]
pub fn usable_counts(counts: [Option<i64>; 3], records: i64) -> [Option<i64>; 3] {
    match counts {
        [Some(values), ..] if values != records => [None; 3],
        counts => counts,
    }
}

/// Appends what one entry records about a column: its lower and upper bound, and its counts.
#[inline(always)]
pub fn push_recorded(
    stats: &mut Stats,
    (id, ty): &(i32, Type),
    bounds: [Option<&[u8]>; 2],
    counts: [Option<i64>; 3],
) {
    let [lower, upper] = bounds.map(|bound| Datum::from_bound(bound?, ty));
    let bounds = (in_any_calendar(lower, ty, -1), in_any_calendar(upper, ty, 1));
    let facts = Facts::recorded(ty, bounds, counts);
    // The path bounds of a position delete file are not for pruning, and must stay as they are
    // stored. See `DeleteFile::target`.
    match facts.upper_may_be_cut(ty, SHORTEST_TRUNCATED_BOUND) && *id < RESERVED_IDS {
        true => stats.push_with_cut_upper(facts, ty),
        false => stats.push(facts),
    }
}

/// Moves a bound before 1582 outwards, by the most that the Julian calendar can differ there.
/// Iceberg Java takes the bounds of an adopted ORC file as stored, while its values are converted.
#[inline(always)]
fn in_any_calendar<'a>(bound: Option<Datum<'a>>, ty: &Type, outwards: i64) -> Option<Datum<'a>> {
    let (Some(Datum::Int(at)), Type::Date | Type::Timestamp { .. }) = (bound, ty) else {
        return bound;
    };
    let day = ty.units_per_day();
    if at >= FIRST_GREGORIAN_DAY.saturating_mul(day) {
        return bound;
    }
    // The calendars are 10 days apart in 1582, and drift by 3 days in 400 years.
    let margin = day * 12 - at / 40_000;
    Some(Datum::Int(at.saturating_add(outwards * margin)))
}

/// Builds the [`Entries`] of one segment. Each entry takes one `push_path` and one `push_entry`.
pub struct EntriesBuilder {
    path_ends: Vec<i32>,
    paths: Vec<u8>,
    entries: Entries,
}

impl EntriesBuilder {
    pub fn new(capacity: usize) -> Self {
        let with_zero = || {
            let mut column = Vec::with_capacity(capacity + 1);
            column.push(0);
            column
        };
        let mut path_ends = Vec::with_capacity(capacity + 1);
        path_ends.push(0);
        Self {
            path_ends,
            paths: Vec::new(),
            entries: Entries {
                status: Vec::with_capacity(capacity),
                content: Vec::with_capacity(capacity),
                format: Vec::with_capacity(capacity),
                path: StringArray::new_null(0),
                record_count: Vec::with_capacity(capacity),
                size: Vec::with_capacity(capacity),
                partition: Vec::new(),
                live: 0,
                live_records: 0,
                snapshot_id: Repeated::default(),
                sequence_number: Repeated::default(),
                file_sequence_number: Repeated::default(),
                first_row_id: Repeated::default(),
                rows_before: with_zero(),
                details: Vec::new(),
            },
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub fn push_path(&mut self, path: &[u8]) -> Result<(), Fault> {
        if self.paths.capacity() == 0 {
            self.paths.reserve((path.len().min(512) + 2) * self.entries.size.capacity());
        }
        self.paths.extend_from_slice(path);
        self.path_ends.push(self.paths.len().try_into().map_err(|_| Fault::Value)?);
        Ok(())
    }

    /// With `whole`, it keeps the rarely used numbers of every entry, and not only of a vector.
    #[inline(always)]
    pub fn push_entry(
        &mut self,
        numbers: &[i64; NUMBERS],
        format: Format,
        mut details: Option<Box<Details>>,
        whole: bool,
    ) -> Result<(), Fault> {
        let number = |number: Number| numbers[number as usize];
        let given =
            |number: Number| Some(numbers[number as usize]).filter(|value| *value != ABSENT);
        let entries = &mut self.entries;
        if given(Number::ContentOffset).is_some() || whole {
            let details = details.get_or_insert_default();
            details.content_offset = given(Number::ContentOffset);
            details.content_size = given(Number::ContentSize);
            details.sort_order_id = given(Number::SortOrderId).and_then(|id| id.try_into().ok());
        }
        if details.is_some() {
            entries.details.resize(entries.len(), None);
            entries.details.push(details);
        }
        let status = match number(Number::Status) {
            0 => Status::Existing,
            1 => Status::Added,
            2 => Status::Deleted,
            _ => return Err(Fault::Value),
        };
        entries.content.push(match number(Number::Content) {
            0 | ABSENT => Content::Data,
            1 => Content::PositionDeletes,
            2 => Content::EqualityDeletes,
            _ => return Err(Fault::Value),
        });
        let (live, records) = (status != Status::Deleted, number(Number::RecordCount).max(-1));
        let inherits = live && given(Number::FirstRowId).is_none();
        let before = entries.rows_before[entries.status.len()];
        entries.rows_before.push(before.saturating_add(if inherits { records.max(0) } else { 0 }));
        entries.live += usize::from(live);
        entries.live_records =
            entries.live_records.saturating_add(if live { records.max(0) } else { 0 });
        entries.status.push(status);
        entries.format.push(format);
        entries.record_count.push(records);
        entries.size.push(number(Number::Size).max(0));
        let snapshot_id = number(Number::SnapshotId);
        entries.snapshot_id.push(if snapshot_id == NO_SNAPSHOT { ABSENT } else { snapshot_id });
        entries.sequence_number.push(number(Number::Sequence));
        entries.file_sequence_number.push(number(Number::FileSequence));
        entries.first_row_id.push(number(Number::FirstRowId));
        Ok(())
    }

    pub fn finish(mut self, partition: Vec<Summarized>) -> Result<Entries, Fault> {
        if self.paths.capacity() > self.paths.len() + self.paths.len() / 8 {
            self.paths.shrink_to_fit();
        }
        let offsets = OffsetBuffer::new(self.path_ends.into());
        self.entries.path =
            StringArray::try_new(offsets, self.paths.into(), None).map_err(|_| Fault::Text)?;
        self.entries.partition = partition;
        Ok(self.entries)
    }
}
