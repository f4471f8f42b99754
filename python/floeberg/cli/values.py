"""Converts Arrow values to JSON and to text, without losing precision."""

import math
from collections.abc import Callable
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from floeberg.convert.arrow_types import is_bytes, is_list, is_text
from floeberg.convert.nested import map_entries
from floeberg.convert.text import uuid_text

encode_json = msgspec.json.Encoder(decimal_format="number").encode
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def json_values(values: pa.Array) -> list[Any]:
    """Values to encode as JSON. Times and uuids become strings, binary hex, and maps objects."""
    values = _unwrapped(values)
    kind = values.type
    if types.is_struct(kind):
        columns = [json_values(child) for child in values.flatten()]
        rows = zip(*columns, strict=True) if columns else [()] * len(values)
        is_named = len({*kind.names}) == len(columns)  # DuckDB's `(1, 2)` has unnamed fields.
        shown = [dict(zip(kind.names, row, strict=True)) if is_named else row for row in rows]
        valid = values.is_valid().to_pylist()
        return [row if keep else None for row, keep in zip(shown, valid, strict=True)]
    if types.is_map(kind):
        entries: Any = map_entries(values)
        keys, items = entries.flatten().flatten()
        pairs = list(zip(text_values(keys).to_pylist(), json_values(items), strict=True))
        return [None if row is None else dict(row) for row in _grouped(entries, pairs)]
    if is_list(kind):
        return _grouped(values, json_values(values.flatten()))
    if types.is_floating(kind):
        numbers = values.cast(pa.string()).cast(pa.float64()) if kind != pa.float64() else values
        return [
            n if n is None or math.isfinite(n) else _NOT_FINITE[str(n)] for n in numbers.to_pylist()
        ]
    if types.is_union(kind):
        return [*_members(values, json_values)]
    if types.is_integer(kind) or types.is_decimal(kind) or types.is_boolean(kind):
        return list(values.to_pylist())
    text = text_values(values)
    if types.is_timestamp(kind):
        text = pc.replace_substring(text, " ", "T")
    return list(text.to_pylist())


def text_values(values: pa.Array) -> pa.Array:
    """The values as an array of strings. Structs, lists and maps are written as JSON."""
    values = _unwrapped(values)
    kind = values.type
    if is_text(kind):
        return values.cast(pa.string())
    if kind == pa.uuid():
        return uuid_text(values.storage)
    if is_bytes(kind):
        return pa.array([None if v is None else v.hex() for v in values.to_pylist()], pa.string())
    if types.is_union(kind):
        return pa.array(
            _members(values, lambda member: text_values(member).to_pylist()), pa.string()
        )
    if types.is_interval(kind):
        return pa.array([v and _interval(*v) for v in values.to_pylist()], pa.string())
    if types.is_nested(kind):
        encoded = [None if v is None else encode_json(v) for v in json_values(values)]
        return pa.array(encoded, pa.string())
    if types.is_timestamp(kind) or types.is_time(kind):
        zoned = types.is_timestamp(kind) and kind.tz
        text = (values.view(pa.timestamp(kind.unit)) if zoned else values).cast(pa.string())
        text = pc.replace_substring_regex(text, r"\.0+$|(\.(?:[0-9]{3})+?)(?:000)+$", r"\1")
        return _with_infinities(
            values, pc.binary_join_element_wise(text, "Z", "") if zoned else text
        )
    text = values.cast(pa.string())
    if types.is_date32(kind):
        return _with_infinities(values, text)
    if types.is_decimal(kind) and pc.match_substring(text, "E").true_count:
        return pa.array([None if v is None else f"{v:f}" for v in values.to_pylist()], pa.string())
    if types.is_floating(kind):  # Write 1.0, so that readers do not infer integers.
        return pc.replace_substring_regex(text, "^(-?[0-9]+)$", r"\1.0")
    return text


def _with_infinities(values: pa.Array, text: pa.Array) -> pa.Array:
    """Spell out DuckDB's infinite dates and times, which it stores as the largest integers."""
    bits = values.type.bit_width
    ticks, most = values.view(pa.type_for_alias(f"int{bits}")), 2 ** (bits - 1) - 1
    for end, word in ((most, "infinity"), (-most, "-infinity")):
        if (found := pc.equal(ticks, end)).true_count:
            text = pc.if_else(found, word, text)
    return text


def _interval(months: int, days: int, nanos: int) -> str:
    """An interval as an ISO 8601 duration."""
    seconds = f"{Decimal(nanos).scaleb(-9).normalize():f}"
    date = f"{months}M" * bool(months) + f"{days}D" * bool(days)
    return f"P{date}" + f"T{seconds}S" * bool(nanos or not date)


def _members(union: pa.Array, convert: Callable[[pa.Array], list[Any]]) -> list[Any]:
    """Each row's value in a sparse union, converted by `convert`."""
    members = {code: convert(union.field(at)) for at, code in enumerate(union.type.type_codes)}
    return [members[row.type_code][number] for number, row in enumerate(union)]


def _unwrapped(values: pa.Array) -> pa.Array:
    if types.is_dictionary(values.type):
        return values.dictionary_decode()
    is_wrapped = isinstance(values.type, pa.BaseExtensionType) and values.type != pa.uuid()
    return values.storage if is_wrapped else values


def _grouped(lists: pa.Array, items: list[Any]) -> list[Any]:
    remaining = iter(items)
    lengths = pc.list_value_length(lists).to_pylist()
    return [None if length is None else list(islice(remaining, length)) for length in lengths]
