"""Creating, naming and emptying tables, commands on many tables, ages and completion.

Most commands run in this process, which is much quicker than starting one for each.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.cli import app
from floeberg.scan import time_travel


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command line on the warehouse `lake`, and returns its output and then its errors."""
    for name in [name for name in os.environ if name.startswith(("FLOEBERG_", "PYICEBERG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FLOEBERG_WAREHOUSE", "lake")
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["floeberg", *shlex.split(line)])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.
        status, text = app._run(), "".join(capfd.readouterr())
        assert status == code, text
        return text

    return run


def rows(catalog, name="db.t"):
    return sorted(
        tuple(row.values()) for row in catalog.load_table(name).scan().to_arrow().to_pylist()
    )


def test_create_makes_the_namespace_only_if_the_table_is_made(run, catalog):
    assert "lonk" in run("create a.b.t id=lonk", 1)
    assert "given twice" in run("create a.b.t id=long id=int", 2)
    assert catalog.list_namespaces() == []
    run("create a.b.t id=long ts=timestamp 'n=decimal(9, 2)' --key id --partition-by 'day(ts)'")
    table = catalog.load_table("a.b.t")
    assert table.schema().identifier_field_names() == {"id"}
    assert "columns=['id', 'ts', 'n'], partition_by=['day(ts)']" in repr(table)
    assert "already" in run("create a.b.t id=long", 1)


def test_rename_and_register(run, catalog):
    folder = catalog.write("db.sales", {"id": [1]}).location()
    assert "did you mean 'db.sales'" in run("rename db.sale old.sales", 1)
    run("register new.t nowhere", 1)
    assert catalog.list_namespaces() == [("db",)]
    assert run("rename db.sales old.sales") == "Renamed db.sales to old.sales.\n"
    run("drop old.sales --yes")
    run(f"register new.t {shlex.quote(folder)}")
    assert rows(catalog, "new.t") == [(1,)]


def test_a_shell_undoes_a_drop_with_the_printed_command(run, tmp_path):
    name, folder = "-db.it's $(here) [red]", "my 'lake' $HOME"
    catalog = fb.load_catalog(warehouse=tmp_path / folder)
    catalog.write(name, {"id": [1]})
    command = run(shlex.join(["drop", "-y", "-w", folder, "--", name])).splitlines()[-1]
    assert not catalog.table_exists(name)
    program = f'floeberg() {{ {shlex.quote(sys.executable)} -m floeberg "$@"; }}\n'
    subprocess.run(["sh", "-c", program + command], cwd=tmp_path / folder / "..", check=True)
    assert rows(catalog, name) == [(1,)]


def test_delete_needs_a_filter_or_a_confirmation(run, catalog):
    catalog.write("db.t", {"id": [1, 2, 3]})
    assert "pass --yes" in run("delete db.t", 1)
    run("delete db.t --where ''", 1)
    assert run("delete db.t --dry-run") == "Would delete 3 rows from db.t.\n"
    assert run("delete db.t --where 'id > 1' --where 'id < 3'") == "Deleted 1 row from db.t.\n"
    assert rows(catalog) == [(1,), (3,)]
    assert json.loads(run("delete db.t --yes -f json"))["rows"] == 2


def test_upsert_is_the_same_command_on_the_first_run_and_later(run, catalog):
    Path("a.csv").write_text("id,n\n1,5\n2,5\n")
    Path("b.csv").write_text("id,n\n2,6\n3,7\n")
    assert "--key" in run("load db.t a.csv --upsert", 1)
    run("load db.t a.csv --upsert --key id --sort-by id")
    assert run("load db.t b.csv --upsert --key id --sort-by id").startswith("Loaded 2 rows in")
    assert rows(catalog) == [(1, 5), (2, 6), (3, 7)]
    assert "replacing 1 row" in run("load db.t a.csv --upsert")
    assert "floeberg alter" in run("load db.t a.csv --upsert --partition-by n", 1)
    assert "either" in run("load db.t a.csv --upsert --overwrite", 2)


def test_overwrite_where_replaces_only_the_rows_that_match(run, catalog):
    catalog.write("db.t", {"id": [1, 2, 3], "n": [5, 6, 6]})
    Path("a.csv").write_text("id,n\n4,6\n")
    assert "needs --overwrite" in run("load db.t a.csv --where 'n = 6'", 2)
    run("load db.t a.csv --overwrite --where 'n = 5'", 1)
    facts = json.loads(run("load db.t a.csv --overwrite --where 'n = 6' -f json"))
    assert (facts["rows"], facts["replaced_rows"]) == (1, 2)
    assert rows(catalog) == [(1, 5), (4, 6)]


@pytest.fixture
def several(catalog):
    """Four tables of two snapshots each, of which the first has lost its metadata file."""
    tables = {}
    for name in ("db.broken", "db.inner.t", "db.t", "other.t") * 2:
        tables[name] = catalog.write(name, {"id": [1]})
    os.remove(tables.pop("db.broken").metadata_location.removeprefix("file://"))
    return tables


def test_maintain_asks_once_and_goes_on_after_a_failure(run, several):
    def snapshots():
        return [len(table.refresh().snapshots()) for table in several.values()]

    question = run("maintain db expire --retain-last 1", 1).splitlines()[-1]
    assert "of db.inner.t; expire 1 snapshot and delete 1 file of db.t, for good" in question
    assert snapshots() == [2, 2, 2]
    text = run("maintain db expire --retain-last 1 --yes", 1)
    assert "2 of 3 tables succeeded" in text
    assert text.endswith("error: failed for db.broken\n")
    assert snapshots() == [1, 1, 2]
    run("maintain --all compact", 1)
    assert [len(table.refresh().scan().plan_files()) for table in several.values()] == [1, 1, 1]
    for line in ("maintain", "maintain db --all", "verify"):
        assert "either" in run(line, 2)


def test_verify_reports_on_every_table(run, several):
    assert "has no namespace 'zzz'" in run("verify zzz", 1)
    assert "1 of 1 table succeeded" in run("verify other")
    os.remove(several["db.t"].scan().plan_files()[0].file.file_path.removeprefix("file://"))
    assert "error: db.t: it has 1 problem" in run("verify --all -o report.json", 1)
    tables = json.loads(Path("report.json").read_text())["tables"]
    assert [table["ok"] for table in tables] == [False, True, False, True]
    assert tables[2]["report"]["problems"][0]["kind"] == "missing"
    assert "db.inner.t,true," in run("verify db -f csv", 1).replace('"', "")


def test_an_age_is_a_point_in_time(run, catalog, monkeypatch):
    first = catalog.write("db.t", {"id": [1]}).current_snapshot()
    monkeypatch.setattr(time_travel, "now_ms", lambda: first.timestamp_ms + 5_400_000)
    assert run("scan db.t --count --as-of 90m") == "1\n"
    assert "no snapshot as of" in run("scan db.t --count --as-of 2h", 1)
    assert "nor an age" in run("files db.t --as-of 1hour", 2)
    assert str(first.snapshot_id) in run("tag db.t then --at 1.5h")
    assert "nothing as old as 2d" in run("rollback db.t 2d", 1)


def test_scan_analyze(run, catalog):
    catalog.write("db.t", {"id": [1, 2, 3]})
    assert json.loads(run("scan db.t --analyze --where 'id > 1' -f json"))["stages"][3]["rows"] == 2
    assert "manifests or index" in run("scan db.t --explain --analyze")


def test_doctor_says_where_the_warehouse_came_from(run, catalog, monkeypatch):
    catalog.write("db.t", {"id": [1]})
    assert "warehouse = lake  (from FLOEBERG_WAREHOUSE)" in run("doctor")
    monkeypatch.setenv("FLOEBERG_WAREHOUSE", "typo")
    assert "typo, which FLOEBERG_WAREHOUSE names, is not a warehouse" in run("ls", 1)
    assert not os.path.exists("typo")
    monkeypatch.delenv("FLOEBERG_WAREHOUSE")
    monkeypatch.chdir("lake/db")
    assert "lake  (from the current folder" in run("doctor")


@pytest.mark.parametrize(
    "shell", ["bash", *(pytest.param(name, marks=pytest.mark.servers) for name in ("zsh", "fish"))]
)
def test_completion_of_commands_options_and_tables(run, catalog, monkeypatch, capfd, shell):
    for name in ("db.sales", "db.s$(ls)", "db.t"):
        catalog.write(name, {"id": [1]})

    def offered(line):
        monkeypatch.setenv("_FLOEBERG_COMPLETE", f"complete_{shell}")
        monkeypatch.setenv("_TYPER_COMPLETE_FISH_ACTION", "get-args")
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        for name in ("COMP_WORDS", "_TYPER_COMPLETE_ARGS"):
            monkeypatch.setenv(name, line)
        with pytest.raises(SystemExit):
            run("")
        return "".join(capfd.readouterr())

    assert "register" in offered("floeberg reg")
    assert "--analyze" in offered("floeberg scan db.t --an")
    tables = offered("floeberg scan db.s")
    assert tables.count("db.") == tables.count("db.sales") == 1
    assert "db." not in offered("floeberg -w missing scan db.s")
    assert not os.path.exists("missing")
