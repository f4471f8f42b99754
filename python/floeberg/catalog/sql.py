"""The back end for an SQL database: SQLite, PostgreSQL, or another that SQLAlchemy knows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from floeberg.catalog.copies import CopyGuard
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.names import absolute, dotted, without_file_scheme
from floeberg.catalog.sql_database import (
    NAME_LENGTH,
    NAMESPACES,
    TABLES,
    VALUE_LENGTH,
    Database,
    DuplicateKeyError,
    NoMatchError,
    Statement,
    Values,
)
from floeberg.catalog.sqlite_file import SqliteFile
from floeberg.catalog.state import Identifier, Kind, State, TableState, ViewState
from floeberg.catalog.version_hint import update_hint
from floeberg.errors import (
    CommitConflictError,
    InvalidArgumentError,
    NamespaceNotEmptyError,
    TableAlreadyExistsError,
    UnsupportedError,
)
from floeberg.storage.settings import flag

if TYPE_CHECKING:
    from floeberg.catalog.request import CommitRequest
    from floeberg.spec.view.updates import ViewUpdate

# The property that keeps a namespace in existence when it has no others.
_EXISTS = "exists"
# Environment variables produce the second spelling.
_INIT_KEYS = ("init_catalog_tables", "init-catalog-tables")
# Iceberg Java's name for this property, and PyIceberg's.
_LAYOUT_KEYS = ("jdbc.schema-version", "schema_version", "schema-version")
# An SQLite URL that is only a path, without options or escapes for SQLAlchemy to interpret.
_SQLITE_PATH = re.compile(r"sqlite:///(?!file:|:memory:)([^?%@]+)")
_IN_NAMESPACE = "catalog_name = :catalog AND table_namespace = :namespace"
_IS_NAMED = f"{_IN_NAMESPACE} AND table_name = :table"
_IS_NAMESPACE = "catalog_name = :catalog AND namespace = :namespace"
_KINDS: dict[str | None, Kind] = {None: "table", "TABLE": "table", "VIEW": "view"}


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
        self.database = self._open_database(properties.get("uri"), create)
        self._copies = CopyGuard(self.database.file, _pointers)

    @property
    def copies(self) -> CopyGuard:
        """Knows whether this warehouse was copied or moved, and from where."""
        return self._copies

    def close(self) -> None:
        self.database.close()

    def _open_database(self, uri: str | None, create_tables: bool) -> Database:
        if not uri:
            return SqliteFile(self._embedded_file(), create_tables)
        if plain := _SQLITE_PATH.fullmatch(uri):
            return SqliteFile(plain[1], create_tables)
        from floeberg.catalog.sql_alchemy import AlchemyDatabase

        return AlchemyDatabase(uri, create_tables)

    def _embedded_file(self) -> str:
        folder = without_file_scheme(self.properties.get("warehouse", ""))
        if not folder or absolute(folder) != folder or "://" in folder:
            raise InvalidArgumentError(
                f"catalog {self.name!r} needs a uri such as 'sqlite:///catalog.db', or a warehouse "
                "on local disk to keep its database in"
            )
        return f"{folder}/catalog.db"

    def _read_pointer(self, identifier: Identifier, kind: Kind) -> str:
        marker = "iceberg_type" if self.database.has_types else "NULL"
        query = f"SELECT metadata_location, {marker} FROM {TABLES} WHERE {_IS_NAMED}"
        rows = self.database.rows(query, self._table_values(identifier))
        if not rows or not rows[0][0]:
            raise self._missing(identifier, kind)
        if (found := _KINDS.get(rows[0][1])) != kind:
            raise self._missing(identifier, kind, found)
        return str(rows[0][0])

    def table_with_metadata_in(self, folder: str) -> str | None:
        query = f"SELECT table_namespace, table_name, metadata_location FROM {TABLES}"
        for namespace, name, location in self.database.rows(query, {}):
            parent = (location or "").rpartition("/")[0]
            if parent.removeprefix("file://") == folder.removeprefix("file://"):
                return f"{namespace}.{name}"
        return None

    def is_surely_current(self, state: TableState) -> bool:
        query = f"SELECT metadata_location FROM {TABLES} WHERE {_IS_NAMED}"
        rows = self.database.peek(query, self._table_values(state.identifier))
        return bool(rows) and rows[0][0] == state.metadata_location

    def _relocation(self, metadata_location: str) -> Mapping[str, str] | None:
        return self._copies.relocation(metadata_location)

    def _read(
        self, identifier: Identifier, location: str, relocate: Mapping[str, str] | None = None
    ) -> TableState:
        """If the warehouse was copied or moved, read the table from the files that are here."""
        table = super()._read(identifier, location, self._relocation(location))
        if table.relocate is None and (relocate := self._copies.relocation_of_registered(table)):
            return super()._read(identifier, location, relocate)
        return table

    def check_writable(self, state: TableState) -> None:
        self._copies.check_writable(state)

    def check_commits_together(self) -> None:
        pass

    def commit_together(self, requests: Sequence[CommitRequest]) -> None:
        # All writers take their row locks in the same order, so that they cannot deadlock.
        requests = sorted(requests, key=lambda request: request.base.identifier)
        tables = [each.base if each.is_check_only else self._write_table(each) for each in requests]
        statements = [*map(self._statement_for, requests, tables)]
        try:
            self.database.write(*statements, all_must_match=True)
        except NoMatchError as error:
            name = requests[error.statement].base.name
            raise CommitConflictError(f"another writer committed to {name!r} first") from None
        except DuplicateKeyError:
            for request in requests:
                if request.is_creation:
                    self._check_free(request.base.identifier)
            raise TableAlreadyExistsError("the name of a new table has been taken") from None
        for table in tables:
            self._update_hint(table)

    def _update_hint(self, new: State) -> None:
        """Only the embedded catalog does this, whose database lies in its warehouse."""
        folder, _, file = (self.database.file or "").rpartition("/")
        warehouse = self.properties.get("warehouse", "").removeprefix("file://")
        if isinstance(new, TableState) and (folder, file) == (warehouse, "catalog.db"):
            update_hint(new, folder, lambda: self._read_pointer(new.identifier, "table"))

    def _statement_for(self, request: CommitRequest, new: TableState) -> Statement:
        base = request.base
        if request.is_check_only:
            # An update that changes nothing still locks the row, in every database.
            keep = (
                f"UPDATE {TABLES} SET metadata_location = metadata_location "
                f"WHERE {self._is_named('table')} AND metadata_location = :old"
            )
            return keep, {**self._table_values(base.identifier), "old": base.metadata_location}
        return self._creation(new) if request.is_creation else self._swap(base, new)

    def commit_view(self, base: ViewState, updates: Sequence[ViewUpdate]) -> ViewState:
        self._copies.check_view_writable(base)
        return super().commit_view(base, updates)

    def _check_new(self, identifier: Identifier, kind: Kind) -> None:
        _key(identifier)
        if kind == "table" or self.database.has_types:
            return
        # A client that does not know the new column would take each view for a damaged table.
        if all(self.properties.get(key, "").upper() != "V1" for key in _LAYOUT_KEYS):
            raise UnsupportedError(
                f"{self.database} has the older layout, which cannot hold views. To add the "
                f"column that marks them, set the catalog's property {_LAYOUT_KEYS[0]} to V1"
            )
        self.database.add_types()

    def _unused_folder(self, identifier: Identifier, kind: Kind) -> str:
        folder = super()._unused_folder(identifier, kind)
        self._copies.check_new_folder(folder, kind, dotted(identifier))
        return folder

    def _create_pointer(self, new: State) -> None:
        try:
            self.database.write(self._creation(new))
        except DuplicateKeyError:
            raise self._table_taken(new.identifier) from None
        self._update_hint(new)

    def _swap_pointer(self, base: State, new: State) -> None:
        if not self.database.write(self._swap(base, new)):
            raise CommitConflictError(f"another writer committed to {base.name!r} first")
        self._update_hint(new)

    def _creation(self, new: State) -> Statement:
        row = {
            "catalog_name": self.name,
            **_key(new.identifier),
            "metadata_location": new.metadata_location,
        }
        if self.database.has_types:
            row["iceberg_type"] = new.kind.upper()
        return _insertion(TABLES, row)

    def _swap(self, base: State, new: State) -> Statement:
        swap = (
            f"UPDATE {TABLES} SET metadata_location = :new, previous_metadata_location = :previous "
            f"WHERE {self._is_named(base.kind)} AND metadata_location = :old"
        )
        # PostgreSQL deduces different types for the two uses, so they cannot share a parameter.
        old = dict.fromkeys(("previous", "old"), base.metadata_location)
        return swap, {**self._table_values(base.identifier), **old, "new": new.metadata_location}

    def _list(self, namespace: Identifier, kind: Kind) -> Iterable[Identifier]:
        query = f"SELECT table_name FROM {TABLES} WHERE {_IN_NAMESPACE} AND {self._is_a(kind)}"
        rows = self.database.rows(query, self._namespace_values(namespace))
        if not rows:
            self.namespace_properties(namespace)
        return [(*namespace, name) for (name,) in rows]

    def _drop(self, identifier: Identifier, kind: Kind) -> None:
        self._read_pointer(identifier, kind)
        drop = f"DELETE FROM {TABLES} WHERE {self._is_named(kind)}"
        if not self.database.write((drop, self._table_values(identifier))):
            raise self._missing(identifier, kind)

    def unregister(self, identifier: Identifier) -> TableState:
        drop = f"DELETE FROM {TABLES} WHERE {self._is_named('table')} AND metadata_location = :last"
        while True:
            table = self.load(identifier)
            values = {**self._table_values(identifier), "last": table.metadata_location}
            if self.database.write((drop, values)):
                return table

    def _rename(self, source: Identifier, target: Identifier, kind: Kind) -> None:
        self._read_pointer(source, kind)
        self.namespace_properties(target[:-1])
        if source == target:
            raise self._table_taken(target)
        rename = (
            f"UPDATE {TABLES} SET table_namespace = :table_namespace, table_name = :table_name "
            f"WHERE {self._is_named(kind)}"
        )
        values = {**_key(target), **self._table_values(source)}
        try:
            if not self.database.write((rename, values)):
                raise self._missing(source, kind)
        except DuplicateKeyError:
            raise self._table_taken(target) from None

    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None:
        insertions = self._insertions(namespace, properties | {_EXISTS: "true"})
        if self._names_within(namespace):
            raise self._namespace_taken(namespace)
        try:
            self.database.write(*insertions)
        except DuplicateKeyError:
            raise self._namespace_taken(namespace) from None

    def list_namespaces(self, parent: Identifier) -> Iterable[Identifier]:
        names = self._names_within(parent)
        if parent and not names:
            raise self._no_namespace(parent)
        return {name[: len(parent) + 1] for name in names if name != parent}

    def namespace_properties(self, namespace: Identifier) -> dict[str, str]:
        query = f"SELECT property_key, property_value FROM {NAMESPACES} WHERE {_IS_NAMESPACE}"
        rows = self.database.rows(query, self._namespace_values(namespace))
        if not rows and not self._names_within(namespace):
            raise self._no_namespace(namespace)
        return {key: value or "" for key, value in rows if key != _EXISTS}

    def update_namespace(
        self, namespace: Identifier, removals: set[str], updates: dict[str, str]
    ) -> None:
        updates = updates | {_EXISTS: "true"}
        insertions = self._insertions(namespace, updates)
        delete = f"DELETE FROM {NAMESPACES} WHERE {_IS_NAMESPACE} AND property_key = :key"
        values = self._namespace_values(namespace)
        # All writers take their row locks in the same order, so that they cannot deadlock.
        deletions = [(delete, {**values, "key": key}) for key in sorted({*removals, *updates})]
        self.database.write(*deletions, *insertions)

    def drop_namespace(self, namespace: Identifier) -> None:
        children = [*self.list_namespaces(namespace)]
        values = self._namespace_values(namespace)
        held = self.database.rows(f"SELECT table_name FROM {TABLES} WHERE {_IN_NAMESPACE}", values)
        if contents := children or [(*namespace, name) for (name,) in held]:
            raise NamespaceNotEmptyError(
                f"namespace {dotted(namespace)!r} still holds {dotted(min(contents))!r}"
            )
        self.database.write((f"DELETE FROM {NAMESPACES} WHERE {_IS_NAMESPACE}", values))

    def _names_within(self, parent: Identifier) -> set[Identifier]:
        """The namespaces at or under `parent` that have properties or tables."""
        values = {**self._namespace_values(parent)}
        values["inner"] = re.sub("[/%_]", r"/\g<0>", _joined(parent)) + ".%"
        names: set[Identifier] = set()
        for table, column in ((NAMESPACES, "namespace"), (TABLES, "table_namespace")):
            query = f"SELECT DISTINCT {column} FROM {table} WHERE catalog_name = :catalog"
            if parent:
                query += f" AND ({column} = :namespace OR {column} LIKE :inner ESCAPE '/')"
            names.update(tuple(name.split(".")) for (name,) in self.database.rows(query, values))
        # SQLite's LIKE ignores case.
        return {name for name in names if name[: len(parent)] == parent}

    def _is_a(self, kind: Kind) -> str:
        """The condition for rows of one kind. A layout without types holds only tables."""
        if not self.database.has_types:
            return "1 = 1" if kind == "table" else "1 = 0"
        return f"COALESCE(iceberg_type, 'TABLE') = '{kind.upper()}'"

    def _is_named(self, kind: Kind) -> str:
        return f"{_IS_NAMED} AND {self._is_a(kind)}"

    def _namespace_values(self, namespace: Identifier) -> Values:
        """The parameters of `_IN_NAMESPACE` and `_IS_NAMESPACE`."""
        return {"catalog": self.name, "namespace": _joined(namespace)}

    def _table_values(self, identifier: Identifier) -> Values:
        """The parameters of `_IS_NAMED`."""
        return {**self._namespace_values(identifier[:-1]), "table": identifier[-1]}

    def _insertions(self, namespace: Identifier, properties: dict[str, str]) -> list[Statement]:
        rows = (
            {
                "catalog_name": self.name,
                "namespace": _within_limit(_joined(namespace), NAME_LENGTH, "a namespace's name"),
                "property_key": _within_limit(key, NAME_LENGTH, "a property's name"),
                "property_value": _within_limit(value, VALUE_LENGTH, f"the property {key!r}"),
            }
            for key, value in properties.items()
        )
        return [_insertion(NAMESPACES, row) for row in rows]


def _insertion(table: str, row: Values) -> Statement:
    parameters = ", ".join(f":{column}" for column in row)
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({parameters})", row


def _pointers(file: Path) -> list[str]:
    rows = SqliteFile(str(file), False).rows(f"SELECT metadata_location FROM {TABLES}", {})
    return [at for (at,) in rows if at]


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
