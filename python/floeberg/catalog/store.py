"""All that a table needs of its catalog."""

from typing import Protocol

from floeberg.catalog.request import CommitRequest
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import CommitStateUnknownError, NoSuchTableError


class LockLostError(CommitStateUnknownError):
    """Another writer may yet overwrite the commit, so seeing it in the table proves nothing."""


class TableStore(Protocol):
    def _load(self, identifier: Identifier, known: TableState | None = None) -> TableState:
        """The table as other clients see it now. May return `known` if that is still current."""

    def _commit(self, request: CommitRequest) -> TableState:
        """Apply the request atomically, and return the result. Never deletes a file.

        - `CommitConflictError`: refused, since the table changed. It will be tried again.
        - `CommitStateUnknownError`, or an exception that is no `FloebergError`: no answer came.
        - Any other `FloebergError`: refused, and not to be tried again.

        Before sending it over HTTP, set `request.copy_may_land`. Otherwise a refusal counts as
        proof that the request will never be applied, and its files are deleted.
        """

    def _check_writable(self, state: TableState) -> None:
        """Raise if no commit can succeed, before any file is written for one."""


def reload(store: TableStore, known: TableState) -> TableState:
    """The same table as it is now, and never another that has since taken its name."""
    now = store._load(known.identifier, known)
    if not is_same_table(known, now):
        raise NoSuchTableError(
            f"table {known.name!r} was dropped or renamed, and the name is now another table's; "
            "load it again"
        )
    return now


def is_same_table(one: TableState, other: TableState) -> bool:
    first, second = one.metadata.table_uuid, other.metadata.table_uuid
    return not (first and second) or first.lower() == second.lower()


def has_lost_snapshots(before: TableState, now: TableState) -> bool:
    """Only if a snapshot has expired can a file that `before` reaches have been deleted rightly."""
    return not all(now.metadata.snapshot_by_id(s.snapshot_id) for s in before.metadata.snapshots)
