"""Queries can reuse one DuckDB database, and none sees what an earlier one left behind."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import floeberg as fb

STATE = """
    SELECT current_setting('TimeZone'), current_setting('disabled_optimizers'),
        current_setting('enable_logging'), getvariable('v'),
        (SELECT list(table_name) FROM information_schema.tables),
        (SELECT list_sort(list(catalog_name || schema_name)) FROM information_schema.schemata)
"""


@pytest.mark.parametrize(
    "query",
    [
        "FROM sales",
        "FROM shop.sales, SHOP.sales AS again",
        'FROM "default".shop.sales',
        "FROM sales a JOIN sales b ON a.key = b.key AND a.id = 3",
        "SET GLOBAL TimeZone = 'Asia/Seoul'; SET VARIABLE v = 1; SELECT 1",
        "FROM enable_logging()",
    ],
)
def test_a_query_leaves_nothing_for_the_next(catalog, sales, query):
    before = catalog.sql(STATE)
    catalog.sql(query)
    assert catalog.sql(STATE) == before


def test_a_name_means_what_it_does_now(catalog, sales):
    assert len(catalog.sql("FROM shop.sales")) == 20
    with pytest.raises(fb.QueryError):
        catalog.sql("SELECT nope FROM shop.sales")
    sales.delete("id < 5")
    assert len(catalog.sql("FROM shop.sales")) == 15
    catalog.drop_table("shop.sales")
    with pytest.raises(fb.NoSuchTableError):
        catalog.sql("FROM shop.sales")


def test_threads_give_one_name_to_different_scans(catalog, sales):
    def count(rows):
        return len(catalog.sql("FROM t", tables={"t": sales.scan(f"id < {rows}")}))

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(count, [*range(20)] * 3)] == [*range(20)] * 3


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_forked_child_queries_after_its_parent(catalog, sales):
    def query():
        result = catalog.sql("SELECT sum(id)::int AS n FROM t", tables={"t": sales})
        assert result.to_pydict() == {"n": [190]}

    query()
    child = multiprocessing.get_context("fork").Process(target=query, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
