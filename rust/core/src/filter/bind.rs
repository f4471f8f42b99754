//! Ties parsed filters to a schema: names to columns, literals to types, `NOT` into the leaves.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::lex::error_at;
use super::parse::{Form, Literal, Op, Syntax, Term};
use super::{Filter, Leaf, Test, Tree};
use crate::Result;
use crate::types::text::{self, Place};
use crate::types::{Column, Schema, Type, Value};

pub fn bind(syntax: &Syntax, text: &str, schema: &Schema, case_sensitive: bool) -> Result<Filter> {
    Binder { text, schema, case_sensitive, columns: HashMap::new() }.bind(syntax, false)
}

struct Binder<'a> {
    text: &'a str,
    schema: &'a Schema,
    case_sensitive: bool,
    columns: HashMap<&'a [Cow<'a, str>], Arc<Column>>,
}

impl<'a> Binder<'a> {
    fn bind(&mut self, syntax: &'a Syntax<'a>, negate: bool) -> Result<Filter> {
        match syntax {
            Syntax::Const(value) => Ok(Tree::Const(*value != negate)),
            Syntax::Not(inner) => self.bind(inner, !negate),
            Syntax::Term(term) => self.term(term, negate),
            Syntax::Join { and, parts } => {
                let mut bound = Vec::with_capacity(parts.len());
                for part in parts {
                    bound.push(self.bind(part, negate)?);
                }
                Ok(merge_sets(*and != negate, bound))
            }
        }
    }

    fn column(&mut self, term: &'a Term<'a>) -> Result<Arc<Column>> {
        if let Some(column) = self.columns.get(&term.path[..]) {
            return Ok(column.clone());
        }
        let path: Vec<&str> = term.path.iter().map(AsRef::as_ref).collect();
        let found = self.schema.find(&path, self.case_sensitive);
        let column = Arc::new(
            found.map_err(|why| error_at(self.text, term.at, &why).with_column(path.join(".")))?,
        );
        self.columns.insert(&term.path, column.clone());
        Ok(column)
    }

    #[inline(never)]
    fn term(&mut self, term: &'a Term<'a>, negate: bool) -> Result<Filter> {
        let column = self.column(term)?;
        let ty = &column.ty;
        let refuse = |what: &str| {
            let why = format!("the column {:?} has type {ty}, and {what}", column.name());
            Err(error_at(self.text, term.at, &why))
        };
        // `reversed` says that the positive form matches the values that fail the test.
        let leaf = |test, reversed: bool, nan: bool, null: Option<bool>| {
            let (negated, matches_nan) = (reversed != negate, nan != negate);
            let matches_null = null.is_some_and(|null| null != negate);
            Leaf { negated, matches_nan, matches_null, ..Leaf::new(column.clone(), test) }
                .into_filter()
        };
        let compare = |test, reversed| leaf(test, reversed, false, None);
        let only = |value: bool| Test::In(vec![Value::Int(value.into())]);
        Ok(match &term.op {
            Op::IsNull => leaf(Test::Any, true, false, Some(true)),
            _ if *ty == Type::Unknown => Tree::Const(false),
            _ if ty.kind().is_none() => return refuse("allows only IS NULL and IS NOT NULL"),
            Op::IsNan if ty.is_float() => leaf(Test::Any, true, true, None),
            Op::IsNan => return refuse("IS NAN needs a float or a double"),
            Op::Bare if *ty == Type::Boolean => compare(only(true), false),
            Op::Is(value) if *ty == Type::Boolean => leaf(only(*value), false, false, Some(false)),
            Op::Bare | Op::Is(_) => return refuse("must be compared with a value"),
            Op::Like { .. } if *ty != Type::String => return refuse("LIKE needs a string"),
            Op::Like { pattern, escape } => {
                let tests = like_tests(pattern, *escape).ok_or_else(|| {
                    error_at(self.text, term.at, "the LIKE pattern ends in its escape character")
                })?;
                Tree::join(!negate, tests.into_iter().map(|test| compare(test, false)))
            }
            Op::Order { below, inclusive, literal } => match self.place(literal, &column)? {
                None => Tree::Const(false),
                Some(Place::At(bound)) => {
                    compare(Test::Below { bound, inclusive: inclusive == below }, !below)
                }
                Some(Place::After(bound)) => {
                    compare(Test::Below { bound, inclusive: true }, !below)
                }
                Some(Place::AboveAll) => compare(Test::Any, !below),
                Some(Place::BelowAll) => compare(Test::Any, *below),
            },
            Op::In(literals) => {
                let mut values = Vec::with_capacity(literals.len());
                let mut has_null = false;
                for literal in literals {
                    match self.place(literal, &column)? {
                        Some(Place::At(value)) => values.push(value),
                        place => has_null |= place.is_none(),
                    }
                }
                // `x NOT IN (1, NULL)` is false or unknown for every x.
                if has_null && negate {
                    Tree::Const(false)
                } else {
                    compare(Test::one_of(values), false)
                }
            }
        })
    }

    /// `None` for `NULL`.
    fn place(&self, literal: &Literal, column: &Column) -> Result<Option<Place>> {
        use Type::*;
        let ty = &column.ty;
        let suits = match literal.form {
            Form::Null => return Ok(None),
            Form::Text => true,
            Form::Boolean => *ty == Boolean,
            Form::Number => matches!(ty, Int | Long | Float | Double | Decimal { .. }),
            Form::Hex => matches!(ty, Binary | Fixed(_) | Uuid),
            Form::Date | Form::Timestamp => matches!(ty, Date | Timestamp { .. }),
            Form::Time => *ty == Time,
            Form::Uuid => *ty == Uuid,
        };
        let read_as = if (literal.form, ty) == (Form::Text, &Binary) { &String } else { ty };
        let read_as =
            if literal.form == Form::Text && matches!(ty, Fixed(_)) { &String } else { read_as };
        let why = match text::parse(&literal.text, read_as).filter(|_| suits) {
            Some(Place::At(value)) if value.datum().is_nan() => "to find NaN, write IS NAN".into(),
            Some(place) => return Ok(Some(place)),
            None => {
                let example = match ty {
                    Date => " (write '2024-03-05')",
                    Timestamp { .. } => " (write '2024-03-05 10:30:00', with or without an offset)",
                    Time => " (write '10:30:00')",
                    String => " (text goes in single quotes)",
                    _ => "",
                };
                let shown: std::string::String = literal.text.chars().take(40).collect();
                format!(
                    "cannot compare the {ty} column {:?} with {shown:?}{example}",
                    column.name()
                )
            }
        };
        Err(error_at(self.text, literal.at, &why))
    }
}

/// The tests whose conjunction is the pattern: its prefix, which prunes, and the rest if needed.
fn like_tests(pattern: &str, escape: Option<char>) -> Option<Vec<Test>> {
    let (mut prefix, mut standard) = (String::new(), String::new());
    let (mut wild, mut prefix_is_all) = (false, true);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if Some(c) != escape && matches!(c, '%' | '_') {
            (wild, prefix_is_all) = (true, prefix_is_all && c == '%');
            standard.push(c);
            continue;
        }
        let c = if Some(c) == escape { chars.next()? } else { c };
        standard.extend(matches!(c, '%' | '_' | '\\').then_some('\\').into_iter().chain([c]));
        if wild { prefix_is_all = false } else { prefix.push(c) }
    }
    if !wild {
        return Some(vec![Test::In(vec![Value::Bytes(prefix.into())])]);
    }
    let starts = (prefix_is_all || !prefix.is_empty()).then(|| Test::StartsWith(prefix.into()));
    Some(starts.into_iter().chain((!prefix_is_all).then_some(Test::Like(standard))).collect())
}

/// Joins parts, making `a = 1 OR a = 2` one `IN`, and `a != 1 AND a != 2` one `NOT IN`.
#[inline(never)]
fn merge_sets(and: bool, parts: Vec<Filter>) -> Filter {
    let parts = match Tree::join(and, parts) {
        Tree::And(parts) if and => parts,
        Tree::Or(parts) if !and => parts,
        single => return single,
    };
    let mut sets: HashMap<i32, (usize, Leaf)> = HashMap::new();
    let mut kept = Vec::new();
    for part in parts {
        match part {
            Tree::Leaf(leaf) if leaf.negated == and && !leaf.matches_null => match &leaf.test {
                Test::In(values) => match sets.get_mut(&leaf.column.id) {
                    Some((_, Leaf { test: Test::In(all), .. })) => all.extend_from_slice(values),
                    _ => {
                        sets.insert(leaf.column.id, (kept.len(), Arc::unwrap_or_clone(leaf)));
                        kept.push(Tree::Const(and));
                    }
                },
                _ => kept.push(Tree::Leaf(leaf)),
            },
            other => kept.push(other),
        }
    }
    for (place, mut leaf) in sets.into_values() {
        if let Test::In(values) = leaf.test {
            leaf.test = Test::one_of(values);
        }
        kept[place] = leaf.into_filter();
    }
    Tree::join(and, kept)
}
