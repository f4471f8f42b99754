//! Iceberg's types and values, and their Arrow forms.

pub mod arrow;
mod column;
mod schema;
pub mod text;
mod value;

pub use column::{Column, RESERVED_IDS, metadata_column};
pub use column::{FILE, LAST_UPDATED, POSITION, ROW_ID, SPEC_ID};
pub use schema::{Field, Kind, Schema, Type};
pub use value::{Datum, Value, decimal_size};
