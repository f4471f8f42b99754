"""`load --new-only`, and the filter of `load --overwrite` on a new table."""

import json
import signal
import subprocess
import sys

import pytest

from floeberg.cli import main
from tests.support.racing import ids


@pytest.fixture
def landing(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def load(landing, warehouse, monkeypatch, capsys):
    """Runs the command in this process, and returns its exit status and all that it printed."""

    def load(*flags, files=landing):
        arguments = ["load", "db.t", str(files), "--warehouse", str(warehouse), *flags]
        monkeypatch.setattr(sys, "argv", ["floeberg", *arguments])
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
        return status or 0, "".join(capsys.readouterr()).strip()

    return load


def test_a_landing_folder(load, landing, catalog):
    assert load("--new-only") == (0, "No new files for db.t.")
    assert not catalog.table_exists("db.t")
    (landing / "a.csv").write_text("id\n1\n2\n")
    assert load("--new-only") == (0, "Loaded 2 rows from 1 new file into the new table db.t.")
    assert load("--new-only") == (0, "No new files for db.t.")
    (landing / "b.csv").write_text("id,n\n3,1\n")
    facts = json.loads(load("--new-only", "--evolve", "--format", "json")[1])
    assert [facts[key] for key in ("input_files", "skipped_files", "added_columns")] == [
        1,
        1,
        ["n"],
    ]

    (landing / "a.csv").write_text("id\n1\n2\n4\n")
    status, message = load("--new-only")
    assert status == 1
    assert "a.csv has changed" in message
    assert "--if-changed skip" in message
    again = load("--new-only", "--if-changed", "load", "--upsert", "--key", "id")
    assert again == (0, "Loaded 1 row from 1 new file into db.t.")
    assert ids(catalog.load_table("db.t")) == [1, 2, 3, 4]


@pytest.mark.parametrize("mode", ["--changes", "--upsert"])
def test_new_files_by_key(load, landing, catalog, mode):
    for name in "ab":
        (landing / f"{name}.csv").write_text(f"id,name\n1,{name}\n")
        assert load("--new-only", mode, "--key", "id")[0] == 0
    assert load("--new-only", mode, "--key", "id") == (0, "No new files for db.t.")
    assert catalog.load_table("db.t").scan().to_arrow().to_pylist() == [{"id": 1, "name": "b"}]


def test_flags_that_do_not_go_together(load):
    assert "either --new-only or --overwrite" in load("--new-only", "--overwrite")[1]
    assert "needs --new-only" in load("--if-changed", "skip")[1]
    assert "error, skip or load" in load("--new-only", "--if-changed", "no")[1]
    assert "not a pipe" in load("--new-only", files="-")[1]


_KILLED = """
import os, signal, sys
import floeberg as fb
catalog = fb.load_catalog(warehouse=sys.argv[1])
send = catalog._backend.commit
def commit(request):
    if sys.argv[3] == "after":
        send(request)
    os.kill(os.getpid(), signal.SIGKILL)
catalog._backend.commit = commit
catalog.write("db.t", sys.argv[2], new_only=True)
"""


@pytest.mark.servers
def test_a_run_that_is_killed_loads_its_files_or_leaves_them(load, landing, catalog, warehouse):
    for number, moment in enumerate(["before", "before", "after"]):
        (landing / f"{number}.csv").write_text(f"id\n{number}\n")
        killed = subprocess.run([sys.executable, "-c", _KILLED, warehouse, landing, moment])
        assert killed.returncode == -signal.SIGKILL
        status, message = load("--new-only")
        assert (status, message.startswith("No new files")) == (0, moment == "after")
    assert ids(catalog.load_table("db.t")) == [0, 1, 2]


def test_a_new_table_must_match_the_filter_of_an_overwrite(load, landing, catalog):
    (landing / "a.csv").write_text("id\n1\n2\n")
    for wrong in ("id = 1", "idd = 1"):
        assert load("--overwrite", "--where", wrong)[0] == 1
        assert catalog.list_namespaces() == []
    assert load("--overwrite", "--where", "id < 3")[0] == 0
    table = catalog.write("db.t", {"id": [5]}, mode="overwrite", overwrite_filter="id > 1")
    assert ids(table) == [1, 5]
