"""Filters on which Iceberg libraries have returned wrong rows, under every kind of pruning."""

import datetime as dt
import math
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.datafiles import STATISTICS
from tests.support.scans import planned, selected
from tests.support.values import DAY

UTC = dt.timezone.utc
NAN = math.nan


@pytest.fixture(params=["one file", "no statistics", "a file a row", "partitioned", "pages"])
def holding(request, make):
    """A table with these values in column `v`, and each one's index in `id`."""

    def build(kind, values):
        layout = request.param
        table = make({"id": "int", "v": kind}, [("identity", "v")] * (layout == "partitioned"))
        if layout == "a file a row":
            table.commit(*(table.data_file({"id": [i], "v": [v]}) for i, v in enumerate(values)))
        else:
            options = {
                "no statistics": {"stats": (), "write_statistics": False},
                "pages": {"write_batch_size": 1, "data_page_size": 1, "write_page_index": True},
            }
            table.append({"id": [*range(len(values))], "v": values}, **options.get(layout, {}))
        return table.open()

    return build


def check(table, expected):
    assert {where: selected(table, where) for where in expected} == expected


@pytest.mark.parametrize("kind", ["int", "long"])
def test_integers_are_compared_exactly(holding, kind):
    expected = {
        "v = 1.5": [],
        "v > 1.5": [2, 3],
        "v >= 2.4": [3],
        "v <= 2.6": [0, 1, 2],
        "v < -0.5": [0],
        "v = 2.0": [2],
        "v = 2e0": [2],
        "v != 1.5": [0, 1, 2, 3],
        "NOT (v = 1.5)": [0, 1, 2, 3],
        "v IN (1.5, 3)": [3],
        "v NOT IN (1.5)": [0, 1, 2, 3],
        "v < 99999999999999999999999999999999999999999": [0, 1, 2, 3],
        "v > -1e400": [0, 1, 2, 3],
        "v = 4294967297": [],
        "v = 18446744073709551617": [],
    }
    check(holding(kind, [-1, 1, 2, 3, None]), expected)


def test_longs_are_not_compared_as_doubles(holding):
    table = holding("long", [2**53, 2**53 + 1, 2**63 - 1, -(2**63)])
    expected = {
        f"v = {2**53 + 1}": [1],
        f"v = {2**53 + 1}.0": [1],
        f"v > {2**53}.5": [1, 2],
        f"v >= {2**63 - 1}": [2],
        f"v > {2**63 - 1}": [],
        f"v = {-(2**63)}": [3],
        f"v < {-(2**63)}": [],
    }
    check(table, expected)


def test_a_comparison_with_null_is_unknown(holding):
    expected = {
        "v NOT IN (1, 5)": [1],
        "v != 1": [1],
        "NOT (v = 1)": [1],
        "NOT (v < 2)": [1],
        "v NOT BETWEEN 5 AND 6": [0, 1],
        "v = 1 OR v != 1": [0, 1],
        "v = NULL": [],
        "NOT (v = NULL)": [],
        "v IN (1, NULL)": [0],
        "v NOT IN (1, NULL)": [],
        "v IS NULL": [2],
        "NOT (v = 1 AND id = 0)": [1, 2],
    }
    check(holding("long", [1, 2, None]), expected)


@pytest.mark.parametrize("kind", ["float", "double"])
def test_nan_satisfies_only_the_negative_tests(holding, kind):
    expected = {
        "v IS NAN": [1],
        "v IS NOT NAN AND v IS NOT NULL": [0, 2],
        "v != 3": [1],
        "v NOT IN (3, 4)": [1],
        "v = 3": [0, 2],
        "v < 5": [0, 2],
        "v >= 5": [],
        "NOT (v < 5)": [1],
        "NOT (v > 0)": [1],
        "v NOT BETWEEN 0 AND 5": [1],
    }
    check(holding(kind, [3.0, NAN, 3.0, None]), expected)


@pytest.mark.parametrize("kind", ["float", "double"])
def test_a_float_literal_is_the_nearest_value_of_the_column_type(holding, kind):
    expected = {
        "v = 0.1": [0],
        "v IN (0.1, 7)": [0],
        "v <= 0.1": [0, 1, 2],
        "v > 0.1": [3],
        "v = 0": [1, 2],
        "v IN (-0.0, 7)": [1, 2],
        "v < 0": [],
        "v >= 0": [0, 1, 2, 3],
        "v != 0": [0, 3],
    }
    check(holding(kind, [0.1, -0.0, 0.0, math.inf]), expected)


@pytest.mark.parametrize("kind", ["decimal(5, 2)", "decimal(18, 2)", "decimal(38, 2)"])
def test_a_decimal_literal_may_have_any_scale(holding, kind):
    expected = {
        "v = 5.5": [0],
        "v = 5.500000": [0],
        "v = -5": [1],
        "v IN (-5, 5.501)": [1],
        "v > 5.499": [0],
        "v < -4.999": [1],
        "v < 1e40": [0, 1],
    }
    check(holding(kind, [Decimal("5.50"), Decimal("-5.00"), None]), expected)


@pytest.mark.parametrize("missing", STATISTICS)
def test_a_missing_statistic_proves_nothing(make, missing):
    table, stats = make({"id": "int", "x": "double"}), set(STATISTICS) - {missing}
    table.append({"id": [0, 1, 2], "x": [3.0, NAN, 3.0]}, stats=stats)
    table.append({"id": [3, 4], "x": [3.0, None]}, stats=stats)
    table.append({"id": [5], "x": [None]}, stats=stats)
    expected = {
        "x IS NAN": [1],
        "x != 3": [1],
        "x = 3": [0, 2, 3],
        "x IS NULL": [4, 5],
        "x IS NOT NULL": [0, 1, 2, 3],
    }
    check(table.open(), expected)


def test_nan_bounds_prove_nothing(make):
    table = make({"id": "int", "x": "double"})
    file = table.data_file({"id": [0, 1], "x": [1.0, NAN]})
    for name in "lower_bounds", "upper_bounds":
        file.fields[name][2] = np.float64(NAN).tobytes()
    table.commit(file)
    check(table.open(), {"x = 1": [0], "x < 2": [0], "x > 0": [0], "x > 2": []})


@pytest.mark.parametrize("transform", ["year", "month", "day", "hour"])
@pytest.mark.parametrize(
    "edge", [dt.datetime(1969, 1, 1), dt.datetime(1970, 1, 1), dt.datetime(2024, 1, 1)], ids=str
)
def test_the_first_microsecond_of_a_partition(make, transform, edge):
    instants = [edge + dt.timedelta(microseconds=offset) for offset in (-1, 0, 1)]
    made = make({"id": "int", "ts": "timestamp"}, [(transform, "ts")])
    before, after = made.append({"id": [0, 1, 2], "ts": instants}, stats=())
    table = made.open()
    for i, instant in enumerate(instants):
        rows = {
            "<": range(i),
            "<=": range(i + 1),
            "=": [i],
            ">=": range(i, 3),
            ">": range(i + 1, 3),
        }
        check(table, {f"ts {word} '{instant}'": list(ids) for word, ids in rows.items()})
    if edge.year > 1970:
        assert planned(table, f"ts < '{edge}'") == {before.path}
        assert planned(table, f"ts > '{instants[0]}'") == {after.path}


@pytest.mark.parametrize("recorded", [-1, 0], ids=["by the spec", "by early Iceberg Java"])
def test_the_last_hour_of_1969(make, recorded):
    table = make({"id": "int", "ts": "timestamp"}, [("hour", "ts")])
    table.commit(table.data_file({"id": [0], "ts": [-DAY // 48]}, (recorded,)))
    expected = {
        "ts = '1969-12-31 23:30:00'": [0],
        "ts < '1970-01-01'": [0],
        "ts >= '1970-01-01'": [],
        "ts >= '1969-12-31 23:00:00'": [0],
        "ts != '1969-12-31 23:30:00'": [],
    }
    check(table.open(), expected)


def test_like_under_truncation(make):
    made = make({"id": "int", "s": "string"}, [("truncate[2]", "s")])
    ab, a, _, _ = made.append(
        {"id": [0, 1, 2, 3, 4], "s": ["abc", "abx", "a", "b", None]}, stats=()
    )
    expected = {
        "s NOT LIKE 'abc%'": [1, 2, 3],
        "s NOT LIKE 'ab%'": [2, 3],
        "s NOT LIKE 'a%'": [3],
        "s LIKE 'abc%'": [0],
        "s LIKE 'a_x'": [1],
        "s LIKE '%'": [0, 1, 2, 3],
    }
    check(table := made.open(), expected)
    assert planned(table, "s LIKE 'abc%'") == {ab.path}
    assert planned(table, "s LIKE 'a%'") == {ab.path, a.path}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (["int"], [None, [], [None], [1]]),
        (("string", "int"), [None, [], [("a", None)], [("a", 1)]]),
        ({"a": "int"}, [None, {"a": None}, {"a": None}, {"a": 1}]),
    ],
    ids=["list", "map", "struct"],
)
def test_a_null_container_is_not_an_empty_one(make, kind, values):
    table = make({"id": "int", "v": kind})
    table.append({"id": [0, 1, 2, 3], "v": values}, row_group_size=1)
    check(table.open(), {"v IS NULL": [0], "v IS NOT NULL": [1, 2, 3]})


@pytest.mark.parametrize("count", [201, 5000])
@pytest.mark.parametrize(
    "partition_by", [[], [("truncate[10000]", "id")]], ids=["bounds", "partitions"]
)
def test_a_long_in_list_still_prunes(make, count, partition_by):
    made, stats = make({"id": "long"}, partition_by), () if partition_by else STATISTICS
    files = [made.data_file({"id": [n, n + 9999]}, stats=stats) for n in range(0, 50_000, 10_000)]
    made.commit(*files)
    values = ", ".join(str(20_000 + n) for n in range(count))
    assert planned(made.open(), f"id IN ({values})") == {files[2].path}
    assert planned(made.open(), f"id IN (-1, {values}, 50000)") == {files[2].path}


@pytest.mark.parametrize(
    "midnight",
    [
        "2013-01-30",
        "2013-01-30 00:00:00",
        "2013-01-30T00:00:00Z",
        "2013-01-30T00:00",
        "2013-01-30T09:00:00+09:00",
        "2013-01-29 18:30:00.000-05:30",
        dt.date(2013, 1, 30),
        dt.datetime(2013, 1, 30),
        dt.datetime(2013, 1, 30, 9, tzinfo=ZoneInfo("Asia/Seoul")),
        np.datetime64("2013-01-30"),
        np.datetime64("2013-01-30T00:00:00", "ns"),
        pd.Timestamp("2013-01-30"),
        pd.Timestamp("2013-01-29 19:00", tz="America/New_York"),
        pa.scalar(dt.datetime(2013, 1, 30, tzinfo=UTC)),
    ],
    ids=repr,
)
def test_an_instant_has_many_spellings(make, midnight):
    made, micros = make({"id": "int", "ts": "timestamptz"}, [("day", "ts")]), 15735 * DAY
    made.append({"id": [0, 1, 2], "ts": [micros - 1, micros, micros + 1]})
    table = made.open()
    assert selected(table, fb.col("ts") == midnight) == [1]
    assert selected(table, fb.col("ts") >= midnight) == [1, 2]
    if isinstance(midnight, str):
        check(table, {f"ts = '{midnight}'": [1], f"ts < TIMESTAMP '{midnight}'": [0]})


def test_times_finer_than_the_column_are_not_rounded(holding):
    expected = {
        "v = '1970-01-01 00:00:00.0000005'": [],
        "v > '1970-01-01 00:00:00.0000005'": [2],
        "v <= '1969-12-31 23:59:59.9999995'": [0],
    }
    check(holding("timestamp", [-1, 0, 1]), expected)
    expected = {
        "v = TIMESTAMP '1970-01-01 00:00:00'": [1],
        "v = TIMESTAMP '1970-01-01 12:00:00'": [],
        "v < TIMESTAMP '1970-01-01 12:00:00'": [0, 1],
    }
    check(holding("date", [-1, 0, 1]), expected)


def test_uuids_survive_the_signed_order_of_javas_bounds(make):
    low, high = uuid.UUID(int=1), uuid.UUID(int=2**128 - 1)
    table = make({"id": "int", "u": "uuid"})
    file = table.data_file({"id": [0, 1], "u": [low.bytes, high.bytes]})
    file.fields["lower_bounds"][2], file.fields["upper_bounds"][2] = high.bytes, low.bytes
    table.commit(file)
    check(table.open(), {f"u = '{low}'": [0], f"u IN ('{high}')": [1], f"u > '{low}'": [1]})
