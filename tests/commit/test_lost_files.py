"""Sequences of ordinary calls in which a commit could be lost, or a live file deleted."""

import multiprocessing
import os
import pickle
import sqlite3
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

import floeberg as fb
from floeberg.catalog import sqlite
from tests.support.tables import assert_tidy, files_under, ids_of, pairs


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.2)


def exit_code_of(work):
    """Run `work` in a forked child, which never returns to pytest."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


def test_a_long_reader_makes_writes_fail_rather_than_vanish(warehouse, table, impatient):
    table.append(pairs(4))
    before = files_under(warehouse)
    with closing(sqlite3.connect(warehouse / "catalog.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM iceberg_tables").fetchall()
        with pytest.raises(fb.CatalogError, match="locked"):
            table.append(pairs(5))
        with pytest.raises(fb.CatalogError, match="locked"):
            table.maintenance.expire_snapshots(retain_last=1)
    assert files_under(warehouse) == before
    table.append(pairs(6))
    assert ids_of(fb.load_catalog(warehouse=warehouse).load_table("db.t")) == [1, 2, 3, 4, 6]


def test_ctrl_c_during_a_refresh_leaves_no_lock(catalog, table, monkeypatch, impatient):
    catalog.write("db.other", pairs(1))

    class Interrupted(sqlite3.Cursor):
        def fetchall(self):
            raise KeyboardInterrupt

    cursor = sqlite._Connection.cursor
    for call in (table.refresh, lambda: catalog.list_tables("db")):
        with monkeypatch.context() as patch:
            patch.setattr(sqlite._Connection, "cursor", lambda it: cursor(it, Interrupted))
            with pytest.raises(KeyboardInterrupt) as kept:
                call()
        table.append(pairs(4))
        assert kept.traceback
    assert ids_of(table.refresh()) == [1, 2, 3, 4, 4]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_commit_loads_the_table(catalog, table, monkeypatch, impatient):
    committing = threading.Event()

    def slowly(connection):
        connection.execute("COMMIT")
        connection.execute("BEGIN EXCLUSIVE")
        committing.set()
        threading.Event().wait(0.2)

    monkeypatch.setattr(sqlite._Connection, "commit", slowly, raising=False)
    thread = threading.Thread(target=table.append, args=[pairs(4)])
    thread.start()
    committing.wait()
    assert exit_code_of(lambda: catalog.load_table("db.t")) == 0
    thread.join()


@pytest.mark.parametrize("ending", [sys.exit, lambda: None], ids=["exit", "commit"])
def test_a_forked_child_leaves_its_parents_transaction_alone(table, ending):
    parent = os.getpid()
    try:
        with table.transaction() as changes:
            changes.append(pairs(4))
            changes.delete("id = 1")
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                ending()
    finally:
        if os.getpid() != parent:
            os._exit(0)
    assert (ids_of(table.refresh()), len(table.snapshots())) == ([2, 3, 4], 3)
    assert_tidy(table)


def test_committed_files_cannot_be_discarded(catalog, table):
    writer = table.file_writer()
    files = writer.write(pairs(4))
    elsewhere = pickle.loads(pickle.dumps(files))
    with table.transaction() as changes:
        changes.append_files(files)
        with pytest.raises(fb.InvalidArgumentError, match="committed"):
            writer.discard(files)
    for given in (files, elsewhere):
        with pytest.raises(fb.InvalidArgumentError, match="committed"):
            writer.discard(given)
    with pytest.warns(fb.FloebergWarning, match="not deleted"):
        pickle.loads(pickle.dumps(writer)).discard(elsewhere)
    assert ids_of(table) == [1, 2, 3, 4]


def test_files_that_were_never_committed_can_be_discarded(table):
    writer = table.file_writer()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs = pool.submit(writer.write, pairs(4)).result()
    changes = table.transaction()
    changes.append_files(theirs)
    changes.abort()
    writer.discard(theirs)
    worker = pickle.loads(pickle.dumps(writer))
    worker.discard(worker.write(pairs(5)))
    with pytest.raises(fb.InvalidArgumentError, match="no longer exists"):
        table.append_files(theirs)
    assert_tidy(table)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_files_that_were_compacted_away_are_not_committed_again(table, elsewhere):
    files = table.file_writer().write(pairs(4))
    table.append_files(files)
    table.maintenance.compact()
    table.maintenance.expire_snapshots(retain_last=1)
    with pytest.raises(fb.InvalidArgumentError, match="committed before"):
        table.append_files(pickle.loads(pickle.dumps(files)) if elsewhere else files)
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


@pytest.mark.parametrize("compacted", [False, True])
def test_a_repeat_is_known_by_its_files_once_its_key_has_expired(table, compacted):
    files = table.file_writer().write(pairs(4))
    table.append_files(files)
    table.append(pairs(5))
    if compacted:
        table.maintenance.compact()
    table.maintenance.expire_snapshots(retain_last=1 + compacted)
    table.append_files(pickle.loads(pickle.dumps(files)))
    assert ids_of(table.refresh()) == [1, 2, 3, 4, 5]


def test_files_cannot_be_committed_again_in_other_company(table, rival):
    first, second = (table.file_writer().write(pairs(key)) for key in (4, 5))
    table.append_files(first)
    for handle in (table, rival):
        with pytest.raises(fb.FloebergError, match="already committed"):
            handle.append_files([first, second])
    rival.append_files(first, idempotency_key="another")
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


@pytest.mark.parametrize("tagged", [0, 1])
def test_files_that_only_a_tag_keeps_are_not_committed_again(table, tagged):
    files = table.file_writer().write(pairs(4))
    table.append_files(files)
    table.append(pairs(5))
    table.manage_snapshots().create_tag(table.snapshots()[tagged - 2].snapshot_id, "kept").commit()
    table.maintenance.compact()
    table.append(pairs(6))
    table.maintenance.expire_snapshots(retain_last=1)
    with pytest.raises(fb.InvalidArgumentError, match="committed before"):
        table.append_files(pickle.loads(pickle.dumps(files)), idempotency_key="another")
    assert ids_of(table.refresh()) == [1, 2, 3, 4, 5, 6]


def test_files_that_were_adopted_are_not_committed_again(table):
    files = table.file_writer().write(pairs(4))
    table.add_files(files.paths)
    table.append_files(files)
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


def test_files_that_are_discarded_during_a_transaction_fail_it(table):
    writer = table.file_writer()
    files = writer.write(pairs(4))
    changes = table.transaction()
    changes.append_files(pickle.loads(pickle.dumps(files)))
    assert changes.scan().count() == 4
    with pytest.raises(fb.InvalidArgumentError, match="not a list"):
        writer.discard([files])
    writer.discard(files)
    with pytest.raises(fb.InvalidArgumentError, match="no longer exists"):
        changes.commit_transaction()
    assert ids_of(table.refresh()) == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_does_not_discard_what_its_forked_child_committed(table):
    worker = pickle.loads(pickle.dumps(table.file_writer()))
    files = worker.write(pairs(4))
    assert exit_code_of(lambda: table.append_files(files)) == 0
    with pytest.warns(fb.FloebergWarning, match="not deleted"):
        worker.discard(files)
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


WRITES = {
    "append": lambda table, rows: table.append(rows),
    "append_files": lambda table, rows: table.append_files(table.file_writer().write(rows)),
    "overwrite": lambda table, rows: table.overwrite(rows, "id > 3"),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_null_for_a_column_that_has_become_required_is_a_conflict(table, rival, write):
    with rival.update_schema(allow_incompatible_changes=True) as schema:
        schema.update_column("v", required=True)
    with pytest.raises(fb.CommitConflictError, match=r"'v'.*required"):
        WRITES[write](table, pairs(4, v=None))
    WRITES[write](table, pairs(5))
    assert ids_of(table) == [1, 2, 3, 5]


def test_rows_without_a_new_required_column_are_a_conflict(create):
    table = create(pairs().schema)
    files = table.file_writer().write(pairs(1))
    with table.update_schema(allow_incompatible_changes=True) as schema:
        schema.add_column("n", "int", required=True)
    with pytest.raises(fb.CommitConflictError, match="'n'"):
        table.append_files(files)


def test_a_stale_handle_after_an_expiry(catalog, table, rival):
    stale = [catalog.load_table("db.t") for _ in range(3)]
    rival.overwrite(pairs(7, 8))
    rival.maintenance.expire_snapshots(retain_last=1)
    fb.clear_cache()
    with pytest.raises(fb.CommitConflictError, match="expired"):
        table.overwrite(pairs(1), "id = 1")
    with pytest.raises(fb.CommitConflictError, match="expired"):
        stale[0].transaction().delete("id = 1")
    with pytest.raises(fb.NoSuchFileError, match="missing"):
        stale[0].overwrite("missing.parquet")
    stale[1].append({"id": [9], "new": [1]}, evolve=True)
    assert stale[2].delete("id = 7") == 1
    assert ids_of(table.refresh()) == [8, 9]


def test_removing_young_orphans_warns(table):
    with pytest.warns(fb.FloebergWarning, match="less than an hour"):
        table.maintenance.remove_orphans(older_than=timedelta(minutes=59))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table.maintenance.remove_orphans(older_than=timedelta(minutes=61))
        table.maintenance.remove_orphans(older_than=timedelta(hours=1))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_discard_its_parents_files(table):
    writer = table.file_writer()
    files = writer.write(pairs(77))
    assert exit_code_of(lambda: writer.discard(files)) == 0
    table.append_files(files)
    assert 77 in ids_of(table)
