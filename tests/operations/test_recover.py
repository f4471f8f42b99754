"""`restore` and `publish`, against a plain model, DuckDB and PyIceberg."""

import datetime as dt
import random
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.maintenance import before_commit
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.racing import ids, rows
from tests.support.tables import every_kind, lineage_of, pairs, settings_of


def content(table, ref=None):
    found = table.scan(ref=ref).to_arrow().to_pylist()
    assert len({row["id"] for row in found}) == len(found)
    return {row["id"]: row["v"] for row in found}


def change(table, model, dice, keys, branch="main"):
    """Make a random change to the rows of these keys, in the table and in the model."""
    key, value = dice.choice(keys), f"v{dice.randrange(999)}"
    match dice.choice(["delete", "upsert", "upsert", "overwrite", "compact"]):
        case "delete":
            table.delete(f"id = {key}", branch=branch)
            model.pop(key, None)
        case "upsert":
            table.upsert(pairs(key, v=value), "id", branch=branch)
            model[key] = value
        case "overwrite":
            table.overwrite(pairs(key, v=value), f"id = {key}", branch=branch)
            model[key] = value
        case "compact":
            table.maintenance.compact(f"id >= {keys[0]} AND id <= {keys[-1]}", branch=branch)


@every_kind
def test_any_earlier_point_comes_back(catalog, version, mode):
    dice = random.Random(f"{version}{mode}")
    table = catalog.write("db.t", pairs(*range(6)), properties=settings_of(version, mode))
    model, points = content(table), {}
    for step in range(12):
        points[table.current_snapshot().snapshot_id] = dict(model)
        if step % 4 == 3:
            point = dice.choice([*points])
            table.restore(point)
            model = dict(points[point])
        else:
            change(table, model, dice, range(9))
        assert content(table) == model
    assert points.keys() <= {snapshot.snapshot_id for snapshot in table.snapshots()}
    table.maintenance.expire_snapshots(retain_last=1)
    assert_same_rows(duckdb_rows(table), table.scan().to_arrow())
    assert content(table) == model


@every_kind
def test_a_dropped_column_returns_with_its_values(catalog, version, mode):
    first = {"id": pa.array([1, 2], pa.int32()), "v": ["a", "b"], "s": [{"x": 1, "y": 2}] * 2}
    table = catalog.write("db.t", first, properties=settings_of(version, mode))
    table.append({"id": [3], "v": ["c"]})
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "good").commit()
    expected, row_ids = table.scan().to_arrow().to_pylist(), version == 3 and lineage_of(table)
    with table.update_schema() as schema:
        schema.delete_column("v").delete_column("s.y").add_column("v2", "int")
        schema.update_column("id", "long")
    table.update({"v2": 5}, "id = 1")
    table.append({"id": [2**40]})
    result = table.restore("good")
    for found in (table.scan(), table.to_pyiceberg().scan()) if version < 3 else [table.scan()]:
        assert sorted(found.to_arrow().to_pylist(), key=str) == sorted(expected, key=str)
    assert (result.rows_added, result.snapshot_id) == (2, table.current_snapshot().snapshot_id)
    assert not row_ids or [lineage_of(table)[k][0] for k in row_ids] == [
        v[0] for v in row_ids.values()
    ]


def test_a_time_has_the_columns_of_that_time(catalog, tmp_path):
    pq.write_table(pairs(1), tmp_path / "old.parquet")
    table = catalog.add_files("db.t", tmp_path / "old.parquet")
    table.update_schema().rename_column("id", "key").commit()
    then = dt.datetime.now(dt.timezone.utc)
    time.sleep(0.002)
    table.update_schema().delete_column("v").commit()
    assert table.restore(then).snapshot_id == table.current_snapshot().snapshot_id
    assert table.scan().to_arrow().to_pylist() == [{"key": 1, "v": "old"}]
    assert table.restore(dt.timedelta(0)).snapshot_id is None


@pytest.fixture
def without_v(catalog):
    table = catalog.write("db.t", pairs(1, 2))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "good").commit()
    table.update_schema().delete_column("v").commit()
    return table


def test_a_stale_writer_keeps_the_values_that_were_restored(catalog, without_v):
    stale = catalog.load_table("db.t")
    without_v.restore("good")
    stale.delete("id = 1")
    assert content(stale) == {2: "old"}


def test_a_compaction_without_the_column_is_a_conflict(catalog, without_v):
    catalog.load_table("db.t").maintenance.compact(rewrite_all=True)
    with pytest.raises(fb.CommitConflictError):
        without_v.restore("good")
    without_v.refresh().restore("good")
    assert content(without_v) == {1: "old", 2: "old"}


def test_restoring_another_branch_leaves_the_columns(without_v):
    without_v.manage_snapshots().create_branch(None, "dev").commit()
    without_v.append(rows(3), branch="dev")
    without_v.restore("good", branch="dev")
    assert without_v.scan(ref="dev").to_arrow() == rows(1, 2)


def test_checkpoints_go_back_and_a_partition_column_stays(catalog):
    table = catalog.create_namespace("db") or catalog.create_table("db.t", {"id": "long"})
    point = table.apply_changes(rows(1), "id", checkpoint={"a": 1}) and table.history()[-1]
    table.update_schema().add_column("day", "int").commit()
    table.update_spec().add_identity("day").commit()
    table.apply_changes({"id": [2], "day": [5]}, "id", checkpoint={"a": 2, "b": 1})
    with pytest.warns(fb.FloebergWarning, match="'day' stays"):
        table.restore(point.snapshot_id)
    assert (ids(table), table.checkpoints()) == ([1], {"a": 1})


def test_a_restore_loses_no_commit_that_it_has_not_seen(catalog):
    table = catalog.write("db.t", rows(1))
    point = table.current_snapshot().snapshot_id
    table.append(rows(2))
    catalog.write("db.t", rows(3))
    with pytest.raises(fb.CommitConflictError):
        table.restore(point)
    for bad, error in [("absent", fb.NoSuchSnapshotError), (None, fb.InvalidArgumentError)]:
        with pytest.raises(error):
            table.restore(bad)
    assert ids(table.refresh()) == [1, 2, 3]


def branched(catalog, **how):
    table = catalog.write("db.t", pairs(0, 1, 2), **how)
    table.append(pairs(10, 11, 12))
    table.manage_snapshots().create_branch(None, "audit").commit()
    return table


@every_kind
def test_changes_to_other_files_are_all_published(catalog, version, mode):
    dice = random.Random(f"{version}{mode}")
    layout = {"partition_by": "truncate(10, id)", "properties": settings_of(version, mode)}
    table = branched(catalog, **layout)
    model = content(table)
    for _ in range(2):
        for _ in range(3):
            change(table, model, dice, range(5), "audit")
            change(table, model, dice, range(10, 15))
        table.publish("audit")
        assert content(table) == content(table, "audit") == model
    table.maintenance.expire_snapshots(retain_last=1)
    assert table.publish("audit").snapshot_id is None
    assert_same_rows(duckdb_rows(table), table.scan().to_arrow())
    assert content(table) == model


@every_kind
def test_a_compaction_of_main_is_no_conflict(catalog, monkeypatch, version, mode):
    table = branched(catalog, properties=settings_of(version, mode))
    table.update({"v": "new"}, "id = 1", branch="audit")
    table.append(pairs(20))
    before_commit(monkeypatch, catalog, catalog.load_table("db.t").maintenance.compact)
    assert table.publish("audit").retries == 1
    assert (ids(table), table.scan("v = 'new'").count()) == ([0, 1, 2, 10, 11, 12, 20], 1)


CONFLICTS = {
    "same file": (
        lambda t, **on: t.delete("id = 1", **on),
        lambda t: t.update({"v": "x"}, "id = 1"),
    ),
    "same key": (lambda t, **on: t.upsert(pairs(5), **on), lambda t: t.upsert(pairs(5))),
    "same source": (
        lambda t, **on: t.apply_changes(pairs(5), checkpoint={"source": 1}, **on),
        lambda t: t.apply_changes(pairs(15), checkpoint={"source": 1}),
    ),
    "rolled back": (
        lambda t, **on: t.append(pairs(5), **on),
        lambda t: t.manage_snapshots().rollback_to_snapshot(t.history()[0].snapshot_id).commit(),
    ),
    "replaced partition": (
        lambda t, **on: t.dynamic_partition_overwrite(pairs(3), **on),
        lambda t: t.append(pairs(4)),
    ),
}


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_changes_nothing(catalog, name, mode):
    how = {"partition_by": "truncate(10, id)", "identifier_fields": "id"}
    table = branched(catalog, **how, properties=settings_of(2, mode))
    CONFLICTS[name][0](table, branch="audit")
    CONFLICTS[name][1](table)
    before = table.refs()
    with pytest.raises(fb.CommitConflictError):
        table.publish("audit")
    assert table.refresh().refs() == before
    assert table.maintenance.verify().ok


def test_only_the_audited_commits_are_published(catalog):
    table = branched(catalog)
    table.append(pairs(3), branch="audit")
    table.append(pairs(13))
    catalog.write("db.t", pairs(4), branch="audit")
    with pytest.raises(fb.CommitConflictError, match="audit"):
        table.publish("audit")
    assert 3 not in ids(table.refresh())


def test_an_unmoved_main_is_fast_forwarded(catalog):
    table = branched(catalog)
    head = table.append(pairs(3), branch="audit").snapshot_id
    assert table.publish("audit").snapshot_id == head == table.current_snapshot().snapshot_id


@pytest.mark.parametrize("on_main", [[], [2]])
def test_an_empty_table_is_branched_and_published(catalog, on_main):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", {"id": "long"})
    table.manage_snapshots().create_branch(None, "audit", min_snapshots_to_keep=3).commit()
    table.append(rows(1), branch="audit")
    table.append(rows(*on_main))
    table.publish("audit")
    assert (ids(table), table.refs()["audit"].min_snapshots_to_keep) == ([1, *on_main], 3)


def test_a_branch_whose_start_has_expired_is_refused(catalog):
    table = branched(catalog)
    for branch in ("audit", "main"):
        table.append(pairs(len(branch)), branch=branch)
    table.maintenance.expire_snapshots(retain_last=1)
    with pytest.raises(fb.NoSuchSnapshotError, match="expired"):
        table.publish("audit")
