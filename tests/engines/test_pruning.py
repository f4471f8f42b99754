"""A query of one day opens that day's file only: the others are gone."""

import datetime as dt
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pytest

import floeberg as fb

DAY = dt.date(2024, 3, 5)
MIDNIGHT = dt.datetime(2024, 3, 5, tzinfo=dt.timezone.utc)
KEY = uuid.UUID(int=2)
ALL = [8, 9, 10, 11]

PUSHED = {
    "order_date = '2024-03-05'": ALL,
    "ts >= '2024-03-05 09:00:00+09' AND ts < '2024-03-06 00:00:00Z'": ALL,
    "order_date IN ('2024-03-05', '2025-01-01')": ALL,
    "id = 8 OR id = 11": [8, 11],
    "order_date = '2024-03-05' AND lower(city) LIKE '%l%'": [9, 10],
}
HINTED = {
    "ts::date = '2024-03-05'": ALL,
    "DATE '2024-03-05' = CAST(s.ts AS DATE)": ALL,
    "date(ts) BETWEEN '2024-03-05' AND '2024-03-05' AND city IS NULL": [11],
    f"key = '{KEY}'": ALL,
    f"key IN ('{KEY}'::uuid) OR price = 10.0": ALL,
}


@pytest.mark.parametrize(("where", "ids"), [*PUSHED.items(), *HINTED.items()])
def test_sql(catalog, one_day, where, ids):
    found = catalog.sql(f"SELECT id FROM shop.sales s WHERE {where} ORDER BY id")
    assert found["id"].to_pylist() == ids


def test_the_users_own_connection(one_day):
    connection = duckdb.connect()
    assert one_day.to_duckdb("my sales", connection) is connection
    for where, ids in PUSHED.items():
        found = connection.sql(f'SELECT id FROM "my sales" WHERE {where} ORDER BY id').fetchall()
        assert found == [(n,) for n in ids]


def test_a_join_on_uuids_leaves_the_other_filters_to_prune(catalog, one_day):
    query = "SELECT count(*) n FROM sales a JOIN sales b USING (key) WHERE a.id = 8 AND b.id = 9"
    assert catalog.sql(query).to_pylist() == [{"n": 1}]


def test_a_join_prunes_by_the_keys_that_it_finds(catalog, one_day):
    catalog.write("shop.picks", {"id": [9, 10], "why": ["a", "b"]})
    query = "SELECT s.id FROM shop.sales s WHERE id IN (SELECT id FROM shop.picks) ORDER BY 1"
    assert catalog.sql(query)["id"].to_pylist() == [9, 10]


@pytest.mark.parametrize(
    ("predicate", "ids"),
    [
        (pl.col("order_date") == DAY, ALL),
        (pl.col("ts").is_between(MIDNIGHT, MIDNIGHT + dt.timedelta(1), closed="left"), ALL),
        ((pl.col("ts") >= MIDNIGHT) & (pl.col("ts") < MIDNIGHT + dt.timedelta(hours=8)), [8, 9]),
        (pl.col("ts").dt.date() == DAY, ALL),
        (pl.col("order_date").is_in([DAY]) & pl.col("city").str.contains("l"), [10]),
        (~((pl.col("id") < 8) | (pl.col("id") > 9)), [8, 9]),
        (pl.col("key") == KEY.bytes, ALL),
        (pl.col("key").is_in([KEY.bytes]), ALL),
        (pl.col("price") == Decimal("10"), [10]),
    ],
    ids=str,
)
def test_polars(one_day, predicate, ids):
    assert one_day.to_polars().filter(predicate).select("id").collect()["id"].to_list() == ids


def test_a_query_of_another_day_needs_its_file(catalog, one_day):
    with pytest.raises(fb.NoSuchFileError, match="2024-03-06"):
        catalog.sql("SELECT * FROM shop.sales WHERE order_date = '2024-03-06'")
    with pytest.raises(Exception, match="2024-03-06"):
        one_day.to_polars().filter(pl.col("id") == 12).collect()


def test_polars_reads_only_the_columns_and_rows_that_it_needs(sales, monkeypatch):
    from floeberg.engines.provider import TableProvider

    asked, read = [], TableProvider.read
    monkeypatch.setattr(TableProvider, "read", lambda *a: asked.append(a[2:]) or read(*a))
    assert sales.to_polars().select("city").head(3).collect().shape == (3, 1)
    assert asked == [(["city"], 3)]


def test_sql_and_polars_log_their_pushdown_without_its_values(catalog, sales, caplog):
    caplog.set_level("DEBUG", "floeberg")
    city = pl.col("city")
    sales.to_polars().filter((city == "Atlantis") & city.str.contains("Lemuria")).collect()
    catalog.sql("SELECT id FROM shop.sales WHERE order_date IN ('12000-01-01', '2024-03-05')")
    messages = [record.message for record in caplog.records if ".engines." in record.name]
    assert messages[0].endswith("shop.sales: 1 terms pushed into the scan, 1 left to test")
    is_retried = any("planning again" in message for message in messages)
    assert is_retried == duckdb.__version__.startswith("1.")
    assert not any(value in caplog.text for value in ("Atlantis", "Lemuria", "12000-01-01"))
