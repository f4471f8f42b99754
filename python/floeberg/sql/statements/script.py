"""Parses a whole script, and then runs its statements in order."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import duckdb
import pyarrow as pa

from floeberg.commit import PendingTransaction
from floeberg.engines.duckdb.database import borrowed
from floeberg.errors import FloebergError, InvalidArgumentError, QueryError
from floeberg.operations.merge.change import MergeResult
from floeberg.spec.properties import check_text
from floeberg.sql.statements import namespaces, row_changes, tables, views
from floeberg.sql.statements.alter import parse_alter_table, parse_comment
from floeberg.sql.statements.call import parse_call
from floeberg.sql.statements.clauses import property_key
from floeberg.sql.statements.cursor import Cursor, Sql
from floeberg.sql.statements.insert import QUERY_STARTS, parse_insert
from floeberg.sql.statements.session import Run, Session
from floeberg.sql.statements.tokens import Script, Token

_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
_READS = (*QUERY_STARTS, "SHOW", "DESCRIBE", "DESC", "SUMMARIZE", "EXPLAIN", "COPY")
_SPARK_LISTINGS = (
    *(f"SHOW {word}" for word in ("NAMESPACES", "VIEWS", "TBLPROPERTIES", "PARTITIONS")),
    *("SHOW TABLES IN", "SHOW TABLES FROM", "SHOW CREATE", "DESCRIBE TABLE EXTENDED"),
)
_WRITES: dict[str, Callable[[Cursor, Sql], Run]] = {
    "INSERT": parse_insert,
    "UPDATE": row_changes.parse_update,
    "DELETE": row_changes.parse_delete,
    "MERGE": row_changes.parse_merge,
}


def execute(text: str, parameters: object, session: Session) -> pa.Table:
    """Run a script, and return the result of its last statement."""
    if not isinstance(text, str):
        raise InvalidArgumentError(f"statements are SQL text, not a {type(text).__name__}")
    check_text(text, "the script")
    script = Script(text, parameters)
    statements = [*_statements(script)]
    if not statements:
        raise QueryError("the script is empty")
    _check_syntax(script)
    settings, result = session.settings, None
    try:
        for number, (_, run) in enumerate(statements, 1):
            if settings.idempotency_key and len(statements) > 1:
                key = f"{settings.idempotency_key}/{number}"
                session.settings = replace(settings, idempotency_key=key)
            result = run(session)
    except FloebergError as error:
        if isinstance(error, QueryError):
            # DuckDB quotes a line of the query that was made from the statement.
            error.args = (re.split(r"\s*\nLINE \d+:", str(error), maxsplit=1)[0],)
        if len(statements) > 1:
            offset = statements[number - 1][0].start
            error.args = (f"statement {number} ({script.place(offset)}): {error}",)
            error.position = offset + 1
        raise
    finally:
        if session.transaction:
            session.transaction.abort()
    if isinstance(result, MergeResult):
        return pa.Table.from_pylist([asdict(result)])
    return pa.table({}) if result is None else result


def _statements(script: Script) -> Iterator[tuple[Token, Run]]:
    end, first = script.end, 0
    for at, token in enumerate([*script.tokens, end]):
        if token.key == ";" or token is end:
            if at > first:
                cursor = Cursor(script, script.tokens[first:at], token)
                yield script.tokens[first], _statement(cursor)
                cursor.finish()
            first = at + 1
    if script.open_transaction:
        script.fail(script.open_transaction.start, "this transaction has no COMMIT or ROLLBACK")


def _check_syntax(script: Script) -> None:
    with borrowed() as database:
        database.is_reusable = True
        for text, start in script.queries:
            try:
                database.connection.extract_statements(text)
            except duckdb.Error as error:
                script.fail(start.start, str(error).partition("\n")[0])


def _statement(cursor: Cursor) -> Run:
    with_clause = Sql("", {})
    if cursor.at("WITH") and _writes_after_with(cursor.copy()):
        with_clause = cursor.until(*_AFTER_WITH).sql("{} SELECT 1")
    if word := cursor.take(*_WRITES):
        return _WRITES[word](cursor, with_clause)
    if cursor.at(*_READS):
        return _read(cursor)
    if cursor.at("BEGIN", "START TRANSACTION", "COMMIT", "END", "ROLLBACK", "ABORT"):
        return _transaction(cursor)
    if not cursor.at(*_OTHERS):
        cursor.refuse_next(cursor.take("CREATE OR REPLACE", "CREATE", "ALTER", "DROP"))
    return _OTHERS[cursor.take(*_OTHERS)](cursor)


def _writes_after_with(cursor: Cursor) -> bool:
    cursor.until(*_AFTER_WITH, "SELECT", "FROM")
    return bool(cursor.at(*_WRITES))


def _read(cursor: Cursor) -> Run:
    ahead = cursor.copy()
    if ahead.take("EXPLAIN"):
        ahead.take("ANALYZE")
        if ahead.peek().kind == "word" and not ahead.at(*_READS):
            ahead.refuse_next("EXPLAIN")
    elif form := ahead.at(*_SPARK_LISTINGS):
        ahead.refuse(form, "use SHOW TABLES, DESCRIBE, or the methods of the catalog and the table")
    elif ahead.take("COPY"):
        ahead.until("FROM", "TO")
        if ahead.at("FROM"):
            ahead.refuse("COPY ... FROM", "use INSERT INTO ... SELECT * FROM 'file'")
    query = cursor.until().sql("{}")
    return lambda session: session.collect(query, session.finder())


def _transaction(cursor: Cursor) -> Run:
    token, script = cursor.next(), cursor.script
    cursor.take("TRANSACTION", "WORK")
    begins = token.key in ("BEGIN", "START")
    if begins == bool(script.open_transaction):
        cursor.fail("a transaction is already open" if begins else "no transaction is open", token)
    script.open_transaction = token if begins else None

    def run(session: Session) -> None:
        if session.transaction is None:
            session.transaction = PendingTransaction(session.backend)
            return
        if token.key in ("COMMIT", "END"):
            session.transaction.commit()
        else:
            session.transaction.abort()
        session.transaction = None

    return run


def _set(cursor: Cursor) -> Run:
    start, key = cursor.peek(), property_key(cursor)
    if key.lower() != _OVERWRITE_MODE.lower():
        cursor.refuse(f"SET {key}", f"the only setting is {_OVERWRITE_MODE}", start)
    cursor.expect("=", "TO")
    start, mode = cursor.peek(), property_key(cursor).lower()
    if mode not in ("static", "dynamic"):
        cursor.fail("expected static or dynamic", start)

    def run(session: Session) -> None:
        session.overwrites_dynamically = mode == "dynamic"

    return run


_AFTER_WITH = (
    "INSERT INTO",
    "INSERT OVERWRITE",
    "INSERT OR",
    "UPDATE",
    "DELETE FROM",
    "MERGE INTO",
    "MERGE WITH",
)
_OTHERS: dict[str, Callable[[Cursor], Run]] = {
    "TRUNCATE": row_changes.parse_truncate,
    "CREATE TABLE": lambda cursor: tables.parse_create_table(cursor, True, False),
    "CREATE OR REPLACE TABLE": lambda cursor: tables.parse_create_table(cursor, True, True),
    "REPLACE TABLE": lambda cursor: tables.parse_create_table(cursor, False, True),
    "ALTER TABLE": parse_alter_table,
    "DROP TABLE": tables.parse_drop_table,
    "COMMENT ON": parse_comment,
    "CREATE VIEW": lambda cursor: views.parse_create_view(cursor, False),
    "CREATE OR REPLACE VIEW": lambda cursor: views.parse_create_view(cursor, True),
    "ALTER VIEW": views.parse_alter_view,
    "DROP VIEW": views.parse_drop_view,
    **{f"CREATE {word}": namespaces.parse_create_namespace for word in namespaces.NAMESPACE_WORDS},
    **{f"ALTER {word}": namespaces.parse_alter_namespace for word in namespaces.NAMESPACE_WORDS},
    **{f"DROP {word}": namespaces.parse_drop_namespace for word in namespaces.NAMESPACE_WORDS},
    "USE": namespaces.parse_use,
    "SET": _set,
    "CALL": parse_call,
}
