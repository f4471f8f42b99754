//! Row filters: from an expression or SQL text to a test on statistics and on rows.
//!
//! A filter passes through three stages.
//!
//! 1. An [`Expr`] names its columns and holds [`Literal`]s. The Python package builds one directly,
//!    with the values of each `IN` as an Arrow array (`list`). Text that a user wrote is a leaf of
//!    it, which `lex` and `parse` turn into an `Expr` of its own.
//! 2. `bind` resolves an `Expr` against a schema. The result is a [`Filter`]: a [`Tree`] of `AND`
//!    and `OR` whose every [`Leaf`] tests one column with values of that column's type.
//! 3. A `Filter` is evaluated on statistics by [`Stats`], on partition values through a [`Probe`],
//!    and on rows by [`matching_rows`]. `condition` turns it back into the terms of SQL.
//!
//! A bound filter has no `NOT` above its leaves, and each leaf says whether it matches null and
//! whether it matches NaN. SQL's "unknown" can therefore be treated as false everywhere, and
//! two-valued logic gives the same rows as SQL's three-valued logic.

mod bind;
mod condition;
mod expr;
mod leaf;
mod lex;
mod list;
mod literal;
mod parse;
mod project;
mod rows;
mod set;
mod stats;
mod tree;
mod values;

pub use condition::{Condition, Predicate};
pub use expr::{Expr, Op, Operand, Sign, Term, check_depth};
pub use leaf::{Filter, Leaf, Test};
pub use list::pack;
pub use literal::{Form, Literal};
pub use project::Probe;
pub use rows::{matching_batch, matching_rows};
pub use set::ValueSet;
pub use stats::{Facts, Stats};
pub use tree::{Tree, Verdict};
pub(crate) use values::Values;
