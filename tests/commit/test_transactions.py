"""Two writers take turns: `rival` commits after `table` has loaded its version of the table."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import floeberg as fb
from floeberg.commit import (
    BranchRead,
    MetadataChange,
    NewSnapshot,
    PendingCommit,
    WriteSettings,
    commit,
)
from floeberg.spec.updates import RemoveSnapshots
from tests.support.tables import (
    MODES,
    assert_tidy,
    every_kind,
    head,
    ids_of,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)

LEVELS = ("serializable", "snapshot")


def isolation(level):
    commands = ("delete", "update", "merge", "overwrite")
    return {f"write.{command}.isolation-level": level for command in commands}


def two_views(catalog, properties):
    return catalog.write("db.t", pairs(1, 2, 3), properties=properties), catalog.load_table("db.t")


def compact(table):
    """A `replace` snapshot, staged as maintenance would stage it."""
    pending = PendingCommit(table._store, table._state)
    read = BranchRead(pending, "main")
    plan, writer = read.plan(), read.state.files.writer()
    writer.write_all(plan.read())
    snapshot = NewSnapshot(
        read.state,
        WriteSettings(),
        "replace",
        pending.own(writer.finish()),
        plan.data_files(),
        validate=lambda now: read.check_files_unchanged(now, plan, None),
        data_sequence_number=read.head.sequence_number,
    )
    commit(pending, lambda _: pending.add(snapshot))


@every_kind
def test_steps_see_each_other_and_commit_as_one(catalog, version, mode):
    table, rival = two_views(catalog, settings_of(version, mode))
    with table.transaction() as tx:
        tx.update_schema().add_column("n", "int").commit()
        tx.append({"id": [4, 5], "n": [4, 5]})
        assert tx.delete("n = 4 OR id = 1") == 2
        tx.update({"v": "set"}, "n = 5")
        tx.set_properties(done=True)
        assert values_of(tx) == {2: "old", 3: "old", 5: "set"}
        assert ids_of(table) == ids_of(rival.refresh()) == [1, 2, 3]
    assert values_of(table) == values_of(rival.refresh()) == {2: "old", 3: "old", 5: "set"}
    assert (len(table.metadata.metadata_log), len(table.history())) == (1, 2)
    assert_tidy(table)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_in_the_block_changes_nothing(table, error):
    before = table.metadata_location
    with pytest.raises(error), table.transaction() as tx:  # noqa: PT012
        tx.append(pairs(4))
        tx.delete("id = 1")
        raise error
    assert table.refresh().metadata_location == before
    assert_tidy(table)


def test_a_step_that_fails_is_taken_back_alone(table):
    with table.transaction() as tx:
        tx.append(pairs(4))
        with pytest.raises(fb.SchemaError):
            tx.append({"id": ["five"], "note": ["x"]}, evolve=True)
    assert (ids_of(table), table.schema().column_names) == ([1, 2, 3, 4], ["id", "v"])
    assert_tidy(table)


def test_an_ended_transaction_refuses_more_and_deletes_nothing(table):
    tx = table.transaction()
    tx.append(pairs(4))
    tx.commit_transaction()
    tx.abort()
    for again in (tx.commit_transaction, lambda: tx.append(pairs(5))):
        with pytest.raises(fb.InvalidArgumentError, match="has ended"):
            again()
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


def test_a_table_shows_what_it_loaded_until_it_commits(table, rival):
    rival.append(pairs(4))
    assert ids_of(table) == [1, 2, 3]
    table.append(pairs(5))
    assert ids_of(table) == [1, 2, 3, 4, 5]
    assert [snapshot.sequence_number for snapshot in table.snapshots()] == [1, 2, 3]


OURS = {
    "delete": lambda t: t.delete("id IN (1, 9)"),
    "update": lambda t: t.update({"v": "ours"}, "id IN (1, 9)"),
    "overwrite": lambda t: t.overwrite(pairs(1, v="ours"), "id IN (1, 9)"),
    "upsert": lambda t: t.upsert(pairs(1, 9, v="ours"), "id"),
}
THEIRS = {
    "adds other rows": (lambda t: t.append(pairs(0, 20)), ()),
    "renames a column": (lambda t: t.update_schema().rename_column("id", "ID").commit(), ()),
    "repartitions": (lambda t: t.update_spec().add_identity("id").commit(), ()),
    "adds a matching row": (lambda t: t.append(pairs(9)), ("serializable",)),
    "changes the same file": (lambda t: t.delete("id = 2"), LEVELS),
    "changes the same row": (lambda t: t.update({"v": "theirs"}, "id = 1"), LEVELS),
    "compacts": (compact, ()),
    "upgrades": (lambda t: t.upgrade_table_version(3), LEVELS),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("theirs", THEIRS)
def test_what_conflicts_with_a_transaction(catalog, mode, level, theirs):
    act, conflicts_at = THEIRS[theirs]
    for ours, change in OURS.items():
        properties = settings_of(2, mode) | isolation(level)
        table = catalog.write(f"db.{ours}", pairs(1, 2, 3), properties=properties)
        tx = table.transaction()
        change(tx)
        tx.append(pairs(100))
        act(catalog.load_table(table.name()))
        if level in conflicts_at or (conflicts_at and ours == "upsert"):
            with pytest.raises(fb.CommitConflictError, match=rf"db\.{ours}"):
                tx.commit_transaction()
            assert table.refresh().scan("id = 100 OR v = 'ours'").count() == 0
        else:
            tx.commit_transaction()
            assert table.scan("id = 1 AND v = 'old'").count() == 0
            assert table.scan("id IN (2, 3, 100)").count() == 3
        assert_tidy(table)


def test_a_later_step_is_validated_past_the_transactions_own_snapshots(table, rival):
    tx = table.transaction()
    tx.append(pairs(4))
    tx.delete("id = 9")
    rival.append(pairs(9))
    with pytest.raises(fb.CommitConflictError, match="added rows"):
        tx.commit_transaction()


def test_a_transactions_own_rows_are_no_conflict(table, rival):
    with table.transaction() as tx:
        tx.append(pairs(4, 5))
        tx.upsert(pairs(4, v="new"), "id")
        rival.append(pairs(20))
    assert values_of(table) == dict.fromkeys([1, 2, 3, 5, 20], "old") | {4: "new"}
    assert_tidy(table)


@pytest.mark.parametrize("mode", MODES)
def test_row_ids_are_never_given_twice(catalog, mode):
    table, rival = two_views(catalog, settings_of(3, mode))
    with table.transaction() as tx:
        tx.append(pairs(4))
        tx.update({"v": "set"}, "id = 1")
        rival.append(pairs(20))
    assert len({row_id for row_id, _ in lineage_of(table).values()}) == 5

    tx = table.transaction()
    tx.append(pairs(5, 6))
    tx.update({"v": "set"}, "id = 5")
    rival.append(pairs(21))
    with pytest.raises(fb.CommitConflictError, match="row ids"):
        tx.commit_transaction()


def test_an_upsert_depends_on_rows_that_it_found_unchanged(table, rival):
    tx = table.transaction()
    assert tx.upsert(pairs(1, 9), "id").rows_updated == 0
    rival.delete("id = 1")
    with pytest.raises(fb.CommitConflictError):
        tx.commit_transaction()


def test_a_rollback_past_what_was_read_is_a_conflict(table, catalog):
    first = head(table)
    table.append(pairs(4, 5))
    catalog.load_table("db.t").manage_snapshots().rollback_to_snapshot(first).commit()
    with pytest.raises(fb.CommitConflictError, match="rolled back"), table.transaction() as tx:
        tx.delete("id = 4")
    assert table.delete("id IN (1, 4)") == 1
    assert ids_of(table) == [2, 3]


def test_history_that_has_expired_cannot_vouch_for_a_change(table, rival):
    rival.append(pairs(9))
    hidden = head(rival)
    rival.append(pairs(10))
    rival._change(lambda d: d.add(MetadataChange(lambda _: [RemoveSnapshots((hidden,))])))
    table.upsert(pairs(9, v="new"), "id")
    assert values_of(table)[9] == "new"


def test_branches_do_not_conflict(table, catalog):
    table.manage_snapshots().create_branch(head(table), "b").commit()
    with table.transaction() as tx:
        tx.delete("id = 1", branch="b")
        catalog.load_table("db.t").delete("id = 2")
    assert (ids_of(table), ids_of(table, ref="b")) == ([1, 3], [2, 3])


@every_kind
def test_a_lone_change_is_worked_out_again(catalog, version, mode):
    table, rival = two_views(catalog, settings_of(version, mode))
    rival.update({"id": pc.field("id") + 10}, "id = 1")
    assert table.update({"id": pc.field("id") + 100}) == 3
    rival.append(pairs(7, 8))
    assert table.delete("id = 7") == 1
    rival.append(pairs(9))
    result = table.upsert(pairs(9, 10, v="new").to_reader(), "id")
    assert (result.rows_updated, result.rows_inserted) == (1, 1)
    assert values_of(table) == dict.fromkeys([8, 102, 103, 111], "old") | {9: "new", 10: "new"}
    assert_tidy(table)


def test_a_lone_overwrite_does_not_replace_rows_unseen(table, rival):
    rival.append(pairs(4))
    with pytest.raises(fb.CommitConflictError):
        table.overwrite(pairs(9))
    table.refresh().overwrite(pairs(9))
    assert ids_of(table) == [9]
    assert_tidy(table)


def test_an_append_survives_a_change_of_schema_and_spec(table, rival):
    with rival.transaction() as tx:
        tx.update_schema().rename_column("v", "w").add_column("v", "int").commit()
        tx.update_spec().add_identity("v").commit()
    table.append(pairs(4, v="late"))
    assert ids_of(table, "w = 'late' AND v IS NULL") == [4]


KEYED = {
    "append": lambda t: t.append(pairs(4), idempotency_key="k"),
    "overwrite": lambda t: t.overwrite(pairs(4), idempotency_key="k"),
    "delete": lambda t: t.delete("id = 4", idempotency_key="k"),
    "update": lambda t: t.update({"id": pc.field("id") * 2}, idempotency_key="k"),
    "upsert": lambda t: t.upsert(pairs(4, v="new"), "id", idempotency_key="k"),
}


@pytest.mark.parametrize("write", KEYED)
def test_a_key_makes_a_repeated_write_do_nothing(table, rival, write):
    KEYED[write](table)
    table.append(pairs(4))
    done = table.metadata_location
    for view in (table, rival):
        result = KEYED[write](view)
        counts = [getattr(result, f"rows_{kind}", 0) for kind in ("added", "updated", "inserted")]
        assert counts == [0, 0, 0]
        assert result == 0 or getattr(result, "is_repeat", True)
        assert view.metadata_location == done
    assert_tidy(table)


def test_a_key_lasts_as_long_as_its_snapshot(table):
    table.append(pairs(4), idempotency_key="k")
    keyed = head(table)
    table.append(pairs(5))
    table._change(lambda d: d.add(MetadataChange(lambda _: [RemoveSnapshots((keyed,))])))
    table.append(pairs(4), idempotency_key="k")
    assert ids_of(table) == [1, 2, 3, 4, 4, 5]


def test_a_transaction_is_not_half_repeated(table, rival):
    tx = table.transaction()
    tx.append(pairs(4), idempotency_key="a")
    tx.append(pairs(5), idempotency_key="b")
    rival.append(pairs(4), idempotency_key="a")
    with pytest.raises(fb.CommitConflictError, match="'a'"):
        tx.commit_transaction()
    assert_tidy(table)


def test_a_half_read_stream_is_not_upserted_on_a_second_try(table, rival):
    def batches():
        yield from pairs(7).to_batches()
        raise fb.NoSuchFileError("part 2 is gone")

    rival.append(pairs(4))
    with pytest.raises(fb.StorageError, match="part 2"):
        table.upsert(pa.RecordBatchReader.from_batches(pairs().schema, batches()), "id")
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


def test_one_key_cannot_serve_two_writes_of_a_transaction(table):
    with pytest.raises(fb.InvalidArgumentError, match="key of its own"), table.transaction() as tx:  # noqa: PT012
        tx.delete("id = 1", idempotency_key="job-7")
        tx.append(pairs(1, v="new"), idempotency_key="job-7")
    assert values_of(table.refresh()) == dict.fromkeys([1, 2, 3], "old")


def test_a_table_never_goes_back_to_before_its_own_commit(table):
    with table.transaction():
        table.append(pairs(4))
    assert ids_of(table) == [1, 2, 3, 4]
