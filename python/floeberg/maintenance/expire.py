"""Expires snapshots, and then deletes the files that no remaining snapshot uses."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from functools import partial

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit import Change, PendingCommit
from floeberg.commit.loaded_files import files_to_free
from floeberg.maintenance.index import consider_superseded, has_index
from floeberg.maintenance.reports import ExpiryReport
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.sweeping import (
    check_gc_enabled,
    delete_unreachable,
    snapshots_json,
    spare_reachable,
    statistics_files,
)
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.updates import RemoveSnapshotRef, RemoveSnapshots, Update

_log = logging.getLogger(__name__)


class _Expiry(Change):
    """Removes snapshots and refs from the metadata.

    It finds the files that will become unreachable before the commit. So if a manifest is damaged,
    the expiry fails before it has changed anything.
    """

    def __init__(self, retention: Retention, state: TableState) -> None:
        self._retention, metadata = retention, state.metadata
        self._planned = {*retention.expired_snapshots(metadata)}
        self.updates(state)
        self.sweep = _native.Sweep(state.files)
        if self._planned:
            self.sweep.consider([(at, size or 0) for at, size in statistics_files(metadata)], True)
            expiring = [s for s in metadata.snapshots if s.snapshot_id in self._planned]
            self.sweep.consider(files_to_free(state, expiring), False)
            kept = snapshots_json(
                s for s in metadata.snapshots if s.snapshot_id not in self._planned
            )
            self.sweep.expire(snapshots_json(expiring), kept, True)

    def updates(self, state: TableState) -> Sequence[Update]:
        """On a newer version, a new ref or a rollback may save some of the planned snapshots."""
        check_gc_enabled(state, "expire snapshots of")
        self.refs = tuple(self._retention.expired_refs(state.metadata))
        expired = self._retention.expired_snapshots(state.metadata)
        self.snapshots = tuple(number for number in expired if number in self._planned)
        removal = [RemoveSnapshots(self.snapshots)] if self.snapshots else []
        return [*map(RemoveSnapshotRef, self.refs), *removal]


def expire_snapshots(table: MaintainedTable, retention: Retention) -> ExpiryReport:
    """Commit the expiry first, and delete files only afterwards."""

    def stage(pending: PendingCommit) -> _Expiry:
        expiry = _Expiry(retention, pending.begin_reading())
        if not table.dry_run and (expiry.snapshots or expiry.refs):
            pending.add(expiry)
        return expiry

    started = time.perf_counter()
    expiry = table.commit(stage)
    sweep = expiry.sweep if expiry.snapshots else _native.Sweep(table.state.files)
    if expiry.snapshots:
        # After a real commit, trust only the metadata that the catalog returned: it may have kept
        # snapshots that it was asked to remove.
        ignored = expiry.snapshots if table.dry_run else ()
        table.read(partial(spare_reachable, sweep, ignored_snapshots=ignored))
    if has_index(table.state):
        consider_superseded(sweep, table)
    deleted, kinds = delete_unreachable(table, sweep)
    _log.info(
        "expired %d snapshots and %d refs of %s in %.3f s: deleted %d files (%d bytes)",
        len(expiry.snapshots),
        len(expiry.refs),
        table.label,
        time.perf_counter() - started,
        deleted.deleted_files,
        deleted.deleted_bytes,
    )
    return ExpiryReport(
        **vars(deleted),
        expired_snapshots=expiry.snapshots,
        removed_refs=expiry.refs,
        data_files=kinds["Data"],
        delete_files=kinds["Deletes"],
        manifests=kinds["Manifest"],
        manifest_lists=kinds["ManifestList"],
        statistics_files=kinds["Statistics"],
        index_files=kinds["Index"],
    )
