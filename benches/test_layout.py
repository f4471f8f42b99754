"""What bloom filters and clustering let a scan skip, and what clustering costs."""

import itertools
import random
import shutil

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from benches.harness import Faster, Figure, Job, Within
from tests.support import tpch
from tests.support.layout import opened_shares, skewed_rows

KEY_FILES, KEY_ROWS, LOOKUPS = 20, 500_000, 10
LOOKUP = {
    kind: Job(
        f"Look up one of 10 million random {kind} in {KEY_FILES} files, {LOOKUPS} times",
        Faster("floeberg with bloom filters", than="floeberg without them", times=10),
    )
    for kind in ("longs", "strings")
}
SHARE = "opens {:.1%} of the files"
SKIP = Job(
    "Cluster two skewed columns into 256 files, and filter either by a 1% range",
    Figure("floeberg", "share", SHARE, at_most=0.15),
    Figure("delta-rs z_order", "share", SHARE, at_most=1),
    Figure("Spark zorder", "share", SHARE, at_most=1),
)
_NAMES = (f"db.clustered{number}" for number in itertools.count())


@pytest.mark.parametrize("contender", ["floeberg with bloom filters", "floeberg without them"])
@pytest.mark.parametrize("kind", LOOKUP)
def test_lookup(measure, tmp_path, kind, contender):
    catalog, chance = fb.load_catalog(warehouse=tmp_path), np.random.default_rng(0)
    properties = {"write.parquet.bloom-filter-enabled.column.key": "bloom" in contender}
    keys = pa.array(chance.integers(0, 2**63, KEY_FILES * KEY_ROWS))
    keys = keys.cast(pa.string()) if kind == "strings" else keys
    for start in range(0, len(keys), KEY_ROWS):
        rows = np.arange(start, start + KEY_ROWS)
        rows = {
            "key": keys.take(rows),
            "row": rows,
            "price": chance.integers(0, 10_000, KEY_ROWS) / 100,
        }
        table = catalog.write("db.t", pa.table(rows), properties=properties)
    wanted = random.Random(0).sample(range(len(keys)), LOOKUPS)

    def look_up():
        found = (table.scan(fb.col("key") == keys[row].as_py()).to_arrow() for row in wanted)
        return [row for rows in found for row in rows["row"].to_pylist()]

    measure(LOOKUP[kind], contender, look_up, expect=wanted, rounds=5, warmup=1)


def bounds_in(paths, columns):
    """For each column, its least and greatest value in each of these Parquet files."""
    files = [pq.read_table(path.removeprefix("file:"), columns=columns) for path in paths]
    return {c: [tuple(pc.min_max(f[c]).as_py().values()) for f in files] for c in columns}


def paths_of(table):
    return [task.file.file_path for task in table.refresh().scan().plan_files()]


def cluster_with_floeberg(table, columns, size):
    table.maintenance.compact(strategy="cluster", cluster_by=columns, target_file_size_bytes=size)


def cluster_with_spark(spark, name, columns, size):
    options = f"'rewrite-all', 'true', 'target-file-size-bytes', '{size}'"
    spark.sql(
        f"CALL system.rewrite_data_files(table => '{name}', strategy => 'sort', "
        f"sort_order => 'zorder({', '.join(columns)})', options => map({options}))"
    ).collect()


CONTENDERS = [
    "floeberg",
    "delta-rs z_order",
    pytest.param("Spark zorder", marks=pytest.mark.servers),
]


@pytest.mark.parametrize("contender", CONTENDERS)
def test_files_opened(request, result_of, tmp_path, contender):
    """Each contender's target size is adjusted until it writes about 256 files."""
    rows, columns, size = skewed_rows(1_000_000), ["x", "y"], 70_000
    spark = request.getfixturevalue("spark") if "Spark" in contender else None
    catalog = spark.catalog if spark else fb.load_catalog(warehouse=tmp_path)
    for attempt in range(6):
        if "delta" in contender:
            deltalake.write_deltalake(folder := tmp_path / str(attempt), rows)
            batches = deltalake.WriterProperties(write_batch_size=256, max_row_group_size=256)
            delta = deltalake.DeltaTable(folder)
            delta.optimize.z_order(columns, target_size=size, writer_properties=batches)
            paths = deltalake.DeltaTable(folder).file_uris()
        else:
            table = catalog.write(name := next(_NAMES), rows)
            if spark:
                cluster_with_spark(spark, name, columns, size)
            else:
                cluster_with_floeberg(table, columns, size)
            paths = paths_of(table)
        if 240 <= len(paths) <= 272:
            break
        size = size * len(paths) // 256
    shares = opened_shares(rows, bounds_in(paths, columns))
    worst = max(sum(each) / len(each) for each in shares.values())
    result_of(SKIP, contender).figures |= {"share": worst, "files": len(paths)}
    assert sum(pq.read_metadata(path.removeprefix("file:")).num_rows for path in paths) == len(rows)


COLUMNS, FILE_BYTES, BUFFER_BYTES = ["l_shipdate", "l_partkey"], 16 << 20, 512 << 20
_JOBS = {
    scale: Job(
        f"Cluster lineitem, scale {scale:g}, by two columns",
        Faster("floeberg", than="delta-rs z_order", times=2),
        Faster("floeberg", than="Spark zorder", times=5),
        Within("floeberg", BUFFER_BYTES / 1e6),
    )
    for scale in (0.1, 1)
}


@pytest.fixture(scope="module")
def lineitem(full, tmp_path_factory):
    """The job, the number of rows, and the folders of the rows as Iceberg and as Delta."""
    scale, folder = 1 if full else 0.1, tmp_path_factory.mktemp("lineitem")
    rows = pq.read_table(tpch.parquet_file("lineitem", scale))
    plain = [(f.name, pa.string() if f.type == pa.string_view() else f.type) for f in rows.schema]
    rows = rows.cast(pa.schema(plain))
    table = fb.load_catalog(warehouse=folder / "iceberg").write("db.t", rows)
    deltalake.write_deltalake(folder / "delta", rows)
    return _JOBS[scale], len(rows), table.metadata_location, folder / "delta"


def cluster_copy(warehouse, location):
    catalog = fb.load_catalog(warehouse=warehouse)
    catalog.create_namespace_if_not_exists("db")
    table = catalog.register_table("db.measured", location)
    cluster_with_floeberg(table, COLUMNS, FILE_BYTES)
    return table.scan().count()


@pytest.mark.parametrize("contender", CONTENDERS)
def test_cluster_lineitem(request, measure, measure_memory, lineitem, tmp_path, contender):
    job, count, location, delta = lineitem
    spark = request.getfixturevalue("spark") if "Spark" in contender else None
    catalog = spark.catalog if spark else fb.load_catalog(warehouse=tmp_path)
    catalog.create_namespace_if_not_exists("db")

    def setup():
        name = next(_NAMES)
        if "delta" in contender:
            return (shutil.copytree(delta, tmp_path / name),)
        catalog.register_table(name, location)
        return (name,)

    def run(name):
        if "delta" in contender:
            deltalake.DeltaTable(name).optimize.z_order(COLUMNS, target_size=FILE_BYTES)
        elif spark:
            cluster_with_spark(spark, name, COLUMNS, FILE_BYTES)
        else:
            cluster_with_floeberg(catalog.load_table(name), COLUMNS, FILE_BYTES)
        return name

    def check(name):
        if "delta" in contender:
            table = deltalake.DeltaTable(name)
            return (table.version(), table.to_pyarrow_dataset().count_rows()) == (1, count)
        table = catalog.load_table(name)
        return (len(table.snapshots()), table.scan().count()) == (2, count)

    measure(job, contender, run, setup=setup, check=check, rounds=3)
    if contender == "floeberg":
        measure_memory(job, contender, cluster_copy, str(tmp_path), location, expect=count)
