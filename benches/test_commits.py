"""Small commits to a table that already has many: ten rows, after 299 such appends."""

import itertools

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog

import floeberg as fb
from benches.harness import Faster, Job

APPEND = Job("The 300th ten-row append", Faster("floeberg", than="PyIceberg", times=10))
EARLIER, ROUNDS = 299, 9


def ten_rows(number):
    ids = range(10 * number, 10 * number + 10)
    return pa.table({"id": ids, "name": [f"row {key}" for key in ids], "price": [1.5] * 10})


def time_appends(measure, contender, table):
    """Each library builds its own table, with its default settings. Each round adds a commit."""
    numbers = itertools.count()
    for _ in range(EARLIER):
        table.append(ten_rows(next(numbers)))

    def check(rows):
        total = int(table.current_snapshot().summary["total-records"])
        return total == rows["id"][-1].as_py() + 1

    def append(rows):
        table.append(rows)
        return rows

    def setup():
        return (ten_rows(next(numbers)),)

    measure(APPEND, contender, append, setup=setup, check=check, rounds=ROUNDS)
    ids = sorted(table.scan().to_arrow()["id"].to_pylist())
    assert ids == [*range(10 * next(numbers))]


def test_floeberg_appends(measure, tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path)
    catalog.create_namespace("db")
    time_appends(measure, "floeberg", catalog.create_table("db.t", ten_rows(0).schema))


def test_pyiceberg_appends(measure, tmp_path):
    catalog = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=str(tmp_path))
    catalog.create_namespace("db")
    time_appends(measure, "PyIceberg", catalog.create_table("db.t", ten_rows(0).schema))
