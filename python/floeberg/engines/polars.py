"""A source as a Polars LazyFrame.

Polars does not apply a pushed predicate again, so here it is applied, by Polars, to every batch.
Its translation only prunes. That reads a serialized form which Polars does not keep stable, so
whatever is not recognised in every detail prunes nothing.
"""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyarrow import types

from floeberg.engines.predicate import (
    MIRRORED,
    All,
    Not,
    Opaque,
    Path,
    Predicate,
    Some,
    Term,
    compare,
    compare_day,
    one_of,
    push,
    type_at,
)
from floeberg.engines.source import Source, no_rows

_SIGNS = {"Eq": "=", "NotEq": "!=", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_BETWEEN = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_UNITS = {"Microseconds": "us", "Nanoseconds": "ns"}
_UNRECOGNISED = (LookupError, TypeError, ValueError, OverflowError, pa.ArrowException)


def lazy_frame(source: Source) -> pl.LazyFrame:
    empty = pl.DataFrame(no_rows(source.schema))

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = source.schema.names if columns is None else columns
        tested = [] if predicate is None else predicate.meta.root_names()
        read = [*dict.fromkeys([*wanted, *tested])] or source.schema.names[:1]
        row_filter = None
        # A limit that comes with a predicate counts the rows before it.
        if predicate is not None and limit is None:
            row_filter, _left = push(_translate(predicate, source.schema), source)
        is_empty = True
        for batch in source.read(row_filter, read, limit):
            frame, is_empty = pl.DataFrame(batch), False
            yield (frame if predicate is None else frame.filter(predicate))[wanted or read]
        if is_empty:
            yield empty[wanted or read]

    return register_io_source(frames, schema=empty.schema)


def _translate(predicate: pl.Expr, schema: pa.Schema) -> Predicate:
    try:
        return _predicate(json.loads(predicate.meta.serialize(format="json")), schema)
    except (pl.exceptions.PolarsError, RecursionError, ValueError):
        return Opaque()


def _predicate(node: Any, schema: pa.Schema) -> Predicate:
    try:
        return _recognised(node, schema)
    except _UNRECOGNISED:
        return Opaque()


def _recognised(node: Any, schema: pa.Schema) -> Predicate:
    match node:
        case {"BinaryExpr": {"left": left, "op": op, "right": right}}:
            if op in ("And", "LogicalAnd", "Or", "LogicalOr"):
                parts = [_predicate(left, schema), _predicate(right, schema)]
                return All(parts) if op.endswith("And") else Some(parts)
            if "Literal" in left:
                return _compare(right, MIRRORED[_SIGNS[op]], left, schema)
            return _compare(left, _SIGNS[op], right, schema)
        case {"Function": {"input": [subject, *arguments], "function": function}} if (
            "StructExpr" not in function
        ):
            return _function(function, subject, arguments, schema)
    path = _path(node)
    return Term(path, "=", pa.scalar(True)) if type_at(schema, path) == pa.bool_() else Opaque()


def _function(function: Any, subject: Any, arguments: list[Any], schema: pa.Schema) -> Predicate:
    match function, arguments:
        case {"Boolean": "Not"}, []:
            return Not(_predicate(subject, schema))
        case {"Boolean": "IsNull" | "IsNotNull" | "IsNan" | "IsNotNan" as test}, []:
            term = Term(_path(subject), "null" if test.endswith("Null") else "nan")
            return Not(term) if "Not" in test else term
        case {"Boolean": {"IsBetween": {"closed": closed}}}, [low, high]:
            bounds = zip(_BETWEEN[closed], (low, high), strict=True)
            return All([_compare(subject, sign, bound, schema) for sign, bound in bounds])
        case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [{"Literal": {"Scalar": scalar}}]:
            path = _path(subject)
            values = pl.read_ipc_stream(bytes(scalar["List"])).to_series()
            return one_of(path, _as_column_type(values, type_at(schema, path)))
        case {"StringExpr": "StartsWith"}, [{"Literal": {"Scalar": {"String": str(prefix)}}}]:
            return Term(_path(subject), "prefix", pa.scalar(prefix))
    return Opaque()


def _compare(subject: Any, sign: str, literal: Any, schema: pa.Schema) -> Predicate:
    scalar = literal["Literal"]["Scalar"]
    match subject:
        case {"Function": {"input": [inner], "function": {"TemporalExpr": "Date"}}} | {
            "Cast": {"expr": inner, "dtype": {"Literal": "Date"}}
        }:
            path = _path(inner)
            if not types.is_timestamp(kind := type_at(schema, path)):
                return Opaque()
            return compare_day(path, kind, sign, scalar["Date"])
    path = _path(subject)
    return compare(path, sign, _value(scalar, type_at(schema, path)))


def _path(node: Any) -> Path:
    match node:
        case {"Column": str(name)}:
            return (name,)
        case {"Function": {"input": [inner], "function": {"StructExpr": {"FieldByName": name}}}}:
            return (*_path(inner), name)
    raise LookupError


def _value(scalar: Any, kind: pa.DataType) -> pa.Scalar:
    """Only where Polars compares it with a column of this type as it stands, without rounding."""
    [(name, value)] = scalar.items()
    match name, value:
        case "Int8" | "Int16" | "Int32" | "Int64", int() if types.is_integer(kind):
            return pa.scalar(value)
        case "Float32" | "Float64", float() if kind == pa.type_for_alias(name.lower()):
            return pa.scalar(value, kind)
        case "Decimal", [int(digits), _, int(scale)] if types.is_decimal(kind):
            return pa.scalar(Decimal(f"{digits}e-{scale}"))
        case "Datetime", [int(ticks), unit, _] if (
            types.is_timestamp(kind) and kind.unit == _UNITS[unit]
        ):
            return pa.scalar(ticks, kind)
        case "Time", int() if types.is_time(kind):
            return pa.scalar(value, pa.time64("ns")).cast(kind)
        case "Binary", list() if kind in (pa.binary(), pa.uuid()):
            return pa.scalar(bytes(value), kind)
        case ("Date", int()) | ("String", str()) | ("Boolean", bool()):
            if kind == {"Date": pa.date32(), "String": pa.string(), "Boolean": pa.bool_()}[name]:
                return pa.scalar(value, kind)
    raise LookupError


def _as_column_type(values: pl.Series, kind: pa.DataType) -> pa.Array:
    own = pl.Series(pa.nulls(0, kind)).dtype
    if values.dtype != own and not (values.dtype.is_integer() and own.is_integer()):
        raise TypeError
    array = values.rechunk().to_arrow()
    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, array.cast(kind.storage_type))
    return array if own.is_integer() else array.cast(kind)
