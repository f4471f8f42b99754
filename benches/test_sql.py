"""TPC-H in DuckDB: fed by floeberg, and by DuckDB's own Iceberg extension.

Both read the same tables, and find their files anew for each query. `catalog.sql` also loads the
tables from the catalog each time; the extension is given their metadata files. A query's first run
is not timed. In that run, floeberg parses the query, and verifies the checksums of the files that
it lets DuckDB read.
"""

from collections import defaultdict
from statistics import geometric_mean

import pytest

import floeberg as fb
from benches.harness import Faster, Job
from tests.support import tpch
from tests.support.oracles import duckdb_connection

LAYOUTS = {"lineitem": "month(l_shipdate)"}
PEER = "DuckDB's extension"
JOBS = {n: Job(f"TPC-H query {n}", Faster("floeberg", than=PEER, times=0.8)) for n in range(1, 23)}
MEAN = Job("TPC-H, the geometric mean of its queries", Faster("floeberg", than=PEER, times=1))


@pytest.fixture(scope="module")
def files(full):
    return tpch.parquet_files(1 if full else 0.1)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory, files):
    with fb.load_catalog(warehouse=tmp_path_factory.mktemp("tpch")) as lake:
        for name, path in files.items():
            lake.write(f"tpch.{name}", path, partition_by=LAYOUTS.get(name))
        yield lake


@pytest.fixture(scope="module")
def contenders(catalog, files):
    with duckdb_connection() as connection:
        connection.execute("SET arrow_lossless_conversion = false")
        for name in files:
            location = catalog.load_table(f"tpch.{name}").metadata_location
            connection.table_function("iceberg_scan", [location]).create_view(name)
        yield {
            "floeberg": lambda query: catalog.sql(query, namespace="tpch"),
            PEER: lambda query: connection.execute(query).to_arrow_table(),
        }


@pytest.fixture(scope="module")
def answers(files):
    """From the Parquet files that the tables were loaded from."""
    with duckdb_connection() as raw:
        raw.execute("SET arrow_lossless_conversion = false")
        for name, path in files.items():
            raw.read_parquet(str(path)).create_view(name)
        return {n: values(raw.execute(tpch.queries()[n]).to_arrow_table()) for n in JOBS}


@pytest.fixture(scope="module")
def times():
    return defaultdict(list)


def values(table):
    cells = [cell for column in table.columns for cell in column.to_pylist()]
    return [f"{cell:.10g}" if isinstance(cell, float) else cell for cell in cells]


@pytest.mark.parametrize("contender", ["floeberg", PEER])
@pytest.mark.parametrize("number", JOBS)
def test_a_query(measure, result_of, contenders, answers, times, number, contender):
    result = measure(
        JOBS[number],
        contender,
        lambda: contenders[contender](tpch.queries()[number]),
        check=lambda rows: values(rows) == answers[number],
        rounds=9,
        warmup=1,
    )
    times[contender].append(result.seconds)
    if len(times[contender]) == len(JOBS) and all(times[contender]):
        result_of(MEAN, contender).seconds = geometric_mean(times[contender])
