//! A filter before it is bound to a schema: columns by name, and values as they were given.

use std::borrow::Cow;

use arrow_array::ArrayRef;

use super::literal::Literal;
use crate::{Error, Result};

/// Binding and evaluation recurse once for each level, so this bounds their use of the stack.
const MAX_DEPTH: usize = 500;

/// An unbound filter.
#[derive(Debug)]
pub enum Expr<'a> {
    /// `TRUE` or `FALSE`.
    Const(bool),
    /// The `AND` or the `OR` of any number of parts.
    Join {
        /// True for `AND`.
        and: bool,
        /// A chain is one flat list, so its length costs no stack.
        parts: Vec<Expr<'a>>,
    },
    /// `NOT`, with SQL's meaning: the negation of unknown is unknown.
    Not(Box<Expr<'a>>),
    /// A test of one column.
    Term(Box<Term<'a>>),
    /// SQL text, which is parsed when it is bound. An error in it gives a position in this text.
    Text {
        /// The text as the user wrote it.
        text: Cow<'a, str>,
        /// How many levels of nesting enclose the text. They count toward the limit.
        depth: usize,
    },
}

/// A test of one column.
#[derive(Debug)]
pub struct Term<'a> {
    /// The name of the column, then the names of the struct fields to descend into.
    pub path: Vec<Cow<'a, str>>,
    /// The byte offset of the name, if the term was parsed from text.
    pub at: usize,
    /// The test.
    pub op: Op<'a>,
}

/// What a [`Term`] asks of its column.
#[derive(Debug)]
pub enum Op<'a> {
    /// The column alone, which must be a boolean.
    Bare,
    /// A comparison that has the column on its left.
    Compare(Sign, Operand<'a>),
    /// `IN`, with values that were parsed from text.
    In(Vec<Operand<'a>>),
    /// `IN`, with the values in an Arrow array.
    InArray(ArrayRef),
    /// `IS NULL`.
    IsNull,
    /// `IS NAN`.
    IsNan,
    /// `IS TRUE` or `IS FALSE`.
    Is(bool),
    /// `LIKE`.
    Like {
        /// `%` stands for any text, and `_` for any one character.
        pattern: Cow<'a, str>,
        /// The character that takes away the special meaning of the one after it.
        escape: Option<char>,
    },
    /// The column starts with this text, in which no character is special.
    StartsWith(Cow<'a, str>),
}

/// A value that a column is compared with.
#[derive(Debug)]
pub struct Operand<'a> {
    /// The value.
    pub literal: Literal<'a>,
    /// The byte offset of the value, if it was parsed from text.
    pub at: usize,
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// `=`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

impl Sign {
    /// The operator that a symbol stands for, if any.
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "=" | "==" => Self::Equal,
            "!=" | "<>" => Self::NotEqual,
            "<" => Self::Less,
            "<=" => Self::LessOrEqual,
            ">" => Self::Greater,
            ">=" => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    /// The usual way to write the operator.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }

    /// The operator that means the same when the two sides are swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}

/// Refuses a level of nesting that is too deep. Whatever builds an [`Expr`] must call this for each
/// level. A level is a pair of parentheses in the filter's text.
pub fn check_depth(depth: usize) -> Result<()> {
    if depth <= MAX_DEPTH {
        return Ok(());
    }
    Err(Error::filter(format!("parentheses nest too deep: the limit is {MAX_DEPTH} levels")))
}
