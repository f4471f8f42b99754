"""Rewrites manifests, so that there are few and each covers a narrow range of partitions."""

from __future__ import annotations

import logging
import time
from dataclasses import replace

from floeberg import _native
from floeberg._native import Files, SnapshotWriter
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.maintenance.arguments import positive
from floeberg.maintenance.reports import ManifestReport
from floeberg.maintenance.table import MaintainedTable, with_property
from floeberg.spec.properties import MANIFEST_TARGET_SIZE

_log = logging.getLogger(__name__)


class _Replacement(NewSnapshot):
    """A snapshot with the rewritten manifests, and any that other writers have added meanwhile.

    It fails if a concurrent commit replaced a manifest that is being rewritten.
    """

    def __init__(self, read: BranchRead, clustered: _native.ClusteredManifests) -> None:
        self._clustered = clustered
        summary = {
            "manifests-created": str(len(clustered.new_sizes())),
            "manifests-replaced": str(len(clustered.old_sizes())),
        }
        super().__init__(
            read.state,
            WriteSettings(branch=read.branch),
            "replace",
            Files(),
            validate=read.check_same_meaning,
            summary=summary,
        )

    def _new_writer(self, state: TableState) -> SnapshotWriter:
        return self._clustered.snapshot_writer(self.snapshot_id)


def rewrite_manifests(
    table: MaintainedTable, target_size: int | None, branch: str
) -> ManifestReport:
    """Rewrite a branch's manifests, unless they are already merged and in order."""
    WriteSettings.checked(None, branch, None)
    empty_report = ManifestReport(table.state.name, table.dry_run)
    if target_size is not None:
        target_size = positive("target_size_bytes", target_size)

    def cluster(state: TableState) -> tuple[_native.ClusteredManifests | None, ManifestReport]:
        if (head := branch_head(state, branch)) is None:
            return None, empty_report
        if target_size is not None:
            state = with_property(state, MANIFEST_TARGET_SIZE.key, target_size)
        clustered = _native.ClusteredManifests(state.files, head.to_json())
        old, new = clustered.old_sizes(), clustered.new_sizes()
        return clustered if old else None, replace(
            empty_report,
            rewritten_files=len(old),
            rewritten_bytes=sum(old),
            added_files=len(new),
            added_bytes=sum(new),
        )

    def stage(pending: PendingCommit) -> ManifestReport:
        clustered, report = cluster(pending.begin_reading())
        if clustered is None or table.dry_run:
            return report
        change = _Replacement(BranchRead(pending, branch), clustered)
        pending.add(change)
        return replace(report, snapshot_id=change.snapshot_id)

    started = time.perf_counter()
    report = table.commit(stage)
    _log.info(
        "rewrote %d manifests (%d bytes) of %s into %d (%d bytes) in %.3f s",
        report.rewritten_files,
        report.rewritten_bytes,
        table.label,
        report.added_files,
        report.added_bytes,
        time.perf_counter() - started,
    )
    return report
