//! Where planning gets its manifests, as decoded columns.
//!
//! `load` looks in the in-memory cache (`memory`) first, and decodes the Avro file otherwise.
//! Manifests never change, so the result is the same with or without the cache. Code that deletes
//! files does not come here: it reads through [`crate::manifest`].

mod load;
pub mod memory;
pub mod totals;

pub use load::{Request, manifests_of, visit};
