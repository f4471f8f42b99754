"""Each column comes back in the table's type, however old or odd the file that holds it."""

import json
import math
from decimal import Decimal

import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows
from tests.support.scans import planned, selected
from tests.support.values import DAY, arrow_type

SAMPLES = {
    "boolean": [True, False],
    "int": [-(2**31), 2**31 - 1],
    "long": [-(2**63), 2**63 - 1],
    "float": [math.nan, -0.0],
    "double": [0.1, -math.inf],
    "decimal(9, 2)": [Decimal("-9999999.99"), Decimal("1.28")],
    "decimal(18, 0)": [Decimal(-1), Decimal(10**18 - 1)],
    "decimal(38, 10)": [Decimal("-0.0000000001"), Decimal("9" * 28 + "." + "9" * 10)],
    "date": [-719162, 19782],
    "time": [0, DAY - 1],
    "timestamp": [-1, 253402300799999999],
    "timestamptz": [-62135596800000000, 1],
    "timestamp_ns": [-1, 2**62 + 1],
    "timestamptz_ns": [-(2**62), 1],
    "string": ["", "한글 😀"],
    "binary": [b"", b"\xff\0"],
    "fixed[3]": [b"\0\0\0", b"abc"],
    "uuid": [bytes(range(16)), b"\xff" * 16],
}
FORMATS = pytest.mark.parametrize("form", ["parquet", "orc", "avro"])


def rows_of(made, **columns):
    """These columns, in the types of the current schema."""
    return {n: pa.array(v, arrow_type(made.field(n)["type"])) for n, v in columns.items()}


def assert_reads(made, **columns):
    rows = made.open().scan().to_arrow()
    rows.validate(full=True)
    assert_same_rows(rows, rows_of(made, **columns))
    return rows


@FORMATS
@pytest.mark.parametrize("kind", SAMPLES)
def test_every_type_at_every_depth(make, form, kind):
    a, b = SAMPLES[kind]
    shapes = {
        "top": kind,
        "s": {"v": kind},
        "l": [kind],
        "m": ("string", kind),
        "k": ("int", [{"v": kind}]),
    }
    columns = {
        "top": [a, b, None],
        "s": [{"v": a}, {"v": None}, None],
        "l": [[a, None, b], [], None],
        "m": [[("x", b), ("y", None)], [], None],
        "k": [[(1, [{"v": a}, None]), (2, None)], [(3, [])], None],
    }
    made = make(shapes, version=3)
    empty = made.open().scan().to_arrow()
    made.append(columns, format=form)
    rows = assert_reads(made, **columns)
    assert rows.schema == empty.schema
    assert rows["top"].type == (pa.uuid() if kind == "uuid" else arrow_type(kind))


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2"])
def test_avro_codecs(make, codec):
    made = make({"id": "int"})
    made.append({"id": list(range(500))}, format="avro", codec=codec, block=100)
    assert selected(made.open(), "id >= 100") == list(range(100, 500))


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_parquet_codecs(make, codec, pages):
    made = make({"id": "int"})
    made.append({"id": [0, None, 2]}, compression=codec, data_page_version=pages)
    assert selected(made.open()) == [0, 2, None]


@FORMATS
def test_names_that_avro_cannot_spell(make, form):
    columns = {
        name: [n] for n, name in enumerate(["a b", "a.b", "1st", "a:b", "한글", "😀", "A B"])
    }
    made = make(dict.fromkeys(columns, "int"), [("identity", "a.b")])
    made.append(columns, format=form)
    assert_reads(made, **columns)


@FORMATS
def test_columns_are_matched_by_id_not_name_or_place(make, form):
    made = make({"a": "int", "b": "int", "c": "int"})
    made.append({"c": [3], "b": [2], "a": [1]}, format=form)
    for old, new in ("a", "swap"), ("b", "a"), ("swap", "b"):
        made.change_column(old, name=new)
    made.drop_column("c")
    made.add_column("c", "int")
    assert_reads(made, b=[1], a=[2], c=[None])
    assert selected(made.open(), "a = 2 AND c IS NULL", "b") == [1]
    assert selected(made.open(), "c = 3", "b") == []
    assert selected(made.open(), column="c") == [None]


@FORMATS
def test_nested_columns_evolve(make, form):
    pair = {"x": "int", "y": "float"}
    made, value = make({"s": pair, "l": [pair], "m": ("string", pair)}), {"x": 1, "y": 0.5}
    made.append(
        {"s": [value, None], "l": [[value, None], None], "m": [[("k", value)], []]}, format=form
    )
    for top in "slm":
        made.change_column((top, "x"), name="wide", type="long")
        made.drop_column((top, "y"))
        made.add_column((top, "y"), "string")
    value = {"wide": 1, "y": None}
    assert_reads(made, s=[value, None], l=[[value, None], None], m=[[("k", value)], []])
    for top in "slm":
        made.drop_column((top, "wide"))
    value = {"y": None}
    assert_reads(made, s=[value, None], l=[[value, None], None], m=[[("k", value)], []])


PROMOTIONS = [
    ("int", [-5, 7], "long", [-5, 7], "v = -5"),
    ("float", [0.5, 2.5], "double", [0.5, 2.5], "v = 0.5"),
    (
        "decimal(4, 1)",
        [Decimal("-1.5"), Decimal(2)],
        "decimal(30, 1)",
        [Decimal("-1.5"), Decimal(2)],
        "v = -1.5",
    ),
    ("date", [-1, 9], "timestamp", [-DAY, 9 * DAY], "v = '1969-12-31 00:00:00'"),
    ("date", [-1, 9], "timestamp_ns", [-1000 * DAY, 9000 * DAY], "v = '1969-12-31 00:00:00'"),
]


@FORMATS
@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize(
    ("old", "stored", "new", "read", "first"), PROMOTIONS, ids=[p[2] for p in PROMOTIONS]
)
def test_promotions(make, form, partitioned, old, stored, new, read, first):
    spec = [("day" if old == "date" else "identity", "v")] * partitioned
    made, options = (
        make({"id": "int", "v": old}, spec, version=3),
        {"stats": ()} if partitioned else {},
    )
    files = [
        made.data_file({"id": [i], "v": [v]}, format=form, **options) for i, v in enumerate(stored)
    ]
    made.commit(*files)
    assert selected(made.open(), "v IS NOT NULL") == [0, 1]
    made.change_column("v", type=new)
    assert assert_reads(made, id=[0, 1], v=read)["v"].type == arrow_type(new)
    assert selected(made.open(), first) == [0]
    assert planned(made.open(), first) == {files[0].path}


def test_a_promoted_float_keeps_its_exact_value(make):
    made = make({"id": "int", "v": "float"})
    made.append({"id": [0], "v": [0.1]})
    assert selected(made.open(), "v = 0.1") == [0]
    made.change_column("v", type="double")
    assert selected(made.open(), "v = 0.1") == []
    assert selected(made.open(), "v > 0.1") == [0]


INT96 = {"use_deprecated_int96_timestamps": True}
STORED_AS = [
    ("int", pa.array([-1, 5], pa.int8()), {}, "v < 0"),
    ("int", pa.array([65535, 5], pa.uint16()), {}, "v > 5"),
    ("long", pa.array([2**32 - 1, 5], pa.uint32()), {}, "v > 5"),
    ("decimal(20, 2)", pa.array([Decimal("-1.5"), 2], pa.decimal128(3, 2)), {}, "v < 0"),
    (
        "decimal(9, 2)",
        pa.array([Decimal("-1.5"), 2], pa.decimal128(3, 2)),
        {"store_decimal_as_integer": False},
        "v < 0",
    ),
    ("timestamp", pa.array([-1, 5], pa.timestamp("ms")), {}, "v = '1969-12-31 23:59:59.999'"),
    (
        "timestamp",
        pa.array([-1000, 5000], pa.timestamp("ns")),
        {},
        "v = '1969-12-31 23:59:59.999999'",
    ),
    ("timestamptz", pa.array([-1, 5], pa.timestamp("us")), {}, "v < '1970-01-01'"),
    ("timestamp", pa.array([-1, 5], pa.timestamp("us")), INT96, "v < '1970-01-01'"),
    (
        "timestamptz",
        pa.array([253402300799999999, -62135596800000000], pa.timestamp("us")),
        INT96,
        "v > '9999-01-01'",
    ),
    ("timestamp_ns", pa.array([-1, 5], pa.timestamp("ns")), INT96, "v < '1970-01-01'"),
    ("time", pa.array([1000, 5], pa.time32("ms")), {}, "v = '00:00:01'"),
    ("string", pa.array([b"a", b"b"]), {}, "v = 'a'"),
    ("string", pa.array(["a", "b"], pa.large_string()), {"store_schema": True}, "v = 'a'"),
    ("string", pa.array(["a", "b"]).dictionary_encode(), {"store_schema": True}, "v = 'a'"),
]


@pytest.mark.parametrize(
    ("kind", "stored", "options", "first"),
    STORED_AS,
    ids=[f"{s[0]} as {s[1].type}" for s in STORED_AS],
)
def test_other_physical_types(make, kind, stored, options, first):
    made = make({"id": "int", "v": kind}, version=3)
    made.append({"id": [0, 1], "v": stored}, row_group_size=1, write_page_index=True, **options)
    rows = made.open().scan().to_arrow().sort_by("id")
    assert rows["v"].combine_chunks() == stored.cast(arrow_type(kind))
    assert selected(made.open(), first) == [0]


def test_a_column_of_another_type_is_an_error_not_a_conversion(make):
    made = make({"amount": "long"})
    made.commit(made.data_file({"amount": pa.array(["12"])}, stats=()))
    with pytest.raises(fb.FloebergError, match="amount"):
        made.open().scan().to_arrow()


@FORMATS
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_partition_column_that_the_file_lacks(make, form, kind):
    made, values = (
        make({"id": "int", "p": kind}, [("identity", "p")], version=3),
        [*SAMPLES[kind], None],
    )
    made.commit(*(made.data_file({"id": [i]}, (v,), format=form) for i, v in enumerate(values)))
    assert_reads(made, id=[0, 1, 2], p=values)
    assert selected(made.open(), "p IS NULL") == [2]
    only = made.open().scan(selected_fields=["p"]).to_arrow()
    assert_same_rows(only, rows_of(made, p=values))


def mapped(field_id, *names, fields=()):
    return {"field-id": field_id, "names": names} | ({"fields": fields} if fields else {})


def test_name_mapping(make):
    made = make(
        {"id": "int", "a.b": "int", "l": [{"x": "int"}], "m": ("string", "int"), "unmapped": "int"}
    )
    columns = {"id": [0], "a.b": [1], "l": [[{"x": 2}]], "m": [[("k", 3)]], "unmapped": [4]}
    made.append(dict(reversed(columns.items())), field_ids=False, stats=())
    made.change_column("id", name="key")
    made.change_column(("l", "x"), name="y")
    made.metadata["properties"]["schema.name-mapping.default"] = json.dumps(
        [
            mapped(1, "key", "id"),
            mapped(2, "a.b"),
            mapped(3, "l", fields=[mapped(6, "element", fields=[mapped(7, "x", "y")])]),
            mapped(4, "m", fields=[mapped(8, "key"), mapped(9, "value")]),
            {"names": ["unmapped"]},
        ]
    )
    assert_reads(made, key=[0], **{"a.b": [1]}, l=[[{"y": 2}]], m=[[("k", 3)]], unmapped=[None])
    assert selected(made.open(), '"a.b" = 1', "key") == [0]


def test_a_file_without_ids_or_mapping_is_read_by_place(make):
    made = make({"a": "int", "b": "string"})
    made.append({"a": [1], "b": ["x"]}, field_ids=False)
    made.change_column("a", name="renamed")
    assert_reads(made, renamed=[1], b=["x"])


def test_a_required_column_that_the_file_lacks_is_an_error(make):
    made = make({"id": "int"})
    made.append({"id": [0]})
    made.add_column("must", "int", required=True)
    with pytest.raises(fb.FloebergError, match="must"):
        made.open().scan().to_arrow()


def test_an_unknown_transform_never_prunes_but_scopes_deletes(make):
    made = make({"id": "int"}, [("bucket[4]", "id")])
    made.commit(made.data_file({"id": [0, 1]}, (3,)), made.data_file({"id": [0, 2]}, (2,)))
    made.commit(made.equality_deletes({"id": [0]}, (3,)))
    made.spec["fields"][0]["transform"] = "zorder[7]"
    assert selected(made.open()) == selected(made.open(), "id IN (0, 1, 2)") == [0, 1, 2]


def test_an_old_spec_may_name_a_dropped_column(make):
    made = make({"id": "int", "p": "string"}, [("identity", "p")])
    a, _ = made.append({"id": [0, 1, 2], "p": ["a", "a", "b"]})
    made.commit(made.position_deletes({a: [0]}))
    made.repartition()
    made.drop_column("p")
    assert selected(made.open(), "id >= 0") == [1, 2]
    assert made.open().scan().plan_files().to_arrow().num_rows == 2


def test_selecting_columns(make):
    made = make({"id": "int", "s": {"x": "int", "y": "int"}, "t": "string"})
    made.append({"id": [0, 1], "s": [{"x": 1, "y": 2}, None], "t": ["a", "b"]})
    table = made.open()
    assert_same_rows(table.scan("t = 'a'", selected_fields=["s.y"]).to_arrow(), {"s": [{"y": 2}]})
    assert table.scan(selected_fields=["*"]).to_arrow().column_names == ["id", "s", "t"]
    with pytest.raises(fb.FloebergError, match="nope"):
        table.scan(selected_fields=["nope"]).to_arrow()
