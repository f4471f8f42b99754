"""The Arrow types that Iceberg can store, for columns that no table describes yet."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

import pyarrow as pa
from pyarrow import types

from floeberg.convert.primitives import is_bytes, is_moment, is_number, is_text
from floeberg.errors import SchemaError
from floeberg.spec.schema.model import MAX_DEPTH, too_deep

COLUMN_LIMIT = 10_000
KEY_LIMIT = 1_000


def is_list(kind: pa.DataType) -> bool:
    return bool(
        types.is_list(kind)
        or types.is_large_list(kind)
        or types.is_fixed_size_list(kind)
        or types.is_list_view(kind)
        or types.is_large_list_view(kind)
    )


def folded(name: str) -> str:
    """What is left of a name without its letter case and padding."""
    return normalize("NFC", name).strip().casefold()


def joined(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def is_row_number(field: pa.Field) -> bool:
    """Whether it is the unnamed index that pandas saves along with a filtered frame."""
    return bool(
        re.fullmatch(r"__index_level_[0-9]+__", field.name) and types.is_integer(field.type)
    )


def infer_schema(arrow_schema: pa.Schema, format_version: int) -> pa.Schema:
    """The storable form of each column. One that has no values to tell its type is text."""
    for field in arrow_schema:
        refuse_too_deep(field.type, field.name)
    return pa.schema(_fields(arrow_schema, "", format_version, pa.string()))


def storable_type(kind: pa.DataType, path: str) -> pa.DataType:
    """Like `infer_schema`, but leaving open what more data or a table may settle."""
    refuse_too_deep(kind, path)
    return _type(kind, path, 3, pa.null())


def refuse_too_deep(kind: pa.DataType, path: str) -> None:
    """Stops a type that no table can have before it exhausts a stack. The limit for new columns is
    lower, and is applied later, because another engine may have made a column that is past it."""
    level = [kind]
    for _ in range(2 * MAX_DEPTH):
        level = [outer.field(at).type for outer in level for at in range(outer.num_fields)]
        if not level:
            return
    raise too_deep(path)


def refuse_too_many(keys: int, path: str) -> None:
    """Objects whose keys are data would become a struct with a field for every row."""
    if not path and keys > COLUMN_LIMIT:
        raise SchemaError(f"the rows have more than {COLUMN_LIMIT:,} different keys")
    if path and keys > KEY_LIMIT:
        raise SchemaError(
            f"column {path!r} has more than {KEY_LIMIT:,} different keys; make it a "
            "map<string, ...> or a string with column_types={...}"
        )


def refuse_duplicates(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise SchemaError(f"{where} has {count} columns named {name!r}")


def _fields(
    fields: Iterable[pa.Field], path: str, version: int, untyped: pa.DataType
) -> list[pa.Field]:
    result = [_field(field, field.name, path, version, untyped) for field in fields]
    refuse_duplicates((field.name for field in result), repr(path) if path else "the data")
    return result


def _field(field: pa.Field, name: str, parent: str, version: int, untyped: pa.DataType) -> pa.Field:
    kind = _type(field.type, joined(parent, name), version, untyped)
    return pa.field(name, kind, field.nullable, field.metadata)


def _type(kind: pa.DataType, path: str, version: int, untyped: pa.DataType) -> pa.DataType:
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
    if is_number(kind):
        return _number(kind)
    if types.is_date(kind):
        return pa.date32()
    if types.is_time(kind):
        return pa.time64("us")
    if types.is_timestamp(kind):
        unit = "ns" if kind.unit == "ns" and version >= 3 else "us"
        return pa.timestamp(unit, "UTC" if kind.tz else None)
    if types.is_struct(kind):
        if kind.num_fields == 0 and not types.is_null(untyped):
            return untyped  # Parquet has no empty groups
        return pa.struct(_fields(kind, path, version, untyped))
    if types.is_map(kind):
        return pa.map_(
            _type(kind.key_type, joined(path, "key"), version, pa.string()),
            _field(kind.item_field, "value", path, version, untyped),
        )
    if is_list(kind):
        return pa.list_(_field(kind.value_field, "element", path, version, untyped))
    hint = "; convert it to a number of seconds, say" if types.is_duration(kind) else ""
    raise SchemaError(f"column {path!r} is of type {kind}, which Iceberg does not have{hint}")


def _number(kind: pa.DataType) -> pa.DataType:
    if types.is_floating(kind):
        return pa.float64() if types.is_float64(kind) else pa.float32()
    if types.is_decimal(kind):
        scale = max(kind.scale, 0)
        whole = max(kind.precision - kind.scale, 0)
        return pa.decimal128(min(whole + scale, 38), min(scale, 38))
    bits = kind.bit_width + types.is_unsigned_integer(kind)
    return pa.int32() if bits <= 32 else pa.int64()


def widen(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """The narrowest storable type for the values of two storable types. Text holds anything."""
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
        (whole_a, scale_a), (whole_b, scale_b) = _digits(a), _digits(b)
        scale = max(scale_a, scale_b)
        return pa.decimal128(min(max(whole_a, whole_b) + scale, 38), scale)
    if is_moment(a) and is_moment(b):
        stamps = [kind for kind in (a, b) if types.is_timestamp(kind)]
        unit = "ns" if any(kind.unit == "ns" for kind in stamps) else "us"
        return pa.timestamp(unit, "UTC" if any(kind.tz for kind in stamps) else None)
    if is_bytes(a) and is_bytes(b):
        return pa.binary()
    return pa.string()


def widen_fields(known: list[pa.Field], more: list[pa.Field]) -> list[pa.Field]:
    """The union of two lists of fields by name, all optional, in the order of first sight."""
    result = {field.name: field.type for field in known}
    exact = {field.name for field in more}
    loose = {folded(name): name for name in result if name not in exact}
    for field in more:
        name = field.name if field.name in result else loose.pop(folded(field.name), field.name)
        result[name] = widen(result.get(name, pa.null()), field.type)
    return [pa.field(name, kind) for name, kind in result.items()]


def _digits(kind: pa.DataType) -> tuple[int, int]:
    if types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return 10 if types.is_int32(kind) else 19, 0
