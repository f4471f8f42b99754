"""Tables that Delta Lake and Hudi wrote, against their known contents.

`FLOEBERG_TEST_FOREIGN` names a folder with one case in each subfolder: the `table` itself, its rows
in `expected.parquet`, and a `case.json` whose `may_refuse` marks a Hudi table with log files.
"""

import json
import os
import re
import warnings
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows
from tests.support.sources import adopt, need_deltalake

ROOT = os.environ.get("FLOEBERG_TEST_FOREIGN")
FOLDERS = sorted(case.parent for case in Path(ROOT).glob("*/case.json")) if ROOT else []

pytestmark = pytest.mark.skipif(not ROOT, reason="FLOEBERG_TEST_FOREIGN names no folder of tables")


@pytest.fixture(params=FOLDERS or [None], ids=lambda folder: getattr(folder, "name", "none"))
def public(request, catalog):
    """The adopted table, its known rows, and the columns that Spark is said not to read."""
    folder = request.param
    assert folder, f"{ROOT} holds no table"
    if (folder / "table/_delta_log").exists():
        need_deltalake()
    has_logs = json.loads((folder / "case.json").read_text()).get("may_refuse", False)
    url = f"file://{folder}/table"
    if has_logs:
        with pytest.raises(fb.UnsupportedError, match="has log files"):
            adopt(catalog, url)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = adopt(catalog, url, rewrite_logs=has_logs)
    assert adopt(catalog, url, rewrite_logs=has_logs).metadata_location == table.metadata_location
    named = {name for each in caught for name in re.findall(r"'(\w+)'", str(each.message))}
    return (
        table,
        pq.read_table(folder / "expected.parquet").select(table.schema().column_names),
        named,
    )


def test_rows(public):
    table, expected, _ = public
    rows = table.scan().to_arrow()
    assert_same_rows(rows, expected.cast(rows.schema))
    assert table.scan().count() == expected.num_rows


@pytest.mark.servers
def test_spark_reads_them(public, spark):
    table, expected, unreadable = public
    expected = expected.cast(table.scan().to_arrow().schema)
    readable = [name for name in expected.column_names if name not in unreadable]
    found = spark.rows(table, columns=[f"`{name}`" for name in readable])
    assert_same_rows(found, expected.select(readable))
    if unreadable:
        table.maintenance.compact(rewrite_all=True)
        assert_same_rows(spark.rows(table), expected)
