"""The database of an SQL catalog in an SQLite file, through Python's own driver.

SQLAlchemy is not used, because importing it takes longer than opening a table and planning a scan.
"""

import os
import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from floeberg.catalog import sqlite
from floeberg.catalog.sql_database import (
    KEYS,
    NAME_LENGTH,
    OTHER_COLUMNS,
    Database,
    DuplicateKeyError,
    Statement,
    Values,
    check_all_matched,
)
from floeberg.errors import CatalogError, CommitStateUnknownError

_Result = TypeVar("_Result")


class SqliteFile(Database):
    def __init__(self, path: str, create_tables: bool) -> None:
        self._path = os.path.abspath(path)
        super().__init__(self._path, self._path, create_tables)
        self._peeker = sqlite.Peeker(self._path)

    def peek(self, query: str, values: Values) -> Sequence[Any]:
        return self._peeker.rows(query, values)

    def close(self) -> None:
        self._peeker.close()

    def _query(self, query: str, values: Values) -> Sequence[Any]:
        return self._run(lambda connection: connection.cursor().execute(query, values).fetchall())

    def _transact(self, statements: Sequence[Statement], all_must_match: bool) -> int:
        def transact(connection: sqlite3.Connection) -> int:
            counts = [connection.cursor().execute(*statement).rowcount for statement in statements]
            if all_must_match:
                check_all_matched(counts)
            try:
                connection.commit()
            except sqlite3.Error as error:
                if sqlite.is_busy(error):
                    raise
                raise CommitStateUnknownError(self._describe(error)) from None
            return counts[-1]

        return self._run(transact)

    def _columns(self, table: str) -> list[str]:
        return [row[1] for row in self._query(f"PRAGMA table_info({table})", {})]

    def _create(self, table: str) -> None:
        parts = [f"{name} VARCHAR({NAME_LENGTH}) NOT NULL" for name in KEYS[table]]
        parts += [f"{name} VARCHAR({length})" for name, length in OTHER_COLUMNS[table].items()]
        parts.append(f"PRIMARY KEY ({', '.join(KEYS[table])})")
        self._transact([(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(parts)})", {})], False)

    def _run(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        try:
            return sqlite.run(lambda: work(sqlite.connect(self._path)), self._path)
        except sqlite3.IntegrityError as error:
            raise DuplicateKeyError(self._describe(error)) from None
        except sqlite3.Error as error:
            raise CatalogError(self._describe(error)) from None

    def _describe(self, error: sqlite3.Error) -> str:
        return f"{self}: {error}{sqlite.explanation(error)}"

    def __str__(self) -> str:
        return f"the catalog database {self._path}"
