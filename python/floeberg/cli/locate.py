"""Finds the catalog, the table and the snapshot that a command's arguments name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from floeberg.cli.messages import did_you_mean
from floeberg.cli.options import age, pairs
from floeberg.errors import (
    CatalogError,
    InvalidArgumentError,
    NoSuchNamespaceError,
    NoSuchSnapshotError,
    NoSuchTableError,
)

if TYPE_CHECKING:
    from floeberg import Catalog, Snapshot, Table


def open_catalog(warehouse: str | None, name: str | None, *, create: bool = False) -> Catalog:
    """Open the catalog. Unless `create` is set, a missing warehouse is taken for a typo."""
    from floeberg.api.load_catalog import load_catalog
    from floeberg.catalog.config import default_warehouse
    from floeberg.catalog.nearby import VARIABLE

    origin = ""
    if warehouse is None:
        # A warehouse that was found around the current folder is known to exist.
        if name is not None or not (
            os.environ.get(VARIABLE) and (warehouse := default_warehouse())
        ):
            return load_catalog(name)
        origin = f", which {VARIABLE} names,"
    is_local = name is None and "://" not in warehouse
    database = os.path.join(os.path.expanduser(warehouse), "catalog.db")
    if is_local and not create and not os.path.exists(database):
        raise CatalogError(f"{warehouse}{origin} is not a warehouse: it has no catalog.db")
    return load_catalog(name, warehouse=warehouse)


def catalog_options(store: Catalog, warehouse: str | None, name: str | None) -> list[str]:
    """The options with which a command that we print finds the same catalog, from any folder."""
    from floeberg.catalog.config import default_warehouse

    if name is None and (warehouse or default_warehouse()):
        warehouse = store.properties["warehouse"]
    given = {"--catalog": name, "--warehouse": warehouse}
    return [word for flag, value in given.items() if value is not None for word in (flag, value)]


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
    from floeberg.api.open_table import open_table

    # With --catalog, the table is read with that catalog's storage settings.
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
    from floeberg.sql.names import every_table

    try:
        return catalog.load_table(name)
    except (NoSuchTableError, NoSuchNamespaceError, InvalidArgumentError) as error:
        names = [".".join(parts) for parts in every_table(catalog._backend) or ()]
        same = [other for other in names if other.casefold().endswith(f".{name.casefold()}")]
        hint = f"; did you mean {same[0]!r}?" if same else did_you_mean(name, names)
        if not hint:
            raise
        raise NoSuchTableError(f"catalog {catalog.name!r} has no table {name!r}{hint}") from error


def commits_of(table: Table, branch: str) -> Iterator[list[Snapshot]]:
    """A branch's commits, newest first. Each is a list of its snapshots, also newest first."""
    from floeberg.commit.grouping import commits

    if head := table.snapshot_by_name(branch):
        yield from commits(table._state, head, of_main=branch == "main")


def snapshot_at(table: Table, point: str, branch: str = "main") -> Snapshot:
    """The snapshot that `point` names: a ref, a snapshot id, or a time or age on `branch`."""
    from floeberg.scan.time_travel import time_ago, to_milliseconds

    if snapshot := table.snapshot_by_name(point):
        return snapshot
    if re.fullmatch(r"-?[0-9]+", point):
        return table.metadata.require_snapshot(int(point))
    name = ".".join(table.name())
    if point == "main":
        raise NoSuchSnapshotError(f"table {name!r} has no snapshot yet")
    ago = age(point)
    if ago is None and not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", point):
        hint = did_you_mean(point, table.refs())
        raise NoSuchSnapshotError(f"table {name!r} has no branch or tag {point!r}{hint}")
    limit = to_milliseconds(point if ago is None else time_ago(ago))
    for last, *_ in commits_of(table, branch):
        if last.timestamp_ms <= limit:
            return last
    raise NoSuchSnapshotError(f"branch {branch!r} of table {name!r} has nothing as old as {point}")
