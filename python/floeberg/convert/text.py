"""Parses strings into the other primitive types, and formats UUIDs."""

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert import numbers, times
from floeberg.convert.arrow_types import is_bytes, is_datetime, is_number
from floeberg.convert.checks import CastError, every, matches, require

# Excel writes booleans in the language of its user.
_TRUE = ("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar")
_UUID = "(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_NUMBER = rf"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{{1,3}})?|{numbers.NOT_FINITE}"


class Notation:
    """How the strings of one column write nulls, numbers and dates.

    This class is the strict notation of frames, whose strings a program made. `floeberg.load` has
    a lenient subclass for text files.
    """

    def clean(self, text: pa.Array, *, keep_nan: bool) -> pa.Array:
        """Strip padding, and replace the strings that mean null with nulls."""
        return text

    def plain_numbers(self, text: pa.Array) -> pa.Array:
        """Rewrite numbers in the form that `numbers.parse_numbers` takes."""
        require(matches(text, _NUMBER))
        return text

    def date_order(self, text: pa.Array) -> str | None:
        """Return the order of the parts in dates such as 01/02/2024, or None to refuse them."""
        return None


def parse_text(
    text: pa.Array, target: pa.DataType, notation: Notation, truncate_nanoseconds: bool
) -> pa.Array:
    """Parse strings as `target`. Raise `ArrowInvalid` if one is not a value of that type."""
    if pa.types.is_string(target):
        return text
    if is_bytes(target):
        return text.cast(pa.binary()).cast(target)
    text = notation.clean(text, keep_nan=pa.types.is_floating(target))
    if text.null_count == len(text):
        return pa.nulls(len(text), target)
    if pa.types.is_boolean(target):
        index = pc.index_in(pc.ascii_lower(text), pa.array(_TRUE + _FALSE))
        require(pc.equal(index.is_valid(), text.is_valid()))
        return pc.less(index, len(_TRUE))
    if is_number(target):
        return numbers.parse_numbers(notation.plain_numbers(text), target)
    if is_datetime(target):
        if (from_iso := times.try_iso(text, target)) is not None:
            return from_iso
        return times.parse_datetimes(text, target, notation.date_order(text), truncate_nanoseconds)
    if pa.types.is_time(target):
        return times.parse_times(text, truncate_nanoseconds)
    if target == pa.uuid() and every(matches(text, _UUID)):
        return _parse_uuids(text)
    raise CastError


def _parse_uuids(text: pa.Array) -> pa.Array:
    """Arrow has no kernel for hexadecimal, so one call to Python decodes all digits at once."""
    digits = pc.fill_null(pc.replace_substring(text, "-", ""), "0" * 32)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(digits)], digits), "")[0].as_py()
    data = pa.py_buffer(bytes.fromhex(joined))
    raw = pa.Array.from_buffers(pa.binary(16), len(text), [None, data])
    return pa.ExtensionArray.from_storage(pa.uuid(), pc.if_else(text.is_valid(), raw, None))


def uuid_text(raw: pa.Array) -> pa.Array:
    """Format 16-byte values as UUIDs, with hyphens."""
    data = memoryview(raw.buffers()[1])[raw.offset * 16 : (raw.offset + len(raw)) * 16]
    hexadecimal = pa.py_buffer(data.hex().encode())
    digits = pa.Array.from_buffers(pa.binary(32), len(raw), [None, hexadecimal])
    text = pc.if_else(raw.is_valid(), digits.cast(pa.binary()).cast(pa.string()), None)
    return pc.replace_substring_regex(text, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
