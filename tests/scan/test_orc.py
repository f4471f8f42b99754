"""ORC files that Apache ORC's C++ library writes, through pyarrow."""

import datetime as dt
import random
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.datafiles import save_orc
from tests.support.scans import raises_naming, selected
from tests.support.values import DAY

CODECS = ["uncompressed", "zlib", "snappy", "lz4", "zstd"]
SECOND = 1_000_000


def integers(rng, count):
    """Stretches that suit each encoding: repeats, steps, noise of each width, and outliers."""
    values = []
    while len(values) < count:
        length, bits = rng.choice([1, 4, 9, 100, 600]), rng.randint(1, 62)
        base = rng.getrandbits(rng.randint(1, 60)) * rng.choice([1, -1])
        small = [rng.getrandbits(min(bits, 40)) for _ in range(length)]
        values += rng.choice(
            [
                [base] * length,
                [base + n * small[0] for n in range(length)],
                sorted((base + value for value in small), reverse=bits % 2),
                [rng.getrandbits(bits) - (1 << bits - 1) for _ in range(length)],
                [base + (v << 9 if rng.random() < 0.03 else v % 50) for v in small],
                [-(2**63), 2**63 - 1, 0],
            ]
        )
    return values[:count]


@pytest.fixture(scope="module")
def every_type():
    rng, count = random.Random(1), 4000
    longs = integers(rng, count)

    def column(make, kind):
        return pa.array([None if rng.random() < 0.1 else make(n) for n in longs], kind)

    def maybe(n, value):
        return value if n % 5 else None

    inner = pa.struct({"b": pa.bool_(), "l": pa.list_(pa.string())})
    return pa.table(
        {
            "long": pa.array(longs),
            "int": column(lambda n: n % 2**32 - 2**31, pa.int32()),
            "short": column(lambda n: n % 2**16 - 2**15, pa.int16()),
            "byte": column(lambda n: n % 256 - 128, pa.int8()),
            "boolean": column(lambda n: n % 3 == 0, pa.bool_()),
            "float": column(lambda n: n % 1000 / 8, pa.float32()),
            "double": column(lambda n: n / 7, pa.float64()),
            "small": column(lambda n: Decimal(n % 10**9 - 10**8) / 100, pa.decimal128(9, 2)),
            "large": column(lambda n: Decimal(f"{n * 10**19 + 1}e-5"), pa.decimal128(38, 5)),
            "date": column(lambda n: n % 3_000_000 - 719_162, pa.date32()),
            "local": column(lambda n: n % 2**53 - 2**52, pa.timestamp("us")),
            "instant": column(lambda n: n % 2**30 * 1000, pa.timestamp("us", "UTC")),
            "string": column(lambda n: "서울" * (n % 4) + str(n % 30), pa.string()),
            "binary": column(lambda n: n.to_bytes(8, "big", signed=True)[n % 9 :], pa.binary()),
            "nulls": pa.nulls(count, pa.string()),
            "struct": column(
                lambda n: {"s": maybe(n, {"b": maybe(n // 5, n % 2 == 0), "l": ["a"] * (n % 3)})},
                pa.struct({"s": inner}),
            ),
            "map": column(
                lambda n: [
                    (k, maybe(n + k, {"b": True, "l": [None, str(k)]})) for k in range(n % 3)
                ],
                pa.map_(pa.int64(), inner),
            ),
        }
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in CODECS),
        {"file_version": "0.11"},
        {"file_version": "0.11", "dictionary_key_size_threshold": 1.0},
        {"dictionary_key_size_threshold": 1.0, "stripe_rows": 1501},
        {"compression": "zlib", "compression_strategy": "compression", "row_index_stride": 101},
    ],
    ids=str,
)
def test_every_type_codec_and_encoding(catalog, tmp_path, every_type, options):
    table = catalog.add_files("db.t", save_orc(tmp_path / "a.orc", every_type, **options))
    rows = table.scan().to_arrow()
    rows.validate(full=True)
    assert rows.equals(every_type.cast(rows.schema))


@pytest.mark.parametrize("version", ["0.11", "0.12"])
def test_values_that_span_chunks_and_batches(catalog, tmp_path, every_type, version):
    rows = pa.concat_tables([every_type] * 18).select(["long", "boolean", "large", "binary", "map"])
    options = {"compression": "lz4", "compression_block_size": 65_536, "file_version": version}
    table = catalog.add_files("db.t", save_orc(tmp_path / "a.orc", rows, **options))
    batches = list(table.scan().to_arrow_batch_reader())
    assert len(batches) > 1
    assert pa.Table.from_batches(batches).equals(rows.cast(batches[0].schema))


def test_timestamps_far_from_1970_and_just_before_it(make):
    times = [-719_162 * DAY, 2_932_897 * DAY - 1, -SECOND - 1, -SECOND, -1_500_000, -999_999, 0, 1]
    made = make({"local": "timestamp", "instant": "timestamptz"})
    made.append({"local": times, "instant": times}, format="orc", stats=())
    rows = made.open().scan().to_arrow()
    assert [column.cast(pa.int64()).to_pylist() for column in rows.columns] == [times, times]
    assert made.open().scan("local > '9999-12-31 23:59:59.999'").count() == 1


def test_nanoseconds_are_kept_or_rounded_down_as_the_column_says(make):
    stored = pa.array([1999, -2 * 10**9 - 1], pa.timestamp("ns"))
    made = make({"fine": "timestamp_ns", "coarse": "timestamp"}, version=3)
    made.append({"fine": stored, "coarse": stored}, format="orc", stats=())
    fine, coarse = (c.cast(pa.int64()).to_pylist() for c in made.open().scan().to_arrow().columns)
    assert (fine, coarse) == ([1999, -2 * 10**9 - 1], [1, -2 * SECOND - 1])


def test_a_timestamp_that_nanoseconds_cannot_hold_is_an_error(make):
    made = make({"at": "timestamp_ns"}, version=3)
    stored = pa.array([dt.datetime(9999, 1, 1)], pa.timestamp("us"))
    (file,) = made.append({"at": stored}, format="orc", stats=())
    with raises_naming(fb.SchemaError, file.path) as raised:
        made.open().scan().to_arrow()
    assert "outside the range" in str(raised.value)


@pytest.mark.parametrize(
    "where",
    ["n = 15000", "s = 'k15000'", "d = 150.00", "x = 15000", "at = '1970-01-01 04:10:00'"],
)
def test_stripes_that_cannot_match_are_not_read(make, where):
    numbers, rng = range(20_000), random.Random(0)
    made = make(
        {"n": "long", "s": "string", "d": "decimal(9, 2)", "x": "double"}
        | {"at": "timestamp", "padding": "binary"}
    )
    rows = {
        "n": list(numbers),
        "s": [f"k{n:05}" for n in numbers],
        "d": [Decimal(n).scaleb(-2) for n in numbers],
        "x": [float(n) for n in numbers],
        "at": [n * SECOND for n in numbers],
        "padding": [rng.randbytes(30) for _ in numbers],
    }
    file = made.data_file(rows, (), format="orc", stats=(), stripe_rows=2000)
    made.commit(file)
    assert selected(made.open(), where, "n") == [15_000]
    analyzed = made.open().scan(where).explain(analyze=True)
    assert (analyzed.row_groups, analyzed.row_groups_skipped_by_statistics) == (10, 9)
    assert analyzed.stages[-1].bytes < file.fields["file_size_in_bytes"] / 4


def test_without_ids_or_a_mapping_columns_are_matched_by_name_as_java_does(make):
    made = make({"a": "int", "b": "int", "s": {"x": "int"}})
    made.append({"s": [{"x": 3}], "b": [2], "a": [1]}, format="orc", field_ids=False)
    assert made.open().scan().to_arrow().to_pylist() == [{"a": 1, "b": 2, "s": {"x": 3}}]


def test_columns_that_hive_only_numbered_are_not_read_as_nulls(make):
    made = make({"_col0": "int"})
    (file,) = made.append({"_col0": [7]}, format="orc", field_ids=False)
    made.change_column("_col0", name="id")
    with raises_naming(fb.SchemaError, file.path) as raised:
        made.open().scan().to_arrow()
    assert "schema.name-mapping.default" in str(raised.value)
    mapping = '[{"field-id": 1, "names": ["id", "_col0"]}]'
    made.metadata["properties"]["schema.name-mapping.default"] = mapping
    assert selected(made.open()) == [7]


def test_a_file_that_is_cut_short_or_is_not_orc(make):
    made = make({"id": "int"})
    (file,) = made.append({"id": [1, 2, 3]}, format="orc")
    whole = Path(file.path).read_bytes()
    for content in (
        b"",
        b"OR",
        b"ORC",
        whole[:-1],
        whole[: len(whole) // 2],
        whole[40:],
        b"PAR1" * 9,
    ):
        Path(file.path).write_bytes(content)
        with raises_naming(fb.CorruptFileError, file.path):
            made.open().scan().to_arrow()


@pytest.mark.parametrize("codec", ["uncompressed", "snappy"])
def test_a_damaged_byte_never_causes_an_internal_error(catalog, tmp_path, every_type, codec):
    path = save_orc(tmp_path / "a.orc", every_type.slice(0, 40), compression=codec)
    table, whole, rng = catalog.add_files("db.t", path), path.read_bytes(), random.Random(0)
    expected, errors = (fb.CorruptFileError, fb.SchemaError, fb.UnsupportedError), 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice([0, 127, 255, rng.randrange(256)])
        path.write_bytes(damaged)
        try:
            table.scan("long != 0 OR string = 'a'").to_arrow().validate(full=True)
        except expected as error:
            errors += path.name in str(error)
    assert errors > 20


def test_other_engines_are_given_the_rows(catalog, tmp_path, every_type):
    """There are so many rows that DuckDB would be handed the files, if they were Parquet."""
    rows = pa.concat_tables([every_type.select(["long", "string", "small", "nulls"])] * 15)
    path = save_orc(tmp_path / "a.orc", rows, dictionary_key_size_threshold=1.0, stripe_rows=25_000)
    polars = catalog.add_files("db.t", path).scan().to_polars().to_arrow()
    duckdb = catalog.sql("SELECT * FROM db.t")
    assert polars.cast(rows.schema).equals(rows)
    assert duckdb.cast(rows.schema).equals(rows)
    query = "SELECT count(*) AS n FROM db.t a SEMI JOIN db.t b ON a.string = b.string"
    assert catalog.sql(query)["n"].to_pylist() == [len(rows["string"].drop_null())]
