//! Scan planning: from a snapshot and a filter to the data files that must be read.
//!
//! `planner` walks the snapshot's manifests and attaches delete files. At each level it asks
//! `prune` what the filter rules out. The result is a [`Plan`] of [`Task`]s (`tasks`), which refer
//! to the decoded manifests and copy nothing.
//!
//! The other files work on a finished plan:
//!
//! - `tally` and `report` count what each stage skipped, and `outline` shows it file by file.
//! - `statistics` loads those of further columns.
//! - `split` and `share` divide a plan among processes, and `chain` joins plans.
//! - `export` turns a plan into Arrow batches, and `served` into the REST protocol's JSON and back.

mod chain;
mod export;
mod outline;
mod planner;
mod prune;
mod report;
mod served;
mod share;
mod split;
mod statistics;
mod tally;
mod tasks;

pub use export::partition_column;
pub use outline::outline;
pub use planner::{Scope, live_deletes};
pub(crate) use prune::Pruner;
pub use served::Conjunct;
pub use share::Share;
pub use split::Split;
pub(crate) use tally::Term;
pub use tally::{Report, TermReport};
pub use tasks::{Plan, Task};
