"""Input within a limit works, and input past it gets an error rather than a crash."""

import bz2
import functools
import json
import operator
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.scans import raises_naming, selected

MIB = 1 << 20
REFUSED = (fb.FilterError, fb.UnsupportedError)


@pytest.fixture
def made(make):
    made = make({"id": "long"}, [("bucket[2]", "id")])
    made.append({"id": [0, 1, 2, 3]})
    return made


def alternating(depth):
    """A filter for id 1 whose nesting cannot be flattened away."""
    return (
        "".join(["id < 2 AND (", "id = 9 OR ("][n % 2] for n in range(depth))
        + "id = 1"
        + ")" * depth
    )


NESTINGS = {
    "parentheses": lambda depth: "(" * depth + "id = 1" + ")" * depth,
    "not": lambda depth: "NOT (" * depth + "id = 1" + ")" * depth,
    "alternating": alternating,
}


@pytest.mark.parametrize("shape", NESTINGS)
@pytest.mark.parametrize("depth", [200, 498])
def test_deep_filters_work_on_a_small_stack(made, shape, depth):
    previous = threading.stack_size(512 * 1024)
    try:
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(selected, made.open(), NESTINGS[shape](depth)).result() == [1]
    finally:
        threading.stack_size(previous)


@pytest.mark.parametrize("shape", NESTINGS)
@pytest.mark.parametrize("depth", [502, 200_000])
def test_deeper_filters_are_refused(made, shape, depth):
    with pytest.raises(REFUSED, match="500"):
        made.open().scan(NESTINGS[shape](depth)).to_arrow()


def test_deep_filter_objects_are_refused(made):
    def deepen(inner, n):
        return (fb.col("id") < 2) & inner if n % 2 else (fb.col("id") == 9) | inner

    assert selected(made.open(), functools.reduce(deepen, range(200), fb.col("id") == 1)) == [1]
    with pytest.raises(REFUSED, match="500"):
        made.open().scan(functools.reduce(deepen, range(5000), fb.col("id") == 1)).to_arrow()


def test_long_chains_are_not_nesting(made):
    table, numbers = made.open(), range(2, 20_000)
    assert selected(table, " OR ".join(f"id = {n}" for n in numbers)) == [2, 3]
    assert selected(table, "NOT " * 200_001 + "id > 1") == [0, 1]
    assert selected(table, " AND ".join(f"id != {n}" for n in numbers)) == [0, 1]
    assert selected(
        table, functools.reduce(operator.or_, (fb.col("id") == n for n in numbers))
    ) == [2, 3]
    assert selected(table, fb.col("id").isin(range(2, 100_000))) == [2, 3]


def test_the_length_of_a_filter(made):
    assert made.open().scan("id = 1".ljust(16 * MIB)).count() == 1
    with pytest.raises(REFUSED, match="16 MiB"):
        made.open().scan("id = 1".ljust(16 * MIB + 1)).count()


@pytest.mark.parametrize(
    "literal",
    ["1e999999999999", "9" * 100_000, "-" * 100_001 + "1e-999999999"],
    ids=["exponent", "digits", "signs"],
)
def test_enormous_numbers_are_not_expanded(made, literal):
    try:
        assert made.open().scan(f"id = {literal}").count() == 0
    except fb.FilterError:
        assert made.open().scan("id = 1").count() == 1


def test_a_schema_nested_as_deep_as_real_ones(make):
    kind, value = "int", 7
    for _ in range(12):
        kind, value = {"s": [kind]}, {"s": [value]}
    for form in "parquet", "avro":
        made = make({"v": kind})
        made.append({"v": [value]}, format=form)
        assert made.open().scan().to_arrow()["v"].to_pylist() == [value]


@pytest.mark.parametrize("depth", [300, 100_000])
@pytest.mark.parametrize("place", ["type", "unknown key", "name mapping"])
def test_deeply_nested_json(made, place, depth):
    levels = (
        f'{{"type":"list","element-id":{n + 2},"element-required":true,"element":'
        for n in range(depth)
    )
    metadata, nested = made.json(), "[" * depth + "]" * depth
    if place == "type":
        nested = "".join(levels) + '"int"' + "}" * depth
        metadata["schemas"][0]["fields"].append(
            {"id": 10**6, "name": "v", "required": False, "type": "@"}
        )
    elif place == "unknown key":
        metadata["extension"] = "@"
    else:
        mapping = '[{"names":["id"],"fields":' * depth + "[]" + "}]" * depth
        metadata["properties"]["schema.name-mapping.default"] = mapping
    path = Path(made.save())
    path.write_text(json.dumps(metadata).replace('"@"', nested))
    try:
        assert fb.open_table(str(path)).scan().to_arrow().num_rows == 4
    except fb.FloebergError:
        return
    assert place != "type", "a schema this deep is past the limit"


def varint(number):
    number, encoded = (number << 1) ^ (number >> 63), b""
    while number > 127:
        number, encoded = number >> 7, encoded + bytes([number & 127 | 128])
    return encoded + bytes([number])


def sized(content):
    return varint(len(content)) + content


def container(schema, block, *, codec="null", count=1, length=None):
    """An Avro file of one block, which may lie about its count and length."""
    keys = map(str.encode, ["avro.schema", schema, "avro.codec", codec])
    header, sync = b"Obj\x01" + varint(2) + b"".join(map(sized, keys)) + varint(0), bytes(16)
    return header + sync + varint(count) + varint(length or len(block)) + block + sync


@pytest.fixture(params=["list", "manifest", "data"])
def victim(request, make):
    """The schema of one of a table's Avro files, and a function that scans with it replaced."""
    made = make({"id": ["long"]})
    (file,) = made.append({"id": [[0]]}, format="avro")
    paths = {"list": made.manifest_list, "manifest": made.manifest_paths[0], "data": file.path}
    path = Path(paths[request.param])
    with path.open("rb") as source:
        schema = json.loads(fastavro.reader(source).metadata["avro.schema"])

    def refuses(content, error=fb.FloebergError):
        path.write_bytes(content)
        fb.clear_cache()
        with raises_naming(error, path) as raised:
            made.open().scan().to_arrow()
        return str(raised.value)

    return schema, refuses


def with_first_field(schema, kind):
    field = {"name": "extra", "field-id": 9999, "type": "@"}
    return json.dumps(schema | {"fields": [field, *schema["fields"]]}).replace('"@"', kind)


def test_deeply_nested_avro_schemas(victim):
    schema, refuses = victim
    kind = '{"type":"array","items":' * 100_000 + '"int"' + "}" * 100_000
    refuses(container(with_first_field(schema, kind), b"\0"))


def test_a_recursive_avro_schema(victim):
    schema, refuses = victim
    kind = '{"type":"record","name":"r","fields":[{"name":"next","type":["null","r"]}]}'
    refuses(container(with_first_field(schema, kind), b"\x02" * MIB))


def test_an_avro_schema_that_doubles_at_each_name(victim):
    schema, refuses = victim
    kind = {"type": "record", "name": "n0", "fields": [{"name": "a", "type": "int"}]}
    for n in range(1, 38):
        fields = [{"name": "a", "type": kind}, {"name": "b", "type": kind["name"]}]
        kind = {"type": "record", "name": f"n{n}", "fields": fields}
    refuses(container(with_first_field(schema, json.dumps(kind)), b"\0"))


def test_no_length_is_trusted(victim):
    schema, refuses = victim
    text, huge = json.dumps(schema), 2**62
    for lie in huge, -huge:
        refuses(container(text, b"\0", length=lie))
        refuses(container(text, b"\0", count=lie))
        refuses(b"Obj\x01" + varint(lie) + varint(huge))
        for kind in '"bytes"', '{"type":"array","items":"long"}', '{"type":"array","items":"null"}':
            refuses(container(with_first_field(schema, kind), varint(lie) + varint(huge)))
    refuses(
        container(with_first_field(schema, f'{{"type":"fixed","name":"f","size":{huge}}}'), b"\0")
    )
    refuses(container(text, b"\xff\xff\xff\xff\x0f" + bytes(8), codec="snappy"))


@functools.cache
def bomb(codec):
    zeros = bytes(257 * MIB)
    if codec == "deflate":
        return zlib.compress(zeros, 1)[2:-4]
    return bz2.compress(zeros, 1) if codec == "bzip2" else pa.compress(zeros, "zstd", asbytes=True)


@pytest.mark.parametrize("codec", ["deflate", "zstandard", "bzip2"])
@pytest.mark.parametrize("victim", ["manifest"], indirect=True)
def test_a_block_that_inflates_past_the_limit(victim, codec):
    schema, refuses = victim
    content = container(json.dumps(schema), bomb(codec), codec=codec)
    assert "256 MiB" in refuses(content, fb.UnsupportedError)
