//! Restates the leaves of a bound filter in SQL's terms, to show them or to hand them to Python.
//!
//! A leaf has flags for null and NaN, which SQL lacks, so one leaf can take up to three conditions.

use std::fmt;

use super::expr::Sign;
use super::leaf::{Leaf, Test};
use super::lex::is_plain_name;
use super::set::ValueSet;
use super::tree::Tree;
use crate::transform::Transform;
use crate::types::{Datum, Type, text};

/// One SQL condition on the column of a leaf.
#[derive(Clone, Copy, Debug)]
pub struct Condition<'a> {
    /// The leaf, which gives the column and its type.
    pub leaf: &'a Leaf,
    /// The test.
    pub predicate: Predicate<'a>,
    /// Whether `NOT` applies to the test. It is never set for a comparison.
    pub negated: bool,
}

/// The test in a [`Condition`].
#[derive(Clone, Copy, Debug)]
pub enum Predicate<'a> {
    /// `IS NULL`.
    IsNull,
    /// `IS NAN`.
    IsNan,
    /// A comparison that has the column on its left.
    Compare(Sign, Datum<'a>),
    /// `IN`.
    In(&'a ValueSet),
    /// The value starts with this UTF-8 text.
    StartsWith(&'a [u8]),
    /// `LIKE`, with the backslash as the escape character.
    Like(&'a str),
}

impl Leaf {
    /// The SQL conditions that are true for exactly the rows that match this leaf.
    pub fn conditions(&self) -> Tree<Condition<'_>> {
        let condition =
            |predicate, negated| Tree::Leaf(Condition { leaf: self, predicate, negated });
        let compare = |sign, value| condition(Predicate::Compare(sign, value), false);
        let excludes_nan = self.column.ty.is_float() && !self.matches_nan;
        // The condition on ordinary values, and whether NaN satisfies it too.
        let (mut ordinary, includes_nan) = match (&self.test, self.negated) {
            (Test::Any, true) => (Tree::Const(false), false),
            (Test::Any, false) if excludes_nan => (condition(Predicate::IsNan, true), false),
            (Test::Any, false) => (condition(Predicate::IsNull, true), true),
            (Test::Below { bound, inclusive }, negated) => {
                let sign = match (negated, inclusive) {
                    (false, false) => Sign::Less,
                    (false, true) => Sign::LessOrEqual,
                    (true, false) => Sign::GreaterOrEqual,
                    (true, true) => Sign::Greater,
                };
                (compare(sign, bound.datum()), false)
            }
            (Test::Equal(value), false) => (compare(Sign::Equal, value.datum()), false),
            (Test::Equal(value), true) => (compare(Sign::NotEqual, value.datum()), true),
            (Test::In(set), negated) => (condition(Predicate::In(set), negated), negated),
            (Test::StartsWith(prefix), negated) => {
                (condition(Predicate::StartsWith(prefix), negated), false)
            }
            (Test::Like(pattern), negated) => (condition(Predicate::Like(pattern), negated), false),
        };
        if includes_nan && excludes_nan {
            ordinary = Tree::join(true, [ordinary, condition(Predicate::IsNan, true)]);
        }
        let nan = (self.matches_nan && !includes_nan).then(|| condition(Predicate::IsNan, false));
        let null = self.matches_null.then(|| condition(Predicate::IsNull, false));
        Tree::join(false, [Some(ordinary), nan, null].into_iter().flatten())
    }

    /// The column as filter text, inside its transform if it has one.
    fn subject(&self) -> String {
        let step = |name: &String| match is_plain_name(name) {
            true => name.clone(),
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        let path = self.column.path.iter().map(step).collect::<Vec<_>>().join(".");
        match &self.transform {
            Transform::Identity => path,
            transform => format!("{transform}({path})"),
        }
    }
}

/// Filter text that selects the same rows.
impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.conditions() {
            joined @ (Tree::And(_) | Tree::Or(_)) => write!(f, "({joined})"),
            single => single.fmt(f),
        }
    }
}

impl fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, ty) = (self.leaf.subject(), self.leaf.ty());
        let not = if self.negated { "NOT " } else { "" };
        let mut like = |pattern: &str| {
            let escape = if pattern.contains('\\') { " ESCAPE '\\'" } else { "" };
            write!(f, "{name} {not}LIKE {}{escape}", quoted(pattern))
        };
        match self.predicate {
            Predicate::Like(pattern) => like(pattern),
            Predicate::StartsWith(prefix) => {
                let prefix = String::from_utf8_lossy(prefix).replace('\\', "\\\\");
                like(&(prefix.replace('%', "\\%").replace('_', "\\_") + "%"))
            }
            Predicate::IsNull => write!(f, "{name} IS {not}NULL"),
            Predicate::IsNan => write!(f, "{name} IS {not}NAN"),
            Predicate::Compare(sign, value) => {
                write!(f, "{name} {} {}", sign.symbol(), literal(value, &ty))
            }
            Predicate::In(set) => {
                let values: Vec<_> = set.iter().map(|value| literal(value, &ty)).collect();
                write!(f, "{name} {not}IN ({})", values.join(", "))
            }
        }
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn literal(value: Datum, ty: &Type) -> String {
    let shown = text::show(value, ty);
    match (ty, value) {
        (_, Datum::Float(number)) if number.is_infinite() => quoted(&shown),
        (Type::Binary | Type::Fixed(_), _) => format!("X'{shown}'"),
        (Type::Date | Type::Time | Type::Timestamp { .. } | Type::String | Type::Uuid, _) => {
            quoted(&shown)
        }
        _ => shown,
    }
}
