"""Converts Python objects to Arrow arrays, one column at a time.

Arrow's own conversion goes by the first value. It drops the time from a datetime that follows a
date, and fails on a column of mixed types. Here the types of all the values decide, and
`pyarrow.array` then converts them.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa
from pyarrow import types

from floeberg.convert.arrow_types import refuse_too_many
from floeberg.convert.checks import abbreviate
from floeberg.convert.names import child_path
from floeberg.convert.nested import type_finder
from floeberg.convert.omitted import mark_omitted
from floeberg.errors import SchemaError
from floeberg.spec.schema.model import MAX_DEPTH, too_deep


class JsonNumber(str):
    """A JSON number as it was written, so that a decimal or text column loses none of it."""

    __slots__ = ()


class Conversion(NamedTuple):
    """The settings of a conversion.

    Attributes:
        nulls: The strings that mean null when they stand among values of another type.
        marks_omitted: Whether to tell a missing key from None. See `floeberg.convert.omitted`.
        depth: How deeply the current values are nested in their column.
    """

    nulls: Collection[str] = ()
    marks_omitted: bool = False
    depth: int = 1

    def deeper(self) -> "Conversion":
        return self._replace(depth=self.depth + 1)


_PLAIN = Conversion()
_NUMBERS = {int, float, Decimal, JsonNumber}
_FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


def batch_of(
    rows: Sequence[Mapping[Any, Any]], wanted: Sequence[pa.Field], how: Conversion = _PLAIN
) -> pa.RecordBatch:
    """Convert dicts to a batch. `wanted` guides the conversion as it does in `array_of`."""
    if not any(rows):
        return pa.record_batch([pa.nulls(len(rows))], names=[""]).select([])
    return pa.RecordBatch.from_struct_array(_struct(rows, pa.struct(wanted), "", how))


def array_of(
    values: Sequence[Any], wanted: pa.DataType, path: str, how: Conversion = _PLAIN
) -> pa.Array:
    """Convert the values of the column at `path` to the Arrow type that fits all of them.

    `wanted` is the type of the table's column, or the null type if there is none. It decides
    whether dicts are maps and whether values are kept as text. The result still needs a cast.
    """
    # Another engine may have created a column that is deeper than the limit for new ones.
    if how.depth > MAX_DEPTH and types.is_null(wanted):
        raise too_deep(path)
    kinds = set(map(type, values)) - {type(None)}

    def with_nulls_for(*null_kinds: type) -> pa.Array:
        return array_of([None if type(v) in null_kinds else v for v in values], wanted, path, how)

    if pandas_nulls := [kind for kind in kinds if kind.__name__ in ("NAType", "NaTType")]:
        return with_nulls_for(*pandas_nulls)
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {str}:
        return _converted(values, pa.large_string(), path)
    if any(_is_numpy(kind) for kind in kinds):
        return array_of([_from_numpy(value) for value in values], wanted, path, how)
    if types.is_string(wanted) and not kinds <= {bytes, bytearray}:
        return _text(values, path)
    if str in kinds and all(value in how.nulls for value in values if type(value) is str):
        return with_nulls_for(str)
    if float in kinds and not kinds <= _NUMBERS and all(v != v for v in values if type(v) is float):
        return with_nulls_for(float)  # pandas marks a missing value of any type with NaN.
    if all(issubclass(kind, Mapping) for kind in kinds):
        if types.is_map(wanted):
            pairs = [None if v is None else list(v.items()) for v in values]
            return _map(pairs, wanted, path, how.deeper())
        return _struct(values, wanted, path, how.deeper())
    if all(issubclass(kind, list | tuple | set | frozenset) for kind in kinds):
        if types.is_map(wanted) and _are_pairs(values):
            return _map(values, wanted, path, how.deeper())
        inner = wanted.value_type if types.is_list(wanted) else pa.null()
        items = array_of(_flat(values), inner, child_path(path, "element"), how.deeper())
        return pa.ListArray.from_arrays(_offsets(values), items, mask=_null_mask(values))
    if kinds <= _NUMBERS:
        return _numbers(values, kinds, wanted, path)
    if all(issubclass(kind, date) for kind in kinds) and kinds != {date}:
        return _datetimes(values, path)
    if kinds == {UUID}:
        return pa.array([value and value.bytes for value in values], pa.uuid())
    if kinds == {time} and (zoned := next((v for v in values if v and v.tzinfo), None)):
        raise SchemaError(
            f"column {path!r}: {zoned} has a time zone, which no time column holds", column=path
        )
    if len(kinds) == 1 or kinds <= {bytes, bytearray, memoryview}:
        return _converted(values, None, path)
    return _text(values, path)


def _converted(values: Sequence[Any], kind: pa.DataType | None, path: str) -> pa.Array:
    try:
        return pa.array(values, kind)
    except _FAILURES as error:
        for value in values:
            try:
                pa.scalar(value, kind)
            except _FAILURES:
                raise SchemaError(_cannot_store(value, path), column=path) from error
        raise SchemaError(f"column {path!r}: {error}", column=path) from error


def _cannot_store(value: Any, path: str) -> str:
    return f"column {path!r}: cannot store {abbreviate(value)}, of type {type(value).__name__}"


def _struct(
    rows: Sequence[Mapping[Any, Any] | None], wanted: pa.DataType, path: str, how: Conversion
) -> pa.Array:
    keys = list(dict.fromkeys(chain.from_iterable(filter(None, rows))))
    if not keys:
        return pa.array([None if row is None else {} for row in rows], pa.struct([]))
    known = list(wanted) if types.is_struct(wanted) else []
    refuse_too_many(len(keys) - len(known), path)
    type_of, children = type_finder(known), []
    for key in keys:
        values = [None if row is None else row.get(key) for row in rows]
        child = array_of(values, type_of(str(key)), child_path(path, str(key)), how)
        if how.marks_omitted and child.null_count:
            child = mark_omitted(child, pa.array([r is not None and key not in r for r in rows]))
        children.append(child)
    return pa.StructArray.from_arrays(children, list(map(str, keys)), mask=_null_mask(rows))


def _map(values: Sequence[Any], wanted: pa.DataType, path: str, how: Conversion) -> pa.Array:
    """Build a list of pairs. Unlike a map it can hold a null key, which the cast refuses by row."""
    pairs, how = _flat(values), how._replace(nulls=())
    keys = array_of([pair[0] for pair in pairs], wanted.key_type, child_path(path, "key"), how)
    items = array_of([pair[1] for pair in pairs], wanted.item_type, child_path(path, "value"), how)
    entries = pa.StructArray.from_arrays([keys, items], ["key", "value"])
    return pa.ListArray.from_arrays(_offsets(values), entries, mask=_null_mask(values))


def _numbers(values: Sequence[Any], kinds: set[type], wanted: pa.DataType, path: str) -> pa.Array:
    if JsonNumber in kinds:
        read = Decimal if types.is_decimal(wanted) or types.is_integer(wanted) else float
        return array_of([read(v) if type(v) is JsonNumber else v for v in values], wanted, path)
    try:
        if Decimal not in kinds:
            return pa.array(values)
    except _FAILURES:
        pass  # An integer has more than 64 bits, or more than 53 among floats.
    try:
        exact = pa.array([None if value is None else Decimal(str(value)) for value in values])
    except _FAILURES:
        return _text(values, path)
    if not types.is_decimal128(exact.type):
        return _text(values, path)
    return exact.cast(pa.decimal128(38, exact.type.scale))  # Leave room for later writes.


def _datetimes(values: Sequence[Any], path: str) -> pa.Array:
    stamps = [
        value if value is None or isinstance(value, datetime) else datetime.combine(value, time())
        for value in values
    ]
    present = [stamp for stamp in stamps if stamp is not None]
    unit = "ns" if any(getattr(stamp, "nanosecond", 0) for stamp in present) else "us"
    zones = [stamp.tzinfo for stamp in present if stamp.tzinfo is not None]
    if not zones:
        return _converted(stamps, pa.timestamp(unit), path)
    shifted = next((stamp for stamp in present if stamp.utcoffset()), None)
    # The zone only decides whether these values may go into a column without a time zone.
    zone = shifted.strftime("%z") if shifted else ""
    name = f"{zone[:3]}:{zone[3:5]}" if zone else "UTC"
    return _converted(stamps, pa.timestamp(unit, name), path)


def _text(values: Sequence[Any], path: str) -> pa.Array:
    return _converted([_as_text(value, path) for value in values], pa.large_string(), path)


def _as_text(value: Any, path: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value != value:
        return None  # pandas and NumPy mark missing text with NaN.
    if isinstance(value, bool | Mapping | list | tuple):
        try:
            return _json(value, path)
        except RecursionError:
            raise too_deep(path) from None
    if isinstance(value, int | float | Decimal | date | time | UUID):
        return str(value)
    raise SchemaError(f"{_cannot_store(value, path)}, as text", column=path)


def _json(value: Any, path: str) -> str:
    """Format a value as JSON. `json.dumps` alone would put quotes around a `JsonNumber`."""
    if isinstance(value, JsonNumber):
        return value
    if isinstance(value, Mapping):
        pairs = (f"{_json(str(key), path)}:{_json(item, path)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_json(item, path) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False, default=lambda item: _as_text(item, path))


def _is_numpy(kind: type) -> bool:
    return kind.__module__ == "numpy" and kind.__name__ not in ("datetime64", "timedelta64")


def _from_numpy(value: Any) -> Any:
    if not _is_numpy(type(value)):
        return value
    return list(value) if value.dtype.kind in "mM" else value.tolist()


def _are_pairs(lists: Sequence[Any]) -> bool:
    return all(isinstance(item, list | tuple) and len(item) == 2 for item in _flat(lists))


def _flat(lists: Sequence[Any]) -> list[Any]:
    return list(chain.from_iterable(filter(None, lists)))


def _offsets(lists: Sequence[Any]) -> pa.Array:
    return pa.array(accumulate((len(item or ()) for item in lists), initial=0), pa.int32())


def _null_mask(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())
