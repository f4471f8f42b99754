"""The retry loop that every commit goes through."""

import logging
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from floeberg.catalog.request import CommitRequest, Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import reload
from floeberg.commit.outcome import send, unknown_outcome, update_outcomes
from floeberg.commit.pending import PendingCommit
from floeberg.commit.retry import Backoff
from floeberg.errors import CommitConflictError, CommitStateUnknownError, TableAlreadyExistsError

_Result = TypeVar("_Result")
_LOG = logging.getLogger(__name__)

# The causes of a retry, as the log gives them. It never quotes the error, whose message can name a
# data file, and so a partition value.
_OVERTAKEN = "another writer committed first"
_CONFLICTING = "another writer's change conflicts with it, so its work must be done again"
_CREATED_MEANWHILE = "another writer created the table first"
_EXPIRED = "a snapshot that it was reading has expired"


def commit(
    pending: PendingCommit, step: Callable[[PendingCommit], _Result], *, redo: bool = False
) -> tuple[_Result, TableState]:
    """Stage `step`, commit, and clean up. Returns the result of `step`, and the table afterwards.

    Raises if the changes conflict with another writer's, or if another writer creates the table
    first. With `redo`, it runs `step` again instead, on the new version of the table.
    """
    pending.check_usable()
    try:
        return _Loop(pending, step, redo).run()
    except CommitStateUnknownError:
        raise
    except Exception as error:
        # While a request may still be applied, reporting a failure would invite the caller to
        # write the same rows a second time.
        for request in pending.ledger.requests:
            if request.outcome is Outcome.UNKNOWN:
                raise unknown_outcome(request, error) from error
        raise
    finally:
        pending.close()


class _Loop(Generic[_Result]):
    """One run of the loop. Each of its stages returns whether the commit is finished."""

    def __init__(
        self, pending: PendingCommit, step: Callable[[PendingCommit], _Result], redo: bool
    ) -> None:
        self._pending, self._step, self._redo = pending, step, redo
        self._table = pending.base
        """The latest version of the table that the loop has seen."""
        self._backoff = Backoff(f"table {pending.base.name!r}")
        self._is_staged = False
        """Whether `pending` holds changes that are still worth sending."""
        self._result: _Result
        """What the last run of the step returned."""
        self._results: dict[CommitRequest, _Result] = {}
        """For each request that was sent, the result of the run of the step that led to it."""

    def run(self) -> tuple[_Result, TableState]:
        started = time.perf_counter()
        is_finished = self._stage(is_first=True)
        while not is_finished and not self._reload():
            is_finished = self._attempt() if self._is_staged else self._stage(is_first=False)
        # The request that was applied may be a delayed one, from before the last run of the step.
        for request, result in self._results.items():
            if request.outcome is Outcome.COMMITTED:
                self._log_commit(request, time.perf_counter() - started)
                return result, self._table
        return self._result, self._table

    def _stage(self, is_first: bool) -> bool:
        """Run the step. The commit is finished if the step has nothing to change."""
        pending = self._pending
        try:
            self._result = (
                pending.stage(self._step) if is_first else pending.restage(self._step, self._table)
            )
        except CommitConflictError:
            # A step that was still reading its input cannot run again: that input is used up.
            if not (pending.hit_expiry and self._redo and pending.is_reading):
                raise
            self._backoff.retry_at_once(_EXPIRED)
            return False
        self._is_staged = True
        return pending.is_empty

    def _reload(self) -> bool:
        """Catch up with the table. The commit is finished if an earlier request was applied."""
        if self._table.metadata_location is None:
            return False
        self._table = reload(self._pending.store, self._table)
        return update_outcomes(self._pending.ledger.requests, self._table)

    def _attempt(self) -> bool:
        """Prepare a request on the latest version of the table, and send it if there is one."""
        self._backoff.configure([self._pending.settings])
        try:
            request = self._pending.prepare(self._table)
        except CommitConflictError as conflict:
            if self._pending.hit_expiry:
                self._backoff.retry_at_once(_EXPIRED)
            elif self._redo:
                self._backoff.wait(conflict, _CONFLICTING)
                self._is_staged = False
            else:
                raise
            return False
        return request is None or self._send(request)

    def _send(self, request: CommitRequest) -> bool:
        store = self._pending.store
        self._results[request] = self._result
        try:
            self._table = send(store, self._pending.ledger.requests)
        except (CommitConflictError, TableAlreadyExistsError) as refusal:
            if not request.is_creation:
                self._backoff.wait(refusal, _OVERTAKEN)
            elif self._redo:
                self._backoff.retry_at_once(_CREATED_MEANWHILE)
                self._table, self._is_staged = store.load(self._table.identifier), False
            else:
                name = self._table.name
                raise TableAlreadyExistsError(f"table {name!r} already exists") from refusal
            return False
        return True

    def _log_commit(self, request: CommitRequest, seconds: float) -> None:
        if not _LOG.isEnabledFor(logging.INFO):
            return
        snapshots = ", ".join(f"{s.snapshot_id} ({s.operation})" for s in request.snapshots)
        _LOG.info(
            "%s table %r on attempt %d, after %.3f s; new snapshots: %s",
            "created" if request.is_creation else "committed to",
            self._table.name,
            self._backoff.attempt,
            seconds,
            snapshots or "none",
        )
