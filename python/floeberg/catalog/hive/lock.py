"""The exclusive table lock that every Iceberg writer takes from the metastore."""

import logging
import random
import socket
import uuid

from floeberg.catalog.hive import wire
from floeberg.catalog.hive.client import Client, Refused, Unanswered
from floeberg.catalog.waiting import LockWait
from floeberg.errors import CatalogError, CommitConflictError

_LOG = logging.getLogger(__name__)

# Values of the enums in the metastore's interface.
_EXCLUSIVE = 3
_TABLE_LEVEL = 2
_NO_TRANSACTION = 6
_ACQUIRED = 1
_WAITING = 2


class TableLock:
    """A context manager that holds the lock for one read and one write of the table's entry.

    No file I/O happens in between, so the lock needs no heartbeat thread. Calling `held` renews it
    before the write, and proves afterwards that it was never lost.
    """

    def __init__(self, client: Client, database: str, table: str, timeout: float) -> None:
        self._client = client
        self._database = database.lower()
        self._table = table.lower()
        self._name = f"{self._database}.{self._table}"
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
        """Renew the lock. False if it was lost, or if the metastore does not confirm it."""
        try:
            self._client.call("heartbeat", self._handle())
        except CatalogError as error:
            _LOG.warning("could not renew the lock on %r (%s)", self._name, type(error).__name__)
            return False
        return True

    def _acquire(self) -> None:
        wait = LockWait(_LOG, f"table {self._name!r}", self._timeout)
        pause = 0.02
        state = self._request()
        while state == _WAITING and not wait.is_over:
            wait.sleep(pause * random.uniform(0.75, 1.25))
            pause = min(pause * 1.5, 2)
            try:
                state = self._client.call("check_lock", self._handle()).struct(0).content(2)
            except Refused as error:
                if error.kind != "NoSuchLock":
                    raise
                state = self._request()
        if state != _ACQUIRED:
            # A timeout must not be a conflict, which would be retried beyond the user's limit.
            error_type = CatalogError if state == _WAITING else CommitConflictError
            raise error_type(
                f"another writer holds the lock on {self._name} in "
                f"{self._client}; waited {self._timeout:g} s. Nothing was committed"
            )

    def _request(self) -> int:
        """Ask for the lock, and return its state."""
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
            # If the first request did arrive, a second would wait in the queue behind it.
            if self._find():
                return _WAITING
            _LOG.warning("the request for the lock on %r got no answer; retrying", self._name)
            reply = self._client.call("lock", wire.struct(request)).struct(0)
        self._id = reply.content(1)
        return int(reply.content(2))

    def _find(self) -> bool:
        """Look up this lock's id by its agent name, and return whether the metastore has it."""
        table = wire.struct({1: wire.text(self._database), 2: wire.text(self._table)})
        locks = self._client.call("show_locks", table).struct(0).structs(1)
        self._id = next((lock.content(1) for lock in locks if lock.text(13) == self._agent), None)
        return self._id is not None

    def _release(self) -> None:
        try:
            if self._id is not None or self._find():
                self._client.call("unlock", self._handle())
        except CatalogError as error:
            # This does not change the outcome of the commit.
            _LOG.warning(
                "could not release the lock on %r (%s); other writers may wait until it expires",
                self._name,
                type(error).__name__,
            )

    def _handle(self) -> wire.Value:
        return wire.struct({1: wire.int64(self._id or 0)})
