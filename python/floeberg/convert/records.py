"""Python values into Arrow arrays, a column at a time.

Arrow's own conversion goes by the first value: it drops the time from a datetime that follows a
date, and fails on a column of mixed kinds. Here the kinds of all values decide.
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

from floeberg.convert.checks import shown
from floeberg.convert.gaps import with_gaps
from floeberg.convert.storable import folded, joined, refuse_too_many
from floeberg.errors import SchemaError
from floeberg.spec.schema.model import MAX_DEPTH, too_deep


class Digits(str):
    """A JSON number as it was written, so that a decimal or text column loses none of it."""

    __slots__ = ()


class Conversion(NamedTuple):
    """How values are converted, and how far into a column the conversion has come."""

    nulls: Collection[str] = ()
    """The strings that are null, where they stand among values of another kind."""
    marks_gaps: bool = False
    """Whether to tell a missing key from None, as `floeberg.convert.gaps` describes."""
    depth: int = 1

    def deeper(self) -> "Conversion":
        return self._replace(depth=self.depth + 1)


_PLAIN = Conversion()
_NUMBERS = {int, float, Decimal, Digits}
_FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


def batch_of(
    rows: Sequence[Mapping[Any, Any]], wanted: Sequence[pa.Field], how: Conversion = _PLAIN
) -> pa.RecordBatch:
    """`wanted` says which values are maps or text, where that is known; it forces nothing else."""
    if not any(rows):
        return pa.record_batch([pa.nulls(len(rows))], names=[""]).select([])
    return pa.RecordBatch.from_struct_array(_struct(rows, pa.struct(wanted), "", how))


def array_of(
    values: Sequence[Any], wanted: pa.DataType, path: str, how: Conversion = _PLAIN
) -> pa.Array:
    # Another engine may have made a column that is deeper than the limit for new ones.
    if how.depth > MAX_DEPTH and types.is_null(wanted):
        raise too_deep(path)
    kinds = set(map(type, values)) - {type(None)}
    if missing := {kind for kind in kinds if kind.__name__ in ("NAType", "NaTType")}:  # pandas'
        return array_of([None if type(v) in missing else v for v in values], wanted, path, how)
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {str}:
        return _converted(values, pa.large_string(), path)
    if any(_is_numpy(kind) for kind in kinds):
        return array_of([_plain(value) for value in values], wanted, path, how)
    if types.is_string(wanted) and not kinds <= {bytes, bytearray}:
        return _text(values, path)
    if str in kinds and all(value in how.nulls for value in values if type(value) is str):
        return array_of([None if type(v) is str else v for v in values], wanted, path, how)
    if float in kinds and not kinds <= _NUMBERS and all(v != v for v in values if type(v) is float):
        # Among values that are not numbers, NaN is how pandas marks a missing one.
        return array_of([None if type(v) is float else v for v in values], wanted, path, how)
    if all(issubclass(kind, Mapping) for kind in kinds):
        if types.is_map(wanted):
            pairs = [None if v is None else list(v.items()) for v in values]
            return _map(pairs, wanted, path, how.deeper())
        return _struct(values, wanted, path, how.deeper())
    if all(issubclass(kind, list | tuple | set | frozenset) for kind in kinds):
        if types.is_map(wanted) and _are_pairs(values):
            return _map(values, wanted, path, how.deeper())
        inner = wanted.value_type if types.is_list(wanted) else pa.null()
        items = array_of(_flat(values), inner, joined(path, "element"), how.deeper())
        return pa.ListArray.from_arrays(_offsets(values), items, mask=_missing(values))
    if kinds <= _NUMBERS:
        return _numbers(values, kinds, wanted, path)
    if all(issubclass(kind, date) for kind in kinds) and kinds != {date}:
        return _moments(values, path)
    if kinds == {UUID}:
        raw = pa.array([value and value.bytes for value in values], pa.binary(16))
        return pa.ExtensionArray.from_storage(pa.uuid(), raw)
    if kinds == {time} and (zoned := next((v for v in values if v and v.tzinfo), None)):
        raise SchemaError(f"column {path!r}: {zoned} has a time zone, which no time column holds")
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
                raise SchemaError(
                    f"column {path!r}: cannot store {shown(value)}, of type {type(value).__name__}"
                ) from error
        raise SchemaError(f"column {path!r}: {error}") from error


def _struct(
    rows: Sequence[Mapping[Any, Any] | None], wanted: pa.DataType, path: str, how: Conversion
) -> pa.Array:
    keys = list(dict.fromkeys(chain.from_iterable(filter(None, rows))))
    if not keys:
        return pa.array([None if row is None else {} for row in rows], pa.struct([]))
    known = list(wanted) if types.is_struct(wanted) else []
    refuse_too_many(len(keys) - len(known), path)
    exact = {field.name: field.type for field in known}
    loose = {folded(field.name): field.type for field in known}
    children = [
        array_of(
            [None if row is None else row.get(key) for row in rows],
            exact.get(key, loose.get(folded(str(key)), pa.null())),
            joined(path, str(key)),
            how,
        )
        for key in keys
    ]
    if how.marks_gaps:
        children = [
            with_gaps(child, pa.array([row is not None and key not in row for row in rows]))
            if child.null_count
            else child
            for key, child in zip(keys, children, strict=True)
        ]
    return pa.StructArray.from_arrays(children, list(map(str, keys)), mask=_missing(rows))


def _map(values: Sequence[Any], wanted: pa.DataType, path: str, how: Conversion) -> pa.Array:
    """As a list of pairs, which unlike a map can hold a null key until it is refused by row."""
    pairs, how = _flat(values), how._replace(nulls=())
    keys = array_of([pair[0] for pair in pairs], wanted.key_type, joined(path, "key"), how)
    items = array_of([pair[1] for pair in pairs], wanted.item_type, joined(path, "value"), how)
    entries = pa.StructArray.from_arrays([keys, items], ["key", "value"])
    return pa.ListArray.from_arrays(_offsets(values), entries, mask=_missing(values))


def _numbers(values: Sequence[Any], kinds: set[type], wanted: pa.DataType, path: str) -> pa.Array:
    if Digits in kinds:
        read = Decimal if types.is_decimal(wanted) or types.is_integer(wanted) else float
        return array_of([read(v) if type(v) is Digits else v for v in values], wanted, path)
    try:
        if Decimal not in kinds:
            return pa.array(values)
    except _FAILURES:
        pass  # integers beyond 64 bits, or beside floats and beyond 53
    try:
        exact = pa.array([None if value is None else Decimal(str(value)) for value in values])
    except _FAILURES:
        return _text(values, path)
    if not types.is_decimal128(exact.type):
        return _text(values, path)
    return exact.cast(pa.decimal128(38, exact.type.scale))  # room for the values of later writes


def _moments(values: Sequence[Any], path: str) -> pa.Array:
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
    # The zone decides only whether these may go into a column without one.
    zone = shifted.strftime("%z") if shifted else ""
    name = f"{zone[:3]}:{zone[3:5]}" if zone else "UTC"
    return _converted(stamps, pa.timestamp(unit, name), path)


def _text(values: Sequence[Any], path: str) -> pa.Array:
    return _converted([_spelled(value, path) for value in values], pa.large_string(), path)


def _spelled(value: Any, path: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value != value:
        return None  # how pandas and NumPy mark missing text
    if isinstance(value, bool | Mapping | list | tuple):
        try:
            return _json(value, path)
        except RecursionError:
            raise too_deep(path) from None
    if isinstance(value, int | float | Decimal | date | time | UUID):
        return str(value)
    raise SchemaError(
        f"column {path!r}: cannot store {shown(value)}, of type {type(value).__name__}, as text"
    )


def _json(value: Any, path: str) -> str:
    if isinstance(value, Digits):
        return value
    if isinstance(value, Mapping):
        pairs = (f"{_json(str(key), path)}:{_json(item, path)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_json(item, path) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False, default=lambda item: _spelled(item, path))


def _is_numpy(kind: type) -> bool:
    return kind.__module__ == "numpy" and kind.__name__ not in ("datetime64", "timedelta64")


def _plain(value: Any) -> Any:
    if not _is_numpy(type(value)):
        return value
    return list(value) if value.dtype.kind in "mM" else value.tolist()


def _are_pairs(lists: Sequence[Any]) -> bool:
    return all(isinstance(item, list | tuple) and len(item) == 2 for item in _flat(lists))


def _flat(lists: Sequence[Any]) -> list[Any]:
    return list(chain.from_iterable(filter(None, lists)))


def _offsets(lists: Sequence[Any]) -> pa.Array:
    return pa.array(accumulate((len(item or ()) for item in lists), initial=0), pa.int32())


def _missing(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())
