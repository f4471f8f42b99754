"""What the translations of engines' filters share, and the choice of what a scan applies.

floeberg's filters follow IEEE 754, in which NaN is neither less nor greater than a number. DuckDB
and Polars both order NaN above every number, and take it to equal itself. `compare` and `one_of`
build the filters that have the engines' meaning.
"""

import logging

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.engines.provider import Provider
from floeberg.filters import (
    TRUE,
    And,
    Comparison,
    Expression,
    IsNan,
    Opaque,
    Path,
    Timestamp,
    all_of,
    any_of,
    is_in,
    widened,
)
from floeberg.filters.literals import NANOS_PER_UNIT

_log = logging.getLogger(__name__)


def push_down(
    predicate: Expression, provider: Provider
) -> tuple[Expression | None, list[Expression]]:
    """Split an engine's filter between the scan and the engine.

    Returns a filter for the scan, if any, which keeps every row that the predicate keeps. Also
    returns the parts of the predicate that the scan's rows must still be tested against.
    """
    pushed, remaining = [], []
    for part in predicate.parts if isinstance(predicate, And) else [predicate]:
        wider = widened(part)
        is_applied = wider is TRUE or provider.accepts(wider)
        if is_applied and wider is not TRUE:
            pushed.append(wider)
        if not is_applied or wider is not part:
            remaining.append(part)
    if predicate is not TRUE:
        message = "an engine's filter on %s: %d terms pushed into the scan, %d left to test"
        _log.debug(message, provider.name, len(pushed), len(remaining))
    return all_of(pushed) if pushed else None, remaining


def type_at(schema: pa.Schema, path: Path) -> pa.DataType:
    """The type of a column. Raises `KeyError` unless the path leads through structs to a field."""
    kind = pa.struct(schema)
    for name in path:
        if not types.is_struct(kind):
            raise KeyError(name)
        kind = kind.field(name).type
    return kind


def compare(path: Path, operator: str, value: object) -> Expression:
    """An engine's comparison with a value, which is neither null nor NaN."""
    comparison = Comparison(path, operator, value)
    if isinstance(comparison.value, float) and operator in (">", ">="):
        return comparison | IsNan(path)
    return comparison


def one_of(path: Path, values: pa.Array) -> Expression:
    """An engine's `IN`. Unlike SQL's, it ignores the nulls among the values."""
    values = values.drop_null()
    if not len(values):
        return Opaque()
    if not types.is_floating(values.type):
        return is_in(path, values)
    numbers = values.filter(pc.invert(values.is_nan()))
    parts: list[Expression] = [IsNan(path)] if len(numbers) < len(values) else []
    return any_of([*parts, is_in(path, numbers)] if len(numbers) else parts)


def compare_span(path: Path, kind: pa.DataType, operator: str, first: int, last: int) -> Expression:
    """Compare a timestamp column with a value of a coarser unit, such as a date.

    `first` and `last` are the least and the greatest timestamp that equal that value, in the unit
    of the column's type, `kind`.
    """
    if not -(2**63) <= first <= last < 2**63:
        return Opaque()
    nanos, zoned = NANOS_PER_UNIT[kind.unit], kind.tz is not None
    low, high = Timestamp(first * nanos, zoned), Timestamp(last * nanos, zoned)
    if operator in ("=", "!="):
        inside = Comparison(path, ">=", low) & Comparison(path, "<=", high)
        return inside if operator == "=" else ~inside
    return Comparison(path, operator, low if operator in ("<", ">=") else high)


def compare_day(path: Path, kind: pa.DataType, operator: str, day: int) -> Expression:
    """Compare the UTC date of a timestamp column with a number of days since 1970."""
    ticks = 86_400 * 10**9 // NANOS_PER_UNIT[kind.unit]
    return compare_span(path, kind, operator, day * ticks, (day + 1) * ticks - 1)
