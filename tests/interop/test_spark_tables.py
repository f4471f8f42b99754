"""Tables that Spark and Iceberg Java write, read at every snapshot as they read them."""

from decimal import Decimal

import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows
from tests.support.values import DAY, arrow_type

pytestmark = pytest.mark.servers

COLUMNS = "id long, s string, d decimal(9, 2), ts timestamp, x double"
LINEAGE = ["id", "_row_id", "_last_updated_sequence_number"]
FILTERS = [
    "id < -3 OR s LIKE 'k1%'",
    "d >= -0.5 AND ts < TIMESTAMP '1970-01-01 00:00:00'",
    "s != 'k2'",
]


def insert(name, low, high):
    values = (
        "id, if(id % 7 = 0, null, concat('k', abs(id))), cast(id / 4 as decimal(9, 2)),"
        " timestamp_seconds(id * 20000), if(id % 5 = 0, double('NaN'), id / 2)"
    )
    return f"INSERT INTO {name} SELECT {values} FROM range({low}, {high})"


def create(spark, columns, partitioning="", **properties):
    name = spark.new_name()
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in ({"k": "v"} | properties).items())
    partitioned = f"PARTITIONED BY ({partitioning})" if partitioning else ""
    spark.sql(
        f"CREATE TABLE {name} ({columns}) USING iceberg {partitioned} TBLPROPERTIES ({pairs})"
    )
    return name


def assert_read_alike(spark, name, snapshots, filters=(), read=None):
    table, read = spark.catalog.load_table(name), read or spark.rows
    ids = [snapshot.snapshot_id for snapshot in table.snapshots()]
    assert len(ids) >= snapshots
    for snapshot_id in [*ids, None]:
        expected, scan = read(table, snapshot_id), table.scan(snapshot_id=snapshot_id)
        assert_same_rows(scan.to_arrow(), expected)
        assert scan.count() == expected.num_rows
    for where in filters:
        expected = spark.rows(table, where=where)
        assert expected.num_rows
        assert_same_rows(table.scan(where).to_arrow(), expected)
    return table


def test_truncate_and_void(spark):
    name = create(
        spark,
        COLUMNS,
        "truncate(10, id), truncate(2, s), truncate(500, d)",
        **{"format-version": 1},
    )
    spark.sql(
        insert(name, -15, 15),
        f"ALTER TABLE {name} DROP PARTITION FIELD truncate(10, id)",
        insert(name, -30, -15),
    )
    table = assert_read_alike(spark, name, 2, FILTERS)
    assert "void" in [str(field.transform) for field in table.spec().fields]


@pytest.mark.parametrize(
    ("version", "form"), [(2, "parquet"), (2, "orc"), (2, "avro"), (3, "parquet"), (3, "orc")]
)
def test_merge_on_read(spark, version, form):
    modes = {f"write.{kind}.mode": "merge-on-read" for kind in ("delete", "update", "merge")}
    properties = modes | {"format-version": version, "write.format.default": form}
    name = create(spark, COLUMNS, "bucket(2, id)", **properties)
    spark.sql(
        insert(name, -20, 20),
        f"DELETE FROM {name} WHERE id % 6 = 0",
        f"UPDATE {name} SET s = 'k1 updated' WHERE id % 4 = 1",
        f"MERGE INTO {name} t USING (SELECT id FROM range(15, 25)) n ON t.id = n.id"
        " WHEN MATCHED THEN UPDATE SET x = -1"
        " WHEN NOT MATCHED THEN INSERT (id, s, d, ts, x) VALUES (n.id, 'new', 0, null, 0)",
        f"CALL system.rewrite_data_files('{name}', options => map('rewrite-all', 'true'))",
        f"DELETE FROM {name} WHERE id % 10 = 3",
    )
    table = assert_read_alike(spark, name, 6, FILTERS)
    assert not table.maintenance.verify(deep=True).problems
    for snapshot in table.snapshots() if version == 3 else ():
        scan = table.scan(selected_fields=LINEAGE, snapshot_id=snapshot.snapshot_id)
        assert_same_rows(scan.to_arrow(), spark.rows(table, snapshot.snapshot_id, columns=LINEAGE))


def test_partition_evolution_through_an_upgrade(spark):
    name = create(spark, COLUMNS, "months(ts)", **{"write.delete.mode": "merge-on-read"})
    spark.sql(
        insert(name, -12, 4),
        f"ALTER TABLE {name} REPLACE PARTITION FIELD months(ts) WITH days(ts)",
        insert(name, 4, 12),
        f"DELETE FROM {name} WHERE id % 3 = 0",
        f"ALTER TABLE {name} SET TBLPROPERTIES ('format-version' = '3')",
        f"ALTER TABLE {name} ADD PARTITION FIELD x",
        insert(name, 12, 16),
        f"DELETE FROM {name} WHERE id IN (-1, 13)",
        f"CALL system.rewrite_manifests('{name}')",
    )
    assert_read_alike(spark, name, 5, FILTERS)


@pytest.mark.parametrize("form", ["parquet", "orc", "avro"])
def test_nested_schema_evolution(spark, form):
    pair = "struct<a: int, b: float>"
    columns = f"id int, s {pair}, l array<{pair}>, m map<int, {pair}>"
    name = create(spark, columns, **{"write.format.default": form})
    old, new = "named_struct('a', 1, 'b', 0.1)", "named_struct('b', 'text', 'wide', 5000000000)"
    changes = []
    for parent in "s", "l.element", "m.value":
        changes += [f"ALTER COLUMN {parent}.a TYPE long", f"RENAME COLUMN {parent}.a TO wide"]
        changes += [f"DROP COLUMN {parent}.b", f"ADD COLUMN {parent}.b string FIRST"]
    spark.sql(
        f"INSERT INTO {name} VALUES (0, {old}, array({old}, null), map(1, {old})),"
        " (1, null, null, map())",
        *(f"ALTER TABLE {name} {change}" for change in changes),
        f"INSERT INTO {name} VALUES (2, {new}, array({new}), map(1, {new}, 2, null))",
    )
    assert_read_alike(spark, name, 2, ["s.wide = 1", "s.b IS NULL"])


@pytest.mark.parametrize("form", ["parquet", "orc", "avro"])
def test_types_that_spark_lacks_with_equality_deletes(spark, form):
    columns = {
        "uuid": [bytes(16), b"\xff" * 16, bytes(range(16)), None],
        "time": [0, DAY - 1, 5, None],
        "fixed[2]": [b"ab", b"\xff\0", b"\0\0", None],
        "timestamp_ns": [-1, 1, 2**62, None],
        "timestamptz_ns": [-(2**62), 999, 1001, None],
        "decimal(38, 3)": [Decimal("-0.001"), Decimal(10**34), Decimal(0), None],
    }
    fields = [
        {"id": n, "name": f"c{n}", "type": kind, "required": False}
        for n, kind in enumerate(columns, 1)
    ]
    spec = [
        {
            "source-id": source,
            "field-id": 1000 + source,
            "name": f"p{source}",
            "transform": transform,
        }
        for source, transform in [(1, "bucket[3]"), (2, "identity"), (4, "day")]
    ]
    name, properties = spark.new_name(), {"format-version": "3", "write.format.default": form}
    spark.java_create(name, {"type": "struct", "fields": fields}, spec, properties)
    rows = pa.table(
        {f["name"]: pa.array(columns[f["type"]], arrow_type(f["type"])) for f in fields}
    )
    rows = rows.set_column(0, "c1", rows["c1"].cast(pa.uuid()))
    spark.java_append(name, rows)
    spark.java_delete_keys(name, rows.select(["c1", "c2", "c4"]).take([1, 3]))
    spark.java_append(name, rows.slice(1, 1))
    table = assert_read_alike(spark, name, 3, read=spark.java_rows)
    assert_same_rows(table.scan(fb.col("c2") > "00:00:00").to_arrow(), rows.slice(1, 2))
