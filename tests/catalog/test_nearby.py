"""Which catalog `load_catalog()` opens when none is configured."""

import os
import sqlite3
from contextlib import closing

import pytest

import floeberg as fb


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    """Runs deep in a warehouse that has the table `db.t`, without any configuration."""
    for name in [name for name in os.environ if name.startswith(("FLOEBERG_", "PYICEBERG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    catalog = fb.load_catalog(warehouse=tmp_path / "lake")
    folder = catalog.write("db.t", {"id": [1]}).location().removeprefix("file://")
    monkeypatch.chdir(f"{folder}/metadata")


def test_the_warehouse_around_the_current_folder_is_found():
    assert fb.load_catalog().load_table("db.t").scan().count() == 1


def test_the_variable_comes_before_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOEBERG_WAREHOUSE", str(tmp_path / "other"))
    fb.load_catalog().write("db.u", {"id": [1]})
    assert fb.load_catalog(warehouse=tmp_path / "other").list_tables("db") == [("db", "u")]


def test_a_configured_default_catalog_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOEBERG_WAREHOUSE", str(tmp_path / "other"))
    monkeypatch.setenv("FLOEBERG_CATALOG__DEFAULT__URI", f"sqlite:///{tmp_path}/own.db")
    assert fb.load_catalog().properties["uri"].endswith("own.db")


@pytest.mark.parametrize(
    ("variables", "arguments"),
    [
        ({"FLOEBERG_DEFAULT_CATALOG": "prod"}, {}),
        ({"FLOEBERG_CATALOG__DEFAULT__TOKEN": "t"}, {}),
        ({}, {"name": "prod"}),
        ({}, {"token": "t"}),
    ],
)
def test_a_catalog_that_is_half_described_is_not_replaced(monkeypatch, variables, arguments):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(fb.InvalidArgumentError, match="has no uri or type"):
        fb.load_catalog(**arguments)


def test_other_files_named_catalog_db_are_passed_over():
    with closing(sqlite3.connect("catalog.db")) as database:
        database.execute("CREATE TABLE books (title)")
    with open("../catalog.db", "w") as file:
        file.write("This is not a database. " * 10)
    assert fb.load_catalog().list_tables("db") == [("db", "t")]


def test_a_catalog_in_a_folder_that_anyone_may_write_to_is_passed_over(tmp_path):
    os.chmod(tmp_path / "lake", 0o1777)
    with pytest.raises(fb.InvalidArgumentError, match="FLOEBERG_WAREHOUSE"):
        fb.load_catalog()
