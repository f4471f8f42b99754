"""A process imports only what its work needs, because imports take longer than planning."""

import subprocess
import sys

import pytest

import floeberg as fb

HEAVY = {"boto3", "httpx", "numpy", "pandas", "pyarrow", "rich", "sqlalchemy", "typer", "yaml"}
WRITING = {
    f"floeberg.{name}" for name in ("commit", "convert", "load", "maintenance", "operations")
}
OPENINGS = {
    "folder": "fb.open_table(folder + '/db/t')",
    "folder URL": "fb.open_table('file://' + folder + '/db/t')",
    "metadata file": "fb.open_table(metadata)",
    "embedded catalog": "fb.load_catalog(warehouse=folder).load_table('db.t')",
    "SQLite URL": "fb.load_catalog(uri=f'sqlite:///{folder}/catalog.db').load_table('db.t')",
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    table = fb.load_catalog(warehouse=folder).write("db.t", {"id": [1, 5]}, partition_by="id")
    return str(folder), table.metadata_location


def modules_after(program, paths):
    start = "import sys, floeberg as fb\nfolder, metadata = sys.argv[1:]\n"
    command = [sys.executable, "-c", f"{start}{program}\nprint(*sys.modules)", *paths]
    return {*subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()}


@pytest.mark.parametrize("opening", OPENINGS)
def test_planning_imports_no_large_library_and_nothing_that_writes(paths, opening):
    program = f"""
table = {OPENINGS[opening]}
for row_filter in ("id = 5", fb.col("id") == 5, fb.col("id").isin([5, 6]), fb.col("id").isin((5,))):
    assert len(table.scan(row_filter).plan_files()) == 1
assert "1" in str(table.scan("id = 5").explain())
"""
    assert not modules_after(program, paths) & (HEAVY | WRITING)


def test_writing_to_the_embedded_catalog_does_not_import_sqlalchemy(tmp_path):
    program = "fb.load_catalog(warehouse=folder).write('db.t', {'id': [1]}).append({'id': [2]})"
    assert "sqlalchemy" not in modules_after(program, [str(tmp_path), ""])
