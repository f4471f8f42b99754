//! `floeberg._native`: converts arguments and errors, and releases the GIL. It holds no logic.

mod adopt;
mod call;
mod files;
mod functions;
mod inspect;
mod maintenance;
mod matches;
mod plan;
mod snapshot;
mod storage;
mod streams;
mod table;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::adopt::Lake;
    #[pymodule_export]
    use crate::files::Files;
    #[pymodule_export]
    use crate::functions::{
        arrow_schema, avro_extent, cache_usage, clear_cache, default_value, read_avro,
        set_cache_size, transform,
    };
    #[pymodule_export]
    use crate::inspect::{inspect_history, inspect_snapshot};
    #[pymodule_export]
    use crate::maintenance::{
        Clustered, Compaction, Sweep, chain_plans, changed_rows, outdated_files, rewrite_files,
        table_health, verify_files,
    };
    #[pymodule_export]
    use crate::matches::{Matches, Source};
    #[pymodule_export]
    use crate::plan::{Filter, Plan};
    #[pymodule_export]
    use crate::snapshot::SnapshotWriter;
    #[pymodule_export]
    use crate::storage::Storage;
    #[pymodule_export]
    use crate::streams::{Reader, Writer};
    #[pymodule_export]
    use crate::table::TableFiles;

    use super::*;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::call::install_hooks();
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("DEBUG_BUILD", cfg!(debug_assertions))
    }
}
