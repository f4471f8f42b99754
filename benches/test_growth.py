"""How the cost of an operation grows when a table has ten times the columns or the partitions."""

import functools
import itertools

import pyarrow as pa
import pytest

import floeberg as fb
from benches.harness import AtMost, Job

GROWTH = 13


@functools.cache
def job(title, small, large):
    return Job(title, AtMost(f"floeberg, {large}", than=f"floeberg, {small}", times=GROWTH))


def wide_rows(width, first=0, prefix="c"):
    values = pa.array(range(first, first + 3))
    return pa.table({"id": [0, 1, 2]} | {f"{prefix}{n}": values for n in range(width)})


def scan(table, width):
    return lambda: table.scan().to_arrow().num_rows


def update_all(table, width):
    values = {f"c{n}": 7 for n in range(width)}
    return lambda: table.update(values)


def append_as_many_new_columns(table, width):
    rows = wide_rows(width, prefix="new")
    return lambda: table.append(rows, evolve=True) and len(table.schema().fields) // width + 1


def changes(table, width):
    before = table.current_snapshot().snapshot_id
    table.update({"c0": 7})
    return lambda: table.changes(before).to_arrow().num_rows // 2


def verify(table, width):
    return lambda: table.maintenance.verify(deep=True).ok and 3


def upsert(table, width):
    rows = wide_rows(width, first=10)
    return lambda: table.upsert(rows, "id").rows_updated


@pytest.mark.parametrize("width", [1_000, 10_000])
@pytest.mark.parametrize(
    "work", [scan, update_all, append_as_many_new_columns, changes, verify, upsert]
)
def test_wide_tables(measure, tmp_path, work, width):
    """Each `work` prepares a call that returns 3, the number of rows, if its result is right."""
    catalog, numbers = fb.load_catalog(warehouse=tmp_path), itertools.count()

    def setup():
        name = f"db.t{next(numbers)}"
        catalog.write(name, wide_rows(width))
        return (work(catalog.load_table(name), width),)

    title = f"A wide table of three rows: {work.__name__.replace('_', ' ')}"
    measure(
        job(title, "1,000 columns", "10,000 columns"),
        f"floeberg, {width:,} columns",
        lambda call: call(),
        setup=setup,
        expect=3,
        rounds=3,
    )


@pytest.mark.parametrize("count", [500, 5_000])
def test_overwriting_partitions_over_an_older_spec(measure, tmp_path, count):
    catalog, numbers = fb.load_catalog(warehouse=tmp_path), itertools.count()
    old = pa.table({"part": range(2 * count), "version": [1] * 2 * count})
    new = pa.table({"part": range(0, 2 * count, 2), "version": [2] * count})

    def setup():
        table = catalog.write(f"db.t{next(numbers)}", old, partition_by="truncate(20, part)")
        table.update_spec().add_identity("part").commit()
        return (table,)

    def overwrite(table):
        table.dynamic_partition_overwrite(new)
        return table

    measure(
        job("Overwrite partitions in files of an older spec", "500 partitions", "5,000 partitions"),
        f"floeberg, {count:,} partitions",
        overwrite,
        setup=setup,
        check=lambda table: [table.scan(f"version = {n}").count() for n in (1, 2)] == [count] * 2,
        rounds=3,
    )
