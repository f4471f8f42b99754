//! The core of floeberg: everything that is done per row, per file or per manifest entry.
//!
//! Each module uses only those declared above it.

pub mod error;

pub mod runtime;

pub mod types;

pub mod transform;

pub mod filter;

pub mod storage;

pub mod table;

pub mod avro;

pub mod manifest;

pub mod datafile;

pub mod deletes;

pub mod plan;

pub mod read;

pub mod write;

pub mod ops;

pub use error::{Error, Result};
