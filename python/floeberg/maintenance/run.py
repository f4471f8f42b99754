"""Measures a table's health, and runs the maintenance steps that are worth their cost."""

from dataclasses import replace

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import CorruptFileError, InvalidArgumentError, StorageError
from floeberg.maintenance.compact import CompactionSettings, compact, usual_strategy
from floeberg.maintenance.executors import Executor
from floeberg.maintenance.expire import expire_snapshots
from floeberg.maintenance.index import build_index, wants_index
from floeberg.maintenance.manifests import rewrite_manifests
from floeberg.maintenance.orphans import may_free_metadata, remove_superseded_metadata
from floeberg.maintenance.reports import Health, RunReport
from floeberg.maintenance.retention import Retention
from floeberg.maintenance.sweeping import why_deletes_are_off
from floeberg.maintenance.table import MaintainedTable
from floeberg.progress import report
from floeberg.spec.metadata import MAIN, now_ms
from floeberg.spec.properties import MANIFEST_TARGET_SIZE
from floeberg.warn import warn

_SMALL_FILES = 5
_DELETE_RATIO = 0.1
_SURPLUS_MANIFESTS = 10


def run(table: MaintainedTable, executor: Executor) -> RunReport:
    """Compact or cluster, rewrite manifests, expire snapshots, index, and free old metadata files.

    Compaction also merges manifests, so rewriting them may no longer be needed after it. Both steps
    replace files, which the expiry can then free.
    """
    health = table.read(health_of)
    settings = CompactionSettings(
        strategy=usual_strategy(table.state),
        min_input_files=_SMALL_FILES,
        min_delete_ratio=_DELETE_RATIO,
        executor=executor,
    )
    compaction = compact(table, settings)
    found_work = compaction.groups or compaction.removed_delete_files or compaction.conflicted_files

    compacted = table.read(health_of) if compaction.snapshot_id else health
    is_due = surplus_manifests(table.state, compacted) >= _SURPLUS_MANIFESTS
    manifests = rewrite_manifests(table, None, MAIN) if is_due else None

    expiry = metadata = None
    if table.state.may_collect_files:
        report("Expiring snapshots", 0, 0)
        expiry = expire_snapshots(table, Retention(now_ms()))

    index = None
    if wants_index(table.state, compacted):
        try:
            index = build_index(table)
        except StorageError as error:  # The index is optional, and the other steps have committed.
            warn(f"could not build the planning index of table {table.state.name!r}: {error}")
    if may_free_metadata(table.state) and not why_deletes_are_off(table.state):
        report("Freeing old metadata files", 0, 0)
        try:
            metadata = remove_superseded_metadata(table)
        except (StorageError, CorruptFileError, InvalidArgumentError) as error:
            warn(f"could not free the old metadata files of table {table.state.name!r}: {error}")
    return RunReport(
        table.state.name,
        table.dry_run,
        health,
        compaction if found_work else None,
        manifests if manifests and manifests.rewritten_files else None,
        expiry
        if expiry and (expiry.expired_snapshots or expiry.removed_refs or expiry.paths)
        else None,
        index if index and (index.written or (table.dry_run and index.read_manifests)) else None,
        metadata if metadata and (metadata.paths or metadata.failures) else None,
    )


def surplus_manifests(state: TableState, health: Health) -> int:
    """How many more manifests there are than their total size requires."""
    return health.manifests + -health.manifest_bytes // MANIFEST_TARGET_SIZE.of(state.metadata)


def health_of(state: TableState, branch: str = MAIN) -> Health:
    """Measure a branch from its metadata."""
    metadata, head = state.metadata, state.metadata.snapshot_by_name(branch)
    snapshot = head.to_json() if head else None
    target = CompactionSettings(strategy=usual_strategy(state)).target(state)
    files = msgspec.json.decode(
        _native.table_health(state.plan(head), snapshot, target), type=Health
    )
    expirable = Retention(now_ms()).expired_snapshots(metadata)
    return replace(files, snapshots=len(metadata.snapshots), expirable_snapshots=len(expirable))
