"""Scan planning, from opening the table to knowing its files."""

import io
import itertools
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

import deflate
import fastavro
import pytest

import floeberg as fb
from benches import planners
from benches.harness import AtMost, Faster, Job, Rate, Within
from benches.planners import NO_FILE, ONE_DAY, count_files, plan
from benches.planning_table import FILES_PER_DAY, PlanningTable, order_in
from benches.spark_table import SparkTable

TABLE = PlanningTable()
WITH_DELETES = PlanningTable(delete_files=20_000)
SMALL_MANIFESTS = PlanningTable(files=20_000, per_manifest=10)
HUGE = PlanningTable(files=2_000_000)
FROM_SPARK = SparkTable()

COLD, NEW_LITERAL = "floeberg, cold", "floeberg, new literal"
AS_ARROW, DELETES = "floeberg, cold, as Arrow", "floeberg, cold, 20,000 delete files"
POLARS, FLOOR = "Polars, repeated", "floeberg, only decompressing the manifests"
A_TENTH = "floeberg, cold, 200,000 files"
CACHE_BUDGET_MB = (512 << 20) // 10**6
REPEATS = 2000

BY_STATISTICS = Job(
    "Plan 200,000 files by column statistics",
    Faster(COLD, times=3.5),
    AtMost(COLD, than=FLOOR),
    Within(COLD, megabytes=100),
    Faster(NEW_LITERAL, times=500),
    AtMost(DELETES, than=COLD, times=2),
)
ALL_FILES = Job(
    "Plan all 200,000 files",
    Faster(COLD, times=3),
    Within(COLD, megabytes=100),
    Faster(AS_ARROW, than="PyIceberg", times=50),
    AtMost(DELETES, than=COLD, times=2),
)
BY_PARTITION = Job("Plan one day of 200,000 files", Faster(COLD, times=5))
MANY_MANIFESTS = Job(
    "Plan 2,000 manifests of 10 files by column statistics",
    Faster(COLD),
    Faster(NEW_LITERAL, times=300),
)
SPARK_WROTE = Job(f"Plan {FROM_SPARK.files:,} files that Spark wrote", Faster(COLD))
MANY_FILES = Job(
    "Plan 2,000,000 files by column statistics",
    AtMost(COLD, than=A_TENTH, times=11),
    Within(COLD, megabytes=CACHE_BUDGET_MB + 200),
)
LAYOUT = Job("Show the layout of 200,000 files", AtMost("floeberg", than=COLD, times=10))
THREADS = Job(
    f"Plan {REPEATS:,} times on one table of 200,000 files, each with a new literal",
    Rate("floeberg, 1 thread", REPEATS, "plans"),
    Rate("floeberg, 2 threads", REPEATS, "plans"),
)

BY_ORDER = [
    pytest.param(BY_STATISTICS, TABLE, NO_FILE, 0, id="statistics"),
    pytest.param(MANY_MANIFESTS, SMALL_MANIFESTS, NO_FILE, 0, id="2,000 manifests"),
    pytest.param(SPARK_WROTE, FROM_SPARK, NO_FILE, 0, id="Spark's"),
]
CASES = [
    *BY_ORDER,
    pytest.param(ALL_FILES, TABLE, None, TABLE.files, id="all files"),
    pytest.param(BY_PARTITION, TABLE, ONE_DAY, FILES_PER_DAY, id="one day"),
]
HUGE_CASE = pytest.param(MANY_FILES, HUGE, NO_FILE, 0, id="huge", marks=pytest.mark.full)
each_case = ("job", "table", "where", "files")


@pytest.fixture
def path(request, table):
    if table is FROM_SPARK and not table.is_written():
        table.write(request.getfixturevalue("spark"))
    return table.metadata_file()


def time_cold(measure, job, name, path, where, files, rounds=15):
    def run():
        return count_files(path, where)

    measure(job, name, run, expect=files, setup=fb.clear_cache, rounds=rounds, warmup=1)


@pytest.mark.parametrize(each_case, [*CASES, HUGE_CASE])
def test_floeberg_cold(measure, measure_memory, job, path, where, files):
    time_cold(measure, job, COLD, path, where, files, rounds=5 if job is MANY_FILES else 15)
    measure_memory(job, COLD, count_files, path, where, expect=files)


def test_floeberg_shows_the_layout(measure):
    def check(report):
        assert report.data_files == TABLE.files
        assert report.overlap["order_id"] == pytest.approx(1 / TABLE.files)

    def run():
        return fb.open_table(TABLE.metadata_file()).maintenance.layout()

    measure(LAYOUT, "floeberg", run, check=check, setup=fb.clear_cache, warmup=1)


def test_floeberg_cold_beside_the_layout(measure):
    time_cold(measure, LAYOUT, COLD, TABLE.metadata_file(), NO_FILE, 0)


@pytest.mark.full
def test_floeberg_cold_on_a_tenth_of_huge(measure):
    time_cold(measure, MANY_FILES, A_TENTH, TABLE.metadata_file(), NO_FILE, 0)


@pytest.mark.parametrize(
    ("job", "table"),
    [
        pytest.param(BY_STATISTICS, TABLE, id="statistics"),
        pytest.param(MANY_MANIFESTS, SMALL_MANIFESTS, id="2,000 manifests"),
        pytest.param(MANY_FILES, HUGE, id="huge", marks=pytest.mark.full),
    ],
)
def test_floeberg_with_a_new_literal(measure, job, table, path):
    numbers = itertools.count(start=1, step=7919)

    def find(number):
        planned = plan(path, f"order_id = {order_in(number)}")
        return number, len(planned), planned

    def check(result):
        number, length, planned = result
        assert (length, [task.file.file_path for task in planned]) == (1, [table.data_path(number)])

    def next_file():
        return (next(numbers) % table.files,)

    measure(job, NEW_LITERAL, find, check=check, setup=next_file, rounds=101, warmup=1)


@pytest.mark.parametrize("threads", [1, 2])
def test_floeberg_from_threads(measure, threads):
    table = fb.open_table(TABLE.metadata_file())
    filters = [f"order_id = {order_in(7919 * n % TABLE.files)}" for n in range(REPEATS)]

    def plan_share(first):
        return sum(len(table.scan(where).plan_files()) for where in filters[first::threads])

    name = f"floeberg, {threads} thread{'s' * (threads > 1)}"
    with ThreadPoolExecutor(threads) as pool:
        measure(
            THREADS,
            name,
            lambda: sum(pool.map(plan_share, range(threads))),
            expect=REPEATS,
            warmup=1,
        )


def test_floeberg_all_files_as_arrow(measure):
    path = TABLE.metadata_file()
    paths = {TABLE.data_path(number) for number in range(TABLE.files)}

    def check(tasks):
        assert (tasks.num_rows, set(tasks["file_path"].to_pylist())) == (TABLE.files, paths)

    measure(ALL_FILES, AS_ARROW, lambda: plan(path).to_arrow(), check=check, setup=fb.clear_cache)


@pytest.mark.parametrize(
    ("job", "where", "files"),
    [(BY_STATISTICS, NO_FILE, 0), (ALL_FILES, None, TABLE.files)],
    ids=["statistics", "all files"],
)
def test_floeberg_with_delete_files(measure, job, where, files):
    time_cold(measure, job, DELETES, WITH_DELETES.metadata_file(), where, files)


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


def test_inflating_alone(measure):
    """libdeflate on every core, over blocks that are already in memory."""
    blocks = []
    for manifest in Path(TABLE.metadata_file()).parent.glob("*-m0.avro"):
        data = manifest.read_bytes()
        for block in fastavro.block_reader(io.BytesIO(data)):
            framed = io.BytesIO(data[block.offset : block.offset + block.size])
            fastavro.schemaless_reader(framed, "long")
            blocks.append(
                (fastavro.schemaless_reader(framed, "bytes"), len(block.bytes_.getvalue()))
            )
    cores = cpu_count()

    def inflate_share(first):
        return sum(len(deflate.deflate_decompress(*block)) for block in blocks[first::cores])

    with ThreadPoolExecutor(cores) as pool:
        measure(
            BY_STATISTICS,
            FLOOR,
            lambda: sum(pool.map(inflate_share, range(cores))),
            expect=sum(size for _, size in blocks),
            rounds=15,
        )


@pytest.mark.parametrize(each_case, BY_ORDER)
def test_polars(measure, measure_memory, job, path, where, files):
    measure(job, POLARS, lambda: planners.with_polars(path), expect=files, rounds=9, warmup=1)
    measure_memory(job, POLARS, planners.with_polars, path, expect=files)


@pytest.mark.parametrize(each_case, BY_ORDER)
def test_duckdb(measure, job, path, where, files):
    connection = planners.duckdb_connection()
    measure(job, "DuckDB", lambda: planners.with_duckdb(connection, path), expect=files, rounds=1)


@pytest.mark.parametrize(each_case, CASES)
def test_pyiceberg(measure, measure_memory, full, job, path, where, files):
    measure(job, "PyIceberg", lambda: planners.with_pyiceberg(path, where), expect=files, rounds=1)
    if full and job is BY_STATISTICS:
        measure_memory(job, "PyIceberg", planners.with_pyiceberg, path, where, expect=files)


@pytest.mark.parametrize(each_case, CASES)
def test_iceberg_java(measure, spark, job, path, where, files):
    run = planners.with_java(spark.jvm, path, where)
    measure(job, "Iceberg Java, warmed", run, expect=files, warmup=30 if job is BY_PARTITION else 5)
