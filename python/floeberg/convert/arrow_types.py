"""Classifies Arrow types, and maps them to those that Iceberg supports."""

import re
from collections.abc import Iterable

import pyarrow as pa
from pyarrow import types

from floeberg.convert.names import child_path, fold_name, refuse_duplicates
from floeberg.errors import SchemaError
from floeberg.spec.schema.model import MAX_DEPTH, too_deep

COLUMN_LIMIT = 10_000
KEY_LIMIT = 1_000

_TEXT_IDS = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_BYTES_IDS = {kind.id for kind in (pa.binary(), pa.binary(1), pa.large_binary(), pa.binary_view())}
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and not types.is_map(kind)


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_IDS


def is_bytes(kind: pa.DataType) -> bool:
    return kind.id in _BYTES_IDS


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_datetime(kind: pa.DataType) -> bool:
    """Return whether the type is a date or a timestamp."""
    return bool(types.is_date(kind) or types.is_timestamp(kind))


def is_row_number(field: pa.Field) -> bool:
    """Return whether the field is the unnamed index that pandas saves with a filtered frame."""
    return bool(
        re.fullmatch(r"__index_level_[0-9]+__", field.name) and types.is_integer(field.type)
    )


def infer_schema(arrow_schema: pa.Schema, format_version: int) -> pa.Schema:
    """Give each column a type that Iceberg supports. A column of the null type becomes a string.

    Raises:
        SchemaError: A type has no counterpart or nests too deeply, or a name occurs twice.
    """
    for field in arrow_schema:
        _refuse_too_deep(field.type, field.name)
    return pa.schema(_fields(arrow_schema, "", format_version, pa.string()))


def supported_type(kind: pa.DataType, path: str) -> pa.DataType:
    """Like `infer_schema` for one type, but keep null types, empty structs and nanoseconds.

    More data, or the table, may still decide what those become.
    """
    _refuse_too_deep(kind, path)
    return _type(kind, path, 3, pa.null())


def _refuse_too_deep(kind: pa.DataType, path: str) -> None:
    """Refuse a type that no table can have, before recursing into it exhausts the stack.

    The limit for new columns is lower and is applied later, because another engine may have
    created a column that exceeds it.
    """
    level = [kind]
    for _ in range(2 * MAX_DEPTH):
        level = [outer.field(at).type for outer in level for at in range(outer.num_fields)]
        if not level:
            return
    raise too_deep(path)


def refuse_too_many(keys: int, path: str) -> None:
    """Refuse objects whose keys are data. Their struct would have a field for every row."""
    if not path and keys > COLUMN_LIMIT:
        raise SchemaError(f"the rows have more than {COLUMN_LIMIT:,} different keys")
    if path and keys > KEY_LIMIT:
        raise SchemaError(
            f"column {path!r} has more than {KEY_LIMIT:,} different keys; make it a "
            "map<string, ...> or a string with column_types={...}"
        )


def _fields(
    fields: Iterable[pa.Field], path: str, version: int, untyped: pa.DataType
) -> list[pa.Field]:
    result = [
        f.with_type(_type(f.type, child_path(path, f.name), version, untyped)) for f in fields
    ]
    refuse_duplicates((field.name for field in result), repr(path) if path else "the data")
    return result


def _type(kind: pa.DataType, path: str, version: int, untyped: pa.DataType) -> pa.DataType:
    """`untyped` is the type to use where the data has no values to go by."""
    if kind == pa.uuid() or types.is_boolean(kind) or types.is_fixed_size_binary(kind):
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.bool8":
            return pa.bool_()
        if kind.extension_name.endswith((".variant", ".wkb")):
            return kind
        return _type(kind.storage_type, path, version, untyped)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _type(kind.value_type, path, version, untyped)
    if types.is_null(kind):
        return untyped
    if is_text(kind):
        return pa.string()
    if is_bytes(kind):
        return pa.binary()
    if types.is_integer(kind):
        return pa.int32() if kind.bit_width + types.is_unsigned_integer(kind) <= 32 else pa.int64()
    if types.is_floating(kind):
        return pa.float64() if types.is_float64(kind) else pa.float32()
    if types.is_decimal(kind):
        whole, scale = max(kind.precision - kind.scale, 0), max(kind.scale, 0)
        return pa.decimal128(min(whole + scale, 38), min(scale, 38))
    if types.is_date(kind):
        return pa.date32()
    if types.is_time(kind):
        return pa.time64("us")
    if types.is_timestamp(kind):
        unit = "ns" if kind.unit == "ns" and version >= 3 else "us"
        return pa.timestamp(unit, "UTC" if kind.tz else None)
    if types.is_struct(kind):
        if kind.num_fields == 0 and not types.is_null(untyped):
            return untyped  # Parquet cannot store an empty struct.
        return pa.struct(_fields(kind, path, version, untyped))
    if types.is_map(kind):
        key = _type(kind.key_type, child_path(path, "key"), version, pa.string())
        return pa.map_(key, *_fields([kind.item_field.with_name("value")], path, version, untyped))
    if is_list(kind):
        return pa.list_(*_fields([kind.value_field.with_name("element")], path, version, untyped))
    hint = "; convert it to a number of seconds, say" if types.is_duration(kind) else ""
    raise SchemaError(
        f"column {path!r} is of type {kind}, which Iceberg does not have{hint}", column=path
    )


def widen(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """Return the narrowest supported type that holds the values of two supported types.

    The last resort is a string. Arrow's `unify_schemas` has no such fallback, does not combine
    dates with timestamps, and matches the fields of structs only in the same letter case.
    """
    if types.is_null(a) or types.is_null(b):
        return b if types.is_null(a) else a
    if types.is_struct(a) and types.is_struct(b):
        return pa.struct(widen_fields(list(a), list(b)))
    if types.is_map(a) and types.is_map(b):
        return pa.map_(widen(a.key_type, b.key_type), widen(a.item_type, b.item_type))
    if types.is_list(a) and types.is_list(b):
        return pa.list_(pa.field("element", widen(a.value_type, b.value_type)))
    if a == b:
        return a
    if is_number(a) and is_number(b):
        if types.is_floating(a) or types.is_floating(b):
            return pa.float64()
        if types.is_integer(a) and types.is_integer(b):
            return pa.int64()
        whole, scale = map(max, _digits(a), _digits(b))
        return pa.decimal128(min(whole + scale, 38), scale)
    if is_datetime(a) and is_datetime(b):
        stamps = [kind for kind in (a, b) if types.is_timestamp(kind)]
        unit = "ns" if any(kind.unit == "ns" for kind in stamps) else "us"
        return pa.timestamp(unit, "UTC" if any(kind.tz for kind in stamps) else None)
    return pa.binary() if is_bytes(a) and is_bytes(b) else pa.string()


def widen_fields(known: list[pa.Field], more: list[pa.Field]) -> list[pa.Field]:
    """Merge two lists of fields by name. The result is all optional, in order of appearance."""
    result = {field.name: field.type for field in known}
    exact = {field.name for field in more}
    loose = {fold_name(name): name for name in result if name not in exact}
    for field in more:
        name = field.name if field.name in result else loose.pop(fold_name(field.name), field.name)
        result[name] = widen(result.get(name, pa.null()), field.type)
    return [pa.field(name, kind) for name, kind in result.items()]


def _digits(kind: pa.DataType) -> tuple[int, int]:
    """Return how many digits an integer or decimal type has before and after the point."""
    if types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return 10 if types.is_int32(kind) else 19, 0
