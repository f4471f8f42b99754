//! Reads the tasks of a plan as Arrow batches.
//!
//! A [`Scan`] holds what the tasks share, above all the loaded delete files. It opens a task as an
//! [`OpenTask`], which applies the deletes and the filter to one file. A [`Reader`] runs many tasks
//! on worker threads and returns their batches in order. `count` counts rows without reading them
//! where it can, and `fields` builds the lists of columns to read.

mod count;
mod fields;
mod scan;
mod scan_log;
mod stream;
mod task;
mod tested;

pub use count::stored_rows;
pub use fields::{position_field, positions_in, with_compact, with_lineage};
pub use scan::Scan;
pub use stream::{Finish, Piece, Reader};
pub use task::{OpenTask, Rows};
