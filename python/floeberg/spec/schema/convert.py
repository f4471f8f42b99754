"""Converts the type strings and Arrow types that users give to Iceberg types."""

from __future__ import annotations

from functools import cache
from itertools import count
from typing import TYPE_CHECKING, TypeAlias

from floeberg.errors import SchemaError
from floeberg.spec.schema.model import MAX_DEPTH, Schema, too_deep
from floeberg.spec.schema.text import decimal_type, parse_type
from floeberg.spec.schema.types import Field, IcebergType, ListType, MapType, StructType, renumber

if TYPE_CHECKING:
    import pyarrow as pa

TypeLike: TypeAlias = "IcebergType | pa.DataType"

_EXTENSIONS = {
    "arrow.uuid": "uuid",
    "arrow.bool8": "boolean",
    "arrow.parquet.variant": "variant",
    "parquet.variant": "variant",
    "geoarrow.wkb": "geometry",
}


def to_type(given: TypeLike) -> IcebergType:
    """The Iceberg type for a type string or an Arrow type. Field ids are not yet assigned."""
    import pyarrow as pa

    if isinstance(given, str):
        return parse_type(given)
    if isinstance(given, StructType | ListType | MapType):
        return given
    if isinstance(given, pa.DataType):
        return _from_arrow(given, ())
    raise SchemaError(f"a type is a string such as 'long', or an Arrow type, not {given!r}")


def schema_from_arrow(arrow: pa.Schema) -> Schema:
    """An Iceberg schema with ids from 1. A field that is not nullable becomes required."""
    return Schema(renumber([field_from_arrow(field) for field in arrow], count(1)))


def field_from_arrow(field: pa.Field, above: tuple[str, ...] = ()) -> Field:
    """An Iceberg field whose ids are not yet assigned. Its doc is the Arrow metadata key `doc`."""
    metadata = field.metadata or {}
    extension = _EXTENSIONS.get(metadata.get(b"ARROW:extension:name", b"").decode(errors="replace"))
    field_type = extension or _from_arrow(field.type, (*above, field.name))
    doc = metadata.get(b"doc", b"").decode(errors="replace")
    return Field(0, field.name, field_type, not field.nullable, doc or None)


def _from_arrow(arrow: pa.DataType, path: tuple[str, ...]) -> IcebergType:
    import pyarrow as pa

    if len(path) > MAX_DEPTH:
        raise too_deep(path[0])
    where = f"column {'.'.join(path)!r}: " if path else ""
    if isinstance(arrow, pa.BaseExtensionType):
        return _EXTENSIONS.get(arrow.extension_name) or _from_arrow(arrow.storage_type, path)
    if primitive := _primitives_by_arrow_id().get(arrow.id):
        return primitive
    if pa.types.is_timestamp(arrow):
        return f"timestamp{'tz' if arrow.tz else ''}{'_ns' if arrow.unit == 'ns' else ''}"
    if pa.types.is_decimal(arrow):
        try:
            return decimal_type(arrow.precision, arrow.scale)
        except SchemaError as error:
            raise SchemaError(f"{where}{error}") from None
    if pa.types.is_fixed_size_binary(arrow):
        return f"fixed[{arrow.byte_width}]"
    if pa.types.is_dictionary(arrow) or pa.types.is_run_end_encoded(arrow):
        return _from_arrow(arrow.value_type, path)
    if pa.types.is_struct(arrow):
        return StructType(tuple(field_from_arrow(field, path) for field in arrow))
    if pa.types.is_map(arrow):
        key, value = (field_from_arrow(f, path) for f in (arrow.key_field, arrow.item_field))
        return MapType(0, key.field_type, 0, value.field_type, value.required)
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)
    if isinstance(arrow, lists) or pa.types.is_large_list_view(arrow):
        element = field_from_arrow(arrow.value_field, path)
        return ListType(0, element.field_type, element.required)
    raise SchemaError(f"{where}Iceberg has no type for Arrow's {arrow}")


@cache
def _primitives_by_arrow_id() -> dict[int, str]:
    import pyarrow as pa

    primitives = {
        "boolean": [pa.bool_()],
        "int": [pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16()],
        "long": [pa.int64(), pa.uint32(), pa.uint64()],
        "float": [pa.float16(), pa.float32()],
        "double": [pa.float64()],
        "date": [pa.date32(), pa.date64()],
        "time": [pa.time32("s"), pa.time64("us")],
        "string": [pa.string(), pa.large_string(), pa.string_view()],
        "binary": [pa.binary(), pa.large_binary(), pa.binary_view()],
        "unknown": [pa.null()],
    }
    return {arrow.id: name for name, types in primitives.items() for arrow in types}
