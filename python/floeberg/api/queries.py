"""The methods of `Catalog` that read its tables with SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from floeberg.api.scan import Scan, provider_of
from floeberg.api.table import Table
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

    from floeberg.catalog.state import Identifier, TableState
    from floeberg.engines.provider import Provider
    from floeberg.sql.names import TableFinder


class Queries:
    """A base class of `Catalog`."""

    _backend: Backend

    def sql(
        self,
        query: str,
        parameters: Sequence[object] | Mapping[str, object] | None = None,
        *,
        namespace: Name | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """Run a read-only SQL query on the catalog's tables and views, in DuckDB.

        Each table is loaded once, so all references to it see the same snapshot. A query can also
        read and write local files, so do not run SQL that you do not trust.

        Args:
            query: The query, in DuckDB's dialect. A table's name may be followed by
                `VERSION AS OF` or `TIMESTAMP AS OF`.
            parameters: A list of values for `?`, or a dict of values for `$name`.
            namespace: Where to look for tables that are named without a namespace. By default, such
                a name means the catalog's only table of that name.
            tables: More tables, scans, change feeds or frames for the query, by name. They hide
                the catalog's tables of the same name.

        Returns:
            The query's result.

        Raises:
            QueryError: If the query is invalid, fails, would change a table, or has an ambiguous
                name.
            NoSuchTableError: If it names a table that does not exist.
            NoSuchSnapshotError: If it names a snapshot, branch or tag that does not exist.
            InvalidArgumentError: If a value of `tables` holds no rows and columns.
            UnsupportedError: If DuckDB is not installed.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> _ = catalog.write("shop.sales", {"id": [1, 2, 3], "price": [9.5, 4.0, 7.0]})
            >>> query = "SELECT sum(price) AS total FROM shop.sales WHERE id > ?"
            >>> catalog.sql(query, [1]).to_pylist()
            [{'total': 11.0}]
        """
        require("duckdb", "duckdb", "sql()")
        from floeberg.engines.duckdb.query import collect

        return collect(query, parameters, table_finder(self, namespace, tables))

    def to_duckdb(
        self, connection: duckdb.DuckDBPyConnection | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Make every table and view a view in DuckDB, under its own name.

        Each namespace becomes a database in memory, which the connection's cursors see too. The
        views stay at the snapshots that are current now. Call this again to bring them up to date.
        A table or view that cannot be read is left out, with a `FloebergWarning`.

        Args:
            connection: The connection to add the views to. By default a new one is opened, in
                memory.

        Returns:
            The connection.

        Raises:
            QueryError: If the connection already has a database or schema with a namespace's name.
            UnsupportedError: If DuckDB is not installed.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> _ = catalog.write("shop.sales", {"id": [1, 2, 3], "price": [9.5, 4.0, 7.0]})
            >>> catalog.to_duckdb().sql("SELECT sum(price) FROM shop.sales").fetchall()
            [(20.5,)]
        """
        require("duckdb", "duckdb", "to_duckdb()")
        from floeberg.engines.duckdb.attach import attach
        from floeberg.sql.names import names_in, namespaces

        backend = self._backend
        names = [name for level in namespaces(backend) for name in names_in(backend, level)]
        return attach(connection, backend.name, names, table_finder(self, None, None))


def table_finder(
    catalog: Queries | None,
    namespace: Name | None,
    tables: Mapping[str, Any] | None,
    *,
    load: Callable[[Identifier], TableState] | None = None,
    branch: str | None = None,
) -> TableFinder:
    """Make the object that resolves one query's names. The arguments are those of `Catalog.sql`,
    and then those of `TableFinder`."""
    from floeberg.sql.names import TableFinder

    backend = catalog._backend if catalog else None
    return TableFinder(backend, namespace, providers(tables), load=load, branch=branch)


def providers(tables: Mapping[str, Any] | None) -> dict[str, Provider]:
    """Convert the argument `tables` once, for any number of queries."""
    if not isinstance(tables, Mapping | None):
        raise InvalidArgumentError(f"tables is a dict by name, not a {type(tables).__name__}")
    return {name: _provider(name, table) for name, table in (tables or {}).items()}


def _provider(name: str, table: object) -> Provider:
    from floeberg.engines.frames import frame_provider
    from floeberg.engines.provider import FrameProvider, TableProvider

    if isinstance(table, Table | Scan):
        return provider_of(table.scan() if isinstance(table, Table) else table)
    if isinstance(table, TableProvider | FrameProvider):
        return table
    if provider := frame_provider(name, table):
        return provider
    kind = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}"
    raise InvalidArgumentError(
        f"tables[{name!r}] must be a table, a scan, a change feed or a frame, not a {kind}"
    )
