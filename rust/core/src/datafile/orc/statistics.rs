//! Converts ORC's statistics of a file or a stripe into facts about a table's column.
//!
//! Many writers have recorded wrong bounds for some type, so only those are used that are known
//! to be right. The others are left out, and the rows are then read and tested.

use arrow_schema::DataType;

use super::footer::OrcFooter;
use super::proto::{self, Statistics};
use super::schema::{Kind, Node};
use super::time::FIRST_GREGORIAN_DAY;
use crate::datafile::statistics::Chunk;
use crate::types::text::{Place, parse};
use crate::types::{Datum, Type, Value};

const MILLIS_PER_DAY: i64 = 86_400_000;
/// The version of the Java writer that recorded wrong bounds for decimals of up to 18 digits.
const BAD_DECIMALS_VERSION: u32 = 6;

impl OrcFooter {
    /// Returns the whole file's statistics of a primitive column, and its stored size if known.
    /// Timestamps get no bounds, since those that ORC records are not exact.
    pub(in crate::datafile) fn column(&self, leaf: usize, ty: &Type) -> (Chunk<'_>, Option<i64>) {
        let node = &self.leaves[leaf];
        let stats = self.stored.statistics.get(node.column);
        let size = stats.and_then(|stats| stats.stored_bytes?.try_into().ok());
        (self.chunk(node, stats, self.rows(), ty, false), size)
    }

    /// Whether the statistics allow a null in a primitive column.
    pub fn may_be_null(&self, leaf: usize) -> bool {
        self.column(leaf, &Type::Unknown).0.nulls != Some(0)
    }

    /// Interprets a column's statistics of `rows` rows. `in_utc` says that timestamps were written
    /// in UTC.
    pub(super) fn chunk<'a>(
        &self,
        node: &Node,
        stats: Option<&'a Statistics>,
        rows: u64,
        ty: &Type,
        in_utc: bool,
    ) -> Chunk<'a> {
        let unknown = Chunk { bounds: (None, None), values: rows as i64, nulls: None, nans: None };
        let Some(stats) = stats.filter(|_| !node.is_repeated) else { return unknown };
        let nulls = stats.values.and_then(|values| rows.checked_sub(values));
        // Some writers leave the count at zero for a column of which they kept no statistics.
        let nulls = nulls.filter(|nulls| match stats.has_null {
            Some(has_null) => has_null == (*nulls > 0),
            None => *nulls < rows,
        });
        // ORC does not count NaNs, but they make the sum NaN.
        let sum = stats.floats.as_ref().and_then(|floats| floats.sum);
        let sums = matches!(self.stored.writer, proto::JAVA | proto::CPP);
        let lacks_nans = nulls == Some(rows) || (sums && sum.is_some_and(|sum| !sum.is_nan()));
        // The first Java writer compared strings as UTF-16, and merged maximums wrongly.
        let is_trusted = !(self.is_java() && self.writer_version == 0)
            && stats.values > Some(0)
            && (lacks_nans || !ty.is_float());
        let bounds = self.bounds(node, stats, ty, in_utc).filter(|_| is_trusted);
        Chunk {
            bounds: bounds.map_or((None, None), |[lower, upper]| (Some(lower), Some(upper))),
            nulls: nulls.map(|nulls| nulls as i64),
            nans: lacks_nans.then_some(0),
            ..unknown
        }
    }

    fn bounds<'a>(
        &self,
        node: &Node,
        stats: &'a Statistics,
        ty: &Type,
        in_utc: bool,
    ) -> Option<[Datum<'a>; 2]> {
        let both = |[lower, upper]: [Option<Datum<'a>>; 2]| Some([lower?, upper?]);
        let is_gregorian = |day: i64| !self.is_hybrid || day > FIRST_GREGORIAN_DAY;
        match (node.kind, ty) {
            (Kind::Boolean, Type::Boolean) => {
                let trues = *stats.booleans.as_ref()?.count.first()?;
                Some([trues == stats.values?, trues > 0].map(|end| Datum::Int(end.into())))
            }
            (Kind::Byte | Kind::Short | Kind::Int, Type::Int | Type::Long)
            | (Kind::Long, Type::Long | Type::Time) => {
                let range = stats.integers.as_ref()?;
                both([range.min, range.max].map(|end| end.map(Datum::Int)))
            }
            (Kind::Float, Type::Float | Type::Double) | (Kind::Double, Type::Double) => {
                let range = stats.floats.as_ref()?;
                // Writers do not tell the two zeros apart.
                both([(range.min, -0.0), (range.max, 0.0)].map(|(end, zero)| {
                    let end = if node.kind == Kind::Float { (end? as f32).into() } else { end? };
                    Some(Datum::Float(if end == 0.0 { zero } else { end }))
                }))
            }
            (Kind::String | Kind::Varchar, Type::String) => {
                let range = stats.strings.as_ref()?;
                // The C++ writer stops comparing at a zero byte.
                both([&range.min, &range.max].map(|end| {
                    end.as_deref().filter(|bytes| !bytes.contains(&0)).map(Datum::Bytes)
                }))
            }
            (Kind::Decimal, Type::Decimal { .. }) => {
                let is_short = matches!(node.field.data_type(), DataType::Decimal128(..=18, _));
                let is_wrong = self.is_java() && self.writer_version == BAD_DECIMALS_VERSION;
                let range = stats.decimals.as_ref().filter(|_| !(is_short && is_wrong))?;
                both([&range.min, &range.max].map(|end| match parse(end.as_ref()?, ty)? {
                    Place::At(Value::Decimal(unscaled)) => Some(Datum::Decimal(unscaled)),
                    _ => None,
                }))
            }
            (Kind::Date, Type::Date | Type::Timestamp { .. }) => {
                let range = stats.dates.as_ref()?;
                both([range.min, range.max].map(|day| {
                    let day = day.filter(|day| is_gregorian(*day))?;
                    day.checked_mul(ty.units_per_day()).map(Datum::Int)
                }))
            }
            (Kind::Timestamp | Kind::Instant, Type::Timestamp { .. }) if in_utc => {
                let range = stats.timestamps.as_ref()?;
                let (min, max) = (range.min?, range.max?);
                // These are whole milliseconds. Before 1970, writers round them by up to a second.
                let margin = |millis: i64| if millis < 1000 { 2000 } else { 1 };
                let ends = [min.checked_sub(margin(min))?, max.checked_add(margin(max))?];
                both(ends.map(|millis| {
                    let scaled = millis.checked_mul(ty.units_per_day() / MILLIS_PER_DAY);
                    scaled.filter(|_| is_gregorian(millis / MILLIS_PER_DAY)).map(Datum::Int)
                }))
            }
            _ => None,
        }
    }
}
