import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types

import floeberg as fb
from tests.spec.tables import lines_run
from tests.support.oracles import assert_same_rows
from tests.support.tables import (
    assert_tidy,
    digests,
    files_under,
    head,
    ids_of,
    pairs,
    settings_of,
    values_of,
)

NESTED = {
    "id": "long not null",
    "n": "int",
    "day": "date",
    "price": "decimal(5, 2)",
    "home": "struct<city: string, zip: int>",
    "pets": "list<struct<name: string, kilos: float>>",
    "tags": "map<struct<k: int>, struct<n: int>>",
}
ROW = {
    "id": 1,
    "n": 2,
    "day": dt.date(2024, 3, 5),
    "price": Decimal("1.50"),
    "home": {"city": "Oslo", "zip": 150},
    "pets": [{"name": "Rex", "kilos": 1.5}],
    "tags": [({"k": 1}, {"n": 2})],
}
V3 = {"format-version": 3}


@pytest.fixture
def nested(create):
    table = create(NESTED, partition_by="day", sort_by="n", identifier_fields="id")
    table.append(pa.Table.from_pylist([ROW], table.schema().as_arrow()))
    return table


def hours(first_day, days, column):
    start = dt.datetime(2024, 3, first_day)
    times = [start + dt.timedelta(hours=6 * step) for step in range(4 * days)]
    return pa.table({"ts": times, column: [100 * time.day + time.hour for time in times]})


@pytest.mark.parametrize("version", [1, 2, 3])
def test_rename_a_column_and_go_from_days_to_hours(catalog, version):
    daily, hourly = hours(1, 3, "user_id"), hours(4, 2, "customer_id")
    table = catalog.write(
        "shop.sales", daily, partition_by=["day(ts)"], properties={"format-version": version}
    )
    first, old_files = head(table), digests(files_under(f"{table.location()}/data"))

    with table.update_schema() as schema:
        schema.rename_column("user_id", "customer_id")
    with table.update_spec() as spec:
        spec.remove_field("ts_day")
        spec.add_field("ts", "hour")
    table.append(hourly)

    scan = table.scan("ts >= '2024-03-03 12:00' AND ts < '2024-03-04 12:00'")
    assert sorted(scan.to_arrow()["customer_id"].to_pylist()) == [312, 318, 400, 406]
    assert sorted(scan.plan_files().to_arrow()["spec_id"].to_pylist()) == [0, 1, 1]
    assert len(table.scan().plan_files()) == 3 + 8
    assert len(old_files) == 3
    assert digests(old_files) == old_files
    assert_same_rows(table.scan(snapshot_id=first).to_arrow(), daily)
    assert table.scan("user_id = 306", snapshot_id=first).count() == 1
    everything = pa.concat_tables([daily.rename_columns(hourly.column_names), hourly])
    assert_same_rows(table.scan(snapshot_id=head(table)).to_arrow(), everything)


def test_columns_change_at_any_depth(nested):
    with nested.update_schema() as schema:
        schema.rename_column("home.city", "town").move_after("home.town", "home.zip")
        schema.add_column(("home", "at"), pa.struct({"x": pa.float64()}), doc="where")
        schema.add_column(("pets", "age"), "int").delete_column("pets.name")
        schema.update_column("pets.kilos", "double").update_column("tags.value.n", "long")
        schema.update_column("price", "decimal(20, 2)").update_column("n", pa.int64())
        schema.move_first("price").move_before("n", "id")
    (row,) = nested.scan("n = 2 AND price = 1.5 AND home.town = 'Oslo'").to_arrow().to_pylist()
    assert [*row][:3] == ["price", "n", "id"]
    assert [*row["home"].items()] == [("zip", 150), ("town", "Oslo"), ("at", None)]
    assert row["pets"] == [{"kilos": 1.5, "age": None}]
    assert row["tags"] == ROW["tags"]
    assert nested.schema().find_field("home.at").doc == "where"
    assert nested.schema().find_field("tags.n").field_type == "long"


def test_a_column_added_under_an_old_name_starts_empty(table):
    table.update_schema().delete_column("v").add_column("v", "string").commit()
    table.append(pairs(4, v="new"))
    assert table.scan("v IS NULL").count() == 3
    assert ids_of(table, "v IN ('old', 'new')") == [4]


def test_two_columns_swap_names(table):
    table.update_schema().rename_column("id", "v").rename_column("v", "id").commit()
    assert_same_rows(table.scan("v = 1").to_arrow(), {"v": [1], "id": ["old"]})


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: s.add_column("n", "int"), "already a column"),
        (lambda s: s.add_column("a.b", "int"), "a name or a path"),
        (lambda s: s.add_column(("n", "b"), "int"), "not a struct"),
        (lambda s: s.add_column("r", "int", required=True), "without a default"),
        (lambda s: s.add_column("d", "int", default_value=1), "format version 3"),
        (lambda s: s.add_column("ns", "timestamp_ns"), "format version 3"),
        (lambda s: s.add_column(("tags", "key", "more"), "int"), "keys of a map"),
        (lambda s: s.add_column("", "int"), "empty name"),
        (lambda s: s.update_column("tags.key.k", "long"), "keys of a map"),
        (lambda s: s.update_column("id", "int"), "from long to int"),
        (lambda s: s.update_column("n", "double"), "from int to double"),
        (lambda s: s.update_column("price", "decimal(9, 3)"), "same scale"),
        (lambda s: s.update_column("day", "timestamp"), "from date to timestamp"),
        (lambda s: s.update_column("n", required=True), "may hold nulls"),
        (lambda s: s.make_column_optional("id"), "identifier field"),
        (lambda s: s.delete_column("id"), "identifier field"),
        (lambda s: s.delete_column("day"), "partitioned by day"),
        (lambda s: s.delete_column("n"), "sorted by n"),
        (lambda s: s.delete_column("pets.element"), "part of the list"),
        (lambda s: s.delete_column("tags.value.n"), "at least one column"),
        (lambda s: s.rename_column("n", "id"), "two columns named 'id'"),
        (lambda s: s.rename_column("day", "d").add_column("day", "int"), "partition field"),
        (lambda s: s.move_after("home.zip", "id"), "same struct"),
        (lambda s: s.set_identifier_fields("n"), "'n' is optional"),
        (lambda s: s.set_identifier_fields("pets.name"), "inside a list"),
        (lambda s: s.union_by_name({"n": "string"}), "from int to string"),
    ],
)
def test_an_illegal_change_is_refused_with_the_reason(create, change, reason):
    table = create(NESTED, partition_by="day", sort_by="n", identifier_fields="id")
    before = table.metadata_location
    with pytest.raises(fb.SchemaError, match=reason), table.update_schema() as schema:
        change(schema.add_column("harmless", "int"))
    assert table.refresh().metadata_location == before


def test_incompatible_changes_can_be_allowed(table):
    with table.update_schema(allow_incompatible_changes=True) as schema:
        schema.update_column("id", required=True).set_identifier_fields("id")
    assert table.schema().identifier_field_names() == {"id"}
    assert table.upsert(pairs(3, 4, v="new")).rows_inserted == 1


def test_defaults_fill_old_rows_and_later_writes(catalog):
    table = catalog.write("db.t", {"id": [1]}, properties=V3)
    table.update_schema().add_column("n", "int", required=True, default_value=7).commit()
    table.append({"id": [2]})
    table.update_schema().set_default_value("n", 8).commit()
    table.append({"id": [3]})
    table.upsert({"id": [1, 4]}, "id")
    assert_same_rows(table.scan().to_arrow(), {"id": [1, 2, 3, 4], "n": [7, 7, 8, 8]})
    assert ids_of(table, "n = 7") == [1, 2]


def test_version_3_promotes_dates_and_unknowns(create):
    columns = {"id": "long", "d": "date", "e": "date", "later": "unknown"}
    table = create(columns, partition_by=["month(d)", "e"], properties=V3)
    table.append({"id": [1], "d": [dt.date(2024, 3, 5)]})
    with pytest.raises(fb.SchemaError, match="partition field e"):
        table.update_schema().update_column("e", "timestamp")
    with table.update_schema() as schema:
        schema.update_column("d", "timestamp").update_column("later", "list<int>")
    rows = table.scan("d = '2024-03-05 00:00'", ["d", "later"]).to_arrow()
    assert rows.to_pylist() == [{"d": dt.datetime(2024, 3, 5), "later": None}]


def test_union_by_name_only_widens(nested):
    nested.update_schema().union_by_name(
        {"ID": "int", "n": "long", "pets": "list<struct<age: int not null>>", "new": "int not null"}
    ).commit()
    shown = {field.name: str(field) for field in nested.schema().fields}
    assert shown["id"] == "id: long not null"
    assert shown["n"] == "n: long"
    assert shown["pets"] == "pets: list<struct<name: string, kilos: float, age: int>>"
    assert shown["new"] == "new: int"


def test_evolve_changes_schema_and_rows_in_one_commit(nested):
    more = {"id": [2], "N": [2**40], "home": [{"street": "High"}], "note": ["hello"]}
    with pytest.raises(fb.SchemaError, match="evolve"):
        nested.append(more)
    commits = len(nested.metadata.metadata_log)
    nested.append(more, evolve=True)
    assert len(nested.metadata.metadata_log) == commits + 1
    assert nested.schema().find_field("id").required
    assert ids_of(nested, f"n = {2**40} AND home.street = 'High' AND note = 'hello'") == [2]
    assert ids_of(nested, "note IS NULL") == [1]


def test_a_refused_evolving_write_adds_no_column(table):
    with pytest.raises(fb.SchemaError, match="id"):
        table.append({"id": [1.5], "note": ["x"]}, evolve=True)
    assert table.refresh().schema().column_names == ["id", "v"]


@pytest.mark.parametrize("column", ["a", "b"])
def test_racing_evolving_appends_keep_their_columns_apart(table, rival, column):
    rival.append({"id": [4], column: ["theirs"]}, evolve=True)
    table.append(pa.table({"id": [5], "a": ["ours"]}).to_reader(), evolve=True)
    assert ids_of(table, f"{column} = 'theirs'") == [4]
    assert ids_of(table, "a = 'ours'") == [5]
    assert_tidy(table)


def test_schema_changes_conflict_only_with_what_they_depend_on(table, rival):
    rival.append(pairs(4))
    table.update_schema().add_column("a", "int").commit()
    with pytest.raises(fb.CommitConflictError, match="schema"):
        rival.update_schema().add_column("b", "int").commit()
    rival.refresh().update_spec().add_identity("v").commit()
    with pytest.raises(fb.CommitConflictError, match="partitioned by v"):
        table.update_schema().delete_column("v").commit()


def test_properties_follow_their_columns(table):
    mapping = [{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["v"]}]
    metrics = "write.metadata.metrics.column."
    table.set_properties({f"{metrics}id": "full", f"{metrics}v": "none"})
    table.set_properties({"schema.name-mapping.default": json.dumps(mapping)})
    with table.update_schema() as schema:
        schema.rename_column("id", "key").delete_column("v")
        schema.add_column("v", "int").add_column("w", "int")
    assert [key for key in table.properties if key.startswith(metrics)] == [f"{metrics}key"]
    assert json.loads(table.properties["schema.name-mapping.default"]) == [
        {"field-id": 1, "names": ["id", "key"]},
        {"field-id": 2, "names": ["v"]},
        {"field-id": 4, "names": ["w"]},
    ]


def fields_of(table):
    return [(field.field_id, field.name, field.transform) for field in table.spec().fields]


def test_partition_fields_and_specs_are_reused(create):
    table = create({"id": "long", "ts": "timestamp"}, partition_by=["day(ts)"])
    table.update_spec().remove_field("day(ts)").add_field("bucket(4, id)").commit()
    assert fields_of(table) == [(1001, "id_bucket_4", "bucket[4]")]
    table.update_spec().remove_field("id_bucket_4").add_field("ts", "day").commit()
    assert (table.spec().spec_id, len(table.specs())) == (0, 2)
    table.update_spec().rename_field("ts_day", "date").commit()
    assert fields_of(table) == [(1000, "date", "day")]


def test_version_1_voids_a_removed_partition_field(create):
    table = create(
        {"id": "long", "v": "string"}, partition_by="v", properties={"format-version": 1}
    )
    table.append(pairs(1))
    table.update_spec().remove_field("v").commit()
    table.append(pairs(2))
    table.update_spec().add_identity("v").commit()
    table.append(pairs(3))
    assert fields_of(table) == [(1000, "v_1000", "void"), (1001, "v", "identity")]
    assert ids_of(table, "v = 'old'") == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: s.add_identity("day"), "already partitioned"),
        (lambda s: s.add_field("day", "hour"), "type date"),
        (lambda s: s.add_identity("home"), "type struct"),
        (lambda s: s.add_identity("pets.name"), "inside a list"),
        (lambda s: s.add_field("id", "bucket[4]", "n"), "both a column"),
        (lambda s: s.add_field("id", "bucket[4]", "day"), "name of its own"),
        (lambda s: s.add_field("id", "bucket"), "positive number"),
        (lambda s: s.remove_field("dya"), r"\['day'\]"),
    ],
)
def test_an_illegal_partition_field_is_refused(create, change, reason):
    table = create(NESTED, partition_by="day")
    with pytest.raises(fb.FloebergError, match=reason):
        change(table.update_spec()).commit()


def test_a_former_partition_column_can_be_dropped(catalog):
    table = catalog.write("db.t", pairs(1, 2), partition_by="v")
    with table.transaction() as tx:
        tx.update_spec().remove_field("v").commit()
        tx.update_schema().delete_column("v").commit()
    table.append({"id": [3]})
    table.delete("id = 1")
    assert ids_of(catalog.load_table("db.t")) == [2, 3]


def test_the_sort_order_is_applied_on_write(create):
    def written(table):
        before = files_under(table.location())
        table.append({"id": [2, None, 3, 1], "v": ["a", "a", "b", "b"]})
        (path,) = (p for p in files_under(table.location()) - before if p.endswith(".parquet"))
        return pq.ParquetFile(path).read()["id"].to_pylist()

    table = create({"id": "long", "v": "string"}, sort_by=["v desc", "id"])
    assert written(table) == [1, 3, None, 2]
    table.update_sort_order().desc("id", null_order="nulls-first").commit()
    assert written(table) == [None, 3, 2, 1]
    table.update_sort_order().commit()
    assert written(table) == [2, None, 3, 1]
    assert (table.sort_order().order_id, sorted(table.sort_orders())) == (0, [0, 1, 2])


def test_properties_are_checked_when_set(table):
    table.set_properties({"a": True}, b=2).remove_properties("b", "never set")
    assert (table.properties["a"], "b" in table.properties) == ("true", False)
    for bad in ({"commit.retry.num-retries": "many"}, {"uuid": "x"}, {"a": None}, {"a": "\udc80"}):
        with pytest.raises(fb.InvalidArgumentError, match=next(iter(bad))):
            table.set_properties(bad)


def test_the_format_version_only_rises(catalog):
    table = catalog.write("db.t", pairs(1, 2), properties={"format-version": 1})
    table.upgrade_table_version(2).set_properties({"write.delete.mode": "merge-on-read"})
    table.delete("id = 1")
    stale = catalog.load_table("db.t")
    table.set_properties({"format-version": 3})
    stale.append(pairs(3))
    assert (stale.format_version, ids_of(stale)) == (3, [2, 3])
    assert "format-version" not in stale.properties
    assert stale.metadata.next_row_id >= 3
    with pytest.raises(fb.InvalidArgumentError, match="downgraded"):
        stale.upgrade_table_version(2)
    assert_tidy(stale)


@pytest.mark.parametrize("version", [1, 2])
def test_a_column_cannot_take_the_name_of_an_old_partition_field(create, version):
    table = create({"ts": "timestamp"}, partition_by="day(ts)", properties=settings_of(version))
    table.update_spec().remove_field("ts_day").commit()
    with pytest.raises(fb.SchemaError, match="'ts_day'"):
        table.update_schema().add_column("ts_day", "date").commit()


@pytest.mark.parametrize("version", [1, 2])
def test_a_dropped_partition_column_can_come_back(catalog, version):
    table = catalog.write("db.t", pairs(1), partition_by="v", properties=settings_of(version))
    table.update_spec().remove_field("v").commit()
    table.update_schema().delete_column("v").add_column("v", "string").commit()
    table.update_spec().add_identity("v").commit()
    table.append(pairs(2, v="new"))
    assert values_of(table) == {1: None, 2: "new"}


def test_pyicebergs_types_are_understood(table):
    with table.update_schema() as schema:
        schema.add_column("price", types.DecimalType(9, 2))
        schema.add_column("tags", types.ListType(99, types.StringType(), element_required=False))
    added = [str(field) for field in table.schema().fields[2:]]
    assert added == ["price: decimal(9, 2)", "tags: list<string>"]


@pytest.mark.parametrize("how", ["update_column", "union_by_name"])
def test_promoting_many_columns_takes_work_in_proportion(catalog, how):
    def work(size):
        names = [f"c{n}" for n in range(size)]
        table = catalog.create_table(f"db.t{size}", dict.fromkeys(names, "int"))

        def promote():
            with table.update_schema() as schema:
                if how == "union_by_name":
                    schema.union_by_name(dict.fromkeys(names, "long"))
                for name in names if how == "update_column" else ():
                    schema.update_column(name, "long")

        lines = lines_run(promote)
        assert {field.field_type for field in table.schema().fields} == {"long"}
        return lines

    catalog.create_namespace_if_not_exists("db")
    assert work(200) < 4.2 * work(50)


def test_a_refused_step_takes_back_only_its_own_changes(nested):
    with nested.update_schema() as schema:
        schema.update_column("n", doc="kept").update_column("home.zip", "long")
        with pytest.raises(fb.SchemaError, match="may hold nulls"):
            schema.update_column("n", "long", required=True)
        with pytest.raises(fb.SchemaError, match="from date to string"):
            schema.union_by_name({"n": "long", "home": "struct<new: int>", "day": "string"})
        schema.rename_column("home.zip", "code").move_first("home.code")
    assert nested.schema().find_field("n") == fb.Field(2, "n", "int", False, "kept")
    assert str(nested.schema().find_field("home")) == "home: struct<code: long, city: string>"
