"""Writing TPC-H's lineitem as a partitioned table, and reading it back.

Writers start from rows in memory, in their own form. All read the table that floeberg wrote.
"""

import datetime as dt
import functools
import itertools
import shutil

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

import floeberg as fb
from benches.harness import Faster, Job, NoLarger
from tests.support import tpch
from tests.support.oracles import duckdb_rows

MONDAY, NEXT_MONDAY = dt.date(1995, 3, 6), dt.date(1995, 3, 13)
ONE_WEEK = f"l_shipdate >= '{MONDAY}' AND l_shipdate < '{NEXT_MONDAY}' AND l_partkey < 1000"
SPEEDS = {
    ("Write", "month"): 2,
    ("Write", "day"): 2,
    ("Read", "month"): 1.1,
    ("Read", "day"): 1.5,
    ("Read one week and a few parts of", "day"): 2,
}


@functools.cache
def job(work, unit, scale):
    targets = [Faster("floeberg", than="Polars", times=SPEEDS[work, unit])]
    if work == "Write":
        targets.append(NoLarger("floeberg", than="Polars", times=1.1))
    return Job(f"{work} lineitem, scale {scale:g}, by {unit}", *targets)


def one_week(column):
    date = column("l_shipdate")
    return (date >= MONDAY) & (date < NEXT_MONDAY) & (column("l_partkey") < 1000)


def fingerprint(rows):
    """Of every value, whatever the order of the rows."""
    frame = pl.DataFrame(rows)
    return frame.height, frame.columns, frame.hash_rows().bitwise_xor()


@pytest.fixture(scope="module")
def scale(full):
    return 1 if full else 0.1


@pytest.fixture(scope="module")
def lineitem(scale):
    rows = pq.read_table(tpch.parquet_file("lineitem", scale))
    plain = [(f.name, pa.string() if f.type == pa.string_view() else f.type) for f in rows.schema]
    return rows.cast(pa.schema(plain))


@pytest.fixture(scope="module")
def expected(lineitem):
    return fingerprint(lineitem)


@pytest.fixture(scope="module")
def written(lineitem, tmp_path_factory):
    """The metadata file of the table by month or by day."""
    catalog = fb.load_catalog(warehouse=tmp_path_factory.mktemp("lineitem"))

    @functools.cache
    def by(unit):
        table = catalog.write(f"db.{unit}", lineitem, partition_by=[f"{unit}(l_shipdate)"])
        return table.metadata_location

    return by


@pytest.mark.parametrize("contender", ["floeberg", "Polars", "PyIceberg"])
@pytest.mark.parametrize("unit", ["month", "day"])
def test_write(measure, tmp_path, lineitem, expected, scale, unit, contender):
    if (unit, contender) == ("day", "PyIceberg"):
        pytest.skip("PyIceberg filters all rows once for each partition, which takes minutes")
    catalog, numbers, sizes = fb.load_catalog(warehouse=tmp_path), itertools.count(), []
    peer = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=str(tmp_path))
    catalog.create_namespace("db")
    frame = pl.from_arrow(lineitem) if contender == "Polars" else None

    def setup():
        name = f"db.t{next(numbers)}"
        catalog.create_table(name, lineitem.schema, partition_by=[f"{unit}(l_shipdate)"])
        return (name,)

    def run(name):
        if contender == "Polars":
            frame.lazy().sink_iceberg(peer.load_table(name), mode="append")
        else:
            (catalog if contender == "floeberg" else peer).load_table(name).append(lineitem)
        return name

    def check(name):
        table = catalog.load_table(name)
        assert fingerprint(with_polars(table.metadata_location)) == expected
        sizes.append(int(table.current_snapshot().summary["total-files-size"]))
        shutil.rmtree(table.location().removeprefix("file://"))

    rounds = 3 if contender == "floeberg" else 1 if contender == "PyIceberg" else 2
    result = measure(
        job("Write", unit, scale), contender, run, setup=setup, check=check, rounds=rounds
    )
    result.file_bytes = sizes[0]


def with_floeberg(path, filtered=False):
    fb.clear_cache()
    return fb.open_table(path).scan(ONE_WEEK if filtered else None).to_arrow()


def with_polars(path, filtered=False):
    frame = pl.scan_iceberg(path)
    return (frame.filter(one_week(pl.col)) if filtered else frame).collect()


def with_pyiceberg(path, filtered=False):
    return StaticTable.from_metadata(path).scan(ONE_WEEK if filtered else "true").to_arrow()


def with_duckdb(path, filtered=False):
    return duckdb_rows(path, ONE_WEEK if filtered else "true")


READERS = {
    "floeberg": with_floeberg,
    "Polars": with_polars,
    "PyIceberg": with_pyiceberg,
    "DuckDB": with_duckdb,
}


def count_rows(contender, path):
    return len(READERS[contender](path))


@pytest.mark.parametrize("contender", READERS)
@pytest.mark.parametrize("unit", ["month", "day"])
def test_read_all(measure, measure_memory, written, expected, scale, unit, contender):
    path, work = written(unit), job("Read", unit, scale)
    measure(
        work,
        contender,
        lambda: READERS[contender](path),
        check=lambda rows: fingerprint(rows) == expected,
        rounds=7 if contender in ("floeberg", "Polars") else 2,
        warmup=1,
    )
    measure_memory(work, contender, count_rows, contender, path, expect=expected[0])


@pytest.mark.parametrize("contender", READERS)
def test_read_one_week(measure, written, lineitem, scale, contender):
    path, wanted = written("day"), fingerprint(lineitem.filter(one_week(pc.field)))
    measure(
        job("Read one week and a few parts of", "day", scale),
        contender,
        lambda: READERS[contender](path, filtered=True),
        check=lambda rows: fingerprint(rows) == wanted,
        rounds=15,
        warmup=1,
    )
