"""Uses SQLite so that no lock and no open transaction outlives the call that needed it.

Each call has a connection of its own, apart from those of `Peeker`, which only reads. So it sees
only what is committed.

The database keeps its rollback journal: a write-ahead log does not work on network file systems,
and would leave commits outside the database file, where a copy of the folder can miss them.
"""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from floeberg.catalog.per_process import PerProcess
from floeberg.catalog.waiting import LockWait

_Result = TypeVar("_Result")
_LOG = logging.getLogger(__name__)

BUSY_SECONDS = 60
_TURN_SECONDS = 0.05
"""How long one try waits for another process's lock. Meanwhile it blocks threads and forks."""

# SQLite remembers its locks in memory. A child that was forked while another thread held one would
# wait for that lock forever, so a fork waits until no call is under way.
_IN_USE = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_IN_USE.acquire, after_in_parent=_IN_USE.release, after_in_child=_IN_USE.release
    )

_OPEN: list[sqlite3.Connection | sqlite3.Cursor] = []
"""The connections and cursors that the current call has opened."""


class _Connection(sqlite3.Connection):
    """Records its cursors, since closing a connection frees its locks only if they are closed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _OPEN.append(self)

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        cursor = super().cursor(*args, **kwargs)
        _OPEN.append(cursor)
        return cursor

    def close(self) -> None:
        """Do nothing. `_close_all` closes it, even if Ctrl-C interrupts SQLAlchemy's clean-up."""


def connect_arguments(*, in_memory: bool) -> dict[str, Any]:
    """The arguments for `sqlite3.connect`. A database in memory must keep its one connection."""
    arguments = {"timeout": _TURN_SECONDS, "check_same_thread": False}
    return arguments if in_memory else {**arguments, "factory": _Connection}


def connect(path: str) -> sqlite3.Connection:
    """Open a connection for the current call of `run`, which closes it."""
    return _Connection(path, timeout=_TURN_SECONDS, check_same_thread=False)


def is_busy(error: Exception) -> bool:
    """Whether a statement did nothing because another connection holds a lock."""
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's errors.
    return isinstance(cause, sqlite3.OperationalError) and "is locked" in str(cause)


def explanation(error: Exception) -> str:
    """What to add to the message of an error that `run` raised."""
    return f": another program kept a transaction open for over {BUSY_SECONDS} s" * is_busy(error)


def run(work: Callable[[], _Result], database: str) -> _Result:
    """Call `work`, which connects to SQLite. Retry for a limited time while it is locked."""
    wait = LockWait(_LOG, f"the catalog database {database}", BUSY_SECONDS)
    while True:
        try:
            with _IN_USE:
                try:
                    return work()
                finally:
                    try:
                        _close_all()
                    finally:
                        # Ctrl-C may have come during the first call.
                        _close_all()
        except Exception as error:
            if not is_busy(error) or wait.is_over:
                raise
        wait.sleep(_TURN_SECONDS / 10)


class Peeker:
    """A connection that stays open for single queries, since opening one costs ten times as much.

    It never waits, and holds no lock between queries.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        # A parent's connection stays referenced, so that a forked child never closes it.
        self._connections: PerProcess[tuple[int, sqlite3.Connection]] = PerProcess()

    def rows(self, query: str, values: Mapping[str, Any]) -> list[Any]:
        """The result has no rows if the database is busy, or fails in any way."""
        if not _IN_USE.acquire(blocking=False):
            return []
        try:
            return self._connection().execute(query, values).fetchall()
        except (OSError, sqlite3.Error):
            return []
        finally:
            _IN_USE.release()

    def _connection(self) -> sqlite3.Connection:
        """It is opened again if the file has been replaced, as by restoring a backup."""
        inode, known = os.stat(self._path).st_ino, self._connections.get(os.getpid())
        if known is None or known[0] != inode:
            known = inode, sqlite3.connect(self._path, timeout=0, check_same_thread=False)
            self._connections[os.getpid()] = known
        return known[1]

    def close(self) -> None:
        with _IN_USE:
            if known := self._connections.pop(os.getpid(), None):
                known[1].close()


def _close_all() -> None:
    """Close what the current call has opened, which rolls back whatever was not committed."""
    while _OPEN:
        try:
            if isinstance(last := _OPEN[-1], sqlite3.Cursor):
                last.close()
            else:
                sqlite3.Connection.close(last)
        except sqlite3.Error as error:
            _LOG.warning("could not close an SQLite connection or cursor: %s", error)
        _OPEN.pop()
