import datetime as dt
import time

import pytest

import floeberg as fb
from floeberg.commit import MetadataChange
from floeberg.spec.updates import RemoveSnapshots
from tests.support.tables import assert_tidy, head, ids_of, pairs, values_of


@pytest.fixture
def branched(table):
    table.manage_snapshots().create_branch(head(table), "audit").commit()
    return table


def tip(table, name="audit"):
    return table.snapshot_by_name(name).snapshot_id


def test_every_write_can_go_to_a_branch(branched):
    branched.append(pairs(4), branch="audit")
    branched.delete("id = 1", branch="audit")
    branched.update({"v": "set"}, "id = 2", branch="audit")
    branched.upsert(pairs(3, 5, v="new"), "id", branch="audit")
    branched.overwrite(pairs(4, v="over"), "id = 4", branch="audit")
    expected = {2: "set", 3: "new", 4: "over", 5: "new"}
    assert values_of(branched, ref="audit") == expected
    assert ids_of(branched) == [1, 2, 3]
    branched.manage_snapshots().fast_forward_branch("main", "audit").remove_branch("audit").commit()
    assert values_of(branched) == expected
    assert [*branched.refs()] == ["main"]


def test_a_write_to_a_mistyped_branch_names_the_branches(branched):
    branched.manage_snapshots().create_tag(head(branched), "v1").commit()
    with pytest.raises(fb.NoSuchSnapshotError, match=r"'adit'.*\['audit', 'main'\]"):
        branched.append(pairs(4), branch="adit")
    with pytest.raises(fb.InvalidArgumentError, match="is a tag"):
        branched.delete("id = 1", branch="v1")
    assert_tidy(branched)


def test_retention_is_kept_as_a_branch_moves(table):
    with table.manage_snapshots() as refs:
        refs.create_branch(head(table), "b", 1000, 2000, 3).create_tag(head(table), "t", 4000)
        refs.rename_branch("b", "c").set_retention("main", min_snapshots_to_keep=5)
    table.append(pairs(4), branch="c")
    table.append(pairs(5))
    table.manage_snapshots().replace_tag(head(table), "t").commit()
    c, t, main = (table.refs()[name] for name in ("c", "t", "main"))
    assert (c.max_ref_age_ms, c.max_snapshot_age_ms, c.min_snapshots_to_keep) == (1000, 2000, 3)
    assert (t.snapshot_id, t.max_ref_age_ms, main.min_snapshots_to_keep) == (head(table), 4000, 5)


def test_a_rollback_can_itself_be_undone(table):
    first = head(table)
    time.sleep(0.003)
    moment = dt.datetime.now(dt.timezone.utc)
    time.sleep(0.003)
    table.delete()
    second = head(table)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert ids_of(table) == [1, 2, 3]
    with pytest.raises(fb.InvalidArgumentError, match="not an ancestor"):
        table.manage_snapshots().rollback_to_snapshot(second).commit()
    table.manage_snapshots().set_current_snapshot(second).commit()
    assert ids_of(table) == []
    table.manage_snapshots().rollback_to_timestamp(moment).commit()
    assert [entry.snapshot_id for entry in table.history()] == [first, second] * 2 + [first]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m, at: m.create_tag(5, "t"), "no snapshot 5"),
        (lambda m, at: m.create_tag("t", at), "a snapshot's id and a name"),
        (lambda m, at: m.create_tag(at, "audit"), "already has"),
        (lambda m, at: m.create_tag(at, "t", 0), "max_ref_age_ms"),
        (lambda m, at: m.create_tag(at, "t").set_retention("t", min_snapshots_to_keep=1), "a tag"),
        (lambda m, at: m.remove_tag("audit"), "no tag 'audit'"),
        (lambda m, at: m.remove_branch("main"), "cannot be removed"),
        (lambda m, at: m.rollback_to_timestamp(0), "nothing before"),
        (lambda m, at: m.set_current_snapshot(), "either"),
        (lambda m, at: m.cherrypick(at), "already holds"),
    ],
)
def test_a_refused_step_undoes_those_before_it(branched, change, reason):
    with pytest.raises(fb.FloebergError, match=reason), branched.manage_snapshots() as refs:
        change(refs.create_tag(head(branched), "harmless"), head(branched))
    assert sorted(branched.refresh().refs()) == ["audit", "main"]


def test_moving_a_branch_never_drops_a_commit_unseen(table, catalog):
    first = head(table)
    table.append(pairs(4))
    table.manage_snapshots().create_branch(head(table), "audit").commit()
    table.append(pairs(5), branch="audit")
    rival = catalog.load_table("db.t")
    rival.append(pairs(6))
    rival.append(pairs(7), branch="audit")
    for step in (
        lambda m: m.rollback_to_snapshot(first),
        lambda m: m.fast_forward_branch("main", "audit"),
        lambda m: m.remove_branch("audit"),
    ):
        with pytest.raises(fb.CommitConflictError, match="was committed"):
            step(table.manage_snapshots()).commit()
    table.manage_snapshots().create_tag(first, "fine").commit()
    with pytest.raises(fb.InvalidArgumentError, match="commits that 'audit' lacks"):
        table.manage_snapshots().fast_forward_branch("main", "audit").commit()


def test_an_append_is_picked_once(branched):
    branched.append(pairs(4), branch="audit")
    branched.delete("id = 1")
    branched.manage_snapshots().cherrypick(tip(branched)).commit()
    assert ids_of(branched) == [2, 3, 4]
    assert branched.current_snapshot().summary["source-snapshot-id"] == str(tip(branched))
    with pytest.raises(fb.InvalidArgumentError, match="already holds"):
        branched.manage_snapshots().cherrypick(tip(branched)).commit()
    with pytest.raises(fb.InvalidArgumentError, match="already holds"):
        branched.manage_snapshots().cherrypick(head(branched), branch="audit").commit()


def test_racing_picks_do_not_double_rows(branched, catalog):
    branched.append(pairs(4), branch="audit")
    branched.append(pairs(5))
    catalog.load_table("db.t").manage_snapshots().cherrypick(tip(branched)).commit()
    with pytest.raises(fb.CommitConflictError, match="already holds"):
        branched.manage_snapshots().cherrypick(tip(branched)).commit()
    assert ids_of(branched.refresh()) == [1, 2, 3, 4, 5]
    assert_tidy(branched)


def test_a_delete_is_picked_only_as_a_fast_forward(branched):
    first = head(branched)
    branched.delete("id = 1", branch="audit")
    branched.append(pairs(4))
    with pytest.raises(fb.InvalidArgumentError, match="only an append"):
        branched.manage_snapshots().cherrypick(tip(branched)).commit()
    branched.manage_snapshots().rollback_to_snapshot(first).cherrypick(tip(branched)).commit()
    assert ids_of(branched) == [2, 3]


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        (lambda t: t.append(pairs(7, v="b")), [7, 9]),
        (lambda t: t.append(pairs(7, v="a")), None),
        (lambda t: t.delete("id = 1"), None),
    ],
)
def test_a_partition_overwrite_is_picked_if_its_partitions_are_as_they_were(
    catalog, meanwhile, expected
):
    table = catalog.write("db.t", pairs(1, 2, v="a"), partition_by="v")
    table.manage_snapshots().create_branch(head(table), "audit").commit()
    table.dynamic_partition_overwrite(pairs(9, v="a"), branch="audit")
    meanwhile(table)
    pick = table.manage_snapshots().cherrypick(tip(table))
    if expected is None:
        with pytest.raises(fb.CommitConflictError):
            pick.commit()
    else:
        pick.commit()
        assert ids_of(table) == expected


def forget(table, *snapshot_ids):
    table._change(lambda d: d.add(MetadataChange(lambda _: [RemoveSnapshots(snapshot_ids)])))


def test_a_pick_is_not_repeated_once_the_first_has_expired(branched):
    branched.append(pairs(4), branch="audit")
    branched.append(pairs(5))
    branched.manage_snapshots().cherrypick(tip(branched)).commit()
    first_pick = head(branched)
    branched.append(pairs(6))
    forget(branched, first_pick)
    with pytest.raises(fb.InvalidArgumentError, match="already holds the files"):
        branched.manage_snapshots().cherrypick(tip(branched)).commit()
    branched.append(pairs(7), branch="audit")
    branched.manage_snapshots().cherrypick(tip(branched)).commit()
    assert ids_of(branched) == [1, 2, 3, 4, 5, 6, 7]


def test_a_snapshot_that_expires_meanwhile_is_not_picked(branched, catalog):
    branched.append(pairs(4), branch="audit")
    branched.append(pairs(5))
    tx = branched.transaction()
    tx.manage_snapshots().cherrypick(tip(branched)).commit()
    forget(catalog.load_table("db.t"), tip(branched))
    with pytest.raises(fb.CommitConflictError, match="may have expired"):
        tx.commit_transaction()
