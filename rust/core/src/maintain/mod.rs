//! Table maintenance.
//!
//! - [`compact`] rewrites small files, and files with many deleted rows.
//! - [`erase`] finds every file that has a trace of certain rows.
//! - [`statistics`] sketches columns for other engines' optimisers.
//! - [`layout`] measures the sizes of files and partitions, and how much the files overlap.
//! - [`sweep`] deletes the files that no snapshot reaches any more.
//! - [`verify`] checks that a table's files exist and agree with its metadata.
//!
//! Rewriting manifests is part of [`crate::snapshot`].

pub mod compact;
pub mod erase;
pub mod layout;
pub mod statistics;
pub mod sweep;
pub mod verify;
