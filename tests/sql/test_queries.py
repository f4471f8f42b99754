import datetime as dt
import re
import resource
import subprocess
import sys
import uuid

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.engines.duckdb import database
from tests.convert.test_writing import EVERY_TYPE
from tests.support.oracles import assert_same_rows


def one(catalog, query, *arguments, **options):
    [row] = catalog.sql(query, *arguments, **options).to_pylist()
    [value] = row.values()
    return value


def test_joins_aggregates_and_ctes(catalog, sales):
    catalog.write("geo.cities", {"city": ["서울", "Lima"], "country": ["KR", "PE"]})
    query = """
        WITH sales AS (SELECT * FROM sales WHERE id < ?)
        SELECT country, sum(id)::int AS total FROM sales JOIN geo.cities USING (city)
        GROUP BY ALL ORDER BY ALL
    """
    assert catalog.sql(query, [8]).to_pydict() == {"country": ["KR", "PE"], "total": [4, 6]}


@pytest.mark.parametrize(
    "name", ["shop.sales", "SHOP.Sales", "sales", '"default".shop.sales', '"shop"."sales"']
)
def test_ways_to_name_a_table(catalog, sales, name):
    assert one(catalog, f"SELECT count(sales.id) FROM {name}") == 20


def test_odd_and_deep_names(catalog):
    catalog.write(("a", "b", "t"), {"n": [1]})
    catalog.write(("a", "b", "c", "t"), {"n": [2]})
    catalog.write(("main", 'x"; DROP 표'), {"n": [4]})
    catalog.write("temp.t", {"n": [8]})
    tables = ["a.b.t", '"a.b.c".t', 'main."x""; DROP 표"', "temp.t"]
    query = " UNION ALL ".join(f"FROM {name}" for name in tables)
    assert one(catalog, f"SELECT sum(n)::int FROM ({query})") == 15


def test_a_bare_name_must_be_unique_or_have_a_namespace(catalog, sales):
    catalog.write("old.sales", {"id": [1]})
    with pytest.raises(fb.QueryError, match=r"old\.sales or shop\.sales"):
        catalog.sql("FROM sales")
    assert one(catalog, "SELECT count(*) FROM sales", namespace="old") == 1


@pytest.mark.parametrize("name", ["shop.sales", "SHOP.sales", "sales", '"default".shop.sales'])
def test_a_given_table_hides_the_catalogs_under_each_of_its_names(catalog, sales, name):
    tables = {"shop.Sales": sales.scan("id < 3")}
    assert one(catalog, f"SELECT count(*) FROM {name}", tables=tables) == 3
    assert one(catalog, f"SELECT count(*) FROM {name}", tables=tables, namespace="shop") == 3


def test_what_is_given_must_hold_rows(catalog):
    with pytest.raises(fb.InvalidArgumentError, match=r"not a builtins\.str"):
        catalog.sql("FROM t", tables={"t": "shop.sales"})


def test_show_tables(catalog, sales):
    catalog.write("system.t", {"n": [1]})

    def shown(query, **options):
        return catalog.sql(query, **options)["name"].to_pylist()

    assert shown("show tables;") == ["shop.sales", "system.t"]
    assert shown("SHOW TABLES", namespace="shop", tables={"x": sales}) == ["shop.sales", "x"]
    assert shown("SHOW ALL TABLES", namespace="shop") == ["shop.sales", "system.t"]
    assert one(catalog, 'FROM "default".system.t') == 1


def test_names_that_duckdb_would_confuse(catalog):
    catalog.write("db.t", {"n": [1]})
    catalog.write("db.T", {"n": [2]})
    assert (one(catalog, "FROM db.t"), one(catalog, "FROM db.T")) == (1, 2)
    catalog.write("main.t", {"n": [3]})
    for query in ("FROM db.t UNION FROM db.T", "FROM t UNION FROM main.t"):
        with pytest.raises(fb.QueryError, match="cannot tell"):
            catalog.sql(query, namespace="db")


def test_each_table_is_loaded_once_for_a_query(catalog, warehouse, sales, monkeypatch):
    load, rival = catalog._backend.load, fb.load_catalog(warehouse=warehouse)

    def load_then_commit(name):
        state = load(name)
        rival.load_table(name).append({"id": [99]})
        return state

    monkeypatch.setattr(catalog._backend, "load", load_then_commit)
    query = "SELECT [(SELECT count(*) FROM shop.sales), (SELECT count(*) FROM sales)]"
    assert one(catalog, query) == [20, 20]
    assert one(catalog, query) == [21, 21]


def test_scans_stand_in_for_the_past_and_deletes_apply(catalog, sales):
    before = sales.scan(snapshot_id=sales.current_snapshot().snapshot_id)
    sales.set_properties({"write.delete.mode": "merge-on-read"}).delete("id IN (3, 9)")
    query = "SELECT id FROM before EXCEPT SELECT id FROM shop.sales ORDER BY id"
    assert catalog.sql(query, tables={"before": before})["id"].to_pylist() == [3, 9]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {t} a LEFT JOIN {t} b ON a.id = b.id + 4 WHERE b.key IS NULL",
        "SELECT count(*) FROM {t} a RIGHT JOIN {t} b ON a.id = b.id + 4 WHERE a.key IS NULL",
        "SELECT count(*) FROM {t} a, {t} b WHERE a.ts::date = '2024-03-05'",
        "SELECT count(*) FROM {t} a, {t} b WHERE a.price = 1 OR b.price = 2",
        "SELECT count(*) FROM {t} a(price, k, d, t, c, p) WHERE NOT p = 3 AND price = 4",
        "SELECT count(*) FROM {t} WHERE price = 1 OR id IN (SELECT id FROM {t} WHERE price = 2)",
        "SELECT count(*) FROM {t} a WHERE EXISTS (FROM {t} b WHERE a.price = 1 AND b.id = 9)",
        "SELECT sum(b.id) FROM {t} a ASOF JOIN {t} b ON a.id > b.id WHERE b.price = 1",
        "SELECT count(*) FROM (PIVOT {t} ON city USING sum(id) GROUP BY order_date)",
        "SET TimeZone = 'Asia/Seoul'; SELECT sum(id) FROM {t} WHERE ts::date = '2024-03-05'",
        "WITH RECURSIVE r(n) AS (SELECT min(id) FROM {t} UNION SELECT id FROM r, {t} "
        "WHERE id = n + 3) SELECT sum(n) FROM r",
        "SELECT count(*) FROM {t} a JOIN {t} b USING (price), {t} c WHERE price = 1",
        "SELECT count(*) FROM {t} c, (FROM {t}) NATURAL JOIN (SELECT 1 price) WHERE price = 1",
        "SELECT count(*) FROM query_table('{t}')",
        "SELECT count(*) FROM (FROM {t} WHERE price = 1 UNION ALL FROM query_table('{t}'))",
        "SELECT count(*) FROM (FROM {t} WHERE price = 1 UNION ALL FROM query('FROM ' || '{t}'))",
        "SELECT sum(count) FROM histogram({t}, id), {t} WHERE price = 1",
        "WITH RECURSIVE {bare} AS (SELECT id FROM {bare} UNION SELECT id + 1 FROM {bare} "
        "WHERE id < 30) SELECT count(*) FROM {bare}",
    ],
)
def test_conditions_prune_only_the_mention_that_they_are_about(catalog, sales, query):
    native = duckdb.connect()
    native.execute("SET TimeZone = 'UTC'")
    native.from_arrow(sales.scan().to_arrow()).create("t")
    [(expected,)] = native.execute(query.format(t="t", bare="t")).fetchall()
    assert one(catalog, query.format(t="shop.sales", bare="sales")) == expected


def test_explain_describe_and_files(catalog, sales, tmp_path):
    plan = catalog.sql("EXPLAIN FROM shop.sales WHERE id > 17")["explain_value"][0].as_py()
    assert re.search(r'Filters: "?id"? ?> ?17', plan)
    assert catalog.sql("DESCRIBE shop.sales")["column_name"].to_pylist()[:2] == ["id", "key"]
    catalog.sql(f"COPY (SELECT '한글', id FROM shop.sales WHERE id < 3) TO '{tmp_path}/few.csv'")
    assert one(catalog, f"SELECT count(*) FROM '{tmp_path}/few.csv' JOIN sales USING (id)") == 3


def test_every_type_and_an_empty_table(catalog):
    table = catalog.write("db.t", EVERY_TYPE)
    assert_same_rows(catalog.sql("FROM db.t"), table.scan().to_arrow())
    assert table.to_polars().collect().equals(table.scan().to_polars())
    empty = catalog.create_table("db.empty", EVERY_TYPE.schema)
    assert catalog.sql("FROM db.empty").shape == (0, EVERY_TYPE.num_columns)
    assert empty.to_polars().collect().shape == (0, EVERY_TYPE.num_columns)


def test_polars_takes_nested_uuids(catalog):
    key = uuid.UUID(int=7)
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", {"one": "struct<key: uuid>", "many": "list<uuid>"})
    assert table.to_polars().collect().shape == (0, 2)
    table.append([{"one": {"key": key}, "many": [key]}])
    assert table.to_polars().collect().rows() == [({"key": key.bytes}, [key.bytes])]


@pytest.mark.parametrize("dictionary", [True, False])
def test_strings_and_decimals_however_a_file_stores_them(catalog, tmp_path, dictionary):
    """DuckDB is given them in compact types, which only some files hold ready."""
    count = 70_000
    rows = pa.table(
        {
            "few": [[None, "", "서울"][n % 3] for n in range(count)],
            "many": [f"{n:040}" if n % 7 else None for n in range(count)],
            "none": pa.nulls(count, pa.string()),
            "cents": pa.array(
                [n - 9 if n % 5 else None for n in range(count)], pa.decimal128(18, 2)
            ),
        }
    )
    for folder, as_integer in (("a", True), ("__HIVE_DEFAULT_PARTITION__", False)):
        (path := tmp_path / "files" / f"part={folder}").mkdir(parents=True)
        options = {"use_dictionary": dictionary, "store_decimal_as_integer": as_integer}
        pq.write_table(rows, path / "0.parquet", **options)
    table = catalog.add_files("db.t", tmp_path / "files")
    table.update_schema().add_column("new", "string").add_column("fee", "decimal(12, 2)").commit()
    for where in ("true", "few = '서울'", f"many >= '{69_000:040}'"):
        assert catalog.sql(f"FROM db.t WHERE {where}").equals(table.scan(where).to_arrow())


def test_times_are_in_utc(catalog, sales):
    found = catalog.sql("SELECT ts FROM sales WHERE ts = $at", {"at": "2024-03-05 07:00"})
    assert found.schema.types == [pa.timestamp("us", "UTC")]
    assert found["ts"].to_pylist() == [dt.datetime(2024, 3, 5, 7, tzinfo=dt.timezone.utc)]


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ("FROM shop.sale", fb.NoSuchTableError, "did you mean 'shop.sales'"),
        ("FROM sale", fb.NoSuchTableError, "did you mean 'shop.sales'"),
        ("FROM catalog", fb.NoSuchTableError, "no table 'catalog'"),
        ("PIVOT shop.sale ON city USING sum(id)", fb.NoSuchTableError, "did you mean 'shop.sales'"),
        ("COPY (FROM sale) TO 'a.csv'", fb.NoSuchTableError, "did you mean 'shop.sales'"),
        ("SELECT prize FROM shop.sales", fb.QueryError, "price"),
        ("SELEC 1", fb.QueryError, "SELEC"),
        ("SELECT city::int FROM shop.sales", fb.QueryError, "Conversion"),
        (" -- nothing", fb.QueryError, "empty"),
        ("DELETE FROM shop.sales", fb.QueryError, "only reads"),
        ("CREATE TABLE copy AS FROM shop.sales", fb.QueryError, "only reads"),
        ("SELECT '\udc80'", fb.InvalidArgumentError, "Unicode"),
    ],
    ids=ascii,
)
def test_errors(catalog, sales, query, error, message):
    with pytest.raises(error, match=message):
        catalog.sql(query)


def test_a_scan_keeps_its_filter_columns_and_limit(catalog):
    rows = [{"id": n, "at": {"x": n % 3, "y": -n}, "other": "o"} for n in range(10)]
    table = catalog.write("db.t", rows)
    view = table.scan("id > 1", ["at.x", "id"]).to_duckdb("v")
    table.append(rows)
    query = 'SELECT "at" FROM v WHERE "at".x = 2 AND id < 8'
    assert view.sql(query).fetchall() == [({"x": 2},), ({"x": 2},)]
    first = table.scan("id > 1", limit=3).to_duckdb("v")
    assert first.sql("SELECT id FROM v WHERE id > 3").fetchall() == [(4,)]


def test_engines_take_a_scan_as_an_arrow_stream(sales):
    scan = sales.scan("id < 3", ["id"])
    assert duckdb.connect().from_arrow(scan).fetchall() == [(0,), (1,), (2,)]
    assert pl.DataFrame(scan)["id"].to_list() == [0, 1, 2]


def test_a_missing_engine_gives_the_install_command(catalog, sales, monkeypatch):
    for module in ("duckdb", "polars", "ray.data"):
        monkeypatch.setitem(sys.modules, module, None)
    calls = {"duckdb": lambda: catalog.sql("SELECT 1"), "polars": sales.to_polars}
    for extra, call in (calls | {"ray": sales.scan().to_ray}).items():
        with pytest.raises(fb.UnsupportedError, match=rf"pip install .*\[{extra}\]"):
            call()


def test_a_process_ends_with_queries_half_read(catalog, warehouse):
    catalog.write("db.t", pa.table({"n": range(1_000_000)}), partition_by="bucket(8, n)")
    program = f"""
import floeberg as fb
from floeberg.engines.duckdb import database
table = fb.load_catalog(warehouse={str(warehouse)!r}).load_table("db.t")
result = table.to_duckdb("t").execute("FROM t")
frames = iter(table.to_polars().head(5).collect()["n"])
print(len(result.fetchone()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"1\n", b"")


def test_a_process_that_can_open_no_more_files_gets_an_error(catalog):
    database._idle.clear()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(fb.StorageError, match="cannot start DuckDB"), database.borrowed():
            pass
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert one(catalog, "SELECT 1") == 1
