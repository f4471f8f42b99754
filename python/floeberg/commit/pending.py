"""Changes staged on a table, from which each attempt to commit is prepared."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from floeberg._native import Files
from floeberg.catalog.request import CommitRequest
from floeberg.catalog.state import TableState
from floeberg.catalog.store import TableStore, has_lost_snapshots, reload
from floeberg.commit.change import Change
from floeberg.commit.checkpoints import property_updates
from floeberg.commit.cleanup import Ledger
from floeberg.commit.idempotency import has_key, warn_if_undone
from floeberg.commit.journal import journal_updates
from floeberg.commit.settings import WriteSettings
from floeberg.errors import (
    CommitConflictError,
    InvalidArgumentError,
    NoSuchFileError,
    NoSuchSnapshotError,
    SchemaError,
    UnsupportedError,
)
from floeberg.spec.apply import apply_updates
from floeberg.spec.metadata import MAIN, TableMetadata, now_ms
from floeberg.spec.requirements import requirements_for
from floeberg.spec.updates import Update

_Result = TypeVar("_Result")
_LOG = logging.getLogger(__name__)


class PendingCommit:
    """A list of changes that are committed together, or not at all.

    A *step* is a function that adds the changes of one operation. If another writer commits in the
    meantime, each change is computed again, in order, on the new version of the table. That is also
    when it checks for conflicts.
    """

    def __init__(self, store: TableStore, base: TableState, *, check: bool = True) -> None:
        if check:
            store.check_writable(base)
        self.store, self.base = store, base
        self.ledger = Ledger(base.name)
        self.retries = 0
        """How many attempts to commit have failed."""
        self.latest = base
        """The version of the table in which the last attempt looked for its idempotency keys."""
        self.was_repeat = False
        """Whether another writer has since committed writes with the same idempotency keys."""
        self.changes: list[Change] = []
        # For each change that has been computed so far: its updates, and the table after them.
        self._staged: list[tuple[list[Update], TableState]] = []
        # The idempotency key and the branch of each write that was skipped.
        self.skipped: list[tuple[str, str]] = []
        self.is_reading = False
        """Whether the current step has finished reading its input, and is now reading the table."""
        self.hit_expiry = False
        """Whether the last `stage` or `prepare` failed because a snapshot that it read expired."""

    @property
    def closed(self) -> bool:
        return self.ledger.is_closed

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.skipped or self.base.metadata_location is None)

    @property
    def has_writes(self) -> bool:
        """Whether a change adds a snapshot."""
        return any(change.adds_snapshot for change in self.changes)

    @property
    def state(self) -> TableState:
        """The table with the changes so far."""
        state = self._staged[-1][1] if self._staged else self.base
        for change in self.changes[len(self._staged) :]:
            with self._expiry_as_conflict(lambda: True):
                updates = [*change.updates(state)]
            if updates:
                state = state.with_metadata(apply_updates(state.metadata, updates, now_ms()))
            self._staged.append((updates, state))
        return state

    @property
    def settings(self) -> TableMetadata:
        """Metadata with the staged properties, so that a commit can fix an invalid setting."""
        return (self._staged[-1][1] if self._staged else self.base).metadata

    def stage(self, step: Callable[["PendingCommit"], _Result]) -> _Result:
        """Let `step` add changes. If it fails, they are removed and their files are deleted."""
        self.check_usable()
        changes, entries = len(self.changes), len(self.ledger)
        self.is_reading = self.hit_expiry = False
        try:
            with self._expiry_as_conflict(lambda: self.is_reading):
                return step(self)
        except BaseException:
            del self.changes[changes:], self._staged[changes:]
            self.ledger.drop_entries(slice(entries, None))
            raise

    def restage(self, step: Callable[["PendingCommit"], _Result], now: TableState) -> _Result:
        """Start over on a later version. `step` can still read the files of its last run."""
        earlier = len(self.ledger)
        self.base, self.changes, self._staged, self.skipped = now, [], [], []
        result = self.stage(step)
        self.ledger.drop_entries(slice(earlier))
        return result

    def add(self, change: Change) -> None:
        """Add a change. A snapshot's manifests are written only once they are needed."""
        self.ledger.track(self.base.storage, change.written_files)
        self.changes.append(change)
        if not change.adds_snapshot:
            _ = self.state

    def own(self, files: Files) -> Files:
        """Take charge of newly written files: they are deleted unless they are committed."""
        self.ledger.track(self.base.storage, files.paths)
        return files

    def begin_reading(self) -> TableState:
        """Return `state`. For the rest of the step, a missing file is taken to be the table's."""
        self.is_reading = True
        return self.state

    def skips(self, settings: WriteSettings) -> bool:
        """Whether a write with this idempotency key was committed before."""
        if (key := settings.idempotency_key) is None:
            return False
        # Taking the second step for a repeat of the first would silently lose its rows.
        if any(change.idempotency_key == key for change in self.changes):
            raise InvalidArgumentError(
                f"an earlier write of this transaction has the idempotency key {key!r}; "
                "give each write a key of its own"
            )
        if is_known := has_key(self.base.metadata, key):
            self.skipped.append((key, settings.branch))
        return is_known

    def check_repeat(self, now: TableState) -> bool:
        """Whether another writer has made these writes, by their idempotency keys."""
        self.latest, self.was_repeat = now, self._is_repeat(now)
        while self.skipped:
            _LOG.info("skipped a write to table %r, which has its idempotency key", now.name)
            warn_if_undone(now, *self.skipped.pop())
        return self.was_repeat

    def prepare(self, now: TableState) -> CommitRequest | None:
        """The request that makes the changes on `now`, or None if nothing depends on the table.

        Changes that come to nothing, such as a delete that matches no row, give a request that only
        checks that this is still so.
        """
        self._move_to(now)
        expected = self.state.metadata
        updates = [update for updates, _ in self._staged for update in updates]
        recorded = property_updates(now.metadata, expected) if updates else []
        if not now.has_history:
            if any(change.adds_snapshot and change.branch != MAIN for change in self.changes):
                # Old releases of Nessie would put the snapshot on `main` without a word.
                raise UnsupportedError(f"the catalog of table {now.name!r} has no branch but main")
            recorded += journal_updates(expected, updates)
        if recorded:
            updates += recorded
            expected = apply_updates(expected, recorded, now_ms())
        branches = [change.branch for change in self.changes if change.branch]
        base = None if now.metadata_location is None else now.metadata
        files: frozenset[str] = frozenset()
        if updates or base is None:
            for change in self.changes:
                change.check_before_sending(now)
            files = frozenset(path for change in self.changes for path in change.used_files())
        elif not branches:
            return None
        stated = (each for change in self.changes for each in change.requirements)
        requirements = [*dict.fromkeys([*requirements_for(base, updates, branches), *stated])]
        return CommitRequest(now, requirements, updates, expected, files)

    def close(self) -> None:
        """End the commit, and delete the files that it does not need."""
        if not self.closed:
            self.ledger.close()

    def check_usable(self) -> None:
        if self.closed:
            raise InvalidArgumentError("this transaction has ended; start another")
        self.ledger.check_process()

    def _move_to(self, now: TableState) -> None:
        """Compute the changes again on `now`, if it is another version than the base."""
        moved = now.metadata_location != self.base.metadata_location
        self.base = now
        if not moved:
            return
        self._staged.clear()
        try:
            _ = self.state
        except (SchemaError, InvalidArgumentError, NoSuchSnapshotError) as error:
            raise CommitConflictError(f"table {now.name!r} has changed: {error}") from error

    def _is_repeat(self, now: TableState) -> bool:
        """Whether `now` has the idempotency keys of all the writes. Raises if it has only some."""
        writes = [change for change in self.changes if change.adds_snapshot]
        wanted = {change.idempotency_key: change.branch or MAIN for change in writes}
        found = [
            (key, branch) for key, branch in wanted.items() if key and has_key(now.metadata, key)
        ]
        if 0 < len(found) < len(wanted):
            raise CommitConflictError(
                f"table {now.name!r} has meanwhile been written to with the idempotency key "
                f"{found[0][0]!r}, which covers only a part of this transaction"
            )
        self.skipped += found
        return bool(found)

    @contextmanager
    def _expiry_as_conflict(self, is_reading: Callable[[], bool]) -> Iterator[None]:
        """Report a missing file as a conflict, if an expired snapshot explains why it is gone."""
        try:
            yield
        except NoSuchFileError as error:
            base = self.base
            exists = base.metadata_location is not None
            if not (is_reading() and exists and has_lost_snapshots(base, reload(self.store, base))):
                raise
            self.hit_expiry = True
            raise CommitConflictError(
                f"table {base.name!r} has changed, and the snapshot that was being read has "
                "expired; refresh the table and try again"
            ) from error
