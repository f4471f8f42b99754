"""Which snapshots an expiry removes, and which files it deletes."""

import datetime as dt
import os
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.maintenance import (
    DAY,
    NOW,
    assert_exact,
    cut,
    data_files,
    grown,
    manifests_of,
    registered,
    stray,
    with_metadata,
)
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.sample_tables import changed_in_every_way
from tests.support.tables import every_kind, files_under, head, ids_of, pairs

DAY_MS = 86_400_000


def snapshot_ids(table):
    return [snapshot.snapshot_id for snapshot in table.snapshots()]


@pytest.fixture
def aged(catalog):
    """Five snapshots, which are 9.5, 7.5, 5.5, 3.5 and 1.5 days old."""

    def age(metadata):
        for number, pair in enumerate(zip(metadata["snapshots"], metadata["snapshot-log"])):  # noqa: B905
            for entry in pair:
                entry["timestamp-ms"] -= int((9.5 - 2 * number) * DAY_MS)

    return with_metadata(catalog, grown(catalog, 5), age)


@every_kind
def test_it_frees_exactly_what_no_kept_snapshot_needs(catalog, warehouse, version, mode):
    for table, rows in changed_in_every_way(catalog, "db.t", version, mode):
        table.maintenance.compact()
        sizes = {path: os.path.getsize(path) for path in files_under(warehouse)}
        dry = table.maintenance.expire_snapshots(retain_last=1, dry_run=True)
        assert files_under(warehouse) == sizes.keys()
        report = table.maintenance.expire_snapshots(retain_last=1)
        gone = sizes.keys() - files_under(warehouse)
        assert {*report.paths} == {*dry.paths} == gone
        assert report.deleted_bytes == sum(sizes[path] for path in gone)
        assert report.manifest_lists == len(report.expired_snapshots) > 0
        kinds = report.data_files, report.delete_files, report.manifests, report.manifest_lists
        assert sum(kinds) == report.deleted_files
        assert_exact(table)
        assert_same_rows(duckdb_rows(table), rows)


@pytest.mark.parametrize(
    ("arguments", "properties", "kept"),
    [
        ({"older_than": 6 * DAY}, {}, 3),
        ({"older_than": NOW}, {}, 1),
        ({"older_than": dt.datetime.now(dt.timezone.utc) - 8 * DAY}, {}, 4),
        ({"older_than": "2001-01-01"}, {}, 5),
        ({"retain_last": 1}, {}, 1),
        ({"retain_last": 9}, {}, 5),
        ({"older_than": NOW, "retain_last": 4}, {}, 4),
        ({"older_than": 6 * DAY, "retain_last": 2}, {}, 3),
        ({"older_than": NOW}, {"history.expire.min-snapshots-to-keep": 3}, 3),
        ({"retain_last": 1}, {"history.expire.max-snapshot-age-ms": 4 * DAY_MS}, 2),
        ({"older_than": NOW}, {"history.expire.max-snapshot-age-ms": 4 * DAY_MS}, 1),
    ],
)
def test_ages_and_counts(aged, arguments, properties, kept):
    ids = snapshot_ids(aged.set_properties(properties))
    report = aged.maintenance.expire_snapshots(**arguments)
    assert (snapshot_ids(aged), [*report.expired_snapshots]) == (ids[-kept:], ids[:-kept])
    assert_exact(aged)


def test_tags_and_branches_keep_what_they_ask_for(aged):
    ids = snapshot_ids(aged)
    with aged.manage_snapshots() as refs:
        refs.create_tag(ids[0], "first")
        refs.create_tag(ids[1], "stale", max_ref_age_ms=7 * DAY_MS)
        refs.create_branch(ids[3], "side", min_snapshots_to_keep=2)
    aged.overwrite(pairs(9))
    report = aged.maintenance.expire_snapshots(retain_last=1)
    assert (report.expired_snapshots, report.removed_refs) == ((ids[1], ids[4]), ("stale",))
    assert (ids_of(aged, ref="first"), ids_of(aged, snapshot_id=ids[2])) == ([0], [0, 1, 2])
    assert report.data_files == 1
    assert_exact(aged)


def test_a_branchs_own_age_outranks_the_argument_and_main_never_ages_out(aged):
    ids = snapshot_ids(aged.set_properties({"history.expire.max-ref-age-ms": 1}))
    refs = aged.manage_snapshots()
    refs.create_branch(ids[3], "side", max_ref_age_ms=9 * DAY_MS, max_snapshot_age_ms=8 * DAY_MS)
    refs.commit()
    assert aged.maintenance.expire_snapshots(NOW).expired_snapshots == (ids[0],)
    assert sorted(aged.refs()) == ["main", "side"]


def test_a_snapshot_on_no_branch_goes_by_its_age_alone(table):
    first, *_, last = snapshot_ids(table)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert table.maintenance.expire_snapshots(retain_last=1).expired_snapshots == ()
    assert ids_of(table, snapshot_id=last) == [0, 1, 2, 3]
    assert table.maintenance.expire_snapshots(NOW).data_files == 3
    assert_exact(table)


def test_a_puffin_file_stays_while_one_of_its_vectors_does(catalog, tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"}, version=3)
    files = [*made.append({"id": [1, 2]}), *made.append({"id": [3, 4]})]
    made.commit(*made.deletion_vectors({file: [0] for file in files}))
    table = registered(catalog, made)
    table.set_properties({"write.delete.mode": "merge-on-read"})
    table.delete("id = 2")
    assert table.maintenance.expire_snapshots(retain_last=1).delete_files == 0
    assert ids_of(table) == [4]
    table.maintenance.compact()
    assert table.maintenance.expire_snapshots(retain_last=1).delete_files == 1


def test_statistics_go_with_their_snapshots(catalog, table):
    ids = snapshot_ids(table)
    old, shared = (stray(f"{table.location()}/metadata/{name}.stats") for name in "ab")
    files = [
        {"snapshot-id": number, "statistics-path": path, "file-size-in-bytes": 5}
        for number, path in [(ids[0], old), (ids[1], shared), (ids[3], shared)]
    ]
    table = with_metadata(catalog, table, lambda m: m.update({"partition-statistics": files}))
    assert table.maintenance.remove_orphans(NOW).paths == ()
    assert table.maintenance.expire_snapshots(retain_last=1, dry_run=True).statistics_files == 1
    assert table.maintenance.expire_snapshots(retain_last=1).statistics_files == 1
    assert (Path(old).exists(), Path(shared).exists()) == (False, True)


def test_only_files_in_the_tables_own_folders_are_deleted(catalog, tmp_path):
    table = catalog.write("db.t", pairs(0), properties={"write.data.path": str(tmp_path / "own")})
    outside = tmp_path / "outside"
    outside.mkdir()
    (tmp_path / "own/link").symlink_to(outside)
    adopted = [outside / "a.parquet", tmp_path / "own/link/b.parquet"]
    adopted += [Path(table.location(), "c.parquet"), tmp_path / "own-not/d.parquet"]
    for path in adopted:
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pairs(1), path)
    table.add_files([*adopted])
    table.delete()
    assert table.maintenance.expire_snapshots(retain_last=1).data_files == 1
    assert all(path.exists() for path in adopted)


@pytest.mark.parametrize("spelling", ["file://{}", "file:{}", "{}/../data/{}"])
def test_a_file_that_lives_on_under_another_spelling_stays(catalog, tmp_path, spelling):
    made = Handmade(tmp_path / "made", {"id": "long"})
    [file] = made.append({"id": [1]})
    again = made.data_file({"id": [1]})
    folder, name = file.path.rsplit("/", 1)
    parts = (folder, name) if ".." in spelling else (file.path,)
    again.fields["file_path"] = spelling.format(*parts)
    made.commit(again, remove=[file])
    table = registered(catalog, made)
    assert table.maintenance.expire_snapshots(retain_last=1).data_files == 0
    assert ids_of(table) == [1]


@pytest.mark.parametrize("part", ["list", "manifest"])
@pytest.mark.parametrize("damage", [cut, os.remove])
def test_damage_to_a_kept_snapshot_stops_it_whole(table, warehouse, part, damage):
    table.delete("id = 0")
    damage(table.current_snapshot().manifest_list if part == "list" else manifests_of(table)[0])
    files = files_under(warehouse)
    with pytest.raises((fb.CorruptFileError, fb.NoSuchFileError)):
        table.maintenance.expire_snapshots(retain_last=1)
    assert (files_under(warehouse), len(table.refresh().snapshots())) == (files, 5)


def test_a_damaged_old_snapshot_can_still_be_expired(table):
    os.remove(table.snapshots()[0].manifest_list)
    cut(manifests_of(table)[0])
    table.manage_snapshots().set_current_snapshot(snapshot_ids(table)[2]).commit()
    table.maintenance.expire_snapshots(NOW)
    assert table.maintenance.verify().ok
    assert ids_of(table) == [0, 1, 2]


def test_files_that_another_librarys_expiry_left_are_orphans(catalog, table):
    files = [file.file_path for file in data_files(table)]
    table.overwrite(pairs(9))
    forget = {"snapshot-log": []}
    table = with_metadata(catalog, table, lambda m: m.update(forget, snapshots=m["snapshots"][-1:]))
    assert {*files} < {*table.maintenance.remove_orphans(NOW).paths}
    assert_exact(table)


def test_a_file_that_cannot_be_deleted_is_reported(table):
    [file] = data_files(table, row_filter="id = 0")
    table.delete("id = 0")
    os.remove(file.file_path)
    stray(f"{file.file_path}/inside")
    with pytest.warns(fb.FloebergWarning, match="orphans"):
        report = table.maintenance.expire_snapshots(retain_last=1)
    assert [location for location, _ in report.failures] == [file.file_path]
    assert (report.data_files, len(table.snapshots())) == (0, 1)


def test_a_stale_table_object_spares_what_others_committed(catalog, table):
    rival = catalog.load_table("db.t")
    rival.manage_snapshots().create_tag(head(rival), "v1").commit()
    rival.overwrite(pairs(9))
    table.maintenance.expire_snapshots(retain_last=1)
    assert (ids_of(table), ids_of(table, ref="v1")) == ([9], [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"dry_run": True}, r"expire_snapshots\(retain_last="),
        ({"retain_last": 0}, "retain_last"),
        ({"retain_last": True}, "retain_last"),
        ({"older_than": -DAY}, "negative"),
        ({"older_than": "last week"}, "not a time"),
        ({"older_than": 1.5}, "not a time"),
        ({"older_than": pd.NaT}, "not a time"),
        ({"older_than": 1_700_000_000_000_000}, "milliseconds"),
        ({"older_than": dt.datetime(2999, 1, 1)}, "time zone"),
    ],
)
def test_bad_arguments_change_nothing(table, arguments, words):
    with pytest.raises(fb.InvalidArgumentError, match=words):
        table.maintenance.expire_snapshots(**arguments)
    assert len(table.refresh().snapshots()) == 4
