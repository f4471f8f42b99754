//! Iceberg's types and values, and their Arrow forms.
//!
//! - `schema` has [`Type`], [`Field`] and [`Schema`], which are parsed from table metadata.
//! - `column` finds a [`Column`] in a schema, by name or by field id.
//! - `value` has single values: the borrowed [`Datum`] and the owned [`Value`]. They do not carry
//!   their type, only its [`Kind`], so most functions take the type as well.
//! - [`text`] converts values to and from text, and [`arrow`] to and from Arrow arrays.

pub mod arrow;
mod column;
mod schema;
pub mod text;
mod value;

pub use column::{Column, RESERVED_IDS, metadata_column};
pub use column::{FILE, LAST_UPDATED, POSITION, ROW_ID, SPEC_ID};
pub use schema::{Field, Kind, Schema, Type};
pub use value::{Datum, Value, decimal_size};
