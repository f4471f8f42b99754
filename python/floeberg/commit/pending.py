"""Changes staged on a table, and their commit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from floeberg._native import Files
from floeberg.commit.change import Change
from floeberg.commit.outcome import look_for_commit
from floeberg.commit.retry import Backoff
from floeberg.commit.store import TableStore
from floeberg.errors import (
    CommitConflictError,
    InvalidArgumentError,
    NoSuchSnapshotError,
    NoSuchTableError,
    SchemaError,
    TableAlreadyExistsError,
)
from floeberg.metadata.apply import apply_updates
from floeberg.metadata.model import TableMetadata, now_ms
from floeberg.metadata.requirements import requirements_for
from floeberg.metadata.state import TableState
from floeberg.metadata.updates import AddSnapshot, Update

IDEMPOTENCY_KEY = "floeberg.idempotency-key"


class PendingCommit:
    """A list of changes that are committed together, or not at all.

    If the table moves on meanwhile, each change is worked out again on the new version, in order,
    and so gets to check what happened in between.
    """

    def __init__(self, store: TableStore, base: TableState) -> None:
        store._check_writable(base)
        self.base = base
        self._store = store
        self._changes: list[Change] = []
        # For each of the first changes: its updates, and the table after them.
        self._staged: list[tuple[list[Update], TableState]] = []
        self._written: list[Files] = []
        self._in_doubt = False
        self.closed = False
        self.was_repeat = False

    @property
    def state(self) -> TableState:
        """The table with the changes so far."""
        state = self._staged[-1][1] if self._staged else self.base
        for change in self._changes[len(self._staged) :]:
            if updates := [*change.updates(state)]:
                state = state.with_metadata(apply_updates(state.metadata, updates, now_ms()))
            self._staged.append((updates, state))
        return state

    def add(self, change: Change) -> None:
        """Stage a change. A snapshot's manifests are written only once they are needed."""
        with self.atomically():
            self._changes.append(change)
            if not change.adds_snapshot:
                _ = self.state

    def own(self, files: Files) -> Files:
        """Take charge of newly written files: they are deleted unless they are committed."""
        self._written.append(files)
        return files

    def has_key(self, idempotency_key: str | None) -> bool:
        """Whether a write with this key was committed before."""
        if idempotency_key is None:
            return False
        # Taking the second step for a repeat of the first would lose its rows without a word.
        if any(change.idempotency_key == idempotency_key for change in self._changes):
            raise InvalidArgumentError(
                f"an earlier write of this transaction has the idempotency key "
                f"{idempotency_key!r}; give each write a key of its own"
            )
        return idempotency_key in _keys(self.base.metadata)

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """An exception in the block takes back what was staged in it."""
        self._check_open()
        changes, written = len(self._changes), len(self._written)
        try:
            yield
        except BaseException:
            self._discard(changes, written)
            raise

    def abort(self) -> None:
        """Delete what was written, unless a commit has used it or may have."""
        if not self.closed and not self._in_doubt:
            self._discard(0, 0)
        self.closed = True

    def commit(self, backoff: Backoff | None = None) -> TableState:
        """Commit, and return the table as it then is. A definite failure aborts."""
        try:
            return self.try_commit(backoff)
        finally:
            self.abort()

    def try_commit(self, backoff: Backoff | None = None) -> TableState:
        """Like `commit`, but a failure leaves the written files for the caller to `abort`."""
        self._check_open()
        if self.base.metadata_location is None:
            return self._create()
        if not self._changes:
            return self.base
        # The staged properties count, so that a commit can mend a retry setting that is unusable.
        backoff = backoff or Backoff((self._staged[-1][1] if self._staged else self.base).metadata)
        now = self.base
        while True:
            now = reload(self._store, now)
            if self._is_repeat(now):
                self.was_repeat = True
                self.abort()
                return now
            self._move_to(now)
            if not self._updates():
                return now
            try:
                return self._send()
            except CommitConflictError as conflict:
                backoff.wait(conflict)

    def _create(self) -> TableState:
        try:
            return self._send()
        except CommitConflictError as conflict:
            raise TableAlreadyExistsError(f"table {self.base.name!r} already exists") from conflict

    def _send(self) -> TableState:
        base, updates, expected = self.base, self._updates(), self.state.metadata
        requirements = requirements_for(base.metadata if base.metadata_location else None, updates)
        self._in_doubt = True
        try:
            result = self._store._commit(base, requirements, updates)
        except Exception as error:
            found = look_for_commit(self._store, base, expected, self._snapshot_ids(), error)
            if found is None:
                self._in_doubt = False
                raise
            result = found
        self.closed = True
        for change in self._changes:
            with suppress(Exception):
                change.committed()
        return result

    def _move_to(self, now: TableState) -> None:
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
        """Whether another writer has made these same writes meanwhile."""
        wanted = {change.idempotency_key for change in self._changes if change.adds_snapshot}
        found = wanted & _keys(now.metadata) if wanted - {None} else set()
        if found and found != wanted:
            raise CommitConflictError(
                f"table {now.name!r} has meanwhile been written to with the idempotency key "
                f"{found.pop()!r}, which covers only a part of this transaction"
            )
        return bool(found)

    def _updates(self) -> list[Update]:
        _ = self.state
        return [update for updates, _ in self._staged for update in updates]

    def _snapshot_ids(self) -> list[int]:
        return [u.snapshot.snapshot_id for u in self._updates() if isinstance(u, AddSnapshot)]

    def _discard(self, changes: int, written: int) -> None:
        for change in self._changes[changes:]:
            with suppress(Exception):
                change.abort()
        for files in self._written[written:]:
            with suppress(Exception):
                self.base.storage.delete(files.paths())
        del self._changes[changes:], self._staged[changes:], self._written[written:]

    def _check_open(self) -> None:
        if self.closed:
            raise InvalidArgumentError("this transaction has ended; start another")


def reload(store: TableStore, known: TableState) -> TableState:
    """The same table as it is now, and never another that has since taken its name."""
    now = store._load(known.identifier, known)
    old, new = known.metadata.table_uuid, now.metadata.table_uuid
    if old and new and old.lower() != new.lower():
        raise NoSuchTableError(
            f"table {known.name!r} was dropped or renamed, and the name is now another table's; "
            "load it again"
        )
    return now


def _keys(metadata: TableMetadata) -> set[str]:
    return {s.summary[IDEMPOTENCY_KEY] for s in metadata.snapshots if IDEMPOTENCY_KEY in s.summary}
