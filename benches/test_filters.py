"""Scans under very long filters, such as programs generate. Building the filter is timed too."""

import functools
import operator
import random

import polars as pl
import pytest
from pyiceberg import expressions
from pyiceberg.table import StaticTable

import floeberg as fb
from benches.harness import Faster, Job
from tests.support.handmade import Handmade

ROWS, FILES = 200_000, 4
_ORDER = random.Random(1)
IDS = _ORDER.sample(range(2 * ROWS), ROWS)
OR_VALUES = _ORDER.sample(range(2 * ROWS), 2000)
IN_VALUES = _ORDER.sample(range(2 * ROWS), 100_000)

_TARGETS = [Faster(f"floeberg, {form}", than="PyIceberg", times=20) for form in ("text", "objects")]
_IN_TARGETS = [*_TARGETS, Faster("floeberg, objects", than="Polars", times=1.2)]
JOBS = {
    "or": (Job("Scan 200,000 rows under 2,000 OR terms", *_TARGETS), OR_VALUES),
    "in": (Job("Scan 200,000 rows under an IN of 100,000 values", *_IN_TARGETS), IN_VALUES),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """The ids are shuffled, so no statistic spares any contender a row."""
    table = Handmade(tmp_path_factory.mktemp("filters"), {"id": "long", "name": "string"})
    for part in range(FILES):
        ids = IDS[part::FILES]
        table.append({"id": ids, "name": [f"row {number}" for number in ids]})
    return table.save()


def with_floeberg(row_filter):
    return lambda path, values: fb.open_table(path).scan(row_filter(values)).to_arrow()


def with_pyiceberg(row_filter):
    return lambda path, values: StaticTable.from_metadata(path).scan(row_filter(values)).to_arrow()


def with_polars(predicate):
    return lambda path, values: pl.scan_iceberg(path).filter(predicate(values)).collect()


CONTENDERS = {
    ("or", "floeberg, text"): with_floeberg(lambda ids: " OR ".join(f"id = {i}" for i in ids)),
    ("or", "floeberg, objects"): with_floeberg(
        lambda ids: functools.reduce(operator.or_, (fb.col("id") == i for i in ids))
    ),
    ("or", "PyIceberg"): with_pyiceberg(
        lambda ids: expressions.Or(*(expressions.EqualTo("id", i) for i in ids))
    ),
    ("or", "Polars"): with_polars(lambda ids: pl.any_horizontal(pl.col("id") == i for i in ids)),
    ("in", "floeberg, text"): with_floeberg(lambda ids: f"id IN ({', '.join(map(str, ids))})"),
    ("in", "floeberg, objects"): with_floeberg(lambda ids: fb.col("id").isin(ids)),
    ("in", "PyIceberg"): with_pyiceberg(lambda ids: expressions.In("id", ids)),
    ("in", "Polars"): with_polars(lambda ids: pl.col("id").is_in(ids)),
}


@pytest.mark.parametrize(("kind", "contender"), CONTENDERS)
def test_long_filter(measure, path, kind, contender):
    (job, values), scan = JOBS[kind], CONTENDERS[kind, contender]
    wanted = [(number, f"row {number}") for number in sorted(set(values) & set(IDS))]
    measure(
        job,
        contender,
        lambda: scan(path, values),
        check=lambda rows: sorted(pl.DataFrame(rows).rows()) == wanted,
        setup=fb.clear_cache,
        rounds=2 if contender == "PyIceberg" else 9,
    )
