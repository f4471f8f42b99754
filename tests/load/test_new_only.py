"""Writes with `new_only`: each file is loaded once, whatever else happens to the table."""

import gzip
import os
import random
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import floeberg as fb
from floeberg.commit import loaded_files
from floeberg.commit.result import WriteResult
from floeberg.operations import writing
from floeberg.operations.merge.change import MergeResult
from tests.support.commits import QUICK, intercept
from tests.support.racing import ids, rows

pytestmark = pytest.mark.filterwarnings("ignore:files less than an hour old")
NOW = timedelta(0)


@pytest.fixture
def landing(tmp_path):
    (tmp_path / "landing").mkdir()
    return tmp_path / "landing"


def deliver(folder, *numbers):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        (folder / f"{number}.csv").write_text(f"id\n{number}\n")
    return folder


def test_whether_a_file_counts_does_not_depend_on_the_others(catalog, landing):
    table = catalog.write("db.t", deliver(landing, 1), new_only=True)
    (landing / "1.csv").unlink()
    (landing / "a.log").write_text("id\n4\n")
    with pytest.warns(fb.FloebergWarning, match=r"a\.log; to load such files, match them"):
        assert table.append(landing, new_only=True).snapshot_id is None
    (landing / "stream-2024-01-01").write_text("id\n3\n")
    with pytest.warns(fb.FloebergWarning, match=r"a\.log$"):
        table.append(deliver(landing, 2), new_only=True)
    table.append(landing / "*.log", new_only=True)
    assert ids(table) == [1, 2, 3, 4]


@pytest.fixture
def loaded(catalog, landing):
    """A table that has loaded the files 1 and 2."""
    return catalog.write("db.t", deliver(landing, 1, 2), properties=QUICK, new_only=True)


def load(table, folder, *numbers, **more):
    """Deliver some files, load the folder, and return how many rows that added."""
    return table.append(deliver(folder, *numbers), new_only=True, **more).rows_added


def record_files(table):
    return {*Path(table.location(), "metadata", "_floeberg").glob("loaded-*")}


def before_next_commit(monkeypatch, catalog, action):
    actions = [action]
    intercept(monkeypatch, catalog, lambda send: (actions and actions.pop()(), send())[1])


def test_only_new_files_are_loaded_even_if_their_times_are_old(loaded, landing, monkeypatch):
    version = loaded.metadata_location
    assert loaded.append(landing, new_only=True) == WriteResult()
    assert loaded.refresh().metadata_location == version
    os.utime(deliver(landing, 0) / "0.csv", (0, 0))
    assert load(loaded, landing) == 1
    monkeypatch.chdir(landing)
    (landing.parent / "link").symlink_to(landing)
    for spelling in ["*.csv", ["1.csv", "./2.csv"], landing.as_uri(), "../link/"]:
        assert loaded.append(spelling, new_only=True).rows_added == 0
    assert (ids(loaded), loaded.checkpoints()) == ([0, 1, 2], {})


def test_a_folder_may_be_empty_and_a_file_may_wait_for_its_bytes(catalog, loaded, landing):
    shutil.rmtree(landing)
    with pytest.raises(fb.NoSuchFileError, match="does not exist"):
        loaded.append(landing, new_only=True)
    (deliver(landing) / "3.csv").touch()
    assert load(loaded, landing) == loaded.append(landing / "*.json", new_only=True).rows_added == 0
    with pytest.raises(fb.NoSuchFileError, match="no file yet to create"):
        catalog.write("db.other", landing, new_only=True)
    assert load(loaded, landing, 3) == 1
    for name, blank in {"a.csv": b"id\n", "b.json.gz": gzip.compress(b""), "c.csv": b"\n"}.items():
        (landing / name).write_bytes(blank)
        assert loaded.append(landing, new_only=True).snapshot_id is not None
    (landing / "d.csv").write_text("\n")
    assert loaded.upsert(landing, "id", new_only=True).rows_inserted == 0
    assert (loaded.append(landing, new_only=True), ids(loaded)) == (WriteResult(), [1, 2, 3])


def test_a_changed_file_needs_a_decision(loaded, landing):
    (deliver(landing, 3) / "1.csv").write_text("id\n1\n10\n")
    with pytest.raises(fb.InvalidArgumentError, match=r"1\.csv has changed .* nothing was loaded"):
        load(loaded, landing)
    with pytest.warns(fb.FloebergWarning, match=r"1\.csv has changed"):
        assert load(loaded, landing, if_changed="skip") == 1
    assert load(loaded, landing) == 0
    os.utime(landing / "2.csv", (5, 5))
    with pytest.warns(fb.FloebergWarning, match=r"2\.csv has changed"):
        assert load(loaded, landing, if_changed="skip") == 0
    (landing / "3.csv").write_text("id\n3\n30\n")
    assert loaded.upsert(landing, "id", new_only=True, if_changed="load").rows_inserted == 1
    assert (load(loaded, landing), ids(loaded)) == (0, [1, 2, 3, 30])


def test_a_file_that_grows_while_it_is_read_is_not_recorded(loaded, landing, monkeypatch):
    write, records = writing.Input.write, record_files(loaded)

    def write_then_grow(*arguments):
        written = write(*arguments)
        (landing / "3.csv").write_text("id\n3\n4\n")
        return written

    with monkeypatch.context() as patch:
        patch.setattr(writing.Input, "write", write_then_grow)
        with pytest.raises(fb.StorageError, match="changed while"):
            load(loaded, landing, 3)
    assert record_files(loaded) == records
    assert load(loaded, landing) == 2


def test_a_lost_reply_and_a_failed_commit_load_once(catalog, loaded, landing, monkeypatch):
    def interrupted(send):
        send()
        raise KeyboardInterrupt

    def refused(send):
        raise fb.CatalogError("no")

    for fault, number in [(interrupted, 3), (refused, 4)]:
        with monkeypatch.context() as patch:
            intercept(patch, catalog, fault)
            with pytest.raises((KeyboardInterrupt, fb.CatalogError)):
                load(loaded, landing, number)
    assert (load(loaded, landing), ids(loaded)) == (1, [1, 2, 3, 4])


@pytest.mark.parametrize("exists", [True, False])
def test_overlapping_runs_load_each_file_once(catalog, warehouse, landing, monkeypatch, exists):
    rival = fb.load_catalog(warehouse=warehouse)
    if exists:
        catalog.write("db.t", rows(), properties=QUICK)
    deliver(landing, 1, 2)
    other_run = lambda: rival.write("db.t", landing / "1.csv", new_only=True)  # noqa: E731
    before_next_commit(monkeypatch, catalog, other_run)
    table = catalog.write("db.t", landing, new_only=True)
    assert (ids(table), load(table, landing)) == ([1, 2], 0)
    assert len(record_files(table)) == 2


def test_loads_of_other_files_share_the_record_and_are_not_repeated(
    catalog, warehouse, loaded, landing, monkeypatch
):
    other, rival = landing.with_name("other"), fb.load_catalog(warehouse=warehouse)

    def other_run():
        load(rival.load_table("db.t"), other, 9)
        shutil.move(landing, landing.with_name("away"))

    before_next_commit(monkeypatch, catalog, other_run)
    assert load(loaded, landing, 3) == 1
    shutil.move(landing.with_name("away"), landing)
    assert (load(loaded, landing), load(loaded, other), ids(loaded)) == (0, 0, [1, 2, 3, 9])


def test_a_transaction_loads_several_folders_or_none(loaded, landing):
    other, records = landing.with_name("other"), record_files(loaded)
    with pytest.raises(ZeroDivisionError), loaded.transaction() as changes:
        _ = load(changes, landing, 3) / 0
    assert record_files(loaded) == records
    with loaded.transaction() as changes:
        assert [load(changes, landing), load(changes, other, 4), load(changes, other)] == [1, 1, 0]
    assert (load(loaded, landing), load(loaded, other), ids(loaded)) == (0, 0, [1, 2, 3, 4])


def test_the_record_outlives_another_engines_commit_and_expiry(loaded, landing, tmp_path):
    theirs = SqlCatalog("theirs", uri=f"sqlite:///{tmp_path}/theirs.db", warehouse=str(tmp_path))
    theirs.create_namespace("db")
    table = theirs.register_table("db.t", loaded.metadata_location)
    table.append(rows(7))
    table.maintenance.expire_snapshots().by_id(loaded.current_snapshot().snapshot_id).commit()
    ours = fb.load_catalog("theirs", uri=f"sqlite:///{tmp_path}/theirs.db").load_table("db.t")
    assert len(ours.snapshots()) == 1
    ours.maintenance.remove_orphans(older_than=NOW)
    assert (load(ours, landing, 3), ids(ours)) == (1, [1, 2, 3, 7])


@pytest.mark.servers
def test_random_histories_match_a_model(catalog, landing, monkeypatch):
    monkeypatch.setattr(loaded_files, "_FEW_ENTRIES", 0)
    draw, table = random.Random(4), catalog.write("db.t", deliver(landing, 0), new_only=True)
    stale, delivered, erased = catalog.load_table("db.t"), 1, set()
    for _ in range(45):
        action = draw.choice(["load"] * 4 + ["rollback", "restore", "compact", "expire", "erase"])
        earlier = draw.choice([*table.metadata.ancestors(table.current_snapshot())]).snapshot_id
        if action == "load":
            new = range(delivered, delivered := delivered + draw.choice([0, 1, 1, 6]))
            load(draw.choice([table, stale]), landing, *new)
            assert ids(table.refresh()) == sorted({*range(delivered)} - erased)
        elif action == "rollback":
            table.manage_snapshots().rollback_to_snapshot(earlier).commit()
        elif action == "restore":
            table.restore(earlier)
        elif action == "compact":
            table.maintenance.compact(rewrite_all=True)
        elif action == "expire":
            table.maintenance.expire_snapshots(older_than=NOW, retain_last=draw.choice([1, 3]))
            table.maintenance.remove_orphans(older_than=NOW)
        elif present := ids(table):
            table.maintenance.expire_snapshots(older_than=NOW, retain_last=1)
            erased.add(present[0])
            table.erase(f"id = {present[0]}")
    assert erased
    assert table.maintenance.verify()


def test_branches_have_records_of_their_own(loaded, landing):
    other = landing.with_name("other")
    loaded.manage_snapshots().create_branch(None, "audit").commit()
    load(loaded, landing, 3, branch="audit")
    loaded.append(rows(8))
    loaded.publish("audit")
    assert load(loaded, landing) == 0
    picked = loaded.append(deliver(landing, 4), branch="audit", new_only=True).snapshot_id
    loaded.append(rows(9))
    loaded.manage_snapshots().cherrypick(picked).commit()
    assert load(loaded, landing) == 0
    picked = loaded.append(deliver(landing, 5), branch="audit", new_only=True).snapshot_id
    load(loaded, other, 6)
    with pytest.raises(fb.InvalidArgumentError, match="has loaded other files"):
        loaded.manage_snapshots().cherrypick(picked).commit()
    assert (load(loaded, landing), ids(loaded)) == (1, [1, 2, 3, 4, 5, 6, 8, 9])


def test_upkeep_keeps_the_record_and_frees_what_it_no_longer_needs(catalog, loaded, landing):
    for number in range(3, 20):
        load(loaded, landing, number)
    stray = min(record_files(loaded)).with_name("loaded-0000000000000001.bin")
    stray.write_bytes(b"a killed run wrote this")
    assert loaded.maintenance.usage().orphan_bytes == stray.stat().st_size
    assert loaded.maintenance.remove_orphans().deleted_files == 0
    assert loaded.maintenance.remove_orphans(older_than=NOW).paths == (str(stray),)
    loaded.maintenance.expire_snapshots(older_than=NOW, retain_last=1)
    assert len(record_files(loaded)) == 2  # Those from before and after the last load.
    assert load(loaded, landing) == 0
    catalog.purge_table("db.t")
    assert not record_files(loaded)


def test_the_record_names_no_file_and_erased_rows_stay_away(catalog, landing):
    table = catalog.write("db.t", deliver(landing / "name=annabel", 1).parent, new_only=True)
    table.erase("name = 'annabel'")
    stored = (path for path in Path(table.location()).rglob("*") if path.is_file())
    assert not any(b"annabel" in path.read_bytes() for path in stored)
    assert (load(table, landing), ids(table)) == (0, [])


def test_the_record_moves_with_the_table(catalog, warehouse, loaded, landing, tmp_path):
    loaded.transaction().set_properties(
        {"write.metadata.path": f"{loaded.location()}/other"}
    ).commit_transaction()
    backup = fb.load_catalog(warehouse=tmp_path / "backup")
    for number in (3, 4):
        catalog.copy_table("db.t", to=backup, history=number == 3)
        assert load(loaded, landing, number) == 1
    shutil.move(warehouse, tmp_path / "moved")
    moved = fb.load_catalog(warehouse=tmp_path / "moved")
    moved.relocate()
    assert [load(each.load_table("db.t"), landing) for each in (moved, backup)] == [0, 1]


@pytest.mark.parametrize("kind", ["missing", "damaged"])
def test_a_lost_record_stops_loads_and_nothing_else(loaded, landing, kind):
    good, first = record_files(loaded), loaded.current_snapshot().snapshot_id
    load(loaded, landing, 3)
    [last] = record_files(loaded) - good
    last.unlink() if kind == "missing" else last.write_bytes(last.read_bytes()[:-1] + b"?")
    with pytest.raises(fb.FloebergError, match="which records what table"):
        load(loaded, landing)
    assert [problem.kind for problem in loaded.maintenance.verify().problems] == [kind]
    assert loaded.maintenance.remove_orphans(older_than=NOW).deleted_files == 0
    loaded.manage_snapshots().rollback_to_snapshot(first).commit()
    assert (load(loaded, landing), ids(loaded)) == (1, [1, 2, 3])


def test_a_large_record_is_in_few_files_and_a_small_load_adds_a_small_one(loaded):
    state, number, sizes = loaded._state, 0, []
    for batch in [100_000, *[100] * 5]:
        added = {os.urandom(16): bytes(8) for _ in range(batch)}
        number, location, data = loaded_files.LoadRecord(state, number).extended(added)
        state.storage.write(location, data)
        sizes.append(len(data))
    record = loaded_files.LoadRecord(state, number)
    assert len(record.entries) == 100_500
    assert len(record._files) <= 3
    assert sizes[0] < 2_500_000
    assert max(sizes[1:]) < 15_000


def test_changes_are_applied_once_in_the_order_of_their_files(catalog, landing):
    table = catalog.write("db.t", {"id": [1], "n": [0]})
    (landing / "1.csv").write_text("op,id,n\nu,1,1\nc,2,1\n")
    (landing / "2.csv").write_text("op,id,n\nu,1,2\nd,2,\n")
    table.apply_changes(landing, "id", op="op", new_only=True)
    assert table.scan().to_arrow().to_pylist() == [{"id": 1, "n": 2}]
    table.delete()
    assert table.apply_changes(landing, "id", op="op", new_only=True) == MergeResult()


def test_what_new_only_cannot_do(catalog, loaded, landing):
    refusals = {
        "not a Table": lambda: loaded.append(pa.table({"id": [1]}), new_only=True),
        "not a dict": lambda: loaded.append([{"id": 1}], new_only=True),
        "needs new_only": lambda: loaded.append(landing, if_changed="skip"),
        "must be one of": lambda: loaded.append(landing, new_only=True, if_changed="ignore"),
        "cannot overwrite": lambda: catalog.write("db.t", landing, mode="overwrite", new_only=True),
        "or a checkpoint": lambda: loaded.apply_changes(
            landing, "id", checkpoint={"a": 1}, new_only=True
        ),
        "floeberg's to set": lambda: loaded.apply_changes(
            landing, "id", checkpoint={"floeberg.loaded-files": 1}
        ),
    }
    for message, write in refusals.items():
        with pytest.raises(fb.InvalidArgumentError, match=message):
            write()
    assert len(loaded.refresh().snapshots()) == 1
