"""The first plan of a new process, with a planning index and without one."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

import floeberg as fb
from benches import planners
from benches.harness import AtMost, Faster, Figure, Job, Within
from benches.planners import ABSENT_ORDER, NO_FILE, count_files, in_new_process
from benches.planning_table import PlanningTable

TABLE, HUGE = PlanningTable(), PlanningTable(files=2_000_000)
# This column is not sorted, so a manifest's range says little, and the files are far apart.
SCATTERED = "c0 > 99990"

INDEXED, PLAIN = "floeberg, with an index", "floeberg, without"
A_TENTH = "floeberg, 200,000 files"
FIRST_PLAN = Job(
    "First plan of 200,000 files by column statistics, imports done",
    Faster(INDEXED, times=25),
    Figure(INDEXED, "size", "the index is {:.2f}x the size of the manifests", at_most=1.5),
    Faster(PLAIN),
)
UNSORTED = Job("First plan of 200,000 files by an unsorted column", Faster(INDEXED, than=PLAIN))
ALL_FILES = Job("First plan of all 200,000 files", Faster(INDEXED, than=PLAIN))
WHOLE_PROCESS = Job(
    "A whole process that plans 200,000 files", Faster(INDEXED, times=10), Faster(PLAIN)
)
MANY_FILES = Job(
    "First plan of 2,000,000 files by column statistics",
    AtMost(INDEXED, than=A_TENTH, times=10),
    Within(INDEXED, megabytes=150),
)

PROGRAMS = {
    "floeberg": "import floeberg as fb\n"
    f"print(len(fb.open_table(sys.argv[1]).scan({NO_FILE!r}).plan_files()))",
    "Polars": "import polars as pl\n"
    f"rows = pl.scan_iceberg(sys.argv[1]).filter(pl.col('order_id') == {ABSENT_ORDER}).collect()\n"
    "print(rows.height)",
}


@contextmanager
def indexed(table, folder):
    """The table with an index. The new metadata goes into `folder`, and not into the cache."""
    with fb.load_catalog(warehouse=folder) as catalog:
        catalog.create_namespace("db")
        registered = catalog.register_table("db.t", table.metadata_file())
        registered.set_properties({"write.metadata.path": str(folder / "metadata")})
        yield registered, registered.maintenance.build_index()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with indexed(TABLE, tmp_path_factory.mktemp("indexed")) as table_and_report:
        yield table_and_report


@pytest.fixture
def paths(built):
    return {INDEXED: built[0].metadata_location, PLAIN: TABLE.metadata_file()}


@pytest.mark.parametrize("contender", [INDEXED, PLAIN])
@pytest.mark.parametrize(
    ("job", "where"),
    [(FIRST_PLAN, NO_FILE), (UNSORTED, SCATTERED), (ALL_FILES, None)],
    ids=["statistics", "unsorted", "all files"],
)
def test_first_plan(measure, built, paths, job, where, contender):
    files = count_files(TABLE.metadata_file(), where)
    with in_new_process(paths[contender], where) as (start, plan):
        result = measure(job, contender, plan, setup=start, expect=files, rounds=9)
    table, report = built
    result.figures["size"] = report.size_bytes / sum(
        table.inspect.manifests()["length"].to_pylist()
    )


def test_polars_repeated(measure):
    def run():
        return planners.with_polars(TABLE.metadata_file())

    measure(FIRST_PLAN, "Polars, repeated", run, expect=0, rounds=9, warmup=1)


@pytest.mark.parametrize("contender", [INDEXED, PLAIN, "Polars"])
def test_whole_process(measure, paths, contender):
    program = f"import sys\n{PROGRAMS[contender.partition(',')[0]]}"
    command = [sys.executable, "-c", program, paths.get(contender, paths[PLAIN])]

    def run():
        return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    measure(WHOLE_PROCESS, contender, run, expect=0, rounds=9, warmup=1)


@pytest.mark.full
def test_first_plan_of_a_huge_table(measure, measure_memory, tmp_path):
    with indexed(HUGE, tmp_path) as (table, _):
        path = table.metadata_location
    with in_new_process(path, NO_FILE) as (start, plan):
        measure(MANY_FILES, INDEXED, plan, setup=start, expect=0, rounds=9)
    measure_memory(MANY_FILES, INDEXED, count_files, path, NO_FILE, expect=0)


@pytest.mark.full
def test_first_plan_of_a_tenth_of_huge(measure, paths):
    with in_new_process(paths[INDEXED], NO_FILE) as (start, plan):
        measure(MANY_FILES, A_TENTH, plan, setup=start, expect=0, rounds=9)
