"""`Catalog`, a facade that checks its arguments and hands the work to a back end."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from floeberg.api.adoptions import Adoptions
from floeberg.api.queries import Queries
from floeberg.api.statements import Statements
from floeberg.api.table import Table
from floeberg.api.transfers import Transfers
from floeberg.api.views import Views
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, absolute, named_namespace, namespace_of, table_of
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import (
    InvalidArgumentError,
    NamespaceAlreadyExistsError,
    TableAlreadyExistsError,
    ViewAlreadyExistsError,
)
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import as_strings

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from floeberg.api.transaction import CatalogTransaction, Transaction
    from floeberg.filters import RowFilter
    from floeberg.load import ReadOptions
    from floeberg.maintenance import DeletionReport
    from floeberg.operations.new_columns import SchemaLike
    from floeberg.operations.raw_commit import CommitTableResponse
    from floeberg.spec.create import TableDefinition


@dataclass(frozen=True)
class PropertiesUpdateSummary:
    """What `Catalog.update_namespace_properties` did. Each list is sorted.

    Attributes:
        removed: The keys that were removed.
        updated: The keys that were set.
        missing: The keys that could not be removed, because the namespace did not have them.
    """

    removed: list[str]
    updated: list[str]
    missing: list[str]


class Catalog(Adoptions, Queries, Statements, Transfers, Views):
    """Keeps track of tables and views by name, and makes their commits atomic.

    Get one from `load_catalog`. The name of a table or namespace is a dotted string such as
    `"shop.sales"`, or a tuple of its parts.

    Attributes:
        name: The catalog's name.
        properties: The catalog's settings from all sources, including a REST server's. They can
            hold secrets.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> catalog.create_namespace("shop")
        >>> table = catalog.create_table("shop.sales", {"id": "long", "price": "double"})
        >>> catalog.list_tables("shop")
        [('shop', 'sales')]
    """

    name: str
    properties: dict[str, str]

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.name = backend.name
        self.properties = backend.properties

    def close(self) -> None:
        """Close the catalog's connections. They open again when needed."""
        self._backend.close()

    # Tables

    def create_table(
        self,
        identifier: Name,
        schema: SchemaLike,
        location: str | os.PathLike[str] | None = None,
        partition_spec: object = None,
        sort_order: object = None,
        properties: Mapping[str, object] | None = None,
        *,
        partition_by: str | Sequence[str] | None = None,
        sort_by: str | Sequence[str] | None = None,
        identifier_fields: str | Sequence[str] | None = None,
    ) -> Table:
        """Create an empty table in an existing namespace.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            schema: The columns: an Arrow schema, a `Schema`, or a dict of type names such as
                `{"id": "long not null"}`.
            location: The table's folder. The default is a new folder under the namespace's
                `location` or the catalog's `warehouse`.
            partition_spec: The partition spec of another table, or one of PyIceberg's, in place of
                `partition_by`. It refers to columns by id, so `schema` must be its own schema.
            sort_order: Likewise a sort order, in place of `sort_by`.
            properties: Table properties. `format-version` chooses 1, 2 (the default) or 3.
            partition_by: Columns or transforms to partition by, such as `"day(ts)"` or `"bucket(16,
                id)"`.
            sort_by: Columns or transforms to sort new files by. Each may end in `desc`, `nulls
                last` and the like.
            identifier_fields: The columns that identify a row. They become required, and are the
                default key of `upsert`.

        Returns:
            The new table.

        Raises:
            TableAlreadyExistsError: If the name is taken.
            NoSuchNamespaceError: If the namespace does not exist.
            SchemaError: If a type is invalid, or a partition or sort term does not fit the columns.
            InvalidArgumentError: If the name, a property or another argument is invalid.
            UnsupportedError: If the format version is not 1, 2 or 3.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> catalog.create_namespace("shop")
            >>> columns = {"id": "long not null", "ts": "timestamp"}
            >>> catalog.create_table("shop.sales", columns, partition_by="day(ts)")
            Table('shop.sales', columns=['id', 'ts'], partition_by=['day(ts)'], snapshot_id=None)
        """
        from floeberg.operations.first_write import create_empty

        name = table_of(identifier)
        layout = partition_spec, sort_order, partition_by, sort_by, identifier_fields
        definition = self._define(schema, location, properties, *layout)
        return self._table(create_empty(self._backend, name, definition))

    def create_table_transaction(
        self,
        identifier: Name,
        schema: SchemaLike,
        location: str | os.PathLike[str] | None = None,
        partition_spec: object = None,
        sort_order: object = None,
        properties: Mapping[str, object] | None = None,
        *,
        partition_by: str | Sequence[str] | None = None,
        sort_by: str | Sequence[str] | None = None,
        identifier_fields: str | Sequence[str] | None = None,
    ) -> Transaction:
        """Start a transaction that creates a table, together with its other changes and rows.

        If a REST catalog cannot stage tables, the empty table appears at once, and stays if the
        transaction is aborted.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            schema: The columns, as for `Catalog.create_table`.
            location: The table's folder.
            partition_spec: The partition spec of another table, or one of PyIceberg's.
            sort_order: Likewise a sort order.
            properties: Table properties.
            partition_by: Columns or transforms to partition by, in place of `partition_spec`.
            sort_by: Columns or transforms to sort new files by, in place of `sort_order`.
            identifier_fields: The columns that identify a row.

        Returns:
            The transaction. Its `commit_transaction` returns the new table.

        Raises:
            TableAlreadyExistsError: If the name is taken, now or at the commit.
            NoSuchNamespaceError: If the namespace does not exist.
            SchemaError: If a type is invalid, or a partition or sort term does not fit the columns.
            InvalidArgumentError: If the name, a property or another argument is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> catalog.create_namespace("shop")
            >>> with catalog.create_table_transaction("shop.sales", {"id": "long"}) as tx:
            ...     _ = tx.append({"id": [1, 2]})
            >>> catalog.load_table("shop.sales").scan().count()
            2
        """
        from floeberg.api.transaction import Transaction
        from floeberg.commit import PendingCommit

        name = table_of(identifier)
        layout = partition_spec, sort_order, partition_by, sort_by, identifier_fields
        definition = self._define(schema, location, properties, *layout)
        self._backend.namespace_properties(name[:-1])
        staged = self._backend.stage(name, definition)
        return Transaction(PendingCommit(self._backend, staged), self._table)

    def _define(
        self,
        schema: SchemaLike,
        location: str | os.PathLike[str] | None,
        properties: Mapping[str, object] | None,
        partition_spec: object,
        sort_order: object,
        partition_by: str | Sequence[str] | None,
        sort_by: str | Sequence[str] | None,
        identifier_fields: str | Sequence[str] | None,
    ) -> TableDefinition:
        from floeberg.operations.new_columns import has_ids, to_schema
        from floeberg.spec.create import define_table, requested_format_version

        properties = self._backend.with_defaults("table", properties)
        if not has_ids(schema) and any(
            getattr(x, "fields", ()) for x in (partition_spec, sort_order)
        ):
            raise InvalidArgumentError(
                "partition_spec and sort_order know columns by id, and this schema has no ids; "
                "name the columns, as in partition_by=['day(ts)'] and sort_by=['name desc']"
            )
        return define_table(
            to_schema(schema, requested_format_version(properties)),
            partition_by=partition_by,
            sort_by=sort_by,
            partition_spec=partition_spec,
            sort_order=sort_order,
            identifier_fields=identifier_fields,
            properties=properties,
            location=None if location is None else absolute(location),
        )

    def _table(self, state: TableState) -> Table:
        return Table(self._backend, state, self)

    def create_table_if_not_exists(
        self,
        identifier: Name,
        schema: SchemaLike,
        location: str | os.PathLike[str] | None = None,
        partition_spec: object = None,
        sort_order: object = None,
        properties: Mapping[str, object] | None = None,
        **settings: Any,
    ) -> Table:
        """Create an empty table as `create_table` does, or load it if it already exists.

        An existing table is not compared with the arguments.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            schema: The columns: an Arrow schema, a `Schema`, or a dict of type names such as
                `{"id": "long not null"}`.
            location: The table's folder. The default is a new folder under the namespace's
                `location` or the catalog's `warehouse`.
            partition_spec: The partition spec of another table, or one of PyIceberg's, in place of
                `partition_by`. It refers to columns by id, so `schema` must be its own schema.
            sort_order: Likewise a sort order, in place of `sort_by`.
            properties: Table properties. `format-version` chooses 1, 2 (the default) or 3.
            **settings: `partition_by`, `sort_by` and `identifier_fields`, as for `create_table`.

        Returns:
            The new or existing table.

        Raises:
            ViewAlreadyExistsError: If a view has the name.
            NoSuchNamespaceError: If the namespace does not exist.
            SchemaError: If a type is invalid, or a partition or sort term does not fit the columns.
            InvalidArgumentError: If the name, a property or another argument is invalid.
            UnsupportedError: If the format version is not 1, 2 or 3.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        try:
            return self.create_table(
                identifier, schema, location, partition_spec, sort_order, properties, **settings
            )
        except ViewAlreadyExistsError:
            raise
        except TableAlreadyExistsError:
            return self.load_table(identifier)

    def write(
        self,
        identifier: Name,
        df: object,
        *,
        mode: Literal["append", "overwrite", "upsert", "replace"] = "append",
        overwrite_filter: RowFilter | None = None,
        identifier_fields: str | Sequence[str] | None = None,
        partition_by: str | Sequence[str] | None = None,
        sort_by: str | Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        evolve: bool = False,
        idempotency_key: str | None = None,
        new_only: bool = False,
        if_changed: Literal["error", "skip", "load"] = "error",
        **options: Unpack[ReadOptions],
    ) -> Table:
        """Write rows to a table, and create the table and its namespace if they are missing.

        A new table takes its schema from the rows, and appears together with them in one commit. If
        the table exists, `identifier_fields`, `partition_by`, `sort_by` and `properties` must match
        it or be left out, unless it is being replaced.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            df: The rows: a data frame, an Arrow table or stream, files, or any other input that
                `Table.append` takes.
            mode: What to do if the table exists. `"append"` adds the rows, and `"overwrite"` puts
                them in place of all its rows. `"upsert"` updates and inserts them by their
                identifier fields. `"replace"` also gives the table their columns and the layout of
                these arguments, and keeps its history and its other properties.
            overwrite_filter: With `"overwrite"`, the rows to replace, if not all. Every new row
                must pass it, also in a new table.
            identifier_fields: The columns that identify a row.
            partition_by: The partitioning of a new table, such as `["day(ts)"]`.
            sort_by: The sort order of a new table, such as `["id desc"]`.
            properties: The properties of a new table.
            snapshot_properties: Entries to add to the new snapshot's summary.
            branch: The branch to write to. It must exist, and a new table has only `main`.
            evolve: Whether to add new columns to an existing table, and widen its numeric types.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.
            new_only: Whether to leave out the files that an earlier write with this option has
                loaded into the branch. If no file is new, nothing is committed.
            if_changed: What `new_only` does with a file that has changed since it was loaded:
                `"error"` raises, `"skip"` warns once and leaves it out, and `"load"` loads all its
                rows again.
            **options: How to read the input, such as `delimiter` or `encoding`. See `ReadOptions`.

        Returns:
            The table, with the new rows.

        Raises:
            SchemaError: If a column or a value does not fit the table's schema.
            InvalidArgumentError: If the input cannot be read as rows, or an argument is invalid or
                does not match the existing table.
            FilterError: If the filter is malformed, or does not fit the table's columns.
            NoSuchFileError: If an input file does not exist, or there is none to create the table
                from.
            CorruptFileError: If an input file is damaged.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If another writer has meanwhile removed the branch, or changed a
                column so that the rows may not fit.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
            >>> table = catalog.write("shop.sales", {"id": [3], "price": [7.0]})
            >>> table.scan().count()
            3
        """
        from floeberg.commit import WriteSettings
        from floeberg.operations.first_write import FirstWrite
        from floeberg.operations.new_only import selected
        from floeberg.operations.writing import Input

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        write = FirstWrite(
            self._backend,
            table_of(identifier),
            Input(selected(df, new_only, if_changed), options, evolve),
            settings,
            partition_by,
            sort_by,
            properties,
            mode,
            identifier_fields,
            overwrite_filter,
        )
        return self._table(write.run())

    def load_table(self, identifier: Name) -> Table:
        """Load the current version of a table.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.

        Returns:
            The table.

        Raises:
            NoSuchTableError: If the table does not exist.
            InvalidArgumentError: If the name is invalid.
            StorageError: If its metadata file cannot be read.
            CorruptFileError: If its metadata is damaged.
            UnsupportedError: If it needs a feature that floeberg lacks, such as encryption.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> _ = catalog.write("shop.sales", {"id": [1, 2]})
            >>> catalog.load_table("shop.sales").scan().count()
            2
        """
        return self._table(self._backend.load(table_of(identifier)))

    def table_exists(self, identifier: Name) -> bool:
        """Check whether a table exists.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.

        Returns:
            True if the catalog has an Iceberg table of this name.

        Raises:
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return self._backend.table_exists(table_of(identifier))

    def register_table(
        self, identifier: Name, metadata_location: str | os.PathLike[str], overwrite: bool = False
    ) -> Table:
        """Add an existing table to the catalog, by its folder or metadata file. No file is copied.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            metadata_location: The path or URL of the table's current `.metadata.json` file, or of
                its folder, in which that file is then found as `open_table` finds it.
            overwrite: Whether to take the name from a table that has it, in one step. That table's
                files are kept.

        Returns:
            The table.

        Raises:
            TableAlreadyExistsError: If the name is taken.
            UnsupportedError: If a REST catalog cannot overwrite.
            NoSuchNamespaceError: If the namespace does not exist.
            InvalidArgumentError: If the name is invalid, or the folder holds several tables.
            NoSuchTableError: If the folder holds no table.
            NoSuchFileError: If the file does not exist. A REST catalog reports a `CatalogError`
                instead.
            CorruptFileError: If the file is not valid table metadata.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> location = catalog.write("shop.sales", {"id": [1, 2]}).metadata_location
            >>> catalog.drop_table("shop.sales")
            >>> catalog.register_table("shop.sales", location).scan().count()
            2
        """
        location = absolute(metadata_location)
        if not location.endswith((".json", ".json.gz")):
            from floeberg.catalog.static import StaticStore

            folder = StaticStore(location, self._backend.properties, None)
            location = folder.load(()).metadata_location or location
            owner = self._backend.table_with_metadata_in(location.rpartition("/")[0])
            if owner not in (None, ".".join(table_of(identifier))):
                raise InvalidArgumentError(
                    f"that folder is the table {owner!r}. Under two names, each would delete the "
                    "other's files; use rename_table or copy_table"
                )
        name, backend = table_of(identifier), self._backend
        replaces = overwrite and backend.table_exists(name)
        return self._table(
            (backend.register_again if replaces else backend.register)(name, location)
        )

    def commit_table(
        self, table: Table, requirements: Iterable[object], updates: Iterable[object]
    ) -> CommitTableResponse:
        """Commit updates as the REST protocol spells them, to the latest version of a table.

        This is for tools that write their own manifests. Nothing checks the files that an update
        names. Call `Table.refresh` afterwards to see the result in `table`.

        Args:
            table: The table to change.
            requirements: What must be true of the table, as PyIceberg's objects or as dicts such as
                `{"type": "assert-current-schema-id", "current-schema-id": 0}`.
            updates: The changes, as PyIceberg's objects or as dicts such as `{"action":
                "set-properties", "updates": {"team": "a"}}`.

        Returns:
            The new metadata, and its location.

        Raises:
            CommitConflictError: If a requirement is not met.
            InvalidArgumentError: If a requirement or an update is invalid.
            NoSuchTableError: If the table is not in this catalog.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
        """
        from floeberg.operations.raw_commit import commit_raw

        if not isinstance(table, Table):
            raise InvalidArgumentError("commit_table takes a table from this catalog's load_table")
        return commit_raw(self._backend, table._state, requirements, updates)

    def list_tables(self, namespace: Name) -> list[Identifier]:
        """List the tables in a namespace, but not those in the namespaces below it.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.

        Returns:
            The full name of each table, such as `("shop", "sales")`, in sorted order.

        Raises:
            NoSuchNamespaceError: If the namespace does not exist.
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return sorted(self._backend.list_tables(named_namespace(namespace)))

    def drop_table(self, identifier: Name) -> None:
        """Remove a table from the catalog, and keep its files.

        `register_table` brings the table back. To delete its files too, use `purge_table`.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.

        Raises:
            NoSuchTableError: If the table does not exist.
            InvalidArgumentError: If the name is invalid.
            UnsupportedError: If the catalog, such as S3 Tables, can only purge tables.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._backend.drop_table(table_of(identifier))

    def purge_table(self, identifier: Name, *, dry_run: bool = False) -> DeletionReport:
        """Drop a table, and delete the files in its data and metadata folders.

        This cannot be undone. Files that were added from other folders are kept. The table is
        dropped only after all of its metadata has been read.

        A REST catalog is asked to delete the files itself, and may do so later. The report then
        lists the files that floeberg found beforehand.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            dry_run: Whether to only report the files, and change nothing.

        Returns:
            The files that were deleted, and any that could not be.

        Raises:
            NoSuchTableError: If the table does not exist.
            InvalidArgumentError: If the name is invalid, the table's `gc.enabled` is false, or
                another table uses its folders.
            UnsupportedError: If the table is a read-only copy of another warehouse's.
            StorageError: If its metadata cannot be read, or its folders cannot be listed.
            CorruptFileError: If its metadata is damaged.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        from floeberg.maintenance.purging import purge_table
        from floeberg.progress_bar import showing_progress

        with showing_progress("Purging the table"):
            return purge_table(self._backend, table_of(identifier), bool(dry_run))

    def rename_table(self, from_identifier: Name, to_identifier: Name) -> Table:
        """Rename a table, or move it to another namespace. Its files stay where they are.

        Args:
            from_identifier: The table's current name.
            to_identifier: Its new name, in a namespace that exists.

        Returns:
            The table under its new name.

        Raises:
            NoSuchTableError: If the table does not exist.
            NoSuchNamespaceError: If the new namespace does not exist.
            TableAlreadyExistsError: If the new name is taken.
            InvalidArgumentError: If a name is invalid.
            CommitConflictError: If, in Glue, another writer commits to the table during the rename.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._backend.rename_table(table_of(from_identifier), table_of(to_identifier))
        return self.load_table(to_identifier)

    def transaction(self) -> CatalogTransaction:
        """Start a transaction, which commits changes to several tables as one.

        Returns:
            The transaction. Its method `table` gives each table to change.

        Raises:
            UnsupportedError: If the catalog is in Glue or Hive, or is a REST catalog that does not
                offer transactions.
        """
        from floeberg.api.transaction import CatalogTransaction
        from floeberg.commit import PendingTransaction

        return CatalogTransaction(PendingTransaction(self._backend))

    # Namespaces

    def create_namespace(
        self, namespace: Name, properties: Mapping[str, object] | None = None
    ) -> None:
        """Create a namespace.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.
            properties: The namespace's properties. `location` sets the folder for its new tables.

        Raises:
            NamespaceAlreadyExistsError: If the namespace exists.
            NoSuchNamespaceError: If a REST catalog needs the parent namespace, and it is missing.
            InvalidArgumentError: If the name or a property is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._backend.create_namespace(
            named_namespace(namespace), as_strings(properties, "namespace properties")
        )

    def create_namespace_if_not_exists(
        self, namespace: Name, properties: Mapping[str, object] | None = None
    ) -> None:
        """Create a namespace. If it already exists, leave it and its properties as they are.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.
            properties: The namespace's properties. `location` sets the folder for its new tables.

        Raises:
            NoSuchNamespaceError: If a REST catalog needs the parent namespace, and it is missing.
            InvalidArgumentError: If the name or a property is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        with suppress(NamespaceAlreadyExistsError):
            self.create_namespace(namespace, properties)

    def namespace_exists(self, namespace: Name) -> bool:
        """Check whether a namespace exists.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.

        Returns:
            True if the catalog has a namespace of this name.

        Raises:
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return self._backend.namespace_exists(named_namespace(namespace))

    def list_namespaces(self, namespace: Name = ()) -> list[Identifier]:
        """List the top-level namespaces, or those directly under another.

        Args:
            namespace: The parent namespace. Leave it out for the top level.

        Returns:
            The full name of each namespace, such as `("shop",)`, in sorted order.

        Raises:
            NoSuchNamespaceError: If the parent does not exist.
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return sorted(self._backend.list_namespaces(namespace_of(namespace)))

    def load_namespace_properties(self, namespace: Name) -> dict[str, str]:
        """Read the properties of a namespace.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.

        Returns:
            The properties, as text.

        Raises:
            NoSuchNamespaceError: If the namespace does not exist.
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        return self._backend.namespace_properties(named_namespace(namespace))

    def update_namespace_properties(
        self,
        namespace: Name,
        removals: Iterable[str] | None = None,
        updates: Mapping[str, object] | None = None,
    ) -> PropertiesUpdateSummary:
        """Remove some properties of a namespace, and set others.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.
            removals: The keys to remove. A key that is not set is ignored.
            updates: The properties to set. Numbers and booleans are stored as text.

        Returns:
            Which keys were removed, set, or not found.

        Raises:
            NoSuchNamespaceError: If the namespace does not exist.
            InvalidArgumentError: If the name or a property is invalid, or a key is both removed and
                set.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> catalog.create_namespace("shop", {"owner": "ops"})
            >>> catalog.update_namespace_properties("shop", ["owner"], {"tier": 1})
            PropertiesUpdateSummary(removed=['owner'], updated=['tier'], missing=[])
            >>> catalog.load_namespace_properties("shop")
            {'tier': '1'}
        """
        name, changed = named_namespace(namespace), as_strings(updates, "namespace properties")
        removed = {removals} if isinstance(removals, str) else {*(removals or ())}
        if both := removed & changed.keys():
            raise InvalidArgumentError(f"cannot both remove and set {sorted(both)}")
        before = self._backend.namespace_properties(name).keys()
        self._backend.update_namespace(name, removed, changed)
        return PropertiesUpdateSummary(
            sorted(removed & before), sorted(changed), sorted(removed - before)
        )

    def drop_namespace(self, namespace: Name) -> None:
        """Drop an empty namespace.

        Args:
            namespace: The namespace's name, such as `"shop"` or `"shop.europe"`.

        Raises:
            NoSuchNamespaceError: If the namespace does not exist.
            NamespaceNotEmptyError: If it still holds tables, views or other namespaces.
            InvalidArgumentError: If the name is invalid.
            CatalogError: If the catalog cannot be reached, or refuses the request.
        """
        self._backend.drop_namespace(named_namespace(namespace))

    def __enter__(self) -> Self:
        """Return the catalog. Its connections are closed when the `with` block ends."""
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        kind = type(self._backend).__name__.removesuffix("Backend")
        return f"{kind}Catalog({self.name!r})"
