"""Loading a stream in bounded memory, reading text, and adopting many files."""

import itertools

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import floeberg as fb
from benches.harness import CACHE, Faster, Job, Within

STREAM = Job("Stream 5 GB of unsorted batches into 1,000 partitions", Within("floeberg", 1500))
IMPORT = Job("Import 10,000 Parquet files", Faster("floeberg", than="PyIceberg", times=5))
LOAD = Job("Load a CSV file of a million rows into a new table", Faster("floeberg", times=1))

PARTITIONS, BATCH_ROWS, FILES, FILE_ROWS, CSV_ROWS = 1000, 65_536, 10_000, 20, 1_000_000


def _random_batches(size):
    """Every batch has rows for every partition, and values that do not compress."""
    random, made = np.random.default_rng(0), 0
    while made < size:
        text = random.integers(97, 123, BATCH_ROWS * 48, np.uint8)
        batch = pa.record_batch(
            {
                "p": random.integers(0, PARTITIONS, BATCH_ROWS, np.int32),
                "id": random.integers(0, 2**62, BATCH_ROWS),
                "x": random.random(BATCH_ROWS),
                "s": pa.Array.from_buffers(pa.binary(48), BATCH_ROWS, [None, pa.py_buffer(text)])
                .cast(pa.binary())
                .cast(pa.string()),
            }
        )
        made += batch.nbytes
        yield batch


def _stream(warehouse):
    sent = []
    batches = (sent.append(len(batch)) or batch for batch in _random_batches(5e9))
    table = fb.load_catalog(warehouse=warehouse).write("db.t", batches, partition_by="p")
    return sum(sent), table.scan().count(), len(table.scan().plan_files())


@pytest.mark.full
def test_floeberg_streams(measure_memory, tmp_path):
    def check(result):
        sent, stored, files = result
        assert sent == stored
        assert PARTITIONS <= files <= 2 * PARTITIONS

    measure_memory(STREAM, "floeberg", _stream, str(tmp_path), check=check)


@pytest.fixture(scope="module")
def lake():
    """100 days of 100 files. The files hold the day too, because PyIceberg reads no folders."""
    folder = CACHE / "hive-lake"
    if not (folder / "_SUCCESS").exists():
        for number in range(FILES):
            day = np.datetime64("2024-01-01") + number // 100
            ids = np.arange(FILE_ROWS) + number * FILE_ROWS
            columns = {"id": ids, "dt": np.full(FILE_ROWS, day), "price": ids / 4}
            columns |= {"qty": ids % 7, "item": ids.astype(str), "paid": ids % 2 == 0}
            (folder / f"dt={day}").mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(columns), folder / f"dt={day}" / f"part-{number}.parquet")
        (folder / "_SUCCESS").touch()
    return sorted(map(str, folder.glob("*/*.parquet")))


def _has_the_lake(table):
    ours = fb.open_table(table.metadata_location)
    assert ours.scan().count() == FILES * FILE_ROWS
    assert len(ours.scan("dt = '2024-01-05'").plan_files()) == 100
    assert len(ours.scan("id = 12345").plan_files()) == 1


def test_floeberg_imports(measure, lake, tmp_path):
    catalog, names = fb.load_catalog(warehouse=tmp_path), itertools.count()
    catalog.create_namespace("db")

    def empty():
        return (
            catalog.create_table(f"db.t{next(names)}", pq.read_schema(lake[0]), partition_by="dt"),
        )

    def run(table):
        table.add_files(lake)
        return table

    measure(IMPORT, "floeberg", run, setup=empty, check=_has_the_lake, rounds=3)


def test_pyiceberg_imports(measure, lake, tmp_path):
    catalog = SqlCatalog("peer", uri=f"sqlite:///{tmp_path}/peer.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")

    def empty():
        table = catalog.create_table("db.t", pq.read_schema(lake[0]))
        table.update_spec().add_identity("dt").commit()
        return (table,)

    def run(table):
        table.add_files(lake)
        return table

    measure(IMPORT, "PyIceberg", run, setup=empty, check=_has_the_lake, rounds=1)


@pytest.fixture(scope="module")
def csv_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "sales.csv"
    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(CSV_ROWS),
        "ts": np.datetime64("2024-01-01", "s") + random.integers(0, 10**7, CSV_ROWS),
        "price": random.integers(0, 10**6, CSV_ROWS) / 100,
        "qty": random.integers(0, 100, CSV_ROWS),
        "item": np.char.add("item, no. ", random.integers(0, 10**5, CSV_ROWS).astype(str)),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)
    return path


def _has_the_rows(table):
    found = fb.open_table(table.metadata_location).scan(selected_fields=["id", "ts"]).to_arrow()
    assert duckdb.from_arrow(found).sum("id").fetchone() == (CSV_ROWS * (CSV_ROWS - 1) // 2,)
    assert pa.types.is_timestamp(found["ts"].type)


def test_floeberg_loads_csv(measure, csv_file, tmp_path):
    catalog, names = fb.load_catalog(warehouse=tmp_path), itertools.count()
    measure(
        LOAD,
        "floeberg",
        lambda: catalog.write(f"db.t{next(names)}", csv_file),
        check=_has_the_rows,
        rounds=3,
    )


def test_pyiceberg_loads_csv(measure, csv_file, tmp_path):
    catalog = SqlCatalog("peer", uri=f"sqlite:///{tmp_path}/peer.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    names = itertools.count()

    def run():
        rows = pyarrow.csv.read_csv(csv_file)
        table = catalog.create_table(f"db.t{next(names)}", rows.schema)
        table.append(rows)
        return table

    measure(LOAD, "pyarrow and PyIceberg", run, check=_has_the_rows, rounds=3)
