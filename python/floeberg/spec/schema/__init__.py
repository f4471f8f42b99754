"""Iceberg's types and schemas.

`types` defines the types and walks through nested ones, and `model` defines `Schema`. `text` parses
type strings, `convert` translates Arrow types, and `defaults` handles default values.
"""

from floeberg.spec.schema.convert import TypeLike, field_from_arrow, schema_from_arrow, to_type
from floeberg.spec.schema.model import ColumnName, Schema
from floeberg.spec.schema.types import Field, IcebergType, ListType, MapType, StructType

__all__ = [
    "ColumnName",
    "Field",
    "IcebergType",
    "ListType",
    "MapType",
    "Schema",
    "StructType",
    "TypeLike",
    "field_from_arrow",
    "schema_from_arrow",
    "to_type",
]
