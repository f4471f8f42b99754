"""Unusual names and values, which once gave wrong rows or an error that hid the cause."""

import datetime as dt
import json
import math

import pandas as pd
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.tables import MODES, head, ids_of, pairs, settings_of


def rows_of(table):
    return table.scan().to_arrow().sort_by("id").to_pylist()


def test_a_column_named_star(catalog):
    row = {"id": 1, "*": 2, "price": 3}
    table = catalog.write("db.t", [row])
    assert rows_of(table) == catalog.sql("FROM db.t").to_pylist() == [row]
    assert table.to_polars().collect().to_dicts() == [row]
    assert row.items() <= table.changes().to_arrow().to_pylist()[0].items()
    table.update({"price": 4})
    assert rows_of(table) == [row | {"price": 4}]


@pytest.mark.parametrize("where", ["id < 0", "id = -2147483648", "id <= -2147483648"])
def test_the_least_int_under_truncate_after_a_promotion(catalog, where):
    rows = pa.table({"id": pa.array([-(2**31), 5], pa.int32())})
    table = catalog.write("db.t", rows, partition_by="truncate(10, id)")
    assert ids_of(table, where) == [-(2**31)]
    table.update_schema().update_column("id", "long").commit()
    assert ids_of(table, where) == [-(2**31)]
    assert ids_of(table, "id > 0") == [5]


@pytest.mark.parametrize(("zero", "kept"), [(0.0, 2), (-0.0, 1)])
def test_the_two_zeros_are_two_partitions(catalog, zero, kept):
    table = catalog.write("db.t", {"id": [1, 2], "p": [0.0, -0.0]}, partition_by="p")
    assert len(table.scan().plan_files()) == 2
    table.dynamic_partition_overwrite({"id": [3], "p": [zero]})
    signs = {row["id"]: math.copysign(1, row["p"]) for row in rows_of(table)}
    assert signs == {kept: -math.copysign(1, zero), 3: math.copysign(1, zero)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", ["dicts", "generator", "json"])
def test_an_upsert_keeps_what_a_dict_does_not_name(catalog, tmp_path, mode, form):
    old = [{"id": key, "a": key, "b": key, "s": {"x": [key]}} for key in (1, 2, 3, 4)]
    table = catalog.write("db.t", old, properties=settings_of(3, mode))
    given = [
        {"id": 1, "a": 10},
        {"id": 2, "b": 20, "s": {"x": []}},
        {"id": 3, "a": None},
        {"id": 4, "a": 4},
        {"id": 5, "b": 50},
    ]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, given)))
    result = table.upsert({"dicts": given, "generator": iter(given), "json": file}[form], "id")
    assert (result.rows_updated, result.rows_inserted) == (3, 1)
    new = {"id": 5, "a": None, "b": 50, "s": None}
    assert rows_of(table) == [*(a | b for a, b in zip(old, given, strict=False)), new]


def test_an_upsert_of_frames_keeps_the_columns_that_one_lacks(catalog):
    table = catalog.write("db.t", {"id": [1, 2], "a": [1, 2], "b": [1, 2]})
    table.upsert([pa.table({"id": [1], "a": [0], "b": [0]}), pa.table({"id": [2], "a": [0]})], "id")
    assert rows_of(table) == [{"id": 1, "a": 0, "b": 0}, {"id": 2, "a": 0, "b": 2}]


def test_only_a_new_row_needs_a_required_column(create):
    table = create(
        pa.schema([("id", pa.int64()), pa.field("a", pa.int64(), False), ("b", "int64")])
    )
    table.append({"id": [1, 2], "a": [1, 2]})
    table.upsert([{"id": 1, "a": 10}, {"id": 2, "b": 20}], "id")
    for bad in ({"id": 3, "b": 0}, {"id": 2, "a": None}):
        with pytest.raises(fb.SchemaError, match="required"):
            table.upsert([{"id": 1, "a": 0}, bad], "id")
    assert rows_of(table) == [{"id": 1, "a": 10, "b": None}, {"id": 2, "a": 2, "b": 20}]


def test_a_key_that_a_new_row_lacks_takes_the_default(catalog):
    table = catalog.write("db.t", {"id": [0]}, properties={"format-version": 3})
    table.update_schema().add_column("a", "long", default_value=7).commit()
    table.append([{"id": 1, "a": 1}, {"id": 2}, {"id": 3, "a": None}])
    table.upsert([{"id": 1}, {"id": 4}, {"id": 5, "a": None}], "id")
    assert [row["a"] for row in rows_of(table)] == [7, 1, 7, None, 7, None]


def test_a_repeat_of_a_write_that_was_rolled_back_warns(table, rival):
    before = head(table)
    table.append(pairs(4), idempotency_key="load")
    rival.refresh().manage_snapshots().rollback_to_snapshot(before).commit()
    for handle in (table, rival):
        with pytest.warns(fb.FloebergWarning, match="'load' was skipped.*rolled back"):
            handle.append(pairs(5), idempotency_key="load")
    assert ids_of(table.refresh()) == [1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_an_ordinary_repeat_is_silent(table):
    table.append(pairs(4), idempotency_key="load")
    table.manage_snapshots().create_tag(head(table), "loaded").commit()
    table.append(pairs(4), idempotency_key="load")
    table.append(pairs(5))
    table.append(pairs(6))
    table.maintenance.expire_snapshots(retain_last=1)
    table.append(pairs(4), idempotency_key="load")
    assert ids_of(table) == [1, 2, 3, 4, 5, 6]


def test_pandas_gets_large_integers_unrounded(catalog):
    table = catalog.write("db.t", {"large": [2**53 + 1, None], "small": [1, None]})
    frame = table.scan().to_pandas()
    assert (frame["large"].dtype, frame["small"].dtype) == (pd.Int64Dtype(), "float64")
    assert frame["large"][0] == 2**53 + 1


def test_an_incremental_scan_of_an_expired_history_warns(table):
    table.append(pairs(4))
    table.maintenance.expire_snapshots(retain_last=1)
    with pytest.warns(fb.FloebergWarning, match="expired"):
        assert table.incremental_append_scan().to_arrow()["id"].to_pylist() == [4]


@pytest.mark.parametrize("wrap", [lambda day: day, lambda day: {"x": day}], ids=["top", "nested"])
def test_a_date_that_nanoseconds_cannot_hold_blocks_the_promotion(catalog, wrap):
    rows = [{"id": n, "d": wrap(dt.date(year, 12, 31))} for n, year in enumerate((2024, 9999))]
    table = catalog.write("db.t", rows, properties={"format-version": 3})
    column = "d.x" if isinstance(rows[0]["d"], dict) else "d"
    with pytest.raises(fb.SchemaError, match="2262"):
        table.update_schema().update_column(column, "timestamp_ns").commit()
    table.delete("id = 1")
    stale = catalog.load_table("db.t")
    table.update_schema().update_column(column, "timestamp_ns").commit()
    with pytest.raises(fb.CommitConflictError, match="'d'"):
        stale.append(rows[1:])
    stale.append(rows[:1])
    assert ids_of(table.refresh()) == [0, 0]


def test_input_past_the_nesting_limit_names_it(catalog):
    value, kind = 1, pa.int64()
    for _ in range(5000):
        value = {"x": value}
    for _ in range(100):
        kind = pa.struct([("x", kind)])
    for rows in ([{"deep": value}], {"deep": [value]}, pa.table({"deep": pa.nulls(1, kind)})):
        with pytest.raises(fb.UnsupportedError, match=r"nests more than \d+ deep"):
            catalog.write("db.t", rows)


@pytest.mark.parametrize("evolve", [False, True])
def test_a_nul_in_a_column_name_is_named(catalog, table, evolve):
    with pytest.raises(fb.FloebergError, match="NUL"):
        table.append([{"id": 1, "a\0b": 2}], evolve=evolve)
    with pytest.raises(fb.FloebergError, match="NUL"):
        catalog.write("db.new", [{"a\0b": 2}])
