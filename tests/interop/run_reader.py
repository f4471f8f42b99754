"""Reads tables with another engine. It runs in that engine's environment, without floeberg.

Usage: run_reader.py ENGINE FOLDER. `FOLDER/requests.json` lists what to read. The answer to request
number N is the Arrow stream `FOLDER/N.arrow`, or the error's text in `FOLDER/N.error`.

A request has either `metadata`, the path of a table's metadata file, or `files`, a list of Parquet
files. It names the `columns` to read. Its `filter` is null, or a column, an operator and a number.
"""

import functools
import importlib.resources
import json
import operator
import sys
from pathlib import Path

import pyarrow as pa

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def sql_condition(filter, quote='"'):
    if filter is None:
        return "true"
    column, sign, number = filter
    name = f"{quote}{column}{quote}"
    return f"isNaN({name})" if sign == "is_nan" else f"{name} {sign} {number:e}"


def _sql_names(columns):
    return ", ".join(f'"{name}"' for name in columns)


def _expression(column, filter):
    """The filter as an expression of pyarrow or Polars, which are spelled alike."""
    name, sign, number = filter
    return column(name).is_nan() if sign == "is_nan" else OPERATORS[sign](column(name), number)


def read_pyarrow(files, columns, filter):
    import pyarrow.dataset as ds

    options = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
    dataset = ds.dataset(files, format=ds.ParquetFileFormat(default_fragment_scan_options=options))
    return dataset.to_table(columns, filter=_expression(ds.field, filter) if filter else None)


def read_polars(columns, filter, metadata=None, files=None):
    import polars as pl

    if metadata:
        frame = pl.scan_iceberg(metadata)
    else:
        frame = pl.concat(pl.scan_parquet(file, glob=False).select(columns) for file in files)
    frame = frame.filter(_expression(pl.col, filter)) if filter else frame
    return frame.collect().to_arrow()


def read_datafusion(files, columns, filter):
    from datafusion import SessionContext

    context = SessionContext()
    for number, file in enumerate(files):
        context.register_parquet(f"t{number}", file)
    names, condition = _sql_names(columns), sql_condition(filter)
    selects = [f"SELECT {names} FROM t{number} WHERE {condition}" for number in range(len(files))]
    return context.sql(" UNION ALL ".join(selects)).to_arrow_table()


@functools.cache
def _duckdb_connection(with_iceberg):
    import duckdb

    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in ("avro", "iceberg") if with_iceberg else ():
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions"
        connection.load_extension(
            str(folder / f"v{duckdb.__version__}" / f"{name}.duckdb_extension")
        )
    return connection.execute("SET TimeZone = 'UTC'")


def read_duckdb(columns, filter, metadata=None, files=None):
    import duckdb

    # DuckDB cannot hand a variant to Arrow as it is.
    names = _sql_names(columns).replace('"variant"', "variant::JSON::VARCHAR AS variant")
    source = "iceberg_scan(?)" if metadata else "read_parquet(?, hive_partitioning = false)"
    query = f"SELECT {names} FROM {source} WHERE {sql_condition(filter)}"
    try:
        result = _duckdb_connection(bool(metadata)).sql(query, params=[metadata or files])
        return result.to_arrow_table()
    except (duckdb.InternalException, duckdb.FatalException):
        _duckdb_connection.cache_clear()  # The database refuses every later query.
        raise


def read_pyiceberg(metadata, columns, filter):
    from pyiceberg.table import StaticTable

    condition = "true"
    if filter:
        column, sign, number = filter
        condition = f"{column} IS NAN" if sign == "is_nan" else f"{column} {sign} {number}"
    return StaticTable.from_metadata(metadata).scan(condition, tuple(columns)).to_arrow()


@functools.cache
def _chdb_session():
    from chdb.session import Session

    return Session()


def read_chdb(metadata, columns, filter):
    source = f"icebergLocal('{Path(metadata).parents[1]}')"
    query = f"SELECT {_sql_names(columns)} FROM {source} WHERE {sql_condition(filter)}"
    query += " SETTINGS output_format_arrow_string_as_string = 0"
    return pa.ipc.open_stream(_chdb_session().query(query, "ArrowStream").bytes()).read_all()


def main(engine, folder):
    read = globals()[f"read_{engine}"]
    for number, request in enumerate(json.loads(Path(folder, "requests.json").read_text())):
        try:
            rows = read(**request)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust library is no `Exception`.
            Path(folder, f"{number}.error").write_text(f"{type(error).__name__}: {error}")
        else:
            with pa.ipc.new_stream(f"{folder}/{number}.arrow", rows.schema) as writer:
                writer.write_table(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
