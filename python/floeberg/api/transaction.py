"""Several changes to one table, or to several tables, committed together."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from floeberg.api.changeable import Changeable
from floeberg.catalog.names import Name, table_of
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit, PendingTransaction, commit
from floeberg.errors import InvalidArgumentError
from floeberg.spec import TableMetadata

if TYPE_CHECKING:
    from typing_extensions import Self

_Result = TypeVar("_Result")


class Transaction(Changeable):
    """Several changes to one table that other readers see all at once, or not at all.

    `Table.transaction` starts one. Each change, and each scan, sees the changes before it. A `with`
    block commits when it ends, and aborts if it raises. Without `with`, call
    `Transaction.commit_transaction` or `Transaction.abort`.

    Conflicts with other writers are found by the commit, which then raises `CommitConflictError`. A
    transaction that has ended raises `InvalidArgumentError` when it is used.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
        >>> with table.transaction() as tx:
        ...     _ = tx.append({"id": [3], "price": [7.0]})
        ...     deleted = tx.delete("price < 5")
        >>> sorted(table.scan().to_arrow()["id"].to_pylist())
        [1, 3]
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
        """Commit the changes, and end the transaction.

        Returns:
            The table that started the transaction, which now shows the changes.

        Raises:
            CommitConflictError: If another writer's commit conflicts with the changes. Refresh the
                table and repeat the transaction.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            InvalidArgumentError: If the transaction has ended, or its files were written by another
                process.
        """
        return self._on_commit(commit(self._pending, lambda _: None)[1])

    def abort(self) -> None:
        """End the transaction without a commit, and delete the files that were written for it."""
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
        """Start a `with` block that commits when it ends, or aborts if it raises."""
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            self.abort()
        elif not self._pending.closed:
            self.commit_transaction()


class CatalogTransaction:
    """Changes to several tables that the catalog commits all at once, or not at all.

    `Catalog.transaction` starts one. A `with` block commits when it ends, and aborts if it raises.
    Without `with`, call `CatalogTransaction.commit_transaction` or `CatalogTransaction.abort`.

    A table is loaded when it is first used. From then on it shows this transaction's changes, and
    no other writer's. The commit checks each changed table for conflicts, as `Transaction` does. It
    does not check a table that was only read.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> orders = catalog.write("shop.orders", {"id": [1], "item": ["pen"]})
        >>> stock = catalog.write("shop.stock", {"item": ["pen", "ink"]})
        >>> with catalog.transaction() as tx:
        ...     _ = tx.table("shop.orders").append({"id": [2], "item": ["ink"]})
        ...     deleted = tx.table("shop.stock").delete("item = 'ink'")
        >>> orders.refresh().scan().count(), stock.refresh().scan().count()
        (2, 1)
    """

    def __init__(self, pending: PendingTransaction) -> None:
        self._pending = pending

    def table(self, identifier: Name) -> Transaction:
        """Get a table, to read it or to change it as a part of this transaction.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.

        Returns:
            The table's part of the transaction. It cannot be committed or aborted by itself.

        Raises:
            NoSuchTableError: If the table does not exist.
            InvalidArgumentError: If the name is invalid, the transaction has ended, or it already
                uses the same table under another name.
            UnsupportedError: If the table is read-only.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return _TablePart(self._pending.table(table_of(identifier)))

    def commit_transaction(self) -> None:
        """Commit the changes to all tables, and end the transaction.

        Raises:
            CommitConflictError: If another writer's commit conflicts with the changes to any of the
                tables. No table was changed, so repeat the transaction.
            NoSuchTableError: If a changed table has been dropped or renamed.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            InvalidArgumentError: If the transaction has ended, or its files were written by another
                process.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._pending.commit()

    def abort(self) -> None:
        """End the transaction without a commit, and delete the files that were written for it."""
        self._pending.abort()

    def __enter__(self) -> Self:
        """Start a `with` block that commits when it ends, or aborts if it raises."""
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            self.abort()
        elif not self._pending.closed:
            self.commit_transaction()


class _TablePart(Transaction):
    """One table of a `CatalogTransaction`. Ending it alone would leave the others half done."""

    def __init__(self, pending: PendingCommit) -> None:
        self._pending = pending

    def commit_transaction(self) -> NoReturn:
        self._refuse()

    def abort(self) -> NoReturn:
        self._refuse()

    def __enter__(self) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise InvalidArgumentError(
            f"table {self._pending.base.name!r} is a part of a catalog's transaction; commit or "
            "abort that transaction instead"
        )
