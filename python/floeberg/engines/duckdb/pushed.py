"""The filters that DuckDB pushes down, which arrive as pyarrow expressions.

pyarrow offers no way to look inside an expression. But its pickle is an Arrow file whose schema
metadata lists the nodes in prefix order, and whose columns hold the literals in their own types.
"""

import operator
import struct
import uuid
from collections.abc import Iterator
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.engines.pushdown import compare, compare_span, one_of, type_at
from floeberg.errors import UnsupportedError
from floeberg.filters import (
    FALSE,
    TRUE,
    And,
    Comparison,
    Constant,
    Date,
    Expression,
    In,
    IsNan,
    IsNull,
    Literal,
    Not,
    Opaque,
    Or,
    Path,
    Time,
    Timestamp,
    all_of,
    any_of,
    fold,
)

_SIGNS = {
    "equal": "=",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_FUNCTIONS = {sign: function for function, sign in _SIGNS.items()}


class Pushed:
    """Translates one pushed filter into `predicate`, with the meaning that it has in DuckDB."""

    def __init__(self, expression: pc.Expression, schema: pa.Schema) -> None:
        stored = pa.ipc.open_file(expression.__reduce__()[1][0])
        self._expression = expression
        self._schema = schema
        self._literals = stored.get_batch(0)
        self._nodes = _metadata(stored.schema.serialize().to_pybytes())
        self.has_test_of_unknown_column = False
        """`x <= 'NaN'` arrives as a plain `true`, although it must drop the nulls of `x`."""
        self.predicate = self._as_predicate(self._operand(*next(self._nodes)))

    def _operand(self, key: str, value: str) -> Any:
        """Read one operand, which is a column's path, a scalar or a filter."""
        match key:
            case "field_ref":
                return (value,)
            case "nested_field_ref":
                return tuple(next(self._nodes)[1] for _ in range(int(value)))
            case "literal" | "options":
                return self._literals.column(int(value))[0]
            case "call":
                operands = []
                while (node := next(self._nodes))[0] != "end":
                    operands.append(self._operand(*node))
                return self._call(value, operands)
        raise self._unknown()

    def _call(self, function: str, operands: list[Any]) -> Expression:
        match function, operands:
            case "and_kleene", _:
                return all_of(map(self._as_predicate, operands))
            case "or_kleene", _:
                return any_of(map(self._as_predicate, operands))
            case "invert", [part]:
                return Not(self._as_predicate(part))
            case "is_nan", [tuple(path)]:
                return IsNan(path)
            case "is_null", [tuple(path), *_]:
                return IsNull(path)
            case "is_valid", [tuple(path)]:
                return Not(IsNull(path))
            case "is_in", [tuple(path), options]:
                return self._one_of(path, options["value_set"].values)
            case _, [tuple(path), pa.Scalar() as value] if function in _SIGNS:
                return self._compare(path, _SIGNS[function], value)
        raise self._unknown()

    def _as_predicate(self, operand: Any) -> Expression:
        if isinstance(operand, pa.BooleanScalar):
            self.has_test_of_unknown_column |= bool(operand.as_py())
            return TRUE if operand.as_py() else FALSE
        if isinstance(operand, tuple | pa.Scalar):
            raise self._unknown()
        predicate: Expression = operand
        return predicate

    def _compare(self, path: Path, sign: str, value: pa.Scalar) -> Expression:
        kind = type_at(self._schema, path)
        if not value.is_valid:
            return FALSE
        if _has_nanoseconds(kind) and kind.tz:
            # DuckDB reads this type as microseconds, which it rounds toward zero.
            nanos = value.value * (1 if value.type.unit == "ns" else 1000)
            first, last = nanos - 999 * (nanos <= 0), nanos + 999 * (nanos >= 0)
            return compare_span(path, kind, sign, max(first, -(2**63)), min(last, 2**63 - 1))
        return compare(path, sign, value)

    def _one_of(self, path: Path, values: pa.Array) -> Expression:
        """DuckDB applies an `IN` again itself, so this may keep more rows than it should."""
        kind = type_at(self._schema, path)
        if _has_nanoseconds(kind) and types.is_timestamp(values.type):
            # The values have passed through Python's datetime, and lost their nanoseconds.
            micros = values.cast(pa.timestamp("us", values.type.tz), safe=False).drop_null()
            nanos = [value.value * 1000 for value in micros]
            return any_of(compare_span(path, kind, "=", n - 999, n + 999) for n in nanos)
        if types.is_temporal(kind) and not _are_unclamped(kind, values):
            return Opaque()
        try:
            return one_of(path, values.cast(kind))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return Opaque()

    def _unknown(self) -> UnsupportedError:
        return UnsupportedError(
            f"this version of DuckDB pushed down a filter that floeberg cannot apply: "
            f"{self._expression}"
        )


def to_arrow(predicate: Expression, schema: pa.Schema) -> pc.Expression:
    """Translate the parts of a pushed filter that a scan cannot apply, so that pyarrow can."""
    return fold(predicate, lambda node, operands: _arrow_node(node, operands, schema))


def _arrow_node(
    node: Expression, operands: list[pc.Expression], schema: pa.Schema
) -> pc.Expression:
    match node:
        case And():
            return reduce(operator.and_, operands)
        case Or():
            return reduce(operator.or_, operands)
        case Not():
            return ~operands[0]
        case Constant(truth):
            return pc.scalar(truth)
        case IsNull(path):
            return pc.field(*path).is_null()
        case IsNan(path):
            return pc.field(*path).is_nan()
        case In(path, values):
            if types.is_floating(values.type):  # pyarrow's `isin` tells -0.0 from 0.0
                zeros = values.filter(pc.equal(values, 0))
                values = pa.concat_arrays([values, pc.negate(zeros)])
            return pc.field(*path).isin(values.cast(type_at(schema, path)))
        case Comparison(path, sign, value):
            scalar = _arrow_scalar(value, type_at(schema, path))
            return getattr(pc, _FUNCTIONS[sign])(pc.field(*path), scalar)
    return pc.scalar(True)


def _arrow_scalar(value: Literal, kind: pa.DataType) -> pa.Scalar:
    match value:
        case Date(days):
            return pa.scalar(days, kind)
        case Time(nanos):
            return pa.scalar(nanos // 1000, kind)
        case Timestamp(nanos) if nanos % 1000:
            return pa.scalar(nanos, pa.timestamp("ns", kind.tz))
        case Timestamp(nanos):
            return pa.scalar(nanos // 1000, pa.timestamp("us", kind.tz))
        case uuid.UUID():
            return pa.scalar(value.bytes, kind)
    return pa.scalar(value, kind)


def _has_nanoseconds(kind: pa.DataType) -> bool:
    return bool(types.is_timestamp(kind) and kind.unit == "ns")


def _are_unclamped(kind: pa.DataType, values: pa.Array) -> bool:
    """Whether no value can be a date of DuckDB's that was clamped to the range of Python's."""
    if not types.is_temporal(values.type):
        return False
    if types.is_time(kind):
        return True
    years = pc.min_max(pc.year(values.cast(pa.date32(), safe=False))).as_py()
    return years["min"] is not None and years["min"] > 1 and years["max"] < 9999


def _metadata(message: bytes) -> Iterator[tuple[str, str]]:
    """The metadata of a serialized schema. `Schema.metadata` is a dict, and drops repeated keys."""

    def number(code: str, at: int) -> int:
        return int(struct.unpack_from(code, message, at)[0])

    def follow(at: int) -> int:
        return at + number("<I", at)

    def member(table: int, index: int) -> int:
        return follow(table + number("<H", table - number("<i", table) + 4 + 2 * index))

    def text(at: int) -> str:
        return message[at + 4 : at + 4 + number("<I", at)].decode()

    # Eight bytes of framing, then the flatbuffer: Message.header, and in it Schema.custom_metadata.
    pairs = member(member(follow(8), 2), 2)
    for index in range(number("<I", pairs)):
        pair = follow(pairs + 4 + 4 * index)
        yield text(member(pair, 0)), text(member(pair, 1))
