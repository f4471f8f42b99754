//! The core of floeberg: all work that is done per row, per file or per manifest entry.
//!
//! It knows nothing of Python or of catalogs. The caller describes one version of a table as a
//! [`table::Table`]. To read, it makes a [`plan::Plan`] from a snapshot and a filter, and reads
//! Arrow batches from the plan. To write, it feeds batches to a [`write::Writer`], and gives the
//! new files to a [`snapshot::SnapshotWriter`]. Committing the snapshot is the caller's job.
//!
//! Each module may use only the modules that are declared above it, and no files may use each other
//! in a circle. `tests/checks/layout.rs` checks both rules.

#![warn(missing_docs)]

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

pub mod transfer;

pub mod inspect;

pub use error::{Error, ErrorKind, Result};
