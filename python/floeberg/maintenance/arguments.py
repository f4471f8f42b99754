"""Checks the arguments that users give to maintenance."""

import datetime as dt
import operator
import re
from typing import TypeAlias

from floeberg.errors import InvalidArgumentError
from floeberg.scan.time_travel import Instant, to_milliseconds
from floeberg.spec.metadata import YEAR_10000_MS, now_ms

Cutoff: TypeAlias = Instant | dt.timedelta
"""A time, or an age."""

_LARGEST = 2**63 - 1
_CLOCK_SLACK_MS = 60_000


def cutoff_ms(older_than: Cutoff) -> int:
    """Convert a time or an age to milliseconds since 1970. Anything before that is old enough."""
    if not isinstance(older_than, dt.timedelta):
        return max(-_LARGEST, _checked_time(older_than))
    if older_than < dt.timedelta(0):
        raise InvalidArgumentError(f"older_than is an age, and cannot be negative: {older_than!r}")
    return now_ms() + 1 - older_than // dt.timedelta(milliseconds=1)


def _checked_time(time: Instant) -> int:
    """Convert a time to milliseconds, and refuse one that seems to be in the future by mistake.

    Such a time would expire every snapshot, or delete files that are still being written.
    """
    milliseconds = to_milliseconds(time)
    if not isinstance(milliseconds, int):
        raise InvalidArgumentError(f"older_than={time!r} is not a time")
    if isinstance(time, int):
        if time >= YEAR_10000_MS:
            raise InvalidArgumentError(
                f"older_than={time} lies after the year 9999: a number is milliseconds since 1970"
            )
        return time
    has_zone = getattr(time, "tzinfo", None) or (
        isinstance(time, str) and re.search(r":\d.*(Z|[+-][\d:]+)\s*$", time)
    )
    if milliseconds > now_ms() + _CLOCK_SLACK_MS and not has_zone:
        raise InvalidArgumentError(
            f"older_than={time!r} has no time zone, and in UTC it lies in the future; "
            "give a time with its zone, or an age such as timedelta(days=3)"
        )
    return milliseconds


def positive(name: str, value: int) -> int:
    """Check that an argument is an integer from 1 up, and cap it at what the core takes."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InvalidArgumentError(f"{name} is a whole number from 1 up, not {value!r}")
    return min(operator.index(value), _LARGEST)
