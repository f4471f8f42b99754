"""Converts the schemas and types that users give to Iceberg fields."""

from collections.abc import Mapping
from itertools import count
from typing import Any, TypeAlias

import pyarrow as pa

from floeberg import convert
from floeberg.errors import SchemaError
from floeberg.spec.schema import Field, IcebergType, Schema, TypeLike, field_from_arrow, to_type
from floeberg.spec.schema.text import parse_column_type
from floeberg.spec.schema.types import renumber

SchemaLike: TypeAlias = "Schema | pa.Schema | Mapping[str, TypeLike]"


def to_schema(given: Any, format_version: int) -> Schema:
    """Convert a `Schema`, a PyIceberg schema, anything with an Arrow schema, or a mapping."""
    if isinstance(given, Schema):
        return given
    if hasattr(given, "model_dump_json"):
        return Schema.from_json(given.model_dump_json())
    if hasattr(given, "__arrow_c_schema__"):
        # Arrow's C interface would cut a name at a NUL, and has a nesting limit of its own.
        arrow = given if isinstance(given, pa.Schema) else pa.schema(given)
        fields = [_from_arrow(field, format_version) for field in arrow]
    elif isinstance(given, Mapping):
        fields = [to_field(name, kind, format_version) for name, kind in given.items()]
    else:
        raise SchemaError(
            "a schema is an Arrow schema or a mapping such as {'id': 'long'}, not "
            f"{type(given).__name__}; to make a table from data, use catalog.write"
        )
    return Schema(renumber(fields, count(1)))


def has_ids(given: object) -> bool:
    """Whether a schema comes with field ids of its own, which `to_schema` keeps."""
    return isinstance(given, Schema) or hasattr(given, "model_dump_json")


def to_field(name: str, given: TypeLike, format_version: int) -> Field:
    """A field whose ids are not yet assigned. A type string may end in `not null`."""
    if not isinstance(name, str):
        raise SchemaError(f"a column's name is a string, not {name!r}")
    if isinstance(given, pa.DataType):
        return _from_arrow(pa.field(name, given), format_version)
    if hasattr(given, "model_dump_json"):
        return Field(0, name, _from_pyiceberg(given), False)
    parsed: tuple[IcebergType, bool]
    parsed = parse_column_type(given) if isinstance(given, str) else (to_type(given), False)
    return Field(0, name, *parsed)


def _from_pyiceberg(given: Any) -> IcebergType:
    field = f'{{"id": 0, "name": "", "required": false, "type": {given.model_dump_json()}}}'
    return Schema.from_json(f'{{"type": "struct", "fields": [{field}]}}').fields[0].field_type


def _from_arrow(field: pa.Field, format_version: int) -> Field:
    if format_version >= 3 and isinstance(field.type, pa.BaseExtensionType):
        exact = field_from_arrow(field)
        if exact.field_type in ("variant", "geometry"):
            return exact
    return field_from_arrow(convert.infer_schema(pa.schema([field]), format_version).field(0))
