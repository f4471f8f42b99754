"""Chooses the snapshot that a scan reads, and the schema to read it in."""

import datetime as dt
import re
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from floeberg.catalog.state import TableState
from floeberg.errors import InvalidArgumentError, NoSuchSnapshotError
from floeberg.spec.metadata import MAIN, Snapshot, now_ms

Instant = dt.datetime | dt.date | str | int
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
_MILLISECOND = dt.timedelta(milliseconds=1)
_UTC = re.compile(r"\s*UTC$")
_IGNORED = re.compile(r"(?<=\.\d{6})\d+|\s+(?=[+-]\d)")
"""What Arrow's parser refuses: digits below the microsecond, and a space before an offset."""


def choose(
    state: TableState, snapshot_id: int | str | None, ref: str | None, as_of: Instant | None
) -> tuple[Snapshot | None, int | None]:
    """Return the snapshot to read, and the id of its schema. None stands for the current schema."""
    metadata = state.metadata
    if snapshot_id is None and ref is None and as_of is None:  # every warm plan comes this way
        return metadata.current_snapshot(), None
    given = {"snapshot_id": snapshot_id, "ref": ref, "as_of": as_of}
    if len(named := [name for name, value in given.items() if value is not None]) > 1:
        raise InvalidArgumentError(f"a scan takes {' or '.join(named)}, not both")
    if isinstance(snapshot_id, str):
        snapshot_id, ref = None, snapshot_id
    if ref is not None and (ref != MAIN or MAIN in metadata.refs):
        if ref not in metadata.refs:
            known = ", ".join(sorted(metadata.refs)) or "none"
            raise NoSuchSnapshotError(f"{state.name} has no branch or tag {ref!r}; it has: {known}")
        snapshot_id = metadata.refs[ref].snapshot_id
        if metadata.refs[ref].type == "branch":
            return metadata.require_snapshot(snapshot_id), None
    if as_of is not None:
        snapshot_id = _current_at(state, as_of)
    if snapshot_id is None:
        return metadata.current_snapshot(), None
    snapshot = metadata.require_snapshot(snapshot_id)
    has_schema = (
        snapshot.schema_id is not None and metadata.schema_by_id(snapshot.schema_id) is not None
    )
    return snapshot, snapshot.schema_id if has_schema else None


def snapshot_id_of(state: TableState, given: int | str | None) -> int | None:
    """Turn the name of a branch or tag into its snapshot's id. An id is returned unchecked."""
    if not isinstance(given, str):
        return given
    snapshot, _ = choose(state, None, given, None)
    return snapshot.snapshot_id if snapshot else None


def time_ago(age: dt.timedelta) -> dt.datetime:
    """The time that lies `age` before now, but no earlier than 1970."""
    if not age >= dt.timedelta(0):
        raise InvalidArgumentError(f"an age cannot be negative: {age!r}")
    elapsed = now_ms() * _MILLISECOND
    return _EPOCH + elapsed - min(age, elapsed)


def seconds(name: str, given: float | dt.timedelta) -> float:
    """Check an argument that is a duration, and convert it to seconds."""
    value = given.total_seconds() if isinstance(given, dt.timedelta) else given
    if isinstance(value, bool) or not isinstance(value, Real) or not value >= 0:
        raise InvalidArgumentError(f"{name} is a number of seconds from 0 up, not {given!r}")
    return float(value)


def _current_at(state: TableState, instant: Instant) -> int:
    """The id of the snapshot that was current at a time.

    It follows the snapshot log and not ancestry, so it also finds a snapshot that was rolled back.
    """
    limit, log = to_milliseconds(instant), state.metadata.snapshot_log
    for entry in reversed(log):
        if entry.timestamp_ms <= limit:
            return entry.snapshot_id
    since = f"; its history starts at {_EPOCH + log[0].timestamp_ms * _MILLISECOND}" if log else ""
    raise NoSuchSnapshotError(f"{state.name} has no snapshot as of {instant}{since}")


def to_milliseconds(instant: Instant) -> int:
    """Convert to milliseconds since 1970. No offset means UTC, and a date means its midnight."""
    if isinstance(instant, Integral) and not isinstance(instant, bool):
        return int(instant)
    if isinstance(instant, str):
        import pyarrow as pa

        text = _UTC.sub("Z", _IGNORED.sub("", instant.strip()))
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                return int(pa.scalar(text).cast(pa.timestamp("us", zone)).value) // 1000
    elif isinstance(instant, dt.datetime):
        # pandas' NaT is a datetime that does not equal itself.
        if instant == instant:
            zoned = instant if instant.tzinfo else instant.replace(tzinfo=dt.timezone.utc)
            return (zoned - _EPOCH) // _MILLISECOND
    elif isinstance(instant, dt.date):
        return (instant - _EPOCH.date()) // _MILLISECOND
    elif (plain := _plain_time(instant)) is not None:
        return to_milliseconds(plain)
    raise InvalidArgumentError(
        f"{instant!r} is not a time; give a datetime, or text such as '2024-03-05 10:30:00+09:00'"
    )


def _plain_time(scalar: Any) -> dt.date | None:
    """Convert a pyarrow or NumPy scalar to a Python date or time. None if it holds neither."""
    import pyarrow as pa

    if isinstance(scalar, pa.Scalar):
        scalar = scalar.as_py()
    elif type(scalar).__name__ == "datetime64":
        scalar = scalar.astype("datetime64[ms]").item()
    return scalar if isinstance(scalar, dt.date) else None
