"""Traverses nested Arrow arrays and types."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyarrow import types

from floeberg.convert.arrow_types import is_list
from floeberg.convert.names import child_path, fold_name


def map_entries(values: pa.Array) -> pa.Array | None:
    """Return a map array as a list of `key` and `value` structs.

    An array that already is such a list is returned as it is. Any other array gives None.
    """
    kind = values.type
    if types.is_map(kind):
        return values.view(pa.list_(kind.field(0)))
    pairs = is_list(kind) and types.is_struct(kind.value_type)
    return values if pairs and kind.value_type.names == ["key", "value"] else None


def walk_arrays(values: pa.Array, path: str = "") -> Iterator[tuple[str, pa.Array]]:
    """Yield `values` and every array nested in it, each with its dotted path."""
    yield path, values
    if types.is_struct(values.type):
        for name, child in zip(values.type.names, values.flatten(), strict=True):
            yield from walk_arrays(child, child_path(path, name))
    elif types.is_map(values.type):
        yield from walk_arrays(map_entries(values), path)
    elif is_list(values.type):
        yield from walk_arrays(values.flatten(), child_path(path, "element"))


def replace_leaves(
    kind: pa.DataType, replace: Callable[[pa.DataType, str], pa.DataType], path: str = ""
) -> pa.DataType:
    """Rebuild structs and lists with `replace(type, path)` in place of every other type.

    A struct without fields is replaced too.
    """
    if types.is_struct(kind) and kind.num_fields:
        return pa.struct(
            (field.name, replace_leaves(field.type, replace, child_path(path, field.name)))
            for field in kind
        )
    if types.is_list(kind):
        return pa.list_(replace_leaves(kind.value_type, replace, child_path(path, "element")))
    return replace(kind, path)


def type_finder(fields: Iterable[pa.Field]) -> Callable[[str], pa.DataType]:
    """Return a function that looks up the type of a field by its name, in any letter case.

    An exact match wins, and an unknown name gives the null type.
    """
    exact = {field.name: field.type for field in fields}
    folded = {fold_name(name): kind for name, kind in exact.items()}
    return lambda name: exact.get(name, folded.get(fold_name(name), pa.null()))
