"""Runs one query in a private DuckDB database, in which each table that it reads is a view."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice

import duckdb
import pyarrow as pa

from floeberg.engines.duckdb import exact as exact_types
from floeberg.engines.duckdb.binding import Binding
from floeberg.engines.duckdb.constants import Parameters
from floeberg.engines.duckdb.database import Settings, borrowed
from floeberg.engines.duckdb.dataset import (
    ALL_PUSHDOWN,
    IS_VERSION_1,
    ProviderDataset,
    PushdownError,
)
from floeberg.engines.duckdb.references import Reference
from floeberg.engines.duckdb.syntax import tokens
from floeberg.engines.duckdb.waiting import interruptibly
from floeberg.engines.sources import Finder
from floeberg.errors import InvalidArgumentError, QueryError
from floeberg.spec.properties import check_text

__all__ = ["Finder", "Parameters", "collect", "result_schema", "stream"]

_log = logging.getLogger(__name__)

_READING = {"SELECT", "EXPLAIN", "COPY", "SET", "VARIABLE_SET", "PRAGMA", "LOAD"}
_WRITING_WORDS = {"ALTER", "CREATE", "DELETE", "DROP", "INSERT", "MERGE", "TRUNCATE", "UPDATE"}
_SHOW_TABLES = re.compile(r"\s*SHOW\s+(ALL\s+)?TABLES[\s;]*", re.IGNORECASE)
_UNKNOWN_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')
_BATCH_ROWS = 122_880
_ATTEMPTS = ("", "join_filter_pushdown", ALL_PUSHDOWN)
"""The optimizers that each attempt disables. A `PushdownError` leads to the next attempt."""


def collect(
    query: str,
    parameters: Parameters,
    find: Finder,
    *,
    settings: Settings | None = None,
    exact: bool = False,
) -> pa.Table:
    """Run a query. The arguments are those of `stream`."""
    binding = _bound(query, parameters, find)
    for disabled in _ATTEMPTS[:-1]:
        with suppress(PushdownError), _running(binding, find, settings, exact, disabled) as reader:
            return reader.read_all()
    with _running(binding, find, settings, exact, _ATTEMPTS[-1]) as reader:
        return reader.read_all()


@contextmanager
def stream(
    query: str,
    parameters: Parameters,
    find: Finder,
    *,
    settings: Settings | None = None,
    exact: bool = False,
) -> Iterator[pa.RecordBatchReader]:
    """Stream the result, which must be read inside the block.

    `settings` are DuckDB's. With `exact`, the result has the types to write to a table: a uuid is
    not turned into text.

    The query can be retried with less pushdown only until it has returned its first rows.
    """
    binding = _bound(query, parameters, find)
    for disabled in _ATTEMPTS:
        with ExitStack() as stack:
            try:
                reader = stack.enter_context(_running(binding, find, settings, exact, disabled))
                first = [*islice(reader, 1)]
            except PushdownError:
                if disabled == _ATTEMPTS[-1]:
                    raise
                continue
            yield pa.RecordBatchReader.from_batches(reader.schema, chain(first, reader))
            return


def result_schema(query: str, find: Finder) -> pa.Schema:
    """The exact columns of a single `SELECT` without parameters, for which no row is read."""
    _check_is_text(query)
    words = tokens(query)
    if any(word.kind == "parameter" for word in words):
        raise QueryError("the query cannot take parameters here")
    binding = _bound(query, None, find)
    binding.uses_hints = False
    with borrowed() as database, _explained([]):
        statements = database.connection.extract_statements(binding.text)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise QueryError(
                "the query must be a single SELECT, whose columns are known in advance"
            )
        database.is_reusable = binding.is_plain
        database.configure(exact_types.SETTINGS)
        _ = [*binding.create(database)]
        relation = database.connection.sql(binding.text)
        schema = relation.limit(0).to_arrow_table().schema
        # `limit` numbers repeated names, which the caller must see.
        named = map(pa.Field.with_name, schema, relation.columns)
        return exact_types.exact_schema(pa.schema(named))


def evaluate(expression: str, parameters: Parameters, find: Finder) -> object:
    """The value of an SQL expression. A timestamp is given as text."""
    [[value]] = collect(f"SELECT ({expression})", parameters, find).columns
    return (value.cast(pa.string()) if pa.types.is_timestamp(value.type) else value).as_py()


def _check_is_text(query: str) -> None:
    if not isinstance(query, str):
        raise InvalidArgumentError(f"a query is SQL text, not a {type(query).__name__}")
    check_text(query, "the query")


def _bound(query: str, parameters: Parameters, find: Finder) -> Binding:
    _check_is_text(query)
    if listing := _SHOW_TABLES.fullmatch(query):
        query = "SELECT unnest(?::varchar[]) AS name ORDER BY name"
        parameters = [find.names(everywhere=bool(listing[1]))]
    # DuckDB cannot parse every statement that `execute` takes, so it could not name these.
    for word in tokens(query[:1000])[:1]:
        if word.key in (*_WRITING_WORDS, "CALL"):
            raise _refusal(word.key)
    binding = Binding(evaluate)
    binding.set_statement(query, parameters, find)
    return binding


@contextmanager
def _running(
    binding: Binding, find: Finder, settings: Settings | None, exact: bool, disabled: str
) -> Iterator[pa.RecordBatchReader]:
    query, parameters = binding.text, binding.parameters
    chosen = {**(settings or {}), **(exact_types.SETTINGS if exact else {})}
    if disabled:
        _log.debug("DuckDB could not push a filter down; planning again without %s", disabled)
        chosen["disabled_optimizers"] = f"{disabled},{chosen.get('disabled_optimizers', '')}"
    datasets: list[ProviderDataset] = []
    with borrowed() as database:
        connection = database.connection

        def start() -> pa.RecordBatchReader:
            return _started(connection, query, parameters)

        def stop() -> None:
            connection.interrupt()
            for dataset in datasets:
                dataset.stop()

        with _explained(datasets):
            _check_only_reads(connection, query)
            database.is_reusable = binding.is_plain
            database.configure(chosen)
            # Rows that will be written to a table are always read, and so verified, by floeberg.
            datasets += binding.create(database, may_hand_over=not exact and not settings)
            try:
                result = interruptibly(start, stop)
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                _explain_unknown_table(str(error), binding.mentions, find)
                raise
        schema = exact_types.exact_schema(result.schema) if exact else result.schema

        def find_error() -> None:
            """When one of DuckDB's threads fails, it interrupts the others, and a stream may then
            report only that. On a single thread, the query fails with its own error."""
            database.is_reusable = False
            result.close()
            connection.execute("SET threads = 1")
            for _ in _started(connection, connection.extract_statements(query)[-1], parameters):
                pass

        def batches() -> Iterator[pa.RecordBatch]:
            with _explained(datasets, OSError, pa.ArrowException):
                try:
                    while (batch := interruptibly(lambda: next(result, None), stop)) is not None:
                        yield exact_types.exact_batch(batch, schema) if exact else batch
                except OSError as error:
                    if str(error).startswith("INTERRUPT") and not any(d.failure for d in datasets):
                        interruptibly(find_error, stop)
                    raise

        yield pa.RecordBatchReader.from_batches(schema, batches())


def _started(
    connection: duckdb.DuckDBPyConnection, query: str | duckdb.Statement, parameters: Parameters
) -> pa.RecordBatchReader:
    """In DuckDB 1 only `execute` streams every statement. In DuckDB 2 it copies the rows."""
    if IS_VERSION_1:
        return connection.execute(query, parameters).to_arrow_reader(_BATCH_ROWS)
    return connection.sql(query, params=parameters).to_arrow_reader(_BATCH_ROWS)


@contextmanager
def _explained(datasets: list[ProviderDataset], *others: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...] = (duckdb.Error, *others)
    try:
        yield
    except kinds as error:
        for dataset in datasets:
            if dataset.failure is not None:
                raise dataset.failure from None
        # This happens for `IN` with a date outside Python's range.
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
        kind = statement.type.name
        # PIVOT becomes several statements, of which one has no text and creates a type.
        if kind == "MULTI":
            keys = (word.key for word in tokens(statement.query))
            kind = next((key for key in keys if key in _WRITING_WORDS), "SELECT")
        if kind not in _READING and (kind != "CREATE" or statement.query):
            raise _refusal(kind)


def _refusal(kind: str) -> QueryError:
    return QueryError(
        f"SQL here only reads, so {kind.replace('_', ' ')} is refused; "
        "to change tables, use catalog.execute() or floeberg sql --write"
    )
