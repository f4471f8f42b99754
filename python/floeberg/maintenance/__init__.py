"""Keeps a table quick to read and cheap to store.

Each step has a module: `compact` (whose groups `executors` rewrites and `replacement` commits),
`manifests`, `index`, `expire` (by the rules in `retention`), `orphans` and `verify`. `run` does the
steps that are worth doing. Every step works on a `table.MaintainedTable`, logs what it did, and
returns one of the `reports`. The steps that delete files go through `sweeping`, which first proves
them unreachable.
"""

from floeberg.maintenance.reports import (
    CompactionReport,
    DeletionReport,
    ExpiryReport,
    Health,
    ManifestReport,
    Problem,
    RunReport,
    VerifyReport,
)

__all__ = [
    "CompactionReport",
    "DeletionReport",
    "ExpiryReport",
    "Health",
    "ManifestReport",
    "Problem",
    "RunReport",
    "VerifyReport",
]
