"""Idempotency keys: a write is skipped if one of the table's snapshots has the same key."""

from floeberg.catalog.state import TableState
from floeberg.commit.journal import shows_key
from floeberg.commit.summary_keys import IDEMPOTENCY_KEY
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.warn import warn


def has_key(metadata: TableMetadata, key: str | None) -> bool:
    """Whether the table has seen a write with this idempotency key."""
    return snapshot_with_key(metadata, key) is not None or shows_key(metadata, key)


def snapshot_with_key(metadata: TableMetadata, key: str | None) -> Snapshot | None:
    found = (each for each in metadata.snapshots[::-1] if each.summary.get(IDEMPOTENCY_KEY) == key)
    return None if key is None else next(found, None)


def warn_if_undone(state: TableState, key: str, branch: str) -> None:
    """Warn if a write is skipped although its rows are not on the branch, as after a rollback."""
    if (earlier := snapshot_with_key(state.metadata, key)) is None:
        return
    history = [*state.metadata.ancestors(state.metadata.snapshot_by_name(branch))]
    cherry_picked = [snapshot.summary.get("source-snapshot-id") for snapshot in history]
    if earlier in history or str(earlier.snapshot_id) in cherry_picked:
        return
    # If expiry has cut the branch's history short, an older snapshot may have been part of it.
    if history and history[-1].parent_snapshot_id not in (None, earlier.parent_snapshot_id):
        oldest = history[-1]
        if (oldest.sequence_number, oldest.timestamp_ms) > (
            earlier.sequence_number,
            earlier.timestamp_ms,
        ):
            return
    warn(
        f"the write with the idempotency key {key!r} was skipped, because snapshot "
        f"{earlier.snapshot_id} of table {state.name!r} has that key. That snapshot was rolled "
        f"back or is on another branch, so {branch!r} lacks its rows. To write them, use a new key"
    )
