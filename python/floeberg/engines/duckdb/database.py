"""Lends each query an empty DuckDB database.

Opening a database takes longer than most queries do. So one that its query has left unchanged is
kept for the next query.
"""

import logging
import os
import secrets
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeAlias

import duckdb

from floeberg.engines.duckdb.syntax import Name, fold, quoted
from floeberg.errors import StorageError

_log = logging.getLogger(__name__)

Settings: TypeAlias = Mapping[str, str | int | bool]

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
}
_BRIEF_SECONDS = 2
"""A database is not kept after a longer query, which gains little and may leave much memory."""
_idle: deque[tuple[duckdb.DuckDBPyConnection, str]] = deque(maxlen=1)
"""A database, and the folder that it spills into. The folder exists only during a query."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_idle.clear)  # a child would inherit it without its threads


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self.is_reusable = True
        """Whether the query changes nothing in the database, except through these methods."""
        self._attached: set[bytes] = set()
        self._sources = 0
        self._undoing: dict[str, None] = {}

    def configure(self, settings: Settings) -> None:
        for name, value in settings.items():
            self.connection.execute(f"SET {quoted((name,))} = ?", [value])
            self._undoing[f"RESET {quoted((name,))}"] = None

    def add_rows(self, name: Name, rows: duckdb.DuckDBPyRelation) -> None:
        if len(name) == 1:
            self.connection.register(name[0], rows)
            return
        self._sources += 1
        self.connection.register(source := f"floeberg source {self._sources}", rows)
        self.add_view(name, f'FROM "{source}"')

    def attach(self, catalog: str) -> None:
        if fold(catalog) not in self._attached:
            self._attached.add(fold(catalog))
            self.connection.execute(f"ATTACH ':memory:' AS {quoted((catalog,))}")
            self._undoing[f"DETACH {quoted((catalog,))}"] = None

    def add_view(self, name: Name, query: str) -> None:
        statements = []
        if len(name) == 2 and fold(name[0]) in self._attached:
            name = (name[0], "main", name[1])
        elif len(name) == 2:
            name = ("memory", *name)
            self._undoing[f"DROP SCHEMA IF EXISTS {quoted(name[:2])} CASCADE"] = None
        if len(name) == 3:
            statements.append(f"CREATE SCHEMA IF NOT EXISTS {quoted(name[:2])}")
        kind = "TEMPORARY VIEW" if len(name) == 1 else "VIEW"
        self.connection.execute(
            "; ".join([*statements, f"CREATE {kind} {quoted(name)} AS {query}"])
        )

    def restore(self) -> bool:
        """Drop the views, and return whether the database is empty again.

        Temporary views need no dropping, since they end with the connection.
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
    (owner, folder), is_kept = _take(), False
    try:
        with owner.cursor() as connection:
            start = time.monotonic()
            connection.execute("SET enable_progress_bar = false")
            database = Database(connection)
            yield database
            is_kept = time.monotonic() - start < _BRIEF_SECONDS and database.restore()
    finally:
        if not is_kept:
            owner.close()
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        if is_kept:
            _idle.append((owner, folder))


def _take() -> tuple[duckdb.DuckDBPyConnection, str]:
    with suppress(IndexError, OSError):
        owner, folder = _idle.pop()
        os.mkdir(folder, 0o700)
        return owner, folder
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:  # DuckDB would abort the process.
        raise StorageError(f"cannot start DuckDB: {error.strerror}") from error
    try:
        folder = os.path.join(tempfile.gettempdir(), f"floeberg-{secrets.token_hex(8)}")
        os.mkdir(folder, 0o700)
    except OSError:
        folder = ""  # without a place to write, DuckDB does not spill
    owner = duckdb.connect(config=_SETTINGS | {"temp_directory": folder})
    return owner.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true"
    ), folder
