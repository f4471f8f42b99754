"""Deletes files by listing a table's folders: its orphans, or all of them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import FloebergWarning
from floeberg.maintenance.arguments import Cutoff, cutoff_ms
from floeberg.maintenance.reports import DeletionReport
from floeberg.maintenance.session import Session
from floeberg.maintenance.sweeping import (
    check_gc_enabled,
    check_sole_owner,
    delete_unreachable,
    encoded,
    metadata_files,
    spare_reachable,
    statistics_files,
)
from floeberg.spec.metadata import now_ms

_EMBEDDED_CATALOG = ["catalog.db", "catalog.db-journal", "catalog.db-shm", "catalog.db-wal"]
"""Spared by name: a table's location or data path can be the warehouse itself."""
_SAFE_AGE_MS = 3_600_000


def remove_orphans(
    session: Session, older_than: Cutoff, location: str | os.PathLike[str] | None
) -> DeletionReport:
    before_ms = cutoff_ms(older_than)
    check_gc_enabled(session.state, "remove orphans of")
    if before_ms > now_ms() + 1 - _SAFE_AGE_MS:
        warnings.warn(
            "files less than an hour old may belong to writes that are still running. Deleting "
            f"them damages table {session.state.name!r} when those writes commit",
            FloebergWarning,
            stacklevel=3,
        )
    sweep = _native.Sweep(session.state.files)
    sweep.list(None if location is None else os.fspath(location), before_ms)
    sweep.spare(session.state.files, encoded([]), _EMBEDDED_CATALOG)
    # Loaded after the listing, the table reaches all that was committed by the end of it.
    session.reload()
    check_sole_owner(sweep, session.state)

    def spare(state: TableState) -> None:
        check_gc_enabled(state, "remove orphans of")
        spare_reachable(sweep, state)

    session.reading(spare)
    # Those walks can take long, and meanwhile an old file may have been adopted.
    if session.reload():
        session.reading(spare)
    return delete_unreachable(session, sweep)[0]


def purge(session: Session, drop: Callable[[], None]) -> DeletionReport:
    """`drop` takes the table out of its catalog, once its files are known."""
    check_gc_enabled(session.state, "purge")
    sweep = _native.Sweep(session.state.files)
    sweep.list(None, None)
    session.reload()
    check_sole_owner(sweep, session.state)

    def consider(state: TableState) -> None:
        sweep.expire(encoded(state.metadata.snapshots), encoded([]), False)
        sweep.consider([(at, size or 0) for at, size in statistics_files(state.metadata)], True)
        sweep.consider([(location, 0) for location in metadata_files(state)], False)

    session.reading(consider)
    # This also proves that the name has not passed to another table.
    session.reload()
    check_gc_enabled(session.state, "purge")
    if not session.dry_run:
        drop()
    report, _ = delete_unreachable(session, sweep)
    if not session.dry_run:
        sweep.remove_empty_folders()
    return report
