"""Gives PyIceberg's predicates the meaning that they have in PyIceberg.

It differs from that of a filter in two ways. A value is first converted to its column's type, which
can round it. And `In` is false for a null, where SQL's is unknown, so `NotIn` selects nulls.
"""

from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from typing import Any

from floeberg.errors import FilterError, SchemaError
from floeberg.filters.column import is_in
from floeberg.filters.literals import Date, Time, Timestamp
from floeberg.filters.tree import (
    FALSE,
    Borrowed,
    Comparison,
    Constant,
    Expression,
    IsNan,
    IsNull,
    Path,
    StartsWith,
)
from floeberg.spec.schema import Schema

_SIGNS = {
    "EqualTo": "=",
    "NotEqualTo": "!=",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
}
_FLOAT_MAX = 3.4028235e38
_RANGES: dict[str, tuple[float, float]] = {
    "int": (-(2**31), 2**31 - 1),
    "long": (-(2**63), 2**63 - 1),
    "float": (-_FLOAT_MAX, _FLOAT_MAX),
}
_MICROS_PER_DAY = 86_400_000_000


def resolved(
    node: Borrowed, schema: Schema, *, case_sensitive: bool, removes_rows: bool
) -> Expression:
    """The filter that the predicate stands for in a table of this schema.

    When PyIceberg deletes or overwrites rows, it keeps those with a null that a scan for `NotIn`
    would select. `removes_rows` does the same.
    """
    try:
        fields = schema.find_path(node.column, case_sensitive)
    except SchemaError as error:
        raise FilterError(str(error), column=str(node.column)) from None
    path, kind = tuple(field.name for field in fields), str(fields[-1].field_type)
    try:
        values = [_converted(literal, value, kind) for literal, value in node.values]
    except (InvalidOperation, ValueError, OverflowError):
        raise FilterError(f"{node} does not fit a column of type {kind}", column=path[-1]) from None
    test: Expression
    match node.test:
        case "IsNull" | "NotNull":
            test = IsNull(path)
        case "IsNaN" | "NotNaN":
            test = IsNan(path) if kind in ("float", "double") else FALSE
        case "StartsWith" | "NotStartsWith":
            test = StartsWith(path, *values)
        case "In" | "NotIn":
            test = is_in(path, values) if removes_rows else is_in(path, values) & ~IsNull(path)
        case name if name in _SIGNS:
            return _comparison(path, _SIGNS[name], values[0], kind)
        case name:
            raise FilterError(f"PyIceberg's {name} is not supported as a filter")
    return ~test if node.test.startswith("Not") else test


def _comparison(path: Path, sign: str, value: Any, kind: str) -> Expression:
    """Beyond the range of the type, the result is the same for all rows, even those with null."""
    if kind in _RANGES and isinstance(value, int | float):
        low, high = _RANGES[kind]
        if not low <= value <= high:
            return Constant(sign in (("<", "<=", "!=") if value > high else (">", ">=", "!=")))
    return Comparison(path, sign, value)


def _converted(literal: str, value: Any, kind: str) -> Any:
    is_number = literal == "LongLiteral"
    if literal == "TimestampLiteral" and kind == "date":
        return Date(value // _MICROS_PER_DAY)
    if literal == "DateLiteral" or (is_number and kind == "date"):
        return Date(value)
    if literal == "TimestampLiteral" or (is_number and kind.startswith("timestamp")):
        return Timestamp(value * 1000)
    if literal == "TimeLiteral" or (is_number and kind == "time"):
        return Time(value * 1000)
    if kind.startswith("decimal") and isinstance(value, float):
        unit = Decimal(1).scaleb(-int(kind.rstrip(")").partition(",")[2]))
        return Decimal(value).quantize(unit, ROUND_HALF_UP, Context(prec=400))
    if kind in ("int", "long") and isinstance(value, Decimal):
        return round(value)
    if kind in ("int", "long") and isinstance(value, str):
        return int(Decimal(value))
    return value
