"""Maintenance in real processes, which race with writers or are killed."""

import random
import time

import pytest

import floeberg as fb
from tests.commit.test_processes import FORK, race
from tests.support.maintenance import NOW, assert_exact, grown
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.tables import MODES, files_under, ids_of, pairs, settings_of, values_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
STEPS = 15


@pytest.mark.parametrize(("version", "mode"), [(2, MODES[0]), (2, MODES[1]), (3, MODES[1])])
@pytest.mark.servers
def test_racing_writers_lose_no_row_and_get_none_back(catalog, version, mode):
    properties = settings_of(version, mode) | {"write.metadata.previous-versions-max": 10_000}
    table = catalog.write(
        "db.t", pairs(*range(3 * STEPS)), partition_by="bucket(2, id)", properties=properties
    )
    finished, compactions = FORK.RawArray("b", 3), FORK.RawValue("q", 0)
    writes = [
        lambda step: table.append(pairs(1000 + step)),
        lambda step: table.delete(f"id = {step}"),
        lambda step: table.upsert(pairs(STEPS + step, 2000 + step, v="new"), "id"),
    ]
    upkeep = [
        lambda: table.maintenance.compact(),
        lambda: (table.maintenance.expire_snapshots(NOW), table.maintenance.rewrite_manifests()),
    ]

    def work(number):
        if number < len(writes):
            try:
                for step in range(STEPS):
                    writes[number](step)
                    time.sleep(0.01)
            finally:
                finished[number] = 1
        while number >= len(writes) and not all(finished):
            report = upkeep[number - len(writes)]()
            compactions.value += bool(getattr(report, "snapshot_id", None))

    race(len(writes) + len(upkeep), work)
    old = [*range(2 * STEPS, 3 * STEPS), *range(1000, 1000 + STEPS)]
    new = [*range(STEPS, 2 * STEPS), *range(2000, 2000 + STEPS)]
    assert values_of(table.refresh()) == dict.fromkeys(old, "old") | dict.fromkeys(new, "new")
    assert compactions.value > 0
    assert table.maintenance.verify(deep=True).problems == ()
    assert_exact(table)


def killed(work, seconds):
    """Run `work` in a child and kill it. Returns whether the work was still unfinished."""
    started = FORK.RawValue("b", 0)

    def run():
        started.value = 1
        work()

    child = FORK.Process(target=run)
    child.start()
    while not started.value and child.is_alive():
        time.sleep(0.0005)
    child.join(seconds)
    child.kill()
    child.join()
    assert child.exitcode in (0, -9)
    return child.exitcode == -9


OPERATIONS = {
    "compact": lambda table: table.maintenance.compact(max_group_bytes=3000),
    "rewrite_manifests": lambda table: table.maintenance.rewrite_manifests(),
    "expire_snapshots": lambda table: table.maintenance.expire_snapshots(retain_last=2),
    "remove_orphans": lambda table: table.maintenance.remove_orphans(NOW),
    "run": lambda table: table.maintenance.run(),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.servers
def test_a_kill_at_any_moment_leaves_the_table_whole(catalog, operation):
    properties = settings_of(3, MODES[1]) | {
        "history.expire.max-snapshot-age-ms": 0,
        "write.metadata.previous-versions-max": 2,
    }
    table = catalog.write("db.t", pairs(*range(20)), properties=properties)
    chance, pace, kills = random.Random(6), 0.02, 0
    for turn in range(20):
        table.upsert(pairs(*chance.sample(range(20), 6), v=str(turn)), "id")
        expected = values_of(table)
        was_killed = killed(lambda: operation(table), chance.uniform(0.2, 1) * pace)
        # The moment of the kill drifts to the end of the operation, on a machine of any speed.
        pace *= 1.3 if was_killed else 0.7
        kills += was_killed
        assert table.maintenance.verify(deep=True).problems == ()
        assert values_of(table) == expected
    assert kills >= 3
    table.maintenance.remove_orphans(NOW)
    assert_exact(table)
    assert_same_rows(duckdb_rows(table), table.scan().to_arrow())


def test_a_killed_purge_leaves_a_whole_table_or_none(catalog):
    chance, pace = random.Random(7), 0.01
    for turn in range(12):
        name = f"db.t{turn}"
        table = grown(catalog, 3, name)
        files = files_under(table.location())
        was_killed = killed(lambda name=name: catalog.purge_table(name), chance.uniform(0, pace))
        pace *= 1.4 if was_killed else 0.7
        try:
            assert ids_of(catalog.load_table(name)) == [0, 1, 2]
            assert files_under(table.location()) == files
        except fb.NoSuchTableError:
            assert was_killed or not files_under(table.location())
