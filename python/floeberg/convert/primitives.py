"""Casts between primitive types, refusing any cast that would change a value.

Arrow's "safe" cast is not enough. It rounds a double to a float or a decimal, drops the time of
day from a timestamp, and reads an integer as a timestamp.
"""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert.arrow_types import is_bytes, is_datetime, is_number, is_text
from floeberg.convert.checks import CastError, every, matches, require, try_cast
from floeberg.convert.numbers import parse_numbers
from floeberg.convert.text import Notation, parse_text, uuid_text
from floeberg.convert.times import cast_datetime, cast_unit


def cast_primitive(
    values: pa.Array, target: pa.DataType, notation: Notation, truncate_nanoseconds: bool
) -> pa.Array:
    """Cast `values` to `target`, reading strings in the given notation.

    Raises:
        pyarrow.ArrowInvalid: A value would change. A `CastError` may say why.
    """
    source = values.type
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    if types.is_nested(source):
        raise CastError
    if source == pa.uuid():
        if types.is_string(target):
            return uuid_text(values.storage)
        values, source = values.storage, pa.binary(16)
    if is_text(source):
        return parse_text(
            _compact(values).cast(pa.string()), target, notation, truncate_nanoseconds
        )
    if is_bytes(source) and (is_bytes(target) or types.is_string(target) or target == pa.uuid()):
        return _compact(values).cast(pa.binary()).cast(target)
    if types.is_float16(source):
        values, source = values.cast(pa.float32()), pa.float32()
    if types.is_string(target) and types.is_floating(source):
        return _float_text(values)
    if types.is_string(target) and not (types.is_duration(source) or types.is_interval(source)):
        return values.cast(target)
    if is_number(source) and is_number(target):
        return _cast_number(values, target)
    if is_number(source) and types.is_boolean(target):
        whole = _cast_number(values, pa.int64())
        require(pc.or_(pc.equal(whole, 0), pc.equal(whole, 1)))
        return whole.cast(target)
    if types.is_boolean(source) and types.is_integer(target):
        return values.cast(target)
    if is_datetime(source) and is_datetime(target):
        return cast_datetime(values, target, truncate_nanoseconds)
    if types.is_time(source) and types.is_time(target):
        return cast_unit(values, target, truncate_nanoseconds)
    raise CastError(f"it is of type {source}")


def _compact(values: pa.Array) -> pa.Array:
    """Copy a slice of a huge array, so that its offsets fit in 32 bits."""
    return pa.concat_arrays([values]) if values.get_total_buffer_size() >= 2**31 else values


def _float_text(values: pa.Array) -> pa.Array:
    """Format floats, writing those of 11 to 16 digits in full rather than with an exponent.

    pandas turns a column of long codes, such as phone numbers, into floats if one is missing.
    """
    text = values.cast(pa.string())
    codes = pc.if_else(matches(text, r".*e\+1[0-5]"), text, None).cast(pa.decimal128(38, 10))
    return pc.coalesce(pc.ascii_rtrim(pc.ascii_rtrim(codes.cast(pa.string()), "0"), "."), text)


def _cast_number(values: pa.Array, target: pa.DataType) -> pa.Array:
    source = values.type
    if types.is_decimal(source) or types.is_decimal(target):
        # Go through decimal digits, because Arrow's arithmetic between these types is inexact.
        result = parse_numbers(values.cast(pa.string()), target)
        if types.is_floating(target):
            back = parse_numbers(result.cast(pa.string()), pa.decimal256(76, max(source.scale, 0)))
            require(pc.equal(back, values.cast(back.type)), "it would be rounded")
        return result
    if types.is_integer(target):
        return values.cast(target)
    if types.is_integer(source) and (result := try_cast(values, target)) is not None:
        return result
    # Arrow's safe cast refuses all large integers, even those that a float holds exactly.
    result = values.cast(target, safe=False)
    kept = pc.or_(pc.equal(result.cast(source), values), pc.is_nan(result))
    if types.is_floating(source) and not every(kept):
        # The double 0.1 and the float 0.1 differ in their bits, but both are the number 0.1.
        kept = pc.or_(kept, pc.equal(result.cast(pa.string()).cast(source), values))
    require(kept, "it would be rounded")
    return result
