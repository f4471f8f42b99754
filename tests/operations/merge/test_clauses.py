"""What the clauses of `Table.merge` do, and which mistakes they refuse."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.operations.merge import source
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.sample_tables import TYPES, filled
from tests.support.tables import (
    assert_tidy,
    every_kind,
    head,
    ids_of,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)


def counts(result):
    return result.rows_updated, result.rows_inserted, result.rows_deleted


def upserted(table, rows, **options):
    merge = table.merge(rows, **{"on": "id"} | options)
    return counts(merge.when_matched_update_all().when_not_matched_insert_all().execute())


@every_kind
def test_the_first_clause_that_applies_is_used(create, version, mode):
    table = create({"id": "long", "n": "int", "v": "string"}, properties=settings_of(version, mode))
    table.append({"id": [1, 2, 3, 4, 5, 6, 7], "n": [10] * 7, "v": [*"abcdefg"]})
    rows = {"id": [1, 2, 3, 4, 8, 9, 10], "n": [1, 2, 3, 4, 8, 9, 10], "op": [*"DUZ?IJ?"]}
    result = (
        table.merge(rows, on=["id"])
        .when_matched_delete("s.op = 'D'")
        .when_matched_update({"n": "t.n + s.n"}, "op IN ('D', 'U')")
        .when_matched_update({"t.n": 0, "v": "v || op"}, "s.op <> '?'")
        .when_not_matched_insert_all("op = 'I'")
        .when_not_matched_insert({"id": "-id", "v": "op"}, "n < 10")
        .when_not_matched_by_source_delete("id = 5")
        .when_not_matched_by_source_update({"n": None}, "id < 7")
        .execute()
    )
    assert counts(result) == (3, 2, 2)
    expected = {
        "id": [2, 3, 4, 6, 7, 8, -9],
        "n": [12, 0, 10, None, 10, 8, None],
        "v": ["b", "cZ", "d", "f", "g", None, "J"],
    }
    assert_same_rows(table.scan().to_arrow(), expected)
    assert_same_rows(duckdb_rows(table), expected)
    assert len(table.snapshots()) == 2
    assert_tidy(table)


def test_any_condition_can_match_rows(table):
    rows = {"low": [0, 3], "high": [2, 9], "name": ["small", "large"]}
    merge = table.merge(rows, "old.id BETWEEN new.low AND new.high -- a range", "new", "old")
    assert counts(merge.when_matched_update({"v": "new.name"}).execute()) == (3, 0, 0)
    assert values_of(table) == {1: "small", 2: "small", 3: "large"}


def test_the_identifier_fields_are_the_default_key(create):
    table = create({"id": "long", "v": "string"}, identifier_fields="id")
    table.append(pairs(1))
    assert upserted(table, pairs(1, 2, v="new"), on=None) == (1, 1, 0)


def test_a_null_key_matches_only_if_the_condition_says_so(table):
    table.append(pairs(None))
    assert upserted(
        table, pairs(None, v="a"), on=None, predicate="t.id IS NOT DISTINCT FROM s.id"
    ) == (1, 0, 0)
    assert upserted(table, pairs(None, v="b")) == (0, 1, 0)
    assert sorted(table.scan("id IS NULL").to_arrow()["v"].to_pylist()) == ["a", "b"]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_rows_keep_their_lineage(create, mode):
    table = create({"id": "long", "v": "string"}, properties=settings_of(3, mode))
    table.append(pairs(1, 2, 3))
    assert upserted(table, pairs(4, 2, v="new")) == (1, 1, 0)
    found = lineage_of(table)
    assert [found[key] for key in (1, 2, 3)] == [(0, 1), (1, 2), (2, 1)]
    assert found[4][0] > 2
    assert found[4][1] == 2


@pytest.mark.parametrize("assign", ["by name", "by expression", "not at all"])
def test_every_type_keeps_its_values(create, assign):
    rows, table = filled(create(TYPES)), create(TYPES | {"id": "long"})
    rows = rows.append_column("id", pa.arange(0, len(rows)))
    table.overwrite(rows if assign == "not at all" else rows.select(["id"]).slice(1))
    merge = table.merge(rows, on="id")
    values = {(name,): f's."{name}"' for name in rows.column_names}
    if assign == "by name":
        merge.when_matched_update_all().when_not_matched_insert_all()
    elif assign == "by expression":
        merge.when_matched_update(values).when_not_matched_insert(values)
    else:
        merge.when_matched_update({"id": "s.id"})
    assert sum(counts(merge.execute())) == len(rows)
    assert_same_rows(table.scan().to_arrow(), rows)


def test_nanoseconds_with_a_time_zone_are_compared_and_copied_exactly(create):
    columns = {"at": "timestamptz_ns", "inner": "struct<at: list<timestamptz_ns>>", "n": "int"}
    table = create(columns, properties={"format-version": 3})

    def rows(*nanos, n):
        values = [{"at": at, "inner": {"at": [at + n]}, "n": n} for at in nanos]
        return pa.Table.from_pylist(values, table.schema().as_arrow())

    table.append(rows(1, 2, n=0))
    assert upserted(table, rows(2, 3, n=5), on="at") == (1, 1, 0)
    assert_same_rows(table.scan().to_arrow(), pa.concat_tables([rows(1, n=0), rows(2, 3, n=5)]))


def test_nanoseconds_are_dropped_only_on_request(create):
    table = create({"id": "long", "at": "timestamptz"})
    rows = {"id": [1], "at": pa.array([1001], pa.timestamp("ns", "UTC"))}
    with pytest.raises(fb.SchemaError, match="truncate_nanoseconds"):
        upserted(table, rows)
    upserted(table, rows, truncate_nanoseconds=True)
    assert table.scan().to_arrow()["at"].cast("int64").to_pylist() == [1]


def test_an_expression_is_cast_as_in_sql_but_a_column_is_not_rounded(create):
    table = create({"id": "long", "price": "decimal(6, 2)"})
    table.append({"id": [1], "price": [Decimal("10.55")]})
    table.merge({"id": [1]}, on="id").when_matched_update({"price": "price * 1.1"}).execute()
    assert table.scan().to_arrow()["price"].to_pylist() == [Decimal("11.61")]
    with pytest.raises(fb.SchemaError, match=r"'price': cannot store.*0\.001"):
        upserted(table, {"id": [1], "price": [Decimal("0.001")]})


def test_a_value_is_computed_only_for_the_rows_of_its_clause(table):
    merge = table.merge({"id": [1, 2], "text": ["7", "seven"]}, on="id")
    merge.when_matched_delete("text = 'seven'").when_matched_update({"id": "s.text"}).execute()
    assert ids_of(table) == [3, 7]


def test_struct_fields_and_defaults(create):
    table = create({"id": "long", "at": "struct<x: int, y: int>"}, properties={"format-version": 3})
    table.append([{"id": 1, "at": {"x": 1, "y": 2}}])
    table.update_schema().add_column("tier", "int", required=True, default_value=7).commit()
    merge = table.merge({"id": [1, 2]}, on="id").when_matched_update({"at.y": "t.at.x + 8"})
    merge.when_not_matched_insert_all().execute()
    expected = [{"id": 1, "at": {"x": 1, "y": 9}, "tier": 7}, {"id": 2, "at": None, "tier": 7}]
    assert table.scan().to_arrow().sort_by("id").to_pylist() == expected


def test_parameters_and_constants_stay_values(table):
    text, day = "'); DROP TABLE t; --", dt.date(2024, 3, 5)
    merge = table.merge(pairs(1, 2, 4), on="id", parameters={"text": text, "least": 2})
    merge.when_matched_update({"v": "$text"}, "t.id >= $least")
    merge.when_not_matched_insert({"id": "id", "v": day}).execute()
    assert values_of(table) == {1: "old", 2: text, 3: "old", 4: "2024-03-05"}


def test_odd_names(catalog):
    rows = {'a "b"': [1], "select": ["x"], "c.d": [1.5], "t": [0]}
    table = catalog.write("db.odd", rows)
    merge = table.merge(rows | {"select": ["y"]}, None, "the source", 'q"', on='a "b"')
    merge.when_matched_update({"select": '"the source"."select"', "c.d": "2"}).execute()
    assert table.scan().to_arrow().to_pydict() == rows | {"select": ["y"], "c.d": [2.0]}


def test_latest_by_keeps_one_row_for_each_key(table):
    rows = {
        "id": [1, 1, 1, 2, 2, 4, 4, None, None],
        "seq": [2, 3, 1, 5, 5, 1, None, 1, 2],
        "v": [*"abcdefghi"],
    }
    assert upserted(table, rows, on=None, predicate="s.id = t.id", latest_by="seq") == (2, 3, 0)
    expected = {"id": [1, 2, 3, 4, None, None], "v": ["b", "e", "old", "f", "h", "i"]}
    assert_same_rows(table.scan().to_arrow(), expected)


def test_evolve_adds_the_columns_that_the_clauses_copy(create):
    table = create({"id": "int"})
    table.append({"id": [1]})
    rows = {"id": [1, 2**40], "op": ["U", "I"], "a": ["x", "y"], "b": [1.5, 2.5]}
    merge = table.merge(rows, on="id", evolve=True).when_matched_update({"renamed": "s.b"})
    merge.when_not_matched_insert_all(except_cols=["op", "b"]).execute()
    expected = {"id": [1, 2**40], "renamed": [1.5, None], "a": [None, "y"]}
    assert_same_rows(table.scan().to_arrow(), expected)
    assert len(table.snapshots()) == 2


def test_two_source_rows_may_not_change_one_row(catalog):
    table = catalog.write("db.t", {"shop": ["a", "a"], "id": [1, 2], "n": [0, 0]})
    rows, before = {"shop": ["a"] * 4, "id": [1, 2, 2, 3], "n": [5, 6, 7, 8]}, head(table)
    with pytest.raises(fb.InvalidArgumentError, match="shop = 'a', id = 2; latest_by"):
        upserted(table, rows, on=["shop", "id"])
    assert head(table.refresh()) == before
    assert_tidy(table)
    only_one = table.merge(rows, on="id").when_matched_update_all("s.n <> 6")
    assert counts(only_one.execute()) == (2, 0, 0)
    assert counts(table.merge(rows, on="id").when_matched_delete().execute()) == (0, 0, 2)


def test_a_merge_that_changes_nothing_makes_no_snapshot(table):
    before = head(table)
    assert (
        counts(table.merge(pairs(1, 9), on="id").when_matched_delete("false").execute()) == (0,) * 3
    )
    assert upserted(table, pairs()) == (0, 0, 0)
    assert head(table) == before


def test_an_empty_source_matches_no_row(table):
    assert table.merge([], on="id").when_not_matched_by_source_delete().execute().rows_deleted == 3


def test_any_input_can_be_the_source(table, catalog, save, monkeypatch):
    monkeypatch.setattr(source, "_MEMORY_BYTES", 20)
    sources = [
        pd.DataFrame({"id": [1, 10], "v": pd.Categorical(["pandas"] * 2)}),
        pl.DataFrame({"ID": [2, 11], "v": ["polars"] * 2}).lazy(),
        save("id,v\n3,csv\n12,csv\n"),
        (pairs(key, v="stream") for key in (10, 13, 14)),
        catalog.write("db.other", pairs(11, 15, v="scan")).scan(),
        [{"id": 12}],
    ]
    for rows in sources:
        assert upserted(table, rows)[0] == 1
    found = {1: "pandas", 2: "polars", 3: "csv", 12: "csv", 11: "scan", 15: "scan"}
    assert values_of(table) == found | dict.fromkeys([10, 13, 14], "stream")


def test_an_expression_can_use_a_type_that_no_table_has(create):
    table = create({"id": "long", "at": "timestamp"})
    table.append({"id": [1], "at": [dt.datetime(2024, 3, 5)]})
    merge = table.merge(pl.DataFrame({"id": [1], "delay": [dt.timedelta(hours=2)]}), on="id")
    merge.when_matched_update({"at": "t.at + s.delay"}).execute()
    assert table.scan().to_arrow()["at"].to_pylist() == [dt.datetime(2024, 3, 5, 2)]


def test_branches_keys_and_transactions(table):
    table.manage_snapshots().create_branch(head(table), "dev").commit()
    settings = {"branch": "dev", "idempotency_key": "k", "snapshot_properties": {"by": "me"}}
    assert upserted(table, pairs(1, v="a"), **settings) == (1, 0, 0)
    assert upserted(table, pairs(1, v="b"), **settings) == (0, 0, 0)
    assert values_of(table, ref="dev")[1] == "a"
    assert table.snapshot_by_name("dev").summary["by"] == "me"
    with table.transaction() as tx:
        tx.append(pairs(4))
        assert upserted(tx, pairs(4, v="new")) == (1, 0, 0)
    assert values_of(table) == {1: "old", 2: "old", 3: "old", 4: "new"}


INVALID, QUERY, SCHEMA = fb.InvalidArgumentError, fb.QueryError, fb.SchemaError


def on_id(table, rows=None, **options):
    return table.merge(pairs(1, 7) if rows is None else rows, on="id", **options)


@pytest.mark.parametrize(
    ("build", "error", "reason"),
    [
        (lambda t: t.merge(pairs(1)), INVALID, "needs `on`"),
        (lambda t: t.merge(pairs(1), " "), INVALID, "SQL text"),
        (lambda t: t.merge(pairs(1), ["id"]), INVALID, "pass on="),
        (lambda t: t.merge(pairs(1), "true", "t"), INVALID, "cannot both be"),
        (on_id, INVALID, "needs a clause"),
        (lambda t: on_id(t).when_matched_delete(""), INVALID, "SQL text"),
        (lambda t: on_id(t).when_matched_delete(fb.col("id") > 1), INVALID, "SQL text"),
        (lambda t: on_id(t).when_matched_update({}), INVALID, "mapping"),
        (lambda t: on_id(t).when_matched_update({"id": fb.col("id") + 1}), INVALID, "SQL text"),
        (lambda t: on_id(t).when_matched_delete().when_matched_delete("true"), INVALID, "last"),
        (lambda t: on_id(t).when_matched_update({"v": "1", "V": "2"}), INVALID, "both"),
        (lambda t: on_id(t).when_matched_update({"w": "1"}), SCHEMA, "no column 'w'"),
        (lambda t: on_id(t, {"key": [1]}).when_matched_delete(), SCHEMA, "source has no column"),
        (lambda t: on_id(t, {"id": [1], "w": [1]}).when_matched_update_all(), SCHEMA, "'w'.*'v'"),
        (lambda t: on_id(t).when_matched_update_all(except_cols="w"), SCHEMA, "no column 'w'"),
        (lambda t: on_id(t, latest_by="w").when_matched_delete(), SCHEMA, "no column 'w'"),
        (lambda t: t.merge(pairs(1), "true", latest_by="v").when_matched_delete(), INVALID, "key"),
        (lambda t: on_id(t).when_matched_update({"v": "sold"}), QUERY, "sold"),
        (lambda t: on_id(t).when_matched_update({"id": "s.v"}), QUERY, "'old'"),
        (lambda t: on_id(t).when_matched_delete("s.v ="), QUERY, "syntax error"),
        (lambda t: on_id(t).when_not_matched_insert({"v": "t.v"}), QUERY, '"t"'),
        (lambda t: on_id(t).when_not_matched_by_source_delete("s.id > 0"), QUERY, '"s"'),
        (lambda t: on_id(t).when_matched_delete("t <> s"), QUERY, "name each column"),
        (lambda t: on_id(t).when_matched_delete("COLUMNS(*) IS NULL"), QUERY, "name each column"),
        (
            lambda t: on_id(t, {"id": [1], "ID": [2]}).when_matched_delete(),
            fb.UnsupportedError,
            "'id' and 'ID'",
        ),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(table, build, error, reason):
    before = head(table)
    with pytest.raises(error, match=reason):
        build(table).execute()
    assert head(table.refresh()) == before
    assert_tidy(table)


def test_a_required_column_stays_required(create):
    table = create({"id": "long", "v": "string not null"})
    table.append(pairs(1))
    with pytest.raises(SCHEMA, match=r"'v'.*required"):
        upserted(table, {"id": [1, 2]})
    assert upserted(table, {"id": [1]}) == (1, 0, 0)
    assert_tidy(table)


def test_a_builder_runs_once(table):
    merge = on_id(table).when_not_matched_insert_all()
    merge.execute()
    with pytest.raises(INVALID, match="used up"):
        merge.execute()


@pytest.mark.parametrize("clause", ["when_matched_update_all", "when_not_matched_insert_all"])
def test_copying_does_not_drop_a_time_zone(catalog, clause):
    time = dt.datetime(2024, 1, 1, 1)
    table = catalog.write("db.times", {"id": [1], "x": [time]})
    rows = {"id": [1, 2], "x": [time.replace(tzinfo=dt.timezone(dt.timedelta(hours=1)))] * 2}
    with pytest.raises(fb.SchemaError, match="time zone"):
        getattr(table.merge(rows, on="id"), clause)().execute()


def test_copying_keeps_the_instant_in_a_column_with_a_time_zone(catalog):
    time = dt.datetime(2024, 1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1)))
    catalog.create_namespace("db")
    table = catalog.create_table("db.times", {"id": "long", "x": "struct<at: list<timestamptz>>"})
    table.merge([{"id": 1, "x": {"at": [time]}}], on="id").when_not_matched_insert_all().execute()
    assert table.scan().to_arrow().to_pylist() == [{"id": 1, "x": {"at": [time]}}]
