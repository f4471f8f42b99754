"""Looks at a table's health, and does what is worth doing."""

from dataclasses import replace

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.maintenance.compact import Settings, compact
from floeberg.maintenance.executors import Executor
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.manifests import rewrite_manifests
from floeberg.maintenance.reports import Health, RunReport
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.session import Session
from floeberg.spec.metadata import MAIN, now_ms
from floeberg.spec.properties import GC_ENABLED, MANIFEST_TARGET_SIZE, TARGET_FILE_SIZE

_SMALL_FILES = 5
_DELETE_RATIO = 0.1
_SURPLUS_MANIFESTS = 10


def run(session: Session, executor: Executor) -> RunReport:
    """Each step leaves the next less to do: compaction merges manifests, and both free files."""
    health = session.reading(_health)
    settings = Settings(
        min_input_files=_SMALL_FILES, min_delete_ratio=_DELETE_RATIO, executor=executor
    )
    compaction = compact(session, settings)
    acted = compaction.groups or compaction.removed_delete_files or compaction.conflicted_files

    manifests, now = None, session.reading(_health) if compaction.snapshot_id else health
    needed = -(-now.manifest_bytes // MANIFEST_TARGET_SIZE.of(session.state.metadata))
    if now.manifests >= needed + _SURPLUS_MANIFESTS:
        manifests = rewrite_manifests(session, None, MAIN)

    expiry = None
    if GC_ENABLED.of(session.state.metadata):
        expiry = expire_snapshots(session, Retention(now_ms()))
    return RunReport(
        session.state.name,
        session.dry_run,
        health,
        compaction if acted else None,
        manifests if manifests and manifests.rewritten_files else None,
        expiry if expiry and (expiry.expired_snapshots or expiry.removed_refs) else None,
    )


def _health(state: TableState) -> Health:
    metadata, head = state.metadata, state.metadata.current_snapshot()
    snapshot, target = head.to_json() if head else None, TARGET_FILE_SIZE.of(metadata)
    files = msgspec.json.decode(
        _native.table_health(state.plan(head), snapshot, target), type=Health
    )
    expirable = Retention(now_ms()).expired_snapshots(metadata)
    return replace(files, snapshots=len(metadata.snapshots), expirable_snapshots=len(expirable))
