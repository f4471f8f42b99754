import datetime as dt
import json
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema as TheirSchema
from pyiceberg.schema import assign_fresh_schema_ids

import floeberg as fb
from floeberg.operations.new_columns import to_schema
from floeberg.spec.schema import Schema, schema_from_arrow, to_type
from floeberg.spec.schema.defaults import default_to_json

NESTED = {
    "id": "long not null",
    "home": "struct<city: string, at: struct<x: double not null, y: double>>",
    "pets": "list<struct<name: string>>",
    "scores": "map<string, list<decimal(9, 2) not null>>",
    "a.b": "int",
}


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("BIGINT", "long"),
        (" decimal( 9,2 ) ", "decimal(9, 2)"),
        ("fixed(16)", "fixed[16]"),
        ("array<bool>", "list<boolean>"),
        ("geography(srid:4326,Karney)", "geography(srid:4326, karney)"),
        ('struct<"a ""b" int NOT NULL,한글:uuid>', 'struct<"a ""b": int not null, 한글: uuid>'),
        ("map<int,map<date,time not null>>", "map<int, map<date, time not null>>"),
    ],
)
def test_type_strings_have_one_spelling(text, canonical):
    assert str(to_type(text)) == canonical
    assert to_type(canonical) == to_type(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("varchar", "'varchar' is none of"),
        ("decimal(39, 0)", "precision"),
        ("decimal(2, 3)", "scale"),
        ("fixed[0]", "length"),
        ("list<int", "'>' at position 9"),
        ("struct<>", "field name"),
        ("int int", "the end"),
        ("list<" * 5000, "nests more than 32"),
    ],
)
def test_bad_type_strings_are_explained(text, reason):
    with pytest.raises(fb.SchemaError, match=reason):
        to_type(text)


def test_json_and_ids_agree_with_pyiceberg():
    ours = to_schema(NESTED, 2)
    theirs = TheirSchema.model_validate_json(ours.to_json())
    assert assign_fresh_schema_ids(theirs) == theirs
    assert Schema.from_json(theirs.model_dump_json()) == ours
    assert to_schema(theirs, 2) == ours
    assert [field.field_id for field in ours.fields] == [1, 2, 3, 4, 5]


def test_arrow_round_trip():
    kinds = "boolean int long float double date time timestamp timestamptz timestamp_ns"
    kinds += " timestamptz_ns string uuid binary fixed[3] unknown"
    schema = to_schema(NESTED | {kind: kind for kind in kinds.split()}, 3)
    assert schema_from_arrow(schema.as_arrow()) == schema


def test_arrow_types_without_a_counterpart_name_their_column():
    arrow = pa.schema({"a": pa.struct({"wait": pa.duration("s")})})
    with pytest.raises(fb.SchemaError, match=r"a\.wait.*duration"):
        schema_from_arrow(arrow)


def test_columns_are_found_by_any_spelling():
    schema = to_schema(NESTED | {"a": "struct<b: string>", "X": "int", "x": "int"}, 2)
    assert schema.find_field("HOME.at.X").field_type == "double"
    assert schema.find_field("pets.name") == schema.find_field(("pets", "element", "name"))
    assert schema.find_field("a.b").field_type == "int"
    assert schema.find_field(("a", "b")).field_type == "string"
    assert schema.find_field("X").name == "X"
    with pytest.raises(fb.SchemaError, match=r"did you mean 'home\.city'"):
        schema.find_field("home.cty")
    with pytest.raises(fb.SchemaError, match="no column 'ID'"):
        schema.find_field("ID", case_sensitive=True)
    with pytest.raises(fb.SchemaError, match="could mean Ab or aB"):
        to_schema({"Ab": "int", "aB": "int"}, 2).find_field("ab")


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        ("boolean", False, False),
        ("double", 1, 1.0),
        ("decimal(9, 2)", Decimal("14.2"), "14.20"),
        ("decimal(38, 10)", "1e-10", "0.0000000001"),
        ("date", dt.date(2017, 11, 16), "2017-11-16"),
        ("time", "22:31:08", "22:31:08.000000"),
        ("timestamp", dt.datetime(1969, 12, 31, 23, 59, 59, 1), "1969-12-31T23:59:59.000001"),
        ("timestamptz", "2017-11-17T07:31:08+09:00", "2017-11-16T22:31:08.000000+00:00"),
        ("timestamp_ns", "2017-11-16T22:31:08.123456789", "2017-11-16T22:31:08.123456789"),
        ("uuid", uuid.UUID(int=255), "00000000-0000-0000-0000-0000000000ff"),
        ("fixed[2]", b"\x00\xff", "00ff"),
        ("list<int>", [1, None], [1, None]),
        ("map<string, int>", {"a": 1}, {"keys": ["a"], "values": [1]}),
    ],
)
def test_defaults_take_the_form_of_the_spec(kind, value, stored):
    assert json.dumps(default_to_json(value, to_type(kind), "c")) == json.dumps(stored)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("int", 2**31),
        ("int", 1.5),
        ("int", True),
        ("float", float("nan")),
        ("decimal(3, 2)", "1.234"),
        ("decimal(3, 2)", 10),
        ("decimal(3, 2)", "NaN"),
        ("date", dt.datetime(2020, 1, 1, 5)),
        ("timestamp", "2020-01-01T00:00:00+09:00"),
        ("timestamptz", "2020-01-01T00:00:00.000000001"),
        ("fixed[2]", b"abc"),
        ("variant", 1),
        ("list<int not null>", [None]),
        ("struct<a: int>", {"a": 1}),
    ],
)
def test_a_default_that_would_change_is_refused(kind, value):
    with pytest.raises(fb.SchemaError, match=r"column 'c'.*cannot default"):
        default_to_json(value, to_type(kind), "c")
