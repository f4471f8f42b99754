"""The retry loop that every commit goes through."""

from collections.abc import Callable
from itertools import count
from typing import TypeVar

from floeberg.catalog.request import Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import reload
from floeberg.commit.outcome import send, unknown, update_outcomes
from floeberg.commit.pending import ExpiredError, PendingCommit
from floeberg.commit.retry import Backoff
from floeberg.errors import CommitConflictError, CommitStateUnknownError, TableAlreadyExistsError

_Result = TypeVar("_Result")


def commit(
    pending: PendingCommit, step: Callable[[PendingCommit], _Result], *, redo: bool = False
) -> tuple[_Result, TableState]:
    """Stage `step`, commit and clean up. Returns the result of `step`, and the table afterwards.

    If the changes conflict with another writer's, or another writer creates the table first, that
    is raised. With `redo`, `step` runs again instead, on the table as it then is.
    """
    pending.check_usable()
    try:
        return _try_until_done(pending, step, redo)
    except CommitStateUnknownError:
        raise
    except Exception as error:
        # To report a failure would invite a repeat, and so the same rows twice.
        for request in pending.ledger.requests:
            if request.outcome is Outcome.OPEN:
                raise unknown(request, error) from error
        raise
    finally:
        pending.close()


def _try_until_done(
    pending: PendingCommit, step: Callable[[PendingCommit], _Result], redo: bool
) -> tuple[_Result, TableState]:
    store, sent, now = pending.store, pending.ledger.requests, pending.base
    results: list[_Result] = []
    backoff, is_staged = Backoff(), False
    for turn in count():
        if turn and now.metadata_location is not None:
            now = reload(store, now)
            if update_outcomes(sent, now):
                break
        try:
            if not is_staged:
                result = pending.restage(step, now) if turn else pending.stage(step)
                if pending.is_empty:
                    return result, now
                is_staged = True
                continue
            backoff.configure(pending.settings)
            if pending.prepare(now) is None:
                return result, now
        except ExpiredError:
            # This uses no retry: it happens again only if yet another snapshot expires.
            if not (is_staged or (redo and pending.is_reading)):
                raise
            continue
        except CommitConflictError as conflict:
            if not (is_staged and redo):
                raise
            backoff.wait(conflict)
            is_staged = False
            continue
        results.append(result)
        try:
            now = send(store, sent)
            break
        except (CommitConflictError, TableAlreadyExistsError) as conflict:
            if now.metadata_location is not None:
                backoff.wait(conflict)
            elif redo:
                now, is_staged = store.load(now.identifier), False
            else:
                raise TableAlreadyExistsError(f"table {now.name!r} already exists") from conflict
    # The request that landed may be one from before the last redo.
    return results[[request.outcome for request in sent].index(Outcome.COMMITTED)], now
