"""Takes rows out of Debezium's change events, which it calls envelopes.

An envelope has `op`, and the row as it was `before` and `after` the change. Kafka Connect's JSON
converter may put it under `payload`, next to a `schema` that tells how each value is encoded.
"""

import base64
import binascii
import datetime as dt
import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from itertools import filterfalse, islice
from typing import Any, TypeAlias, cast

import pyarrow as pa
from pyarrow import types

from floeberg.convert.checks import abbreviate
from floeberg.convert.nested import type_finder
from floeberg.convert.python_values import Conversion, batch_of
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.load.encoding import text_blocks
from floeberg.load.json_objects import parse_objects
from floeberg.load.reader import FileReader

CHANGE_TYPE = "_change_type"
"""The column that gets each envelope's `op`. A table's changelog has the same one."""

_Decode: TypeAlias = Callable[[Any], Any]
_ROWS = 20_000
_EPOCH = dt.datetime(1970, 1, 1)
_NANOSECONDS = {"ms": 1_000_000, "us": 1000, "ns": 1}
_UNAVAILABLE = "__debezium_unavailable_value"
_AS_BYTES = _UNAVAILABLE.encode()
_AS_BASE64 = base64.b64encode(_AS_BYTES).decode()
_AS_UUID = str(uuid.UUID(bytes=hashlib.md5(_AS_BYTES, usedforsecurity=False).digest(), version=3))
_PLACEHOLDERS: dict[type, tuple[object, ...]] = {
    str: (_UNAVAILABLE, _AS_BASE64, f'{{"{_UNAVAILABLE}":"{_UNAVAILABLE}"}}'),
    list: ([_UNAVAILABLE], [_AS_BASE64], [_AS_UUID], [*_AS_BYTES]),
    dict: ({_UNAVAILABLE: _UNAVAILABLE},),
}
"""What stands for a large value that an update left unchanged, in each type of column."""


def is_tombstone(event: object) -> bool:
    """Whether this is the empty message that follows a delete in Kafka."""
    if isinstance(event, Mapping) and event.keys() == {"schema", "payload"}:
        event = event["payload"]
    return event is None


def is_envelope(event: object, columns: Sequence[pa.Field]) -> bool:
    """Whether an object is a change event, and not a row of a table with these columns."""
    if not isinstance(event, Mapping) or {"before", "after"} & {field.name for field in columns}:
        return False
    if event.keys() == {"schema", "payload"}:
        return is_envelope(event["payload"], columns)
    images = [event[key] for key in ("before", "after") if key in event]
    has_no_row = event.get("op") in ("t", "m") and isinstance(event.get("source"), Mapping)
    return (
        "op" in event
        and (bool(images) or has_no_row)
        and all(isinstance(i, Mapping | None) for i in images)
    )


def declared_types(events: Iterable[Any]) -> dict[str, str]:
    """The Iceberg type of each column that the events' schemas settle, if the first has a schema.

    Numbers get the widest type of their kind, so the source can widen its own columns later.
    """
    found: dict[str, str | None] = {}
    last = None
    for event in filterfalse(is_tombstone, events):
        schema = event.get("schema") if isinstance(event, Mapping) and "payload" in event else None
        if schema is None and last is None:
            break
        if schema not in (None, last):
            last = schema
            with suppress(KeyError, TypeError, ValueError):  # Reading the event reports that.
                found |= {field["field"]: _declared(field) for field in _row_fields(schema)}
    return {name: kind for name, kind in found.items() if kind and isinstance(name, str)}


class Envelopes:
    """Turns envelopes into rows.

    Args:
        columns: The table's columns. Without a `schema`, their types tell how to decode values.
        time_unit: The unit of times and timestamps that are numbers, if no `schema` tells it.
        extra: Fields of the envelope to add to each row, such as `source.lsn`.
    """

    def __init__(
        self, columns: Sequence[pa.Field], time_unit: str | None, extra: Sequence[str]
    ) -> None:
        self._type_of, self._time_unit, self._extra = type_finder(columns), time_unit, extra
        self._schema: object = None
        self._described: dict[str, _Decode] | None = None
        self._by_type: dict[str, _Decode | None] = {}

    def rows(self, events: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """The row of each event. Tombstones are left out."""
        for number, event in enumerate(events, start=1):
            if isinstance(event, Mapping) and "payload" in event:
                self._describe(event.get("schema"), number)
                event = event["payload"]
            if event is not None:
                yield self._row(event, number)

    def _describe(self, schema: Any, number: int) -> None:
        if schema is None or schema == self._schema:
            return
        try:
            decoders = {field["field"]: _described(field) for field in _row_fields(schema)}
        except (KeyError, TypeError, ValueError):
            raise InvalidArgumentError(f"event {number} has a malformed schema") from None
        self._schema = schema
        self._described = {name: decode for name, decode in decoders.items() if decode}

    def _row(self, event: Any, number: int) -> dict[str, Any]:
        op = event.get("op") if isinstance(event, Mapping) else None
        if not isinstance(op, str):
            raise InvalidArgumentError(f"event {number} has no op, unlike the first event")
        image = event.get("before" if op.lower() == "d" else "after")
        # An event of another kind, such as a truncation, has no row. It is refused for its op.
        if not isinstance(image, Mapping) and op.lower() in "cdru":
            raise InvalidArgumentError(f"event {number} has the op {op!r}, but no row")
        row = {}
        for name, value in image.items() if isinstance(image, Mapping) else ():
            if value in _PLACEHOLDERS.get(type(value), ()):
                continue
            decode = None if value is None else self._decoder(name)
            try:
                row[name] = decode(value) if decode else value
            except (ArithmeticError, KeyError, TypeError, ValueError, binascii.Error) as error:
                why = f": {error}" if isinstance(error, _UnknownUnit) else ""
                raise SchemaError(
                    f"event {number}, column {name!r}: cannot decode {abbreviate(value)}{why}",
                    column=name,
                ) from None
        for path in self._extra:
            value = event
            for step in path.split("."):
                value = value.get(step) if isinstance(value, Mapping) else None
            if value is not None:
                row.setdefault(path, value)
        return row | {CHANGE_TYPE: op}

    def _decoder(self, name: str) -> _Decode | None:
        if self._described is not None:
            return self._described.get(name)
        if name not in self._by_type:
            self._by_type[name] = _for_type(self._type_of(name), self._time_unit)
        return self._by_type[name]


class DebeziumReader(FileReader):
    """Reads a JSON file of envelopes."""

    format = "json"
    is_text = True
    extra: Sequence[str] = ()

    def first_event(self) -> dict[str, Any] | None:
        """The first object of the file that is not a tombstone, if there is one."""
        with closing(text_blocks(self, whole_lines=False)) as blocks:
            return next(filterfalse(is_tombstone, self._events(blocks)), None)

    def declared_types(self) -> dict[str, str]:
        with closing(text_blocks(self, whole_lines=False)) as blocks:
            return declared_types(self._events(blocks))

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        envelopes = Envelopes(self.known, self.options.get("time_unit"), self.extra)
        rows = envelopes.rows(self._events(text_blocks(self, whole_lines=False)))
        while chunk := [*islice(rows, _ROWS)]:
            yield batch_of(chunk, wanted, Conversion(marks_omitted=self.marks_omitted))

    def _events(self, blocks: Iterator[tuple[int, bytes]]) -> Iterator[dict[str, Any]]:
        return parse_objects(self, (block for _, block in blocks), 1, skips_null=True)


class _UnknownUnit(ValueError):
    pass


def _row_fields(schema: Any) -> list[Mapping[str, Any]]:
    images = [field for field in schema["fields"] if field["field"] in ("before", "after")]
    return [field for image in images for field in image["fields"]]


def _logical_name(field: Mapping[str, Any]) -> str:
    return str(field.get("name") or "").rpartition(".")[2]


def _declared(field: Mapping[str, Any]) -> str | None:
    if (name := _logical_name(field)) == "Decimal":
        scale = int(field["parameters"]["scale"])
        return f"decimal(38, {scale})" if 0 <= scale <= 38 else None
    if field["type"] == "array":
        return (element := _declared(field["items"])) and f"list<{element}>"
    return _DECLARED.get(name if name in _LOGICAL_TYPES else field["type"])


def _described(field: Mapping[str, Any]) -> _Decode | None:
    """How to decode the values of a field of Kafka Connect's schema, if they are not plain."""
    name = _logical_name(field)
    if name in _LOGICAL_TYPES:
        return _LOGICAL_TYPES[name]
    if name == "Decimal":
        return partial(_decimal, int(field["parameters"]["scale"]))
    if field["type"] == "array" and (each := _described(field["items"])):
        return lambda values: [None if value is None else each(value) for value in values]
    return _binary if field["type"] == "bytes" else None


def _for_type(kind: pa.DataType, time_unit: str | None) -> _Decode | None:
    """How to decode the values for a column of the table. Text is left for the cast to parse."""
    if types.is_binary(kind) or types.is_large_binary(kind):
        return _binary
    if types.is_decimal(kind):
        return lambda value: _variable_decimal(value) if isinstance(value, Mapping) else value
    if not types.is_temporal(kind):
        return None
    decode = partial(_time if types.is_time(kind) else _timestamp, time_unit)
    decode_number = _date if types.is_date(kind) else decode
    return lambda value: decode_number(value) if isinstance(value, int) else value


def _binary(value: str) -> bytes:
    return base64.b64decode(value, validate=True)


def _decimal(scale: int, value: Any) -> Any:
    """The converter writes a number if its `decimal.format` is `NUMERIC`, and else base64."""
    if type(value) is not str:
        return value
    return Decimal(f"{int.from_bytes(_binary(value), 'big', signed=True)}E{-scale}")


def _variable_decimal(value: Mapping[str, Any]) -> Any:
    return _decimal(value["scale"], value["value"])


def _date(days: int) -> dt.date:
    return _EPOCH.date() + dt.timedelta(days)


def _timestamp(unit: str | None, count: int) -> dt.datetime | str:
    """Python's times have no nanoseconds, so a value with some becomes text."""
    if unit is None:
        raise _UnknownUnit("the event has no schema, so set time_unit to ms, us or ns")
    microseconds, rest = divmod(count * _NANOSECONDS[unit], 1000)
    moment = _EPOCH + dt.timedelta(microseconds=microseconds)
    return f"{moment.isoformat(timespec='microseconds')}{rest:03}" if rest else moment


def _time(unit: str | None, count: int) -> dt.time | str:
    moment = _timestamp(unit, count)
    if not str(moment).startswith("1970-01-01"):
        raise ValueError
    return moment.partition("T")[2] if isinstance(moment, str) else moment.time()


def _instant(text: str) -> dt.datetime | str:
    """Text with nanoseconds is left for the cast to the column's type."""
    with suppress(pa.ArrowInvalid):
        return cast("dt.datetime", pa.scalar(text).cast(pa.timestamp("us", "UTC")).as_py())
    return text


_DECLARED = {
    **dict.fromkeys(("int8", "int16", "int32", "int64"), "long"),
    **dict.fromkeys(("float", "float32", "double", "float64"), "double"),
    **dict.fromkeys(("Time", "MicroTime"), "time"),
    **dict.fromkeys(("Timestamp", "MicroTimestamp"), "timestamp"),
    "ZonedTimestamp": "timestamptz",
    "Date": "date",
    "boolean": "boolean",
    "string": "string",
    "bytes": "binary",
}
_LOGICAL_TYPES: dict[str, _Decode] = {
    "Date": _date,
    "Time": partial(_time, "ms"),
    "MicroTime": partial(_time, "us"),
    "NanoTime": partial(_time, "ns"),
    "Timestamp": partial(_timestamp, "ms"),
    "MicroTimestamp": partial(_timestamp, "us"),
    "NanoTimestamp": partial(_timestamp, "ns"),
    "ZonedTimestamp": _instant,
    "VariableScaleDecimal": _variable_decimal,
}
"""By the last part of their names, which Debezium and Kafka Connect use with the same meaning."""
