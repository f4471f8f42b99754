//! Avro container files, and decoding driven by the writer's schema.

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
pub use write::{Encoder, valid_name};
