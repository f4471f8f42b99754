//! Binds a filter to a schema: it resolves names to columns, converts literals to the columns'
//! types, and moves every `NOT` down into the leaves.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::expr::{Expr, Op, Operand, Sign, Term};
use super::leaf::{Filter, Leaf, Test};
use super::lex::locate;
use super::list::for_each_literal;
use super::literal::Literal;
use super::parse::parse;
use super::tree::Tree;
use super::values::Values;
use crate::types::text::Place;
use crate::types::{Column, Kind, Schema, Type, Value};
use crate::{Error, Result};

impl Filter {
    /// Binds an expression to a schema.
    ///
    /// Without `case_sensitive`, a name that matches no column exactly may match one in another
    /// letter case. Fails if a column does not exist, or if a test or a value does not suit it.
    pub fn bind(expr: &Expr, schema: &Schema, case_sensitive: bool) -> Result<Self> {
        Binder { text: None, schema, case_sensitive, columns: HashMap::new() }.bind(expr, false)
    }

    /// Parses SQL text and binds it, as [`Self::bind`] does.
    pub fn parse(text: &str, schema: &Schema, case_sensitive: bool) -> Result<Self> {
        Self::bind(&Expr::Text { text: text.into(), depth: 0 }, schema, case_sensitive)
    }
}

struct Binder<'a> {
    /// The text that the expression was parsed from, for the positions in errors.
    text: Option<&'a str>,
    schema: &'a Schema,
    case_sensitive: bool,
    columns: HashMap<&'a [Cow<'a, str>], Arc<Column>>,
}

impl<'a> Binder<'a> {
    // This function recurses, so the work on leaves is kept out of its stack frame.
    fn bind(&mut self, expr: &'a Expr<'a>, negate: bool) -> Result<Filter> {
        match expr {
            Expr::Const(value) => Ok(Tree::Const(*value != negate)),
            Expr::Not(inner) => self.bind(inner, !negate),
            Expr::Term(term) => self.term(term, negate),
            Expr::Text { text, depth } => self.text(text, *depth, negate),
            Expr::Join { and, parts } => {
                let mut bound = Vec::with_capacity(parts.len());
                for part in parts {
                    bound.push(self.bind(part, negate)?);
                }
                Ok(merge_sets(*and != negate, bound))
            }
        }
    }

    #[inline(never)]
    fn text(&self, text: &str, depth: usize, negate: bool) -> Result<Filter> {
        let (expr, schema, case_sensitive) =
            (parse(text, depth)?, self.schema, self.case_sensitive);
        Binder { text: Some(text), schema, case_sensitive, columns: HashMap::new() }
            .bind(&expr, negate)
    }

    fn error(&self, at: usize, column: &str, why: &str) -> Error {
        let error = Error::filter(why).with_column(column);
        match self.text {
            Some(text) => locate(error, text, at),
            None => error,
        }
    }

    fn column(&mut self, term: &'a Term<'a>) -> Result<Arc<Column>> {
        if let Some(column) = self.columns.get(&term.path[..]) {
            return Ok(column.clone());
        }
        let path: Vec<&str> = term.path.iter().map(AsRef::as_ref).collect();
        let found = self.schema.find(&path, self.case_sensitive);
        let column = Arc::new(found.map_err(|why| self.error(term.at, &path.join("."), &why))?);
        self.columns.insert(&term.path, column.clone());
        Ok(column)
    }

    #[inline(never)]
    fn term(&mut self, term: &'a Term<'a>, negate: bool) -> Result<Filter> {
        let column = self.column(term)?;
        let ty = &column.ty;
        let refuse = |what: &str| {
            let why = format!("the column {:?} has type {ty}, and {what}", column.name());
            Err(self.error(term.at, &column.name(), &why))
        };
        // `x != 1` is `NOT x = 1`, even for NaN. The other comparisons are all false for NaN.
        let negate = negate != matches!(term.op, Op::Compare(Sign::NotEqual, _));
        // The arguments describe the term before it is negated. `reversed` says that it matches the
        // values that fail the test. `nan` and `null` are its outcomes, where `None` is unknown.
        let leaf = |test, reversed: bool, nan: bool, null: Option<bool>| {
            let (negated, matches_nan) = (reversed != negate, nan != negate);
            let matches_null = null.is_some_and(|null| null != negate);
            Leaf { negated, matches_nan, matches_null, ..Leaf::new(column.clone(), test) }
                .into_filter()
        };
        let compare = |test, reversed| leaf(test, reversed, false, None);
        // `x NOT IN (1, NULL)` is false or unknown for every x.
        let one_of = |values, has_null: bool| match has_null && negate {
            true => Tree::Const(false),
            false => compare(Test::one_of_list(values), false),
        };
        let new_list = |capacity| Values::new(ty.kind().unwrap_or(Kind::Int), capacity);
        let equals = |value: bool| Test::Equal(Value::Int(value.into()));
        Ok(match &term.op {
            Op::IsNull => leaf(Test::Any, true, false, Some(true)),
            _ if *ty == Type::Unknown => Tree::Const(false),
            _ if ty.kind().is_none() => return refuse("allows only IS NULL and IS NOT NULL"),
            Op::IsNan if ty.is_float() => leaf(Test::Any, true, true, None),
            Op::IsNan => return refuse("IS NAN needs a float or a double"),
            Op::Bare if *ty == Type::Boolean => compare(equals(true), false),
            Op::Is(value) if *ty == Type::Boolean => {
                leaf(equals(*value), false, false, Some(false))
            }
            Op::Bare | Op::Is(_) => return refuse("must be compared with a value"),
            Op::Like { .. } | Op::StartsWith(_) if *ty != Type::String => {
                return refuse("LIKE needs a string");
            }
            Op::StartsWith(prefix) => compare(Test::StartsWith(prefix.as_bytes().into()), false),
            Op::Like { pattern, escape } => {
                let tests = like_tests(pattern, *escape).ok_or_else(|| {
                    let why = "the LIKE pattern ends in its escape character";
                    self.error(term.at, &column.name(), why)
                })?;
                Tree::join(!negate, tests.into_iter().map(|test| compare(test, false)))
            }
            Op::Compare(_, Operand { literal: Literal::Null, .. }) => Tree::Const(false),
            Op::Compare(sign, Operand { literal, at }) => {
                let (test, reversed) = comparison(*sign, self.place(literal, *at, &column)?);
                compare(test, reversed)
            }
            Op::In(operands) => {
                let (mut values, mut has_null) = (new_list(operands.len()), false);
                for Operand { literal, at } in operands {
                    match literal {
                        Literal::Null => has_null = true,
                        _ => self.add_member(&mut values, literal, *at, &column)?,
                    }
                }
                one_of(values, has_null)
            }
            Op::InArray(array) => {
                let mut values = new_list(array.len());
                for_each_literal(array, |value| self.add_member(&mut values, &value, 0, &column))?;
                one_of(values, array.logical_null_count() > 0)
            }
        })
    }

    /// Adds a value of an `IN` to the list, unless no value of the column's type equals it.
    #[inline(always)]
    fn add_member(
        &self,
        values: &mut Values,
        literal: &Literal,
        at: usize,
        column: &Column,
    ) -> Result<()> {
        if let Some(value) = literal.as_datum(&column.ty).filter(|value| !value.is_nan()) {
            values.push(Some(value));
        } else if let Place::At(value) = self.place(literal, at, column)? {
            values.push(Some(value.datum()));
        }
        Ok(())
    }

    /// Where a literal, which is not null, falls among the values of the column's type.
    fn place(&self, literal: &Literal, at: usize, column: &Column) -> Result<Place> {
        let ty = &column.ty;
        let why = match literal.place(ty) {
            Some(Place::At(value)) if value.datum().is_nan() => "to find NaN, write IS NAN".into(),
            Some(place) => return Ok(place),
            None => {
                let example = match ty {
                    Type::Date => " (write '2024-03-05')",
                    Type::Timestamp { .. } => {
                        " (write '2024-03-05 10:30:00', with or without an offset)"
                    }
                    Type::Time => " (write '10:30:00')",
                    Type::String => " (text goes in single quotes)",
                    _ => "",
                };
                let shown: String = literal.to_string().chars().take(40).collect();
                let name = column.name();
                format!("cannot compare the {ty} column {name:?} with {shown:?}{example}")
            }
        };
        Err(self.error(at, &column.name(), &why))
    }
}

/// The test for a comparison, and whether the comparison holds for the values that fail it. `!=` is
/// treated as `=`, since the caller has already turned it into a negation.
fn comparison(sign: Sign, place: Place) -> (Test, bool) {
    let above = matches!(sign, Sign::Greater | Sign::GreaterOrEqual);
    match (sign, place) {
        (Sign::Equal | Sign::NotEqual, Place::At(value)) => (Test::Equal(value), false),
        (Sign::Equal | Sign::NotEqual, _) => (Test::Any, true),
        (_, Place::At(bound)) => {
            let inclusive = matches!(sign, Sign::LessOrEqual | Sign::Greater);
            (Test::Below { bound, inclusive }, above)
        }
        (_, Place::After(bound)) => (Test::Below { bound, inclusive: true }, above),
        (_, Place::AboveAll) => (Test::Any, above),
        (_, Place::BelowAll) => (Test::Any, !above),
    }
}

/// The tests that a value must pass to match a `LIKE` pattern: one for its literal prefix, which
/// can prune, and one for the whole pattern if the prefix is not enough. `None` if the pattern ends
/// in its escape character.
fn like_tests(pattern: &str, escape: Option<char>) -> Option<Vec<Test>> {
    // `rewritten` is the same pattern with the backslash as its escape character.
    let (mut prefix, mut rewritten) = (String::new(), String::new());
    let (mut has_wildcard, mut prefix_is_enough) = (false, true);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if Some(c) != escape && matches!(c, '%' | '_') {
            (has_wildcard, prefix_is_enough) = (true, prefix_is_enough && c == '%');
            rewritten.push(c);
            continue;
        }
        let c = if Some(c) == escape { chars.next()? } else { c };
        rewritten.extend(matches!(c, '%' | '_' | '\\').then_some('\\').into_iter().chain([c]));
        if has_wildcard { prefix_is_enough = false } else { prefix.push(c) }
    }
    if !has_wildcard {
        return Some(vec![Test::Equal(Value::Bytes(prefix.into()))]);
    }
    let starts = (prefix_is_enough || !prefix.is_empty()).then(|| Test::StartsWith(prefix.into()));
    Some(starts.into_iter().chain((!prefix_is_enough).then_some(Test::Like(rewritten))).collect())
}

/// Joins the parts. On the way, `a = 1 OR a = 2` becomes one `IN`, and `a != 1 AND a != 2` becomes
/// one `NOT IN`, which takes the place of the first of its terms.
#[inline(never)]
fn merge_sets(and: bool, parts: Vec<Filter>) -> Filter {
    let parts = match Tree::join(and, parts) {
        Tree::And(parts) if and => parts,
        Tree::Or(parts) if !and => parts,
        single => return single,
    };
    let can_merge =
        |leaf: &Leaf| leaf.negated == and && !leaf.matches_null && leaf.test.members().is_some();
    // For each column, the index in `kept` of its first such term, and all such terms.
    let mut sets: HashMap<i32, (usize, Vec<Arc<Leaf>>)> = HashMap::new();
    let mut kept = Vec::new();
    for part in parts {
        if let Tree::Leaf(leaf) = &part
            && can_merge(leaf)
        {
            let (_, leaves) = sets.entry(leaf.column.id).or_insert((kept.len(), Vec::new()));
            leaves.push(leaf.clone());
            if leaves.len() > 1 {
                continue;
            }
        }
        kept.push(part);
    }
    for (index, leaves) in sets.into_values().filter(|(_, leaves)| leaves.len() > 1) {
        let test = Test::one_of(leaves.iter().filter_map(|leaf| leaf.test.members()).flatten());
        kept[index] = Leaf { test, ..Leaf::clone(&leaves[0]) }.into_filter();
    }
    Tree::join(and, kept)
}
