//! Column statistics, and the one evaluator that prunes with them.
//!
//! An item is whatever has statistics: a manifest, a partition, a file, a row group or a page.
//! [`Facts`] describes one column in one item, and [`Stats`] holds the facts of many items in flat
//! arrays, so that a leaf is judged on all of them in one tight loop.

use std::ops::Range;

use super::leaf::{Leaf, Test};
use super::project::Probe;
use super::tree::Verdict;
use super::values::Values;
use crate::transform::Transform;
use crate::types::{Datum, Kind, Type};

/// What is known of one column in one item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Facts<'a> {
    /// No ordinary value is less than this.
    pub lower: Option<Datum<'a>>,
    /// No ordinary value is greater than this.
    pub upper: Option<Datum<'a>>,
    /// Whether the item may hold a null.
    pub nulls: bool,
    /// Whether the item may hold a NaN.
    pub nans: bool,
    /// Whether the item may hold an ordinary value: one that is neither null nor NaN.
    pub ordinary: bool,
}

impl<'a> Facts<'a> {
    /// The facts of an item that may hold anything.
    pub const UNKNOWN: Self =
        Self { lower: None, upper: None, nulls: true, nans: true, ordinary: true };

    /// The facts of an item in which every row holds this value.
    #[inline(always)]
    pub fn exactly(value: Option<Datum<'a>>) -> Self {
        let (nulls, nans) = (value.is_none(), value.is_some_and(Datum::is_nan));
        let bound = value.filter(|_| !nans);
        Self { lower: bound, upper: bound, nulls, nans, ordinary: !nulls && !nans }
    }

    /// The facts that follow from the bounds and counts that a writer recorded. Any of them may be
    /// missing, and bounds that make no sense are ignored.
    #[inline(always)]
    pub fn recorded(
        ty: &Type,
        (lower, upper): (Option<Datum<'a>>, Option<Datum<'a>>),
        [values, nulls, nans]: [Option<i64>; 3],
    ) -> Self {
        let bounds = lower.zip(upper);
        // Iceberg Java orders uuids as signed numbers, and other writers as bytes. Old Parquet
        // writers ordered all bytes as signed, which can leave bounds the wrong way round.
        let unusable = [lower, upper].iter().any(|bound| bound.is_some_and(Datum::is_nan))
            || bounds.is_some_and(|(lower, upper)| lower > upper)
            || (matches!(ty, Type::Uuid) && lower != upper);
        let (lower, upper) = if unusable { (None, None) } else { (lower, upper) };
        let nans = if ty.is_float() { nans } else { Some(0) };
        let special = nulls.unwrap_or(0).saturating_add(nans.unwrap_or(0));
        let ordinary =
            lower.is_some() || values.is_none_or(|values| values <= 0 || values != special);
        Self { lower, upper, nulls: nulls != Some(0), nans: nans != Some(0), ordinary }
    }

    /// Whether the upper bound could be a truncated value of this type, given that
    /// writers keep at least `shortest` bytes of a string or binary value.
    #[inline(always)]
    pub fn upper_may_be_cut(&self, ty: &Type, shortest: usize) -> bool {
        match (self.upper, ty) {
            (Some(Datum::Bytes(upper)), Type::Fixed(size)) => upper.len() < *size as usize,
            (Some(Datum::Bytes(upper)), Type::Uuid) => upper.len() < 16,
            (Some(Datum::Bytes(upper)), _) => upper.len() >= shortest,
            _ => false,
        }
    }
}

// The bits of `Stats::flags`. The last two say that the item has that bound.
const NULLS: u8 = 1;
const NANS: u8 = 2;
const ORDINARY: u8 = 4;
const LOWER: u8 = 8;
const UPPER: u8 = 16;

/// The facts of one column in many items.
#[derive(Clone, Debug)]
pub struct Stats {
    kind: Kind,
    lower: Values,
    upper: Values,
    flags: Vec<u8>,
}

impl Stats {
    /// Empty statistics, with room for `capacity` items. `kind` is `None` for a type without order.
    pub fn new(kind: Option<Kind>, capacity: usize) -> Self {
        let kind = kind.unwrap_or(Kind::Int);
        let (lower, upper) = (Values::new(kind, capacity), Values::new(kind, capacity));
        Self { kind, lower, upper, flags: Vec::with_capacity(capacity) }
    }

    /// The statistics of these items.
    pub fn of<'a>(kind: Option<Kind>, items: impl IntoIterator<Item = Facts<'a>>) -> Self {
        let items = items.into_iter();
        let mut stats = Self::new(kind, items.size_hint().0);
        items.for_each(|facts| stats.push(facts));
        stats
    }

    /// Adds an item. A bound of the wrong kind counts as missing.
    #[inline(always)]
    pub fn push(&mut self, facts: Facts) {
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        self.flags.push(
            flag(facts.nulls, NULLS)
                | flag(facts.nans, NANS)
                | flag(facts.ordinary, ORDINARY)
                | flag(self.lower.push(facts.lower), LOWER)
                | flag(self.upper.push(facts.upper), UPPER),
        );
    }

    /// Adds an item whose upper bound may be only the first bytes of the greatest value.
    ///
    /// The spec requires a writer to round a truncated upper bound up, but some writers only cut
    /// it. So the bound is raised here, above every value that starts with it.
    pub fn push_with_cut_upper(&mut self, facts: Facts, ty: &Type) {
        let Some(Datum::Bytes(upper)) = facts.upper else { return self.push(facts) };
        let raised = match ty {
            // This byte is above every byte that occurs in UTF-8.
            Type::String => Some([upper, &[u8::MAX]].concat()),
            _ => (upper.iter().rposition(|byte| *byte < u8::MAX))
                .map(|last| [&upper[..last], &[upper[last] + 1]].concat()),
        };
        self.push(Facts { upper: raised.as_deref().map(Datum::Bytes), ..facts });
    }

    /// The facts of one item.
    #[inline(always)]
    pub fn get(&self, item: usize) -> Facts<'_> {
        facts(self.flags[item], self.lower.get(item), self.upper.get(item))
    }

    /// The value of an item whose facts came from [`Facts::exactly`]. `None` stands for null.
    pub fn value(&self, item: usize) -> Option<Datum<'_>> {
        let facts = self.get(item);
        facts.lower.or(facts.nans.then_some(Datum::Float(f64::NAN)))
    }

    /// The indexes of all the items.
    pub fn all(&self) -> Range<usize> {
        0..self.flags.len()
    }

    /// The memory that the statistics take, in bytes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.lower.bytes() + self.upper.bytes() + self.flags.capacity()
    }

    /// Statistics with a single item, whose facts hold for all of these items together.
    pub fn union(&self) -> Self {
        let any = self.flags.iter().fold(0, |any, flags| any | flags);
        let with_values = || self.all().filter(|item| self.flags[*item] & ORDINARY != 0);
        let known = with_values().fold(LOWER | UPPER, |known, item| known & self.flags[item]);
        let lower = with_values().map(|item| self.lower.get(item)).min_by(Datum::total_cmp);
        let upper = with_values().map(|item| self.upper.get(item)).max_by(Datum::total_cmp);
        let facts = Facts {
            lower: lower.filter(|_| known & LOWER != 0),
            upper: upper.filter(|_| known & UPPER != 0),
            nulls: any & NULLS != 0,
            nans: any & NANS != 0,
            ordinary: any & ORDINARY != 0,
        };
        Self::of(Some(self.kind), [facts])
    }

    /// The leaf's verdict on each item in the range. `self` describes the leaf's column.
    pub fn judge(&self, leaf: &Leaf, items: Range<usize>) -> Vec<Verdict> {
        if leaf.transform != Transform::Identity {
            return items.map(|item| judge_transformed(leaf, self.get(item))).collect();
        }
        self.each(items, |facts| verdict(leaf, facts, passes(&leaf.test, facts)))
    }

    /// The leaf's verdict on each item in the range. `self` describes the probe's partition field.
    pub fn judge_partitions(
        &self,
        leaf: &Leaf,
        probe: &Probe,
        items: Range<usize>,
    ) -> Vec<Verdict> {
        let Some((inclusive, strict)) = probe.tests() else {
            return self.each(items, |facts| verdict(leaf, facts, passes(&leaf.test, facts)));
        };
        self.each(items, |facts| {
            let some = inclusive.iter().any(|test| passes(test, facts).0);
            let all = strict.is_some_and(|test| passes(test, facts).1);
            verdict(leaf, facts, (some, all))
        })
    }

    #[inline(always)]
    fn each(&self, items: Range<usize>, judge: impl Fn(Facts) -> Verdict) -> Vec<Verdict> {
        match (&self.lower, &self.upper) {
            (Values::Int(lower), Values::Int(upper)) => {
                let bounds = lower[items.clone()].iter().zip(&upper[items.clone()]);
                let each = self.flags[items].iter().zip(bounds);
                each.map(|(flags, (low, high))| {
                    judge(facts(*flags, Datum::Int(*low), Datum::Int(*high)))
                })
                .collect()
            }
            _ => items.map(|item| judge(self.get(item))).collect(),
        }
    }
}

#[inline(always)]
fn facts<'a>(flags: u8, lower: Datum<'a>, upper: Datum<'a>) -> Facts<'a> {
    Facts {
        lower: (flags & LOWER != 0).then_some(lower),
        upper: (flags & UPPER != 0).then_some(upper),
        nulls: flags & NULLS != 0,
        nans: flags & NANS != 0,
        ordinary: flags & ORDINARY != 0,
    }
}

/// Whether some of the ordinary values may pass the test, and whether all of them must.
#[inline(always)]
fn passes(test: &Test, Facts { lower, upper, .. }: Facts) -> (bool, bool) {
    // `first` is the least of the test's values that is not below the lower bound.
    let equals_one = |first: Option<Datum>| {
        let some = first.is_some_and(|first| upper.is_none_or(|upper| first <= upper));
        (some, some && lower.is_some() && lower == upper)
    };
    match test {
        Test::Any => (true, true),
        Test::Like(_) => (true, false),
        Test::Below { bound, inclusive } => {
            let bound = bound.datum();
            let below = |value| if *inclusive { value <= bound } else { value < bound };
            (lower.is_none_or(below), upper.is_some_and(below))
        }
        Test::Equal(only) => {
            equals_one(Some(only.datum()).filter(|only| lower.is_none_or(|lower| *only >= lower)))
        }
        Test::In(set) => equals_one(set.first_from(lower)),
        Test::StartsWith(prefix) => {
            let head = |bound| match bound {
                Some(Datum::Bytes(bytes)) => Some(&bytes[..bytes.len().min(prefix.len())]),
                _ => None,
            };
            let (lower, upper, prefix) = (head(lower), head(upper), &prefix[..]);
            let some =
                lower.is_none_or(|low| low <= prefix) && upper.is_none_or(|high| high >= prefix);
            (some, lower == Some(prefix) && upper == Some(prefix))
        }
    }
}

/// Combines the result of [`passes`] with the leaf's negation and its outcomes for null and NaN.
#[inline(always)]
fn verdict(leaf: &Leaf, facts: Facts, (some, all): (bool, bool)) -> Verdict {
    let (some, all) = if leaf.negated { (!all, !some) } else { (some, all) };
    let may_match = (facts.ordinary & some)
        | (facts.nulls & leaf.matches_null)
        | (facts.nans & leaf.matches_nan);
    let may_fail = (facts.ordinary & !all)
        | (facts.nulls & !leaf.matches_null)
        | (facts.nans & !leaf.matches_nan);
    match (may_match, may_fail) {
        (false, _) => Verdict::Never,
        (true, true) => Verdict::Maybe,
        (true, false) => Verdict::Always,
    }
}

/// The verdict of a leaf that tests a transform of its column, from the column's own facts.
fn judge_transformed(leaf: &Leaf, facts: Facts) -> Verdict {
    let keeps_order = leaf.transform.is_temporal() || facts.lower == facts.upper;
    let image = |bound: Option<Datum>| {
        leaf.transform.apply_one(bound.filter(|_| keeps_order)?, &leaf.column.ty)
    };
    let (lower, upper) = (image(facts.lower), image(facts.upper));
    let (lower, upper) = (lower.as_ref().map(|v| v.datum()), upper.as_ref().map(|v| v.datum()));
    let images = Facts { lower, upper, ..facts };
    verdict(leaf, images, passes(&leaf.test, images))
}
