"""Finds what floeberg can read in adopted files, but Spark or DuckDB cannot."""

import re
from collections.abc import Iterator

import pyarrow as pa

from floeberg import _native
from floeberg.adopt.name_mapping import NameMapping, id_of, nested_fields
from floeberg.convert.arrow_types import is_list
from floeberg.spec.schema import Schema
from floeberg.warn import warn

_NO_INNER_IDS = (
    "Spark and DuckDB may fail on the columns {}, because the adopted files give field ids to them "
    "but not to the values in their lists and maps"
)
_TWO_LEVELS = (
    "Spark may fail on the columns {}, because the adopted files store their lists in Parquet's "
    "old form with two levels"
)


def needs_row_reader(lake: _native.Lake) -> bool:
    """Spark's vectorized reader fails on a column without a type, and misreads milliseconds."""
    kinds = (field.type for _, schema, _ in lake.layouts() for field in schema)
    return any(pa.types.is_null(k) or (pa.types.is_timestamp(k) and k.unit == "ms") for k in kinds)


def warn_of_unreadable(lake: _native.Lake, mapping: NameMapping, schema: Schema) -> None:
    """Name the columns on which other engines fail, whatever the table's metadata says."""
    found: dict[str, dict[str, None]] = {}
    for stored in (field for _, layout, _ in lake.layouts() for field in layout):
        if column := mapping.column(stored.name):
            for problem in _problems(stored, id_of(stored) is not None):
                found.setdefault(problem, {})[schema.paths[column.field_id][-1].name] = None
    for problem, names in found.items():
        warn(f"{problem.format([*names])}; rewrite them with maintenance.compact(rewrite_all=True)")


def _problems(field: pa.Field, has_ids: bool) -> Iterator[str]:
    kind = field.type
    element = kind.value_field if is_list(kind) else None
    if element and not element.nullable and re.fullmatch("array|.*_tuple", element.name):
        yield _TWO_LEVELS
    for inner in nested_fields(kind):
        is_plain_part = not (pa.types.is_struct(kind) or inner.type.num_fields)
        if has_ids and is_plain_part and id_of(inner) is None:
            yield _NO_INNER_IDS
        yield from _problems(inner, has_ids)
