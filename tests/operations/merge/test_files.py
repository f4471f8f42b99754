"""Which files a merge opens and rewrites, and which commits of other writers conflict with it."""

import datetime as dt
import os
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.operations.merge import pruning, source
from tests.support.tables import assert_tidy, data_files, ids_of, pairs, values_of


def remove_files(table, row_filter):
    """A merge that opened one of these files would now fail."""
    paths = data_files(table, row_filter)
    assert paths
    for path in paths:
        os.remove(path)


@pytest.fixture
def tens(catalog):
    """Ids 0 to 49, in a file for every ten."""
    return catalog.write("db.tens", pairs(*range(50)), partition_by="truncate(10, id)")


KEYS = {
    "int": pa.array([1, 5, 9], pa.int8()),
    "string": pa.array(["a", "m", "z"], pa.string_view()),
    "dictionary": pa.array(["a", "m", "z"]).dictionary_encode(),
    "date": pa.array([dt.date(2024, 3, day) for day in (1, 5, 9)]),
    "timestamp": pa.array([1, 5, 9], pa.timestamp("s", "Asia/Seoul")),
    "decimal": pa.array([Decimal(n) / 4 for n in (1, 5, 9)]),
    "uuid": pa.array([uuid.UUID(int=n << 120).bytes for n in (1, 5, 200)], pa.uuid()),
    "binary": pa.array([b"\0", b"m", b"\xff"]),
}


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "ranges"])
@pytest.mark.parametrize("kind", KEYS)
def test_only_files_that_can_hold_a_key_are_opened(catalog, monkeypatch, kind, listed):
    if not listed:
        monkeypatch.setattr(pruning, "_LISTED_KEYS", 1)
        monkeypatch.setattr(source, "_BATCH_ROWS", 1)
    rows = pa.table({"k": KEYS[kind], "id": [0, 1, 2]})
    table = catalog.write("db.t", rows, partition_by="id")
    remove_files(table, "id = 1")
    keys = pa.concat_tables([rows.slice(0, 1), rows.slice(2)]).select(["k"])
    merge = table.merge(keys, "(s.k = t.K) AND true").when_matched_update({"id": "id + 10"})
    assert merge.when_not_matched_insert_all().execute().rows_updated == 2
    assert ids_of(table, "id <> 1") == [10, 12]


def test_a_key_of_several_columns_prunes_as_a_whole(catalog):
    rows = {"a": [1, 1, 2, 2], "b": [1, 2, 1, 2]}
    table = catalog.write("db.t", rows, partition_by=["a", "b"])
    remove_files(table, "a = 1 AND b = 2 OR a = 2 AND b = 1")
    merge = table.merge({"a": [1, 2], "b": [1, 2]}, on=["a", "b"])
    assert merge.when_matched_delete().execute().rows_deleted == 2


@pytest.mark.parametrize(
    "keys", [["01", " 2"], [1.0, 2.0], [Decimal("1.0"), Decimal(2)], pa.array([1, 2, 2**40])]
)
def test_keys_of_another_type_match_as_in_sql(catalog, keys):
    table = catalog.write("db.t", {"id": pa.array([1, 2, 3], pa.int32())})
    table.merge(pa.table({"id": keys}), on="id").when_matched_delete().execute()
    assert ids_of(table) == [3]


def test_conditions_prune_too(tens):
    remove_files(tens, "id >= 20 AND id < 40")
    rows = pairs(5, 15, 25, v="new")
    merge = tens.merge(rows, "t.id = s.id + 0 AND t.id < $end", parameters={"end": 20})
    merge.when_matched_update_all().when_not_matched_by_source_delete("id > 45").execute()
    assert ids_of(tens, "id < 20 AND v = 'new' OR id > 44") == [5, 15, 45]
    assert tens.merge(rows, on="id").when_matched_delete("t.id < 10").execute().rows_deleted == 1


def test_only_files_with_a_changed_row_are_rewritten(tens):
    before, changed = data_files(tens), data_files(tens, "id = 15")
    tens.merge(pairs(5, 15, 25), on="id").when_matched_delete("s.id = 15").execute()
    assert before - data_files(tens) == changed


def staged(table, isolation):
    """A transaction that updates 5 but not 15, inserts 55, and deletes 40 and up to 49."""
    table.set_properties({"write.merge.isolation-level": isolation})
    tx = table.transaction()
    merge = tx.merge(pairs(5, 15, 55, v="new"), on="id").when_matched_update_all("t.id = 5")
    merge.when_not_matched_insert_all()
    merge.when_not_matched_by_source_delete("t.id BETWEEN 40 AND 49").execute()
    return tx


@pytest.mark.parametrize("isolation", ["serializable", "snapshot"])
@pytest.mark.parametrize(
    ("other", "conflicts_under"),
    [
        (lambda t: t.append(pairs(-1, 30, 99)), ()),
        (lambda t: t.delete("id = 25"), ()),
        (lambda t: t.append(pairs(55)), ("serializable", "snapshot")),
        (lambda t: t.delete("id = 6"), ("serializable", "snapshot")),
        (lambda t: t.delete("id = 15"), ("serializable", "snapshot")),
        (lambda t: t.update({"id": 99}, "id = 41"), ("serializable", "snapshot")),
        (lambda t: t.append(pairs(42)), ("serializable",)),
    ],
)
def test_conflicts(catalog, tens, isolation, other, conflicts_under):
    tx = staged(tens, isolation)
    other(catalog.load_table("db.tens"))
    if isolation in conflicts_under:
        with pytest.raises(fb.CommitConflictError):
            tx.commit_transaction()
    else:
        tx.commit_transaction()
    assert ids_of(tens.refresh(), "v = 'new'") == ([] if isolation in conflicts_under else [5, 55])
    assert_tidy(tens)


def test_after_a_conflict_it_runs_again_on_a_source_that_was_read_once(table, rival):
    rival.append(pairs(4))
    rival.delete("id = 1")
    merge = table.merge((pairs(key, v="new") for key in (1, 4)), on="id")
    result = merge.when_matched_update({"v": "t.v || s.v"}).when_not_matched_insert_all().execute()
    assert (result.rows_updated, result.rows_inserted) == (1, 1)
    assert values_of(table) == {1: "new", 2: "old", 3: "old", 4: "oldnew"}
    assert_tidy(table)
