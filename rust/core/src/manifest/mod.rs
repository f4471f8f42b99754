//! Manifests and manifest lists: decoded into columns, validated, and encoded.
//!
//! - `read` fetches them from storage, and checks them against the counts that refer to them.
//! - `list` decodes a manifest list into [`ManifestFile`]s.
//! - `program` compiles a manifest's Avro schema into steps, and `decode` runs those steps.
//! - `columns` is the result: a [`Manifest`] of [`Segment`]s. A [`Tracked`] segment adds what its
//!   entries inherit from the list, and can give any of them as an [`Entry`].
//! - [`packed`] is a second stored form, for the planning index. `builder` makes columns of both.
//! - [`mod@write`] encodes new manifests and lists.
//!
//! Nothing here is cached. Planning gets its manifests from [`crate::index`].

mod builder;
mod columns;
mod decode;
mod entry;
mod list;
pub mod packed;
mod program;
mod read;
pub mod write;

pub use columns::{Entries, Manifest, Segment, Summarized, Tracked};
pub use decode::Wanted;
pub use entry::{Entry, Status};
pub use list::{Counts, FieldSummary, ManifestFile, ManifestList, decode_list};
pub use read::{check_list, read_list, read_manifest, read_statistics, read_unlisted, unlisted};
