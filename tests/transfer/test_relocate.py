"""A warehouse that was moved or copied becomes writable in its new place."""

import os
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.transfer import relocation
from tests.support.tables import data_files, digests, files_under, head, ids_of, pairs
from tests.support.transfers import (
    assert_others_read,
    assert_stands_alone,
    history_of,
    with_history,
)


def moved(warehouse, how=shutil.move, name="a folder with a longer name"):
    how(warehouse, warehouse.with_name(name))
    return fb.load_catalog(warehouse=warehouse.with_name(name)), warehouse.with_name(name)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_moved_warehouse_keeps_its_history_and_is_writable(catalog, warehouse, version):
    table = with_history(catalog, version)
    table.maintenance.build_index()
    before = history_of(table)
    new, folder = moved(warehouse)
    assert new.relocate().tables == ["db.t"]
    table = new.load_table("db.t")
    assert history_of(table) == before
    assert new.relocate().tables == []
    table.maintenance.remove_orphans(timedelta(0))
    assert_stands_alone(table, folder)
    assert_others_read(table, [1, 3, 5, 6])
    old = os.fsencode(warehouse) + b"/"
    assert [file for file in files_under(folder) if old in Path(file).read_bytes()] == []
    table.delete("id = 1")
    assert ids_of(table) == [3, 5, 6]
    assert not warehouse.exists()


def test_the_original_is_not_touched_even_through_hard_links(catalog, warehouse):
    with_history(catalog, 2)
    before = digests(files_under(warehouse))

    def link(old, new):
        return (shutil.copy if old.endswith("catalog.db") else os.link)(old, new)

    copy, _ = moved(warehouse, lambda old, new: shutil.copytree(old, new, copy_function=link))
    copy.relocate()
    table = copy.load_table("db.t")
    table.maintenance.compact(rewrite_all=True)
    table.maintenance.expire_snapshots(retain_last=1)
    assert ids_of(table) == [1, 3, 5, 6]
    copy.purge_table("db.t")
    assert digests(files_under(warehouse)) == before


def test_views_namespaces_properties_and_statistics_move_too(catalog, warehouse):
    catalog.create_namespace("db", {"location": str(warehouse / "mine"), "owner": "me"})
    table = catalog.write("db.t", pairs(1), properties={"write.data.path": f"{warehouse}/rows"})
    (warehouse / "t.stats").write_bytes(b"PFA1")
    statistics = {
        "snapshot-id": head(table),
        "statistics-path": str(warehouse / "t.stats"),
        "file-size-in-bytes": 4,
        "file-footer-size-in-bytes": 0,
        "blob-metadata": [],
    }
    table.update_statistics().set_statistics(statistics).commit()
    catalog.create_view("db.v", "SELECT id FROM db.t")
    new, folder = moved(warehouse)
    report = new.relocate()
    assert (report.tables, report.views, report.namespaces) == (["db.t"], ["db.v"], ["db"])
    assert new.load_namespace_properties("db") == {"location": f"{folder}/mine", "owner": "me"}
    table = new.write("db.t", pairs(2))
    assert {Path(file).parent for file in data_files(table)} == {folder / "rows"}
    assert table.metadata.statistics[0]["statistics-path"] == str(folder / "t.stats")
    new.create_view("db.v", "SELECT id + 1 AS id FROM db.t", replace=True)
    new.write("db.other", pairs(1))
    assert not warehouse.exists()


def test_a_warehouse_can_move_into_itself_and_back(catalog, warehouse):
    before = history_of(with_history(catalog, 2))
    aside = shutil.move(warehouse, warehouse.with_name("aside"))
    warehouse.mkdir()
    fb.load_catalog(warehouse=shutil.move(aside, warehouse / "inner")).relocate()
    shutil.move(warehouse / "inner", aside)
    warehouse.rmdir()
    back = fb.load_catalog(warehouse=shutil.move(aside, warehouse))
    assert back.relocate().tables == ["db.t"]
    assert history_of(back.load_table("db.t")) == before
    assert_stands_alone(back.load_table("db.t"), warehouse)


@pytest.mark.parametrize("outside", ["location", "write.data.path"])
def test_a_copy_that_shares_a_folder_is_refused_but_a_move_is_not(
    catalog, warehouse, tmp_path, outside
):
    catalog.write("db.t", pairs(1))
    how = {outside: str(tmp_path / "outside")}
    how = how if outside == "location" else {"properties": how}
    catalog.create_table("db.shared", pairs(1).schema, **how).append(pairs(2))
    copy, folder = moved(warehouse, shutil.copytree)
    before = digests(files_under(tmp_path))
    with pytest.raises(fb.UnsupportedError, match=r"db\.shared.*outside.*copy_table"):
        copy.relocate()
    assert digests(files_under(tmp_path)) == before
    shutil.rmtree(warehouse)
    alone = fb.load_catalog(warehouse=folder)
    alone.relocate()
    assert ids_of(alone.write("db.shared", pairs(3))) == [2, 3]


def test_a_missing_file_is_named_and_stops_only_its_table(catalog, warehouse):
    (lost,) = data_files(catalog.write("db.a", pairs(1)))
    catalog.write("db.b", pairs(2))
    copy, folder = moved(warehouse, shutil.copytree)
    (folder / Path(lost).relative_to(warehouse)).unlink()
    with pytest.raises(fb.NoSuchFileError, match=f"db.a.*{Path(lost).name}"):
        copy.relocate()
    assert ids_of(copy.write("db.b", pairs(3))) == [2, 3]
    with pytest.raises(fb.UnsupportedError, match=r"catalog\.relocate\(\)"):
        copy.write("db.a", pairs(3))


def test_a_slow_relocation_does_not_undo_a_commit(catalog, warehouse, monkeypatch):
    catalog.write("db.t", pairs(1))
    new, folder = moved(warehouse)
    transfer = relocation.transfer

    def overtaken(*arguments):
        monkeypatch.undo()
        rival = fb.load_catalog(warehouse=folder)
        rival.relocate()
        rival.write("db.t", pairs(2))
        return transfer(*arguments)

    monkeypatch.setattr(relocation, "transfer", overtaken)
    assert new.relocate().tables == []
    assert ids_of(new.load_table("db.t")) == [1, 2]
