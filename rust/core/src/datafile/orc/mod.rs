//! Reads ORC files into Arrow.
//!
//! An ORC file is a series of stripes, followed by their statistics and a footer. In a stripe, each
//! column is a few streams of bytes, which are compressed in chunks.
//!
//! `footer` reads the end of the file, whose messages `proto` defines, and `schema` turns its types
//! into Arrow fields. [`OrcFile`] prunes stripes with `statistics`, and fetches the streams of the
//! wanted columns (`stripe`). Three layers then decode a batch at a time: `input` decompresses a
//! stream, `runs` expands its run-length encoding, and `column` builds arrays, with `time` for
//! dates and timestamps.

mod column;
mod file;
mod footer;
mod input;
mod proto;
mod runs;
mod schema;
mod statistics;
mod stripe;
mod time;

pub use file::OrcFile;
pub use footer::OrcFooter;
pub use time::FIRST_GREGORIAN_DAY;
