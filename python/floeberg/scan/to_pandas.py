"""Converts rows to a pandas frame without rounding any integer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

if TYPE_CHECKING:
    import pandas as pd

_EXACT_IN_FLOAT = 2**53


def to_pandas(rows: pa.Table, options: dict[str, Any]) -> pd.DataFrame:
    """Like `pyarrow.Table.to_pandas`, but large integers stay exact.

    pyarrow converts an integer column with nulls to floats. Where that could round a value, the
    column becomes `Int64` instead, and a nested column holds Python integers.
    """
    import pandas as pd

    mapper = options.get("types_mapper") or (lambda kind: None)
    exact = {
        place: column
        for place, column in enumerate(rows.columns)
        if _would_round(column) and mapper(column.type) is None
    }
    frame: pd.DataFrame = rows.to_pandas(**options)
    if not options.get("integer_object_nulls"):
        for place, column in exact.items():
            lossless = {
                "types_mapper": {pa.int64(): pd.Int64Dtype()}.get,
                "integer_object_nulls": True,
            }
            frame.isetitem(place, column.to_pandas(**options | lossless))
    return frame


def _would_round(values: pa.ChunkedArray) -> bool:
    kind = values.type
    if types.is_struct(kind):
        return any(map(_would_round, values.flatten()))
    if types.is_list(kind):
        return _would_round(pc.list_flatten(values))
    if types.is_map(kind):
        return _would_round(pa.chunked_array([c.items for c in values.chunks], kind.item_type))
    if not (types.is_int64(kind) and 0 < values.null_count < len(values)):
        return False
    return any(abs(end) > _EXACT_IN_FLOAT for end in pc.min_max(values).as_py().values())
