"""An engine's filter, restated with the meaning that floeberg's filters have.

That is SQL's for nulls and IEEE 754's for floats. DuckDB and Polars both order NaN above every
number instead, which `compare` and `one_of` spell out.
"""

from __future__ import annotations

import datetime as dt
import math
import operator
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import types

from floeberg.engines.source import Source
from floeberg.errors import FilterError
from floeberg.filters import Expression, column_at

Path: TypeAlias = tuple[str, ...]

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_TICKS_A_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Term:
    """`test` is a comparison or `prefix`, with a scalar; `in`, with an array; `null` or `nan`."""

    path: Path
    test: str
    value: Any = None


@dataclass(frozen=True)
class All:
    parts: Sequence[Predicate]


@dataclass(frozen=True)
class Some:
    parts: Sequence[Predicate]


@dataclass(frozen=True)
class Not:
    part: Predicate


@dataclass(frozen=True)
class Opaque:
    """A part that only the engine understands. It may hold for any row."""


Predicate: TypeAlias = Term | All | Some | Not | Opaque
ALWAYS, NEVER = All(()), Some(())


def type_at(schema: pa.Schema, path: Path) -> pa.DataType:
    """Raises `KeyError` unless the path leads through structs to a field."""
    kind = pa.struct(schema)
    for name in path:
        if not types.is_struct(kind):
            raise KeyError(name)
        kind = kind.field(name).type
    return kind


def compare(path: Path, sign: str, value: pa.Scalar) -> Predicate:
    """`value` is neither null nor NaN."""
    term = Term(path, sign, value)
    if types.is_floating(value.type) and sign in (">", ">="):
        return Some([term, Term(path, "nan")])
    return term


def one_of(path: Path, values: pa.Array) -> Predicate:
    """Null for a null row, and otherwise true or false, whatever nulls are among the values."""
    values = values.drop_null()
    if not len(values):
        return Opaque()
    if not types.is_floating(values.type):
        return Term(path, "in", values)
    listed = values.to_pylist()
    numbers = [n for n in listed if not math.isnan(n)]
    parts = [Term(path, "nan")] if len(numbers) < len(listed) else []
    if numbers:
        zeros = [0.0, -0.0] if 0 in numbers else []
        parts.append(Term(path, "in", pa.array(numbers + zeros, values.type)))
    return Some(parts)


def compare_span(path: Path, kind: pa.DataType, sign: str, first: int, last: int) -> Predicate:
    """Compare a timestamp with a coarser value, which the ticks from `first` to `last` round to."""
    if not -(2**63) <= first <= last < 2**63:
        return Opaque()
    low, high = pa.scalar(first, kind), pa.scalar(last, kind)
    if sign in ("=", "!="):
        inside = All([Term(path, ">=", low), Term(path, "<=", high)])
        return inside if sign == "=" else Not(inside)
    return Term(path, sign, low if sign in ("<", ">=") else high)


def compare_day(path: Path, kind: pa.DataType, sign: str, day: int) -> Predicate:
    """Compare the UTC date of a timestamp with a number of days since 1970."""
    ticks = _TICKS_A_DAY[kind.unit]
    return compare_span(path, kind, sign, day * ticks, (day + 1) * ticks - 1)


def push(predicate: Predicate, source: Source) -> tuple[Expression | None, list[Predicate]]:
    """A filter that keeps every row that passes, and the tests that its rows still need."""
    filters, left = [], []
    for part in _conjuncts(predicate):
        wider, is_exact = _as_filter(part, widen=True)
        if source.accepts(wider):
            filters.append(wider)
        else:
            is_exact = False
        if not is_exact:
            left.append(part)
    return reduce(operator.and_, filters) if filters else None, left


def _conjuncts(predicate: Predicate) -> Iterator[Predicate]:
    waiting = [predicate]
    while waiting:
        if isinstance(part := waiting.pop(), All):
            waiting += reversed(part.parts)
        else:
            yield part


def _as_filter(predicate: Predicate, *, widen: bool) -> tuple[Expression, bool]:
    """The filter, and whether it is exact. What it cannot say becomes `widen`."""
    match predicate:
        case All(parts) | Some(parts):
            is_all = isinstance(predicate, All)
            if not parts:
                return _constant(is_all), True
            filters, exact = zip(*(_as_filter(part, widen=widen) for part in parts), strict=True)
            return reduce(operator.and_ if is_all else operator.or_, filters), all(exact)
        case Not(part):
            inner, is_exact = _as_filter(part, widen=not widen)
            return ~inner, is_exact
        case Term():
            try:
                return _term_filter(predicate), True
            except (FilterError, OverflowError, ValueError):  # a value that has no literal
                pass
    return _constant(widen), False


def _constant(value: bool) -> Expression:
    return Expression("TRUE" if value else "FALSE", None)


def _term_filter(term: Term) -> Expression:
    column = column_at(term.path)
    match term.test:
        case "null":
            return column.is_null()
        case "nan":
            return column.is_nan()
        case "in":
            return column.isin(map(_literal, term.value))
        case "prefix":
            return column.starts_with(term.value.as_py())
    compared: Expression = COMPARISONS[term.test](column, _literal(term.value))
    return compared


def _literal(value: pa.Scalar) -> object:
    kind = value.type
    if types.is_timestamp(kind):
        if kind.unit == "ns":
            return value
        return _EPOCH + dt.timedelta(microseconds=value.cast(pa.timestamp("us", kind.tz)).value)
    if types.is_time(kind):
        micros = value.cast(pa.time64("us")).value
        if not 0 <= micros < _TICKS_A_DAY["us"]:
            raise OverflowError
        return (_EPOCH + dt.timedelta(microseconds=micros)).time()
    if types.is_date32(kind):
        return _EPOCH.date() + dt.timedelta(days=value.value)
    if kind == pa.uuid():
        return uuid.UUID(bytes=value.value.as_py())
    return value.as_py()
