"""Builds and drops a table's planning index, and frees the index files that were superseded."""

from __future__ import annotations

import logging
import time

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.errors import StorageError
from floeberg.maintenance.reports import DeletionReport, Health, IndexReport
from floeberg.maintenance.sweeping import delete_unreachable, snapshots_json, why_deletes_are_off
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.metadata import now_ms
from floeberg.spec.properties import AUTO_INDEX
from floeberg.spec.updates import RemoveProperties, SetProperties

_log = logging.getLogger(__name__)

_LOCATION = _native.INDEX_LOCATION_PROPERTY
_GRACE_MS = 3_600_000
"""How long a superseded index stays, for readers that loaded the table before it was replaced."""
_WORTHWHILE_FILES = 10_000
"""With fewer files, decoding all manifests takes only a few milliseconds."""


class _Built(msgspec.Struct):
    written: str | None
    size: int
    manifests: int
    files: int
    read_manifests: int


def has_index(state: TableState) -> bool:
    """Whether the table points to a planning index."""
    return _LOCATION in state.metadata.properties


def without_index(state: TableState) -> TableState:
    """A copy of the state whose plans do not use the index. It is never committed."""
    properties = {k: v for k, v in state.metadata.properties.items() if k != _LOCATION}
    return state.with_metadata(msgspec.structs.replace(state.metadata, properties=properties))


def wants_index(state: TableState, health: Health) -> bool:
    """Whether routine maintenance should build the table's index, or bring it up to date.

    It does not if `gc.enabled` or `s3.delete-enabled` is false, because the superseded files could
    never be deleted.
    """
    if not state.may_collect_files or why_deletes_are_off(state):
        return False
    is_large = health.data_files + health.delete_files >= _WORTHWHILE_FILES
    return has_index(state) or (is_large and AUTO_INDEX.of(state.metadata))


def build_index(table: MaintainedTable) -> IndexReport:
    """Index the manifests of every branch and tag, and point the table to the new file."""

    def build(state: TableState) -> _Built:
        heads = {ref.snapshot_id for ref in state.metadata.refs.values()}
        snapshots = snapshots_json(s for s in state.metadata.snapshots if s.snapshot_id in heads)
        built = _native.build_index(state.files, snapshots, table.dry_run)
        return msgspec.json.decode(built, type=_Built)

    started = time.perf_counter()
    built = table.read(build)
    if built.written:
        # Commits made meanwhile only leave the index incomplete, so a retry need not build again.
        update = SetProperties({_LOCATION: built.written})
        table.commit(lambda pending: pending.add(MetadataChange(lambda _: [update])))
    sweep = _native.Sweep(table.state.files)
    if table.state.may_collect_files:
        consider_superseded(sweep, table)
    deleted, _ = delete_unreachable(table, sweep)
    _log.info(
        "indexed %d manifests of %s in %.3f s, and had to read %d: %d bytes",
        built.manifests,
        table.label,
        time.perf_counter() - started,
        built.read_manifests,
        built.size,
    )
    return IndexReport(
        **vars(deleted),
        location=table.state.metadata.properties.get(_LOCATION),
        written=built.written is not None,
        size_bytes=built.size,
        manifests=built.manifests,
        files=built.files,
        read_manifests=built.read_manifests,
    )


def drop_index(table: MaintainedTable) -> DeletionReport:
    """Remove the table's pointer to its index, and then delete all of its index files."""

    def stage(pending: PendingCommit) -> None:
        if not table.dry_run and has_index(pending.begin_reading()):
            pending.add(MetadataChange(lambda _: [RemoveProperties((_LOCATION,))]))

    # List first, so that an index which another process builds after the commit is not deleted.
    sweep = _native.Sweep(table.state.files)
    if table.state.may_collect_files:
        sweep.list_indexes(table.state.files, None)
    table.commit(stage)
    report, _ = delete_unreachable(table, sweep)
    _log.info("dropped the planning index of %s: %d bytes", table.label, report.deleted_bytes)
    return report


def consider_superseded(
    sweep: _native.Sweep, table: MaintainedTable, before_ms: int | None = None
) -> None:
    """Add the index files whose grace period is over, and that are older than `before_ms`."""
    limit = now_ms() - _GRACE_MS
    try:
        sweep.list_indexes(table.state.files, limit if before_ms is None else min(limit, before_ms))
    except StorageError as error:
        _log.warning("could not list the index files of %s: %s", table.label, type(error).__name__)
