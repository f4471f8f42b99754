"""Scans of the past: by snapshot id, by branch or tag, and by time."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.handmade import FIRST_COMMIT_MS
from tests.support.scans import selected


@pytest.fixture
def made(make):
    """Rows 0, 1 and 2 are committed at 00:00, 01:00 and 03:00, and row 9 to a branch at 02:00."""
    made = make({"id": "int", "old": "int", "gone": "int"})
    made.append({"id": [0], "old": [10], "gone": [20]})
    made.metadata["refs"]["first"] = {"snapshot-id": made.snapshot_id(), "type": "tag"}
    made.append({"id": [1], "old": [11], "gone": [21]})
    made.append({"id": [9], "old": [19], "gone": [29]}, branch="audit")
    made.change_column("old", name="new")
    made.drop_column("gone")
    made.add_column("old", "string")
    made.append({"id": [2], "new": [12], "old": ["x"]})
    return made


def test_a_snapshot_is_read_under_the_names_it_had(made):
    table, second = made.open(), made.metadata["snapshots"][1]["snapshot-id"]
    assert table.scan(snapshot_id=second).to_arrow().column_names == ["id", "old", "gone"]
    assert selected(table, "old = 11", snapshot_id=second) == [1]
    assert selected(table, "gone = 20", "gone", snapshot_id=second) == [20]
    assert selected(table, "old = 11", as_of="2024-01-01 01:30:00") == [1]
    with pytest.raises(fb.FilterError, match="new"):
        table.scan("new = 11", snapshot_id=second).to_arrow()


def test_a_tag_has_its_own_schema_and_a_branch_the_current_one(made):
    table = made.open()
    assert selected(table, "old = 10", ref="first") == [0]
    assert selected(table, "new > 10", ref="audit") == [1, 9]
    assert selected(table, ref="main") == [0, 1, 2]
    assert table.scan("gone = 20").use_ref("first").count() == 1


@pytest.mark.parametrize(
    ("instant", "ids"),
    [
        ("2024-01-01", [0]),
        ("2024-01-01T00:59:59.999999Z", [0]),
        ("2024-01-01 01:00:00", [0, 1]),
        ("2024-01-01T11:30:00+09:00", [0, 1]),
        ("2024-01-01 11:30:00 +09:00", [0, 1]),
        ("2030-01-01", [0, 1, 2]),
        ("2024-01-01 01:00:00 UTC", [0, 1]),
        ("2024-01-01T00:59:59.999999999Z", [0]),
        (np.datetime64("2024-01-01T00:59:59.999999999"), [0]),
        (np.int64(FIRST_COMMIT_MS), [0]),
        (pa.scalar(FIRST_COMMIT_MS + 3_600_000, pa.timestamp("ms", "UTC")), [0, 1]),
        (dt.datetime(2024, 1, 1, 1), [0, 1]),
        (dt.datetime(2024, 1, 1, 9, 59, tzinfo=ZoneInfo("Asia/Seoul")), [0]),
    ],
    ids=str,
)
def test_as_of(made, instant, ids):
    assert selected(made.open(), as_of=instant) == ids


def test_as_of_follows_the_log_through_a_rollback(made):
    first = made.snapshot_id("first")
    made.metadata["current-snapshot-id"] = made.metadata["refs"]["main"]["snapshot-id"] = first
    now = made.metadata["last-updated-ms"] = FIRST_COMMIT_MS + 5 * 3_600_000
    made.metadata["snapshot-log"].append({"snapshot-id": first, "timestamp-ms": now})
    assert selected(made.open(), as_of="2024-01-01 04:00:00") == [0, 1, 2]
    assert selected(made.open(), as_of="2024-01-01 05:00:00") == [0]


@pytest.mark.parametrize(
    ("options", "error", "word"),
    [
        ({"snapshot_id": 12345}, fb.NoSuchSnapshotError, "12345"),
        ({"snapshot_id": 0}, fb.NoSuchSnapshotError, "0"),
        ({"ref": "adit"}, fb.NoSuchSnapshotError, "adit"),
        ({"as_of": "2023-12-31"}, fb.NoSuchSnapshotError, "2023-12-31"),
        ({"as_of": "last week"}, fb.InvalidArgumentError, "last week"),
        ({"as_of": pd.NaT}, fb.InvalidArgumentError, "NaT"),
        ({"as_of": np.datetime64("NaT", "s")}, fb.InvalidArgumentError, "NaT"),
        ({"ref": "first", "as_of": "2024-01-02"}, fb.InvalidArgumentError, "as_of"),
    ],
    ids=str,
)
def test_a_past_that_does_not_exist(made, options, error, word):
    with pytest.raises(error, match=word):
        made.open().scan(**options).to_arrow()
