//! Manifests and manifest lists: decoded into columns, validated, and encoded.
//!
//! Nothing here is cached. Planning gets its manifests from [`crate::index`].

mod columns;
mod decode;
mod entry;
mod list;
mod program;
mod read;
pub mod write;

pub use columns::{Entries, Manifest, Segment, Summarized, Tracked};
pub use decode::Wanted;
pub use entry::{Entry, Status};
pub use list::{Counts, FieldSummary, ManifestFile, ManifestList, decode_list};
pub use read::{check_list, read_list, read_manifest, read_statistics, read_unlisted};
