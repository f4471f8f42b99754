//! Writes the manifests and the manifest list of a new snapshot.
//!
//! A [`SnapshotWriter`] is given the files to add and to remove, and writes the snapshot once for
//! each attempt to commit. It starts from the parent's manifests, takes the removed files out
//! (`removal`), adds manifests for the new files, merges small manifests (`pending`), and computes
//! the counts for the snapshot's summary (`summary`).
//!
//! [`ClusteredManifests`] prepares a snapshot that only reorganizes manifests. [`changes_of`] reads
//! back which files an existing snapshot added and removed.

mod changes;
mod cluster;
mod pending;
mod removal;
mod summary;
mod writer;

pub use changes::changes_of;
pub use cluster::ClusteredManifests;
pub use pending::DEFAULT_MANIFEST_TARGET_SIZE;
pub use writer::{SnapshotWriter, WrittenSnapshot};
