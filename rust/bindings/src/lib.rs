//! The Python module `floeberg._native`. It converts arguments and errors, and releases the GIL.
//!
//! It holds no logic of its own. Every call into the core goes through `call`, and `logging` passes
//! the core's log records on. Each other file wraps one part of the core. The classes and functions
//! are documented in `python/floeberg/_native.pyi`.

mod adopt;
mod call;
mod changes;
mod erase;
mod files;
mod filter;
mod functions;
mod inspect;
mod logging;
mod maintenance;
mod plan;
mod statistics;
mod storage;
mod streams;
mod table;
mod transfer;

use floeberg_core::index::stored;
use floeberg_core::snapshot::DEFAULT_MANIFEST_TARGET_SIZE;
use floeberg_core::write::DEFAULT_TARGET_FILE_SIZE;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::adopt::{Lake, catch_up};
    #[pymodule_export]
    use crate::changes::{ChangeRows, KeyIndex};
    #[pymodule_export]
    use crate::erase::{Inventory, Traces};
    #[pymodule_export]
    use crate::files::Files;
    #[pymodule_export]
    use crate::filter::{Filter, PackedValues, pack_literals};
    #[pymodule_export]
    use crate::functions::{
        arrow_schema, avro_extent, clear_cache, default_value, hash_rows, read_avro, read_orc,
        set_cache_size, transform,
    };
    #[pymodule_export]
    use crate::inspect::{inspect_history, inspect_snapshots};
    #[pymodule_export]
    use crate::maintenance::{
        ClusteredManifests, Compaction, Sweep, build_index, chain_plans, changed_rows,
        outdated_files, rewrite_files, table_health, table_layout, verify_files,
    };
    #[pymodule_export]
    use crate::plan::{Matches, Plan, RowSet, UpsertRows};
    #[pymodule_export]
    use crate::statistics::{check_statistics, write_partition_statistics, write_sketches};
    #[pymodule_export]
    use crate::storage::Storage;
    #[pymodule_export]
    use crate::streams::{Reader, Writer};
    #[pymodule_export]
    use crate::table::{SnapshotWriter, TableFiles};
    #[pymodule_export]
    use crate::transfer::transfer_files;

    use super::*;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::call::install_hooks();
        crate::logging::install(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("DEFAULT_TARGET_FILE_SIZE", DEFAULT_TARGET_FILE_SIZE)?;
        module.add("DEFAULT_MANIFEST_TARGET_SIZE", DEFAULT_MANIFEST_TARGET_SIZE)?;
        module.add("INDEX_LOCATION_PROPERTY", stored::LOCATION_PROPERTY)?;
        module.add("DEBUG_BUILD", cfg!(debug_assertions))
    }
}
