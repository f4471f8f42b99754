"""How each contender is asked to open a table and plan a scan of it."""

import polars as pl
from pyiceberg import manifest as pyiceberg_manifests
from pyiceberg.table import StaticTable

import floeberg as fb
from benches.planning_table import order_after
from tests.support.oracles import duckdb_connection as duckdb_connection

# Polars and DuckDB cannot plan without reading, so they get a filter that leaves nothing to read.
ABSENT_ORDER = order_after(1777)
NO_FILE = f"order_id = {ABSENT_ORDER}"
_DAY = "2024-03-05T00:00:00+00:00", "2024-03-06T00:00:00+00:00"
ONE_DAY = f"ts >= '{_DAY[0]}' AND ts < '{_DAY[1]}'"


def plan(path, where=None):
    return fb.open_table(path).scan(where).plan_files()


def count_files(path, where=None):
    return len(plan(path, where))


def with_polars(path):
    return pl.scan_iceberg(path).filter(pl.col("order_id") == ABSENT_ORDER).collect().height


def with_duckdb(connection, path):
    query = f"SELECT count(*) FROM iceberg_scan(?) WHERE {NO_FILE}"
    return connection.execute(query, [path]).fetchone()[0]


def with_pyiceberg(path, where):
    pyiceberg_manifests.clear_manifest_cache()
    return len(list(StaticTable.from_metadata(path).scan(where or "true").plan_files()))


def with_java(jvm, path, where):
    """A function that plans. Its five calls into the JVM add about a millisecond."""
    iceberg = jvm.org.apache.iceberg
    terms = iceberg.expressions.Expressions
    expression = {
        None: terms.alwaysTrue(),
        NO_FILE: terms.equal("order_id", ABSENT_ORDER),
        ONE_DAY: getattr(terms, "and")(
            terms.greaterThanOrEqual("ts", _DAY[0]), terms.lessThan("ts", _DAY[1])
        ),
    }[where]
    tables = iceberg.hadoop.HadoopTables()
    size = iceberg.relocated.com.google.common.collect.Iterables.size
    return lambda: size(tables.load(path).newScan().filter(expression).planFiles())
