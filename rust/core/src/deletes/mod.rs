//! Row-level deletes: position delete files, deletion vectors and equality delete files.
//!
//! While a scan is planned, [`DeleteIndex`] finds the [`DeleteFile`]s that apply to each data file.
//! While it is read, [`Deletes`] loads them, as the [`Positions`] to drop or as [`DeletedKeys`] to
//! compare rows with.
//!
//! The formats are in [`position`] (version 2), and in [`vector`] and [`puffin`] (version 3).
//! Equality deletes are read, but never written.

mod bitmap;
mod equality;
mod index;
mod loaded;
pub mod position;
pub mod puffin;
pub mod vector;

pub use equality::{DeletedKeys, KeyEncoder};
pub use index::{DeleteFile, DeleteIndex};
pub use loaded::Deletes;
pub use position::Positions;
