"""Runs one query in a private DuckDB database, in which each table that it reads is a view."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from typing import Protocol, TypeAlias

import duckdb
import pyarrow as pa

from floeberg.engines.duckdb.database import Database, borrowed, quoted
from floeberg.engines.duckdb.dataset import ALL_PUSHDOWN, ProviderDataset, PushdownError
from floeberg.engines.duckdb.hints import hint
from floeberg.engines.duckdb.references import Reference, fold, references
from floeberg.engines.duckdb.waiting import interruptibly
from floeberg.engines.provider import TableProvider
from floeberg.errors import InvalidArgumentError, NoSuchTableError, QueryError
from floeberg.filters import any_of
from floeberg.spec.properties import check_text

_log = logging.getLogger(__name__)

Parameters: TypeAlias = Sequence[object] | Mapping[str, object] | None


class Finder(Protocol):
    def __call__(self, parts: tuple[str, ...], is_certain: bool) -> TableProvider | None:
        """Find a table by its name. The same table always gives the same provider.

        If there is none, return None, or raise `NoSuchTableError` if the name `is_certain` to be
        that of a table.
        """

    def names(self, everywhere: bool) -> list[str]:
        """The names of the tables in the query's namespace. Without a namespace, or if `everywhere`
        is true, the names of all tables."""


_READING = {"SELECT", "EXPLAIN", "COPY", "SET", "VARIABLE_SET", "PRAGMA", "LOAD"}
_OWN_SCHEMAS = {"information_schema", "pg_catalog", "system", "temp", "memory"}
_FILE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".gz", ".zst")
_SHOW_TABLES = re.compile(r"\s*SHOW\s+(ALL\s+)?TABLES[\s;]*", re.IGNORECASE)
_UNKNOWN_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')
_BATCH_ROWS = 122_880
_ATTEMPTS = ("", "join_filter_pushdown", ALL_PUSHDOWN)
"""The optimizers that each attempt disables. A `PushdownError` leads to the next attempt."""


def register(
    provider: TableProvider, name: str, connection: duckdb.DuckDBPyConnection | None
) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect() if connection is None else connection
    connection.register(name, ProviderDataset(provider))
    return connection


def collect(query: str, parameters: Parameters, find: Finder) -> pa.Table:
    for disabled in _ATTEMPTS[:-1]:
        with suppress(PushdownError), _running(query, parameters, find, disabled) as reader:
            return reader.read_all()
    with _running(query, parameters, find, _ATTEMPTS[-1]) as reader:
        return reader.read_all()


@contextmanager
def stream(query: str, parameters: Parameters, find: Finder) -> Iterator[pa.RecordBatchReader]:
    """Stream the result, which must be read inside the block.

    The query can be retried with less pushdown only until it has returned its first rows.
    """
    for disabled in _ATTEMPTS:
        with ExitStack() as stack:
            try:
                reader = stack.enter_context(_running(query, parameters, find, disabled))
                first = [*islice(reader, 1)]
            except PushdownError:
                if disabled == _ATTEMPTS[-1]:
                    raise
                continue
            yield pa.RecordBatchReader.from_batches(reader.schema, chain(first, reader))
            return


@contextmanager
def _running(
    query: str, parameters: Parameters, find: Finder, disabled: str
) -> Iterator[pa.RecordBatchReader]:
    if not isinstance(query, str):
        raise InvalidArgumentError(f"a query is SQL text, not a {type(query).__name__}")
    check_text(query, "the query")
    if listing := _SHOW_TABLES.fullmatch(query):
        query = "SELECT unnest(?::varchar[]) AS name ORDER BY name"
        parameters = [find.names(everywhere=bool(listing[1]))]
    datasets: list[ProviderDataset] = []
    with borrowed() as database:
        connection = database.connection

        def start() -> pa.RecordBatchReader:
            return connection.execute(query, parameters).to_arrow_reader(_BATCH_ROWS)

        def stop() -> None:
            connection.interrupt()
            for dataset in datasets:
                dataset.stop()

        with _explained(datasets):
            if disabled:
                _log.debug(
                    "DuckDB could not push a filter down; planning again without %s", disabled
                )
                connection.execute(f"SET disabled_optimizers = '{disabled}'")
            _check_only_reads(connection, query)
            mentions, is_plain = references(connection, query)
            database.is_reusable = is_plain and not disabled
            datasets += _make_views(database, mentions, find)
            try:
                result = interruptibly(start, stop)
            except duckdb.CatalogException as error:
                _explain_unknown_table(str(error), mentions, find)
                raise

        def find_error() -> None:
            """When one of DuckDB's threads fails, it interrupts the others, and a stream may then
            report only that. On a single thread, the query fails with its own error."""
            database.is_reusable = False
            connection.execute("SET threads = 1")
            last = connection.extract_statements(query)[-1]
            for _ in connection.execute(last, parameters).to_arrow_reader(_BATCH_ROWS):
                pass

        def batches() -> Iterator[pa.RecordBatch]:
            with _explained(datasets, OSError, pa.ArrowException):
                try:
                    while (batch := interruptibly(lambda: next(result, None), stop)) is not None:
                        yield batch
                except OSError as error:
                    if str(error).startswith("INTERRUPT") and not any(d.failure for d in datasets):
                        interruptibly(find_error, stop)
                    raise

        yield pa.RecordBatchReader.from_batches(result.schema, batches())


@contextmanager
def _explained(datasets: list[ProviderDataset], *others: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...] = (duckdb.Error, *others)
    try:
        yield
    except kinds as error:
        for dataset in datasets:
            if dataset.failure is not None:
                raise dataset.failure from None
        # This happens for `IN` with a date outside Python's range, and for a join on uuids.
        if "pyarrow/error.pxi" in str(error) or "for Arrow Filter Pushdown" in str(error):
            raise PushdownError(str(error).partition("\n")[0]) from None
        raise QueryError(str(error)) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _explain_unknown_table(message: str, mentions: list[Reference], find: Finder) -> None:
    """If DuckDB says that a table is missing, have the finder raise its more helpful error."""
    if unknown := _UNKNOWN_TABLE.search(message):
        for mention in mentions:
            if unknown[1] in (".".join(mention.name), mention.name[-1]):
                find(mention.name, True)


def _check_only_reads(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    """Refuse statements that write. They would change only the views, and not the tables."""
    statements = connection.extract_statements(query)
    if not statements:
        raise QueryError("the query is empty")
    for statement in statements:
        # PIVOT becomes statements without text, of which one creates a type.
        is_pivot = statement.type.name == "CREATE" and not statement.query
        if statement.type.name not in _READING and not is_pivot:
            raise QueryError(
                f"SQL here only reads, so {statement.type.name.replace('_', ' ')} is refused; "
                "tables are changed through their own methods and commands"
            )


def _make_views(
    database: Database, mentions: list[Reference], find: Finder
) -> Iterator[ProviderDataset]:
    by_name: dict[bytes, list[tuple[Reference, TableProvider]]] = defaultdict(list)
    for mention in mentions:
        try:
            provider = find(mention.name, mention.is_certain)
        except NoSuchTableError:
            if not _may_be_known_to_duckdb(mention.name):
                raise
            database.is_reusable = False  # DuckDB keeps what it has read of a file
            continue
        if provider is not None:
            by_name[fold(quoted(_view_name(mention.name)))].append((mention, provider))
    for uses in by_name.values():
        name, provider = _view_name(uses[0][0].name), uses[0][1]
        if other := next((other for _, other in uses if other is not provider), None):
            raise QueryError(f"SQL cannot tell {provider.name!r} from {other.name!r} in one query")
        hints = [hint(mention, provider.schema) for mention, _ in uses]
        dataset = ProviderDataset(provider, any_of(hints))
        yield dataset
        database.add_view(name, dataset)


def _view_name(name: tuple[str, ...]) -> tuple[str, ...]:
    """DuckDB finds a temporary view by its bare name, and in the schemas `temp` and `main`."""
    return name[1:] if len(name) == 2 and name[0].lower() in ("temp", "main") else name


def _may_be_known_to_duckdb(name: tuple[str, ...]) -> bool:
    """Whether DuckDB may know the name: as one of its own views, or as a file."""
    if len(name) > 1:
        return name[0].lower() in _OWN_SCHEMAS
    is_file = "/" in name[0] or name[0].lower().endswith(_FILE_ENDINGS)
    return is_file or name[0].lower().startswith(("duckdb_", "sqlite_", "pg_"))
