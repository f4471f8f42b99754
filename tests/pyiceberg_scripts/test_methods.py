"""The methods that exist for PyIceberg's sake, beyond what its guide shows."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from datetime import date, datetime

import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.table.update import AssertRefSnapshotId, SetPropertiesUpdate

import floeberg as fb
from tests.support.racing import ids, rows


@pytest.fixture
def table(catalog):
    nested = [{"a": 1, "b": "x"}, None]
    settings = {"write.delete.mode": "merge-on-read"}
    table = catalog.write("db.t", {"id": [1, 2], "s": nested}, properties=settings)
    table.append(rows(3, 4))
    table.delete("id = 3")
    table.maintenance.rewrite_manifests()
    return table


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("all_files", ["file_path", "content", "record_count"]),
        ("all_data_files", ["file_path"]),
        ("all_delete_files", ["file_path"]),
        ("all_manifests", ["path", "reference_snapshot_id", "added_snapshot_id", "length"]),
        ("metadata_log_entries", ["file", "latest_snapshot_id", "latest_sequence_number"]),
    ],
)
def test_metadata_tables_agree_with_pyicebergs(catalog, table, name, columns):
    ours, theirs = (getattr(each.inspect, name)() for each in (table, table.to_pyiceberg()))
    assert {*ours.column_names} >= {*theirs.column_names} - {"partition"}
    found = [sorted(each.select(columns).to_pylist(), key=repr) for each in (ours, theirs)]
    assert found[0] == found[1] != []
    empty = getattr(catalog.create_table("db.empty", {"id": "long"}).inspect, name)()
    assert len(empty) == (name == "metadata_log_entries")


def test_all_entries_has_those_of_every_snapshot(table):
    paths = {entry["data_file"]["file_path"] for entry in table.inspect.all_entries().to_pylist()}
    assert paths == {*table.inspect.all_files()["file_path"].to_pylist()}


def test_a_projection_has_the_selected_fields_of_the_snapshots_schema(table):
    first = table.snapshots()[0].snapshot_id
    table.update_schema().rename_column("id", "key").commit()
    for options in ({}, {"selected_fields": ("s.b",)}, {"snapshot_id": first}):
        theirs = table.to_pyiceberg().scan(**options).projection()
        assert table.scan(**options).projection().fields == (
            fb.Schema.from_json(theirs.model_dump_json()).fields
        )


def test_commit_table_checks_requirements_on_the_latest_version(catalog, table):
    head = AssertRefSnapshotId(ref="main", snapshot_id=table.current_snapshot().snapshot_id)
    done = catalog.commit_table(table, (head,), (SetPropertiesUpdate(updates={"a": "b"}),))
    assert done.metadata.properties["a"] == "b"
    assert done.metadata_location == table.refresh().metadata_location
    catalog.write("db.t", rows(9))
    with pytest.raises(fb.CommitConflictError):
        catalog.commit_table(table, [head], [{"action": "remove-properties", "removals": ["a"]}])
    with pytest.raises(fb.InvalidArgumentError, match="action"):
        catalog.commit_table(table, [], [{"action": "dance"}])
    assert table.refresh().properties["a"] == "b"


def test_statistics_that_would_break_other_engines_are_refused(table):
    file = {"snapshot-id": 5, "statistics-path": "/s", "blob-metadata": []}
    with pytest.raises(fb.InvalidArgumentError, match="file-size-in-bytes"):
        table.update_statistics().set_statistics(file)
    file |= {"file-size-in-bytes": 9, "file-footer-size-in-bytes": 4}
    with pytest.raises(fb.NoSuchSnapshotError):
        table.update_statistics().set_statistics(file).commit()


def test_an_expiry_builder_does_only_what_it_is_told(table):
    with pytest.warns(fb.FloebergWarning, match="nothing has expired"):
        table.maintenance.expire_snapshots()
    first, second, *_, last = (each.snapshot_id for each in table.snapshots())
    with pytest.raises(fb.InvalidArgumentError, match="'main' points to it"):
        table.maintenance.expire_snapshots().by_id(last)
    chosen = table.maintenance.expire_snapshots().by_ids([first, second])
    table.manage_snapshots().create_tag(first, "meanwhile").commit()
    assert chosen.commit().expired_snapshots == (second,)
    assert (table.scan(ref="meanwhile").count(), ids(table)) == (2, [1, 2, 4])


def test_an_aborted_creation_leaves_nothing(catalog, warehouse):
    catalog.create_namespace("db")
    creation = catalog.create_table_transaction("db.new", {"id": "long"})
    creation.append(rows(1))
    creation.abort()
    assert not catalog.table_exists("db.new")
    assert not [*warehouse.rglob("*.parquet")]
    with pytest.raises(fb.NoSuchNamespaceError):
        catalog.create_table_transaction("absent.new", {"id": "long"})


def test_a_table_knows_its_catalog_and_its_name_mapping(catalog, table):
    assert (table.catalog, table.name_mapping()) == (catalog, None)
    assert fb.open_table(table.metadata_location).catalog is None


def test_tables_work_in_other_processes(table):
    static = fb.open_table(table.metadata_location)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(table.append, rows(5)).result()
        assert pool.submit(static.scan("id > 1").count).result() == 2
    assert ids(table.refresh()) == [1, 2, 4, 5]


def test_an_in_memory_catalog_says_why_it_cannot_be_shared(tmp_path):
    table = fb.load_catalog("m", type="in-memory", warehouse=tmp_path).write("db.t", rows(1))
    for share in (pickle.dumps, fb.Table.to_pyiceberg):
        with pytest.raises(fb.UnsupportedError, match="in-memory"):
            share(table)


def test_polars_reads_and_writes_through_pyiceberg(catalog, tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__DEFAULT__URI", f"sqlite:///{tmp_path}/other.db")
    table = catalog.write("db.t", rows(1, 2))
    pl.LazyFrame({"id": [3]}).sink_iceberg(table.to_pyiceberg(), mode="append")
    for source in (table.refresh(), fb.open_table(table.metadata_location)):
        assert sorted(pl.scan_iceberg(source.to_pyiceberg()).collect()["id"]) == [1, 2, 3]


def test_daft_gets_the_rows_that_it_would_select_itself(catalog):
    import daft

    columns = {
        "id": range(6),
        "x": [1.0, float("nan"), None, 7.0, -0.0, -float("nan")],
        "s": ["a", "b", None, "b", "c", "d"],
        "day": [date(2024, 3, day) for day in range(1, 7)],
        "ts": [datetime(2024, 3, day) for day in range(1, 7)],
    }
    whole = pa.table(columns)
    table = catalog.write("db.t", whole, partition_by="id")
    number, x, s = map(daft.col, ("id", "x", "s"))
    tests = [x > 5.0, x < 5.0, x == 0.0, x != 1.0, s.is_in(["b", "c"]), s.is_null(), number > 2.5]
    tests += [(number < 2) | (s.upper() == "D"), daft.lit(3) < number, number.between(1, 2)]
    tests += [daft.col("day") >= date(2024, 3, 4), daft.col("ts") < datetime(2024, 3, 2, 1)]
    for test in [*tests, *(~each for each in tests)]:
        frames = table.to_daft(), daft.from_arrow(whole)
        ours, plain = (sorted(f.where(test).select("id").to_pydict()["id"]) for f in frames)
        assert ours == plain, test
    assert table.to_daft().count_rows() == 6
    assert table.scan(limit=2).to_daft().count_rows() == 2
    for task in table.scan("id != 3").plan_files():
        table._state.storage.delete([task.file.file_path])
    assert table.to_daft().where(number == 3).select("s").to_pydict() == {"s": ["b"]}
