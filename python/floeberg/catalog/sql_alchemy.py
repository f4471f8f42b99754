"""The database of an SQL catalog at any URL that SQLAlchemy knows."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.schema import CreateTable

from floeberg.catalog import sqlite
from floeberg.catalog.per_process import PerProcess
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
from floeberg.errors import (
    CatalogError,
    CommitStateUnknownError,
    InvalidArgumentError,
    UnsupportedError,
)

_Result = TypeVar("_Result")

# Without these, libpq waits for a vanished server as long as the operating system does: for hours.
_LIBPQ_LIMITS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_POSTGRES_DRIVERS = ("psycopg", "psycopg2")


class AlchemyDatabase(Database):
    def __init__(self, url: str, create_tables: bool) -> None:
        if url.startswith("postgres://"):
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
        file, path = None, self._url.database or ""
        if self._is_sqlite and not _is_in_memory(self._url):
            if "uri" in self._url.query:
                file = os.path.abspath(unquote(urlsplit(path).path))
            else:
                file = os.path.abspath(path)
                self._url = self._url.set(database=file)
        super().__init__(file, file or self._url.drivername, create_tables)
        self._engines: PerProcess[sa.Engine] = PerProcess()

    def url(self) -> str:
        self._check_can_be_shared()
        return self._url.render_as_string(hide_password=False)

    def __getstate__(self) -> dict[str, object]:
        self._check_can_be_shared()
        return vars(self)

    def _check_can_be_shared(self) -> None:
        if self._is_sqlite and self.file is None:
            raise UnsupportedError(
                "an in-memory catalog cannot be opened a second time, so neither it nor its tables "
                "can be pickled or given to PyIceberg; keep the catalog in a file"
            )

    def close(self) -> None:
        engine = self._engines.get(os.getpid())
        if engine is not None and not isinstance(engine.pool, sa.StaticPool):
            engine.dispose()

    def _query(self, query: str, values: Values) -> Sequence[Any]:
        return self._run(lambda connection: connection.execute(sa.text(query), values).all())

    def _transact(self, statements: Sequence[Statement], all_must_match: bool) -> int:
        texts = [(sa.text(statement), values) for statement, values in statements]
        return self._run(partial(self._commit, texts, all_must_match))

    def _columns(self, table: str) -> list[str]:
        def columns(connection: sa.Connection) -> list[str]:
            inspector = sa.inspect(connection)
            found = inspector.get_columns(table) if inspector.has_table(table) else []
            return [column["name"] for column in found]

        return self._run(columns)

    def _create(self, table: str) -> None:
        keys = [sa.Column(name, sa.String(NAME_LENGTH), primary_key=True) for name in KEYS[table]]
        others = [sa.Column(name, sa.String(size)) for name, size in OTHER_COLUMNS[table].items()]
        create = CreateTable(sa.Table(table, sa.MetaData(), *keys, *others), if_not_exists=True)
        self._run(partial(self._commit, [(create, {})], False))

    def _run(self, work: Callable[[sa.Connection], _Result]) -> _Result:
        """Call `work` with a connection."""

        def connected() -> _Result:
            with self._engine().connect() as connection:
                return work(connection)

        try:
            return sqlite.run(connected, self._log_name) if self._is_sqlite else connected()
        except exc.IntegrityError as error:
            raise DuplicateKeyError(self._describe(error)) from None
        except exc.SQLAlchemyError as error:
            raise CatalogError(self._describe(error)) from None

    def _commit(
        self,
        statements: Sequence[tuple[sa.Executable, Values]],
        all_must_match: bool,
        connection: sa.Connection,
    ) -> int:
        counts = [connection.execute(*statement).rowcount for statement in statements]
        if all_must_match:
            check_all_matched(counts)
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
            options = _sqlite_options(self._url)
        try:
            return sa.create_engine(self._url, hide_parameters=True, **options)
        except (ImportError, exc.NoSuchModuleError) as error:
            is_postgres = self._url.get_backend_name() == "postgresql"
            hint = "; in the source, run: pip install '.[postgres]'" if is_postgres else ""
            raise UnsupportedError(
                f"no driver for {self._url.drivername} is installed ({error}){hint}"
            ) from None

    def _describe(self, error: Exception) -> str:
        reason = str(getattr(error, "orig", None) or error).strip()
        for secret in filter(None, [self._url.password, self._url.query.get("password")]):
            reason = reason.replace(str(secret), "***")
        return f"{self}: {reason}{sqlite.explanation(error)}"

    def __str__(self) -> str:
        return f"the catalog database {self.file or self._url.set(query={}).render_as_string()}"


def _is_in_memory(url: sa.URL) -> bool:
    path = (url.database or "").removeprefix("file:")
    return path in ("", ":memory:") or url.query.get("mode") == "memory"


def _sqlite_options(url: sa.URL) -> dict[str, Any]:
    if _is_in_memory(url):
        return {
            "connect_args": sqlite.connect_arguments(in_memory=True),
            "poolclass": sa.StaticPool,
        }
    arguments = sqlite.connect_arguments(in_memory=False)
    return {"connect_args": arguments, "poolclass": sa.NullPool, "pool_reset_on_return": None}


def _with_installed_driver(url: sa.URL) -> sa.URL:
    """Use whichever PostgreSQL driver is installed, if the URL names none or a missing one.

    PyIceberg's manual names psycopg2, and SQLAlchemy's default differs between its versions.
    """
    backend, _, named = url.drivername.partition("+")
    if backend != "postgresql" or named not in ("", *_POSTGRES_DRIVERS):
        return url
    driver = next((d for d in (named, *_POSTGRES_DRIVERS) if d and find_spec(d)), None)
    return url.set(drivername=f"{backend}+{driver}") if driver else url
