//! Filters: parsed from SQL, bound to columns, and evaluated on statistics and on rows.
//!
//! A bound filter has no `NOT` above its leaves, and each leaf says what it makes of nulls and of
//! NaN. "Unknown" can then stand as false everywhere, and two-valued logic gives SQL's answers.

mod bind;
mod leaf;
mod lex;
mod parse;
mod project;
mod rows;
mod stats;
mod tree;

use std::sync::Arc;

pub use leaf::{Leaf, Test};
pub use project::Probe;
pub use rows::matching_rows;
pub use stats::{Facts, Stats, Values};
pub use tree::{Tree, Verdict};

use crate::Result;
use crate::types::{Column, Schema};

pub type Filter = Tree<Arc<Leaf>>;

impl Filter {
    pub fn parse(text: &str, schema: &Schema, case_sensitive: bool) -> Result<Self> {
        bind::bind(&parse::parse(text)?, text, schema, case_sensitive)
    }

    /// The distinct columns that it reads.
    pub fn columns(&self) -> Vec<Arc<Column>> {
        let mut columns: Vec<_> = self.leaves().iter().map(|leaf| leaf.column.clone()).collect();
        columns.sort_unstable_by_key(|column| column.id);
        columns.dedup_by_key(|column| column.id);
        columns
    }
}
