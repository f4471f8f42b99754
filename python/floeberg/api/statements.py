"""The method of `Catalog` that changes it, and its tables, with SQL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from floeberg.api.queries import providers
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, namespace_of
from floeberg.extras import require
from floeberg.spec.metadata import MAIN

if TYPE_CHECKING:
    import pyarrow as pa


class Statements:
    """A base class of `Catalog`."""

    _backend: Backend

    def execute(
        self,
        statements: str,
        parameters: Sequence[object] | Mapping[str, object] | None = None,
        *,
        namespace: Name | None = None,
        tables: Mapping[str, object] | None = None,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        idempotency_key: str | None = None,
    ) -> pa.Table:
        """Run SQL statements that change tables, views and namespaces.

        The dialect is DuckDB's, with Spark's extensions for Iceberg. The whole script is parsed
        before any of it runs. Each statement is one commit, except that those between `BEGIN` and
        `COMMIT` are committed together. If a statement fails, the earlier commits stay. Statements
        can also read and write local files, so do not run SQL that you do not trust.

        Args:
            statements: One statement, or several with semicolons between them.
            parameters: A list of values for `?` or `$1`, counted through the whole script, or a
                dict of values for `$name`.
            namespace: The namespace of the tables that are named without one.
            tables: Frames, tables or scans for the statements to read, by name. They hide the
                catalog's tables of the same name.
            snapshot_properties: Entries to add to the summary of each snapshot that writes rows.
            branch: The branch to write rows to. It must exist. The statements also read this branch
                of each table that has it.
            idempotency_key: A name for this script. If the script is run again with the same key,
                it skips each statement whose rows were already committed.

        Returns:
            The result of the last statement. A change to rows gives one row with `rows_updated`,
            `rows_inserted` and `rows_deleted`. A query or a `CALL` gives its rows, and any other
            statement a table without columns.

        Raises:
            QueryError: If a statement is invalid or not supported, or one of its queries fails.
            NoSuchTableError: If it names a table that does not exist.
            TableAlreadyExistsError: If it creates a table whose name is taken.
            SchemaError: If a column does not exist, a value does not fit its column, or a change to
                the columns is not allowed.
            InvalidArgumentError: If an argument is invalid, or two source rows would change the
                same row.
            UnsupportedError: If DuckDB is not installed, or the catalog has no transactions.
            CommitConflictError: If another writer's commit conflicts with a statement.
            CommitStateUnknownError: If the catalog did not confirm whether a commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses a request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> _ = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> statement = "UPDATE shop.sales SET price = price * ? WHERE id = 2"
            >>> catalog.execute(statement, [2]).to_pylist()
            [{'rows_updated': 1, 'rows_inserted': 0, 'rows_deleted': 0}]
        """
        require("duckdb", "duckdb", "execute()")
        require("sqlglot", "duckdb", "execute()")
        from floeberg.commit import WriteSettings
        from floeberg.sql.statements.script import execute
        from floeberg.sql.statements.session import Session

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        session = Session(self._backend, namespace_of(namespace or ()), providers(tables), settings)
        return execute(statements, parameters, session)
