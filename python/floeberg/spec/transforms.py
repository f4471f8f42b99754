"""Parses and prints partition and sort terms, such as `day(ts)` or `price desc`."""

import re
from collections.abc import Sequence

from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.spec.layout import ClusterField, PartitionField, SortField, sources_of
from floeberg.spec.schema.model import ColumnName, Schema
from floeberg.spec.schema.types import Field, dotted, is_in_collection, kind_of

_TIMESTAMPS = {"timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"}
_TRUNCATABLE = {"int", "long", "decimal", "string", "binary"}
_HASHABLE = _TRUNCATABLE | _TIMESTAMPS | {"date", "time", "uuid", "fixed"}
_SOURCES = {
    "identity": _HASHABLE | {"boolean", "float", "double"},
    "bucket": _HASHABLE,
    "truncate": _TRUNCATABLE,
    "year": _TIMESTAMPS | {"date"},
    "month": _TIMESTAMPS | {"date"},
    "day": _TIMESTAMPS | {"date"},
    "hour": _TIMESTAMPS,
}
TIME_TRANSFORMS = ("year", "month", "day", "hour")
_NAME = r'"(?:[^"]|"")+"|`[^`]+`'


def parse_transform(given: object) -> str:
    """A transform in the spec's spelling, from `day`, `days`, `bucket[16]` or `bucket(16)`."""
    found = re.fullmatch(r"\s*(\w+)\s*(?:[\[(]\s*(-?\d{1,12})\s*[\])])?\s*", str(given).lower())
    name = found[1].removesuffix("s") if found else ""
    if found is None or (name not in _SOURCES and name != "void"):
        raise InvalidArgumentError(
            f"no transform {str(given)!r}; there are identity, year, month, day, hour, "
            "bucket(N, column) and truncate(W, column)"
        )
    if name not in ("bucket", "truncate"):
        if found[2] is not None:
            raise InvalidArgumentError(f"the transform {name} takes no number")
        return name
    if found[2] is None or not 0 < int(found[2]) < 2**31:
        raise InvalidArgumentError(f"{name} needs a positive number, as in {name}(16, column)")
    return f"{name}[{int(found[2])}]"


def parse_term(text: str, schema: Schema) -> tuple[int, str]:
    """The source column's id and the transform, from `ts`, `day(ts)` or `bucket(16, id)`."""
    call = re.fullmatch(r"\s*(\w+(?:\[\d+\])?)\s*\((.*)\)\s*", text, re.DOTALL)
    if call is None or text in schema.column_names:
        return bind(schema, _column(text, schema), "identity")
    name, column = call[1], call[2]
    if number := re.fullmatch(r"\s*(-?\d+)\s*,(.*)", column, re.DOTALL):
        name, column = f"{name}[{number[1]}]", number[2]
    elif number := re.fullmatch(r"(.*),\s*(-?\d+)\s*", column, re.DOTALL):
        name, column = f"{name}[{number[2]}]", number[1]
    return bind(schema, _column(column, schema), parse_transform(name))


def parse_sort_field(text: str, schema: Schema) -> SortField:
    """Parse a term, optionally followed by `asc` or `desc` and `nulls first` or `nulls last`."""
    pattern = r"(?is)(.*?)(?:\s+(asc|desc))?(?:\s+nulls[\s-]+(first|last))?\s*"
    found = None if text in schema.column_names else re.fullmatch(pattern, text)
    term, direction, nulls = found.groups() if found else (text, None, None)
    descending = (direction or "").lower() == "desc"
    nulls_last = nulls.lower() == "last" if nulls else descending
    return sort_field(*parse_term(term, schema), descending, nulls_last)


def sort_field(source_id: int, transform: str, descending: bool, nulls_last: bool) -> SortField:
    return SortField(
        source_id=source_id,
        transform=transform,
        direction="desc" if descending else "asc",
        null_order="nulls-last" if nulls_last else "nulls-first",
    )


def terms_of(given: str | Sequence[str] | None, argument: str) -> list[str]:
    """An argument such as `partition_by` as a list. The user may give a single string."""
    terms = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(terms, Sequence) or not all(isinstance(term, str) for term in terms):
        example = ["day(ts)", "id"] if argument.endswith("_by") else ["id"]
        raise InvalidArgumentError(f"{argument} takes a list such as {example}")
    return [*terms]


def bind(schema: Schema, column: ColumnName | int, transform: str) -> tuple[int, str]:
    """The column's id and the transform. Raises `SchemaError` if it does not fit the column."""
    path = schema.find_path(column)
    if problem := source_problem(path, transform):
        raise SchemaError(problem)
    return path[-1].field_id, transform


def source_problem(path: Sequence[Field], transform: str) -> str | None:
    """Why the field at `path` cannot be the source of this transform, if it cannot."""
    name, kind = transform.partition("[")[0], kind_of(path[-1].field_type)
    if is_in_collection(path):
        return f"cannot partition or sort by {dotted(path)!r}, inside a list or a map"
    if name in _SOURCES and kind not in _SOURCES[name]:
        return (
            f"cannot partition or sort by {name}({dotted(path)}): the column is of type "
            f"{path[-1].field_type}, and {name} takes {', '.join(sorted(_SOURCES[name]))}"
        )
    return None


def default_name(schema: Schema, source_id: int, transform: str) -> str:
    """What a partition field is called unless the user names it."""
    column = dotted(schema.paths[source_id])
    if transform == "identity":
        return column
    suffix = transform.replace("truncate", "trunc").replace("void", "null")
    return f"{column}_{suffix.replace('[', '_').rstrip(']')}"


def describe(field: PartitionField | SortField | ClusterField, schema: Schema) -> str:
    """A field of a layout as a term that `parse_term` can read, such as `day(ts)`."""
    columns = [schema.find_column_name(source) or f"#{source}" for source in sources_of(field)]
    name, _, number = field.transform.rstrip("]").partition("[")
    arguments = ", ".join([number, *columns] if number else columns)
    return arguments if name == "identity" else f"{name}({arguments})"


def _column(text: str, schema: Schema) -> ColumnName:
    """The column that a term names. Its parts may be in double quotes or backticks."""
    if text in schema.column_names:
        return text
    text = text.strip()
    if not re.fullmatch(rf"(?:{_NAME}|\w+)(?:\.(?:{_NAME}|\w+))*", text):
        return text
    parts: list[str] = re.findall(rf"{_NAME}|\w+", text)
    if not any(part[0] in '"`' for part in parts):
        return text
    return [part[1:-1].replace('""', '"') if part[0] in '"`' else part for part in parts]
