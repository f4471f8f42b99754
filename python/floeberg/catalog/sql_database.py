"""The two tables of an SQL catalog, in the layout that Iceberg Java and PyIceberg share.

`Database` is what the back end needs of the database that holds them. `sqlite_file` implements it
with Python's own driver, and `sql_alchemy` for every other URL.
"""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from floeberg.errors import CatalogError, CommitStateUnknownError

_LOG = logging.getLogger(__name__)

Values = Mapping[str, str | None]
"""The values of a statement's parameters, which its text writes as `:name`."""
Statement = tuple[str, Values]

NAME_LENGTH = 255
VALUE_LENGTH = 1000
TABLES = "iceberg_tables"
NAMESPACES = "iceberg_namespace_properties"
REQUESTS = "floeberg_requests"
"""A third table, which only a server creates. It holds the idempotency keys of recent requests."""
KEYS = {
    REQUESTS: ("request_key",),
    TABLES: ("catalog_name", "table_namespace", "table_name"),
    NAMESPACES: ("catalog_name", "namespace", "property_key"),
}
"""The columns of each table's primary key. They hold text of up to `NAME_LENGTH` characters."""
OTHER_COLUMNS = {
    TABLES: {
        "metadata_location": VALUE_LENGTH,
        "previous_metadata_location": VALUE_LENGTH,
        "iceberg_type": 5,
    },
    NAMESPACES: {"property_value": VALUE_LENGTH},
    REQUESTS: {"outcome": VALUE_LENGTH, "created": 20},
}
"""The other columns of each table, and the length of the text that they hold."""

_ALSO_WRITTEN: ContextVar[Statement | None] = ContextVar("also_written", default=None)


class DuplicateKeyError(CatalogError):
    """A row with the same primary key exists."""


class NoMatchError(Exception):
    """A statement matched no row, so its transaction was rolled back."""

    def __init__(self, statement: int) -> None:
        super().__init__(statement)
        self.statement = statement
        """The statement's position in the transaction."""


def check_all_matched(counts: Sequence[int]) -> None:
    """`counts` says how many rows each statement of a transaction changed."""
    if 0 in counts:
        raise NoMatchError(counts.index(0))


class Database(ABC):
    """Runs statements. It connects on first use, and again in a forked child.

    Reading never creates the database or its tables; the first write does.

    Attributes:
        file: The path of the database, if it is an SQLite file.
    """

    def __init__(self, file: str | None, log_name: str, create_tables: bool) -> None:
        """`log_name` must not be the URL, which can hold the login."""
        self.file = file
        self._log_name = log_name
        self._create_tables = create_tables
        self._has_types: bool | None = None

    @property
    def has_types(self) -> bool:
        """Whether the layout has `iceberg_type`, the column that marks views."""
        self._find_tables()
        return self._has_types is not False

    def add_types(self) -> None:
        """Add the column `iceberg_type`, unless another client has just done so."""
        try:
            with self.also_writing(None):
                self.write((f"ALTER TABLE {TABLES} ADD COLUMN iceberg_type VARCHAR(5)", {}))
        except (CatalogError, CommitStateUnknownError):
            if "iceberg_type" not in map(str.lower, self._columns(TABLES)):
                raise
        self._has_types = True

    def rows(self, query: str, values: Values) -> Sequence[Any]:
        """Run a query. A database without the catalog's tables has no rows."""
        if not self._find_tables():
            return []
        with self._logged("query"):
            return self._query(query, values)

    def peek(self, query: str, values: Values) -> Sequence[Any]:
        """Like `rows`, but return none if getting them would mean waiting."""
        return []

    def write(self, *statements: Statement, all_must_match: bool = False) -> int:
        """Run statements in one transaction, and return how many rows the last one changed.

        Raises `CommitStateUnknownError` if it is the COMMIT itself that fails. With
        `all_must_match`, raises `NoMatchError` instead of committing if a statement changed no row.
        """
        if not self._find_tables():
            self._make_tables()
        with self._logged("write"):
            if (extra := _ALSO_WRITTEN.get()) is None:
                return self._transact(statements, all_must_match)
            try:
                return self._transact([*statements, extra], all_must_match or len(statements) == 1)
            except NoMatchError:
                if all_must_match:
                    raise
                return 0

    @contextmanager
    def also_writing(self, statement: Statement | None) -> Iterator[None]:
        """Add a statement to each of this thread's writes, unless that changes no row."""
        before = _ALSO_WRITTEN.set(statement)
        try:
            yield
        finally:
            _ALSO_WRITTEN.reset(before)

    def add_table(self, table: str) -> None:
        """Create the catalog's tables and one more, where they are missing."""
        if not (self._find_tables() and self._columns(table)):
            self._make_tables(table)

    def url(self) -> str:
        """The database's SQLAlchemy URL, with its password."""
        return f"sqlite:///{self.file}"

    def close(self) -> None:  # noqa: B027
        """Close the connections. They open again when needed."""

    @abstractmethod
    def _query(self, query: str, values: Values) -> Sequence[Any]: ...

    @abstractmethod
    def _transact(self, statements: Sequence[Statement], all_must_match: bool) -> int: ...

    @abstractmethod
    def _columns(self, table: str) -> list[str]:
        """The names of a table's columns. A table that does not exist has none."""

    @abstractmethod
    def _create(self, table: str) -> None:
        """Create one of the catalog's tables, unless it exists."""

    def _find_tables(self) -> bool:
        """Whether the catalog's tables exist. Once they are found, the answer is kept."""
        if self._has_types is None and (self.file is None or os.path.exists(self.file)):
            with self._logged("layout check"):
                if (columns := self._columns(TABLES)) and self._columns(NAMESPACES):
                    self._has_types = "iceberg_type" in map(str.lower, columns)
        return self._has_types is not None

    def _make_tables(self, *others: str) -> None:
        if not self._create_tables:
            raise CatalogError(f"{self} lacks the catalog's tables, and init_catalog_tables is off")
        try:
            if self.file:
                os.makedirs(os.path.dirname(self.file), exist_ok=True)
        except OSError as error:
            raise CatalogError(f"cannot create {self}: {error.strerror}") from None
        for table in (TABLES, NAMESPACES, *others):
            try:
                with self._logged("table creation"):
                    self._create(table)
            except (CatalogError, CommitStateUnknownError) as error:
                # On PostgreSQL, IF NOT EXISTS can still lose a race.
                with self._logged("layout check"):
                    if not self._columns(table):
                        raise CatalogError(str(error)) from None
        self._find_tables()

    @contextmanager
    def _logged(self, purpose: str) -> Iterator[None]:
        """Log a request, but not the driver's error, which can hold the login."""
        started = time.perf_counter()
        try:
            yield
        finally:
            milliseconds = (time.perf_counter() - started) * 1000
            _LOG.debug("SQL %s on %s took %.1f ms", purpose, self._log_name, milliseconds)
