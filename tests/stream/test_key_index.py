"""A stream finds the same rows with its index as without, whatever else happens to the table."""

import datetime as dt
import itertools
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg import _native
from tests.support.change_model import SCHEMA, Model, random_batch
from tests.support.handmade import Handmade
from tests.support.maintenance import data_files, registered
from tests.support.oracles import assert_same_rows
from tests.support.tables import head, pairs, values_of

INDEXES = {
    "whole": lambda: _native.KeyIndex(1 << 30),
    "all hashes collide": lambda: _native.KeyIndex(1 << 30, 0),
    "room for a few files": lambda: _native.KeyIndex(2000),
}


def stream_with(table, index, key, **more):
    stream = table.stream(key, commit_every=None, maintain=False, **more)
    stream._writer.index = index
    return stream


def commit(stream, changes):
    stream.write(changes)
    stream.flush()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("index", INDEXES)
def test_it_follows_other_writers(catalog, create, version, index):
    table = create(SCHEMA, partition_by="part", properties={"format-version": version})
    dice, model, history = random.Random(f"{version}{index}"), Model(None), []
    rival, key = catalog.load_table(table.name()), ["id", "tag"]
    with stream_with(table, INDEXES[index](), key, op="op") as stream:
        for _ in range(14):
            for batch in [random_batch(dice, None, 15) for _ in range(dice.randint(1, 3))]:
                stream.write(batch)
                model.apply(batch)
            stream.flush()
            assert_same_rows(table.scan().to_arrow(), model.rows())
            history.append((head(rival.refresh()), dict(model.stored)))
            match dice.randrange(4):
                case 0:
                    rival.maintenance.compact()
                case 1:
                    rival.apply_changes(batch := random_batch(dice, None), key, op="op")
                    model.apply(batch)
                case 2:
                    snapshot_id, stored = dice.choice(history)
                    rival.manage_snapshots().set_current_snapshot(snapshot_id).commit()
                    model.stored = dict(stored)


KEYS = {
    "int, int": [(a, b) for a in (-1, 0, 1, None) for b in (-1, 0, 2**31 - 1)],
    "long, long": [(a, b) for a in (-1, 0, -(2**63)) for b in (-1, 0, 2**32)],
    "long, long, int": [(a, 0, c) for a in (-1, 0) for c in (0, 1)],
    "string, string": [
        *itertools.product(["", "a", "ab", "\0", "\1a", "x" * 7, "x" * 8], repeat=2)
    ],
    "string": [("x" * n + end,) for n in (0, 14, 15, 16) for end in ("", "\0", "y")],
    "uuid": [(uuid.UUID(int=n),) for n in (0, 1, 2**64, 2**128 - 1)],
    "decimal(38,0)": [(Decimal(n),) for n in (0, -1, 2**64 - 1, 2**64, 2**63)],
    "double": [(0.0,), (1.5,), (float("nan"),), (None,)],
    "boolean, date": [(b, dt.date(y, 1, 1)) for b in (True, False) for y in (1900, 1970)],
}


@pytest.mark.parametrize("types", KEYS)
def test_keys_that_nearly_match_are_told_apart(create, types):
    columns = {f"k{at}": kind for at, kind in enumerate(types.split(", "))}
    rows = [dict(zip(columns, key, strict=True)) for key in KEYS[types]]
    table = create(columns | {"n": "int"})
    table.append([row | {"n": n} for n, row in enumerate(rows)])
    with stream_with(table, INDEXES["all hashes collide"](), [*columns]) as stream:
        for step in 2, 3:
            commit(stream, [row | {"n": -n} for n, row in [*enumerate(rows)][::step]])
    expected = [-n if n % 2 == 0 or n % 3 == 0 else n for n in range(len(rows))]
    assert sorted(table.scan().to_arrow()["n"].to_pylist()) == sorted(expected)


def test_a_lookup_reads_no_data_file(catalog, tmp_path):
    table = catalog.write("db.t", {"id": [1, 2, 3], "seq": [1, 2, 3]})
    [file] = data_files(table)
    with table.stream("id", order_by="seq", maintain=False) as stream:
        commit(stream, {"id": [1], "seq": [4]})
        aside = (tmp_path / file.file_path).rename(tmp_path / "aside")
        commit(stream, {"id": [2], "seq": [5]})
        aside.rename(file.file_path)
    assert_same_rows(table.scan().to_arrow(), {"id": [1, 2, 3], "seq": [4, 5, 3]})


@pytest.mark.parametrize(("kind", "most"), [(pa.int64(), 13), (pa.string(), 21)])
def test_its_size_stays_in_proportion_and_within_the_budget(catalog, kind, most):
    ids = pa.arange(0, 50_000).cast(kind)
    table, whole, small = catalog.write("db.t", {"id": ids}), *map(_native.KeyIndex, (10**9, 10**5))
    for index in whole, small, whole:
        with stream_with(table, index, "id") as stream:
            commit(stream, {"id": ids[::100]})
        table.maintenance.compact(rewrite_all=True)
    assert (most - 2) * 50_000 < whole.bytes() < most * 50_000
    assert (small.bytes() <= 10**5, table.scan().count()) == (True, 50_000)


def test_it_starts_again_when_the_key_is_promoted(create):
    table = create({"id": "int", "v": "string"})
    table.append(pairs(-1, 1))
    with table.stream("id", evolve=True) as stream:
        commit(stream, {"id": pa.array([1], pa.int32()), "v": ["a"]})
        commit(stream, pairs(-1, 2**32 - 1, v="b"))
    assert values_of(table) == {-1: "b", 1: "a", 2**32 - 1: "b"}


def test_rows_under_equality_deletes_are_not_found(catalog, tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long", "v": "string", "w": "string"})
    made.append({"id": [1, 2], "v": ["old"] * 2, "w": ["old"] * 2})
    made.commit(made.equality_deletes({"id": [1]}))
    table = registered(catalog, made)
    with table.stream("id") as stream:
        stream.write(pairs(1, 2, v="new"))
    assert_same_rows(table.scan().to_arrow(), {"id": [1, 2], "v": ["new"] * 2, "w": [None, "old"]})


def test_a_missing_file_fails_the_commit(table, tmp_path):
    (tmp_path / data_files(table)[0].file_path).unlink()
    with pytest.raises(fb.NoSuchFileError), table.stream("id") as stream:
        stream.write(pairs(1))
