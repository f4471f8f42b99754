"""The steps of an erasure, in an order that can be cut short anywhere and then be repeated."""

import logging
import time

from floeberg.commit import PendingCommit
from floeberg.errors import FilterError, StorageError, UnsupportedError
from floeberg.filters import RowFilter
from floeberg.maintenance.arguments import Cutoff, cutoff_ms
from floeberg.maintenance.erase.change import Erasure
from floeberg.maintenance.erase.freeing import Folders
from floeberg.maintenance.erase.metadata_log import (
    logs_expired_snapshots,
    restore_log_length,
    shorten_log,
)
from floeberg.maintenance.erase.worklist import Worklist, stored_worklists
from floeberg.maintenance.index import build_index, has_index
from floeberg.maintenance.reports import ErasureReport
from floeberg.maintenance.sweeping import metadata_files
from floeberg.maintenance.table import MaintainedTable
from floeberg.warn import warn

_log = logging.getLogger(__name__)

_STILL_NEEDED = "it lists the files that are yet to be deleted, for the next erasure"


def erase(
    table: MaintainedTable, row_filter: RowFilter, orphans_older_than: Cutoff
) -> ErasureReport:
    """Commit first, and delete files only afterwards."""
    started, before_ms = time.perf_counter(), cutoff_ms(orphans_older_than)
    if row_filter is None or (isinstance(row_filter, str) and not row_filter.strip()):
        raise FilterError("the filter is empty; to erase every row, give 'true'")
    if not table.state.has_history:
        raise UnsupportedError(
            f"cannot erase rows of table {table.state.name!r}: its catalog hides the earlier "
            "versions that hold them"
        )
    erasure = Erasure(table.state, row_filter, table.dry_run)
    folders, earlier = Folders(table), stored_worklists(table.state)
    had_index = has_index(table.state)

    def stage(pending: PendingCommit) -> None:
        if table.dry_run:
            erasure.updates(pending.begin_reading())
        else:
            pending.add(erasure)

    table.commit(stage)
    work = Worklist([*erasure.worklist.snapshots], {**erasure.worklist.traced})
    for other in earlier.values():
        if other.is_committed(table.state):
            work.snapshots += other.snapshots
            work.traced |= other.traced
    old_orphans, kept_orphans = folders.traced_orphans(erasure.traces, work.traced, before_ms)
    logged: list[str] = []
    if work.snapshots or old_orphans or logs_expired_snapshots(table.state):
        logged = metadata_files(table.state)[:-1]
        if table.state.may_collect_files and not table.dry_run:
            shorten_log(table)
    if not table.dry_run:
        restore_log_length(table)
    freed = folders.free(work.traced | old_orphans, work.snapshots, logged, kept_orphans)
    notes = [*earlier, *erasure.worklist_files]
    if freed.must_retry:
        freed.remaining |= dict.fromkeys(notes, _STILL_NEEDED)
    elif not table.dry_run:
        freed.remaining |= table.state.storage.delete(notes)
    if had_index and not table.dry_run:
        try:
            build_index(table)
        except StorageError as error:  # The index is optional, and the rows are erased.
            warn(f"could not rebuild the planning index of table {table.state.name!r}: {error}")
    report = ErasureReport(
        table.state.name,
        table.dry_run,
        deleted_files=len(freed.deleted),
        deleted_bytes=sum(freed.deleted.values()),
        paths=tuple(freed.deleted),
        failures=tuple(sorted(freed.remaining.items())),
        rows=erasure.rows,
        rewritten_files=erasure.rewritten_files,
        expired_snapshots=tuple(snapshot.snapshot_id for snapshot in erasure.worklist.snapshots),
    )
    # Neither the log nor the warning names a file, because a path can hold a partition value.
    _log.info(
        "erased rows of %s in %.3f s: expired %d snapshots, deleted %d files, and left %d",
        table.label,
        time.perf_counter() - started,
        len(report.expired_snapshots),
        report.deleted_files,
        len(report.failures),
    )
    if report.failures and not table.dry_run:
        warn(
            f"{len(report.failures):,} files of table {report.table!r} may still have a trace of "
            "the erased rows; the report's failures name them"
        )
    return report
