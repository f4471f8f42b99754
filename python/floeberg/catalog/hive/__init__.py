"""The back end for the Hive Metastore.

`client` makes the Thrift calls, whose values `wire` encodes. `entries` builds the metastore's
records of tables and databases, and `lock` holds a table's lock during a commit.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

from floeberg.catalog.hive import entries, wire
from floeberg.catalog.hive.client import Client, Refused, Unanswered
from floeberg.catalog.hive.lock import TableLock
from floeberg.catalog.hive_types import database_of, iceberg_kind, not_iceberg
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.names import absolute, dotted, folder_name
from floeberg.catalog.state import Identifier, Kind, State
from floeberg.catalog.store import LockLostError
from floeberg.errors import (
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NamespaceNotEmptyError,
)
from floeberg.storage.settings import flag, number
from floeberg.warn import warn

_TABLES_PER_CALL = 100
# The name of a dummy table that is locked while its database is created. Locking the database
# itself would wait for every query on its tables.
_DATABASE_LOCK = "floeberg_create_database"
_KEEP_FILES = wire.boolean(False)


class HiveBackend(MetastoreBackend):
    """Tables in a Hive Metastore, version 2.3 or later. A commit holds the table's lock."""

    _has_direct_connection = True

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        super().__init__(name, properties)
        self._client = Client(properties)
        self._lock_seconds = number(properties, "iceberg.hive.lock-timeout-ms", 180_000) / 1000
        self._locking = flag(properties, "iceberg.engine.hive.lock-enabled", True)

    def _read_pointer(self, identifier: Identifier, kind: Kind) -> str:
        return _pointer(self._table(identifier, kind))

    def _check_new(self, identifier: Identifier, kind: Kind) -> None:
        if not self.properties.get("warehouse"):
            # The metastore chooses the folder when it creates the database, so that must exist.
            self._database(identifier[:-1])

    def _create_pointer(self, new: State) -> None:
        self._database(new.identifier[:-1])
        entry = entries.new_entry(new, self._client.user)
        lock = self._lock(new.identifier, new.metadata.properties)
        with (
            lock,
            _unknown_if_unclear(new),
            _refusals_as(AlreadyExists=self._table_taken(new.identifier)),
        ):
            self._client.call("create_table", wire.struct(entry))

    def _swap_pointer(self, base: State, new: State) -> None:
        conflict = CommitConflictError(f"another writer has changed {base.kind} {base.name!r}")
        with self._lock(base.identifier, base.metadata.properties) as lock:
            entry = self._table(base.identifier, base.kind)
            if _pointer(entry) != base.metadata_location or (lock and not lock.held()):
                raise conflict
            entry = entries.pointing_to(entry, new, base)
            try:
                with _unknown_if_unclear(base):
                    try:
                        self._alter_with_columns(base, new, entry)
                    except Refused as error:
                        if "The table has been modified" in str(error):
                            raise conflict from None
                        raise
            except CommitStateUnknownError:
                _check_still_held(lock)
                raise
            _check_still_held(lock)

    def _alter_with_columns(self, base: State, new: State, entry: wire.Struct) -> None:
        """Write the entry, with the new schema's columns if the metastore accepts them."""
        expected = str(base.metadata_location)
        if new.metadata.schema() != base.metadata.schema():
            try:
                self._alter(base.identifier, entries.with_columns(entry, new.metadata), expected)
                return
            except Refused as error:
                # Hive compares columns by position, so it objects to most drops and moves.
                if "incompatible with the existing columns" not in str(error):
                    raise
            warn(
                f"the metastore keeps its old list of the columns of {base.name!r}, since it has "
                "hive.metastore.disallow.incompatible.col.type.changes set. Iceberg readers "
                "do not use that list"
            )
        self._alter(base.identifier, entry, expected)

    def _alter(self, identifier: Identifier, entry: wire.Struct, expected: str) -> None:
        context = {
            "DO_NOT_UPDATE_STATS": "true",
            "expected_parameter_key": "metadata_location",
            "expected_parameter_value": expected,
        }
        self._client.call(
            "alter_table_with_environment_context",
            *_address(identifier),
            wire.struct(entry),
            wire.struct({1: wire.mapping(context)}),
        )

    def _lock(
        self, identifier: Identifier, properties: Mapping[str, str]
    ) -> TableLock | nullcontext[None]:
        if not flag(properties, "engine.hive.lock-enabled", self._locking):
            return nullcontext()
        database = database_of(identifier[:-1])
        return TableLock(self._client, database, identifier[-1], self._lock_seconds)

    def _namespace_folder(self, namespace: Identifier) -> str:
        return f"{folder_name(database_of(namespace))}.db"

    def _list(self, namespace: Identifier, kind: Kind) -> Iterator[Identifier]:
        self._database(namespace)
        database = wire.text(database_of(namespace))
        names = self._client.call("get_all_tables", database).texts(0)
        for start in range(0, len(names), _TABLES_PER_CALL):
            request = {1: database, 2: wire.texts(names[start : start + _TABLES_PER_CALL])}
            reply = self._client.call("get_table_objects_by_name_req", wire.struct(request))
            for entry in reply.struct(0).structs(1):
                if iceberg_kind(entry.mapping(entries.TABLE_PARAMETERS)) == kind:
                    yield (*namespace, entry.text(entries.TABLE_NAME))

    def _drop(self, identifier: Identifier, kind: Kind) -> None:
        self._table(identifier, kind)
        with _refusals_as(NoSuchObject=self._missing(identifier, kind)):
            self._client.call("drop_table", *_address(identifier), _KEEP_FILES)

    def _rename(self, source: Identifier, target: Identifier, kind: Kind) -> None:
        # The whole entry is written back, so the lock must keep commits out until then.
        with self._lock(source, self._table(source, kind).mapping(entries.TABLE_PARAMETERS)):
            entry = self._table(source, kind)
            self._database(target[:-1])
            if self._entry(target) is not None:
                raise self._table_taken(target)
            database, name = _address(target)
            renamed = entry.updated({entries.TABLE_DATABASE: database, entries.TABLE_NAME: name})
            self._alter(source, renamed, _pointer(entry))

    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None:
        if warehouse := self.properties.get("warehouse"):
            folder = f"{absolute(warehouse)}/{self._namespace_folder(namespace)}"
            properties = {"location": folder} | properties
        if properties.get("location", "").startswith("/"):
            # The metastore would resolve a bare path on its own default file system.
            properties = properties | {"location": f"file://{properties['location']}"}
        entry = wire.Struct({1: wire.text(database_of(namespace))})
        taken = self._namespace_taken(namespace)
        # If two calls overlap, the metastore undoes the one that fails by deleting the database's
        # folder, with any files that the other caller has written there. The lock prevents that.
        lock = self._lock((*namespace, _DATABASE_LOCK), {})
        with lock, _refusals_as(AlreadyExists=taken):
            try:
                entry = entries.with_properties(entry, properties)
                self._client.call("create_database", wire.struct(entry))
            except Refused as error:
                # A call that loses a race gets a generic error about a duplicate key.
                if error.kind == "Meta" and self.namespace_exists(namespace):
                    raise taken from None
                raise

    def list_namespaces(self, parent: Identifier) -> list[Identifier]:
        if parent:
            self._database(parent)
            return []
        return [(name,) for name in self._client.call("get_all_databases").texts(0)]

    def namespace_properties(self, namespace: Identifier) -> dict[str, str]:
        return entries.database_properties(self._database(namespace))

    def update_namespace(
        self, namespace: Identifier, removals: set[str], updates: dict[str, str]
    ) -> None:
        entry = self._database(namespace)
        kept = {k: v for k, v in entries.database_properties(entry).items() if k not in removals}
        changed = wire.struct(entries.with_properties(entry, kept | updates))
        self._client.call("alter_database", wire.text(database_of(namespace)), changed)

    def drop_namespace(self, namespace: Identifier) -> None:
        name, cascade = wire.text(database_of(namespace)), wire.boolean(False)
        self._database(namespace)
        if self._client.call("get_all_tables", name).texts(0):
            raise NamespaceNotEmptyError(
                f"namespace {dotted(namespace)!r} still holds tables or views"
            )
        self._client.call("drop_database", name, _KEEP_FILES, cascade)

    def _database(self, namespace: Identifier) -> wire.Struct:
        with _refusals_as(NoSuchObject=self._no_namespace(namespace)):
            return self._client.call("get_database", wire.text(database_of(namespace))).struct(0)

    def _table(self, identifier: Identifier, kind: Kind) -> wire.Struct:
        entry = self._entry(identifier)
        if entry is None:
            raise self._missing(identifier, kind)
        found = iceberg_kind(entry.mapping(entries.TABLE_PARAMETERS))
        if not found or not _pointer(entry):
            raise not_iceberg(identifier, kind, "Hive")
        if found != kind:
            raise self._missing(identifier, kind, found)
        return entry

    def _entry(self, identifier: Identifier) -> wire.Struct | None:
        request = wire.struct(dict(enumerate(_address(identifier), 1)))
        try:
            return self._client.call("get_table_req", request).struct(0).struct(1)
        except Refused as error:
            if error.kind != "NoSuchObject":
                raise
            return None


def _address(identifier: Identifier) -> tuple[wire.Value, wire.Value]:
    return wire.text(database_of(identifier[:-1])), wire.text(identifier[-1].lower())


def _check_still_held(lock: TableLock | None) -> None:
    if lock and not lock.held():
        raise LockLostError("the table's lock was lost, so another writer may overwrite it")


def _pointer(entry: wire.Struct) -> str:
    return entry.mapping(entries.TABLE_PARAMETERS).get("metadata_location", "")


@contextmanager
def _refusals_as(**errors: FloebergError) -> Iterator[None]:
    """Raise these errors in place of the metastore's exceptions of those names."""
    try:
        yield
    except Refused as error:
        raise errors.get(error.kind, error) from None


@contextmanager
def _unknown_if_unclear(table: State) -> Iterator[None]:
    """Report an unknown outcome after no answer, or after one of the catch-all exceptions.

    The metastore can raise those after its own database has committed.
    """
    try:
        yield
    except (Refused, Unanswered) as error:
        if isinstance(error, Refused) and error.kind not in ("Meta", "Application"):
            raise
        raise CommitStateUnknownError(f"{table.name} may have changed: {error}") from None
