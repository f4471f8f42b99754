"""TPC-H: its tables as Parquet, made once by tpchgen-cli, and its queries from DuckDB."""

import functools
import importlib.resources
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import duckdb

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
CACHE = Path(__file__).resolve().parents[2] / ".cache" / "tpch"


def parquet_file(table, scale):
    """The path of one table at a scale factor. It is made on first use, and then kept."""
    folder = CACHE / f"scale-{scale:g}"
    path = folder / f"{table}.parquet"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        program = shutil.which("tpchgen-cli", path=places)
        assert program, "tpchgen-cli is not installed; it is in the `test` dependency group"
        with tempfile.TemporaryDirectory(dir=folder) as partial:
            options = ["--scale-factor", str(scale), "--tables", table, "--output-dir", partial]
            subprocess.run([program, "parquet", "--quiet", *options], check=True)
            os.replace(Path(partial) / path.name, path)
    return path


def parquet_files(scale, tables=TABLES):
    return {table: parquet_file(table, scale) for table in tables}


@functools.cache
def queries():
    """The text of the 22 queries, by number.

    They are kept in a file, for an environment whose DuckDB is too new for the extension's wheel.
    """
    path = CACHE / "queries.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(_queries_of_the_extension()))
        os.replace(partial, path)
    return dict(json.loads(path.read_text()))


def _queries_of_the_extension():
    folder = importlib.resources.files("duckdb_extension_tpch") / "extensions"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.load_extension(str(folder / f"v{duckdb.__version__}" / "tpch.duckdb_extension"))
        return connection.execute("SELECT query_nr, query FROM tpch_queries()").fetchall()
