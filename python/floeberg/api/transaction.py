"""Several changes, one commit."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from floeberg.api.changeable import Changeable
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, commit
from floeberg.errors import InvalidArgumentError
from floeberg.spec import TableMetadata

if TYPE_CHECKING:
    from typing_extensions import Self

_Result = TypeVar("_Result")


class Transaction(Changeable):
    """Changes that others see all at once, or never. Each one sees those before it.

    As a context manager it commits when the block ends, and an exception in the block changes
    nothing. If another writer's commit conflicts with it, it raises `CommitConflictError`.
    """

    def __init__(
        self, pending: PendingCommit, on_commit: Callable[[TableState], Changeable]
    ) -> None:
        self._pending = pending
        self._on_commit = on_commit

    @property
    def table_metadata(self) -> TableMetadata:
        """The table's metadata with the changes so far."""
        return self._state.metadata

    def commit_transaction(self) -> Any:
        """Commit the changes. Returns the table that began the transaction, which shows them."""
        return self._on_commit(commit(self._pending, lambda _: None)[1])

    def abort(self) -> None:
        """Give up the changes, and delete the files written for them."""
        self._pending.close()

    @property
    def _state(self) -> TableState:
        if self._pending.closed:
            raise InvalidArgumentError("this transaction has ended; use the table")
        self._pending.ledger.check_process()
        return self._pending.state

    def _change(self, stage: Callable[[PendingCommit], _Result]) -> _Result:
        return self._pending.stage(stage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            self.abort()
        elif not self._pending.closed:
            self.commit_transaction()
