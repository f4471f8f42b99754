"""Lends each query an empty DuckDB database.

Opening a database takes longer than most queries do. So one that its query has left unchanged is
kept for the next query.
"""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

_log = logging.getLogger(__name__)

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}
_BRIEF_SECONDS = 0.5
"""A database is not kept after a longer query, which gains little and may leave much memory."""
_idle: deque[duckdb.DuckDBPyConnection] = deque(maxlen=1)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_idle.clear)  # a child would inherit it without its threads


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self.is_reusable = False
        """Whether the query changes nothing in the database, apart from calls to `add_view`."""
        self._views = 0
        self._undoing: list[str] = []

    def add_view(self, name: tuple[str, ...], rows: object) -> None:
        if len(name) == 1:
            self.connection.register(name[0], rows)
            return
        if len(name) == 3:
            self.is_reusable = False
            self.connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {quoted(name[:1])}")
        view = name if len(name) == 3 else ("memory", *name)
        self._views += 1
        self.connection.register(registered := f"floeberg source {self._views}", rows)
        self.connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {quoted(view[:-1])}; "
            f'CREATE VIEW {quoted(view)} AS FROM "{registered}"'
        )
        self._undoing.append(f"DROP SCHEMA IF EXISTS {quoted(view[:-1])} CASCADE")

    def restore(self) -> bool:
        """Drop the views, and return whether the database is empty again.

        Registered objects need no dropping, since they end with the connection.
        """
        if not self.is_reusable:
            return False
        try:
            for statement in self._undoing:
                self.connection.execute(statement)
        except duckdb.Error as error:
            _log.warning("could not drop the views of a DuckDB query: %s", type(error).__name__)
            return False
        return True


@contextmanager
def borrowed() -> Iterator[Database]:
    owner, is_kept = _take(), False
    try:
        with owner.cursor() as connection:
            start = time.monotonic()
            connection.execute("SET enable_progress_bar = false")
            database = Database(connection)
            yield database
            is_kept = time.monotonic() - start < _BRIEF_SECONDS and database.restore()
    finally:
        if is_kept:
            _idle.append(owner)
        else:
            owner.close()


def _take() -> duckdb.DuckDBPyConnection:
    with suppress(IndexError):
        return _idle.pop()
    return duckdb.connect(config=_SETTINGS).execute("SET GLOBAL TimeZone = 'UTC'")


def quoted(name: tuple[str, ...]) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in name)
