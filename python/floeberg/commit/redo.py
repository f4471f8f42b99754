"""Commits one operation on its own, doing it over if what it read has changed."""

from collections.abc import Callable
from typing import TypeVar

from floeberg.commit.draft import Draft, reload
from floeberg.commit.retry import Backoff
from floeberg.commit.store import TableStore
from floeberg.errors import CommitConflictError, NoSuchFileError
from floeberg.metadata.state import TableState

_Result = TypeVar("_Result")


def commit_once(
    store: TableStore, state: TableState, stage: Callable[[Draft], _Result]
) -> tuple[_Result, TableState]:
    """What `stage` returned, and the table after the commit. A conflict is raised."""
    draft = Draft(store, state)
    with draft.atomically():
        result = stage(draft)
    return result, draft.commit()


def commit_with_redo(
    store: TableStore, state: TableState, stage: Callable[[Draft], _Result]
) -> tuple[_Result | None, TableState]:
    """Like `commit_once`, but after a conflict `stage` runs again on the table as it then is.

    The result is None if another writer made the same write, by its idempotency key.
    """
    backoff = Backoff(state.metadata)
    while True:
        draft = Draft(store, state)
        try:
            with draft.atomically():
                result = stage(draft)
            state = draft.commit(backoff)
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
            return None if draft.was_repeat else result, state
