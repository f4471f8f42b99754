from datetime import timedelta

import pytest

import floeberg as fb
from floeberg.scan import time_travel


def test_an_age_is_counted_back_from_the_call_of_scan(catalog, monkeypatch):
    table = catalog.write("db.t", {"id": [1]})
    written = table.current_snapshot().timestamp_ms
    monkeypatch.setattr(time_travel, "now_ms", lambda: written + 3_600_000)
    scan, too_early = (table.scan(as_of=timedelta(minutes=n)) for n in (60, 61))
    monkeypatch.setattr(time_travel, "now_ms", lambda: written + 7_200_000)
    assert scan.count() == 1
    for each in (too_early, table.scan(as_of=timedelta.max)):
        with pytest.raises(fb.NoSuchSnapshotError, match="its history starts at"):
            each.count()
    with pytest.raises(fb.InvalidArgumentError, match="cannot be negative"):
        table.scan(as_of=timedelta(hours=-1))
