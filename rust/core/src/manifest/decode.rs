//! Decodes a manifest into columns, by running the steps from `program` on each entry.
//!
//! This is the hot loop of planning. For an ordinary entry it allocates nothing, and it skips the
//! statistics of all columns except those in [`Wanted::columns`].
//!
//! For example, take the filter `id > 5`, where `id` has the field id 1. In each entry, the steps
//! for the count maps and the bound maps look only for the key 1, and note its values in a `Found`.
//! At the end of the entry, those become one row of that column's [`Stats`].

use std::sync::Arc;

use bytes::Bytes;

use super::builder::{EntriesBuilder, push_recorded, usable_counts};
use super::columns::ABSENT;
use super::program::{Action, Count, NUMBERS, Number, Step, compile};
use super::{Manifest, Segment, Summarized};
use crate::avro::{AvroField, AvroType, Block, Container, Cursor, Fault, Skip};
use crate::datafile::{Details, Format};
use crate::filter::{Facts, Stats};
use crate::transform::{PartitionSpec, Transform};
use crate::types::{Datum, Kind, Type};
use crate::{Error, Result, runtime};

/// The compressed bytes in a segment, which is the unit of parallel decoding and of pruning.
const SEGMENT_BYTES: usize = 512 << 10;

/// What to decode from a manifest.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// The manifest's partition spec, which gives the types of the partition values.
    pub spec: &'a PartitionSpec,
    /// The columns whose statistics to load, by id, and the types to read them as.
    pub columns: &'a [(i32, Type)],
    /// Whether to keep all metrics and other [`Details`] too, for rewriting or showing the entries.
    pub whole: bool,
}

impl Manifest {
    /// Decodes the bytes of a manifest file, its segments in parallel.
    pub fn decode(data: Bytes, wanted: Wanted) -> Result<Self> {
        let stored_size = data.len() as i64;
        let container = Container::parse(data)?;
        let steps = compile(container.schema_json()?)?;
        let stored = steps.iter().find_map(|step| match &step.action {
            Action::Partition(fields) => Some(&fields[..]),
            _ => None,
        });
        let slots = partition_slots(stored.unwrap_or_default(), wanted.spec)?;
        let segments = runtime::map(container.runs(SEGMENT_BYTES), |blocks| {
            decode_segment(&container, blocks, &steps, &slots, wanted)
        })?;
        let partition_types = wanted.spec.fields.iter().map(|field| field.ty.clone()).collect();
        let columns = wanted.columns.to_vec();
        Ok(Self { segments, columns, partition_types, stored_size, from_index: false })
    }
}

/// Where the values of one stored partition field go: the index of the spec's field, if it has one,
/// and the kind of value to expect.
struct Slot {
    index: Option<usize>,
    kind: Option<Kind>,
}

/// Matches the stored partition fields to the spec's by id. If that fails, it matches by position,
/// because early writers did not number these fields consistently.
fn partition_slots(stored: &[AvroField], spec: &PartitionSpec) -> Result<Vec<Slot>> {
    let index_of =
        |field: &AvroField| spec.fields.iter().position(|f| Some(f.field_id) == field.id);
    let mut indices: Vec<Option<usize>> = stored.iter().map(index_of).collect();
    let occurrences =
        |indices: &[Option<usize>], index| indices.iter().filter(|p| **p == Some(index)).count();
    if stored.len() == spec.fields.len()
        && (0..stored.len()).any(|index| occurrences(&indices, index) != 1)
    {
        indices = (0..stored.len()).map(Some).collect();
    }
    for (index, field) in spec.fields.iter().enumerate() {
        if occurrences(&indices, index) > 1
            || (occurrences(&indices, index) == 0 && field.transform != Transform::Void)
        {
            return Err(Error::corrupt(format!(
                "its entries lack the partition field {:?}",
                field.name
            )));
        }
    }
    let slot = |(field, index): (&AvroField, Option<usize>)| {
        let declared = index.and_then(|index| spec.fields[index].ty.kind());
        let kind = declared.unwrap_or(match field.ty.without_null() {
            AvroType::Float | AvroType::Double => Kind::Float,
            AvroType::Bytes(_) | AvroType::String(_) | AvroType::Fixed(..) => Kind::Bytes,
            _ => Kind::Int,
        });
        Slot { index, kind: Some(kind) }
    };
    Ok(stored.iter().zip(indices).map(slot).collect())
}

fn decode_segment(
    container: &Container,
    blocks: &[Block],
    steps: &[Step],
    slots: &[Slot],
    wanted: Wanted,
) -> Result<Segment> {
    let mut decoder = Decoder::new(Container::likely_records(blocks), slots, wanted);
    for block in blocks {
        runtime::poll()?;
        container.each_record(block, |cursor| decoder.entry(cursor, steps))?;
    }
    decoder.finish()
}

/// What the current entry records about one wanted column.
#[derive(Clone, Copy, Default)]
struct Found {
    /// The counts of values, nulls and NaNs, indexed by [`Count`].
    counts: [Option<i64>; 3],
    /// The lower and upper bound, each as the number of bytes after it in the block and its length.
    /// These are not slices, because the decoder outlives the block's buffer.
    bounds: [Option<(usize, usize)>; 2],
}

/// Collects the columns of one segment.
struct Decoder<'a> {
    wanted: Wanted<'a>,
    slots: &'a [Slot],
    ids: Vec<i64>,
    found: Vec<Found>,
    /// For each count map, the positions at which the wanted ids were found in the previous entry.
    guesses: [Vec<usize>; 3],
    stats: Vec<Stats>,
    partition: Vec<Stats>,
    entries: EntriesBuilder,
}

impl<'a> Decoder<'a> {
    fn new(capacity: usize, slots: &'a [Slot], wanted: Wanted<'a>) -> Self {
        let kind_of = |index| slots.iter().find(|slot| slot.index == Some(index))?.kind;
        Self {
            wanted,
            slots,
            ids: wanted.columns.iter().map(|(id, _)| (*id).into()).collect(),
            found: vec![Found::default(); wanted.columns.len()],
            guesses: Default::default(),
            stats: wanted.columns.iter().map(|(_, ty)| Stats::new(ty.kind(), capacity)).collect(),
            partition: (0..wanted.spec.fields.len())
                .map(|p| Stats::new(kind_of(p), capacity))
                .collect(),
            entries: EntriesBuilder::new(capacity),
        }
    }

    /// Decodes one entry and appends it to the columns.
    #[inline(always)]
    fn entry(&mut self, outer: &mut Cursor, steps: &[Step]) -> Result<(), Fault> {
        let (start, mut cursor) = (outer.0, *outer);
        let mut numbers = [ABSENT; NUMBERS];
        let (mut path, mut format) = (None, Format::Other);
        let mut details: Option<Box<Details>> = None;
        for step in steps {
            if let Some([null, present]) = step.union {
                match cursor.array()? {
                    [branch] if branch == present => {}
                    [branch] if branch == null => continue,
                    _ => return Err(Fault::Branch),
                }
            }
            match &step.action {
                Action::Number(number) => numbers[*number as usize] = cursor.long()?,
                Action::Path => path = Some(cursor.bytes()?),
                Action::Format => format = Format::named(cursor.bytes()?),
                Action::Partition(fields) => cursor = self.partition(cursor, fields)?,
                Action::Counts(count) if !self.wanted.whole => {
                    cursor = self.counts(cursor, *count)?
                }
                Action::Bounds { upper } if !self.wanted.whole => {
                    cursor = self.bounds(cursor, *upper)?
                }
                Action::SplitOffsets if !self.wanted.whole => {
                    cursor = skip(cursor, &Skip::VarintItems(1))?
                }
                Action::Skip(shape) => cursor = skip(cursor, shape)?,
                rare => cursor = self.detail(cursor, rare, details.get_or_insert_default())?,
            }
        }
        *outer = cursor;
        self.entries.push_path(path.ok_or(Fault::Value)?)?;
        self.push_stats(start, numbers[Number::RecordCount as usize]);
        self.entries.push_entry(&numbers, format, details, self.wanted.whole)
    }

    #[inline(always)]
    fn partition<'b>(
        &mut self,
        mut cursor: Cursor<'b>,
        fields: &[AvroField],
    ) -> Result<Cursor<'b>, Fault> {
        for (field, slot) in fields.iter().zip(self.slots) {
            let Some(index) = slot.index else {
                field.ty.datum(&mut cursor, &Type::Unknown)?;
                continue;
            };
            let ty = &self.wanted.spec.fields[index].ty;
            let column = &mut self.partition[index];
            match field.ty.datum(&mut cursor, ty)? {
                Some(value @ Datum::Int(_)) if slot.kind == Some(Kind::Int) => {
                    column.push(Facts::exactly(Some(value)));
                }
                other => push_partition_value(column, other, ty, slot.kind)?,
            }
        }
        Ok(cursor)
    }

    #[inline(never)]
    fn counts<'b>(&mut self, mut cursor: Cursor<'b>, count: Count) -> Result<Cursor<'b>, Fault> {
        loop {
            let pairs = cursor.block()?;
            if pairs == 0 {
                return Ok(cursor);
            }
            if count == Count::Sizes || self.ids.is_empty() {
                cursor.skip_varints(2 * pairs)?;
            } else if let Some(after) = self.counts_as_guessed(cursor, pairs, count as usize) {
                cursor = after;
            } else {
                self.guesses[count as usize].clear();
                for pair in 0..pairs {
                    let (id, value) = (cursor.long()?, cursor.long()?);
                    if let Some(column) = self.ids.iter().position(|wanted| *wanted == id) {
                        self.found[column].counts[count as usize] = Some(value);
                        self.guesses[count as usize].push(pair);
                    }
                }
            }
        }
    }

    /// The fast path for a count map. Entries nearly always list their columns in the same order,
    /// so it skips straight to the previous entry's positions. Returns `None` if the guess is
    /// wrong.
    #[inline(always)]
    fn counts_as_guessed<'b>(
        &mut self,
        mut cursor: Cursor<'b>,
        pairs: usize,
        count: usize,
    ) -> Option<Cursor<'b>> {
        let guesses = &self.guesses[count];
        if guesses.len() != self.ids.len() || *guesses.last()? >= pairs {
            return None;
        }
        let mut passed = 0;
        for guess in guesses {
            cursor.skip_varints(2 * (guess - passed)).ok()?;
            let (id, value) = (cursor.long().ok()?, cursor.long().ok()?);
            let column = self.ids.iter().position(|wanted| *wanted == id)?;
            self.found[column].counts[count] = Some(value);
            passed = guess + 1;
        }
        cursor.skip_varints(2 * (pairs - passed)).ok()?;
        Some(cursor)
    }

    #[inline(never)]
    fn bounds<'b>(&mut self, mut cursor: Cursor<'b>, upper: bool) -> Result<Cursor<'b>, Fault> {
        // A bit mask of the wanted ids modulo 64 rules out most keys without a search.
        let mask = self.ids.iter().fold(0u64, |mask, id| mask | 1 << (id & 63));
        cursor.items(|cursor| {
            let (id, length) = match cursor.0 {
                // The fast path: the id and the length are both one-byte varints, and not negative.
                [id, length, rest @ ..] if (id | length) & 0x81 == 0 => {
                    let length = usize::from(length >> 1);
                    cursor.0 = rest.get(length..).ok_or(Fault::Truncated)?;
                    (i64::from(id >> 1), length)
                }
                _ => (cursor.long()?, cursor.bytes()?.len()),
            };
            if mask >> (id & 63) & 1 != 0
                && let Some(column) = self.ids.iter().position(|wanted| *wanted == id)
            {
                self.found[column].bounds[usize::from(upper)] = Some((cursor.0.len(), length));
            }
            Ok::<_, Fault>(())
        })?;
        Ok(cursor)
    }

    /// Decodes a field that is kept in [`Details`].
    #[inline(never)]
    fn detail<'b>(
        &mut self,
        mut cursor: Cursor<'b>,
        action: &Action,
        details: &mut Details,
    ) -> Result<Cursor<'b>, Fault> {
        let metrics = &mut details.metrics;
        match action {
            Action::KeyMetadata => details.key_metadata = Some(cursor.bytes()?.to_vec()),
            Action::ReferencedFile => details.referenced_data_file = Some(cursor.text()?.into()),
            Action::EqualityIds => {
                cursor.items(|c| c.int().map(|id| details.equality_ids.push(id)))?
            }
            Action::SplitOffsets => {
                cursor.items(|c| c.long().map(|at| details.split_offsets.push(at)))?
            }
            Action::Counts(count) => {
                self.counts(cursor, *count)?;
                let pairs = match count {
                    Count::Values => &mut metrics.value_counts,
                    Count::Nulls => &mut metrics.null_counts,
                    Count::Nans => &mut metrics.nan_counts,
                    Count::Sizes => &mut metrics.column_sizes,
                };
                cursor.items(|c| {
                    c.int().and_then(|id| c.long().map(|value| pairs.push((id, value))))
                })?;
            }
            Action::Bounds { upper } => {
                self.bounds(cursor, *upper)?;
                let pairs =
                    if *upper { &mut metrics.upper_bounds } else { &mut metrics.lower_bounds };
                cursor.items(|c| {
                    c.int().and_then(|id| c.bytes().map(|value| pairs.push((id, value.into()))))
                })?;
            }
            _ => {}
        }
        Ok(cursor)
    }

    /// Appends what was found about each wanted column. `block` is the rest of the block, from the
    /// start of the entry.
    #[inline(always)]
    fn push_stats(&mut self, block: &[u8], records: i64) {
        for ((found, stats), column) in
            self.found.iter_mut().zip(&mut self.stats).zip(self.wanted.columns)
        {
            let Found { counts, bounds } = std::mem::take(found);
            let bounds = bounds.map(|bound| {
                bound.map(|(after, length)| &block[block.len() - after - length..][..length])
            });
            push_recorded(stats, column, bounds, usable_counts(counts, records));
        }
    }

    fn finish(mut self) -> Result<Segment> {
        let rows = self.entries.len();
        for (column, field) in self.partition.iter_mut().zip(&self.wanted.spec.fields) {
            if column.all().is_empty() && field.transform == Transform::Void {
                (0..rows).for_each(|_| column.push(Facts::exactly(None)));
            } else if column.all().len() != rows {
                return Err(Error::corrupt("an entry has no partition"));
            }
        }
        let entries =
            self.entries.finish(self.partition.into_iter().map(Summarized::new).collect())?;
        let stats = self.stats.into_iter().map(|each| Arc::new(Summarized::new(each))).collect();
        Ok(Segment { entries: Arc::new(entries), stats })
    }
}

#[inline(never)]
fn skip<'a>(mut cursor: Cursor<'a>, shape: &Skip) -> Result<Cursor<'a>, Fault> {
    shape.run(&mut cursor).map(|()| cursor)
}

#[inline(never)]
fn push_partition_value(
    column: &mut Stats,
    value: Option<Datum>,
    ty: &Type,
    kind: Option<Kind>,
) -> Result<(), Fault> {
    let parsed;
    let value = match value {
        // Some writers store a uuid as its text.
        Some(Datum::Bytes(text)) if *ty == Type::Uuid && text.len() != 16 => {
            parsed = uuid::Uuid::try_parse_ascii(text).map_err(|_| Fault::Value)?;
            Some(Datum::Bytes(parsed.as_bytes()))
        }
        Some(value) if Some(value.kind()) != kind => return Err(Fault::Value),
        value => value,
    };
    column.push(Facts::exactly(value));
    Ok(())
}
