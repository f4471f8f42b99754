"""Uses SQLite so that no lock and no open transaction outlives the call that needed it.

Each call has a connection of its own, and so sees only what is committed. The database keeps its
rollback journal: a write-ahead log does not work on network file systems, and would leave commits
outside the database file, where a copy of the folder can miss them.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import exc

_Result = TypeVar("_Result")

BUSY_SECONDS = 60
_TURN_SECONDS = 0.05
"""How long one try waits for another process, while other threads and forks wait for it."""

# SQLite remembers its locks in memory. A child that was forked while another thread held one would
# wait for that lock forever, so a fork waits until no call is under way.
_IN_USE = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_IN_USE.acquire, after_in_parent=_IN_USE.release, after_in_child=_IN_USE.release
    )

_OPEN: list[sqlite3.Connection | sqlite3.Cursor] = []
"""All that the current call has opened."""


class _Connection(sqlite3.Connection):
    """Closing a connection frees its locks only if its cursors are closed too."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _OPEN.append(self)

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        cursor = super().cursor(*args, **kwargs)
        _OPEN.append(cursor)
        return cursor

    def close(self) -> None:
        """Left to `_close_all`, which also runs when an interrupt cuts SQLAlchemy short."""


def is_in_memory(url: sa.URL) -> bool:
    path = (url.database or "").removeprefix("file:")
    return path in ("", ":memory:") or url.query.get("mode") == "memory"


def engine_options(url: sa.URL) -> dict[str, Any]:
    arguments: dict[str, Any] = {"timeout": _TURN_SECONDS, "check_same_thread": False}
    if is_in_memory(url):
        return {"connect_args": arguments, "poolclass": sa.StaticPool}
    arguments["factory"] = _Connection
    return {"connect_args": arguments, "poolclass": sa.NullPool, "pool_reset_on_return": None}


def is_busy(error: exc.DBAPIError) -> bool:
    """Whether a statement did nothing because another connection holds a lock."""
    return isinstance(error.orig, sqlite3.OperationalError) and "is locked" in str(error.orig)


def run(work: Callable[[], _Result]) -> _Result:
    """Do `work`, which connects to SQLite, and do it again for as long as the database is busy."""
    deadline = time.monotonic() + BUSY_SECONDS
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
        except exc.DBAPIError as error:
            if not is_busy(error) or time.monotonic() >= deadline:
                raise
        time.sleep(_TURN_SECONDS / 10)


def _close_all() -> None:
    """This rolls back whatever was not committed."""
    while _OPEN:
        with suppress(sqlite3.Error):
            if isinstance(last := _OPEN[-1], sqlite3.Cursor):
                last.close()
            else:
                sqlite3.Connection.close(last)
        _OPEN.pop()
