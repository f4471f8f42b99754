"""Maintenance logs what it did, and never a partition value, a filter's literal or a path."""

import logging
import os
import re
import subprocess
import sys

import pytest

import floeberg as fb
from tests.support.maintenance import NOW, Meanwhile, data_files, stray

SECRET = "confidential"


@pytest.fixture
def table(catalog):
    for key in range(3):
        rows = {"id": [key, key + 10], "owner": [SECRET] * 2}
        table = catalog.write("db.t", rows, partition_by="owner")
    return table


@pytest.fixture
def logged(caplog, table):
    """Gives the messages of one level since the last call, with their times masked."""
    caplog.set_level(logging.DEBUG, "floeberg.maintenance")

    def messages(level):
        records = [r for r in caplog.records if r.name.startswith("floeberg.maintenance")]
        assert not any(SECRET in record.getMessage() for record in records)
        caplog.clear()
        found = [record.getMessage() for record in records if record.levelno == level]
        return [re.sub(r"\d+\.\d{3} s", "T", message) for message in found]

    return messages


def test_each_step_logs_its_counts_bytes_and_time(catalog, table, logged):
    done = table.maintenance.rewrite_manifests()
    assert logged(logging.INFO) == [
        f"rewrote 3 manifests ({done.rewritten_bytes} bytes) of table 'db.t' into 1 "
        f"({done.added_bytes} bytes) in T"
    ]
    done = table.maintenance.compact(f"owner = '{SECRET}'")
    assert logged(logging.INFO) == [
        f"compacted table 'db.t' in T: rewrote 3 files ({done.rewritten_bytes} bytes) into 1 "
        f"files ({done.added_bytes} bytes), removed 0 delete files"
    ]
    done = table.maintenance.expire_snapshots(retain_last=1)
    assert logged(logging.INFO) == [
        f"expired 4 snapshots and 0 refs of table 'db.t' in T: deleted {done.deleted_files} files "
        f"({done.deleted_bytes} bytes)"
    ]
    stray(f"{table.location()}/data/owner={SECRET}/stray.parquet", content=b"12345")
    table.maintenance.remove_orphans()
    assert logged(logging.INFO) == [
        "removed the orphans of table 'db.t' in T: deleted 1 files (5 bytes)"
    ]
    os.remove(data_files(table)[0].file_path)
    done = table.maintenance.verify()
    assert logged(logging.INFO) == [
        f"verified table 'db.t' in T: checked {done.checked_files} files "
        f"({done.checked_bytes} bytes), found 1 problems"
    ]
    done = catalog.purge_table("db.t")
    assert logged(logging.INFO) == [
        f"purged table 'db.t' in T: deleted {done.deleted_files} files ({done.deleted_bytes} bytes)"
    ]


def test_a_dry_run_says_so(table, logged):
    table.maintenance.run(dry_run=True)
    messages = logged(logging.INFO)
    assert len(messages) == 3
    assert all("table 'db.t' (dry run)" in message for message in messages)


def test_a_failed_delete_is_a_warning_without_the_path(table, logged):
    path = data_files(table)[0].file_path
    table.delete()
    os.remove(path)
    stray(f"{path}/inside")
    with pytest.warns(fb.FloebergWarning, match=SECRET):
        table.maintenance.expire_snapshots(NOW)
    assert logged(logging.WARNING) == [
        "could not delete 1 files of table 'db.t'; the report's failures say why"
    ]


def test_each_round_that_writers_disturb_is_a_warning(catalog, table, logged):
    rival = catalog.load_table("db.t")
    writers = Meanwhile(*(lambda key=key: rival.delete(f"id = {key}") for key in range(3)))
    table.maintenance.compact(executor=writers)
    start = "compaction of table 'db.t': other writers changed groups with 3 files in round"
    assert logged(logging.WARNING) == [
        f"{start} 1 of 3; trying them again",
        f"{start} 2 of 3; trying them again",
        f"{start} 3 of 3; leaving them as they are",
    ]


def test_without_configuration_only_warnings_are_printed(tmp_path):
    """A `NullHandler` would silence Python's last-resort handler, and with it every retry."""
    program = (
        "import logging, floeberg as fb\n"
        "fb.load_catalog(warehouse='lake').write('db.t', {'id': [1]}).maintenance.run()\n"
        "assert not logging.getLogger().handlers\n"
        "logging.getLogger('floeberg.maintenance').warning('seen')\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "seen\n")
