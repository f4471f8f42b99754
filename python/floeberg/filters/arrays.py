"""Puts the values of an `IN` into Arrow arrays.

The arrays have only these types: null, bool, int64, float64, decimal128, string, binary, uuid,
date32, time64 and timestamp. They hold no NaN, and share no memory with what the user gave.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from floeberg import _native
from floeberg.errors import FilterError
from floeberg.filters.literals import Literal, encode, to_literal

if TYPE_CHECKING:
    import pyarrow as pa

ValueArray: TypeAlias = "pa.Array | _native.PackedValues"
"""An Arrow array, which is held either by pyarrow or by the core."""


def to_arrays(values: Iterable[object]) -> tuple[Sequence[ValueArray], list[Literal | None]]:
    """Return one array for each type among the values, and the values that no array can hold.

    An array or a series is converted as a whole if its type allows that. Anything else is packed by
    the core. `pa.array` will not do for it: it rounds when it unifies mixed types, and its first
    call imports pandas, which takes longer than most scans.
    """
    if not isinstance(values, list):
        if not isinstance(values, tuple | set | frozenset | range) and (whole := _whole(values)):
            return whole, []
        values = _as_list(values)
    arrays, left_out = _native.pack_literals(values, _encode_value)
    return arrays, [to_literal(values[index]) for index in left_out]


def to_pyarrow(values: ValueArray) -> pa.Array:
    """The same array as a pyarrow object. Its memory is not copied."""
    import pyarrow as pa

    if not isinstance(values, _native.PackedValues):
        return values
    array = values.to_arrow()
    is_uuid = pa.types.is_fixed_size_binary(array.type)
    return pa.ExtensionArray.from_storage(pa.uuid(), array) if is_uuid else array


def _whole(values: object) -> list[pa.Array]:
    """The values as one array, or no array if they have to be taken one by one."""
    import pyarrow as pa

    with suppress(pa.ArrowException, TypeError):
        if (array := _as_arrow(values)) is not None:
            return [_in_supported_type(array)]
    return []


def _encode_value(value: object) -> object:
    return encode(to_literal(value))


def _as_list(values: Any) -> list[object]:
    # To iterate over a NumPy array of text would make a NumPy scalar of each value first.
    is_text = type(values).__module__ == "numpy" and values.ndim == 1 and values.dtype.kind in "SU"
    return list(values.tolist() if is_text else values)


def _as_arrow(values: Any) -> pa.Array | pa.ChunkedArray | None:
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    dtype = getattr(values, "dtype", None)
    if dtype is None or str(dtype).lower() == "object":
        return None
    match type(values).__module__.partition(".")[0]:
        case "polars":
            return pa.chunked_array(values)
        case "pandas":
            return pa.array(values, from_pandas=False)  # so that NaN is not taken for null
        case "numpy" if values.ndim == 1 and dtype.kind in "iuf" and not hasattr(values, "mask"):
            numbers = values.astype(dtype.newbyteorder("="), order="C", copy=False)
            kind = pa.from_numpy_dtype(numbers.dtype)
            return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])
        case "numpy" if values.ndim == 1 and dtype.kind in "bMiuf":
            return pa.array(values)
    return None


def _in_supported_type(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Raises `TypeError` or an Arrow error if the values do not fit any supported type."""
    import pyarrow as pa

    kind = _supported_type(values.type)
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    array = pa.concat_arrays([_cast(chunk, kind) for chunk in chunks] or [pa.nulls(0, kind)])
    if pa.types.is_floating(kind) and array.is_nan().true_count:
        raise FilterError("NaN equals nothing; use is_nan()")
    return array


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        return _cast(array.dictionary, kind).take(array.indices)
    return array if array.type == kind else array.cast(kind)


def _supported_type(kind: pa.DataType) -> pa.DataType:
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return _supported_type(kind.value_type)
    if pa.types.is_integer(kind):
        return pa.int64()
    if pa.types.is_floating(kind):
        return pa.float64()
    if pa.types.is_decimal(kind):
        return kind if pa.types.is_decimal128(kind) else pa.decimal128(38, kind.scale)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_date(kind):
        return pa.date32()
    if pa.types.is_time(kind):
        return kind if pa.types.is_time64(kind) else pa.time64("us")
    if pa.types.is_timestamp(kind) or kind in (pa.null(), pa.bool_(), pa.uuid()):
        return kind
    raise TypeError(kind)
