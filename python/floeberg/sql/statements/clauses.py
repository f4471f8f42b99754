"""Parses the clauses that several statements share: properties, and partition and sort terms."""

from floeberg.operations.sql_values import quoted_name
from floeberg.sql.statements.cursor import Cursor

_SPARK_TRANSFORMS = {"date": "day", "date_hour": "hour"}


def properties(cursor: Cursor) -> dict[str, object]:
    """Read a list such as `('comment' = 'Sales', format-version = 3)`."""
    return dict(cursor.list_of(_property))


def _property(cursor: Cursor) -> tuple[str, object]:
    key = property_key(cursor)
    cursor.take("=")
    return key, cursor.literal()


def property_key(cursor: Cursor) -> str:
    if cursor.peek().kind != "word":
        return cursor.string()
    key = cursor.name()
    while separator := cursor.take(".", "-"):
        key += separator + cursor.name()
    return key


def term(cursor: Cursor) -> str:
    """Read a column or a transform of one, and spell it as `partition_by` takes it."""
    if cursor.peek(1).key != "(":
        return _column(cursor)
    transform = cursor.name().lower()
    arguments = cursor.list_of(_argument)
    return f"{_SPARK_TRANSFORMS.get(transform, transform)}({', '.join(arguments)})"


def sort_term(cursor: Cursor) -> str:
    """Read a term with its direction and the place of its nulls, as `sort_by` takes it."""
    parts = [term(cursor), cursor.take("ASC", "DESC"), cursor.take("NULLS FIRST", "NULLS LAST")]
    return " ".join(filter(None, parts))


def _argument(cursor: Cursor) -> str:
    return _column(cursor) if cursor.peek().kind in ("word", "quoted") else str(cursor.integer())


def _column(cursor: Cursor) -> str:
    return ".".join(map(quoted_name, cursor.dotted_name()))
