"""Position deletes, deletion vectors and equality deletes: which rows go, and which stay."""

import math
import os
from decimal import Decimal

import pytest

from tests.support.scans import selected

PAGES = {"write_batch_size": 7, "data_page_size": 1, "write_page_index": True}


@pytest.fixture(params=["parquet", "orc", "avro", "no statistics", "vectors"])
def by_position(request, make):
    """A function that starts a table, and one that commits position deletes to it."""

    def start(columns, partition_by=()):
        return make(columns, partition_by, version=3 if request.param == "vectors" else 2)

    def deletes(table, positions):
        if request.param == "vectors":
            return table.deletion_vectors(positions)
        options = {"stats": ()} if request.param == "no statistics" else {"format": request.param}
        return [table.position_deletes(positions, **options)]

    return start, deletes


@pytest.mark.parametrize(
    "layout",
    [
        {"row_group_size": 10},
        PAGES,
        {"row_group_size": 30, **PAGES},
        {"format": "avro", "block": 16},
        {"format": "orc", "stripe_rows": 16},
    ],
    ids=["row groups", "pages", "both", "avro", "orc"],
)
def test_positions_count_from_the_start_of_the_file(by_position, layout):
    start, deletes = by_position
    made, gone = start({"id": "int"}), [0, 3, 29, 30, 55, 56, 57, 99]
    (file,) = made.append({"id": list(range(100))}, **layout)
    made.commit(*deletes(made, {file: gone}))
    table, live = made.open(), [i for i in range(100) if i not in gone]
    assert selected(table) == live
    assert selected(table, "id >= 50") == [i for i in live if i >= 50]
    assert selected(table, "id IN (3, 4, 31, 56, 98, 99)") == [4, 31, 98]


def test_positions_in_later_batches(by_position):
    start, deletes = by_position
    made, gone = start({"id": "int"}), {*range(5, 150_000, 1001), *range(65_000, 75_000)}
    (file,) = made.append({"id": list(range(150_000))}, row_group_size=100_000, stats=())
    made.commit(*deletes(made, {file: gone}))
    assert selected(made.open()) == sorted(set(range(150_000)) - gone)


def test_one_delete_file_serves_several_data_files(by_position):
    start, deletes = by_position
    made = start({"id": "int"})
    a, b, c = files = [made.data_file({"id": [n, n + 1]}) for n in (0, 10, 20)]
    made.commit(*files)
    made.commit(*deletes(made, {a: [0, 1], c: [1]}))
    assert selected(made.open()) == [10, 11, 20]
    made.commit(remove=[a, b])
    assert selected(made.open()) == [20]


def test_positions_apply_to_rows_of_their_own_commit(by_position):
    start, deletes = by_position
    made = start({"id": "int"})
    file = made.data_file({"id": [0, 1]})
    made.commit(file, *deletes(made, {file: [0]}))
    assert selected(made.open()) == [1]


def test_positions_past_the_end_delete_nothing(by_position):
    start, deletes = by_position
    made = start({"id": "int"})
    (file,) = made.append({"id": [0, 1, 2]})
    made.commit(*deletes(made, {file: [1, 3, 2**32, 2**32 + 2]}))
    assert selected(made.open()) == [0, 2]


@pytest.mark.parametrize("value", [None, math.nan, -0.0, 1.5], ids=repr)
def test_positions_find_their_partition(by_position, value):
    start, deletes = by_position
    made = start({"id": "int", "p": "double"}, [("identity", "p")])
    file, _ = made.append({"id": [0, 1, 2], "p": [value, value, 0.0]})
    made.repartition()
    made.commit(*deletes(made, {file: [0]}))
    assert selected(made.open()) == [1, 2]


def test_a_removed_delete_file_no_longer_applies(by_position):
    start, deletes = by_position
    made = start({"id": "int"})
    (file,) = made.append({"id": [0, 1]})
    made.commit(*(added := deletes(made, {file: [0]})))
    made.commit(remove=added)
    assert selected(made.open()) == [0, 1]


def test_a_row_deleted_twice_is_counted_once(make):
    made = make({"id": "int"})
    (file,) = made.append({"id": [0, 1, 2, 3]})
    made.commit(made.position_deletes({file: [0, 1, 1]}), made.position_deletes({file: [1]}))
    assert selected(made.open()) == [2, 3]
    made.commit(made.equality_deletes({"id": [1, 2]}))
    assert selected(made.open()) == [3]


def test_a_vector_supersedes_position_files_but_not_equality_deletes(make):
    made = make({"id": "int"})
    (a,), (b,) = made.append({"id": [0, 1, 2, 3]}), made.append({"id": [10, 11]})
    made.commit(made.position_deletes({a: [0], b: [0]}), made.equality_deletes({"id": [2]}))
    made.metadata["format-version"] = 3
    made.commit(*made.deletion_vectors({a: [1]}))
    assert selected(made.open()) == [0, 3, 11]


def test_a_delete_file_is_read_once_in_a_scan(make):
    made = make({"id": "int"})
    files = [made.data_file({"id": [2 * n, 2 * n + 1]}, stats=()) for n in range(200)]
    made.commit(*files)
    by_key = made.equality_deletes({"id": [1, 399]})
    by_place = made.position_deletes({file: [0] for file in files})
    made.commit(by_key, by_place)
    reader = made.open().scan().to_arrow_batch_reader()
    ids = reader.read_next_batch()["id"].to_pylist()
    os.remove(by_key.path)
    os.remove(by_place.path)
    assert sorted(ids + reader.read_all()["id"].to_pylist()) == list(range(3, 399, 2))


@pytest.mark.parametrize("form", ["parquet", "orc", "avro"])
def test_equality_deletes_spare_null_keys_and_their_own_commit(make, form):
    made = make({"id": "int", "key": "long"})
    made.append({"id": [0, 1, 2], "key": [1, None, 2]})
    again = made.data_file({"id": [3], "key": [1]})
    made.commit(made.equality_deletes({"key": [1]}, format=form), again)
    made.append({"id": [4], "key": [1]})
    assert selected(made.open()) == [1, 2, 3, 4]
    assert selected(made.open(), "key = 1") == [3, 4]


def test_a_null_key_deletes_null_keys_whatever_the_bounds(make):
    made = make({"id": "int", "key": "long"})
    made.append({"id": [0, 1], "key": [1, None]})
    made.append({"id": [2], "key": [None]})
    made.commit(made.equality_deletes({"key": [500, None]}))
    assert selected(made.open()) == [0]
    assert selected(made.open(), "key IS NULL") == []


@pytest.mark.parametrize(
    ("kind", "gone", "kept"),
    [
        ("boolean", False, True),
        ("double", math.nan, 1.0),
        ("decimal(9, 2)", Decimal("-1.50"), Decimal("1.50")),
        ("date", -1, 1),
        ("time", 1, 2),
        ("timestamptz", -1, 0),
        ("string", "", "a"),
        ("binary", b"\0", b"\0\0"),
        ("uuid", b"\xff" * 16, bytes(16)),
    ],
)
def test_keys_of_every_type(make, kind, gone, kept):
    made = make({"id": "int", "key": kind})
    made.append({"id": [0, 1, 2], "key": [gone, kept, None]})
    made.commit(made.equality_deletes({"key": [gone]}))
    assert selected(made.open()) == [1, 2]


def test_keys_of_several_columns(make):
    made = make({"id": "int", "a": "string", "b": "string"})
    made.append(
        {"id": [0, 1, 2, 3, 4], "a": ["x", "xy", "x", None, "q"], "b": ["yz", "z", None, "x", "q"]}
    )
    made.commit(made.equality_deletes({"b": ["yz", None], "a": ["x", "x"]}))
    assert selected(made.open()) == [1, 3, 4]
    made.commit(made.equality_deletes({"a": ["q"]}), made.equality_deletes({"b": ["x"]}))
    assert selected(made.open()) == [1]


def test_only_the_key_columns_of_a_delete_file_count(make):
    made = make({"id": "int", "note": "string"})
    made.append({"id": [0, 1], "note": ["a", "a"]})
    made.commit(made.equality_deletes({"id": [0], "note": ["z"]}, keys=["id"]))
    assert selected(made.open()) == [1]
    assert selected(made.open(), "note = 'a'") == [1]


def test_a_key_inside_a_struct(make):
    made = make({"id": "int", "s": {"key": "int", "other": "int"}})
    made.append({"id": [0, 1, 2], "s": [{"key": 1, "other": 1}, {"key": 2, "other": 1}, None]})
    made.commit(made.equality_deletes({"s": [{"key": 1, "other": 9}]}, keys=[("s", "key")]))
    assert selected(made.open()) == [1, 2]


def test_keys_follow_their_column_through_evolution(make):
    made = make({"id": "int", "key": "int"})
    made.append({"id": [0, 1, 2], "key": [10, 11, 12]})
    made.commit(made.equality_deletes({"key": [10]}))
    made.change_column("key", name="wide", type="long")
    made.commit(made.equality_deletes({"wide": [11, 2**32 + 12]}))
    assert selected(made.open()) == [2]
    made.drop_column("wide")
    made.add_column("key", "int")
    assert selected(made.open()) == [2]


def test_a_key_that_an_old_file_lacks_reads_as_its_default(make):
    made = make({"id": "int"}, version=3)
    made.append({"id": [0]})
    made.add_column("key", "int", initial_default=5)
    made.append({"id": [1, 2], "key": [None, 6]})
    made.commit(made.equality_deletes({"key": [5]}))
    assert selected(made.open()) == [1, 2]


def test_equality_deletes_keep_to_their_spec_and_partition(make):
    made = make({"id": "int", "p": "int", "key": "int"}, [("identity", "p")])
    made.append({"id": [0, 1, 2], "p": [1, 2, None], "key": [7, 7, 7]})
    made.commit(made.equality_deletes({"key": [7]}, (1,)))
    assert selected(made.open()) == [1, 2]
    made.repartition(("truncate[1]", "p"))
    made.commit(made.equality_deletes({"key": [7]}, (2,)))
    assert selected(made.open()) == [1, 2]
    made.commit(made.equality_deletes({"key": [7]}, (None,), spec_id=0))
    assert selected(made.open()) == [1]


@pytest.mark.parametrize("spec", [[], [("void", "p")]], ids=["no fields", "void"])
def test_unpartitioned_equality_deletes_are_global(make, spec):
    made = make({"id": "int", "p": "int"}, [("identity", "p")])
    made.append({"id": [0, 1, 2], "p": [1, 2, 2]})
    made.repartition(*spec)
    made.commit(made.equality_deletes({"id": [0, 1]}, (None,) * len(spec)))
    assert selected(made.open()) == selected(made.open(), "p = 2") == [2]


def test_deletes_go_by_the_data_sequence_number(make):
    made = make({"id": "int"})
    old = made.append({"id": [0, 1]})
    made.commit(made.equality_deletes({"id": [0]}))
    compacted = made.data_file({"id": [0, 1]})
    compacted.sequence_number = 1
    made.commit(compacted, remove=old)
    assert selected(made.open()) == [1]


def test_a_rewritten_manifest_keeps_its_files_sequence_numbers(make):
    made = make({"id": "int"})
    kept, dropped = made.data_file({"id": [0, 1]}), made.data_file({"id": [2]})
    made.commit(kept, dropped)
    made.commit(made.equality_deletes({"id": [0]}))
    made.commit(remove=[dropped])
    assert selected(made.open()) == [1]


def test_tasks_list_the_deletes_that_apply(make):
    made = make({"id": "int"})
    (a,), (b,) = made.append({"id": [0, 1]}), made.append({"id": [0, 1]})
    by_place, by_key = made.position_deletes({a: [0]}), made.equality_deletes({"id": [1]})
    made.commit(by_place, by_key)
    (c,) = made.append({"id": [0, 1]})
    tasks = made.open().scan().plan_files()
    assert {t.file.file_path: {d.file_path for d in t.delete_files} for t in tasks} == {
        a.path: {by_place.path, by_key.path},
        b.path: {by_key.path},
        c.path: set(),
    }
