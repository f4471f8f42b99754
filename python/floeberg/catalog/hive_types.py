"""The conventions that Hive and Glue share: type names, database names and table parameters."""

from floeberg.catalog.state import Identifier, Kind
from floeberg.errors import CatalogError, InvalidArgumentError, NoSuchTableError, NoSuchViewError
from floeberg.spec.schema.types import IcebergType, ListType, MapType, StructType, kind_of

ENTRY_TYPES: dict[Kind, str] = {"table": "EXTERNAL_TABLE", "view": "VIRTUAL_VIEW"}
TYPE_PARAMETERS: dict[Kind, str] = {"table": "ICEBERG", "view": "ICEBERG-VIEW"}
"""The values of an entry's parameter `table_type`."""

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


def iceberg_kind(parameters: dict[str, str]) -> Kind | None:
    """Whether an entry with these parameters is an Iceberg table, an Iceberg view, or neither."""
    marker = parameters.get("table_type", "").upper()
    return next((kind for kind, value in TYPE_PARAMETERS.items() if value == marker), None)


def not_iceberg(identifier: Identifier, kind: Kind, catalog: str) -> CatalogError:
    """The error for an entry of another format, or one without a metadata file."""
    error = NoSuchTableError if kind == "table" else NoSuchViewError
    return error(f"{'.'.join(identifier)!r} in {catalog} is not an Iceberg {kind}")
