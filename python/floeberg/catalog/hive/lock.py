"""The exclusive table lock that every Iceberg writer takes from the metastore."""

import random
import socket
import time
import uuid
from contextlib import suppress

from floeberg.catalog.hive import wire
from floeberg.catalog.hive.client import Client, Refused, Unanswered
from floeberg.errors import CatalogError, CommitConflictError

_EXCLUSIVE = 3
_TABLE_LEVEL = 2
_NO_TRANSACTION = 6
_ACQUIRED = 1
_WAITING = 2


class TableLock:
    """Held for one read and one write of the table's entry, with no file I/O in between.

    So it needs no thread to keep it alive: `held` renews it before the write, and proves
    afterwards that it was never lost.
    """

    def __init__(self, client: Client, database: str, table: str, timeout: float) -> None:
        self._client = client
        self._database = database.lower()
        self._table = table.lower()
        self._timeout = timeout
        self._agent = f"floeberg-{uuid.uuid4()}"
        self._id: int | None = None

    def __enter__(self) -> "TableLock":
        try:
            self._acquire()
        except BaseException:
            self._release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def held(self) -> bool:
        try:
            self._client.call("heartbeat", self._handle())
        except CatalogError:
            return False
        return True

    def _acquire(self) -> None:
        deadline = time.monotonic() + self._timeout
        pause = 0.02
        state = self._request()
        while state == _WAITING and time.monotonic() < deadline:
            time.sleep(pause * random.uniform(0.75, 1.25))
            pause = min(pause * 1.5, 2)
            try:
                state = self._client.call("check_lock", self._handle()).struct(0).content(2)
            except Refused as error:
                if error.kind != "NoSuchLock":
                    raise
                state = self._request()
        if state != _ACQUIRED:
            # Not a conflict, which would be retried: the wait was as long as the user allows.
            error_type = CatalogError if state == _WAITING else CommitConflictError
            raise error_type(
                f"another writer holds the lock on {self._database}.{self._table} in "
                f"{self._client}; waited {self._timeout:g} s. Nothing was committed"
            )

    def _request(self) -> int:
        component = {
            1: wire.int32(_EXCLUSIVE),
            2: wire.int32(_TABLE_LEVEL),
            3: wire.text(self._database),
            4: wire.text(self._table),
            6: wire.int32(_NO_TRANSACTION),
        }
        request = {
            1: wire.structs([component]),
            3: wire.text(self._client.user),
            4: wire.text(socket.gethostname()),
            5: wire.text(self._agent),
        }
        self._id = None
        try:
            reply = self._client.call("lock", wire.struct(request)).struct(0)
        except Unanswered:
            # Asking again while the first request stands would queue us behind ourselves.
            if self._find():
                return _WAITING
            reply = self._client.call("lock", wire.struct(request)).struct(0)
        self._id = reply.content(1)
        return int(reply.content(2))

    def _find(self) -> bool:
        table = wire.struct({1: wire.text(self._database), 2: wire.text(self._table)})
        locks = self._client.call("show_locks", table).struct(0).structs(1)
        self._id = next((lock.content(1) for lock in locks if lock.text(13) == self._agent), None)
        return self._id is not None

    def _release(self) -> None:
        # A lock that cannot be released expires by itself, and the commit's outcome stands.
        with suppress(CatalogError):
            if self._id is not None or self._find():
                self._client.call("unlock", self._handle())

    def _handle(self) -> wire.Value:
        return wire.struct({1: wire.int64(self._id or 0)})
