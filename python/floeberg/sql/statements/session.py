"""What the statements of one script share while they run: names, settings and a transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import TypeAlias, TypeVar

import pyarrow as pa

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import dotted, namespace_of, table_of
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import (
    BranchRead,
    Change,
    PendingCommit,
    PendingTransaction,
    WriteSettings,
    commit,
)
from floeberg.engines.duckdb import query
from floeberg.engines.provider import Provider
from floeberg.errors import (
    InvalidArgumentError,
    NoSuchNamespaceError,
    QueryError,
)
from floeberg.operations.merge.change import MergeResult
from floeberg.spec.create import TableDefinition
from floeberg.spec.metadata import MAIN
from floeberg.spec.updates import Update
from floeberg.sql.names import TableFinder
from floeberg.sql.statements.cursor import Sql

_Result = TypeVar("_Result")
Run: TypeAlias = Callable[["Session"], "pa.Table | MergeResult | None"]
"""A parsed statement: a function that runs it, and returns its result."""


class Unchanged(Change):
    """Makes a commit conflict if another writer changes the rows of a branch that it has read.

    `was_read` is asked only then, so a statement can stage this before it knows what it will read.
    """

    def __init__(self, read: BranchRead, was_read: Callable[[], bool]) -> None:
        self._read, self._was_read, self.branch = read, was_read, read.branch

    def updates(self, state: TableState) -> Sequence[Update]:
        for snapshot in self._read.since(state) if self._was_read() else ():
            if snapshot.operation != "replace":
                self._read.conflict(
                    f"snapshot {snapshot.snapshot_id} changed the rows that it read"
                )
        return []


class Session:
    """Outside a transaction, each change is committed at once."""

    def __init__(
        self,
        backend: Backend,
        namespace: Identifier,
        tables: Mapping[str, Provider],
        settings: WriteSettings,
    ) -> None:
        self.backend, self.namespace, self.tables = backend, namespace, dict(tables)
        self.settings = settings
        """The settings of the statement that is running."""
        self.overwrites_dynamically = False
        self.transaction: PendingTransaction | None = None

    # Names

    def load(self, identifier: Identifier) -> TableState:
        """A table, with the changes of the open transaction."""
        return (self.transaction.read if self.transaction else self.backend.load)(identifier)

    def table(self, name: tuple[str, ...]) -> TableState:
        """Find a table as a query would."""
        state, branch = self.finder().locate(name)
        if branch is not None:
            raise QueryError(f"{dotted(name)!r} is a branch, and this statement needs a table")
        return state

    def namespace_name(self, name: tuple[str, ...]) -> Identifier:
        """A namespace's name, in the catalog's spelling as far as its levels exist."""
        levels, backend = namespace_of(dotted(name)), self.backend
        if backend.namespace_exists(levels):
            return levels
        if levels[1:] and levels[0] == backend.name and not backend.namespace_exists(levels[:1]):
            return self.namespace_name(levels[1:])
        found: Identifier = ()
        for level in levels:
            found = _spelled((*found, level), backend.list_namespaces)
        return found

    def full_name(
        self, name: tuple[str, ...], listing: Callable[[Identifier], Iterable[Identifier]]
    ) -> Identifier:
        """The name to create or drop. Unlike a query, this never looks in other namespaces."""
        namespace = self.namespace_name(name[:-1]) if name[1:] else self.namespace
        if not namespace:
            raise InvalidArgumentError(f"give {name[0]!r} its namespace, or choose one with USE")
        return _spelled(table_of((*namespace, name[-1])), listing)

    def table_names(self, namespace: Identifier) -> list[Identifier]:
        known = self.transaction.identifiers() if self.transaction else []
        return [*known, *self.backend.list_tables(namespace)]

    def new_name(self, old: Identifier, name: tuple[str, ...]) -> Identifier:
        """The name to rename to. Without a namespace, it stays in that of `old`."""
        return table_of((*(self.namespace_name(name[:-1]) if name[1:] else old[:-1]), name[-1]))

    # Queries

    def finder(self, target: TableState | None = None) -> TableFinder:
        """Make a finder for one statement. It reads the statement's own table as `target`."""

        def load(identifier: Identifier) -> TableState:
            return target if target and target.identifier == identifier else self.load(identifier)

        branch = None if self.settings.branch == MAIN else self.settings.branch
        known = self.transaction.identifiers() if self.transaction else []
        return TableFinder(
            self.backend, self.namespace, self.tables, load=load, uncommitted=known, branch=branch
        )

    def stream(self, sql: Sql, find: TableFinder) -> AbstractContextManager[pa.RecordBatchReader]:
        """Start a query whose rows are to be written."""
        return query.stream(sql.text, sql.parameters or None, find, exact=True)

    def collect(self, sql: Sql, find: TableFinder, *, exact: bool = False) -> pa.Table:
        return query.collect(sql.text, sql.parameters or None, find, exact=exact)

    def value(self, expression: Sql) -> object:
        sql = Sql(f"SELECT ({expression.text})", expression.parameters)
        return self.collect(sql, self.finder(), exact=True)[0][0].as_py(maps_as_pydicts="strict")

    # Changes

    def change(
        self, table: TableState, step: Callable[[PendingCommit], _Result], *, redo: bool
    ) -> _Result | None:
        """Commit a step, or add it to the transaction. With `redo`, a conflict runs it again.

        Returns None if another writer has meanwhile made the same write, by its idempotency key.
        """
        if self.transaction:
            return self.transaction.table(table.identifier).stage(step)
        pending = PendingCommit(self.backend, table)
        result = commit(pending, step, redo=redo)[0]
        return None if pending.was_repeat else result

    def change_from_query(
        self,
        table: TableState,
        branch: str,
        step: Callable[[PendingCommit, TableFinder], _Result],
        *,
        redo: bool,
    ) -> _Result | None:
        """Like `change`. If the step queries the table, any other write to it conflicts."""

        def guarded(pending: PendingCommit) -> _Result:
            find = self.finder(pending.state)
            pending.add(
                Unchanged(BranchRead(pending, branch), lambda: table.identifier in find.read)
            )
            return step(pending, find)

        return self.change(table, guarded, redo=redo)

    def write(
        self,
        name: tuple[str, ...],
        step: Callable[[PendingCommit, WriteSettings, TableFinder], MergeResult],
        *,
        redo: bool,
    ) -> MergeResult:
        """Change the rows of a table, or of the branch that its name ends in."""
        table, branch = self.finder().locate(name)
        if branch is not None and self.settings.branch not in (MAIN, branch):
            raise InvalidArgumentError(
                f"{dotted(name)!r} is not on the script's branch, {self.settings.branch!r}"
            )
        settings = replace(self.settings, branch=branch or self.settings.branch)
        result = self.change_from_query(
            table, settings.branch, lambda pending, find: step(pending, settings, find), redo=redo
        )
        return result or MergeResult()

    def create(
        self,
        identifier: Identifier,
        definition: TableDefinition,
        step: Callable[[PendingCommit], None],
    ) -> None:
        """Create a table, together with what `step` stages."""
        if self.transaction:
            self.transaction.create(identifier, definition, step)
        else:
            commit(PendingCommit(self.backend, self.backend.stage(identifier, definition)), step)


def _spelled(name: Identifier, listing: Callable[[Identifier], Iterable[Identifier]]) -> Identifier:
    """The one name in the catalog that differs from `name` only in letter case, or else `name`."""
    with suppress(NoSuchNamespaceError):
        siblings = {other for other in listing(name[:-1]) if other[:-1] == name[:-1]}
        found = sorted(other for other in siblings if other[-1].casefold() == name[-1].casefold())
        if found[1:] and name not in found:
            raise QueryError(f"{dotted(name)!r} could be {' or '.join(map(dotted, found))}")
        if len(found) == 1:
            return found[0]
    return name
