"""Idempotency keys: a write is skipped if a kept snapshot has its key."""

import warnings

from floeberg.catalog.state import TableState
from floeberg.commit.settings import IDEMPOTENCY_KEY
from floeberg.errors import FloebergWarning
from floeberg.spec.metadata import Snapshot, TableMetadata


def keys_of(metadata: TableMetadata) -> dict[str, Snapshot]:
    found = (snapshot for snapshot in metadata.snapshots if IDEMPOTENCY_KEY in snapshot.summary)
    return {snapshot.summary[IDEMPOTENCY_KEY]: snapshot for snapshot in found}


def warn_if_undone(state: TableState, key: str, branch: str) -> None:
    """A write that is skipped although the branch lacks its rows would otherwise go unnoticed."""
    if (made := keys_of(state.metadata).get(key)) is None:
        return
    history = [*state.metadata.ancestors(state.metadata.snapshot_by_name(branch))]
    picks = [snapshot.summary.get("source-snapshot-id") for snapshot in history]
    if made in history or str(made.snapshot_id) in picks:
        return
    # Where the history is cut off after the snapshot, it may well have been part of it.
    if history and history[-1].parent_snapshot_id not in (None, made.parent_snapshot_id):
        oldest = history[-1]
        if (oldest.sequence_number, oldest.timestamp_ms) > (
            made.sequence_number,
            made.timestamp_ms,
        ):
            return
    warnings.warn(
        f"the write with the idempotency key {key!r} was skipped, because snapshot "
        f"{made.snapshot_id} of table {state.name!r} has that key. That snapshot was rolled back "
        f"or is on another branch, so {branch!r} lacks its rows. To write them, use a new key",
        FloebergWarning,
        stacklevel=2,
    )
