//! Chooses the compression of manifests and manifest lists.

use crate::Result;
use crate::avro::Codec;
use crate::table::Table;

/// Returns the codec that the table's properties choose for manifests, or deflate by default.
pub fn codec(table: &Table) -> Result<Codec> {
    let named = ["write.manifest.compression-codec", "write.avro.compression-codec"];
    let name = named.iter().find_map(|key| table.properties.get(*key));
    name.map_or(Ok(Codec::Deflate), |name| Codec::named(name))
}
