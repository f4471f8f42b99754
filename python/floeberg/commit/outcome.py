"""Sends a request, and finds out what became of it.

An error from the catalog does not settle that. After a lost reply the request may have been
applied, or may still arrive. A request that a proxy sent twice may be refused because of its own
other copy. So the evidence is the table itself, loaded anew.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from floeberg.catalog.request import CommitRequest, Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import LockLostError, TableStore
from floeberg.commit.evidence import has_landed, outcome_if_delayed
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from floeberg.spec.properties import STATUS_CHECK_RETRIES, STATUS_CHECK_WAIT_MS


def send(store: TableStore, sent: Sequence[CommitRequest]) -> TableState:
    """Send the last of the requests. Returns the table if that or an earlier one is committed."""
    try:
        now = store.commit(sent[-1])
    except LockLostError as error:
        raise unknown(sent[-1], error) from error
    except Exception as error:
        if (found := _find_outcome(store, sent, error)) is None:
            raise
        return found
    sent[-1].outcome = Outcome.COMMITTED
    with suppress(Exception):
        update_outcomes(sent, now)
    return now


def update_outcomes(sent: Sequence[CommitRequest], now: TableState | None) -> bool:
    """Update the outcomes of refused requests, and return whether one is committed after all.

    `now` is None if there is no table of the name. Raises `CommitStateUnknownError` if the table
    no longer tells, since another attempt could then apply the same changes twice.
    """
    undecided = None
    for request in sent:
        if request.outcome in (Outcome.OPEN, Outcome.REFUSED):
            landed = has_landed(request, now)
            if landed:
                request.outcome = Outcome.COMMITTED
            elif request.was_rejected or not request.copy_may_land:
                _take_refusal_as_final(request)
            elif landed is not None:
                request.outcome = outcome_if_delayed(request, now)
            elif request.outcome is Outcome.OPEN:
                undecided = request
    if any(request.outcome is Outcome.COMMITTED for request in sent):
        return True
    if undecided:
        raise unknown(undecided, "the table is gone, or its history has expired")
    return False


def unknown(request: CommitRequest, reason: object) -> CommitStateUnknownError:
    made = request.snapshots
    advice = f"look for snapshot {made[-1].snapshot_id}" if made else "reload the table"
    return CommitStateUnknownError(
        f"the commit to table {request.base.name!r} may or may not have happened ({reason}). "
        f"Its files were kept. Before repeating it, {advice}"
    )


def _find_outcome(
    store: TableStore, sent: Sequence[CommitRequest], error: Exception
) -> TableState | None:
    """After an error: the table if it shows the commit, or None if the error stands."""
    request = sent[-1]
    is_refusal = isinstance(error, FloebergError) and not isinstance(error, CommitStateUnknownError)
    is_conflict = isinstance(error, CommitConflictError | TableAlreadyExistsError)
    request.was_rejected = is_refusal and not is_conflict
    retries, wait_ms = STATUS_CHECK_RETRIES.default, STATUS_CHECK_WAIT_MS.default
    with suppress(Exception):
        retries = STATUS_CHECK_RETRIES.of(request.expected)
        wait_ms = STATUS_CHECK_WAIT_MS.of(request.expected)
    for attempt in range(retries + 1):
        if attempt:
            time.sleep(min(wait_ms * 2 ** (attempt - 1), 60_000) / 1000)
        try:
            now = _load_if_exists(store, request.base)
        except Exception:
            if request.was_rejected:
                _take_refusal_as_final(request)
                return None
            continue
        if is_refusal:
            return now if update_outcomes(sent, now) else None
        live = [each for each in sent if each.outcome is not Outcome.FAILED]
        if landed := [each for each in live if has_landed(each, now)]:
            landed[-1].outcome = Outcome.COMMITTED
            return now
    raise unknown(request, error) from error


def _take_refusal_as_final(request: CommitRequest) -> None:
    if request.outcome is Outcome.OPEN:
        request.outcome = Outcome.REFUSED if request.copy_may_land else Outcome.FAILED


def _load_if_exists(store: TableStore, base: TableState) -> TableState | None:
    try:
        return store.load(base.identifier)
    except (NoSuchTableError, NoSuchNamespaceError):
        return None
