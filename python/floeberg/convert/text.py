"""Strings into the other primitive types."""

from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.convert import numbers, times
from floeberg.convert.checks import Misfit, every, matches, require, some

NULL_SPELLINGS = (
    *("", "NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "NaT"),
    *("NULL", "null", "Null", "None", "\\N"),
)
NAN_SPELLINGS = ("NaN", "nan", "NAN")
# Excel spells booleans in the language of its user.
_TRUE = ("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar")
_UUID = "(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"


class Spelling(Protocol):
    """How the strings of one column are to be read."""

    def cleaned(self, text: pa.Array, *, keep_nan: bool) -> pa.Array:
        """Without padding, and with null for whatever means null."""

    def plain_numbers(self, text: pa.Array) -> pa.Array: ...

    def date_order(self, text: pa.Array) -> str | None: ...


class Strict:
    """The strings of a frame were not typed by hand: only a program's spelling is a number."""

    def cleaned(self, text: pa.Array, *, keep_nan: bool) -> pa.Array:
        return text

    def plain_numbers(self, text: pa.Array) -> pa.Array:
        number = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?"
        require(matches(text, f"{number}|{numbers.NOT_FINITE}"))
        return text

    def date_order(self, text: pa.Array) -> str | None:
        return None


def nulled(text: pa.Array, spellings: Sequence[str]) -> pa.Array:
    longest = max(len(spelling.encode()) for spelling in spellings)
    if every(pc.greater(pc.binary_length(text), longest)):
        return text
    mask = pc.is_in(text, pa.array(spellings, pa.string()))
    return pc.if_else(mask, None, text) if some(mask) else text


def from_text(
    text: pa.Array, target: pa.DataType, spelling: Spelling, truncate_nanoseconds: bool
) -> pa.Array:
    if pa.types.is_binary(target) or pa.types.is_fixed_size_binary(target):
        return text.cast(pa.binary()).cast(target)
    text = spelling.cleaned(text, keep_nan=pa.types.is_floating(target))
    if text.null_count == len(text):
        return pa.nulls(len(text), target)
    if pa.types.is_boolean(target):
        index = pc.index_in(pc.ascii_lower(text), pa.array(_TRUE + _FALSE))
        if index.null_count > text.null_count:
            raise Misfit
        return pc.less(index, len(_TRUE))
    if pa.types.is_integer(target) or pa.types.is_floating(target) or pa.types.is_decimal(target):
        return numbers.number_from(spelling.plain_numbers(text), target)
    if pa.types.is_date(target) or pa.types.is_timestamp(target):
        if (quick := times.iso_moments(text, target)) is not None:
            return quick
        return times.moment_from(text, target, spelling.date_order(text), truncate_nanoseconds)
    if pa.types.is_time(target):
        return times.time_from(text, truncate_nanoseconds)
    if target == pa.uuid() and every(matches(text, _UUID)):
        return _uuid_from(text)
    raise Misfit


def _uuid_from(text: pa.Array) -> pa.Array:
    digits = pc.fill_null(pc.replace_substring(text, "-", ""), "0" * 32)
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(digits)], digits), "")[0].as_py()
    data = pa.py_buffer(bytes.fromhex(joined))
    raw = pa.Array.from_buffers(pa.binary(16), len(text), [None, data])
    return pa.ExtensionArray.from_storage(pa.uuid(), pc.if_else(text.is_valid(), raw, None))


def uuid_text(raw: pa.Array) -> pa.Array:
    """The usual spelling of 16-byte values."""
    data = memoryview(raw.buffers()[1])[raw.offset * 16 : (raw.offset + len(raw)) * 16]
    digits = pa.Array.from_buffers(
        pa.binary(32), len(raw), [None, pa.py_buffer(data.hex().encode())]
    )
    text = pc.if_else(raw.is_valid(), digits.cast(pa.binary()).cast(pa.string()), None)
    return pc.replace_substring_regex(text, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
