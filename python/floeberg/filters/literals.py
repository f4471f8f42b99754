"""The values that a filter compares columns with, and how each is written in filter text.

A literal is a plain Python value wherever Python has an exact type for it. Dates and times are
counts instead, because `datetime` has no nanoseconds and no years after 9999.
"""

import datetime as dt
import math
import numbers
import uuid
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from floeberg.errors import FilterError

NANOS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NANOS_PER_DAY = 86_400 * 10**9
_DAYS_PER_400_YEARS = 146_097
_EPOCH = dt.datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=dt.timezone.utc)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_MICROSECOND = dt.timedelta(microseconds=1)


class Date(msgspec.Struct, frozen=True):
    """A date, as days since 1970-01-01."""

    days: int


class Time(msgspec.Struct, frozen=True):
    """A time of day, as nanoseconds since midnight."""

    nanos: int


class Timestamp(msgspec.Struct, frozen=True):
    """An instant, as nanoseconds since 1970-01-01 00:00 UTC.

    `zoned` records whether it was given with a time zone. A time without one is compared as UTC.
    """

    nanos: int
    zoned: bool = False


Literal: TypeAlias = (
    bool | int | float | Decimal | str | bytes | uuid.UUID | Date | Time | Timestamp
)
"""A value in a filter. It is never NaN, and a `Decimal` is finite."""


def to_literal(value: Any) -> Literal | None:
    """Convert a value of Python, NumPy, pandas or pyarrow, without loss. Any null gives None.

    Raises `FilterError` for NaN, and for a type that no column can be compared with.
    """
    if type(value) is int or value is None:
        return value
    match value:
        case str():
            return valid_unicode(str.__str__(value), "the value")
        case float() | Decimal():
            if value.is_nan() if isinstance(value, Decimal) else math.isnan(value):
                raise FilterError("NaN equals nothing; use is_nan()")
            return value if isinstance(value, Decimal) and value.is_finite() else float(value)
        case dt.datetime():
            return _from_datetime(value)
        case dt.date():
            return Date(value.toordinal() - _EPOCH_ORDINAL)
        case bool() | uuid.UUID() | Date() | Time() | Timestamp():
            return value
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case dt.time():
            if value.utcoffset() is not None:
                raise FilterError(f"a time column has no time zone, but {value} has one")
            seconds = (value.hour * 60 + value.minute) * 60 + value.second
            return Time(seconds * 10**9 + value.microsecond * 1000)
    return _from_library(value)


def valid_unicode(text: str, what: str) -> str:
    """Return the text, after checking that it has no lone surrogate, which UTF-8 cannot encode."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise FilterError(
                f"{what} is not valid Unicode at position {error.start + 1}"
            ) from None
    return text


def _from_datetime(value: dt.datetime) -> Timestamp | None:
    if hasattr(value, "to_datetime64"):  # pandas: a Timestamp has nanoseconds, and NaT is null
        return _from_datetime64(value.to_datetime64(), zoned=value.tzinfo is not None)
    zoned = value.utcoffset() is not None
    since_epoch = dt.datetime.__sub__(value, _EPOCH_UTC if zoned else _EPOCH)
    return Timestamp(since_epoch // _MICROSECOND * 1000, zoned)


def _from_datetime64(value: Any, *, zoned: bool) -> Timestamp | None:
    if value != value:  # NaT
        return None
    unit = value.dtype.name.removeprefix("datetime64[").removesuffix("]")
    if unit not in NANOS_PER_UNIT:
        unit = "ns" if unit.endswith("s") else "s"
    converted = value.astype(f"datetime64[{unit}]")
    if converted != value:
        raise FilterError(f"{value} cannot be expressed in whole nanoseconds")
    return Timestamp(int(converted.astype("int64")) * NANOS_PER_UNIT[unit], zoned)


def _from_library(value: Any) -> Literal | None:
    """Types are recognised by name, so that no library is imported for the sake of the test."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    match library, kind:
        case "pyarrow", _ if hasattr(value, "as_py"):
            return _from_arrow_scalar(value, kind) if value.is_valid else None
        case "numpy", "datetime64":
            return _from_datetime64(value, zoned=False)
        case "numpy", _:
            is_scalar = getattr(value, "ndim", None) == 0 and kind != "timedelta64"
            if is_scalar and type(item := value.item()) is not type(value):
                return to_literal(item)
        case "pandas", "NAType":
            return None
        case _ if isinstance(value, numbers.Integral):
            return int(value)
    raise FilterError(f"a filter cannot compare with a value of type {kind}")


def _from_arrow_scalar(scalar: Any, kind: str) -> Literal | None:
    match kind:
        case "TimestampScalar":
            nanos = scalar.value * NANOS_PER_UNIT[scalar.type.unit]
            return Timestamp(nanos, scalar.type.tz is not None)
        case "Time32Scalar" | "Time64Scalar":
            return Time(scalar.value * NANOS_PER_UNIT[scalar.type.unit])
        case "Date32Scalar":
            return Date(scalar.value)
        case "DictionaryScalar":
            return to_literal(scalar.value)
    return to_literal(scalar.as_py())


def literal_text(value: Literal | None) -> str:
    """The value as filter text."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case float() if math.isinf(value):
            return "1e999" if value > 0 else "-1e999"
        case int() | float() | Decimal():
            return str(value)
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case uuid.UUID():
            return f"UUID '{value}'"
        case Date(days):
            return f"DATE '{_date_text(days)}'"
        case Time(nanos):
            return f"TIME '{_time_text(nanos)}'"
        case Timestamp(nanos, zoned):
            days, rest = divmod(nanos, _NANOS_PER_DAY)
            return f"TIMESTAMP '{_date_text(days)}T{_time_text(rest)}{'+00:00' if zoned else ''}'"


def _date_text(days: int) -> str:
    # The calendar repeats every 400 years, which brings any date into the range of `dt.date`.
    cycles, rest = divmod(days + _EPOCH_ORDINAL - 1, _DAYS_PER_400_YEARS)
    date = dt.date.fromordinal(rest + 1)
    year = date.year + 400 * cycles
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}-{date.month:02}-{date.day:02}"


def _time_text(nanos: int) -> str:
    seconds, fraction = divmod(nanos, 10**9)
    whole = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{whole}.{fraction:09}".removesuffix("000") if fraction else whole


def encode(value: Literal | None) -> object:
    """The literal as the core takes it: a built-in value as it is, and any other with a tag."""
    match value:
        case int() | str():
            pass
        case Date(days):
            return "date", days
        case Timestamp(nanos, zoned):
            return "timestamptz" if zoned else "timestamp", nanos
        case Time(nanos):
            return "time", nanos
        case Decimal():
            return "decimal", str(value)
        case uuid.UUID():
            return "uuid", value.bytes
    return value


def decode(encoded: Any) -> Literal:
    """The inverse of `encode`, for the literals that the core returns."""
    match encoded:
        case "date", days:
            return Date(days)
        case "timestamp" | "timestamptz" as tag, nanos:
            return Timestamp(nanos, tag == "timestamptz")
        case "time", nanos:
            return Time(nanos)
        case "decimal", digits:
            return Decimal(digits)
        case "uuid", raw:
            return uuid.UUID(bytes=raw)
    value: Literal = encoded
    return value
