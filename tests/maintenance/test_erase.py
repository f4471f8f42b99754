"""Erasure is judged by decoding every byte in the folder, and by a model of each ref's rows."""

import json
import logging
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

import floeberg as fb
from floeberg import progress
from floeberg.maintenance.erase import freeing, steps
from tests.support.handmade import Handmade
from tests.support.maintenance import DAY, NOW, before_commit, needed_files, registered, stray
from tests.support.oracles import duckdb_rows
from tests.support.tables import (
    KINDS,
    digests,
    every_kind,
    files_under,
    head,
    ids_of,
    lineage_of,
    settings_of,
)
from tests.support.traces import traces_of

SECRET = "zz@secret.io"
"""It is the greatest address, so it is a bound, and it is too short to be truncated."""
WHO = f"email = '{SECRET}'"


def people(*ids):
    return pa.table({"id": ids, "email": [SECRET if n == 42 else f"a{n % 2}@x.io" for n in ids]})


def rows_by_ref(table, without=None):
    found = {name: table.scan(ref=name).to_arrow().to_pylist() for name in table.refs()}
    return {
        name: sorted((row for row in rows if row["id"] != without), key=lambda row: row["id"])
        for name, rows in found.items()
    }


def assert_exact(table):
    hint = f"{table.location()}/metadata/version-hint.text"
    assert files_under(table.location()) - {hint} == needed_files(table) - {hint}


def with_history(catalog, version=2, mode="copy-on-write", partition_by=None, **more):
    """The row was deleted from `main`, but a tag and a branch still have it."""
    more |= {"write.summary.partition-limit": 10}
    properties = settings_of(version, mode, **more)
    table = catalog.write("db.t", people(1, 2), partition_by=partition_by, properties=properties)
    table.manage_snapshots().create_tag(head(table), "before").commit()
    table.append(people(3, 4, 42))
    table.manage_snapshots().create_tag(head(table), "q1").create_branch(head(table), "b").commit()
    table.delete("id = 3", branch="b")
    table.delete("id = 42")
    table.append(people(5))
    return table


@every_kind
@pytest.mark.parametrize("partition_by", [pytest.param(None, marks=pytest.mark.servers), "email"])
def test_no_byte_is_left_and_the_other_rows_stay(catalog, version, mode, partition_by):
    codec = {"write.metadata.compression-codec": "gzip" if version == 3 else "none"}
    table = with_history(catalog, version, mode, partition_by, **codec)
    table.maintenance.build_index()
    expected, properties = rows_by_ref(table, without=42), {**table.properties}
    lineage, untouched = version == 3 and lineage_of(table), table.refs()["before"]
    kinds = {Path(path).suffix for path in traces_of(SECRET, table.location())}
    assert {".parquet", ".avro", ".puffin"} <= kinds

    report = table.erase(WHO)

    assert traces_of(SECRET, Path(table.location()).parent.parent) == []
    assert report.ok
    assert {"main": 0, **report.rows} == {"q1": 1, "b": 1, "main": 0}
    assert rows_by_ref(table) == expected
    assert table.refs()["before"] == untouched
    assert version < 3 or lineage_of(table) == lineage
    assert table.properties.keys() == properties.keys()
    assert table.maintenance.verify(deep=True).ok
    assert table.maintenance.usage().orphan_bytes == 0
    theirs = StaticTable.from_metadata(table.metadata_location).scan().to_arrow()
    assert sorted(theirs["id"].to_pylist()) == [1, 2, 3, 4, 5]


def test_a_deleted_entry_goes_although_its_file_has_expired(catalog):
    table = catalog.write("db.t", people(1, 42))
    table.delete("id = 42")
    table.maintenance.expire_snapshots(retain_last=1)
    assert [Path(path).suffix for path in traces_of(SECRET, table.location())] == [".avro"]
    assert table.erase("id = 42").rewritten_files == 0
    assert traces_of(SECRET, table.location()) == []
    assert ids_of(table) == [1]
    assert_exact(table)


def test_a_dry_run_and_a_repeat_change_nothing(catalog):
    table = with_history(catalog)
    before = digests(files_under(table.location()))
    plan = table.erase(WHO, dry_run=True)
    assert digests(files_under(table.location())) == before
    report = table.erase(WHO)
    assert (plan.rows, plan.expired_snapshots) == (report.rows, report.expired_snapshots)
    assert plan.ok
    assert {*plan.paths} <= {*report.paths}
    assert {*report.paths} >= before.keys() - files_under(table.location())
    after = digests(files_under(table.location()))
    assert table.erase(WHO).deleted_files == 0
    assert digests(files_under(table.location())) == after


def test_a_tag_keeps_its_columns_and_checkpoints_stay(catalog):
    table = catalog.write("db.t", people(1, 42).append_column("old", pa.array([7, 8])))
    table.apply_changes(people(2), "id", checkpoint={"source": 9})
    table.manage_snapshots().create_tag(head(table), "q1", max_ref_age_ms=10**9).commit()
    table.update_schema().delete_column("old").commit()
    table.update_schema().add_column("new", "long").commit()
    table.update_spec().add_identity("new").commit()
    table.update_sort_order().asc("new").commit()
    expected = rows_by_ref(table, without=42)
    table.erase(WHO)
    assert rows_by_ref(table) == expected
    assert expected["q1"][0]["old"] == 7
    assert table.checkpoints() == {"source": 9}
    assert table.refs()["q1"].max_ref_age_ms == 10**9
    assert traces_of(SECRET, table.location()) == []


def test_a_tag_keeps_the_type_of_a_column_that_was_promoted(catalog):
    rows = people(1, 3, 42).cast(pa.schema({"id": pa.int32(), "email": pa.string()}))
    table = catalog.write("db.t", rows, partition_by="truncate(100, id)")
    table.manage_snapshots().create_tag(head(table), "q1").commit()
    table.update_schema().update_column("id", "long").commit()
    assert table.erase("id = 42").rows == {"q1": 1, "main": 1}
    assert table.scan("id = 3", ref="q1").to_arrow()["id"] == pa.chunked_array([[3]], pa.int32())
    assert table.maintenance.verify(deep=True).ok
    assert traces_of(SECRET, table.location()) == []


def test_a_column_that_was_dropped_and_added_again(catalog):
    table = catalog.write("db.t", people(1, 42))
    table.manage_snapshots().create_tag(head(table), "q1").commit()
    table.update_schema().delete_column("email").commit()
    table.update_schema().add_column("email", "string").commit()
    assert table.erase(WHO).rows == {"q1": 1, "main": 0}
    assert (ids_of(table), ids_of(table, ref="q1")) == ([1, 42], [1])
    assert traces_of(SECRET, table.location()) == []


@pytest.mark.parametrize("row_filter", [WHO, "id = 42"])
def test_equality_deletes_and_statistics(catalog, tmp_path, row_filter):
    made = Handmade(tmp_path / "made", {"id": "long", "email": "string"})
    made.append({"id": [1, 42], "email": ["a", SECRET]})
    made.append({"id": [2, 3, 4], "email": ["b", "c", "d"]})
    made.commit(made.equality_deletes({"email": [SECRET, "b"]}))
    made.commit(made.equality_deletes({"email": ["d"]}))
    path = stray(made.folder / "metadata" / "partitions.stats", content=SECRET.encode())
    record = {"snapshot-id": made.snapshot_id(), "statistics-path": path, "file-size-in-bytes": 12}
    made.metadata["partition-statistics"] = [record]
    table = registered(catalog, made)
    assert table.erase(row_filter).ok
    assert traces_of(SECRET, made.folder) == []
    assert ids_of(table) == [1, 3]


def test_the_draft_of_a_version_hint_is_an_orphan_without_a_trace(catalog):
    table = catalog.write("db.t", people(1, 42))
    draft = stray(Path(table.location(), "metadata", "of-a-killed-writer.hint"), content=b"00001")
    assert table.erase(WHO).ok
    assert draft in table.maintenance.remove_orphans(NOW).paths


def test_orphans_go_once_no_write_can_own_them(catalog):
    table = catalog.write("db.t", people(1, 2), partition_by="email")
    files = table.file_writer().write(people(42, 3))
    young = traces_of(SECRET, table.location())[-1]
    data = Path(table.location(), "data")
    old = stray(data / "old.parquet", 4 * DAY, Path(young).read_bytes())
    other = stray(data / "other.parquet", content=next(data.glob("*a0*/*")).read_bytes())
    with pytest.warns(fb.FloebergWarning, match="1 files .* may still have a trace"):
        report = table.erase(WHO)
    assert [at for at, _ in report.failures] == [young]
    assert old in report.paths
    table.append_files(files)
    assert ids_of(table) == [1, 2, 3, 42]
    table.transaction().append(people(42))
    table.file_writer().write(people(42))
    assert table.erase(WHO, orphans_older_than=NOW).ok
    assert traces_of(SECRET, table.location()) == []
    assert Path(other).exists()


def test_an_adopted_file_is_named_and_left(catalog, tmp_path):
    pq.write_table(people(1, 42), adopted := tmp_path / "theirs.parquet")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", people(1).schema)
    table.add_files([str(adopted)])
    with pytest.warns(fb.FloebergWarning):
        ((location, why),) = table.erase(WHO).failures
    assert location == str(adopted)
    assert "outside" in why
    assert adopted.exists()
    assert ids_of(table) == [1]
    assert traces_of(SECRET, table.location()) == []


def test_gc_enabled_keeps_the_files_for_a_later_run(catalog):
    table = with_history(catalog, partition_by="email", **{"gc.enabled": "false"})
    before = files_under(table.location())
    with pytest.warns(fb.FloebergWarning):
        report = table.erase(WHO)
    left = {path for path in traces_of(SECRET, table.location()) if Path(path).is_file()}
    assert before <= files_under(table.location())
    assert left <= dict(report.failures).keys()
    assert ids_of(table, WHO, ref="q1") == []
    table.set_properties({"gc.enabled": "true"})
    assert table.erase(WHO).ok
    assert traces_of(SECRET, table.location()) == []


def test_a_file_that_storage_will_not_delete(catalog, monkeypatch):
    table = catalog.write("db.t", people(1, 42))
    (path,) = Path(table.location(), "data").iterdir()
    content, free = path.read_bytes(), freeing.Folders.free

    def with_a_folder_in_its_place(*arguments):
        path.unlink()
        stray(path / "inner")
        return free(*arguments)

    monkeypatch.setattr(freeing.Folders, "free", with_a_folder_in_its_place)
    with pytest.warns(fb.FloebergWarning):
        assert str(path) in dict(table.erase(WHO).failures)
    monkeypatch.undo()
    shutil.rmtree(path)
    path.write_bytes(content)
    assert table.erase(WHO).ok
    assert traces_of(SECRET, table.location()) == []


@pytest.mark.parametrize("step", ["shorten_log", "restore_log_length", "free"])
def test_a_repeat_finishes_a_run_that_was_cut_short(catalog, monkeypatch, step):
    setting = {"write.metadata.previous-versions-max": "7"}
    table = with_history(catalog, partition_by="email", **setting)
    expected, properties = rows_by_ref(table, without=42), {**table.properties}

    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(freeing.Folders if step == "free" else steps, step, killed)
    with pytest.raises(KeyboardInterrupt):
        table.erase(WHO)
    monkeypatch.undo()
    table = catalog.load_table("db.t")
    assert rows_by_ref(table) == expected
    assert traces_of(SECRET, table.location())
    assert table.erase(WHO).ok
    assert traces_of(SECRET, table.location()) == []
    assert table.properties == properties
    assert_exact(table)


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_a_writer_that_commits_first(catalog, monkeypatch, mode):
    table = catalog.write("db.t", people(1, 2, 42), properties=settings_of(3, mode))

    def write():
        other = catalog.load_table("db.t")
        other.manage_snapshots().create_tag(head(other), "late").commit()
        other.delete("id = 1")
        other.append(people(3, 42))

    before_commit(monkeypatch, catalog, write)
    assert table.erase(WHO).rows == {"late": 1, "main": 2}
    assert (ids_of(table), ids_of(table, ref="late")) == ([2, 3], [1, 2])
    assert traces_of(SECRET, table.location()) == []
    assert_exact(table)


@pytest.mark.parametrize("work", ["compact", "update"])
def test_a_writer_that_commits_second_does_not_bring_the_rows_back(catalog, monkeypatch, work):
    table = catalog.write("db.t", people(1, 2, 42))
    works = {
        "compact": lambda: table.maintenance.compact(rewrite_all=True),
        "update": lambda: table.update({"id": 7}, "id = 2"),
    }
    before_commit(monkeypatch, catalog, lambda: catalog.load_table("db.t").erase(WHO))
    with pytest.warns(fb.FloebergWarning, match="may still have a trace"):
        works[work]()
    assert ids_of(table.refresh()) == ([1, 2] if work == "compact" else [1, 7])
    assert traces_of(SECRET, table.location()) == []


def test_progress_is_reported_and_nothing_of_the_rows_is_logged(catalog, caplog):
    table, stages = with_history(catalog, partition_by="email"), set()
    caplog.clear()
    with caplog.at_level(logging.DEBUG), progress.listening(lambda stage, *_: stages.add(stage)):
        table.erase(WHO)
    assert "Rewriting branches and tags" in stages
    assert "erased rows of" in caplog.text
    assert "secret" not in caplog.text
    assert "email =" not in json.dumps(json.loads(Path(table.metadata_location).read_text()))


@pytest.mark.parametrize("row_filter", ["", None, "nobody = 1", "id ="])
def test_a_bad_filter_changes_nothing(catalog, row_filter):
    table = catalog.write("db.t", people(1, 42))
    with pytest.raises(fb.FilterError):
        table.erase(row_filter)
    assert ids_of(table.refresh()) == [1, 42]


def random_history(catalog, dice):
    """A table after random writes and maintenance, in which the row 42 may be anywhere."""
    layout = dice.choice([None, "email", "bucket(2, id)", "truncate(20, email)"])
    more = {"write.summary.partition-limit": 9, "commit.manifest.min-count-to-merge": 3}
    properties = settings_of(*dice.choice(KINDS), **more)
    table = catalog.write("db.t", people(0, 1), partition_by=layout, properties=properties)
    upkeep, branches = table.maintenance, ["main"]

    def fork(number):
        table.manage_snapshots().create_branch(head(table), f"b{number}").commit()
        branches.append(f"b{number}")

    actions = [
        lambda n: table.append(people(100 + n, 42), branch=dice.choice(branches)),
        lambda n: table.append(people(100 + n), branch=dice.choice(branches)),
        lambda n: table.delete("id = 42", branch=dice.choice(branches)),
        lambda n: table.delete(f"id = {100 + dice.randrange(n + 1)}"),
        lambda n: table.upsert(people(1, 200 + n), "id"),
        lambda n: table.manage_snapshots().create_tag(head(table), f"t{n}").commit(),
        lambda n: table.update_schema().add_column(f"c{n}", "long").commit(),
        lambda n: upkeep.compact(branch=dice.choice(branches)),
        lambda n: upkeep.expire_snapshots(retain_last=dice.choice([1, 2])),
        lambda n: upkeep.rewrite_manifests(),
        lambda n: upkeep.build_index(),
        fork,
    ]
    for number, action in enumerate([actions[0], *dice.choices(actions, k=12)]):
        action(number)
    return table


@pytest.mark.servers
@pytest.mark.parametrize("seed", range(10))
def test_random_histories(catalog, seed):
    dice = random.Random(seed)
    table = random_history(catalog, dice)
    expected = rows_by_ref(table, without=42)
    assert table.erase(dice.choice([WHO, "id = 42"])).ok
    assert sorted(duckdb_rows(table)["id"].to_pylist()) == [row["id"] for row in expected["main"]]
    assert traces_of(SECRET, table.location()) == []
    assert rows_by_ref(table) == expected
    assert table.maintenance.verify(deep=True).ok


KILLED_AT_A_CALL = """
import os, signal, sys
import floeberg as fb
from floeberg.maintenance.erase import steps

table, left = fb.load_catalog(warehouse=sys.argv[1]).load_table("db.t"), int(sys.argv[2])

def count(frame, event, function):
    global left
    if event == "c_return" and function.__name__ in ("write", "delete", "finish"):
        if (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.setprofile(count)
table.erase("id = 42")
"""


@pytest.mark.servers
@pytest.mark.parametrize("calls", [2, 7, 10, 12])
def test_a_repeat_finishes_a_process_that_was_killed(catalog, calls):
    table = with_history(catalog, 3, "merge-on-read", "email")
    expected, warehouse = rows_by_ref(table, without=42), Path(table.location()).parent.parent
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_CALL, warehouse, str(calls)])
    assert killed.returncode == -9
    assert table.erase("id = 42").ok
    assert traces_of(SECRET, warehouse) == []
    assert rows_by_ref(table) == expected
