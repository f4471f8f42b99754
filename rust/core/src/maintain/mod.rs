//! Table maintenance.
//!
//! - [`compact`] rewrites small files, and files with many deleted rows.
//! - [`sweep`] deletes the files that no snapshot reaches any more.
//! - [`verify`] checks that a table's files exist and agree with its metadata.
//!
//! Rewriting manifests is part of [`crate::snapshot`].

pub mod compact;
pub mod sweep;
pub mod verify;
