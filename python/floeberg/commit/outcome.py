"""Finds out whether a commit happened, when the catalog did not say."""

import time
from collections.abc import Sequence
from contextlib import suppress

from floeberg.commit.store import TableStore
from floeberg.metadata.model import TableMetadata
from floeberg.metadata.properties import STATUS_CHECK_RETRIES, STATUS_CHECK_WAIT_MS
from floeberg.metadata.state import TableState


def look_for_commit(
    store: TableStore, base: TableState, expected: TableMetadata, snapshot_ids: Sequence[int]
) -> TableState | None:
    """The table, if it shows the commit. None proves nothing: the commit may yet arrive."""
    retries, wait_ms = STATUS_CHECK_RETRIES.default, STATUS_CHECK_WAIT_MS.default
    with suppress(Exception):
        retries, wait_ms = STATUS_CHECK_RETRIES.of(expected), STATUS_CHECK_WAIT_MS.of(expected)
    for attempt in range(retries + 1):
        if attempt:
            time.sleep(min(wait_ms * 2 ** (attempt - 1), 60_000) / 1000)
        with suppress(Exception):
            now = store._load(base.identifier)
            if _shows(now.metadata, expected, snapshot_ids):
                return now
    return None


def _shows(found: TableMetadata, expected: TableMetadata, snapshot_ids: Sequence[int]) -> bool:
    if snapshot_ids:
        return any(map(found.snapshot_by_id, snapshot_ids))
    return _settings(found) == _settings(expected)


def _settings(metadata: TableMetadata) -> tuple[object, ...]:
    return (
        metadata.table_uuid,
        metadata.format_version,
        metadata.location,
        metadata.schemas,
        metadata.current_schema_id,
        metadata.partition_specs,
        metadata.default_spec_id,
        metadata.sort_order(),
        metadata.properties,
        metadata.refs,
        {snapshot.snapshot_id for snapshot in metadata.snapshots},
        metadata.statistics,
        metadata.partition_statistics,
    )
