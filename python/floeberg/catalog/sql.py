"""The back end for an SQL database: SQLite, PostgreSQL, or another that SQLAlchemy knows."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from floeberg.catalog.copies import CopyGuard
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.names import absolute, dotted
from floeberg.catalog.sql_database import (
    NAME_LENGTH,
    NAMESPACES,
    TABLES,
    VALUE_LENGTH,
    Database,
    DuplicateKeyError,
    Values,
)
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import (
    CommitConflictError,
    InvalidArgumentError,
    NamespaceNotEmptyError,
)
from floeberg.spec.create import TableDefinition
from floeberg.storage.settings import flag

_Condition = sa.ColumnElement[bool]
# The property that keeps a namespace in existence when it has no others.
_EXISTS = "exists"
# Environment variables produce the second spelling.
_INIT_KEYS = ("init_catalog_tables", "init-catalog-tables")
_ROWS_IN_NAMESPACE = sa.and_(
    TABLES.c.catalog_name == sa.bindparam("catalog"),
    TABLES.c.table_namespace == sa.bindparam("namespace"),
)


class SqlBackend(MetastoreBackend):
    """Without a `uri`, the database is the SQLite file `catalog.db` in the warehouse folder.

    Other clients of the same database see these tables only under the same catalog name.
    """

    _has_direct_connection = True

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        super().__init__(name, properties)
        if properties.get("warehouse"):
            self.properties["warehouse"] = absolute(properties["warehouse"])
        create = all(flag(properties, key, True) for key in _INIT_KEYS)
        self._database = Database(properties.get("uri") or self._embedded_url(), create)
        self._copies = CopyGuard(self._database.file, _pointers)

    def close(self) -> None:
        self._database.close()

    def _embedded_url(self) -> sa.URL:
        folder = self.properties.get("warehouse", "").removeprefix("file://").removeprefix("file:")
        if not folder or absolute(folder) != folder or "://" in folder:
            raise InvalidArgumentError(
                f"catalog {self.name!r} needs a uri such as 'sqlite:///catalog.db', or a warehouse "
                "on local disk to keep its database in"
            )
        return sa.URL.create("sqlite", database=f"{folder}/catalog.db")

    def _read_pointer(self, identifier: Identifier) -> str:
        query = _pointer_query(self._database.has_types)
        rows = self._database.rows(query, self._table_values(identifier))
        if not rows or not rows[0][0]:
            raise self._no_table(identifier)
        return str(rows[0][0])

    def _read(
        self, identifier: Identifier, location: str, relocate: Mapping[str, str] | None = None
    ) -> TableState:
        """If the warehouse was copied or moved, read the table from the files that are here."""
        table = super()._read(identifier, location, self._copies.relocation(location))
        if table.relocate is None and (relocate := self._copies.relocation_of_registered(table)):
            return super()._read(identifier, location, relocate)
        return table

    def check_writable(self, state: TableState) -> None:
        self._copies.check_writable(state)

    def stage(self, identifier: Identifier, definition: TableDefinition) -> TableState:
        _key(identifier)
        table = super().stage(identifier, definition)
        if not definition.location:
            self._copies.check_new_folder(table)
        return table

    def _create_pointer(self, table: TableState) -> None:
        row = {
            "catalog_name": self.name,
            **_key(table.identifier),
            "metadata_location": table.metadata_location,
        }
        if self._database.has_types:
            row["iceberg_type"] = "TABLE"
        try:
            self._database.write(sa.insert(TABLES).values(row))
        except DuplicateKeyError:
            raise self._table_taken(table.identifier) from None

    def _swap_pointer(self, base: TableState, new: TableState) -> None:
        values = self._table_values(base.identifier)
        values |= {"old": base.metadata_location, "new": new.metadata_location}
        if not self._database.write(_pointer_swap(self._database.has_types), values=values):
            raise CommitConflictError(f"another writer committed to {base.name!r} first")

    def list_tables(self, namespace: Identifier) -> Iterable[Identifier]:
        query = sa.select(TABLES.c.table_name).where(_tables_in_namespace(self._database.has_types))
        rows = self._database.rows(query, self._namespace_values(namespace))
        if not rows:
            self.namespace_properties(namespace)
        return [(*namespace, name) for (name,) in rows]

    def drop_table(self, identifier: Identifier) -> None:
        self._read_pointer(identifier)
        drop = sa.delete(TABLES).where(_is_table(self._database.has_types))
        if not self._database.write(drop, values=self._table_values(identifier)):
            raise self._no_table(identifier)

    def rename_table(self, source: Identifier, target: Identifier) -> None:
        self._read_pointer(source)
        self.namespace_properties(target[:-1])
        if source == target:
            raise self._table_taken(target)
        rename = sa.update(TABLES).where(_is_table(self._database.has_types)).values(_key(target))
        try:
            if not self._database.write(rename, values=self._table_values(source)):
                raise self._no_table(source)
        except DuplicateKeyError:
            raise self._table_taken(target) from None

    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None:
        insertions = self._insertions(namespace, properties | {_EXISTS: "true"})
        if self._names_within(namespace):
            raise self._namespace_taken(namespace)
        try:
            self._database.write(*insertions)
        except DuplicateKeyError:
            raise self._namespace_taken(namespace) from None

    def list_namespaces(self, parent: Identifier) -> Iterable[Identifier]:
        names = self._names_within(parent)
        if parent and not names:
            raise self._no_namespace(parent)
        return {name[: len(parent) + 1] for name in names if name != parent}

    def namespace_properties(self, namespace: Identifier) -> dict[str, str]:
        query = sa.select(NAMESPACES.c.property_key, NAMESPACES.c.property_value)
        rows = self._database.rows(query.where(self._is_namespace(namespace)))
        if not rows and not self._names_within(namespace):
            raise self._no_namespace(namespace)
        return {key: value or "" for key, value in rows if key != _EXISTS}

    def update_namespace(
        self, namespace: Identifier, removals: set[str], updates: dict[str, str]
    ) -> None:
        updates = updates | {_EXISTS: "true"}
        insertions = self._insertions(namespace, updates)
        replaced = NAMESPACES.c.property_key.in_([*removals, *updates])
        removal = sa.delete(NAMESPACES).where(self._is_namespace(namespace), replaced)
        self._database.write(removal, *insertions)

    def drop_namespace(self, namespace: Identifier) -> None:
        children = [*self.list_namespaces(namespace)]
        query = sa.select(TABLES.c.table_name).where(_ROWS_IN_NAMESPACE).limit(1)
        held = self._database.rows(query, self._namespace_values(namespace))
        if contents := children or [(*namespace, name) for (name,) in held]:
            raise NamespaceNotEmptyError(
                f"namespace {dotted(namespace)!r} still holds {dotted(min(contents))!r}"
            )
        self._database.write(sa.delete(NAMESPACES).where(self._is_namespace(namespace)))

    def _names_within(self, parent: Identifier) -> set[Identifier]:
        """The namespaces at or under `parent` that have properties or tables."""
        text, queries = _joined(parent), []
        for column in (NAMESPACES.c.namespace, TABLES.c.table_namespace):
            query = sa.select(column).where(column.table.c.catalog_name == self.name).distinct()
            within = sa.or_(column == text, column.startswith(f"{text}.", autoescape=True))
            queries.append(query.where(within) if parent else query)
        names = {tuple(row[0].split(".")) for q in queries for row in self._database.rows(q)}
        # SQLite's LIKE ignores case.
        return {name for name in names if name[: len(parent)] == parent}

    def _is_namespace(self, namespace: Identifier) -> _Condition:
        return sa.and_(
            NAMESPACES.c.catalog_name == self.name, NAMESPACES.c.namespace == _joined(namespace)
        )

    def _namespace_values(self, namespace: Identifier) -> Values:
        """The parameters of `_ROWS_IN_NAMESPACE`."""
        return {"catalog": self.name, "namespace": _joined(namespace)}

    def _table_values(self, identifier: Identifier) -> Values:
        """The parameters of `_is_table`."""
        return self._namespace_values(identifier[:-1]) | {"table": identifier[-1]}

    def _insertions(self, namespace: Identifier, properties: dict[str, str]) -> list[sa.Insert]:
        return [
            sa.insert(NAMESPACES).values(
                catalog_name=self.name,
                namespace=_within_limit(_joined(namespace), NAME_LENGTH, "a namespace's name"),
                property_key=_within_limit(key, NAME_LENGTH, "a property's name"),
                property_value=_within_limit(value, VALUE_LENGTH, f"the property {key!r}"),
            )
            for key, value in properties.items()
        ]


def _tables_in_namespace(has_types: bool) -> _Condition:
    """Leaves out views, if the layout marks them."""
    if not has_types:
        return _ROWS_IN_NAMESPACE
    kind = TABLES.c.iceberg_type
    return sa.and_(_ROWS_IN_NAMESPACE, sa.or_(kind == "TABLE", kind.is_(None)))


def _is_table(has_types: bool) -> _Condition:
    return sa.and_(_tables_in_namespace(has_types), TABLES.c.table_name == sa.bindparam("table"))


# Every commit runs the next two statements. They are built once, because building them takes
# SQLAlchemy about a tenth of the time of a small commit.


@cache
def _pointer_query(has_types: bool) -> sa.Select[Any]:
    return sa.select(TABLES.c.metadata_location).where(_is_table(has_types))


@cache
def _pointer_swap(has_types: bool) -> sa.Update:
    old = sa.bindparam("old", type_=sa.String)
    swap = sa.update(TABLES).where(_is_table(has_types), TABLES.c.metadata_location == old)
    return swap.values(metadata_location=sa.bindparam("new"), previous_metadata_location=old)


def _pointers(file: Path) -> list[str]:
    database = Database(sa.URL.create("sqlite", database=str(file)), False)
    return [at for (at,) in database.rows(sa.select(TABLES.c.metadata_location)) if at]


def _joined(namespace: Identifier) -> str:
    if any("." in level for level in namespace):
        raise InvalidArgumentError(f"{namespace}: in an SQL catalog, a level cannot hold a dot")
    return dotted(namespace)


def _key(identifier: Identifier) -> dict[str, str]:
    return {
        "table_namespace": _within_limit(
            _joined(identifier[:-1]), NAME_LENGTH, "a namespace's name"
        ),
        "table_name": _within_limit(identifier[-1], NAME_LENGTH, "a table's name"),
    }


def _within_limit(text: str, limit: int, what: str) -> str:
    if len(text) > limit or "\0" in text:
        raise InvalidArgumentError(
            f"in an SQL catalog, {what} is limited to {limit} characters, and cannot hold NUL"
        )
    return text
