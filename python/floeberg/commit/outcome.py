"""Sends a request, and finds out whether it was applied.

An error from the catalog does not settle that. After a lost reply, the request may have been
applied, or may still be in flight. If a proxy sent it twice, the catalog may refuse one copy
because it applied the other. So after any error, the table is loaded again and examined.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from floeberg.catalog.request import CommitRequest, Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import LockLostError, TableStore
from floeberg.commit.evidence import outcome_if_delayed, was_applied
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from floeberg.spec.properties import STATUS_CHECK_RETRIES, STATUS_CHECK_WAIT_MS

_LOG = logging.getLogger(__name__)
_LONGEST_WAIT_MS = 60_000


def send(store: TableStore, sent: Sequence[CommitRequest]) -> TableState:
    """Send the last of the requests. Returns the table if that or an earlier one is committed."""
    request = sent[-1]
    try:
        now = store.commit(request)
    except LockLostError as error:
        raise unknown_outcome(request, error) from error
    except Exception as error:
        if (found := _find_outcome(store, sent, error)) is None:
            raise
        _LOG.warning(
            "the commit to table %r was applied, although sending it ended in %s",
            found.name,
            type(error).__name__,
        )
        return found
    request.outcome = Outcome.COMMITTED
    try:
        # Earlier requests may now have failed for good, which lets their files be deleted.
        update_outcomes(sent, now)
    except Exception as error:
        _LOG.warning(
            "cannot tell whether the files of earlier attempts to commit to table %r are still "
            "needed (%s), so they are kept",
            now.name,
            type(error).__name__,
        )
    return now


def update_outcomes(sent: Sequence[CommitRequest], now: TableState | None) -> bool:
    """Update the outcomes of refused requests, and return whether one was applied after all.

    `now` is None if no table has the name. Raises `CommitStateUnknownError` if the table no longer
    shows whether a request was applied, since another attempt could then apply its changes twice.
    """
    undecided = None
    for request in sent:
        if request.outcome in (Outcome.UNKNOWN, Outcome.REFUSED):
            applied = was_applied(request, now)
            if applied:
                request.outcome = Outcome.COMMITTED
            elif request.was_rejected or not request.may_be_duplicated:
                _take_refusal_as_final(request)
            elif applied is not None:
                request.outcome = outcome_if_delayed(request, now)
            elif request.outcome is Outcome.UNKNOWN:
                undecided = request
    if any(request.outcome is Outcome.COMMITTED for request in sent):
        return True
    if undecided:
        raise unknown_outcome(undecided, "the table is gone, or its history has expired")
    return False


def unknown_outcome(request: CommitRequest, reason: object) -> CommitStateUnknownError:
    """The error that tells the user how to find out whether the request was applied."""
    snapshots = request.snapshots
    advice = f"look for snapshot {snapshots[-1].snapshot_id}" if snapshots else "reload the table"
    return CommitStateUnknownError(
        f"the commit to table {request.base.name!r} may or may not have happened ({reason}). "
        f"Its files were kept. Before repeating it, {advice}"
    )


def _find_outcome(
    store: TableStore, sent: Sequence[CommitRequest], error: Exception
) -> TableState | None:
    """Look for the commit after `error`, as often as `commit.status-check.*` allows.

    Returns the table if it shows the commit, and None if the catalog's refusal was real. After a
    timeout, a missing snapshot does not prove failure, because the request may still be in flight.
    That raises `CommitStateUnknownError`.
    """
    request = sent[-1]
    is_refusal = isinstance(error, FloebergError) and not isinstance(error, CommitStateUnknownError)
    is_conflict = isinstance(error, CommitConflictError | TableAlreadyExistsError)
    request.was_rejected = is_refusal and not is_conflict
    retries, wait_ms = STATUS_CHECK_RETRIES.default, STATUS_CHECK_WAIT_MS.default
    with suppress(Exception):  # An invalid property must not prevent the check.
        retries = STATUS_CHECK_RETRIES.of(request.expected)
        wait_ms = STATUS_CHECK_WAIT_MS.of(request.expected)
    finding = ""
    for checks_made in range(retries + 1):
        if checks_made:
            seconds = min(wait_ms * 2 ** (checks_made - 1), _LONGEST_WAIT_MS) / 1000
            _LOG.warning(
                "the commit to table %r ended in %s, and check %d of its outcome %s; "
                "checking again in %.3f s",
                request.base.name,
                type(error).__name__,
                checks_made,
                finding,
                seconds,
            )
            time.sleep(seconds)
        try:
            now = _load_if_exists(store, request.base)
        except Exception as load_error:
            if request.was_rejected:
                _take_refusal_as_final(request)
                return None
            finding = f"failed with {type(load_error).__name__}"
            continue
        if is_refusal:
            return now if update_outcomes(sent, now) else None
        live = [each for each in sent if each.outcome is not Outcome.FAILED]
        if applied := [each for each in live if was_applied(each, now)]:
            applied[-1].outcome = Outcome.COMMITTED
            return now
        finding = "did not find it in the table"
    raise unknown_outcome(request, error) from error


def _take_refusal_as_final(request: CommitRequest) -> None:
    if request.outcome is Outcome.UNKNOWN:
        request.outcome = Outcome.REFUSED if request.may_be_duplicated else Outcome.FAILED


def _load_if_exists(store: TableStore, base: TableState) -> TableState | None:
    try:
        return store.load(base.identifier)
    except (NoSuchTableError, NoSuchNamespaceError):
        return None
