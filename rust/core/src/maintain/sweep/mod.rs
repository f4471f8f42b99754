//! Finds the files that no snapshot reaches any more, and deletes them.
//!
//! A [`Sweep`] first gathers candidates: the files of expiring snapshots, or the files in the
//! table's folders (`listing`). It then walks all metadata that is retained (`walk`), and spares
//! every candidate that this metadata names. So memory use depends on the number of candidates, not
//! on the size of the table, and each manifest is read once.
//!
//! `locations` decides which files belong to the table and which locations name the same file.
//! `owner` checks that no other table uses the folders. `usage` measures the folders by the
//! same rules, and deletes nothing. Nothing here uses the manifest cache.

mod candidates;
mod listing;
mod locations;
mod owner;
mod usage;
mod walk;

pub use candidates::{Candidate, Kind, Sweep};
pub use owner::MetadataHistory;
pub use usage::{Inventory, Usage};
pub(super) use walk::{Manifests, Walk};
