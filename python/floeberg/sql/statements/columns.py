"""Parses column definitions. A type may have DuckDB's, Spark's or Iceberg's name."""

from dataclasses import dataclass

from msgspec.structs import replace

from floeberg.errors import SchemaError
from floeberg.operations.sql_values import cast_sql
from floeberg.spec.schema import Field, IcebergType, ListType, MapType, StructType
from floeberg.spec.schema.model import MAX_DEPTH
from floeberg.spec.schema.text import parse_type
from floeberg.spec.schema.types import kind_of
from floeberg.sql.statements.cursor import Cursor, Sql
from floeberg.sql.statements.session import Session

_SPELLINGS = {
    "boolean": "BOOLEAN, BOOL, LOGICAL",
    "int": "INT, INTEGER, INT4, INT32, SIGNED, SMALLINT, INT2, INT16, SHORT, TINYINT, INT1, BYTE, "
    "UTINYINT, USMALLINT",
    "long": "LONG, BIGINT, INT8, INT64, UINTEGER",
    "decimal(20, 0)": "UBIGINT",
    "decimal(38, 0)": "HUGEINT",
    "float": "FLOAT, FLOAT4, FLOAT32, REAL",
    "double": "DOUBLE PRECISION, DOUBLE, FLOAT8, FLOAT64",
    "decimal": "DECIMAL, DEC, NUMERIC",
    "date": "DATE",
    "time": "TIME WITHOUT TIME ZONE, TIME",
    "timestamptz": "TIMESTAMP WITH TIME ZONE, TIMESTAMP WITH LOCAL TIME ZONE, TIMESTAMPTZ, "
    "TIMESTAMP_LTZ",
    "timestamp": "TIMESTAMP WITHOUT TIME ZONE, TIMESTAMP, DATETIME, TIMESTAMP_NTZ, TIMESTAMP_US, "
    "TIMESTAMP_MS, TIMESTAMP_S",
    "timestamp_ns": "TIMESTAMP_NS",
    "timestamptz_ns": "TIMESTAMPTZ_NS",
    "string": "STRING, TEXT, VARCHAR, NVARCHAR, CHARACTER VARYING, CHARACTER, CHAR, BPCHAR, JSON",
    "uuid": "UUID, GUID",
    "binary": "BINARY, VARBINARY, BLOB, BYTEA",
    "fixed": "FIXED",
    "unknown": "UNKNOWN, VOID",
    "variant": "VARIANT",
    "geometry": "GEOMETRY",
    "geography": "GEOGRAPHY",
}
_PRIMITIVES = {name: kind for kind, names in _SPELLINGS.items() for name in names.split(", ")}
_CONSTANT_WORDS = {
    *("NULL", "TRUE", "FALSE", "CAST", "AS", "MAP", "ARRAY"),
    *(word for name in _PRIMITIVES for word in name.split()),
}
_CONSTRAINTS = ("PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK", "CONSTRAINT", "REFERENCES")


@dataclass(frozen=True)
class ColumnDefinition:
    """A column as a statement defines it. `parent` names the struct that it is added to."""

    parent: tuple[str, ...]
    field: Field
    default: Sql | None


def column(cursor: Cursor) -> ColumnDefinition:
    refuse_constraints(cursor)
    *parent, name = cursor.dotted_name()
    field, default = Field(0, name, column_type(cursor), False), None
    while True:
        refuse_constraints(cursor)
        cursor.refuse_any("GENERATED", "COLLATE")
        match cursor.take("NOT NULL", "NULL", "COMMENT", "DEFAULT"):
            case "NOT NULL":
                field = replace(field, required=True)
            case "COMMENT":
                field = replace(field, doc=cursor.string() or None)
            case "DEFAULT":
                default = default_clause(cursor)
            case "":
                return ColumnDefinition(tuple(parent), field, default)


def refuse_constraints(cursor: Cursor) -> None:
    hint = "Iceberg enforces only NOT NULL. To name a key, use SET IDENTIFIER FIELDS"
    cursor.refuse_any(*_CONSTRAINTS, hint=hint)


def default_clause(cursor: Cursor) -> Sql:
    """Read what follows DEFAULT. Iceberg stores a value, so a call such as `now()` is refused."""
    value = cursor.until(",", ")", "NOT NULL", "COMMENT", "FIRST", "AFTER", *_CONSTRAINTS)
    for token in value.remaining():
        if token.kind == "word" and token.key not in _CONSTANT_WORDS:
            cursor.refuse(f"{token.key} in a default", "a default is a constant", token)
    return value.sql()


def default_value(session: Session, default: Sql | None, field_type: IcebergType) -> object:
    """Work out a default, in the form that `default_to_json` takes."""
    if default is None:
        return None
    text = cast_sql(default.text, field_type)
    if kind_of(field_type) in ("timestamp_ns", "timestamptz_ns"):
        text = f"CAST({text} AS VARCHAR)"  # Python's datetime has no nanoseconds.
    return session.value(Sql(text, default.parameters))


def column_type(cursor: Cursor, depth: int = 0) -> IcebergType:
    if depth > MAX_DEPTH:
        cursor.fail(f"a type can nest at most {MAX_DEPTH} deep")
    word = cursor.take("STRUCT", "ROW", "MAP", "ARRAY", "LIST")
    found = _nested(cursor, word, depth + 1) if word else _primitive(cursor)
    while cursor.take("["):
        if not cursor.take("]"):
            cursor.refuse("an array of fixed length", "use a list, as in INTEGER[]")
        if (depth := depth + 1) > MAX_DEPTH:
            cursor.fail(f"a type can nest at most {MAX_DEPTH} deep")
        found = ListType(0, found, False)
    return found


def _nested(cursor: Cursor, word: str, depth: int) -> IcebergType:
    closer = ">" if cursor.expect("<", "(") == "<" else ")"
    found: IcebergType
    if word in ("ARRAY", "LIST"):
        found = ListType(0, column_type(cursor, depth), bool(cursor.take("NOT NULL")))
    elif word == "MAP":
        key = column_type(cursor, depth)
        cursor.expect(",")
        found = MapType(0, key, 0, column_type(cursor, depth), bool(cursor.take("NOT NULL")))
    else:
        found = StructType(tuple(cursor.list_of(lambda _: _struct_field(cursor, depth))))
    cursor.expect(closer)
    return found


def _struct_field(cursor: Cursor, depth: int) -> Field:
    name = cursor.name()
    cursor.take(":")
    field_type, required = column_type(cursor, depth), bool(cursor.take("NOT NULL"))
    return Field(0, name, field_type, required, cursor.string() if cursor.take("COMMENT") else None)


def _primitive(cursor: Cursor) -> IcebergType:
    start = cursor.peek()
    cursor.refuse_any("TIME WITH TIME ZONE", hint="Iceberg has no such type")
    kind = _PRIMITIVES.get(cursor.take(*_PRIMITIVES))
    if kind is None:
        if start.kind != "word":
            cursor.expected("a type")
        cursor.refuse(f"the type {start.key}", "Iceberg has no such type")
    if kind == "decimal":
        numbers = cursor.list_of(Cursor.integer) if cursor.at("(") else [18, 3]
        kind += f"({', '.join(map(str, numbers if numbers[1:] else [*numbers, 0]))})"
    elif kind == "fixed":
        closer = "]" if cursor.expect("[", "(") == "[" else ")"
        kind += f"[{cursor.integer()}]"
        cursor.expect(closer)
    elif kind in ("geometry", "geography") and cursor.at("("):
        kind += f"({''.join(token.text for token in cursor.enclosed().remaining())})"
    elif kind == "string" and cursor.at("("):
        cursor.list_of(Cursor.integer)  # DuckDB does not enforce a length either.
    elif cursor.at("("):
        cursor.refuse(f"a precision for {start.key}")
    try:
        return parse_type(kind)
    except SchemaError as error:
        cursor.fail(str(error), start)
