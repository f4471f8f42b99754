"""Lets a reader of a table's changes resume from a checkpoint, wait, and hold back expiry.

A reader's checkpoint is the sequence number of the last snapshot that it has read. Those rise with
every commit, so a checkpoint can be stored in another table together with the rows.
"""

import datetime as dt
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.errors import InvalidArgumentError, NoSuchSnapshotError, UnsupportedError
from floeberg.scan.commit_range import check_has_history, commits_after
from floeberg.scan.time_travel import choose, seconds
from floeberg.spec.metadata import Snapshot
from floeberg.spec.properties import check_text
from floeberg.spec.updates import SetSnapshotRef, Update
from floeberg.warn import warn

CONSUMER_TAG = "floeberg-consumer-"
"""The start of the name of a consumer's tag. The rest is the consumer's name."""

Step: TypeAlias = tuple[Snapshot | None, Snapshot]
"""Two snapshots to compare. None stands for the empty table."""

_FIRST_POLL, _LONGEST_POLL = 0.02, 1.0


def _snapshot_at_checkpoint(state: TableState, checkpoint: int) -> Snapshot | None:
    """The last snapshot that a reader with this checkpoint has read, or None if it is 0."""
    if isinstance(checkpoint, bool) or not hasattr(checkpoint, "__index__") or checkpoint < 0:
        raise InvalidArgumentError(
            f"checkpoint is 0, or the checkpoint of earlier changes, not {checkpoint!r}"
        )
    if state.metadata.format_version == 1:
        raise UnsupportedError(
            f"table {state.name!r} has format version 1, which has no sequence numbers to resume "
            "from; use from_snapshot_id, or upgrade the table"
        )
    if checkpoint > state.metadata.last_sequence_number:
        raise InvalidArgumentError(
            f"table {state.name!r} has not reached the checkpoint {checkpoint}, so it is another "
            "table's"
        )
    found = (s for s in state.metadata.snapshots if s.sequence_number == checkpoint)
    if checkpoint and (snapshot := next(found, None)) is None:
        check_has_history(state)
        raise NoSuchSnapshotError(
            f"the snapshot of table {state.name!r} at the checkpoint {checkpoint} has expired, so "
            "its changes since then are not known. Start again from 0, and pass consumer= to hold "
            "back expiry"
        )
    return snapshot if checkpoint else None


def _has_passed(start: Snapshot | None, end: Snapshot | None) -> bool:
    """Whether `end` has a higher checkpoint than `start`."""
    return end is not None and end.sequence_number > (start.sequence_number if start else 0)


def steps_from_checkpoint(
    state: TableState, start: Snapshot | None, end: Snapshot | None
) -> list[Step]:
    """One step for each commit, or a single one for their net effect if they are not all known.

    That is so at the start, after a rollback, and after another engine has expired some of them.
    """
    if end is None or not _has_passed(start, end):
        if start != end:
            cause = "was rolled back" if start else "has no commit since its format was upgraded"
            warn(f"table {state.name!r} {cause}; its changes will show after its next commit")
        return []
    if start is not None:
        try:
            return steps_of(state, commits_after(state, start.snapshot_id, end))
        except (InvalidArgumentError, NoSuchSnapshotError):
            pass
    return [(start, end)]


def steps_of(state: TableState, commits: Sequence[Snapshot]) -> list[Step]:
    """Pair each commit with its parent."""
    return [(state.metadata.snapshot_by_id(each.parent_snapshot_id), each) for each in commits]


@dataclass(frozen=True)
class Follower:
    """The arguments of `Table.changes` that make it look at the table's latest version."""

    checkpoint: int | None
    wait: float | dt.timedelta | None
    consumer: str | None

    def find_start(
        self,
        refresh: Callable[[], TableState],
        change: Callable[[Callable[[PendingCommit], None]], None],
        start: int | str | None,
        end: int | str | None,
    ) -> tuple[TableState, int | None]:
        """Hold the start of the range, and wait for its end to move past it.

        `change` commits a step to the table. Returns the table, and the id of the start.
        """
        consumer, resumes = self.consumer, self.checkpoint is not None
        if consumer is not None and not (isinstance(consumer, str) and consumer):
            raise InvalidArgumentError(f"consumer is a name, not {consumer!r}")
        check_text(consumer or "", "consumer")
        if resumes and start is not None:
            raise InvalidArgumentError("changes start at from_snapshot_id or checkpoint, not both")
        deadline = time.monotonic() + seconds("wait", self.wait or 0)
        state = refresh()
        if self.checkpoint is not None:
            first = _snapshot_at_checkpoint(state, self.checkpoint)
        else:
            first = None if start is None else choose(state, start, None, None)[0]
        if consumer and first:
            change(partial(_hold, consumer, first))
        pause = _FIRST_POLL
        while True:
            last, _ = choose(state, end, None, None)
            is_ready = _has_passed(first, last) if resumes else last != first
            if is_ready or (left := deadline - time.monotonic()) <= 0:
                break
            time.sleep(min(pause, left))
            state, pause = refresh(), min(2 * pause, _LONGEST_POLL)
        if consumer and last and not first:
            change(partial(_hold, consumer, last))
        return state, first.snapshot_id if first else None


def _hold(consumer: str, snapshot: Snapshot, pending: PendingCommit) -> None:
    """Move the consumer's tag to a snapshot. Expiry keeps that one, and those after it."""
    name = CONSUMER_TAG + consumer

    def updates(state: TableState) -> Sequence[Update]:
        state.metadata.require_snapshot(snapshot.snapshot_id)
        return [SetSnapshotRef(name, snapshot.snapshot_id, "tag")]

    if pending.state.metadata.snapshot_by_name(name) != snapshot:
        pending.add(MetadataChange(updates))
