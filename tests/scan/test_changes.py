"""The changelog, and incremental scans of appends."""

import random
from collections import Counter

import duckdb
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.maintenance import grown, replayed, with_metadata
from tests.support.oracles import assert_same_rows, comparable_rows, pyiceberg_table
from tests.support.sample_tables import TYPES, filled
from tests.support.tables import every_kind, head, pairs, settings_of


@pytest.fixture
def table(catalog):
    """Ids 0 to 3, each in a file and a snapshot of its own."""
    return grown(catalog, 4)


def log(table, *ends, **how):
    """Each change as its type and then its columns, in the order of the stream."""
    rows = table.changes(*ends, **how).to_arrow().to_pylist()
    return [(kind, *values) for *values, kind, _ in (row.values() for row in rows)]


@every_kind
def test_each_write_shows_just_its_rows(catalog, version, mode):
    table = catalog.write("db.t", pairs(1, 2, 3, 4, 5), properties=settings_of(version, mode))
    steps = [
        (lambda: table.delete("id = 1"), [("delete", 1, "old")]),
        (lambda: table.delete("id = 2"), [("delete", 2, "old")]),
        (
            lambda: table.update({"v": "new"}, "id = 3"),
            [("delete", 3, "old"), ("insert", 3, "new")],
        ),
        (lambda: table.upsert(pairs(4, 6), "id"), [("insert", 6, "old")]),
        (table.maintenance.compact, []),
        (lambda: table.overwrite(pairs(4, 4), "id = 4"), [("insert", 4, "old")]),
        (table.maintenance.rewrite_manifests, []),
        (lambda: table.overwrite(pairs(4), "id <= 4 AND v = 'old'"), [("delete", 4, "old")]),
    ]
    first, commits = head(table), []
    for write, expected in steps:
        before = head(table)
        write()
        assert log(table, before) == expected
        commits += [head(table)] * len(expected)
    assert log(table, first) == [change for _, expected in steps for change in expected]
    assert table.changes(first).to_arrow()["_commit_snapshot_id"].to_pylist() == commits
    assert log(table, None, first) == [("insert", key, "old") for key in range(1, 6)]


def test_every_kind_of_delete_shows_a_row_once(tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"})
    [file] = made.append({"id": [0, 1, 2, 3, 4, None]})
    start = made.snapshot_id()
    made.commit(positions := made.position_deletes({file: [0]}))
    made.commit(keys := made.equality_deletes({"id": [0, 1, None, 77]}))
    made.commit(made.equality_deletes({"id": [2, 3]}), made.data_file({"id": [2, 8]}))
    made.metadata["format-version"] = 3
    made.commit(*made.deletion_vectors({file: [0, 1, 4]}), remove=[positions])
    made.commit(remove=[keys])
    made.commit(remove=[file])
    deleted = [("delete", key) for key in (0, 1, None, 3)]
    rest = [("insert", 8), ("delete", 4), ("insert", None), ("delete", None)]
    assert log(made.open(), start) == deleted + rest


def test_carried_rows_of_every_type_cancel(create):
    table = create(TYPES)
    rows, start = filled(table), head(table)
    table.delete("long = 34")
    changes = table.changes(start).to_arrow()
    assert_same_rows(changes.select(rows.column_names), rows.slice(0, 1))


@pytest.mark.parametrize("buffer", [512 << 20, 100_000], ids=["in memory", "spilled"])
def test_duplicates_cancel_one_for_one_across_partitions(create, buffer):
    chance = random.Random(5)
    table = create({"id": "long"}, properties={"floeberg.write.buffer-bytes": buffer})
    old, new = ([chance.randrange(3000) for _ in range(9000)] for _ in range(2))
    table.append({"id": old})
    start = head(table)
    table.update_spec().add_field("id", "bucket[3]").commit()
    table.overwrite({"id": new})
    expected = {("delete", key): n for key, n in (Counter(old) - Counter(new)).items()}
    expected |= {("insert", key): n for key, n in (Counter(new) - Counter(old)).items()}
    found = log(table, start)
    assert Counter(found) == expected
    assert [kind for kind, _ in found] == sorted(kind for kind, _ in found)


@every_kind
def test_filters_and_columns(catalog, version, mode):
    table = catalog.write("db.t", pairs(1, 2, 3), properties=settings_of(version, mode))
    start = head(table)
    table.update({"v": "new"}, "id < 3")
    assert log(table, start, row_filter="id > 1", selected_fields=["id"]) == [
        ("delete", 2),
        ("insert", 2),
    ]
    assert log(table, start, row_filter="v = 'old'", selected_fields="ID") == [
        ("delete", 1),
        ("delete", 2),
    ]


def test_rows_come_in_the_current_schema(table):
    start = head(table)
    table.delete("id = 0")
    with table.update_schema() as schema:
        schema.rename_column("id", "key").delete_column("v").add_column("w", "int")
    table.append({"key": [7], "w": [1]})
    assert log(table, start) == [("delete", 0, None), ("insert", 7, 1)]
    assert replayed(pa.table({}), table.changes().to_arrow()) == Counter(
        comparable_rows(table.scan().to_arrow())
    )


def test_an_empty_range_has_the_columns_and_streams_to_engines(table, create):
    names = ["id", "v", "_change_type", "_commit_snapshot_id"]
    empty = table.changes(head(table), head(table))
    assert (empty.to_arrow().num_rows, empty.to_arrow_batch_reader().schema.names) == (0, names)
    assert log(create({"id": "long"})) == []
    changes = table.changes()
    assert duckdb.sql("SELECT sum(id) FROM changes").fetchall() == [(6,)]
    assert changes.to_polars().shape == changes.to_pandas().shape == (4, 4)


def test_ranges_that_cannot_be_followed_are_refused(table):
    ids = [snapshot.snapshot_id for snapshot in table.snapshots()]
    with pytest.raises(fb.InvalidArgumentError, match="no ancestor"):
        table.changes(ids[2], ids[1])
    table.manage_snapshots().create_tag(ids[0], "first").commit()
    table.maintenance.expire_snapshots(retain_last=2)
    for ends in (ids[1],), (ids[0],), (), (ids[0], ids[1]):
        with pytest.raises(fb.NoSuchSnapshotError, match="expired"):
            table.changes(*ends)
    assert log(table, ids[2]) == [("insert", 3, "old")]
    table.manage_snapshots().rollback_to_snapshot(ids[2]).commit()
    with pytest.raises(fb.InvalidArgumentError, match="rolled back"):
        table.changes(ids[3])


def test_a_column_of_the_changelogs_own_name_is_refused(catalog):
    table = catalog.write("db.t", {"id": [1], "_change_type": ["x"]})
    with pytest.raises(fb.SchemaError, match="_change_type"):
        table.changes()
    assert log(table, selected_fields=["id"]) == [("insert", 1)]


def test_an_append_that_expiry_unlinked_from_its_parent_shows_all_its_rows(catalog, table):
    def expire_as_pyiceberg_does(metadata):
        metadata.update({"snapshots": metadata["snapshots"][-2:], "snapshot-log": []})
        del metadata["snapshots"][0]["parent-snapshot-id"]

    table = with_metadata(catalog, table, expire_as_pyiceberg_does)
    assert sorted(log(table, selected_fields=["id"])) == [("insert", key) for key in range(4)]


def test_snapshot_ids_that_were_rounded_hide_no_append(tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"})
    made.append({"id": [1]})
    start = made.snapshot_id()
    made.append({"id": [2]})
    last = made.metadata["snapshots"][-1]
    last["summary"]["added-data-files"] = "1"
    last["snapshot-id"] = made.metadata["refs"]["main"]["snapshot-id"] = 7
    made.metadata["current-snapshot-id"] = 7
    assert log(made.open(), start) == [("insert", 2)]
    with pytest.raises(fb.CorruptFileError, match="snapshot 7"):
        made.open().incremental_append_scan().count()


def test_incremental_scans_agree_with_pyiceberg(catalog):
    table = grown(catalog, 3, properties={"commit.manifest.min-count-to-merge": 3})
    table.delete("id = 1")
    table.maintenance.compact()
    table.upsert(pairs(0, 5, v="new"), "id")
    table.append(pairs(6, 7))
    peer, ids = pyiceberg_table(table), [snapshot.snapshot_id for snapshot in table.snapshots()]
    for start, end in (None, None), (ids[0], None), (ids[0], ids[2]), (None, ids[4]):
        for row_filter in "true", "id > 1 AND id < 7":
            how = {"from_snapshot_id_exclusive": start, "to_snapshot_id_inclusive": end}
            ours = table.incremental_append_scan(**how, row_filter=row_filter)
            theirs = peer.incremental_append_scan(**how, row_filter=row_filter).to_arrow()
            assert_same_rows(ours.to_arrow(), theirs)
            assert ours.count() == theirs.num_rows


def test_an_incremental_scan_is_a_scan(table):
    ids = [snapshot.snapshot_id for snapshot in table.snapshots()]
    table.manage_snapshots().create_tag(ids[2], "v1").commit()
    scan = table.incremental_append_scan(selected_fields=["id"]).from_snapshot_id_inclusive(ids[1])
    assert scan.to_arrow().to_pydict() == {"id": [1, 2, 3]}
    assert scan.use_ref("v1").to_arrow().to_pydict() == {"id": [1, 2]}
    explained = scan.filter("id = 2").explain()
    assert (explained.files, explained.planned_files, len(scan.plan_files())) == (3, 1, 3)
    assert table.incremental_append_scan(limit=1).to_arrow().num_rows == 1

    table.manage_snapshots().remove_tag("v1").commit()
    table.maintenance.expire_snapshots(retain_last=2)
    assert table.incremental_append_scan(from_snapshot_id_exclusive=ids[1]).count() == 2
    with pytest.raises(fb.NoSuchSnapshotError):
        table.incremental_append_scan(from_snapshot_id_exclusive=ids[0]).count()
