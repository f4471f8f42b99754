"""Translates the filters that DuckDB pushes down, which arrive as pyarrow expressions.

pyarrow shows the inside of an expression in one documented way, which is to export it as Substrait.
The field numbers below are those of Substrait's `extended_expression.proto` and `algebra.proto`.
"""

import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.engines.duckdb.protobuf import Message
from floeberg.engines.pushdown import compare, one_of
from floeberg.errors import FilterError
from floeberg.filters import (
    FALSE,
    TRUE,
    Date,
    Expression,
    IsNan,
    IsNull,
    Literal,
    Not,
    Opaque,
    Path,
    Time,
    Timestamp,
    all_of,
    any_of,
    is_in,
)

_SIGNS = {"equal": "=", "not_equal": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_UNRECOGNISED = (FilterError, ImportError, LookupError, RecursionError, ValueError, struct.error)
# The kinds of `Expression`.
_LITERAL, _SELECTION, _FUNCTION, _IF_THEN, _OR_LIST = 1, 2, 3, 6, 8
# The kinds of `Expression.Literal`.
_BOOLEAN, _INTEGERS, _FLOAT, _DOUBLE, _STRING, _BINARY = 1, (2, 3, 5, 7), 10, 11, 12, 13
_TIMESTAMP, _DATE, _TIME, _DECIMAL, _TIMESTAMP_TZ, _NULL = 14, 16, 17, 24, 27, 29
_PRECISION_TIMESTAMPS = (34, 35)
_FIRST_KEPT_DAY, _LAST_KEPT_DAY = -718_797, 2_932_531
"""The years 2 to 9998. DuckDB 1 clamps the values of an `IN` to the range of Python's dates."""


class Pushed:
    """Translates one pushed filter into `predicate`, with the meaning that it has in DuckDB.

    Each part that is not recognised becomes `Opaque`.
    """

    def __init__(self, expression: pc.Expression, schema: pa.Schema) -> None:
        self._columns = pa.struct([field.with_type(_exportable(field.type)) for field in schema])
        self.has_bare_true = False
        """DuckDB 1 pushes `x <= 'NaN'` as a plain `true`, although it must drop nulls of `x`."""
        self.predicate: Expression = Opaque()
        try:
            exported = expression.to_substrait(
                pa.schema(self._columns), allow_arrow_extensions=True
            )
            whole = Message(bytes(exported))
            functions = [declaration.child(3) for declaration in whole.children(2)]
            self._functions = {each.integer(2): each.octets(3).decode() for each in functions}
            self.predicate = self._predicate(whole.child(3).child(1))
        except (*_UNRECOGNISED, pa.ArrowException):
            pass

    def _predicate(self, node: Message, is_negated: bool = False) -> Expression:
        try:
            [kind] = node.fields()
            if kind == _FUNCTION:
                return self._call(node.child(kind), is_negated)
            if kind == _IF_THEN:
                return self._null_or_listed(node.child(kind))
            if kind == _OR_LIST and not is_negated:
                return self._listed(node.child(kind))
            if kind == _LITERAL and isinstance(truth := _literal(node), bool):
                self.has_bare_true |= truth
                return TRUE if truth else FALSE
        except (*_UNRECOGNISED, pa.ArrowException):
            pass
        return Opaque()

    def _call(self, call: Message, is_negated: bool) -> Expression:
        name, arguments = self._name_and_arguments(call)
        match name, arguments:
            case "and" | "or", _:
                parts = [self._predicate(part, is_negated) for part in arguments]
                return all_of(parts) if name == "and" else any_of(parts)
            case "not", [part]:
                return Not(self._predicate(part, True))
            case "is_nan", [column]:
                return IsNan(self._column(column)[0])
            case "is_null", [column]:
                return IsNull(self._column(column)[0])
            case "is_not_null", [column]:
                return Not(IsNull(self._column(column)[0]))
            case _, [column, literal] if name in _SIGNS:
                path, kind = self._column(column)
                if (value := _literal(literal)) is None:
                    return Opaque() if is_negated else FALSE
                if kind != pa.float32() or _is_single(value):
                    return compare(path, _SIGNS[name], value)
        return Opaque()

    def _name_and_arguments(self, call: Message) -> tuple[str, list[Message]]:
        name = self._functions[call.integer(1)].partition(":")[0]
        return name, [argument.child(3) for argument in call.children(4)]

    def _null_or_listed(self, node: Message) -> Expression:
        """SQL's `IN`, which DuckDB 2 writes as `if x is not null then x in (...) else null`."""
        [clause] = node.children(1)
        listed = clause.child(2).child(_OR_LIST)
        path, kind, values = self._list(listed)
        name, [tested] = self._name_and_arguments(clause.child(1).child(_FUNCTION))
        is_guard = name == "is_not_null" and self._column(tested)[0] == path
        if not is_guard or _literal(node.child(2)) is not None or types.is_floating(kind):
            return Opaque()
        return Opaque() if None in values else is_in(path, values)

    def _listed(self, node: Message) -> Expression:
        """pyarrow's `is_in`, for which null is a value like any other."""
        path, kind, listed = self._list(node)
        values = [value for value in listed if value is not None]
        if not all(map(_is_unclamped, values)):
            return TRUE  # DuckDB 1 applies an `IN` again itself
        parts: list[Expression] = [IsNull(path)] if len(values) < len(listed) else []
        if values:
            is_float = types.is_floating(kind)
            parts.append(one_of(path, pa.array(values, kind)) if is_float else is_in(path, values))
        return any_of(parts)

    def _list(self, node: Message) -> tuple[Path, pa.DataType, list[Literal | None]]:
        return *self._column(node.child(1)), [*map(_literal, node.children(2))]

    def _column(self, node: Message) -> tuple[Path, pa.DataType]:
        reference = node.child(_SELECTION)
        if reference.fields() != {1, 4}:  # a direct reference, from the root
            raise LookupError
        path, kind, segment = list[str](), self._columns, reference.child(1)
        while fields := segment.fields():
            if fields != {2} or not types.is_struct(kind):
                raise LookupError
            step = segment.child(2)
            field = kind.field(step.integer(1))
            path.append(field.name)
            kind, segment = field.type, step.child(2)
        if kind == _STAND_IN:
            raise LookupError
        return tuple(path), kind


_STAND_IN = pa.list_(pa.int8())
"""Takes the place of each type that Substrait may lack. No comparison accepts it."""


def _exportable(kind: pa.DataType) -> pa.DataType:
    if types.is_struct(kind):
        return pa.struct([field.with_type(_exportable(field.type)) for field in kind])
    if types.is_timestamp(kind):
        return kind if kind.unit == "us" else _STAND_IN
    tests = types.is_primitive, types.is_string, types.is_binary, types.is_decimal128
    if types.is_fixed_size_binary(kind):
        return pa.binary()
    return kind if any(test(kind) for test in tests) and not types.is_null(kind) else _STAND_IN


def _literal(node: Message) -> Literal | None:
    """Raises `LookupError` or `ValueError` for an expression that is no literal of a known type."""
    literal = node.child(_LITERAL)
    [kind] = literal.fields() - {50}  # whether it is nullable
    number, octets = literal.integer(kind), literal.octets(kind)
    if kind in (_FLOAT, _DOUBLE):
        return float(struct.unpack("<f" if kind == _FLOAT else "<d", octets)[0])
    if kind == _DECIMAL:
        parts = Message(octets)
        digits = int.from_bytes(parts.octets(1), "little", signed=True)
        return Decimal(f"{digits}e-{parts.integer(3)}")
    if kind in _PRECISION_TIMESTAMPS:
        parts = Message(octets)
        nanos = parts.integer(2) * {0: 10**9, 3: 10**6, 6: 10**3, 9: 1}[parts.integer(1)]
        return Timestamp(nanos, kind == _PRECISION_TIMESTAMPS[1])
    if kind in _INTEGERS:
        return number
    if kind in (_TIMESTAMP, _TIMESTAMP_TZ):
        return Timestamp(number * 1000, kind == _TIMESTAMP_TZ)
    if kind in (_STRING, _BINARY):
        return octets.decode() if kind == _STRING else octets
    simple: dict[int, Literal | None] = {
        _BOOLEAN: bool(number),
        _DATE: Date(number),
        _TIME: Time(number * 1000),
        _NULL: None,
    }
    return simple[kind]


def _is_single(value: Literal) -> bool:
    """Whether a scan, which rounds a value to its column's type, would leave it as it is."""
    return bool(pa.scalar(value, pa.float32()).as_py() == value)


def _is_unclamped(value: Literal) -> bool:
    match value:
        case Date(days):
            return _FIRST_KEPT_DAY <= days <= _LAST_KEPT_DAY
        case Timestamp(nanos):
            return _is_unclamped(Date(nanos // (86_400 * 10**9)))
    return True
