"""Gaps: the rows that say nothing about a column, such as the dicts that lack its key.

A gap is not a null. A new row gets the column's default there, and a row that an upsert matches
keeps its value. Arrow has no such notion, so on their way to the `Caster` the values of a column
with gaps are wrapped in a struct, beside a mask. That way they can be sliced and nested.
"""

from collections.abc import Mapping

import pyarrow as pa

_WRAPPER = ["\0values", "\0gaps"]
"""No column can have these names."""


def with_gaps(values: pa.Array, gaps: pa.BooleanArray) -> pa.Array:
    """`values`, which are null wherever `gaps` is true, wrapped if there is any gap."""
    return pa.StructArray.from_arrays([values, gaps], _WRAPPER) if gaps.true_count else values


def split_gaps(values: pa.Array) -> tuple[pa.Array, pa.BooleanArray | None]:
    """The inverse of `with_gaps`."""
    if not (pa.types.is_struct(values.type) and values.type.names == _WRAPPER):
        return values, None
    plain, gaps = values.flatten()
    return plain, gaps.fill_null(False)


class Gaps:
    """Collects the gaps in the top-level columns of a stream, as it is read."""

    def __init__(self) -> None:
        self._batches: list[tuple[int, Mapping[str, pa.BooleanArray]]] = []

    def add(self, rows: int, masks: Mapping[str, pa.BooleanArray]) -> None:
        self._batches.append((rows, masks))

    def masks(self) -> dict[str, pa.BooleanArray]:
        """For each column that has gaps, whether each row of the stream is one."""
        names = dict.fromkeys(name for _, masks in self._batches for name in masks)
        return {
            name: pa.concat_arrays(
                masks[name] if name in masks else pa.repeat(False, rows)
                for rows, masks in self._batches
            )
            for name in names
        }
