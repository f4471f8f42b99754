"""A table is copied with its history, and a repeat copies only what is new."""

import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.transfer import tables
from tests.support.handmade import Handmade
from tests.support.maintenance import registered
from tests.support.oracles import duckdb_rows
from tests.support.tables import data_files, digests, files_under, head, ids_of, pairs
from tests.support.transfers import (
    assert_others_read,
    assert_stands_alone,
    history_of,
    with_history,
)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "the backup folder"


@pytest.fixture
def backup(folder):
    return fb.load_catalog(warehouse=folder)


def meanwhile(monkeypatch, action):
    """Run `action` once, after a copy has loaded both tables and before it reads any file."""
    transfer = tables.transfer

    def late(*arguments):
        monkeypatch.setattr(tables, "transfer", transfer)
        action()
        return transfer(*arguments)

    monkeypatch.setattr(tables, "transfer", late)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_copy_and_its_repeat_stand_alone(catalog, warehouse, backup, folder, version):
    table = with_history(catalog, version)
    report = catalog.copy_table("db.t", to=backup)
    assert (report.location, report.new_snapshots) == (f"{folder}/db/t", 5)
    assert history_of(backup.load_table("db.t")) == history_of(table)
    before = digests(files_under(folder))
    assert not catalog.copy_table("db.t", to=backup).changed
    assert digests(files_under(folder)) == before

    table.append(pairs(7))
    report = catalog.copy_table("db.t", to=backup)
    assert (report.new_snapshots, report.copied_files, report.rewritten_files) == (1, 1, 2)
    table.delete("id = 3")
    table.update_schema().add_column("extra", "long").commit()
    table.manage_snapshots().remove_tag("first").commit()
    table.maintenance.expire_snapshots(retain_last=2)
    catalog.copy_table("db.t", to=backup)
    expected = history_of(table)
    shutil.rmtree(warehouse)
    copy = backup.load_table("db.t")
    assert copy.maintenance.remove_orphans(timedelta(0)).deleted_files > 0
    assert history_of(copy) == expected
    assert_stands_alone(copy, folder)
    assert_others_read(copy, [1, 5, 6, 7])
    copy.append(pairs(8))
    assert ids_of(copy) == [1, 5, 6, 7, 8]


def test_without_history_only_the_current_files_are_copied(catalog):
    table = with_history(catalog, 3)
    assert catalog.copy_table("db.t", catalog, name="a.b.c", history=False).copied_files == 2
    copy = catalog.load_table("a.b.c")
    assert ([s.snapshot_id for s in copy.snapshots()], [*copy.refs()]) == ([head(table)], ["main"])
    catalog.purge_table("db.t")
    assert_others_read(copy, [1, 3, 5, 6])


@pytest.mark.parametrize("version", [2, 3])
def test_other_writers_deletes_for_several_files(catalog, backup, folder, tmp_path, version):
    made = Handmade(tmp_path / "made", {"id": "long"}, version=version)
    (one,), (two,) = made.append({"id": [1, 2, 3]}), made.append({"id": [4, 5, 6]})
    deleted = {one: [0], two: [1, 2]}
    made.commit(
        *made.deletion_vectors(deleted) if version > 2 else [made.position_deletes(deleted)]
    )
    made.commit(made.equality_deletes({"id": [2]}))
    registered(catalog, made)
    catalog.copy_table("db.made", backup)
    shutil.rmtree(tmp_path / "made")
    copy = backup.load_table("db.made")
    assert ids_of(copy) == sorted(duckdb_rows(copy)["id"].to_pylist()) == [3, 4]
    assert_stands_alone(copy, folder)


def test_files_outside_the_table_are_brought_along(catalog, backup, folder, tmp_path):
    outside = tmp_path / "outside"
    table = with_history(catalog, 2, **{"write.data.path": str(outside)})
    for number in (10, 20):
        (outside / str(number)).mkdir()
        pq.write_table(pairs(number, number + 1), outside / str(number) / "part-0.parquet")
        table.add_files([str(outside / str(number) / "part-0.parquet")])
    table.delete("id = 10")
    catalog.copy_table("db.t", backup)
    shutil.rmtree(outside)
    copy = backup.write("db.t", pairs(30))
    assert ids_of(copy) == [1, 3, 5, 6, 11, 20, 21, 30]
    assert_stands_alone(copy, folder)


def test_a_file_name_that_is_used_again_is_copied_again(catalog, backup, tmp_path):
    table, file = catalog.write("db.t", pairs(1)), tmp_path / "export.parquet"
    sizes = set()
    for number in (10, 20):
        pq.write_table(pairs(number), file, compression="none")
        sizes.add(file.stat().st_size)
        table.add_files([str(file)])
        catalog.copy_table("db.t", backup)
        assert ids_of(backup.load_table("db.t")) == [1, number]
        table.delete(f"id = {number}")
        table.maintenance.expire_snapshots(retain_last=1)
    assert len(sizes) == 1


def test_another_table_is_never_overwritten(catalog, backup, tmp_path):
    catalog.write("db.t", pairs(1))
    backup.write("db.t", pairs(2))
    before = digests(files_under(tmp_path))
    for target in (backup, catalog):
        with pytest.raises(fb.TableAlreadyExistsError, match="is not a copy of"):
            catalog.copy_table("db.t", target)
    with pytest.raises(fb.InvalidArgumentError, match="must be a catalog"):
        catalog.copy_table("db.t", "backup")
    assert digests(files_under(tmp_path)) == before


OWN_COMMITS = {
    "append": lambda copy: copy.append(pairs(9)),
    "tag": lambda copy: copy.manage_snapshots().create_tag(head(copy), "mine").commit(),
    "property": lambda copy: copy.set_properties(mine=1),
    "column": lambda copy: copy.update_schema().add_column("mine", "long").commit(),
}


@pytest.mark.parametrize("commit", OWN_COMMITS)
def test_a_commit_to_the_copy_is_never_lost(catalog, backup, monkeypatch, commit):
    table = catalog.write("db.t", pairs(1))
    catalog.copy_table("db.t", backup)
    table.append(pairs(2))
    copy = backup.load_table("db.t")
    meanwhile(monkeypatch, lambda: OWN_COMMITS[commit](copy))
    with pytest.raises(fb.TableAlreadyExistsError, match="commits of its own"):
        catalog.copy_table("db.t", backup)
    assert backup.load_table("db.t").metadata_location == copy.metadata_location


@pytest.mark.parametrize("appends", [0, 2])
def test_an_older_version_of_the_table_does_not_replace_the_backup(catalog, backup, appends):
    older = catalog.write("db.t", pairs(1)).metadata_location
    catalog.write("db.t", pairs(2))
    catalog.copy_table("db.t", backup)
    catalog.drop_table("db.t")
    table = catalog.register_table("db.t", older)
    for number in range(appends):
        table.append(pairs(10 + number))
    with pytest.raises(fb.TableAlreadyExistsError, match="never had"):
        catalog.copy_table("db.t", backup)
    assert ids_of(backup.load_table("db.t")) == [1, 2]


def test_expiry_and_another_copy_during_a_copy(catalog, backup, monkeypatch):
    table = catalog.write("db.t", pairs(1))

    def replace_rows():
        table.overwrite(pairs(2))
        table.maintenance.expire_snapshots(retain_last=1)

    meanwhile(monkeypatch, replace_rows)
    catalog.copy_table("db.t", backup)
    assert ids_of(backup.load_table("db.t")) == [2]
    table.append(pairs(3))
    meanwhile(monkeypatch, lambda: (table.append(pairs(4)), catalog.copy_table("db.t", backup)))
    catalog.copy_table("db.t", backup)
    assert ids_of(backup.load_table("db.t")) == [2, 3, 4]


def test_a_missing_file_fails_the_copy_and_creates_no_table(catalog, backup):
    (lost,) = data_files(catalog.write("db.t", pairs(1)))
    Path(lost).unlink()
    with pytest.raises(fb.NoSuchFileError, match=Path(lost).name):
        catalog.copy_table("db.t", backup)
    assert not backup.table_exists("db.t")


def test_a_renamed_copy_keeps_its_folder_to_itself(catalog, backup):
    catalog.write("db.t", pairs(1))
    catalog.copy_table("db.t", backup)
    backup.rename_table("db.t", "db.kept")
    catalog.copy_table("db.t", backup)
    backup.purge_table("db.t")
    assert ids_of(backup.load_table("db.kept")) == [1]


def test_a_backup_goes_on_after_both_warehouses_moved(catalog, warehouse, backup, folder):
    with_history(catalog, 2)
    catalog.copy_table("db.t", backup)
    catalog, backup = (
        fb.load_catalog(warehouse=shutil.move(f, f"{f}2")) for f in (warehouse, folder)
    )
    with pytest.raises(fb.UnsupportedError, match="relocate"):
        catalog.copy_table("db.t", backup)
    catalog.relocate()
    backup.relocate()
    catalog.load_table("db.t").delete("id = 1")
    assert catalog.copy_table("db.t", backup).copied_files == 0
    assert_stands_alone(backup.load_table("db.t"), f"{folder}2")
    assert ids_of(backup.load_table("db.t")) == [3, 5, 6]
