"""The retry loop that every commit to one or more tables goes through."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Generic, TypeVar

from floeberg.catalog.names import tables_of
from floeberg.catalog.request import Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import reload
from floeberg.commit.attempt import Attempt, Tables
from floeberg.commit.outcome import (
    check_applied_in_full,
    check_is_conflict,
    send,
    unknown_outcome,
    update_outcomes,
)
from floeberg.commit.pending import PendingCommit
from floeberg.commit.retry import Backoff, Turn
from floeberg.errors import CommitConflictError, CommitStateUnknownError, TableAlreadyExistsError

_Result = TypeVar("_Result")
_LOG = logging.getLogger(__name__)

# The causes of a retry, as the log gives them. It never quotes the error, whose message can name a
# data file, and so a partition value.
_OVERTAKEN = "another writer committed first"
_CONFLICTING = "another writer's change conflicts with it, so its work must be done again"
_NO_RIVAL = "the catalog reported a conflict, although no other writer has committed"
_CREATED_MEANWHILE = "another writer created the table first"
_EXPIRED = "a snapshot that it was reading has expired"


def commit(
    pending: PendingCommit,
    step: Callable[[PendingCommit], _Result],
    *,
    redo: bool = False,
    turn: Turn | None = None,
) -> tuple[_Result, TableState]:
    """Stage `step`, commit, and clean up. Returns the result of `step`, and the table afterwards.

    Raises if the changes conflict with another writer's, or if another writer creates the table
    first. With `redo`, it runs `step` again instead, on the new version of the table. Each attempt
    holds `turn`, from loading the table to sending the request.
    """
    loop = _Loop([pending], step, redo, turn)
    return loop.run(), loop.tables[pending.base.identifier]


def commit_together(pendings: Sequence[PendingCommit]) -> None:
    """Commit what is staged on several tables of one catalog, all or nothing, and clean up."""
    if pendings:
        # Snapshots are the best evidence of an outcome, and `Attempt` needs that loaded last.
        ordered = sorted(pendings, key=lambda pending: pending.has_writes)
        _Loop(ordered, lambda _: None, redo=False, turn=None).run()


class _Loop(Generic[_Result]):
    """One run of the loop. Each of its stages returns whether the commit is finished."""

    def __init__(
        self,
        pendings: Sequence[PendingCommit],
        step: Callable[[PendingCommit], _Result],
        redo: bool,
        turn: Turn | None,
    ) -> None:
        self._turn = turn or nullcontext()
        self._pendings, self._step, self._redo = pendings, step, redo
        self._store = pendings[0].store
        self.tables = {pending.base.identifier: pending.base for pending in pendings}
        """The latest version of each table that the loop has seen."""
        self._backoff = Backoff(tables_of(self.tables.values()), turn)
        self._is_staged = False
        """Whether the pending commits hold changes that are still worth sending."""
        self._saw_partial_repeat = False
        self._result: _Result
        """What the last run of the step returned."""
        self._sent: dict[Attempt, _Result] = {}
        """Each attempt that was sent, with the result of the run of the step that led to it."""

    def run(self) -> _Result:
        for pending in self._pendings:
            pending.check_usable()
        with ExitStack() as cleanup:
            for pending in self._pendings:
                cleanup.callback(pending.close)
            try:
                return self._repeat()
            except CommitStateUnknownError:
                raise
            except Exception as error:
                # While an attempt may still be applied, reporting a failure would invite the caller
                # to write the same rows a second time.
                for attempt in self._sent:
                    if attempt.outcome is Outcome.UNKNOWN:
                        raise unknown_outcome(attempt, error) from error
                raise

    def _repeat(self) -> _Result:
        started = time.perf_counter()
        is_finished = self._stage(is_first=True)
        while not is_finished:
            if self._is_staged:
                with self._turn:
                    is_finished = self._reload() or self._attempt()
            else:
                is_finished = self._reload() or self._stage(is_first=False)
        for pending in self._pendings:
            pending.retries = self._backoff.attempt - 1
        # The attempt that was applied may be a delayed one, from before the last run of the step.
        if committed := [each for each in self._sent if each.outcome is Outcome.COMMITTED]:
            check_applied_in_full(self._store, committed)
            self._log_commit(committed[0], time.perf_counter() - started)
            return self._sent[committed[0]]
        return self._result

    def _stage(self, is_first: bool) -> bool:
        """Run the step on each table. The commit is finished if there is nothing to change."""
        for pending in self._pendings:
            try:
                if is_first:
                    self._result = pending.stage(self._step)
                else:
                    self._result = pending.restage(self._step, self._latest(pending))
            except CommitConflictError:
                # A step that was still reading its input cannot run again: that input is used up.
                if not (pending.hit_expiry and self._redo and pending.is_reading):
                    raise
                self._backoff.retry_at_once(_EXPIRED)
                return False
        self._is_staged = True
        return all(pending.is_empty for pending in self._pendings)

    def _reload(self) -> bool:
        """Catch up with the tables. The commit is finished if an earlier attempt was applied."""
        existing = [table for table in self.tables.values() if table.metadata_location is not None]
        now = {table.identifier: reload(self._store, table) for table in existing}
        self.tables |= now
        return bool(now) and update_outcomes([*self._sent], now)

    def _attempt(self) -> bool:
        """Prepare requests on the latest versions of the tables, and send them if there are any."""
        pendings = self._pendings
        for pending in pendings:
            pending.hit_expiry = False
        self._backoff.configure([pending.settings for pending in pendings])
        try:
            if repeats := [each for each in pendings if each.check_repeat(self._latest(each))]:
                return self._finish_repeat(repeats)
            requests = {pending: pending.prepare(self._latest(pending)) for pending in pendings}
        except CommitConflictError as conflict:
            if any(pending.hit_expiry for pending in pendings):
                self._backoff.retry_at_once(_EXPIRED)
            elif self._redo:
                self._backoff.wait(conflict, _CONFLICTING)
                self._is_staged = False
            else:
                raise
            return False
        attempt = Attempt([*filter(None, requests.values())])
        if all(request.is_check_only for request in attempt.requests):
            return True
        for pending, request in requests.items():
            if request:
                pending.ledger.requests.append(request)
        return self._send(attempt)

    def _finish_repeat(self, repeats: list[PendingCommit]) -> bool:
        """Another writer has made the writes to these tables. It must have made the others too."""
        if all(pending in repeats for pending in self._pendings if pending.has_writes):
            return True
        if self._saw_partial_repeat:
            raise CommitConflictError(
                f"{tables_of(each.base for each in repeats)} has meanwhile been written to with "
                "idempotency keys that cover only a part of this transaction"
            )
        # The other writer may have committed between the loads of two tables, so look once more.
        self._saw_partial_repeat = True
        return False

    def _send(self, attempt: Attempt) -> bool:
        self._sent[attempt] = self._result
        try:
            self._advance(send(self._store, [*self._sent]))
        except (CommitConflictError, TableAlreadyExistsError) as refusal:
            first = attempt.requests[0]
            if len(attempt.requests) > 1 and isinstance(refusal, TableAlreadyExistsError):
                raise
            check_is_conflict([*self._sent], refusal)
            if attempt.lacks_rival:
                self._backoff.wait(refusal, _NO_RIVAL)
            elif len(attempt.requests) > 1 or not first.is_creation:
                self._backoff.wait(refusal, _OVERTAKEN)
            elif self._redo:
                self._backoff.retry_at_once(_CREATED_MEANWHILE)
                self.tables[first.base.identifier] = self._store.load(first.base.identifier)
                self._is_staged = False
            else:
                name = first.base.name
                raise TableAlreadyExistsError(f"table {name!r} already exists") from refusal
            return False
        return True

    def _latest(self, pending: PendingCommit) -> TableState:
        return self.tables[pending.base.identifier]

    def _advance(self, now: Tables) -> None:
        self.tables |= {identifier: table for identifier, table in now.items() if table}

    def _log_commit(self, attempt: Attempt, seconds: float) -> None:
        if not _LOG.isEnabledFor(logging.INFO):
            return
        for request in attempt.requests:
            snapshots = ", ".join(f"{s.snapshot_id} ({s.operation})" for s in request.snapshots)
            if not request.is_check_only:
                _LOG.info(
                    "%s table %r on attempt %d, after %.3f s; new snapshots: %s",
                    "created" if request.is_creation else "committed to",
                    request.base.name,
                    self._backoff.attempt,
                    seconds,
                    snapshots or "none",
                )
