"""Checkpoints follow the rows through every way in which a table's history can change."""

import random

import pytest
from pyiceberg.catalog.sql import SqlCatalog

import floeberg as fb
from tests.support.maintenance import NOW, before_commit
from tests.support.tables import head, ids_of, pairs


def put(table, number, **more):
    checkpoint = more.pop("checkpoint", {"a": number})
    return table.apply_changes(pairs(number), "id", checkpoint=checkpoint, **more).rows_inserted


@pytest.fixture
def peer(warehouse, table):
    """Loads PyIceberg's view of `table`."""
    with SqlCatalog("default", uri=f"sqlite:///{warehouse}/catalog.db") as other:
        yield lambda: other.load_table("db.t")


def expire_with(peer):
    theirs = peer()
    if old := [s.snapshot_id for s in theirs.snapshots() if s != theirs.current_snapshot()]:
        theirs.maintenance.expire_snapshots().by_ids(old).commit()


def test_a_batch_at_or_below_the_checkpoint_is_skipped(table):
    assert [put(table, number) for number in (10, 9, 11)] == [1, 0, 1]
    assert put(table, 12, checkpoint={"a": 11}) == 0
    assert put(table, 13, checkpoint={"a": 11, "b": 0}) == 1
    with pytest.raises(fb.InvalidArgumentError, match="new for the source 'b', but 'a' is"):
        put(table, 14, checkpoint={"a": 10, "b": 1})
    assert (table.checkpoints(), ids_of(table)[3:]) == ({"a": 11, "b": 0}, [10, 11, 13])


def test_of_two_racing_writers_only_one_applies_a_batch(catalog, monkeypatch, table, rival):
    before_commit(monkeypatch, catalog, lambda: put(rival, 20, checkpoint={"a": 1}))
    assert put(table, 21, checkpoint={"a": 1}) == 0
    tx = table.transaction()
    put(tx, 22, checkpoint={"a": 2})
    put(rival, 23, checkpoint={"a": 2})
    with pytest.raises(fb.CommitConflictError, match="checkpoints"):
        tx.commit_transaction()
    put(table, 24, checkpoint={"b": 1})
    assert (table.checkpoints(), ids_of(table)[3:]) == ({"a": 2, "b": 1}, [20, 23, 24])


def test_a_stale_writer_does_not_skip_what_was_rolled_back(table, rival):
    before = head(table)
    put(table, 10)
    rival.refresh().manage_snapshots().rollback_to_snapshot(before).commit()
    assert (put(table, 10), table.checkpoints()) == (1, {"a": 10})


@pytest.mark.parametrize("seed", range(6))
def test_they_always_match_the_rows(table, peer, seed):
    """The checkpoint is the highest id from 10 up. PyIceberg's rows have negative ids."""
    dice = random.Random(seed)

    def roll_back():
        target = dice.choice(table.snapshots()).snapshot_id
        table.manage_snapshots().set_current_snapshot(target).commit()

    actions = [
        *[lambda: put(table, table.checkpoints().get("a", 9) + 1)] * 2,
        *[lambda: peer().append(pairs(-1))] * 3,
        lambda: table.maintenance.compact(),
        lambda: table.maintenance.expire_snapshots(NOW, retain_last=dice.randint(1, 4)),
        lambda: expire_with(peer),
        roll_back,
    ]
    for _ in range(25):
        dice.choice(actions)()
        highest = max(ids_of(table.refresh()))
        assert table.checkpoints() == ({"a": highest} if highest >= 10 else {})


def test_they_outlast_another_engines_rewrite_and_expiry(table, peer):
    put(table, 10)
    table.maintenance.compact()
    peer().delete("id = 1")
    expire_with(peer)
    assert len(table.refresh().snapshots()) == 1
    assert table.checkpoints() == {"a": 10}


def test_another_engines_rollback_takes_them_back(table, peer):
    put(table, 10)
    peer().append(pairs(-1))
    theirs = head(table.refresh())
    put(table, 11)
    table.maintenance.expire_snapshots(retain_last=2)
    peer().manage_snapshots().rollback_to_snapshot(theirs).commit()
    assert table.refresh().checkpoints() == {"a": 10}
    expire_with(peer)
    with pytest.warns(fb.FloebergWarning, match="checkpoints are lost"):
        assert table.refresh().checkpoints() == {}


def test_branches_have_their_own_and_publish_them(table, peer):
    put(table, 10)
    table.manage_snapshots().create_branch(head(table), "audit").commit()
    put(table, 11, branch="audit")
    assert (table.checkpoints(), table.checkpoints(branch="audit")) == ({"a": 10}, {"a": 11})
    put(table, 50, checkpoint={"b": 1})
    picked = table.snapshot_by_name("audit").snapshot_id
    table.manage_snapshots().cherrypick(picked).remove_branch("audit").commit()
    peer().append(pairs(-1))
    expire_with(peer)
    assert table.refresh().checkpoints() == {"a": 11, "b": 1}
    assert [key for key in table.properties if "checkpoints" in key] == [
        "floeberg.checkpoints.main"
    ]


def test_a_replaced_table_has_none(catalog, table):
    put(table, 10)
    catalog.execute("REPLACE TABLE db.t AS SELECT 1 AS id")
    assert table.refresh().checkpoints() == {}


def test_a_table_without_checkpoints_records_nothing(table):
    table.apply_changes(pairs(1), "id")
    assert "checkpoints" not in str([table.properties, table.current_snapshot().summary])
