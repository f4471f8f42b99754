//! Where planning gets its manifests, as decoded columns.
//!
//! - `load` looks in memory first, then in the table's planning index, and last in the Avro file.
//! - [`memory`] is the cache, with its budget.
//! - [`stored`] is the planning index.
//! - `ranges` knows a column's range in each manifest, so that most need not be loaded at all.
//! - [`totals`] adds up a snapshot's manifests, to check the counts that are recorded above them.
//!
//! Manifests never change, so the result is the same with or without the cache and the index. Code
//! that decides which files are unreachable reads through [`crate::manifest`] instead.

mod load;
pub mod memory;
mod ranges;
mod request;
pub mod stored;
pub mod totals;

pub use load::{is_cached, manifests_of, manifests_to_plan, visit};
pub use ranges::{Extent, Learned, Ranges};
pub use request::Request;
