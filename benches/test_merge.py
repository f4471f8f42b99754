"""A merge with three clauses, which changes 1% of TPC-H's lineitem table, partitioned by month.

The changes are spread over all files: 80% are updates, 10% deletes and 10% inserts. Each contender
starts from a Parquet file of the changes, and from a table in its own format that floeberg or
delta-rs wrote. The second job is a merge whose source and table are both large.
"""

import itertools
import random
import shutil

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from benches.harness import Faster, Job, Within
from tests.support import tpch

SPARK = Faster("floeberg", than="Spark", times=10)
JOBS = {
    "copy-on-write": Job(
        "Merge 1% of lineitem, copy-on-write", Faster("floeberg", than="delta-rs", times=3), SPARK
    ),
    "merge-on-read": Job("Merge 1% of lineitem, merge-on-read", SPARK),
}
LARGE = Job("Merge 20 million rows into 100 million", Within("floeberg", megabytes=2000))
ON = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"


def fingerprint(rows):
    frame = pl.DataFrame(rows)
    return frame.height, frame.hash_rows().bitwise_xor()


@pytest.fixture(scope="module")
def lineitem(full):
    rows = pq.read_table(tpch.parquet_file("lineitem", 1 if full else 0.1))
    plain = [(f.name, pa.string() if f.type == pa.string_view() else f.type) for f in rows.schema]
    return rows.cast(pa.schema(plain))


@pytest.fixture(scope="module")
def changes(lineitem, tmp_path_factory):
    """The file of changes, and the fingerprint of the table after them."""
    chosen = random.Random(0).sample(range(len(lineitem)), len(lineitem) // 100)
    frame, tenth = pl.DataFrame(lineitem), len(chosen) // 10
    deletes, inserts, updates = (
        frame[part] for part in (chosen[:tenth], chosen[tenth : 2 * tenth], chosen[2 * tenth :])
    )
    inserts = inserts.with_columns(pl.col("l_linenumber") + 10)
    updates = updates.with_columns(l_comment=pl.lit("changed"))
    kept = frame.join(pl.concat([deletes, updates]), ["l_orderkey", "l_linenumber"], "anti")
    parts = {"D": deletes, "I": inserts, "U": updates}
    path = tmp_path_factory.mktemp("merge") / "changes.parquet"
    pl.concat(rows.with_columns(op=pl.lit(op)) for op, rows in parts.items()).write_parquet(path)
    return path, fingerprint(pl.concat([kept, inserts, updates]))


def with_clauses(merge, **options):
    merge = merge.when_matched_delete("s.op = 'D'").when_matched_update_all(**options)
    return merge.when_not_matched_insert_all(**options).execute()


def time_merge(measure, mode, contender, catalog, lineitem, expected, merge, **rounds):
    """Every round starts from the same snapshot."""
    name, settings = f"db.{mode[:4]}", {"write.merge.mode": mode}
    table = catalog.write(name, lineitem, partition_by="month(l_shipdate)", properties=settings)
    start = table.current_snapshot().snapshot_id

    def setup():
        if table.refresh().current_snapshot().snapshot_id != start:
            table.manage_snapshots().rollback_to_snapshot(start).commit()

    def run():
        merge(name)
        return catalog.load_table(name)

    def check(merged):
        return fingerprint(merged.scan().to_arrow()) == expected

    measure(JOBS[mode], contender, run, setup=setup, check=check, **rounds)


@pytest.mark.parametrize("mode", JOBS)
def test_floeberg_merges(measure, tmp_path, lineitem, changes, mode):
    catalog = fb.load_catalog(warehouse=tmp_path)

    def merge(name):
        with_clauses(catalog.load_table(name).merge(changes[0], ON))

    time_merge(measure, mode, "floeberg", catalog, lineitem, changes[1], merge, rounds=5, warmup=1)


@pytest.mark.parametrize("mode", JOBS)
def test_spark_merges(measure, spark, lineitem, changes, mode):
    spark.session.read.parquet(str(changes[0])).createOrReplaceTempView("changes")

    def merge(name):
        spark.sql(
            f"MERGE INTO {name} t USING changes s ON {ON} WHEN MATCHED AND s.op = 'D' THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )

    time_merge(
        measure, mode, "Spark", spark.catalog, lineitem, changes[1], merge, rounds=2, warmup=1
    )


def test_delta_rs_merges(measure, tmp_path, lineitem, changes):
    def with_month(rows):
        """Delta Lake has no hidden partitioning."""
        months = pc.add(pc.multiply(pc.year(rows["l_shipdate"]), 100), pc.month(rows["l_shipdate"]))
        return rows.append_column("month", months)

    deltalake.write_deltalake(tmp_path / "start", with_month(lineitem), partition_by="month")
    numbers = itertools.count()

    def setup():
        return (shutil.copytree(tmp_path / "start", tmp_path / str(next(numbers))),)

    def run(path):
        rows = with_month(pq.read_table(changes[0]))
        with_clauses(deltalake.DeltaTable(path).merge(rows, ON, "s", "t"), except_cols=["op"])
        return path

    def check(path):
        return fingerprint(pl.read_delta(str(path)).drop("month")) == changes[1]

    measure(JOBS["copy-on-write"], "delta-rs", run, setup=setup, check=check, rounds=3)


def numbered(count, step, mark):
    """Batches whose ids are the first `count` multiples of `step`."""
    for start in range(0, count, 250_000):
        ids = pc.multiply(pa.arange(start, start + 250_000), step)
        text = pc.binary_join_element_wise("customer number ", ids.cast(pa.string()), "")
        yield pa.table(
            {
                "id": ids,
                "name": text,
                "n": pa.repeat(mark, len(ids)),
                "x": pc.sqrt(ids.cast(pa.float64())),
            }
        )


def merge_large(warehouse):
    table = fb.load_catalog(warehouse=warehouse).load_table("db.large")
    merge = table.merge(numbered(20_000_000, 6, 10), on="id")
    merge.when_matched_update({"n": "t.n + s.n", "name": "s.name"})
    result = merge.when_not_matched_insert_all().execute()
    return result.rows_updated, result.rows_inserted


@pytest.mark.full
def test_a_large_merge(measure_memory, tmp_path):
    table = fb.load_catalog(warehouse=tmp_path).write("db.large", numbered(100_000_000, 1, 1))
    measure_memory(LARGE, "floeberg", merge_large, str(tmp_path), expect=(16_666_667, 3_333_333))
    counts = [table.refresh().scan(f"n = {n}").count() for n in (1, 10, 11)]
    assert counts == [83_333_333, 3_333_333, 16_666_667]
