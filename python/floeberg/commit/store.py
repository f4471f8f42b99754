"""All that a table needs of its catalog."""

from collections.abc import Sequence
from typing import Protocol

from floeberg.metadata.requirements import Requirement
from floeberg.metadata.state import Identifier, TableState
from floeberg.metadata.updates import Update


class TableStore(Protocol):
    def _load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        """The table as it is now. May return `known` if that is still current."""

    def _commit(
        self, base: TableState, requirements: Sequence[Requirement], updates: Sequence[Update]
    ) -> TableState:
        """Apply `updates` atomically, once, and return the result.

        - `CommitConflictError`: not applied, since the table changed. It will be tried again.
        - `CommitStateUnknownError`, or an exception that is no `FloebergError`: may have been
          applied. The caller looks for the commit, and deletes nothing.
        - Any other `FloebergError`: certainly not applied. The caller deletes its files.
        """

    def _check_writable(self, state: TableState) -> None:
        """Raise if no commit can succeed, before any file is written for one."""
