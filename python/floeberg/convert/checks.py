"""Checks on whole arrays, and the search for the value that made a conversion fail."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


class CastError(pa.ArrowInvalid):  # type: ignore[misc]
    """Some value of an array cannot be converted. The message, if any, is a hint for the user.

    It is an `ArrowInvalid`, so one `except` clause catches both our checks and Arrow's.
    """


def every(mask: pa.Array) -> bool:
    """Return whether no element is false. Nulls are ignored."""
    return bool(mask.false_count == 0)


def some(mask: pa.Array) -> bool:
    """Return whether any element is true."""
    return bool(mask.true_count > 0)


def require(mask: pa.Array, hint: str = "") -> None:
    """Raise `CastError` if any element is false."""
    if not every(mask):
        raise CastError(hint)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """Return a mask of the strings that match `pattern` from start to end."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def try_cast(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Apply Arrow's own safe cast. Return None if it rejects any value."""
    try:
        values[:64].cast(kind)  # Try a few values first: failing on every value is slow.
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None


def first_where(values: pa.Array, mask: pa.Array) -> Any:
    """Return the first value where `mask` is true, or None."""
    index = pc.index(mask, True).as_py()
    return None if index < 0 else values[index].as_py()


def first_failure(
    values: pa.Array,
    convert: Callable[[pa.Array], object],
    error: type[Exception] = pa.ArrowInvalid,
) -> int:
    """Return the index of the first value for which `convert` raises `error`.

    `convert` must be known to fail on `values`. The bisection costs one more pass over them.
    """
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            convert(values[start:middle])
            start = middle
        except error:
            stop = middle
    return start


def abbreviate(value: object) -> str:
    """Format a value as one short line, for a message."""
    text = repr(value) if isinstance(value, str | bytes) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
