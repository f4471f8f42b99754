"""Tracks omitted values: the places where a row lacks a column, as when a dict lacks a key.

An omitted value is not a null. A new row gets the column's default there, and a row that an upsert
matches keeps its old value. Arrow cannot express the difference, so on its way to the `Caster` a
column with omitted values is wrapped in a struct together with a mask. The struct can be sliced
and nested like any other array.
"""

from collections.abc import Mapping

import pyarrow as pa

_WRAPPER = ["\0values", "\0omitted"]
"""The names of the wrapping struct's fields. No real column can have them."""


def mark_omitted(values: pa.Array, mask: pa.BooleanArray) -> pa.Array:
    """Wrap `values`, which are null wherever `mask` is true, unless none of them is omitted."""
    return pa.StructArray.from_arrays([values, mask], _WRAPPER) if mask.true_count else values


def split_omitted(values: pa.Array) -> tuple[pa.Array, pa.BooleanArray | None]:
    """Undo `mark_omitted`. The mask is None if the array was not wrapped."""
    if not (pa.types.is_struct(values.type) and values.type.names == _WRAPPER):
        return values, None
    plain, mask = values.flatten()
    return plain, mask.fill_null(False)


class OmittedValues:
    """Collects the omitted values of a stream's top-level columns while the stream is read."""

    def __init__(self) -> None:
        self._batches: list[tuple[int, Mapping[str, pa.BooleanArray]]] = []

    def add(self, rows: int, masks: Mapping[str, pa.BooleanArray]) -> None:
        """Record the next batch. A column without omitted values needs no mask."""
        self._batches.append((rows, masks))

    def masks(self) -> dict[str, pa.BooleanArray]:
        """Return a mask over the whole stream for each column that has omitted values."""
        names = dict.fromkeys(name for _, masks in self._batches for name in masks)
        return {
            name: pa.concat_arrays(
                masks[name] if name in masks else pa.repeat(False, rows)
                for rows, masks in self._batches
            )
            for name in names
        }
