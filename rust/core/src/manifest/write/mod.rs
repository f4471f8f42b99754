//! Encodes manifests and manifest lists in the table's format version.

mod entries;
mod list;
mod shape;

pub use entries::encode_manifests;
pub use list::{ListHeader, encode_list, tally};

use crate::Result;
use crate::avro::Codec;
use crate::table::Table;

fn codec(table: &Table) -> Result<Codec> {
    let named = ["write.manifest.compression-codec", "write.avro.compression-codec"];
    let name = named.iter().find_map(|key| table.properties.get(*key));
    name.map_or(Ok(Codec::Deflate), |name| Codec::named(name))
}
