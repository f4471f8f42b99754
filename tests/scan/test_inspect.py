"""`table.inspect` gives the same results as PyIceberg and Spark do for the same table."""

import datetime as dt
import os
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.oracles import comparable_rows, pyiceberg_table
from tests.support.scans import raises_naming
from tests.support.values import DAY, values_of

OF_HISTORY = ["snapshots", "history", "refs"]
OF_A_SNAPSHOT = ["manifests", "entries", "files", "data_files", "delete_files", "partitions"]
# Spark spells a missing bound as the text 'null'.
WITH_NULL_BOUNDS = """transform(partition_summaries, s -> struct(
    s.contains_null, s.contains_nan,
    nullif(s.lower_bound, 'null') AS lower_bound, nullif(s.upper_bound, 'null') AS upper_bound
)) AS partition_summaries"""


@pytest.fixture
def made(make):
    columns = {"id": "long", "ts": "timestamptz", "s": "string", "d": "decimal(9, 2)", "x": "float"}
    made = make(columns, [("month", "ts"), ("identity", "s")])
    rows = {"id": [0, 1, 2], "ts": [-1, -DAY, 40 * DAY], "s": ["a", "a", None], "x": [0.5, None, 2]}
    first, second = made.append(rows | {"d": [Decimal("-1.50"), Decimal(3), None]})
    made.metadata["refs"]["v1"] = {
        "snapshot-id": made.snapshot_id(),
        "type": "tag",
        "max-ref-age-ms": 9,
    }
    made.append({"id": [3], "ts": [0], "s": ["b"]}, branch="audit")
    made.commit(
        made.position_deletes({first: [0]}), made.equality_deletes({"id": [1]}, first.partition)
    )
    made.repartition(("hour", "ts"), ("bucket[2]", "id"))
    made.append({"id": [4, 5], "ts": [-1, DAY]})
    made.commit(remove=[second])
    return made


def flat(table):
    """Make each leaf field a column, and give all timestamps the same unit and zone."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return {
        name: column.cast(pa.timestamp("us")) if pa.types.is_timestamp(column.type) else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def assert_holds(ours, theirs, *, but=()):
    """Our table has each of their columns, with the same rows. Empty maps and lists equal null."""
    ours, theirs = flat(ours), flat(theirs)
    names = [name for name in theirs if name.rpartition(".")[2] not in but]
    assert [name for name in names if name not in ours] == []

    def rows(columns):
        found = comparable_rows(pa.table({name: columns[name] for name in names}))
        named = [
            {n: None if v == () else v for n, v in zip(names, row, strict=True)} for row in found
        ]
        return sorted(named, key=repr)

    assert rows(ours) == rows(theirs)


@pytest.mark.parametrize("name", OF_HISTORY + OF_A_SNAPSHOT)
def test_as_pyiceberg(made, name):
    table = made.open()
    ours, theirs = getattr(table.inspect, name), getattr(pyiceberg_table(table).inspect, name)
    ours().validate(full=True)
    assert ours().num_rows
    assert [n for n in ours().column_names if n in theirs().column_names] == theirs().column_names
    assert_holds(ours(), theirs())
    if name in OF_A_SNAPSHOT[1:]:
        assert_holds(ours(made.snapshot_id("audit")), theirs(made.snapshot_id("audit")))


@pytest.mark.servers
@pytest.mark.parametrize("version", [1, 2, 3])
def test_as_spark(spark, version):
    name = spark.new_name()
    mode = "copy-on-write" if version == 1 else "merge-on-read"
    spark.sql(
        f"CREATE TABLE {name} (id long, ts timestamp, s struct<x: double>, l array<int>)"
        f" USING iceberg PARTITIONED BY (years(ts))"
        f" TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = '{mode}')",
        f"INSERT INTO {name} SELECT id, timestamp_seconds(id), struct(id / 2), array(1)"
        " FROM range(-4, 4)",
        f"ALTER TABLE {name} CREATE BRANCH b RETAIN 9 DAYS WITH SNAPSHOT RETENTION 2 SNAPSHOTS",
        f"ALTER TABLE {name} REPLACE PARTITION FIELD years(ts) WITH truncate(10, id)",
        f"INSERT INTO {name} VALUES (11, null, null, null)",
        f"DELETE FROM {name} WHERE id IN (2, 11)",
    )
    table = spark.catalog.load_table(name)
    for method in OF_HISTORY + OF_A_SNAPSHOT:
        query = f"FROM {name}.{method}"
        if method == "manifests":
            query = f"SELECT * EXCEPT (partition_summaries), {WITH_NULL_BOUNDS} {query}"
        assert_holds(getattr(table.inspect, method)(), spark.query(query))


def test_history_shows_a_rollback(made):
    first, log = made.snapshot_id("v1"), made.metadata["snapshot-log"]
    made.metadata["current-snapshot-id"] = made.metadata["refs"]["main"]["snapshot-id"] = first
    log.append(log[-1] | {"snapshot-id": first})
    history = made.open().inspect.history()
    assert history["is_current_ancestor"].to_pylist() == [True, False, False, False, True]
    assert history["made_current_at"][0].as_py() == dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)


def test_a_filter_keeps_partitions_whole(made):
    inspect = made.open().inspect
    (kept,) = inspect.partitions(made.snapshot_id("v1"), "s = 'a' AND x > 100").to_pylist()
    assert (kept["partition"]["p1001"], kept["record_count"]) == ("a", 2)
    later = inspect.partitions(row_filter=fb.col("ts") >= "1970-01-02")
    assert [row["p1002"] for row in later["partition"].to_pylist()] == [24]


def test_bounds_are_read_in_the_current_types(make):
    made = make({"n": "int", "d": "date", "s": {"f": "fixed[2]", "t": "string"}}, version=3)
    file = made.data_file({"n": [-1], "d": [1], "s": [{"f": b"ab", "t": "é"}]})
    file.fields["upper_bounds"] |= {4: b"b", 5: b"\xc4"}
    made.commit(file)
    made.change_column("n", name="wide", type="long")
    made.change_column("d", type="timestamp")
    made.add_column("v", "variant")
    (metrics,) = values_of(made.open().inspect.files()["readable_metrics"])
    assert {name: (m["lower_bound"], m["upper_bound"]) for name, m in metrics.items()} == {
        "wide": (-1, -1),
        "d": (DAY, DAY),
        "s.f": (b"ab", None),
        "s.t": ("é", None),
        "v": (None, None),
    }


@pytest.mark.parametrize("name", OF_HISTORY + OF_A_SNAPSHOT)
def test_an_empty_table_has_the_same_columns_and_other_tools_take_them(make, name):
    made = make({"id": "int"})
    empty = getattr(made.open().inspect, name)()
    made.append({"id": [0]})
    made.commit(made.equality_deletes({"id": [0]}))
    filled = getattr(made.open().inspect, name)()
    assert (empty.num_rows, empty.schema) == (0, filled.schema)
    assert len(filled.to_pandas()) == len(pl.from_arrow(filled)) == filled.num_rows > 0
    assert duckdb.from_arrow(filled).to_arrow_table().num_rows == filled.num_rows


@pytest.mark.parametrize("name", OF_A_SNAPSHOT)
def test_faults_are_named(made, name):
    method = getattr(made.open().inspect, name)
    with pytest.raises(fb.NoSuchSnapshotError, match="12345"):
        method(12345)
    os.truncate(made.manifest_list, 100)
    with raises_naming(fb.CorruptFileError, made.manifest_list):
        method()
