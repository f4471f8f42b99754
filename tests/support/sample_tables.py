"""Tables of every type, transform and kind of change, with the rows that they must hold."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from tests.support.tables import MERGING, settings_of

_AFTER, _BEFORE = dt.datetime(2017, 11, 16, 22, 31, 8, 1), dt.datetime(1969, 12, 31, 23, 30)
_COLUMNS = {
    "boolean": ("boolean", True, False),
    "int": ("int", 2**31 - 1, -1),
    "long": ("long", 34, -(2**40)),
    "float": ("float", 1.5, float("nan")),
    "double": ("double", 0.1, float("-inf")),
    "small": ("decimal(9, 2)", Decimal("14.20"), Decimal("-0.01")),
    "large": ("decimal(38, 10)", Decimal(10**27), Decimal("-0.0000000001")),
    "date": ("date", _AFTER.date(), _BEFORE.date()),
    "time": ("time", _AFTER.time(), dt.time()),
    "timestamp": ("timestamp", _AFTER, _BEFORE),
    "timestamptz": ("timestamptz", _AFTER, _BEFORE),
    "string": ("string", "iceberg", "빙산/#?% .." * 4),
    "uuid": ("uuid", uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7").bytes, bytes(16)),
    "fixed": ("fixed[2]", b"\xff\xff", b"\0\1"),
    "binary": ("binary", b"\0\1\2\3", b""),
    "struct": ("struct<a: int, b: list<string>>", {"a": 1, "b": ["x", None]}, {"b": []}),
    "list": ("list<struct<a: int>>", [{"a": 1}, None], []),
    "map": ("map<string, struct<a: int>>", [("k", {"a": 1}), ("n", None)], []),
    "1 odd: 이름 🧊": ("int", 1, 2),
}
TYPES = {name: kind for name, (kind, *_) in _COLUMNS.items()}
PARTITIONINGS = [
    [],
    ["boolean", "int", "long", "small", "date", "timestamp", "timestamptz", "string"],
    ["bucket(4, long)", "bucket(4, string)", "bucket(4, date)", "bucket(4, large)"],
    ["truncate(10, long)", "truncate(3, string)", "truncate(50, small)"],
    ["year(date)", "month(timestamp)", "hour(timestamptz)"],
    ["day(date)", "day(timestamp)"],
]


def filled(table):
    """Append two rows of values and one of nulls to a table of some of `TYPES`."""
    schema = table.schema().as_arrow()
    rows = pa.table({name: [*_COLUMNS[name][1:], None] for name in schema.names}, schema)
    table.append(rows)
    return rows


def changed_in_every_way(catalog, name, version, mode):
    """Yields the table after each of several changes, with the rows that it then holds."""
    day = [dt.datetime(2024, 3, number, 12) for number in range(1, 5)]
    first = {"id": pa.array(range(1, 7), pa.int32()), "ts": day[:3] * 2, "v": ["old"] * 6}
    table = catalog.write(
        name,
        first,
        partition_by="day(ts)",
        sort_by="id desc",
        properties=settings_of(version, mode, **MERGING),
    )

    def rows(*tuples):
        names = table.schema().column_names
        return table, dict(zip(names, map(list, zip(*tuples, strict=True)), strict=True))

    table.delete("id = 1")
    table.update({"v": pc.utf8_upper(pc.field("v"))}, "id = 2")
    table.upsert({"id": [3, 7], "ts": [day[3], day[0]], "v": ["moved", "new"]}, "id")
    kept = [(2, day[1], "OLD"), (3, day[3], "moved"), (5, day[1], "old"), (6, day[2], "old")]
    yield rows(*kept, (4, day[0], "old"), (7, day[0], "new"))

    with table.transaction() as tx:
        with tx.update_schema() as schema:
            schema.update_column("id", "long").rename_column("v", "w").add_column("v", "long")
        tx.update_spec().remove_field("ts_day").add_field("ts", "month").commit()
        tx.overwrite({"id": [2**40], "ts": [day[0]], "v": [1]}, "ts < '2024-03-02'")
        tx.delete("id = 5")
    yield rows(*((*row, None) for row in kept if row[0] != 5), (2**40, day[0], None, 1))

    april = dt.datetime(2024, 4, 1)
    table.append({"id": [8, 9], "ts": [april, april]})
    table.dynamic_partition_overwrite({"id": [10], "ts": [day[1]]})
    table.upgrade_table_version(min(version + 1, 3)).delete("id = 8")
    yield rows((9, april, None, None), (10, day[1], None, None))
