"""Checks on what callers give to maintenance."""

import datetime as dt
import operator
from typing import TypeAlias

from floeberg.errors import InvalidArgumentError
from floeberg.metadata.model import now_ms
from floeberg.scan.time_travel import Instant, to_milliseconds

Cutoff: TypeAlias = Instant | dt.timedelta
"""A time, or an age."""

_LARGEST = 2**63 - 1


def cutoff_ms(older_than: Cutoff) -> int:
    """The first millisecond that is not old enough."""
    if not isinstance(older_than, dt.timedelta):
        return max(-_LARGEST, min(to_milliseconds(older_than), _LARGEST))
    if older_than < dt.timedelta(0):
        raise InvalidArgumentError(f"older_than is an age, and cannot be negative: {older_than!r}")
    return now_ms() + 1 - older_than // dt.timedelta(milliseconds=1)


def positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InvalidArgumentError(f"{name} is a whole number from 1 up, not {value!r}")
    return min(operator.index(value), _LARGEST)
