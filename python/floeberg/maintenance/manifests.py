"""Rewrites manifests, so that there are few and each covers a narrow range of partitions."""

from __future__ import annotations

from dataclasses import replace

from floeberg import _native
from floeberg._native import Files, SnapshotWriter
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.maintenance.arguments import positive
from floeberg.maintenance.reports import ManifestReport
from floeberg.maintenance.session import Session, with_property
from floeberg.spec.properties import MANIFEST_TARGET_SIZE


class _Replacement(NewSnapshot):
    """Keeps the manifests that others add meanwhile, and conflicts if they replace one of its."""

    def __init__(self, read: BranchRead, clustered: _native.Clustered) -> None:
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


def rewrite_manifests(session: Session, target_size: int | None, branch: str) -> ManifestReport:
    WriteSettings.checked(None, branch, None)
    nothing = ManifestReport(session.state.name, session.dry_run)
    if target_size is not None:
        target_size = positive("target_size_bytes", target_size)

    def cluster(state: TableState) -> tuple[_native.Clustered | None, ManifestReport]:
        if (head := branch_head(state, branch)) is None:
            return None, nothing
        if target_size is not None:
            state = with_property(state, MANIFEST_TARGET_SIZE.key, target_size)
        clustered = _native.Clustered(state.files, head.to_json())
        old, new = clustered.old_sizes(), clustered.new_sizes()
        return clustered if old else None, replace(
            nothing,
            rewritten_files=len(old),
            rewritten_bytes=sum(old),
            added_files=len(new),
            added_bytes=sum(new),
        )

    def stage(pending: PendingCommit) -> ManifestReport:
        clustered, report = cluster(pending.begin_reading())
        if clustered is None or session.dry_run:
            return report
        change = _Replacement(BranchRead(pending, branch), clustered)
        pending.add(change)
        return replace(report, snapshot_id=change.snapshot_id)

    return session.commit(stage)
