"""Chooses among the texts of a stored view, and translates another engine's for DuckDB."""

from collections.abc import Mapping

import sqlglot
from sqlglot.errors import ErrorLevel, SqlglotError

from floeberg.engines.duckdb.syntax import tokens
from floeberg.errors import QueryError

_PREFERRED = ("spark", "trino")


def duckdb_text(view: str, queries: Mapping[str, str]) -> str:
    """The view's query, without a final semicolon. `queries` has its texts by their dialects."""
    failures = []
    for dialect in sorted(queries, key=lambda name: (name != "duckdb", name not in _PREFERRED)):
        try:
            return _one_statement(_translated(queries[dialect], dialect))
        except (SqlglotError, ValueError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            failures.append(f"its {dialect} SQL cannot be translated for DuckDB ({reason})")
    raise QueryError(f"view {view!r} cannot be read: {'; '.join(failures) or 'it has no SQL'}")


def _translated(text: str, dialect: str) -> str:
    if dialect == "duckdb":
        return text
    statements = sqlglot.transpile(
        text, dialect, "duckdb", unsupported_level=ErrorLevel.RAISE, identify=True, comments=False
    )
    return ";".join(statements)


def _one_statement(text: str) -> str:
    """The text is put between brackets, so it must not be able to close them."""
    words, depth = tokens(text), 0
    while words and words[-1].text == ";":
        words.pop()
    for word in words:
        depth += (word.text == "(") - (word.text == ")")
        if depth < 0 or word.text == ";":
            break
    else:
        if words:
            return text[: words[-1].end]
    raise ValueError("it is not a single query")
