"""Two namespaces have a table of the same name, and columns are named in full."""

from pathlib import Path

import duckdb
import pytest

import floeberg as fb

SETUP = """
    CREATE SCHEMA prod; CREATE SCHEMA staging;
    CREATE TABLE prod.t AS SELECT range AS id, range * 10 AS n FROM range(4);
    CREATE TABLE staging.t AS SELECT range AS id, range * 100 AS n FROM range(2, 6, 3);
"""
SAME = "staging.t.id = prod.t.id"
STAGED = f"EXISTS (SELECT 1 FROM staging.t WHERE {SAME})"


@pytest.fixture
def oracle(catalog):
    catalog.execute(SETUP)
    with duckdb.connect() as connection:
        yield connection.execute(SETUP)


def rows(table):
    return sorted(tuple(row.values()) for row in table.to_pylist())


@pytest.mark.parametrize(
    "statement",
    [
        f"DELETE FROM prod.t WHERE {STAGED}",
        f"DELETE FROM prod.t WHERE NOT {STAGED}",
        f"DELETE FROM prod.t USING staging.t WHERE {SAME}",
        "DELETE FROM prod.t WHERE prod.t.id IN (SELECT max(prod.t.id) FROM prod.t)",
        "DELETE FROM prod.t WHERE t.id IN (SELECT t.id FROM staging.t)",
        f"UPDATE prod.t SET n = (SELECT max(n) FROM staging.t WHERE {SAME})",
        f"UPDATE prod.t SET n = staging.t.n + prod.t.n FROM staging.t WHERE {SAME}",
        f"MERGE INTO prod.t USING (FROM range(4)) s ON range = id WHEN MATCHED AND {STAGED} "
        "THEN DELETE",
        f"MERGE INTO prod.t USING staging.t ON {SAME} WHEN MATCHED THEN UPDATE SET n = staging.t.n "
        "WHEN NOT MATCHED THEN INSERT VALUES (staging.t.id, 1)",
    ],
)
def test_a_change(catalog, oracle, statement):
    catalog.execute(statement)
    oracle.execute(statement)
    assert rows(catalog.sql("FROM prod.t")) == sorted(oracle.sql("FROM prod.t").fetchall())


def test_a_merge_on_columns(catalog, oracle):
    catalog.execute("MERGE INTO prod.t USING staging.t USING (id) WHEN MATCHED THEN UPDATE SET *")
    assert rows(catalog.sql("FROM prod.t")) == [(0, 0), (1, 10), (2, 200), (3, 30)]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM prod.t{{}} WHERE {STAGED}",
        f"SELECT t.* FROM prod.t{{}} WHERE NOT {STAGED}",
        f"SELECT prod.t.id, staging.t.n FROM prod.t{{}} JOIN staging.t ON {SAME}",
    ],
)
def test_a_query_with_time_travel_or_in_a_view(catalog, oracle, query):
    plain = query.format("")
    expected = sorted(oracle.sql(plain).fetchall())
    catalog.create_view("prod.v", plain)
    assert rows(catalog.sql(query.format(" VERSION AS OF 'main'"))) == expected
    assert rows(catalog.sql("FROM prod.v")) == expected
    assert sorted(catalog.to_duckdb().sql("FROM prod.v").fetchall()) == expected


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT prod.t.id FROM prod.t VERSION AS OF 'main' WHERE id IN (SELECT id FROM prod.t)",
        'DELETE FROM "default".prod.t WHERE id IN (SELECT "default".prod.t.id FROM prod.t)',
    ],
)
def test_a_name_that_could_mean_two_tables_is_refused(catalog, oracle, statement):
    with pytest.raises(fb.QueryError, match="an alias"):
        catalog.execute(statement)


def test_full_names_prune(catalog, oracle):
    [first] = catalog.load_table("prod.t").scan().plan_files()
    catalog.execute("INSERT INTO prod.t VALUES (5, 0), (9, 0)")
    Path(first.file.file_path.removeprefix("file://")).unlink()
    assert rows(catalog.execute("DELETE FROM prod.t WHERE prod.t.id = 9")) == [(0, 0, 1)]
    catalog.execute("DELETE FROM staging.t WHERE id = 2")
    merge = f"MERGE INTO prod.t USING staging.t ON {SAME} WHEN MATCHED THEN DELETE"
    assert rows(catalog.execute(merge)) == [(0, 0, 1)]
