"""How each contender is asked to open a table and plan a scan of it."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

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


_WAITING_PLANNER = """
import json, sys
import floeberg as fb

path, where, properties = json.loads(sys.argv[1])
fb.open_table, fb.Table, fb.Scan  # floeberg imports its modules on first use
print("ready", flush=True)
sys.stdin.readline()
print(len(fb.open_table(path, properties=properties).scan(where).plan_files()), flush=True)
sys.stdin.readline()
"""


@contextmanager
def in_new_process(path, where, properties=None):
    """Yields two functions: one starts a process and waits for its imports; one lets it plan."""
    command = [sys.executable, "-c", _WAITING_PLANNER, json.dumps([path, where, properties])]
    with ExitStack() as running:

        def start():
            running.close()
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            child = running.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
            assert child.stdout.readline() == b"ready\n"
            running.callback(child.stdin.close)
            return (child,)

        def plan(child):
            child.stdin.write(b"\n")
            return int(child.stdout.readline())

        yield start, plan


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
