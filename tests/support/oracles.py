"""Other implementations of Iceberg, and a comparison of rows that ignores their spelling."""

import datetime as dt
import functools
import importlib.resources
import math
import uuid
from collections import Counter
from importlib.metadata import version

import duckdb
import pyarrow as pa
import pytest
from packaging.version import Version
from pyiceberg.table import StaticTable

_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def metadata_location(table):
    """The metadata file of a floeberg or PyIceberg table. A path stands for itself."""
    return str(getattr(table, "metadata_location", table))


def duckdb_connection():
    """A new connection in UTC that can read Iceberg and downloads nothing."""
    if Version(version("duckdb-extension-iceberg")) < Version(duckdb.__version__):
        pytest.skip("there is no wheel of the Iceberg extension for the newest DuckDB")
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in ("avro", "iceberg"):
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions"
        connection.load_extension(
            str(folder / f"v{duckdb.__version__}" / f"{name}.duckdb_extension")
        )
    connection.execute("SET TimeZone = 'UTC'")
    connection.execute("SET arrow_lossless_conversion = true")
    return connection


_shared_connection = functools.cache(duckdb_connection)


def duckdb_rows(table, where="true", *, snapshot_id=None):
    """The rows that DuckDB's Iceberg extension reads, as an Arrow table."""
    travel = "" if snapshot_id is None else f", snapshot_from_id = {int(snapshot_id)}"
    query = f"SELECT * FROM iceberg_scan(?{travel}) WHERE {where}"
    return _shared_connection().execute(query, [metadata_location(table)]).to_arrow_table()


def pyiceberg_table(table, **properties):
    """The same version of the table, opened read-only by PyIceberg."""
    return StaticTable.from_metadata(metadata_location(table), properties)


def assert_same_rows(actual, expected, *, ordered=False):
    """Both hold the same columns in the same order, and the same rows in any order.

    Each is an Arrow table or a dict of columns. Values are compared and types are not: `string`
    equals `large_string`, timestamps are equal across units and zones, and NaN equals NaN. A
    timestamp without a zone never equals one with, nor 0.0 equals -0.0, nor null an empty list.
    """
    actual, expected = pa.table(actual), pa.table(expected)
    assert actual.column_names == expected.column_names, (
        f"columns {actual.column_names}, expected {expected.column_names}"
    )
    got, wanted = comparable_rows(actual), comparable_rows(expected)
    extra, missing = Counter(got) - Counter(wanted), Counter(wanted) - Counter(got)
    assert not (extra or missing), (  # noqa: PT018
        f"{len(got)} rows of {actual.column_names}, expected {len(wanted)}\n"
        f"{extra.total()} unexpected, such as {list(extra)[:5]}\n"
        f"{missing.total()} missing, such as {list(missing)[:5]}"
    )
    assert not ordered or got == wanted, "the same rows in another order"


def comparable_rows(table):
    """One hashable tuple for each row."""
    columns = [
        [value for chunk in column.chunks for value in _comparable(chunk)]
        for column in table.columns
    ]
    return list(zip(*columns, strict=True))


def _comparable(array):
    kind, types = array.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.bool8":
            return _comparable(array.storage.cast(pa.bool_()))
        return _comparable(array.storage)
    if types.is_dictionary(kind):
        return _comparable(array.dictionary_decode())
    if types.is_struct(kind):
        names = [field.name for field in kind]
        children = [_comparable(array.field(i)) for i in range(len(names))]
        return [
            tuple(sorted(zip(names, (child[i] for child in children), strict=True)))
            if valid
            else None
            for i, valid in enumerate(array.is_valid().to_pylist())
        ]
    if types.is_map(kind):
        entries = array.values
        pairs = zip(_comparable(entries.field(0)), _comparable(entries.field(1)), strict=True)
        return _sliced(array, list(pairs), lambda items: tuple(sorted(items, key=repr)))
    if types.is_list(kind) or types.is_large_list(kind):
        return _sliced(array, _comparable(array.values), tuple)
    if types.is_timestamp(kind):
        ticks = array.cast(pa.int64()).to_pylist()
        return [None if t is None else _instant(t * _NANOS[kind.unit], kind.tz) for t in ticks]
    return [_scalar(value) for value in array.to_pylist()]


def _sliced(array, items, collect):
    offsets = array.offsets.to_pylist()
    return [
        collect(items[offsets[i] : offsets[i + 1]]) if valid else None
        for i, valid in enumerate(array.is_valid().to_pylist())
    ]


def _instant(nanos, zone):
    seconds, fraction = divmod(nanos, 10**9)
    try:
        text = (dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds)).isoformat()
    except OverflowError:
        text = str(seconds)
    return ("timestamp", f"{text}.{fraction:09}{'Z' if zone else ''}")


def _scalar(value):
    if isinstance(value, float) and (math.isnan(value) or repr(value) == "-0.0"):
        return ("float", repr(value))
    return value.bytes if isinstance(value, uuid.UUID) else value
