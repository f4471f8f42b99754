"""Finding the catalog and the table that a command is about."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from floeberg.cli.messages import did_you_mean
from floeberg.cli.options import pairs
from floeberg.errors import (
    CatalogError,
    FloebergError,
    InvalidArgumentError,
    NoSuchNamespaceError,
    NoSuchTableError,
)

if TYPE_CHECKING:
    from floeberg import Catalog, Table

_SEARCHED_NAMESPACES = 50


def open_catalog(warehouse: str | None, name: str | None, *, create: bool = False) -> Catalog:
    """Only with `create` is a warehouse made: a typo should not leave an empty one behind."""
    from floeberg.catalog import load_catalog

    if warehouse is None:
        return load_catalog(name)
    is_local = name is None and "://" not in warehouse
    database = os.path.join(os.path.expanduser(warehouse), "catalog.db")
    if is_local and not create and not os.path.exists(database):
        raise CatalogError(f"{warehouse} is not a warehouse: it has no catalog.db")
    return load_catalog(name, warehouse=warehouse)


def is_path(table: str, warehouse: str | None, catalog: str | None) -> bool:
    if re.search(r"[/\\]|\.metadata\.json(\.gz)?$|^\.+$", table):
        return True
    return not (warehouse or catalog) and os.path.isdir(os.path.join(table, "metadata"))


def readable_table(
    table: str, warehouse: str | None, catalog: str | None, relocate: list[str] | None = None
) -> Table:
    if not is_path(table, warehouse, catalog):
        if relocate:
            raise InvalidArgumentError("--relocate applies to a table given by its path")
        return load_table(open_catalog(warehouse, catalog), table)
    from floeberg.catalog.static import open_table

    # A named catalog lends its storage settings.
    properties = open_catalog(warehouse, catalog).properties if catalog else None
    return open_table(table, properties, relocate=pairs(relocate, "--relocate") or None)


def writable_table(table: str, warehouse: str | None, catalog: str | None) -> Table:
    check_is_name(table, warehouse, catalog)
    return load_table(open_catalog(warehouse, catalog), table)


def check_is_name(table: str, warehouse: str | None, catalog: str | None) -> None:
    if is_path(table, warehouse, catalog):
        raise InvalidArgumentError(
            f"{table} is a path, and a table is changed only through its catalog: give a name "
            "such as shop.sales, with --warehouse or --catalog"
        )


def load_table(catalog: Catalog, name: str) -> Table:
    from floeberg.catalog.sql_names import namespaces

    try:
        return catalog.load_table(name)
    except (NoSuchTableError, NoSuchNamespaceError, InvalidArgumentError) as error:
        names: list[str] = []
        with suppress(FloebergError):
            for namespace in islice(namespaces(catalog), _SEARCHED_NAMESPACES):
                names += map(".".join, catalog.list_tables(namespace))
        same = [other for other in names if other.casefold().endswith(f".{name.casefold()}")]
        hint = f"; did you mean {same[0]!r}?" if same else did_you_mean(name, names)
        if not hint:
            raise
        raise NoSuchTableError(f"catalog {catalog.name!r} has no table {name!r}{hint}") from error
