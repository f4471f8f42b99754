"""Statements that define tables, views and namespaces."""

import datetime as dt
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.errors import NoSuchViewError
from floeberg.spec.metadata import SnapshotRef

ROWS = [(1, "a"), (2, "b")]
V3 = "TBLPROPERTIES ('format-version' = 3)"


def layout(table):
    return [(field.field_id, field.name, field.transform) for field in table.spec().fields]


def test_type_names_of_duckdb_spark_and_iceberg(db):
    types = {
        "TINYINT": "int",
        "int8": "long",
        "UBIGINT": "decimal(20, 0)",
        "DOUBLE PRECISION": "double",
        "NUMERIC": "decimal(18, 3)",
        "DECIMAL(5)": "decimal(5, 0)",
        "VARCHAR(3)": "string",
        "TIMESTAMP": "timestamp",
        "TIMESTAMP_LTZ": "timestamptz",
        "timestamp with time zone": "timestamptz",
        "fixed[4]": "fixed[4]",
        "geography(EPSG:4269, karney)": "geography(EPSG:4269, karney)",
        "BLOB[][]": "list<list<binary>>",
        "ARRAY<MAP<STRING, LONG NOT NULL>>": "list<map<string, long not null>>",
        'STRUCT("a b" MAP(INT, UUID), c BOOL)[]': 'list<struct<"a b": map<int, uuid>, c: boolean>>',
        "struct<a: int not null, b date comment 'x'>": "struct<a: int not null, b: date>",
    }
    db(f"CREATE TABLE t ({', '.join(f'c{at} {name}' for at, name in enumerate(types))},) {V3}")
    assert [str(field.field_type) for field in db.table().schema().fields] == [*types.values()]


def test_create_with_every_clause(db, tmp_path):
    script = """
        CREATE TABLE IF NOT EXISTS t (id bigint NOT NULL COMMENT 'the key', ts timestamp)
        USING iceberg PARTITIONED BY (bucket(4, ID), days(ts), city string)
        LOCATION ? COMMENT 'Sales'
        TBLPROPERTIES ('owner' 'ops', write.parquet.compression-level = 3, "flag" = true);
        CREATE TABLE IF NOT EXISTS t (other int)"""
    assert db(script, [str(tmp_path / "t")]) == []
    table = db.table()
    assert str(table.schema()).splitlines() == [
        "id: long not null  -- the key",
        "ts: timestamp",
        "city: string",
    ]
    assert [transform for *_, transform in layout(table)] == ["bucket[4]", "day", "identity"]
    assert table.location() == str(tmp_path / "t")
    wanted = {"comment": "Sales", "owner": "ops", "flag": "true"}
    assert (wanted | {"write.parquet.compression-level": "3"}).items() <= table.properties.items()


def test_create_from_a_query(db):
    query = "SELECT 1::tinyint AS n, sum(2) AS n, uuid() AS u, [true] AS l, now() AS ts"
    assert db(f"CREATE TABLE t PARTITIONED BY (hour(ts)) AS {query}") == [(0, 1, 0)]
    assert str(db.table().schema()).splitlines() == [
        *("n: int", "n_1: decimal(38, 0)", "u: uuid", "l: list<boolean>", "ts: timestamptz")
    ]
    assert db("CREATE TABLE u (a, b) AS SELECT 1, 2 WITH NO DATA") == [(0, 0, 0)]
    assert db.table("u").schema().column_names == ["a", "b"]


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("CREATE TABLE u AS SELECT error('no')::int AS n", fb.QueryError),
        ("CREATE TABLE u AS SELECT INTERVAL 1 DAY AS n", fb.SchemaError),
        ("CREATE TABLE u AS SELECT ['101'::BIT] AS n", fb.SchemaError),
        ("CREATE TABLE u (a int, A int)", fb.SchemaError),
        ("CREATE TABLE u (a int DEFAULT 1)", fb.SchemaError),
        ("CREATE TABLE u (a int) PARTITIONED BY (day(a))", fb.SchemaError),
        ("CREATE TABLE nowhere.u (a int)", fb.NoSuchNamespaceError),
        ("REPLACE TABLE u (a int)", fb.NoSuchTableError),
        ("REPLACE TABLE t AS SELECT error('no')::int AS n", fb.QueryError),
        ("REPLACE TABLE t (a int) TBLPROPERTIES ('format-version' = 1)", fb.InvalidArgumentError),
        ("ALTER TABLE t ADD COLUMNS (a int, b int NOT NULL)", fb.SchemaError),
        ("ALTER TABLE t ALTER id TYPE string", fb.SchemaError),
        ("ALTER TABLE t DROP PARTITION FIELD id", fb.SchemaError),
        ("ALTER TABLE t DROP IDENTIFIER FIELDS id", fb.SchemaError),
        ("ALTER TABLE t CREATE BRANCH main", fb.InvalidArgumentError),
        ("ALTER TABLE t REPLACE TAG missing", fb.NoSuchSnapshotError),
        ("ALTER TABLE db.t.branch_main ADD COLUMN a int", fb.QueryError),
        ("DROP TABLE u", fb.NoSuchTableError),
        ("DROP VIEW t", NoSuchViewError),
        ("DROP NAMESPACE db", fb.NamespaceNotEmptyError),
        ("USE nowhere", fb.NoSuchNamespaceError),
    ],
)
def test_a_failed_definition_changes_nothing(db, t, statement, error):
    with pytest.raises(error):
        db(statement)
    assert db.catalog.list_tables("db") == [("db", "t")]
    assert db.table().metadata_location == t.metadata_location


@pytest.mark.parametrize("version", [1, 2, 3])
def test_replacing_keeps_the_history(db, version):
    db(f"""
        CREATE TABLE t PARTITIONED BY (bucket(2, id), day(ts), gone)
        TBLPROPERTIES ('format-version' = {version}, 'kept' = 'yes')
        AS SELECT 1 AS id, DATE '2024-03-05' AS ts, 'x' AS gone""")
    old = db.table()
    db(
        "REPLACE TABLE t PARTITIONED BY (ts, bucket(2, id)) "
        "AS SELECT gone AS new, 'z' AS ts, id FROM t"
    )
    table = db.table()
    assert [field.field_id for field in table.schema().fields] == [4, 5, 1]
    voids = [(1001, "ts_day", "void"), (1002, "gone", "void")]
    fields = [(1003, "ts", "identity"), (1000, "id_bucket_2", "bucket[2]")]
    assert layout(table) == ([fields[1], *voids, fields[0]] if version == 1 else fields)
    assert (table.format_version, table.properties["kept"]) == (version, "yes")
    assert table.current_snapshot().parent_snapshot_id is None
    assert len(table.metadata.metadata_log) == len(old.metadata.metadata_log) + 1
    assert db.rows() == [("x", "z", 1)]
    first = old.current_snapshot().snapshot_id
    assert table.scan("ts = '2024-03-05'", snapshot_id=first).to_arrow() == old.scan().to_arrow()
    assert table.maintenance.verify(deep=True).ok
    assert table.maintenance.expire_snapshots(dt.timedelta(0)).data_files == 1
    db("UPDATE t SET id = 2; CALL system.rewrite_manifests('t')")
    db("FROM db.t.files; FROM db.t.partitions")
    db("CREATE OR REPLACE TABLE t (id text)")
    assert (db.rows(), db.table().current_snapshot()) == ([], None)


def test_old_snapshots_keep_the_type_of_a_column_that_was_replaced(db):
    db("CREATE TABLE t AS SELECT 1000 AS id, 'old' AS v; ALTER TABLE t CREATE TAG old")
    db("REPLACE TABLE t AS SELECT 'text' AS id, 2.5::double AS v")
    table = db.table()
    assert [field.field_id for field in table.schema().fields] == [1, 2]
    assert db("FROM t VERSION AS OF 'old' WHERE id > 999 AND v = 'old'") == [(1000, "old")]
    assert db("SELECT readable_metrics.id.lower_bound FROM t.files VERSION AS OF 'old'") == [
        (1000,)
    ]
    assert table.maintenance.verify(deep=True).ok


def test_replacing_and_other_writers(db, t, meanwhile):
    meanwhile("INSERT INTO t VALUES (3, 'c')")
    db("REPLACE TABLE t AS SELECT 1 AS id, 2 AS new")
    assert (db.rows(), len(db.table().snapshots())) == ([(1, 2)], 3)
    meanwhile("ALTER TABLE t ADD COLUMN takes_the_id text")
    with pytest.raises(fb.CommitConflictError):
        db("REPLACE TABLE t AS SELECT 5 AS newer")
    meanwhile("REPLACE TABLE t (id date)")
    with pytest.raises(fb.CommitConflictError):
        db("INSERT INTO t (id) VALUES (4)")
    meanwhile("CREATE TABLE u AS SELECT 1 AS theirs")
    assert db("CREATE TABLE IF NOT EXISTS u AS SELECT 2 AS ours") == [(0, 0, 0)]
    assert (db.rows(), db.rows("u")) == ([], [(1,)])


def test_columns(db, t):
    db(f"""
        ALTER TABLE t SET {V3};
        ALTER TABLE t ADD COLUMNS (p struct<a: int, b: int> FIRST,
            n int NOT NULL DEFAULT 7 AFTER id);
        ALTER TABLE t ADD p.c int[] COMMENT 'new' AFTER a, gone date;
        ALTER TABLE t ADD COLUMN IF NOT EXISTS N text;
        ALTER TABLE t DROP COLUMN IF EXISTS missing, gone, p.b;
        ALTER TABLE t RENAME COLUMN v TO "the value";
        ALTER TABLE t ALTER COLUMN id TYPE bigint FIRST;
        ALTER TABLE t ALTER p.c.element SET DATA TYPE long;
        ALTER TABLE t ALTER n DROP NOT NULL; ALTER TABLE t ALTER n SET DEFAULT 8;
        ALTER TABLE t ALTER id SET NOT NULL;
        COMMENT ON COLUMN t.id IS 'the key'; COMMENT ON TABLE t IS 'Sales';
        INSERT INTO t (id) VALUES (3);
        ALTER TABLE t ALTER n DROP DEFAULT; INSERT INTO t (id) VALUES (4);
        ALTER TABLE IF EXISTS missing DROP COLUMN a""")
    schema = db.table().schema()
    assert str(schema).splitlines() == [
        *(
            "id: long not null  -- the key",
            "p: struct<a: int, c: list<long>>",
            "n: int",
            '"the value": string',
        )
    ]
    assert [schema.find_field(name).doc for name in ("id", "p.c")] == ["the key", "new"]
    assert db.table().properties["comment"] == "Sales"
    assert db("SELECT n FROM t ORDER BY id") == [(7,), (7,), (8,), (None,)]


def test_not_null_is_checked_on_every_branch_and_against_other_writers(db, t, meanwhile):
    db("ALTER TABLE t CREATE BRANCH b; UPDATE db.t.branch_b SET v = NULL")
    with pytest.raises(fb.SchemaError, match="nulls on the branch 'b'"):
        db("ALTER TABLE t ALTER v SET NOT NULL")
    meanwhile("INSERT INTO t (v) VALUES ('c')")
    with pytest.raises(fb.SchemaError, match="nulls on the branch 'main'"):
        db("ALTER TABLE t ALTER id SET NOT NULL")


def test_partition_fields_order_identifiers_and_properties(db):
    db("""
        CREATE TABLE t (id int NOT NULL, k int NOT NULL, ts timestamp) TBLPROPERTIES (a = 1, b = 2);
        ALTER TABLE t ADD PARTITION FIELD bucket(8, id) AS shard;
        ALTER TABLE t ADD PARTITION FIELD date(ts); ALTER TABLE t ADD PARTITION FIELD k;
        ALTER TABLE t REPLACE PARTITION FIELD ts_day WITH hours(ts) AS h;
        ALTER TABLE t DROP PARTITION FIELD bucket(id, 8);
        ALTER TABLE t WRITE ORDERED BY ts DESC NULLS FIRST, truncate(10, id);
        ALTER TABLE t SET IDENTIFIER FIELDS id, k; ALTER TABLE t DROP IDENTIFIER FIELDS k;
        ALTER TABLE t UNSET TBLPROPERTIES IF EXISTS ('a', 'missing')""")
    table = db.table()
    assert layout(table) == [(1002, "k", "identity"), (1003, "h", "hour")]
    assert [(f.transform, f.direction, f.null_order) for f in table.sort_order().fields] == [
        *[("identity", "desc", "nulls-first"), ("truncate[10]", "asc", "nulls-first")]
    ]
    assert table.schema().identifier_field_names() == {"id"}
    assert [table.properties.get(key) for key in "ab"] == [None, "2"]
    db("ALTER TABLE t WRITE UNORDERED")
    assert db.table().sort_order().is_unsorted


def test_branches_and_tags(db):
    db("""
        CREATE TABLE t (id int); ALTER TABLE t CREATE BRANCH early RETAIN 1 DAYS;
        INSERT INTO db.t.branch_early VALUES (0); INSERT INTO t VALUES (1)""")
    first = db.table().current_snapshot().snapshot_id
    script = """
        INSERT INTO t VALUES (2);
        ALTER TABLE t CREATE TAG `v-1` AS OF VERSION $1 RETAIN 2 HOURS;
        ALTER TABLE t CREATE TAG IF NOT EXISTS `v-1`;
        ALTER TABLE t CREATE OR REPLACE BRANCH b WITH SNAPSHOT RETENTION 3 SNAPSHOTS 1 MINUTES;
        ALTER TABLE t REPLACE BRANCH b AS OF VERSION $1 RETAIN 1 MINUTES;
        ALTER TABLE t CREATE TAG gone; ALTER TABLE t DROP TAG gone;
        ALTER TABLE t DROP BRANCH IF EXISTS missing"""
    db(script, [first])
    refs = db.table().refs()
    assert sorted(refs) == ["b", "early", "main", "v-1"]
    assert refs["v-1"] == SnapshotRef(first, "tag", max_ref_age_ms=7_200_000)
    assert refs["b"] == SnapshotRef(first, "branch", 3, 60_000, 60_000)
    assert (db.rows("db.t.branch_early"), db.rows()) == ([(0,)], [(1,), (2,)])


def test_rename_and_drop(db, t, catalog):
    db("CREATE SCHEMA old; ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO old.t")
    db("DROP TABLE old.T")
    assert catalog.list_tables("db") == catalog.list_tables("old") == []
    assert db("CALL system.register_table('back', ?)", [t.metadata_location])[0][1:] == (2, 1)
    db("DROP TABLE IF EXISTS nowhere.t; DROP TABLE IF EXISTS t PURGE; DROP TABLE back PURGE")
    assert not [file for file in Path(t.location()).rglob("*") if file.is_file()]


def test_namespaces(catalog):
    catalog.execute("""
        CREATE DATABASE shop COMMENT 'Shops' WITH DBPROPERTIES (a = 1, b = 2);
        CREATE SCHEMA IF NOT EXISTS SHOP; CREATE NAMESPACE Shop.eu;
        ALTER NAMESPACE shop SET PROPERTIES (c = 3); ALTER NAMESPACE shop UNSET PROPERTIES (a);
        CREATE SCHEMA gone; DROP SCHEMA gone RESTRICT; DROP SCHEMA IF EXISTS gone;
        USE shop.eu; CREATE TABLE t (id int); INSERT INTO shop.eu.t VALUES (1)""")
    assert catalog.list_namespaces() == [("shop",)]
    assert catalog.load_namespace_properties("shop") == {"comment": "Shops", "b": "2", "c": "3"}
    assert catalog.load_table("shop.eu.t").scan().count() == 1


def test_views(db, t, catalog):
    db("""
        CREATE VIEW w (n) COMMENT 'Ids' TBLPROPERTIES (a = 1) AS SELECT id FROM t WHERE v <> ';';
        CREATE VIEW IF NOT EXISTS W AS SELECT 1;
        ALTER VIEW w SET TBLPROPERTIES (b = 2); ALTER VIEW w UNSET TBLPROPERTIES (a)""")
    assert db("SELECT sum(n) FROM w") == [(3,)]
    assert {"comment": "Ids", "b": "2"}.items() <= catalog.load_view("db.w").properties.items()
    assert "a" not in catalog.load_view("db.w").properties
    assert db("CREATE OR REPLACE VIEW w AS SELECT 5; ALTER VIEW w RENAME TO x; FROM x") == [(5,)]
    with pytest.raises(fb.QueryError, match="a parameter in a view"):
        db("CREATE VIEW y AS SELECT ?", [1])
    db("DROP VIEW x; DROP VIEW IF EXISTS x")
    assert catalog.list_views("db") == []


def test_a_view_does_not_round_the_values_of_a_replaced_table(db):
    db("CREATE TABLE t (x INT); CREATE VIEW v AS FROM t; REPLACE TABLE t AS SELECT 2::DOUBLE x")
    assert db.rows("v") == [(2,)]
    with pytest.raises(fb.QueryError, match=r"column x of view db\.v no longer fits INTEGER"):
        db("INSERT INTO t VALUES (2.6); FROM v")
