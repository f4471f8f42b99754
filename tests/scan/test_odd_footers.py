"""Parquet footers that break the format's rules in ways that other readers put up with."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.scans import raises_naming, selected

ROWS = {"id": [0, 1, 2, 3, 4, 5], "tags": [[1], [], None, [2, 3], [4], [5]]}
I64, BINARY, LIST, MAP, STRUCT = 6, 8, 9, 11, 12
# Each struct of a footer, by the field ids that lead to it, and the highest id in it.
STRUCTS = {
    "file": ((), 9),
    "schema element": ((2,), 10),
    "row group": ((4,), 7),
    "column chunk": ((4, 1), 9),
    "column metadata": ((4, 1, 3), 17),
    "statistics": ((4, 1, 3, 12), 9),
    "size statistics": ((4, 1, 3, 16), 3),
    "key and value": ((5,), 2),
}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, kind, value):
    """A field in Thrift's compact encoding, in the long form that can follow any other."""
    return bytes([kind]) + varint(2 * number) + value


class Footer:
    """Finds where the structs of a file's footer end."""

    def __init__(self, path):
        self.path, self.data = path, path.read_bytes()
        self.start = self.at = len(self.data) - 8 - int.from_bytes(self.data[-8:-4], "little")
        self.ends = {}
        self.value(STRUCT, ())

    def byte(self):
        self.at += 1
        return self.data[self.at - 1]

    def number(self):
        byte = self.byte()
        return byte if byte < 128 else byte & 127 | self.number() << 7

    def value(self, kind, path):
        if kind == STRUCT:
            number = 0
            while head := self.byte():
                number += head >> 4
                self.value(head & 15, (*path, number))
            self.ends.setdefault(path, []).append(self.at - 1)
        elif kind == LIST:
            head = self.byte()
            for _ in range(self.number() if head >> 4 == 15 else head >> 4):
                self.value(head & 15, path)
        elif kind > 2:
            length = self.number()
            self.at += length if kind == BINARY else 0

    def add(self, path, extra):
        """Write the file with `extra` at the end of each struct at `path`. Later fields win."""
        data = bytearray(self.data[:-8])
        for end in reversed(self.ends[path]):
            data[end:end] = extra
        self.path.write_bytes(data + (len(data) - self.start).to_bytes(4, "little") + b"PAR1")


def written(tmp_path, **options):
    pq.write_table(pa.table(ROWS), tmp_path / "odd.parquet", row_group_size=4, **options)
    return Footer(tmp_path / "odd.parquet")


def adopted(catalog, footer):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", pa.table(ROWS).schema)
    table.add_files([str(footer.path)])
    return table


def check(table, footer):
    assert pq.ParquetFile(footer.path).read().to_pydict() == ROWS
    assert table.scan().to_arrow().to_pydict() == ROWS
    assert selected(table, "id > 2") == [3, 4, 5]


@pytest.mark.parametrize("claimed", [0, 1, 99])
def test_row_groups_overrule_the_files_own_row_count(catalog, tmp_path, claimed):
    footer = written(tmp_path)
    footer.add((), field(3, I64, varint(2 * claimed)))
    assert pq.read_metadata(footer.path).num_rows == claimed
    table = adopted(catalog, footer)
    check(table, footer)
    assert table.maintenance.verify(deep=True).ok


def test_a_vendors_list_under_the_id_of_the_bloom_filters_length(catalog, tmp_path):
    footer = written(tmp_path)
    footer.add((4, 1, 3), field(15, LIST, b"\x1c" + field(1, BINARY, b"\x06vendor") + b"\0"))
    check(adopted(catalog, footer), footer)


@pytest.mark.parametrize("struct", STRUCTS)
def test_a_field_of_another_type_under_any_known_id(catalog, tmp_path, struct):
    footer, (path, highest) = written(tmp_path), STRUCTS[struct]
    table = adopted(catalog, footer)
    pairs = b"\x02\x88" + b"\x03key\x05value" * 2  # a map, which no Parquet struct has
    for number in range(1, highest + 2):
        footer.add(path, field(number, MAP, pairs))
        check(table, footer)


def test_the_offset_zero_for_an_absent_dictionary(catalog, tmp_path):
    footer = written(tmp_path, use_dictionary=False)
    footer.add((4, 1, 3), field(11, I64, b"\0"))
    check(adopted(catalog, footer), footer)


@pytest.mark.parametrize("number", [7, 9], ids=["size", "offset"])
def test_a_negative_size_or_offset_is_damage(catalog, tmp_path, number):
    footer = written(tmp_path, use_dictionary=False)
    table = adopted(catalog, footer)
    footer.add((4, 1, 3), field(number, I64, b"\x01"))
    with raises_naming(fb.CorruptFileError, footer.path):
        table.scan().to_arrow()
