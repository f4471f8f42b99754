"""Keeps a table quick to read and cheap to store.

Each step has a module: `compact` (whose groups `executors` rewrites, perhaps by a `clustering`, and
`replacement` commits), `manifests`, `index`, `expire` (by the rules in `retention`), `orphans` and
`verify`. `run` does the steps that are worth doing. Every step works on a `table.MaintainedTable`,
logs what it did, and returns one of the `reports`. The steps that delete files go through
`sweeping`, which first proves them unreachable. `erase` removes rows from all of history.
`usage` measures the folders, and `layout` how the rows are spread over files. `statistics` writes
files for other engines' optimisers, about the `sketched_columns`.

`arguments` checks what users pass to the steps, and `expire_builder` is PyIceberg's way to call
`expire`. `layout_report` prints a layout. `purging` decides who deletes a dropped table's files.
"""

from floeberg.maintenance.layout_report import LayoutAdvice, LayoutReport
from floeberg.maintenance.reports import (
    CompactionReport,
    DeletionReport,
    ErasureReport,
    ExpiryReport,
    Health,
    ManifestReport,
    Problem,
    RunReport,
    StatisticsReport,
    UsageReport,
    VerifyReport,
)

__all__ = [
    "CompactionReport",
    "DeletionReport",
    "ErasureReport",
    "ExpiryReport",
    "Health",
    "LayoutAdvice",
    "LayoutReport",
    "ManifestReport",
    "Problem",
    "RunReport",
    "StatisticsReport",
    "UsageReport",
    "VerifyReport",
]
