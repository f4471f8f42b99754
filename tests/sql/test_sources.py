"""What a query can read besides a table's current rows."""

import datetime as dt
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import floeberg as fb

ROWS = {"id": [1, 2, 3], "name": ["a", "b", None]}


def one(catalog, query, *parameters, **options):
    return catalog.sql(query, *parameters, **options)[0][0].as_py()


@pytest.fixture
def first(sales):
    """The snapshot of 20 rows, which the tag `v1` keeps. `main` has 16, and `audit` has 21."""
    snapshot = sales.current_snapshot()
    refs = sales.manage_snapshots().create_tag(snapshot.snapshot_id, "v1")
    refs.create_branch(snapshot.snapshot_id, "audit").commit()
    time.sleep(0.002)
    sales.append([{"id": 99}], branch="audit")
    sales.delete("id < 4")
    return snapshot


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("shop.sales VERSION AS OF {id}", 20),
        ("shop.sales FOR SYSTEM_VERSION AS OF '{id}' s", 20),
        ("sales VERSION AS OF 'v1' AS s", 20),
        ("shop.sales VERSION AS OF 'audit'", 21),
        ("shop.sales VERSION AS OF 'main'", 16),
        ("shop.sales TIMESTAMP AS OF '{time}'", 20),
        ("shop.sales FOR TIMESTAMP AS OF TIMESTAMPTZ '{time}' s", 20),
        ("shop.sales TIMESTAMP AS OF now() + INTERVAL 1 DAY s", 16),
        ("shop.sales AT (VERSION => {id})", 20),
        ("shop.sales s AT (TIMESTAMP => TIMESTAMPTZ '{time}')", 20),
        ("shop.sales AT (VERSION => (SELECT snapshot_id FROM sales.refs WHERE name = 'v1'))", 20),
        ("shop.sales.branch_audit", 21),
        ("shop.sales.tag_v1", 20),
        ("shop.sales VERSION AS OF 'v1' old ANTI JOIN shop.sales USING (id)", 4),
        ("shop.sales VERSION AS OF 'v1' WHERE shop.sales.id < 6", 6),
        ("shop.sales WHERE city <> 'sales VERSION AS OF 1' -- FROM sales VERSION AS OF 2", 12),
    ],
)
def test_time_travel(catalog, first, source, count):
    moment = dt.datetime.fromtimestamp(0, dt.timezone.utc) + dt.timedelta(
        milliseconds=first.timestamp_ms
    )
    source = source.format(id=first.snapshot_id, time=moment.isoformat(" "))
    assert one(catalog, f"SELECT count(*) FROM {source}") == count


def test_a_version_as_a_parameter(catalog, first):
    query = "SELECT count(*) + ? FROM sales VERSION AS OF ? WHERE id < ?"
    assert one(catalog, query, [100, first.snapshot_id, 6]) == 106
    assert one(catalog, "SELECT count(*) FROM sales VERSION AS OF $ref", {"ref": "audit"}) == 21


def test_an_old_snapshot_has_its_own_columns(catalog, sales, first):
    sales.update_schema().rename_column("city", "town").commit()
    assert "city" in catalog.sql("FROM sales VERSION AS OF 'v1'").column_names
    assert "town" in catalog.sql("FROM sales VERSION AS OF 'audit'").column_names


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("sales VERSION AS OF 7", fb.NoSuchSnapshotError, "7"),
        ("sales VERSION AS OF 'v2'", fb.NoSuchSnapshotError, "v2"),
        ("sales TIMESTAMP AS OF '2001-01-01'", fb.NoSuchSnapshotError, "2001"),
        ("sales VERSION AS OF 1.5", fb.QueryError, "snapshot's id"),
        ("sales VERSION AS OF", fb.QueryError, "needs a value"),
        ("frame VERSION AS OF 1", fb.QueryError, "not an Iceberg table"),
        ("shop.sales.snapshot", fb.NoSuchTableError, "shop.sales.snapshot"),
    ],
)
def test_a_wrong_version(catalog, first, source, error, message):
    with pytest.raises(error, match=message):
        catalog.sql(f"FROM {source}", tables={"frame": ROWS})


@pytest.mark.parametrize(
    "kind",
    [
        "snapshots",
        "history",
        "refs",
        "manifests",
        "entries",
        "files",
        "data_files",
        "delete_files",
        "partitions",
    ],
)
def test_a_metadata_table_is_that_of_inspect(catalog, sales, first, kind):
    found, expected = catalog.sql(f"FROM shop.sales.{kind}"), getattr(sales.inspect, kind)()
    assert (found.column_names, len(found)) == (expected.column_names, len(expected))
    assert found[0].to_pylist() == expected[0].to_pylist()


def test_a_metadata_table_of_a_snapshot(catalog, first):
    query = "SELECT sum(record_count) FROM sales.files"
    assert (one(catalog, query), one(catalog, f"{query} VERSION AS OF 'v1'")) == (16, 20)


def test_a_table_hides_a_metadata_table_of_its_name(catalog, sales):
    catalog.write("shop.sales.files", ROWS)
    assert catalog.sql("FROM shop.sales.files").to_pydict() == ROWS


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        lambda rows: pa.table(rows).to_pylist(),
        lambda rows: pa.table(rows).to_reader(),
        lambda rows: ds.dataset(pa.table(rows)),
        lambda rows: duckdb.connect().from_arrow(pa.table(rows)),
    ],
)
def test_any_frame_can_be_read_twice(catalog, sales, make):
    query = """SELECT a.name, b.name AS next, s.city FROM f a JOIN f b ON b.id = a.id + 1
        JOIN sales s ON s.id = a.id WHERE a.name IN ('b', 'c')"""
    found = catalog.sql(query, tables={"f": make(ROWS)}).to_pylist()
    assert found == [{"name": "b", "next": None, "city": "Oslo"}]


def test_a_long_stream_is_kept_in_a_file(catalog, monkeypatch):
    monkeypatch.setattr("floeberg.engines.frames._MOST_BYTES_IN_MEMORY", 100)
    stream = pa.table({"n": range(1000)}).to_reader(max_chunksize=10)
    query = "SELECT sum(a.n) FROM f a JOIN f b USING (n)"
    assert one(catalog, query, tables={"f": stream}) == 499_500


def test_a_change_feed(catalog, sales, first):
    query = "SELECT _change_type, sum(id)::int AS total FROM feed GROUP BY 1"
    found = catalog.sql(query, tables={"feed": sales.changes(first.snapshot_id)})
    assert found.to_pylist() == [{"_change_type": "delete", "total": 6}]


def test_views_prune(catalog, one_day):
    catalog.create_view("shop.named", "SELECT id, order_date AS day FROM sales WHERE id <> 9")
    catalog.create_view("shop.fifth", "SELECT id FROM sales WHERE ts::date = '2024-03-05'")
    catalog.create_view("shop.outer", "SELECT * FROM named")
    assert one(catalog, "SELECT sum(id) FROM shop.outer WHERE day = '2024-03-05'") == 29
    assert one(catalog, "SELECT sum(id) FROM fifth") == 38


def test_the_names_in_a_view_are_not_those_of_its_reader(catalog, sales):
    catalog.create_view("shop.everything", "SELECT id FROM sales")
    query = "WITH sales AS (SELECT 1 AS id) SELECT count(*) FROM shop.everything"
    assert one(catalog, query) == 20
    assert one(catalog, "SELECT count(*) FROM everything", tables={"sales": ROWS}) == 20


def test_a_cycle_of_views_is_named(catalog, sales):
    catalog.create_view("shop.a", "SELECT 1 AS n")
    catalog.create_view("shop.b", "FROM a")
    catalog.create_view("shop.c", "FROM b")
    catalog.drop_view("shop.a")
    catalog.rename_view("shop.c", "shop.a")
    with pytest.raises(fb.QueryError, match=r"shop\.a -> shop\.b -> shop\.a"):
        catalog.sql("FROM shop.a")


def test_a_whole_catalog_in_the_users_connection(catalog, one_day):
    catalog.write("a.b.odd name", ROWS)
    catalog.create_view("shop.low", "SELECT id FROM sales WHERE id BETWEEN 8 AND 9")
    connection = duckdb.connect()
    assert catalog.to_duckdb(connection) is connection

    def ask(query):
        with connection.cursor() as cursor:
            return cursor.execute(query).fetchone()[0]

    queries = [
        "SELECT sum(id) FROM shop.sales WHERE order_date IN ('2024-03-05', '2025-01-01')",
        "SELECT sum(id) FROM shop.low",
        'SELECT sum(id) FROM a.b."odd name"',
    ]
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(ask, queries * 3)] == [38, 17, 6] * 3

    catalog.write("a.b.odd name", ROWS)
    assert ask(queries[2]) == 6
    catalog.to_duckdb(connection)
    assert ask(queries[2]) == 12


def test_the_users_own_names_are_left_alone(catalog, sales):
    connection = duckdb.connect().execute("CREATE SCHEMA shop; CREATE TABLE shop.mine AS SELECT 1")
    with pytest.raises(fb.QueryError, match="already has a database or schema 'shop'"):
        catalog.to_duckdb(connection)
    assert connection.sql("FROM shop.mine").fetchall() == [(1,)]


def test_a_broken_view_is_left_out_of_a_connection(catalog, sales):
    catalog.write("shop.old", ROWS)
    catalog.create_view("shop.broken", "FROM old")
    catalog.drop_table("shop.old")
    with pytest.warns(fb.FloebergWarning, match=r"left out 'shop\.broken'"):
        connection = catalog.to_duckdb()
    assert connection.sql("SELECT count(*) FROM shop.sales").fetchall() == [(20,)]


def test_a_lazy_frame_of_a_scan(one_day):
    frame = one_day.scan("id != 9", selected_fields=("id", "ts")).to_polars(lazy=True)
    assert frame.collect_schema().names() == ["id", "ts"]
    of_the_day = frame.filter(pl.col("ts").dt.date() == dt.date(2024, 3, 5))
    assert of_the_day.collect()["id"].to_list() == [8, 10, 11]


def test_a_lazy_frame_applies_the_scans_limit_before_its_own_filter(sales):
    scan = sales.scan("id < 4", limit=2)
    assert scan.to_polars(lazy=True).filter(pl.col("id") > 0).collect()["id"].to_list() == [1]
