"""The methods of `Catalog` that read its tables with SQL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from floeberg.api.scan import Scan, provider_of
from floeberg.api.table import Table
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require

if TYPE_CHECKING:
    import pyarrow as pa

    from floeberg.engines.provider import TableProvider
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
        tables: Mapping[str, Table | Scan] | None = None,
    ) -> pa.Table:
        """Run a read-only SQL query on the catalog's tables, in DuckDB.

        Each table is loaded once, so all references to it see the same snapshot. A query can also
        read and write local files, so do not run SQL that you do not trust.

        Args:
            query: The query, in DuckDB's dialect.
            parameters: A list of values for `?`, or a dict of values for `$name`.
            namespace: Where to look for tables that are named without a namespace. By default, such
                a name means the catalog's only table of that name.
            tables: More tables or scans for the query, by name. They hide the catalog's tables of
                the same name.

        Returns:
            The query's result.

        Raises:
            QueryError: If the query is invalid, fails, would change a table, or has an ambiguous
                name.
            NoSuchTableError: If it names a table that does not exist.
            InvalidArgumentError: If a value of `tables` is not a table or a scan.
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


def table_finder(
    catalog: Queries | None, namespace: Name | None, tables: Mapping[str, Table | Scan] | None
) -> TableFinder:
    """Make the object that resolves one query's names. The arguments are those of `Catalog.sql`."""
    from floeberg.sql.names import TableFinder

    sources = {name: _provider(name, table) for name, table in (tables or {}).items()}
    return TableFinder(catalog._backend if catalog else None, namespace, sources)


def _provider(name: str, table: Table | Scan) -> TableProvider:
    if not isinstance(table, Table | Scan):
        kind = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}"
        raise InvalidArgumentError(
            f"tables[{name!r}] must be a floeberg table or scan, not a {kind}"
        )
    return provider_of(table.scan() if isinstance(table, Table) else table)
