"""The table properties that tune Parquet files and a snapshot's summary."""

import math

import duckdb
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.maintenance import data_files

ROWS = {"id": range(20_000)}
BLOOM = "write.parquet.bloom-filter-"


def chunks_of(path):
    """What DuckDB reads in the footer about each column chunk."""
    query = duckdb.connect().execute("from parquet_metadata(?)", [path])
    names = [column[0] for column in query.description]
    return [dict(zip(names, row, strict=True)) for row in query.fetchall()]


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({}, 32768),
        ({"fpp.column.id": 0.000001}, 131072),
        ({"ndv.column.id": 1000}, 2048),
        ({"max-bytes": 5000}, 4096),
        ({"max-bytes": 4096, "ndv.column.id": 10**12, "fpp.column.id": 1e-300}, 4096),
    ],
)
def test_a_bloom_filter_has_the_size_that_its_settings_give(catalog, settings, size):
    properties = {
        BLOOM + key: text for key, text in (settings | {"enabled.column.id": True}).items()
    }
    [file] = data_files(catalog.write("db.t", ROWS, properties=properties))
    [chunk] = chunks_of(file.file_path)
    assert 0 < chunk["bloom_filter_length"] - size < 32  # The rest is its header.
    probe = "select bloom_filter_excludes from parquet_bloom_probe(?, 'id', 19999)"
    assert duckdb.connect().execute(probe, [file.file_path]).fetchall() == [(False,)]


def test_a_list_element_has_its_name_in_the_table_and_a_rate_alone_adds_no_filter(catalog):
    properties = {BLOOM + "enabled.column.tags.element": True, BLOOM + "fpp.column.id": 0.1}
    [file] = data_files(catalog.write("db.t", {"id": [1], "tags": [["a"]]}, properties=properties))
    assert [bool(c["bloom_filter_length"]) for c in chunks_of(file.file_path)] == [False, True]


def test_columns_without_statistics_are_still_filtered_rightly(catalog):
    rows = {"id": [1, 2, 3], "name": ["a", None, "c"], "x": [0.5, math.nan, None]}
    off = {f"write.parquet.stats-enabled.column.{name}": False for name in ("name", "x")}
    table = catalog.write("db.t", rows, properties=off)
    [file] = data_files(table)
    group = pq.read_metadata(file.file_path).row_group(0)
    assert [group.column(n).is_stats_set for n in range(3)] == [True, False, False]
    found = {"name = 'c'": 3, "name is null": 2, "x is nan": 2, "x is null": 3, "x = 0.5": 1}
    for row_filter, key in found.items():
        assert table.scan(row_filter).to_arrow()["id"].to_pylist() == [key]
    assert table.maintenance.verify(deep=True).ok
    table.delete("name is not null")
    assert table.scan().to_arrow()["id"].to_pylist() == [2]


def test_a_column_can_do_without_a_dictionary(catalog):
    properties = {"write.parquet.dict-encoding-enabled.column.b": False}
    table = catalog.write("db.t", {"a": ["x"] * 5000, "b": ["x"] * 5000}, properties=properties)
    group = pq.read_metadata(data_files(table)[0].file_path).row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("own", "codec", "groups"),
    [({}, "ZSTD", 1), ({"compression-codec": "gzip", "row-group-size-bytes": 1000}, "GZIP", 2)],
)
def test_delete_files_follow_their_own_settings_or_else_those_of_data(catalog, own, codec, groups):
    properties = {f"write.delete.parquet.{name}": value for name, value in own.items()}
    properties |= {"write.delete.mode": "merge-on-read", "write.parquet.compression-level": 12}
    properties |= {"write.parquet.stats-enabled.column.file_path": False}
    table = catalog.write("db.t", ROWS, properties=properties)
    table.delete("id < 10000")
    [deletes] = map(pq.read_metadata, table.inspect.delete_files()["file_path"].to_pylist())
    paths = deletes.row_group(0).column(0)
    assert (paths.compression, deletes.num_row_groups, paths.is_stats_set) == (codec, groups, True)
    assert chunks_of(data_files(table)[0].file_path)[0]["compression"] == "ZSTD"
    assert table.scan().to_arrow()["id"].to_pylist() == [*range(10_000, 20_000)]


def test_a_summary_lists_its_partitions_up_to_the_limit(catalog):
    def partitions():
        summary = table.current_snapshot().summary
        return {key: summary[key] for key in summary if key.startswith("partition")}

    limit = {"write.summary.partition-limit": 2}
    table = catalog.write("db.t", {"id": [1, 1, 2]}, partition_by="id", properties=limit)
    size = {f.file_path.split("/")[-2]: f.file_size_in_bytes for f in data_files(table)}
    assert partitions() == {
        "partition-summaries-included": "true",
        "partitions.id=1": f"added-data-files=1,added-records=2,added-files-size={size['id=1']}",
        "partitions.id=2": f"added-data-files=1,added-records=1,added-files-size={size['id=2']}",
    }
    table.delete("id = 2")
    assert partitions()["partitions.id=2"].startswith("deleted-data-files=1,deleted-records=1,")
    table.append({"id": [1, 2, 3]})
    assert partitions() == {}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (BLOOM + "fpp.column.id", "1"),
        (BLOOM + "ndv.column.id", "0"),
        (BLOOM + "max-bytes", "1MB"),
        ("write.parquet.stats-enabled.column.id", "no"),
        ("write.delete.parquet.compression-codec", "lzo"),
        ("write.summary.partition-limit", "-1"),
        ("write.object-storage.enabled", "yes"),
    ],
)
def test_a_bad_value_is_refused_when_it_is_set(catalog, key, value):
    with pytest.raises(fb.InvalidArgumentError, match=f"{key} must be"):
        catalog.write("db.t", {"id": [1]}, properties={key: value})
