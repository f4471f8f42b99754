"""Real writers in real processes: racing, and killed."""

import itertools
import multiprocessing
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.compute as pc
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.tables import (
    MODES,
    assert_tidy,
    files_under,
    ids_of,
    pairs,
    reachable_files,
    settings_of,
    values_of,
)

FORK = multiprocessing.get_context("fork")
pytestmark = [pytest.mark.servers, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


def race(count, work):
    """Run `work(number)` in forked children, which inherit an open catalog, all at once."""
    barrier = FORK.Barrier(count)

    def run(number):
        barrier.wait()
        work(number)

    children = [FORK.Process(target=run, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    deadline = time.monotonic() + 120
    for child in children:
        child.join(max(0, deadline - time.monotonic()))
        child.kill()
    assert [child.exitcode for child in children] == [0] * count


def test_eight_processes_make_all_their_appends(create):
    table = create({"id": "long", "v": "string"})

    def work(number):
        for step in range(25):
            table.append(pairs(number * 25 + step))

    race(8, work)
    assert ids_of(table.refresh()) == [*range(200)]
    assert [snapshot.sequence_number for snapshot in table.snapshots()] == [*range(1, 201)]
    strays = files_under(table.location()) - reachable_files(table)
    assert all(path.endswith(".metadata.json") for path in strays)
    assert len(strays) == 100, "only the files that have left the metadata log"


def test_threads_share_one_table(table):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: table.append(pairs(key)), range(4, 24)))
    assert ids_of(table.refresh()) == [*range(1, 24)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", ["serializable", "snapshot"])
def test_racing_upserts_all_succeed_and_double_no_key(create, mode, level):
    properties = settings_of(2, mode) | {"write.merge.isolation-level": level}
    table = create({"id": "long", "v": "string"}, properties=properties)
    race(4, lambda number: table.upsert(pairs(*range(100), v=str(number)), "id"))
    found = values_of(table.refresh())
    assert (sorted(found), len({*found.values()})) == ([*range(100)], 1)
    assert len(table.snapshots()) == 4
    assert_tidy(table)


@pytest.mark.parametrize("mode", MODES)
def test_racing_increments_are_never_lost(catalog, mode):
    table = catalog.write("db.t", {"id": [1, 2], "v": [0, 0]}, properties=settings_of(3, mode))
    race(4, lambda _: [table.update({"v": pc.field("v") + 1}, "id = 1") for _ in range(5)])
    assert values_of(table.refresh()) == {1: 20, 2: 0}


def test_racing_writes_with_one_key_happen_once(table):
    race(4, lambda _: table.append(pairs(4), idempotency_key="batch-7"))
    assert ids_of(table.refresh()) == [1, 2, 3, 4]
    assert_tidy(table)


def test_racing_first_writes_make_one_table(catalog, warehouse):
    race(4, lambda number: catalog.write("db.t", pairs(number), partition_by="v"))
    table = catalog.load_table("db.t")
    assert ids_of(table) == [0, 1, 2, 3]
    assert files_under(warehouse) == reachable_files(table)


@pytest.mark.servers
def test_a_hundred_kills_lose_no_acknowledged_commit(catalog, warehouse):
    """Commit n adds the row n, and sets the counter in row 0 to n."""
    properties = settings_of(2) | {"write.update.mode": "merge-on-read"}
    table = catalog.write("db.t", {"id": [0], "v": [0]}, properties=properties)
    acknowledged, started = FORK.RawValue("q", 0), FORK.RawValue("b", 0)

    def commit(target, number):
        if number % 2:
            target.upsert({"id": [0, number], "v": [number, 0]}, "id")
        else:
            with target.transaction() as tx:
                tx.append({"id": [number], "v": [0]})
                tx.update({"v": number}, "id = 0")

    def write_for_ever(first):
        target = fb.load_catalog(warehouse=warehouse).load_table("db.t")
        started.value = 1
        for number in itertools.count(first):
            commit(target, number)
            acknowledged.value = number

    commit(table, 1)
    chance, last, pace = random.Random(4), 1, 0.02
    for _ in range(100):
        started.value, acknowledged.value = 0, last
        child = FORK.Process(target=write_for_ever, args=(last + 1,))
        child.start()
        deadline = time.monotonic() + 30
        while not started.value and child.is_alive() and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, pace))
        child.kill()
        child.join()
        assert (child.exitcode, started.value) == (-9, 1)

        found = values_of(catalog.load_table("db.t"))
        assert found[0] - acknowledged.value in (0, 1)
        assert sorted(found) == [*range(found[0] + 1)]
        # About half of the writers die in their first commit, on a machine of any speed.
        pace = min(1, pace * (0.85 if found[0] > last else 1.15))
        last = found[0]

    assert last > 20
    assert files_under(warehouse) - reachable_files(table.refresh()), "no kill was mid-commit"
    assert_same_rows(duckdb_rows(table), table.scan().to_arrow())
