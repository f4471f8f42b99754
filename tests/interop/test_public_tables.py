"""Tables that Spark, Trino, Flink, Hive, Impala and others wrote, against their known contents.

`FLOEBERG_TEST_TABLES` names a folder with one table in each subfolder, beside its rows in
`expected.parquet` and a `case.json` that gives `metadata` (the file to open), `recorded_location`
(where it was written), `features` and `filters` (each a `where` and its number of `rows`).
"""

import json
import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows

ROOT = os.environ.get("FLOEBERG_TEST_TABLES")
FOLDERS = sorted(case.parent for case in Path(ROOT).glob("*/case.json")) if ROOT else []

pytestmark = pytest.mark.skipif(not ROOT, reason="FLOEBERG_TEST_TABLES names no folder of tables")


@pytest.fixture(params=FOLDERS or [None], ids=lambda folder: getattr(folder, "name", "none"))
def public(request):
    folder = request.param
    assert folder, f"{ROOT} holds no table"
    case = json.loads((folder / "case.json").read_text())
    origins = [case["recorded_location"], *case.get("other_recorded_locations", [])]
    table = fb.open_table(
        str(folder / case["metadata"]), relocate=dict.fromkeys(origins, str(folder))
    )
    return table, pq.read_table(folder / "expected.parquet"), case


def test_rows(public):
    table, expected, _ = public
    rows = table.scan().to_arrow()
    rows.validate(full=True)
    assert_same_rows(rows, expected)
    assert table.scan().count() == expected.num_rows


def test_each_column_alone(public):
    table, expected, _ = public
    for name in expected.column_names:
        assert_same_rows(table.scan(selected_fields=[name]).to_arrow(), expected.select([name]))


def test_filters(public):
    table, _, case = public
    for known in case["filters"]:
        scan = table.scan(known["where"])
        assert (scan.to_arrow().num_rows, scan.count()) == (known["rows"],) * 2, known["where"]
