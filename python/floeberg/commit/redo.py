"""Commits one operation on its own, doing it over if what it read has changed."""

from collections.abc import Callable
from typing import TypeVar

from floeberg.commit.pending import PendingCommit, reload
from floeberg.commit.retry import Backoff
from floeberg.commit.store import TableStore
from floeberg.errors import CommitConflictError, NoSuchFileError
from floeberg.metadata.state import TableState

_Result = TypeVar("_Result")


def commit_once(
    store: TableStore, state: TableState, stage: Callable[[PendingCommit], _Result]
) -> tuple[_Result, TableState]:
    """What `stage` returned, and the table after the commit. A conflict is raised."""
    pending = PendingCommit(store, state)
    with pending.atomically():
        result = stage(pending)
    return result, pending.commit()


def commit_with_redo(
    store: TableStore, state: TableState, stage: Callable[[PendingCommit], _Result]
) -> tuple[_Result | None, TableState]:
    """Like `commit_once`, but after a conflict `stage` runs again on the table as it then is.

    The result is None if another writer made the same write, by its idempotency key.
    """
    backoff = Backoff(state.metadata)
    while True:
        pending = PendingCommit(store, state)
        try:
            with pending.atomically():
                result = stage(pending)
            state = pending.commit(backoff)
        except CommitConflictError as conflict:
            if backoff.exhausted:
                raise
            backoff.wait(conflict)
            state = reload(store, state)
        except NoSuchFileError:
            # The snapshot that was read may have expired since the table was loaded.
            stale, state = state, reload(store, state)
            if state.metadata_location == stale.metadata_location:
                raise
        else:
            return None if pending.was_repeat else result, state
