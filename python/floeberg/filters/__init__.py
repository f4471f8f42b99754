"""Filters built from Python objects. Each stands for a piece of filter text.

Text is the one form that reaches the core, so both ways of writing a filter mean the same.
"""

from __future__ import annotations

import datetime as dt
import math
import numbers
import re
import uuid
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NoReturn, TypeAlias

from floeberg.errors import FilterError

_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_BRACKETS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[()'"`]""")
_RESERVED = {"and", "between", "false", "in", "is", "like", "not", "null", "or", "true"}


class Expression:
    """A filter. Combine filters with `&`, `|` and `~`; `str()` gives its text."""

    __slots__ = ("_joiner", "_text")

    def __init__(self, text: str, _joiner: str | None = "") -> None:
        self._text = text
        # The word that joins its top-level parts; None for a single term, "" if unknown.
        self._joiner = _joiner

    def _within(self, joiner: str) -> str:
        if self._joiner == "":
            _check_closed(self._text)
        return self._text if self._joiner in (None, joiner) else f"({self._text})"

    def _join(self, joiner: str, other: RowFilter) -> Expression:
        other = other if isinstance(other, Expression) else Expression(filter_text(other))
        return Expression(f"{self._within(joiner)} {joiner} {other._within(joiner)}", joiner)

    def __and__(self, other: RowFilter) -> Expression:
        return self._join("AND", other)

    def __or__(self, other: RowFilter) -> Expression:
        return self._join("OR", other)

    def __invert__(self) -> Expression:
        return Expression(f"NOT {self._within('NOT')}", None)

    def __bool__(self) -> NoReturn:
        raise FilterError(
            "a filter has no truth value: combine filters with &, | and ~ instead of and, or and "
            "not, put each comparison in parentheses, and use between() for a range"
        )

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Expression({self._text!r})"


class Column(Expression):
    """A column to compare. On its own it is the filter that a boolean column is true."""

    __slots__ = ()

    def _term(self, rest: str) -> Expression:
        return Expression(f"{self._text} {rest}", None)

    def _compare(self, sign: str, value: object) -> Expression:
        literal = _literal(value)
        if literal == "NULL":
            raise FilterError(f"{self} {sign} None is never true; use is_null() or is_not_null()")
        return self._term(f"{sign} {literal}")

    def __eq__(self, value: object) -> Expression:  # type: ignore[override]
        return self._compare("=", value)

    def __ne__(self, value: object) -> Expression:  # type: ignore[override]
        return self._compare("!=", value)

    def __lt__(self, value: object) -> Expression:
        return self._compare("<", value)

    def __le__(self, value: object) -> Expression:
        return self._compare("<=", value)

    def __gt__(self, value: object) -> Expression:
        return self._compare(">", value)

    def __ge__(self, value: object) -> Expression:
        return self._compare(">=", value)

    def between(self, low: object, high: object) -> Expression:
        """From `low` to `high`, both included."""
        return (self >= low) & (self <= high)

    def isin(self, values: Iterable[object]) -> Expression:
        """Equal to one of the values."""
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise FilterError(
                f"isin() takes a collection of values, not one {type(values).__name__}"
            )
        return self._term(f"IN ({', '.join(map(_literal, values))})")

    def is_null(self) -> Expression:
        """Null."""
        return self._term("IS NULL")

    def is_not_null(self) -> Expression:
        """Not null."""
        return self._term("IS NOT NULL")

    def is_nan(self) -> Expression:
        """NaN."""
        return self._term("IS NAN")

    def is_not_nan(self) -> Expression:
        """A number: neither NaN nor null."""
        return self._term("IS NOT NAN")

    def like(self, pattern: str) -> Expression:
        """Matching an SQL pattern: `%` is any text, `_` any one character."""
        return self._term(f"LIKE {_literal(pattern)}")

    def starts_with(self, prefix: str) -> Expression:
        """Starting with this text, in which no character is special."""
        escaped = re.sub(r"[%_\\]", r"\\\g<0>", prefix)
        return self._term(f"LIKE {_quoted(escaped + '%')} ESCAPE '\\'")


RowFilter: TypeAlias = str | Expression


def col(name: str, *fields: str) -> Column:
    """A column, or a field inside struct columns: `col("a.b")` or `col("a", "b")`.

    Given several names, each is taken as it is, dots and all.
    """
    return column_at((name, *fields) if fields else name.split("."))


def column_at(path: Iterable[str]) -> Column:
    return Column(".".join(map(_name, path)), None)


def filter_text(row_filter: RowFilter | None) -> str:
    """The text of a filter. None selects every row."""
    if row_filter is None:
        return "TRUE"
    if not isinstance(row_filter, str | Expression):
        kind = type(row_filter)
        raise FilterError(
            f'a filter is SQL text such as "id > 3", or is built with floeberg.col(); '
            f"this is a {kind.__module__}.{kind.__qualname__}"
        )
    text = str(row_filter)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise FilterError(
            f"the filter is not valid Unicode at position {error.start + 1}"
        ) from None
    return text


def _check_closed(text: str) -> None:
    """Text that is joined to another filter must not reach out of its own parentheses."""
    opened: list[re.Match[str]] = []
    for mark in _BRACKETS.finditer(text):
        if mark[0] == ")" and opened:
            opened.pop()
        elif len(mark[0]) == 1:
            opened.append(mark)
            if mark[0] != "(":
                break
    if opened:
        mark = opened[-1]
        raise FilterError(f"unmatched {mark[0]}, at position {mark.start() + 1} of the filter")


def _name(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name) and name.lower() not in _RESERVED:
        return name
    return '"' + name.replace('"', '""') + '"'


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _literal(value: Any) -> str:
    if type(value) is int:
        return str(value)
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case str():
            return _quoted(value)
        case float() | Decimal():
            if math.isnan(value):
                raise FilterError("NaN equals nothing; use is_nan()")
            text = str(value) if isinstance(value, Decimal) else repr(float(value))
            return f"{'-' if value < 0 else ''}1e999" if "inf" in text.lower() else text
        case bytes() | bytearray() | memoryview():
            return f"X'{value.hex()}'"
        case dt.datetime():
            # pandas' NaT is a datetime that does not equal itself.
            return f"TIMESTAMP '{value.isoformat()}'" if value == value else "NULL"
        case dt.date():
            return f"DATE '{value.isoformat()}'"
        case dt.time():
            return f"TIME '{value.isoformat()}'"
        case uuid.UUID():
            return f"UUID '{value}'"
    return _foreign_literal(value)


def _foreign_literal(value: Any) -> str:
    """A scalar of NumPy, pandas or pyarrow."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "pyarrow" and hasattr(value, "as_py"):
        if (
            value.is_valid
            and getattr(value.type, "unit", None) == "ns"
            and kind == "TimestampScalar"
        ):
            seconds, nanos = divmod(value.value, 10**9)
            whole = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds)
            return f"TIMESTAMP '{whole.isoformat()}.{nanos:09}'"
        return _literal(value.as_py())
    if library == "numpy" and kind == "datetime64":
        exact = value if value.dtype.name.endswith("s]") else value.astype("datetime64[s]")
        return "NULL" if value != value else f"TIMESTAMP '{exact}'"
    if library == "numpy" and getattr(value, "ndim", None) == 0 and kind != "timedelta64":
        return _literal(value.item())
    if library == "pandas" and kind == "NAType":
        return "NULL"
    if library != "numpy" and isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, Expression):
        raise FilterError(f"a column can be compared with a value only, not with {value}")
    raise FilterError(f"a filter cannot compare with a value of type {kind}")
