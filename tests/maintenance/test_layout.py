"""The layout report, against what scans really open."""

import datetime as dt
import random
import statistics
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb

START = dt.datetime(2024, 1, 1)


def sales(number, count=200):
    """The rows of one of a series of loads."""
    dice, ids = random.Random(number), range(number * count, (number + 1) * count)
    return pa.table(
        {
            "id": ids,
            "ts": [START + dt.timedelta(days=number, hours=dice.uniform(0, 72)) for _ in ids],
            "customer": [dice.randrange(10**9) for _ in ids],
            "url": [f"/a/{number // 4}/{dice.randbytes(4).hex()}" for _ in ids],
            "place": [{"city": dice.choice("abcd"), "x": number + dice.uniform(0, 5)} for _ in ids],
            "price": [Decimal(dice.randrange(10**4)) / 100 for _ in ids],
            "tags": [["a"] for _ in ids],
        }
    )


@pytest.mark.parametrize("partition_by", [None, "day(ts)", "bucket(4, customer)", "place.city"])
def test_overlap_is_the_share_of_files_that_real_filters_open(catalog, partition_by):
    table = catalog.write("db.t", sales(0))
    if partition_by:
        table.update_spec().add_field(partition_by).commit()
    for number in range(1, 12):
        table.append(sales(number))
    report, files = table.maintenance.layout(), table.inspect.files()
    sample = random.Random(0).sample(table.scan().to_arrow().flatten().to_pylist(), 80)
    assert [*report.overlap] == ["id", "ts", "customer", "url", "place.city", "place.x", "price"]
    for name, share in report.overlap.items():
        opened = (len(table.scan(fb.col(name) == row[name]).plan_files()) for row in sample)
        assert share == pytest.approx(statistics.mean(opened) / len(files), rel=0.2), name

    sizes = files["file_size_in_bytes"].to_pylist()
    assert (report.data_files, report.data_bytes) == (len(sizes), sum(sizes))
    assert report.file_sizes[:2] == ((0, len(sizes)), (100_000, 0))
    partitions = sorted(table.inspect.partitions()["total_data_file_size_in_bytes"].to_pylist())
    assert (report.partitions, report.largest_partition_bytes) == (len(partitions), partitions[-1])


def test_columns_without_bounds_and_extreme_values(catalog, tmp_path):
    for number in range(2):
        rows = {"n": [-(2**63), 2**63 - 1], "x": [float("-inf"), 1.0], "none": pa.nulls(2, "int64")}
        rows |= {"b": [b"", b"\xfe" * 40], "p": [f"<b>{number}"] * 2}
        pq.write_to_dataset(pa.table(rows), tmp_path / "hive", ["p"])
    report = catalog.add_files("db.t", tmp_path / "hive").maintenance.layout()
    assert report.overlap == {"n": 1, "x": 1, "none": None, "b": 1, "p": 0.5}
    assert "unknown: no file has bounds" in str(report)
    assert "<b>" not in report._repr_html_()


def test_an_empty_table(catalog):
    report = catalog.write("db.t", sales(0).slice(0, 0)).maintenance.layout()
    assert (str(report), report.advice) == ("Layout of db.t: 0 files (0 bytes)", ())


def advised(table):
    return {advice.kind: advice.commands for advice in table.maintenance.layout().advice}


def test_small_files_are_compacted_first_and_large_ones_clustered(catalog):
    for number in range(10):
        table = catalog.write("db.t", sales(number))
    assert [*advised(table)] == ["bloom filter", "compaction"]
    assert advised(table)["bloom filter"][0].endswith(
        " --set write.parquet.bloom-filter-enabled.column.customer=true"
    )
    table.set_properties({"write.target-file-size-bytes": 5000})
    assert advised(table)["clustering"] == (
        "floeberg maintain db.t compact --cluster-by place.city,price",
    )


def test_clustering_is_not_advised_for_a_constant_and_names_the_order_that_it_costs(catalog):
    for number in range(10):
        rows = {"same": ["a"] * 500, "n": [number] * 500, "x": [n % 50 for n in range(500)]}
        table = catalog.write("db.t", rows, properties={"write.target-file-size-bytes": 5000})
    [advice] = table.maintenance.layout().advice
    assert " --cluster-by x " in advice.commands[0]
    assert advice.reason.endswith("Add n to keep skipping files by it")


def test_the_advice_for_a_clustered_table_works_and_then_goes_away(catalog):
    def points(number):
        dice = random.Random(number)
        return {name: [dice.random() for _ in range(3000)] for name in "xy"}

    table = catalog.write("db.t", points(0), properties={"write.target-file-size-bytes": 4000})
    table.maintenance.compact(cluster_by=["x", "y"])
    for number in range(1, 4):
        table.append(points(number))
    assert advised(table) == {"clustering": ("floeberg maintain db.t compact --cluster",)}
    table.maintenance.compact(strategy="cluster")
    assert advised(table) == {}
    table.set_properties({"write.target-file-size-bytes": 40_000})
    assert advised(table) == {"compaction": ("floeberg maintain db.t compact --rewrite-all",)}
    table.maintenance.compact(rewrite_all=True)
    assert advised(table) == {}
    assert table.maintenance.run().compaction is None  # The new files are clustered.


@pytest.mark.parametrize(
    ("partition_by", "change"),
    [
        ("hour(ts)", "--drop-partition 'hour(ts)' --add-partition 'day(ts)'"),
        (["day(ts)", "bucket(64, id)"], "--drop-partition 'bucket(64, id)'"),
        ("id", "--drop-partition id"),
        (["place.city", "bucket(2, url)", "id"], "--drop-partition id"),
    ],
)
def test_too_many_small_partitions(catalog, partition_by, change):
    rows = pa.concat_tables([sales(0, 90), sales(5, 90)])
    table = catalog.write("db.t", rows, partition_by=partition_by)
    assert advised(table)["partitions"][0] == f"floeberg alter db.t {change}"
