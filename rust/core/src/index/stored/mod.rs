//! The planning index: one immutable file with the entries of a table's manifests, by column.
//!
//! A plan narrows its search in three steps, and fetches only what each step needs:
//!
//! 1. The range of the filter's columns in each manifest, which [`super::Ranges`] gives.
//! 2. Those columns for each entry of the manifests that are left ([`previews`]).
//! 3. All else about the manifests in which some entry is left (`load`).
//!
//! The index holds manifests by location and length. Manifests never change, so it can lack some
//! but is never out of date. It stores nothing that entries inherit from a manifest list.
//!
//! `layout` defines the file, `file` opens it, `read` decodes it, and `build` writes it. [`folder`]
//! names the files, and finds the superseded ones.

mod build;
mod file;
pub mod folder;
mod layout;
mod read;

pub use build::{Built, build};
pub(super) use file::with_index;
pub use file::{LOCATION_PROPERTY, exists, take_warning};
pub(super) use read::load;
pub use read::{Preview, previews};
