"""Scan planning, from opening the table to knowing its files."""

import itertools
from collections import defaultdict

import polars as pl
import pytest
from pyiceberg import manifest as pyiceberg_manifests
from pyiceberg.table import StaticTable

import floeberg as fb
from benches.harness import Faster, Job, Within
from benches.planning_table import FILES_PER_DAY, PlanningTable, order_after, order_in

TABLE = PlanningTable()
WITH_DELETES = PlanningTable(delete_files=20_000)
SMALL_MANIFESTS = PlanningTable(files=20_000, per_manifest=10)
HUGE = PlanningTable(files=2_000_000)

# Polars cannot plan without reading, so it is given a filter that leaves nothing to read.
ABSENT_ORDER = order_after(7777)
NO_FILE = f"order_id = {ABSENT_ORDER}"
ONE_DAY = "ts >= '2024-03-05T00:00:00+00:00' AND ts < '2024-03-06T00:00:00+00:00'"

BY_STATISTICS = Job(
    "Plan 200,000 files by column statistics",
    Faster("floeberg, cold", than="Polars, repeated", times=3),
    Faster("floeberg, new literal", than="Polars, repeated", times=200),
    Within("floeberg, cold", megabytes=100),
    Faster("floeberg, cold, 20,000 delete files", than="floeberg, cold", times=0.5),
)
ALL_FILES = Job(
    "Plan all 200,000 files",
    Faster("floeberg, cold, as Arrow", than="PyIceberg", times=50),
    Within("floeberg, cold", megabytes=100),
    Faster("floeberg, cold, 20,000 delete files", than="floeberg, cold", times=0.5),
)
BY_PARTITION = Job("Plan one day of 200,000 files")
MANY_MANIFESTS = Job("Plan 2,000 manifests of 10 files by column statistics")
MANY_FILES = Job("Plan 2,000,000 files by column statistics")

SHAPES = [
    pytest.param(BY_STATISTICS, TABLE, id="200,000 files"),
    pytest.param(MANY_MANIFESTS, SMALL_MANIFESTS, id="2,000 manifests"),
    pytest.param(MANY_FILES, HUGE, id="2,000,000 files", marks=pytest.mark.full),
]
PEER_CASES = [
    pytest.param(BY_STATISTICS, TABLE, NO_FILE, 0, id="statistics"),
    pytest.param(ALL_FILES, TABLE, None, TABLE.files, id="all files"),
    pytest.param(BY_PARTITION, TABLE, ONE_DAY, FILES_PER_DAY, id="one day"),
    pytest.param(MANY_MANIFESTS, SMALL_MANIFESTS, NO_FILE, 0, id="2,000 manifests"),
]


def plan(path, where=None):
    table = fb.open_table(path)
    return (table.scan(where) if where else table.scan()).plan_files()


def count_files(path, where=None):
    return len(plan(path, where))


@pytest.mark.parametrize(
    ("job", "table", "where", "files"),
    [*PEER_CASES, pytest.param(MANY_FILES, HUGE, NO_FILE, 0, id="huge", marks=pytest.mark.full)],
)
def test_floeberg_cold(measure, measure_memory, job, table, where, files):
    path, name = table.metadata_file(), "floeberg, cold"
    measure(
        job, name, lambda: count_files(path, where), expect=files, setup=fb.clear_cache, rounds=9
    )
    measure_memory(job, name, count_files, path, where, expect=files)


@pytest.mark.parametrize(("job", "table"), SHAPES)
def test_floeberg_with_a_new_literal(measure, job, table):
    path, numbers = table.metadata_file(), itertools.count(start=1, step=7919)

    def find(number):
        planned = plan(path, f"order_id = {order_in(number)}")
        return number, len(planned), planned

    def check(result):
        number, length, planned = result
        assert (length, [task.file.file_path for task in planned]) == (1, [table.data_path(number)])

    def next_file():
        return (next(numbers) % table.files,)

    measure(job, "floeberg, new literal", find, check=check, setup=next_file, rounds=101, warmup=1)


def test_floeberg_all_files_as_arrow(measure):
    path = TABLE.metadata_file()
    paths = {TABLE.data_path(number) for number in range(TABLE.files)}

    def check(tasks):
        assert (tasks.num_rows, set(tasks["file_path"].to_pylist())) == (TABLE.files, paths)

    name = "floeberg, cold, as Arrow"
    measure(ALL_FILES, name, lambda: plan(path).to_arrow(), check=check, setup=fb.clear_cache)


@pytest.mark.parametrize(
    ("job", "where", "files"),
    [(BY_STATISTICS, NO_FILE, 0), (ALL_FILES, None, TABLE.files)],
    ids=["statistics", "all files"],
)
def test_floeberg_with_delete_files(measure, job, where, files):
    path, name = WITH_DELETES.metadata_file(), "floeberg, cold, 20,000 delete files"
    measure(
        job, name, lambda: count_files(path, where), expect=files, setup=fb.clear_cache, rounds=9
    )


def test_planned_files_carry_their_deletes():
    needed = defaultdict(set)
    for number in range(WITH_DELETES.delete_files):
        for target in WITH_DELETES.deleted_from(number):
            needed[WITH_DELETES.data_path(target)].add(WITH_DELETES.delete_path(number))
    for task in plan(WITH_DELETES.metadata_file(), ONE_DAY):
        attached = {delete.file_path for delete in task.delete_files}
        partition = task.file.file_path.rpartition("/")[0]
        assert attached >= needed[task.file.file_path]
        assert {path.rpartition("/")[0] for path in attached} <= {partition}


@pytest.mark.parametrize(("job", "table"), SHAPES)
def test_polars(measure, job, table):
    path = table.metadata_file()

    def run():
        return pl.scan_iceberg(path).filter(pl.col("order_id") == ABSENT_ORDER).collect().height

    measure(job, "Polars, repeated", run, expect=0, warmup=1)


@pytest.mark.parametrize(("job", "table", "where", "files"), PEER_CASES)
def test_pyiceberg(measure, job, table, where, files):
    path = table.metadata_file()

    def run():
        return len(list(StaticTable.from_metadata(path).scan(where or "true").plan_files()))

    setup = pyiceberg_manifests.clear_manifest_cache
    measure(job, "PyIceberg", run, expect=files, setup=setup, rounds=1)


@pytest.mark.servers
@pytest.mark.parametrize(("job", "table", "where", "files"), PEER_CASES)
def test_iceberg_java(request, measure, job, table, where, files):
    pytest.importorskip("pyspark")
    spark, path = request.getfixturevalue("spark"), table.metadata_file()
    iceberg = spark.jvm.org.apache.iceberg
    terms = iceberg.expressions.Expressions
    expression = {
        None: terms.alwaysTrue(),
        NO_FILE: terms.equal("order_id", ABSENT_ORDER),
        ONE_DAY: getattr(terms, "and")(
            terms.greaterThanOrEqual("ts", "2024-03-05T00:00:00+00:00"),
            terms.lessThan("ts", "2024-03-06T00:00:00+00:00"),
        ),
    }[where]
    tables = iceberg.hadoop.HadoopTables()
    size = iceberg.relocated.com.google.common.collect.Iterables.size

    def run():
        return size(tables.load(path).newScan().filter(expression).planFiles())

    measure(job, "Iceberg Java, warmed", run, expect=files, warmup=5)
