"""Readers that resume from a checkpoint, wait for commits, and hold back expiry."""

import random
import threading

import pytest

import floeberg as fb
from tests.support.maintenance import NOW
from tests.support.tables import head, ids_of, pairs, settings_of, values_of


def listed(changes):
    rows = changes.to_arrow().to_pylist()
    return [row["id"] * (1 if row["_change_type"] == "insert" else -1) for row in rows]


def test_refs_stand_for_snapshots(table):
    table.manage_snapshots().create_tag(head(table), "v1").create_branch(head(table), "b").commit()
    table.append(pairs(4), branch="b")
    table.delete("id = 1")
    assert (listed(table.changes("v1", "b")), listed(table.changes("v1"))) == ([4], [-1])
    assert ids_of(table, snapshot_id="v1") == [1, 2, 3]
    with pytest.raises(fb.NoSuchSnapshotError, match="no branch or tag 'v2'"):
        table.changes("v2")


def test_a_reader_starts_with_all_rows_and_resumes_where_it_stopped(table, rival):
    rival.delete("id = 2")
    rival.maintenance.expire_snapshots(retain_last=1)
    first = table.changes(checkpoint=0)
    assert (listed(first), first.snapshot_id) == ([1, 3], head(rival))
    idle = table.changes(checkpoint=first.checkpoint, wait=0.03)
    assert (listed(idle), idle.checkpoint) == ([], first.checkpoint)
    rival.append(pairs(4))
    rival.delete("id = 4")
    assert listed(table.changes(checkpoint=first.checkpoint)) == [4, -4]
    rival.maintenance.expire_snapshots(retain_last=1)
    with pytest.raises(fb.NoSuchSnapshotError, match="consumer="):
        table.changes(checkpoint=first.checkpoint)


@pytest.mark.parametrize("version", [1, 2])
def test_a_reader_waits_for_the_next_commit(catalog, version):
    table = catalog.write("db.t", pairs(1), properties=settings_of(version))
    start = {"from_snapshot_id": "main"} if version == 1 else {"checkpoint": 1}
    table.changes(**start, wait=0)
    if version == 1:
        start = {"from_snapshot_id": head(table)}
    writer = threading.Timer(0.05, catalog.load_table("db.t").append, [pairs(2)])
    writer.start()
    assert listed(table.changes(**start, wait=float("inf"))) == [2]
    writer.join()


def test_a_consumer_holds_back_expiry_until_it_moves_on(table, rival):
    first = table.changes(checkpoint=0, consumer="copy")
    for key in 4, 5, 6:
        rival.append(pairs(key))
    assert rival.maintenance.expire_snapshots(retain_last=1).expired_snapshots == ()
    second = table.changes(checkpoint=first.checkpoint, consumer="copy")
    assert len({*second.to_arrow()["_commit_snapshot_id"].to_pylist()}) == 3
    table.changes(checkpoint=second.checkpoint, consumer="copy")
    assert len(rival.maintenance.expire_snapshots(retain_last=1).expired_snapshots) == 3


def test_unknown_commits_show_as_their_net_effect(table):
    table.manage_snapshots().create_tag(head(table), "kept").commit()
    table.append(pairs(4, 5))
    table.delete("id IN (1, 4)")
    table.maintenance.compact(rewrite_all=True)
    table.maintenance.expire_snapshots(retain_last=1)
    assert listed(table.changes(checkpoint=1)) == [-1, 5]


@pytest.mark.filterwarnings("ignore:.*was rolled back")
@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_a_copy_keeps_up_with_anything(catalog, create, mode):
    source = catalog.write("db.source", pairs(0), properties=settings_of(3, mode))
    copy, dice = create({"id": "long", "v": "string"}), random.Random(mode)
    actions = [
        lambda: source.upsert(pairs(*dice.sample(range(9), 3), v=str(dice.random())), "id"),
        lambda: source.delete(f"id = {dice.randrange(9)}"),
        lambda: source.maintenance.compact(),
        lambda: source.maintenance.expire_snapshots(NOW),
        lambda: (
            source.manage_snapshots()
            .set_current_snapshot(dice.choice(source.snapshots()).snapshot_id)
            .commit()
        ),
    ]
    for _ in range(12):
        changes = source.changes(checkpoint=copy.checkpoints().get("s", 0), consumer="c")
        copy.apply_changes(changes, "id", checkpoint={"s": changes.checkpoint})
        assert changes.snapshot_id != head(source) or values_of(copy) == values_of(source)
        for action in dice.choices(actions, [4, 2, 1, 1, 1], k=3):
            action()


def test_a_rollback_is_a_warning_until_the_next_commit(table):
    before = head(table)
    table.append(pairs(4))
    table.manage_snapshots().rollback_to_snapshot(before).commit()
    with pytest.warns(fb.FloebergWarning, match="rolled back"):
        assert table.changes(checkpoint=2).checkpoint == 2
    table.append(pairs(5))
    assert listed(table.changes(checkpoint=2)) == [-4, 5]


@pytest.mark.parametrize(
    "arguments",
    [
        {"checkpoint": 9},
        {"checkpoint": -1},
        {"checkpoint": {"a": 1}},
        {"checkpoint": 0, "from_snapshot_id": "main"},
        {"wait": "long"},
        {"consumer": ""},
    ],
    ids=str,
)
def test_bad_arguments(table, arguments):
    with pytest.raises(fb.InvalidArgumentError):
        table.changes(**arguments)
