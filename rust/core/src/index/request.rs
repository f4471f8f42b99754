//! What a caller asks of a manifest.

use std::sync::Arc;

use crate::manifest::ManifestFile;
use crate::types::Type;

/// A manifest to load.
pub struct Request<'a> {
    /// The manifest's entry in the manifest list.
    pub listed: &'a Arc<ManifestFile>,
    /// The field ids and types of the columns whose statistics are needed.
    pub columns: &'a [(i32, Type)],
}
