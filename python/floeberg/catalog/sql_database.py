"""The two tables of an SQL catalog, in the layout that Iceberg Java and PyIceberg share."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.schema import CreateTable

from floeberg.catalog import sqlite
from floeberg.errors import (
    CatalogError,
    CommitStateUnknownError,
    InvalidArgumentError,
    UnsupportedError,
)

_Result = TypeVar("_Result")
_LOG = logging.getLogger(__name__)

Values = dict[str, str | None]
"""The values of a statement's named parameters."""

NAME_LENGTH = 255
VALUE_LENGTH = 1000
# Without these, libpq waits for a vanished server as long as the operating system does: for hours.
_LIBPQ_LIMITS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_POSTGRES_DRIVERS = ("psycopg", "psycopg2")

_LAYOUT = sa.MetaData()
TABLES = sa.Table(
    "iceberg_tables",
    _LAYOUT,
    sa.Column("catalog_name", sa.String(NAME_LENGTH), primary_key=True),
    sa.Column("table_namespace", sa.String(NAME_LENGTH), primary_key=True),
    sa.Column("table_name", sa.String(NAME_LENGTH), primary_key=True),
    sa.Column("metadata_location", sa.String(VALUE_LENGTH)),
    sa.Column("previous_metadata_location", sa.String(VALUE_LENGTH)),
    sa.Column("iceberg_type", sa.String(5)),
)
NAMESPACES = sa.Table(
    "iceberg_namespace_properties",
    _LAYOUT,
    sa.Column("catalog_name", sa.String(NAME_LENGTH), primary_key=True),
    sa.Column("namespace", sa.String(NAME_LENGTH), primary_key=True),
    sa.Column("property_key", sa.String(NAME_LENGTH), primary_key=True),
    sa.Column("property_value", sa.String(VALUE_LENGTH)),
)


class DuplicateKeyError(CatalogError):
    """A row with the same primary key exists."""


class Database:
    """Runs statements. It connects on first use, and again in a forked child.

    Reading never creates the database or its tables; the first write does.
    """

    def __init__(self, url: str | sa.URL, create_tables: bool) -> None:
        if isinstance(url, str) and url.startswith("postgres://"):
            url = url.replace("postgres", "postgresql", 1)
        try:
            self._url = _with_installed_driver(sa.make_url(url))
        except (exc.ArgumentError, ValueError):
            raise InvalidArgumentError(
                "the uri of an SQL catalog looks like sqlite:///catalog.db or "
                "postgresql://user:password@host/database"
            ) from None
        if "@" in f"{self._url.host}":
            raise InvalidArgumentError("in the uri of an SQL catalog, spell a password's @ as %40")
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        self.file: str | None = None
        """The path of the database, if it is an SQLite file."""
        path = self._url.database or ""
        if self._is_sqlite and not sqlite.is_in_memory(self._url):
            if "uri" in self._url.query:
                self.file = os.path.abspath(unquote(urlsplit(path).path))
            else:
                self.file = os.path.abspath(path)
                self._url = self._url.set(database=self.file)
        self._create_tables = create_tables
        self._engines: dict[int, sa.Engine] = {}
        self._has_types: bool | None = None

    @property
    def has_types(self) -> bool:
        """Whether the layout has `iceberg_type`, the column that marks views."""
        self._find_tables()
        return self._has_types is not False

    def rows(self, query: sa.Select[Any], values: Values | None = None) -> Sequence[Any]:
        """Run a query. A database without the catalog's tables has no rows."""
        if not self._find_tables():
            return []
        return self._run("query", lambda connection: connection.execute(query, values).all())

    def write(self, *statements: sa.UpdateBase, values: Values | None = None) -> int:
        """Run statements in one transaction, and return how many rows the last one changed.

        Raises `CommitStateUnknownError` if it is the COMMIT itself that fails.
        """
        if not self._find_tables():
            self._make_tables()
        return self._run("write", partial(self._transact, statements, values))

    def close(self) -> None:
        engine = self._engines.get(os.getpid())
        if engine is not None and not isinstance(engine.pool, sa.StaticPool):
            engine.dispose()

    def _run(self, purpose: str, work: Callable[[sa.Connection], _Result]) -> _Result:
        """Call `work` with a connection. `purpose` names the request in the log."""

        def connected() -> _Result:
            with self._engine().connect() as connection:
                return work(connection)

        started = time.perf_counter()
        # The log gets neither the URL nor the driver's error, since both can hold the login.
        where = self.file or self._url.drivername
        try:
            with self._translated_errors():
                return sqlite.run(connected, where) if self._is_sqlite else connected()
        finally:
            milliseconds = (time.perf_counter() - started) * 1000
            _LOG.debug("SQL %s on %s took %.1f ms", purpose, where, milliseconds)

    def _transact(
        self, statements: Sequence[sa.Executable], values: Values | None, connection: sa.Connection
    ) -> int:
        counts = [connection.execute(statement, values).rowcount for statement in statements]
        try:
            connection.commit()
        except exc.DBAPIError as error:
            if sqlite.is_busy(error):
                raise
            # The transaction may still be open, and would show its changes to the next user.
            connection.invalidate()
            raise CommitStateUnknownError(self._describe(error)) from None
        return counts[-1]

    def _engine(self) -> sa.Engine:
        # A parent's engine stays referenced, so that a child never closes its connections.
        if os.getpid() not in self._engines:
            self._engines.setdefault(os.getpid(), self._new_engine())
        return self._engines[os.getpid()]

    def _new_engine(self) -> sa.Engine:
        options: dict[str, Any] = {"pool_pre_ping": True}
        if self._url.get_backend_name() == "postgresql" and "psycopg" in self._url.drivername:
            unset = _LIBPQ_LIMITS.keys() - self._url.query.keys()
            options["connect_args"] = {key: _LIBPQ_LIMITS[key] for key in unset}
        if self._is_sqlite:
            options = sqlite.engine_options(self._url)
        try:
            return sa.create_engine(self._url, hide_parameters=True, **options)
        except (ImportError, exc.NoSuchModuleError) as error:
            is_postgres = self._url.get_backend_name() == "postgresql"
            hint = "; in the source, run: pip install '.[postgres]'" if is_postgres else ""
            raise UnsupportedError(
                f"no driver for {self._url.drivername} is installed ({error}){hint}"
            ) from None

    def _find_tables(self) -> bool:
        """Whether the catalog's tables exist. Once they are found, the answer is kept."""
        if self._has_types is None and (self.file is None or os.path.exists(self.file)):
            self._has_types = self._run("layout check", _has_types)
        return self._has_types is not None

    def _make_tables(self) -> None:
        if not self._create_tables:
            raise CatalogError(f"{self} lacks the catalog's tables, and init_catalog_tables is off")
        try:
            if self.file:
                os.makedirs(os.path.dirname(self.file), exist_ok=True)
        except OSError as error:
            raise CatalogError(f"cannot create {self}: {error.strerror}") from None
        for table in (TABLES, NAMESPACES):
            try:
                create = CreateTable(table, if_not_exists=True)
                self._run("table creation", partial(self._transact, [create], None))
            except (CatalogError, CommitStateUnknownError) as error:
                # On PostgreSQL, IF NOT EXISTS can still lose a race.
                if not self._run("layout check", partial(_has_table, table)):
                    raise CatalogError(str(error)) from None
        self._find_tables()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.IntegrityError as error:
            raise DuplicateKeyError(self._describe(error)) from None
        except exc.SQLAlchemyError as error:
            raise CatalogError(self._describe(error)) from None

    def _describe(self, error: Exception) -> str:
        reason = str(getattr(error, "orig", None) or error).strip()
        for secret in filter(None, [self._url.password, self._url.query.get("password")]):
            reason = reason.replace(str(secret), "***")
        if isinstance(error, exc.DBAPIError) and sqlite.is_busy(error):
            reason += f": another program kept a transaction open for over {sqlite.BUSY_SECONDS} s"
        return f"{self}: {reason}"

    def __str__(self) -> str:
        return f"the catalog database {self.file or self._url.set(query={}).render_as_string()}"


def _has_table(table: sa.Table, connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(table.name)


def _has_types(connection: sa.Connection) -> bool | None:
    """Whether the layout has the column `iceberg_type`, or None if the tables are missing."""
    if not (_has_table(TABLES, connection) and _has_table(NAMESPACES, connection)):
        return None
    columns = sa.inspect(connection).get_columns(TABLES.name)
    return "iceberg_type" in {column["name"].lower() for column in columns}


def _with_installed_driver(url: sa.URL) -> sa.URL:
    """Use whichever PostgreSQL driver is installed, if the URL names none or a missing one.

    PyIceberg's manual names psycopg2, and SQLAlchemy's default differs between its versions.
    """
    backend, _, named = url.drivername.partition("+")
    if backend != "postgresql" or named not in ("", *_POSTGRES_DRIVERS):
        return url
    driver = next((d for d in (named, *_POSTGRES_DRIVERS) if d and find_spec(d)), None)
    return url.set(drivername=f"{backend}+{driver}") if driver else url
