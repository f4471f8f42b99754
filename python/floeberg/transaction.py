"""Several changes, one commit."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from floeberg.changeable import Changeable
from floeberg.commit import Draft
from floeberg.errors import InvalidArgumentError
from floeberg.metadata import TableMetadata, TableState

if TYPE_CHECKING:
    from typing_extensions import Self

_Result = TypeVar("_Result")


class Transaction(Changeable):
    """Changes that others see all at once, or never. Each one sees those before it.

    As a context manager it commits when the block ends, and an exception in the block changes
    nothing. If another writer's commit conflicts with it, it raises `CommitConflictError`.
    """

    def __init__(self, draft: Draft, on_commit: Callable[[TableState], Changeable]) -> None:
        self._draft = draft
        self._on_commit = on_commit

    @property
    def table_metadata(self) -> TableMetadata:
        """The table's metadata with the changes so far."""
        return self._state.metadata

    def commit_transaction(self) -> Any:
        """Commit the changes. Returns the table that began the transaction, which shows them."""
        return self._on_commit(self._draft.commit())

    def abort(self) -> None:
        """Give up the changes, and delete the files written for them."""
        self._draft.abort()

    @property
    def _state(self) -> TableState:
        if self._draft.closed:
            raise InvalidArgumentError("this transaction has ended; use the table")
        return self._draft.state

    def _change(self, stage: Callable[[Draft], _Result]) -> _Result:
        with self._draft.atomically():
            return stage(self._draft)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            self.abort()
        elif not self._draft.closed:
            self.commit_transaction()
