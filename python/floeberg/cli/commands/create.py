"""The commands `create`, `register` and `rename`, each of which gives a table a name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from floeberg.cli.commands.load import PartitionBy, Properties, SortBy
from floeberg.cli.locate import check_is_name, load_table, open_catalog
from floeberg.cli.options import CatalogName, OutputFormat, TableName, Warehouse, pairs, terms
from floeberg.errors import (
    NoSuchTableError,
)

if TYPE_CHECKING:
    from floeberg import Catalog

NewName = Annotated[
    str, Argument(metavar="TABLE", help="The new table's name, such as shop.sales.")
]


def create(
    table: NewName,
    columns: Annotated[
        list[str],
        Argument(
            metavar="NAME=TYPE...", help="The columns, such as 'id=long not null' and note=string."
        ),
    ],
    key: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="The columns that identify a row.")
    ] = None,
    location: Annotated[
        str | None, Option(metavar="FOLDER", help="Keep the table's files here.")
    ] = None,
    partition_by: PartitionBy = None,
    sort_by: SortBy = None,
    properties: Properties = None,
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Create an empty table, and its namespace if that is missing."""
    from floeberg.cli.output import Output

    schema: dict[str, str] = {}
    for column in columns:
        [(name, kind)] = pairs([column], "NAME=TYPE").items()
        if name in schema:
            raise BadParameter(f"the column {name!r} is given twice")
        schema[name] = kind
    settings = pairs(properties, "--property")
    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog, create=True)
    with _namespace_for(store, table):
        created = store.create_table(
            table,
            schema,
            location,
            properties=settings,
            partition_by=terms(partition_by),
            sort_by=terms(sort_by),
            identifier_fields=terms(key),
        )
    facts = {"table": table, "location": created.location()}
    out.done(facts, f"Created {table} in {created.location()}")


def register(
    table: NewName,
    location: Annotated[
        str, Argument(metavar="LOCATION", help="The table's folder, or its metadata file.")
    ],
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Add a table that is in storage to the catalog, such as one that was dropped.

    No file is copied. Two catalogs must not both write to one table.
    """
    from floeberg.cli.output import Output

    check_is_name(table, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog, create=True)
    with _namespace_for(store, table):
        found = store.register_table(table, location).metadata_location
    out.done({"table": table, "metadata_location": found}, f"Registered {table} from {found}")


def rename(
    table: TableName,
    new_name: Annotated[
        str,
        Argument(metavar="NEW_NAME", help="The new name with its namespace, such as old.sales."),
    ],
    output_format: OutputFormat = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Rename a table, or move it to another namespace. Its files stay where they are."""
    from floeberg.cli.output import Output

    for name in (table, new_name):
        check_is_name(name, warehouse, catalog)
    out, store = Output(output_format, None), open_catalog(warehouse, catalog)
    try:
        with _namespace_for(store, new_name):
            store.rename_table(table, new_name)
    except NoSuchTableError:
        load_table(store, table)  # Its error suggests a similar name.
        raise
    out.done({"table": new_name, "old_name": table}, f"Renamed {table} to {new_name}.")


@contextmanager
def _namespace_for(store: Catalog, table: str) -> Iterator[None]:
    """Create the missing levels of a table's namespace, and drop them again if the block fails."""
    from floeberg.catalog.names import table_of
    from floeberg.catalog.new_namespaces import NewNamespaces

    namespaces = NewNamespaces(store._backend)
    with namespaces.dropped_on_failure():
        namespaces.ensure(table_of(table)[:-1])
        yield
