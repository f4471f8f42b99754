import math
import os
import random
import uuid

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows
from tests.support.tables import (
    assert_tidy,
    data_files,
    every_kind,
    ids_of,
    pairs,
    settings_of,
    values_of,
)

NAN = math.nan


@every_kind
def test_upsert_matches_columns_by_name(create, version, mode):
    columns = {"id": "long", "a": "string", "b": "int"}
    table = create(columns, identifier_fields="id", properties=settings_of(version, mode))
    table.append({"id": [1, 2, 3], "a": [None, "x", "same"], "b": [1, 2, 3]})
    table.update_schema().add_column("c", "int").commit()
    result = table.upsert({"a": ["was null", None, "same", "new"], "ID": [1, 2, 3, 4]})
    assert (result.rows_updated, result.rows_inserted) == (2, 1)
    table.upsert({"c": [7], "id": [3]})
    expected = {
        "id": [1, 2, 3, 4],
        "a": ["was null", None, "same", "new"],
        "b": [1, 2, 3, None],
        "c": [None, None, 7, None],
    }
    assert_same_rows(table.scan().to_arrow(), expected)
    assert_tidy(table)


def test_upsert_can_only_update_or_only_insert(table):
    table.upsert(pairs(3, 4, v="a"), "id", when_not_matched_insert_all=False)
    table.upsert(pairs(2, 5, v="b"), "id", when_matched_update_all=False)
    assert values_of(table) == {1: "old", 2: "old", 3: "a", 5: "b"}
    assert table.current_snapshot().operation == "append"


def test_upsert_can_evolve(table):
    table.upsert({"id": [1, 4], "note": ["a", "b"]}, "id", evolve=True)
    assert ids_of(table, "note IS NOT NULL") == [1, 4]
    assert values_of(table)[1] == "old"


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["a", "b"]).dictionary_encode(),
        pa.array(["a", None], pa.string_view()),
        pa.array([1, 2**32 - 1], pa.uint32()),
        pa.array([0, 86_400_000], pa.date64()),
        pa.array([NAN, 1.0]),
        pa.array([uuid.UUID(int=1).bytes, b"\xff" * 16], pa.uuid()),
    ],
    ids=lambda keys: str(keys.type),
)
def test_any_column_can_be_a_key(catalog, keys):
    table = catalog.write("db.t", pa.table({"k": keys, "id": [1, 2]}), partition_by="k")
    assert table.upsert(pa.table({"k": keys, "id": [3, 4]}), "k").rows_updated == 2
    assert ids_of(table) == [3, 4]


@pytest.mark.parametrize(
    ("rows", "keys", "reason"),
    [
        ({"id": [7, 7], "n": [1, 2]}, "id", "7"),
        ({"id": [1], "n": [1]}, None, "join_cols"),
        ({"n": [1]}, "id", "lacks the key column 'id'"),
        ({"id": [1], "m": [1]}, "id", "'m'"),
        ({"id": [1, 9], "v": ["a", "b"]}, "id", "'n'"),
    ],
)
def test_a_refused_upsert_changes_nothing(create, rows, keys, reason):
    table = create({"id": "long", "n": "int not null", "v": "string"})
    table.append({"id": [1, 2], "n": [0, 0]})
    with pytest.raises(fb.FloebergError, match=reason):
        table.upsert(rows, keys)
    assert len(table.refresh().snapshots()) == 1
    assert_tidy(table)


def test_upsert_opens_only_files_that_can_hold_a_key(table):
    table.append(pairs(11, 12))
    table.append(pairs(21, 22))
    os.remove(*data_files(table, "id = 11"))
    assert table.upsert(pairs(1, 22, 30, v="new"), "id").rows_updated == 2


def test_upsert_of_many_two_column_keys(catalog):
    def rows(start, stop, value):
        numbers = pa.array(range(start, stop))
        low = pc.bit_wise_and(numbers, 1023).cast(pa.string())
        return {"a": pc.shift_right(numbers, 10), "b": low, "n": pa.repeat(value, len(numbers))}

    table = catalog.write("db.t", rows(0, 200_000, 0))
    result = table.upsert(rows(150_000, 250_000, 1), ["a", "b"])
    assert (result.rows_updated, result.rows_inserted) == (50_000, 50_000)
    assert (table.scan("n = 0").count(), table.scan("n = 1").count()) == (150_000, 100_000)


def test_the_two_zeros_are_one_key(catalog):
    table = catalog.write("db.t", {"k": [0.0, 1.0], "id": [1, 2]})
    assert table.upsert({"k": [-0.0], "id": [3]}, "k").rows_updated == 1
    assert ids_of(table) == [2, 3]


def test_a_key_can_be_a_field_of_a_struct(create):
    columns = {"who": "struct<shop: int not null, n: int not null> not null", "v": "string"}
    table = create(columns, identifier_fields=["who.shop", "who.n"])
    one, two, three = ({"shop": 1, "n": n} for n in (1, 2, 3))
    table.append({"who": [one, two], "v": ["old", "old"]})
    table.upsert({"who": [two, three], "v": ["new", "new"]})
    assert_same_rows(
        table.scan().to_arrow(), {"who": [one, two, three], "v": ["old", "new", "new"]}
    )


@pytest.mark.parametrize("shops", [4, 40])
def test_only_files_that_can_hold_a_whole_key_are_opened(create, shops):
    """Each shop's file holds its own ids. The odd shops are given only ids of the even ones."""
    table = create({"shop": "double", "id": "long", "v": "string"}, partition_by="shop")
    names = [None, 1, NAN, *range(3, shops)]
    stored = [(shop, at * 10 + n) for at, shop in enumerate(names) for n in range(3)]
    table.append([{"shop": shop, "id": key, "v": "old"} for shop, key in stored])
    for at in range(1, shops, 2):
        os.remove(*data_files(table, f"shop = {at}"))
    keys = [(shop, (at - at % 2) * 10 + n) for at, shop in enumerate(names) for n in (0, 2)]
    keys += [(-1, at * 10) for at in range(shops)]
    random.Random(0).shuffle(keys)
    result = table.upsert([{"shop": s, "id": key, "v": "new"} for s, key in keys], ["shop", "id"])
    assert (result.rows_updated, result.rows_inserted) == (shops, 2 * shops)
