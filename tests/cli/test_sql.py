import json

import pytest
from rich.cells import cell_len

import floeberg as fb
from floeberg.engines.duckdb import query as duckdb_query


def test_formats_and_standard_input(floeberg, sales):
    query = "SELECT count(*) AS n, max(day) AS last FROM shop.sales"
    assert floeberg("sql", query) == "n,last\n3,2024-12-31\n"
    out = floeberg(
        "sql", "-", "--namespace", "shop", "-f", "json", stdin="SELECT '한' k FROM sales"
    )
    assert json.loads(out) == [{"k": "한"}] * 3


def test_a_table_by_its_path_needs_no_catalog(floeberg, sales):
    named = f"s={sales.metadata_location}"
    assert floeberg.run("sql", "SELECT sum(id) n FROM s", "--table", named) == (0, "n\n6\n", "")


def test_duckdbs_own_types(floeberg, sales):
    query = (
        "SELECT INTERVAL 90 MINUTE + INTERVAL 1 MONTH AS i, 'a'::ENUM('a') AS e, "
        "[1, 2]::INT[2] AS a, "
        "union_value(n := 1) AS u, NULL AS nothing, 'infinity'::date AS d, 1 AS x, 2 AS x"
    )
    assert floeberg("sql", query).splitlines() == [
        "i,e,a,u,nothing,d,x,x_1",
        'P1MT5400S,a,"[1,2]",1,,infinity,1,2',
    ]


def test_a_terminal_gets_the_first_rows(floeberg, sales):
    lines = floeberg.on_terminal("sql", "SELECT repeat('서울 ', 40) 도시, * FROM range(9999999999)")
    lines = lines.splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert lines[-1] == "The first 200 rows. For more, pass --format or --output."


def test_explain_is_drawn(floeberg, sales):
    assert floeberg("sql", "EXPLAIN FROM sales WHERE id = 2").startswith(("┌", "╭"))


def test_errors_are_one_line(floeberg, sales, tmp_path):
    assert "did you mean 'shop.sales'?" in floeberg.fails("sql", "FROM shop.sale")
    message = floeberg.fails("sql", "SELECT prize FROM sales")
    assert ('"price"' in message, "LINE" in message) == (True, False)
    late = "SELECT if(range < 3000000, range, error('late')) FROM range(4000000)"
    assert "late" in floeberg.fails("sql", late, "-o", "out.parquet")
    assert not [*tmp_path.glob("out*")]


def test_a_filter_that_duckdb_cannot_hand_over(floeberg, catalog):
    catalog.write("db.t", {"x": [1.0, None], "y": [None, 2.0]})
    assert floeberg("sql", "FROM db.t WHERE x <= 'nan'") == "x,y\n1.0,\n"


def test_small_decimals_and_rows_without_names(floeberg, sales):
    query = "SELECT 0::decimal(18, 8) z, -1e-8::decimal(18, 8) d, (1, 2) r"
    start = "z,d,r\n0.00000000,-0.00000001,"
    named_by_duckdb_2 = '"{""element1"":1,""element2"":2}"\n'
    assert floeberg("sql", query) in (start + '"[1,2]"\n', start + named_by_duckdb_2)


def test_a_result_that_parquet_cannot_hold(floeberg, sales, tmp_path):
    assert "interval" in floeberg.fails("sql", "SELECT INTERVAL 1 DAY", "-o", "a.parquet")
    assert not [*tmp_path.glob("a.parquet*")]


def test_a_late_error_is_the_querys_own(catalog, monkeypatch):
    """Now and then DuckDB's stream reports only that a failing thread interrupted the others."""

    def interrupted(*_):
        raise OSError("INTERRUPT Error: Interrupted!")

    monkeypatch.setattr(duckdb_query, "next", interrupted, raising=False)
    late = "SELECT if(range < ?, range, error('late')) FROM range(4000000)"
    with pytest.raises(fb.QueryError, match="late"):
        catalog.sql(late, [3_000_000])
