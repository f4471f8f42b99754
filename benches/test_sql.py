"""TPC-H at scale 1 in DuckDB: fed by floeberg, and by DuckDB's own Iceberg extension.

Both read the same tables, and find their files anew for each query. `catalog.sql` also loads the
tables from the catalog each time; the extension is given their metadata files.
"""

import pytest

import floeberg as fb
from benches.harness import Faster, Job
from tests.support import tpch
from tests.support.oracles import duckdb_connection

SCALE = 1
TABLES = {"lineitem": "month(l_shipdate)", "part": None}
PEER = "DuckDB's extension"
JOBS = {n: Job(f"TPC-H query {n}", Faster("floeberg", than=PEER, times=1)) for n in (1, 6, 14)}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    with fb.load_catalog(warehouse=tmp_path_factory.mktemp("tpch")) as lake:
        for name, layout in TABLES.items():
            lake.write(f"tpch.{name}", tpch.parquet_file(name, SCALE), partition_by=layout)
        yield lake


@pytest.fixture(scope="module")
def answers():
    """From the Parquet files that the tables were loaded from."""
    with duckdb_connection() as raw:
        for name in TABLES:
            raw.read_parquet(str(tpch.parquet_file(name, SCALE))).create_view(name)
        return {n: values(raw.execute(tpch.queries()[n]).to_arrow_table()) for n in JOBS}


def values(table):
    cells = [cell for column in table.columns for cell in column.to_pylist()]
    return [f"{cell:.10g}" if isinstance(cell, float) else cell for cell in cells]


@pytest.mark.parametrize("number", JOBS)
def test_floeberg(measure, catalog, answers, number):
    query = tpch.queries()[number]
    measure(
        JOBS[number],
        "floeberg",
        lambda: values(catalog.sql(query, namespace="tpch")),
        expect=answers[number],
        rounds=25,
        warmup=1,
    )


@pytest.mark.parametrize("number", JOBS)
def test_the_extension(measure, catalog, answers, number):
    query = tpch.queries()[number]
    with duckdb_connection() as connection:
        connection.execute("SET arrow_lossless_conversion = false")
        for name in TABLES:
            location = catalog.load_table(f"tpch.{name}").metadata_location
            connection.table_function("iceberg_scan", [location]).create_view(name)
        measure(
            JOBS[number],
            PEER,
            lambda: values(connection.execute(query).to_arrow_table()),
            expect=answers[number],
            rounds=25,
            warmup=1,
        )
