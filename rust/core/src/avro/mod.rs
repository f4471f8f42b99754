//! Avro container files, which hold manifests, manifest lists and some data files.
//!
//! To read a file, [`Container`] finds its blocks, [`Codec`] decompresses one, and a [`Cursor`]
//! reads values from it. Avro data has no tags, so the writer's schema, an [`AvroType`], says what
//! comes next, and a [`Skip`] passes over what is not wanted. [`crate::manifest`] builds its
//! decoder from these parts, and [`arrow`] decodes whole data files. [`Encoder`] writes files.

pub mod arrow;
mod codec;
mod container;
mod cursor;
mod schema;
mod skip;
mod write;

pub use codec::Codec;
pub use container::{Block, Container};
pub use cursor::{Cursor, Fault};
pub use schema::{AvroField, AvroType, Logical};
pub use skip::Skip;
pub use write::{Encoder, put_bytes, put_long, valid_name};
