"""Default values, which table metadata stores in the spec's JSON single-value form."""

import math
import uuid
from collections.abc import Mapping
from datetime import date, datetime, time, timezone
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any

import pyarrow as pa

from floeberg.errors import SchemaError
from floeberg.spec.schema.types import (
    IcebergType,
    ListType,
    MapType,
    StructType,
    kind_of,
    numbers_of,
)

_FLOAT_MAX = 3.4028234663852886e38


def default_to_json(value: Any, field_type: IcebergType, column: str) -> Any:
    """Convert a Python value to a stored default. Raises `SchemaError` if that would change it."""
    try:
        return _to_json(value.as_py() if isinstance(value, pa.Scalar) else value, field_type)
    except (ValueError, TypeError, ArithmeticError) as error:
        reason = f": {error}" if isinstance(error, ValueError) and str(error) else ""
        raise SchemaError(
            f"column {column!r} of type {field_type} cannot default to {value!r}{reason}"
        ) from None


def promote_default(stored: Any, old: IcebergType, new: IcebergType) -> Any:
    """A stored default, after its column's promotion from `old` to `new`."""
    if stored is not None and kind_of(old) == "date":
        return _timestamp(stored, kind_of(new))
    if stored is not None and kind_of(old) == "float":
        return pa.scalar(float(stored), pa.float32()).as_py()
    return stored


def normalize_default(stored: Any, field_type: IcebergType) -> Any:
    """A stored default in floeberg's spelling. Raises `ValueError` if it is not of this type."""
    try:
        return _normalized(stored, field_type)
    except (TypeError, KeyError, ArithmeticError):
        raise ValueError from None


def _normalized(stored: Any, field_type: IcebergType) -> Any:
    match field_type, stored:
        case _, None:
            return None
        case StructType(fields), dict():
            types = {str(field.field_id): field.field_type for field in fields}
            return {key: _normalized(item, types[key]) for key, item in stored.items()}
        case ListType(_, element, required), list() if not (required and None in stored):
            return [_normalized(item, element) for item in stored]
        case MapType(_, key, _, value, required), {"keys": keys, "values": values}:
            keys = _normalized(keys or [], ListType(0, key, True))
            values = _normalized(values or [], ListType(0, value, required))
            return [*zip(keys, values, strict=True)]
        case str(), _:
            return _normalized_primitive(stored, field_type)
    raise TypeError


def _normalized_primitive(stored: Any, field_type: str) -> Any:
    match kind_of(field_type), stored:
        case "binary" | "fixed", _:
            return _primitive(bytes.fromhex(stored), field_type)
        case "time", str():
            # Python 3.10 reads only fractions of three or six digits, and Java writes any number.
            return _timestamp(f"1970-01-01T{stored}", "timestamp")
        case "float" | "double", "NaN" | "Infinity" | "-Infinity":
            return stored
        case "float", _:
            return pa.scalar(_primitive(stored, field_type), pa.float32()).as_py()
    return _primitive(stored, field_type)


def _to_json(value: Any, field_type: IcebergType) -> Any:
    match field_type, value:
        case _, None:
            return None
        case StructType(), Mapping() if not value:
            return {}
        case StructType(), _:
            raise ValueError("a struct defaults to null or {}; give its fields defaults instead")
        case ListType(_, element, required), list() | tuple():
            return [_element(item, element, required) for item in value]
        case MapType(_, key, _, item_type, required), Mapping():
            return {
                "keys": [_element(item, key, True) for item in value],
                "values": [_element(item, item_type, required) for item in value.values()],
            }
        case str(), _:
            return _primitive(value, field_type)
    raise TypeError


def _element(value: Any, field_type: IcebergType, required: bool) -> Any:
    if value is None and required:
        raise ValueError("it holds a null")
    if isinstance(field_type, StructType) and value is not None:
        raise ValueError("a default cannot hold structs")
    return _to_json(value, field_type)


def _primitive(value: Any, field_type: str) -> Any:
    kind = kind_of(field_type)
    match kind, value:
        case ("boolean", bool()) | ("string", str()):
            return value
        case _, bool():
            raise TypeError
        case "int" | "long", int():
            limit = 2 ** (31 if kind == "int" else 63)
            if not -limit <= value < limit:
                raise ValueError("it is out of range")
            return value
        case "float" | "double", int() | float():
            if not math.isfinite(value) or (kind == "float" and abs(value) > _FLOAT_MAX):
                raise ValueError("it is not finite")
            return float(value)
        case "decimal", int() | float() | str() | Decimal():
            precision, scale = numbers_of(field_type)
            exact = Context(prec=precision, traps=[Inexact, InvalidOperation])
            number = Decimal(str(value)).quantize(Decimal(1).scaleb(-scale), context=exact)
            if number.is_finite():
                return format(number, "f")
        case "date", str() | date() if not isinstance(value, datetime):
            return date.fromisoformat(str(value)).isoformat()
        case "time", str() | time():
            if (parsed := time.fromisoformat(str(value))).tzinfo is None:
                return parsed.isoformat(timespec="microseconds")
        case _, str() | date() if kind.startswith("timestamp"):
            return _timestamp(value, kind)
        case "uuid", str() | uuid.UUID():
            return str(uuid.UUID(str(value)))
        case "binary" | "fixed", bytes() if numbers_of(field_type) in ((), (len(value),)):
            return value.hex()
        case "unknown" | "variant" | "geometry" | "geography", _:
            raise ValueError("this type can only default to null")
    raise TypeError


def _timestamp(value: str | date, kind: str) -> str:
    """A timestamp in the stored form. One without an offset is taken as UTC, as in filters."""
    unit, zoned = "ns" if kind.endswith("_ns") else "us", "tz" in kind
    text = pa.array([value if isinstance(value, str) else value.isoformat()])
    try:
        ticks = text.cast(pa.timestamp(unit))
    except pa.ArrowInvalid:
        if not zoned:
            raise ValueError("it is not a timestamp without an offset") from None
        ticks = text.cast(pa.timestamp(unit, "UTC"))
    digits = 9 if unit == "ns" else 6
    seconds, fraction = divmod(ticks[0].value, 10**digits)
    whole = datetime.fromtimestamp(seconds, timezone.utc).replace(tzinfo=None).isoformat()
    return f"{whole}.{fraction:0{digits}}{'+00:00' * zoned}"
