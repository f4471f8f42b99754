"""Lists a table's folders to delete its orphans, its old metadata files, or all of its files."""

from __future__ import annotations

import logging
import os
import time
import warnings
from collections.abc import Callable

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit.loaded_files import files_to_free, stored_files
from floeberg.errors import FloebergWarning
from floeberg.maintenance.arguments import Cutoff, cutoff_ms
from floeberg.maintenance.index import consider_superseded
from floeberg.maintenance.reports import DeletionReport
from floeberg.maintenance.sweeping import (
    check_deletes_enabled,
    check_gc_enabled,
    check_sole_owner,
    delete_unreachable,
    history_json,
    metadata_files,
    snapshots_json,
    spare_reachable,
    statistics_files,
)
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.metadata import now_ms
from floeberg.spec.properties import DELETE_AFTER_COMMIT

_log = logging.getLogger(__name__)

_EMBEDDED_CATALOG = ["catalog.db", "catalog.db-journal", "catalog.db-shm", "catalog.db-wal"]
"""These are never orphans, though a table's location or data path may be the warehouse itself."""
_SAFE_AGE_MS = 3_600_000


def remove_orphans(
    table: MaintainedTable, older_than: Cutoff, location: str | os.PathLike[str] | None
) -> DeletionReport:
    """Delete the old files in the table's folders that its metadata does not refer to."""
    started = time.perf_counter()
    before_ms = cutoff_ms(older_than)
    check_gc_enabled(table.state, "remove orphans of")
    if not table.dry_run:
        check_deletes_enabled(table.state, "remove orphans of")
    if before_ms > now_ms() + 1 - _SAFE_AGE_MS:
        warnings.warn(
            "files less than an hour old may belong to writes that are still running. Deleting "
            f"them damages table {table.state.name!r} when those writes commit",
            FloebergWarning,
            stacklevel=3,
        )
    sweep = _native.Sweep(table.state.files)
    sweep.list(None if location is None else os.fspath(location), before_ms)
    if location is None:
        sweep.consider([*stored_files(table.state, before_ms).items()], False)
    sweep.spare(table.state.files, snapshots_json([]), _EMBEDDED_CATALOG)
    # Reload after listing, so that every file committed while the listing ran counts as reachable.
    table.reload()
    check_sole_owner(sweep, table.state)

    def spare(state: TableState) -> None:
        check_gc_enabled(state, "remove orphans of")
        spare_reachable(sweep, state)

    table.read(spare)
    # Reading the manifests can take long, and meanwhile `add_files` may have added an old file.
    if table.reload():
        table.read(spare)
    if location is None:
        consider_superseded(sweep, table, before_ms)
    report, _ = delete_unreachable(table, sweep)
    _log_deletion("removed the orphans of", table, report, started)
    return report


def may_free_metadata(state: TableState) -> bool:
    """Whether routine maintenance may delete superseded metadata files."""
    table = state.metadata
    is_declined = DELETE_AFTER_COMMIT.key in table.properties and not DELETE_AFTER_COMMIT.of(table)
    return state.may_collect_files and not is_declined


def remove_superseded_metadata(table: MaintainedTable) -> DeletionReport:
    """Delete the table's metadata files that are older than all those in its metadata log."""
    started = time.perf_counter()
    sweep = _native.Sweep(table.state.files)
    sweep.list_metadata()
    # Reload after listing, so that every commit that the listing found is known.
    table.reload()
    check_gc_enabled(table.state, "remove old metadata files of")
    sweep.consider_superseded_metadata(history_json(table.state))
    report, _ = delete_unreachable(table, sweep)
    _log_deletion("removed the superseded metadata files of", table, report, started)
    return report


def purge(
    table: MaintainedTable, drop: Callable[[], None], *, by_catalog: bool = False
) -> DeletionReport:
    """Delete all of a table's files. `drop` is called first, once the files have been found.

    With `by_catalog`, a dry run finds the files that the catalog's own purge would delete.
    """
    started = time.perf_counter()
    check_gc_enabled(table.state, "purge")
    if not table.dry_run:
        check_deletes_enabled(table.state, "purge")
    sweep = _native.Sweep(table.state.files)
    sweep.list(None, None)
    table.reload()
    check_sole_owner(sweep, table.state)

    def consider(state: TableState) -> None:
        sweep.expire(snapshots_json(state.metadata.snapshots), snapshots_json([]), False)
        sweep.consider([(at, size or 0) for at, size in statistics_files(state.metadata)], True)
        sweep.consider([(location, 0) for location in metadata_files(state)], False)
        sweep.consider(files_to_free(state, state.metadata.snapshots), False)
        sweep.list_indexes(state.files, None)

    table.read(consider)
    # Reloading also proves that the name does not now belong to another table.
    table.reload()
    check_gc_enabled(table.state, "purge")
    if not table.dry_run:
        drop()
    report, _ = delete_unreachable(table, sweep, by_catalog=by_catalog)
    if not table.dry_run:
        sweep.remove_empty_folders()
    _log_deletion("purged", table, report, started)
    return report


def _log_deletion(
    action: str, table: MaintainedTable, report: DeletionReport, started: float
) -> None:
    _log.info(
        "%s %s in %.3f s: deleted %d files (%d bytes)",
        action,
        table.label,
        time.perf_counter() - started,
        report.deleted_files,
        report.deleted_bytes,
    )
