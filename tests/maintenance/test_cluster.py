"""Clustering keeps every row, lets filters skip files, and is not done twice."""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.scan.test_bloom_filters import NANOS, TYPES, rows_of
from tests.support.layout import percent_ranges, skewed_rows
from tests.support.maintenance import Meanwhile, assert_exact, data_files
from tests.support.oracles import assert_same_rows
from tests.support.sample_tables import changed_in_every_way
from tests.support.scans import planned
from tests.support.tables import KINDS, MODES, files_under, ids_of, lineage_of, settings_of

PROPERTY = "floeberg.clustering"


def mostly_slow(names, cases, quick):
    """Parametrize a test, and leave all but the `quick` case to `make test-all`."""
    marked = [pytest.param(*c, marks=[] if c == quick else pytest.mark.servers) for c in cases]
    return pytest.mark.parametrize(names, marked)


def cluster(table, by=None, size=None, **more):
    return table.maintenance.compact(
        strategy="cluster", cluster_by=by, target_file_size_bytes=size, **more
    )


def shares(table, column):
    """The share of the files that is planned for each hundredth of a column's values."""
    values = table.scan(selected_fields=[column]).to_arrow()[column]
    ranges = percent_ranges(values)[::3]
    files = len(planned(table))
    return [len(planned(table, fb.col(column).between(*ends))) / files for ends in ranges]


def mean(numbers):
    return sum(numbers) / len(numbers)


@pytest.fixture
def table(catalog):
    """About 16 clustered files."""
    table = catalog.write("db.t", skewed_rows(4000))
    cluster(table, ["x", "y"], 4000)
    return table


def test_a_narrow_range_of_either_skewed_column_opens_few_of_256_files(catalog):
    rows = skewed_rows(80_000)
    table = catalog.write("db.t", rows)
    assert 230 < cluster(table, ["x", "y"], 4000).added_files < 290
    assert max(shares(table, "x") + shares(table, "y")) <= 0.15
    assert table.scan().to_arrow().sort_by("id").equals(rows.cast(table.scan().to_arrow().schema))


@pytest.mark.parametrize("metrics", [{}, {"write.metadata.metrics.default": "none"}])
def test_long_prefixes_nulls_and_a_very_common_value_do_no_harm(catalog, metrics):
    chance, count = random.Random(0), 12_000
    urls = [f"https://example.org/{'é/' * 30}{chance.random()}" for _ in range(count)]
    numbers = [chance.choice([None, 0, chance.random(), chance.random()]) for _ in range(count)]
    table = catalog.write("db.t", {"url": urls, "n": numbers}, properties=metrics)
    files = cluster(table, ["url", "n"], 2500).added_files
    assert files > 50
    assert mean(shares(table, "url")) < 0.25
    assert len(planned(table, "n > 0.5 AND n < 0.51")) < 0.25 * files
    assert len(planned(table, "n IS NULL")) < 0.45 * files
    for url in urls[:20]:
        assert table.scan(fb.col("url") == url).count() == 1


def test_every_type_and_transform(catalog):
    rows = rows_of(TYPES | NANOS, 0).append_column("flag", pa.array([True, False, None] * 8))
    rows = rows.append_column("s", pa.array([{"a": 1}, None, {"a": None}] * 8))
    table = catalog.write("db.t", rows, properties={"format-version": 3})
    expected, names = table.scan().to_arrow(), [*TYPES, *NANOS, "flag", "s.a"]
    transforms = ["bucket(3, uuid)", "truncate(2, string)", "year(date)", "hour(timestamp_ns)"]
    for by in names[:16], names[16:], transforms, ["month(date)"], ["s.a"]:
        assert cluster(table, by).rewritten_files == 1
        assert_same_rows(table.scan().to_arrow(), expected)


@mostly_slow(["name"], [(name,) for name in TYPES], ("double",))
def test_beside_a_constant_each_half_of_a_columns_values_stays_together(catalog, name):
    rows = rows_of({name: TYPES[name]}, 1).append_column("same", pa.array([0] * 24))
    table = catalog.write("db.t", rows)
    cluster(table, [name])
    ascending = table.scan().to_arrow()["row"].to_pylist()
    cluster(table, [name, "same"])
    curved = table.scan().to_arrow()["row"].to_pylist()
    assert set(curved[:12]) == set(ascending[:12])


def test_the_files_of_one_column_do_not_overlap(catalog):
    table = catalog.write("db.t", skewed_rows(3000))
    cluster(table, "x", 4000)
    files = sorted(pq.read_table(file.file_path)["x"].to_pylist() for file in data_files(table))
    assert len(files) > 5
    assert all(max(one) < min(other) for one, other in pairwise(files))


def test_spilling_gives_the_same_order(catalog):
    orders = []
    for name, buffer in ("a", 1 << 30), ("b", 100_000):
        for first in range(0, 6000, 1000):
            properties = {"floeberg.write.buffer-bytes": buffer}
            table = catalog.write(f"db.{name}", skewed_rows(1000, first), properties=properties)
        cluster(table, ["x", "y"])
        orders.append(table.scan().to_arrow())
    assert orders[0] == orders[1]
    assert sorted(orders[0]["id"].to_pylist()) == [*range(6000)] != orders[0]["id"].to_pylist()


@pytest.mark.parametrize("buffer", [1 << 30, 100_000])
def test_one_column_of_long_keys_is_sorted_stably_beside_nested_ones(catalog, buffer):
    chance = random.Random(0)
    words = [None, *("a" * length + end for length in range(40) for end in ("", "\0", "b"))]
    rows = [{"word": chance.choice(words), "list": [{"n": n}] * (n % 3)} for n in range(3000)]
    for first in range(0, 3000, 1000):
        part = pa.Table.from_pylist(rows[first : first + 1000])
        table = catalog.write("db.t", part, properties={"floeberg.write.buffer-bytes": buffer})
    cluster(table, "word")
    rows.sort(key=lambda row: (row["word"] is not None, row["word"] or ""))
    assert table.scan().to_arrow().to_pylist() == rows


def test_each_partition_is_ranked_by_itself(catalog):
    table = catalog.write("db.t", skewed_rows(8000), partition_by="truncate(1000, id)")
    files = cluster(table, ["id", "x"], 1200).added_files / 8
    assert files > 8
    assert mean([len(planned(table, f"id = {n}")) for n in range(0, 8000, 199)]) < 0.55 * files


@mostly_slow(("version", "mode"), KINDS, (3, MODES[1]))
def test_a_table_that_was_changed_in_every_way(catalog, version, mode):
    *_, (table, rows) = changed_in_every_way(catalog, "db.t", version, mode)
    lineage = lineage_of(table)
    cluster(table, ["id", "bucket(3, id)"])
    assert_same_rows(table.scan().to_arrow(), rows)
    assert lineage_of(table) == lineage
    assert table.maintenance.run().compaction is None
    assert table.maintenance.verify(deep=True).ok


def test_clustered_files_do_not_claim_the_sort_order(catalog):
    table = catalog.write("db.t", skewed_rows(100), sort_by="id")
    cluster(table, ["x", "y"])
    table.append(skewed_rows(100, 100))
    assert sorted(table.inspect.files()["sort_order_id"].to_pylist()) == [0, 1]


def test_run_rewrites_only_new_files_and_only_once(catalog, table):
    old = planned(table)
    assert table.maintenance.run().health.small_files <= 1
    assert table.maintenance.run().compaction is None
    assert cluster(table, ["x", "y"]).snapshot_id is None
    assert table.maintenance.compact().snapshot_id is None
    table.append(skewed_rows(1000, 4000))
    table.maintenance.expire_snapshots(retain_last=1)

    table = catalog.load_table("db.t")
    assert table.maintenance.run(dry_run=True).compaction.rewritten_files == 1
    report = table.maintenance.run().compaction
    assert (report.rewritten_files, old < planned(table)) == (1, True)
    assert report.added_files > 2  # The size is remembered too.
    assert table.maintenance.run().compaction is None
    assert cluster(table, rewrite_all=True).rewritten_files == len(old) + report.added_files
    assert ids_of(table) == [*range(5000)]


@pytest.mark.servers
def test_layers_that_overlap_are_merged_as_they_add_up(table):
    rewritten = 0
    for first in range(4000, 16_000, 1000):
        table.append(skewed_rows(1000, first))
        rewritten += table.maintenance.run().compaction.rewritten_bytes
        assert table.maintenance.run().compaction is None
    layers = {path.rpartition("/")[2].partition("-")[2] for path in planned(table)}
    assert len(layers) <= 4
    assert rewritten < 4 * sum(file.file_size_in_bytes for file in data_files(table))
    assert ids_of(table) == [*range(16_000)]


def test_files_that_new_rows_do_not_overlap_stay(catalog):
    table = catalog.write("db.t", skewed_rows(1000))
    cluster(table, ["id", "x"], 4000)
    table.append(skewed_rows(3000, 1000))
    assert table.maintenance.run().compaction.rewritten_files == 1


@pytest.mark.servers
def test_small_clustered_files_do_not_pile_up(catalog):
    table = catalog.write("db.t", skewed_rows(10))
    cluster(table, ["id", "x"])
    for first in range(10, 100, 10):
        table.append(skewed_rows(10, first))
        table.maintenance.run()
        assert len(planned(table)) < 5


def test_deletes_bring_only_their_files_back(table):
    table.set_properties({"write.delete.mode": "merge-on-read"})
    files, lowest = len(planned(table)), percent_ranges(skewed_rows(4000)["x"])[9][1]
    table.delete(fb.col("x") <= lowest)
    assert 0 < table.maintenance.run().compaction.rewritten_files < files
    assert table.maintenance.run().compaction is None
    assert table.scan().count() == 3600


def test_other_columns_or_another_size_rewrite_everything(table):
    for by, size in (["y", "id"], None), (None, 8000):
        files = len(planned(table))
        assert cluster(table, by, size).rewritten_files == files
    assert table.maintenance.run().compaction is None


def test_renamed_promoted_and_dropped_columns(catalog):
    rows = pa.table({"a": pa.array([1, 2], pa.int32()), "b": [4, 3], "c": [0, 0]})
    table = catalog.write("db.t", rows)
    cluster(table, ["a", "truncate(2, b)"])
    table.update_schema().update_column("a", "long").rename_column("b", "d").commit()
    assert "a, truncate(2, d)" in table._repr_html_()
    table.update_schema().delete_column("a").commit()
    assert table.maintenance.run().compaction is None

    table.append({"d": [9, 5, 7], "c": [1, 1, 1]})
    assert table.maintenance.run().compaction.rewritten_files == 1
    assert table.scan("c = 1").to_arrow()["d"].to_pylist() == [5, 7, 9]

    table.update_schema().delete_column("d").commit()
    table.append({"c": [2]})
    assert table.maintenance.run().compaction is None
    with pytest.raises(fb.InvalidArgumentError, match="lost all its clustering columns"):
        cluster(table)


def test_an_empty_table_remembers_and_removing_the_property_forgets(catalog):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", skewed_rows(1).schema)
    cluster(table, ["x", "y"], dry_run=True)
    assert PROPERTY not in table.refresh().properties
    assert cluster(table, ["x", "y"]).snapshot_id is None
    table.append(skewed_rows(10))
    assert table.maintenance.run(dry_run=True).compaction.rewritten_files == 1
    table.remove_properties(PROPERTY)
    assert table.maintenance.run().compaction is None


def test_a_filter_and_a_branch_limit_what_is_clustered(catalog):
    table = catalog.write("db.t", skewed_rows(200), partition_by="truncate(100, id)")
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "b").commit()
    before = planned(table)
    assert cluster(table, ["x", "y"], row_filter="id < 100", branch="b").rewritten_files == 1
    assert (planned(table), len(planned(table, ref="b") & before)) == (before, 1)


@mostly_slow(("version", "mode"), KINDS, (2, MODES[1]))
def test_rows_that_are_changed_meanwhile_stay_changed(catalog, version, mode):
    table = catalog.write("db.t", skewed_rows(600), properties=settings_of(version, mode))
    rival = catalog.load_table("db.t")

    def change():
        rival.delete("id < 50")
        rival.update({"y": -1}, "id >= 590")

    report = cluster(table, ["x", "y"], 3000, executor=Meanwhile(change))
    assert (report.conflicted_files, report.added_files > 1) == (0, True)
    assert ids_of(table) == [*range(50, 600)]
    assert ids_of(table, "y = -1") == [*range(590, 600)]
    assert_same_rows(table.scan().to_arrow(), rival.scan().to_arrow())
    assert_exact(table)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, fb.InvalidArgumentError, "no clustering yet"),
        ({"cluster_by": []}, fb.InvalidArgumentError, "from 1 to 16"),
        ({"cluster_by": [1]}, fb.InvalidArgumentError, "takes a list"),
        ({"cluster_by": ["x", "X"]}, fb.InvalidArgumentError, "twice"),
        ({"cluster_by": "void(x)"}, fb.InvalidArgumentError, "always null"),
        ({"cluster_by": "z"}, fb.SchemaError, "'z'"),
        ({"cluster_by": "tags"}, fb.SchemaError, "cannot cluster by .*tags"),
        ({"cluster_by": "day(x)"}, fb.SchemaError, "cannot cluster by day"),
        ({"cluster_by": "x", "strategy": "sort"}, fb.InvalidArgumentError, "needs the strategy"),
        ({"cluster_by": "x", "target_file_size_bytes": 0}, fb.InvalidArgumentError, "from 1 up"),
        ({"cluster_by": "x", "row_filter": "z = 1"}, fb.FilterError, "z"),
        ({"cluster_by": "x", "branch": "b"}, fb.NoSuchSnapshotError, "b"),
    ],
)
def test_a_mistake_changes_nothing(catalog, arguments, error, message):
    table = catalog.write("db.t", {"x": [1], "tags": [[1]]})
    before = files_under(table.location())
    with pytest.raises(error, match=message):
        table.maintenance.compact(**{"strategy": "cluster"} | arguments)
    assert files_under(table.location()) == before


def test_the_property_is_checked(table):
    with pytest.raises(fb.InvalidArgumentError, match="cluster_by"):
        table.set_properties({PROPERTY: "x, y"})


@pytest.mark.parametrize(
    "arguments",
    [
        "cluster_by => 'x, bucket(4, y)'",
        "strategy => 'cluster', cluster_by => '`x`, bucket(4, y)'",
        "strategy => 'sort', sort_order => 'ZORDER(x, bucket(4, y))'",
    ],
)
def test_the_procedure(catalog, arguments):
    table = catalog.write("db.t", skewed_rows(10))
    catalog.execute(f"CALL system.rewrite_data_files(table => 'db.t', {arguments})")
    assert cluster(table, ["x", "bucket(4, y)"]).rewritten_files == 0
    assert len(table.snapshots()) == 2


@pytest.mark.servers
def test_groups_are_clustered_in_other_processes(catalog):
    table = catalog.write("db.t", skewed_rows(400), partition_by="bucket(2, id)")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert cluster(table, ["x", "y"], max_group_bytes=1, executor=pool).groups == 2
    assert (ids_of(table), table.maintenance.run().compaction) == ([*range(400)], None)


@pytest.mark.servers
def test_spark_reads_clustered_files_and_its_own_are_clustered(spark):
    name = spark.new_name()
    table = spark.catalog.write(name, skewed_rows(2000), properties=settings_of(2, MODES[1]))
    cluster(table, ["x", "y"], 4000)
    spark.sql(
        f"INSERT INTO {name} VALUES (-1, 1.5, 7)",
        f"DELETE FROM {name} WHERE id = 5",
        f"CALL system.rewrite_manifests('{name}')",
    )
    assert table.maintenance.run().compaction.rewritten_files == 1
    assert_same_rows(spark.rows(table), table.scan().to_arrow())
    assert_same_rows(spark.rows(table, where="y < 900"), table.scan("y < 900").to_arrow())
    assert table.scan().count() == 2000
