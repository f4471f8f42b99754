"""`apply_changes`, against a dict that applies the same changes one at a time."""

import random
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.change_model import SCHEMA, Model, random_batch
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.tables import (
    assert_tidy,
    every_kind,
    files_under,
    head,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)


def counts(result):
    return result.rows_updated, result.rows_inserted, result.rows_deleted


@every_kind
@pytest.mark.parametrize("order_by", [None, "seq", "arrival"])
def test_random_batches_match_the_model(create, version, mode, order_by):
    table = create(SCHEMA, partition_by="part", properties=settings_of(version, mode))
    dice, model = random.Random(f"{version}{mode}{order_by}"), Model(order_by)
    for _ in range(8):
        batch = random_batch(dice, order_by)
        result = table.apply_changes(batch, ["id", "tag"], op="op", order_by=order_by)
        assert counts(result) == model.apply(batch)
        assert_same_rows(table.scan().to_arrow(), model.rows())
    assert_same_rows(pyiceberg_table(table).scan().to_arrow(), model.rows())
    assert_tidy(table)


@pytest.mark.parametrize("version", [2, 3])
def test_it_merges_on_read_by_default_and_duckdb_agrees(catalog, version):
    table = catalog.write("db.t", pairs(1, 2, 3), properties={"format-version": version})
    changes = {"op": ["D", "Update", "INSERT"], "id": [1, 2, 4], "v": [None, "new", "new"]}
    assert counts(table.apply_changes(changes, "id", op="op")) == (1, 1, 1)
    assert len(table.snapshots()) == 2
    assert table.inspect.delete_files()["content"].to_pylist() == [1]
    assert_same_rows(duckdb_rows(table), {"id": [2, 3, 4], "v": ["new", "old", "new"]})


def test_an_updated_row_keeps_its_row_id(catalog):
    table = catalog.write("db.t", pairs(1, 2), properties={"format-version": 3})
    table.apply_changes(pairs(2, 3, v="new"), "id")
    assert {key: row_id for key, (row_id, _) in lineage_of(table).items() if key < 3} == {
        1: 0,
        2: 1,
    }
    assert {key: number for key, (_, number) in lineage_of(table).items()} == {1: 1, 2: 2, 3: 2}


def test_many_small_deletes_do_not_rewrite_a_large_delete_file(catalog):
    table = catalog.write("db.t", {"id": range(40_000)})
    for keys in [range(20_000), *([key] for key in range(20_000, 20_005))]:
        table.apply_changes({"id": keys, "op": ["d"] * len(keys)}, "id", op="op")
    assert sorted(table.inspect.delete_files()["record_count"].to_pylist()) == [5, 20_000]
    assert duckdb_rows(table).num_rows == table.scan().count() == 19_995
    table.apply_changes({"id": range(40_000), "op": ["d"] * 40_000}, "id", op="op")
    assert table.inspect.files().num_rows == 0


@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame, pl.DataFrame])
def test_ops_may_be_categorical(table, frame):
    ops = pa.array(["d", "u"]).dictionary_encode()
    changes = pa.table({"id": [1, 2], "v": ["x", "new"], "op": ops})
    changes = changes.to_pandas() if frame is pd.DataFrame else frame(changes)
    table.apply_changes(changes, "id", op="op")
    assert values_of(table) == {2: "new", 3: "old"}


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"id": [1, 2], "op": ["d", "t"]}, {"op": "op"}, "row 2: the op 't' is unknown"),
        ({"id": [1, 2], "op": ["d", None]}, {"op": "op"}, "row 2: the op None is unknown"),
        ({"id": [1], "op": [2]}, {"op": "op"}, "row 1: the op 2 is unknown"),
        ({"id": [1]}, {"op": "kind"}, "op is 'kind', but the changes have only"),
        ({"id": [1, 2], "n": [1, None]}, {"order_by": "n"}, "'n', row 2: the value is null"),
        ({"v": ["x"]}, {}, "lacks the key column 'id'"),
        ([{"id": 1}, {"v": "x"}], {}, "row 2 lacks the key column 'id'"),
        ({"id": [1], "op": ["d"]}, {}, "pass op='op'"),
        ({"id": [1]}, {"checkpoint": {"a": 1.5}}, "must be a 64-bit integer"),
        ({"id": [1]}, {"checkpoint": 4}, "checkpoint is a mapping"),
        ({"id": [1]}, {"key": None}, "no identifier fields"),
    ],
)
def test_bad_input_changes_nothing(table, warehouse, changes, arguments, message):
    files = files_under(warehouse)
    with pytest.raises(fb.FloebergError, match=message):
        table.apply_changes(changes, **{"key": "id", **arguments})
    assert files_under(warehouse) == files


def test_required_columns_may_be_missing_from_deletes_and_updates_only(create):
    table = create({"id": "long not null", "v": "string not null", "n": "int"})
    table.append(pairs(1, 2))
    table.apply_changes(
        [{"op": "d", "id": 1, "v": None}, {"op": "u", "id": 2, "n": 5}], "id", op="op"
    )
    assert table.scan().to_arrow().to_pylist() == [{"id": 2, "v": "old", "n": 5}]
    for changes in [{"id": 2, "v": None}], [{"id": 3}], [{"id": 2, "v": "x"}, {"id": 3}]:
        with pytest.raises(fb.SchemaError, match="'v'"):
            table.apply_changes(changes, "id")
    assert_tidy(table)


def test_the_key_defaults_to_the_identifier_fields_and_replaces_duplicates(create):
    table = create({"id": "uuid not null", "v": "string"})
    table.update_schema().set_identifier_fields("id").commit()
    table.append([{"id": uuid.UUID(int=1), "v": v} for v in "ab"])
    table.apply_changes([{"id": uuid.UUID(int=1), "v": "new"}])
    assert table.scan().to_arrow()["v"].to_pylist() == ["new"]


def test_evolve_adds_the_sources_columns_but_not_those_that_describe_changes(table):
    changes = {"op": ["u"], "lsn": [9], "id": [1], "extra": [1.5], "later": [None]}
    table.apply_changes(changes, "id", op="op", order_by="lsn", evolve=True)
    assert table.scan("id = 1").to_arrow().to_pylist() == [{"id": 1, "v": "old", "extra": 1.5}]


@pytest.mark.parametrize("empty", [[], pairs(), "empty.jsonl"])
def test_an_empty_batch_commits_only_a_checkpoint(table, save, empty):
    empty, before = save("", empty) if isinstance(empty, str) else empty, head(table)
    assert counts(table.apply_changes(empty, "id", op="op")) == (0, 0, 0)
    assert head(table) == before
    table.apply_changes(empty, "id", op="op", checkpoint={"a": 1})
    assert (table.checkpoints(), table.scan().count()) == ({"a": 1}, 3)


def test_a_stale_writer_sees_the_keys_and_the_order_of_other_writers(catalog):
    table = catalog.write("db.t", {"id": [1], "seq": [1]})
    catalog.load_table("db.t").apply_changes({"id": [1, 2], "seq": [9, 2]}, "id")
    table.apply_changes({"id": [1, 2], "seq": [5, 5]}, "id", order_by="seq")
    assert_same_rows(table.scan().to_arrow(), {"id": [1, 2], "seq": [9, 5]})


def test_it_works_in_a_transaction_and_on_a_branch(table):
    table.manage_snapshots().create_branch(head(table), "audit").commit()
    with table.transaction() as tx:
        for number in 1, 2, 2:
            tx.apply_changes(
                pairs(1, v=f"v{number}"), "id", checkpoint={"a": number}, branch="audit"
            )
        assert tx.checkpoints(branch="audit") == {"a": 2}
    assert (values_of(table, ref="audit")[1], values_of(table)[1]) == ("v2", "old")
    assert (len(table.snapshots()), table.checkpoints()) == (3, {})


def test_deletes_are_not_put_unnoticed_when_op_is_forgotten(catalog):
    table, changes = catalog.write("db.forgot", {"id": [1]}), {"id": [1], "OP": ["d"]}
    with pytest.raises(fb.SchemaError, match="pass op='OP'"):
        table.apply_changes(changes, "id", evolve=True)
    table.apply_changes({"id": [1], "OP": ["surgery"]}, "id", evolve=True)
    with pytest.warns(fb.FloebergWarning, match="every row is put"):
        table.apply_changes(changes, "id")
