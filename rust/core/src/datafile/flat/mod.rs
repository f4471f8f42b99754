//! A fast decoder for the commonest Parquet columns: top-level numbers and strings, in the plain or
//! dictionary encoding.
//!
//! It costs less than the `parquet` crate's decoder for each value, and far less for each column,
//! which is what matters in a table of small files. The crate still splits a chunk into pages, and
//! it decodes every other column.
//!
//! [`FlatColumn`] takes pages from `pages`. It decodes their definition levels and dictionary
//! indices with `hybrid`, or their deltas with `deltas`, and builds arrays with `values` or `keys`.

mod column;
mod deltas;
mod error;
mod hybrid;
mod keys;
mod pages;
mod values;

pub use column::FlatColumn;
pub use deltas::has_narrow_deltas;
