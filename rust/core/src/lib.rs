//! The core of floeberg: everything that is done per row, per file or per manifest entry.
//!
//! Each module uses only those declared above it.

pub mod error;

pub mod runtime;

pub mod types;

pub mod transform;

pub mod storage;

pub mod filter;

pub mod table;

pub mod avro;

pub mod datafile;

pub mod manifest;

pub mod index;

pub mod deletes;

pub mod plan;

pub mod read;

pub mod write;

pub mod mutate;

pub mod snapshot;

pub mod maintain;

pub mod adopt;

pub mod inspect;

pub use error::{Error, ErrorKind, Result};
