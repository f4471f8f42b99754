"""Removing orphans and purging: deleting by a listing of the table's folders."""

import datetime as dt
import gzip
import os
import shutil
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.maintenance import (
    DAY,
    NOW,
    assert_exact,
    cut,
    grown,
    manifests_of,
    registered,
    stray,
)
from tests.support.manifests import rewrite_avro
from tests.support.tables import files_under, ids_of, pairs


@pytest.fixture(params=["orphans", "purge"])
def refused(request, catalog, tmp_path):
    """Asserts that the operation raises, and leaves the table and every file."""

    def check(table, error, words):
        stray(f"{table.location()}/data/orphan.parquet")
        files = files_under(tmp_path)
        operation = {
            "orphans": lambda: table.maintenance.remove_orphans(NOW),
            "purge": lambda: catalog.purge_table(table.name()),
        }[request.param]
        with pytest.raises(error, match=words):
            operation()
        assert files_under(tmp_path) == files
        assert catalog.table_exists(table.name())

    return check


def test_only_old_unreachable_files_of_the_two_folders_go(table):
    root = table.location()
    for path in files_under(root):
        os.utime(path, (0, 0))
    orphans = ["data/a.parquet", "data/_p=1/b.parquet", "metadata/c-m0.avro"]
    orphans = sorted(stray(f"{root}/{name}", 3.1 * DAY) for name in orphans)
    stray(f"{root}/data/young.parquet", 2.9 * DAY)
    for name in "notes.txt", "data/_SUCCESS", "data/.tmp/a.parquet", "metadata/version-hint.text":
        stray(f"{root}/{name}")
    files = files_under(root)
    assert [*table.maintenance.remove_orphans(dry_run=True).paths] == orphans
    assert files_under(root) == files
    report = table.maintenance.remove_orphans()
    assert ([*report.paths], report.deleted_files, report.deleted_bytes) == (orphans, 3, 15)
    assert files_under(root) == files - {*orphans}


def test_metadata_files_that_left_the_log_are_orphans(catalog):
    properties = {"write.metadata.previous-versions-max": 1}
    table = grown(catalog, 5, properties=properties | {"write.metadata.compression-codec": "gzip"})
    assert table.maintenance.remove_orphans(NOW).deleted_files == 3
    assert ids_of(catalog.load_table("db.t")) == [0, 1, 2, 3, 4]


def test_what_others_committed_since_the_table_was_loaded_is_no_orphan(catalog, table):
    catalog.load_table("db.t").append(pairs(4))
    assert table.maintenance.remove_orphans(NOW).paths == ()


SPELLINGS = {
    "file://": lambda path: f"file://{path}",
    "file:": lambda path: f"file:{path}",
    "localhost": lambda path: f"file://localhost{path}",
    "escaped": lambda path: f"file://{quote(path)}",
    "escaped twice": lambda path: quote(quote(path)),
    "doubled slash": lambda path: path.replace("/data/", "//data//"),
    "dots": lambda path: path.replace("/data/", "/./metadata/../data/"),
    "relative": os.path.relpath,
    "linked warehouse": lambda path: path.replace("/my lake/", "/link/"),
    "another mount": lambda path: "/not/mounted/here/data/" + path.rpartition("/")[2],
    "another store": lambda path: f"s3a://bucket{path}",
    "other letter case": lambda path: path.replace("/서울 Ok", "/서울 ok"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_no_spelling_makes_a_live_file_an_orphan(catalog, tmp_path, spell):
    made = Handmade(tmp_path / "my lake/made", {"id": "long"})
    (tmp_path / "link").symlink_to(tmp_path / "my lake")
    file = made.data_file({"id": [1]})
    live = str(Path(file.path).rename(Path(file.path).with_name("서울 Ok.parquet")))
    file.fields["file_path"] = spell(live)
    made.commit(file)
    orphan = stray(made.folder / "data/orphan.parquet")
    assert registered(catalog, made).maintenance.remove_orphans(NOW).paths == (orphan,)
    assert Path(live).exists()


def test_a_table_that_is_reached_through_a_link_is_cleaned(warehouse, tmp_path):
    (tmp_path / "link").symlink_to(warehouse)
    with fb.load_catalog(warehouse=tmp_path / "link") as catalog:
        table = grown(catalog, 2)
        stray(f"{table.location()}/data/orphan.parquet")
        table.maintenance.compact()
        assert table.maintenance.expire_snapshots(retain_last=1).data_files == 2
        assert table.maintenance.remove_orphans(NOW).deleted_files == 1
        assert_exact(table)


def test_the_target_of_a_live_link_stays_and_links_are_not_followed_out(table, tmp_path):
    target = Path(table.location(), "data/target.parquet")
    pq.write_table(pairs(4), target)
    (tmp_path / "link.parquet").symlink_to(target)
    table.add_files([tmp_path / "link.parquet"])
    outside = stray(tmp_path / "outside/file.parquet")
    Path(table.location(), "data/away").symlink_to(tmp_path / "outside")
    assert table.maintenance.remove_orphans(NOW).paths == ()
    assert (ids_of(table), Path(outside).exists()) == ([0, 1, 2, 3, 4], True)


def test_an_orphan_may_share_its_name_with_a_live_file_of_another_partition(catalog):
    table = catalog.write("db.t", pairs(1, v="a/b c%20"), partition_by="v")
    [task] = table.scan().plan_files()
    orphan = stray(f"{table.location()}/data/v=b/{Path(task.file.file_path).name}")
    assert table.maintenance.remove_orphans(NOW).paths == (orphan,)
    assert_exact(table)


def test_a_folder_outside_the_table_is_searched_only_by_name(catalog, tmp_path):
    shared = tmp_path / "shared"
    table = catalog.write("db.t", pairs(1), properties={"write.data.path": str(shared)})
    theirs, beside = stray(shared / "theirs.parquet"), stray(f"{table.location()}/old/a.parquet")
    assert table.maintenance.remove_orphans(NOW).paths == ()
    with pytest.raises(fb.InvalidArgumentError, match="no folder in the table's location"):
        table.maintenance.remove_orphans(NOW, location=tmp_path)
    assert table.maintenance.remove_orphans(NOW, location=shared).paths == (theirs,)
    assert table.maintenance.remove_orphans(NOW, location=table.location()).paths == (beside,)
    assert ids_of(table) == [1]


def test_a_new_table_under_an_old_name_and_the_renamed_one_both_stay_whole(catalog, table):
    renamed = catalog.rename_table("db.t", "db.renamed")
    new = catalog.write("db.t", pairs(9))
    with pytest.raises(fb.NoSuchTableError):
        table.maintenance.remove_orphans(NOW)
    assert [each.maintenance.remove_orphans(NOW).paths for each in (renamed, new)] == [(), ()]
    catalog.purge_table("db.t")
    assert ids_of(renamed) == [0, 1, 2, 3]


@pytest.mark.parametrize("place", ["", "/data", "/data/p=1/inner", "/metadata/inner"])
def test_another_table_in_the_folders_stops_it(catalog, table, refused, place):
    other = catalog.create_table("db.other", {"id": "long"}, table.location() + place)
    other.append({"id": [7]})
    refused(table, fb.InvalidArgumentError, "another table")


def test_a_table_beside_the_two_folders_is_left_alone(catalog, table):
    other = catalog.create_table("db.other", {"id": "long"}, f"{table.location()}/inner")
    other.append({"id": [7]})
    assert table.maintenance.remove_orphans(NOW).paths == ()
    catalog.purge_table("db.t")
    assert_exact(other)


@pytest.mark.parametrize("place", ["db/t/inner", "db/t/data/inner", "shared/other", "other"])
@pytest.mark.parametrize("part", ["data", "data/id=7"])
def test_a_named_folder_that_is_part_of_another_table_stops_it(catalog, tmp_path, place, part):
    catalog.create_namespace_if_not_exists("db")
    other = catalog.create_table("db.o", {"id": "long"}, str(tmp_path / place), partition_by="id")
    other.append({"id": [7]})
    shared = {"write.data.path": str(tmp_path / ("other/data" if place == "other" else "shared"))}
    table = catalog.create_table("db.t", {"id": "long"}, str(tmp_path / "db/t"), properties=shared)
    with pytest.raises(fb.InvalidArgumentError, match="another table"):
        table.maintenance.remove_orphans(NOW, location=tmp_path / place / part)
    assert_exact(other)


def test_a_data_path_that_is_part_of_a_table_inside_stops_it(catalog, table, refused):
    other = catalog.create_table("db.other", {"id": "long"}, f"{table.location()}/inner")
    other.append({"id": [7]})
    table.set_properties({"write.data.path": f"{other.location()}/data"})
    refused(table, fb.InvalidArgumentError, "another table")


def test_a_named_folder_that_is_part_of_a_delta_table_stops_it(table):
    stray(f"{table.location()}/delta/_delta_log/0.json")
    theirs = Path(stray(f"{table.location()}/delta/p=1/a.parquet"))
    with pytest.raises(fb.InvalidArgumentError, match="another format"):
        table.maintenance.remove_orphans(NOW, location=theirs.parent)
    assert theirs.exists()


def test_the_embedded_catalog_is_no_orphan_of_a_table_around_it(tmp_path):
    with fb.load_catalog(warehouse=tmp_path / "lake") as catalog:
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", {"id": "long"}, str(tmp_path / "lake"))
        assert table.maintenance.remove_orphans(NOW, location=table.location()).paths == ()


def test_a_table_of_another_format_stops_it(table, refused):
    stray(f"{table.location()}/data/_delta_log/0.json")
    refused(table, fb.InvalidArgumentError, "another format")


@pytest.mark.parametrize("later_commits", [0, 7])
def test_a_second_registration_that_has_moved_on_stops_it(catalog, table, refused, later_commits):
    table.set_properties({"write.metadata.previous-versions-max": 2})
    twin = catalog.register_table("db.twin", table.metadata_location)
    twin.append(pairs(4))
    twin.append(pairs(5))
    for key in range(later_commits):
        table.append(pairs(key))
    refused(table, fb.InvalidArgumentError, "also registered")


@pytest.mark.parametrize("damage", [cut, os.remove])
@pytest.mark.parametrize("part", ["old list", "manifest"])
def test_unreadable_metadata_stops_it_although_it_is_cached(table, refused, part, damage):
    assert ids_of(table) == [0, 1, 2, 3]
    damage(manifests_of(table)[1] if part == "manifest" else table.snapshots()[0].manifest_list)
    refused(table, (fb.CorruptFileError, fb.NoSuchFileError), r"\.avro")


def test_a_manifest_list_that_lost_whole_entries_stops_it(table, refused):
    rewrite_avro(table.current_snapshot().manifest_list, records=list.pop)
    refused(table, fb.CorruptFileError, "lists 3 data files")


def test_a_damaged_metadata_file_of_unknown_origin_stops_it(table, refused):
    stray(f"{table.location()}/metadata/00001-x.metadata.json", content=b'{"format-ver')
    refused(table, fb.CorruptFileError, "00001-x")


def test_metadata_files_that_a_killed_writer_left_are_orphans(table):
    whole, stem = Path(table.metadata_location).read_bytes(), f"{table.location()}/metadata/00009"
    stray(f"{stem}-a.metadata.json", content=b"")
    stray(f"{stem}-b.metadata.json", content=whole[:-50])
    stray(f"{stem}-c.gz.metadata.json", content=gzip.compress(whole)[:-30])
    shutil.copy(table.metadata_location, f"{stem}-d.metadata.json")
    assert table.maintenance.remove_orphans(NOW).deleted_files == 4
    assert_exact(table)


def test_gc_disabled_stops_it(catalog, table, refused):
    catalog.load_table("db.t").set_properties({"gc.enabled": "FALSE"})
    refused(table, fb.InvalidArgumentError, "gc.enabled")


def test_a_local_time_that_lies_ahead_in_utc_is_refused(table):
    in_seoul = dt.datetime.now(dt.timezone(dt.timedelta(hours=9))) - dt.timedelta(hours=1)
    for naive in in_seoul.replace(tzinfo=None), f"{in_seoul:%Y-%m-%d %H:%M:%S}":
        with pytest.raises(fb.InvalidArgumentError, match="time zone"):
            table.maintenance.remove_orphans(naive)
    stray(f"{table.location()}/data/being-written.parquet", NOW)
    assert table.maintenance.remove_orphans(in_seoul).paths == ()


def test_purging_leaves_only_what_was_adopted(catalog, table, warehouse, tmp_path):
    pq.write_table(pairs(4), tmp_path / "adopted.parquet")
    table.add_files([tmp_path / "adopted.parquet"])
    stray(f"{table.location()}/data/p=1/.orphan.parquet.crc", NOW)
    sizes = {path: os.path.getsize(path) for path in files_under(warehouse)}
    dry = catalog.purge_table("db.t", dry_run=True)
    assert (files_under(warehouse), catalog.table_exists("db.t")) == (sizes.keys(), True)
    report = catalog.purge_table("db.t")
    assert {*report.paths} == {*dry.paths} == sizes.keys()
    assert report.deleted_bytes == sum(sizes.values())
    assert files_under(tmp_path) == {str(tmp_path / "adopted.parquet")}
    assert not Path(table.location()).exists()
    with pytest.raises(fb.NoSuchTableError):
        catalog.purge_table("db.t")


def test_purging_takes_only_its_own_files_from_shared_folders(catalog, warehouse, tmp_path):
    shared = {f"write.{kind}.path": str(tmp_path / kind) for kind in ("data", "metadata")}
    kept = grown(catalog, 2, "db.kept", properties=shared)
    files = files_under(tmp_path)
    grown(catalog, 2, properties=shared)
    catalog.purge_table("db.t")
    assert (files_under(tmp_path), ids_of(kept)) == (files, [0, 1])


def test_a_refused_drop_deletes_nothing(catalog, monkeypatch, table):
    def refuse(_):
        raise fb.CatalogError("forbidden")

    monkeypatch.setattr(catalog._backend, "drop_table", refuse)
    with pytest.raises(fb.CatalogError):
        catalog.purge_table("db.t")
    assert_exact(table)
