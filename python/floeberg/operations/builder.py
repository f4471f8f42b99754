"""The base class of `UpdateSchema`, `UpdateSpec`, `UpdateSortOrder` and `ManageSnapshots`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from floeberg.commit import PendingCommit
from floeberg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from typing_extensions import Self

Submit: TypeAlias = Callable[[Callable[[PendingCommit], None]], None]
"""A function that stages changes in an open transaction, or else commits them at once."""


class Builder(ABC):
    """Collects changes until `commit`, or until its `with` block ends without an exception."""

    def __init__(self, submit: Submit) -> None:
        self._submit = submit
        self._done = False

    def commit(self) -> None:
        """Make the collected changes, all of them or none.

        In a transaction, they take effect when the transaction commits. A builder can be committed
        only once.

        Raises:
            SchemaError: If the resulting schema, partition spec or sort order is not valid for the
                table.
            InvalidArgumentError: If the builder was committed before, or a step on a branch or tag
                is invalid.
            NoSuchSnapshotError: If a step names a snapshot, branch or tag that does not exist.
            UnsupportedError: If the table is read-only, or a column nests too deep.
            CommitConflictError: If another writer has meanwhile made a change that conflicts with
                these.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the commit.
            StorageError: If a file cannot be read or written.
        """
        if self._done:
            raise InvalidArgumentError(f"this {type(self).__name__} is used up; start another")
        self._done = True
        self._submit(self._stage)

    @abstractmethod
    def _stage(self, pending: PendingCommit) -> None: ...

    def __enter__(self) -> Self:
        """Start a `with` block, which commits at its end unless it raises an exception."""
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and not self._done:
            self.commit()
