"""Small tools for the text of statements in DuckDB's dialect."""

from collections.abc import Iterable

import sqlglot


def fold(name: str) -> bytes:
    """Normalise a name as DuckDB does, which ignores the case of ASCII letters only."""
    return name.encode().lower()


def patched(text: str, patches: Iterable[tuple[int, int, str]]) -> str:
    """Replace spans of the text, each given by its start, its end and its new text."""
    pieces, done = [], 0
    for start, end, new in sorted(patches):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def numbered(statement: str) -> str:
    """Write each `?` as `$1`, `$2` and so on, since a syntax tree does not keep their order.

    Raises sqlglot's `TokenError` for an unclosed quote or comment.
    """
    marks = [
        token.start
        for token in sqlglot.tokenize(statement, "duckdb")
        if statement[token.start : token.end + 1] in ("?", "?::")
    ]
    return patched(statement, [(at, at + 1, f" ${n} ") for n, at in enumerate(marks, 1)])
