"""The part of a catalog that one table needs: loading it, and committing to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    NoSuchTableError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from floeberg.catalog.request import CommitRequest


class LockLostError(CommitStateUnknownError):
    """The table's lock was lost during a commit.

    Finding the commit in the table proves nothing, because another writer may still overwrite it.
    """


class ClaimedConflictError(CommitConflictError):
    """A server has refused a commit as a conflict. Some say that of what they never accept."""

    reason = ""
    """The server's own words."""


class TableStore(ABC):
    """Where a table's current version is recorded: a catalog, or the folder of a static table."""

    @abstractmethod
    def load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        """The table as other clients see it now. May return `known` if that is still current."""

    @abstractmethod
    def commit(self, request: CommitRequest) -> TableState:
        """Apply the request atomically, and return the table afterwards. Never deletes a file.

        The caller has checked the request's requirements against its base. If the base is a staged
        table, the commit creates it, with the updates applied to the staged metadata.

        The exception tells the caller what happened:

        - `CommitConflictError`: the catalog refused because the table has changed. Try again.
        - `TableAlreadyExistsError`: the name of a staged table has been taken.
        - `CommitStateUnknownError`, or an exception that is not a `FloebergError`: no answer came.
        - Any other `FloebergError`: the catalog refused, and would refuse again.

        A store must set `request.may_be_duplicated` before it sends the request over HTTP. If not,
        the caller takes a refusal as proof that it will never be applied, and deletes its files.
        """

    def commit_together(self, requests: Sequence[CommitRequest]) -> None:
        """Like `commit`, for requests to several tables: apply all of them, or none."""
        raise UnsupportedError("this catalog cannot commit to several tables at once")

    def check_writable(self, state: TableState) -> None:  # noqa: B027
        """Raise if no commit to this table can succeed. Called before any file is written."""


def reload(store: TableStore, known: TableState) -> TableState:
    """Load the table's current version. Raises if another table has since taken its name."""
    current = store.load(known.identifier, known)
    if not is_same_table(known, current):
        raise NoSuchTableError(
            f"table {known.name!r} was dropped or renamed, and the name is now another table's; "
            "load it again"
        )
    return current


def is_same_table(one: TableState, other: TableState) -> bool:
    """Compare the tables' UUIDs. Format version 1 may have none, which matches any."""
    first, second = one.metadata.table_uuid, other.metadata.table_uuid
    return not (first and second) or first.lower() == second.lower()


def has_lost_snapshots(before: TableState, now: TableState) -> bool:
    """Whether a snapshot of `before` has expired, the only valid reason for its files to vanish."""
    return not all(now.metadata.snapshot_by_id(s.snapshot_id) for s in before.metadata.snapshots)
