"""Spark reads floeberg's views, and floeberg reads Spark's."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.sql.spark_text import spark_text
from tests.support.racing import rows, unique

SALES = pa.table(
    {
        "id": pa.array([1, 2, 3, 4, -7], pa.int32()),
        "price": pa.array([*map(Decimal, ["1.00", "2.50", "0.10"]), None, 7], pa.decimal128(9, 2)),
        "city": ["Oslo", "it's", "a\\b", None, "Oslo"],
        "day": [date(2024, 1, 31), date(2024, 3, 1), None, date(1969, 12, 31), date(2024, 3, 1)],
        "seen": [datetime(2024, 1, 1, hour) for hour in range(5)],
        "odd name": [0.5, None, -1.5, 2.0, 1e300],
    }
)
TRANSLATED = [
    "FROM sales",
    "SELECT * FROM sales WHERE id > 1 AND city IS NOT NULL -- a comment",
    """SELECT "odd name" * 2 AS "a`b", 'a\\b' = city AS x, city = 'it''s' AS y FROM sales""",
    "SELECT id / 3 AS a, price / 3 AS b, id % 3 AS c, -id AS d, abs(id) AS e FROM sales",
    "SELECT sum(id) a, sum(price) b, avg(price) c, avg(id) d, min(day) e, max(city) f FROM sales",
    "SELECT count(*) a, count(DISTINCT city) b, count(id) FILTER (id > 1) c FROM sales",
    "SELECT city, sum(price * id) AS total FROM sales GROUP BY ALL HAVING count(*) > 0",
    "SELECT id FROM sales ORDER BY price LIMIT 2 OFFSET 1",
    "SELECT id, rank() OVER (ORDER BY day) a, lag(id) OVER (ORDER BY price DESC) b FROM sales",
    "SELECT avg(price) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) a FROM sales",
    "SELECT CASE WHEN id > 2 THEN price ELSE id END a, coalesce(price, 0.5) b FROM sales",
    "SELECT nullif(id, 1) a, upper(city) || '!' b, length(city) c, year(day) d FROM sales",
    "SELECT id FROM sales WHERE day BETWEEN DATE '2024-01-01' AND '2024-02-01' OR id IN (3, 4)",
    "SELECT seen FROM sales WHERE seen >= TIMESTAMP '2024-01-01 02:00:00' AND city NOT LIKE 'O_l%'",
    "SELECT price::DOUBLE a, price::DECIMAL(5, 1) b, seen::DATE c, id::DECIMAL d FROM sales",
    "SELECT day - DATE '2024-01-01' AS a, day + 1 AS b FROM sales",
    "WITH o AS (FROM sales WHERE city ILIKE 'oslo') SELECT s.id, o.price FROM sales s "
    "LEFT JOIN o USING (id)",
    "SELECT id FROM sales s WHERE EXISTS (SELECT 1 FROM sales t WHERE t.id = s.id + 1)",
    "SELECT DISTINCT city FROM sales WHERE id NOT IN (SELECT id FROM sales WHERE price > 2)",
    "SELECT id FROM sales UNION ALL SELECT price FROM sales EXCEPT SELECT 1",
]
NOT_TRANSLATED = [
    "SELECT hash(id) FROM sales",
    "SELECT price::INT FROM sales",
    "SELECT price::VARCHAR FROM sales",
    "SELECT [1, 2][id] FROM sales",
    "SELECT concat(city, 'x') FROM sales",
    "SELECT * EXCLUDE (id) FROM sales",
    "SELECT * FROM sales a JOIN sales b USING (day)",
    "SELECT a.id FROM sales a ASOF JOIN sales b ON a.id > b.id",
    "SELECT DISTINCT ON (city) id FROM sales",
    "SELECT id FROM sales UNION BY NAME SELECT price FROM sales",
    "SELECT id FROM sales WHERE city LIKE 'a\\b'",
    "SELECT id FROM sales WHERE city = '${spark.master}'",
    "SELECT id FROM sales USING SAMPLE 1",
    "SELECT id FROM sales LIMIT 10%",
    "SELECT * FROM 'file.parquet'",
    "SELECT * FROM range(3)",
    "SELECT * FROM sales AT (VERSION => 1)",
    "PIVOT sales ON city",
]


def values(table):
    """The column names and the sorted rows, with floats rounded."""
    found = [
        tuple(f"{v:.12g}" if isinstance(v, float) else repr(v) for v in row.values())
        for row in table.to_pylist()
    ]
    return table.column_names, sorted(found)


@pytest.mark.parametrize("query", NOT_TRANSLATED)
def test_a_query_that_may_mean_something_else_in_spark_is_not_translated(query):
    assert spark_text(query, fb.Schema(())) is None


@pytest.fixture(scope="module")
def shop(spark):
    namespace = unique("ns")
    spark.catalog.write(f"{namespace}.sales", SALES)
    return namespace


@pytest.mark.servers
@pytest.mark.parametrize("query", TRANSLATED)
def test_spark_gets_the_same_rows_from_our_view(spark, shop, query):
    view = f"{shop}.{unique('v')}"
    assert spark.catalog.create_view(view, query).sql_for("spark")
    select = f"SELECT * FROM {view}"
    assert values(spark.query(select)) == values(spark.catalog.sql(select))


@pytest.mark.servers
@pytest.mark.parametrize("kind", ["sql", "rest", "hive"])
def test_each_engine_reads_and_replaces_the_others_view(request, spark, kind):
    catalog, peer = spark.catalog, "default"
    if kind != "sql":
        uri, peer = request.getfixturevalue(f"{kind}_uri"), unique(kind)
        catalog = fb.load_catalog(peer, uri=uri)
        spark.add_catalog(peer, type=kind, uri=uri)
    namespace = unique("ns")
    catalog.write(f"{namespace}.t", rows(1, 2, 3))
    view, table = f"{namespace}.v", f"{namespace}.t"

    def seen_by_both():
        found = spark.query(f"SELECT * FROM {peer}.{view}").to_pydict()
        assert catalog.sql(f"SELECT * FROM {view}").to_pydict() == found
        return found

    spark.sql(f"CREATE VIEW {peer}.{view} (n) AS SELECT id FROM {peer}.{table} WHERE id = 1")
    assert (seen_by_both(), catalog.list_views(namespace)) == ({"n": [1]}, [(namespace, "v")])
    allowed = {"replace.drop-dialect.allowed": True}
    catalog.create_view(
        view, "SELECT id, 'a' s FROM t WHERE id = 2", replace=True, properties=allowed
    )
    assert seen_by_both() == {"id": [2], "s": ["a"]}
    catalog.drop_view(view)
    catalog.create_view(view, "SELECT max(id) AS top FROM t", properties=allowed)
    assert seen_by_both() == {"top": [3]}
    assert [row.viewName for row in spark.sql(f"SHOW VIEWS IN {peer}.{namespace}").collect()] == [
        "v"
    ]
    spark.sql(f"CREATE OR REPLACE VIEW {peer}.{view} AS SELECT min(id) AS low FROM {peer}.{table}")
    assert (seen_by_both(), len(catalog.load_view(view).versions)) == ({"low": [1]}, 2)
