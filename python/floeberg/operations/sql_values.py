"""Writes the DuckDB expressions that give a value the type of a column, or its default."""

from typing import Any

from floeberg.spec.schema import Field, IcebergType, ListType, MapType, StructType
from floeberg.spec.schema.types import children, kind_of, numbers_of

_DUCKDB_TYPES = {
    "boolean": "BOOLEAN",
    "int": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "timestamp_ns": "TIMESTAMP_NS",
    "string": "VARCHAR",
    "uuid": "UUID",
    "binary": "BLOB",
    "fixed": "BLOB",
}


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def duckdb_type(field_type: IcebergType) -> str | None:
    """DuckDB's name for a type, or None if it has no type that holds the same values."""
    if kind_of(field_type) == "decimal":
        precision, scale = numbers_of(str(field_type))
        return f"DECIMAL({precision}, {scale})"
    if isinstance(field_type, str):
        return _DUCKDB_TYPES.get(kind_of(field_type))
    fields = children(field_type)
    types = [name for field in fields if (name := duckdb_type(field.field_type))]
    if not fields or len(types) < len(fields):
        return None
    if isinstance(field_type, ListType):
        return f"{types[0]}[]"
    if isinstance(field_type, MapType):
        return f"MAP({types[0]}, {types[1]})"
    named = (f"{quoted_name(f.name)} {name}" for f, name in zip(fields, types, strict=True))
    return f"STRUCT({', '.join(named)})"


def cast_sql(expression: str, field_type: IcebergType) -> str:
    """Cast as DuckDB's own INSERT would. Without such a type, the value is converted later."""
    name = duckdb_type(field_type)
    return f"CAST(({expression}) AS {name})" if name else f"({expression})"


def default_sql(field: Field) -> str:
    """The value that a write stores if it leaves the column out."""
    return cast_sql(_literal(field.write_default, field.field_type), field.field_type)


def _literal(stored: Any, field_type: IcebergType) -> str:
    """Translate a default from the JSON form in which table metadata stores it."""
    if stored is None:
        return "NULL"
    match field_type:
        case StructType(fields):
            values = (
                _literal(stored.get(str(f.field_id), f.write_default), f.field_type) for f in fields
            )
            named = (f"{quoted_name(f.name)} := {v}" for f, v in zip(fields, values, strict=True))
            return f"struct_pack({', '.join(named)})"
        case ListType(_, element):
            return f"[{', '.join(_literal(item, element) for item in stored)}]"
        case MapType(_, key, _, value):
            keys = _literal(stored["keys"] or [], ListType(0, key, True))
            return f"map({keys}, {_literal(stored['values'] or [], ListType(0, value, False))})"
    text = "'" + str(stored).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return (
        f"unhex({text})"
        if kind_of(field_type) in ("binary", "fixed")
        else cast_sql(text, field_type)
    )
