"""Deletes files by listing a table's folders: its orphans, or all of them."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Callable

from floeberg import _native
from floeberg.errors import InvalidArgumentError
from floeberg.metadata.model import now_ms
from floeberg.metadata.state import TableState
from floeberg.operations.maintenance.arguments import Cutoff, cutoff_ms
from floeberg.operations.maintenance.reports import DeletionReport
from floeberg.operations.maintenance.session import Session
from floeberg.operations.maintenance.sweeping import (
    check_gc_enabled,
    check_sole_owner,
    delete_unreachable,
    encoded,
    metadata_files,
    spare_reachable,
    statistics_files,
)

_CLOCK_SLACK_MS = 60_000


def remove_orphans(
    session: Session, older_than: Cutoff, location: str | os.PathLike[str] | None
) -> DeletionReport:
    before_ms = _checked_cutoff(older_than)
    check_gc_enabled(session.state, "remove orphans of")
    sweep = _native.Sweep(session.state.files)
    sweep.list(None if location is None else os.fspath(location), before_ms)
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


def _checked_cutoff(older_than: Cutoff) -> int:
    """Local time taken for UTC can be hours ahead, and would reach files that are being written."""
    before_ms = cutoff_ms(older_than)
    has_zone = getattr(older_than, "tzinfo", None) or (
        isinstance(older_than, str) and re.search(r":\d.*(Z|[+-][\d:]+)\s*$", older_than)
    )
    is_future = before_ms > now_ms() + _CLOCK_SLACK_MS
    if is_future and isinstance(older_than, dt.date | str) and not has_zone:
        raise InvalidArgumentError(
            f"older_than={older_than!r} has no time zone, and in UTC it lies in the future; "
            "give a time with its zone, or an age such as timedelta(days=3)"
        )
    return before_ms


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
