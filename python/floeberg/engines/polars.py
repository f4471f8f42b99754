"""A scan as a Polars LazyFrame.

Polars does not apply a predicate again once it has pushed it down. So this module has Polars apply
the predicate to every batch, and uses its translation only to prune. The translation reads a
serialized form that Polars does not keep stable. Whatever it does not recognise in every detail
becomes `Opaque`, and prunes nothing.
"""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyarrow import types

from floeberg.engines.provider import Provider, empty_table
from floeberg.engines.pushdown import compare, compare_day, one_of, push_down, type_at
from floeberg.errors import FilterError
from floeberg.filters import (
    MIRRORED,
    And,
    Comparison,
    Date,
    Expression,
    IsNan,
    IsNull,
    Literal,
    Opaque,
    Or,
    Path,
    StartsWith,
    Time,
    Timestamp,
)
from floeberg.filters.literals import NANOS_PER_UNIT

_OPERATORS = {"Eq": "=", "NotEq": "!=", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_BETWEEN = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_UNITS = {"Microseconds": "us", "Nanoseconds": "ns"}
_UNRECOGNISED = (FilterError, LookupError, TypeError, ValueError, OverflowError, pa.ArrowException)


def lazy_frame(provider: Provider) -> pl.LazyFrame:
    """A frame that reads only the files, columns and rows that its query needs."""
    empty = pl.DataFrame(empty_table(provider.schema))

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = provider.schema.names if columns is None else columns
        tested = [] if predicate is None else predicate.meta.root_names()
        read = [*dict.fromkeys([*wanted, *tested])] or provider.schema.names[:1]
        row_filter = None
        # When Polars gives both, the limit counts the rows before the predicate is applied.
        if predicate is not None and limit is None:
            row_filter = push_down(_translate(predicate, provider.schema), provider)[0]
        is_empty = True
        for batch in provider.read(row_filter, read, limit):
            frame, is_empty = pl.DataFrame(batch), False
            yield (frame if predicate is None else frame.filter(predicate))[wanted or read]
        if is_empty:
            yield empty[wanted or read]

    return register_io_source(frames, schema=empty.schema)


def _translate(predicate: pl.Expr, schema: pa.Schema) -> Expression:
    try:
        return _predicate(json.loads(predicate.meta.serialize(format="json")), schema)
    except (pl.exceptions.PolarsError, RecursionError, ValueError):
        return Opaque()


def _predicate(node: Any, schema: pa.Schema) -> Expression:
    try:
        return _recognised(node, schema)
    except _UNRECOGNISED:
        return Opaque()


def _recognised(node: Any, schema: pa.Schema) -> Expression:
    match node:
        case {"BinaryExpr": {"left": left, "op": op, "right": right}}:
            if op in ("And", "LogicalAnd", "Or", "LogicalOr"):
                parts = [_predicate(left, schema), _predicate(right, schema)]
                return And(parts) if op.endswith("And") else Or(parts)
            if "Literal" in left:
                return _compare(right, MIRRORED[_OPERATORS[op]], left, schema)
            return _compare(left, _OPERATORS[op], right, schema)
        case {"Function": {"input": [subject, *arguments], "function": function}} if (
            "StructExpr" not in function
        ):
            return _function(function, subject, arguments, schema)
    path = _path(node)
    return Comparison(path, "=", True) if type_at(schema, path) == pa.bool_() else Opaque()


def _function(function: Any, subject: Any, arguments: list[Any], schema: pa.Schema) -> Expression:
    match function, arguments:
        case {"Boolean": "Not"}, []:
            return ~_predicate(subject, schema)
        case {"Boolean": "IsNull" | "IsNotNull" | "IsNan" | "IsNotNan" as test}, []:
            term = (IsNull if test.endswith("Null") else IsNan)(_path(subject))
            return ~term if "Not" in test else term
        case {"Boolean": {"IsBetween": {"closed": closed}}}, [low, high]:
            bounds = zip(_BETWEEN[closed], (low, high), strict=True)
            return And([_compare(subject, operator, bound, schema) for operator, bound in bounds])
        case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [{"Literal": {"Scalar": scalar}}]:
            path = _path(subject)
            values = pl.read_ipc_stream(bytes(scalar["List"])).to_series()
            return one_of(path, _as_column_type(values, type_at(schema, path)))
        case {"StringExpr": "StartsWith"}, [{"Literal": {"Scalar": {"String": str(prefix)}}}]:
            return StartsWith(_path(subject), prefix)
    return Opaque()


def _compare(subject: Any, operator: str, literal: Any, schema: pa.Schema) -> Expression:
    scalar = literal["Literal"]["Scalar"]
    match subject:
        case {"Function": {"input": [inner], "function": {"TemporalExpr": "Date"}}} | {
            "Cast": {"expr": inner, "dtype": {"Literal": "Date"}}
        }:
            path = _path(inner)
            if not types.is_timestamp(kind := type_at(schema, path)):
                return Opaque()
            return compare_day(path, kind, operator, scalar["Date"])
    path = _path(subject)
    return compare(path, operator, _literal(scalar, type_at(schema, path)))


def _path(node: Any) -> Path:
    match node:
        case {"Column": str(name)}:
            return (name,)
        case {"Function": {"input": [inner], "function": {"StructExpr": {"FieldByName": name}}}}:
            return (*_path(inner), name)
    raise LookupError


def _literal(scalar: Any, kind: pa.DataType) -> Literal:
    """Raises `LookupError` unless Polars compares the scalar with a column of this type as it is,
    without a cast that could round one of them."""
    [(name, value)] = scalar.items()
    match name, value:
        case "Int8" | "Int16" | "Int32" | "Int64", int(number) if types.is_integer(kind):
            return number
        case "Float32" | "Float64", float(real) if kind == pa.type_for_alias(name.lower()):
            return real
        case "Decimal", [int(digits), _, int(scale)] if types.is_decimal(kind):
            return Decimal(f"{digits}e-{scale}")
        case "Datetime", [int(ticks), unit, _] if (
            types.is_timestamp(kind) and kind.unit == _UNITS[unit]
        ):
            return Timestamp(ticks * NANOS_PER_UNIT[kind.unit], kind.tz is not None)
        case "Time", int(nanos) if types.is_time(kind):
            return Time(nanos)
        case "Date", int(days) if kind == pa.date32():
            return Date(days)
        case "Binary", list(octets) if kind in (pa.binary(), pa.uuid()):
            return bytes(octets)
        case "String", str(text) if kind == pa.string():
            return text
        case "Boolean", bool(truth) if kind == pa.bool_():
            return truth
    raise LookupError


def _as_column_type(values: pl.Series, kind: pa.DataType) -> pa.Array:
    """Raises `TypeError` if Polars would have to cast the values to compare them."""
    column_dtype = pl.Series(pa.nulls(0, kind)).dtype
    if values.dtype != column_dtype and not (
        values.dtype.is_integer() and column_dtype.is_integer()
    ):
        raise TypeError
    array = values.rechunk().to_arrow()
    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, array.cast(kind.storage_type))
    return array if column_dtype.is_integer() else array.cast(kind)
