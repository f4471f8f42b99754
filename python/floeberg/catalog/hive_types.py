"""Iceberg's types in Hive's spelling, which Glue uses too. They only describe a table to people
and to catalog browsers: readers take the schema from the metadata file."""

from floeberg.catalog.state import Identifier
from floeberg.errors import InvalidArgumentError
from floeberg.spec.schema.types import IcebergType, ListType, MapType, StructType, kind_of

_PRIMITIVES = {
    "long": "bigint",
    "fixed": "binary",
    "geometry": "binary",
    "geography": "binary",
    "timestamptz": "timestamp",
    "timestamp_ns": "timestamp",
    "timestamptz_ns": "timestamp",
    **{kind: kind for kind in ("boolean", "int", "float", "double", "date", "timestamp", "binary")},
}


def hive_type(field_type: IcebergType) -> str:
    match field_type:
        case StructType(fields):
            return f"struct<{','.join(f'{f.name}:{hive_type(f.field_type)}' for f in fields)}>"
        case ListType():
            return f"array<{hive_type(field_type.element_type)}>"
        case MapType():
            return f"map<{hive_type(field_type.key_type)},{hive_type(field_type.value_type)}>"
    if kind_of(field_type) == "decimal":
        return field_type.replace(" ", "")
    return _PRIMITIVES.get(kind_of(field_type), "string")


def database_of(namespace: Identifier) -> str:
    """Hive and Glue have one level of namespaces, and fold names to lower case."""
    if len(namespace) != 1:
        raise InvalidArgumentError(
            f"this catalog has no nested namespaces, so {'.'.join(namespace)!r} cannot be one"
        )
    return namespace[0].lower()


def is_iceberg(parameters: dict[str, str]) -> bool:
    return parameters.get("table_type", "").upper() == "ICEBERG"
