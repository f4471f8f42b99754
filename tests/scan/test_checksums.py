"""A flipped bit in a data or delete file that floeberg wrote never gives wrong rows."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.scans import raises_naming

ROWS = 600
PROPERTIES = {
    "write.delete.mode": "merge-on-read",
    "write.parquet.page-row-limit": "100",
    "write.parquet.row-group-limit": "300",
    "write.parquet.bloom-filter-enabled.column.word": "true",
}
# Between them, these use both decoders, page indexes, and the skipping of pages.
FILTERS = ["true", "id >= 120 AND id < 140 AND number < 2"]


def rows():
    chance = random.Random(0)
    return pa.table(
        {
            "id": range(ROWS),
            "number": [chance.random() if n % 9 else None for n in range(ROWS)],
            "word": chance.choices(["ice", "floe", "berg", None], k=ROWS),
            "flag": [chance.random() < 0.5 for _ in range(ROWS)],
            "tags": [[chance.randrange(99)] * (n % 3) for n in range(ROWS)],
        }
    )


def written(catalog, codec="zstd", version=2):
    """A table, its data file and its delete file."""
    catalog.create_namespace("db")
    chosen = {"write.parquet.compression-codec": codec, "format-version": str(version)}
    table = catalog.create_table("db.t", rows().schema, properties=PROPERTIES | chosen)
    table.append(rows())
    table.delete("word = 'ice'")
    (task,) = table.scan().plan_files()
    (deletes,) = task.delete_files
    return table, local(task.file.file_path), local(deletes.file_path)


def local(location):
    return Path(location.removeprefix("file://"))


def flipped(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


def check_flips(table, path, bits):
    """Each scan gives the same rows or an error, and a deep check always names the file."""
    whole, expected = path.read_bytes(), [table.scan(where).to_arrow() for where in FILTERS]
    assert all(rows.num_rows for rows in expected)
    assert table.maintenance.verify(deep=True).ok
    for bit in bits:
        path.write_bytes(flipped(whole, bit))
        for where, rows in zip(FILTERS, expected, strict=True):
            try:
                assert table.scan(where).to_arrow() == rows, f"bit {bit}"
            except fb.CorruptFileError as error:
                assert path.name in str(error)  # noqa: PT017
        problems = table.maintenance.verify(deep=True).problems
        assert {(p.kind, local(p.location)) for p in problems} == {("damaged", path)}, f"bit {bit}"


@pytest.mark.parametrize(
    ("file", "codec", "version", "flips"),
    [
        ("data", "zstd", 2, 400),
        ("data", "uncompressed", 2, 300),
        ("deletes", "zstd", 2, 150),
        ("deletes", "zstd", 3, 150),
    ],
)
def test_flipped_bits(catalog, file, codec, version, flips):
    table, data, deletes = written(catalog, codec, version)
    path = data if file == "data" else deletes
    check_flips(table, path, random.Random(flips).sample(range(8 * path.stat().st_size), flips))


def test_the_bytes_that_lead_to_the_checksums(catalog):
    """The magic numbers and lengths at both ends, and the trailer of the block of checksums."""
    table, path, _ = written(catalog)
    whole = path.read_bytes()
    footer = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    places = [*range(4), *range(footer - 16, footer), *range(len(whole) - 8, len(whole))]
    check_flips(table, path, [8 * at + at % 8 for at in places])


@pytest.mark.parametrize("codec", ["zstd", "snappy", "gzip", "lz4", "brotli", "uncompressed"])
def test_other_engines_read_the_files(catalog, codec):
    table, path, _ = written(catalog, codec)
    assert_same_rows(pq.read_table(path, page_checksum_verification=True), rows())
    assert_same_rows(duckdb_rows(table), table.scan().to_arrow())


def test_each_table_is_compressed_at_its_own_level(catalog):
    """A thread keeps one zstd context for all tables."""
    chance = random.Random(0)
    text = [" ".join(chance.choices(["ice", "floe", "berg"], k=30)) for _ in range(2000)]

    def chunk(name, codec, level=1):
        chosen = {"write.parquet.compression-codec": codec}
        chosen["write.parquet.compression-level"] = str(level)
        table = catalog.write(f"db.{name}", {"text": text}, properties=chosen)
        (task,) = table.scan().plan_files()
        return pq.read_metadata(task.file.file_path).row_group(0).column(0)

    fast, small, again = chunk("a", "zstd"), chunk("b", "zstd", 19), chunk("c", "zstd")
    plain = chunk("d", "uncompressed")

    assert (fast.compression, plain.compression) == ("ZSTD", "UNCOMPRESSED")
    assert small.total_compressed_size < fast.total_compressed_size == again.total_compressed_size
    assert plain.total_uncompressed_size == plain.total_compressed_size
    # Only the page's header differs, by the width of its numbers.
    assert abs(fast.total_uncompressed_size - plain.total_uncompressed_size) < 8


def test_pyarrow_checks_the_crc_of_every_kind_of_page(catalog):
    _, path, _ = written(catalog, "uncompressed")
    whole, group = path.read_bytes(), pq.read_metadata(path).row_group(1)
    chunks = [group.column(number) for number in range(group.num_columns)]
    ends = [chunk.data_page_offset for chunk in chunks if chunk.has_dictionary_page]
    assert ends
    for chunk in chunks:
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        ends.append(start + chunk.total_compressed_size)
    for end in ends:
        path.write_bytes(flipped(whole, 8 * (end - 1)))
        with pytest.raises(OSError, match="CRC checksum verification failed"):
            pq.read_table(path, page_checksum_verification=True)


@pytest.mark.parametrize("column", ["id", "tags"], ids=["our decoder", "the library's"])
def test_page_crcs_of_other_writers_are_checked(catalog, tmp_path, column):
    path = tmp_path / "theirs.parquet"
    pq.write_table(rows().select([column]), path, compression="none", write_page_checksum=True)
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows().select([column]).schema)
    table.add_files([str(path)])
    end = pq.read_metadata(path).row_group(0).column(0).data_page_offset
    path.write_bytes(flipped(path.read_bytes(), 8 * (end - 1)))
    with raises_naming(fb.CorruptFileError, path):
        table.scan().to_arrow()


def test_a_file_that_another_tool_rewrote_has_no_stale_checksums(catalog, tmp_path):
    table, path, _ = written(catalog)
    pq.write_table(pq.read_table(path).slice(0, 5), tmp_path / "copy.parquet")
    copy = catalog.create_table("db.copy", table.schema())
    copy.add_files([str(tmp_path / "copy.parquet")])
    assert_same_rows(copy.scan().to_arrow(), rows().slice(0, 5))


def test_a_footer_longer_than_the_first_read(catalog):
    columns = {f"c{number}": random.Random(number).randbytes(40) for number in range(3000)}
    wide = pa.Table.from_pylist([columns])
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", wide.schema)
    table.append(wide)
    (task,) = table.scan().plan_files()
    path, scan = local(task.file.file_path), table.scan(selected_fields=["c2999"])
    whole = path.read_bytes()
    assert len(whole) > 512 << 10
    assert scan.to_arrow().to_pylist() == [{"c2999": columns["c2999"]}]
    path.write_bytes(flipped(whole, 8 * whole.index(b"FLOECRC1") - 8 * 20_000))
    with raises_naming(fb.CorruptFileError, path):
        scan.to_arrow()
