"""A Hive Metastore in this process, which loses calls, replies and locks."""

import itertools
from dataclasses import dataclass

import floeberg as fb
from floeberg.catalog.hive import entries, wire
from floeberg.catalog.hive.client import Client, Refused, Unanswered

_LEASE_SECONDS = 3
_ALTER = "alter_table_with_environment_context"


@dataclass
class _Lock:
    table: str
    agent: str
    expires: float


class Hive:
    FAULTS = ("call dropped", "answer dropped", "call delayed", "lock lost")

    def __init__(self, world, warehouse, patch):
        self.world, self._warehouse = world, warehouse
        self._tables, self._locks, self._ids = {}, {}, itertools.count(1)
        patch.setattr(Client, "call", lambda _, *call: self._carry(*call))

    def open(self):
        uri = "thrift://127.0.0.1:1"
        return fb.load_catalog("simulated", uri=uri, warehouse=str(self._warehouse))

    def _carry(self, method, *values):
        world, arguments = self.world, [value.content for value in values]
        world.sleep()
        if method == _ALTER and world.fault("lock lost"):
            self._take_over(arguments[1].decode())
        writes = method in (_ALTER, "create_table")
        kind = world.fault(*self.FAULTS[: 3 if writes else 2], boost=1 if writes else 0.2)
        if kind:
            world.inject(kind, method)
        if kind == "call delayed":
            world.after(world.dice.random() / 5, lambda: self._answer(method, arguments))
        reply = (
            None if kind in ("call dropped", "call delayed") else self._answer(method, arguments)
        )
        if kind:
            raise Unanswered("timed out")
        if isinstance(reply, Refused):
            raise reply
        return wire.Struct(
            {0: reply if isinstance(reply, wire.Value) else wire.struct(reply or {})}
        )

    def _take_over(self, table):
        """The lock passes to another engine, which reads the entry and later writes it back."""
        if any(lock.agent == "other" for lock in self._locks.values()):
            return
        self.world.inject("lock lost")
        entry, number = self._tables[table], next(self._ids)
        self._locks = {number: _Lock(table, "other", float("inf"))}

        def write_back():
            self._tables[table] = entry
            del self._locks[number]

        self.world.after(self.world.dice.random() / 2, write_back)

    def _answer(self, method, arguments):
        now = self.world.clock
        self._locks = {n: lock for n, lock in self._locks.items() if lock.expires > now}
        try:
            return getattr(self, f"_{method}")(*arguments)
        except Refused as error:
            return error

    def _get_database(self, name):
        return {1: wire.text(name.decode())}

    def _get_all_tables(self, database):
        return wire.texts(self._tables)

    def _get_table_objects_by_name_req(self, request):
        return {1: wire.structs(self._tables[name] for name in request.texts(2))}

    def _get_table_req(self, request):
        if request.text(2) not in self._tables:
            raise Refused("no such table", "NoSuchObject")
        return {1: wire.struct(self._tables[request.text(2)])}

    def _create_table(self, entry):
        if self._tables.setdefault(entry.text(entries.TABLE_NAME), entry) is not entry:
            raise Refused("the table exists", "AlreadyExists")

    def _alter_table_with_environment_context(self, database, name, entry, context):
        pointer = self._tables[name.decode()].mapping(entries.TABLE_PARAMETERS)["metadata_location"]
        if pointer != context.mapping(1).get("expected_parameter_value", pointer):
            raise Refused("The table has been modified", "Meta")
        self._tables[name.decode()] = entry

    def _lock(self, request):
        number = next(self._ids)
        self._locks[number] = _Lock(request.structs(1)[0].text(4), request.text(5), 0)
        return self._check_lock(wire.Struct({1: wire.int64(number)}))

    def _check_lock(self, handle):
        number = handle.content(1)
        if number not in self._locks:
            raise Refused("no such lock", "NoSuchLock")
        lock = self._locks[number]
        lock.expires = self.world.clock + _LEASE_SECONDS
        first = min(n for n, other in self._locks.items() if other.table == lock.table)
        return {1: wire.int64(number), 2: wire.int32(1 if first == number else 2)}

    _heartbeat = _check_lock

    def _unlock(self, handle):
        self._locks.pop(handle.content(1), None)

    def _show_locks(self, request):
        held = ({1: wire.int64(n), 13: wire.text(lock.agent)} for n, lock in self._locks.items())
        return {1: wire.structs(held)}
