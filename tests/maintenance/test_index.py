"""Building the planning index, keeping it fresh, and freeing its files."""

import datetime as dt
import json
import os
import time
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

import floeberg as fb
from floeberg.maintenance import index
from tests.support.maintenance import (
    DAY,
    assert_exact,
    before_commit,
    cut,
    grown,
    manifests_of,
    stray,
)
from tests.support.oracles import duckdb_rows
from tests.support.plans import LOCATION, assert_same_plans
from tests.support.tables import files_under, ids_of, pairs

pytestmark = pytest.mark.filterwarnings("error::floeberg.FloebergWarning")
HOUR = dt.timedelta(hours=1)


def index_files(table):
    return {str(path) for path in Path(table.location()).glob("metadata/_floeberg/*")}


def backdate(path, age):
    then = time.time() - age.total_seconds()
    os.utime(path, (then, then))


def three_indexes(table):
    """The oldest was replaced two hours ago, and the next a moment ago."""
    paths = []
    for key in range(4, 7):
        table.append(pairs(key))
        paths.append(table.maintenance.build_index().location)
    backdate(paths[0], 9 * DAY)
    backdate(paths[1], 2 * HOUR)
    return paths


def test_a_build_reads_only_the_manifests_that_the_index_lacks(table):
    first = table.maintenance.build_index()
    assert (first.written, first.manifests, first.files, first.read_manifests) == (True, 4, 4, 4)
    assert first.size_bytes == os.path.getsize(first.location)
    assert table.properties[LOCATION] == first.location
    assert index_files(table) == {first.location}
    old = manifests_of(table)
    table.append(pairs(4))
    for path in old:
        cut(path)
    second = table.maintenance.build_index()
    assert (second.manifests, second.read_manifests) == (5, 1)
    fb.clear_cache()
    assert ids_of(table) == [0, 1, 2, 3, 4]
    assert "covers   5 files in 5 manifests" in str(second)


def test_an_index_that_is_up_to_date_is_left_alone(table):
    table.maintenance.build_index()
    before = files_under(table.location())
    report = table.maintenance.build_index()
    assert (report.written, report.manifests, report.read_manifests) == (False, 4, 0)
    assert files_under(table.location()) == before
    assert "up to date" in str(report)


def test_dry_runs_change_nothing(table):
    before = files_under(table.location())
    report = table.maintenance.build_index(dry_run=True)
    assert (report.location, report.written, report.files, report.read_manifests) == (None, 0, 4, 4)
    assert files_under(table.location()) == before
    location = table.maintenance.build_index().location
    assert table.maintenance.drop_index(dry_run=True).paths == (location,)
    assert (table.refresh().properties[LOCATION], index_files(table)) == (location, {location})


def test_every_branch_and_tag_is_covered_and_replaced_manifests_are_dropped(table):
    head = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(head, "before").create_branch(head, "side").commit()
    table.append(pairs(9), branch="side")
    table.maintenance.compact()
    full = table.maintenance.build_index()
    for ref in "main", "before", "side":
        fb.clear_cache()
        report = table.scan(ref=ref).explain()
        assert report.manifests_from_index == report.manifests
    table.manage_snapshots().remove_tag("before").remove_branch("side").commit()
    lean = table.maintenance.build_index()
    assert (lean.files, lean.read_manifests, lean.size_bytes < full.size_bytes) == (1, 0, True)
    assert_same_plans(table, [None, "id = 2"], snapshot_id=head)


def test_an_empty_table_can_be_indexed(create):
    table = create({"id": "long", "v": "string"})
    assert table.maintenance.build_index().manifests == 0
    table.append(pairs(1))
    assert_same_plans(table, [None, "id = 1", "id = 2"])


def test_a_damaged_manifest_fails_the_build_and_leaves_nothing(table):
    cut(manifests_of(table)[0])
    with pytest.raises(fb.CorruptFileError):
        table.maintenance.build_index()
    assert (LOCATION in table.refresh().properties, index_files(table)) == (False, set())


def test_a_commit_during_the_build_only_leaves_the_index_incomplete(monkeypatch, catalog, table):
    before_commit(monkeypatch, catalog, lambda: catalog.load_table("db.t").delete("id = 1"))
    table.maintenance.build_index()
    fb.clear_cache()
    assert ids_of(table) == [0, 2, 3]
    assert table.scan().explain().manifests_from_index == 3


def test_writes_through_an_index_keep_the_statistics(table):
    table.maintenance.build_index()
    fb.clear_cache()
    table.delete("id = 1")
    table.upsert(pairs(2, 7, v="new"), "id")
    table.maintenance.rewrite_manifests()
    table.maintenance.drop_index()
    fb.clear_cache()
    assert (ids_of(table), len(table.scan("id = 0").plan_files())) == ([0, 2, 3, 7], 1)
    assert table.maintenance.verify(deep=True).ok


def test_other_engines_ignore_the_index(table):
    location = table.maintenance.build_index().location
    assert StaticTable.from_metadata(table.metadata_location).scan().to_arrow().num_rows == 4
    assert len(duckdb_rows(table.metadata_location)) == 4
    data = Path(location).read_bytes()
    footer = json.loads(data[-12 - int.from_bytes(data[-12:-8], "little") : -12])
    kinds = [blob["type"] for blob in footer["blobs"]]
    assert kinds == ["floeberg-index-pages-v1", "floeberg-index-directory-v1"]


def test_drop_index_removes_the_property_and_every_file(table):
    paths = three_indexes(table)
    assert {*table.maintenance.drop_index().paths} == {*paths}
    assert LOCATION not in table.properties
    assert_exact(table)
    version = table.metadata_location
    assert (table.maintenance.drop_index().paths, table.metadata_location) == ((), version)


@pytest.mark.parametrize(
    "step",
    [
        lambda maintenance: maintenance.build_index(),
        lambda maintenance: maintenance.expire_snapshots(retain_last=100),
        lambda maintenance: maintenance.remove_orphans(1.5 * HOUR),
        lambda maintenance: maintenance.run().expiry,
    ],
    ids=["build", "expiry", "orphans", "run"],
)
def test_a_superseded_index_is_freed_after_its_grace_period(table, step):
    table.set_properties({"commit.manifest-merge.enabled": "false"})
    oldest, previous, current = three_indexes(table)
    folder = Path(current).parent
    others = {stray(folder / "notes.txt"), stray(folder / "index-0-0.puffin")}
    assert step(table.maintenance).paths == (oldest,)
    assert index_files(table) >= {previous, current, *others}


def test_the_current_index_is_kept_however_old_it_is(table):
    location = table.maintenance.build_index().location
    backdate(location, 30 * DAY)
    assert table.maintenance.remove_orphans().paths == ()
    table.maintenance.expire_snapshots(retain_last=1)
    assert index_files(table) == {location}
    table.remove_properties(LOCATION)
    assert table.maintenance.remove_orphans().paths == (location,)


def test_naming_its_folder_does_not_make_the_index_an_orphan(table):
    oldest, _, current = three_indexes(table)
    backdate(current, 5 * DAY)
    assert table.maintenance.remove_orphans(location=Path(current).parent).paths == (oldest,)


def test_verify_does_not_depend_on_the_index(table):
    os.remove(table.maintenance.build_index().location)
    fb.clear_cache()
    assert table.maintenance.verify(deep=True).problems == ()


def test_run_reports_its_other_steps_if_the_index_cannot_be_written(monkeypatch, table):
    monkeypatch.setattr(index, "_WORTHWHILE_FILES", 1)
    table.append(pairs(4))
    stray(Path(table.location()) / "metadata" / "_floeberg")
    with pytest.warns(fb.FloebergWarning, match="could not build the planning index of table"):
        report = table.maintenance.run()
    assert (report.compaction.added_files, report.index) == (1, None)


def test_nothing_is_deleted_when_gc_is_disabled(table):
    paths = three_indexes(table)
    table.set_properties({"gc.enabled": "false"})
    table.maintenance.build_index()
    table.append(pairs(7))
    assert table.maintenance.run().index is None
    table.maintenance.drop_index()
    assert (LOCATION in table.properties, index_files(table)) == (False, {*paths})


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_purge_deletes_the_index(catalog, tmp_path, elsewhere):
    properties = {"write.metadata.path": str(tmp_path / "shared")} if elsewhere else {}
    location = grown(catalog, 2, properties=properties).maintenance.build_index().location
    assert location in catalog.purge_table("db.t").paths
    assert not os.path.exists(location)


def test_run_indexes_only_a_large_table_but_keeps_any_index_fresh(monkeypatch, catalog):
    table = grown(catalog, 3, partition_by="id")
    assert table.maintenance.run().index is None
    monkeypatch.setattr(index, "_WORTHWHILE_FILES", 3)
    table.set_properties({"floeberg.index.auto": "false"})
    assert table.maintenance.run().index is None
    table.remove_properties("floeberg.index.auto")
    assert table.maintenance.run(dry_run=True).index.read_manifests == 3
    assert "Planning index of db.t" in str(table.maintenance.run())
    monkeypatch.undo()
    assert table.maintenance.run().index is None
    table.append(pairs(3))
    assert table.maintenance.run().index.read_manifests == 1


def test_a_copy_of_the_table_uses_its_own_copy_of_the_index(table, tmp_path):
    table.maintenance.build_index()
    moved = tmp_path / "moved"
    name = Path(table.metadata_location).name
    Path(table.location()).rename(moved)
    fb.clear_cache()
    copy = fb.open_table(moved / "metadata" / name, relocate={table.location(): moved})
    assert (copy.scan("id = 1").explain().manifests_from_index, ids_of(copy)) == (4, [0, 1, 2, 3])
