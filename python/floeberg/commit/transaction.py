"""Changes staged on several tables of one catalog, which are committed together or not at all."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit.loop import commit_together
from floeberg.commit.pending import PendingCommit
from floeberg.errors import InvalidArgumentError, TableAlreadyExistsError, UnsupportedError
from floeberg.spec.create import TableDefinition

_Result = TypeVar("_Result")


class PendingTransaction:
    """Holds one `PendingCommit` for each table that a transaction uses.

    A table is loaded when it is first used, and shows no other writer's commit after that. A table
    that is only read takes no part in the commit.
    """

    def __init__(self, backend: Backend) -> None:
        backend.check_commits_together()
        self.closed = False
        self._backend = backend
        self._tables: dict[Identifier, PendingCommit] = {}

    def identifiers(self) -> list[Identifier]:
        """The tables that have been used so far, including those that the commit will create."""
        return [*self._tables]

    def read(self, identifier: Identifier) -> TableState:
        """A table with the transaction's changes so far."""
        return self._pending(identifier).state

    def table(self, identifier: Identifier) -> PendingCommit:
        """The pending commit on which to stage a table's changes."""
        pending = self._pending(identifier)
        self._backend.check_writable(pending.base)
        return pending

    def create(
        self,
        identifier: Identifier,
        definition: TableDefinition,
        step: Callable[[PendingCommit], _Result],
    ) -> _Result:
        """Add a table that the commit creates, and stage `step` on it. If that fails, add none."""
        self._check_usable()
        if not self._backend.stages_locally:
            raise UnsupportedError(
                f"catalog {self._backend.name!r} cannot create a table inside a transaction; "
                f"create {dotted(identifier)!r} before the transaction begins"
            )
        if identifier in self._tables:
            raise TableAlreadyExistsError(f"table {dotted(identifier)!r} already exists")
        pending = PendingCommit(self._backend, self._backend.stage_empty(identifier, definition))
        result = pending.stage(step)
        self._tables[identifier] = pending
        return result

    def commit(self) -> None:
        """Commit the changes to all tables, and end the transaction whatever the outcome."""
        self._check_usable()
        try:
            self.closed = True
            commit_together([pending for pending in self._tables.values() if not pending.is_empty])
        finally:
            self.abort()

    def abort(self) -> None:
        """End the transaction, and delete the files that no commit needs."""
        self.closed = True
        with ExitStack() as cleanup:
            for pending in self._tables.values():
                cleanup.callback(pending.close)

    def _pending(self, identifier: Identifier) -> PendingCommit:
        self._check_usable()
        if identifier not in self._tables:
            state = self._backend.load(identifier)
            self._check_has_one_name(state)
            self._tables[identifier] = PendingCommit(self._backend, state, check=False)
        return self._tables[identifier]

    def _check_has_one_name(self, new: TableState) -> None:
        """Refuse a second name for a table, whose changes would not see those under the first.

        The two cannot share their changes either. They may be one entry of a catalog that ignores
        case, but they may also be two entries that were registered from the same metadata file.
        """
        for pending in self._tables.values():
            if _identity(pending.base) == _identity(new):
                raise InvalidArgumentError(
                    f"{new.name!r} is the same table as {pending.base.name!r}; use only one of "
                    "these names in a transaction"
                )

    def _check_usable(self) -> None:
        if self.closed:
            raise InvalidArgumentError("this transaction has ended; start another")
        for pending in self._tables.values():
            pending.check_usable()


def _identity(state: TableState) -> str:
    """Format version 1 may have no UUID."""
    return (state.metadata.table_uuid or "").lower() or state.metadata.location
