import datetime as dt
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.datafiles import save_orc


@pytest.fixture
def history(db):
    """The ids of three snapshots, each of which appends its number to the table."""
    table = db.catalog.write("db.t", {"id": [1]})
    table.append({"id": [2]})
    table.append({"id": [3]})
    return [snapshot.snapshot_id for snapshot in table.snapshots()]


def test_moving_the_main_branch(db, history):
    first, second, third = history
    assert [row[0] for row in db("CALL system.ancestors_of('db.t')")] == history[::-1]
    assert db(f"CALL default.system.rollback_to_snapshot('T', {first}L)") == [(third, first)]
    ((source, picked),) = db(
        "CALL system.cherrypick_snapshot(snapshot_id => ?, table => 't')", [third]
    )
    assert (source, db.rows()) == (third, [(1,), (3,)])
    latest = "(SELECT snapshot_id FROM db.t.snapshots WHERE parent_id = ? AND snapshot_id <> ?)"
    assert db(f"CALL system.set_current_snapshot('t', {latest})", [first, picked]) == [
        (picked, second)
    ]
    assert db("CALL system.fast_forward('t', 'new', 'main')") == [("new", None, second)]
    db("INSERT INTO db.t.branch_new VALUES (4); CALL system.fast_forward('t', 'main', to := 'new')")
    assert db.rows() == [(1,), (2,), (4,)]
    with pytest.raises(fb.NoSuchSnapshotError, match="nothing before"):
        db("CALL system.rollback_to_timestamp('t', TIMESTAMP '2001-01-01 00:00:00')")
    ((before, after),) = db("CALL system.rollback_to_timestamp('t', now() + INTERVAL 1 DAY)")
    assert before == after == db.table().current_snapshot().snapshot_id


def test_publishing_an_audited_write(db, history):
    db("ALTER TABLE t CREATE BRANCH audit")
    db("INSERT INTO t VALUES (4)", branch="audit", snapshot_properties={"wap.id": "job"})
    db("BEGIN; DELETE FROM t; CALL system.publish_changes('t', 'job'); COMMIT")
    assert db.rows() == [(4,)]


def test_a_changelog_view(db, history):
    script = """
        DELETE FROM t WHERE id = 1;
        CALL system.create_changelog_view('t', options => map('start-snapshot-id', ?));
        CREATE TABLE log AS SELECT id, _change_type, _change_ordinal FROM t_changes"""
    db(script, [history[1]])
    assert db.rows("log") == [(1, "DELETE", 1), (3, "INSERT", 0)]


def test_maintenance(db, history):
    assert db("CALL system.rewrite_manifests('t', NULL)") == [(3, 1)]
    compact = "CALL system.rewrite_data_files('t', options => {}, where => \"id > 1\")"
    assert db(compact.format("map('min-input-files', '3')")) == [(0, 0, 0, 0, 0)]
    assert db(compact.format("MAP {'min-input-files': 2}"))[0][:2] == (2, 1)
    db("ALTER TABLE t WRITE ORDERED BY id DESC")
    assert db("CALL system.rewrite_data_files('t', sort_order => 'ID desc')")[0][:2] == (2, 1)
    assert db.table().scan().to_arrow()["id"].to_pylist() == [3, 2, 1]
    # As in Spark, snapshots of the last five days are kept.
    assert db("CALL system.expire_snapshots('t', retain_last => 1)") == [(0,) * 6]
    ((data, *_, lists, _),) = db("CALL system.expire_snapshots('t', ?)", [dt.timedelta(0)])
    assert (data, lists, len(db.table().snapshots())) == (4, 5, 1)

    orphan = Path(db.table().location(), "data", "orphan.parquet")
    orphan.write_bytes(b"")
    assert db("CALL system.remove_orphan_files('t')") == []
    for dry_run in (True, False):
        remove = "CALL system.remove_orphan_files('t', now() + INTERVAL 1 SECOND, dry_run => ?)"
        assert (db(remove, [dry_run]), orphan.exists()) == ([(str(orphan),)], dry_run)


def test_add_files(db, history, tmp_path):
    pq.write_table(pa.table({"id": [4]}), tmp_path / "old.parquet")
    call, source = "CALL system.add_files('t', ?)", [f"`parquet`.`{tmp_path / 'old.parquet'}`"]
    assert db(call, source) == [(1, 1)]
    with pytest.raises(fb.InvalidArgumentError, match="already in table"):
        db(call, source)
    assert len(db.rows()) == 4
    path = save_orc(tmp_path / "old.orc", pa.table({"id": [5]}))
    assert db(call, [f"`orc`.`{path}`"]) == [(1, 1)]
    assert len(db.rows()) == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("system.rollback_to_snapshot('t', '1')", "snapshot_id must be a whole number"),
        ("system.rollback_to_snapshot('t', NULL)", "snapshot_id must be a whole number"),
        ("system.remove_orphan_files('t', dry_run => 'yes')", "dry_run must be true or false"),
        ("system.expire_snapshots('t', 5)", "older_than must be a timestamp"),
        ("system.set_current_snapshot('t')", "either snapshot_id or ref"),
        ("system.ancestors_of('t; DROP')", "in the string 't; DROP'"),
        ("system.publish_changes('t', 'x')", "0 snapshots with the wap.id"),
        ("system.add_files('t', 'db.hive')", "must have the form"),
        ("system.rewrite_data_files('t', 'sort', 'zorder(id), id')", "not supported"),
        ("system.rewrite_data_files('t', 'sort', 'zorder(id, id)')", "twice"),
        ("system.rewrite_data_files('t', options => map('output-spec-id', 1))", "not supported"),
        ("system.rewrite_data_files('t', options => map('rewrite-all', 2))", "cannot be 2"),
        ("other.system.ancestors_of('t')", "not 'other'"),
    ],
)
def test_bad_arguments(db, table, call, message):
    with pytest.raises(fb.FloebergError, match=message):
        db(f"CALL {call}")
    assert db.table().metadata_location == table.metadata_location


def test_the_tables_own_order_of_several_columns(db, t):
    db("ALTER TABLE t WRITE ORDERED BY (id ASC NULLS LAST, v DESC)")
    options = "sort_order => 'id ASC NULLS LAST,v DESC', options => map('rewrite-all', 'true')"
    assert db(f"CALL system.rewrite_data_files('t', {options})")[0][:2] == (1, 1)


def test_computing_statistics(db, history):
    with pytest.raises(fb.InvalidArgumentError, match="never been partitioned"):
        db("CALL system.compute_partition_stats('t')")
    with pytest.raises(fb.InvalidArgumentError, match="cannot be empty"):
        db("CALL system.compute_table_stats('t', columns => array())")
    with pytest.raises(fb.InvalidArgumentError, match="array of names"):
        db("CALL system.compute_table_stats('t', columns => 'id')")
    first = db("CALL system.compute_table_stats('t', ?, array(\"id\"))", [history[0]])
    assert db("CALL system.compute_table_stats('t', ?, ['id'])", [history[0]]) == first
    db("ALTER TABLE t ADD PARTITION FIELD id")
    last = db("CALL system.compute_table_stats('t')")
    files = db.table().metadata.statistics
    assert [(file["statistics-path"],) for file in files] == first + last
    assert [file["blob-metadata"][0]["properties"]["ndv"] for file in files] == ["1", "3"]
    assert db.table().metadata.partition_statistics == ()
    ((path,),) = db("CALL system.compute_partition_stats('t')")
    assert pq.read_table(path)["data_record_count"].to_pylist() == [3]
    db("CREATE TABLE e (id int) PARTITIONED BY (id)")
    assert db("CALL system.compute_table_stats('e')") == []
    assert db("CALL system.compute_partition_stats('e')") == []
