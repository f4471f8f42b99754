"""The forms of INSERT, UPDATE, DELETE and MERGE that the comparison with DuckDB does not reach."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import floeberg as fb

ROWS = [(1, "a"), (2, "b")]
V3 = "TBLPROPERTIES ('format-version' = 3)"


def test_the_forms_of_insert(db, t):
    script = """
        INSERT INTO t AS alias (SELECT 3, 'c');
        WITH c AS (SELECT 4) INSERT INTO TABLE t (ID) FROM c;
        INSERT INTO t BY NAME WITH c AS (SELECT 'e' AS V, 5.4 AS id) FROM c;
        INSERT INTO t VALUES (7, 'g'), (6, 'f') ORDER BY 1 LIMIT 1;
        INSERT INTO t DEFAULT VALUES;
        INSERT INTO t SELECT id, id FROM t WHERE false"""
    assert db(script) == [(0, 0, 0)]
    assert db.rows() == [*ROWS, (3, "c"), (4, None), (5, "e"), (6, "f"), (None, None)]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("VALUES (1)", "each of 2 columns, but has 1"),
        ("SELECT 1, 'a', 3", "each of 2 columns, but has 3"),
        ("SELECT 1", "1 columns available but 2"),
        ("(id, ID) VALUES (1, 2)", "'ID' is given twice"),
        ("BY NAME SELECT 1 AS idd", "did you mean 'id'"),
        ("SELECT if(range < 200000, '1', 'x'), '' FROM range(200001)", "Could not convert"),
        ("PARTITION (v = 'a') VALUES (1)", "not partitioned by its values"),
    ],
)
def test_a_failed_insert_leaves_nothing(db, t, rest, message):
    with pytest.raises(fb.FloebergError, match=message):
        db(f"INSERT INTO t {rest}")
    assert db.table().metadata_location == t.metadata_location
    assert t.maintenance.remove_orphans(dt.timedelta(0), dry_run=True).paths == ()


def test_a_required_column_refuses_nulls(db):
    db("CREATE TABLE t (id int NOT NULL, v text); INSERT INTO t VALUES (1, 'a')")
    for statement in ("INSERT INTO t (v) VALUES ('b')", "UPDATE t SET id = NULL"):
        with pytest.raises(fb.SchemaError, match="id"):
            db(statement)
    assert db.rows() == ROWS[:1]


def test_defaults_of_every_type(db):
    key = uuid.UUID(int=5)
    columns = {
        "boolean DEFAULT true": True,
        "int DEFAULT -1 NOT NULL": -1,
        "float DEFAULT 0.5": 0.5,
        "decimal(9, 2) DEFAULT 1.005": Decimal("1.01"),
        "text DEFAULT 'it''s'": "it's",
        "date DEFAULT DATE '2024-03-05'": dt.date(2024, 3, 5),
        "time DEFAULT '10:30'": dt.time(10, 30),
        "timestamptz DEFAULT '2024-03-05 09:00:00+09'": dt.datetime(
            2024, 3, 5, tzinfo=dt.timezone.utc
        ),
        f"uuid DEFAULT '{key}'": key,
        r"fixed(2) DEFAULT '\x00\xff'::blob": b"\0\xff",
        "int[] DEFAULT [1, NULL]": [1, None],
        "map(text, int) DEFAULT MAP {'a': 1}": [("a", 1)],
        "struct(a int) DEFAULT NULL": None,
    }
    defined = ", ".join(f"c{number} {rest}" for number, rest in enumerate(columns))
    db(f"""
        CREATE TABLE t ({defined}, ns timestamp_ns DEFAULT '1970-01-01 00:00:00.000000001') {V3};
        INSERT INTO t DEFAULT VALUES; INSERT INTO t (c1) SELECT -1;
        INSERT INTO t (c1, c4) VALUES (7, DEFAULT); UPDATE t SET c1 = DEFAULT WHERE c1 = 7""")
    rows = db.table().scan().to_arrow()
    assert rows["ns"].cast(pa.int64()).to_pylist() == [1] * 3
    assert [[*row.values()] for row in rows.drop(["ns"]).to_pylist()] == [[*columns.values()]] * 3


def test_overwrite_is_static_unless_the_script_says_otherwise(db):
    db("""
        CREATE TABLE t (id int, day date, city text) PARTITIONED BY (day, city);
        INSERT INTO t PARTITION (day = '2024-03-05') VALUES (1, 'Oslo'), (2, 'Rome');
        INSERT INTO t PARTITION (city = NULL, day) SELECT 3, '2024-03-06'""")

    def ids_after(script, *parameters):
        return db(script, parameters), [row[0] for row in db.rows()]

    dynamic = "SET spark.sql.sources.partitionOverwriteMode = dynamic;"
    insert = "INSERT OVERWRITE t PARTITION (day = ?, city) VALUES (?, 'Oslo')"
    assert ids_after(dynamic + insert, "2024-03-05", 4) == ([(0, 1, 1)], [2, 3, 4])
    assert ids_after(insert, "2024-03-05", 5) == ([(0, 1, 2)], [3, 5])
    empty = "INSERT OVERWRITE t PARTITION (city = NULL) SELECT 1, NULL LIMIT 0"
    assert ids_after(dynamic + empty) == ([(0, 0, 0)], [3, 5])
    assert ids_after(empty) == ([(0, 0, 1)], [5])
    assert ids_after("INSERT OVERWRITE TABLE t VALUES (6, NULL, NULL)") == ([(0, 1, 1)], [6])
    assert ids_after("TRUNCATE TABLE t") == ([(0, 0, 1)], [])


def test_update_of_a_struct_field_and_of_a_qualified_column(db):
    db("CREATE TABLE t AS SELECT 1 AS id, {'a': 1, 'b': 2} AS p, false AS \"end\"")
    db('UPDATE t y SET p.a = y.p.b + 1, y.id = 2, "end" = y.end IS DISTINCT FROM true')
    assert db.rows() == [(2, {"a": 3, "b": 2}, True)]


@pytest.mark.parametrize(
    ("source", "alias"),
    [
        ("u", "u"),
        ("db.u AS s", "s"),
        ("(FROM u) s (v, id)", "s"),
        ("(FROM u)", None),
        ("'{}'", "new"),
    ],
)
def test_merge_with_sparks_stars(db, t, tmp_path, source, alias):
    file = tmp_path / "new.csv"
    file.write_text("v,id\nx,2\ny,3\n")
    db(f"CREATE TABLE u AS FROM '{file}'")
    on = f"ON t.id = {alias}.id" if alias else "USING (id)"
    merge = f"""
        MERGE INTO t USING {source.format(file)} {on}
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED BY TARGET THEN INSERT *
        WHEN NOT MATCHED BY SOURCE THEN DELETE"""
    assert db(merge) == [(1, 1, 1)]
    assert db.rows() == [(2, "x"), (3, "y")]


def test_columns_named_with_their_namespace(db, t):
    db("""
        CREATE TABLE u AS SELECT 2 AS id;
        MERGE INTO db.t USING db.u ON DB.t.id = db.u.id WHEN MATCHED THEN DELETE;
        UPDATE db.t SET id = "db".t.id + (SELECT count(*) FROM db.t.snapshots), v = 'db.t.v'""")
    assert db.rows() == [(3, "db.t.v")]


def test_merge_from_an_earlier_version(db, t):
    first = t.current_snapshot().snapshot_id
    for source in (f"t VERSION AS OF {first} s", f"t AS s AT (VERSION => {first})"):
        db(f"TRUNCATE t; MERGE INTO t USING {source} USING (id) WHEN NOT MATCHED THEN INSERT *")
        assert db.rows() == ROWS


def test_merge_with_schema_evolution(db, t):
    merge = """
        MERGE WITH SCHEMA EVOLUTION INTO t USING new ON t.id = new.id
        WHEN MATCHED THEN UPDATE SET * EXCEPT (v)
        WHEN NOT MATCHED THEN INSERT VALUES (new.id, DEFAULT, 0)"""
    db(merge, tables={"new": pa.table({"id": [2, 3], "v": ["x", "y"], "n": [20, 30]})})
    assert db.rows() == [(1, "a", None), (2, "b", 20), (3, None, 0)]


@pytest.mark.parametrize("value", ["unnest([7, 8])", "row_number() OVER ()"])
def test_a_value_is_one_value_from_one_row(db, t, value):
    clause = f"WHEN NOT MATCHED THEN INSERT (id) VALUES ({value})"
    with pytest.raises(fb.QueryError, match="cannot be used here"):
        db(f"MERGE INTO t USING (SELECT 9) ON false {clause}")


def test_an_error_suggests_no_hidden_column(db, t):
    with pytest.raises(fb.QueryError, match="adress") as raised:
        db("DELETE FROM t WHERE adress = 1")
    assert "floeberg" not in str(raised.value)
