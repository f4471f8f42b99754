"""Input on which Iceberg libraries have gone wrong, written for real and read by other engines."""

import datetime as dt
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.saved_rows import CSV, ROWS

UTC = dt.timezone.utc
NOON = dt.datetime(2024, 3, 5, 12, tzinfo=UTC)
IDS = [uuid.UUID(int=1), uuid.UUID(int=2**128 - 1)]
ITEM = pa.struct([("a", pa.int64())])
ODD_VALUES = ["a/b", "#", "?x=1", "%41", "..", "../../out", "한글", "x" * 300, "", "null", None]
ODD_NAMES = ["a b", "a.b", "a:b", "1st", "이름", "🙂"]
ENCODINGS = {
    "dictionary": (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
    "large_string": (pa.array(["a", "b"], pa.large_string()), ["a", "b"]),
    "string_view": (pa.array(["a", "b"], pa.string_view()), ["a", "b"]),
    "date64": (pa.array([0, 86_400_000], pa.date64()), [dt.date(1970, 1, 1), dt.date(1970, 1, 2)]),
    "uint8": (pa.array([0, 255], pa.uint8()), [0, 255]),
    "uint16": (pa.array([0, 65_535], pa.uint16()), [0, 65_535]),
    "uint32": (pa.array([0, 2**32 - 1], pa.uint32()), [0, 2**32 - 1]),
}
EVERY_TYPE = pa.table(
    {
        "boolean": [True, None],
        "int": pa.array([-1, None], pa.int32()),
        "long": [2**62, None],
        "float": pa.array([0.5, None], pa.float32()),
        "double": [float("nan"), None],
        "decimal": pa.array([Decimal("-1.25"), None], pa.decimal128(30, 2)),
        "date": [dt.date(1969, 12, 31), None],
        "timestamp": [NOON.replace(tzinfo=None), None],
        "timestamptz": [NOON, None],
        "string": ["한글", None],
        "binary": [b"\0\xff", None],
        "fixed": pa.array([b"ab", None], pa.binary(2)),
        "struct": [{"a": [1, None]}, None],
        "list": [[{"a": 1}, None], None],
        "map": pa.array([[("k", None)], None], pa.map_(pa.string(), ITEM)),
    }
)

# The data, how it is partitioned, and the rows to read back if they are spelled differently.
CASES = {
    "every type": (EVERY_TYPE, None, None),
    "null and empty collections": (
        pa.table(
            {
                "l": pa.array([None, [], [None], [{"a": None}]], pa.list_(ITEM)),
                "m": pa.array(
                    [None, [], [("k", None)], [("k", {"a": 1})]], pa.map_(pa.string(), ITEM)
                ),
            }
        ),
        None,
        None,
    ),
    "nanoseconds and zones": (
        pa.table(
            {
                zone: pa.array([NOON], pa.timestamp("ns", zone))
                for zone in ("America/New_York", "utc", "GMT")
            }
        ),
        None,
        {"America/New_York": [NOON], "utc": [NOON], "GMT": [NOON]},
    ),
    "encodings": (
        pa.table({name: given for name, (given, _) in ENCODINGS.items()} | {"empty": pa.nulls(2)}),
        [*ENCODINGS, "empty"],
        {name: plain for name, (_, plain) in ENCODINGS.items()} | {"empty": [None, None]},
    ),
    "odd partition values": (pa.table({"p": ODD_VALUES, "n": range(len(ODD_VALUES))}), "p", None),
    "nan partition": (pa.table({"p": [float("nan"), 0.1, None], "n": [1, 2, 3]}), "p", None),
    "odd names": (pa.table({name: [1] for name in ODD_NAMES}), ["a b", "이름", "1st"], None),
}


def written(catalog, case, name="db.t"):
    data, partition_by, expected = CASES[case]
    return catalog.write(name, data, partition_by=partition_by), expected or data


def data_files(table):
    return [Path(task.file.file_path.removeprefix("file://")) for task in table.scan().plan_files()]


@pytest.mark.parametrize("case", CASES)
def test_floeberg_and_duckdb_read_it_back(catalog, case):
    table, expected = written(catalog, case)
    assert_same_rows(table.scan().to_arrow(), expected)
    assert_same_rows(duckdb_rows(table), expected)
    folder = Path(table.location().removeprefix("file://")).resolve()
    assert all(folder in file.resolve().parents for file in data_files(table))


@pytest.mark.servers
@pytest.mark.parametrize("case", CASES)
def test_spark_reads_it_back(spark, case):
    table, expected = written(spark.catalog, case, spark.new_name())
    assert_same_rows(spark.rows(table), expected)


def test_times_and_uuids(catalog):
    data = [{"t": dt.time(1, 2, 3, 4), "id": key} for key in IDS]
    for number, partition_by in enumerate([None, "id", "bucket(4, id)"]):
        table = catalog.write(f"db.t{number}", data, partition_by=partition_by)
        assert table.scan(f"id = '{IDS[1]}'").to_arrow().to_pylist() == data[1:]
        assert_same_rows(duckdb_rows(table), table.scan().to_arrow())


def test_real_nanoseconds(catalog):
    data = pa.table({"t": pa.array([1001], pa.timestamp("ns"))})
    kept = catalog.write("db.v3", data, properties={"format-version": 3})
    assert kept.scan().to_arrow() == data
    with pytest.raises(fb.SchemaError, match=r"'t'.*truncate_nanoseconds=True"):
        catalog.write("db.v2", data)
    cut = catalog.write("db.v2", data, truncate_nanoseconds=True)
    assert cut.scan().to_arrow()["t"][0].value == 1


def test_an_empty_frame(catalog):
    table = catalog.write("db.t", EVERY_TYPE.slice(0, 0), partition_by="day(date)")
    table.append(EVERY_TYPE.slice(0, 0))
    table.append([])
    assert table.schema().column_names == EVERY_TYPE.column_names
    assert table.scan().count() == 0


def test_unsigned_integers_are_stored_signed(catalog):
    [file] = data_files(catalog.write("db.t", {name: ENCODINGS[name][0][1:] for name in ENCODINGS}))
    assert "isSigned=false" not in str(pq.read_metadata(file).schema)


@pytest.mark.parametrize("encoding", [*ENCODINGS, "null"])
def test_each_encoding_is_an_upsert_key(catalog, encoding):
    keys, plain = ENCODINGS.get(encoding, (pa.nulls(1), [None]))
    table = catalog.write("db.t", pa.table({"k": keys[:1], "v": [0]}))
    table.upsert(pa.table({"k": keys, "v": [1] * len(keys)}), "k")
    assert_same_rows(table.scan().to_arrow(), {"k": plain, "v": [1] * len(keys)})


def test_an_upsert_fills_missing_columns_only_in_the_rows_that_it_inserts(catalog, save):
    table = catalog.write("db.t", {"k": [1], "v": [0]}, properties={"format-version": 3})
    table.update_schema().add_column("note", "string", default_value="new").commit()
    table.update({"note": "kept"})
    table.upsert(save("V;K\n5;1\n6;2\n"), "k")
    assert_same_rows(table.scan().to_arrow(), {"k": [1, 2], "v": [5, 6], "note": ["kept", "new"]})


def test_casts_happen_only_where_no_value_changes(catalog):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", {"i": "int not null", "l": "long"})
    table.append(pa.table({"i": [1, 2], "l": [1.0, None]}))
    for data, message in [
        ({"i": [1, 2**40]}, f"'i', row 2: cannot store {2**40} as int"),
        ({"i": [1, 1], "l": [1.0, 1.5]}, "'l', row 2: cannot store 1.5 as long"),
        ({"i": [1, None]}, "'i', row 2: the value is null"),
    ]:
        with pytest.raises(fb.SchemaError, match=message):
            table.append(pa.table(data))
    assert_same_rows(duckdb_rows(table.refresh()), {"i": [1, 2], "l": [1, None]})


@pytest.mark.parametrize(
    "text", ["가" * 40, "a" * 15 + "\ud7ff" + "z", "\U0010ffff" * 17], ids="hsm"
)
def test_the_bounds_of_a_long_string_still_bound_it(catalog, text):
    table = catalog.write("db.t", {"s": [text]})
    [task] = pyiceberg_table(table).scan().plan_files()
    assert task.file.lower_bounds[1].decode() <= text
    assert text <= (task.file.upper_bounds or {}).get(1, text.encode()).decode()
    assert duckdb_rows(table, f"s = '{text}'")["s"].to_pylist() == [text]


def test_bounds_span_all_row_groups(catalog):
    values = [*range(50_000, 100_000), *range(50_000)]
    batches = pa.table({"n": values}).to_reader(10_000)
    table = catalog.write(
        "db.t", batches, properties={"write.parquet.row-group-size-bytes": 50_000}
    )
    [task] = pyiceberg_table(table).scan().plan_files()
    assert pq.read_metadata(data_files(table)[0]).num_row_groups > 1
    bounds = task.file.lower_bounds[1], task.file.upper_bounds[1]
    assert [int.from_bytes(bound, "little") for bound in bounds] == [0, 99_999]


def test_evolve_adds_columns_in_the_same_commit(catalog, save):
    table = catalog.write("db.t", [{"ID": 0}])
    with pytest.raises(fb.SchemaError, match=r"no column 'name'.*evolve=True"):
        table.append(save(CSV))
    table.append(save(CSV), evolve=True)
    assert len(table.metadata.metadata_log) == 1
    assert sorted(table.scan("id > 0").to_arrow().to_pydict()["zip"]) == sorted(
        r["zip"] for r in ROWS
    )


def test_a_refusal_late_in_a_stream_leaves_nothing_behind(catalog, warehouse):
    def stream():
        yield from (pa.table({"p": range(20), "n": [1] * 20}) for _ in range(3))
        yield pa.table({"p": [1], "n": [1.5]})

    def on_disk():
        return {path for path in warehouse.rglob("*") if path.is_file() and ".db" not in path.name}

    with pytest.raises(fb.SchemaError, match="row 61"):
        catalog.write("db.t", stream(), partition_by="p")
    assert (catalog.list_namespaces(), on_disk()) == ([], set())
    table = catalog.write("db.t", {"p": [1], "n": [1]}, partition_by="p")
    before = on_disk()
    with pytest.raises(fb.SchemaError, match="row 61"):
        table.append(stream())
    assert (len(table.refresh().snapshots()), on_disk()) == (1, before)


def test_unsorted_batches_leave_one_file_for_each_partition(catalog):
    batches = (pa.table({"p": range(50), "n": [number] * 50}) for number in range(200))
    table = catalog.write("db.t", batches, partition_by="p")
    assert (len(data_files(table)), table.scan().count()) == (50, 10_000)
