"""The values of the constants in a statement, and what DuckDB makes of them in a comparison.

In both functions None means "not known", which includes null.
"""

import datetime as dt
import math
import re
import struct
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TypeAlias

import pyarrow as pa
from pyarrow import types
from sqlglot import exp

from floeberg.errors import FilterError
from floeberg.filters import Literal, to_literal

Parameters: TypeAlias = Sequence[object] | Mapping[str, object] | None

_NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,18})?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIMESTAMP = re.compile(
    rf"({_DATE.pattern})(?:[ T]([0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}})(?:\.([0-9]{{1,6}}))?"
    r"(Z|[+-][0-9]{2}(?::[0-9]{2})?)?)?"
)
_CASTS = {
    exp.DataType.Type.DATE: pa.date32(),
    exp.DataType.Type.TIMESTAMP: pa.timestamp("us"),
    exp.DataType.Type.TIMESTAMPNTZ: pa.timestamp("us"),
    exp.DataType.Type.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    exp.DataType.Type.UUID: pa.uuid(),
}
_MOST_DIGITS = 38


def constant(node: exp.Expr, parameters: Parameters) -> object:
    """The value of a literal, a parameter, or text that is cast to a date, timestamp or uuid."""
    match node:
        case exp.Paren():
            return constant(node.this, parameters)
        case exp.Boolean():
            return node.this
        case exp.Literal() if node.is_string:
            return node.name
        case exp.Literal():
            return _number(node.name)
        case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
            return _number(f"-{node.this.name}")
        case exp.Placeholder() if node.this:
            if isinstance(parameters, Mapping):
                return parameters.get(node.name)
            if isinstance(parameters, list | tuple) and node.name.isdecimal():
                return parameters[n - 1] if 0 < (n := int(node.name)) <= len(parameters) else None
        case exp.Cast() if node.to.this in _CASTS and not node.to.expressions:
            if isinstance(text := constant(node.this, parameters), str):
                return _parsed(text, _CASTS[node.to.this])
    return None


def comparable(value: object, kind: pa.DataType) -> Literal | None:
    """The value, if DuckDB compares it with a column of this type without rounding either."""
    if type(value) is str and kind != pa.string():
        value = _parsed(value, kind)
    # Subclasses are left out, because DuckDB converts some in its own way. It takes the first and
    # the last of Python's dates for infinities.
    if type(value) in (dt.date, dt.datetime) and isinstance(value, dt.date):
        if types.is_timestamp(kind) and not isinstance(value, dt.datetime):
            value = dt.datetime.combine(value, dt.time())
        is_exact = types.is_timestamp(kind) or (kind == pa.date32() and type(value) is dt.date)
        is_exact &= dt.MINYEAR < value.year < dt.MAXYEAR
    elif type(value) in (int, Decimal, float) and isinstance(value, int | Decimal | float):
        if types.is_floating(kind):
            return _as_float(value, kind)
        is_exact = not isinstance(value, float) and _fits(Decimal(value), kind)
    else:
        plain = {str: pa.string(), bool: pa.bool_(), uuid.UUID: pa.uuid(), bytes: pa.binary()}
        is_exact = type(value) in plain and plain[type(value)] == kind
    with suppress(FilterError):
        return to_literal(value) if is_exact else None
    return None


def _number(text: str) -> int | Decimal | None:
    if not (number := _NUMBER.fullmatch(text)):
        return None
    return Decimal(text) if number[1] else int(text)


def _parsed(text: str, kind: pa.DataType) -> object:
    """Cast text to a type, if it is in the type's plainest form."""
    with suppress(ValueError):
        if types.is_integer(kind):
            return number if isinstance(number := _number(text), int) else None
        if kind == pa.uuid() and _UUID.fullmatch(text):
            return uuid.UUID(text)
        if kind == pa.date32() and _DATE.fullmatch(text):
            return dt.date.fromisoformat(text)
        if types.is_timestamp(kind) and (parts := _TIMESTAMP.fullmatch(text)):
            day, time, fraction, zone = parts.groups("")
            offset = "+00:00" if zone == "Z" else f"{zone}:00"[:6] if zone else ""
            if kind.tz or not zone:
                return dt.datetime.fromisoformat(
                    f"{day}T{time or '00:00:00'}.{fraction:0<6}{offset}"
                )
    return None


def _fits(number: Decimal, kind: pa.DataType) -> bool:
    """Whether one of DuckDB's decimal types holds both the number and every value of the type."""
    if not number.is_finite() or not (types.is_integer(kind) or types.is_decimal(kind)):
        return False
    whole, scale = (kind.precision - kind.scale, kind.scale) if types.is_decimal(kind) else (19, 0)
    exponent = int(number.as_tuple().exponent)
    digits = max(whole, number.adjusted() + 1) + max(scale, -exponent)
    return exponent <= 0 and digits <= _MOST_DIGITS


def _as_float(number: int | Decimal | float, kind: pa.DataType) -> float | None:
    if not isinstance(number, float):
        # DuckDB divides the digits by a power of ten, which rounds correctly if both are exact.
        _, digits, exponent = Decimal(number).as_tuple()
        most = 15 if kind == pa.float64() else 7
        if not isinstance(exponent, int) or len(digits) > most or not -most <= exponent <= 0:
            return None
    real = float(number)
    # Whether DuckDB rounds a constant to single precision depends on the constant's type.
    with suppress(OverflowError):
        if kind == pa.float64() or struct.unpack("f", struct.pack("f", real))[0] == number:
            return None if math.isnan(real) else real
    return None
