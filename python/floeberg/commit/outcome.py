"""Finds out whether a commit happened, when the catalog did not say."""

import time
from collections.abc import Sequence
from contextlib import suppress

from floeberg.commit.store import TableStore
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from floeberg.metadata.model import TableMetadata
from floeberg.metadata.properties import STATUS_CHECK_RETRIES, STATUS_CHECK_WAIT_MS
from floeberg.metadata.state import TableState


def look_for_commit(
    store: TableStore,
    base: TableState,
    expected: TableMetadata,
    snapshot_ids: Sequence[int],
    error: Exception,
) -> TableState | None:
    """After `error`: the table if it shows the commit, or None if that certainly failed.

    A refusal is no proof by itself, since a request that a proxy sent twice is refused because of
    its own first copy. After a lost reply, not finding the commit is none: it may yet arrive.
    """
    is_refusal = isinstance(error, CommitConflictError | TableAlreadyExistsError)
    is_creation = base.metadata_location is None
    if is_refusal and not (snapshot_ids or is_creation):
        return None
    if not is_refusal and _is_definite(error):
        return None
    retries, wait_ms = STATUS_CHECK_RETRIES.default, STATUS_CHECK_WAIT_MS.default
    with suppress(Exception):
        retries, wait_ms = STATUS_CHECK_RETRIES.of(expected), STATUS_CHECK_WAIT_MS.of(expected)
    for attempt in range(retries + 1):
        if attempt:
            time.sleep(min(wait_ms * 2 ** (attempt - 1), 60_000) / 1000)
        with suppress(Exception):
            now = _find(store, base)
            if now and _shows(now.metadata, expected, snapshot_ids, is_creation):
                return now
            if is_refusal:
                return None
    advice = f"look for snapshot {snapshot_ids[-1]}" if snapshot_ids else "reload the table"
    raise CommitStateUnknownError(
        f"the commit to table {base.name!r} may or may not have happened ({error}). "
        f"No file was deleted. Before repeating it, {advice}"
    ) from error


def _is_definite(error: Exception) -> bool:
    return isinstance(error, FloebergError) and not isinstance(error, CommitStateUnknownError)


def _find(store: TableStore, base: TableState) -> TableState | None:
    try:
        return store._load(base.identifier)
    except (NoSuchTableError, NoSuchNamespaceError):
        return None


def _shows(
    found: TableMetadata, expected: TableMetadata, snapshot_ids: Sequence[int], is_creation: bool
) -> bool:
    if snapshot_ids:
        return any(map(found.snapshot_by_id, snapshot_ids))
    if is_creation:
        return found.table_uuid == expected.table_uuid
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
