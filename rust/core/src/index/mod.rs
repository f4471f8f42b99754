//! Where planning gets its manifests, as decoded columns.
//!
//! - `load` looks in memory first, and otherwise decodes the Avro file and caches the result.
//! - [`memory`] is the cache, with its budget.
//! - [`totals`] adds up a snapshot's manifests, to check the counts that are recorded above them.
//!
//! Manifests never change, so the result is the same with or without the cache. Code that deletes
//! files does not use this module: it reads through [`crate::manifest`].

mod load;
pub mod memory;
pub mod totals;

pub use load::{Request, manifests_of, visit};
