"""What format version 3 adds: defaults, new types and row lineage."""

import json
import struct
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.oracles import assert_same_rows
from tests.support.scans import selected
from tests.support.values import DAY, arrow_type

LINEAGE = ["id", "_row_id", "_last_updated_sequence_number"]
FORMATS = pytest.mark.parametrize("form", ["parquet", "orc", "avro"])

# For each type: a default as JSON spells it, and its value.
DEFAULTS = {
    "boolean": (True, True),
    "int": (-1, -1),
    "long": (2**63 - 1, 2**63 - 1),
    "float": (1.5, 1.5),
    "double": (2, 2.0),
    "decimal(9, 2)": ("-14.20", Decimal("-14.20")),
    "date": ("1969-12-31", -1),
    "time": ("00:00:01.000002", 1_000_002),
    "timestamp": ("1970-01-02T00:00:00.000001", DAY + 1),
    "timestamptz": ("1969-12-31T23:59:59.999999+00:00", -1),
    "timestamp_ns": ("1970-01-01T00:00:00.000000001", 1),
    "timestamptz_ns": ("1970-01-01T00:00:01.000000001+00:00", 10**9 + 1),
    "string": ("한글", "한글"),
    "uuid": ("00010203-0405-0607-0809-0a0b0c0d0e0f", bytes(range(16))),
    "fixed[2]": ("00FF", b"\0\xff"),
    "binary": ("0a0b", b"\x0a\x0b"),
}


@FORMATS
@pytest.mark.parametrize("kind", DEFAULTS)
def test_old_rows_read_the_initial_default(make, form, kind):
    made, (spelled, value) = make({"id": "int"}, version=3), DEFAULTS[kind]
    made.append({"id": [0]}, format=form)
    made.add_column("v", kind, initial_default=spelled)
    made.append({"id": [1], "v": [None]}, format=form)
    table = made.open()
    assert_same_rows(
        table.scan().to_arrow(), {"id": [0, 1], "v": pa.array([value, None], arrow_type(kind))}
    )
    assert (selected(table, "v IS NOT NULL"), selected(table, "v IS NULL")) == ([0], [1])


def test_the_write_default_is_not_read(make):
    made = make({"id": "int"}, version=3)
    made.append({"id": [0]})
    made.add_column("a", "int", initial_default=1, write_default=2, required=True)
    made.add_column("b", "int", write_default=3)
    table = made.open()
    assert_same_rows(table.scan().to_arrow(), {"id": [0], "a": [1], "b": [None]})
    assert (selected(table, "a = 1"), selected(table, "a != 1 OR b = 3")) == ([0], [])


@FORMATS
def test_nested_defaults_leave_null_structs_null(make, form):
    made = make({"id": "int", "s": {"x": "int"}, "l": [{"x": "int"}]}, version=3)
    made.append({"id": [0, 1], "s": [{"x": 1}, None], "l": [[{"x": 1}, None], None]}, format=form)
    for top in "sl":
        made.add_column((top, "y"), "int", initial_default=7)
    made.add_column("tags", ["string"], initial_default=["a"])
    made.add_column("m", ("string", "int"), initial_default={"keys": ["k"], "values": [1]})
    table, filled = made.open(), {"x": 1, "y": 7}
    expected = {"id": [0, 1], "s": [filled, None], "l": [[filled, None], None], "tags": [["a"]] * 2}
    expected["m"] = pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int32()))
    assert_same_rows(table.scan().to_arrow(), expected)
    assert (selected(table, "s.y = 7"), selected(table, "s.y IS NULL")) == ([0], [1])


def test_a_partition_value_comes_before_the_default(make):
    made = make({"id": "int"}, version=3)
    made.add_column("p", "int", initial_default=7)
    made.repartition(("identity", "p"))
    made.commit(made.data_file({"id": [0]}, (1,)), made.data_file({"id": [1]}, (None,)))
    assert_same_rows(made.open().scan().to_arrow(), {"id": [0, 1], "p": [1, None]})


def test_unknown_is_null_and_promotes_to_anything(make):
    made = make({"id": "int", "v": "unknown"}, version=3)
    made.append({"id": [0]})
    assert made.open().scan().to_arrow()["v"].type == pa.null()
    assert selected(made.open(), "v IS NULL") == [0]
    made.change_column("v", type="string")
    made.append({"id": [1], "v": ["a"]})
    assert_same_rows(made.open().scan().to_arrow(), {"id": [0, 1], "v": [None, "a"]})


def extension_of(field):
    """The name and parameters of a field's extension type, whether or not pyarrow knows it."""
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name, {}
    parameters = field.metadata.get(b"ARROW:extension:metadata") or "{}"
    return field.metadata[b"ARROW:extension:name"].decode(), json.loads(parameters)


@FORMATS
def test_variant(make, form):
    made = make({"id": "int", "v": "variant"}, version=3)
    values = [{"metadata": b"\x01\x00\x00", "value": b"\x0c\x2a"}, None]
    made.append({"id": [0, 1], "v": values}, format=form)
    rows = made.open().scan().to_arrow()
    assert_same_rows(rows, {"id": [0, 1], "v": values})
    assert extension_of(rows.schema.field("v"))[0] == "arrow.parquet.variant"
    assert selected(made.open(), "v IS NULL") == [1]


@FORMATS
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("geometry", {}),
        ("geometry(srid:3857)", {}),
        ("geography", {"edges": "spherical"}),
        ("geography(srid:4269, karney)", {"edges": "karney"}),
    ],
)
def test_geometry_and_geography(make, form, kind, parameters):
    made, point = make({"id": "int", "g": kind}, version=3), struct.pack("<BIdd", 1, 1, 30, 10)
    file = made.data_file({"id": [0, 1], "g": [point, None]}, format=form)
    file.fields["lower_bounds"][2] = file.fields["upper_bounds"][2] = struct.pack("<dd", 30, 10)
    made.commit(file)
    rows = made.open().scan().to_arrow()
    assert_same_rows(rows, {"id": [0, 1], "g": [point, None]})
    name, found = extension_of(rows.schema.field("g"))
    assert (name, found.get("edges")) == ("geoarrow.wkb", parameters.get("edges"))
    assert selected(made.open(), "g IS NOT NULL") == [0]


def lineage(made, where="true"):
    rows = made.open().scan(where, selected_fields=LINEAGE).to_arrow().to_pylist()
    return {row["id"]: tuple(row[name] for name in LINEAGE[1:]) for row in rows}


@FORMATS
def test_row_ids_are_assigned_before_anything_is_skipped(make, form):
    made = make({"id": "int"}, version=3)
    made.append({"id": [0, 1]}, format=form)
    options = {"row_group_size": 1} if form == "parquet" else {"format": form}
    a, b = (made.data_file({"id": [n, n + 1, n + 2]}, **options) for n in (10, 20))
    made.commit(a, b)
    made.commit(*made.deletion_vectors({b: [1]}))
    later = {20: (5, 2), 22: (7, 2)}
    assert lineage(made) == {0: (0, 1), 1: (1, 1), 10: (2, 2), 11: (3, 2), 12: (4, 2)} | later
    assert lineage(made, "id > 20") == {22: (7, 2)}
    made.commit(remove=[a])
    assert lineage(made, "id > 1") == later


@FORMATS
def test_stored_lineage_wins_and_its_nulls_inherit(make, form):
    made = make({"id": "int"}, version=3)
    old = made.append({"id": [0, 1]})
    rewritten = dict(zip(LINEAGE, [[1, 0, 2], [1, 0, None], [1, None, None]], strict=True))
    made.commit(made.data_file(rewritten, format=form), remove=old)
    assert lineage(made) == {1: (1, 1), 0: (0, 2), 2: (4, 2)}


def test_rows_from_before_the_upgrade_have_no_lineage_until_a_commit(make):
    made = make({"id": "int"})
    made.append({"id": [0]})
    made.metadata["format-version"] = 3
    assert lineage(made) == {0: (None, None)}
    made.append({"id": [1]})
    assert lineage(made) == {1: (0, 2), 0: (1, 1)}
