//! A data file's statistics for its manifest entry, taken from its footer.

use std::str::FromStr;

use parquet::file::metadata::ParquetMetaData;

use super::statistics::Chunk;
use super::{Details, Layout, Metrics, OrcFooter};
use crate::Result;
use crate::table::Table;
use crate::transform::prefix;
use crate::types::{Datum, Field, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    None,
    Counts,
    /// Bounds of at most this many characters or bytes.
    Bounds(usize),
    /// Bounds that go this far beyond the prefix that the two have in common.
    Distinct(usize),
}

impl FromStr for Mode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let width = || text.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok();
        match text {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Bounds(usize::MAX)),
            _ => width().filter(|width| *width > 0).map(Self::Bounds).ok_or(()),
        }
    }
}

/// Which statistics to record for each column that is not inside a list or a map.
pub struct MetricsPlan(Vec<(i32, Type, Mode)>);

impl MetricsPlan {
    /// Follows the table's `write.metadata.metrics.*` properties.
    pub fn of(table: &Table) -> Result<Self> {
        Self::clustered_by(table, &[])
    }

    /// As [`Self::of`], for files that are clustered by the columns with these ids. Unless such a
    /// column has a property of its own, it gets bounds that a long common prefix does not blur.
    pub fn clustered_by(table: &Table, clustered: &[i32]) -> Result<Self> {
        const DEFAULT: &str = "write.metadata.metrics.default";
        let default = table.property(DEFAULT, Mode::Bounds(16))?;
        let inferred = match table.properties.contains_key(DEFAULT) {
            true => usize::MAX,
            false => table.property("write.metadata.metrics.max-inferred-column-defaults", 100)?,
        };
        let sorted =
            |id| table.sort_order.iter().flat_map(|o| &o.fields).any(|f| f.source_id == Some(id));
        let mut columns = Vec::new();
        for (index, (name, field)) in primitives(&table.schema.fields, "").into_iter().enumerate() {
            let mode = match if index < inferred { default } else { Mode::None } {
                Mode::Bounds(width) if clustered.contains(&field.id) => Mode::Distinct(width),
                _ if clustered.contains(&field.id) => Mode::Distinct(16),
                Mode::None | Mode::Counts if sorted(field.id) => Mode::Bounds(16),
                mode => mode,
            };
            let mode = table.property(&format!("write.metadata.metrics.column.{name}"), mode)?;
            columns.push((field.id, field.ty.clone(), mode));
        }
        Ok(Self(columns))
    }

    /// Records counts and untruncated bounds for each of these fields.
    pub fn full(fields: &[Field]) -> Self {
        let column =
            |(_, field): (String, &Field)| (field.id, field.ty.clone(), Mode::Bounds(usize::MAX));
        Self(primitives(fields, "").into_iter().map(column).collect())
    }

    /// Collects the metrics and split offsets of a file from its footer.
    pub fn details(&self, footer: &ParquetMetaData, layout: &Layout) -> Details {
        let metrics = self.metrics(layout, |leaf, ty| {
            let chunks = (0..footer.num_row_groups()).map(|g| Chunk::new(footer, g, leaf, ty));
            let sizes = footer.row_groups().iter().map(|g| g.column(leaf).compressed_size());
            (chunks.collect(), Some(sizes.sum()))
        });
        let firsts = footer.row_groups().iter().filter_map(|group| group.columns().first());
        let split_offsets = firsts.map(|chunk| chunk.byte_range().0 as i64).collect();
        Details { metrics, split_offsets, ..Details::default() }
    }

    /// Like [`Self::details`], for an ORC file.
    pub fn orc_details(&self, footer: &OrcFooter, layout: &Layout) -> Details {
        let metrics = self.metrics(layout, |leaf, ty| {
            let (whole, size) = footer.column(leaf, ty);
            (vec![whole], size)
        });
        let split_offsets = footer.stripes().map(|(offset, _)| offset as i64).collect();
        Details { metrics, split_offsets, ..Details::default() }
    }

    /// `column` gives the statistics of each part of a stored column, and its size if it is known.
    fn metrics<'a>(
        &self,
        layout: &Layout,
        column: impl Fn(usize, &Type) -> (Vec<Chunk<'a>>, Option<i64>),
    ) -> Metrics {
        let mut metrics = Metrics::default();
        for (id, ty, mode) in self.0.iter().filter(|(.., mode)| *mode != Mode::None) {
            if let Some((chunks, size)) = layout.leaf(*id).map(|leaf| column(leaf, ty)) {
                metrics.column_sizes.extend(size.map(|size| (*id, size)));
                record(&mut metrics, &chunks, (*id, ty, *mode));
            }
        }
        metrics
    }
}

fn primitives<'a>(fields: &'a [Field], parent: &str) -> Vec<(String, &'a Field)> {
    let under = |field: &'a Field| match &field.ty {
        Type::Struct(children) => primitives(children, &format!("{parent}{}.", field.name)),
        Type::List(_) | Type::Map(_) => Vec::new(),
        _ => vec![(format!("{parent}{}", field.name), field)],
    };
    fields.iter().flat_map(under).collect()
}

fn record(metrics: &mut Metrics, chunks: &[Chunk], (id, ty, mode): (i32, &Type, Mode)) {
    metrics.value_counts.push((id, chunks.iter().map(|chunk| chunk.values).sum()));
    let total = |count: fn(&Chunk) -> Option<i64>| {
        Some((id, chunks.iter().map(count).sum::<Option<i64>>()?))
    };
    metrics.null_counts.extend(total(|chunk| chunk.nulls));
    metrics.nan_counts.extend(total(|chunk| chunk.nans).filter(|_| ty.is_float()));
    let (Mode::Bounds(mut width) | Mode::Distinct(mut width)) = mode else { return };
    // If any row group has values but no bounds, the file gets no bounds.
    let with_values =
        chunks.iter().filter(|c| c.nulls.unwrap_or(0) + c.nans.unwrap_or(0) != c.values);
    let bounds =
        with_values.map(|c| c.bounds.0.zip(c.bounds.1).filter(|(lower, upper)| lower <= upper));
    let Some(bounds) = bounds.collect::<Option<Vec<_>>>() else { return };
    let lower = bounds.iter().map(|(lower, _)| *lower).min_by(Datum::total_cmp);
    let upper = bounds.iter().map(|(_, upper)| *upper).max_by(Datum::total_cmp);
    if let (Mode::Distinct(_), Some(Datum::Bytes(lower)), Some(Datum::Bytes(upper))) =
        (mode, lower, upper)
    {
        width = width.saturating_add(lower.iter().zip(upper).take_while(|(a, b)| a == b).count());
    }
    let stored = |value: Option<Datum>, upper| {
        Some((id, truncated_bound(value?.to_bound(ty), ty, width, upper)?))
    };
    metrics.lower_bounds.extend(stored(lower, false));
    metrics.upper_bounds.extend(stored(upper, true));
}

/// Truncates a string or binary bound to `width` characters or bytes. A truncated upper bound is
/// incremented so that it stays one. Returns `None` if that is impossible.
fn truncated_bound(bound: Vec<u8>, ty: &Type, width: usize, upper: bool) -> Option<Vec<u8>> {
    if !matches!(ty, Type::String | Type::Binary) {
        return Some(bound);
    }
    let mut head = prefix(&bound, width, ty).to_vec();
    let must_grow = upper && head.len() < bound.len();
    if *ty == Type::String {
        let mut text = String::from_utf8(head).ok()?;
        if must_grow {
            // A range of `char` leaves out the surrogates.
            let next =
                std::iter::from_fn(|| text.pop()).find_map(|last| (last..=char::MAX).nth(1))?;
            text.push(next);
        }
        return Some(text.into_bytes());
    }
    if must_grow {
        head.truncate(head.iter().rposition(|byte| *byte < u8::MAX)? + 1);
        *head.last_mut()? += 1;
    }
    Some(head)
}
