"""Another writer commits exactly between a maintenance step's plan and its commit."""

import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.maintenance import (
    NOW,
    Meanwhile,
    assert_exact,
    before_commit,
    data_files,
    grown,
    manifests_of,
    registered,
    repoint,
)
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.tables import (
    every_kind,
    files_under,
    head,
    ids_of,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)


@pytest.fixture
def rival(catalog, table):
    return catalog.load_table(table.name())


def test_an_append_costs_compaction_nothing(table, rival):
    report = table.maintenance.compact(executor=Meanwhile(lambda: rival.append(pairs(4))))
    assert (report.rewritten_files, report.groups, len(data_files(table))) == (4, 1, 2)
    assert ids_of(table) == [0, 1, 2, 3, 4]
    assert_exact(table)


@every_kind
def test_deletes_and_upserts_are_never_undone(catalog, version, mode):
    table = catalog.write("db.t", pairs(1, 2), properties=settings_of(version, mode))
    table.append(pairs(3, 4))
    rival = catalog.load_table("db.t")
    writers = Meanwhile(
        lambda: rival.delete("id = 1"), lambda: rival.upsert(pairs(3, v="new"), "id")
    )
    report = table.maintenance.compact(executor=writers)
    # Merge-on-read deletes are carried over, so there is no second round for the upsert to meet.
    for action in writers.actions:
        action()
    assert (report.conflicted_files, report.added_files) == (0, 1)
    assert values_of(table.refresh()) == {2: "old", 3: "new", 4: "old"}
    assert lineage_of(table) == lineage_of(rival)
    assert_exact(table)


def test_only_the_groups_that_writers_keep_changing_are_given_up(catalog):
    table = catalog.write("db.t", pairs(*range(9)))
    table.append(pairs(10))
    rival = catalog.load_table("db.t")
    writers = Meanwhile(*(lambda key=key: rival.delete(f"id = {key}") for key in range(3)))
    report = table.maintenance.compact(rewrite_all=True, max_group_bytes=1, executor=writers)
    assert (report.rewritten_files, report.conflicted_files) == (1, 1)
    assert "left to writers" in repr(report)
    assert ids_of(table) == [3, 4, 5, 6, 7, 8, 10]
    assert_exact(table)


def test_two_compactions_double_no_row(table, rival):
    report = table.maintenance.compact(executor=Meanwhile(rival.maintenance.compact))
    assert (report.snapshot_id, report.conflicted_files, ids_of(table)) == (None, 0, [0, 1, 2, 3])
    assert_exact(table)


def test_a_commit_that_wins_the_pointer_is_checked_too(catalog, monkeypatch, table, rival):
    before_commit(monkeypatch, catalog, lambda: rival.delete("id = 2"))
    table.maintenance.compact()
    assert (ids_of(table), len(data_files(table))) == ([0, 1, 3], 1)
    assert_exact(table)


def test_expiry_of_the_files_being_read_makes_it_plan_again(table, rival):
    def overwrite_and_expire():
        rival.overwrite(pairs(7))
        rival.append(pairs(8))
        rival.maintenance.expire_snapshots(retain_last=1)

    table.maintenance.compact(executor=Meanwhile(overwrite_and_expire))
    assert (ids_of(table), len(data_files(table))) == ([7, 8], 1)
    assert_exact(table)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.update_schema().delete_column("v").commit(),
        lambda table: table.update_schema().add_column("w", "int").commit(),
        lambda table: table.update_spec().add_field("id", "bucket[2]").commit(),
        lambda table: table.upgrade_table_version(3),
        lambda table: table.maintenance.rewrite_manifests(),
    ],
    ids=["drop column", "add column", "repartition", "upgrade", "rewrite manifests"],
)
def test_changes_to_the_table_itself_are_survived(table, rival, change):
    assert table.maintenance.compact(executor=Meanwhile(lambda: change(rival))).rewritten_files == 4
    assert_same_rows(table.scan().to_arrow(), rival.scan().to_arrow())
    assert_exact(table)


@pytest.fixture
def made(tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long", "g": "int"}, [("identity", "g")])
    made.append({"id": [1, 2], "g": [0, 0]})
    made.append({"id": [3], "g": [0]})
    return made


@pytest.mark.parametrize("moves", [False, True], ids=["same spec", "new spec"])
def test_an_equality_delete_still_reaches_its_rows(catalog, made, moves):
    if moves:
        made.repartition()
    table = registered(catalog, made)
    made.commit(made.equality_deletes({"id": [1]}, (0,), spec_id=0))
    table.maintenance.compact(executor=Meanwhile(lambda: repoint(catalog, table, made.save())))
    assert_same_rows(duckdb_rows(table), {"id": [2, 3], "g": [0, 0]})
    assert (ids_of(table), len(data_files(table))) == ([2, 3], 1)
    assert table.inspect.delete_files().num_rows == (0 if moves else 1)


def test_rows_do_not_move_under_an_equality_delete_that_spared_them(catalog, made):
    made.repartition(("bucket[1]", "id"))
    table = registered(catalog, made)
    made.commit(made.equality_deletes({"id": [1]}, (0,)))
    table.maintenance.compact(executor=Meanwhile(lambda: repoint(catalog, table, made.save())))
    assert ids_of(table) == [1, 2, 3]


def test_a_rollback_of_a_folded_delete_brings_its_rows_back(catalog, made):
    whole = made.snapshot_id()
    made.commit(made.equality_deletes({"id": [1]}, (0,)))
    table = registered(catalog, made)
    roll_back = catalog.load_table(table.name()).manage_snapshots().rollback_to_snapshot(whole)
    table.maintenance.compact(executor=Meanwhile(roll_back.commit))
    assert (ids_of(table), len(data_files(table))) == ([1, 2, 3], 1)


def test_a_lost_reply_deletes_nothing(catalog, monkeypatch, warehouse):
    table = grown(catalog, 3, properties={"commit.status-check.num-retries": 0})
    late = []

    def lose(*arguments):
        late.append(arguments)
        raise fb.CommitStateUnknownError("timed out")

    for operation in lambda m: m.compact(), lambda m: m.expire_snapshots(retain_last=1):
        files = files_under(warehouse)
        with monkeypatch.context() as patch:
            patch.setattr(catalog._backend, "commit", lose)
            with pytest.raises(fb.CommitStateUnknownError):
                operation(table.maintenance)
        assert files <= files_under(warehouse)
        catalog._backend.commit(*late.pop())
        assert table.maintenance.verify(deep=True).ok
        assert ids_of(table) == [0, 1, 2]


@pytest.mark.parametrize("deletes", [False, True])
def test_manifests_of_other_writers_are_kept(catalog, monkeypatch, table, rival, deletes):
    write = (lambda: rival.delete("id = 0")) if deletes else (lambda: rival.append(pairs(4)))
    before_commit(monkeypatch, catalog, write)
    table.maintenance.rewrite_manifests()
    assert (ids_of(table), len(manifests_of(table))) == (ids_of(rival), 1 if deletes else 2)
    assert_exact(table)


@pytest.mark.parametrize("keep", ["tag", "rollback"])
def test_a_snapshot_that_gains_a_ref_during_expiry_stays(catalog, monkeypatch, table, keep):
    old = head(table)
    table.overwrite(pairs(9))
    refs = catalog.load_table(table.name()).manage_snapshots()
    refs.create_tag(old, "v1") if keep == "tag" else refs.rollback_to_snapshot(old)
    before_commit(monkeypatch, catalog, refs.commit)
    assert len(table.maintenance.expire_snapshots(retain_last=1).expired_snapshots) == 3
    assert ids_of(table, snapshot_id=old) == [0, 1, 2, 3]
    assert_exact(table)


def test_files_that_are_picked_during_expiry_stay(catalog, monkeypatch, table, rival):
    first, picked, *_ = (snapshot.snapshot_id for snapshot in table.snapshots())
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    table.overwrite(pairs(9))
    pick = rival.refresh().manage_snapshots().cherrypick(picked)
    before_commit(monkeypatch, catalog, pick.commit)
    assert table.maintenance.expire_snapshots(NOW).data_files == 3
    assert ids_of(table) == [1, 9]
    assert_exact(table)


def test_gc_turned_off_during_expiry_stops_it(catalog, monkeypatch, table, rival):
    before_commit(monkeypatch, catalog, lambda: rival.set_properties({"gc.enabled": False}))
    with pytest.raises(fb.FloebergError, match=r"gc\.enabled"):
        table.maintenance.expire_snapshots(retain_last=1)
    assert len(table.refresh().snapshots()) == 4
    assert_exact(table)
