"""The tables that other engines read back, each with a plain model of its rows."""

import datetime as dt
import math
import struct
import uuid
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa

from tests.support.tables import KINDS, settings_of

COPYING, MERGING = "copy-on-write", "merge-on-read"
NAN, INF = math.nan, math.inf

_TIMES = [
    dt.datetime(2017, 11, 16, 22, 31, 8, 1),
    dt.datetime(1969, 12, 31, 23, 30),
    dt.datetime(2024, 2, 29),
]
_NANOSECONDS = [1_510_871_468_000_001_001, -1, 0]
_POINTS = [struct.pack("<BIdd", 1, 1, x, y) for x, y in [(30, 10), (-1.5, 2), (0, 0)]]
# Each JSON value in the variant encoding.
VARIANTS = {
    text: {"metadata": b"\1\0\0", "value": value}
    for text, value in [("42", b"\x0c\x2a"), ("true", b"\x04"), ('"ice"', b"\x0dice")]
}

# A reader that lacks one type refuses the whole table, so each rarer type has tables of its own.
# A column is given by its type and three values.
TYPES = {
    "common": {
        "boolean": ("boolean", [True, False, True]),
        "int": ("int", [2**31 - 1, -1, 0]),
        "long": ("long", [34, -(2**63), 2**53 + 1]),
        "float": ("float", [1.5, NAN, -0.0]),
        "double": ("double", [0.1, -INF, NAN]),
        "small": ("decimal(9, 2)", [Decimal("14.20"), Decimal("-0.01"), Decimal(0)]),
        "medium": ("decimal(18, 3)", [Decimal(10**14), Decimal("-0.001"), Decimal(1)]),
        "large": ("decimal(38, 10)", [Decimal(10**27), Decimal("-0.0000000001"), Decimal(0)]),
        "date": ("date", [time.date() for time in _TIMES]),
        "timestamp": ("timestamp", _TIMES),
        "timestamptz": ("timestamptz", _TIMES),
        "string": ("string", ["iceberg", "빙산/#?% .." * 4, ""]),
        "binary": ("binary", [b"\0\1\2\3", b"", b"\xff" * 20]),
    },
    "nested": {
        "struct": ("struct<a: int, b: list<string>>", [{"a": 1, "b": ["x", None]}, {"b": []}, {}]),
        "list": ("list<double>", [[1.5, None], [], [NAN, -0.0]]),
        "map": ("map<string, int>", [[("k", 1), ("n", None)], [], [("", 0)]]),
    },
    "time": {"time": ("time", [time.time() for time in _TIMES])},
    "uuid": {"uuid": ("uuid", [uuid.UUID(int=n).bytes for n in (2**127 + 5, 0, 3**70)])},
    "fixed": {"fixed": ("fixed[2]", [b"\xff\xff", b"\0\1", b"ab"])},
}
VERSION_3_TYPES = {
    "nanoseconds": {
        "timestamp_ns": ("timestamp_ns", _NANOSECONDS),
        "timestamptz_ns": ("timestamptz_ns", _NANOSECONDS),
    },
    "unknown": {"unknown": ("unknown", [None] * 3)},
    "variant": {"variant": ("variant", [*VARIANTS.values()])},
    "geometry": {"geometry": ("geometry", _POINTS)},
    "geography": {"geography": ("geography", _POINTS)},
}
PARTITIONINGS = {
    "common": ["boolean", "day(timestamp)", "bucket(4, long)", "truncate(3, string)"],
    "nested": ["truncate(10, id)"],
    "time": ["time"],
    "uuid": ["uuid"],
    "fixed": ["fixed"],
    "nanoseconds": ["hour(timestamp_ns)", "bucket(4, timestamptz_ns)"],
}


@dataclass(frozen=True)
class Case:
    """What a table holds and what was done to it. Gaps are described in these terms."""

    types: str
    version: int
    mode: str = COPYING
    partitioned: bool = False
    steps: tuple[str, ...] = ()
    """The methods of `History` that were called, after the first rows were written."""

    def __str__(self):
        layout = "partitioned" if self.partitioned else "unpartitioned"
        words = [self.types, f"v{self.version}", self.mode, layout, *self.steps]
        return "_".join(words).replace("-", "_")

    @property
    def has_deletes(self):
        """Whether delete files are live."""
        return self.mode == MERGING and bool(self.steps) and self.steps[-1] != "compact"

    @property
    def is_plain_parquet(self):
        """Whether the data files alone hold the rows, in the table's current columns."""
        if self.types == "unknown":  # No file stores such a column.
            return False
        return self.steps[-1:] == ("compact",) or not (
            self.has_deletes or {"evolve", "add_default"} & set(self.steps)
        )


@dataclass
class Sample:
    case: Case
    table: object
    rows: pa.Table


class History:
    """Makes each change twice: to a table, and to a dict of rows by their id."""

    def __init__(self, catalog, case):
        self.case, self.rows = case, {}
        self.columns = (TYPES | VERSION_3_TYPES)[case.types]
        types = {name: kind for name, (kind, _) in self.columns.items()}
        self.table = catalog.create_table(
            f"db.{case}",
            {"id": "long not null", "note": "string", "count": "int", "spare": "int"} | types,
            partition_by=PARTITIONINGS[case.types] if case.partitioned else [],
            properties=settings_of(case.version, case.mode),
        )
        self.defaults = {}
        for ids in (range(16), range(16, 32)):
            self._append([self._row(key, note="first", count=key, spare=1) for key in ids])

    def change_rows(self):
        self._delete(1, 6, 18)
        self.table.update({"note": "updated"}, "id >= 27")
        self.rows |= {key: row | {"note": "updated"} for key, row in self.rows.items() if key >= 27}
        upserted = [self._row(key + 1, note="upserted") | {"id": key} for key in (2, 23, 40)]
        self.table.upsert(self._arrow(upserted), "id")
        self.rows |= {row["id"]: row for row in upserted}
        self._delete(5, 8, 28)  # Some are in files that already have deleted rows.

    def tidy(self):
        """The maintenance that leaves data and delete files as they are."""
        self.table.maintenance.rewrite_manifests()
        self.table.maintenance.expire_snapshots(retain_last=1)

    def evolve(self):
        with self.table.update_schema() as schema:
            schema.rename_column("note", "remark").add_column("note", "long")
            schema.update_column("count", "long").delete_column("spare")
        for row in self.rows.values():
            row["remark"] = row.pop("note")
        if self.case.partitioned:
            self.table.update_spec().add_field("id", "bucket[2]").commit()
        self._append([self._row(key, remark="later", note=7, count=2**40) for key in range(50, 54)])
        self._delete(9, 51)

    def add_default(self):
        self.table.update_schema().add_column("tier", "int", default_value=3).commit()
        for row in self.rows.values():
            row["tier"] = 3
        self._append([self._row(60, tier=None), self._row(61, tier=4)])

    def upgrade(self):
        self.table.upgrade_table_version(self.case.version + 1)
        self._append([self._row(key) for key in range(70, 74)])
        self._delete(10, 71)

    def compact(self):
        self.table.maintenance.compact(rewrite_all=True)
        self.tidy()

    def sample(self):
        return Sample(self.case, self.table, self._arrow(list(self.rows.values())))

    def _row(self, key, **more):
        """Every fourth row is null in the columns under test."""
        values = {name: [*values, None][key % 4] for name, (_, values) in self.columns.items()}
        return {"id": key, **values, **more}

    def _arrow(self, rows):
        columns = {}
        for field in self.table.schema().as_arrow():
            storage = getattr(field.type, "storage_type", field.type)
            columns[field.name] = pa.array([row.get(field.name) for row in rows], storage)
        return pa.table(columns)

    def _append(self, rows):
        self.table.append(self._arrow(rows))
        self.rows |= {row["id"]: row for row in rows}

    def _delete(self, *ids):
        self.table.delete(f"id IN ({', '.join(map(str, ids))})")
        for key in ids:
            del self.rows[key]


def _cases():
    changed = ("change_rows",)
    evolved = (*changed, "tidy", "evolve")
    for partitioned in (False, True):
        for version, mode in KINDS:
            histories = [changed, evolved, (*evolved, "compact")]
            histories += [()] if mode == COPYING else [(*changed, "tidy")]
            histories += [(*changed, "upgrade")] if version < 3 else [(*changed, "add_default")]
            yield from (Case("common", version, mode, partitioned, steps) for steps in histories)
        for types in [*TYPES, *VERSION_3_TYPES][1:]:
            if partitioned and types not in PARTITIONINGS:
                continue
            if types in TYPES:
                yield Case(types, 1, COPYING, partitioned, changed)
                yield Case(types, 2, MERGING, partitioned, changed)
            yield Case(types, 3, MERGING, partitioned, changed)
            yield Case(types, 3, MERGING, partitioned, (*changed, "compact"))


def write_samples(catalog):
    catalog.create_namespace("db")
    samples = []
    for case in _cases():
        history = History(catalog, case)
        for step in case.steps:
            getattr(history, step)()
        samples.append(history.sample())
    return samples


# Each list of values becomes a file, so that its statistics decide whether a reader opens it.
_FLOAT_FILES = [
    [NAN, NAN],
    [NAN, 1.0, 2.0],
    [-NAN, -2.0, -1.0],
    [1.0, NAN],
    [-0.0],
    [0.0],
    [0.0, -0.0],
    [-INF, -1.0, -0.0],
    [0.0, 3.0, INF],
    [None, None],
    [None, NAN],
]


def write_floats(catalog):
    """A table whose columns `float` and `double` have every awkward kind of statistics."""
    types = {"id": "long", "float": "float", "double": "double"}
    table = catalog.create_table("db.floats", types)
    # The last file has the same values again, with a page for each run of them.
    pages = {"write.parquet.page-row-limit": 1024}
    long_file = [value for values in _FLOAT_FILES for value in (values * 1024)[:1024]]
    written = []
    for values in [*_FLOAT_FILES, long_file]:
        if values is long_file:
            table.set_properties(pages)
        first = sum(map(len, written))
        columns = {"id": range(first, first + len(values)), "float": values, "double": values}
        written.append(pa.table(columns, table.schema().as_arrow()))
        table.append(written[-1])
    return Sample(Case("floats", 2), table, pa.concat_tables(written))
