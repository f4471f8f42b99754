"""Bloom filters skip row groups and never a row, whichever program wrote them."""

import random
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.maintenance import data_files
from tests.support.tables import MODES, settings_of
from tests.support.values import EXACT, values_of

BLOOM = "write.parquet.bloom-filter-"
GROUP_ROWS, ROWS = 6, 24
TYPES = {
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "decimal_9": pa.decimal128(9, 2),
    "decimal_18": pa.decimal128(18, 0),
    "decimal_24": pa.decimal128(24, 5),
    "decimal_38": pa.decimal128(38, 38),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "string": pa.string(),
    "binary": pa.binary(),
    "fixed": pa.binary(3),
    "uuid": pa.uuid(),
}
NANOS = {"timestamp_ns": pa.timestamp("ns"), "timestamptz_ns": pa.timestamp("ns", "UTC")}


def drawn(kind, chance):
    """`ROWS` values of an Arrow type in a random order: its extremes, a null, and random ones."""

    def some(edges, draw, storage=kind):
        values = [None, *edges, *(draw() for _ in range(ROWS - 1 - len(edges)))]
        return pa.array(chance.sample(values, ROWS), storage)

    def whole(low, high, storage=kind, convert=int):
        edges = [convert(n) for n in (low, 0, high)]
        return some(edges, lambda: convert(chance.randint(low, high)), storage)

    if kind == pa.uuid():
        return pa.ExtensionArray.from_storage(kind, drawn(pa.binary(16), chance))
    if pa.types.is_fixed_size_binary(kind):
        return some([bytes(kind.byte_width)], lambda: chance.randbytes(kind.byte_width))
    if kind == pa.binary():
        return some([b"", b"\0"], lambda: chance.randbytes(chance.randint(1, 70)))
    if kind == pa.string():
        return some([""], lambda: "".join(chance.choices("ab'é한😀", k=chance.randint(4, 40))))
    if pa.types.is_floating(kind):
        return some([-0.0, 0.1, float("nan"), 2.0**100], lambda: chance.gauss(0, 1e6))
    if pa.types.is_decimal(kind):
        most = 10**kind.precision - 1
        return whole(-most, most, convert=lambda n: Decimal(n).scaleb(-kind.scale, EXACT))
    if pa.types.is_unsigned_integer(kind):
        return whole(0, min(2**kind.bit_width, 2**63) - 1)
    if pa.types.is_integer(kind):
        return whole(-(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
    storage = pa.int32() if kind.bit_width == 32 else pa.int64()
    if kind == pa.date32():
        return whole(-90_000, 90_000, storage).cast(kind)
    per_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]
    days = (0, 1) if pa.types.is_time(kind) else (-90_000, 90_000)
    return whole(days[0] * per_day, days[1] * per_day - 1, storage).cast(kind)


def rows_of(types, seed):
    chance = random.Random(seed)
    return pa.table({"row": range(ROWS)} | {name: drawn(t, chance) for name, t in types.items()})


def with_filters(columns, **more):
    enabled = {f"{BLOOM}enabled.column.{name}": True for name in columns}
    return enabled | {"write.parquet.row-group-limit": GROUP_ROWS} | more


def check_lookups(table, columns, *, pruned=True):
    """Look up each stored value, alone and among many others, and compare with a full scan."""
    stored, chance = table.scan().to_arrow(), random.Random(0)
    numbers = stored["row"].to_pylist()
    for name in columns:
        array, skipped = stored[name].combine_chunks(), 0
        others = drawn(array.type, chance).drop_null()
        others = others.filter([value == value for value in values_of(others)])
        values = values_of(array)
        for place, value in enumerate(values):
            if value is None or value != value:
                continue
            one = array.slice(place, 1)
            for wanted in [one] if place % 8 else [one, pa.concat_arrays([others, one])]:
                scan = table.scan(fb.col(name).isin(wanted), selected_fields=["row"])
                listed = values_of(wanted)
                expected = [n for n, v in zip(numbers, values, strict=True) if v in listed]
                assert sorted(scan.to_arrow()["row"].to_pylist()) == sorted(expected), (name, value)
                if not skipped and place < 12:
                    skipped = scan.explain(analyze=True).row_groups_skipped_by_bloom_filter
        assert bool(skipped) == pruned, name


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.servers) for n in (1, 2))])
def test_no_value_of_any_type_is_missed(catalog, seed):
    types = TYPES | NANOS
    properties = with_filters(types) | {"format-version": 3}
    check_lookups(catalog.write("db.t", rows_of(types, seed), properties=properties), types)


def written_by_pyarrow(path, rows, **how):
    options = {name: {"ndv": GROUP_ROWS} for name in rows.column_names}
    pq.write_table(rows, path, row_group_size=GROUP_ROWS, bloom_filter_options=options, **how)
    return str(path)


def stored_as(catalog, types):
    """A table whose columns have the first type of each pair, and whose file has the second."""
    own, stored = (rows_of({n: pair[at] for n, pair in types.items()}, 0) for at in (0, 1))
    table = catalog.write("db.t", own, properties={"write.metadata.metrics.default": "none"})
    ids = [f.with_metadata({"PARQUET:field_id": str(n)}) for n, f in enumerate(stored.schema, 1)]
    written_by_pyarrow(data_files(table)[0].file_path, stored.cast(pa.schema(ids)))
    return table


def test_pyarrows_filters_on_types_that_iceberg_lacks(catalog):
    types = {str(kind): (pa.int64(), kind) for kind in (pa.int8(), pa.uint32(), pa.uint64())}
    types["millis"] = pa.timestamp("us"), pa.timestamp("ms")
    types["time"] = pa.time64("us"), pa.time32("ms")
    types["short"] = pa.decimal128(4, 1), pa.decimal128(4, 1)
    check_lookups(stored_as(catalog, types), types)


@pytest.mark.servers
def test_pyarrows_filters_on_every_type(catalog, tmp_path):
    path = written_by_pyarrow(tmp_path / "a.parquet", rows_of(TYPES, 3))
    check_lookups(catalog.add_files("db.t", [path]), TYPES)


def test_a_filter_of_another_unit_or_scale_is_not_used(catalog):
    types = {"at": (pa.timestamp("us"), pa.timestamp("ns"))}
    types["price"] = pa.decimal128(9, 3), pa.decimal128(5, 1)
    check_lookups(stored_as(catalog, types), types, pruned=False)


@pytest.mark.servers
def test_duckdbs_filters(catalog, tmp_path):
    """DuckDB writes a filter only for a column that has a dictionary."""
    types = {name: kind for name, kind in TYPES.items() if name not in ("decimal_24", "decimal_38")}
    rows, path = rows_of(types, 4), tmp_path / "a.parquet"
    connection = duckdb.connect()
    connection.register("rows", rows)
    paths = [f"{path}.{start}.parquet" for start in range(0, ROWS, GROUP_ROWS)]
    for number, path in enumerate(paths):
        query = f"from rows where row // {GROUP_ROWS} = {number}"
        connection.execute(f"copy ({query}) to '{path}' (dictionary_size_limit 100)")
    check_lookups(catalog.add_files("db.t", paths), types)


@pytest.mark.servers
def test_sparks_filters_are_read_and_spark_reads_ours(spark):
    types = {name: kind for name, kind in TYPES.items() if name != "time"}
    rows, names = rows_of(types, 5), [spark.new_name(), spark.new_name()]
    ours = spark.catalog.write(names[0], rows, properties=with_filters(types))
    spark.catalog.create_table(names[1], rows.schema, properties=with_filters(types))
    for start in range(0, ROWS, GROUP_ROWS):
        part = f"row >= {start} AND row < {start + GROUP_ROWS}"
        spark.sql(
            f"INSERT INTO {names[1]} SELECT /*+ COALESCE(1) */ * FROM {names[0]} WHERE {part}"
        )
    check_lookups(spark.catalog.load_table(names[1]), types)

    large = spark.catalog.write(spark.new_name(), keys(0), properties={BLOOM + KEY: True})
    assert spark.rows(large, where="id = 4000")["id"].to_pylist() == [4000]
    assert len(spark.rows(ours)) == ROWS


def test_promoted_and_renamed_columns(catalog):
    old = {"a": pa.int32(), "b": pa.float32(), "c": pa.decimal128(9, 2), "d": pa.date32()}
    properties = with_filters(old) | {"format-version": 3}
    table = catalog.write("db.t", rows_of(old, 0), properties=properties)
    with table.update_schema() as schema:
        for name, kind in zip(old, ["long", "double", "decimal(30, 2)", "timestamp"], strict=True):
            schema.update_column(name, kind)
    table.update_schema().rename_column("a", "e").commit()
    check_lookups(table, "bcde")


def test_zeros_nulls_nans_and_negations(catalog):
    values = [-5.0, -0.0, 5.0, -5.0, 0.0, 5.0, -5.0, None, 5.0, -5.0, float("nan"), 5.0]
    properties = with_filters(["s.x"]) | {"write.parquet.row-group-limit": 3}
    rows = {"row": range(12), "s": [{"x": value} for value in values]}
    table = catalog.write("db.t", rows, properties=properties)
    for where, expected, skipped in [
        ("s.x = 0", [1, 4], 2),
        ("s.x = 1", [], 4),
        ("s.x = 1 OR s.x IS NULL", [7], 3),
        ("s.x IN (1, 2) OR s.x IS NAN", [10], 3),
        ("s.x = 1 OR row = 3", [3], 3),
        ("s.x NOT IN (-5, 5, 1) AND row < 9", [1, 4], 0),
    ]:
        assert table.scan(where).to_arrow()["row"].to_pylist() == expected, where
        explanation = table.scan(where).explain(analyze=True)
        assert explanation.row_groups_skipped_by_bloom_filter == skipped, where


KEY, FILES, KEYS = "enabled.column.id", 3, 20_000


def keys(file):
    """Every file's keys span the same range. File `n` has those that leave `n` modulo 10."""
    return pa.table({"id": range(file, 10 * KEYS, 10), "v": [0] * KEYS})


def interleaved(catalog, **properties):
    properties |= {BLOOM + KEY: True, BLOOM + "fpp.column.id": 1e-6}
    for file in range(FILES):
        table = catalog.write("db.t", keys(file), properties=properties)
    return table, sorted(
        (Path(file.file_path) for file in data_files(table)),
        key=lambda path: pq.read_metadata(path).row_group(0).column(0).statistics.min,
    )


def filter_of(path):
    query = "select bloom_filter_offset, bloom_filter_length from parquet_metadata(?) limit 1"
    return duckdb.connect().execute(query, [str(path)]).fetchone()


def overwrite(path, start, data):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data)


@pytest.mark.parametrize("mode", [pytest.param(MODES[0], marks=pytest.mark.servers), MODES[1]])
def test_changes_do_not_read_the_row_groups_that_lack_their_keys(catalog, mode):
    table, paths = interleaved(catalog, **settings_of(2, mode))
    whole = [path.read_bytes() for path in paths[1:]]
    for path in paths[1:]:
        overwrite(path, 100, bytes(100))
    with pytest.raises(fb.CorruptFileError):
        table.scan("id > 1000 AND id < 1002").to_arrow()

    table.delete("id IN (1000, 1005)")
    table.update({"v": 1}, "id = 1010")
    many = [*range(2000, 2500, 10), 2005]
    assert table.upsert({"id": many, "v": [2] * len(many)}, "id").rows_inserted == 1
    merge = table.merge(pa.table({"id": [1020, 1025], "v": [3, 3]}), on=["id"])
    merge.when_matched_update_all().when_not_matched_insert_all().execute()

    for path, data in zip(paths[1:], whole, strict=True):
        path.write_bytes(data)
    changed = table.scan("v > 0").to_arrow().to_pydict()
    expected = {1010: 1, 1020: 3, 1025: 3} | dict.fromkeys(many, 2)
    assert dict(zip(changed["id"], changed["v"], strict=True)) == expected
    assert table.scan().count() == FILES * KEYS + 1


def test_explain_counts_row_groups_and_pages(catalog):
    table, _ = interleaved(
        catalog, **{"write.parquet.row-group-limit": 10_000, "write.parquet.page-row-limit": 1000}
    )
    explanation = table.scan("id = 5001").explain(analyze=True)
    assert (explanation.row_groups, explanation.pages, explanation.pages_skipped) == (6, 10, 9)
    assert "Skipped 5 of 6 row groups: 3 by statistics, 2 by bloom filters" in str(explanation)
    assert "Skipped 9 of 10 pages" in str(explanation)
    assert table.scan().explain(analyze=True).row_groups == 6
    assert "row group" not in str(table.scan("id = 5001").explain())


def large_file(catalog):
    """A table whose file is not read whole when it is opened, and the place of its filter."""
    properties = {BLOOM + KEY: True, BLOOM + "fpp.column.id": 1e-12}
    table = catalog.write("db.t", keys(0), properties=properties)
    [file] = data_files(table)
    return table, Path(file.file_path), *filter_of(file.file_path)


def test_a_lookup_fetches_little_of_a_filter(catalog):
    table, _, _, length = large_file(catalog)
    explanation = table.scan("id IN (5001, 5002)").explain(analyze=True)
    assert explanation.row_groups_skipped_by_bloom_filter == 1
    assert explanation.stages[-1].bytes < length / 8


@pytest.mark.parametrize("part", ["blocks", "header", "sums", "magic"])
def test_a_damaged_filter_loses_no_row_and_verify_finds_it(catalog, part):
    table, path, start, length = large_file(catalog)
    assert table.maintenance.verify(deep=True).ok
    magic = path.read_bytes().rindex(b"FLOEBLM1")
    places = {"blocks": (start + 32, length - 32), "header": (start + 1, 3)}
    at, size = (places | {"sums": (magic - 400, 400), "magic": (magic, 1)})[part]
    overwrite(path, at, bytes(size))
    for wanted in [[5000], [70], [199_990], [*range(1, 1000, 10), 5000]]:
        assert table.scan(fb.col("id").isin(wanted)).to_arrow()["id"].to_pylist() == wanted[-1:]
    assert [problem.kind for problem in table.maintenance.verify(deep=True).problems] == ["damaged"]


def test_a_file_without_sums_of_slices_is_pruned_and_sound(catalog):
    """Earlier releases wrote such files."""
    table, path, _, length = large_file(catalog)
    size = 4 * -(-length // 4096)
    overwrite(path, path.read_bytes().rindex(b"FLOEBLM1") - size, bytes(size + 8))
    assert table.scan("id = 5001").explain(analyze=True).row_groups_skipped_by_bloom_filter == 1
    assert table.scan("id = 5000").count() == 1
    assert table.maintenance.verify(deep=True).ok


def test_a_filter_whose_length_is_not_recorded(catalog, tmp_path):
    """Parquet's footer had no such field before its version 2.10."""
    path = tmp_path / "a.parquet"
    pq.write_table(keys(0).select(["id"]), path, bloom_filter_options={"id": {"ndv": KEYS}})
    data, (start, length) = path.read_bytes(), filter_of(path)

    def varint(number):
        return (
            bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])
        )

    # The length gets the id of a field that Parquet does not have, as do the fields after it.
    fields = varint(2 * start) + b"\x15" + varint(2 * length)
    assert data.count(fields) == 1
    path.write_bytes(data.replace(fields, varint(2 * start) + b"\xf5" + varint(2 * length)))
    assert filter_of(path) == (start, None)
    table = catalog.add_files("db.t", [str(path)])
    assert table.scan("id = 5001").explain(analyze=True).row_groups_skipped_by_bloom_filter == 1
    assert table.scan("id = 5000").count() == 1


@pytest.mark.parametrize(("distinct", "size"), [(10, 32), (1000, 2048), (KEYS, 32768)])
def test_a_filter_is_sized_by_the_distinct_values_and_keeps_its_rate(catalog, distinct, size):
    rows = {"id": [2 * (row % distinct) for row in range(KEYS)]}
    table = catalog.write("db.t", rows, properties={BLOOM + KEY: True})
    assert 0 < filter_of(data_files(table)[0].file_path)[1] - size < 32
    absent = range(1, min(2 * distinct - 2, 100), 2)
    analyzed = [table.scan(f"id = {key}").explain(analyze=True) for key in absent]
    assert sum(not each.row_groups_skipped_by_bloom_filter for each in analyzed) <= 2


def test_row_groups_are_smaller_by_default_if_a_column_has_a_filter(catalog):
    rows = {"id": pa.repeat(0, 300_000)}
    for name, enabled, sizes in ("a", False, [300_000]), ("b", True, [262_144, 37_856]):
        table = catalog.write(f"db.{name}", rows, properties={BLOOM + KEY: enabled})
        footer = pq.read_metadata(data_files(table)[0].file_path)
        assert [footer.row_group(n).num_rows for n in range(footer.num_row_groups)] == sizes
