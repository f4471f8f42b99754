"""The back end for the Hive Metastore.

`client` makes the Thrift calls, whose values `wire` encodes. `entries` builds the metastore's
records of tables and databases, and `lock` holds a table's lock during a commit.
"""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress

from floeberg.catalog.hive import entries, wire
from floeberg.catalog.hive.client import Client, Refused, Unanswered
from floeberg.catalog.hive.lock import TableLock
from floeberg.catalog.hive_types import database_of, iceberg_kind, not_iceberg
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.names import absolute, dotted, folder_name
from floeberg.catalog.state import Identifier, Kind, State
from floeberg.catalog.store import LockLostError
from floeberg.errors import (
    CatalogError,
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    NamespaceNotEmptyError,
)
from floeberg.storage.settings import flag, number
from floeberg.warn import warn

_LOG = logging.getLogger(__name__)

_TABLES_PER_CALL = 100
# The name of a dummy table that is locked while its database is created. Locking the database
# itself would wait for every query on its tables.
_DATABASE_LOCK = "floeberg_create_database"
_KEEP_FILES = wire.boolean(False)
# Hive 3 and later refuse to describe an insert-only table unless the client declares this.
_KNOWS_INSERT_ONLY_TABLES = wire.struct({1: wire.int32s([2])})
_POINTER_MOVED = "The table has been modified"
# Hive 4 checks a table's location before it changes anything, but raises a catch-all exception.
_MISPLACED = "An external table's location should not be located"


class HiveBackend(MetastoreBackend):
    """Tables in a Hive Metastore, version 2.3 or later. A commit holds the table's lock."""

    _has_direct_connection = True

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        super().__init__(name, properties)
        self._client = Client(properties)
        self._lock_seconds = number(properties, "iceberg.hive.lock-timeout-ms", 180_000) / 1000
        self._locking = flag(properties, "iceberg.engine.hive.lock-enabled", True)
        self._checks_pointers: bool | None = None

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
        with self._lock_to_alter(base.identifier, base.kind, base.metadata.properties) as lock:
            entry = self._table(base.identifier, base.kind)
            if _pointer(entry) != base.metadata_location or (lock and not lock.held()):
                raise conflict
            entry = entries.pointing_to(entry, new, base)
            try:
                with _unknown_if_unclear(base):
                    try:
                        self._alter_with_columns(base, new, entry, lock)
                    except Refused as error:
                        if _POINTER_MOVED in str(error):
                            raise conflict from None
                        raise
            except CommitStateUnknownError:
                _check_still_held(lock)
                raise
            _check_still_held(lock)

    def _alter_with_columns(
        self, base: State, new: State, entry: wire.Struct, lock: TableLock | None
    ) -> None:
        """Write the entry, with the new schema's columns if the metastore accepts them."""
        pointer = str(base.metadata_location)
        if new.metadata.schema() != base.metadata.schema():
            try:
                changed = entries.with_columns(entry, new.metadata)
                self._alter(base.identifier, changed, pointer, lock)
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
        self._alter(base.identifier, entry, pointer, lock)

    def _alter(
        self, identifier: Identifier, entry: wire.Struct, pointer: str, lock: TableLock | None
    ) -> None:
        """Replace the entry that has `pointer`. Without a lock, the metastore checks that it does.

        It is not asked to check under a lock too, since that has left transactions stuck in MySQL.
        """
        if lock is None:
            self._send_entry(identifier, entry, pointer)
            return
        try:
            self._send_entry(identifier, entry, None)
        except KeyboardInterrupt:
            self._await_change(identifier, pointer, lock)
            raise
        except Unanswered as error:
            if self._await_change(identifier, pointer, lock):
                raise
            # A later commit does not rule this call out, so its files must stay.
            raise LockLostError(f"{error}, and may still apply the change") from None

    def _send_entry(self, identifier: Identifier, entry: wire.Struct, expected: str | None) -> None:
        context = {"DO_NOT_UPDATE_STATS": "true"}
        if expected is not None:
            context["expected_parameter_key"] = "metadata_location"
            context["expected_parameter_value"] = expected
        self._client.call(
            "alter_table_with_environment_context",
            *_address(identifier),
            wire.struct(entry),
            wire.struct({1: wire.mapping(context)}),
        )

    def _await_change(self, identifier: Identifier, pointer: str, lock: TableLock) -> bool:
        """Keep the lock while a call may be in flight, and return whether the entry has changed.

        A call that arrived after the lock was released would overwrite the next writer's commit.
        """
        seconds, pause = self._client.timeout or 60, 0.02
        message = "the change to %r got no answer; keeping its lock for up to %g s"
        _LOG.warning(message, dotted(identifier), seconds)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(CatalogError):
                entry = self._entry(identifier)
                if entry is None or _pointer(entry) != pointer:
                    return True
            lock.held()
            time.sleep(pause)
            pause = min(pause * 2, 1)
        return False

    def _lock(
        self, identifier: Identifier, properties: Mapping[str, str]
    ) -> TableLock | nullcontext[None]:
        if not flag(properties, "engine.hive.lock-enabled", self._locking):
            return nullcontext()
        database = database_of(identifier[:-1])
        return TableLock(self._client, database, identifier[-1], self._lock_seconds)

    def _lock_to_alter(
        self, identifier: Identifier, kind: Kind, properties: Mapping[str, str]
    ) -> TableLock | nullcontext[None]:
        """Like `_lock`, but locks stay on if the metastore is found not to check pointers."""
        lock = self._lock(identifier, properties)
        if isinstance(lock, TableLock):
            return lock
        if self._checks_pointers is None and kind == "table":
            self._checks_pointers = self._refuses_a_wrong_pointer(identifier)
        if self._checks_pointers is not False:
            return lock
        warn(
            f"locks are turned off, but {self._client} cannot commit safely without them, so "
            "floeberg takes them. A writer that does not can overwrite other commits. Turn locks "
            "on for all writers, or upgrade to Hive 4"
        )
        return self._lock(identifier, {"engine.hive.lock-enabled": "true"})

    def _refuses_a_wrong_pointer(self, identifier: Identifier) -> bool:
        """Send a change that is wrong in two ways, and see which one the metastore objects to.

        Hive 2.3.10 and 4 check the pointer first. The others ignore it, and no version number
        tells them apart. This does not work on a view, whose partition keys may change.
        """
        entry = entries.with_another_partition_key(self._table(identifier, "table"))
        try:
            self._send_entry(identifier, entry, "floeberg_probe")
        except Refused as error:
            if _POINTER_MOVED in str(error):
                return True
            if "partition keys can not be changed" not in str(error):
                raise
        return False

    def _namespace_folder(self, namespace: Identifier) -> str:
        return f"{folder_name(database_of(namespace))}.db"

    def _list(self, namespace: Identifier, kind: Kind) -> Iterator[Identifier]:
        self._database(namespace)
        database = wire.text(database_of(namespace))
        names = self._client.call("get_all_tables", database).texts(0)
        for start in range(0, len(names), _TABLES_PER_CALL):
            some = wire.texts(names[start : start + _TABLES_PER_CALL])
            request = {1: database, 2: some, 3: _KNOWS_INSERT_ONLY_TABLES}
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
        properties = self._table(source, kind).mapping(entries.TABLE_PARAMETERS)
        with self._lock_to_alter(source, kind, properties) as lock:
            entry = self._table(source, kind)
            self._database(target[:-1])
            if self._entry(target) is not None:
                raise self._table_taken(target)
            database, name = _address(target)
            renamed = entry.updated({entries.TABLE_DATABASE: database, entries.TABLE_NAME: name})
            self._alter(source, renamed, _pointer(entry), lock)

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
        request = wire.struct(
            dict(enumerate((*_address(identifier), _KNOWS_INSERT_ONLY_TABLES), 1))
        )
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
        if isinstance(error, Refused) and (
            error.kind not in ("Meta", "Application") or _MISPLACED in str(error)
        ):
            raise
        raise CommitStateUnknownError(f"{table.name} may have changed: {error}") from None
