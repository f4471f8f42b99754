"""Changes by key, streamed into a table with a `long` key and four other columns.

Keys are drawn evenly from the whole table, which is the worst case for pruning. floeberg's times
include its upkeep, which runs on the same two cores. Every result is compared with Polars' own.
"""

import random
import statistics
import time
from pathlib import Path

import deltalake
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from benches.harness import AtMost, Faster, Figure, Job, Rate
from tests.support.killed_stream import SCHEMA, kill_repeatedly
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table

ROWS = 10_000_000
STREAMS = {2: "floeberg, stream", 3: "floeberg, stream, format version 3"}
SMALL = Job(
    "Commit 1,000 random keys into 10 million rows",
    *(Faster(name, than="delta-rs", times=40) for name in STREAMS.values()),
    Faster("floeberg, apply_changes", than="delta-rs"),
    Figure(STREAMS[2], "index", "an index of {:.1f} bytes a row", at_most=24),
)
CHANGES, WRITE_ROWS, SPARK_ROWS = 6_000_000, 10_000, 500_000
SUSTAINED = Job(
    "Stream 6 million changes into 10 million rows",
    Faster("floeberg", than="Spark", times=10),
    Rate("floeberg", CHANGES, "changes"),
    Rate("Spark", CHANGES, "changes"),
)
LAST, SECOND, SCAN = "floeberg, last hundred", "floeberg, second hundred", "floeberg, as streamed"
STEADY = Job(
    "Make 10,000 commits of 100 keys, retaining 100 snapshots",
    AtMost(LAST, than=SECOND, times=1.5),
    Figure(LAST, "storage", "storage peaks at {:.0%} of 3 times the live data plus 50 MB", 1),
)
SCANNED = Job("Scan that table", AtMost(SCAN, than="floeberg, compacted", times=1.5))
KILLS = Job(
    "Kill a stream 100 times, and resume it",
    Figure("floeberg", "wrong", "wrong {:.0f} times in floeberg, Spark, DuckDB, PyIceberg", 0),
)


def rows(ids, dice):
    count = len(ids)
    names = pa.array(dice.integers(0, 100_000, count)).cast(pa.string())
    return pa.table(
        {
            "id": ids,
            "customer": pc.binary_join_element_wise("customer ", names, ""),
            "status": pa.array(["new", "paid", "sent", "done"]).take(dice.integers(0, 4, count)),
            "amount": dice.integers(0, 100_000, count) / 100,
            "quantity": dice.integers(0, 100, count),
        }
    )


def updates(count, among, dice):
    return rows(dice.choice(among, count, replace=False), dice)


def fingerprint(table):
    frame = pl.DataFrame(table)
    return frame.height, frame.hash_rows().bitwise_xor()


def after(stored, batches):
    """The fingerprint of the table once the batches are applied."""
    everything = pl.concat(map(pl.DataFrame, [stored, *batches]), how="diagonal")
    latest = everything.unique("id", keep="last")
    if "op" in latest.columns:
        latest = latest.filter(pl.col("op").ne_missing("d")).drop("op")
    return fingerprint(latest)


@pytest.fixture(scope="module")
def stored():
    return rows(np.arange(ROWS), np.random.default_rng(0))


@pytest.fixture
def catalog(tmp_path):
    return fb.load_catalog(warehouse=tmp_path)


def small_batches(count):
    dice = np.random.default_rng(1)
    return [updates(1000, ROWS, dice) for _ in range(count)]


@pytest.mark.parametrize("version", STREAMS)
def test_a_stream_commits_small_batches(result_of, catalog, stored, version):
    """The time is the mean, so it includes building the index, and the upkeep at the end."""
    table = catalog.write("db.t", stored, properties={"format-version": version})
    batches, started = small_batches(300), time.perf_counter()
    with table.stream("id", retain_last=100) as stream:
        for batch in batches:
            stream.write(batch)
            stream.flush()
        index_bytes = stream._writer.index.bytes()
    result = result_of(SMALL, STREAMS[version])
    result.seconds = (time.perf_counter() - started) / len(batches)
    result.figures["index"] = index_bytes / ROWS
    assert fingerprint(table.scan().to_arrow()) == after(stored, batches)


def test_apply_changes_commits_small_batches(measure, catalog, stored):
    table, batches = catalog.write("db.t", stored), small_batches(20)
    left = iter(batches)

    def run():
        return table.apply_changes(next(left), "id").rows_updated

    measure(SMALL, "floeberg, apply_changes", run, expect=1000, rounds=len(batches))
    assert fingerprint(table.scan().to_arrow()) == after(stored, batches)


def test_delta_rs_merges_small_batches(measure, tmp_path, stored):
    deltalake.write_deltalake(tmp_path, stored)
    batches = small_batches(5)
    left = iter(batches)

    def run():
        merge = deltalake.DeltaTable(tmp_path).merge(next(left), "t.id = s.id", "s", "t")
        done = merge.when_matched_update_all().when_not_matched_insert_all().execute()
        return done["num_target_rows_updated"]

    measure(SMALL, "delta-rs", run, expect=1000, rounds=len(batches))
    assert fingerprint(pl.read_delta(str(tmp_path))) == after(stored, batches)


@pytest.fixture(scope="module")
def changes():
    """Of every ten changes, seven are updates, two inserts and one a delete. Keys can repeat."""
    dice = np.random.default_rng(2)
    ops = dice.choice([*"uuuuuuuccd"], CHANGES)
    ids = np.where(ops == "c", ROWS + np.arange(CHANGES), dice.integers(0, ROWS, CHANGES))
    return rows(ids, dice).append_column("op", pa.array(ops))


@pytest.mark.full
def test_floeberg_sustains_a_stream(measure, catalog, stored, changes):
    """The source never waits, so the size of the buffer makes commits of about a second's work."""
    table = catalog.write("db.t", stored)
    size = changes.slice(0, SPARK_ROWS).drop_columns("op").nbytes

    def run():
        with table.stream("id", op="op", commit_bytes=size, retain_last=100) as stream:
            for start in range(0, CHANGES, WRITE_ROWS):
                stream.write(changes.slice(start, WRITE_ROWS), checkpoint={"source": start})

    def check(_):
        return fingerprint(table.scan().to_arrow()) == after(stored, [changes])

    measure(SUSTAINED, "floeberg", run, check=check, rounds=1)


@pytest.mark.full
def test_spark_sustains_a_stream(measure, spark, stored, changes, tmp_path):
    """Spark merges on read too, in batches of the same size, and does no upkeep."""
    name, paths = spark.new_name(), []
    table = spark.catalog.write(name, stored, properties={"write.merge.mode": "merge-on-read"})
    numbered = changes.append_column("seq", pa.arange(0, CHANGES))
    for start in range(0, CHANGES, SPARK_ROWS):
        paths.append(tmp_path / f"{start}.parquet")
        pq.write_table(numbered.slice(start, SPARK_ROWS), paths[-1])

    def merge(batch):
        batch.createOrReplaceTempView("changes")
        spark.sql(
            f"MERGE INTO {name} t USING (SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY "
            "id ORDER BY seq DESC) AS place FROM changes) WHERE place = 1) s ON t.id = s.id "
            "WHEN MATCHED AND s.op = 'd' THEN DELETE WHEN MATCHED THEN UPDATE SET * "
            "WHEN NOT MATCHED AND s.op <> 'd' THEN INSERT *"
        )

    def run():
        for path in paths:
            merge(spark.session.read.parquet(str(path)))

    def check(_):
        return fingerprint(table.refresh().scan().to_arrow()) == after(stored, [changes])

    merge(spark.session.read.parquet(str(paths[0])).where("seq < 1000"))  # This warms up the JVM.
    measure(SUSTAINED, "Spark", run, check=check, rounds=1)


def folder_bytes(folder):
    sizes = []
    for path in Path(folder).rglob("*"):
        try:
            sizes.append(path.stat().st_size)
        except FileNotFoundError:  # The stream's upkeep has just deleted it.
            continue
    return sum(sizes)


def scan_seconds(*tables):
    """The median time of a full scan of each table. They take turns."""
    times = [[] for _ in tables]
    for own, table in [*zip(times, tables, strict=True)] * 15:
        started = time.perf_counter()
        table.scan().to_arrow()
        own.append(time.perf_counter() - started)
    return [*map(statistics.median, times)]


@pytest.mark.full
def test_commits_stay_cheap(result_of, catalog, stored):
    """On a million rows. Storage is sampled every 50 commits, and the worst of ten scans counts."""
    dice, first = np.random.default_rng(3), stored.slice(0, 1_000_000)
    table, batches = catalog.write("db.t", first), [updates(100, 10**6, dice) for _ in range(10**4)]
    compacted, times, sizes, scans = catalog.write("db.compacted", first), [], [], []
    scanned_at = {*random.Random(0).sample(range(300, len(batches) - 200), 10)}
    with table.stream("id", retain_last=100) as stream:
        for number, batch in enumerate(batches):
            started = time.perf_counter()
            stream.write(batch, checkpoint={"source": number})
            stream.flush()
            times.append(time.perf_counter() - started)
            if number % 50 == 0:
                sizes.append(folder_bytes(table.location()))
            if number in scanned_at:
                time.sleep(1)  # This lets the upkeep finish, so that the scan has both cores.
                scans.append(scan_seconds(table, compacted))
    assert fingerprint(table.scan().to_arrow()) == after(first, batches)
    live_bytes = table.maintenance.compact(rewrite_all=True).added_bytes
    result_of(STEADY, SECOND).seconds = sum(times[100:200])
    result_of(STEADY, LAST).seconds = sum(times[-100:])
    result_of(STEADY, LAST).figures["storage"] = max(sizes) / (3 * live_bytes + 50e6)
    result_of(STEADY, LAST).file_bytes = max(sizes)
    worst = max(scans, key=lambda both: both[0] / both[1])
    result_of(SCANNED, SCAN).seconds, result_of(SCANNED, "floeberg, compacted").seconds = worst


@pytest.mark.full
def test_kills_lose_and_double_nothing(result_of, spark, tmp_path):
    catalog, wrong = fb.load_catalog(warehouse=tmp_path), 0
    catalog.create_namespace("db")
    for version in (2, 3):
        name, properties = f"db.v{version}", {"format-version": version}
        catalog.create_table(name, SCHEMA, partition_by="part", properties=properties)
        for table, expected in kill_repeatedly(catalog, tmp_path, name, 50):
            readers = table.scan(), pyiceberg_table(table).scan()
            found = [spark.rows(table), duckdb_rows(table), *(r.to_arrow() for r in readers)]
            try:
                for rows in found:
                    assert_same_rows(rows, expected)
            except AssertionError:
                wrong += 1
    result_of(KILLS, "floeberg").figures["wrong"] = wrong
    assert not wrong
