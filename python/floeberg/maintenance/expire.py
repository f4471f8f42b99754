"""Expires snapshots, then deletes the files that only they reached."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit import Change, PendingCommit
from floeberg.maintenance.reports import ExpiryReport
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.session import Session
from floeberg.maintenance.sweeping import (
    check_gc_enabled,
    delete_unreachable,
    encoded,
    spare_reachable,
    statistics_files,
)
from floeberg.spec.updates import RemoveSnapshotRef, RemoveSnapshots, Update


class _Expiry(Change):
    """Works out what becomes unreachable before the commit, so that damage stops it whole."""

    def __init__(self, retention: Retention, state: TableState) -> None:
        self._retention, metadata = retention, state.metadata
        self._planned = {*retention.expired_snapshots(metadata)}
        self.updates(state)
        self.sweep = _native.Sweep(state.files)
        if self._planned:
            self.sweep.consider([(at, size or 0) for at, size in statistics_files(metadata)], True)
            expiring = encoded(s for s in metadata.snapshots if s.snapshot_id in self._planned)
            staying = encoded(s for s in metadata.snapshots if s.snapshot_id not in self._planned)
            self.sweep.expire(expiring, staying, True)

    def updates(self, state: TableState) -> Sequence[Update]:
        """On a later version, a new ref or a rollback may keep some of the planned snapshots."""
        check_gc_enabled(state, "expire snapshots of")
        self.refs = tuple(self._retention.expired_refs(state.metadata))
        expired = self._retention.expired_snapshots(state.metadata)
        self.snapshots = tuple(number for number in expired if number in self._planned)
        removal = [RemoveSnapshots(self.snapshots)] if self.snapshots else []
        return [*map(RemoveSnapshotRef, self.refs), *removal]


def expire_snapshots(session: Session, retention: Retention) -> ExpiryReport:
    def stage(pending: PendingCommit) -> _Expiry:
        expiry = _Expiry(retention, pending.begin_reading())
        if not session.dry_run and (expiry.snapshots or expiry.refs):
            pending.add(expiry)
        return expiry

    expiry = session.commit(stage)
    sweep = expiry.sweep if expiry.snapshots else _native.Sweep(session.state.files)
    if expiry.snapshots:
        # After a commit only the catalog's answer counts: it may have kept what was to go.
        without = expiry.snapshots if session.dry_run else ()
        session.reading(partial(spare_reachable, sweep, without=without))
    deleted, kinds = delete_unreachable(session, sweep)
    return ExpiryReport(
        **vars(deleted),
        expired_snapshots=expiry.snapshots,
        removed_refs=expiry.refs,
        data_files=kinds["Data"],
        delete_files=kinds["Deletes"],
        manifests=kinds["Manifest"],
        manifest_lists=kinds["ManifestList"],
        statistics_files=kinds["Statistics"],
    )
