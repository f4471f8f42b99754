"""What holds for every kind of source: catching up, refusing to, and leaving its files alone."""

import os
import shutil
from datetime import timedelta
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.sources import Hudi, adopt, contents


@pytest.fixture
def source(tmp_path):
    source = Hudi(tmp_path / "source")
    source.write({("a", "f1"): {"id": [1]}, ("a", "f2"): {"id": [2]}})
    return source


def ids(table):
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_a_hive_lake_catches_up(catalog, tmp_path):
    def put(name, **columns):
        path = tmp_path / "hive" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path)
        return path

    put("day=1/000000_0", id=[1]), put("day=2/000000_0", id=[2]), put("day=3/000000_0", id=[3])
    first = catalog.adopt("old.t", tmp_path / "hive")
    first.maintenance.compact(rewrite_all=True)
    (tmp_path / "link").symlink_to("hive")
    for spelling in (tmp_path / "hive", tmp_path / "link", f"file://{tmp_path}/hive/"):
        assert catalog.adopt("old.t", spelling).metadata_location == first.metadata_location
    first.manage_snapshots().rollback_to_snapshot(first.snapshots()[0].snapshot_id).commit()

    shutil.rmtree(tmp_path / "hive/day=1")
    same_size = put("day=2/000000_0", id=[20])
    os.utime(same_size, (0, same_size.stat().st_mtime + 1))
    put("day=4/000000_0", id=[4], note=["new"])
    table = catalog.adopt("old.t", tmp_path / "hive")
    expected = {"id": [20, 3, 4], "day": [2, 3, 4], "note": [None, None, "new"]}
    assert_same_rows(duckdb_rows(table), expected)
    assert table.scan("id = 20").count() == 1
    summary = table.current_snapshot().summary
    assert (summary["added-data-files"], summary["deleted-data-files"]) == ("2", "2")


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.append({"id": [9], "city": ["z"]}),
        lambda table: table.delete("id = 1"),
        lambda table: (table.delete("id = 1"), table.maintenance.compact(rewrite_all=True)),
        lambda table: table.erase("id = 1"),
        lambda table: table.update_schema().rename_column("id", "key").commit(),
    ],
)
def test_a_table_that_was_changed_does_not_catch_up(catalog, source, change):
    change(adopt(catalog, source.folder))
    before = catalog.load_table("old.t").metadata_location
    source.write({("a", "f3"): {"id": [3]}})
    with pytest.raises(fb.InvalidArgumentError, match=r"cannot catch up.*last catch-up"):
        adopt(catalog, source.folder)
    assert catalog.load_table("old.t").metadata_location == before


def test_a_rollback_of_the_write_lets_it_catch_up_again(catalog, source):
    table = adopt(catalog, source.folder)
    start = table.current_snapshot().snapshot_id
    table.delete("id = 1")
    table.manage_snapshots().rollback_to_snapshot(start).commit()
    source.write({("a", "f3"): {"id": [3]}})
    assert ids(adopt(catalog, source.folder)) == [1, 2, 3]


def _before_the_next_commit(catalog, action):
    send = catalog._backend.commit

    def late(request):
        del catalog._backend.commit
        action()
        return send(request)

    catalog._backend.commit = late


def test_a_write_during_a_catch_up_is_not_lost(catalog, source):
    table = adopt(catalog, source.folder)
    source.write({("a", "f3"): {"id": [3]}})
    _before_the_next_commit(catalog, lambda: table.append({"id": [9], "city": ["z"]}))
    with pytest.raises(fb.InvalidArgumentError, match="has been written to"):
        adopt(catalog, source.folder)
    assert ids(table.refresh()) == [1, 2, 9]


@pytest.mark.parametrize("exists", [False, True])
def test_the_slower_of_two_adoptions_does_not_take_the_table_back(catalog, source, exists):
    def faster():
        source.write({("a", "f4"): {"id": [4]}})
        adopt(catalog, source.folder)

    if exists:
        adopt(catalog, source.folder)
    source.write({("a", "f3"): {"id": [3]}})
    _before_the_next_commit(catalog, faster)
    table = adopt(catalog, source.folder)
    assert (ids(table), len(table.snapshots())) == ([1, 2, 3, 4], 1 + exists)


def test_maintenance_spares_the_source_and_compaction_cuts_the_tie(catalog, source):
    def clean_up(table):
        table.maintenance.compact(rewrite_all=True)
        table.maintenance.expire_snapshots(retain_last=1)
        table.maintenance.remove_orphans(older_than=timedelta(0))
        assert len(table.snapshots()) == 1

    clean_up(adopt(catalog, source.folder))
    source.write({("a", "f1"): {"id": [10]}})
    before = contents(source.folder)
    clean_up(table := adopt(catalog, source.folder))
    adopt(catalog, source.folder, "old.other")
    catalog.purge_table("old.other")
    assert contents(source.folder) == before
    shutil.rmtree(source.folder)
    assert ids(table) == [2, 10]


def test_a_table_whose_owner_forbids_deleting_keeps_its_files(catalog, source):
    table = adopt(catalog, source.folder, properties={"gc.enabled": False})
    with pytest.raises(fb.InvalidArgumentError, match=r"gc\.enabled is false"):
        table.maintenance.expire_snapshots(retain_last=1)


def test_a_branch_catches_up_alone_and_a_key_makes_a_repeat(catalog, source):
    adopt(catalog, source.folder).manage_snapshots().create_branch(None, "audit").commit()
    for number in (3, 4):
        source.write({("a", f"f{number}"): {"id": [number]}})
        arguments = {"idempotency_key": "k", "snapshot_properties": {"job": "7"}}
        table = adopt(catalog, source.folder, branch="audit", **arguments)
    assert (ids(table), table.scan(snapshot_id="audit").count()) == ([1, 2], 3)
    assert table.snapshot_by_name("audit").summary["job"] == "7"
    table.publish("audit")
    assert ids(adopt(catalog, source.folder)) == [1, 2, 3, 4]


def test_another_table_of_that_name_is_left_alone(catalog, source, tmp_path):
    catalog.write("old.own", {"id": [1]})
    with pytest.raises(fb.TableAlreadyExistsError, match="exists, and was not adopted"):
        adopt(catalog, source.folder, "old.own")
    adopt(catalog, source.folder)
    with pytest.raises(fb.TableAlreadyExistsError, match=f"was adopted from {source.folder}"):
        adopt(catalog, shutil.copytree(source.folder, tmp_path / "copy"))


@pytest.mark.parametrize("place", ["source", "source/iceberg", "."])
def test_the_table_may_not_share_a_folder_with_its_source(catalog, source, tmp_path, place):
    before = contents(source.folder)
    with pytest.raises(fb.InvalidArgumentError, match="overlaps"):
        adopt(catalog, source.folder, location=tmp_path / place)
    assert contents(source.folder) == before


def test_a_part_of_a_table_is_no_hive_lake(catalog, source):
    partition = source.folder / "city=a"
    attempts = [(catalog.adopt, partition), (catalog.adopt, source.folder / ".hoodie")]
    attempts += product([catalog.write, catalog.add_files], [partition, partition / "*.parquet"])
    for method, path in attempts:
        with pytest.raises(fb.InvalidArgumentError, match="is a part of the table at"):
            method("old.t", path)
    assert catalog.write("old.file", next(partition.glob("*.parquet"))).scan().count() == 1
    with pytest.raises(fb.InvalidArgumentError, match="has partitions of a Hudi table"):
        adopt(catalog, (source.folder / "city=a").rename(source.folder / "a"))
    with pytest.raises(fb.InvalidArgumentError, match="is hudi, not hive"):
        adopt(catalog, source.folder, source_format="hive")


def test_of_two_logs_the_caller_chooses_one(catalog, source):
    (source.folder / "_delta_log").mkdir()
    (source.folder / "_delta_log" / f"{0:020}.json").touch()
    with pytest.raises(fb.InvalidArgumentError, match="both a Delta log and a Hudi timeline"):
        adopt(catalog, source.folder)
    assert ids(adopt(catalog, source.folder, source_format="hudi")) == [1, 2]
