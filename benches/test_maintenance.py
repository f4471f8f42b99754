"""Compacting many small files, and expiring many snapshots."""

import contextlib
import ctypes
import itertools
import os
import random
import struct
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import floeberg as fb
from benches.harness import Faster, Job, Within

COMPACT = Job(
    "Compact 2,000 files of 500 rows, in 20 partitions",
    Faster("floeberg", than="Polars rewrite_data_files", times=1.5),
    Faster("floeberg", than="Spark rewrite_data_files", times=3),
)
SORT = Job("Sort 20 million rows (1 GB) with a buffer of 128 MB", Within("floeberg", 800))
EXPIRE = Job("Expire 990 of 1,000 snapshots, reading no manifest twice")
COMMITS, PARTITIONS, FILE_ROWS = 100, 20, 500
ROWS = COMMITS * PARTITIONS * FILE_ROWS
_NAMES = (f"db.compacted{number}" for number in itertools.count())


def orders(first, count):
    def draw(limit):
        return pc.multiply(pc.random(count, initializer=first + limit), limit).cast("int64", False)

    ids = pa.array(range(first, first + count))
    return pa.table(
        {
            "id": ids,
            "store": [number % PARTITIONS for number in range(count)],
            "ts": pc.add(pc.multiply(ids, 1_000_000), draw(999_999)).cast("timestamp[us]"),
            "item": pc.binary_join_element_wise("item", draw(50_000).cast("string"), "-"),
            "price": pc.divide(draw(10_000), 100.0),
            "count": draw(10),
        }
    )


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    """Each round registers this version under a new name, so all contenders read the same files."""
    catalog = fb.load_catalog(warehouse=tmp_path_factory.mktemp("scattered"))
    for commit in range(COMMITS):
        rows = orders(commit * PARTITIONS * FILE_ROWS, PARTITIONS * FILE_ROWS)
        table = catalog.write("db.t", rows, partition_by="store")
    assert len(table.scan().plan_files()) == 2000
    return table.metadata_location, table.scan().to_arrow().sort_by("id")


def time_compaction(measure, contender, catalog, scattered, compact, **how):
    location, expected = scattered
    catalog.create_namespace_if_not_exists("db")

    def setup():
        catalog.register_table(name := next(_NAMES), location)
        fb.clear_cache()
        return (name,)

    def run(name):
        compact(name)
        return name

    def check(name):
        scan = catalog.load_table(name).scan()
        assert len(scan.plan_files()) == PARTITIONS
        return scan.to_arrow().sort_by("id").equals(expected)

    measure(COMPACT, contender, run, setup=setup, check=check, **how)


def test_floeberg_compacts(measure, scattered, tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path)

    def compact(name):
        catalog.load_table(name).maintenance.compact()

    time_compaction(measure, "floeberg", catalog, scattered, compact, rounds=5, warmup=1)


def test_polars_compacts(measure, scattered, tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path)
    catalog.create_namespace("db")
    peer = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=str(tmp_path))
    context = pl.SQLContext().register_catalog("lake", peer)

    def compact(name):
        context.execute(f"CALL lake.system.rewrite_data_files(table => '{name}')", eager=True)

    contender = "Polars rewrite_data_files"
    time_compaction(measure, contender, catalog, scattered, compact, rounds=3, warmup=1)


@pytest.mark.servers
def test_spark_compacts(measure, scattered, spark):
    def compact(name):
        spark.sql(f"CALL system.rewrite_data_files(table => '{name}')").collect()

    contender = "Spark rewrite_data_files"
    time_compaction(measure, contender, spark.catalog, scattered, compact, rounds=3, warmup=1)


def sort_table(warehouse):
    table = fb.load_catalog(warehouse=warehouse).load_table("db.t")
    return table.maintenance.compact(strategy="sort").rewritten_files


@pytest.mark.full
def test_sorting_takes_bounded_memory(measure_memory, tmp_path):
    catalog, rows = fb.load_catalog(warehouse=tmp_path), orders(0, 1_000_000)
    for _ in range(20):
        table = catalog.write("db.t", rows, properties={"floeberg.write.buffer-bytes": 128 << 20})
    table.update_sort_order().asc("price").commit()
    measure_memory(SORT, "floeberg", sort_table, str(tmp_path), expect=20)
    prices = table.refresh().scan(selected_fields=["price"]).to_arrow()["price"]
    assert len(prices) == 20_000_000
    assert pc.all(pc.less_equal(prices[:-1], prices[1:])).as_py()


@contextlib.contextmanager
def files_opened(folder):
    """Counts, by name, how often any thread opens the files of a folder. Uses Linux's inotify."""
    # Identical events in a row would be merged, were the closings not between them.
    opened, closed, overflowed = 0x20, 0x10, 0x4000
    libc, counts = ctypes.CDLL(None), Counter()
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), os.fsencode(folder), opened | closed) >= 0
        yield counts
        while data := events.read(1 << 20):
            at = 0
            while at < len(data):
                _, mask, _, length = struct.unpack_from("iIII", data, at)
                assert not mask & overflowed
                name, at = data[at + 16 : at + 16 + length].rstrip(b"\0"), at + 16 + length
                counts[name.decode()] += bool(mask & opened)


@pytest.mark.skipif(sys.platform != "linux", reason="counts reads with inotify")
def test_expiry_reads_each_manifest_once(measure, tmp_path):
    catalog, chance = fb.load_catalog(warehouse=tmp_path), random.Random(0)
    properties = {"write.metadata.delete-after-commit.enabled": True}
    table, live = catalog.write("db.t", {"id": [0]}, properties=properties), [0]
    for number in range(1, 1000):
        if number % 10:
            table.append({"id": [number]})
            live.append(number)
        else:
            table.delete(f"id = {live.pop(chance.randrange(len(live)))}")
    folder = Path(table.location(), "metadata")
    manifests = {path.name for path in folder.glob("*-m*.avro")}
    lists = {path.name for path in folder.glob("snap-*.avro")}
    fb.clear_cache()

    def check(report):
        assert (len(report.expired_snapshots), report.data_files) == (990, 99)
        return table.scan().count() == len(live)

    with contextlib.ExitStack() as watching:
        counts = watching.enter_context(files_opened(folder))

        def expire():
            with watching:
                return table.maintenance.expire_snapshots(retain_last=10)

        measure(EXPIRE, "floeberg", expire, check=check, rounds=1)
    assert {counts[name] for name in manifests | lists} == {1}
