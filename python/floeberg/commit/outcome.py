"""Sends an attempt, and finds out whether it was applied.

An error from the catalog does not settle that. After a lost reply, the request may have been
applied, or may still be in flight. If a proxy sent it twice, the catalog may refuse one copy
because it applied the other. So after any error, the tables are loaded again and examined.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from floeberg.catalog.names import tables_of
from floeberg.catalog.request import Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import ClaimedConflictError, LockLostError, TableStore
from floeberg.commit.attempt import Attempt, Tables
from floeberg.errors import (
    CatalogError,
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from floeberg.spec import properties

_LOG = logging.getLogger(__name__)
_MOST_REFUSALS_WITHOUT_RIVAL = 4
_MOST_UNEXPLAINED_REFUSALS = 20


def send(store: TableStore, sent: Sequence[Attempt]) -> Tables:
    """Send the last of the attempts. Returns the tables if that or an earlier one is committed."""
    attempt = sent[-1]
    first, *others = attempt.requests
    now: Tables = {}
    try:
        if others:
            store.commit_together(attempt.requests)
        else:
            now = {first.base.identifier: store.commit(first)}
    except LockLostError as error:
        raise unknown_outcome(attempt, error) from error
    except Exception as error:
        if (found := _find_outcome(store, sent, error)) is None:
            raise
        _LOG.warning(
            "the commit to %s was applied, although sending it ended in %s",
            str(attempt),
            type(error).__name__,
        )
        return found
    attempt.outcome = Outcome.COMMITTED
    try:
        if others and len(sent) > 1:
            now = _load(store, sent)
        # Earlier attempts may now have failed for good, which lets their files be deleted.
        update_outcomes(sent, now)
    except Exception as error:
        _LOG.warning(
            "cannot tell whether the files of earlier attempts to commit to %s are still "
            "needed (%s), so they are kept",
            str(attempt),
            type(error).__name__,
        )
    return now


def update_outcomes(sent: Sequence[Attempt], now: Tables) -> bool:
    """Update the outcomes of refused attempts, and return whether one was applied after all.

    Raises `CommitStateUnknownError` if the tables no longer show whether an attempt was applied,
    since another could then apply its changes twice.
    """
    undecided = None
    for attempt in sent:
        if attempt.outcome in (Outcome.UNKNOWN, Outcome.REFUSED):
            shown = attempt.judge(now)
            if shown is Outcome.COMMITTED:
                attempt.outcome = shown
            elif attempt.was_rejected or not attempt.may_be_duplicated:
                _take_refusal_as_final(attempt)
            elif shown is not None:
                attempt.outcome = shown
            elif attempt.outcome is Outcome.UNKNOWN:
                undecided = attempt
    if any(attempt.outcome is Outcome.COMMITTED for attempt in sent):
        return True
    if undecided:
        raise unknown_outcome(undecided, "the table is gone, or its history has expired")
    return False


def check_applied_in_full(store: TableStore, committed: Sequence[Attempt]) -> None:
    """Raise if a server has applied only a part of a commit to several tables.

    The protocol forbids that, but Iceberg Java's reference server commits to one table after
    another, and can lose a race in between.

    A retry reuses the snapshot of a table that has not changed, so several attempts can seem
    committed. It is enough that one of them shows in full.
    """
    attempt = committed[-1]
    if len(attempt.requests) == 1 or not attempt.may_be_duplicated:
        return
    try:
        now = _load(store, committed)
        missing = min((each.missing_from(now) for each in committed), key=len)
    except Exception as error:
        _LOG.warning("could not confirm the commit to %s (%s)", str(attempt), type(error).__name__)
        return
    if missing:
        raise CommitStateUnknownError(
            f"the catalog did not apply the commit to {attempt} atomically: the changes to "
            f"{tables_of(request.base for request in missing)} are missing. All files were kept"
        )


def check_is_conflict(sent: Sequence[Attempt], refusal: Exception) -> None:
    """Raise if the catalog keeps claiming conflicts that the tables do not explain.

    A busy server may do that now and then, and more often while others change the table in ways
    that do not concern the attempt. After that, it is refusing the change itself.
    """
    latest = sent[-_MOST_REFUSALS_WITHOUT_RIVAL:]
    if isinstance(refusal, ClaimedConflictError) and (
        sum(attempt.lacks_rival for attempt in latest) == _MOST_REFUSALS_WITHOUT_RIVAL
        or sum(attempt.is_unexplained for attempt in sent) >= _MOST_UNEXPLAINED_REFUSALS
    ):
        for attempt in filter(lambda attempt: attempt.is_unexplained, sent):
            _take_refusal_as_final(attempt)
        raise CatalogError(
            f"the catalog does not accept this commit to {sent[-1]}: {refusal.reason}"
        ) from None


def unknown_outcome(attempt: Attempt, reason: object) -> CommitStateUnknownError:
    """The error that tells the user how to find out whether the attempt was applied."""
    last = attempt.requests[-1]
    advice = "reload the table"
    if last.snapshots:
        where = f" in {last.base.name!r}" if len(attempt.requests) > 1 else ""
        advice = f"look for snapshot {last.snapshots[-1].snapshot_id}{where}"
    return CommitStateUnknownError(
        f"the commit to {attempt} may or may not have happened ({reason}). "
        f"Its files were kept. Before repeating it, {advice}"
    )


def _find_outcome(store: TableStore, sent: Sequence[Attempt], error: Exception) -> Tables | None:
    """Look for the commit after `error`, as often as `commit.status-check.*` allows.

    Returns the tables if they show the commit, and None if the catalog's refusal was real. After a
    timeout, a missing snapshot does not prove failure, because the request may still be in flight.
    That raises `CommitStateUnknownError`.
    """
    attempt = sent[-1]
    is_refusal = isinstance(error, FloebergError) and not isinstance(error, CommitStateUnknownError)
    is_conflict = isinstance(error, CommitConflictError | TableAlreadyExistsError)
    attempt.was_rejected = is_refusal and not is_conflict
    finding = ""
    for checks_made, seconds in enumerate(_waits_before_checks(attempt)):
        if checks_made:
            _LOG.warning(
                "the commit to %s ended in %s, and check %d of its outcome %s; "
                "checking again in %.3f s",
                str(attempt),
                type(error).__name__,
                checks_made,
                finding,
                seconds,
            )
            time.sleep(seconds)
        try:
            now = _load(store, sent)
        except Exception as load_error:
            if attempt.was_rejected:
                _take_refusal_as_final(attempt)
                return None
            finding = f"failed with {type(load_error).__name__}"
            continue
        if is_refusal:
            attempt.lacks_rival = isinstance(error, ClaimedConflictError) and all(
                _location(now[each.base.identifier]) == each.base.metadata_location
                for each in attempt.requests
            )
            is_applied = update_outcomes(sent, now)
            attempt.is_unexplained = attempt.outcome is Outcome.UNKNOWN
            return now if is_applied else None
        live = [each for each in sent if each.outcome is not Outcome.FAILED]
        if applied := [each for each in live if each.judge(now) is Outcome.COMMITTED]:
            applied[-1].outcome = Outcome.COMMITTED
            return now
        finding = "did not find it in the table"
    raise unknown_outcome(attempt, error) from error


def _waits_before_checks(attempt: Attempt) -> Iterator[float]:
    """The seconds to wait before each check of an outcome. The first is made at once."""

    def lowest(setting: properties.Property[int]) -> int:
        with suppress(Exception):  # An invalid property must not prevent the check.
            return min(setting.of(each.expected) for each in attempt.requests)
        return setting.default

    deadline = time.monotonic() + lowest(properties.STATUS_CHECK_TIMEOUT_MS) / 1000
    yield 0
    wait_ms = lowest(properties.STATUS_CHECK_WAIT_MS)
    for _ in range(lowest(properties.STATUS_CHECK_RETRIES)):
        if (remaining := deadline - time.monotonic()) <= 0:
            return
        wait_ms = min(wait_ms, lowest(properties.STATUS_CHECK_MAX_WAIT_MS))
        yield min(wait_ms / 1000, remaining)
        wait_ms *= 2


def _location(table: TableState | None) -> str | None:
    return table.metadata_location if table else None


def _take_refusal_as_final(attempt: Attempt) -> None:
    if attempt.outcome is Outcome.UNKNOWN:
        attempt.outcome = Outcome.REFUSED if attempt.may_be_duplicated else Outcome.FAILED


def _load(store: TableStore, sent: Sequence[Attempt]) -> Tables:
    bases = {each.base.identifier: each.base for attempt in sent for each in attempt.requests}
    return {identifier: _load_if_exists(store, base) for identifier, base in bases.items()}


def _load_if_exists(store: TableStore, base: TableState) -> TableState | None:
    try:
        return store.load(base.identifier)
    except (NoSuchTableError, NoSuchNamespaceError):
        return None
