"""Columns read the same in every encoding, page version and codec, whoever writes them."""

import datetime as dt
import os
import random
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import floeberg as fb

ROWS = 70_000  # more than a batch


def column(pool, kind, chance, nulls):
    """Runs of one value, and of nulls, between stretches of random ones."""
    picks = []
    while len(picks) < ROWS:
        length = chance.choice([1, 7, 8, 9, 64, 700])
        if chance.random() < 0.3:
            picks += [None if chance.random() < nulls else chance.randrange(len(pool))] * length
        else:
            drawn = chance.choices(range(len(pool)), k=length)
            picks += [None if chance.random() < nulls else pick for pick in drawn]
    return pa.array(pool, kind).take(pa.array(picks[:ROWS], pa.int32()))


@pytest.fixture(scope="module")
def rows():
    chance = random.Random(0)

    def decimals(digits):
        most = 10**digits - 1
        numbers = [most, -most, -1, 0, *(chance.randint(-most, most) for _ in range(50))]
        return [Decimal(f"{number}e-2") for number in numbers], pa.decimal128(digits, 2)

    def texts(longest):
        return ["".join(chance.choices("ab한😀", k=n % (longest // 4 + 1))) for n in range(300)]

    pools = {
        "int": ([-(2**31), 2**31 - 1, 0], pa.int32()),
        "float": ([0.5, -0.0, float("inf")], pa.float32()),
        "double": ([chance.random() for _ in range(999)], pa.float64()),
        "date": ([dt.date(1969, 12, 31), dt.date(2024, 2, 29)], pa.date32()),
        "time": ([0, 86_399_999_999], pa.time64("us")),
        "instant": ([-1, 2**55], pa.timestamp("us", "UTC")),
        "flag": ([True, False], pa.bool_()),
        "tags": ([[], [1, None]], pa.list_(pa.int32())),
        "bytes": ([b"", b"\xff\x00", b"\xfe" * 200], pa.binary()),
        **{f"decimal{digits}": decimals(digits) for digits in (2, 9, 18, 25, 38)},
        **{f"text{n}": ([*texts(n), "x" * n], pa.string()) for n in (0, 16, 17, 32, 33, 64, 65)},
        **{f"bits{n}": ([*range(-1, 2**n - 1)], pa.int64()) for n in (0, 1, 3, 7, 8, 13, 16)},
    }
    shares = [0, 0.01, 0.5]
    columns = {
        name: column(pool, kind, chance, shares[place % 3])
        for place, (name, (pool, kind)) in enumerate(pools.items())
    }
    table = pa.table({"id": range(ROWS), **columns, "none": pa.nulls(ROWS, pa.string())})
    return table.cast(table.schema.set(0, pa.field("id", pa.int64(), nullable=False)))


FORMS = {
    "dictionary": {},
    "plain": {"use_dictionary": False, "compression": "zstd"},
    "second page version": {"data_page_version": "2.0", "compression": "zstd"},
    "second page version, plain": {"data_page_version": "2.0", "use_dictionary": False},
    "first format version": {"version": "1.0", "compression": "gzip", "compression_level": 1},
    "small pages": {"data_page_size": 300, "write_batch_size": 101, "compression": "none"},
    "dictionaries that overflow": {"dictionary_pagesize_limit": 400, "row_group_size": 40_001},
    "decimals as integers": {"store_decimal_as_integer": True, "write_page_checksum": True},
    "page index": {"write_page_index": True, "data_page_size": 2000},
    "lz4": {"compression": "lz4"},
    "deltas": {
        "use_dictionary": ["text16"],
        "column_encoding": {"id": "DELTA_BINARY_PACKED", "text33": "DELTA_BYTE_ARRAY"},
    },
}


def adopted(catalog, path, schema):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", schema)
    table.add_files([path])
    return table


def assert_equal(found, expected):
    found.validate(full=True)
    assert [n for n in expected.column_names if not found[n].equals(expected[n])] == []


def assert_reads(table, rows):
    assert_equal(table.scan().to_arrow(), rows)
    assert_equal(table.scan("bits3 = 2").to_arrow(), rows.filter(pc.field("bits3") == 2))
    assert_equal(table.scan("id >= 66000 AND id < 66009").to_arrow(), rows.slice(66_000, 9))


@pytest.mark.parametrize("form", FORMS)
def test_as_pyarrow_writes_them(catalog, tmp_path, rows, form):
    pq.write_table(rows, tmp_path / "rows.parquet", **FORMS[form])
    assert_reads(adopted(catalog, tmp_path / "rows.parquet", rows.schema), rows)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_as_duckdb_writes_them(catalog, tmp_path, rows, version):
    path = str(tmp_path / "rows.parquet")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.register("source", rows)
    connection.execute(f"COPY source TO ? (FORMAT parquet, PARQUET_VERSION {version})", [path])
    assert_reads(adopted(catalog, path, pq.read_schema(path)), rows)


@pytest.mark.parametrize("page_bytes", [None, 4000])
def test_as_polars_writes_them(catalog, tmp_path, rows, page_bytes):
    path, rows = tmp_path / "rows.parquet", rows.drop_columns("time")
    pl.from_arrow(rows).write_parquet(path, data_page_size=page_bytes)
    assert_reads(adopted(catalog, path, rows.schema), rows)


def test_as_floeberg_writes_them(catalog, rows):
    table = catalog.write("db.t", rows)
    assert_reads(table, rows)
    [task] = table.scan().plan_files()
    assert_equal(pq.read_table(task.file.file_path.removeprefix("file://")), rows)


def test_only_columns_that_repeat_get_a_dictionary(catalog):
    numbers = range(50_000)
    cycle, runs = [n % 1000 for n in numbers], [n // 100 for n in numbers]
    rows = {"unique": numbers, "text": [f"n{n}" for n in numbers], "cycle": cycle, "runs": runs}
    [task] = catalog.write("db.t", pa.table(rows)).scan().plan_files()
    group = pq.read_metadata(task.file.file_path.removeprefix("file://")).row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(4)] == [False, False, True, True]


def test_indices_of_more_than_twenty_bits(catalog, tmp_path):
    rows = pa.table({"n": pa.array(range(2**20 + 99), pa.int32())})
    pq.write_table(
        rows, tmp_path / "n.parquet", dictionary_pagesize_limit=2**23, row_group_size=2**21
    )
    assert_equal(adopted(catalog, tmp_path / "n.parquet", rows.schema).scan().to_arrow(), rows)


def test_a_long_repeated_string_gives_smaller_batches(catalog, tmp_path):
    long = pa.DictionaryArray.from_arrays(pa.array([0] * 40_000, pa.int32()), ["x" * 60_000])
    pq.write_table(pa.table({"s": long}), tmp_path / "s.parquet", store_schema=False)
    table = adopted(catalog, tmp_path / "s.parquet", pa.schema({"s": pa.string()}))
    assert table.scan(limit=2).to_arrow()["s"].to_pylist() == ["x" * 60_000] * 2


@pytest.mark.parametrize(("codec", "row_filter"), [("lz4", None), ("snappy", "id < 40000")])
def test_long_repeated_strings_with_any_codec_or_filter(catalog, tmp_path, codec, row_filter):
    long = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000, pa.int32()), ["x" * 60_000])
    path, rows = tmp_path / "s.parquet", pa.table({"id": range(100_000), "s": long})
    pq.write_table(rows, path, store_schema=False, compression=codec)
    table = adopted(catalog, path, pq.read_schema(path))
    assert table.scan(row_filter, limit=2).to_arrow()["s"].to_pylist() == ["x" * 60_000] * 2


@pytest.mark.parametrize("writer", ["duckdb", "1.0", "2.0"])
def test_deltas_between_integers_that_are_far_apart(catalog, tmp_path, writer):
    path, chance, ids = str(tmp_path / "n.parquet"), random.Random(0), range(ROWS)
    columns = {
        "hash": [chance.randrange(-(2**31), 2**31) for _ in ids],
        "wraps": [n * (2**30 + 1) % 2**32 - 2**31 for n in ids],
        "sparse": [None if n % 7 == 0 or n < 30_000 else n // 3 for n in ids],
        "none": [None] * ROWS,
        "id": ids,
    }
    rows = pa.table({name: pa.array(values, pa.int32()) for name, values in columns.items()})
    if writer == "duckdb":
        connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        connection.register("source", rows)
        connection.execute("COPY source TO ? (FORMAT parquet, PARQUET_VERSION v2)", [path])
    else:
        deltas = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
        pq.write_table(rows, path, data_page_version=writer, data_page_size=2000, **deltas)
    assert "DELTA_BINARY_PACKED" in pq.read_metadata(path).row_group(0).column(0).encodings
    table = adopted(catalog, path, rows.schema)
    assert_equal(table.scan().to_arrow(), rows)
    assert_equal(table.scan("id >= 66000 AND id < 66009").to_arrow(), rows.slice(66_000, 9))


@pytest.mark.parametrize("form", ["small pages", "second page version"])
def test_changed_bytes_give_an_error_or_valid_arrays(catalog, tmp_path, rows, form):
    path, rows = tmp_path / "rows.parquet", rows.select(["bits7", "text17", "decimal25"])[:500]
    pq.write_table(rows, path, **FORMS[form] | {"compression": "none"})
    table, sound, chance = adopted(catalog, path, rows.schema), path.read_bytes(), random.Random(0)
    pages, refused = len(sound) - pq.read_metadata(path).serialized_size - 8, []
    for _ in range(400):
        place = chance.randrange(4, pages)
        path.write_bytes(sound[:place] + chance.randbytes(2) + sound[place + 2 :])
        try:
            found = table.scan().to_arrow()
        except fb.FloebergError as error:
            refused.append(os.fspath(path) in str(error))
        else:
            found["text17"].validate(full=True)
            assert found.num_rows == 500
    assert refused
    assert all(refused)
