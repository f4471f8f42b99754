"""The values of `isin` become Arrow arrays without being changed, whatever holds them."""

import datetime as dt
import math
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import floeberg as fb
from floeberg import _native, col
from floeberg.filters import In
from tests.support.scans import selected

KEY = uuid.UUID(int=7)
NANO = "TIMESTAMP '1970-01-01T00:00:00.000000001'"
NANO_UTC = "TIMESTAMP '1970-01-01T00:00:00.000000001+00:00'"

ARRAYS = [
    (pa.array([1, None, 3], pa.int8())[1:], "NULL, 3"),
    (pa.chunked_array([[1], [], [2]]), "1, 2"),
    (pa.chunked_array([], pa.string()), ""),
    (pa.array([0.5], pa.float32()), "0.5"),
    (pa.array(["a", None, "a"]).dictionary_encode(), "'a', NULL, 'a'"),
    (pa.array(["a"], pa.large_string()), "'a'"),
    (pa.array([b"ab"], pa.binary(2)), "X'6162'"),
    (pa.array([KEY.bytes], pa.uuid()), f"UUID '{KEY}'"),
    (pa.array([Decimal("1.50")], pa.decimal256(50, 2)), "1.50"),
    (pa.array([86_400_000], pa.date64()), "DATE '1970-01-02'"),
    (pa.array([61], pa.time32("s")), "TIME '00:01:01'"),
    (pa.array([1], pa.timestamp("ns", "Asia/Seoul")), NANO_UTC),
    (np.arange(6, dtype=">i2")[::3], "0, 3"),
    (np.array([True]), "TRUE"),
    (np.ma.masked_array([1, 2], [False, True]), "1, NULL"),
    (np.array([1, "NaT"], "datetime64[ns]"), f"{NANO}, NULL"),
    (pd.Series([1, None], dtype="Int32"), "1, NULL"),
    (pd.Series(["a", None], dtype="string"), "'a', NULL"),
    (pd.Series(["a", "b"], dtype="category"), "'a', 'b'"),
    (pd.Index([4, 5]), "4, 5"),
    (pd.Series([pd.Timestamp(1, tz="EST"), pd.NaT]), f"{NANO_UTC}, NULL"),
    (pl.Series([1, None], dtype=pl.UInt16), "1, NULL"),
    (pl.Series(["a", None]), "'a', NULL"),
    (pl.Series(["a", "b"], dtype=pl.Categorical), "'a', 'b'"),
    (pl.Series([1]).cast(pl.Datetime("ns")), NANO),
]
OTHERS = [
    ({3}, "3"),
    (range(2), "0, 1"),
    ([None, pd.NA, pd.NaT], "NULL, NULL, NULL"),
    ([Decimal("1.5"), Decimal("0.25"), 10**30], f"1.50, 0.25, {10**30}.00"),
    ([KEY, None], f"UUID '{KEY}', NULL"),
    ([pd.Timestamp(1), dt.datetime(1970, 1, 1)], f"{NANO}, TIMESTAMP '1970-01-01T00:00:00'"),
    (np.array([2**64 - 1], "uint64"), f"{2**64 - 1}"),
    (np.array(["a\0b"]), "'a\0b'"),
    (np.array([1], "datetime64[h]"), "TIMESTAMP '1970-01-01T01:00:00'"),
    (pd.Series([KEY]), f"UUID '{KEY}'"),
    (pl.Series([KEY], dtype=pl.Object), f"UUID '{KEY}'"),
    (pl.Series([2**100], dtype=pl.Int128), f"{2**100}"),
]


@pytest.mark.parametrize(("values", "text"), ARRAYS)
def test_an_array_is_taken_whole(values, text, monkeypatch):
    monkeypatch.delattr(_native, "pack_literals")
    assert isinstance(where := col("v").isin(values), In)
    assert str(where) == f"v IN ({text})"


@pytest.mark.parametrize(("values", "text"), OTHERS)
def test_other_collections_are_packed_into_an_array(values, text):
    assert isinstance(where := col("v").isin(values), In)
    assert str(where) == f"v IN ({text})"


def test_mixed_types_are_not_rounded_to_a_common_one(make):
    made = make({"id": "long"})
    made.append({"id": [1, 2, 3, 4, 2**53, 2**53 + 1, None]})
    values = [2**53 + 1, 1.0, 2.5, "3", Decimal(4), 10**50, Decimal("1e-50")]
    assert selected(table := made.open(), ~col("id").isin(iter(values))) == [2, 2**53]
    assert selected(table, col("id").isin([*values, None])) == [1, 3, 4, 2**53 + 1]
    assert selected(table, ~col("id").isin([*values, None])) == []


@pytest.mark.parametrize("holder", [list, np.array, pa.array, pd.Series, pl.Series])
def test_nan_is_refused(holder):
    with pytest.raises(fb.FilterError, match="is_nan"):
        col("v").isin(holder([1.0, math.nan]))


@pytest.mark.parametrize(
    "values", ["ab", 1, [[1]], np.ones((2, 2)), pa.array([[1]]), [dt.timedelta(1)], [col("w")]]
)
def test_what_is_not_a_collection_of_values_is_refused(values):
    with pytest.raises(fb.FilterError):
        col("v").isin(values)


@pytest.mark.parametrize("holder", [np.asarray, pa.array, lambda a: pd.Series(a, copy=False)])
def test_a_later_change_to_the_values_has_no_effect(holder):
    values = np.array([1, 2])
    where = col("v").isin(holder(values))
    values[0] = 9
    assert str(where) == "v IN (1, 2)"


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("long", int),
        ("double", lambda n: -float(n)),
        ("decimal(9, 2)", Decimal),
        ("string", str),
    ],
)
def test_many_values_on_rows_and_on_statistics(make, kind, value):
    made = make({"id": "int", "v": kind})
    for start in range(0, 300, 20):
        numbers = [*range(start, start + 20)]
        made.append({"id": numbers, "v": [*map(value, numbers)]})
    wanted = [0, *range(101, 160, 3), 299]
    # For doubles, the table holds -0.0 and the filter 0.0.
    values = [value(n) + 0.0 if kind == "double" else value(n) for n in [*wanted, 999]]
    assert selected(table := made.open(), col("v").isin(values[::-1] * 2)) == wanted
    assert selected(table, ~col("v").isin(values)) == sorted({*range(300)} - {*wanted})
    assert len(table.scan(col("v").isin(values)).plan_files()) < 9


def test_building_a_filter_does_not_import_pandas():
    script = (
        "import sys, numpy, floeberg as fb; fb.col('v').isin([1, 'a']);"
        "fb.col('v').isin(numpy.ones(2, 'float32')); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("values", [pd.DataFrame({"a": [1]}), np.array(1), np.zeros((2, 2))])
def test_only_one_column_of_values_is_taken(values):
    with pytest.raises(fb.FilterError, match="takes a collection of values"):
        fb.col("id").isin(values)
