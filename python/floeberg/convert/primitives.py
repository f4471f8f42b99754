"""Casts between primitive types that change no value.

Arrow's "safe" cast is not enough: it rounds a double to a float or a decimal, drops the time
of day from a timestamp, and reads an integer as a timestamp.
"""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert.checks import Misfit, every, matches, require
from floeberg.convert.numbers import number_from, without_exponents
from floeberg.convert.text import Spelling, from_text, uuid_text
from floeberg.convert.times import TRUNCATION_HINT

_UTC = {"utc", "etc/utc", "gmt", "etc/gmt", "z", "+00:00", "+0000", "zulu", "uct", "universal"}
_WIDE_DECIMAL = pa.decimal256(76, 0)


def is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_bytes(kind: pa.DataType) -> bool:
    return bool(
        types.is_binary(kind)
        or types.is_large_binary(kind)
        or types.is_binary_view(kind)
        or types.is_fixed_size_binary(kind)
    )


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_moment(kind: pa.DataType) -> bool:
    return bool(types.is_date(kind) or types.is_timestamp(kind))


def cast_primitive(
    values: pa.Array, target: pa.DataType, spelling: Spelling, truncate_nanoseconds: bool
) -> pa.Array:
    source = values.type
    if source == pa.uuid():
        if types.is_string(target):
            return uuid_text(values.storage)
        values, source = values.storage, pa.binary(16)
    if is_text(source):
        text = _compact(values).cast(pa.string())
        if types.is_string(target):
            return text
        return from_text(text, target, spelling, truncate_nanoseconds)
    if is_bytes(source) and (is_bytes(target) or types.is_string(target)):
        return _compact(values).cast(pa.binary()).cast(target)
    if is_bytes(source) and target == pa.uuid():
        return pa.ExtensionArray.from_storage(target, values.cast(pa.binary()).cast(pa.binary(16)))
    if types.is_float16(source):
        values, source = values.cast(pa.float32()), pa.float32()
    if types.is_string(target) and types.is_floating(source):
        # pandas turns a column of long codes into floats as soon as one is missing.
        text = values.cast(target)
        codes = pc.if_else(matches(text, r".*e\+1[0-5]"), text, None)
        return pc.coalesce(without_exponents(codes), text)
    if types.is_string(target) and not (types.is_duration(source) or types.is_interval(source)):
        return values.cast(target)
    if is_number(source) and is_number(target):
        return _number(values, target)
    if is_number(source) and types.is_boolean(target):
        whole = _number(values, pa.int64())
        require(pc.or_(pc.equal(whole, 0), pc.equal(whole, 1)))
        return pc.equal(whole, 1)
    if types.is_boolean(source) and types.is_integer(target):
        return values.cast(target)
    if is_moment(source) and is_moment(target):
        return _moment(values, target, truncate_nanoseconds)
    if types.is_time(source) and types.is_time(target):
        return _in_unit(values, target, truncate_nanoseconds)
    raise Misfit(f"it is of type {source}")


def _compact(values: pa.Array) -> pa.Array:
    """A slice of a huge array, copied so that its offsets fit 32 bits."""
    return pa.concat_arrays([values]) if values.get_total_buffer_size() >= 2**31 else values


def _number(values: pa.Array, target: pa.DataType) -> pa.Array:
    source = values.type
    if types.is_integer(source):
        if types.is_integer(target):
            return values.cast(target)
        if types.is_decimal(target):
            return number_from(values.cast(pa.string()), target)
        try:
            return values.cast(target)
        except pa.ArrowInvalid:  # Arrow refuses all large integers, also those that are exact
            result = values.cast(target, safe=False)
            require(pc.equal(result.cast(source), values), "it would be rounded")
            return result
    if types.is_floating(source) and types.is_integer(target):
        return values.cast(target)
    if types.is_floating(source) and types.is_floating(target):
        result = values.cast(target)
        kept = pc.or_(pc.equal(result.cast(source), values), pc.is_nan(values))
        if not every(kept):
            # The double 0.1 and the float 0.1 differ in bits, but are both the number 0.1.
            printed = result.cast(pa.string()).cast(source)
            require(pc.or_(kept, pc.equal(printed, values)), "it would be rounded")
        return result
    # Decimal digits are the common ground: Arrow's arithmetic between these types is inexact.
    result = number_from(values.cast(pa.string()), target)
    if types.is_floating(target):
        back = number_from(result.cast(pa.string()), _widest(source))
        require(pc.equal(back, values.cast(back.type)), "it would be rounded")
    return result


def _widest(decimal: pa.DataType) -> pa.DataType:
    return pa.decimal256(76, decimal.scale) if decimal.scale > 0 else _WIDE_DECIMAL


def _moment(values: pa.Array, target: pa.DataType, truncate_nanoseconds: bool) -> pa.Array:
    source = values.type
    zone = source.tz if types.is_timestamp(source) else None
    keeps_zone = types.is_timestamp(target) and target.tz is not None
    if zone and not keeps_zone and zone.lower() not in _UTC:
        raise Misfit(f"it is in the time zone {zone}, which the column cannot hold")
    if types.is_date(source):
        values = values.cast(pa.date32()).cast(pa.timestamp("s"))
    elif zone:
        values = values.view(pa.timestamp(source.unit))
    if types.is_date(target):
        days = values.cast(target)
        require(pc.equal(days.cast(values.type), values), "it has a time of day")
        return days
    return _in_unit(values, pa.timestamp(target.unit), truncate_nanoseconds).view(target)


def _in_unit(values: pa.Array, target: pa.DataType, truncate_nanoseconds: bool) -> pa.Array:
    if values.type.unit != "ns" or target.unit == "ns":
        return values.cast(target)
    nanos = values.view(pa.int64())
    micros = pc.divide(nanos, 1000)
    whole = pc.multiply(micros, 1000)
    if truncate_nanoseconds:  # towards the past, so that 23:59:59.999999999 keeps its day
        micros = pc.subtract(micros, pc.less(nanos, whole).cast(pa.int64()))
    else:
        require(pc.equal(whole, nanos), TRUNCATION_HINT)
    return micros.view(target)
