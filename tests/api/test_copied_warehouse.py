"""A warehouse folder that was copied or moved is read from its own files, and is never changed."""

import shutil
from datetime import timedelta

import pytest

import floeberg as fb
from tests.support.tables import digests, files_under, ids_of, pairs, settings_of

CHANGES = {
    "append": lambda catalog, table: table.append(pairs(9)),
    "write": lambda catalog, table: catalog.write(table.name(), pairs(9)),
    "properties": lambda catalog, table: table.set_properties(a=1),
    "file_writer": lambda catalog, table: table.file_writer(),
    "compact": lambda catalog, table: table.maintenance.compact(),
    "expire": lambda catalog, table: table.maintenance.expire_snapshots(retain_last=1),
    "orphans": lambda catalog, table: table.maintenance.remove_orphans(timedelta(0)),
    "purge": lambda catalog, table: catalog.purge_table(table.name()),
}


@pytest.fixture(params=[2, 3])
def table(catalog, request):
    made = catalog.write(
        "db.t", pairs(1, 2), properties=settings_of(request.param, "merge-on-read")
    )
    made.append(pairs(3, 4))
    made.delete("id = 4")
    return made


def copy_of(warehouse, how=shutil.copytree):
    how(warehouse, warehouse.with_name("scratch"))
    return fb.load_catalog(warehouse=warehouse.with_name("scratch"))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
def test_a_change_is_refused_with_the_remedy(tmp_path, warehouse, table, how, change):
    copy = copy_of(warehouse, how)
    before = digests(files_under(tmp_path))
    with pytest.raises(fb.UnsupportedError, match=r"copied or moved.*symbolic link"):
        CHANGES[change](copy, copy.load_table("db.t"))
    assert digests(files_under(tmp_path)) == before


def test_a_copy_is_a_backup(catalog, warehouse, table):
    copy = copy_of(warehouse)
    assert ids_of(copy.load_table("db.t")) == [1, 2, 3]
    catalog.purge_table("db.t")
    fb.clear_cache()
    saved = copy.load_table("db.t")
    assert ids_of(saved) == sorted(copy.sql("SELECT id FROM db.t")["id"].to_pylist()) == [1, 2, 3]
    assert saved.maintenance.verify(deep=True).ok


def test_the_remedies_work(warehouse, table):
    moved = copy_of(warehouse, shutil.move)
    new = moved.write("db.new", moved.load_table("db.t").scan())
    new.append(pairs(5))
    assert ids_of(new) == [1, 2, 3, 5]
    warehouse.symlink_to(warehouse.with_name("scratch"))
    moved.load_table("db.t").append(pairs(6))
    assert ids_of(moved.load_table("db.t")) == [1, 2, 3, 6]


def test_another_name_for_the_same_folder_is_no_copy(warehouse, table):
    linked = copy_of(warehouse, lambda target, link: link.symlink_to(target))
    linked.load_table("db.t").append(pairs(5))
    assert ids_of(table.refresh()) == [1, 2, 3, 5]


def test_a_table_outside_the_folder_stays_the_originals(tmp_path, catalog, warehouse, table):
    catalog.create_table("db.outside", pairs().schema, location=str(tmp_path / "outside"))
    copy = copy_of(warehouse)
    with pytest.raises(fb.UnsupportedError, match="copied or moved"):
        copy.purge_table("db.outside")
    own = copy.create_table("db.own", pairs().schema, location=str(tmp_path / "own"))
    own.append(pairs(1))
    catalog.load_table("db.outside").append(pairs(1))


@pytest.mark.parametrize(
    "uri", ["sqlite:///{}/renamed.db", "sqlite:///file:{}/renamed.db?uri=true"]
)
def test_a_copy_is_known_under_any_name_of_its_database(tmp_path, catalog, warehouse, table, uri):
    catalog.create_table("db.outside", pairs().schema, location=str(tmp_path / "outside"))
    (warehouse / "notes.db").write_text("another program's file")
    scratch = shutil.copytree(warehouse, tmp_path / "scratch")
    (scratch / "catalog.db").rename(scratch / "renamed.db")
    copy = fb.load_catalog(uri=uri.format(scratch), warehouse=scratch)
    for name in ("db.t", "db.outside"):
        with pytest.raises(fb.UnsupportedError, match="copied or moved"):
            copy.purge_table(name)


def test_a_commit_during_the_copying_does_not_hide_the_copy(warehouse, table):
    copy = copy_of(warehouse)
    table.append(pairs(5))
    shutil.copy(warehouse / "catalog.db", warehouse.with_name("scratch"))
    with pytest.raises(fb.UnsupportedError, match="copied or moved"):
        copy.purge_table("db.t")
    assert ids_of(table.refresh()) == [1, 2, 3, 5]


def test_a_namespaces_location_does_not_lead_into_the_original(catalog, warehouse, table):
    catalog.create_namespace("fixed", {"location": str(warehouse / "fixed")})
    with pytest.raises(fb.InvalidArgumentError, match="copied or moved"):
        copy_of(warehouse).write("fixed.new", pairs(1))
    assert not (warehouse / "fixed").exists()
    assert ids_of(catalog.write("fixed.new", pairs(1))) == [1]


def test_a_registered_copy_of_one_table_is_read_from_its_own_files(tmp_path, catalog, table):
    backup = shutil.copytree(table.location(), tmp_path / "backup")
    other = fb.load_catalog(warehouse=tmp_path / "other")
    other.create_namespace("db")
    other.register_table("db.t", table.metadata_location.replace(table.location(), str(backup)))
    with pytest.raises(fb.UnsupportedError, match="copied or moved"):
        other.load_table("db.t").maintenance.expire_snapshots(retain_last=1)
    catalog.purge_table("db.t")
    fb.clear_cache()
    assert ids_of(other.load_table("db.t")) == [1, 2, 3]


def test_a_table_with_its_metadata_elsewhere_is_no_copy(tmp_path, catalog, table):
    table.set_properties({"write.metadata.path": str(tmp_path / "elsewhere" / "metadata")})
    for key in (5, 6):
        catalog.load_table("db.t").append(pairs(key))
    assert ids_of(table.refresh()) == [1, 2, 3, 5, 6]


def test_registering_the_copied_metadata_does_not_help(warehouse, table):
    copy = copy_of(warehouse)
    copy.drop_table("db.t")
    twin = table.metadata_location.replace(str(warehouse), str(warehouse.with_name("scratch")))
    with pytest.raises(fb.UnsupportedError, match="copied or moved"):
        copy.register_table("db.again", twin).maintenance.expire_snapshots(retain_last=1)


def test_metadata_in_the_warehouse_and_data_elsewhere_is_no_copy(catalog, warehouse, tmp_path):
    catalog.create_namespace("apart")
    properties = {"write.metadata.path": str(warehouse / "t" / "metadata")}
    table = catalog.create_table(
        "apart.t", {"id": "long"}, location=str(tmp_path / "t"), properties=properties
    )
    table.append({"id": [1]})
    catalog.load_table("apart.t").append({"id": [2]})
    assert catalog.load_table("apart.t").scan().count() == 2
