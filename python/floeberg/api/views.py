"""The methods of `Catalog` that manage its views."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, absolute, named_namespace, table_of
from floeberg.catalog.state import Identifier, ViewState
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require

if TYPE_CHECKING:
    from floeberg.api.view import View
    from floeberg.operations.new_columns import SchemaLike


class Views:
    """A base class of `Catalog`."""

    _backend: Backend

    def create_view(
        self,
        identifier: Name,
        query: str | SchemaLike | None = None,
        view_version: object = None,
        *,
        schema: SchemaLike | None = None,
        replace: bool = False,
        namespace: Name | None = None,
        columns: Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        location: str | os.PathLike[str] | None = None,
    ) -> View:
        """Store a query under a name, in an existing namespace.

        The query is checked against the catalog's tables, but it is not run. If it means the same
        in Spark's dialect, that translation is stored too, so that Spark can read the view.

        Args:
            identifier: The view's name with its namespace, such as `"shop.big"`.
            query: One `SELECT` without parameters, in DuckDB's dialect.
            view_version: In place of a query, PyIceberg's `ViewVersion`, or that of another view.
                It is stored as it is, in any dialects, and is not checked.
            schema: The columns that go with `view_version`. They may also stand in `query`'s place.
            replace: Whether to give the query to a view that already exists, as its new version.
                The view keeps its earlier versions and its other properties.
            namespace: Where the query's tables are, if it names them without a namespace. The
                default is the view's own namespace.
            columns: A name for each of the query's columns, in place of those that it gives them.
            properties: View properties, such as `comment`.
            location: The folder for the view's metadata files. The default is a new folder under
                the namespace's `location` or the catalog's `warehouse`.

        Returns:
            The view.

        Raises:
            ViewAlreadyExistsError: If the view exists, and `replace` is false.
            TableAlreadyExistsError: If a table has the name.
            NoSuchNamespaceError: If the namespace does not exist.
            NoSuchTableError: If the query names a table that does not exist.
            QueryError: If the query is invalid, or would make the view read itself.
            SchemaError: If two columns have the same name, or Iceberg lacks a column's type.
            InvalidArgumentError: If an argument is invalid, or a replacement would leave the view
                without its query in another dialect.
            UnsupportedError: If the catalog cannot hold views, or DuckDB is not installed.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> _ = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> _ = catalog.create_view("shop.big", "SELECT id FROM sales WHERE price > 5")
            >>> catalog.sql("SELECT * FROM shop.big").to_pylist()
            [{'id': 1}]
        """
        if view_version is not None:
            from floeberg.operations.stored_view import store_view

            if isinstance(query, str) or namespace is not None or columns is not None:
                raise InvalidArgumentError("view_version goes with a schema, and with no query")
            given = schema if query is None else query
            folder = None if location is None else absolute(location)
            name = table_of(identifier)
            return _view(
                store_view(self._backend, name, given, view_version, properties, folder, replace)
            )
        if not isinstance(query, str):
            raise InvalidArgumentError(
                f"a view's query is SQL text, not a {type(query).__name__}; "
                "a schema needs a view_version"
            )
        require("duckdb", "duckdb", "create_view()")
        from floeberg.sql.view_definition import create_view

        state = create_view(
            self._backend,
            table_of(identifier),
            query,
            replace=replace,
            namespace=None if namespace is None else named_namespace(namespace),
            columns=columns,
            properties=properties,
            location=None if location is None else absolute(location),
        )
        return _view(state)

    def register_view(self, identifier: Name, metadata_location: str | os.PathLike[str]) -> View:
        """Add an existing view to the catalog, by its metadata file.

        Args:
            identifier: The view's name with its namespace, such as `"shop.big"`.
            metadata_location: The path or URL of the view's current `.metadata.json` file.

        Returns:
            The view.

        Raises:
            TableAlreadyExistsError: If a table or a view has the name.
            NoSuchNamespaceError: If the namespace does not exist.
            CorruptFileError: If the file is not valid view metadata.
            UnsupportedError: If the catalog cannot register views.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return _view(self._backend.register_view(table_of(identifier), absolute(metadata_location)))

    def load_view(self, identifier: Name) -> View:
        """Load the current version of a view's definition. `Catalog.sql` reads its rows.

        Args:
            identifier: The view's name with its namespace, such as `"shop.big"`.

        Returns:
            The view.

        Raises:
            NoSuchViewError: If the view does not exist.
            InvalidArgumentError: If the name is invalid.
            StorageError: If its metadata file cannot be read.
            CorruptFileError: If its metadata is damaged.
            UnsupportedError: If its format version is not 1.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return _view(self._backend.load_view(table_of(identifier)))

    def view_exists(self, identifier: Name) -> bool:
        """Check whether a view exists.

        Args:
            identifier: The view's name with its namespace, such as `"shop.big"`.

        Returns:
            True if the catalog has an Iceberg view of this name.

        Raises:
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return self._backend.view_exists(table_of(identifier))

    def list_views(self, namespace: Name) -> list[Identifier]:
        """List the views in a namespace, but not those in the namespaces below it.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.

        Returns:
            The full name of each view, such as `("shop", "big")`, in sorted order.

        Raises:
            NoSuchNamespaceError: If the namespace does not exist.
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return sorted(self._backend.list_views(named_namespace(namespace)))

    def rename_view(self, from_identifier: Name, to_identifier: Name) -> View:
        """Rename a view, or move it to another namespace. It still reads the same tables.

        Args:
            from_identifier: The view's current name.
            to_identifier: Its new name, in a namespace that exists.

        Returns:
            The view under its new name.

        Raises:
            NoSuchViewError: If the view does not exist.
            NoSuchNamespaceError: If the new namespace does not exist.
            ViewAlreadyExistsError: If a view has the new name.
            TableAlreadyExistsError: If a table has the new name.
            InvalidArgumentError: If a name is invalid.
            CommitConflictError: If, in Glue, another writer replaces the view during the rename.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._backend.rename_view(table_of(from_identifier), table_of(to_identifier))
        return self.load_view(to_identifier)

    def drop_view(self, identifier: Name) -> None:
        """Remove a view from the catalog. floeberg does not delete its metadata files.

        Args:
            identifier: The view's name with its namespace, such as `"shop.big"`.

        Raises:
            NoSuchViewError: If the view does not exist.
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._backend.drop_view(table_of(identifier))


def _view(state: ViewState) -> View:
    from floeberg.api.view import View

    return View(state)
