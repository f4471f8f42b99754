"""What a commit logs and warns of, and what it must keep out of the log."""

import logging
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import floeberg as fb
from floeberg.catalog import waiting
from tests.support.commits import QUICK, always_second, intercept, record_waits
from tests.support.maintenance import before_commit
from tests.support.tables import ids_of, pairs

VALUE = "confidential"


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.DEBUG, "floeberg")

    def messages(level, under="floeberg.commit"):
        records = [r for r in caplog.records if r.name.startswith(under)]
        return [r.getMessage() for r in records if r.levelno == level]

    yield messages
    assert not [r for r in caplog.get_records("call") if VALUE in r.getMessage()]


@pytest.fixture
def partitioned(catalog):
    """Its data files have a row's value in their paths."""
    return catalog.write("db.t", pairs(1, 2, v=VALUE), partition_by="v", properties=QUICK)


def test_a_commit_is_logged_with_its_snapshots(catalog, logged):
    table = catalog.write("db.t", pairs(1, 2, v=VALUE), idempotency_key="first")
    with table.transaction() as tx:
        tx.append(pairs(3))
        tx.delete("id = 3")
    table.set_properties(owner="ops")
    table.append(pairs(1), idempotency_key="first")
    first, second, third = (snapshot.snapshot_id for snapshot in table.snapshots())
    assert [re.sub(r"after \d+\.\d+ s", "after T", line) for line in logged(logging.INFO)] == [
        f"created table 'db.t' on attempt 1, after T; new snapshots: {first} (append)",
        "committed to table 'db.t' on attempt 1, after T; "
        f"new snapshots: {second} (append), {third} (delete)",
        "committed to table 'db.t' on attempt 1, after T; new snapshots: none",
        "skipped a write to table 'db.t', which has its idempotency key",
    ]
    assert logged(logging.WARNING, "floeberg") == []
    requests = logged(logging.DEBUG, "floeberg.catalog")
    assert any(re.fullmatch(r"SQL write on .*catalog\.db took [\d.]+ ms", r) for r in requests)


def test_each_retry_is_a_warning(catalog, warehouse, table, monkeypatch, logged):
    waits = record_waits(monkeypatch)
    always_second(monkeypatch, catalog, warehouse, 2)
    table.append(pairs(4))
    assert logged(logging.WARNING) == [
        f"attempt {attempt} to commit to table 'db.t' failed: another writer committed first; "
        f"retrying in {wait:.3f} s"
        for attempt, wait in zip([1, 2], waits, strict=True)
    ]
    assert "on attempt 3" in logged(logging.INFO)[-1]


def test_a_conflict_is_logged_without_the_file_that_caused_it(catalog, partitioned, logged):
    catalog.load_table("db.t").delete("id = 1")
    assert partitioned.delete(f"id = 2 and v = '{VALUE}'") == 1
    (warning,) = logged(logging.WARNING)
    assert "another writer's change conflicts with it" in warning


def test_losing_the_race_to_create_is_a_warning(catalog, warehouse, monkeypatch, logged):
    rival = fb.load_catalog(warehouse=warehouse)
    before_commit(monkeypatch, catalog, lambda: rival.write("db.t", pairs(1)))
    assert ids_of(catalog.write("db.t", pairs(2))) == [1, 2]
    (warning,) = logged(logging.WARNING)
    assert "another writer created the table first" in warning


def test_an_expired_snapshot_is_a_retry_or_a_plain_conflict(catalog, table, logged):
    stale, transaction = catalog.load_table("db.t"), table.transaction()
    table.overwrite(pairs(1, 2))
    table.maintenance.expire_snapshots(retain_last=1)
    fb.clear_cache()
    with pytest.raises(fb.CommitConflictError, match="has expired") as caught:
        transaction.delete("id = 1")
    assert caught.type is fb.CommitConflictError
    assert stale.delete("id = 1") == 1
    (warning,) = logged(logging.WARNING)
    assert "a snapshot that it was reading has expired" in warning


def test_each_check_of_an_unknown_outcome_is_a_warning(catalog, partitioned, monkeypatch, logged):
    def time_out(send):
        raise TimeoutError(VALUE)

    intercept(monkeypatch, catalog, time_out)
    with pytest.raises(fb.CommitStateUnknownError):
        partitioned.append(pairs(4))
    assert logged(logging.WARNING) == [
        f"the commit to table 'db.t' ended in TimeoutError, and check {check} of its outcome did "
        "not find it in the table; checking again in 0.000 s"
        for check in (1, 2, 3)
    ]


def test_a_lost_reply_is_a_warning(catalog, table, monkeypatch, logged):
    def lose_reply(send):
        send()
        raise TimeoutError(VALUE)

    intercept(monkeypatch, catalog, lose_reply)
    table.append(pairs(4))
    (warning,) = logged(logging.WARNING)
    assert "was applied, although sending it ended in TimeoutError" in warning


@pytest.mark.parametrize(("pattern", "reason"), [("data/*/*", "storage"), ("metadata/*", ".avro")])
def test_a_file_that_cannot_be_deleted_is_a_warning(partitioned, logged, pattern, reason):
    folder = Path(partitioned.location())
    before, transaction = {*folder.glob(pattern)}, partitioned.transaction()
    transaction.append(pairs(3, v=VALUE))
    assert transaction.scan().count() == 3
    stuck = {*folder.glob(pattern)} - before
    for file in stuck:
        file.unlink()
        (file / "content").mkdir(parents=True)
    transaction.abort()
    (warning,) = logged(logging.WARNING)
    assert warning.startswith(f"could not delete {len(stuck)} unused files of table 'db.t'")
    assert reason in warning


def test_a_namespace_that_cannot_be_dropped_again_is_a_warning(catalog, monkeypatch, logged):
    def refuse(_):
        raise fb.CatalogError(VALUE)

    monkeypatch.setattr(catalog._backend, "_create_pointer", refuse)
    monkeypatch.setattr(catalog._backend, "drop_namespace", refuse)
    with pytest.raises(fb.CatalogError):
        catalog.write("new.t", pairs(1))
    assert logged(logging.WARNING, "floeberg") == [
        "could not drop namespace 'new', which a failed write had created (CatalogError)"
    ]


def test_waiting_for_a_locked_database_warns_at_intervals(warehouse, table, monkeypatch, logged):
    clock = [0]
    with closing(sqlite3.connect(warehouse / "catalog.db")) as other:
        other.execute("BEGIN EXCLUSIVE")

        def sleep(_):
            clock[0] += 6
            if clock[0] > 12:
                other.rollback()

        fake_time = SimpleNamespace(monotonic=lambda: clock[0], sleep=sleep)
        monkeypatch.setattr(waiting, "time", fake_time)
        table.refresh()
    assert logged(logging.WARNING, "floeberg") == [
        f"waiting for the lock on the catalog database {warehouse}/catalog.db: {waited} s so far, "
        "of at most 60 s"
        for waited in ("0.0", "12.0")
    ]


def in_transaction(table, **key):
    with table.transaction() as tx:
        tx.append(pairs(4), **key)


@pytest.mark.parametrize(
    "write",
    [
        lambda catalog, table, **key: table.append(pairs(4), **key),
        lambda catalog, table, **key: catalog.write("db.t", pairs(4), **key),
        lambda catalog, table, **key: in_transaction(table, **key),
    ],
)
def test_the_warning_of_a_skipped_write_points_at_the_caller(catalog, table, write):
    first = table.current_snapshot().snapshot_id
    table.append(pairs(4), idempotency_key="k")
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    with pytest.warns(fb.FloebergWarning, match="was skipped") as caught:
        write(catalog, table, idempotency_key="k")
    assert [warning.filename for warning in caught] == [__file__]
