"""The conventions that Hive and Glue share: type names, database names and table parameters."""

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
    """Spell a type as Hive does, for catalog browsers. Readers use the metadata file's schema."""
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
    """The database for a namespace. Hive and Glue have one level of them, in lower case."""
    if len(namespace) != 1:
        raise InvalidArgumentError(
            f"this catalog has no nested namespaces, so {'.'.join(namespace)!r} cannot be one"
        )
    return namespace[0].lower()


def is_iceberg(parameters: dict[str, str]) -> bool:
    return parameters.get("table_type", "").upper() == "ICEBERG"
