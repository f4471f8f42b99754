"""Float columns have Parquet's type-defined order, which every reader knows."""

import math
import struct
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.support.oracles import assert_same_rows
from tests.support.scans import planned, selected

NAN = math.nan
TYPE_DEFINED, TOTAL = b"\x1c\0\0", b"\x2c\0\0"
"""A column's order, as the list at the end of a footer spells it."""
KINDS = pytest.mark.parametrize("kind", [pa.float32(), pa.float64()], ids=str)


def written(catalog, rows, properties=None):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows.schema, properties=properties or {})
    table.append(rows)
    (path,) = planned(table)
    return table, Path(path.removeprefix("file://"))


def test_every_column_declares_the_type_defined_order(catalog):
    rows = pa.table(
        {
            "id": [1],
            "single": pa.array([0.5], pa.float32()),
            "list": [[1.5]],
            "struct": [{"x": 2.5}],
            "map": pa.array([[("a", 3.5)]], pa.map_(pa.string(), pa.float64())),
        }
    )
    _, path = written(catalog, rows)
    assert path.read_bytes()[:-8].endswith(b"\x6c" + TYPE_DEFINED * 6 + b"\0")
    group = pq.read_metadata(path).row_group(0)
    assert [group.column(n).statistics.max for n in range(6)] == [1, 0.5, 1.5, 2.5, "a", 3.5]
    assert_same_rows(pq.read_table(path), rows)


@KINDS
@pytest.mark.parametrize(
    ("values", "in_footer", "in_manifest"),
    [
        ([2.0, None, -1.0], (-1.0, 2.0), (-1.0, 2.0)),
        ([0.0, 1.0], (-0.0, 1.0), (0.0, 1.0)),
        ([-1.0, -0.0], (-1.0, 0.0), (-1.0, -0.0)),
        ([1.0, NAN, 2.0], None, (1.0, 2.0)),
        ([-NAN, NAN, None], None, (None, None)),
        ([None], None, (None, None)),
    ],
    ids=repr,
)
def test_bounds(catalog, kind, values, in_footer, in_manifest):
    table, path = written(catalog, pa.table({"x": pa.array(values, kind)}))
    chunk = pq.read_metadata(path).row_group(0).column(0)
    stats, nans = chunk.statistics, sum(value != value for value in values)
    assert repr((stats.min, stats.max) if stats.has_min_max else None) == repr(in_footer)
    assert (stats.null_count, chunk.has_column_index) == (values.count(None), not nans)
    (metrics,) = table.inspect.files()["readable_metrics"].to_pylist()
    assert repr((metrics["x"]["lower_bound"], metrics["x"]["upper_bound"])) == repr(in_manifest)
    assert metrics["x"]["nan_value_count"] == nans


@KINDS
def test_zeros_in_the_page_index(catalog, kind):
    pages = [[-2.0, -0.0], [None, None], [0.0, 3.0]]
    rows = pa.table({"x": pa.array([value for page in pages for value in page], kind)})
    table, path = written(catalog, rows, {"write.parquet.page-row-limit": "2"})

    def bounds(first, last):
        """A Thrift list of three plainly encoded values, of which the null page's is empty."""
        first, last = (
            struct.pack("<f" if kind == pa.float32() else "<d", v) for v in (first, last)
        )
        return b"\x19\x38" + b"".join(bytes([len(value)]) + value for value in (first, b"", last))

    assert bounds(-2.0, -0.0) + bounds(0.0, 3.0) in path.read_bytes()
    assert selected(table, "x = 0", "x") == [0, 0]


@KINDS
def test_no_reader_prunes_a_nan(catalog, kind):
    rows = pa.table({"id": range(6), "x": pa.array([1.0, NAN, 1.0, 1.0, NAN, NAN], kind)})
    table, path = written(catalog, rows, {"write.parquet.row-group-limit": "2"})
    assert selected(table, "x IS NAN") == [1, 4, 5]
    assert pq.read_table(path, filters=pc.field("x") != 1)["id"].to_pylist() == [1, 4, 5]
    assert pl.scan_parquet(path).filter(pl.col("x") > 9).collect()["id"].to_list() == [1, 4, 5]
    with duckdb.connect() as connection:
        found = connection.execute("SELECT id FROM read_parquet(?) WHERE x > 9", [str(path)])
        assert found.fetchall() == [(1,), (4,), (5,)]


@pytest.fixture
def mixed(catalog, tmp_path):
    """A table with a small file of each kind, and the path of the one that has the total order."""
    table, _ = written(catalog, pa.table({"x": [1.0]}))
    table.append({"x": [2.0]})
    old = tmp_path / "old.parquet"
    pq.write_table(pa.table({"x": [3.0, 4.0]}), old)
    data = old.read_bytes()
    assert data[-12:-8] == TYPE_DEFINED + b"\0"
    old.write_bytes(data[:-12] + TOTAL + data[-9:])
    before = planned(table)
    table.add_files([str(old)])
    return table, *(planned(table) - before)


def test_verify_names_files_with_the_total_order(mixed):
    table, old = mixed
    report = table.maintenance.verify()
    assert (report.ok, report.outdated_files) == (True, (old,))
    assert old in str(report)


def test_compaction_rewrites_only_those(mixed):
    table, old = mixed
    others = planned(table) - {old}
    assert table.maintenance.compact("x < 3", outdated_only=True).rewritten_files == 0
    assert table.maintenance.compact(outdated_only=True).rewritten_files == 1
    assert others < planned(table)
    assert selected(table, column="x") == [1, 2, 3, 4]
    assert table.maintenance.verify().outdated_files == ()
    assert table.maintenance.compact(outdated_only=True).rewritten_files == 0
