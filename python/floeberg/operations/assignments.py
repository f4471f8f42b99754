"""Sets some columns and struct fields of rows, for an update or a merge."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeAlias

import pyarrow as pa

from floeberg import convert
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.spec.schema import Field
from floeberg.spec.schema.types import dotted, is_in_collection

FieldPath: TypeAlias = tuple[Field, ...]
"""A column, followed by the struct fields to descend into."""


def check_assignable(paths: Sequence[FieldPath]) -> None:
    """Refuse a field inside a list or a map, and two paths of which one includes the other."""
    for path in paths:
        if is_in_collection(path):
            raise SchemaError(
                f"cannot set {dotted(path)!r}, inside a list or a map", column=dotted(path)
            )
    # Sorting puts a struct just before the fields inside it, so overlaps are neighbours.
    for one, other in pairwise(sorted(paths, key=lambda p: [field.field_id for field in p])):
        if all(a.field_id == b.field_id for a, b in zip(one, other, strict=False)):
            raise InvalidArgumentError(f"cannot set both {dotted(one)!r} and {dotted(other)!r}")


def assigned(
    columns: dict[str, pa.Array], values: Iterable[tuple[FieldPath, pa.Array]]
) -> dict[str, pa.Array]:
    """The columns with new values, which must have the types of their fields.

    `columns` need not include those that are replaced as a whole.
    """
    columns, structs = columns.copy(), {}
    for (column, *inner), new in values:
        columns[column.name] = _with_field(columns[column.name], inner, new) if inner else new
        if inner:
            structs[column.name] = column
    for name, column in structs.items():
        columns[name] = convert.cast_column(columns[name], column)
    return columns


def _with_field(column: pa.Array, path: Sequence[Field], new: pa.Array) -> pa.Array:
    """Set the field at `path` in `column`. In a null struct, the other fields become null."""
    if not path:
        return new
    names, parts = [field.name for field in column.type], column.flatten()
    at = names.index(path[0].name)
    parts[at] = _with_field(parts[at], path[1:], new)
    return pa.StructArray.from_arrays(parts, names)
