"""Adds tables and views to a connection of the user's own."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb

from floeberg.engines.duckdb.binding import RESERVED_CATALOGS, Binding
from floeberg.engines.duckdb.dataset import ProviderDataset
from floeberg.engines.duckdb.query import evaluate
from floeberg.engines.duckdb.syntax import Name, fold, quoted
from floeberg.engines.provider import Provider, TableProvider
from floeberg.engines.sources import Finder, Source, View
from floeberg.errors import CatalogError, FloebergError, NoSuchTableError, QueryError
from floeberg.warn import warn

_RESERVED = RESERVED_CATALOGS | {b"information_schema", b"pg_catalog"}


def register(
    provider: Provider, name: str, connection: duckdb.DuckDBPyConnection | None
) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect() if connection is None else connection
    try:
        connection.execute("SELECT 1").fetchall()  # DuckDB 2 refuses while a result is pending.
        connection.register(name, ProviderDataset(provider).relation(connection))
    except duckdb.Error as error:
        raise QueryError(str(error)) from None
    return connection


def attach(
    connection: duckdb.DuckDBPyConnection | None, catalog: str, names: Sequence[Name], find: Finder
) -> duckdb.DuckDBPyConnection:
    """Make each name a view, in databases that are in memory.

    A temporary view would be hidden from cursors. And a view in the user's own database would be
    saved in its file, where it would outlive the objects that it reads.
    """
    connection = duckdb.connect() if connection is None else connection
    places = {name: _place(catalog, name) for name in sorted(names)}
    # The tables of stored views go into a database of their own.
    helpers = f"floeberg {catalog}"
    try:
        cursor = connection.cursor()
        # A view of Arrow data keeps a bare pointer to the cursor that made it, so that must stay.
        weakref.finalize(connection, cursor.close)
        _make_databases(cursor, helpers, {helpers, *(place[0] for place in places.values())})
        taken: dict[bytes, Name] = {}
        for number, (name, place) in enumerate(places.items(), 1):
            with _left_out_on_error(name):
                if (other := taken.setdefault(fold(quoted(place)), name)) != name:
                    raise QueryError(f"DuckDB cannot tell it from {'.'.join(other)!r}")
                _add(cursor, find(name, True), place, (helpers, f"{number}"))
    except duckdb.Error as error:
        raise QueryError(str(error)) from None
    return connection


def _place(catalog: str, name: Name) -> Name:
    """The database, schema and name of a view that `name` then means in a query."""
    *namespace, table = name
    if fold(namespace[0]) in _RESERVED:
        return catalog, ".".join(namespace), table
    if len(namespace) == 2:
        return namespace[0], namespace[1], table
    return ".".join(namespace), "main", table


def _make_databases(cursor: duckdb.DuckDBPyConnection, helpers: str, wanted: set[str]) -> None:
    """Attach empty databases, in place of those of an earlier call for the same catalog."""
    schemas = cursor.execute("SELECT database_name, schema_name FROM duckdb_schemas()").fetchall()
    [(current,)] = cursor.execute("SELECT current_database()").fetchall()
    ours = {database for database, schema in schemas if schema == helpers}
    others = {fold(database) for database, _ in schemas if database not in ours}
    others |= {fold(schema) for database, schema in schemas if database == current}
    for name in sorted(wanted):
        if fold(name) in others:
            raise QueryError(
                f"the connection already has a database or schema {name!r}, so it cannot take the "
                "namespace of that name; use another connection, or table.to_duckdb()"
            )
    for name in ours:
        cursor.execute(f"DETACH {quoted((name,))}")
    for name in wanted:
        # The empty schema marks the database as ours.
        cursor.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {quoted((name,))} (READ_WRITE)")
        cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted((name, helpers))}")


def _add(
    cursor: duckdb.DuckDBPyConnection, source: Source | None, place: Name, hidden: tuple[str, str]
) -> None:
    target = _Views(cursor)
    if isinstance(source, View):
        binding = Binding(evaluate, prefix=hidden, uses_hints=False)
        binding.add_view(place, source)
        _ = [*binding.create(target)]
    elif isinstance(source, TableProvider):
        target.add_rows(place, ProviderDataset(source).relation(cursor))


@dataclass
class _Views:
    """Creates views that all the connections to a database share."""

    connection: duckdb.DuckDBPyConnection

    def attach(self, catalog: str) -> None:
        pass

    def add_rows(self, name: Name, rows: duckdb.DuckDBPyRelation) -> None:
        schema = quoted(name[:2])
        self.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; USE {schema}")
        rows.create_view(name[2])

    def add_view(self, name: Name, query: str) -> None:
        self.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(name[:2])}")
        self.connection.execute(f"CREATE VIEW {quoted(name)} AS {query}")


@contextmanager
def _left_out_on_error(name: Name) -> Iterator[None]:
    try:
        yield
    except (FloebergError, duckdb.Error) as error:
        if isinstance(error, CatalogError) and not isinstance(error, NoSuchTableError):
            raise
        warn(f"to_duckdb() left out {'.'.join(name)!r}: {error}")
