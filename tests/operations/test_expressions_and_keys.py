"""`update` with expressions of `col`, and `delete` with a frame of keys."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import floeberg as fb
from floeberg import col
from tests.support.tables import assert_tidy, every_kind, ids_of, pairs, settings_of

COLUMNS = {
    "i": ("int", 7),
    "big": ("long", 2**62 + 2),
    "x": ("double", 2.5),
    "small": ("float", 1.5),
    "price": ("decimal(38, 2)", Decimal("10.55")),
    "name": ("string", "ab"),
    "day": ("date", dt.date(2024, 2, 28)),
    "ts": ("timestamp", dt.datetime(2024, 2, 28, 23)),
    "flag": ("boolean", None),
    "at": ("struct<y: int>", {"y": 3}),
}


@pytest.fixture
def wide(create):
    """One row of values, and one of nulls."""
    table = create({name: kind for name, (kind, _) in COLUMNS.items()})
    table.append([{name: value for name, (_, value) in COLUMNS.items()}, {}])
    return table


@pytest.mark.parametrize(
    ("column", "expression", "expected"),
    [
        ("i", col("AT.y"), 3),
        ("i", 1 - (col("i") + col("at", "y")) * 2, -19),
        ("i", -col("i"), -7),
        ("i", round(col("x")), 3),
        ("i", round(col("i") / 2), 4),
        ("x", col("i") / 2, 3.5),
        ("x", col("i") / 3, 7 / 3),
        ("x", 10 / col("x"), 4.0),
        ("small", col("small") * 1.1, pa.scalar(1.65, pa.float32()).as_py()),
        ("big", col("big") / 2, 2**61 + 1),
        ("price", col("price") * col("i"), Decimal("73.85")),
        ("price", round(col("price") * 1.1, 2), Decimal("11.61")),
        ("price", round(col("price") / 3, 2), Decimal("3.52")),
        ("price", col("price") - Decimal("0.05"), Decimal("10.50")),
        ("name", "<" + col("name") + col("name"), "<abab"),
        ("day", col("day") + dt.timedelta(days=2), dt.date(2024, 3, 1)),
        ("ts", col("ts") + dt.timedelta(hours=1), dt.datetime(2024, 2, 29)),
        ("flag", (col("day") < "2024-03-01") & (col("i") == 7), True),
        ("flag", col("name").isin(["x"]), False),
    ],
    ids=str,
)
def test_an_expression_gives_a_value_and_null_for_null(wide, column, expression, expected):
    assert wide.update({column: expression}) == 2
    assert wide.scan().to_arrow()[column].to_pylist() == [expected, None]


@pytest.mark.parametrize(
    ("column", "expression", "reason"),
    [
        ("i", col("nope") + 1, "no column 'nope'"),
        ("i", col("name") * 2, r"cannot compute \(name \* 2\)"),
        ("i", col("i") + object(), "cannot compute"),
        ("i", col("i") / 2, "cannot store"),
        ("x", col("i") / 0, "ivide by zero"),
        ("big", col("big") * 2, "overflow"),
        ("price", col("price") * 1.1, "cannot store"),
    ],
)
def test_a_bad_expression_changes_nothing(wide, column, expression, reason):
    with pytest.raises(fb.SchemaError, match=reason):
        wide.update({column: expression})
    assert len(wide.refresh().snapshots()) == 1
    assert_tidy(wide)


def test_arithmetic_is_not_a_filter(wide):
    with pytest.raises(fb.FilterError, match=r"cannot test \(i \+ 1\)"):
        wide.delete(col("i") + 1 == 8)
    with pytest.raises(fb.FilterError):
        wide.delete(col("i") + 1)


@every_kind
def test_delete_takes_whole_keys_that_may_repeat(create, version, mode):
    columns = {"id": "long", "a": "int", "b": "string"}
    table = create(columns, partition_by="a", properties=settings_of(version, mode))
    table.append({"id": range(6), "a": [1, 1, 1, 2, 2, None], "b": [*"xxyxy", None]})
    assert table.delete({"B": ["x", "y", "x", None, "z"], "a": [1, 2, 1, None, 9]}) == 4
    assert ids_of(table) == [2, 3]
    assert_tidy(table)


@pytest.mark.parametrize(
    "keys",
    [
        [{"id": 1}, {"id": 3}],
        pd.DataFrame({"id": [0, 1, 3]}).iloc[1:],
        pl.DataFrame({"id": [1, 3]}),
        pl.LazyFrame({"id": [1, 3]}),
        pairs(1, 3).to_reader(),
    ],
    ids=lambda keys: type(keys).__name__,
)
def test_any_frame_can_hold_the_keys(table, keys):
    assert table.delete(keys) == 2
    assert ids_of(table) == [2]


@pytest.mark.parametrize("keys", [[], {"id": []}, pairs()])
def test_no_keys_delete_no_row(table, keys):
    assert table.delete(keys) == 0
    assert ids_of(table) == [1, 2, 3]


@pytest.mark.parametrize(
    ("keys", "error", "reason"),
    [
        (pa.table({}), fb.InvalidArgumentError, "no columns"),
        ({"key": [1]}, fb.SchemaError, "no column 'key'"),
        ([{"id": 1, "v": "old"}, {"id": 2}], fb.InvalidArgumentError, "lack 'v'"),
        ([1, 2], fb.FilterError, "list"),
        (pd.Series([True]), fb.FilterError, "Series"),
    ],
)
def test_bad_keys_delete_nothing(table, keys, error, reason):
    with pytest.raises(error, match=reason):
        table.delete(keys)
    assert ids_of(table.refresh()) == [1, 2, 3]


def test_a_delete_by_keys_also_deletes_what_another_writer_has_just_added(table, rival):
    rival.append(pairs(4, 5))
    assert table.delete(pairs(1, 4).to_reader()) == 2
    assert ids_of(table) == [2, 3, 5]
