//! Encodes manifests and manifest lists in the table's format version.
//!
//! `entries` and `list` each declare their Avro record with `record`. Both return bytes, and leave
//! it to the caller to store them.

mod codec;
mod entries;
mod list;
mod record;

pub use entries::encode_manifests;
pub use list::{ListHeader, encode_list, tally};
