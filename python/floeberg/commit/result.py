"""What a write reports to its caller."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from floeberg.commit.idempotency import snapshot_with_key
from floeberg.commit.pending import PendingCommit
from floeberg.commit.snapshot import NewSnapshot


@dataclass(frozen=True)
class WriteResult:
    """What a write did. In a transaction, it is what the write will do if that is committed.

    Attributes:
        snapshot_id: The id of the write's snapshot, or None if it made none. For a repeat, it is
            the snapshot of the earlier write, if the table still has that.
        rows_added: The number of rows that were added.
        rows_deleted: The number of rows that were removed or replaced.
        files_added: The number of data and delete files that were added.
        files_removed: The number of files that left the table. They stay in storage until their
            snapshots expire.
        retries: How many attempts to commit failed before the last one.
        is_repeat: Whether nothing was written, because the table has had this write before.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1]})
        >>> first, second = (table.append({"id": [2, 3]}, idempotency_key="k") for _ in range(2))
        >>> first.rows_added, second.rows_added, second.is_repeat
        (2, 0, True)
    """

    snapshot_id: int | None = None
    rows_added: int = 0
    rows_deleted: int = 0
    files_added: int = 0
    files_removed: int = 0
    retries: int = 0
    is_repeat: bool = False


class ReportedWrite:
    """Wraps the step of one write, in order to tell afterwards what it came to."""

    def __init__(self, step: Callable[[PendingCommit], object]) -> None:
        self._step = step
        self._key: str | None = None

    def stage(self, pending: PendingCommit) -> list[NewSnapshot]:
        self._pending, known, skipped = pending, len(pending.changes), len(pending.skipped)
        self._step(pending)
        staged = [each for each in pending.changes[known:] if isinstance(each, NewSnapshot)]
        self._was_skipped = len(pending.skipped) > skipped
        keys = [
            *(key for key, _ in pending.skipped[skipped:]),
            *(s.idempotency_key for s in staged),
        ]
        self._key = next(iter(keys), None)
        return staged

    def result(self, staged: list[NewSnapshot] | None) -> WriteResult:
        """`staged` is what `stage` returned for the attempt that was applied."""
        pending = self._pending
        outcome = WriteResult(retries=pending.retries)
        if self._was_skipped or pending.was_repeat or any(each.is_repeat for each in staged or ()):
            earlier = snapshot_with_key(pending.latest.metadata, self._key)
            return replace(
                outcome, snapshot_id=earlier.snapshot_id if earlier else None, is_repeat=True
            )
        if not (staged and staged[-1].adds_snapshot):
            return outcome
        return WriteResult(staged[-1].snapshot_id, *staged[-1].counts(), pending.retries)
