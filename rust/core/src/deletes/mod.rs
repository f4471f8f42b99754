//! Position deletes, equality deletes and deletion vectors: matched to data files, and loaded.

mod equality;
mod index;
mod loaded;
pub mod position;
pub mod puffin;
pub mod vector;

pub use equality::{DeletedKeys, KeyEncoder};
pub use index::{DeleteFile, DeleteIndex};
pub use loaded::Deletes;

/// Positions of rows in one data file.
pub type Positions = roaring::RoaringTreemap;
