//! Manifests and manifest lists: decoded into columns, cached, and written.

pub mod cache;
mod columns;
mod decode;
mod entry;
mod list;
mod program;
pub mod totals;
pub mod write;

pub use columns::{Entries, Manifest, Segment, Summarized, Tracked};
pub use decode::Wanted;
pub use entry::{Content, DataFile, Details, Entry, Format, Metrics, Status};
pub use list::{Counts, FieldSummary, ManifestFile, ManifestList, decode_list};
