"""`Catalog`, a facade that checks its arguments and hands the work to a back end."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from floeberg.adopt.add_files import FilePaths, locations_of
from floeberg.adopt.first_import import FirstImport
from floeberg.api.scan import Scan, source_of
from floeberg.api.table import Table
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, absolute, namespace_of, table_of
from floeberg.catalog.state import Identifier
from floeberg.commit import WriteSettings
from floeberg.errors import (
    InvalidArgumentError,
    NamespaceAlreadyExistsError,
    TableAlreadyExistsError,
)
from floeberg.extras import require
from floeberg.maintenance import DeletionReport
from floeberg.maintenance.orphans import purge
from floeberg.maintenance.table import MaintainedTable
from floeberg.operations.first_write import FirstWrite, create_empty
from floeberg.operations.new_columns import SchemaLike, has_ids, to_schema
from floeberg.operations.writing import Input
from floeberg.scan.source import ScanSource
from floeberg.spec.create import define_table, requested_format_version
from floeberg.spec.metadata import MAIN
from floeberg.spec.properties import as_strings
from floeberg.sql.names import TableFinder

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Self, Unpack

    from floeberg.load import ReadOptions


@dataclass(frozen=True)
class PropertiesUpdateSummary:
    """The keys that `update_namespace_properties` removed, set, and could not find to remove."""

    removed: list[str]
    updated: list[str]
    missing: list[str]


class Catalog:
    """Names tables, and makes their commits atomic. `load_catalog` makes one.

    A name is dotted, as in `"shop.sales"`, or a tuple of its parts.
    """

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

        `schema` is an Arrow schema, a `Schema`, or a mapping such as `{"id": "long not null"}`.
        `partition_by` takes terms such as `"day(ts)"` and `"bucket(16, id)"`; those of `sort_by`
        may end in `desc` or `nulls last`. `identifier_fields` are the default keys of `upsert`,
        and become required. The property `format-version` chooses 1, 2 (the default) or 3.

        In place of terms, `partition_spec` and `sort_order` take those of another table, or
        PyIceberg's. They know columns by id, so `schema` must be the `Schema` that they go with.
        """
        name = table_of(identifier)
        if not has_ids(schema) and any(
            getattr(x, "fields", ()) for x in (partition_spec, sort_order)
        ):
            raise InvalidArgumentError(
                "partition_spec and sort_order know columns by id, and this schema has no ids; "
                "name the columns, as in partition_by=['day(ts)'] and sort_by=['name desc']"
            )
        definition = define_table(
            to_schema(schema, requested_format_version(properties)),
            partition_by=partition_by,
            sort_by=sort_by,
            partition_spec=partition_spec,
            sort_order=sort_order,
            identifier_fields=identifier_fields,
            properties=properties,
            location=None if location is None else absolute(location),
        )
        return Table(self._backend, create_empty(self._backend, name, definition))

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
        """Like `create_table`, but returns the table of that name if there is one."""
        try:
            return self.create_table(
                identifier, schema, location, partition_spec, sort_order, properties, **settings
            )
        except TableAlreadyExistsError:
            return self.load_table(identifier)

    def write(
        self,
        identifier: Name,
        df: object,
        *,
        partition_by: str | Sequence[str] | None = None,
        sort_by: str | Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        evolve: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Table:
        """Append `df` to a table, first making the namespace and the table if they are missing.

        A new table appears with its rows in one commit, or not at all. For an existing one,
        `partition_by`, `sort_by` and `properties` must agree with it if they are given.
        The other arguments are those of `Table.append`.
        """
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        write = FirstWrite(
            self._backend, table_of(identifier), settings, partition_by, sort_by, properties
        )
        return Table(self._backend, write.run(Input(df, options, evolve)))

    def add_files(
        self,
        identifier: Name,
        file_paths: FilePaths,
        *,
        partition_by: str | Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        evolve: bool = False,
        idempotency_key: str | None = None,
    ) -> Table:
        """Adopt Parquet files as `Table.add_files` does, first making the table if it is missing.

        A new table has the columns of all the files, and is partitioned by their Hive folders.
        """
        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        adopt = FirstImport(
            self._backend, table_of(identifier), settings, partition_by, None, properties
        )
        return Table(self._backend, adopt.run(Input(locations_of(file_paths), {}, evolve)))

    def load_table(self, identifier: Name) -> Table:
        """The table as it is now."""
        return Table(self._backend, self._backend.load(table_of(identifier)))

    def table_exists(self, identifier: Name) -> bool:
        """Whether the catalog has a table of this name."""
        return self._backend.table_exists(table_of(identifier))

    def register_table(self, identifier: Name, metadata_location: str | os.PathLike[str]) -> Table:
        """Give a name to the table that a metadata file describes. No file is copied."""
        location = absolute(metadata_location)
        if not location.endswith((".json", ".json.gz")):
            raise InvalidArgumentError(
                f"{location} is not a metadata file; for a table's folder, give "
                "floeberg.open_table(folder).metadata_location"
            )
        return Table(self._backend, self._backend.register(table_of(identifier), location))

    def list_tables(self, namespace: Name) -> list[Identifier]:
        """The full names of the tables in a namespace, sorted."""
        return sorted(self._backend.list_tables(_named(namespace)))

    def drop_table(self, identifier: Name) -> None:
        """Forget a table. Its files stay, and `register_table` brings it back."""
        self._backend.drop_table(table_of(identifier))

    def purge_table(self, identifier: Name, *, dry_run: bool = False) -> DeletionReport:
        """Drop a table, and delete the files in its data and metadata folders. There is no undo.

        Files that were adopted from elsewhere stay. If its metadata cannot all be read, or another
        table uses those folders, it raises and changes nothing.
        """
        name = table_of(identifier)
        table = MaintainedTable(
            self._backend, self._backend.load(name), lambda _: None, bool(dry_run)
        )
        return purge(table, lambda: self._backend.drop_table(name))

    def rename_table(self, from_identifier: Name, to_identifier: Name) -> Table:
        """Rename a table, or move it to another namespace. Its files stay where they are."""
        self._backend.rename_table(table_of(from_identifier), table_of(to_identifier))
        return self.load_table(to_identifier)

    def sql(
        self,
        query: str,
        parameters: Sequence[object] | Mapping[str, object] | None = None,
        *,
        namespace: Name | None = None,
        tables: Mapping[str, Table | Scan] | None = None,
    ) -> pa.Table:
        """Run a query in DuckDB. It sees each table that it names at one snapshot.

        `parameters` fill in `?` or `$name`. A name without a namespace is one of `tables`, else in
        `namespace` if that is given, else the only table of that name in the catalog.
        """
        require("duckdb", "duckdb", "sql()")
        from floeberg.engines.duckdb.query import collect

        return collect(query, parameters, table_finder(self, namespace, tables))

    # Namespaces

    def create_namespace(
        self, namespace: Name, properties: Mapping[str, object] | None = None
    ) -> None:
        """Create a namespace. Its property `location` is the folder of its new tables."""
        self._backend.create_namespace(
            _named(namespace), as_strings(properties, "namespace properties")
        )

    def create_namespace_if_not_exists(
        self, namespace: Name, properties: Mapping[str, object] | None = None
    ) -> None:
        """Like `create_namespace`, but leaves an existing one as it is."""
        with suppress(NamespaceAlreadyExistsError):
            self.create_namespace(namespace, properties)

    def namespace_exists(self, namespace: Name) -> bool:
        """Whether the catalog has a namespace of this name."""
        return self._backend.namespace_exists(_named(namespace))

    def list_namespaces(self, namespace: Name = ()) -> list[Identifier]:
        """The top-level namespaces, or those directly under `namespace`, sorted."""
        return sorted(self._backend.list_namespaces(namespace_of(namespace)))

    def load_namespace_properties(self, namespace: Name) -> dict[str, str]:
        """The properties of a namespace."""
        return self._backend.namespace_properties(_named(namespace))

    def update_namespace_properties(
        self,
        namespace: Name,
        removals: Iterable[str] | None = None,
        updates: Mapping[str, object] | None = None,
    ) -> PropertiesUpdateSummary:
        """Remove some properties of a namespace, and set others."""
        name, changed = _named(namespace), as_strings(updates, "namespace properties")
        removed = {removals} if isinstance(removals, str) else {*(removals or ())}
        if both := removed & changed.keys():
            raise InvalidArgumentError(f"cannot both remove and set {sorted(both)}")
        before = self._backend.namespace_properties(name).keys()
        self._backend.update_namespace(name, removed, changed)
        return PropertiesUpdateSummary(
            sorted(removed & before), sorted(changed), sorted(removed - before)
        )

    def drop_namespace(self, namespace: Name) -> None:
        """Drop an empty namespace."""
        self._backend.drop_namespace(_named(namespace))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        kind = type(self._backend).__name__.removesuffix("Backend")
        return f"{kind}Catalog({self.name!r})"


def table_finder(
    catalog: Catalog | None, namespace: Name | None, tables: Mapping[str, Table | Scan] | None
) -> TableFinder:
    """Make the object that resolves one query's names. The arguments are those of `Catalog.sql`."""
    sources = {name: _source(name, table) for name, table in (tables or {}).items()}
    return TableFinder(catalog._backend if catalog else None, namespace, sources)


def _source(name: str, table: Table | Scan) -> ScanSource:
    if not isinstance(table, Table | Scan):
        kind = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}"
        raise InvalidArgumentError(
            f"tables[{name!r}] must be a floeberg table or scan, not a {kind}"
        )
    return source_of(table.scan() if isinstance(table, Table) else table)


def _named(namespace: Name) -> Identifier:
    if levels := namespace_of(namespace):
        return levels
    raise InvalidArgumentError("a namespace needs a name")
