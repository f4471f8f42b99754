//! The leaves of a bound filter. Each is one test of one column.

use std::sync::Arc;

use super::set::ValueSet;
use super::tree::Tree;
use super::values::Values;
use crate::transform::Transform;
use crate::types::{Column, Datum, Kind, Type, Value};

/// A filter that is bound to field ids, so it keeps its meaning when columns are renamed.
pub type Filter = Tree<Arc<Leaf>>;

impl Filter {
    /// The distinct columns that the filter reads, in the order of their ids.
    pub fn columns(&self) -> Vec<Arc<Column>> {
        let mut columns: Vec<_> = self.leaves().iter().map(|leaf| leaf.column.clone()).collect();
        columns.sort_unstable_by_key(|column| column.id);
        columns.dedup_by_key(|column| column.id);
        columns
    }
}

/// A test of ordinary values, which are those that are neither null nor NaN.
#[derive(Clone, Debug)]
pub enum Test {
    /// Every ordinary value passes.
    Any,
    /// The value is less than a bound. A negated leaf turns this into "greater than".
    Below {
        /// The bound.
        bound: Value,
        /// Whether the bound itself passes.
        inclusive: bool,
    },
    /// The value equals this one.
    Equal(Value),
    /// The value is in this set.
    In(Arc<ValueSet>),
    /// The value starts with these bytes.
    StartsWith(Vec<u8>),
    /// The value matches this `LIKE` pattern, whose escape character is the backslash.
    Like(String),
}

impl Test {
    /// The test for being one of these values, which are all of one kind and are not NaN.
    pub fn one_of<'a>(values: impl IntoIterator<Item = Datum<'a>>) -> Self {
        let mut values = values.into_iter().peekable();
        let kind = values.peek().map_or(Kind::Int, |first| first.kind());
        let mut list = Values::new(kind, values.size_hint().0);
        for value in values {
            list.push(Some(value));
        }
        Self::one_of_list(list)
    }

    pub(super) fn one_of_list(values: Values) -> Self {
        let set = ValueSet::new(values);
        match set.values().len() {
            1 => Self::Equal(set.values().get(0).to_value()),
            _ => Self::In(Arc::new(set)),
        }
    }

    /// The values that pass an `Equal` or an `In`. `None` for any other test.
    pub(super) fn members(&self) -> Option<impl Iterator<Item = Datum<'_>>> {
        let (one, set) = match self {
            Self::Equal(value) => (Some(value.datum()), None),
            Self::In(set) => (None, Some(set.iter())),
            _ => return None,
        };
        Some(one.into_iter().chain(set.into_iter().flatten()))
    }

    /// The values of an `Equal` or an `In` that lie within these bounds. Other tests have none.
    pub fn members_between<'a>(
        &'a self,
        lower: Option<Datum<'a>>,
        upper: Option<Datum<'a>>,
    ) -> impl Iterator<Item = Datum<'a>> {
        let (one, set) = match self {
            Self::Equal(value) => (Some(value.datum()), None),
            Self::In(set) => (None, Some(set.iter_from(lower))),
            _ => (None, None),
        };
        let one = one.filter(|value| lower.is_none_or(|lower| *value >= lower));
        let values = one.into_iter().chain(set.into_iter().flatten());
        values.take_while(move |value| upper.is_none_or(|upper| *value <= upper))
    }
}

/// A test of one column, with its outcome for null and for NaN.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// The column that is tested.
    pub column: Arc<Column>,
    /// The transform that is applied to the column before the test. In a user's filter it is always
    /// the identity.
    pub transform: Transform,
    /// The test of ordinary values.
    pub test: Test,
    /// If true, an ordinary value matches when it fails the test.
    pub negated: bool,
    /// Whether a null matches.
    pub matches_null: bool,
    /// Whether a NaN matches.
    pub matches_nan: bool,
}

impl Leaf {
    /// A leaf that matches the ordinary values that pass the test, and nothing else.
    pub fn new(column: Arc<Column>, test: Test) -> Self {
        let transform = Transform::Identity;
        Self { column, transform, test, negated: false, matches_null: false, matches_nan: false }
    }

    /// A leaf that matches exactly these values. Unlike SQL's `IN`, it matches null or NaN if that
    /// is among them.
    pub fn among(column: Arc<Column>, values: impl IntoIterator<Item = Option<Value>>) -> Self {
        let (mut ordinary, mut matches_null, mut matches_nan) = (Vec::new(), false, false);
        for value in values {
            match value {
                None => matches_null = true,
                Some(value) if value.datum().is_nan() => matches_nan = true,
                Some(value) => ordinary.push(value),
            }
        }
        let test = Test::one_of(ordinary.iter().map(Value::datum));
        Self { matches_null, matches_nan, ..Self::new(column, test) }
    }

    /// Whether the only ordinary values that match are those that the test lists.
    pub fn is_lookup(&self) -> bool {
        self.transform == Transform::Identity && !self.negated && self.test.members().is_some()
    }

    /// What is left of a lookup where none of its values occurs: it may still match null or NaN.
    pub fn without_members(&self) -> Filter {
        Self { test: Test::Any, negated: true, ..self.clone() }.into_filter()
    }

    /// The filter that consists of this leaf, or `FALSE` if no value can match it.
    pub fn into_filter(mut self) -> Filter {
        self.matches_nan &= self.column.ty.is_float();
        if matches!(&self.test, Test::In(set) if set.values().len() == 0) {
            (self.test, self.negated) = (Test::Any, !self.negated);
        }
        match self.test {
            Test::Any if self.negated && !self.matches_null && !self.matches_nan => {
                Tree::Const(false)
            }
            _ => Tree::Leaf(Arc::new(self)),
        }
    }

    /// The type of the values that the test sees, after the transform.
    pub fn ty(&self) -> Type {
        self.transform.result_type(&self.column.ty).unwrap_or(Type::Unknown)
    }
}
