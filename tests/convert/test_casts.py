import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from floeberg import Schema, SchemaError
from floeberg.convert import cast_column, conform
from tests.support.inputs import cast, read, schema_of, types_of

UTC = dt.timezone.utc
ID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
NOON = dt.datetime(2024, 3, 5, 12)
DAY = dt.date(2024, 3, 5)


@pytest.mark.parametrize(
    ("values", "to", "expected"),
    [
        ([1, None], "int", [1, None]),
        ([1.0, None], "long", [1, None]),
        ([2**60], "double", [2.0**60]),
        ([5, -999], "decimal(5, 2)", [Decimal("5.00"), Decimal("-999.00")]),
        ([19.99, 1e-7], "decimal(12, 8)", [Decimal("19.99"), Decimal("1e-7")]),
        ([1e22], "decimal(38, 0)", [10**22]),
        ([Decimal("19.99")], "double", [19.99]),
        ([Decimal("12.00")], "int", [12]),
        ([Decimal("1.50")], "decimal(3, 1)", [Decimal("1.5")]),
        ([0.5, 0.1], "float", [0.5, 0.10000000149011612]),
        ([0, 1], "boolean", [False, True]),
        ([12], "string", ["12"]),
        (["12", "-1.0"], "long", [12, -1]),
        (["1.50e+2", "-100e-2", "0e999", None], "int", [150, -1, 0, None]),
        (["-1.250e1", "5e-2"], "decimal(4, 2)", [Decimal("-12.5"), Decimal("0.05")]),
        ([1e10, 123456789012.25, 1e16], "string", ["10000000000", "123456789012.25", "1e+16"]),
        (["2024-03-05"], "date", [DAY]),
        (["2024-03-05T21:00:00+09:00"], "timestamptz", [NOON.replace(tzinfo=UTC)]),
        (["12:00:01.5"], "time", [dt.time(12, 0, 1, 500_000)]),
        ([str(ID), None, ID.hex.upper()], "uuid", [ID, None, ID]),
        ([ID.bytes], "uuid", [ID]),
        (pa.array([None, ID.bytes, None], pa.uuid()).slice(1), "string", [str(ID), None]),
        ([b"ab"], "fixed[2]", [b"ab"]),
        (["한".encode()], "string", ["한"]),
        ([DAY], "timestamp", [dt.datetime(2024, 3, 5)]),
        ([dt.datetime(1969, 12, 31)], "date", [dt.date(1969, 12, 31)]),
        ([NOON], "timestamptz", [NOON.replace(tzinfo=UTC)]),
        ([NOON.replace(tzinfo=UTC)], "timestamp", [NOON]),
        (pa.array([1], pa.time32("s")), "time", [dt.time(0, 0, 1)]),
        (pa.array([None], pa.string()), "list<int>", [None]),
        (
            pa.array(["a", None, "a"], pa.string_view()).dictionary_encode(),
            "string",
            ["a", None, "a"],
        ),
        (pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8]), "int", [7, 7, 8]),
        (pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())), "list<int>", [[1], None, [2, 3]]),
        (
            pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)),
            "list<int>",
            [[1, 2], None, [3, 4]],
        ),
    ],
)
def test_a_cast_that_changes_no_value_happens(values, to, expected):
    assert cast(values, to).to_pylist() == expected


@pytest.mark.parametrize(
    ("values", "to", "named"),
    [
        ([1, 2**31], "int", "2147483648"),
        ([1.0, 1.5], "long", "1.5"),
        ([1.0, float("nan")], "long", "nan"),
        ([1.0, 2.0**63], "long", "9.223372036854776e+18"),
        ([1, 2**53 + 1], "double", "9007199254740993"),
        ([1, 2**63 - 1], "double", "9223372036854775807"),
        ([1.0, 0.123456789012], "float", "0.123456789012"),
        ([1.0, 1e300], "float", "1e+300"),
        ([1.0, 1.005], "decimal(5, 2)", "1.005"),
        ([1.0, 1e-60], "decimal(38, 2)", "1e-60"),
        ([1, 1000], "decimal(5, 2)", "1000"),
        (["1", str(2**128 + 5)], "decimal(38, 0)", str(2**128 + 5)),
        ([Decimal(1), Decimal("0.12345678901234567890")], "double", "0.12345678901234567890"),
        (pa.array([1, 2**63], pa.uint64()), "long", "9223372036854775808"),
        ([1, 2], "boolean", "2"),
        (["1", "007"], "int", "'007'"),
        (["1", "0x10"], "int", "'0x10'"),
        (["2024-03-05", "2024-02-30"], "date", "'2024-02-30'"),
        (["2024-03-05", "01/02/2024"], "date", "'01/02/2024'"),
        (["2024-03-05", "2024-03-05 10:00+09:00"], "timestamp", "UTC offset"),
        ([str(ID), "zz"], "uuid", "'zz'"),
        ([b"ab", b"abc"], "fixed[2]", "b'abc'"),
        ([b"ab", b"\xff"], "string", r"b'\xff'"),
        ([dt.datetime(2024, 3, 5), NOON], "date", "2024-03-05 12:00:00"),
        ([None, 1_700_000_000], "timestamp", "1700000000"),
        (pa.array([None, 0], pa.timestamp("s", "Asia/Seoul")), "timestamp", "Asia/Seoul"),
        (pa.array([0, 2**62], pa.timestamp("s")), "timestamp", "as timestamp"),
        (pa.array([1000, 1001], pa.timestamp("ns")), "timestamp", "truncate_nanoseconds=True"),
        (pa.array([1000, 1001], pa.time64("ns")), "time", "truncate_nanoseconds=True"),
        (["2262-04-11 23:47:16.854775807", "9999-12-31"], "timestamp_ns", "1677 to 2262"),
        (["1e2", "1e-999"], "decimal(38, 10)", "'1e-999'"),
        (["1e2", "1e19"], "long", "'1e19'"),
        ([None, [1]], "string", "[1]"),
        ([1, None], "long not null", "null"),
    ],
)
def test_any_other_is_refused_by_column_row_and_value(values, to, named):
    with pytest.raises(SchemaError, match="column 'x', row 2: ") as refusal:
        cast(values, to)
    assert named in str(refusal.value)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.one_of(
        st.integers(-(2**63), 2**63 - 1),
        st.floats(allow_nan=False, allow_infinity=False),
        st.decimals(-(10**20), 10**20, places=3),
    ),
    st.sampled_from(["int", "long", "double", "decimal(9, 2)", "decimal(38, 10)"]),
)
def test_a_number_is_stored_equal_or_not_at_all(value, to):
    try:
        [stored] = cast([value], to).to_pylist()
    except SchemaError:
        assert to != "long" or value != int(value) or abs(value) >= 2**63
    else:
        assert stored == value or Decimal(str(stored)) == Decimal(str(value))


def test_rows_are_counted_across_batches_and_through_lists():
    batches = [pa.record_batch({"x": [[{"a": 1.0}], [{"a": 2.0}, {"a": a}]]}) for a in (3.0, 3.5)]
    with pytest.raises(SchemaError, match=r"column 'x.element.a', row 4: cannot store 3.5 as int"):
        read(pa.Table.from_batches(batches), schema_of(x="list<struct<a: int>>"))


def test_nanoseconds_are_truncated_towards_the_past():
    values = pa.array([1999, -1], pa.timestamp("ns"))
    assert cast(values, "timestamp", truncate_nanoseconds=True).cast("int64").to_pylist() == [1, -1]


def test_nested_values_match_by_name_and_keep_their_nulls():
    item = pa.struct([("B", pa.large_string()), ("a", pa.int8())])
    values = [[("z", None)], None, [], [("k", {"B": "b", "a": 1}), ("n", None)]]
    given = pa.array(values, pa.map_(pa.large_string(), item)).slice(1)
    assert cast(given, "map<string, struct<a: long not null, b: string, c: date>>").to_pylist() == [
        None,
        [],
        [("k", {"a": 1, "b": "b", "c": None}), ("n", None)],
    ]


def test_a_value_hidden_under_a_null_is_not_judged():
    hidden = pa.StructArray.from_arrays([[1.5, 2.0]], ["a"], mask=pa.array([True, False]))
    assert cast(hidden, "struct<a: int>").to_pylist() == [None, {"a": 2}]


def test_a_null_in_a_required_field_is_found_although_the_type_denies_it():
    schema = schema_of(x="list<long not null>")
    lying = pa.ListArray.from_arrays([0, 1, 2], pa.array([1, None]), schema.as_arrow()[0].type)
    with pytest.raises(SchemaError, match=r"'x.element', row 2: the value is null"):
        read(pa.table([lying], schema=schema.as_arrow()), schema)


def test_columns_match_in_any_order_and_case_but_exactly_first():
    schema = schema_of(id="long", ID="long", Name="string")
    assert read({"name": ["a"], "ID": [2], "id": [1]}, schema).to_pylist() == [
        {"id": 1, "ID": 2, "Name": "a"}
    ]


def test_missing_columns_take_their_default_or_null():
    a, b, c = schema_of(a="long", b="string not null", c="date").fields
    schema = Schema((a, replace(b, write_default="new"), c))
    assert read({"a": [1, 2]}, schema).to_pydict() == {
        "a": [1, 2],
        "b": ["new"] * 2,
        "c": [None] * 2,
    }
    given = pa.table({"C": [DAY], "a": [1]}).to_reader()
    assert conform(given, schema, partial=True).read_all().to_pylist() == [{"a": 1, "c": DAY}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"id": [1], "prize": [2]}, r"no column 'prize' \(did you mean 'price'\?\).*evolve=True"),
        ({"price": [1]}, "no column 'id', which is required"),
        ({"id": [1], "s": [{"b": 1}]}, r"no column 's\.b'"),
        (pa.table([[1], [2]], ["id", "id"]), "2 columns named 'id'"),
    ],
)
def test_columns_that_do_not_fit(data, message):
    with pytest.raises(SchemaError, match=message):
        read(data, schema_of(id="long not null", price="long", s="struct<a: int>"))


def test_a_batch_that_fits_is_not_copied():
    schema = schema_of(a="long not null", b="list<string>")
    given = pa.table({"a": [1], "b": [["x"]]}, schema.as_arrow())
    result = read(given, schema)
    for name in "ab":
        assert (
            result[name].chunk(0).buffers()[1].address == given[name].chunk(0).buffers()[1].address
        )


def test_cast_column():
    [field] = schema_of(x="decimal(4, 1)").fields
    assert cast_column(pa.chunked_array([[1], [2]]), field).to_pylist() == [1, 2]
    with pytest.raises(SchemaError, match=r"column 'x': cannot store 0.25"):
        cast_column(pa.array([0.25]), field)


def test_types_for_a_new_table():
    kinds = {
        pa.uint8(): "int",
        pa.uint32(): "long",
        pa.float16(): "float",
        pa.null(): "string",
        pa.date64(): "date",
        pa.decimal256(50, 2): "decimal(38, 2)",
        pa.timestamp("ns", "America/New_York"): "timestamptz",
        pa.large_list(pa.dictionary(pa.int8(), pa.large_string())): "list<string>",
    }
    empty = pa.table({str(kind): pa.nulls(0, kind) for kind in kinds})
    assert list(types_of(read(empty)).values()) == list(kinds.values())
    assert "timestamptz_ns" in types_of(read(empty, version=3)).values()
    with pytest.raises(SchemaError, match="'wait' is of type duration"):
        read({"wait": [dt.timedelta(1)]})
