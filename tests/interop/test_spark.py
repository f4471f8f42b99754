"""Spark and Iceberg Java on the tables that floeberg writes."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.oracles import assert_same_rows
from tests.support.sample_tables import PARTITIONINGS, TYPES, changed_in_every_way, filled
from tests.support.tables import (
    MERGING,
    MODES,
    every_kind,
    head,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)

pytestmark = pytest.mark.servers

# Spark has no time type, and shows a uuid as text.
SPARK_TYPES = {name: kind for name, kind in TYPES.items() if kind not in ("time", "uuid")}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_spark_reads_and_prunes_every_type_under_every_transform(spark, version):
    for partition_by in PARTITIONINGS:
        table = spark.catalog.create_table(
            spark.new_name(),
            SPARK_TYPES,
            partition_by=partition_by,
            properties=settings_of(version),
        )
        rows = filled(table)
        assert_same_rows(spark.rows(table), rows)
        first = "long = 34 AND string = 'iceberg' AND small = 14.2 AND date = DATE '2017-11-16'"
        assert_same_rows(spark.rows(table, where=first), rows.slice(0, 1))


# Java reads a `fixed` partition value as if a length came before it, against Avro's rules.
@pytest.mark.parametrize("partition_by", [[], ["time", "uuid", "binary", "double"]])
def test_java_reads_the_types_that_spark_lacks(spark, create, partition_by):
    table = create(TYPES, partition_by=partition_by)
    rows = filled(table)
    assert_same_rows(spark.java_rows(table), rows)


def test_java_reads_nanoseconds(spark, catalog):
    ticks = [1510871468000001001, -1, None]
    rows = pa.table(
        {
            "local": pa.array(ticks, pa.timestamp("ns")),
            "zoned": pa.array(ticks, pa.timestamp("ns", "UTC")),
        }
    )
    layout = ["hour(local)", "bucket(4, zoned)"]
    table = catalog.write("db.t", rows, partition_by=layout, properties=settings_of(3))
    assert_same_rows(spark.java_rows(table), rows)


def test_spark_reads_variants_that_we_rewrote(spark, create):
    table = create({"id": "long", "v": "variant"}, properties=settings_of(3))
    five = {"metadata": b"\x01\0\0", "value": b"\x0c\x05"}
    table.append({"id": [1, 2, 3], "v": [five, None, five]})
    table.delete("id = 3")
    found = spark.rows(table, columns=["id", "to_json(v) AS v"])
    assert_same_rows(found, {"id": [1, 2], "v": ["5", None]})


@every_kind
def test_spark_reads_every_kind_of_change(spark, version, mode):
    name = spark.new_name()
    for _, expected in changed_in_every_way(spark.catalog, name, version, mode):
        assert_same_rows(spark.query(f"SELECT * FROM {name}"), expected)
    totals = spark.catalog.load_table(name).current_snapshot().summary
    files = spark.query(f"SELECT * FROM {name}.files").num_rows
    assert files == int(totals["total-data-files"]) + int(totals["total-delete-files"])


@every_kind
def test_we_take_turns_with_spark(spark, version, mode):
    name = spark.new_name()
    properties = settings_of(version, mode)
    table = spark.catalog.write(name, pairs(*range(1, 9)), properties=properties)
    table.delete("id = 1")
    spark.sql(f"DELETE FROM {name} WHERE id = 2", f"INSERT INTO {name} VALUES (9, 'spark')")
    table.upsert(pairs(3, 9, 10, v="ours"), "id")
    table.update_spec().add_field("id", "bucket[2]").commit()
    spark.sql(
        f"UPDATE {name} SET v = 'spark' WHERE id IN (4, 10)",
        f"ALTER TABLE {name} ADD COLUMN n int",
    )
    table.refresh().update({"n": 1}, "id IN (4, 5)")
    table.delete("id = 6")
    expected = {3: "ours", 4: "spark", 5: "old", 7: "old", 8: "old", 9: "ours", 10: "spark"}
    assert values_of(table) == expected
    assert_same_rows(spark.query(f"SELECT * FROM {name}"), table.scan().to_arrow())


def test_we_change_a_table_that_spark_created(spark):
    name = spark.new_name()
    spark.sql(
        f"CREATE TABLE {name} (id bigint, v string) USING iceberg PARTITIONED BY (bucket(2, id))",
        f"INSERT INTO {name} VALUES (1, 'old'), (2, 'old'), (3, 'old')",
    )
    spark.java_delete_keys(name, pa.table({"id": [1]}))
    table = spark.catalog.load_table(name)
    table.upsert(pairs(1, 2, v="new"), "id")
    expected = {"id": [1, 2, 3], "v": ["new", "new", "old"]}
    assert_same_rows(spark.query(f"SELECT * FROM {name}"), expected)


@pytest.mark.parametrize("mode", MODES)
def test_spark_sees_the_same_row_lineage(spark, catalog, mode):
    table = catalog.write("db.t", pairs(1, 2, 3, 4), properties=settings_of(2, mode, **MERGING))
    table.upgrade_table_version(3).append(pairs(5))
    table.delete("id = 1")
    table.upsert(pairs(2, 6, v="new"), "id")
    rows = spark.rows(table, columns=["id", "_row_id", "_last_updated_sequence_number"])
    assert {key: tuple(rest) for key, *rest in map(dict.values, rows.to_pylist())} == lineage_of(
        table
    )


def test_spark_applies_our_defaults(spark, catalog):
    defaults = {
        "n": ("int", 7),
        "price": ("decimal(9, 2)", Decimal("14.20")),
        "day": ("date", dt.date(2017, 11, 16)),
        "at": ("timestamptz", dt.datetime(2017, 11, 16, 22, 31, 8, 1, dt.timezone.utc)),
        "raw": ("binary", b"\0\xff"),
    }
    table = catalog.write("db.t", {"id": [1]}, properties=settings_of(3))
    with table.update_schema() as schema:
        for name, (kind, value) in defaults.items():
            schema.add_column(name, kind, default_value=value)
        schema.add_column("later", "unknown")
    table.append({"id": [2]})
    expected = {name: [value] * 2 for name, (_, value) in defaults.items()}
    assert_same_rows(spark.rows(table, columns=[*defaults]), expected)


@pytest.mark.parametrize("version", [1, 2])
def test_spark_reads_on_after_a_partition_column_is_dropped_and_added_again(spark, version):
    name = spark.new_name()
    table = spark.catalog.write(
        name, pairs(1, 2), partition_by="v", properties=settings_of(version)
    )
    table.update_spec().remove_field("v").commit()
    table.update_schema().delete_column("v").add_column("v", "string").commit()
    table.delete("id = 1")
    table.append(pairs(3, v="new"))
    assert_same_rows(spark.query(f"SELECT * FROM {name}"), {"id": [2, 3], "v": [None, "new"]})


def test_spark_follows_our_branches_and_tags(spark):
    name = spark.new_name()
    table = spark.catalog.write(name, pairs(1))
    table.manage_snapshots().create_tag(head(table), "v1").create_branch(head(table), "b").commit()
    table.append(pairs(2), branch="b")
    table.append(pairs(3))
    table.manage_snapshots().cherrypick(table.snapshot_by_name("b").snapshot_id).commit()
    for ref, ids in {"v1": [1], "b": [1, 2], "main": [1, 2, 3]}.items():
        assert_same_rows(spark.query(f"SELECT id FROM {name} VERSION AS OF '{ref}'"), {"id": ids})
