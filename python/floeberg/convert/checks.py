"""How a conversion over a whole array says no, and how the value at fault is then found."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


class Misfit(Exception):
    """Some value of an array cannot be converted. The message, if any, is a hint for the user."""


FAILURES = (Misfit, pa.ArrowInvalid)


def every(mask: pa.Array) -> bool:
    """Whether no element is false."""
    return bool(mask.false_count == 0)


def some(mask: pa.Array) -> bool:
    return bool(mask.true_count > 0)


def require(mask: pa.Array, hint: str = "") -> None:
    if not every(mask):
        raise Misfit(hint)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """Which strings match as a whole."""
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def first(values: pa.Array, mask: pa.Array) -> Any:
    """The first value where `mask` is true, or None."""
    index = pc.index(mask, True).as_py()
    return None if index < 0 else values[index].as_py()


def first_failure(
    values: pa.Array, convert: Callable[[pa.Array], object], *failures: type[Exception]
) -> int:
    """Where `convert`, which fails on `values`, fails first. Costs one more pass, by bisection."""
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            convert(values.slice(start, middle - start))
        except failures:
            stop = middle
        else:
            start = middle
    return start


def shown(value: object) -> str:
    """A value on one short line, for a message."""
    text = repr(value) if isinstance(value, str | bytes) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
