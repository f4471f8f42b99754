"""The values of a key column, and the filters that pass the rows which may have them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from floeberg.errors import FilterError
from floeberg.filters import FALSE, TRUE, Comparison, Expression, IsNull, Path, is_in


def values_at(rows: pa.Table, names: Sequence[str]) -> pa.Array:
    """The values of a column, or of a field inside structs."""
    values = rows[names[0]].combine_chunks()
    return pc.struct_field(values, [*names[1:]]) if names[1:] else values


def among(path: Path, values: pa.Array, nulls_match: bool) -> Expression:
    """A filter that passes just these values."""
    return _or_null(is_in(path, values), path, values, nulls_match)


def in_range_of(path: Path, values: pa.Array | pa.ChunkedArray, nulls_match: bool) -> Expression:
    """A filter that passes all the values, and is small however many they are."""
    if values.null_count == len(values):
        return _or_null(FALSE, path, values, nulls_match)
    if values.type == pa.uuid():
        values = values.cast(pa.binary(16))
    try:
        low, high = pc.min_max(values).values()
        inside = Comparison(path, ">=", low) & Comparison(path, "<=", high)
    except (pa.ArrowNotImplementedError, FilterError):
        return TRUE
    return _or_null(inside, path, values, nulls_match)


def _or_null(
    test: Expression, path: Path, values: pa.Array | pa.ChunkedArray, nulls_match: bool
) -> Expression:
    return test | IsNull(path) if nulls_match and values.null_count else test
